import json

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score

import rosenblatt as rb


def make_shop_table(row_count, seed, effects=None):
    """Return a table, and the true probability of each row."""
    if effects is None:
        effects = {"a": -1, "b": 1}
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, row_count))
    shop = rng.choice(list(effects), row_count)
    true_probabilities = 1 / (1 + np.exp(-(x - 0.5 * z + np.vectorize(effects.get)(shop))))
    y = rng.random(row_count) < true_probabilities
    return pl.DataFrame({"x": 1000 * x + 5e4, "z": x + z, "shop": shop, "y": y}), true_probabilities


@pytest.fixture(scope="module")
def initial_model():
    return rb.train(make_shop_table(300, seed=0)[0], gates=0)


def test_updates_converge_to_true_probabilities(initial_model):
    model = initial_model
    test_table, true_probabilities = make_shop_table(2000, seed=99)
    for seed in range(1, 10):
        model = model.update(make_shop_table(1000, seed)[0])
    assert model.summary.rows == 9300
    assert np.abs(model.probabilities(test_table)[:, 1] - true_probabilities).mean() < 0.015
    np.testing.assert_allclose(model.explain(test_table).sum_horizontal(), model.scores(test_table)[:, 0])


def test_update_metrics_evaluate_old_model_on_new_rows(initial_model):
    batch_table = make_shop_table(200, seed=1)[0]
    assert initial_model.update(batch_table).summary.accuracy == initial_model.evaluate(batch_table).accuracy


def test_small_single_class_batch_changes_probabilities_little(initial_model):
    test_table = make_shop_table(500, seed=99)[0]
    model = initial_model.update(make_shop_table(10, seed=1)[0].with_columns(y=True))
    assert np.abs(model.probabilities(test_table) - initial_model.probabilities(test_table)).mean() < 0.04


def test_update_learns_new_category_and_keeps_old_ones(initial_model):
    model = initial_model.update(make_shop_table(400, seed=1, effects={"c": 3})[0])
    for effects in {"c": 3}, None:
        test_table, true_probabilities = make_shop_table(1000, seed=99, effects=effects)
        assert np.abs(model.probabilities(test_table)[:, 1] - true_probabilities).mean() < 0.06


def test_update_learns_new_token():
    def make_messages(token, label):
        return pl.DataFrame({"t": [f"the {token} came at {index}" for index in range(30)], "y": label})

    model = rb.train(pl.concat([make_messages("prize", "spam"), make_messages("bus", "ham")]), text="t")
    model = model.update(pl.concat([make_messages("jackpot", "spam"), make_messages("tram", "ham")]))
    assert model.predict({"t": ["a jackpot", "a tram", "a prize", "a bus"]}).tolist() == ["spam", "ham"] * 2


@pytest.mark.parametrize("new_class", [0, 1, 2])
def test_update_learns_new_class_from_single_class_batch(new_class):
    X, y = load_iris(return_X_y=True)
    table = pl.DataFrame(X).with_columns(y=y)
    model = rb.train(table.filter(y != new_class), gates=0).update(table.filter(y == new_class))
    assert model.classes == (0, 1, 2)
    assert model.evaluate(table).accuracy > 0.85


def test_update_keeps_gates_while_adding_features(tmp_path):
    def make_table(levels, seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 10, 600)
        categories = rng.choice(levels, 600)
        return pl.DataFrame({"kind": categories, "x": x, "y": (x > 5) ^ (categories == "m")})

    original_model = rb.train(make_table(["m", "n", "o"], seed=0))
    batch_table = make_table(["a", "m", "n"], seed=1).with_columns(pl.when(pl.col("x") > 0.2).then("x"))
    original_model.update(batch_table).save(tmp_path / "model")
    model = rb.load(tmp_path / "model")
    assert model.gates == original_model.gates != []
    assert {"kind = a", "x is missing"} <= set(model.features)
    assert model.evaluate(make_table(["m", "n", "o"], seed=2)).accuracy > 0.95


def test_batch_with_only_unseen_labels_raises(initial_model):
    batch_table = make_shop_table(50, seed=1)[0].with_columns(y=pl.Series(["won", "lost"] * 25))
    with pytest.raises(rb.DataError, match="never saw the labels"):
        initial_model.update(batch_table)


def test_kernel_model_update_raises():
    with pytest.raises(rb.DataError, match="kernel model cannot be updated"):
        rb.train("iris", kernel="rbf").update("iris")


def test_update_overwrites_input_model_only_on_request_and_success(run_cli, initial_model, write_file, tmp_path):
    model_path = tmp_path / "old.model"
    initial_model.save(model_path)
    original_bytes = model_path.read_bytes()
    batch_path = write_file(make_shop_table(100, seed=1)[0].write_csv())
    result = json.loads(run_cli("update", model_path, batch_path, "-o", tmp_path / "new.model", "--json").out)
    assert (result["rows"], result["total_rows"]) == (100, 400)
    invalid_path = write_file("x,z,shop,y\n1,oops,a,true\n", "bad.csv")
    assert run_cli("update", model_path, invalid_path, "-o", model_path).status == 1
    assert model_path.read_bytes() == original_bytes
    assert "Accuracy" in run_cli("update", model_path, batch_path, "-o", model_path).out
    assert model_path.read_bytes() == (tmp_path / "new.model").read_bytes()


def test_nine_updates_on_adult_approximate_full_training(data_directory):
    table = pl.read_csv(data_directory / "adult-train.csv", has_header=False, infer_schema=False).drop_nulls()
    test_table = table[26_000:]
    table = table[:26_000]
    model = rb.train(table[:2600], gates=0)
    for batch in table[2600:].iter_slices(2600):
        model = model.update(batch)
    full_evaluation = rb.train(table, gates=0).evaluate(test_table)
    updated_evaluation = model.evaluate(test_table)
    assert updated_evaluation.accuracy > full_evaluation.accuracy - 0.005
    assert updated_evaluation.log_loss < 1.02 * full_evaluation.log_loss


def test_few_outliers_do_not_distort_update(initial_model):
    batch_table = make_shop_table(100, seed=1)[0].with_columns(
        z=pl.when(pl.int_range(100) < 9).then(-9999).otherwise("z")
    )
    row_with_null = {"x": 5e4, "z": None, "shop": "a"}
    assert initial_model.update(batch_table).scores(row_with_null) == pytest.approx(
        initial_model.scores(row_with_null), abs=0.5
    )


@pytest.mark.parametrize("unit", [1e-200, 1e160])
def test_update_is_invariant_to_feature_and_weight_scale(unit):
    def score_after_update(unit, weight):
        training_table, batch_table = (
            make_shop_table(300, seed)[0].with_columns(pl.col("z") * unit, w=weight) for seed in (0, 1)
        )
        return rb.train(training_table, "y", weight="w", gates=0).update(batch_table).scores(batch_table)

    np.testing.assert_allclose(score_after_update(unit, 1000.0), score_after_update(1.0, 1.0), atol=0.01)


def test_single_outlier_warns_and_preserves_accuracy(cases_directory):
    ages_path = cases_directory / "trust" / "ages.csv"
    with pytest.warns(rb.DataWarning, match='"age" .*9999'):
        model = rb.train(ages_path).update(cases_directory / "trust" / "ages_typo.csv")
    assert model.evaluate(ages_path).accuracy > 0.81


@pytest.mark.parametrize("options", [{}, {"gates": 0}], ids=str)
@pytest.mark.parametrize(
    "csv_rows", ["1e200,0,no\n", "-1e308,1e308,yes\n", "9999,0,no\n" * 5, "80,0,no\n20,0,yes\n" * 3]
)
def test_few_extreme_rows_preserve_accuracy_of_overwritten_model(
    run_cli, cases_directory, write_file, tmp_path, csv_rows, options
):
    ages_path = cases_directory / "trust" / "ages.csv"
    path = tmp_path / "model"
    rb.train(ages_path, **options).save(path)
    assert run_cli("update", path, write_file("age,z,y\n" + csv_rows), "-o", path).status == 0
    assert rb.load(path).evaluate(ages_path).accuracy > 0.8


@pytest.mark.parametrize("batch_size", [2000, 100, 4])
def test_constant_column_is_learned_at_any_batch_size(cases_directory, batch_size):
    update_table = pl.read_csv(cases_directory / "trust" / "promo_after.csv")
    model = rb.train(cases_directory / "trust" / "promo_before.csv")
    for batch_table in update_table.head(50 * batch_size).iter_slices(batch_size):
        model = model.update(batch_table)
    assert model.evaluate(update_table).accuracy > 0.88


@pytest.mark.parametrize("batch_size", [60, 3])
def test_new_level_of_pooled_category_is_learned_from_batches_of_min_rows(batch_size, tmp_path):
    table = make_shop_table(1000, seed=0)[0].with_columns(
        shop=pl.when(pl.int_range(1000) < 100).then(pl.format("k{}", pl.int_range(1000))).otherwise("shop")
    )
    path = tmp_path / "model"
    rb.train(table, category="shop").save(path)
    for batch_table in make_shop_table(60, seed=1, effects={"c": 3})[0].iter_slices(batch_size):
        rb.load(path).update(batch_table).save(path)
    test_table, true_probabilities = make_shop_table(500, seed=99, effects={"c": 3})
    model = rb.load(path)
    assert np.abs(model.probabilities(test_table)[:, 1] - true_probabilities).mean() < 0.1
    assert model.probabilities(test_table.with_columns(shop=pl.lit("k1")))[:, 1].mean() < 0.6


def test_show_lists_training_and_update_sources(run_cli, write_file, tmp_path):
    training_path, batch_path = (
        write_file(make_shop_table(row_count, row_count)[0].write_csv(), f"{row_count}.csv") for row_count in (300, 120)
    )
    rb.train(training_path).update(batch_path).save(tmp_path / "model")
    first_line = run_cli("show", tmp_path / "model").out.splitlines()[0]
    assert f"trained on 300 rows of {training_path}" in first_line
    assert f"updated with 120 rows of {batch_path}: 420 rows in all" in first_line


def test_repeated_batch_warns(initial_model):
    first_batch = make_shop_table(100, seed=1)[0]
    second_batch = make_shop_table(100, seed=2)[0]
    model = initial_model.update(first_batch).update(second_batch)
    assert model.summary.notes == ()
    for repeated_batch in first_batch, first_batch.reverse(), make_shop_table(300, seed=0)[0]:
        with pytest.warns(rb.DataWarning, match="already learned"):
            model.update(repeated_batch)


def make_logistic_table(row_count, seed, lower_bound, upper_bound, compute_log_odds):
    rng = np.random.default_rng(seed)
    x = rng.uniform(lower_bound, upper_bound, row_count)
    z = rng.normal(size=row_count)
    return {"x": x, "z": z, "y": rng.logistic(size=row_count) < compute_log_odds(x, z)}


@pytest.mark.parametrize(
    ("training_distribution", "update_distribution"),
    [
        ((-2, 2, lambda x, z: x), (-2, 2, lambda x, z: x + 2 * z)),
        ((0, 1, lambda x, z: 3 * x - 1.5), (1, 5, lambda x, z: 3 - 1.5 * x)),
        ((0, 1, lambda x, z: 3 * x - 1.5), (-4, 0, lambda x, z: -3 - 1.5 * x)),
    ],
    ids=["unused column", "above the range", "below the range"],
)
def test_update_learns_effects_absent_from_training_rows(training_distribution, update_distribution, tmp_path):
    model = rb.train(make_logistic_table(400, 0, *training_distribution))
    model.update(make_logistic_table(4000, 1, *update_distribution)).save(tmp_path / "m")
    test_table = make_logistic_table(4000, 2, *update_distribution)
    optimal_auc = roc_auc_score(test_table["y"], update_distribution[2](test_table["x"], test_table["z"]))
    assert model.evaluate(test_table).auc < optimal_auc - 0.1
    assert rb.load(tmp_path / "m").evaluate(test_table).auc > optimal_auc - 0.02


def test_batch_from_training_distribution_adds_no_bin():
    model = rb.train(make_logistic_table(400, 0, -2, 2, lambda x, z: x))
    assert model.update(make_logistic_table(4000, 1, -2, 2, lambda x, z: x)).features == model.features
