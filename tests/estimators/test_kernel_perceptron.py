import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.metrics.pairwise import pairwise_kernels

import rosenblatt as rb
from rosenblatt import KernelPerceptron, Perceptron


def make_noisy_data(row_count, class_count=2):
    return datasets.make_classification(
        row_count, 8, n_informative=5, n_classes=class_count, flip_y=0.1, random_state=0
    )


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_default_kernel_perceptron_fits_xor_and_semicircles(kernel):
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    model = KernelPerceptron(kernel=kernel)
    assert model.fit(corners, [0, 1, 1, 0]).predict(corners).tolist() == [0, 1, 1, 0]
    X, y = rb.datasets.make_semicircles()
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.filterwarnings("ignore:Training was stopped")
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_blockwise_training_matches_full_gram_matrix_reference(kernel):
    X, y = make_noisy_data(1300)
    kernel_parameters = {"gamma": 0.2, "degree": 3, "coef0": 1}
    gram = pairwise_kernels(X, metric=kernel, filter_params=True, **kernel_parameters) + 1
    dual_weights = np.zeros(len(y))
    for row in [*range(len(y))] * 3:
        sign = 2 * y[row] - 1
        if sign * (gram[row] @ dual_weights) <= 0:
            dual_weights[row] += sign
    textbook_parameters = {"keep": "last", "margin": 0, "scale": False, "shuffle": False, "max_iter": 3}
    model = KernelPerceptron(kernel=kernel, **kernel_parameters, **textbook_parameters).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), gram @ dual_weights, atol=1e-7)
    assert sorted(model.support_) == np.flatnonzero(dual_weights).tolist()  # Each is stored once.


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("params", [{}, {"keep": "best", "multiclass": "ovr"}, {"scale": False}])
def test_linear_kernel_matches_primal_perceptron(class_count, params):
    X, y = make_noisy_data(700, class_count)
    dual = KernelPerceptron(kernel="linear", max_iter=3, **params).fit(X, y)
    primal = Perceptron(max_iter=3, **params).fit(X, y)
    assert dual.updates_ == primal.updates_
    np.testing.assert_allclose(dual.decision_function(X), primal.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("density", [0.005, 0.3])
def test_dense_and_sparse_rows_give_same_scores(density):
    X = sparse.random_array((200, 800), density=density, rng=0, format="csr")
    y = np.arange(200) % 3
    sparse_model, dense_model = (KernelPerceptron(max_iter=2).fit(rows, y) for rows in (X, X.toarray()))
    np.testing.assert_allclose(sparse_model.decision_function(X), dense_model.decision_function(X), atol=1e-8)


def test_max_stored_limits_support_vectors_with_small_accuracy_loss():
    X, y = datasets.make_moons(4000, noise=0.3, random_state=0)
    unlimited, limited = (KernelPerceptron(max_stored=limit).fit(X[:3000], y[:3000]) for limit in (None, 150))
    assert len(limited.support_) <= 150 < len(unlimited.support_)
    assert limited.score(X[3000:], y[3000:]) > unlimited.score(X[3000:], y[3000:]) - 0.02


def test_peak_memory_is_far_below_gram_matrix_size():
    X, y = make_noisy_data(8000)
    KernelPerceptron().fit(X[:20], y[:20])  # Compiling takes memory too.
    tracemalloc.start()
    KernelPerceptron(max_iter=1).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000**2 / 20
