"""Rounding the rare values of an update, which the change in the coefficients would otherwise disclose.

For a single row, the change in a slope divided by the change in the intercept determines the row's value.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.core.privacy import round_significant, round_to_range
from rosenblatt.gam.additive_model import FeatureBatch, TrainingData
from rosenblatt.gam.bins import FeatureBins, count_distinct_values


def round_rare_values(
    data: TrainingData, bins: Sequence[FeatureBins], row_supports: Floats, min_rows: int
) -> TrainingData:
    """Round the entries of the sparse matrices of `data`, and numeric values with under `min_rows` observations.

    No row changes bin.
    `row_supports` is the number of independent observations that each row counts as.
    """
    if min_rows == 1:
        return data
    columns = [
        values if feature_bins.level_count else _round_within_bins(values, feature_bins, row_supports, min_rows)
        for values, feature_bins in zip(data.batch.columns, bins, strict=True)
    ]
    sparse_matrices = [_round_sparse_entries(matrix) for matrix in data.batch.sparse_matrices]
    return replace(data, batch=FeatureBatch(data.batch.row_count, columns, sparse_matrices))


def _round_within_bins(values: Floats, bins: FeatureBins, row_supports: Floats, min_rows: int) -> Floats:
    distinct_values, _, supports = count_distinct_values(values, row_supports)
    bin_indices = bins.assign_bins(values)
    is_rare = np.isin(values, distinct_values[supports < min_rows]) & (bin_indices < bins.interval_count)
    edges = np.concatenate([[-np.inf], bins.edges, [np.inf]])
    lower_edges = edges[bin_indices[is_rare]]
    upper_edges = edges[bin_indices[is_rare] + 1]
    rounded_rare_values = round_to_range(values[is_rare], bins.lower_bound, bins.upper_bound)
    rounded_rare_values = rounded_rare_values.clip(lower_edges, np.nextafter(upper_edges, -np.inf))
    rounded_values = values.astype(float)
    rounded_values[is_rare] = np.where(
        np.isin(rounded_rare_values, bins.special_values),
        np.nextafter(rounded_rare_values, values[is_rare]),
        rounded_rare_values,
    )
    return rounded_values


def _round_sparse_entries(matrix: Any) -> Any:
    rounded_matrix = matrix.copy()
    rounded_matrix.data = round_significant(matrix.data)
    return rounded_matrix
