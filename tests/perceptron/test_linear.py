import weakref
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytest

from rosenblatt.core.calibration import compute_log_loss
from rosenblatt.core.classifiers import LinearModel
from rosenblatt.perceptron.linear import fit_linear
from rosenblatt.perceptron.settings import PerceptronConfig


def make_separable_data(row_count, seed=0):
    X = np.random.default_rng(seed).normal(size=(row_count, 3))
    return X, (X[:, 0] > X[:, 1]).astype(int)


def test_fit_linear_keeps_one_block_in_memory():
    block_references = []

    class LazyBlocks(Sequence):
        def __len__(self):
            return 5

        def __getitem__(self, index):
            assert not any(reference() is not None for reference in block_references)
            X, class_indices = make_separable_data(200 * index, index)
            block_references.append(weakref.ref(X))
            return X, class_indices

    model = fit_linear(LazyBlocks(), 2, PerceptronConfig(keep="best")).model
    X, class_indices = make_separable_data(1000, 9)
    assert ((model.compute_scores(X)[:, 0] > 0) == class_indices).mean() > 0.98


def test_initial_model_applies_to_unscaled_features():
    X, class_indices = make_separable_data(50)
    initial_model = LinearModel(np.array([[0.3, -0.2, 5.0]]), np.array([7.0]))
    model = fit_linear(
        [(X * 100 + 40, class_indices)], 2, PerceptronConfig(eta0=1e-12), initial_model=initial_model
    ).model
    np.testing.assert_allclose([*model.weights[0], *model.bias], [0.3, -0.2, 5, 7], atol=1e-6)


@pytest.mark.parametrize("margin", [None, 0])
def test_batched_epochs_match_single_epoch_calls(margin):
    blocks = [make_separable_data(60)]
    quiet_config = PerceptronConfig(margin=margin, max_iter=300)
    batched_fit, single_epoch_fit = (
        fit_linear(blocks, 2, config) for config in (quiet_config, replace(quiet_config, verbose=1))
    )
    assert batched_fit.history == single_epoch_fit.history
    np.testing.assert_array_equal(batched_fit.model.weights, single_epoch_fit.model.weights)


@pytest.mark.parametrize(("bias", "max_epochs"), [(0, 3), (-7, 9)], ids=["even", "rare"])
def test_large_dataset_uses_fewer_epochs_with_near_optimal_log_loss(bias, max_epochs):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(100_000, 10))
    # Columns are correlated.
    X = Z.cumsum(axis=1)
    true_scores = Z @ rng.normal(size=(10, 1)) + bias
    class_indices = (true_scores[:, 0] > rng.logistic(size=len(X))).astype(int)
    fit = fit_linear([(X, class_indices)], 2, PerceptronConfig())
    assert len(fit.history.updates) <= max_epochs
    assert compute_log_loss(fit.model.compute_scores(X), class_indices) < 1.01 * compute_log_loss(
        true_scores, class_indices
    )
