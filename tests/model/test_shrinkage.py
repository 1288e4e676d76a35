"""Probabilities are near the base rate on noise, and a short table with a clear signal is still learned."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb

pytestmark = pytest.mark.filterwarnings("ignore::rosenblatt.DataWarning")

OPTIONS = {"default": {}, "points": {"points": 5}, "scorecard": {"scorecard": (600, 50, 20)}, "linear": {"gates": 0}}
ESTIMATORS = [rb.GatePerceptron(), rb.GatePerceptron(gates=0), rb.PointsPerceptron()]
# The mean total variation distance from the base rate. Without shrinkage it is 0.25 to 0.45.
MAX_DISTANCE = 0.12


def make_noise(random, row_count, column_count, column_type):
    def make_column():
        if column_type == "number":
            return random.normal(size=row_count).round(2)
        if column_type == "category":
            return random.choice(list("abcd"), row_count)
        return [" ".join(f"word{index}" for index in random.integers(40, size=8)) for _ in range(row_count)]

    return pl.DataFrame({f"x{index}": make_column() for index in range(column_count)})


def make_labels(random, class_counts):
    return random.permutation(np.repeat(np.arange(len(class_counts)), class_counts))


def measure_distance(probabilities, class_counts):
    return np.abs(probabilities - np.divide(class_counts, sum(class_counts))).sum(axis=1).mean() / 2


@pytest.mark.parametrize(
    ("model_type", "class_counts", "column_count", "column_type"),
    [
        *product(OPTIONS, [(4, 4)], [6], ["number"]),
        *product(OPTIONS, [(14, 4)], [25], ["number"]),
        *product(OPTIONS, [(9, 8)], [5], ["category"]),
        *product(OPTIONS, [(30, 15)], [30], ["number"]),
        *product(["default", "linear"], [(5, 5, 5)], [4], ["number"]),
        *product(["default", "linear"], [(9, 9), (20, 10, 10)], [1], ["text"]),
    ],
)
def test_probabilities_are_near_the_base_rate_on_noise(model_type, class_counts, column_count, column_type):
    random = np.random.default_rng(0)
    distances = []
    for _ in range(2 + 80 // sum(class_counts)):  # Shorter tables vary more.
        table = make_noise(random, sum(class_counts), column_count, column_type)
        table = table.with_columns(y=make_labels(random, class_counts))
        new_rows = make_noise(random, 100, column_count, column_type)
        try:
            probabilities = rb.train(table, **OPTIONS[model_type]).probabilities(new_rows)
        except rb.DataError as error:
            if model_type != "scorecard" or "the card would be empty" not in str(error):
                raise
            distances.append(0)  # A card with no points would predict the base rate.
        else:
            distances.append(measure_distance(probabilities, class_counts))
    assert np.mean(distances) < MAX_DISTANCE


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(("class_counts", "column_count"), [((5, 5), 4), ((13, 5), 40), ((50, 30), 30)])
def test_estimator_probabilities_are_near_the_base_rate_on_noise(estimator, class_counts, column_count):
    random = np.random.default_rng(0)
    distances = []
    for _ in range(6):
        estimator.fit(random.normal(size=(sum(class_counts), column_count)), make_labels(random, class_counts))
        probabilities = estimator.predict_proba(random.normal(size=(100, column_count)))
        distances.append(measure_distance(probabilities, class_counts))
    assert np.mean(distances) < MAX_DISTANCE


def test_confidence_is_near_one_half_on_19_rows_of_noise(cases_directory):
    samples = pl.read_csv(cases_directory / "defaults" / "noise_short.csv").partition_by("sample", include_key=False)
    test_table = pl.read_csv(cases_directory / "defaults" / "noise_fresh.csv").select(samples[0].columns)
    confidences = [rb.train(sample.head(19)).probabilities(test_table).max(axis=1).mean() for sample in samples]
    assert np.mean(confidences) < 0.59


def test_points_card_on_noise_is_near_one_half_before_and_after_an_update(cases_directory):
    test_table = pl.read_csv(cases_directory / "defaults" / "noise_fresh.csv")
    card = rb.train(cases_directory / "defaults" / "noise_points.csv", points=5)
    for model in card, card.update(test_table.head(10)):
        assert model.probabilities(test_table).max(axis=1).mean() < 0.57


@pytest.mark.parametrize("model_type", OPTIONS)
@pytest.mark.parametrize("class_counts", [(2, 2), (4, 1), (2, 5), (6, 6), (12, 3)])
def test_short_table_with_a_clear_signal_is_classified_correctly(model_type, class_counts):
    labels = np.repeat([0, 1], class_counts)
    table = pl.DataFrame({"hours": np.arange(len(labels)) + 4 * labels, "passed": labels})
    assert rb.train(table, **OPTIONS[model_type]).predict(table).tolist() == labels.tolist()


@pytest.mark.parametrize("model_type", OPTIONS)
def test_short_table_with_a_clear_signal_gets_confident_probabilities(model_type):
    table = pl.DataFrame({"hours": [*range(7), *range(10, 17)], "passed": [0] * 7 + [1] * 7})
    assert rb.train(table, **OPTIONS[model_type]).probabilities({"hours": [1, 15]}).diagonal().min() > 0.85


@pytest.mark.parametrize("model_type", OPTIONS)
@pytest.mark.parametrize(("input_count", "threshold"), [(2, 1), (2, 2), (3, 2), (3, 3)])
def test_truth_table_of_a_threshold_gate_is_learned_exactly(model_type, input_count, threshold):
    inputs = np.array(list(product([0, 1], repeat=input_count)))
    outputs = (inputs.sum(axis=1) >= threshold).astype(int)
    table = pl.DataFrame(inputs).with_columns(y=outputs)
    assert rb.train(table, **OPTIONS[model_type]).predict(table).tolist() == outputs.tolist()
