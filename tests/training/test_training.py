import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.datasets import load_wine

import rosenblatt as rb


def test_linear_model_is_proportional_to_estimator_fitted_on_all_rows():
    X, y = load_wine(return_X_y=True)
    reference_estimator = rb.Perceptron(random_state=0).fit(X, y)
    ratios = rb.train("wine", gates=0).rule.weights / reference_estimator.coef_
    np.testing.assert_allclose(ratios, ratios[0, 0])  # The ratio is the calibration slope from scores to log odds.


def test_result_is_independent_of_thread_count(fruit_file):
    serial_model, parallel_model = (rb.train(fruit_file, n_jobs=thread_count) for thread_count in (1, 2))
    assert np.array_equal(serial_model.rule.weights, parallel_model.rule.weights)
    assert np.array_equal(serial_model.summary.evaluation.confusion, parallel_model.summary.evaluation.confusion)


def test_validation_rows_do_not_leak_into_training():
    """Each row has a unique category and a random label, so only leakage could exceed chance accuracy."""
    y = np.random.default_rng(0).integers(0, 2, 400)
    table = {"name": [f"n{index}" for index in range(400)], "y": y}
    model = rb.train(table, category="name", min_rows=1, margin=1)
    assert model.evaluate(table).accuracy > 0.9
    assert model.summary.accuracy < 0.6


def test_large_table_is_validated_on_one_fold():
    X, y = rb.datasets.make_separable(60_000)
    summary = rb.train({"a": X[:, 0], "b": X[:, 1], "y": y}).summary
    assert (summary.rows, summary.judged_by) == (60_000, "12,000 held-out rows")


def test_evaluation_matches_scikit_learn():
    frame = load_wine(as_frame=True).frame[["ash", "hue", "target"]]
    model = rb.train(frame)
    evaluation = model.evaluate(frame)
    predictions = model.predict(frame)
    precision, recall, *_ = metrics.precision_recall_fscore_support(frame.target, predictions)
    assert evaluation.confusion.tolist() == metrics.confusion_matrix(frame.target, predictions).tolist()
    assert (evaluation.precision, evaluation.recall) == (precision.tolist(), recall.tolist())


def test_mislabelled_row_is_worst_misclassification(fruit_rows, write_file):
    rows = [*fruit_rows[:20], ["2900", "9", "red", "pear"], *fruit_rows[20:]]
    worst_error = rb.train(write_file("\n".join(map(",".join, rows)))).summary.mistakes[0]
    assert (worst_error.place, worst_error.label, worst_error.prediction) == ("line 21", "pear", "melon")
    assert worst_error.cells == {"weight": "2900", "sugar": "9", "colour": "red"}


def test_term_ranking_is_invariant_to_unit(fruit_file):
    frame = pl.read_csv(fruit_file)
    gram_term, tonne_term = (
        rb.train(frame.with_columns(pl.col("weight") / unit)).terms(1)["pear"][0] for unit in (1, 1e6)
    )
    assert gram_term.name == tonne_term.name == "weight"
    assert tonne_term.effect == pytest.approx(gram_term.effect)
    assert tonne_term.weight == pytest.approx(gram_term.weight * 1e6)


def test_frame_columns_are_matched_by_name_and_not_mutated(fruit_file):
    frame = pd.read_csv(fruit_file)
    original_frame = frame.copy()
    model = rb.train(frame)
    assert model.predict(frame[["colour", "sugar", "weight"]]).tolist() == frame.kind.tolist()
    pd.testing.assert_frame_equal(frame, original_frame)


@pytest.mark.parametrize("case_name", ["offset_1e9", "scaled_1e200", "scaled_1e-200", "timestamp_col"])
def test_extreme_feature_scales_are_learned(cases_directory, case_name):
    path = cases_directory / "fitting" / f"{case_name}.csv"
    assert rb.train(path).evaluate(path).accuracy >= 0.99


def test_unknown_option_raises_with_suggestion():
    with pytest.raises(TypeError, match='Did you mean "max_iter"'):
        rb.train("iris", max_itr=3)


def test_signature_lists_documented_keywords():
    parameters = inspect.signature(rb.train).parameters
    assert list(parameters)[:2] == ["data", "target"]
    assert {"columns", "class_weight", "monotone", "cluster", "progress"} <= parameters.keys()


def test_stored_command_lists_keywords_in_signature_order():
    summary = rb.train("iris", seed=1, min_rows=2, interactions=0, threshold=None, target="species").summary
    assert summary.command == "rb.train('iris', target='species', interactions=0, min_rows=2, seed=1)"


def test_warning_is_attributed_to_caller(cases_directory):
    with pytest.warns(rb.DataWarning) as warning_records:
        rb.train(cases_directory / "models" / "outlier.csv")
    assert {record.filename for record in warning_records} == {__file__}
