"""Monotone constraints, by projection with non-negative least squares (Lawson and Hanson, 1974).

At each edge of a constrained feature, the step of its main effect must offset the worst opposing
step of every interaction that reads the feature:

    direction × step = Σ_interactions factor × opposing step + slack,    factor ≥ 0, slack ≥ 0

The factors and slacks minimize the squared change of the terms over the training rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, sum_by_index
from rosenblatt.core.blocks import LocalBlockCollection
from rosenblatt.core.classifiers import compute_probabilities
from rosenblatt.gam.additive_model import AdditiveModel, BinnedTerm, TrainingData
from rosenblatt.gam.binning import TermConstraints
from rosenblatt.gam.fitting import GamResult, fit_gam
from rosenblatt.gam.refit import refit_coefficients
from rosenblatt.gam.solver import sum_rows_by_index
from rosenblatt.utils.validation import check_option

_REFIT_ROUND_COUNT = 2
_STEP_MARGIN = 1e-9  # added to each opposing step, so that rounding cannot violate the constraint
_MIN_INTERACTION_FACTOR = 0.01  # An interaction with a smaller scale factor is removed.


def parse_monotone_option(option: Any) -> dict[Any, int]:
    """Validate the `monotone` option, and return it with 1 for "up" and -1 for "down"."""
    is_valid = isinstance(option, Mapping) and all(direction in ("up", "down") for direction in option.values())
    expected = '"up" or "down" by column, as in {"debt": "up", "income": "down"}'
    check_option("monotone", option, is_valid or option is None, expected)
    return {column: 1 if direction == "up" else -1 for column, direction in (option or {}).items()}


def fit_monotone_gam(
    data: TrainingData,
    constraints: TermConstraints,
    on_step: Callable[[], None] = lambda: None,
    include_main_effects_model: bool = False,
) -> GamResult:
    """Run `fit_gam`, pool adjacent bins that violate a monotone constraint, and refit if any were pooled.

    The refit lets other terms compensate for the pooling. The result must still be passed to
    `enforce_monotonicity`.
    """
    result = fit_gam(data, constraints, on_step, include_main_effects_model)
    unconstrained_model = replace(
        result.additive_model, binned_terms=tuple(result.additive_model.main_effects.values())
    )
    projected_model = project_monotone(unconstrained_model, constraints.monotone)
    columns = list(data.batch.columns)
    pooled_bins = {}
    for feature_index in constraints.monotone.keys() & unconstrained_model.main_effects.keys():
        bins = unconstrained_model.bins[feature_index]
        unconstrained_term = unconstrained_model.main_effects[feature_index]
        unconstrained_bin_to_grid = unconstrained_term.bin_to_grid[0][: bins.interval_count]
        projected_bin_to_grid = projected_model.main_effects[feature_index].bin_to_grid[0][: bins.interval_count]
        is_inner_edge = np.diff(projected_bin_to_grid) == 0
        violating_cell_indices = projected_bin_to_grid[1:][is_inner_edge & (np.diff(unconstrained_bin_to_grid) != 0)]
        if not len(violating_cell_indices):
            continue
        bins = replace(
            bins, edges=bins.edges[~(np.isin(projected_bin_to_grid[1:], violating_cell_indices) & is_inner_edge)]
        )
        pooled_bins[feature_index] = bins
        values = columns[feature_index]
        bin_indices = bins.assign_bins(values)
        bin_means = sum_by_index(bin_indices, bins.clip_values(values, bin_indices)) / sum_by_index(bin_indices).clip(1)
        columns[feature_index] = np.where(bin_indices < bins.interval_count, bin_means[bin_indices], values)
    if not pooled_bins:
        return result
    pooled_constraints = replace(
        constraints,
        precomputed_bins={**constraints.precomputed_bins, **pooled_bins},
        stepwise_features=constraints.stepwise_features.union(pooled_bins),
    )
    pooled_data = replace(data, batch=data.batch._replace(columns=columns))
    return fit_gam(pooled_data, pooled_constraints, on_step, include_main_effects_model)


def enforce_monotonicity(model: AdditiveModel, directions: Mapping[int, int], data: TrainingData) -> AdditiveModel:
    """Project `model` onto the monotone `directions`, and refit so that the other coefficients compensate.

    The refit's targets are the probabilities of the unconstrained model, not the labels, so that
    the regularization of the first fit is kept.
    """
    if not directions:
        return model
    targets = compute_probabilities(model.compute_scores(data.batch))[:, 1:].astype(np.float32)
    blocks = LocalBlockCollection([replace(data, soft_targets=targets)])
    row_count = float(data.row_counts.sum())
    model = project_monotone(model, directions)
    for _ in range(_REFIT_ROUND_COUNT):
        refitted_model = refit_coefficients(model, model, data.class_weight_sums / row_count, row_count, blocks)
        model = project_monotone(refitted_model, directions)
    return model


def project_monotone(model: AdditiveModel, directions: Mapping[int, int]) -> AdditiveModel:
    """Return the least-squares monotone projection of `model`. `directions` maps a feature index to 1 or -1."""
    slopes = {index: slope for index, slope in model.slopes.items() if slope[0] * directions.get(index, 0) >= 0}
    binned_directions = {index: direction for index, direction in directions.items() if index in model.main_effects}
    if not binned_directions:
        return replace(model, slopes=slopes)
    from scipy.linalg import block_diag
    from scipy.optimize import nnls

    interactions = [term for term in model.interactions if binned_directions.keys() & set(term.feature_indices)]
    effects = [_MonotoneEffect(model, index, direction, interactions) for index, direction in binned_directions.items()]

    # The variables are a factor for each interaction, and then the slack of each step.
    interaction_norms = np.sqrt([term.sum_of_squares + 1e-9 for term in interactions])
    factor_columns = np.vstack(
        [np.diag(interaction_norms), *(effect.center_and_weight(effect.factor_basis) for effect in effects)]
    )
    slack_blocks = [effect.center_and_weight(effect.slack_basis) for effect in effects]
    design_matrix = np.hstack([factor_columns, block_diag(np.empty((len(interactions), 0)), *slack_blocks)])
    target = np.concatenate([interaction_norms, *(effect.center_and_weight(effect.values)[:, 0] for effect in effects)])
    solution = (
        nnls(design_matrix, target, maxiter=100 * design_matrix.shape[1])[0] if design_matrix.size else np.empty(0)
    )
    variable_counts = [len(interactions), *(effect.slack_basis.shape[1] for effect in effects)]
    factors, *slacks_by_effect = np.split(solution, np.cumsum(variable_counts)[:-1])
    factors[factors < _MIN_INTERACTION_FACTOR] = 0

    projected_terms = {term: term for term in model.binned_terms}
    for term, factor in zip(interactions, factors, strict=True):
        if factor:
            projected_terms[term] = replace(term, coefficients=factor * term.coefficients)
        else:
            del projected_terms[term]
    for effect, slacks in zip(effects, slacks_by_effect, strict=True):
        projected_terms[effect.term] = effect.build_term(factors, slacks)
    return replace(model, slopes=slopes, binned_terms=tuple(projected_terms.values()))


class _MonotoneEffect:
    """A numeric feature's main effect over its intervals, as `factor_basis @ factors + slack_basis @ slacks`."""

    def __init__(
        self, model: AdditiveModel, feature_index: int, direction: int, interactions: list[BinnedTerm]
    ) -> None:
        self.term = model.main_effects[feature_index]
        self.bins = model.bins[feature_index]
        interval_count = self.bins.interval_count
        interval_cell_indices = self.term.bin_to_grid[0][:interval_count]
        self.values = self.term.coefficients[interval_cell_indices]
        self.row_counts = self.bins.row_counts[: len(interval_cell_indices)] + 1e-3

        opposing_steps = np.zeros((interval_count - 1, len(interactions)))
        for term_index, term in enumerate(interactions):
            if feature_index in term.feature_indices:
                axis = term.feature_indices.index(feature_index)
                grid = np.moveaxis(term.coefficients, axis, 0)[term.bin_to_grid[axis][:interval_count]]
                steps = np.diff(-direction * grid.reshape(interval_count, -1), axis=0)
                opposing_steps[:, term_index] = steps.max(axis=1)
        opposing_steps[opposing_steps > 0] += _STEP_MARGIN
        edge_indices = np.flatnonzero((np.diff(interval_cell_indices) != 0) | opposing_steps.any(axis=1))
        self.slack_basis = direction * (np.arange(interval_count)[:, None] > edge_indices).astype(float)
        self.factor_basis = self.slack_basis @ opposing_steps[edge_indices]

    def center_and_weight(self, columns: Floats) -> Floats:
        """Center `columns`, of shape (n_intervals, n_columns), and scale each interval by √(its row count)."""
        centered_columns = columns - self.row_counts @ columns / self.row_counts.sum()
        return np.asarray(np.sqrt(self.row_counts)[:, None] * centered_columns)

    def build_term(self, factors: Floats, slacks: Floats) -> BinnedTerm:
        """Return the main effect for `factors` and `slacks`, with its original mean and equal adjacent bins merged."""
        values = self.factor_basis @ factors + self.slack_basis @ slacks
        values += self.row_counts @ (self.values[:, 0] - values) / self.row_counts.sum()
        segment_indices = np.append(0, np.cumsum(np.abs(np.diff(values)) > 1e-13))
        segment_count = segment_indices[-1] + 1
        segment_values = (
            sum_rows_by_index(segment_indices, values[:, None], segment_count) / sum_by_index(segment_indices)[:, None]
        )
        # Special, missing and unseen values are unconstrained.
        unconstrained_cell_indices = np.append(self.term.bin_to_grid[0][len(values) :], len(self.term.row_counts) - 1)
        kept_cell_indices, renumbered_cell_indices = np.unique(unconstrained_cell_indices, return_inverse=True)
        bin_to_grid: Integers = np.append(segment_indices, segment_count + renumbered_cell_indices[:-1])
        coefficients = np.vstack([segment_values, self.term.coefficients[kept_cell_indices]])
        row_counts = sum_by_index(bin_to_grid, self.bins.row_counts, len(coefficients))
        return BinnedTerm(self.term.feature_indices, (bin_to_grid,), coefficients, row_counts)
