"""Fitting and applying the additive model to a NumPy or sparse matrix, for the estimators."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import batched

import numpy as np
from scipy.sparse import csr_array

from rosenblatt.core.arrays import Floats, Integers, Matrix
from rosenblatt.core.classifiers import LinearModel, TrainingHistory
from rosenblatt.core.privacy import Hashes
from rosenblatt.gam.additive_model import (
    AdditiveModel,
    FeatureBatch,
    TrainingData,
    build_sparse_linear_term,
    compute_ablation_importances,
)
from rosenblatt.gam.binning import TermConstraints
from rosenblatt.gam.duplicates import MatchColumn, find_duplicates, has_frequency_weights
from rosenblatt.gam.fitting import build_solver_history, limit_blas_threads
from rosenblatt.gam.hash_groups import hash_numbers
from rosenblatt.gam.monotone import enforce_monotonicity, fit_monotone_gam
from rosenblatt.gam.points_card import fit_points_card
from rosenblatt.gam.series import count_blocks

MAX_BINNED_SPARSE_FEATURES = 200  # The densest columns are binned, and the remaining columns are linear.
_MAX_MATCH_COLUMN_COUNT = 50
_MAX_MATCH_ROW_COUNT = 50_000
_MAX_STATISTICS_ROW_COUNT = 2000  # sampled for the column statistics of a linear model
_MAX_IMPORTANCE_ROW_COUNT = 2000  # sampled for feature importances
_MAX_IMPORTANCE_SCORE_COUNT = 20_000  # limit on sampled rows × outputs, for feature importances
_HASHES_PER_CHUNK = 2**14  # so that the temporary arrays stay in the CPU cache


@dataclass(frozen=True, eq=False)
class ArrayAdditiveModel:
    """An additive model, with the matrix columns that its terms read."""

    additive_model: AdditiveModel
    binned_columns: Integers  # the column of each feature
    linear_columns: Integers  # the columns of the sparse linear term

    @classmethod
    def from_linear_model(cls, linear_model: LinearModel, X: Matrix) -> ArrayAdditiveModel:
        """Return `linear_model` as one sparse linear term over every column of `X`."""
        sample = csr_array(X[:: 1 + X.shape[0] // _MAX_STATISTICS_ROW_COUNT])
        sparse_term = build_sparse_linear_term(sample, linear_model.weights.T.astype(float))
        model = AdditiveModel((), linear_model.bias, {}, (), (sparse_term,))
        return cls(model, binned_columns=np.arange(0), linear_columns=np.arange(X.shape[1]))

    def extract_linear_model(self) -> LinearModel:
        """Return the intercept, slopes and sparse term, without the binned terms."""
        model = self.additive_model
        bias = model.intercept
        weights = np.zeros((len(self.binned_columns) + len(self.linear_columns), len(bias)))
        for feature_index, slope in model.slopes.items():
            weights[self.binned_columns[feature_index]] = slope
            bias = bias - slope * model.bins[feature_index].mean
        for sparse_term in model.sparse_terms:
            weights[self.linear_columns] = sparse_term.coefficients
        return LinearModel(np.ascontiguousarray(weights.T), bias)

    def compute_scores(self, X: Matrix, thread_count: int = 1, *, exact: bool = False) -> Floats:
        """Return scores of shape (n_rows, n_outputs), which are all NaN if `X` has a value that is not finite."""
        model = self.additive_model
        batch = _build_batch(X, self.binned_columns, self.linear_columns, model.used_feature_indices)
        scores = model.compute_scores(batch)
        values = X if isinstance(X, np.ndarray) else X.data
        return scores if np.isfinite(values).all() else scores + np.nan

    def compute_importances(self, X: Matrix) -> Floats:
        """Return the ablation importance of each column of `X`.

        The sparse linear term's importance is divided among its columns in proportion to their absolute
        standardized coefficients.
        """
        model = self.additive_model
        sample_size = min(_MAX_IMPORTANCE_ROW_COUNT, 1 + _MAX_IMPORTANCE_SCORE_COUNT // len(model.intercept))
        if X.shape[0] > sample_size:
            X = X[np.random.default_rng(0).choice(X.shape[0], sample_size, replace=False)]
        batch = _build_batch(X, self.binned_columns, self.linear_columns)
        bin_indices = model.assign_bins(batch, model.used_feature_indices)
        contributions = model.iter_contributions(batch, use_ablation=True, bin_indices=bin_indices)
        binned_column_count = len(self.binned_columns)
        feature_importances = compute_ablation_importances(
            model.compute_scores(batch, bin_indices), contributions, binned_column_count + len(model.sparse_terms)
        )
        importances = np.zeros(X.shape[1])
        importances[self.binned_columns] = feature_importances[:binned_column_count]
        for sparse_term in model.sparse_terms:
            magnitudes = np.abs(sparse_term.coefficients).sum(axis=1) * sparse_term.standard_deviations
            importances[self.linear_columns] = feature_importances[-1] * magnitudes / (magnitudes.sum() or 1)
        return importances


def fit_array_model(
    X: Matrix,
    class_indices: Integers,
    class_weights: Floats,
    sample_weights: Floats | None,
    max_interaction_count: int,
    directions: Mapping[int, int],
) -> tuple[ArrayAdditiveModel, TrainingHistory]:
    """Fit an additive model to `X`. `directions` maps each monotone column to 1 or -1."""
    X, class_indices, sample_weights = _drop_zero_weight_rows(X, class_indices, sample_weights)
    binned_columns, linear_columns, monotone = _partition_columns(X, directions)
    batch = _build_batch(X, binned_columns, linear_columns)
    match_columns = _build_match_columns(batch)
    frequency_weights = None
    if sample_weights is not None and has_frequency_weights(match_columns, class_indices, sample_weights):
        frequency_weights = sample_weights
    if (class_weights != 1).any():
        sample_weights = class_weights[class_indices] * (1 if sample_weights is None else sample_weights)
    block_count = count_blocks(batch.columns, [class_indices])
    group_ids = np.arange(batch.row_count) * block_count // batch.row_count if block_count else None
    duplicate_ids = None
    if frequency_weights is None:
        duplicate_ids = _assign_duplicate_ids(match_columns, class_indices, group_ids)

    class_count = len(class_weights)
    data = TrainingData(batch, class_indices, class_count, sample_weights, frequency_weights, group_ids, duplicate_ids)
    level_counts = [0] * len(binned_columns)
    constraints = TermConstraints(level_counts, max_interaction_count, should_clip=False, monotone=monotone)
    with limit_blas_threads():
        model, _, history = fit_monotone_gam(data, constraints)
        model = enforce_monotonicity(model, monotone, data)
    if monotone:
        history = build_solver_history(model, data)
    return ArrayAdditiveModel(model, binned_columns, linear_columns), history


def fit_array_points_card(
    X: Matrix,
    class_indices: Integers,
    class_weights: Floats,
    frequency_weights: Floats | None,
    max_item_count: int,
    directions: Mapping[int, int],
) -> ArrayAdditiveModel:
    """Fit a points card to `X`. Fractional `frequency_weights` are scaled to a mean of 1."""
    X, class_indices, frequency_weights = _drop_zero_weight_rows(X, class_indices, frequency_weights)
    if frequency_weights is not None and (frequency_weights % 1).any():
        frequency_weights = frequency_weights / frequency_weights.mean()
    binned_columns, _, monotone = _partition_columns(X, directions)
    linear_columns = np.arange(0)
    sample_weights = class_weights[class_indices] * (1 if frequency_weights is None else frequency_weights)
    batch = _build_batch(X, binned_columns, linear_columns)
    data = TrainingData(batch, class_indices, 2, sample_weights, frequency_weights)
    with limit_blas_threads():
        model = fit_points_card(data, TermConstraints([0] * len(binned_columns), monotone=monotone), max_item_count)
    return ArrayAdditiveModel(model, binned_columns, linear_columns)


def _drop_zero_weight_rows(
    X: Matrix, class_indices: Integers, weights: Floats | None
) -> tuple[Matrix, Integers, Floats | None]:
    if weights is None or weights.all():
        return X, class_indices, weights
    is_kept = weights > 0
    return X[is_kept], class_indices[is_kept], weights[is_kept]


def _build_match_columns(batch: FeatureBatch) -> list[MatchColumn]:
    """Return the first `_MAX_MATCH_COLUMN_COUNT` columns of `batch`, and a random projection of the remainder."""
    columns = []
    chunk_size = 1 + _HASHES_PER_CHUNK // batch.row_count
    for indices in batched(range(min(len(batch.columns), _MAX_MATCH_COLUMN_COUNT)), chunk_size, strict=False):
        chunk = [batch.columns[index] for index in indices]
        chunk_hashes = hash_numbers(np.array(chunk), salt=np.array(indices)[:, None])
        columns += [MatchColumn("number", hashes, values) for hashes, values in zip(chunk_hashes, chunk, strict=True)]
    # Only equal rows have equal projections on a random direction.
    random_generator = np.random.default_rng(0)
    projection = np.zeros(batch.row_count)
    for values in batch.columns[_MAX_MATCH_COLUMN_COUNT:]:
        projection += random_generator.random() / len(batch.columns) * values
    for matrix in batch.sparse_matrices:
        projection += matrix @ random_generator.random(matrix.shape[1])
    if projection.any():
        columns.append(MatchColumn("number", hash_numbers(projection, -1)))
    return columns


def _assign_duplicate_ids(
    columns: list[MatchColumn], class_indices: Integers, block_ids: Integers | None
) -> Hashes | None:
    """Return an id for each row, equal only among duplicates, or None if there are no duplicates."""
    sample_indices: slice | Integers = slice(None)
    if len(class_indices) > _MAX_MATCH_ROW_COUNT:
        sample_indices = np.random.default_rng(0).permutation(len(class_indices))[:_MAX_MATCH_ROW_COUNT]
    sample_columns = [
        MatchColumn(kind, hashes[sample_indices], None if values is None else values[sample_indices])
        for kind, hashes, values in columns
    ]
    sample_block_ids = None if block_ids is None else block_ids[sample_indices].astype(float)
    duplicates = find_duplicates(sample_columns, class_indices[sample_indices], sample_block_ids)
    if duplicates is None:
        return None
    return duplicates.assign_ids([column.hashes for column in columns], np.arange(len(class_indices)))


def _partition_columns(X: Matrix, directions: Mapping[int, int]) -> tuple[Integers, Integers, dict[int, int]]:
    """Return the binned columns, the linear columns, and `directions` by feature index."""
    all_columns = np.arange(X.shape[1])
    binned_columns = all_columns
    if not isinstance(X, np.ndarray):
        columns_by_density = np.argsort(-np.bincount(X.indices, minlength=X.shape[1]), kind="stable")
        binned_columns = np.array(sorted({*columns_by_density[:MAX_BINNED_SPARSE_FEATURES].tolist(), *directions}))
    monotone = {int(binned_columns.searchsorted(column)): direction for column, direction in directions.items()}
    return binned_columns, np.delete(all_columns, binned_columns), monotone


def _build_batch(
    X: Matrix, binned_columns: Integers, linear_columns: Integers, used_features: list[int] | None = None
) -> FeatureBatch:
    """Return `X` as a batch. Features outside `used_features` are broadcast zeros, which take no memory."""
    feature_indices = np.arange(len(binned_columns)) if used_features is None else np.array(used_features, int)
    column_indices = binned_columns[feature_indices]
    transposed_columns = X.T[column_indices] if isinstance(X, np.ndarray) else X[:, column_indices].T.toarray()
    columns = [np.broadcast_to(0.0, X.shape[0])] * len(binned_columns)
    for index, values in zip(
        feature_indices.tolist(), np.ascontiguousarray(transposed_columns, np.float64), strict=True
    ):
        columns[index] = values
    return FeatureBatch(X.shape[0], columns, [csr_array(X[:, linear_columns])] if len(linear_columns) else [])
