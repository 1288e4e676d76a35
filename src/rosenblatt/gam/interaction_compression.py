"""Converting fitted pairs and rules to purified grids, for compression.py."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Reals, sum_by_index
from rosenblatt.gam.additive_model import BinnedTerm
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.partition import merge_adjacent_bins
from rosenblatt.gam.purification import purify_interactions
from rosenblatt.gam.solver import sum_rows_by_index
from rosenblatt.gam.terms import PenalizedTerm

type _Grid = tuple[PenalizedTerm, Sequence[Integers], Floats]  # a term, each axis's cell for each bin, and coefficients


def compress_interactions(
    terms: Sequence[PenalizedTerm], context: GamContext, source_bins: Integers, hessians: Reals, line_penalty: float
) -> tuple[list[BinnedTerm], Floats]:
    """Return the interactions in `terms` as purified grids, and the per-bin main effects subtracted from them.

    `source_bins` has, for each bin, the index of the bin that supplies its coefficient, or -1 for unseen values.
    `hessians` has each row's weight in the loss increase.
    """
    layout = context.layout
    grids = [
        _build_rule_grid(term) if term.kind == "rule" else _merge_pair_cells(term, context, hessians, line_penalty)
        for term in terms
        if term.is_interaction
    ]
    grids.sort(key=_get_grid_shape)
    cell_counter = _CellCounter(context, source_bins)
    interactions = []
    main_effects = np.zeros((len(layout.row_counts), hessians.shape[1]))
    for shape, same_shape_grids in groupby(grids, _get_grid_shape):
        group_terms, group_axes, coefficients = zip(*same_shape_grids, strict=True)
        bin_to_grid_by_axis, cell_row_counts = zip(
            *map(partial(cell_counter.count_rows, shape=shape), group_terms, group_axes, strict=True), strict=True
        )
        row_counts = np.array(cell_row_counts)
        seen_value_slices = (slice(None), *[slice(-1)] * len(shape))
        purified_grids = np.zeros((*row_counts.shape, hessians.shape[1]))
        purified_grids[seen_value_slices], effects_by_axis = purify_interactions(
            np.array(coefficients), row_counts[seen_value_slices]
        )
        for index, term in enumerate(group_terms):
            for feature_index, axis_bin_to_grid, axis_effects in zip(
                term.feature_indices, group_axes[index], effects_by_axis, strict=True
            ):
                main_effects[layout.get_bin_slice(feature_index)] += axis_effects[index].take(axis_bin_to_grid, axis=0)
            interactions.append(
                BinnedTerm(
                    term.feature_indices,
                    bin_to_grid_by_axis[index],
                    purified_grids[index],
                    row_counts[index],
                    term.kind == "rule",
                )
            )
    return interactions, main_effects


def move_residuals_to_rules(
    interactions: Sequence[BinnedTerm], residuals: Floats, hessians: Floats, context: GamContext, min_gain: float
) -> None:
    """Fit the bin-merging `residuals` with steps at the rules' thresholds, and add the steps to the rules in place.

    A rule's main effects are steps at its thresholds. Many rules give more steps than a feature has merged bins.
    """
    layout = context.layout
    axes_by_feature: dict[int, list[tuple[BinnedTerm, int]]] = {}
    for rule in interactions:
        if rule.is_rule:
            for axis, feature_index in enumerate(rule.feature_indices):
                axes_by_feature.setdefault(feature_index, []).append((rule, axis))
    gains = layout.sum_by_feature(hessians * residuals**2 * layout.is_interval[:, None]).sum(axis=1) / 2
    for feature_index, rule_axes in axes_by_feature.items():
        interval_count = layout.interval_counts[feature_index]
        if interval_count <= 2 or gains[feature_index] < min_gain:
            continue
        # Keep one rule per distinct threshold.
        axes_by_threshold = {
            rule.bin_to_grid[axis][:interval_count].tobytes(): (rule, axis) for rule, axis in rule_axes
        }
        rule_axes = list(axes_by_threshold.values())
        indicators = [rule.bin_to_grid[axis][:interval_count] for rule, axis in rule_axes]
        design_matrix = np.array([np.ones(interval_count), *indicators]).T
        interval_slice = slice(layout.offsets[feature_index], layout.offsets[feature_index] + interval_count)
        sqrt_weights = np.sqrt(hessians[interval_slice].sum(axis=1, keepdims=True))
        constant_offset, *steps = np.linalg.lstsq(
            design_matrix * sqrt_weights, residuals[interval_slice] * sqrt_weights, rcond=1e-8
        )[0]
        for (rule, axis), step in zip(rule_axes, steps, strict=True):
            rule.coefficients[rule.seen_value_slices].swapaxes(0, axis)[1] += step
        first_rule = rule_axes[0][0]
        first_rule.coefficients[first_rule.seen_value_slices] += constant_offset


class _CellCounter:
    """Counts the rows for each entry of a coefficient grid. Rules share conditions, so axes are cached."""

    def __init__(self, context: GamContext, source_bins: Integers) -> None:
        self.context = context
        self.source_bins = source_bins
        self._axis_cache: dict[tuple[int, bytes], tuple[Integers, Integers]] = {}

    def count_rows(
        self, term: PenalizedTerm, axes: Sequence[Integers], shape: tuple[int, ...]
    ) -> tuple[tuple[Integers, ...], Floats]:
        """Return each axis's mapping from bin to grid index, and the row count for each entry of the grid of `term`.

        Each of `axes` gains a last entry for unsupported bins, so the counts have shape `shape` + 1 on every axis.
        """
        bin_to_grid_by_axis = []
        grid_indices: Integers = np.zeros(1, np.int16)
        for feature_index, axis_bin_to_grid, axis_size in zip(term.feature_indices, axes, shape, strict=True):
            cache_key = feature_index, axis_bin_to_grid.tobytes()
            if cache_key not in self._axis_cache:
                bin_to_grid = np.append(axis_bin_to_grid, axis_size)[
                    self.source_bins[self.context.layout.get_bin_slice(feature_index)]
                ]
                self._axis_cache[cache_key] = (
                    bin_to_grid,
                    bin_to_grid.astype(np.int8).take(self.context.bin_indices[feature_index]),
                )
            bin_to_grid, row_cell_indices = self._axis_cache[cache_key]
            bin_to_grid_by_axis.append(bin_to_grid)
            grid_indices = grid_indices * (axis_size + 1) + row_cell_indices
        shape_with_unseen = np.add(shape, 1)
        row_counts = sum_by_index(grid_indices, self.context.data.frequency_weights, shape_with_unseen.prod())
        return tuple(bin_to_grid_by_axis), row_counts.reshape(shape_with_unseen)


def _get_grid_shape(grid: _Grid) -> tuple[int, ...]:
    return grid[2].shape[:-1]


def _build_rule_grid(term: PenalizedTerm) -> _Grid:
    condition_count = len(term.feature_indices)
    coefficients = np.zeros((2,) * condition_count + term.coefficients.shape[1:])
    coefficients[(1,) * condition_count] = term.coefficients[0]
    return term, [bin_mask.view(np.int8) for bin_mask in term.bin_to_grid], coefficients


def _merge_pair_cells(term: PenalizedTerm, context: GamContext, row_hessians: Reals, line_penalty: float) -> _Grid:
    """Return the grid of the pair `term`, merging adjacent intervals where that lowers the penalized loss."""
    shape = (int(term.bin_to_grid[0].max()) + 1, int(term.bin_to_grid[1].max()) + 1, -1)
    grid = term.contributions.reshape(shape)
    hessians = sum_rows_by_index(term.grid_indices, row_hessians, term.cell_count).reshape(shape) + 1e-9
    merged_axes = []
    for feature_index, bin_to_grid in zip(term.feature_indices, term.bin_to_grid, strict=True):
        interval_count = int(bin_to_grid[: context.bins[feature_index].interval_count].max(initial=0)) + 1
        if context.config.enable_pair_merging and interval_count > 2:
            (segment_indices,), _ = merge_adjacent_bins(
                grid[:interval_count].reshape(1, interval_count, -1),
                hessians[:interval_count].reshape(1, interval_count, -1),
                np.ones((1, interval_count)),
                max_segment_count=interval_count,
                segment_penalties=line_penalty * grid.shape[1],
                min_support=1,
            )
            segment_indices = np.append(
                segment_indices, segment_indices[-1] + 1 + np.arange(len(grid) - interval_count)
            )
            segment_starts = np.flatnonzero(np.diff(segment_indices, prepend=-1))
            weighted_sums = np.add.reduceat(grid * hessians, segment_starts)
            hessians = np.add.reduceat(hessians, segment_starts)
            grid = weighted_sums / hessians
            bin_to_grid = segment_indices[bin_to_grid]
        merged_axes.append(bin_to_grid)
        grid = grid.swapaxes(0, 1)
        hessians = hessians.swapaxes(0, 1)
    return term, merged_axes, grid
