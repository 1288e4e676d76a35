"""Contributions, feature importances, drift notes, and the omission of rare values from a model file."""

import csv
import io
import re

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb


def make_customers(row_count, seed=0):
    """Return a table labelled by the rule age ≥ 40 and plan = basic, with 5% label noise."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, row_count)
    subscriptions = np.where(rng.random(row_count) < age / 100, "basic", rng.choice(["plus", "top"], row_count))
    leaves = ((age >= 40) & (subscriptions == "basic")) ^ (rng.random(row_count) < 0.05)
    comments = [f"it was {word} today" for word in rng.choice(["good", "bad", "fine"], row_count)]
    columns = {"age": age, "plan": subscriptions, "spend": rng.normal(50, 9, row_count), "remark": comments}
    return pl.DataFrame(columns | {"leaves": leaves})


@pytest.fixture(scope="module")
def table():
    return make_customers(1500)


@pytest.fixture(scope="module")
def model(table):
    return rb.train(table, text="remark")


def test_show_prints_the_rule_that_generated_the_labels(run_cli, model, table, tmp_path):
    model.save(tmp_path / "model")
    row_count = table.filter(pl.col("age") >= 40, plan="basic").height
    assert re.search(
        rf"\+\d\S* if age ≥ 40 and plan = basic \({row_count} rows\)",
        run_cli("show", tmp_path / "model").out,
    )
    assert model.summary.accuracy > model.summary.line_accuracy
    assert set(list(model.importance)[:2]) == {"age", "plan"}
    assert sum(model.importance.values()) == pytest.approx(1)


@pytest.mark.parametrize("max_count", [0, 2])
def test_gates_and_interactions_options_limit_interaction_count(max_count):
    a, b, c, d, e, f = X = np.random.default_rng(0).normal(size=(6, 2000))
    table = pl.DataFrame(X.T).with_columns(y=(a > 0) & (b > 0) | (c > 0) & (d > 1) | (e > 1) & (f > 0))
    for option in "gates", "interactions":
        model = rb.train(table, **{option: max_count})
        assert len(model.gates) + len(model.pairs) == max_count


@pytest.mark.parametrize("options", [{}, {"gates": 0}, {"kernel": "rbf"}, {"target": "plan"}])
def test_explanation_sums_to_score(options):
    table = make_customers(400)
    model = rb.train(table, text="remark", **options)
    test_table = pl.concat([table.head(20), table.head(3).with_columns(age=None, plan=pl.lit("new"))])
    reasons = model.explain(test_table)
    assert reasons.columns == [
        "base",
        *(name for name in table.columns if name != model.label.name),
    ]
    np.testing.assert_allclose(reasons.sum_horizontal(), model.scores(test_table).max(axis=1))


def test_parity_columns_have_equal_importance():
    table = pl.DataFrame([[number >> bit & 1 for bit in range(4)] for number in range(16)], orient="row")
    table = table.with_columns(odd=pl.sum_horizontal(pl.all()) % 2)
    model = rb.train(table)
    assert model.evaluate(table).accuracy == 1
    np.testing.assert_allclose(model.explain(table).sum_horizontal(), model.scores(table)[:, 0])
    assert list(model.importance.values()) == pytest.approx([0.25] * 4, abs=0.05)


def test_contributions_have_zero_mean_on_training_rows(model, table):
    # The stored means are those of rounded values, so centring is approximate.
    np.testing.assert_allclose(model.explain(table).drop("base").mean().row(0), 0, atol=0.01)


@pytest.mark.parametrize(("column", "value"), [("plan", "gold"), ("plan", None), ("age", None), ("remark", "")])
def test_unseen_value_contributes_zero(model, table, column, value):
    test_table = table.with_columns(pl.lit(value, table[column].dtype).alias(column))
    assert (model.explain(test_table)[column] == 0).all()
    assert model.scores(test_table).mean() == pytest.approx(model.scores(table).mean(), abs=0.4)


def test_binary_category_levels_have_opposite_weights(cases_directory):
    model = rb.train(cases_directory / "models" / "smoker.csv")
    assert list(model.importance) == ["smoker", "age"]
    weights = dict(zip(model.features, model.rule.weights[0], strict=True))
    assert weights["smoker = yes"] > 0 > weights["smoker = no"]


def test_informative_column_outranks_noise_for_rare_class(cases_directory):
    assert next(iter(rb.train(cases_directory / "models" / "rare_class.csv").importance)) == "age"


def test_kernel_model_ranks_noise_column_last():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    model = rb.train({"noise": noise, "a": a, "b": b, "y": a * b > 0}, kernel="rbf")
    assert list(model.importance)[-1] == "noise"


def test_predict_explain_columns_sum_to_score_in_descending_magnitude(run_cli, model, table, tmp_path):
    model.save(tmp_path / "model")
    table.head(30).write_csv(tmp_path / "new.csv")
    output = run_cli("predict", tmp_path / "model", tmp_path / "new.csv", "--explain", 2).out
    for row in csv.DictReader(io.StringIO(output)):
        contributions = [float(row[key]) for key in ("base", "contribution_1", "contribution_2", "others")]
        assert sum(contributions) == pytest.approx(float(row["score"]))
        assert abs(contributions[1]) >= abs(contributions[2])


def test_unit_change_warns_of_drift_with_observed_range(cases_directory):
    model = rb.train(cases_directory / "models" / "sample.csv")
    amounts = pl.read_csv(cases_directory / "models" / "cents.csv")["amount"]
    with pytest.warns(rb.DataWarning, match=f'"amount" has drifted: .*{amounts.max()} here, and ran'):
        model.predict(cases_directory / "models" / "cents.csv")


@pytest.mark.parametrize(
    ("change", "expected_prefix"),
    [
        ({"spend": pl.col("spend") / 100}, '"spend" has drifted'),
        ({"age": None}, '"age" is missing in 100.0% of these rows, against 0.0%'),
        ({"plan": pl.col("plan") + "-2"}, '"plan" has drifted: it is an unseen category'),
    ],
)
def test_drift_note_describes_the_change(model, change, expected_prefix):
    test_table = make_customers(100, seed=1)
    assert model.evaluate(test_table).notes == ()
    [actual_note] = model.evaluate(test_table.with_columns(**change)).notes
    assert actual_note.startswith(expected_prefix)


def test_file_omits_values_below_min_support(tmp_path):
    table = make_customers(300).with_columns(
        remark=pl.format("{} call 0770{}", "remark", pl.int_range(300) // 2 + 1000),
        street=pl.format("Elm{}", pl.int_range(300) % 149),
    )
    rb.train(table, "leaves", text="remark", category="street").save(tmp_path / "model")
    file_bytes = (tmp_path / "model").read_bytes()
    assert not re.search(rb"0770\d{4}\b", file_bytes)
    assert set(re.findall(rb"Elm\d+", file_bytes)) == {b"Elm0", b"Elm1"}
