import numpy as np
import pytest

from rosenblatt.perceptron.batch import PerceptronBatch, shuffle_visit_orders
from rosenblatt.perceptron.settings import PerceptronConfig


def test_shuffle_generates_all_permutations_uniformly():
    permutation_counts = {}
    for seed in range(6000):
        order = np.arange(3, dtype=np.int32)
        shuffle_visit_orders(order[None], PerceptronConfig(), seed)
        permutation_counts[tuple(order)] = permutation_counts.get(tuple(order), 0) + 1
    assert len(permutation_counts) == 6
    assert (
        880 < min(permutation_counts.values()) <= max(permutation_counts.values()) < 1120
    )  # Four standard deviations.


@pytest.mark.parametrize("run_length", [1, 4, 20_000])
def test_large_batch_order_visits_each_row_once_with_mixed_classes(run_length):
    class_indices = np.random.default_rng(0).permutation(np.arange(40_000 // run_length) % 2).repeat(run_length)
    weights = np.arange(40_000) % 11 > 0
    batch = PerceptronBatch((np.zeros((40_000, 1)), class_indices, weights), PerceptronConfig())
    for step_count in 0, 40_000:
        [order] = batch.generate_visit_orders(step_count)
        np.testing.assert_array_equal(np.sort(order), np.flatnonzero(weights))
        class_fractions = class_indices[order][:36_000].reshape(-1, 100).mean(axis=1)
        assert class_fractions.std() < 0.06  # Independent labels give 0.05.
