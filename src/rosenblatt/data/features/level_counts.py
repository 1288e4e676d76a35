"""The row counts and supports of a categorical column's values, which can be merged across blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.privacy import RowSupport
from rosenblatt.data.features.values import CategoricalColumn


class ValueCount(NamedTuple):
    row_count: int
    support: float
    sketch: int  # from `RowSupport.sketch_rows`

    def merge(self, other: ValueCount) -> ValueCount:
        """Return the combined count. Supports are not additive, since one block may duplicate another's rows."""
        sketch = self.sketch | other.sketch
        support = max(self.support, other.support, sketch.bit_count())
        return ValueCount(self.row_count + other.row_count, support, sketch)


@dataclass(frozen=True)
class LevelCounts:
    """The counts of each key and raw value. Addition merges the counts of two sets of rows."""

    keys: dict[str, ValueCount]
    raw_values: dict[tuple[str, str], ValueCount]  # by key and raw value

    @classmethod
    def from_column(cls, column: CategoricalColumn, row_support: RowSupport) -> Self:
        key_indices = {key: index for index, key in enumerate(dict.fromkeys(column.keys))}
        row_key_indices = np.array([key_indices[key] for key in column.keys], np.intp)[column.value_indices]
        raw_values = list(zip(column.keys, column.raw_values, strict=True))
        return cls(
            _count_values(list(key_indices), row_key_indices, row_support),
            _count_values(raw_values, column.value_indices, row_support),
        )

    @property
    def total_support(self) -> float:
        return sum(count.support for count in self.keys.values())

    def __add__(self, other: LevelCounts) -> LevelCounts:
        return LevelCounts(_merge_counts(self.keys, other.keys), _merge_counts(self.raw_values, other.raw_values))


def _count_values[Value](
    values: Sequence[Value], value_indices: NDArray[Any], row_support: RowSupport
) -> dict[Value, ValueCount]:
    row_counts = np.bincount(value_indices, minlength=len(values)).tolist()
    supports = row_support.sum_supports(value_indices, len(values)).tolist()
    sketches = row_support.sketch_rows(value_indices, len(values)).tolist()
    counts = map(ValueCount, row_counts, supports, sketches, strict=True)
    return {value: count for value, count in zip(values, counts, strict=True) if count.row_count}


def _merge_counts[Value](first: dict[Value, ValueCount], second: dict[Value, ValueCount]) -> dict[Value, ValueCount]:
    return first | {value: count.merge(first[value]) if value in first else count for value, count in second.items()}
