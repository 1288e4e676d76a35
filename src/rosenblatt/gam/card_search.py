"""Selecting the items of a points card by stepwise logistic regression, and rounding their coefficients.

1. Items are added one at a time, and then swapped while that lowers the log loss. Rao's score test
   selects the few moves that are fitted.
2. The coefficients are rounded at the scale with the lowest loss, and then improved by a local search
   with steps of 1 point.

Rows that satisfy the same items form one pattern, so every fit uses a small contingency table.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from rosenblatt.core.arrays import Floats, Integers, Mask, sum_by_index
from rosenblatt.gam.additive_model import TrainingData
from rosenblatt.gam.batched_logistic import RIDGE_PENALTY, compute_sigmoid, fit_logistic_batch
from rosenblatt.gam.binning import TermConstraints
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.card_items import CardItem

_MAX_ITEM_POINTS = 5
_MAX_CANDIDATE_COUNT = 600
_MAX_LEVEL_SET_SIZE_COUNT = 12  # distinct sizes of the sets of levels that are candidates
_PSEUDO_ROW_COUNT = 5  # average rows added to a level's event rate
_MAX_MOVES_PER_ITEM = 4
_FITTED_MOVE_COUNT = 8  # at each step of the search
_ITEM_PENALTY = 0.5  # the log loss decrease required to add an item
_MIN_MOVE_GAIN = 0.02  # the log loss decrease required for a swap, or for larger points
_LEVEL_PENALTY_FRACTION = 0.003  # of the null loss, for each further level in an item
_MIN_LEVEL_PENALTY = 2


class _CardFit(NamedTuple):
    item_indices: list[int]  # among the candidates
    coefficients: Floats  # the intercept, and then one for each item
    loss: float  # with the items' penalties


def list_candidate_items(bins: Sequence[FeatureBins], constraints: TermConstraints, min_support: int) -> list[CardItem]:
    """Return the candidate items with the largest chi-square that have `min_support` true rows and false rows."""
    items = [
        CardItem(feature_index, bin_mask)
        for feature_index, feature_bins in enumerate(bins)
        if feature_index not in constraints.linear_features
        for bin_mask in _iter_conditions(feature_bins, min_support)
    ]
    class_totals = bins[0].class_counts.sum(axis=0) if bins else np.ones(2)
    class_counts = np.reshape([item.bin_mask @ bins[item.feature_index].class_counts for item in items], (-1, 2))
    true_row_counts = class_counts.sum(axis=1)
    false_row_counts = class_totals.sum() - true_row_counts
    chi_squares = (class_counts @ (class_totals[::-1] * [1, -1])) ** 2 / (true_row_counts * false_row_counts + 1e-9)
    supported_indices = np.flatnonzero(np.minimum(true_row_counts, false_row_counts) >= min_support)
    ranking = np.argsort(-chi_squares[supported_indices], kind="stable")
    return [items[index] for index in np.sort(supported_indices[ranking[:_MAX_CANDIDATE_COUNT]])]


def _iter_conditions(bins: FeatureBins, min_support: int) -> Iterator[Mask]:
    """Yield a bin mask for each edge, each supported level, and sets of the highest- and lowest-risk levels."""
    bin_indices = np.arange(bins.bin_count)
    bin_row_counts = bins.row_counts
    interval_count = bins.interval_count
    # The condition is the side without the median, so that a missing value scores as the median does.
    cumulative_counts = bin_row_counts[:interval_count].cumsum()
    for edge_index in range(interval_count - 1 if bins.standard_deviation else 0):
        if interval_count > 2 and cumulative_counts[edge_index] < cumulative_counts[-1] / 2:
            yield bin_indices <= edge_index
        else:
            yield (edge_index < bin_indices) & (bin_indices < interval_count)

    level_counts = bin_row_counts[interval_count:-1] if bins.has_pooled_levels else bin_row_counts[interval_count:]
    level_bins = interval_count + np.flatnonzero(level_counts >= min_support)
    level_bins = level_bins[np.argsort(-bin_row_counts[level_bins], kind="stable")][: _MAX_CANDIDATE_COUNT // 2]
    has_complementary_levels = len(level_bins) == 2 and bin_row_counts[level_bins].sum() == bin_row_counts.sum()
    if has_complementary_levels:
        level_bins = level_bins[1:]
    yield from (bin_indices == level_bin for level_bin in level_bins)

    if bins.level_count and len(level_bins) > 3:
        prior_event_count = _PSEUDO_ROW_COUNT * bins.class_counts[:, 1].sum() / bin_row_counts.sum()
        smoothed_event_counts = bins.class_counts[level_bins, 1] + prior_event_count
        event_rates = smoothed_event_counts / (bin_row_counts[level_bins] + _PSEUDO_ROW_COUNT)
        ranked_levels = level_bins[np.argsort(event_rates, kind="stable")]
        for set_size in np.unique(np.linspace(2, len(level_bins) // 2, _MAX_LEVEL_SET_SIZE_COUNT, dtype=int)):
            yield np.isin(bin_indices, ranked_levels[:set_size])
            yield np.isin(bin_indices, ranked_levels[-set_size:])


class CardSearch:
    """A stepwise search for the items of a points card among `candidates`.

    Row weights are scaled to a mean of `row_weight_to_ridge_ratio` against a fixed ridge penalty, so a higher ratio
    regularizes less.
    """

    def __init__(
        self,
        candidates: Sequence[CardItem],
        bins: Sequence[FeatureBins],
        bin_indices: Sequence[Integers],
        data: TrainingData,
        constraints: TermConstraints,
        row_weight_to_ridge_ratio: float,
    ) -> None:
        self.candidates = candidates
        self.bins = bins
        class_totals = bins[0].class_counts.sum(axis=0) + 0.5
        level_penalty = float(_LEVEL_PENALTY_FRACTION * class_totals @ np.log(class_totals.sum() / class_totals))
        level_penalty = max(_MIN_LEVEL_PENALTY, level_penalty)
        self.penalties = np.full(len(candidates), _ITEM_PENALTY)
        self.required_signs = np.zeros(len(candidates))
        for index, (feature_index, bin_mask, _) in enumerate(candidates):
            if bins[feature_index].level_count:
                self.penalties[index] += level_penalty * (int(bin_mask.sum()) - 1)
            elif feature_index in constraints.monotone:
                # This is 0 for a special value, which is exempt from the constraint.
                step = int(bin_mask[bins[feature_index].interval_count - 1]) - int(bin_mask[0])
                self.required_signs[index] = constraints.monotone[feature_index] * step

        # Rows with equal bins and class are merged, and their weights summed.
        hash_multipliers = np.random.default_rng(0).integers(2**62, size=len(bin_indices))
        row_hashes = sum(
            row_bins * multiplier for row_bins, multiplier in zip(bin_indices, hash_multipliers, strict=True)
        )
        _, first_row_indices, merged_indices = np.unique(
            row_hashes + data.class_indices, return_index=True, return_inverse=True
        )
        self.class_indices = data.class_indices[first_row_indices]
        weight_scale = row_weight_to_ridge_ratio * data.row_counts.sum() / data.effective_weights.sum()
        self.weights = sum_by_index(merged_indices, data.effective_weights * weight_scale)
        merged_row_bins = [row_bins[first_row_indices] for row_bins in bin_indices]
        indicators = np.array([item.bin_mask[merged_row_bins[item.feature_index]] for item in candidates])
        self.indicators = indicators.T.astype(np.float32, order="C")  # (n_merged_rows, n_candidates)

    def select_items(self, max_item_count: int) -> list[CardItem]:
        """Return at most `max_item_count` items, each with nonzero points."""
        best_fit = _CardFit([], np.zeros(1), np.inf)
        for _ in range(_MAX_MOVES_PER_ITEM * max_item_count):
            moves = self._fit_moves(best_fit, should_add_item=len(best_fit.item_indices) < max_item_count)
            best_move = min(moves, key=lambda move: move.loss, default=None)
            if best_move is None or best_move.loss > best_fit.loss - _MIN_MOVE_GAIN:
                break
            best_fit = best_move
        if not best_fit.item_indices:
            return []
        patterns, class_counts, _ = self._count_patterns(best_fit.item_indices)
        item_points = _round_coefficients(patterns[:, 1:], class_counts, best_fit.coefficients[1:]).tolist()
        return [
            self.candidates[index]._replace(points=points)
            for index, points in zip(best_fit.item_indices, item_points, strict=True)
            if points
        ]

    def _count_patterns(self, item_indices: list[int]) -> tuple[Floats, Floats, Integers]:
        """Return the distinct truth patterns of `item_indices`, their class weight sums, and each row's index.

        The patterns have shape (n_patterns, 1 + n_items), with a first column of ones. The weight sums have shape
        (n_patterns, 2), and a row's index is into the flattened weight sums.
        """
        bit_values = 2 ** np.arange(len(item_indices), dtype=np.float32)
        pattern_ids = (self.indicators[:, item_indices] @ bit_values).astype(int)
        is_observed = np.bincount(pattern_ids) > 0
        flat_indices = 2 * (is_observed.cumsum() - 1)[pattern_ids] + self.class_indices
        ids_with_intercept = 2 * np.flatnonzero(is_observed)[:, None] + 1
        patterns = (ids_with_intercept >> np.arange(1 + len(item_indices))) & 1
        class_counts = sum_by_index(flat_indices, self.weights, 2 * len(patterns)).reshape(-1, 2)
        return patterns.astype(float), class_counts, flat_indices

    def _fit_moves(self, current_fit: _CardFit, *, should_add_item: bool) -> list[_CardFit]:
        """Fit the cards with the highest score-test gain that differ from `current_fit` by one item.

        The item is added if `should_add_item` is true, and otherwise replaces an existing item.
        """
        patterns, class_counts, flat_indices = self._count_patterns(current_fit.item_indices)
        row_count = len(flat_indices)
        csc_arrays = self.weights.astype(np.float32), flat_indices, np.arange(row_count + 1)
        true_class_counts = csc_array(csc_arrays, (class_counts.size, row_count)) @ self.indicators
        true_class_counts = true_class_counts.reshape(len(patterns), 2, -1)  # (n_patterns, n_classes, n_candidates)

        # Each base card is `current_fit`, either unchanged or with one item removed.
        column_count = len(current_fit.coefficients)
        column_masks = np.ones((1, column_count)) if should_add_item else 1 - np.eye(column_count)[1:]
        base_designs = patterns * column_masks[:, None]
        if should_add_item and current_fit.item_indices:
            base_coefficients = current_fit.coefficients[None]
        else:
            base_coefficients, _ = fit_logistic_batch(
                base_designs, class_counts, current_fit.coefficients * column_masks
            )

        gains, newton_steps = _run_score_tests(base_designs, class_counts, base_coefficients, true_class_counts)
        gains -= self.penalties - _ITEM_PENALTY
        gains[:, current_fit.item_indices] = 0
        gains[newton_steps * self.required_signs < 0] = 0
        ranking = np.argsort(-gains, axis=None, kind="stable")[:_FITTED_MOVE_COUNT]
        base_indices, new_item_indices = np.unravel_index(ranking[gains.flat[ranking] > 0], gains.shape)
        if not len(new_item_indices):
            return []

        # Each pattern is split in two: the rows in which the new item is false, and those in which it is true.
        new_item_counts = true_class_counts[:, :, new_item_indices].transpose(2, 0, 1)
        split_pattern_counts = np.hstack([(class_counts - new_item_counts).clip(0), new_item_counts])
        new_columns = np.broadcast_to(
            np.repeat([0, 1], len(patterns))[:, None], (len(new_item_indices), 2 * len(patterns), 1)
        )
        design_matrices = np.concatenate([np.tile(base_designs[base_indices], (1, 2, 1)), new_columns], axis=2)
        initial_coefficients = np.column_stack([base_coefficients[base_indices], np.zeros(len(new_item_indices))])
        fitted_coefficients, losses = fit_logistic_batch(design_matrices, split_pattern_counts, initial_coefficients)

        moves = []
        for move_index, new_item_index in enumerate(new_item_indices):
            is_kept = column_masks[base_indices[move_index]] > 0
            item_indices = [*compress(current_fit.item_indices, is_kept[1:]), int(new_item_index)]
            coefficients = fitted_coefficients[move_index][np.append(is_kept, True)]
            has_valid_signs = (coefficients[1:] * self.required_signs[item_indices] >= 0).all()
            if has_valid_signs and not self._has_repeated_level(item_indices):
                loss = float(losses[move_index] + self.penalties[item_indices].sum())
                moves.append(_CardFit(item_indices, coefficients, loss))
        return moves

    def _has_repeated_level(self, item_indices: list[int]) -> bool:
        """Return whether the last of `item_indices` includes a category level that an earlier item includes."""
        *earlier_items, new_item = (self.candidates[index] for index in item_indices)
        if not self.bins[new_item.feature_index].level_count:
            return False
        return any(
            item.feature_index == new_item.feature_index and (item.bin_mask & new_item.bin_mask).any()
            for item in earlier_items
        )


def _run_score_tests(
    X: Floats, class_counts: Floats, coefficients: Floats, true_class_counts: Any
) -> tuple[Floats, Floats]:
    """Return each candidate item's estimated loss decrease and coefficient, of shape (n_fits, n_candidates).

    `true_class_counts` is the weight of the rows that satisfy each candidate, of shape (n_patterns, 2,
    n_candidates). The other arguments are as in `fit_logistic_batch`.
    """
    probabilities = compute_sigmoid((X @ coefficients[..., None])[..., 0])
    pattern_hessians = probabilities * (1 - probabilities)
    candidate_counts = true_class_counts[:, 0] + true_class_counts[:, 1]
    residual_sums = true_class_counts[:, 1].sum(axis=0) - probabilities @ candidate_counts
    weighted_columns = X.transpose(0, 2, 1) * pattern_hessians[:, None]
    hessians = (weighted_columns * class_counts.sum(axis=1)) @ X + RIDGE_PENALTY * np.eye(X.shape[2])
    cross_hessians = weighted_columns @ candidate_counts
    explained_hessians = (cross_hessians * (np.linalg.inv(hessians) @ cross_hessians)).sum(axis=1)
    conditional_hessians = (pattern_hessians @ candidate_counts - explained_hessians).clip(0)
    newton_steps = residual_sums / (conditional_hessians + RIDGE_PENALTY)
    return residual_sums * newton_steps / 2, newton_steps


def _round_coefficients(patterns: Floats, class_counts: Floats, coefficients: Floats) -> Integers:
    """Return integer points approximately proportional to `coefficients`, with no sign reversed."""
    max_magnitudes = np.linspace(1, _MAX_ITEM_POINTS + 1, 4 * _MAX_ITEM_POINTS + 1)[:, None]
    candidate_points = np.rint(max_magnitudes * coefficients / (np.abs(coefficients).max() or 1))
    min_points = np.where(coefficients < 0, -_MAX_ITEM_POINTS, 0)
    max_points = np.where(coefficients > 0, _MAX_ITEM_POINTS, 0)
    unit_steps = np.eye(len(coefficients))
    best_points = candidate_points[0]
    best_loss = np.inf
    while True:
        candidate_points = candidate_points.clip(min_points, max_points)
        _, losses = fit_points_scales(candidate_points, candidate_points @ patterns.T, class_counts)
        losses += _MIN_MOVE_GAIN * abs(candidate_points).max(axis=1)
        losses[~candidate_points.any(axis=1)] = np.inf
        if not losses.min() < best_loss - 1e-3:
            return np.asarray(best_points, int)
        best_points = candidate_points[losses.argmin()]
        best_loss = losses.min()
        candidate_points = np.vstack([best_points + unit_steps, best_points - unit_steps])


def fit_points_scales(points: Any, totals: Any, class_counts: Floats) -> tuple[Floats, Floats]:
    """Return each card's fitted offset and scale factor, of shape (n_cards, 2), and each card's loss.

    `points` has shape (n_cards, n_items), `totals` (n_cards, n_patterns), and `class_counts` (n_patterns, 2).
    """
    card_count = len(totals)
    min_total = int(totals.min())
    total_count = int(np.ptp(totals)) + 1
    flat_indices = (totals - min_total + total_count * np.arange(card_count)[:, None]).astype(np.intp).ravel()
    counts_by_class = [
        sum_by_index(flat_indices, np.tile(pattern_counts, card_count), total_count * card_count)
        for pattern_counts in class_counts.T
    ]
    counts_by_total = np.column_stack(counts_by_class).reshape(card_count, total_count, 2)
    # Dividing by the norm of a card's points puts the same ridge on each item as in the search.
    norms = np.linalg.norm(points, axis=1, keepdims=True).clip(1)
    X = np.stack([np.ones((card_count, total_count)), np.arange(min_total, min_total + total_count) / norms], axis=2)
    offsets_and_factors, losses = fit_logistic_batch(X, counts_by_total, np.zeros((card_count, 2)))
    return offsets_and_factors / np.hstack([np.ones_like(norms), norms]), losses
