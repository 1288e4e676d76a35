"""Probabilities, thresholds, weights and rare classes."""

import csv
import io
import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import rosenblatt as rb


def make_logistic_table(row_count, seed, intercept=-3.0):
    """Return a table, and the true probability of each row."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    tier = rng.choice(["basic", "plus"], row_count)
    true_probabilities = 1 / (1 + np.exp(-(intercept + 1.5 * x + (tier == "basic"))))
    y = np.where(rng.random(row_count) < true_probabilities, "left", "stayed")
    return pl.DataFrame({"x": x, "plan": tier, "y": y}), true_probabilities


@pytest.fixture(scope="module")
def table():
    return make_logistic_table(4000, seed=0)[0]


@pytest.fixture(scope="module")
def model(table):
    return rb.train(table, positive="left")


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"kernel": "rbf"}])
def test_probabilities_approximate_true_probabilities(table, options):
    test_table, true_probabilities = make_logistic_table(2000, seed=1)
    probabilities = rb.train(table, positive="left", **options).probabilities(test_table)
    assert np.abs(probabilities[:, 1] - true_probabilities).mean() < (0.05 if "kernel" in options else 0.015)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("dataset_name", ["breast-cancer", "wine"])
def test_most_probable_class_is_predicted(dataset_name):
    model = rb.train(dataset_name)
    argmax_classes = np.array(model.classes)[model.probabilities(dataset_name).argmax(axis=1)]
    assert (argmax_classes == model.predict(dataset_name)).all()


def test_metrics_match_scikit_learn(model):
    test_table = make_logistic_table(1000, seed=2)[0].with_columns(pl.col("x").round(1))  # Rounding creates ties.
    evaluation = model.evaluate(test_table)
    probabilities = model.probabilities(test_table)[:, 1]
    is_positive = (test_table["y"] == "left").to_numpy()
    assert evaluation.auc == pytest.approx(metrics.roc_auc_score(is_positive, probabilities))
    assert evaluation.average_precision == pytest.approx(metrics.average_precision_score(is_positive, probabilities))
    assert evaluation.log_loss == pytest.approx(metrics.log_loss(is_positive, probabilities))
    for class_index, class_probabilities, is_class in (
        (1, probabilities, is_positive),
        (0, 1 - probabilities, ~is_positive),
    ):
        [operating_point] = [point for point in evaluation.cuts(class_index) if point.threshold == 0.3]
        assert operating_point.flagged == (class_probabilities >= 0.3).sum()
        assert operating_point.recall == metrics.recall_score(is_class, class_probabilities >= 0.3)


def test_multiclass_auc_is_mean_one_vs_rest_auc():
    from sklearn.datasets import load_wine

    frame = load_wine(as_frame=True).frame[["ash", "hue", "target"]]
    model = rb.train(frame)
    expected = metrics.roc_auc_score(frame.target, model.probabilities(frame), multi_class="ovr")
    assert model.evaluate(frame).auc == pytest.approx(expected)


def test_threshold_changes_prediction_but_not_probability(table, model, tmp_path):
    rb.train(table, positive="left", threshold=0.1).save(tmp_path / "model")
    low_threshold_model = rb.load(tmp_path / "model")
    probabilities = model.probabilities(table)
    assert np.array_equal(low_threshold_model.probabilities(table), probabilities)
    assert ((low_threshold_model.predict(table) == "left") == (probabilities[:, 1] >= 0.1)).all()
    assert low_threshold_model.summary.evaluation.recall[1] > model.summary.evaluation.recall[1] + 0.2


def test_predict_command_applies_threshold(run_cli, table, model, tmp_path):
    model.save(tmp_path / "model")
    table.head(200).write_csv(tmp_path / "new.csv")
    output = run_cli("predict", tmp_path / "model", tmp_path / "new.csv", "--threshold", 0.05).out
    rows = list(csv.DictReader(io.StringIO(output)))
    assert [row["prediction"] == "left" for row in rows] == [float(row["probability"]) >= 0.05 for row in rows]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, "is for two classes"),
        ({"threshold": 2}, "from 0 to 1"),
        ({"class_weight": {"rose": 2}}, '"rose"'),
        ({"gates": -1}, "gates must be"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(rb.DataError, match=message):
        rb.train("iris", **options)


def test_class_weights_increase_recall(run_cli, table, model, tmp_path):
    path = tmp_path / "table.csv"
    table.write_csv(path)
    for class_weights in "balanced", "left=8, stayed=1":
        result = json.loads(run_cli("train", path, "--class-weight", class_weights, "--json").out)
        assert result["recall"][0] > model.summary.evaluation.recall[1] + 0.3


def test_sample_weight_is_equivalent_to_repeated_rows():
    table = {"x": ["a"] * 200, "n": [9, 1] * 100, "y": [True, False] * 100}
    model = rb.train(table, weight="n")
    assert model.probabilities({"x": ["a"]})[0, 1] == pytest.approx(0.9, abs=0.02)
    with pytest.raises(rb.DataError, match='row 3, column "n"'):
        rb.train(table | {"n": [1, 1, 1, -1] * 50}, weight="n")


def test_rare_class_scores_are_not_reversed(cases_directory):
    path = cases_directory / "models" / "reversed_score.csv"
    assert rb.train(path).evaluate(path).auc > 0.65


def test_summary_reports_ranking_metrics_first_for_rare_class(run_cli, cases_directory):
    output = run_cli("train", cases_directory / "models" / "rare_class.csv").out
    assert output.index("AUC") < output.index("rows flagged") < output.index("Accuracy")
    assert '"1" is never predicted' in output
    assert "does not beat guessing" in output


def test_single_error_is_not_rounded_to_full_accuracy(run_cli, tmp_path):
    x = np.r_[np.linspace(-2, -1, 3000), np.linspace(1, 2, 3000)]
    table = pl.DataFrame({"x": x, "y": (x > 0) ^ (np.arange(6000) == 0)})
    table.write_csv(tmp_path / "table.csv")
    assert "Accuracy  99.98%" in run_cli("train", tmp_path / "table.csv").out


def test_frequency_table_probabilities_approximate_observed_rates():
    counts = [900, 100, 800, 200, 700, 300, 300, 700, 200, 800, 100, 900]
    model = rb.train({"k": list("aabbccddeeff"), "n": counts, "y": [1, 0] * 6}, weight="n")
    probabilities = model.probabilities({"k": list("abcdef")})[:, 1]
    np.testing.assert_allclose(probabilities, np.array(counts[::2]) / 1000, atol=0.08)


def test_noise_features_predict_rare_class_prior():
    rng = np.random.default_rng(0)
    noise = pl.DataFrame(rng.normal(size=(1000, 150)))
    model = rb.train(noise[:500].with_columns(y=np.arange(500) < 40))
    assert np.abs(model.probabilities(noise[500:])[:, 1] - 0.08).mean() < 0.03
