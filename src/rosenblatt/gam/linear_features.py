"""Conversion between an additive model and a linear model on indicator and numeric columns.

The columns of the design matrix are, in order: for each feature, its clipped value if it has a slope,
and the cells of its main effect; the tokens of each text; the cells of each pair; the conditions of
each rule; and the rules. A main effect's first cell has no column if the feature has a slope.
A cell is one entry of a term's coefficient grid, and its column indicates the rows that map to it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Matrix, sum_by_index
from rosenblatt.core.classifiers import LinearModel
from rosenblatt.gam.additive_model import (
    AdditiveModel,
    BinnedTerm,
    FeatureBatch,
    SparseLinearTerm,
    build_sparse_linear_term,
)
from rosenblatt.gam.bins import MIN_RARE_LEVEL_FRACTION, FeatureBins

# By default a design matrix is dense if column count <= columns per term × term count + extra columns.
_MAX_DENSE_COLUMNS_PER_TERM = 3
_MAX_EXTRA_DENSE_COLUMNS = 20


class FeatureSpan(NamedTuple):
    """The consecutive columns of the design matrix that belong to one term."""

    term: BinnedTerm | SparseLinearTerm | int  # or the feature index of a slope
    coefficient_indices: Integers  # among the term's flattened cells or tokens
    feature_indices: tuple[int, ...]  # Texts are numbered after the features.


def iter_feature_spans(model: AdditiveModel) -> Iterator[FeatureSpan]:
    """Yield the span of every term except rules, in column order."""
    for feature_index in range(len(model.bins)):
        has_slope = feature_index in model.slopes
        if has_slope:
            yield FeatureSpan(feature_index, np.zeros(1, int), (feature_index,))
        if term := model.main_effects.get(feature_index):
            first_cell_index = 1 if has_slope else 0
            yield FeatureSpan(term, np.arange(first_cell_index, len(term.row_counts) - 1), (feature_index,))
    for feature_index, sparse_term in enumerate(model.sparse_terms, len(model.bins)):
        yield FeatureSpan(sparse_term, np.arange(len(sparse_term.coefficients)), (feature_index,))
    for term in model.interactions:
        if not term.is_rule:
            cell_indices = np.arange(term.row_counts.size).reshape(term.row_counts.shape)
            yield FeatureSpan(term, cell_indices[term.seen_value_slices].ravel(), term.feature_indices)


def compute_feature_statistics(model: AdditiveModel) -> Floats:
    """Return the mean, standard deviation and training row count of every column, of shape (3, n_columns)."""
    statistics = [np.empty((3, 0))]
    for term, coefficient_indices, _ in iter_feature_spans(model):
        if isinstance(term, SparseLinearTerm):
            statistics.append(np.array([term.means, term.standard_deviations, term.row_counts]))
        elif isinstance(term, BinnedTerm):
            statistics.append(_compute_indicator_statistics(term.row_counts.ravel()[coefficient_indices], term))
        else:
            bins = model.bins[term]
            row_count = bins.row_counts[: bins.interval_count].sum()
            statistics.append(np.array([[bins.mean], [bins.standard_deviation], [row_count]]))
    for rule in model.rules:
        condition_counts = [rule.row_counts.take(1, axis).sum() for axis in range(len(rule.feature_indices))]
        statistics.append(_compute_indicator_statistics(np.array(condition_counts), rule))
    for rule in model.rules:
        conjunction_count = rule.row_counts[(1,) * len(rule.feature_indices)]
        statistics.append(_compute_indicator_statistics(np.array([conjunction_count]), rule))
    return np.hstack(statistics)


def _compute_indicator_statistics(row_counts: Floats, term: BinnedTerm) -> Floats:
    means = row_counts / (term.row_counts.sum() or 1)
    return np.array([means, np.sqrt(means * (1 - means).clip(0)), row_counts])


def build_design_matrix(model: AdditiveModel, batch: FeatureBatch, is_sparse: bool | None = None) -> Matrix:
    """Return the design matrix of `batch` for a `model` without rules.

    If `is_sparse` is None, the matrix is sparse when `model` has text terms or many columns per term.
    """
    bin_indices = model.assign_bins(batch)
    sparse_matrices = iter(batch.sparse_matrices)
    all_row_indices = np.arange(batch.row_count)
    coo_triplets: list[tuple[Any, Any, Any]] = []  # for each term, the rows, columns and values of its entries
    column_count = 0
    for term, coefficient_indices, _ in iter_feature_spans(model):
        if isinstance(term, SparseLinearTerm):
            matrix = next(sparse_matrices).tocoo()
            coo_triplets.append((matrix.row, matrix.col + column_count, matrix.data))
        elif isinstance(term, BinnedTerm):
            cell_to_column = np.full(term.row_counts.size, -1)
            cell_to_column[coefficient_indices] = column_count + np.arange(len(coefficient_indices))
            columns = cell_to_column[term.compute_grid_indices(bin_indices)]
            has_column = columns >= 0
            coo_triplets.append(
                (all_row_indices[has_column], columns[has_column], np.ones(np.count_nonzero(has_column)))
            )
        else:
            clipped_values = model.bins[term].clip_values(batch.columns[term], bin_indices[term])
            coo_triplets.append((all_row_indices, np.full_like(all_row_indices, column_count), clipped_values))
        column_count += len(coefficient_indices)

    if is_sparse is None:
        is_wide = column_count > _MAX_DENSE_COLUMNS_PER_TERM * len(coo_triplets) + _MAX_EXTRA_DENSE_COLUMNS
        is_sparse = column_count > 0 and (bool(model.sparse_terms) or is_wide)
    if not is_sparse:
        X = np.zeros((batch.row_count, column_count))
        for row_indices, column_indices, values in coo_triplets:
            X[row_indices, column_indices] = values
        return X
    from scipy.sparse import csr_array

    row_indices, column_indices, values = map(np.concatenate, zip(([], [], []), *coo_triplets, strict=True))
    coordinates = row_indices.astype(np.int32), column_indices.astype(np.int32)
    return csr_array((values, coordinates), (batch.row_count, column_count))


def to_linear_model(model: AdditiveModel) -> LinearModel:
    """Return the linear model that gives the scores of `model` on its design matrix, for values seen in training."""
    model = model.convert_to_log_odds()
    bias = model.intercept.copy()
    weights = [np.empty((0, len(model.intercept)))]
    for term, coefficient_indices, feature_indices in iter_feature_spans(model):
        if isinstance(term, SparseLinearTerm):
            weights.append(term.coefficients)
        elif not isinstance(term, BinnedTerm):
            weights.append(model.slopes[term][None])
            bias -= model.slopes[term] * model.bins[term].mean
        elif len(feature_indices) > 1:
            weights.append(term.flat_coefficients[coefficient_indices])
        else:
            reference_multiplier = 1 if feature_indices[0] in model.slopes else 0
            reference_coefficients = reference_multiplier * term.coefficients[0]
            weights.append(term.coefficients[coefficient_indices] - reference_coefficients)
            bias += reference_coefficients
    rule_coefficients = [rule.extract_rule_coefficients() for rule in model.rules]
    weights += [condition_coefficients for _, condition_coefficients, _ in rule_coefficients]
    weights += [conjunction_coefficients[None] for conjunction_coefficients, _, _ in rule_coefficients]
    return LinearModel(np.vstack(weights).T, bias + sum(constant for _, _, constant in rule_coefficients))


def initialize_additive_model(bins: Sequence[FeatureBins], batch: FeatureBatch, output_count: int) -> AdditiveModel:
    """Return a model of zeros: a slope per numeric feature, and a coefficient per level, special or missing value."""
    slopes = {}
    main_effects = []
    for feature_index, feature_bins in enumerate(bins):
        bin_row_counts = feature_bins.row_counts
        interval_count = feature_bins.interval_count
        has_coefficient = (bin_row_counts > 0) & (np.arange(feature_bins.bin_count) >= interval_count)
        if interval_count:
            slopes[feature_index] = np.zeros(output_count)
            has_coefficient[:-1] &= bool(feature_bins.standard_deviation)  # A constant is stored as a special value.
        elif feature_bins.has_pooled_levels and bin_row_counts[-1] < MIN_RARE_LEVEL_FRACTION * bin_row_counts.sum():
            has_coefficient[-1] = False
        if not has_coefficient.any():
            continue
        first_cell_index = 1 if interval_count else 0  # A numeric feature's intervals are all in cell 0.
        unseen_cell_index = first_cell_index + int(has_coefficient.sum())
        bin_to_grid = np.where(has_coefficient, first_cell_index + has_coefficient.cumsum() - 1, unseen_cell_index)
        if interval_count:
            bin_to_grid[: interval_count if feature_bins.standard_deviation else -1] = 0
        coefficients = np.zeros((unseen_cell_index + 1, output_count))
        row_counts = sum_by_index(bin_to_grid, bin_row_counts, unseen_cell_index + 1)
        main_effects.append(BinnedTerm((feature_index,), (bin_to_grid,), coefficients, row_counts))
    sparse_terms = tuple(
        build_sparse_linear_term(matrix, np.zeros((matrix.shape[1], output_count))) for matrix in batch.sparse_matrices
    )
    return AdditiveModel(tuple(bins), np.zeros(output_count), slopes, tuple(main_effects), sparse_terms)


def assign_linear_coefficients(model: AdditiveModel, linear_model: LinearModel) -> AdditiveModel:
    """Return `model`, which has no interactions, with the weights of `linear_model` as its coefficients."""
    intercept = linear_model.bias.astype(float)
    slopes = {}
    main_effects = []
    sparse_terms = []
    offset = 0
    for term, coefficient_indices, _ in iter_feature_spans(model):
        weights: Floats = linear_model.weights[:, offset : offset + len(coefficient_indices)].T.astype(float)
        offset += len(coefficient_indices)
        if isinstance(term, SparseLinearTerm):
            sparse_terms.append(term.with_coefficients(weights))
        elif isinstance(term, BinnedTerm):
            coefficients = np.zeros_like(term.coefficients)
            coefficients[coefficient_indices] = weights
            centered_term, mean = replace(term, coefficients=coefficients).center()
            main_effects.append(centered_term)
            intercept += mean
        else:
            slopes[term] = weights[0]
            intercept += weights[0] * model.bins[term].mean
    return AdditiveModel(model.bins, intercept, slopes, tuple(main_effects), tuple(sparse_terms))
