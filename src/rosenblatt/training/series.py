"""Division of a time series into contiguous blocks, each of which stays in one fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rosenblatt.core.arrays import Floats, Integers
from rosenblatt.data.features.values import ColumnBatch
from rosenblatt.data.schema.columns import ColumnSpec, replace_sentinels_with_nan
from rosenblatt.gam.series import count_blocks


@dataclass(frozen=True, eq=False)
class Series:
    time_column: str | None  # None if the rows are in time order
    edges: Floats  # the times, or the row indices, at which a block starts

    def assign_blocks(self, values: ColumnBatch, row_indices: Integers) -> Floats:
        """Return each row's block index, or NaN if its time is missing."""
        if self.time_column is None:
            return self.edges.searchsorted(row_indices, "right").astype(float)
        times = replace_sentinels_with_nan(values.columns[self.time_column])
        return np.where(np.isnan(times), np.nan, self.edges.searchsorted(times, "right"))


def find_series(
    columns: Sequence[ColumnSpec], sample: ColumnBatch, labels: Integers, time_column: str | None, row_count: int
) -> Series | None:
    """Return the blocks, if `sample` is a series by `time_column` or else in the order of its rows.

    `row_count` is that of the entire table.
    """
    numbers = [replace_sentinels_with_nan(sample.columns[column.name]) for column in columns if column.type.is_number]
    categories = [
        labels,
        *(sample.columns[column.name].value_indices for column in columns if column.type.is_categorical),
    ]
    if time_column is not None:
        times = replace_sentinels_with_nan(sample.columns[time_column])
        order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        block_count = count_blocks([column[order] for column in numbers], [column[order] for column in categories])
        edges = np.unique(times[order[len(order) * np.arange(1, block_count) // max(1, block_count)]])
        if len(edges) == block_count - 1:  # Equal times can leave too few blocks.
            return Series(time_column, edges)
    if block_count := count_blocks(numbers, categories):
        return Series(None, row_count * np.arange(1, block_count) / block_count)
    return None
