"""Penalized IRLS, with each term's ridge estimated by the Fellner–Schall update (Wood and Fasiolo, 2017).

The coefficients β minimize

    log loss + Σⱼ ‖βⱼ‖² / 2σⱼ²

Between solver runs, each prior variance moves toward the maximum of the Laplace evidence:

    σⱼ² ← ‖βⱼ‖² / edfⱼ,    edfⱼ = Σᵢ (1 − posterior variance of βⱼᵢ / σⱼ²)

This is also known as MacKay's update. An uninformative term shrinks to 0, with no validation rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, get_args

import numpy as np
from msgspec import structs

from rosenblatt.core.arrays import Floats, Integers, Mask, Reals, sum_by_index
from rosenblatt.gam.config import DEFAULT_CONFIG, GamConfig
from rosenblatt.gam.solver import (
    MAX_BLOCK_SIZE,
    BlockHessian,
    LbfgsOptimizer,
    LogLossObjective,
    append_sparse_columns,
    build_block_diagonal,
    build_one_hot_matrix,
    compute_softmax_loss,
)
from rosenblatt.gam.terms import PenalizedTerm, TermKind

_MAX_STALE_LOSS_RATIO = 1.05  # A Hessian is reused until the loss has changed by this ratio.
_KIND_INDICES = {kind: index for index, kind in enumerate(get_args(TermKind.__value__))}


class _SparseDesign(NamedTuple):
    source_arrays: list[Any]  # the grid indices and bases that `matrix` and `basis` were built from
    matrix: Any
    basis: Any

    def is_built_from(self, arrays: Sequence[Any]) -> bool:
        return list(map(id, arrays)) == list(map(id, self.source_arrays))


@dataclass(frozen=True, eq=False)
class GamFit:
    """Penalized terms and their fit to the training rows. Arrays by row have shape (n_rows, n_outputs)."""

    targets: Reals
    sample_weights: Reals  # (n_rows, 1)
    config: GamConfig
    intercept: Floats
    terms: Sequence[PenalizedTerm] = ()
    loss: float = 0.0  # without the penalties
    scores: Reals = field(default_factory=lambda: np.empty(0))
    residuals: Reals = field(default_factory=lambda: np.empty(0))
    hessians: Reals = field(default_factory=lambda: np.empty(0))
    design_effects: Floats | None = None  # for each feature, unless rows are independent and equally weighted
    sparse_design: _SparseDesign | None = None  # reused while only dense terms change

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the labels, by Laplace's approximation."""
        return -self.loss - sum(term.occam_penalty + term.selection_penalty for term in self.terms)

    @property
    def output_count(self) -> int:
        return len(self.intercept)

    @classmethod
    def fit_intercept_only(cls, targets: Reals, sample_weights: Reals, config: GamConfig = DEFAULT_CONFIG) -> GamFit:
        """Return the fit with no terms. Each class gets a pseudocount of 0.5, so that the intercept is finite."""
        class_totals = (sample_weights.T @ targets)[0].astype(float) + 0.5
        if len(class_totals) == 1:
            intercept = np.log(class_totals / (sample_weights.sum() + 1 - class_totals))
        else:
            intercept = np.log(class_totals) - np.log(class_totals).mean()
        scores = np.broadcast_to(intercept.astype(np.float32), targets.shape)
        return cls(targets, sample_weights, config, intercept)._replace_scores(scores)

    def scale_coefficients(self, factor: float) -> GamFit:
        """Return the fit with its intercept and coefficients multiplied by `factor`."""
        terms = [structs.replace(term, coefficients=factor * term.coefficients) for term in self.terms]
        return replace(self, intercept=factor * self.intercept, terms=terms)._replace_scores(factor * self.scores)

    def average_with(self, other: GamFit, weight: float) -> GamFit:
        """Return `weight` × this fit + (1 − `weight`) × `other`. Every term of `other` must be in this fit."""
        other_coefficients = {term.identity: term.coefficients for term in other.terms}
        terms = [
            structs.replace(
                term, coefficients=weight * term.coefficients + (1 - weight) * other_coefficients.get(term.identity, 0)
            )
            for term in self.terms
        ]
        averaged_fit = replace(self, intercept=weight * self.intercept + (1 - weight) * other.intercept, terms=terms)
        return averaged_fit._replace_scores(weight * self.scores + (1 - weight) * other.scores)

    def exclude_rows(self, row_mask: Mask) -> GamFit:
        """Return the fit with zero weight for the rows in `row_mask`. Subsequent fits still compute their scores."""
        return self.reweight_rows(self.sample_weights * ~row_mask[:, None])

    def reweight_rows(self, sample_weights: Reals) -> GamFit:
        """Return the same coefficients, with the loss and derivatives under `sample_weights`."""
        return replace(self, sample_weights=sample_weights)._replace_scores(self.scores)

    def fit_terms(
        self,
        terms: Sequence[PenalizedTerm],
        *,
        max_variance_updates: int = 0,
        max_solver_runs: int = 1,
        max_block_size: int = MAX_BLOCK_SIZE,
        on_step: Callable[[], None] = lambda: None,
    ) -> GamFit:
        """Return a fit of `terms`, warm-started from their coefficients and this fit's intercept.

        The prior variances, except those of text terms, are updated up to `max_variance_updates` times, each after a
        solver run. Up to `max_solver_runs` more runs follow. Both end early when the loss is stable.
        The Hessian has blocks of `max_block_size` dense columns.
        """
        config = self.config
        terms = sorted(terms, key=lambda term: (term.dense_column is None, term.kind == "text"))
        objective, sparse_design = self._build_objective(terms)
        optimizer = LbfgsOptimizer(objective.evaluate, self._stack_coefficients(terms))

        coefficient_counts = [term.coefficient_count for term in terms]
        term_indices = np.repeat(np.arange(len(terms)), coefficient_counts)
        kind_indices = np.array([_KIND_INDICES[term.kind] for term in terms], int)
        variances = np.array([term.prior_variance for term in terms])
        design_effects = np.array([term.design_effect for term in terms])
        remaining_update_count = max_variance_updates if terms else 0
        remaining_run_count = max_solver_runs
        loss_at_last_hessian = 0.0
        while remaining_run_count:
            on_step()
            min_reuse_loss = loss_at_last_hessian / _MAX_STALE_LOSS_RATIO
            max_reuse_loss = loss_at_last_hessian * _MAX_STALE_LOSS_RATIO
            if not min_reuse_loss < optimizer.loss_value < max_reuse_loss:
                row_hessians = objective.compute_hessians(optimizer.probabilities)
                hessian = BlockHessian(objective.compute_moments(row_hessians, max_block_size))
                loss_at_last_hessian = optimizer.loss_value
            ridge = np.append(0, (design_effects / variances)[term_indices]).astype(np.float32)[:, None]
            variance_ratios = (hessian.invert(ridge) * ridge)[1:].clip(1e-12, 1)  # posterior over prior
            previous_loss = optimizer.loss_value
            has_converged = optimizer.minimize(
                ridge, hessian.solve, config.max_steps_per_solver_run, config.solver_tolerance * previous_loss
            )
            coefficients = optimizer.coefficients[1:]
            is_stable = abs(previous_loss - optimizer.loss_value) < config.progress_tolerance * previous_loss
            if remaining_update_count:
                updated_variances = _update_variances(
                    coefficients, variance_ratios, ridge[1:], design_effects, term_indices, kind_indices, config
                )
                variances = np.where(kind_indices == _KIND_INDICES["text"], variances, updated_variances)
                remaining_update_count = 0 if is_stable else remaining_update_count - 1
            else:
                remaining_run_count = 0 if has_converged or is_stable else remaining_run_count - 1

        penalties = coefficients**2 * ridge[1:]
        log_variance_ratios = np.log(variance_ratios)
        log_bayes_factors = sum_by_index(
            term_indices, (penalties / variance_ratios + log_variance_ratios).sum(axis=1) / 2
        )
        occam_penalties = sum_by_index(term_indices, (penalties - log_variance_ratios).sum(axis=1) / 2)
        coefficients = coefficients.astype(float)
        offsets = np.cumsum([0, *coefficient_counts]).tolist()
        fitted_terms = [
            structs.replace(
                term,
                coefficients=coefficients[offsets[index] : offsets[index + 1]],
                prior_variance=variances[index],
                log_bayes_factor=log_bayes_factors[index],
                occam_penalty=occam_penalties[index],
            )
            for index, term in enumerate(terms)
        ]
        intercept = optimizer.coefficients[0].astype(float)
        fit = replace(self, intercept=intercept, terms=fitted_terms, sparse_design=sparse_design)
        return fit._replace_scores(objective.compute_scores(optimizer.coefficients))

    def _replace_scores(self, scores: Reals) -> GamFit:
        """Return the fit with `scores`, and the loss, residuals and Hessians computed from `scores`."""
        losses, probabilities = compute_softmax_loss(scores, self.targets)
        return replace(
            self,
            loss=float((losses * self.sample_weights).sum(dtype=np.float64)),
            scores=scores,
            residuals=(self.targets - probabilities) * self.sample_weights,
            hessians=probabilities * (1 - probabilities) * self.sample_weights,
        )

    def _stack_coefficients(self, terms: Sequence[PenalizedTerm]) -> Reals:
        coefficient_blocks = [
            term.coefficients if term.coefficients.size else np.zeros((term.coefficient_count, self.output_count))
            for term in terms
        ]
        return np.concatenate([self.intercept[None], *coefficient_blocks], dtype=np.float32)

    def _build_objective(self, terms: Sequence[PenalizedTerm]) -> tuple[LogLossObjective, _SparseDesign]:
        """Return the log loss objective and sparse design of `terms`, which must be ordered dense, binned, text."""
        row_count = len(self.targets)
        dense_columns = [term.dense_column for term in terms if term.dense_column is not None]
        dense_design = np.array([np.ones(row_count, np.float32), *dense_columns], np.float32).T
        sparse_terms = [term for term in terms if term.dense_column is None]
        source_arrays = [array for term in sparse_terms for array in (term.grid_indices, term.basis)]
        design = self.sparse_design
        if design is None or not design.is_built_from(source_arrays):
            binned_terms = [term for term in sparse_terms if term.kind != "text"]
            matrix = build_one_hot_matrix(
                [term.grid_indices for term in binned_terms], [term.cell_count for term in binned_terms], row_count
            )
            matrix = append_sparse_columns(matrix, [term.grid_indices for term in sparse_terms if term.kind == "text"])
            design = _SparseDesign(source_arrays, matrix, build_block_diagonal([term.basis for term in sparse_terms]))
        return LogLossObjective(dense_design, design.matrix, design.basis, self.targets, self.sample_weights), design


def _update_variances(
    coefficients: Reals,
    variance_ratios: Reals,
    ridge: Reals,
    design_effects: Floats,
    term_indices: Integers,
    kind_indices: Integers,
    config: GamConfig,
) -> Floats:
    """Return each term's new prior variance: its sum of squared coefficients / its effective degrees of freedom.

    The estimate is pooled toward the typical variance of the term's kind. The more terms a kind
    has, the stronger the pooling, since chance then produces more large estimates.
    `term_indices` has an entry for each coefficient; `design_effects` and `kind_indices` for each term.
    """
    posterior_precisions = ridge / variance_ratios
    precision_weighted_means = coefficients * posterior_precisions
    data_precisions = posterior_precisions - ridge

    posterior_variances = 1 / posterior_precisions
    term_sums_of_squares = sum_by_index(term_indices, (coefficients**2).sum(axis=1))
    term_degrees_of_freedom = sum_by_index(term_indices, (data_precisions * posterior_variances).sum(axis=1))

    # The update converges slowly, so for each kind as a whole it is iterated on the same Hessian.
    term_counts_by_kind = np.bincount(kind_indices).clip(1)
    coefficient_kind_indices = kind_indices[term_indices].repeat(coefficients.shape[1])
    coefficient_design_effects = design_effects[term_indices].repeat(coefficients.shape[1])
    precision_weighted_means = precision_weighted_means.ravel()
    data_precisions = data_precisions.ravel()
    posterior_variances = posterior_variances.ravel()
    prior_sums_of_squares = config.hyperprior_variance / term_counts_by_kind
    for _ in range(config.max_solver_runs):
        kind_sums_of_squares = np.bincount(
            coefficient_kind_indices, (precision_weighted_means * posterior_variances) ** 2
        )
        kind_degrees_of_freedom = np.bincount(coefficient_kind_indices, data_precisions * posterior_variances)
        # The iteration would diverge for a coefficient that is not 0 and has no data precision.
        unclipped_variances = (kind_sums_of_squares + prior_sums_of_squares) / (kind_degrees_of_freedom + 1)
        pooled_variances = unclipped_variances.clip(max=config.max_variance)
        prior_precisions = coefficient_design_effects / pooled_variances[coefficient_kind_indices]
        posterior_variances = 1 / (data_precisions + prior_precisions)

    log_variances = np.log((term_sums_of_squares + pooled_variances[kind_indices]) / (term_degrees_of_freedom + 1))
    geometric_means = np.exp(np.bincount(kind_indices, log_variances) / term_counts_by_kind)
    typical_variances = np.minimum(pooled_variances, geometric_means)[kind_indices]
    pooling_weights = np.maximum(1, np.log(term_counts_by_kind[kind_indices]))
    pooled_sums_of_squares = term_sums_of_squares + pooling_weights * typical_variances
    variances: Floats = pooled_sums_of_squares / (term_degrees_of_freedom + pooling_weights)
    variances[kind_indices == _KIND_INDICES["curve"]] *= config.curve_variance_factor
    return variances.clip(max=config.max_variance)
