"""Main effects fit the marginal structure of the data, and interactions only the residual."""

import json
import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rosenblatt as rb


@pytest.fixture(scope="module")
def trust_directory(cases_directory):
    return cases_directory / "trust"


@pytest.fixture
def get_bins(run_cli, tmp_path):
    """Return a function that reads the bins of a column's main effect from `show --json`."""

    def get_column_bins(model, column):
        model.save(tmp_path / "model")
        terms = json.loads(run_cli("show", tmp_path / "model", "--json").out)["tables"]
        return [bin_entry for term in terms if term["name"] == column for bin_entry in term["bands"]]

    return get_column_bins


def predict_risk(model, table):
    return model.probabilities(table)[:, 1]


def sample_labels(log_odds, rng):
    """Sample labels whose log odds are `log_odds`."""
    return log_odds + rng.logistic(size=len(log_odds)) > 0


def test_main_effect_sign_matches_data(trust_directory, get_bins):
    points_by_condition = {
        bin_entry["when"]: bin_entry["points"]
        for bin_entry in get_bins(rb.train(trust_directory / "sign.csv"), "mortgage")
    }
    assert points_by_condition["mortgage = yes"] < 0 < points_by_condition["mortgage = no"]


@pytest.mark.parametrize("months", [0, 1, 2, 4])
def test_constant_risk_range_has_no_step(trust_directory, months):
    balance = np.arange(1500, 10_000, 100)
    test_table = {"months_late": np.full(len(balance), months), "balance": balance}
    assert np.ptp(predict_risk(rb.train(trust_directory / "sawtooth.csv"), test_table)) < 0.02


def test_decreasing_risk_is_fitted_monotonically(trust_directory):
    model = rb.train(trust_directory / "not_monotone.csv")
    low_income_risk, high_income_risk = predict_risk(model, trust_directory / "not_monotone_new.csv")
    assert high_income_risk <= low_income_risk
    incomes = pl.DataFrame({"income": np.arange(1, 400)}).with_columns(debt=41, late=2)
    assert np.diff(predict_risk(model, incomes)).max() <= 0


def test_heavy_tail_keeps_separate_bins(trust_directory):
    low_amount_risk, high_amount_risk = predict_risk(
        rb.train(trust_directory / "heavy_tail.csv"), {"amount": [2500, 19_000]}
    )
    assert low_amount_risk < 0.1
    assert high_amount_risk > 0.8


def test_frequent_special_value_matches_missing_value_auc_and_warns(trust_directory):
    table = pl.read_csv(trust_directory / "code_common.csv")
    table_with_nulls = table.with_columns(pl.exclude("claimed").replace(-999, None))
    with pytest.warns(rb.DataWarning, match='"age" .*-999.* code'):
        special_value_auc = rb.train(table).summary.evaluation.auc
    assert special_value_auc > 0.88
    assert special_value_auc == pytest.approx(rb.train(table_with_nulls).summary.evaluation.auc, abs=0.01)


def test_adjacent_special_values_have_separate_rates(trust_directory):
    risks = predict_risk(rb.train(trust_directory / "codes_merged.csv"), trust_directory / "codes_merged_new.csv")
    assert risks == pytest.approx([0.07, 1], abs=0.03)


def test_codes_option_declares_special_values_inside_the_range(run_cli, write_file, tmp_path, get_bins):
    rng = np.random.default_rng(0)
    change = rng.integers(-40, 40, 3000)
    change[:300] = np.repeat([-7, -8], 150)
    y = sample_labels(np.select([change == -7, change == -8], [3, -3], change / 20), rng)
    path = write_file(pl.DataFrame({"change": change, "y": y}).sample(3000, shuffle=True, seed=0).write_csv())
    assert run_cli("train", path, "--codes", "change=-7,-8", "-o", tmp_path / "m").status == 0
    model = rb.load(tmp_path / "m")
    test_table = {"change": [-9, -8, -7.5, -7, -6]}
    assert {"change = -7", "change = -8"} <= {bin_entry["when"] for bin_entry in get_bins(model, "change")}
    assert predict_risk(model, test_table) == pytest.approx([0.39, 0.05, 0.41, 0.95, 0.43], abs=0.07)
    assert (rb.train(path, codes={"change": [-7, -8]}).scores(test_table) == model.scores(test_table)).all()


@pytest.mark.parametrize(
    ("codes", "expected_text"), [("wieght=1", "wieght"), ("colour=1", "colour"), ("weight=x", "codes")]
)
def test_codes_option_rejects_invalid_column_or_value(run_cli, fruit_file, codes, expected_text):
    result = run_cli("train", fruit_file, "--codes", codes)
    assert result.status != 0
    assert expected_text in result.err


def test_single_signal_column_is_selected_with_more_columns_than_rows(trust_directory):
    model = rb.train(trust_directory / "wide_one_signal.csv")
    assert model.summary.accuracy > 0.93
    assert max(model.importance.values()) > 0.9


def test_frequency_weights_match_expanded_table(trust_directory):
    frequency_table = pl.read_csv(trust_directory / "counts.csv")
    expanded_table = frequency_table[np.repeat(np.arange(len(frequency_table)), frequency_table["n"])].drop("n")
    distinct_rows = frequency_table.gather_every(2)
    expected_rates = [0.9, 0.1, 0.1, 0.9, 0.5, 0.7]
    for model in rb.train(frequency_table, weight="n"), rb.train(expanded_table):
        assert predict_risk(model, distinct_rows) == pytest.approx(expected_rates, abs=0.02)


def test_column_affecting_only_improbable_classes_has_low_importance(trust_directory):
    assert rb.train(trust_directory / "importance.csv").importance["signal"] > 0.9


@pytest.mark.parametrize(("row_count", "class_count"), [(100, 2), (500, 2), (5000, 2), (1500, 4)])
@pytest.mark.parametrize("seed", range(3))
def test_noise_yields_no_interactions(row_count, class_count, seed):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(rng.normal(size=(row_count, 6))).with_columns(
        few=rng.choice([*"abc"], row_count),
        many=rng.choice([*"abcdefghijklmnop"], row_count),
        flag=rng.integers(2, size=row_count),
        y=rng.integers(class_count, size=row_count),
    )
    model = rb.train(table)
    assert model.pairs == model.gates == []


def test_additive_effects_yield_no_interactions():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 5000))
    model = rb.train({"a": a, "b": b, "c": c, "y": sample_labels(a + np.abs(b) + (c > 0) - 1, rng)})
    assert model.pairs == model.gates == []


@pytest.fixture(scope="module")
def planted_rules():
    """Return a table and its log odds, with a three-way rule, two pairwise interactions and a noise column."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.integers(10, size=(5000, 8)), list("abcdefgh"), orient="row")
    a, b, c, d, e, f, g, _ = table.to_numpy().T
    log_odds = 5 * ((a >= 4) & (b < 6) & (c >= 5)) + 2 * ((d < 5) == (e < 5)) + (f - 4.5) * (g - 4.5) / 8
    return table.with_columns(y=sample_labels(log_odds - 2, rng)), log_odds


def test_only_planted_rules_are_recovered(planted_rules):
    table, log_odds = planted_rules
    model = rb.train(table)
    assert {"a ≥ 4", "b < 6", "c ≥ 5"} in [set(gate.split(" and ")) for gate in model.gates]
    for columns in model.pairs + [re.findall(r"\b[a-h]\b", gate) for gate in model.gates]:
        assert any(set(columns) <= set(rule) for rule in ("abc", "de", "fg"))
    assert model.summary.evaluation.auc > roc_auc_score(table["y"], log_odds) - 0.01
    assert model.importance["h"] < 0.01


@pytest.mark.parametrize(
    ("options", "expected_count"),
    [
        ({"interactions": 0}, 0),
        ({"interactions": 1}, 1),
        ({"gates": 2}, 2),
        ({"gates": 1, "interactions": 2}, 1),
    ],
    ids=str,
)
def test_interaction_limit_counts_pairs_and_gates(planted_rules, options, expected_count):
    model = rb.train(planted_rules[0], **options)
    assert len(model.pairs) + len(model.gates) == expected_count


def test_interactions_zero_is_nonlinear_and_gates_zero_is_linear(run_cli, write_file):
    x = np.random.default_rng(0).uniform(-1, 1, 600).round(3)
    path = write_file(pl.DataFrame({"x": x, "y": np.abs(x) < 0.5}).write_csv())
    additive_accuracy, linear_accuracy = (
        json.loads(run_cli("train", path, flag, 0, "--json").out)["accuracy"] for flag in ("--interactions", "--gates")
    )
    assert additive_accuracy > 0.95
    assert linear_accuracy < 0.7


def test_model_is_independent_of_seed_and_thread_count(planted_rules):
    # The extra columns make it large enough for threads to be used.
    table = planted_rules[0].with_columns(pl.col("a", "b", "c").reverse().name.suffix("2"))
    reference_model = rb.train(table, "y", n_jobs=1)
    reseeded_model = rb.train(table, "y", n_jobs=2, seed=1)
    assert reseeded_model.features == reference_model.features
    assert np.array_equal(reseeded_model.scores(table), reference_model.scores(table))
    assert reseeded_model.summary.evaluation.log_loss != reference_model.summary.evaluation.log_loss


def make_sensor_readings(seed, minute_count=7 * 24 * 60):
    """Return one reading per minute. Only `light` predicts the label; the other columns are autocorrelated noise."""
    rng = np.random.default_rng(seed)

    def make_autocorrelated_noise(time_constant):
        kernel = np.exp(-np.arange(5 * time_constant) / time_constant)
        values = np.convolve(rng.normal(size=minute_count + len(kernel) - 1), kernel, "valid")
        return values / values.std()

    light = make_autocorrelated_noise(120)
    columns = {"light": 300 + 100 * light, "humidity": 27 + 3 * make_autocorrelated_noise(400)}
    columns |= {"heat": 21 + make_autocorrelated_noise(400), "gas": 600 + 90 * make_autocorrelated_noise(400)}
    return pl.DataFrame(columns).select(pl.all().round(3), used=light + 0.5 * make_autocorrelated_noise(120) > 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_autocorrelated_rows_do_not_overfit(seed):
    model = rb.train(make_sensor_readings(seed))
    linear_model = rb.train(make_sensor_readings(seed), gates=0)
    assert model.gates == []
    assert len(model.pairs) <= 1  # A week has only about thirty independent readings.
    assert model.importance["light"] > 0.8
    assert "in runs of neighbouring rows" in model.summary.judged_by
    test_table = make_sensor_readings(seed + 10)
    assert model.evaluate(test_table).accuracy > linear_model.evaluate(test_table).accuracy - 0.01
