"""Collections of row blocks, for processing a large table one block at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import reduce
from typing import Any, Protocol, Self


class BlockCollection(Protocol):
    """Blocks in memory, on disk or on a cluster. A function runs where its block is stored."""

    def map(self, function: Callable[[Any], Any]) -> Self:
        """Return a lazy collection of `function` applied to each block, recomputed on every access."""

    def cache(self) -> AbstractContextManager[Self]:
        """Return a context manager that computes the blocks once, for repeated reads."""

    def sum[Result](self, function: Callable[[Any], Result]) -> Result:
        """Apply `function` to each block, and combine the results with `add_results`."""


def add_results(first: Any, second: Any) -> Any:
    """Return `first + second`, elementwise for lists."""
    if isinstance(first, list):
        return [add_results(*pair) for pair in zip(first, second, strict=True)]
    if isinstance(first, Counter):  # Counter's + operator is several times slower.
        merged_counter = first.copy()
        merged_counter.update(second)
        return merged_counter
    return first + second


_REDUCTION_FAN_IN = 8


def reduce_delayed(combine: Callable[[Any, Any], Any], values: Sequence[Any]) -> Any:
    """Reduce Dask delayed `values` with `combine` in a fixed tree, so that scheduling cannot change the result."""
    from dask import delayed

    while len(values) > 1:
        start_indices = range(0, len(values), _REDUCTION_FAN_IN)
        values = [delayed(reduce)(combine, values[start : start + _REDUCTION_FAN_IN]) for start in start_indices]
    return values[0]


class LocalBlockCollection(Sequence[Any]):
    """An in-process `BlockCollection`, whose blocks are `function` applied lazily to `items`."""

    def __init__(self, items: Sequence[Any], function: Callable[[Any], Any] = lambda item: item) -> None:
        self.items = items
        self.function = function

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.function(self.items[index])

    def map(self, function: Callable[[Any], Any]) -> Self:
        return self._copy_with(self, function)

    def cache(self) -> AbstractContextManager[Self]:
        return nullcontext(self._copy_with([self[index] for index in range(len(self))]))

    def sum[Result](self, function: Callable[[Any], Result]) -> Result:
        combined_result: Result = reduce(add_results, (function(self[index]) for index in range(len(self))))
        return combined_result

    def _copy_with(self, items: Sequence[Any], function: Callable[[Any], Any] = lambda item: item) -> Self:
        collection = copy(self)
        collection.items = items
        collection.function = function
        return collection
