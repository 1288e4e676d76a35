"""Detection of a column that groups the rows by entity, such as a patient id."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from rosenblatt.core.arrays import Integers
from rosenblatt.data.name_lookup import normalize_name
from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.data.schema.roles import is_identifier_name

_ENTITY_NAME_PATTERN = re.compile(
    r".*(?:key|patient|subject|participant|person|user|customer|client|household|speaker)"
    r"(?:no|nr|num|number|code|name)?"
)
_MIN_GROUP_COUNT = 10
_MIN_GROUP_COUNT_FOR_LABEL_TEST = 20
_MIN_HIGH_CARDINALITY_LEVEL_COUNT = 50


def find_candidate_group_column(cells: pl.DataFrame, columns: Sequence[ColumnSpec], labels: Integers) -> str | None:
    """Return the name of the most likely group key: a column with many values, each repeated in a few rows."""
    ranks = {}
    for column in columns:
        values = cells[column.name]
        group_indices = _encode_groups(column, values)
        if group_indices is None:
            continue
        group_count = int(group_indices.max()) + 1
        is_entity_name = _ENTITY_NAME_PATTERN.fullmatch(normalize_name(column.name)) is not None
        has_key_name = is_identifier_name(column.name) or is_entity_name
        has_high_cardinality = column.type.is_categorical and group_count >= _MIN_HIGH_CARDINALITY_LEVEL_COUNT
        predicts_labels = group_count >= _MIN_GROUP_COUNT_FOR_LABEL_TEST and _has_clustered_labels(
            group_indices, labels[values.is_not_null().to_numpy()]
        )
        if has_key_name or has_high_cardinality or predicts_labels:
            ranks[column.name] = (has_key_name, predicts_labels, group_count)
    return max(ranks, key=ranks.__getitem__, default=None)


def _encode_groups(column: ColumnSpec, values: pl.Series) -> Integers | None:
    """Return the group index of each non-null value, or None if `values` are not distributed like a key."""
    if not (column.type.is_number or column.type.is_categorical or column.type.is_excluded) or values.dtype.is_nested():
        return None
    if column.type.is_number and (values.cast(pl.Float64, strict=False) % 1 != 0).any():
        return None
    if not _MIN_GROUP_COUNT <= values.n_unique() < 0.75 * len(values):
        return None
    group_indices: Integers = values.drop_nulls().rank("dense").to_numpy().astype(np.int64) - 1
    group_sizes = np.bincount(group_indices)
    is_mostly_repeated = group_sizes[group_sizes > 1].sum() > len(values) / 2
    has_dominant_group = group_sizes.max() > len(values) / 5
    return group_indices if is_mostly_repeated and not has_dominant_group else None


def _has_clustered_labels(group_indices: Integers, labels: Integers) -> bool:
    """Return whether labels agree far more within a group than between adjacent groups.

    An ordinal feature such as age fails this test, because its adjacent values have similar labels.
    """
    class_count = int(labels.max()) + 1
    group_sizes = np.append(np.bincount(group_indices), 0)
    sorted_keys = np.sort(group_indices * class_count + labels)

    def measure_disagreement(group_offset: int) -> float:
        """Return the mean fraction of different labels in the group `group_offset` after each row's group."""
        keys = (group_indices + group_offset) * class_count + labels
        self_count = 1 if group_offset == 0 else 0
        match_counts = sorted_keys.searchsorted(keys, "right") - sorted_keys.searchsorted(keys) - self_count
        peer_counts = group_sizes[group_indices + group_offset] - self_count
        has_peers = peer_counts > 0
        return float(1 - (match_counts[has_peers] / peer_counts[has_peers]).mean())

    between_groups = measure_disagreement(group_offset=1)
    return between_groups > 0.1 and measure_disagreement(group_offset=0) < 0.6 * between_groups
