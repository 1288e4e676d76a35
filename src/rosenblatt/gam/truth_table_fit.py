"""Fitting a truth table exactly, by reweighted L1 minimization (Candès, Wakin and Boyd, 2008).

Each round solves a linear program over the coefficients β of conjunctions:

    minimize Σⱼ costⱼ × |βⱼ| / (|previous βⱼ| + 0.5),    subject to a margin of at least 1 on every row
"""

import math
from collections.abc import Iterator, Sequence
from copy import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rosenblatt.core.arrays import Floats, Integers, Mask, find_first_occurrences
from rosenblatt.gam.additive_model import TrainingData
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.terms import PenalizedTerm

_MAX_FEATURE_COUNT = 8
_MAX_CONSTRAINT_COUNT = 512  # input patterns × classes, which sets the time of the linear program
_MAX_COEFFICIENT = 64  # for a margin of 1
_REWEIGHTING_ROUND_COUNT = 3
_EXACT_FIT_LOSS = 1e-4  # Compression takes its tolerances from the loss, so it keeps every term.

type _Conjunction = tuple[tuple[int, bool], ...]  # literals: a bit index, and its required value


class _InputPatterns(NamedTuple):
    true_bins: dict[int, int]  # by feature index, the bin in which its bit is set
    bits: Mask  # (n_features, n_patterns)
    row_indices: Integers  # one representative row for each input pattern


def is_truth_table(data: TrainingData) -> bool:
    """Return whether `data` covers most input patterns of a few binary features, with no conflicting labels."""
    value_ranks = [np.unique(values, return_inverse=True)[1] for values in data.batch.columns]
    return _find_input_patterns(data, value_ranks) is not None


def fit_truth_table(null_fit: GamFit, context: GamContext) -> GamFit | None:
    """Return a fit with no training errors, or None unless the rows are a truth table within the rule limit.

    The per-row arrays of the result are those of `null_fit`.
    """
    data = context.data
    if (
        not context.config.enable_truth_table_fit
        or (input_patterns := _find_input_patterns(data, context.bin_indices)) is None
    ):
        return None
    for conjunctions in _iter_conjunction_sets(len(input_patterns.true_bins)):
        design_matrix = np.ones((len(input_patterns.row_indices), len(conjunctions)), bool)
        for column_index, conjunction in enumerate(conjunctions):
            for bit_index, required_value in conjunction:
                design_matrix[:, column_index] &= input_patterns.bits[bit_index] == required_value
        costs = np.array([_compute_conjunction_cost(conjunction) for conjunction in conjunctions])
        coefficients = _minimize_l1_norm(
            design_matrix, costs, data.class_indices[input_patterns.row_indices], data.n_classes
        )
        if coefficients is not None:
            break
    else:
        return None

    coefficients *= math.log(len(data.class_indices) + 1)  # n correct rows give odds of about n to 1.
    terms = [
        _build_conjunction_term(conjunction, term_coefficients, input_patterns, context)
        for conjunction, term_coefficients in zip(conjunctions[1:], coefficients[1:], strict=True)
        if np.abs(term_coefficients).max() > 1e-6
    ]
    if sum(term.is_interaction for term in terms) > context.constraints.max_interaction_count:
        return None
    return replace(null_fit, intercept=coefficients[0], terms=terms, loss=_EXACT_FIT_LOSS)


def _find_input_patterns(data: TrainingData, bin_indices: Sequence[Integers]) -> _InputPatterns | None:
    """Return the distinct input patterns of `bin_indices` if `data` is a truth table, or else None."""
    if data.batch.sparse_matrices or len(bin_indices) > 2 * _MAX_FEATURE_COUNT:  # One-hot encoding doubles the count.
        return None
    feature_indices_by_pattern: dict[bytes, int] = {}  # omits features that equal or negate an earlier feature
    for feature_index, row_bins in enumerate(bin_indices):
        value_count = np.count_nonzero(np.bincount(row_bins))
        if value_count > 2:
            return None
        if value_count == 2:
            feature_indices_by_pattern.setdefault((row_bins != row_bins[0]).tobytes(), feature_index)
    true_bins = {index: int(bin_indices[index].max()) for index in feature_indices_by_pattern.values()}
    if not 0 < len(true_bins) <= _MAX_FEATURE_COUNT:
        return None
    bits = np.array([bin_indices[index] == true_bin for index, true_bin in true_bins.items()])
    pattern_ids = 2 ** np.arange(len(true_bins)) @ bits
    row_indices = np.unique(pattern_ids, return_index=True)[1]
    is_consistent = (data.class_indices == data.class_indices[find_first_occurrences(pattern_ids)]).all()
    if not is_consistent or not 2 ** len(true_bins) / 2 < len(row_indices) <= _MAX_CONSTRAINT_COUNT / data.n_classes:
        return None
    return _InputPatterns(true_bins, bits[:, row_indices], row_indices)


def _iter_conjunction_sets(bit_count: int) -> Iterator[list[_Conjunction]]:
    """Yield increasingly expressive sets of conjunctions, each starting with the empty conjunction (intercept)."""
    conjunctions: list[_Conjunction] = [(), *(((bit_index, True),) for bit_index in range(bit_count))]
    yield conjunctions
    literals = [[(bit_index, True), (bit_index, False)] for bit_index in range(bit_count)]
    short_conjunctions = [
        rule for length in (2, 3) for subset in combinations(literals, length) for rule in product(*subset)
    ]
    yield [*conjunctions, *short_conjunctions]
    if bit_count > 3:  # Some functions, such as the parity of four bits, need minterms.
        yield [*conjunctions, *short_conjunctions, *product(*literals)]


def _compute_conjunction_cost(conjunction: _Conjunction) -> float:
    """Return the L1 weight of `conjunction`, which increases with its length and then its negation count."""
    if len(conjunction) < 2:
        return 1e-4
    negation_count = sum(not required_value for _, required_value in conjunction)
    return len(conjunction) + math.sqrt(negation_count) / 100 + 1e-4


def _build_conjunction_term(
    conjunction: _Conjunction, coefficients: Floats, input_patterns: _InputPatterns, context: GamContext
) -> PenalizedTerm:
    bit_feature_indices = list(input_patterns.true_bins)
    feature_indices = tuple(bit_feature_indices[bit_index] for bit_index, _ in conjunction)
    bin_masks = tuple(
        (np.arange(context.bins[index].bin_count) == input_patterns.true_bins[index]) == required_value
        for index, (_, required_value) in zip(feature_indices, conjunction, strict=True)
    )
    term = PenalizedTerm("rule", feature_indices, bin_masks, coefficients=coefficients[None])
    if term.is_interaction:
        return term
    basis = bin_masks[0].astype(float)[:, None]
    return replace(term, kind="levels", grid_indices=context.bin_indices[feature_indices[0]], basis=basis)


def _minimize_l1_norm(design_matrix: Mask, costs: Floats, class_indices: Integers, n_classes: int) -> Floats | None:
    """Return sparse coefficients, of shape (n_columns, n_outputs), that give every row a margin of 1, or None."""
    from scipy.optimize import linprog

    # There is a constraint for each row and incorrect class. Class 0 has no coefficients.
    row_indices, incorrect_classes = np.nonzero(class_indices[:, None] != np.arange(n_classes))
    signs = (np.eye(n_classes)[class_indices[row_indices]] - np.eye(n_classes)[incorrect_classes])[:, 1:]
    constraint_rows = sparse.csr_array(design_matrix[row_indices], dtype=float)
    margins = sparse.hstack([constraint_rows.multiply(class_signs[:, None]) for class_signs in signs.T])
    # The variables are the positive and the negative parts of the coefficients.
    constraint_matrix = sparse.hstack([-margins, margins])
    magnitudes = np.ones(len(costs))
    for _ in range(_REWEIGHTING_ROUND_COUNT):
        objective = np.tile(costs / (magnitudes + 0.5), 2 * (n_classes - 1))
        result = linprog(objective, constraint_matrix, -np.ones(len(row_indices)), bounds=(0, _MAX_COEFFICIENT))
        if not result.success:
            return None
        magnitudes = result.x.reshape(-1, len(costs)).sum(axis=0)
    positive_parts, negative_parts = result.x.reshape(2, n_classes - 1, -1)
    coefficients: Floats = (positive_parts - negative_parts).T
    if n_classes > 2:
        coefficients = np.pad(coefficients, ((0, 0), (1, 0)))
        coefficients -= coefficients.mean(axis=1, keepdims=True)
    return coefficients
