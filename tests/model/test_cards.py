"""Points cards, scorecards and monotone columns, verified against the printed output."""

import json
import math
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import rosenblatt as rb
from rosenblatt.training import stores

pytestmark = pytest.mark.filterwarnings("ignore::rosenblatt.DataWarning")
CARD_OPTIONS = [{"points": 5}, {"scorecard": (600, 50, 20)}]


def make_patients(row_count=3000, seed=0):
    """Return a table whose log odds are `-1.5 + 2 * (age >= 60) + smokes - (ward == "c")`."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 90, row_count)
    smokes = rng.integers(2, size=row_count)
    ward = rng.choice(list("abcdefghijkl"), row_count, p=[0.05, 0.05, 0.45, *[0.05] * 9])
    log_odds = -3 + 2 * (age >= 60) + smokes - (ward == "c") + 1.5
    ill = np.where(rng.random(row_count) < 1 / (1 + np.exp(-log_odds)), "yes", "no")
    noise = pl.Series(rng.normal(size=row_count)).scatter(np.arange(0, row_count, 9), None)
    return pl.DataFrame({"age": age, "smokes": smokes, "ward": ward, "noise": noise, "ill": ill})


def evaluate_condition(condition, row):
    """Return whether the printed `condition` is true for `row`."""

    def evaluate_clause(clause):
        clause, _, excluded_values = clause.partition(", other than ")
        if match := re.fullmatch(r"(\w+) is (missing|known)", clause):
            return (row[match[1]] is None) == (match[2] == "missing")
        if match := re.fullmatch(r"(\w+) = (.+)", clause):
            return str(row[match[1]]) == match[2]
        lower_bound, column_name, operator, threshold = re.fullmatch(
            r"(?:(\S+) ≤ )?(\w+) ([<≥]) (\S+)", clause
        ).groups()
        if (value := row[column_name]) is None or str(value) in excluded_values.split(", "):
            return False
        return (value >= float(threshold)) == (operator == "≥") and value >= float(lower_bound or "-inf")

    return any(map(evaluate_clause, condition.split(" or ")))


def run_show(run_cli, model, tmp_path, *options):
    model.save(tmp_path / "card.model")
    return run_cli("show", tmp_path / "card.model", *options).out


def sum_printed_points(card_text, table):
    base_match = re.search(r"start from (\S+)", card_text)
    printed_items = re.findall(r"^ +([-+]\d+) +if (.+?) \(", card_text, re.M)
    points_by_row = (
        [int(points) for points, condition in printed_items if evaluate_condition(condition, row)]
        for row in table.to_dicts()
    )
    return [sum(row_points, int(base_match[1]) if base_match else 0) for row_points in points_by_row]


def test_points_card_recovers_generating_items():
    unit = rb.train(make_patients(20_000), points=3).unit_
    points_by_item = dict(zip(unit.names, unit.weights.tolist(), strict=True))
    assert list(points_by_item) == ["age ≥ 60", "smokes ≥ 1", "ward = c"]
    assert np.divide(list(points_by_item.values()), points_by_item["smokes ≥ 1"]).tolist() == [2, 1, -1]


@pytest.mark.parametrize("options", [*CARD_OPTIONS, {"points": 15}, {"points": 1}])
def test_printed_card_reproduces_points_and_predictions(options, run_cli, tmp_path):
    model = rb.train(make_patients(), **options)
    test_table = make_patients(300, 1)
    text = run_show(run_cli, model, tmp_path)
    totals = sum_printed_points(text, test_table)
    assert rb.load(tmp_path / "card.model").points(test_table).tolist() == totals
    cutoff, direction = re.search(r"total of (\S+) or (more|less)", " ".join(text.split())).groups()
    expected_flags = [total >= int(cutoff) if direction == "more" else total <= int(cutoff) for total in totals]
    assert (model.predict(test_table) == "yes").tolist() == expected_flags


@pytest.mark.parametrize("max_item_count", [1, 2, 4, 10])
def test_points_card_respects_item_limit_and_integer_range(max_item_count):
    unit = rb.train("breast-cancer", points=max_item_count).unit_
    assert 1 <= len(unit.weights) <= max_item_count
    assert set(unit.weights.tolist()) <= set(range(-5, 6)) - {0}


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_unit_fires_where_card_predicts_positive_class(threshold):
    model = rb.train(make_patients(), points=4, threshold=threshold)
    test_table = make_patients(200, 1)
    item_indicators = [
        [int(evaluate_condition(condition, row)) for condition in model.unit_.names] for row in test_table.to_dicts()
    ]
    assert model.unit_(item_indicators).tolist() == (model.predict(test_table) == "yes").tolist()


def test_printed_totals_have_correct_risk_row_count_and_rate(run_cli, tmp_path):
    table = make_patients()
    model = rb.train(table, points=3)
    totals = model.points(table)
    is_positive = (table["ill"] == "yes").to_numpy()
    reference_model = LogisticRegression(C=1e9).fit(totals[:, None], is_positive)
    text = run_show(run_cli, model, tmp_path)
    printed_rows = re.findall(r"^ +(-?\d+) +([\d.]+)% +([\d,]+) +([\d.]+)%$", text, re.M)
    assert [int(printed_row[0]) for printed_row in printed_rows] == np.unique(totals).tolist()
    for total, risk, row_count, rate in printed_rows:
        has_total = totals == int(total)
        assert (row_count, rate) == (f"{has_total.sum():,}", f"{100 * is_positive[has_total].mean():.1f}")
        assert float(risk) / 100 == pytest.approx(reference_model.predict_proba([[int(total)]])[0, 1], abs=0.01)


@pytest.mark.parametrize("options", CARD_OPTIONS)
def test_card_summary_reports_full_model_auc_on_same_folds(options):
    table = make_patients(600)
    assert rb.train(table, **options).summary.full_auc == rb.train(table).summary.evaluation.auc


def test_prediction_needs_only_card_columns():
    model = rb.train(make_patients(), points=1)
    assert model.points({"age": [30, 70]}).astype(bool).tolist() == [False, True]
    assert model.roles["noise"] == "left out"


def test_update_keeps_card_items_and_recalibrates_risk():
    training_table = make_patients()
    batch_table = make_patients(6000, 1)
    batch_table = batch_table.with_columns(ill=pl.when(pl.col("noise") > 0).then(pl.lit("yes")).otherwise("ill"))
    initial_model = rb.train(training_table, points=3)
    updated_model = initial_model.update(batch_table)
    combined_table = pl.concat([training_table, batch_table])
    assert updated_model.points(combined_table).tolist() == initial_model.points(combined_table).tolist()
    assert updated_model.probabilities(combined_table)[:, 1].mean() == pytest.approx(
        (combined_table["ill"] == "yes").mean(), rel=1e-3
    )
    assert "already learned" in " ".join(initial_model.update(training_table).summary.notes)


@pytest.mark.parametrize("options", CARD_OPTIONS)
def test_streamed_card_counts_every_row(options, monkeypatch, run_cli, tmp_path):
    monkeypatch.setattr(stores, "BLOCK_ROWS", 1000)
    model = rb.train(make_patients(), stream=True, **options)
    terms = json.loads(run_show(run_cli, model, tmp_path, "--json"))["tables"]
    for bin_entry in next(term["bands"] for term in terms if term["name"] == "age"):
        assert bin_entry["rows"] == sum(
            evaluate_condition(bin_entry["when"], row) for row in make_patients().to_dicts()
        )


@pytest.mark.parametrize("scale", [(600, 50, 20), (0, 1, 3), (700, 0.5, 40.5)])
def test_scorecard_odds_follow_scaling(scale):
    base_score, odds, points_to_double = scale
    table = make_patients()
    model = rb.train(table, scorecard=scale)
    good_probabilities, bad_probabilities = model.probabilities(table).T
    np.testing.assert_allclose(
        good_probabilities / bad_probabilities, odds * 2 ** ((model.points(table) - base_score) / points_to_double)
    )
    assert bad_probabilities.mean() == pytest.approx((table["ill"] == "yes").mean(), abs=0.03)


def test_scorecard_has_eight_integer_bins_per_column_before_and_after_update(run_cli, tmp_path):
    def make_table(seed, upper_bound):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, upper_bound, 6000).round(2)
        level = rng.integers(upper_bound * 3, size=6000)
        special_value = rng.choice([0, -7, -8, -9], 6000, p=[0.7, 0.1, 0.1, 0.1])
        log_odds = np.where(special_value < 0, special_value + 8, np.sin(x)) + np.sin(level)
        columns = {"x": np.where(special_value < 0, special_value, x), "level": [f"n{index}" for index in level]}
        return pl.DataFrame(columns | {"y": log_odds > rng.logistic(size=6000)})

    model = rb.train(make_table(0, 10), scorecard=(600, 50, 20))
    unconstrained_model = rb.train(make_table(0, 10), interactions=0)
    assert model.summary.evaluation.auc > unconstrained_model.summary.evaluation.auc - 0.01
    for card in model, model.update(make_table(1, 14)):
        terms = json.loads(run_show(run_cli, card, tmp_path, "--json"))["tables"]
        assert [(term["kind"], len(term["bands"])) for term in terms] == [("column", 8)] * 2
        bins = [bin_entry for term in terms for bin_entry in term["bands"]]
        assert all(bin_entry["points"] % 1 == 0 and "slope" not in bin_entry for bin_entry in bins)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": 3, "scorecard": (600, 50, 20)}, "Choose one"),
        ({"points": 0}, "from 1 to 15"),
        ({"points": 2.5}, "from 1 to 15"),
        ({"points": 3, "gates": 0}, "takes no gate"),
        ({"scorecard": (600, 50, 20), "interactions": 2}, "takes no gate"),
        ({"scorecard": (600, 0, 20)}, "such as 600, 50, 20"),
        ({"scorecard": 600}, "such as 600, 50, 20"),
        ({"monotone": {"age": "rising"}}, '"up" or "down"'),
        ({"monotone": {"ward": "up"}}, '"ward" is not a numeric feature'),
        ({"monotone": {"agee": "up"}}, "age"),
        ({"monotone": {"age": "up"}, "kernel": "rbf"}, "kernel"),
        ({"points": 2, "columns": "age", "monotone": {"age": "down"}}, "would be empty"),
    ],
)
def test_invalid_card_options_raise(options, message):
    with pytest.raises(rb.DataError, match=message):
        rb.train(make_patients(300), **options)


@pytest.mark.parametrize("options", [*CARD_OPTIONS, {"monotone": {1: "up"}}])
def test_third_class_raises_in_training_and_update(options):
    with pytest.raises(rb.DataError, match='is for two classes, and "species" has 3'):
        rb.train("iris", **options)
    test_table = pl.concat([make_patients(50), make_patients(20).with_columns(ill=pl.lit("perhaps"))])
    with pytest.raises(rb.DataError, match='is for two classes, and "ill" has 3'):
        rb.train(make_patients(300), **options).update(test_table)


def make_non_monotone_table(seed, row_count=1500):
    """Return a table whose log odds are non-monotone in a and b, in main effects and in interactions."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, row_count)).round(1)
    category_indices = rng.integers(3, size=row_count)
    terms = [
        np.sin(2 * a),
        a,
        a * b,
        a * (category_indices == 1),
        b,
        2.0 * ((a > 0) & (b < 0) & (c > 0)),
        c * b,
    ]
    log_odds = rng.normal(0, 2, len(terms)) @ terms
    y = log_odds > rng.logistic(size=row_count) * rng.choice([0.02, 1])
    a = pl.Series(np.where(rng.random(row_count) < 0.05, -999, a)).scatter(range(30), None)
    return pl.DataFrame({"a": a, "b": b, "c": c, "kind": np.array(["p", "q", "r"])[category_indices], "y": y})


@settings(max_examples=8)
@example(129, {}, "up")  # The steps of its many gates nearly cancel.
@given(
    st.integers(0, 200),
    st.sampled_from([{}, {}, {}, {"gates": 0}, {"points": 10}, {"scorecard": (600, 50, 20)}]),
    st.sampled_from(["up", "down"]),
)
def test_monotone_constraint_holds_for_every_row_before_and_after_update(seed, options, direction):
    model = rb.train(make_non_monotone_table(seed), monotone={"a": direction, "b": "down"}, **options)
    test_rows = pl.concat(
        [make_non_monotone_table(seed + 1, 60), make_non_monotone_table(seed, 40).with_columns(kind=pl.lit("new"))]
    )
    wider = make_non_monotone_table(seed + 2).with_columns(pl.col("b") * 3)
    for candidate in model, model.update(wider):
        for name, sign in ("a", 1 if direction == "up" else -1), ("b", -1):
            grid = pl.DataFrame({name: np.arange(-12, 12, 0.05)})
            swept = test_rows.drop(name).join(grid, how="cross", maintain_order="left_right")
            assert (sign * np.diff(candidate.scores(swept).reshape(len(test_rows), -1)) >= 0).all()


def test_monotone_model_keeps_monotone_interaction():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 4000))
    table = {"a": a, "b": b, "y": 8.0 * ((a > 0) & (b > 0)) - 4 > rng.logistic(size=4000)}
    model = rb.train(table, monotone={"a": "up", "b": "up"})
    probabilities = model.probabilities({"a": [1, 1, -1, -1], "b": [1, -1, 1, -1]})[:, 1]
    assert probabilities == pytest.approx([1 / (1 + math.exp(score)) for score in (-4, 4, 4, 4)], abs=0.03)


def test_column_constrained_in_wrong_direction_is_reported():
    notes = rb.train(make_patients(), monotone={"age": "down"}).summary.notes
    assert any(note.startswith('Under the monotone constraint, "age" adds nothing') for note in notes)


def test_monotone_constraints_cost_little_auc_on_taiwan_credit(data_directory):
    path = data_directory / "mixed" / "taiwan-credit.csv.gz"
    monotone_model = rb.train(path, monotone={f"PAY_{month}": "up" for month in range(1, 7)})
    assert monotone_model.summary.evaluation.auc > rb.train(path).summary.evaluation.auc - 0.0035


def run_predict(run_cli, tmp_path, model, table, *options):
    model.save(tmp_path / "m.model")
    table.write_csv(tmp_path / "t.csv")
    run_cli("predict", tmp_path / "m.model", tmp_path / "t.csv", "-o", tmp_path / "p.parquet", *options)
    return pl.read_parquet(tmp_path / "p.parquet")


@pytest.mark.parametrize("options", [{}, {"gates": 0}, *CARD_OPTIONS])
def test_adverse_reasons_are_largest_positive_contributions_with_correct_bins(options, run_cli, tmp_path):
    model = rb.train(make_patients(), **options)
    test_table = make_patients(200, 1)
    predictions = run_predict(run_cli, tmp_path, model, test_table, "--explain", 2, "--against").to_dicts()
    for prediction, row, contributions in zip(
        predictions, test_table.to_dicts(), model.explain(test_table).to_dicts(), strict=True
    ):
        adverse_columns = [name for name in contributions if name != "base" and contributions[name] > 1e-9]
        expected = [*sorted(adverse_columns, key=contributions.get, reverse=True), None, None][:2]
        assert [prediction["reason_1"], prediction["reason_2"]] == expected
        assert all(
            evaluate_condition(prediction[f"band_{rank}"], row) for rank in (1, 2) if prediction[f"reason_{rank}"]
        )
        summands = [prediction[name] or 0 for name in ("base", "contribution_1", "contribution_2", "others")]
        assert sum(summands) == pytest.approx(prediction["score"])


def test_adverse_reason_of_text_lists_tokens(run_cli, tmp_path):
    texts = [f"we were {word} with the visit on day {day}" for day in range(60) for word in ("furious", "glad")]
    model = rb.train({"note": texts, "left": [True, False] * 60}, text="note")
    test_table = pl.DataFrame({"note": ["furious", "glad"], "id": [1, 2]})
    predictions = run_predict(run_cli, tmp_path, model, test_table, "--explain", 1, "--against")
    assert predictions["band_1"].to_list() == ['note has "furious"', None]


@pytest.mark.parametrize("top_count", [1, 17, 500])
def test_top_option_flags_highest_risk_rows_with_stable_ties(top_count, run_cli, tmp_path):
    model = rb.train(make_patients(), points=3)
    test_table = make_patients(200, 1)
    predictions = run_predict(run_cli, tmp_path, model, test_table, "--top", top_count)
    top_indices = np.argsort(-model.scores(test_table)[:, 0], kind="stable")[:top_count]
    assert (predictions["prediction"] == "yes").arg_true().to_list() == sorted(top_indices)


def test_group_metrics_match_scikit_learn():
    model = rb.train(make_patients(), points=3)
    test_table = make_patients(900, 1)
    test_table = test_table.with_columns(site=pl.Series(["North", " north", "South", None, "NA"] * 180))
    groups = model.evaluate(test_table, by="site").groups
    assert list(groups) == ["North", "South", None]
    for group_evaluation, row_remainders in zip(groups.values(), [(0, 1), (2,), (3, 4)], strict=True):
        group_rows = test_table.filter(np.isin(np.arange(900) % 5, row_remainders))
        y = group_rows["ill"] == "yes"
        is_flagged = model.predict(group_rows) == "yes"
        probabilities = model.probabilities(group_rows)[:, 1]
        expected = [len(y), is_flagged.mean(), probabilities.mean(), y.mean(), roc_auc_score(y, probabilities)]
        assert [
            group_evaluation.rows,
            group_evaluation.flagged,
            *group_evaluation.rates,
            group_evaluation.auc,
        ] == pytest.approx(expected)
        expected = [precision_score(y, is_flagged), recall_score(y, is_flagged)]
        assert [group_evaluation.precision[1], group_evaluation.recall[1]] == pytest.approx(expected)
    assert list(model.evaluate(test_table, by="smokes").groups) == [0, 1]
    with pytest.raises(rb.DataError, match="over 1,000 values"):
        model.evaluate(make_patients(), by="noise")


def test_group_metrics_are_printed_for_multiclass_and_single_class_groups(run_cli, tmp_path):
    rb.train("iris").save(tmp_path / "iris.model")
    lines = run_cli("evaluate", tmp_path / "iris.model", "iris", "--by", "species").out.splitlines()
    assert lines[-3].split() == ["setosa", "50", "100.0%", "-"]
    rb.train("clouds").save(tmp_path / "two.model")
    result = json.loads(run_cli("evaluate", tmp_path / "two.model", "clouds", "--by", "y", "--json").out)
    assert [(group["rows"], group["observed_rate"]) for group in result["groups"].values()] == [
        (10, 0),
        (10, 1),
    ]


def test_gains_gini_and_ks_match_sorted_rows():
    model = rb.train(make_patients(), gates=0)
    test_table = make_patients(1000, 1).drop_nulls().head(800)
    evaluation = model.evaluate(test_table)
    scores = model.scores(test_table)[:, 0]
    y = (test_table["ill"] == "yes").to_numpy()
    rates = y[np.argsort(-scores)].reshape(10, -1).mean(axis=1)
    expected = np.column_stack([rates, rates / y.mean(), rates.cumsum() / rates.sum()])
    np.testing.assert_allclose(evaluation.gains, expected)
    assert evaluation.ks == pytest.approx(ks_2samp(scores[y], scores[~y]).statistic)
    assert evaluation.gini == pytest.approx(2 * roc_auc_score(y, scores) - 1)


@pytest.mark.parametrize("options", CARD_OPTIONS)
def test_card_report_includes_totals_and_gains(options):
    report_html = rb.report(rb.train(make_patients(500), **options)).html
    assert "The risk of each total" in report_html
    assert "The gains table" in report_html


def test_constant_training_column_is_monotone_after_update():
    rng = np.random.default_rng(0)
    a = rng.normal(size=2000)
    flag = rng.integers(2, size=2000)
    noise = rng.logistic(size=2000)
    initial_model = rb.train({"a": a, "flag": 0 * flag, "y": a > noise}, number="flag", monotone={"flag": "up"})
    for sign in 1, -1:
        updated_model = initial_model.update({"a": a, "flag": flag, "y": a + 2 * sign * flag > noise})
        lower_score, upper_score = updated_model.scores({"a": [0, 0], "flag": [0, 1]})[:, 0]
        tolerance = 0.5 if sign > 0 else 0
        assert upper_score - lower_score == pytest.approx(max(0, 2 * sign), abs=tolerance + 1e-12)


def test_levels_with_equal_risk_merge_into_one_item(run_cli, tmp_path):
    rng = np.random.default_rng(0)
    state_indices = rng.integers(16, size=4000)
    is_positive = rng.random(4000) < np.where(state_indices % 2, 0.5, 0.05)
    table = pl.DataFrame({"state": [f"s{index}" for index in state_indices], "bad": is_positive})
    model = rb.train(table, points=3)
    totals = model.points(table)
    assert sum_printed_points(run_show(run_cli, model, tmp_path), table) == totals.tolist()
    assert roc_auc_score(state_indices % 2, totals) == 1


def test_card_reports_unreachable_threshold_and_weighted_risks(run_cli, tmp_path):
    text = run_show(run_cli, rb.train(make_patients(), points=2, threshold=0.99), tmp_path)
    assert 'No total has risk enough to predict "yes"' in " ".join(text.split())
    text = run_show(run_cli, rb.train(make_patients(), points=2, class_weight="balanced"), tmp_path)
    assert "weighted proportions" in " ".join(text.split())


def test_frequency_table_does_not_report_drift():
    table = make_patients(20_000).group_by("age", "smokes", "ill").len().sort(pl.all())
    table = table.with_columns(pl.col("len") * (1 + 20 * pl.col("smokes")))
    notes = rb.train(table, "ill", weight="len").evaluate(table).notes
    assert not [note for note in notes if "moved" in note or "drift" in note]
