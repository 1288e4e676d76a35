"""The candidate splits from which pairs and rules are built.

A split divides a feature's bins in two: at an edge, or into one level and the remainder. Condition
2s is true where split s is, and condition 2s + 1 is its negation. A rule is a conjunction of conditions.
In an array of rules, a shorter rule is padded in front with `ALWAYS_TRUE`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Mask, sum_by_index
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.terms import PenalizedTerm, rotate_to_orthogonal_basis

type RuleKey = tuple[int, ...]  # the conditions of a rule, in ascending order and without padding

ALWAYS_TRUE = -1
MAX_RULE_LENGTH = 3


class GridAxis(NamedTuple):
    """One axis of a pairwise interaction's coefficient grid: the axis index of each bin and row, and a basis."""

    bin_to_grid: Integers
    basis: Floats  # (n_cells, n_columns), centered and orthogonal over the rows
    grid_indices: Integers  # of each row


class _FeatureSplits(NamedTuple):
    bin_codes: Integers  # The intervals come first, then the levels that have a split, and then all other bins.
    modal_code: int  # of the bin with the most rows
    start_codes: list[int]  # A split is true for the codes from its start to before its stop.
    stop_codes: list[int]
    coarse_indices: list[int]  # the splits that define the grid


class SplitCatalog:
    """The candidate splits of the features that may interact.

    A feature's position is its index in `feature_indices`.
    A bin's code is its index after renumbering, so that every split is a range of codes. Coarse splits are the
    subset used to screen pairs of features.
    """

    def __init__(self, context: GamContext, ranked_features: Sequence[int], design_effects: Floats) -> None:
        """Add `ranked_features` in order, up to a total of `max_coarse_split_count` coarse splits."""
        config = context.config
        self._context = context
        self._design_effects = design_effects.tolist()
        self._grid_axes: dict[int, GridAxis] = {}
        self._condition_bins: dict[int, Mask] = {}
        # A pair's cell count and its rows per cell both grow as √rows.
        grid_size = min(config.max_grid_size, math.ceil(context.data.row_counts.sum() ** 0.25))
        splits_by_feature = {}
        coarse_split_count = 0
        for feature_index in ranked_features:
            splits = _find_splits(context.bins[feature_index], grid_size, context)
            coarse_split_count += len(splits.coarse_indices)
            if coarse_split_count > config.max_coarse_split_count:
                break
            if splits.start_codes:
                splits_by_feature[feature_index] = splits

        self.feature_indices = sorted(splits_by_feature)
        self._splits = [splits_by_feature[index] for index in self.feature_indices]
        self.codes = np.empty((len(self._splits), context.data.batch.row_count), np.uint16)  # (n_positions, n_rows)
        for codes, feature_index, splits in zip(self.codes, self.feature_indices, self._splits, strict=True):
            splits.bin_codes.take(context.bin_indices[feature_index], out=codes)
        self.code_offsets = np.cumsum([0, *(max(splits.stop_codes) + 1 for splits in self._splits)])
        self.modal_codes = np.array([splits.modal_code for splits in self._splits], int)

        split_counts = [len(splits.start_codes) for splits in self._splits]
        self.split_positions = np.repeat(np.arange(len(self._splits)), split_counts)
        split_offsets = np.cumsum([0, *split_counts])[:-1].tolist()
        self.coarse_splits = np.array(
            [
                offset + index
                for offset, splits in zip(split_offsets, self._splits, strict=True)
                for index in splits.coarse_indices
            ],
            int,
        )
        start_codes = np.array([start for splits in self._splits for start in splits.start_codes], int)
        stop_codes = np.array([stop for splits in self._splits for stop in splits.stop_codes], int)
        code_offsets = self.code_offsets[self.split_positions]
        # Each split's range in the features' concatenated histograms.
        self.histogram_start_indices = start_codes + code_offsets
        self.histogram_stop_indices = stop_codes + code_offsets
        # A condition is a range of codes modulo 2¹⁶, so its negation is also a range. `ALWAYS_TRUE` is last.
        self.condition_positions = np.append(self.split_positions.repeat(2), -1)
        self._condition_starts = np.append(np.column_stack([start_codes, stop_codes]), 0).astype(np.uint16)[:, None]
        range_widths = np.column_stack([stop_codes - start_codes, start_codes - stop_codes])
        self._condition_widths = np.append(range_widths, -1).astype(np.uint16)[:, None]

    def evaluate_conditions(self, conditions: Integers | list[int], codes: Integers) -> Mask:
        """Evaluate `conditions` on `codes`, a column subset of `self.codes`, giving shape (n_conditions, n_rows)."""
        offsets = codes[self.condition_positions[conditions]]
        offsets -= self._condition_starts[conditions]
        return np.asarray(offsets < self._condition_widths[conditions])

    def evaluate_rules(self, rules: Integers, codes: Integers) -> Mask:
        """Return a mask of shape (n_rules, n_rows), for `rules` of shape (n_rules, n_conditions)."""
        rule_masks = self.evaluate_conditions(rules[:, 0], codes)
        for conditions in rules.T[1:]:
            rule_masks &= self.evaluate_conditions(conditions, codes)
        return rule_masks

    def build_rule_term(self, rule: RuleKey, row_mask: Mask, prior_variance: float) -> PenalizedTerm:
        """Return the unfitted term of `rule`, which is true for the rows in `row_mask`."""
        feature_indices = self.get_rule_features(rule)
        return PenalizedTerm(
            "rule",
            feature_indices,
            tuple(map(self._get_condition_bin_mask, rule)),
            dense_column=row_mask,
            prior_variance=prior_variance,
            design_effect=self.average_design_effects(feature_indices),
            candidate_key=rule,
        )

    def build_pair_term(self, feature_indices: tuple[int, ...]) -> PenalizedTerm:
        """Return the unfitted term of a pair, whose basis is the tensor product of its axes' bases."""
        first_axis, second_axis = map(self._get_grid_axis, feature_indices)
        basis = first_axis.basis[:, None, :, None] * second_axis.basis[:, None]
        return PenalizedTerm(
            "pair",
            feature_indices,
            (first_axis.bin_to_grid, second_axis.bin_to_grid),
            grid_indices=first_axis.grid_indices * len(second_axis.basis) + second_axis.grid_indices,
            basis=basis.reshape(len(first_axis.basis) * len(second_axis.basis), -1),
            design_effect=self.average_design_effects(feature_indices),
            candidate_key=feature_indices,
        )

    def get_rule_features(self, rule: RuleKey) -> tuple[int, ...]:
        return tuple(self.feature_indices[self.condition_positions[condition]] for condition in rule)

    def average_design_effects(self, feature_indices: tuple[int, ...]) -> float:
        """Return the geometric mean of the design effects of `feature_indices`."""
        return float(math.prod(self._design_effects[index] for index in feature_indices) ** (1 / len(feature_indices)))

    def _get_condition_bin_mask(self, condition: int) -> Mask:
        if condition not in self._condition_bins:
            offsets = self._splits[self.condition_positions[condition]].bin_codes - self._condition_starts[condition]
            self._condition_bins[condition] = offsets < self._condition_widths[condition]
        return self._condition_bins[condition]

    def _get_grid_axis(self, feature_index: int) -> GridAxis:
        if feature_index not in self._grid_axes:
            position = self.feature_indices.index(feature_index)
            coarse_splits = self.coarse_splits[self.split_positions[self.coarse_splits] == position]
            coarse_masks = np.array([self._get_condition_bin_mask(2 * split) for split in coarse_splits.tolist()])
            bin_to_grid, basis = _build_grid_basis(coarse_masks, self._context.bins[feature_index].row_counts)
            grid_indices = bin_to_grid.astype(np.int16).take(self._context.bin_indices[feature_index])
            self._grid_axes[feature_index] = GridAxis(bin_to_grid, basis, grid_indices)
        return self._grid_axes[feature_index]


def pad_rules(rules: Sequence[RuleKey], length: int = MAX_RULE_LENGTH) -> Integers:
    """Return `rules` as an array of shape (n_rules, length)."""
    return np.array([(ALWAYS_TRUE,) * (length - len(rule)) + rule for rule in rules], int).reshape(-1, length)


def list_rule_keys(rules: Integers) -> list[RuleKey]:
    return [tuple(rule[rule.count(ALWAYS_TRUE) :]) for rule in np.sort(rules, axis=1).tolist()]


def _find_splits(bins: FeatureBins, grid_size: int, context: GamContext) -> _FeatureSplits:
    """Return the splits of `bins`. The coarse splits divide the rows about evenly into `grid_size` groups."""
    if not bins.level_count and not bins.standard_deviation:
        return _FeatureSplits(np.empty(0, np.uint16), 0, [], [], [])
    interval_count = bins.interval_count
    bin_row_counts = bins.row_counts
    row_count = bin_row_counts.sum()
    edge_indices = list(range(1, interval_count))
    coarse_edge_indices = list(range(len(edge_indices)))
    if len(edge_indices) >= grid_size:
        cumulative_counts = np.minimum(bin_row_counts[:interval_count], row_count / grid_size).cumsum()
        quantiles = cumulative_counts[-1] * np.arange(1, grid_size) / grid_size
        coarse_edge_indices = sorted(set(np.abs(cumulative_counts[:-1] - quantiles[:, None]).argmin(axis=1).tolist()))

    # A categorical feature has at most `max_bin_count` splits, like a numeric feature.
    ranked_level_bins = (
        interval_count + (-bin_row_counts[interval_count:]).argsort(kind="stable")[: context.constraints.max_bin_count]
    )
    level_bins = [
        level_bin
        for level_bin in ranked_level_bins.tolist()
        if context.min_support <= bin_row_counts[level_bin] <= row_count - context.min_support
    ]
    if len(level_bins) == 2 and bin_row_counts[level_bins].sum() == row_count:  # The two levels are complementary.
        level_bins = level_bins[:1]
    level_codes = range(interval_count, interval_count + len(level_bins))
    bin_codes = np.full(bins.bin_count, level_codes.stop, np.uint16)
    bin_codes[[*range(interval_count), *level_bins]] = np.arange(level_codes.stop)
    start_codes = [*edge_indices, *level_codes]
    stop_codes = [interval_count] * len(edge_indices) + [code + 1 for code in level_codes]
    coarse_indices = [*coarse_edge_indices, *range(len(edge_indices), len(start_codes))[:grid_size]]
    return _FeatureSplits(bin_codes, bin_codes.item(bin_row_counts.argmax()), start_codes, stop_codes, coarse_indices)


def _build_grid_basis(coarse_masks: Mask, row_counts: Floats) -> tuple[Integers, Floats]:
    """Return each bin's index on a coefficient grid's axis, and an orthogonal basis for that axis.

    Bins that are equal in all `coarse_masks` share an index. The basis has a mean squared row norm of 1 under
    `row_counts`.
    """
    bit_patterns = 2 ** np.arange(len(coarse_masks)) @ coarse_masks
    _, first_bin_indices, bin_to_grid = np.unique(bit_patterns, return_index=True, return_inverse=True)
    row_fractions = sum_by_index(bin_to_grid, row_counts) / row_counts.sum()
    indicators = coarse_masks[:, first_bin_indices].T
    basis = rotate_to_orthogonal_basis(indicators - row_fractions @ indicators, row_fractions)
    return bin_to_grid, basis / math.sqrt(row_fractions @ (basis**2).sum(axis=1))
