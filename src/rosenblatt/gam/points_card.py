"""Fitting a points card: a short list of conditions (items), each with integer points from −5 to 5.

1. Items are selected by stepwise logistic regression, and their coefficients rounded (card_search.py).
2. A logistic regression on the total of points gives the scale to log odds.
3. Selection among many candidates also fits noise, so the risk of each total is shrunk toward the base
   rate (shrinkage.py).
"""

import math
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Floats, sum_by_index
from rosenblatt.core.blocks import BlockCollection, LocalBlockCollection
from rosenblatt.core.calibration import compute_log_loss
from rosenblatt.gam.additive_model import AdditiveModel, BinIndices, FeatureBatch, PointsScale, TrainingData
from rosenblatt.gam.batched_logistic import compute_sigmoid
from rosenblatt.gam.binning import TermConstraints, bin_features
from rosenblatt.gam.bins import FeatureBins, compute_min_support
from rosenblatt.gam.card_items import build_item_term, extract_card_items
from rosenblatt.gam.card_search import CardSearch, fit_points_scales, list_candidate_items
from rosenblatt.gam.shrinkage import compute_base_scores, estimate_shrinkage
from rosenblatt.gam.truth_table_fit import is_truth_table
from rosenblatt.utils.validation import SMALL_TABLE_ROW_COUNT, check_option

_MAX_ITEM_COUNT = 15
_MAX_BIN_COUNT = 16  # of a numeric feature. Fewer bins allow rounder edges.
_MAX_SEARCH_ROW_COUNT = 50_000  # Further rows only calibrate the card.
_MAX_OPTIMISM_FRACTION = 0.1  # A card is not shrunk if selection can explain at most this fraction of its gain.
_SMALL_TABLE_ROW_WEIGHT_TO_RIDGE_RATIO = 25
_MIN_SCALE_FACTOR = 1e-6  # Risk must increase with the point total.


def check_item_count(option_name: str, item_count: object) -> None:
    """Raise an error that names `option_name` unless `item_count` is a valid number of items."""
    is_valid = isinstance(item_count, Integral) and 1 <= int(item_count) <= _MAX_ITEM_COUNT
    check_option(option_name, item_count, is_valid, f"an integer from 1 to {_MAX_ITEM_COUNT}")


def fit_points_card(data: TrainingData, constraints: TermConstraints, max_item_count: int) -> AdditiveModel:
    """Return a card of at most `max_item_count` items, for two classes."""
    if data.batch.row_count > _MAX_SEARCH_ROW_COUNT:
        sample_mask = np.random.default_rng(0).permutation(data.batch.row_count) < _MAX_SEARCH_ROW_COUNT
        card = fit_points_card(data.select_rows(sample_mask), constraints, max_item_count)
        return calibrate_points_card(card, LocalBlockCollection([data.select_rows(~sample_mask)]))
    row_count = data.row_counts.sum()
    row_weight_to_ridge_ratio = _get_row_weight_to_ridge_ratio(row_count)
    card, candidate_count = _fit_unshrunk_card(data, constraints, max_item_count, row_weight_to_ridge_ratio)
    if not card.binned_terms:
        return card

    scores = card.compute_scores(data.batch)
    base_scores = compute_base_scores(data)
    null_loss = compute_log_loss(np.broadcast_to(base_scores, scores.shape), data.class_indices, data.effective_weights)
    card_loss = compute_log_loss(scores, data.class_indices, data.effective_weights)
    loss_reduction_bits = row_count * (null_loss - card_loss) / math.log(2)
    capacity_bits = math.log2(1 + math.comb(candidate_count, len(extract_card_items(card))))
    if capacity_bits < _MAX_OPTIMISM_FRACTION * loss_reduction_bits or is_truth_table(data):
        return card

    def score_fold(training_data: TrainingData, validation_batch: FeatureBatch) -> Floats:
        fold_card, _ = _fit_unshrunk_card(training_data, constraints, max_item_count, row_weight_to_ridge_ratio)
        return fold_card.compute_scores(validation_batch)

    shrinkage_factor = estimate_shrinkage(data, scores, score_fold, capacity_bits=capacity_bits)
    assert card.scale is not None
    offset = float(base_scores[0] + shrinkage_factor * (card.scale.offset - base_scores[0]))
    return replace(card, scale=replace(card.scale, offset=offset, factor=shrinkage_factor * card.scale.factor))


def calibrate_points_card(card: AdditiveModel, blocks: BlockCollection) -> AdditiveModel:
    """Return `card` with the same items and points, and a scale that is also fitted to the rows of `blocks`."""
    scale = card.scale
    assert scale is not None
    *bin_class_counts, new_class_counts, new_weight_sums = blocks.sum(
        partial(_count_block_rows, replace(card, scale=None))
    )
    bins = tuple(
        replace(previous_bins, class_counts=previous_bins.class_counts + class_counts_by_bin)
        for previous_bins, class_counts_by_bin in zip(card.bins, bin_class_counts, strict=True)
    )
    # The previous rows' labels are replaced by the card's probabilities, which preserves the shrinkage.
    event_probabilities = compute_sigmoid(scale.to_log_odds(card.point_totals))
    expected_class_weight_sums = scale.class_weight_sums.sum(axis=1, keepdims=True) * np.column_stack(
        [1 - event_probabilities, event_probabilities]
    )
    class_counts = scale.class_counts + new_class_counts
    row_weight_to_ridge_ratio = _get_row_weight_to_ridge_ratio(class_counts.sum())
    card = _fit_scale(
        replace(card, bins=bins), class_counts, expected_class_weight_sums + new_weight_sums, row_weight_to_ridge_ratio
    )
    assert card.scale is not None
    return replace(card, scale=replace(card.scale, class_weight_sums=scale.class_weight_sums + new_weight_sums))


def _fit_unshrunk_card(
    data: TrainingData, constraints: TermConstraints, max_item_count: int, row_weight_to_ridge_ratio: float
) -> tuple[AdditiveModel, int]:
    """Return a card without shrinkage, and the number of candidates that its items were selected from."""
    bins, bin_indices = bin_features(data, replace(constraints, max_bin_count=_MAX_BIN_COUNT))
    bins = list(map(_round_up_single_edge, bins, data.batch.columns, strict=True))
    candidates = list_candidate_items(bins, constraints, compute_min_support(data.row_counts.sum()))
    items = []
    if candidates:
        items = CardSearch(candidates, bins, bin_indices, data, constraints, row_weight_to_ridge_ratio).select_items(
            max_item_count
        )
    terms = tuple(build_item_term(index, items) for index in sorted({item.feature_index for item in items}))
    card = AdditiveModel(tuple(bins), np.zeros(1), {}, terms)
    class_counts, class_weight_sums = _count_rows_by_total(card, data, bin_indices)
    return _fit_scale(card, class_counts, class_weight_sums, row_weight_to_ridge_ratio), len(candidates)


def _fit_scale(
    card: AdditiveModel, class_counts: Floats, class_weight_sums: Floats, row_weight_to_ridge_ratio: float
) -> AdditiveModel:
    """Return `card` with its terms' row counts updated, and a scale fitted to `class_weight_sums`.

    `class_counts` and `class_weight_sums` have shape (n_totals, 2).
    """
    weights = class_weight_sums * (row_weight_to_ridge_ratio * class_counts.sum() / class_weight_sums.sum()) + 1e-6
    points = np.array([[item.points for item in extract_card_items(card)]])
    offsets_and_factors, _ = fit_points_scales(points, card.point_totals[None], weights)
    offset, factor = offsets_and_factors[0].tolist()
    if factor < _MIN_SCALE_FACTOR:
        offset = float(np.diff(np.log(weights.sum(axis=0) + 0.1))[0])
        factor = _MIN_SCALE_FACTOR
    terms = tuple(
        replace(term, row_counts=sum_by_index(term.bin_to_grid[0], card.bins[index].row_counts, len(term.row_counts)))
        for index, term in card.main_effects.items()
    )
    return replace(card, binned_terms=terms, scale=PointsScale(offset, factor, class_counts, class_weight_sums))


def _get_row_weight_to_ridge_ratio(row_count: float) -> float:
    """Return the ratio of mean row weight to ridge penalty, which is higher for a small table so that it separates."""
    return 1 if row_count >= SMALL_TABLE_ROW_COUNT else _SMALL_TABLE_ROW_WEIGHT_TO_RIDGE_RATIO


def _count_block_rows(card: AdditiveModel, data: TrainingData) -> list[Any]:
    """Return each feature's class counts by bin, then the row counts and weight sums by point total and class."""
    bin_indices = card.assign_bins(data.batch)
    class_counts_by_bin = [
        data.count_rows_by_class(bin_indices[index], bins.bin_count) for index, bins in enumerate(card.bins)
    ]
    return [*class_counts_by_bin, *_count_rows_by_total(card, data, bin_indices)]


def _count_rows_by_total(card: AdditiveModel, data: TrainingData, bin_indices: BinIndices) -> tuple[Floats, Floats]:
    """Return the row counts and the weight sums, of shape (n_totals, 2), for a `card` with no scale."""
    totals = card.point_totals
    total_indices = card.compute_scores(data.batch, bin_indices)[:, 0].astype(np.intp) - totals[0]
    weight_sums = sum_by_index(2 * total_indices + data.class_indices, data.effective_weights, 2 * len(totals))
    return data.count_rows_by_class(total_indices, len(totals)), weight_sums.reshape(-1, 2)


def _round_up_single_edge(bins: FeatureBins, values: Any) -> FeatureBins:
    """Round up an integer feature's only edge, since "≥ 1" is more readable than "≥ 0.5"."""
    is_integer_split = len(bins.edges) == 1 and not (np.floor(values) < values).any()
    return replace(bins, edges=np.ceil(bins.edges)) if is_integer_split else bins
