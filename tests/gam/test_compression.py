"""The optimal partition against brute force, purification against its definition, and compression."""

from itertools import product

import numpy as np
import pytest

from rosenblatt.gam.additive_model import FeatureBatch
from rosenblatt.gam.compression import compress_fit
from rosenblatt.gam.interactions import build_split_catalog, select_interactions
from rosenblatt.gam.main_effects import fit_main_effects, fit_null_model
from rosenblatt.gam.partition import merge_adjacent_bins
from rosenblatt.gam.purification import purify_interactions


def compute_partition_loss(values, hessians, segments):
    loss = 0
    for segment in set(segments):
        mask = segments == segment
        mean = np.average(values[mask], axis=0, weights=hessians[mask])
        loss += np.sum(hessians[mask] * (values[mask] - mean) ** 2) / 2
    return loss


def find_partition_by_brute_force(values, hessians, row_counts, max_count, penalty, min_support):
    partitions = [np.cumsum([0, *is_edge]) for is_edge in product([0, 1], repeat=len(values) - 1)]
    feasible = [
        segments
        for segments in partitions
        if segments[-1] == 0 or (segments[-1] < max_count and np.bincount(segments, row_counts).min() >= min_support)
    ]
    return min(
        feasible, key=lambda segments: compute_partition_loss(values, hessians, segments) + penalty * segments[-1]
    )


def compress_main_effects(context):
    return compress_fit(fit_main_effects(fit_null_model(context), context), context, should_prune=True)


def fit_interactions(context):
    main_effects = fit_main_effects(fit_null_model(context), context)
    return select_interactions(main_effects, context, build_split_catalog(main_effects, context))


def compute_log_loss(scores, y):
    return np.sum(np.logaddexp(0, scores) - y * scores)


@pytest.mark.parametrize(("max_count", "penalty", "min_support"), [(8, 0, 1), (3, 0, 1), (8, 0.5, 1), (8, 0.1, 12)])
@pytest.mark.parametrize("output_count", [1, 2])
def test_partitions_of_padded_features_match_brute_force(random, output_count, max_count, penalty, min_support):
    bin_counts = np.array([5, 8, 1, 3, 7, 2, 6])
    is_occupied = np.arange(8) < bin_counts[:, None]
    values = random.normal(size=(7, 8, output_count)).cumsum(axis=1) * is_occupied[..., None]
    hessians = random.uniform(0.1, 3, values.shape) * is_occupied[..., None]
    row_counts = random.integers(1, 10, (7, 8)).astype(float) * is_occupied
    penalties = penalty * random.uniform(0.2, 3, 7)

    segments, losses = merge_adjacent_bins(
        values, hessians, row_counts, max_segment_count=max_count, segment_penalties=penalties, min_support=min_support
    )
    for index, bin_count in enumerate(bin_counts):
        window = index, slice(bin_count)
        expected = find_partition_by_brute_force(
            values[window], hessians[window], row_counts[window], max_count, penalties[index], min_support
        )
        assert segments[index].tolist() == np.pad(expected, (0, 8 - bin_count), "edge").tolist()
        expected_loss = compute_partition_loss(values[window], hessians[window], expected)
        assert losses[index] == pytest.approx(expected_loss, abs=1e-8)


def test_partition_recovers_planted_edges_in_several_chunks(random):
    bin_counts = random.integers(20, 65, (80, 1))
    edges = random.integers(1, bin_counts)
    is_occupied = np.arange(64) < bin_counts
    expected = (np.arange(64) >= edges).astype(int)
    weights = is_occupied.astype(float)
    segments, losses = merge_adjacent_bins(
        (expected * weights)[..., None],
        weights[..., None],
        weights,
        max_segment_count=16,
        segment_penalties=0.1,
        min_support=1,
    )
    np.testing.assert_array_equal(segments, expected)
    np.testing.assert_allclose(losses, 0, atol=1e-8)


@pytest.mark.parametrize("shape", [(2, 2), (4, 6), (1, 3), (2, 2, 2), (2,) * 8])
def test_purified_grids_have_zero_marginals_and_preserve_the_total(random, shape):
    grids = random.normal(size=(4, *shape, 3))
    row_counts = random.integers(1, 50, (4, *shape)).astype(float)
    row_counts[1, 0] = 0  # an empty slice of one grid
    row_counts[2] *= random.random(shape) < 0.7
    purified, main_effects = purify_interactions(grids, row_counts)
    total = purified
    for axis, main_effect in enumerate(main_effects, 1):
        other_axes = tuple(index for index in range(1, len(shape) + 1) if index != axis)
        np.testing.assert_allclose((purified * row_counts[..., None]).sum(axis=other_axes), 0, atol=1e-5)
        total = total + np.expand_dims(main_effect, other_axes)
    np.testing.assert_allclose(total, grids)


def test_compression_leaves_out_effects_below_the_line_penalty(random, sample_labels, build_context):
    columns = random.normal(size=(9, 2000))
    y = sample_labels(columns[0])
    # Each row is repeated with the other features negated, so these have no linear effect in the sample.
    mirrored_columns = np.vstack([columns[:1], -columns[1:]])
    model = compress_main_effects(
        build_context(np.hstack([columns, mirrored_columns]), np.tile(y, 2), enable_curves=False)
    )
    assert list(model.slopes) == [0]
    assert not model.main_effects


def test_compression_keeps_correlated_slopes_that_matter_only_jointly(random, sample_labels, build_context):
    latent = random.normal(size=4000)
    columns = latent + 0.05 * random.normal(size=(30, 4000))
    y = sample_labels(0.4 * latent)
    model = compress_main_effects(build_context(columns[:, :2000], y[:2000]))
    scores = model.compute_scores(FeatureBatch(2000, list(columns[:, 2000:])))[:, 0]
    assert compute_log_loss(scores, y[2000:]) < 1.005 * compute_log_loss(0.4 * latent[2000:], y[2000:])


@pytest.mark.parametrize(("feature_count", "noise_scale"), [(100, 0.05), (300, 0.5)])
def test_compression_keeps_an_effect_that_many_features_share(
    random, sample_labels, build_context, feature_count, noise_scale
):
    latent = random.normal(size=2500)
    columns = latent + noise_scale * random.normal(size=(feature_count, 2500))
    y = sample_labels(latent)
    model = compress_main_effects(build_context(columns[:, :500], y[:500]))
    scores = model.compute_scores(FeatureBatch(2000, list(columns[:, 500:])))[:, 0]
    assert compute_log_loss(scores, y[500:]) < 1.03 * compute_log_loss(latent[500:], y[500:])


def test_compression_gives_a_slope_for_a_linear_effect_and_bins_for_a_curve(random, sample_labels, build_context):
    linear, curved = random.uniform(-3, 3, (2, 6000))
    context = build_context([linear, curved], sample_labels(0.5 * linear + 1.5 * np.cos(curved)))
    model = compress_main_effects(context)
    assert list(model.slopes) == [0]
    assert model.slopes[0][0] == pytest.approx(0.5, abs=0.05)
    assert list(model.main_effects) == [1]
    assert 4 < len(model.main_effects[1].row_counts) - 1 <= 16


def test_compression_keeps_the_effect_of_missing_values_in_a_constant_feature(random, sample_labels, build_context):
    is_missing = random.random(1000) < 0.4
    log_odds = np.where(is_missing, 2, -2)
    context = build_context([np.where(is_missing, np.nan, 1)], sample_labels(log_odds))
    scores = compress_main_effects(context).compute_scores(context.data.batch)[:, 0]
    np.testing.assert_allclose(scores, log_odds, atol=0.4)


def test_compression_preserves_the_loss_and_purifies_interactions(random, sample_labels, build_context):
    columns = random.normal(size=(4, 4000))
    y = sample_labels(columns[0] * columns[1] + 2 * ((columns[2] > 0) & (columns[3] > 0)))
    context = build_context(columns, y)
    fit = fit_interactions(context)
    model = compress_fit(fit, context, should_prune=True)

    scores = model.compute_scores(context.data.batch)[:, 0]
    assert compute_log_loss(scores, y) == pytest.approx(fit.loss, rel=0.01)
    pairs = [term for term in model.interactions if not term.is_rule]
    assert pairs
    for pair, axis in product(pairs, [0, 1]):
        np.testing.assert_allclose((pair.coefficients[..., 0] * pair.row_counts).sum(axis=axis), 0, atol=1e-5)


@pytest.mark.parametrize("has_frequency_weights", [False, True])
def test_cell_counts_match_direct_counts(random, sample_labels, build_context, has_frequency_weights):
    columns = random.normal(size=(3, 3000))
    levels = np.minimum(random.geometric(0.4, 3000), 20)  # The highest are rare.
    y = sample_labels(1.5 * columns[0] * columns[1] + 3 * ((columns[2] > 0) & (levels == 1)))
    columns[0, :300] = np.nan
    weights = random.integers(1, 3, 3000).astype(float) if has_frequency_weights else None
    context = build_context([*columns, levels], y, frequency_weights=weights)
    model = compress_fit(fit_interactions(context), context, should_prune=True)

    assert {term.is_rule for term in model.interactions} == {False, True}
    for term in model.binned_terms:
        cells = tuple(
            bin_to_grid[model.bins[index].assign_bins(context.data.batch.columns[index])]
            for index, bin_to_grid in zip(term.feature_indices, term.bin_to_grid, strict=True)
        )
        expected = np.zeros(term.row_counts.shape)
        np.add.at(expected, cells, 1 if weights is None else weights)
        np.testing.assert_array_equal(term.row_counts, expected)
