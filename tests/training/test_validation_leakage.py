"""Tables on which naive validation overestimates the accuracy on unseen rows."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb


@pytest.fixture(scope="module")
def models_directory(cases_directory):
    return cases_directory / "models"


def get_auxiliary_metrics(model, kind):
    [matching_entry] = [entry for entry in model.summary.other_figures if entry.kind == kind]
    return matching_entry


@pytest.mark.parametrize("stream", [False, True])
def test_duplicates_with_random_labels_are_not_predictable(models_directory, stream):
    assert rb.train(models_directory / "duplicates.csv", stream=stream).summary.accuracy < 0.65


def test_duplicates_share_a_fold_across_blocks(monkeypatch):
    monkeypatch.setattr("rosenblatt.training.stores.BLOCK_ROWS", 500)
    rng = np.random.default_rng(0)
    distinct_rows = pl.DataFrame({"shop": [f"s{index}" for index in range(500)], "x": rng.normal(size=500)})
    table = pl.concat([distinct_rows.with_columns(y=rng.integers(2, size=500))] * 5)
    assert rb.train(table, stream=True).summary.accuracy < 0.62


def test_chance_duplicates_do_not_lower_accuracy():
    a, b, c, d = np.random.default_rng(0).integers(2, size=(4, 400))
    model = rb.train({"a": a, "b": b, "c": c, "d": d, "y": a + b + c + d >= 2})
    assert model.summary.accuracy == 1


def test_candidate_group_column_reports_unseen_group_accuracy(models_directory, run_cli):
    model = rb.train(models_directory / "patients.csv")
    assert get_auxiliary_metrics(model, "groups").columns == ("patient_id",)
    assert get_auxiliary_metrics(model, "groups").accuracy < 0.7
    result = run_cli("train", models_directory / "patients.csv")
    assert 'on new values of "patient_id"' in result.out
    assert "--group patient_id" in result.err


def test_group_column_is_not_required_at_inference(models_directory):
    model = rb.train(models_directory / "patients.csv", group="patient_id")
    assert model.summary.accuracy < 0.7
    assert model.evaluate(pl.read_csv(models_directory / "patients_new.csv").drop("patient_id")).rows == 960


def test_single_group_raises():
    table = {"site": ["a"] * 20, "x": list(np.arange(20) / 3), "y": [0, 1] * 10}
    with pytest.raises(rb.DataError, match="too few groups"):
        rb.train(table, group="site")


def make_concept_drift_table(row_count=600):
    """Return a table whose labelling rule is reversed in the last fifth of the days."""
    x = np.random.default_rng(0).normal(size=row_count)
    dates = [date(2024, 1, 1) + timedelta(days=index // 3) for index in range(row_count)]
    y = (x > 0) ^ (np.arange(row_count) >= 0.8 * row_count)
    return pl.DataFrame({"day": dates, "x": x, "y": y}).sample(fraction=1, shuffle=True, seed=0)


def test_time_option_validates_on_latest_rows():
    summary = rb.train(make_concept_drift_table(), time="day").summary
    assert summary.judged_by == 'the latest 120 rows by "day"'
    assert summary.accuracy < 0.1


def test_date_column_reports_latest_row_accuracy():
    assert get_auxiliary_metrics(rb.train(make_concept_drift_table()), "latest").accuracy < 0.1


def test_time_option_rejects_categorical_column(fruit_file):
    with pytest.raises(rb.DataError, match="time='colour' needs a column of dates or numbers"):
        rb.train(fruit_file, time="colour")


def test_date_trend_is_not_extrapolated(models_directory):
    model = rb.train(models_directory / "week_train.csv")
    assert model.evaluate(models_directory / "week_later.csv").accuracy >= 0.93


@pytest.mark.parametrize("file_name", ["clock.csv", "stamp_hour.csv"])
def test_time_of_day_is_learned(models_directory, file_name):
    assert rb.train(models_directory / file_name).summary.accuracy > 0.9


def test_linear_model_keeps_only_predictive_date_features():
    rng = np.random.default_rng(0)
    order_dates = [date(2022, 1, 1) + timedelta(days=int(day_count)) for day_count in rng.integers(900, size=600)]
    durations = rng.integers(1, 30, size=600).tolist()
    shipping_dates = [day + timedelta(days=day_count) for day, day_count in zip(order_dates, durations, strict=True)]
    delay_model = rb.train(
        {"ordered": order_dates, "sent": shipping_dates, "y": [day_count > 14 for day_count in durations]}, gates=0
    )
    assert delay_model.features[0] == "days from ordered to sent"
    assert delay_model.summary.accuracy > 0.95
    weekend_model = rb.train({"day": order_dates, "y": [day.weekday() > 4 for day in order_dates]}, gates=0)
    assert weekend_model.features == [f"day is a {name}" for name in ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")]


def test_uninformative_table_predicts_class_prior():
    rng = np.random.default_rng(0)
    dates = [date(2022, 1, 1) + timedelta(days=int(day_count)) for day_count in rng.integers(900, size=300)]
    model = rb.train({"day": dates, "y": rng.random(300) < 0.2})
    assert model.probabilities({"day": dates[:1]})[0, 1] == pytest.approx(0.2, abs=0.05)
    assert model.explain({"day": dates[:1]})["day"].to_list() == [pytest.approx(0, abs=0.05)]


def test_leaking_column_is_reported(models_directory, run_cli):
    result = run_cli("train", models_directory / "sorted_reference.csv", "--json")
    [leakage_metrics] = json.loads(result.out)["other_figures"]
    assert leakage_metrics["columns"] == ["Account Ref"]
    assert leakage_metrics["accuracy"] < 0.7
    assert "--ignore 'Account Ref'" in result.err


@pytest.mark.parametrize("dataset_name", ["iris", "wine", "breast-cancer"])
def test_sample_data_sets_report_no_leakage(dataset_name):
    assert rb.train(dataset_name, gates=0).summary.other_figures == ()


def test_single_outlier_is_reported_and_does_not_reduce_accuracy(models_directory):
    with pytest.warns(rb.DataWarning, match=r'"x" is far .* at line 8'):
        model = rb.train(models_directory / "outlier.csv")
    assert model.evaluate(models_directory / "outlier_clean.csv").accuracy >= 0.97


def test_rare_large_amounts_are_not_outliers():
    rng = np.random.default_rng(0)
    gain = np.where(rng.random(1000) < 0.03, rng.uniform(1000, 9000, 1000), 0).round()
    model = rb.train({"gain": gain, "x": rng.normal(size=1000), "y": rng.integers(2, size=1000)})
    assert model.summary.notes == ()


@pytest.mark.parametrize("gates", [0, None])
def test_rare_class_identified_by_outliers_is_learned(gates):
    rng = np.random.default_rng(0)
    is_fraud = rng.random(3000) < 0.012
    attempt_counts = np.where(is_fraud, rng.integers(40, 90, 3000), rng.integers(1, 4, 3000))
    model = rb.train({"tries": attempt_counts, "x": rng.normal(size=3000), "y": is_fraud}, gates=gates)
    assert model.summary.evaluation.recall[1] > 0.9


def test_special_value_does_not_distort_linear_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    table = {"x": np.where(rng.random(1000) < 0.03, -999, x), "y": x > 0}
    assert rb.train(table, gates=0).summary.accuracy > 0.95


@pytest.mark.parametrize("has_cost", [False, True])
def test_rows_of_one_product_are_not_duplicates(has_cost):
    rng = np.random.default_rng(0)
    product_indices = rng.integers(100, size=1500)
    table = {
        "product": [f"p{index}" for index in product_indices],
        "price": rng.random(100)[product_indices] * has_cost,
    }
    assert rb.train(table | {"y": (product_indices % 2 == 0) ^ (rng.random(1500) < 0.15)}).summary.accuracy > 0.8


def test_duplicates_are_detected_despite_different_dates():
    rng = np.random.default_rng(0)
    distinct_rows = pl.DataFrame(rng.normal(size=(100, 3))).with_columns(y=rng.integers(2, size=100))
    dates = [date(2024, 1, 1) + timedelta(days=int(day_count)) for day_count in rng.integers(300, size=600)]
    assert rb.train(pl.concat([distinct_rows] * 6).with_columns(loaded=pl.Series(dates)), "y").summary.accuracy < 0.65


def test_label_clustering_detects_patient_id_but_not_age():
    rng = np.random.default_rng(0)
    subject_indices = np.repeat(np.arange(80), 8)
    age = rng.integers(20, 80, 640)
    table = {"mrn": rng.permutation(9000)[subject_indices], "age": age, "x": rng.normal(size=640)}
    grouped_model = rb.train(table | {"y": rng.integers(2, size=80)[subject_indices]})
    group_metrics = get_auxiliary_metrics(grouped_model, "groups")
    assert group_metrics.columns == ("mrn",)
    assert group_metrics.accuracy < 0.7
    assert rb.train(table | {"y": age + rng.normal(0, 9, 640) > 50}).summary.other_figures == ()


def test_threshold_on_recent_birth_dates_is_learned():
    rng = np.random.default_rng(0)
    day_offsets = rng.integers(20_000, size=1500)
    birth_dates = [date(1950, 1, 1) + timedelta(days=int(day_count)) for day_count in day_offsets]
    model = rb.train({"born": birth_dates, "y": (day_offsets > 16_000) ^ (rng.random(1500) < 0.1)})
    assert model.summary.accuracy > 0.86
