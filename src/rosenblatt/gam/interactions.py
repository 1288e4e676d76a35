"""Interactions: forward selection of pairs and rules by Laplace evidence (MacKay, 1992).

Each round screens the residuals with score tests (proposals.py, screening.py), adds the candidates with

    log Bayes factor > log(candidate count / (1 + terms of that kind already selected))

and refits all terms. An interaction whose log Bayes factor falls to 0 is removed.
"""

from dataclasses import replace

import numpy as np

from rosenblatt.gam.context import GamContext
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.screening import select_marginal_rule, select_significant_terms
from rosenblatt.gam.splits import SplitCatalog
from rosenblatt.gam.terms import PenalizedTerm


def build_split_catalog(main_effects: GamFit, context: GamContext) -> SplitCatalog:
    """Return a split catalog, with features prioritized by their log Bayes factors in `main_effects`."""
    constraints = context.constraints
    feature_evidence = np.zeros(len(context.bins))
    for term in main_effects.terms:
        feature_evidence[term.feature_indices[0]] += max(0, term.log_bayes_factor)
    ranking = np.argsort(-feature_evidence, kind="stable").tolist() if constraints.max_interaction_count else []
    ranked_features = [index for index in ranking if index not in constraints.linear_features]
    design_effects = main_effects.design_effects
    return SplitCatalog(
        context, ranked_features, np.ones(len(context.bins)) if design_effects is None else design_effects
    )


def limit_interaction_count(requested_count: int, fit: GamFit, context: GamContext, catalog: SplitCatalog) -> int:
    """Return `requested_count`, capped at the number of interactions that may still be added to `fit`."""
    if len(catalog.feature_indices) < 2:
        return 0
    remaining_count = context.constraints.max_interaction_count - sum(term.is_interaction for term in fit.terms)
    return min(requested_count, remaining_count)


def select_interactions(fit: GamFit, context: GamContext, catalog: SplitCatalog) -> GamFit:
    """Add significant pairs and rules to `fit`, in rounds that double in size."""
    config = context.config
    if not config.enable_interaction_selection:
        return fit
    terms_per_round = config.initial_terms_per_round
    while terms_per_round < config.rules_per_round:
        requested_count = limit_interaction_count(terms_per_round, fit, context, catalog)
        new_terms = select_significant_terms(fit, context, catalog, requested_count) if requested_count else []
        if not new_terms:
            break
        previous_fit = fit
        fit = fit.fit_terms(
            _list_terms_with_evidence(fit) + new_terms,
            max_variance_updates=config.max_solver_runs,
            on_step=context.on_step,
        )
        if config.enable_dominant_rule and terms_per_round == config.initial_terms_per_round:
            fit = max(fit, _fit_dominant_rule(previous_fit, context, catalog), key=lambda fit: fit.log_evidence)
        if 2 * len(new_terms) < requested_count:  # Another round is unlikely to find significant terms.
            break
        terms_per_round *= 2
    retained_terms = _list_terms_with_evidence(fit)
    return fit if len(retained_terms) == len(fit.terms) else fit.fit_terms(retained_terms, on_step=context.on_step)


def _fit_dominant_rule(main_effects: GamFit, context: GamContext, catalog: SplitCatalog) -> GamFit:
    """Return a fit that starts from one rule if that rule alone has more evidence than `main_effects`.

    Otherwise return `main_effects`. Main effects can nearly reproduce a single rule, which leaves residuals too
    small to identify the rule's conditions.
    """
    config = context.config
    null_fit = GamFit.fit_intercept_only(main_effects.targets, main_effects.sample_weights, config)
    rule_fit = replace(null_fit, design_effects=main_effects.design_effects)
    rule_fit = rule_fit.fit_terms(
        select_marginal_rule(null_fit, context, catalog), max_solver_runs=config.max_solver_runs
    )
    if not rule_fit.terms or rule_fit.log_evidence < main_effects.log_evidence:
        return main_effects
    terms = [*rule_fit.terms, *main_effects.scale_coefficients(0).terms]
    return rule_fit.fit_terms(terms, max_variance_updates=config.max_solver_runs, on_step=context.on_step)


def _list_terms_with_evidence(fit: GamFit) -> list[PenalizedTerm]:
    return [term for term in fit.terms if not term.is_interaction or term.log_bayes_factor > 0]
