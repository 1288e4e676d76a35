"""The rows of a separability problem: as floats for speed, and as integers for exact verification."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from math import hypot, lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import as_floats, to_fraction
from rosenblatt.logic.inputs import as_numeric_array, validate_csr
from rosenblatt.proof.deadline import Deadline

type IntpArray = NDArray[np.intp]
type ExactArray = NDArray[Any]
"""An array of Python objects: integers or Fractions."""

MAX_COLUMN_COUNT = 2**24
MAX_CELL_COUNT = 50_000_000
"""The limit on the size of the solver's basis: n_columns × min(n_rows, n_columns)."""

_CELLS_PER_BLOCK = 2**19
_CELLS_PER_EXACT_BLOCK = 2**13


def as_matrix(X: Any) -> Any:
    """Return `X` as a CSR array or a 2-D NumPy array, with dtype object where floats would round."""
    if hasattr(X, "tocsr"):
        matrix = _as_csr(X)
    elif isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        # A large array is checked later, block by block, under the time limit.
        matrix = np.asarray(X)
    else:
        matrix = as_numeric_array(X, "X")
    if matrix.ndim != 2 or matrix.shape[0] == 0:
        raise DataError(f"X has shape {matrix.shape}. Give a row for each point, as in [[0], [1]].")
    if matrix.dtype.kind == "O":
        magnitudes = np.abs(as_floats(matrix[matrix != 0]))
        if ((magnitudes < 1e-323) | (magnitudes > 1e308)).any():
            raise DataError("X holds a magnitude above 1e308 or below 1e-323. Rescale its column.")
    elif matrix.dtype.kind not in "biuf" or matrix.dtype.itemsize > 8:
        raise DataError(f"X holds values of type {matrix.dtype}. Convert it to float64.")
    return matrix


class SignedPoints:
    """A matrix from `as_matrix` with a label sign for each row. All-zero columns are ignored.

    A plane is an array of floats or Fractions: the bias, then a weight for each of `nonzero_columns`.
    """

    def __init__(self, matrix: Any, signs: NDArray[np.int8], deadline: Deadline) -> None:
        self.signs = signs
        self.deadline = deadline
        self._matrix = matrix
        self.row_count, self.column_count = matrix.shape
        self._is_sparse = not isinstance(matrix, np.ndarray)
        self._is_narrow_float = matrix.dtype.kind == "f" and matrix.dtype.itemsize < 8
        if self.column_count > MAX_COLUMN_COUNT:
            raise DataError(f"X has {self.column_count:,} columns; the limit is {MAX_COLUMN_COUNT:,}.")
        if not self._is_sparse:
            self._check_size(self.column_count)
        max_magnitudes = self._compute_max_magnitudes()
        self.nonzero_columns = np.flatnonzero(max_magnitudes)
        self.max_magnitudes = max_magnitudes[self.nonzero_columns]
        self._check_size(len(self.nonzero_columns))

    def get_float_rows(self, row_indices: IntpArray) -> tuple[Floats, IntpArray]:
        """Return the rows at `row_indices` as floats, and each returned column's coefficient index in a plane.

        Columns that are zero in all of these rows are omitted.
        """
        block, coefficient_indices = self._extract_dense_rows(row_indices)
        return block.astype(float, copy=False), coefficient_indices

    def get_integer_rows(self, row_indices: IntpArray) -> tuple[ExactArray, ExactArray, IntpArray]:
        """Return the rows of `get_float_rows` as exact numerators, column denominators and coefficient indices."""
        block, coefficient_indices = self._extract_dense_rows(row_indices)
        numerators = np.empty(block.shape, object)
        denominators = np.empty(len(coefficient_indices), object)
        for column_index, column in enumerate(block.T):
            self.deadline.check()
            # Python scalars convert faster, but widening a float32 or float16 would change its decimal.
            column_values = column if self._is_narrow_float else column.tolist()
            numerators[:, column_index], denominators[column_index] = to_common_denominator(column_values)
        return numerators, denominators, coefficient_indices

    def compute_margins(self, plane: Floats) -> tuple[Floats, float]:
        """Return each row's margin, y·score, and a bound on their rounding error."""
        margins = np.empty(self.row_count)
        weights = np.zeros(self.column_count)
        weights[self.nonzero_columns] = plane[1:]
        for row_slice, block in self._iter_blocks():
            margins[row_slice] = (block.astype(float, copy=False) @ weights + plane[0]) * self.signs[row_slice]
        return margins, self._compute_error_bound(plane)

    def compute_radius(self) -> float:
        """Return the maximum Euclidean norm of (1, x) over the rows."""
        scale = float(self.max_magnitudes.max(initial=1))
        max_squared_norm = 0.0
        for _, block in self._iter_blocks():
            max_squared_norm = max(max_squared_norm, ((block.astype(float) / scale) ** 2).sum(axis=1).max())
        return hypot(1, scale * max_squared_norm**0.5)

    def _compute_error_bound(self, plane: Floats) -> float:
        """Return a bound on the rounding error of a float score, for any summation order."""
        input_precision = np.finfo(self._matrix.dtype if self._is_narrow_float else float)
        float64_precision = np.finfo(float)
        weight_magnitudes = np.abs(plane)
        relative_error = float(input_precision.eps) + (len(plane) + 4) * float64_precision.eps
        term_magnitudes = weight_magnitudes + np.append(1, self.max_magnitudes) + 1
        underflow_error = term_magnitudes.sum() * float64_precision.smallest_subnormal
        underflow_error += weight_magnitudes.sum() * float(input_precision.smallest_subnormal)
        max_score = weight_magnitudes[0] + weight_magnitudes[1:] @ self.max_magnitudes
        return float(relative_error * max_score + underflow_error)

    def find_violating_rows(self, plane: NDArray[Any], max_row_count: int, threshold: Any = 0) -> IntpArray:
        """Return the indices of up to `max_row_count` rows with a margin <= `threshold`, at least one if any exists."""
        float_plane, float_threshold = self._convert_to_floats(plane, threshold)
        margins, error_bound = self.compute_margins(float_plane)
        margins -= float_threshold
        violating_row_indices = np.flatnonzero(margins < -error_bound)
        if len(violating_row_indices) > max_row_count:
            return violating_row_indices[np.argpartition(margins[violating_row_indices], max_row_count)[:max_row_count]]
        if len(violating_row_indices):
            return violating_row_indices
        # The negation makes a margin that overflowed to NaN count as uncertain.
        uncertain_row_indices = np.flatnonzero(~(margins > error_bound))
        return self._find_violating_rows_exactly(uncertain_row_indices, plane, max_row_count, threshold)

    def _find_violating_rows_exactly(
        self, row_indices: IntpArray, plane: ExactArray, max_row_count: int, threshold: Any
    ) -> IntpArray:
        """Return up to `max_row_count` of `row_indices` with a margin <= `threshold`, using integer arithmetic.

        When every row needs exact arithmetic, this is about 3 times faster than `Unit.score`, and it checks the
        deadline.
        """
        violating_row_indices: list[int] = []
        block_row_count = max(_CELLS_PER_EXACT_BLOCK // len(plane), 16)
        for start_index in range(0, len(row_indices), block_row_count):
            block_row_indices = row_indices[start_index : start_index + block_row_count]
            numerators, denominators, coefficient_indices = self.get_integer_rows(block_row_indices)
            scaled_weights = [
                to_fraction(weight) / denominator
                for weight, denominator in zip(plane[coefficient_indices], denominators, strict=True)
            ]
            (integer_threshold, bias, *weights), _ = to_common_denominator([threshold, plane[0], *scaled_weights])
            margins = (numerators @ np.array(weights, object) + bias) * self.signs[block_row_indices].astype(object)
            violating_row_indices.extend(block_row_indices[margins <= integer_threshold])
            self.deadline.check()
            if len(violating_row_indices) >= max_row_count:
                break
        return np.array(violating_row_indices[:max_row_count], np.intp)

    def _convert_to_floats(self, plane: NDArray[Any], threshold: Any) -> tuple[Floats, float]:
        if plane.dtype != object:
            return plane, threshold
        scale = np.abs(plane).max() or 1
        return (plane / scale).astype(float), float(threshold / scale)

    def _extract_dense_rows(self, row_indices: IntpArray) -> tuple[NDArray[Any], IntpArray]:
        block = self._matrix[row_indices]
        if self._is_sparse:
            column_indices = np.unique(block.indices[block.data != 0])
            block = block[:, column_indices].toarray()
        else:
            column_indices = np.flatnonzero((block != 0).any(axis=0))
            block = block.take(column_indices, axis=1)
        return block, np.searchsorted(self.nonzero_columns, column_indices) + 1

    def _iter_blocks(self) -> Iterator[tuple[slice, Any]]:
        cells_per_row = self._matrix.nnz // self.row_count if self._is_sparse else self.column_count
        block_row_count = max(_CELLS_PER_BLOCK // (cells_per_row + 1), 1)
        for start_index in range(0, self.row_count, block_row_count):
            self.deadline.check()
            row_slice = slice(start_index, start_index + block_row_count)
            yield row_slice, self._matrix[row_slice]

    def _compute_max_magnitudes(self) -> Floats:
        """Return each column's maximum magnitude. Raise DataError for a non-finite value."""
        max_magnitudes = np.zeros(self.column_count)
        for row_slice, block in self._iter_blocks():
            magnitudes = np.abs((block.data if self._is_sparse else block).astype(float, copy=False))
            if not np.isfinite(magnitudes).all():
                row_index, column_index = np.argwhere(~np.isfinite(magnitudes))[0][[0, -1]]
                if self._is_sparse:
                    row_index, column_index = block.tocoo().row[row_index], block.indices[row_index]
                raise DataError(
                    f"X, row {row_slice.start + row_index}, column {column_index}: "
                    f"{block[row_index, column_index]} is not a finite number. Correct it, or leave the row out."
                )
            if self._is_sparse:
                np.maximum.at(max_magnitudes, block.indices, magnitudes)
            else:
                np.maximum(max_magnitudes, magnitudes.max(axis=0), out=max_magnitudes)
        return max_magnitudes

    def _check_size(self, column_count: int) -> None:
        if min(self.row_count, column_count) * column_count > MAX_CELL_COUNT:
            raise DataError(
                f"{self.row_count:,} rows of {column_count:,} columns are too many for an exact answer: the "
                f"columns times the lesser of the two may be at most {MAX_CELL_COUNT:,}. "
                "Use fewer columns."
            )


def to_common_denominator(numbers: Any) -> tuple[list[int], int]:
    """Return the numerators of `numbers` over their least common denominator, and that denominator."""
    ratios = [_to_integer_ratio(number) for number in numbers]
    common_denominator = lcm(*{denominator for _, denominator in ratios})
    return [numerator * (common_denominator // denominator) for numerator, denominator in ratios], common_denominator


def _as_csr(X: Any) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array(validate_csr(X))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _to_integer_ratio(number: Any) -> tuple[int, int]:
    """Return the numerator and denominator of `number`, about 3 times faster than `to_fraction`."""
    if isinstance(number, (float, np.floating, Decimal)):
        return Decimal(str(number)).as_integer_ratio()
    if isinstance(number, Fraction):
        return number.numerator, number.denominator
    return int(number), 1
