"""Scorers: the scores of encoded rows, and each column's contribution to them.

A model of two classes has one output, the log odds of the last class. Any other has one for each class.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.core.classifiers import KernelModel, LinearModel
from rosenblatt.gam.additive_model import AdditiveModel, BinIndices, FeatureBatch, PointsScale
from rosenblatt.gam.linear_features import (
    build_design_matrix,
    compute_feature_statistics,
    iter_feature_spans,
    to_linear_model,
)

_MAX_IMPORTANCE_SCORE_COUNT = 20_000  # rows × outputs
_MAX_KERNEL_IMPORTANCE_ROW_COUNT = 500
_MAX_KERNEL_IMPORTANCE_CELL_COUNT = 25_000  # rows × columns: each column needs its own kernel evaluations
_MAX_KERNEL_CHUNK_CELL_COUNT = 2**21  # of the dense design matrix
_KERNEL_CURVE_POINT_COUNT = 25


class Scorer(Protocol):
    """The fitted function from encoded rows to scores."""

    @property
    def is_additive(self) -> bool:
        """Whether the scores are a sum of terms, which can be listed."""

    @property
    def output_count(self) -> int: ...

    @property
    def points_scale(self) -> PointsScale | None:
        """The mapping between integer points and log odds, for a points card or a scorecard."""

    @property
    def is_points_card(self) -> bool:
        """Whether the model is a short list of items with integer points."""

    @property
    def baseline_scores(self) -> Floats:
        """The scores of the average training row, of shape (n_outputs,)."""

    @property
    def importance_row_count(self) -> int:
        """The number of rows from which to estimate feature importances."""

    def compute_scores(self, batch: FeatureBatch, bin_indices: BinIndices | None = None) -> Floats:
        """Return scores of shape (n_rows, n_outputs). Pass `bin_indices` if they are already computed."""

    def iter_contributions(self, batch: FeatureBatch, *, use_ablation: bool = False) -> Iterator[tuple[int, Floats]]:
        """Yield each used column's index, and what it adds to `baseline_scores`, of shape (n_rows, n_outputs).

        With `use_ablation`, each column of an interaction gets what would be lost without it, not its Shapley value.
        """

    def compute_shape_function(self, feature_index: int, edges: Floats) -> tuple[Floats, Floats]:
        """Return the vertices of a numeric feature's curve: values, and effects of shape (n_values, n_outputs).

        `edges` are the feature's bin edges, with a finite limit at each end.
        """

    def compute_bin_effect(self, feature_index: int, bin_index: int) -> Floats:
        """Return the effect, of shape (n_outputs,), of a category, a special value or a missing value."""

    def to_classifier(self) -> LinearModel | KernelModel:
        """Return the equivalent classifier of the design matrix."""


@dataclass(frozen=True, eq=False)
class AdditiveScorer:
    """A sum of terms. Contributions are exact Shapley values."""

    additive_model: AdditiveModel
    source_column_indices: list[list[int]]  # for each dense and then each sparse feature

    is_additive = True

    @property
    def output_count(self) -> int:
        return len(self.additive_model.intercept)

    @property
    def points_scale(self) -> PointsScale | None:
        return self.additive_model.scale

    @property
    def is_points_card(self) -> bool:
        return self.additive_model.is_points_card

    @property
    def baseline_scores(self) -> Floats:
        return self.additive_model.baseline_scores

    @property
    def importance_row_count(self) -> int:
        return _MAX_IMPORTANCE_SCORE_COUNT // self.output_count

    def compute_scores(self, batch: FeatureBatch, bin_indices: BinIndices | None = None) -> Floats:
        return self.additive_model.compute_scores(batch, bin_indices)

    def iter_contributions(self, batch: FeatureBatch, *, use_ablation: bool = False) -> Iterator[tuple[int, Floats]]:
        return self.additive_model.iter_contributions(batch, self.source_column_indices, use_ablation=use_ablation)

    def compute_shape_function(self, feature_index: int, edges: Floats) -> tuple[Floats, Floats]:
        bins = self.additive_model.bins[feature_index]
        main_effect = self.additive_model.main_effects.get(feature_index)
        if main_effect is None:
            steps = np.zeros((bins.interval_count, self.output_count))
        else:
            steps = main_effect.coefficients[main_effect.bin_to_grid[0][: bins.interval_count]]
        values = np.repeat(edges, 2)[1:-1]  # both ends of each interval
        centered_values = values.clip(bins.lower_bound, bins.upper_bound) - bins.mean
        slope = self.additive_model.slopes.get(feature_index, 0)
        return values, np.repeat(steps, 2, axis=0) + centered_values[:, None] * slope

    def compute_bin_effect(self, feature_index: int, bin_index: int) -> Floats:
        main_effect = self.additive_model.main_effects[feature_index]
        return np.asarray(main_effect.coefficients[main_effect.bin_to_grid[0][bin_index]])

    def to_classifier(self) -> LinearModel:
        return to_linear_model(self.additive_model)


@dataclass(frozen=True, eq=False)
class KernelScorer:
    """A kernel perceptron. Contributions approximate Shapley values with two permutations of the features."""

    kernel: KernelModel
    design: AdditiveModel  # Its terms define the columns of the design matrix, and its coefficients are 0.
    source_column_indices: list[list[int]]
    column_count: int

    is_additive = False
    points_scale = None
    is_points_card = False

    @property
    def output_count(self) -> int:
        return len(self.design.intercept)

    @cached_property
    def baseline_scores(self) -> Floats:
        return np.asarray(self.kernel.compute_scores(self._feature_means[None])[0])

    @property
    def importance_row_count(self) -> int:
        return min(_MAX_KERNEL_IMPORTANCE_ROW_COUNT, _MAX_KERNEL_IMPORTANCE_CELL_COUNT // self.column_count)

    def compute_scores(self, batch: FeatureBatch, bin_indices: BinIndices | None = None) -> Floats:
        is_sparse = not isinstance(self.kernel.rows, np.ndarray)
        return self.kernel.compute_scores(build_design_matrix(self.design, batch, is_sparse=is_sparse), exact=True)

    def iter_contributions(self, batch: FeatureBatch, *, use_ablation: bool = False) -> Iterator[tuple[int, Floats]]:
        chunk_row_count = max(1, _MAX_KERNEL_CHUNK_CELL_COUNT // (1 + len(self._feature_means)))
        chunk_contributions = [
            self._compute_contributions(batch.select_rows(slice(start, start + chunk_row_count)))
            for start in range(0, batch.row_count or 1, chunk_row_count)
        ]
        return enumerate(np.concatenate(chunk_contributions, axis=1))

    def compute_shape_function(self, feature_index: int, edges: Floats) -> tuple[Floats, Floats]:
        bins = self.design.bins[feature_index]
        values = np.linspace(bins.lower_bound, bins.upper_bound, _KERNEL_CURVE_POINT_COUNT)
        X = np.tile(self._feature_means, (len(values), 1))
        for columns, grid_indices in self._iter_design_columns(feature_index):
            X[:, columns] = values[:, None] if grid_indices is None else 0
        return values, np.asarray(self.kernel.compute_scores(X) - self.baseline_scores)

    def compute_bin_effect(self, feature_index: int, bin_index: int) -> Floats:
        X = np.tile(self._feature_means, (1, 1))
        for columns, grid_indices in self._iter_design_columns(feature_index):
            if grid_indices is not None:
                X[:, columns] = grid_indices == self.design.main_effects[feature_index].bin_to_grid[0][bin_index]
        return np.asarray(self.kernel.compute_scores(X)[0] - self.baseline_scores)

    def to_classifier(self) -> KernelModel:
        return self.kernel

    @cached_property
    def _feature_means(self) -> Floats:
        """The average training row of the design matrix."""
        return np.asarray(compute_feature_statistics(self.design)[0])

    def _iter_design_columns(self, feature_index: int) -> Iterator[tuple[slice, np.ndarray | None]]:
        """Yield a feature's slices of the design matrix, with the grid indices that they encode, or None if numeric."""
        start = 0
        for span in iter_feature_spans(self.design):
            stop = start + len(span.coefficient_indices)
            if span.feature_indices == (feature_index,):
                yield slice(start, stop), None if isinstance(span.term, int) else span.coefficient_indices
            start = stop

    def _compute_contributions(self, batch: FeatureBatch) -> Floats:
        """Return contributions of shape (n_columns, n_rows, n_outputs).

        The average row is changed into each row one feature at a time, in ascending and then in descending order.
        """
        X = build_design_matrix(self.design, batch, is_sparse=False)
        feature_indices = np.array(
            [span.feature_indices[0] for span in iter_feature_spans(self.design) for _ in span.coefficient_indices]
        )
        contributions = np.zeros((self.column_count, batch.row_count, self.output_count))
        ascending_order = np.unique(feature_indices)
        for permutation in ascending_order, ascending_order[::-1]:
            X_partial = np.tile(self._feature_means, (batch.row_count, 1))
            previous_scores = self.baseline_scores
            for feature_index in permutation:
                mask = feature_indices == feature_index
                X_partial[:, mask] = X[:, mask]
                scores = self.kernel.compute_scores(X_partial)
                column_indices = self.source_column_indices[feature_index]
                contributions[column_indices] += (scores - previous_scores) / 2 / len(column_indices)
                previous_scores = scores
        return contributions
