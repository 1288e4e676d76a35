"""The fitted additive model, which scoring, explanations, scorecards, exports and updates all read.

    score = intercept + Σ slope × centered feature + Σ one coefficient of each binned term + Σ sparse terms

On a scorecard or points card the sum is in integer points, which a `PointsScale` converts to log odds.
A cell is one entry of a binned term's coefficient grid. One or more bins of each feature map to it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Mask, Reals, sum_by_index
from rosenblatt.core.classifiers import compute_probabilities
from rosenblatt.core.privacy import SparseTokens, measure_row_support, round_significant
from rosenblatt.gam.bins import FeatureBins

_SCORES_PER_CHUNK = 2**16  # so that the running sums stay in the CPU cache
_MAX_EXPONENT = 700  # A larger exponent could overflow.
_PER_ROW_FIELDS = ("class_indices", "sample_weights", "frequency_weights", "group_ids", "duplicate_ids", "soft_targets")

type BinIndices = Mapping[int, Integers] | Sequence[Integers]  # by feature index, each row's bin


class FeatureBatch(NamedTuple):
    """A batch of rows: the values of each feature, and a sparse matrix for each text column."""

    row_count: int
    columns: Sequence[Any]  # floats with NaN for missing values, or level indices
    sparse_matrices: Sequence[Any] = ()

    def select_rows(self, rows: slice | Mask | Integers) -> FeatureBatch:
        selected_count = len(np.empty(self.row_count, bool)[rows])
        columns = [column[rows] for column in self.columns]
        return FeatureBatch(selected_count, columns, [matrix[rows] for matrix in self.sparse_matrices])


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Labeled rows, with their weights and cluster structure."""

    batch: FeatureBatch
    class_indices: Integers
    n_classes: int
    sample_weights: Floats | None = None  # each row's weight in the loss
    frequency_weights: Floats | None = None  # the number of independent rows that each row represents
    group_ids: Integers | None = None  # equal for the rows of one group
    duplicate_ids: Integers | None = None  # equal for duplicate rows
    soft_targets: Reals | None = None  # target probabilities, (n_rows, n_outputs), in place of the classes

    @cached_property
    def row_counts(self) -> Floats:
        return np.ones(self.batch.row_count) if self.frequency_weights is None else self.frequency_weights

    @cached_property
    def row_supports(self) -> Floats:
        """The number of independent observations that each row counts as. A group of duplicate rows sums to 1."""
        sparse_columns = [SparseTokens.from_matrix(matrix) for matrix in self.batch.sparse_matrices]
        return measure_row_support(
            self.batch.row_count,
            self.batch.columns,
            sparse_columns,
            self.frequency_weights,
            class_indices=self.class_indices,
        ).supports

    @property
    def effective_weights(self) -> Floats:
        return self.row_counts if self.sample_weights is None else self.sample_weights

    @property
    def class_weight_sums(self) -> Floats:
        """The total weight of each class in the loss."""
        return sum_by_index(self.class_indices, self.effective_weights, self.n_classes)

    def count_rows_by_class(self, bin_indices: Integers, bin_count: int) -> Floats:
        """Return the row count of each bin and class, of shape (bin_count, n_classes)."""
        flat_indices = bin_indices.astype(np.intp) * self.n_classes + self.class_indices
        return sum_by_index(flat_indices, self.frequency_weights, bin_count * self.n_classes).reshape(bin_count, -1)

    def select_rows(self, rows: slice | Mask | Integers) -> TrainingData:
        per_row_arrays = {name: array[rows] for name in _PER_ROW_FIELDS if (array := getattr(self, name)) is not None}
        return replace(self, batch=self.batch.select_rows(rows), **per_row_arrays)


@dataclass(frozen=True, eq=False)
class BinnedTerm:
    """A grid of coefficients, with an axis for each of one or more features. A cell is one entry of the grid.

    The last cell of an axis represents the average row, and is used for values not seen in training.
    A rule is a grid in which each axis is a condition: false in cell 0, and true in cell 1.
    """

    feature_indices: tuple[int, ...]
    bin_to_grid: tuple[Integers, ...]  # for each feature, the cell of each of its bins
    coefficients: Floats  # (*grid_shape, n_outputs)
    row_counts: Floats  # the number of training rows in each cell
    is_rule: bool = False

    def compute_grid_indices(self, bin_indices: BinIndices) -> Integers:
        """Return each row's index in the flattened grid."""
        grid_indices = self.bin_to_grid[0].take(bin_indices[self.feature_indices[0]])
        for axis in range(1, len(self.feature_indices)):
            grid_indices *= self.row_counts.shape[axis]
            grid_indices += self.bin_to_grid[axis].take(bin_indices[self.feature_indices[axis]])
        return grid_indices

    @property
    def seen_value_slices(self) -> tuple[slice, ...]:
        """The index into `coefficients` or `row_counts` that omits each axis's last entry, for unseen values."""
        return (slice(-1),) * len(self.feature_indices)

    @property
    def sum_of_squares(self) -> float:
        """The sum of the term's squared contributions over the training rows."""
        return float(self.row_counts.ravel() @ np.square(self.flat_coefficients).sum(axis=1))

    def center(self) -> tuple[BinnedTerm, Floats]:
        """Return the term centered to mean 0 over seen values, with 0 for unseen values, and the subtracted mean."""
        seen_row_counts = self.row_counts[self.seen_value_slices]
        seen_coefficients = self.coefficients[self.seen_value_slices]
        output_count = self.coefficients.shape[-1]
        mean = seen_row_counts.ravel() @ seen_coefficients.reshape(-1, output_count) / (seen_row_counts.sum() or 1)
        centered_coefficients = np.zeros_like(self.coefficients)
        centered_coefficients[self.seen_value_slices] = seen_coefficients - mean
        return replace(self, coefficients=centered_coefficients), mean

    def extract_rule_coefficients(self) -> tuple[Floats, Floats, Floats]:
        """Return a rule's coefficient on the conjunction, its coefficient on each condition, and its constant."""
        condition_count = len(self.feature_indices)
        strides = [math.prod(self.row_counts.shape[axis + 1 :]) for axis in range(condition_count)]
        constant = self.flat_coefficients[0]
        condition_coefficients = self.flat_coefficients.take(strides, axis=0) - constant
        conjunction_coefficients = self.flat_coefficients[sum(strides)] - condition_coefficients.sum(axis=0) - constant
        return conjunction_coefficients, condition_coefficients, constant

    @cached_property
    def flat_coefficients(self) -> Floats:
        return self.coefficients.reshape(self.row_counts.size, -1)

    @cached_property
    def shapley_values(self) -> list[Floats]:
        """Each feature's Shapley value for each entry of `flat_coefficients`, relative to the average row."""
        feature_count = len(self.feature_indices)
        attributions = [np.zeros_like(self.coefficients) for _ in self.feature_indices]
        for coalition in product((False, True), repeat=feature_count):
            coalition_value = self.coefficients[
                tuple(slice(None) if is_member else slice(-1, None) for is_member in coalition)
            ]
            for axis, is_member in enumerate(coalition):
                other_member_count = sum(coalition) - int(is_member)
                shapley_divisor = feature_count * math.comb(feature_count - 1, other_member_count)
                attributions[axis] += (coalition_value if is_member else -coalition_value) / shapley_divisor
        return [attribution.reshape(self.flat_coefficients.shape) for attribution in attributions]

    @property
    def ablation_effects(self) -> list[Floats]:
        """For each feature, the decrease of each entry of `flat_coefficients` if the feature's value were unseen."""
        return [
            (self.coefficients - self.coefficients[*[slice(None)] * axis, -1:]).reshape(self.flat_coefficients.shape)
            for axis in range(len(self.feature_indices))
        ]


@dataclass(frozen=True, eq=False)
class SparseLinearTerm:
    """A coefficient for each column of a sparse matrix, such as a text's TF-IDF values."""

    coefficients: Floats  # (n_columns, n_outputs)
    means: Floats  # of each column in training
    standard_deviations: Floats
    row_counts: Floats  # the number of training rows with an entry in each column
    baseline_scores: Floats  # the score of the average row
    use_baseline_for_empty_rows: bool  # whether a row with no known token gets `baseline_scores`

    def with_coefficients(self, coefficients: Floats) -> SparseLinearTerm:
        coefficients = np.ascontiguousarray(coefficients)
        return replace(self, coefficients=coefficients, baseline_scores=np.einsum("i,ij->j", self.means, coefficients))

    def compute_scores(self, matrix: Any) -> Floats:
        scores: Floats = matrix @ self.coefficients
        if self.use_baseline_for_empty_rows:
            scores[np.diff(matrix.indptr) == 0] = self.baseline_scores
        return scores


def build_sparse_linear_term(matrix: Any, coefficients: Floats) -> SparseLinearTerm:
    """Return a term with `coefficients`, and the column statistics of the CSR `matrix`."""
    row_count, column_count = matrix.shape
    rounded_entries = round_significant(
        matrix.data
    )  # Otherwise a mean times the row count could disclose one row's entry.
    means = np.bincount(matrix.indices, rounded_entries, column_count) / row_count
    mean_squares = np.bincount(matrix.indices, rounded_entries**2, column_count) / row_count
    term = SparseLinearTerm(
        coefficients,
        means,
        standard_deviations=np.sqrt(np.maximum(mean_squares - means**2, 0)),
        row_counts=sum_by_index(matrix.indices, None, column_count),
        baseline_scores=np.empty(0),
        use_baseline_for_empty_rows=False,
    )
    return term.with_coefficients(coefficients)


@dataclass(frozen=True, eq=False)
class PointsScale:
    """The conversion of a total of integer points to the log odds `offset + factor × total`.

    A points card also stores, for each total in ascending order, the training row count and the
    total weight of each class.
    """

    offset: float
    factor: float
    class_counts: Floats = field(default_factory=lambda: np.empty(0))
    class_weight_sums: Floats = field(default_factory=lambda: np.empty(0))

    def to_log_odds(self, totals: Floats | Integers) -> Floats:
        return np.asarray(self.offset + self.factor * totals)

    def to_points(self, scores: Floats) -> Integers:
        return np.rint((scores - self.offset) / self.factor).astype(np.int64)


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """A sum of terms, in log odds unless `scale` is set.

    A binary model has one output, and a multiclass model has one output per class.
    """

    bins: tuple[FeatureBins, ...]  # of each feature
    intercept: Floats  # (n_outputs,)
    slopes: dict[int, Floats]  # by feature index, the score per unit of the centered feature
    binned_terms: tuple[BinnedTerm, ...]  # A feature has at most one main effect. Rules come last.
    sparse_terms: tuple[SparseLinearTerm, ...] = ()
    scale: PointsScale | None = None  # only for integer points, in a model of binned main effects

    @property
    def is_points_card(self) -> bool:
        """Whether the model is a points card, as opposed to a scorecard or a model in log odds."""
        return self.scale is not None and bool(self.scale.class_counts.size)

    @property
    def point_totals(self) -> Integers:
        """Every integer from the lowest possible total of points to the highest."""
        points = [self.intercept, *(term.coefficients for term in self.binned_terms)]
        return np.arange(sum(map(np.min, points)), sum(map(np.max, points)) + 1, dtype=np.int64)

    def find_points_cutoff(self, threshold: float | None = None) -> int:
        """Return the lowest-risk point total at which class 1 is predicted, for a probability `threshold`."""
        assert self.scale is not None
        totals = self.point_totals
        scores = self.scale.to_log_odds(totals)[:, None]
        is_positive = scores > 0 if threshold is None else compute_probabilities(scores)[:, 1] >= threshold
        cutoff_offset = int(is_positive.sum()) - 1
        return int(totals[-1] - cutoff_offset if self.scale.factor > 0 else totals[0] + cutoff_offset)

    def convert_to_log_odds(self) -> AdditiveModel:
        """Return a model with the same scores and no scale."""
        if (scale := self.scale) is None:
            return self
        terms = tuple(replace(term, coefficients=scale.factor * term.coefficients) for term in self.binned_terms)
        return replace(self, intercept=scale.to_log_odds(self.intercept), binned_terms=terms, scale=None)

    @cached_property
    def used_feature_indices(self) -> list[int]:
        """The sorted indices of the features that appear in a term."""
        return sorted({*self.slopes, *(index for term in self.binned_terms for index in term.feature_indices)})

    @cached_property
    def main_effects(self) -> dict[int, BinnedTerm]:
        return {term.feature_indices[0]: term for term in self.binned_terms if len(term.feature_indices) == 1}

    @property
    def interactions(self) -> list[BinnedTerm]:
        return [term for term in self.binned_terms if len(term.feature_indices) > 1]

    @property
    def rules(self) -> list[BinnedTerm]:
        return [term for term in self.binned_terms if term.is_rule]

    def assign_bins(self, batch: FeatureBatch, feature_indices: Iterable[int] | None = None) -> BinIndices:
        """Return each row's bin for `feature_indices`, by default for every feature."""
        feature_indices = range(len(self.bins)) if feature_indices is None else feature_indices
        return {index: self.bins[index].assign_bins(batch.columns[index]) for index in feature_indices}

    def center_feature(self, feature_index: int, batch: FeatureBatch, bin_indices: BinIndices) -> Floats:
        """Return the clipped and centered values of feature `feature_index`, which its slope multiplies."""
        bins = self.bins[feature_index]
        return bins.clip_values(batch.columns[feature_index], bin_indices[feature_index]) - bins.mean

    def compute_scores(self, batch: FeatureBatch, bin_indices: BinIndices | None = None) -> Floats:
        """Return log odds of shape (n_rows, n_outputs). A row's scores are bit-identical in any batch."""
        bin_indices = bin_indices or self.assign_bins(batch, self.used_feature_indices)
        scores = np.empty((batch.row_count, len(self.intercept)))
        chunk_size = max(1, _SCORES_PER_CHUNK // len(self.intercept))
        if batch.row_count <= chunk_size:
            self._sum_terms(batch, bin_indices, out=scores)
        else:
            for start in range(0, batch.row_count, chunk_size):
                chunk = slice(start, start + chunk_size)
                chunk_bin_indices = {index: bin_indices[index][chunk] for index in self.used_feature_indices}
                self._sum_terms(batch.select_rows(chunk), chunk_bin_indices, out=scores[chunk])
        return self.scale.to_log_odds(scores) if self.scale else scores

    def _sum_terms(self, batch: FeatureBatch, bin_indices: BinIndices, out: Floats) -> None:
        if not batch.row_count:
            return
        out[:] = self.intercept
        for feature_index, slope in self.slopes.items():
            out += self.center_feature(feature_index, batch, bin_indices)[:, None] * slope
        for term in self.binned_terms:
            out += term.flat_coefficients.take(term.compute_grid_indices(bin_indices), axis=0)
        for sparse_term, matrix in zip(self.sparse_terms, batch.sparse_matrices, strict=True):
            out += sparse_term.compute_scores(matrix)

    @cached_property
    def baseline_scores(self) -> Floats:
        """The score of the average training row. Feature contributions are relative to it."""
        if self.scale:
            return self.scale.to_log_odds(self.intercept + sum(map(self._compute_mean_points, self.binned_terms)))
        binned_scores = sum(term.flat_coefficients[-1] for term in self.binned_terms)
        return self.intercept + binned_scores + sum(term.baseline_scores for term in self.sparse_terms)

    def _compute_mean_points(self, term: BinnedTerm) -> Floats:
        """Return the mean of `term` over the training rows, or 0 for a scorecard, whose terms are centered."""
        row_weights = term.row_counts if self.is_points_card else np.zeros_like(term.row_counts)
        return np.asarray(row_weights @ term.flat_coefficients / term.row_counts.sum())

    def compute_attributions(self, use_ablation: bool = False) -> dict[int, list[tuple[BinnedTerm, Floats]]]:
        """Return, by used feature index, each binned term of the feature with its contribution per coefficient.

        An interaction is divided among its features by Shapley values or, with `use_ablation`, each
        feature gets its full ablation effect.
        """
        attributions: dict[int, list[tuple[BinnedTerm, Floats]]] = {index: [] for index in self.used_feature_indices}
        for term in self.binned_terms:
            if self.scale:
                contributions_by_feature = [
                    self.scale.factor * (term.flat_coefficients - self._compute_mean_points(term))
                ]
            else:
                contributions_by_feature = term.ablation_effects if use_ablation else term.shapley_values
            for feature_index, contributions in zip(term.feature_indices, contributions_by_feature, strict=True):
                attributions[feature_index].append((term, contributions))
        return attributions

    def iter_contributions(
        self,
        batch: FeatureBatch,
        source_columns: Sequence[Sequence[int]] | None = None,
        use_ablation: bool = False,
        bin_indices: BinIndices | None = None,
    ) -> Iterator[tuple[int, Floats]]:
        """Yield each used column's index and its contributions, relative to `baseline_scores`.

        `source_columns` lists the source columns of each feature and then of each text. A contribution is
        divided equally among its source columns. By default each feature or text is one column.
        """
        bin_indices = bin_indices or self.assign_bins(batch, self.used_feature_indices)
        attributions = self.compute_attributions(use_ablation)
        # An interaction's cell indices are read once per feature, so they are cached in the smallest dtype.
        cell_indices_by_term = {
            term: term.compute_grid_indices(bin_indices).astype(np.min_scalar_type(term.row_counts.size))
            for term in self.interactions
        }
        source_columns = source_columns or [[index] for index in range(len(self.bins) + len(self.sparse_terms))]

        def compute_contributions(feature_index: int) -> Floats:
            if (text_index := feature_index - len(self.bins)) >= 0:
                sparse_term = self.sparse_terms[text_index]
                return sparse_term.compute_scores(batch.sparse_matrices[text_index]) - sparse_term.baseline_scores
            feature_contributions = np.zeros((batch.row_count, len(self.intercept)))
            if feature_index in self.slopes:
                feature_contributions += (
                    self.center_feature(feature_index, batch, bin_indices)[:, None] * self.slopes[feature_index]
                )
            for term, cell_contributions in attributions[feature_index]:
                cell_indices = (
                    cell_indices_by_term[term]
                    if term in cell_indices_by_term
                    else term.compute_grid_indices(bin_indices)
                )
                feature_contributions += cell_contributions.take(cell_indices, axis=0)
            return feature_contributions

        for column_index, feature_indices in self.group_features_by_column(source_columns).items():
            contributions = [compute_contributions(index) / len(source_columns[index]) for index in feature_indices]
            yield column_index, sum(contributions[1:], contributions[0])

    def group_features_by_column(self, source_columns: Sequence[Sequence[int]]) -> dict[int, list[int]]:
        """Map each used source column index, in ascending order, to the indices of the features computed from it.

        `source_columns` has the source column indices of each binned feature, followed by those of each text.
        """
        features_by_column: dict[int, list[int]] = {}
        for feature_index in *self.used_feature_indices, *range(len(self.bins), len(source_columns)):
            for column_index in source_columns[feature_index]:
                features_by_column.setdefault(column_index, []).append(feature_index)
        return dict(sorted(features_by_column.items()))


def compute_ablation_importances(
    scores: Floats, contributions: Iterable[tuple[int, Floats]], column_count: int
) -> Floats:
    """Return each column's ablation importance, normalized to sum to 1.

    The importance is the total absolute change in probability when the column's `contributions` are subtracted from
    `scores`.
    """
    probabilities = _compute_output_probabilities(scores)
    importances = np.zeros(column_count)
    for column_index, column_scores in contributions:
        importances[column_index] = np.abs(probabilities - _compute_output_probabilities(scores - column_scores)).sum()
    return importances / (importances.sum() or 1)


def _compute_output_probabilities(scores: Floats) -> Floats:
    """Return the probabilities for `scores`, transposed to (n_outputs, n_rows) so that sums over outputs are fast."""
    if scores.shape[1] == 1:
        return np.asarray(1 / (1 + np.exp(np.minimum(-scores.T, _MAX_EXPONENT))))
    scores_by_output = np.ascontiguousarray(scores.T)
    odds = np.exp(scores_by_output - scores_by_output.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))
