import numpy as np
import pytest

from rosenblatt import DataError, datasets, separability

GENERATORS = [datasets.make_clouds, datasets.make_separable, datasets.make_semicircles]


@pytest.mark.parametrize("generate_points", GENERATORS)
def test_generators_are_deterministic_for_a_seed(generate_points):
    assert np.array_equal(generate_points(seed=3)[0], generate_points(seed=3)[0])
    assert not np.array_equal(generate_points(seed=3)[0], generate_points(seed=4)[0])
    with pytest.raises(DataError):
        generate_points(0)


def test_make_clouds_has_requested_means_and_spread():
    X, y = datasets.make_clouds(5000)
    assert X[y == -1].mean(axis=0) == pytest.approx([-5, -2], abs=0.1)
    assert X[y == 1].mean(axis=0) == pytest.approx([5, 2], abs=0.1)
    assert X[y == 1].std(axis=0) == pytest.approx([2, 2], abs=0.1)


def test_make_separable_leaves_twice_the_margin_between_classes():
    X, y = datasets.make_separable(400, margin=0.2)
    gap = np.linalg.norm(X[y == 1][:, None] - X[y == -1], axis=2).min()
    assert 0.4 < gap < 0.45
    assert separability(X, y)


def test_make_separable_unbalanced_has_uniform_points_and_any_class_ratio():
    samples = [
        datasets.make_separable(200, margin=0, seed=seed, balanced=False, return_line=True) for seed in range(100)
    ]
    assert all((line.score(X) * y > 0).all() for X, y, line in samples)
    assert np.std([X for X, _, _ in samples]) == pytest.approx(3**-0.5, abs=0.01)
    positive_fractions = [(y > 0).mean() for _, y, _ in samples]
    assert min(positive_fractions) < 0.15 < 0.85 < max(positive_fractions)
    assert datasets.make_separable(200)[1].sum() == 0


def test_make_separable_flips_noise_fraction_of_labels():
    assert (datasets.make_separable(200, noise=0.1)[1] != datasets.make_separable(200)[1]).sum() == 20


def test_make_semicircles_is_separable_only_with_positive_separation():
    assert separability(*datasets.make_semicircles(separation=1))
    assert not separability(*datasets.make_semicircles())


@pytest.mark.parametrize("generate_points", GENERATORS)
def test_generators_reject_non_integer_n(generate_points):
    with pytest.raises(DataError, match="n must be an integer"):
        generate_points(2.5)
