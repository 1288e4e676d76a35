"""Rules: fully corrective gradient boosting of conjunctions (Friedman, 2001), with early stopping.

With little label noise, a few significant rules classify every training row, and selection by
evidence stops. Many strongly regularized rules generalize better. Each round adds the rules with
the largest

    gain = G² / 2(H + 1/σ²)

for residual sum G, Hessian sum H and a fixed prior variance σ², and then refits all coefficients.
The result is averaged with the fit before boosting. Validation rows select the number of rounds and
the averaging weight, and determine whether the boosted fit is used.
"""

import math
from copy import replace
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Reals, sum_by_index
from rosenblatt.core.calibration import compute_log_loss, fit_scale_factor
from rosenblatt.core.classifiers import is_misclassified
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.interactions import limit_interaction_count
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.proposals import InteractionProposer
from rosenblatt.gam.splits import SplitCatalog, pad_rules
from rosenblatt.gam.terms import PenalizedTerm

_SEPARABLE_SCALE_FACTORS = np.geomspace(1, 4, 15).tolist()  # the grid on which a separable fit is scaled
_AVERAGING_WEIGHTS = (1, 0.75, 0.5)  # the grid on which the weight of a boosted fit is optimized


class _ValidatedFit(NamedTuple):
    fit: GamFit
    averaging_weight: float  # in the average with the baseline
    scale_factor: float  # multiplies the averaged scores
    row_losses: Floats  # of the validation rows, after scaling by `scale_factor`

    @property
    def loss(self) -> float:
        return float(self.row_losses.sum())


def boost_rules(
    fit: GamFit, context: GamContext, catalog: SplitCatalog, *, main_effects_loss: float, null_loss: float
) -> GamFit:
    """Return a fit with boosted rules if its validation loss is lower than that of `fit`, or else `fit`.

    If validation confirms that `fit` separates the classes, its scores are only scaled up.
    `main_effects_loss` is the loss before interactions, and `null_loss` that of the intercept alone.
    """
    config = context.config
    loss_to_null_loss_ratio = fit.loss / (null_loss + 1e-9)
    has_strong_interactions = fit.loss < (1 - config.min_boosting_gain) * main_effects_loss
    if loss_to_null_loss_ratio >= config.max_boosting_loss_to_null_loss_ratio and not has_strong_interactions:
        return fit
    validation_mask = context.validation_mask
    validation_weights = fit.sample_weights[validation_mask, 0]
    validation_label_bits = validation_weights.sum() * math.log2(context.data.n_classes)
    is_validation_set_sufficient = validation_label_bits >= config.min_validation_label_bits
    can_add_rule = limit_interaction_count(1, fit, context, catalog) != 0
    can_boost = config.enable_boosting and is_validation_set_sufficient and can_add_rule
    is_separable = (
        config.enable_separable_scaling and validation_mask.sum() >= config.min_support and _is_error_free(fit, context)
    )
    if not can_boost and not is_separable:
        return fit

    # The coefficients restart from 0, since a warm start would leak information from the validation rows.
    zeroed_terms = fit.scale_coefficients(0).terms
    baseline_fit = fit.exclude_rows(validation_mask).fit_terms(zeroed_terms, max_solver_runs=config.max_solver_runs)
    if is_separable and _is_error_free(baseline_fit, context):
        return _scale_separable_fit(fit)
    if not can_boost:
        return fit

    rule_variance = min(config.initial_variance, config.boosting_variance_scale / (loss_to_null_loss_ratio**1.5 + 1e-9))
    best_round = _run_boosting_rounds(baseline_fit, validation_weights, context, catalog, rule_variance)
    if best_round is None:
        return fit
    boosted_fit = best_round.fit.reweight_rows(fit.sample_weights)
    boosted_fit = _add_rules(boosted_fit, _select_rules(boosted_fit, context, catalog, rule_variance), context)
    return boosted_fit.average_with(fit, best_round.averaging_weight).scale_coefficients(best_round.scale_factor)


def _run_boosting_rounds(
    baseline_fit: GamFit, validation_weights: Reals, context: GamContext, catalog: SplitCatalog, rule_variance: float
) -> _ValidatedFit | None:
    """Return the round with the lowest validation loss, or None if it is not significantly below `baseline_fit`'s."""
    config = context.config
    validation_mask = context.validation_mask
    class_indices = context.data.class_indices[validation_mask]
    baseline_scores = baseline_fit.scores[validation_mask]

    def validate_fit(fit: GamFit) -> _ValidatedFit:
        """Return `fit` with the averaging weight and score scale factor that minimize the validation loss.

        The validated scores are scale factor × (weight × scores of `fit` + (1 − weight) × `baseline_scores`).
        """
        score_changes = fit.scores[validation_mask] - baseline_scores

        def compute_averaged_loss(averaging_weight: float) -> float:
            return compute_log_loss(
                baseline_scores + averaging_weight * score_changes, class_indices, validation_weights
            )

        averaging_weight = min(_AVERAGING_WEIGHTS, key=compute_averaged_loss)
        averaged_scores = baseline_scores + averaging_weight * score_changes
        scale_factor, row_losses = fit_scale_factor(
            0.0, averaged_scores, class_indices, validation_weights, config.log_scale_factor_prior_std
        )
        return _ValidatedFit(fit, averaging_weight, scale_factor, row_losses)

    baseline_round = validate_fit(baseline_fit)
    fit = _cap_prior_variances(baseline_fit, rule_variance)
    best_round = None
    while rules := _select_rules(fit, context, catalog, rule_variance):
        fit = _add_rules(fit, rules, context)
        current_round = validate_fit(fit)
        if best_round is not None:
            has_stalled = current_round.loss > (1 - config.progress_tolerance) * best_round.loss
            # Later rounds gain less, so a fit that lacks half the required gain after two would be rejected.
            has_insufficient_gain = current_round.loss > (1 - config.min_boosting_gain / 2) * baseline_round.loss
            if has_stalled or has_insufficient_gain:
                break
        best_round = current_round
    if best_round is None:
        return None
    row_gains = baseline_round.row_losses - best_round.row_losses
    min_gain = max(config.min_boosting_gain * baseline_round.loss, _compute_significance_threshold(row_gains, context))
    return best_round if row_gains.sum() > min_gain else None


def _cap_prior_variances(fit: GamFit, rule_variance: float) -> GamFit:
    """Refit `fit` with prior variances capped relative to `rule_variance`, leaving residuals for the rules to fit."""
    main_effect_variance = fit.config.main_effect_to_rule_variance_ratio * rule_variance
    terms = []
    for term in fit.terms:
        max_variance = rule_variance if term.is_interaction else main_effect_variance
        terms.append(replace(term, prior_variance=min(term.prior_variance, max_variance)))
    return fit.fit_terms(terms)


def _add_rules(fit: GamFit, rules: list[PenalizedTerm], context: GamContext) -> GamFit:
    # Under a strong ridge, a Hessian in small blocks is nearly as good a preconditioner, and much faster.
    block_size = context.config.rules_per_round
    return fit.fit_terms([*fit.terms, *rules], max_block_size=block_size, on_step=context.on_step)


def _select_rules(fit: GamFit, context: GamContext, catalog: SplitCatalog, rule_variance: float) -> list[PenalizedTerm]:
    """Return the unfitted rules of one round, by matching pursuit on a sample of the rows."""
    config = context.config
    max_rule_count = limit_interaction_count(config.rules_per_round, fit, context, catalog)
    if not max_rule_count:
        return []
    proposer = InteractionProposer(fit, catalog)
    fitted_rules = [term for term in fit.terms if term.kind == "rule"]
    # A seed or a fitted rule gives three or four proposals.
    parent_count = math.ceil(config.proposals_per_term * max_rule_count / 4)
    proposals = proposer.propose_weak_rules(parent_count, fitted_rules[-parent_count:])
    for term in fitted_rules:
        proposals.pop(term.candidate_key, None)
    rule_keys = sorted(proposals, key=lambda key: -proposals[key])[: config.proposals_per_term * max_rule_count]
    rules = pad_rules(rule_keys)
    rule_indicators = catalog.evaluate_rules(rules, proposer.codes).astype(np.float32)
    selected_indices = _select_by_matching_pursuit(
        rule_indicators, proposer.residuals, proposer.hessians, 1 / rule_variance, max_rule_count
    )
    row_masks = catalog.evaluate_rules(rules[selected_indices], catalog.codes)
    frequency_weights = context.data.frequency_weights
    return [
        catalog.build_rule_term(rule_keys[index], row_mask, rule_variance)
        for index, row_mask in zip(selected_indices, row_masks, strict=True)
        if (np.count_nonzero(row_mask) if frequency_weights is None else row_mask @ frequency_weights)
        >= context.min_support
    ]


def _select_by_matching_pursuit(
    columns: Reals, residuals: Reals, hessians: Reals, ridge: float, max_count: int
) -> list[int]:
    """Return the indices of up to `max_count` binary `columns`, selected greedily by gain on `residuals`.

    The shapes are (n_columns, n_rows) for `columns`, and (n_outputs, n_rows) for `residuals` and `hessians`.
    """
    residual_sums = (columns @ residuals.T).astype(float)
    hessian_sums = (columns @ hessians.T).astype(float)
    hessian_totals = hessians.sum(axis=1) + 1e-9
    # The columns are centered, since the intercept is refitted with them.
    residual_sums -= hessian_sums * residuals.sum(axis=1) / hessian_totals
    weighted_columns = columns * np.sqrt(hessians.sum(axis=0))
    column_sums = hessian_sums.sum(axis=1)
    gram_matrix = weighted_columns @ weighted_columns.T - np.outer(column_sums, column_sums) / hessian_totals.sum()
    hessian_sums *= 1 - hessian_sums / hessian_totals
    regression_coefficients = gram_matrix / (gram_matrix.diagonal()[:, None] + 1e-9)
    inverse_precisions = 1 / (hessian_sums + ridge)
    selected_indices = []
    for _ in range(min(max_count, len(columns))):
        newton_steps = residual_sums * inverse_precisions
        index = int(np.vecdot(newton_steps, residual_sums).argmax())
        if not newton_steps[index].any():
            break
        selected_indices.append(index)
        residual_sums -= regression_coefficients[index, :, None] * (newton_steps[index] * hessian_sums[index])
        inverse_precisions[index] = 0
    return selected_indices


def _compute_significance_threshold(row_gains: Floats, context: GamContext) -> float:
    """Return the significance threshold for the sum of `row_gains`.

    The threshold is one standard error or, for grouped rows, `min_boosting_gain_z_score` cluster-robust
    standard errors.
    """
    group_ids = context.data.group_ids
    if group_ids is None:
        return float(row_gains.std() * math.sqrt(len(row_gains)))
    group_indices = np.unique(group_ids[context.validation_mask], return_inverse=True)[1]
    return context.config.min_boosting_gain_z_score * float(np.linalg.norm(sum_by_index(group_indices, row_gains)))


def _is_error_free(fit: GamFit, context: GamContext) -> bool:
    return not is_misclassified(np.asarray(fit.scores), context.data.class_indices).any()


def _scale_separable_fit(fit: GamFit) -> GamFit:
    """Scale `fit` until its total loss is at most 1, so that n correct rows give odds of about n to 1."""
    for scale_factor in _SEPARABLE_SCALE_FACTORS:
        if (scaled_fit := fit.scale_coefficients(scale_factor)).loss <= 1:
            break
    return scaled_fit
