import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rosenblatt.core.folds import assign_folds


def count_rows_per_fold(folds, class_indices, fold_count):
    return np.array([np.bincount(folds[class_indices == index], minlength=fold_count) for index in set(class_indices)])


@given(st.lists(st.integers(0, 6), min_size=1), st.integers(2, 7))
def test_fold_sizes_differ_by_at_most_one_overall_and_per_class(class_indices, fold_count):
    class_indices = np.array(class_indices)
    fold_row_counts = count_rows_per_fold(
        assign_folds(class_indices, fold_count, np.random.default_rng(0)), class_indices, fold_count
    )
    assert np.ptp(fold_row_counts, axis=1).max() <= 1
    assert np.ptp(fold_row_counts.sum(axis=0)) <= 1


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-5, 9)), min_size=1), st.integers(2, 5))
def test_each_group_stays_in_one_fold_and_folds_are_nonempty(rows, fold_count):
    class_indices, groups = np.array(rows).T
    fold_indices = assign_folds(class_indices, fold_count, np.random.default_rng(0), groups)
    assert len(set(zip(groups, fold_indices, strict=True))) == len(set(groups))
    assert len(set(fold_indices)) == min(fold_count, len(set(groups)))


def test_class_counts_stay_balanced_with_unequal_group_sizes():
    rng = np.random.default_rng(0)
    groups = np.concatenate([np.repeat([-1, -2], [900, 500]), rng.integers(4000, size=8600)])
    class_indices = (rng.random(10_000) < 0.03).astype(int)
    fold_row_counts = count_rows_per_fold(assign_folds(class_indices, 5, rng, groups), class_indices, 5)
    assert np.ptp(fold_row_counts, axis=1).max() <= 2
