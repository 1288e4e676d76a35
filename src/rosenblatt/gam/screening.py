"""Scoring proposed interactions on all rows, and choosing among them by lazy greedy selection (Minoux, 1978).

For a candidate's basis column, with residual sum G, Hessian sum H, prior variance σ² and P = H + 1/σ²,

    log Bayes factor = (P + |G|) log(1 + |G|/P) − |G| − log(1 + σ²H) / 2

The first terms are the Poisson deviance. For small G they are the usual G² / 2P, which would
overestimate the gain from a few rare events.

A candidate is significant if its log Bayes factor exceeds the log of the number of candidates of its kind.
"""

import heapq
import math
from copy import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Reals
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.proposals import InteractionProposer
from rosenblatt.gam.solver import sum_rows_by_index
from rosenblatt.gam.splits import RuleKey, SplitCatalog, pad_rules
from rosenblatt.gam.terms import PenalizedTerm, TermKind

_RULE_LENGTHS = (2, 3)
# For each cell of a rule, an intercept and the truth value of each condition.
_MAIN_EFFECT_DESIGNS = {
    length: np.array([[1.0, *truth_values] for truth_values in product((0, 1), repeat=length)])
    for length in _RULE_LENGTHS
}


class _QueueEntry(NamedTuple):
    negative_gain: float  # as last estimated
    kind: TermKind
    key: tuple[int, ...]


class _ScoredCandidate(NamedTuple):
    gain: float  # the log Bayes factor minus the selection penalty
    key: tuple[int, ...]
    prior_variance: float
    grid_indices: Integers  # of each row. A rule is true in its last cell.
    newton_step: Reals  # (n_cells, n_outputs)


def compute_log_bayes_factors(residual_sums: Reals, hessian_sums: Reals, prior_variance: Reals) -> Reals:
    """Return the Laplace log Bayes factor for adding each column, from its residual and Hessian sums."""
    precision = hessian_sums + 1 / prior_variance
    absolute_residual_sums = np.abs(residual_sums)
    gain = (precision + absolute_residual_sums) * np.log1p(absolute_residual_sums / precision) - absolute_residual_sums
    log_bayes_factors: Reals = gain - np.log1p(prior_variance * hessian_sums) / 2
    return log_bayes_factors


def select_significant_terms(
    fit: GamFit, context: GamContext, catalog: SplitCatalog, max_count: int
) -> list[PenalizedTerm]:
    """Return up to `max_count` unfitted pairs and rules whose log Bayes factor exceeds their selection penalty."""
    config = context.config
    scorer = _CandidateScorer(fit, catalog)
    proposer = InteractionProposer(fit, catalog)
    seed_count = max(max_count, config.initial_terms_per_round)
    gain_margin = config.proposal_gain_margin
    fitted_rules = sorted((term for term in fit.terms if term.kind == "rule"), key=lambda term: -term.log_bayes_factor)
    rules = proposer.propose_refined_rules(
        seed_count, scorer.rule_penalties[2] / gain_margin, fitted_rules[:seed_count]
    )
    pairs = proposer.propose_pairs(config.proposals_per_term * seed_count, scorer.pair_penalty / gain_margin)
    selected_keys = {(term.kind, term.candidate_key) for term in fit.terms}
    queue = [
        _QueueEntry(-scorer.score_pair(pair).gain, "pair", pair)
        for pair in pairs
        if ("pair", pair) not in selected_keys
    ]
    queue += [
        _QueueEntry(scorer.rule_penalties[len(rule)] - gain_margin * gain, "rule", rule) for rule, gain in rules.items()
    ]
    queue = [entry for entry in queue if entry.negative_gain < 0 and (entry.kind, entry.key) not in selected_keys]
    heapq.heapify(queue)

    # Each candidate is scored on the residuals after the previously selected terms.
    selected_terms: list[PenalizedTerm] = []
    while queue and len(selected_terms) < max_count:
        entry = heapq.heappop(queue)
        candidate = scorer.score_pair(entry.key) if entry.kind == "pair" else scorer.score_rule(entry.key)
        if candidate.gain <= 0:
            continue
        if queue and candidate.gain < -queue[0].negative_gain:
            heapq.heappush(queue, entry._replace(negative_gain=-candidate.gain))
            continue
        if entry.kind == "pair":
            term = catalog.build_pair_term(entry.key)
            term = replace(term, prior_variance=candidate.prior_variance, selection_penalty=scorer.pair_penalty)
        else:
            candidate = scorer.simplify_rule(candidate)
            row_mask = candidate.grid_indices == len(candidate.newton_step) - 1
            if context.data.row_counts @ row_mask < context.min_support or ("rule", candidate.key) in selected_keys:
                continue
            selected_keys.add(("rule", candidate.key))
            term = catalog.build_rule_term(candidate.key, row_mask, candidate.prior_variance)
            term = replace(term, selection_penalty=scorer.rule_penalties[len(candidate.key)])
        scorer.apply_newton_step(candidate)
        selected_terms.append(term)
    return selected_terms


def select_marginal_rule(null_fit: GamFit, context: GamContext, catalog: SplitCatalog) -> list[PenalizedTerm]:
    """Return the unfitted rule that most reduces the loss of the intercept-only `null_fit`, if there is one."""
    config = context.config
    proposer = InteractionProposer(null_fit, catalog)
    rules = list(proposer.propose_refined_rules(config.proposals_per_term, min_gain=0, parent_terms=[]))
    if not rules:
        return []
    columns = catalog.evaluate_rules(pad_rules(rules), proposer.codes).astype(np.float32)
    hessian_sums = columns @ proposer.hessians.T
    centered_hessian_sums = hessian_sums * (1 - hessian_sums / proposer.hessians.sum(axis=1))
    gains = ((columns @ proposer.residuals.T) ** 2 / (centered_hessian_sums + proposer.ridge)).sum(axis=1) / 2
    penalties = math.log(len(catalog.coarse_splits)) * np.array(list(map(len, rules)))
    best_index = int((gains - penalties).argmax())
    (row_mask,) = catalog.evaluate_rules(pad_rules([rules[best_index]]), catalog.codes)
    if context.data.row_counts @ row_mask < context.min_support:
        return []
    term = catalog.build_rule_term(rules[best_index], row_mask, config.max_variance)
    return [replace(term, selection_penalty=float(penalties[best_index]))]


class _CandidateScorer:
    """Scores pairs and rules on all rows, using residuals of `fit` that are updated after each selection."""

    def __init__(self, fit: GamFit, catalog: SplitCatalog) -> None:
        self.fit = fit
        self.config = fit.config
        self.catalog = catalog
        self.residuals = fit.residuals.astype(float)
        self.hessians = fit.hessians.astype(float)
        self.pair_penalty = self._compute_selection_penalty("pair", len(catalog.feature_indices) ** 2 / 2)
        self.rule_penalties = {
            length: self._compute_selection_penalty("rule", len(catalog.coarse_splits) ** length)
            for length in _RULE_LENGTHS
        }
        self.prior_variances = np.array(self.config.interaction_variances)[:, None, None]
        self._design_cache: dict[tuple[TermKind, tuple[int, ...]], tuple[Integers, Floats, Floats]] = {}

    def score_pair(self, feature_indices: tuple[int, ...]) -> _ScoredCandidate:
        if ("pair", feature_indices) not in self._design_cache:
            term = self.catalog.build_pair_term(feature_indices)
            cell_hessians = sum_rows_by_index(term.grid_indices, self.hessians, term.cell_count)
            self._design_cache["pair", feature_indices] = term.grid_indices, term.basis, cell_hessians
        return self._score_columns("pair", feature_indices, feature_indices, self.pair_penalty)

    def score_rule(self, rule: RuleKey) -> _ScoredCandidate:
        if ("rule", rule) not in self._design_cache:
            grid_indices = self._compute_cell_indices(rule)
            cell_hessians = sum_rows_by_index(grid_indices, self.hessians, 2 ** len(rule))
            basis = _project_out_main_effects(cell_hessians.sum(axis=1), len(rule), 1 / self.config.initial_variance)
            self._design_cache["rule", rule] = grid_indices, basis, cell_hessians
        return self._score_columns("rule", rule, self.catalog.get_rule_features(rule), self.rule_penalties[len(rule)])

    def simplify_rule(self, candidate: _ScoredCandidate) -> _ScoredCandidate:
        """Return `candidate` without a third condition that does not increase the gain.

        For a two-condition rule, also select which conditions to negate.
        """
        if len(candidate.key) == 3:
            alternatives = map(self.score_rule, combinations(candidate.key, 2))
            candidate = max(candidate, *alternatives, key=lambda alternative: alternative.gain)
        if len(candidate.key) == 2:
            targets = self.fit.targets[:, np.abs(candidate.newton_step[-1]).argmax()]
            candidate = self.score_rule(_select_negations(candidate.key, candidate.grid_indices, targets))
        return candidate

    def apply_newton_step(self, candidate: _ScoredCandidate) -> None:
        self.residuals -= self.hessians * candidate.newton_step.take(candidate.grid_indices, axis=0)

    def _score_columns(
        self, kind: TermKind, key: tuple[int, ...], feature_indices: tuple[int, ...], selection_penalty: float
    ) -> _ScoredCandidate:
        """Return the candidate with the prior variance that maximizes its evidence."""
        grid_indices, basis, cell_hessians = self._design_cache[kind, key]
        design_effect = self.catalog.average_design_effects(feature_indices)
        residual_sums = basis.T @ sum_rows_by_index(grid_indices, self.residuals, len(basis)) / design_effect
        hessian_sums = (basis**2).T @ cell_hessians / design_effect
        column_log_bayes_factors = compute_log_bayes_factors(residual_sums, hessian_sums, self.prior_variances)
        log_bayes_factors = column_log_bayes_factors.sum(axis=(1, 2))
        prior_variance = self.prior_variances.item(log_bayes_factors.argmax())
        gain = float(log_bayes_factors.max()) - selection_penalty
        if kind == "pair" or len(key) > 2:
            gain *= self.config.complexity_discount
        return _ScoredCandidate(
            gain, key, prior_variance, grid_indices, basis @ (residual_sums / (hessian_sums + 1 / prior_variance))
        )

    def _compute_cell_indices(self, rule: RuleKey) -> Integers:
        """Return each row's truth values as the bits of an integer, with the first condition highest."""
        condition_masks = self.catalog.evaluate_conditions(list(rule), self.catalog.codes)
        cell_indices, *remaining_condition_bits = condition_masks.view(np.uint8)
        for condition_bits in remaining_condition_bits:
            cell_indices = cell_indices + cell_indices + condition_bits
        return np.asarray(cell_indices)

    def _compute_selection_penalty(self, kind: TermKind, candidate_count: float) -> float:
        # Each selected term raises the prior probability of further terms of its kind.
        selected_count = sum(term.kind == kind for term in self.fit.terms)
        multiplicity_penalty = math.log(max(1, candidate_count / (1 + selected_count)))
        return max(multiplicity_penalty, self.config.min_interaction_gain * self.fit.loss)


def _select_negations(rule: RuleKey, cell_indices: Integers, targets: Reals) -> RuleKey:
    """Return the two-condition `rule`, with conditions negated to minimize the magnitude of its main effects."""
    event_counts = np.bincount(cell_indices, targets, 4)
    # These are empirical logits (Haldane, 1956), which are finite for an empty cell.
    log_odds = np.log((event_counts + 0.5) / (np.bincount(cell_indices, None, 4) - event_counts + 0.5))
    quadrant_indices = np.arange(4)
    opposite_log_odds = log_odds[quadrant_indices ^ 3]
    first_main_effects = abs(log_odds[quadrant_indices ^ 1] - opposite_log_odds)
    second_main_effects = abs(log_odds[quadrant_indices ^ 2] - opposite_log_odds)
    main_effects = first_main_effects + second_main_effects
    first_negation_bit, second_negation_bit = divmod(int(main_effects[::-1].argmin()), 2)
    return rule[0] ^ first_negation_bit, rule[1] ^ second_negation_bit


def _project_out_main_effects(cell_hessians: Floats, condition_count: int, ridge: float) -> Floats:
    """Return the residual of a ridge regression of a rule's indicator on its conditions.

    The result is a column with an entry for each combination of the conditions' truth values. `cell_hessians` has
    the regression weight of each combination.
    """
    design_matrix = _MAIN_EFFECT_DESIGNS[condition_count]
    ridge_matrix = np.diag([1e-6, *[ridge] * condition_count])
    gram_matrix = design_matrix.T @ (design_matrix * cell_hessians[:, None]) + ridge_matrix
    coefficients = np.linalg.solve(gram_matrix, design_matrix[-1] * cell_hessians[-1])
    residual_column: Floats = -(design_matrix @ coefficients)[:, None]
    residual_column[-1] += 1
    return residual_column
