"""Tests of the compiled training loop against a NumPy reference implementation."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from rosenblatt import Perceptron


def train_reference(X, y, row_weights, *, epoch_count, rate, margin, joint, average, intercept):
    """Return the weights, with the bias last, and the updates per epoch. The average is over all steps."""
    X = np.column_stack([X, np.full(len(X), float(intercept))])
    class_count = max(y) + 1
    weights = np.zeros((class_count if class_count > 2 else 1, X.shape[1]))
    weight_history = []
    update_counts = []
    for _ in range(epoch_count):
        update_counts.append(0)
        for x, label, row_weight in zip(X, y, row_weights, strict=True):
            step = rate * row_weight * x
            scores = weights @ x
            if joint and class_count > 2:
                best_wrong_class = max(
                    (index for index in range(class_count) if index != label), key=lambda index: scores[index]
                )
                if scores[label] - scores[best_wrong_class] <= margin:
                    weights[label] += step
                    weights[best_wrong_class] -= step
                    update_counts[-1] += 1
            else:
                for output_index, score in enumerate(scores):
                    sign = 1 if label == (output_index if class_count > 2 else 1) else -1
                    if sign * score <= margin:
                        weights[output_index] += sign * step
                        update_counts[-1] += 1
            weight_history.append(weights.copy())
    return np.mean(weight_history, axis=0) if average else weights, update_counts


@st.composite
def generate_datasets(draw):
    """Draw small integer features, so that ties are exact, with widths on both sides of the SIMD vector sizes."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    class_count = draw(st.sampled_from([2, 3, 5, 6, 11]))
    feature_count = draw(st.sampled_from([1, 2, 7, 8, 9, 15, 16, 17, 33]))
    row_count = class_count + draw(st.integers(0, 25))
    X = rng.integers(-3, 4, (row_count, feature_count)) * (rng.random((row_count, feature_count)) < 0.7)
    y = rng.permutation(np.arange(row_count) % class_count)
    return X.astype(float), y, rng.integers(1, 4, row_count).astype(float)


STORAGE_CONVERTERS = {"float64": np.asarray, "float32": lambda X: X.astype("f"), "sparse": sparse.csr_array}


@pytest.mark.filterwarnings("ignore:Training was stopped")
@pytest.mark.parametrize("storage", STORAGE_CONVERTERS)
@given(
    generate_datasets(),
    st.sampled_from([0, 0.3137]),
    st.sampled_from([0.5, 1, 2]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_compiled_loop_matches_reference_implementation(storage, dataset, margin, rate, joint, average, intercept):
    X, y, row_weights = dataset
    model = Perceptron(
        keep="average" if average else "last",
        margin=margin,
        scale=False,
        multiclass="joint" if joint else "ovr",
        max_iter=3,
        shuffle=False,
        eta0=rate,
        fit_intercept=intercept,
    ).fit(STORAGE_CONVERTERS[storage](X), y, sample_weight=row_weights)
    step_size = rate * row_weights.mean() * ((X**2).sum(axis=1).mean() + intercept)
    reference_options = {"epoch_count": 3, "rate": rate, "margin": margin * step_size, "joint": joint}
    expected_weights, update_counts = train_reference(
        X, y, row_weights, **reference_options, average=average, intercept=intercept
    )
    assert model.updates_ == update_counts[: model.n_iter_]
    assert not any(update_counts[model.n_iter_ :])
    actual_weights = np.column_stack([model.coef_, model.intercept_])
    if margin and not update_counts[-1] and not np.allclose(actual_weights, expected_weights, atol=1e-4):
        # After an epoch without updates, the last weights replace an average that misclassifies a row.
        expected_weights, _ = train_reference(
            X, y, row_weights, **reference_options, average=False, intercept=intercept
        )
    np.testing.assert_allclose(actual_weights, expected_weights, atol=1e-4)


@pytest.mark.parametrize("class_count", [2, 4])
def test_scaling_matches_reference_on_standardized_features(class_count):
    rng = np.random.default_rng(1)
    X = rng.normal([5, -300, 0.01], [1, 40, 0.002], (60, 3))
    y = rng.integers(class_count, size=60)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    reference_options = {"epoch_count": 4, "rate": 1, "margin": 3 + 1, "joint": True}
    expected_weights, _ = train_reference(Z, y, np.ones(60), **reference_options, average=True, intercept=True)
    model = Perceptron(margin=1, max_iter=4, shuffle=False).fit(X, y)
    scores = model.decision_function(X).reshape(60, -1)
    np.testing.assert_allclose(scores, Z @ expected_weights[:, :-1].T + expected_weights[:, -1], atol=1e-8)


@pytest.mark.parametrize("penalty", [None, "l1", "l2", "elasticnet"])
@given(st.integers(0, 2**32), st.sampled_from([2, 4]))
def test_dense_and_sparse_rows_give_same_weights(penalty, seed, class_count):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, (40, 9)) * (rng.random((40, 9)) < np.linspace(0.1, 1, 9))
    y = np.arange(40) % class_count
    dense_model, sparse_model = (
        Perceptron(max_iter=4, penalty=penalty, alpha=0.01).fit(rows, y) for rows in (X, sparse.csr_array(X))
    )
    assert dense_model.updates_ == sparse_model.updates_
    np.testing.assert_allclose(dense_model.coef_, sparse_model.coef_, atol=1e-8)
    np.testing.assert_allclose(dense_model.intercept_, sparse_model.intercept_, atol=1e-8)


@pytest.mark.parametrize("margin", [None, 0])
@given(st.lists(st.integers(0, 3), min_size=16, max_size=16).filter(lambda y: len(set(y)) > 1))
def test_score_ties_break_identically_in_every_storage(margin, y):
    X = np.array(list(itertools.product([0.0, 1.0], repeat=4)))
    expected_weights, *other_weights = (
        Perceptron(margin=margin, max_iter=30).fit(to_matrix(X), y).coef_ for to_matrix in STORAGE_CONVERTERS.values()
    )
    for weights in other_weights:
        np.testing.assert_allclose(weights, expected_weights, atol=1e-8)
