"""Stratified and grouped assignment of rows to cross-validation folds."""

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats, Integers


def assign_folds(
    class_indices: Integers, fold_count: int, rng: np.random.Generator, groups: Integers | None = None
) -> NDArray[np.intp]:
    """Return each row's fold index, stratified by class. Rows with the same value in `groups` get the same fold.

    >>> codes, groups = np.array([0, 0, 0, 0, 1, 1]), np.array([7, 7, 8, 9, 10, 11])
    >>> assign_folds(codes, 2, np.random.default_rng(0), groups)[:4]
    array([0, 0, 1, 1])
    """
    if groups is not None:
        unique_groups, groups = np.unique(groups, return_inverse=True)
        if len(unique_groups) < len(class_indices):
            return _assign_groups(class_indices, fold_count, rng, groups)[groups]
    permutation = rng.permutation(len(class_indices))
    fold_indices = np.empty(len(class_indices), np.intp)
    row_indices_by_class = permutation[np.argsort(class_indices[permutation], kind="stable")]
    fold_indices[row_indices_by_class] = np.arange(len(class_indices)) % fold_count
    return fold_indices


def _assign_groups(
    class_indices: Integers, fold_count: int, rng: np.random.Generator, groups: Integers
) -> NDArray[np.intp]:
    """Return each group's fold index.

    Groups are assigned in descending order of size, each to the fold with the fewest rows of its classes.
    Groups with equal size, rarest class and count of that class form a stratum, which is assigned in one step:
    there may be millions of groups, but there are few strata.
    """
    class_counts = np.bincount(class_indices)
    group_sizes = np.bincount(groups)
    frequency_ranks = class_counts.argsort(kind="stable").argsort()[class_indices]
    rarest_class_ranks = np.full(len(group_sizes), len(class_counts))
    np.minimum.at(rarest_class_ranks, groups, frequency_ranks)
    rarest_class_counts = np.bincount(groups[frequency_ranks == rarest_class_ranks[groups]])
    sort_keys = np.stack([-rarest_class_counts, rarest_class_ranks, -group_sizes])
    permutation = rng.permutation(len(group_sizes))
    group_order = permutation[np.lexsort(sort_keys[:, permutation])]
    stratum_starts = np.flatnonzero(np.diff(sort_keys[:, group_order]).any(axis=0)) + 1
    row_order = np.argsort(group_order.argsort()[groups], kind="stable")
    row_starts = group_sizes[group_order].cumsum()[stratum_starts - 1]

    fold_indices = np.empty(len(group_sizes), np.intp)
    fold_class_counts = np.zeros((fold_count, len(class_counts)))
    for stratum_groups, stratum_row_indices in zip(
        np.split(group_order, stratum_starts), np.split(row_order, row_starts), strict=True
    ):
        mean_class_counts = np.bincount(class_indices[stratum_row_indices], minlength=len(class_counts)) / len(
            stratum_groups
        )
        class_fractions = mean_class_counts / np.maximum(class_counts, 1)
        # Measured in groups of this stratum. The second term breaks ties in favor of the smaller fold.
        fold_loads = fold_class_counts @ class_fractions / (
            mean_class_counts @ class_fractions
        ) + 1e-3 * fold_class_counts.sum(axis=1) / len(class_indices)
        fold_indices[stratum_groups] = np.repeat(
            np.arange(fold_count), _allocate_to_min_load(fold_loads, len(stratum_groups))
        )
        np.add.at(fold_class_counts, (fold_indices[groups[stratum_row_indices]], class_indices[stratum_row_indices]), 1)
    return fold_indices


def _allocate_to_min_load(loads: Floats, item_count: int) -> Integers:
    """Return each fold's item count after greedily assigning `item_count` unit loads to the least loaded fold."""
    sorted_loads = np.sort(loads)
    target_load = ((sorted_loads.cumsum() + item_count) / np.arange(1, len(sorted_loads) + 1)).min()
    allocations: Integers = np.maximum(0, target_load - loads).astype(np.intp)
    allocations[np.argsort(loads + allocations, kind="stable")[: item_count - allocations.sum()]] += 1
    return allocations
