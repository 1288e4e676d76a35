"""The stored form of an additive model's terms, and of a kernel classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.core.classifiers import KernelModel
from rosenblatt.core.structs import StoredStruct
from rosenblatt.gam.additive_model import AdditiveModel, BinnedTerm, PointsScale, SparseLinearTerm
from rosenblatt.gam.bins import FeatureBins

type StoredArray = Any  # An array, or the equivalent nested lists.

_INLINE_SIZE_LIMIT = 1000  # A smaller array is written in the JSON document, where it can be read.
_MAX_FLOAT = float(np.finfo(np.float64).max)


def _to_stored_array(array: NDArray[Any]) -> StoredArray:
    return array.tolist() if array.size < _INLINE_SIZE_LIMIT else array


def _to_float_array(values: StoredArray) -> Floats:
    return np.asarray(values, np.float64)


class StoredBins(StoredStruct, frozen=True, kw_only=True):
    cuts: StoredArray
    codes: StoredArray
    levels: int = 0
    pools: bool = False
    low: float = -_MAX_FLOAT
    high: float = _MAX_FLOAT
    mean: float = 0.0
    deviation: float = 0.0
    outliers: float = 0.0
    rows: StoredArray
    weights: StoredArray

    @classmethod
    def from_bins(cls, bins: FeatureBins) -> Self:
        return cls(
            cuts=_to_stored_array(bins.edges),
            codes=_to_stored_array(bins.special_values),
            levels=bins.level_count,
            pools=bins.has_pooled_levels,
            low=bins.lower_bound,
            high=bins.upper_bound,
            mean=bins.mean,
            deviation=bins.standard_deviation,
            outliers=bins.outlier_fraction,
            rows=_to_stored_array(bins.class_counts),
            weights=_to_stored_array(bins.weight_sums),
        )

    def to_bins(self) -> FeatureBins:
        return FeatureBins(
            edges=_to_float_array(self.cuts),
            special_values=_to_float_array(self.codes),
            level_count=self.levels,
            has_pooled_levels=self.pools,
            lower_bound=self.low,
            upper_bound=self.high,
            mean=self.mean,
            standard_deviation=self.deviation,
            outlier_fraction=self.outliers,
            class_counts=_to_float_array(self.rows),
            weight_sums=_to_float_array(self.weights),
        )


class StoredSlope(StoredStruct, frozen=True, kw_only=True):
    input: int
    points: StoredArray


class StoredTable(StoredStruct, frozen=True, kw_only=True):
    inputs: tuple[int, ...]
    axes: tuple[StoredArray, ...]
    points: StoredArray
    rows: StoredArray
    is_gate: bool = False

    @classmethod
    def from_table(cls, table: BinnedTerm) -> Self:
        return cls(
            inputs=table.feature_indices,
            axes=tuple(map(_to_stored_array, table.bin_to_grid)),
            points=_to_stored_array(table.coefficients),
            rows=_to_stored_array(table.row_counts),
            is_gate=table.is_rule,
        )

    def to_table(self) -> BinnedTerm:
        return BinnedTerm(
            feature_indices=self.inputs,
            bin_to_grid=tuple(np.array(axis, np.intp) for axis in self.axes),
            coefficients=_to_float_array(self.points),
            row_counts=_to_float_array(self.rows),
            is_rule=self.is_gate,
        )


class StoredWords(StoredStruct, frozen=True, kw_only=True):
    weights: StoredArray
    means: StoredArray
    deviations: StoredArray
    rows: StoredArray
    average: StoredArray
    blank_is_average: bool

    @classmethod
    def from_words(cls, words: SparseLinearTerm) -> Self:
        return cls(
            weights=words.coefficients,
            means=words.means,
            deviations=words.standard_deviations,
            rows=words.row_counts,
            average=words.baseline_scores,
            blank_is_average=words.use_baseline_for_empty_rows,
        )

    def to_words(self) -> SparseLinearTerm:
        return SparseLinearTerm(
            coefficients=_to_float_array(self.weights),
            means=_to_float_array(self.means),
            standard_deviations=_to_float_array(self.deviations),
            row_counts=_to_float_array(self.rows),
            baseline_scores=_to_float_array(self.average),
            use_baseline_for_empty_rows=self.blank_is_average,
        )


class StoredScale(StoredStruct, frozen=True, kw_only=True):
    offset: float
    factor: float
    rows: StoredArray
    weights: StoredArray

    @classmethod
    def from_scale(cls, scale: PointsScale) -> Self:
        return cls(
            offset=scale.offset,
            factor=scale.factor,
            rows=_to_stored_array(scale.class_counts),
            weights=_to_stored_array(scale.class_weight_sums),
        )

    def to_scale(self) -> PointsScale:
        return PointsScale(
            offset=self.offset,
            factor=self.factor,
            class_counts=_to_float_array(self.rows),
            class_weight_sums=_to_float_array(self.weights),
        )


class StoredTerms(StoredStruct, frozen=True, kw_only=True):
    """In a model file, these keys are at the top level of the document."""

    bins: tuple[StoredBins, ...]
    base: StoredArray
    slopes: tuple[StoredSlope, ...]
    tables: tuple[StoredTable, ...]
    words: tuple[StoredWords, ...]
    scale: StoredScale | None = None

    @classmethod
    def from_terms(cls, terms: AdditiveModel) -> Self:
        return cls(
            bins=tuple(map(StoredBins.from_bins, terms.bins)),
            base=terms.intercept.tolist(),
            slopes=tuple(StoredSlope(input=index, points=slope.tolist()) for index, slope in terms.slopes.items()),
            tables=tuple(map(StoredTable.from_table, terms.binned_terms)),
            words=tuple(map(StoredWords.from_words, terms.sparse_terms)),
            scale=None if terms.scale is None else StoredScale.from_scale(terms.scale),
        )

    def to_terms(self) -> AdditiveModel:
        return AdditiveModel(
            bins=tuple(bins.to_bins() for bins in self.bins),
            intercept=_to_float_array(self.base),
            slopes={slope.input: _to_float_array(slope.points) for slope in self.slopes},
            binned_terms=tuple(table.to_table() for table in self.tables),
            sparse_terms=tuple(words.to_words() for words in self.words),
            scale=None if self.scale is None else self.scale.to_scale(),
        )


class StoredKernel(StoredStruct, frozen=True, kw_only=True):
    rows: Any  # A dense array or a CSR matrix.
    weights: np.ndarray
    bias: np.ndarray
    centre: np.ndarray
    factor: np.ndarray
    name: str
    degree: int
    gamma: float
    coef0: float
    sources: np.ndarray

    @classmethod
    def from_kernel(cls, kernel: KernelModel) -> Self:
        return cls(
            rows=kernel.rows,
            weights=kernel.weights,
            bias=kernel.bias,
            centre=kernel.centre,
            factor=kernel.factor,
            name=kernel.name,
            degree=kernel.degree,
            gamma=kernel.gamma,
            coef0=kernel.coef0,
            sources=kernel.sources,
        )

    def to_kernel(self) -> KernelModel:
        return KernelModel(
            rows=self.rows,
            weights=self.weights,
            bias=self.bias,
            centre=self.centre,
            factor=self.factor,
            name=self.name,
            degree=self.degree,
            gamma=self.gamma,
            coef0=self.coef0,
            sources=self.sources,
        )
