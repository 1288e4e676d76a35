"""The reported metrics estimate the saved model's performance on unseen rows of its population."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import rosenblatt as rb


@pytest.fixture(scope="module")
def trust_directory(cases_directory):
    return cases_directory / "trust"


def test_saved_model_keeps_seasonality_of_cross_validation(trust_directory, tmp_path):
    table = pl.read_csv(trust_directory / "season.csv", try_parse_dates=True)
    rb.train(trust_directory / "season.csv").save(tmp_path / "model")
    model = rb.load(tmp_path / "model")
    next_year_evaluation = model.evaluate(table.with_columns(pl.col("t").dt.offset_by("1y")))
    assert next_year_evaluation.auc > 0.8
    assert next_year_evaluation.auc == pytest.approx(model.summary.evaluation.auc, abs=0.05)


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"kernel": "rbf"}], ids=str)
def test_oversampled_noise_is_not_predictable(trust_directory, options):
    assert rb.train(trust_directory / "oversampled.csv", **options).summary.accuracy < 0.6


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"kernel": "rbf"}], ids=str)
def test_duplicates_in_different_groups_do_not_cross_folds(trust_directory, options):
    model = rb.train(trust_directory / "copies_in_groups.csv", group="site", **options)
    assert model.summary.evaluation.auc < 0.62


def test_low_cardinality_duplicates_do_not_cross_folds():
    rng = np.random.default_rng(0)
    distinct_rows = pl.DataFrame(rng.choice([*"abc"], (150, 9))).with_columns(y=rng.integers(2, size=150))
    assert rb.train(pl.concat([distinct_rows] * 8)).summary.accuracy < 0.62


def test_weighted_sample_metrics_match_population(trust_directory):
    model = rb.train(trust_directory / "weight_sample.csv", weight="w")
    sample_evaluation = model.summary.evaluation
    population_evaluation = model.evaluate(trust_directory / "weight_population.csv.gz")
    assert (population_evaluation.accuracy, population_evaluation.log_loss) == pytest.approx((0.93, 0.21), abs=0.01)
    for metric in "accuracy", "baseline", "log_loss", "auc":
        assert getattr(sample_evaluation, metric) == pytest.approx(getattr(population_evaluation, metric), abs=0.01)


def test_weighted_metrics_match_scikit_learn(trust_directory):
    table = pl.read_csv(trust_directory / "weight_sample.csv")
    model = rb.train(table, weight="w", threshold=0.2)
    evaluation = model.evaluate(table)
    probabilities = model.probabilities(table)[:, 1]
    for actual, compute_metric, predictions in (
        (evaluation.accuracy, metrics.accuracy_score, probabilities >= 0.2),
        (evaluation.precision[1], metrics.precision_score, probabilities >= 0.2),
        (evaluation.recall[1], metrics.recall_score, probabilities >= 0.2),
        (evaluation.auc, metrics.roc_auc_score, probabilities),
        (evaluation.average_precision, metrics.average_precision_score, probabilities),
        (evaluation.log_loss, metrics.log_loss, probabilities),
    ):
        assert actual == pytest.approx(compute_metric(table["bad"], predictions, sample_weight=table["w"]))
    [operating_point] = [point for point in evaluation.cuts(1) if point.threshold == 0.2]
    assert operating_point.precision == pytest.approx(evaluation.precision[1])


def test_large_grouped_table_reports_spread_over_groups():
    """The label is `x > 0` in seven of ten groups, and is inverted in the other three."""
    rng = np.random.default_rng(0)
    site = rng.integers(10, size=60_000)
    x = rng.normal(size=60_000)
    summary = rb.train({"site": site, "x": x, "y": (x > 0) ^ (site < 3)}, group="site").summary
    assert summary.evaluation.rows == 60_000
    assert summary.accuracy == pytest.approx(0.7, abs=0.1)
    assert summary.spread > 0.1


def test_repeated_measurement_is_not_a_candidate_group_column():
    rng = np.random.default_rng(0)
    ratio = np.repeat(rng.uniform(0.003, 0.006, 150), 8)
    y = np.repeat(rng.integers(2, size=150), 8)
    model = rb.train({"humidity_ratio": ratio, "light": y + rng.normal(size=1200), "y": y})
    assert model.summary.other_figures == ()


def test_uninformative_date_is_not_reported_as_leakage():
    rng = np.random.default_rng(0)
    dates = [date(2024, 1, 1) + timedelta(days=int(day_offset)) for day_offset in rng.integers(300, size=600)]
    y = rng.integers(2, size=600)
    table = {"day": dates, "refund": 50 * y + rng.random(600), "x": rng.random(600), "y": y}
    auxiliary_metrics = rb.train(table).summary.other_figures
    assert [entry.columns for entry in auxiliary_metrics if entry.kind == "without"] == [("refund",)]


def test_leaking_text_column_is_reported():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    filler_tokens = rng.choice(["called", "wrote", "today", "again", "about", "bill"], (400, 4))
    notes = [
        " ".join([*tokens, ["renewed", "cancelled"][label]]) for tokens, label in zip(filler_tokens, y, strict=True)
    ]
    with pytest.warns(rb.DataWarning, match='almost determined by "note"'):
        rb.train({"x": y + rng.normal(size=400), "note": notes, "y": y}, text="note")


@pytest.mark.parametrize("option", [("--threshold", 0.15), ("--class-weight", "1=6,0=1")])
def test_threshold_or_class_weight_below_baseline_is_not_reported_as_failure(
    run_cli, trust_directory, tmp_path, option
):
    report_path = tmp_path / "page.html"
    model_path = tmp_path / "model"
    output = run_cli("train", trust_directory / "sign.csv", *option, "--report", report_path, "-o", model_path).out
    summary = rb.load(model_path).summary
    assert summary.accuracy < summary.baseline
    assert max(output.index("recall"), output.index("precision")) < output.index("Accuracy")
    headline = report_path.read_text().partition("<h1>")[2].partition("</h1>")[0]
    assert f"{summary.evaluation.recall[1]:.1%}" in headline
    assert "beat guessing" not in output + report_path.read_text()
