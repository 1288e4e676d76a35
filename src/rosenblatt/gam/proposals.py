"""Proposing pairs and rules by Rao's score test, on an importance sample of the rows.

As in FAST (Lou et al., 2013), each pair of coarse splits is tested for an interaction in its four quadrants.
With the sums G of residuals and H of Hessians in each quadrant, and v = 1 / (H + λ),

    gain = (Σ ±Gv)² / 2Σv

A rule starts from two such splits, and is grown by the split gain of a boosted tree:

    gain = (G_true² / (H_true + λ) + G_false² / (H_false + λ) − G² / (H + λ)) / 2
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rosenblatt.core.arrays import Floats, Integers, Mask, Reals
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.splits import ALWAYS_TRUE, MAX_RULE_LENGTH, RuleKey, SplitCatalog, list_rule_keys, pad_rules
from rosenblatt.gam.terms import PenalizedTerm

type _ParentRule = tuple[int, int, int]  # an output index, and two conditions to extend for that output


class _Rules(NamedTuple):
    """A batch of rules, each with its conditions in the order in which they were added."""

    conditions: Integers  # (n_rules, n_conditions)
    output_indices: Integers  # the output for which each rule was proposed
    gains: Floats

    def select_rules(self, indices: Integers | Mask) -> _Rules:
        return _Rules(self.conditions[indices], self.output_indices[indices], self.gains[indices])

    def get_gains_by_key(self) -> dict[RuleKey, float]:
        return dict(zip(list_rule_keys(self.conditions), self.gains.tolist(), strict=True))

    def select_top_rules(self, max_count: int, min_gain: float) -> _Rules:
        indices = np.argsort(-self.gains, kind="stable")[:max_count]
        return self.select_rules(indices[self.gains[indices] > min_gain])


class InteractionProposer:
    """Proposes interactions for the residuals of one fit."""

    def __init__(self, fit: GamFit, catalog: SplitCatalog) -> None:
        self.fit = fit
        self.config = fit.config
        self.catalog = catalog
        self.ridge = 1 / fit.config.initial_variance
        importances = (np.abs(fit.residuals) + fit.hessians) @ np.ones(fit.output_count, np.float32)
        row_indices, weights = _sample_rows(importances, self.config.min_sample_row_count)
        self.codes = catalog.codes.take(row_indices, axis=1)
        # The residuals and Hessians have shape (n_outputs, n_sampled_rows).
        self.residuals = np.ascontiguousarray(fit.residuals[row_indices].T * weights)
        self.hessians = np.ascontiguousarray(fit.hessians[row_indices].T * weights)
        self._coarse_positions = catalog.split_positions[catalog.coarse_splits]
        self._quadrant_gains = self._compute_quadrant_gains()

    def propose_pairs(self, max_count: int, min_gain: float) -> list[tuple[int, ...]]:
        """Return the top `max_count` pairs of feature indices whose largest quadrant gain exceeds `min_gain`.

        `min_gain` is increased by a multiple-testing correction for each pair's number of split combinations.
        """
        feature_indices = self.catalog.feature_indices
        split_counts = np.bincount(self._coarse_positions)
        offsets = split_counts.cumsum() - split_counts
        gains = self._quadrant_gains.sum(axis=0)
        gain_sums = np.add.reduceat(np.add.reduceat(gains, offsets, 0), offsets, 1)
        max_gains = np.maximum.reduceat(np.maximum.reduceat(gains, offsets, 0), offsets, 1)
        # Without an interaction, a gain has a mean of about 1/2 for each output.
        test_counts = np.outer(split_counts, split_counts)
        standardized_sums = (gain_sums - test_counts * self.fit.output_count / 2) / np.sqrt(test_counts)
        gain_thresholds = min_gain + np.log(test_counts) / self.config.proposal_gain_margin
        first_positions, second_positions = np.nonzero(np.triu(max_gains > gain_thresholds, 1))
        best_indices = np.argsort(-standardized_sums[first_positions, second_positions], kind="stable")[:max_count]
        return [
            (feature_indices[first_positions[index]], feature_indices[second_positions[index]])
            for index in best_indices
        ]

    def propose_refined_rules(
        self, seed_count: int, min_gain: float, parent_terms: Sequence[PenalizedTerm]
    ) -> dict[RuleKey, float]:
        """Return the approximate gain by rule key, for rules above `min_gain` with each condition re-optimized."""
        seed_rules = self._find_seed_rules(seed_count, min_gain)
        # A split gain omits the part of an interaction that the main effects have absorbed.
        max_seed_gain = float(seed_rules.gains.max(initial=0))
        seed_rules = self._refine_rules(self._refine_rules(seed_rules))
        gains = dict.fromkeys(list_rule_keys(seed_rules.conditions), max_seed_gain)

        # The best rule may negate a condition of its refined seed, so both forms of each are extended.
        single_conditions = [
            (output_index, ALWAYS_TRUE, condition ^ is_negated)
            for output_index, (_, *conditions) in zip(
                seed_rules.output_indices.tolist(), seed_rules.conditions.tolist(), strict=True
            )
            for condition, is_negated in product(conditions, (0, 1))
        ]
        rules = self._extend_parents([*_list_parent_rules(seed_rules, parent_terms), *single_conditions])
        for remaining_count in reversed(range(MAX_RULE_LENGTH)):
            rules = rules.select_top_rules(self.config.proposals_per_term * seed_count, min_gain)
            gains |= rules.get_gains_by_key()
            if remaining_count:
                rules = self._refine_rules(rules)
        return gains

    def propose_weak_rules(self, seed_count: int, parent_terms: Sequence[PenalizedTerm]) -> dict[RuleKey, float]:
        """Return the approximate gain by rule key, for boosting candidates grown from seeds and `parent_terms`."""
        seed_rules = self._find_seed_rules(seed_count, min_gain=0)
        extended_rules = self._extend_parents(_list_parent_rules(seed_rules, parent_terms))
        top_rules = extended_rules.select_top_rules(self.config.proposals_per_term * seed_count, min_gain=0)
        refined_rules = self._refine_rules(top_rules)
        return seed_rules.get_gains_by_key() | extended_rules.get_gains_by_key() | refined_rules.get_gains_by_key()

    def _compute_quadrant_gains(self) -> Reals:
        """Return the interaction gain of each pair of coarse splits, of shape (n_outputs, n_splits, n_splits)."""
        gains = []
        for codes, residuals, hessians in self._iter_outputs():
            indicators = self.catalog.evaluate_conditions(2 * self.catalog.coarse_splits, codes).astype(np.float32)
            joint_residual_sums = (indicators * residuals) @ indicators.T
            indicators *= np.sqrt(hessians)
            joint_hessian_sums = indicators @ indicators.T
            residual_sums = _split_into_quadrants(joint_residual_sums, residuals.sum())
            variances = 1 / (np.abs(_split_into_quadrants(joint_hessian_sums, hessians.sum())) + self.ridge)
            both_true, only_first_true, only_second_true, neither_true = residual_sums * variances
            interaction_contrasts = both_true - only_first_true - only_second_true + neither_true
            gains.append(interaction_contrasts**2 / (2 * variances.sum(axis=0)))
        return np.where(self._coarse_positions[:, None] == self._coarse_positions, np.float32(0), gains)

    def _find_seed_rules(self, max_count: int, min_gain: float) -> _Rules:
        """Return up to `max_count` two-condition rules, pairing each coarse split with its highest-gain split.

        Each gain exceeds `min_gain`. Rules that repeat a pair of features are ranked lower.
        """
        paired_split_indices = self._quadrant_gains.argmax(axis=2)
        output_indices, split_indices = np.indices(paired_split_indices.shape).reshape(2, -1)
        first_splits = np.minimum(split_indices, paired_split_indices.ravel())
        second_splits = np.maximum(split_indices, paired_split_indices.ravel())
        gains = self._quadrant_gains[output_indices, first_splits, second_splits]
        positions = self._coarse_positions.tolist()
        seed_rules = {}
        seed_counts_by_pair: dict[tuple[int, int, int], int] = {}
        gain_order = np.argsort(-gains, kind="stable")
        for index in gain_order[gains[gain_order] > min_gain].tolist():
            seed_key = output_indices.item(index), first_splits.item(index), second_splits.item(index)
            if seed_key not in seed_rules:
                feature_pair_key = seed_key[0], positions[seed_key[1]], positions[seed_key[2]]
                seed_counts_by_pair[feature_pair_key] = seed_counts_by_pair.get(feature_pair_key, 0) + 1
                seed_rules[seed_key] = seed_counts_by_pair[feature_pair_key] / gains.item(index), index
        indices = np.array([index for _, index in sorted(seed_rules.values())[:max_count]], int)
        conditions = 2 * self.catalog.coarse_splits
        rules = np.column_stack(
            [np.full(len(indices), ALWAYS_TRUE), conditions[first_splits[indices]], conditions[second_splits[indices]]]
        )
        return _Rules(rules, output_indices[indices], gains[indices])

    def _refine_rules(self, rules: _Rules) -> _Rules:
        """Replace the earliest added condition of each of `rules` with the highest-gain condition."""
        parent_rules = rules.conditions[:, 1:].copy()
        parent_rules[rules.conditions[:, 0] == ALWAYS_TRUE, 0] = ALWAYS_TRUE
        return self._extend_rules(parent_rules, rules.output_indices)

    def _extend_parents(self, parent_rules: Sequence[_ParentRule]) -> _Rules:
        distinct_parents = np.array(list(dict.fromkeys(parent_rules)), int).reshape(-1, 3)
        return self._extend_rules(distinct_parents[:, 1:], distinct_parents[:, 0])

    def _extend_rules(self, parent_rules: Integers, output_indices: Integers) -> _Rules:
        """Extend each of `parent_rules`, of shape (n_rules, 2), with the highest-gain split on another feature."""
        if not len(parent_rules):
            return _Rules(pad_rules([]), output_indices, np.empty(0))
        catalog = self.catalog
        row_masks = np.ascontiguousarray(catalog.evaluate_rules(parent_rules, self.codes).T)
        true_branch_residual_sums, parent_residual_sums = self._sum_by_split(row_masks, self.residuals, output_indices)
        true_branch_hessian_sums, parent_hessian_sums = self._sum_by_split(row_masks, self.hessians, output_indices)
        ridge = self.ridge
        true_branch_gains = true_branch_residual_sums**2 / (np.abs(true_branch_hessian_sums) + ridge)
        false_branch_residual_sums = parent_residual_sums - true_branch_residual_sums
        false_branch_hessian_sums = parent_hessian_sums - true_branch_hessian_sums
        false_branch_gains = false_branch_residual_sums**2 / (np.abs(false_branch_hessian_sums) + ridge)
        gains = (true_branch_gains + false_branch_gains - parent_residual_sums**2 / (parent_hessian_sums + ridge)) / 2
        for positions in catalog.condition_positions[parent_rules].T:
            gains *= catalog.split_positions[:, None] != positions

        split_indices = gains.argmax(axis=0)
        argmax_indices = split_indices, np.arange(len(parent_rules))
        conditions = 2 * split_indices + (false_branch_gains[argmax_indices] > true_branch_gains[argmax_indices])
        extended_rules = _Rules(np.column_stack([parent_rules, conditions]), output_indices, gains[argmax_indices])
        return extended_rules.select_rules(extended_rules.gains > 0)

    def _sum_by_split(self, row_masks: Mask, values: Reals, output_indices: Integers) -> tuple[Reals, Reals]:
        """Return the sums of `values` over each parent rule's rows: per split's true branch, and in total.

        `row_masks` has shape (n_rows, n_rules), and `output_indices` selects each rule's output in `values`.
        """
        catalog = self.catalog
        row_values = values.T if len(values) == 1 else values[output_indices].T
        histograms = self._histogram_matrix @ (row_masks * row_values)
        totals = histograms[-1]
        nonmodal_sums = np.add.reduceat(histograms[:-1], catalog.code_offsets[:-1])
        histograms[catalog.code_offsets[:-1] + catalog.modal_codes] = totals - nonmodal_sums
        cumulative_sums = np.zeros_like(histograms)
        histograms[:-1].cumsum(axis=0, out=cumulative_sums[1:])
        return cumulative_sums[catalog.histogram_stop_indices] - cumulative_sums[
            catalog.histogram_start_indices
        ], totals

    @cached_property
    def _histogram_matrix(self) -> Any:
        """A matrix with a column for each sampled row, a row for each code of each feature, and a row of ones.

        Each feature's modal code is omitted, since its sum follows from the total. This speeds up sparse features.
        """
        catalog = self.catalog
        codes = np.vstack([self.codes, np.zeros(self.codes.shape[1], np.uint16)]).T.copy()
        is_stored = codes != np.append(catalog.modal_codes, 1).astype(np.uint16)
        indices = (codes + catalog.code_offsets.astype(np.int32))[is_stored]
        column_offsets = np.append(0, np.count_nonzero(is_stored, axis=1).cumsum()).astype(np.int32)
        shape = catalog.code_offsets[-1] + 1, len(codes)
        return sparse.csc_array((np.ones(len(indices), np.float32), indices, column_offsets), shape)

    def _iter_outputs(self) -> Iterator[tuple[Integers, Reals, Reals]]:
        """Yield each output's bin codes, residuals and Hessians, subsampled per output if there are several."""
        output_count = len(self.residuals)
        for residuals, hessians in zip(self.residuals, self.hessians, strict=True):
            if output_count == 1:
                yield self.codes, residuals, hessians
            else:
                sample_size = self.config.min_sample_row_count / math.sqrt(output_count)
                row_indices, weights = _sample_rows(np.abs(residuals) + hessians, sample_size)
                yield (
                    self.codes.take(row_indices, axis=1),
                    residuals[row_indices] * weights,
                    hessians[row_indices] * weights,
                )


def _list_parent_rules(seed_rules: _Rules, terms: Sequence[PenalizedTerm]) -> list[_ParentRule]:
    """Return the four quadrants of each of `seed_rules`, and each rule in `terms` with one condition removed."""
    parent_rules: list[_ParentRule] = []
    for output_index, (_, first_condition, second_condition) in zip(
        seed_rules.output_indices.tolist(), seed_rules.conditions.tolist(), strict=True
    ):
        parent_rules += product(
            [output_index], (first_condition, first_condition ^ 1), (second_condition, second_condition ^ 1)
        )
    for term in terms:
        output_index = int(np.abs(term.coefficients).argmax())
        conditions = (ALWAYS_TRUE, *term.candidate_key)[-MAX_RULE_LENGTH:]
        parent_rules += [
            (output_index, first_condition, second_condition)
            for first_condition, second_condition in combinations(conditions, 2)
        ]
    return parent_rules


def _sample_rows(importances: Reals, sample_size: float) -> tuple[Integers, Reals]:
    """Return a systematic sample with probabilities proportional to `importances`, and its inverse weights.

    The size is limited to twice the row count, so that rows of low importance are subsampled at any table size.
    """
    probability_scale = min(sample_size, 2 * len(importances)) / (importances.sum() + 1e-30)
    probabilities = np.minimum(1, importances * np.float32(probability_scale))
    row_indices = np.flatnonzero(np.diff(np.floor(probabilities.cumsum(dtype=np.float64) + 0.5), prepend=0))
    return row_indices, 1 / probabilities[row_indices]


def _split_into_quadrants(joint_sums: Reals, total: Any) -> Reals:
    """Return the four quadrant sums of each pair of splits, from `joint_sums` and `total`.

    The order is: both splits true, only the first true, only the second true, and neither true.
    """
    split_sums = joint_sums.diagonal()
    only_first_true = split_sums[:, None] - joint_sums
    return np.array([joint_sums, only_first_true, only_first_true.T, (total - split_sums) - only_first_true])
