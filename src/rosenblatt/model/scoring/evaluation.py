"""Evaluation of a scored table against its labels, overall and by group."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rosenblatt.core.arrays import Integers
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.parsers.categories import normalize_cells
from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.data.schema.labels import MISSING_LABEL_INDEX, UNSEEN_LABEL_INDEX, LabelSpec
from rosenblatt.errors import DataError
from rosenblatt.model.metrics import Evaluation, LabeledScores, add_ranking_metrics
from rosenblatt.model.scoring.batch import ScoredTable, StageProgressCallback, read_sample_weights
from rosenblatt.model.scoring.pipeline import ModelConfig
from rosenblatt.reporting.messages.labels import format_unseen_labels
from rosenblatt.utils.text import quote_value, sort_class_labels

_MAX_GROUP_COUNT = 1000
_MAX_EXACT_INTEGER = 2**53
_PROGRESS_STEP_COUNT = 1000

type _GroupKey = str | None  # a normalized category, or None for a missing value


class _MetricAccumulator:
    """The confusion matrix of all rows so far, and a uniform sample of their scores."""

    def __init__(self) -> None:
        self.confusion: Any = np.zeros((), np.int64)
        self.sample: LabeledScores | None = None
        self.unseen_label_counts = Counter[str]()
        self.missing_label_count = 0
        self.row_count = 0

    @property
    def is_weighted(self) -> bool:
        return bool(self.confusion.dtype.kind == "f")

    def add(self, labeled_scores: LabeledScores, labels: pl.Series, threshold: float | None) -> None:
        class_indices = labeled_scores.codes
        self.unseen_label_counts.update(normalize_cells(labels.filter(class_indices == UNSEEN_LABEL_INDEX)))
        self.missing_label_count += int((class_indices == MISSING_LABEL_INDEX).sum())
        known_rows = labeled_scores.select_rows(class_indices >= 0)
        self.confusion = self.confusion + known_rows.compute_confusion_matrix(threshold)
        self.sample = known_rows if self.sample is None else self.sample + known_rows
        self.row_count += len(known_rows)

    def to_evaluation(self, label: LabelSpec, config: ModelConfig, *, is_calibrated: bool) -> Evaluation:
        """Return the metrics. Weights other than frequency weights are scaled to a mean of 1."""
        assert self.sample is not None
        confusion = self.confusion
        if self.is_weighted and not config.has_frequency_weights:
            confusion = confusion / (confusion.sum() / self.row_count)
        weight_scale = confusion.sum() / self.confusion.sum()
        sample = replace(self.sample, weights=self.sample.weights * weight_scale)
        evaluation = Evaluation(label.classes, confusion, dict(self.unseen_label_counts))
        return add_ranking_metrics(evaluation, sample, is_calibrated=is_calibrated)


def evaluate_scored_table(
    scored_table: ScoredTable,
    config: ModelConfig,
    threshold: float | None,
    group_by: str | int | None,
    progress: StageProgressCallback | None,
    *,
    is_calibrated: bool,
) -> Evaluation:
    """Consume `scored_table`, and return its metrics overall and for each value of the column `group_by`."""
    table = scored_table.table
    label = scored_table.drift_monitor.predictor.schema.label
    group_column = None if group_by is None else NameResolver(table.layout.column_names, table.source).find(group_by)
    overall = _MetricAccumulator()
    groups = defaultdict[_GroupKey, _MetricAccumulator](_MetricAccumulator)
    group_names: dict[_GroupKey, str] = {}
    for chunk_index, (chunk, parsed, _, scores) in enumerate(scored_table.chunks):
        labels = parsed[label.name]
        weights = read_sample_weights(chunk, parsed, config.weight_column)
        labeled_scores = LabeledScores.from_arrays(scores, label.encode(labels), weights, seed=chunk_index)
        overall.add(labeled_scores, labels, threshold)
        if group_column is not None:
            for key, row_indices in _group_rows(chunk.cells[group_column], group_names):
                groups[key].add(labeled_scores.select_rows(row_indices), labels[row_indices], threshold)
        if progress:
            completed_steps = int(_PROGRESS_STEP_COUNT * chunk.fraction_read)
            progress(f"Read {overall.row_count:,} rows", completed_steps, _PROGRESS_STEP_COUNT)

    _require_known_labels(overall, table.source, label)
    table.diagnostics.extend(_iter_label_diagnostics(overall, table.source, label, config))
    group_evaluations = {
        key: group.to_evaluation(label, config, is_calibrated=is_calibrated)
        for key, group in groups.items()
        if group.confusion.any()
    }
    return replace(
        overall.to_evaluation(label, config, is_calibrated=is_calibrated),
        diagnostics=tuple(table.diagnostics),
        shift=scored_table.drift_monitor.compute_stability_indices(),
        groups=_sort_groups(group_evaluations, group_names),
    )


def _require_known_labels(accumulator: _MetricAccumulator, source: str, label: LabelSpec) -> None:
    if accumulator.confusion.any():
        return
    if unseen_labels := sorted(accumulator.unseen_label_counts):
        raise DataError(f"{format_unseen_labels(source, label.classes, unseen_labels)} Spell them as in training.")
    raise DataError(f"{source} has no row with a label in {quote_value(label.name)}.")


def _iter_label_diagnostics(
    accumulator: _MetricAccumulator, source: str, label: LabelSpec, config: ModelConfig
) -> Iterator[Diagnostic]:
    if accumulator.is_weighted:
        yield Diagnostic(DiagnosticCode.METRICS_WEIGHTED, config.weight_column)
    if unseen_counts := accumulator.unseen_label_counts:
        values: DiagnosticValues = {"source": source, "classes": label.classes, "row_count": unseen_counts.total()}
        yield Diagnostic(DiagnosticCode.UNSEEN_LABELS, values=values, row_values={"labels": sorted(unseen_counts)})
    if missing_count := accumulator.missing_label_count:
        yield Diagnostic(DiagnosticCode.UNLABELLED_ROWS_EXCLUDED, label.name, {"row_count": missing_count})


def _group_rows(cells: pl.Series, group_names: dict[_GroupKey, str]) -> Iterator[tuple[_GroupKey, Integers]]:
    """Return each category's key and row indices, and add its first raw value to `group_names`."""
    if cells.dtype.is_nested():
        raise DataError(f"{quote_value(cells.name)} holds lists, which cannot be groups.")
    strings = cells.cast(pl.String)
    keys = ColumnSpec(cells.name, "category").compute_keys(strings)
    frame = pl.DataFrame({"key": keys, "name": normalize_cells(strings)})
    groups = frame.with_row_index().group_by("key").agg("index", pl.col("name").first())
    for key, name in groups.select("key", "name").iter_rows():
        group_names.setdefault(key, name)
    if len(group_names) > _MAX_GROUP_COUNT:
        raise DataError(
            f"{quote_value(cells.name)} has over {_MAX_GROUP_COUNT:,} values, the maximum number of groups. "
            "Choose a column with fewer, such as a binned one."
        )
    return zip(groups["key"], (row_indices.to_numpy() for row_indices in groups["index"]), strict=True)


def _sort_groups(groups: dict[_GroupKey, Evaluation], group_names: dict[_GroupKey, str]) -> dict[Any, Evaluation]:
    """Return `groups` keyed and sorted by value, with None last. The values are numbers if all keys are numeric."""
    keys = [key for key in groups if key is not None]
    numbers = pl.Series(keys, dtype=pl.String).cast(pl.Float64, strict=False).to_list()
    values: list[Any]
    if all(number is not None and abs(number) < _MAX_EXACT_INTEGER for number in numbers):
        values = [int(number) if number.is_integer() else number for number in numbers]
    else:
        values = [group_names[key] for key in keys]
    keys_by_value = dict(zip(values, keys, strict=True))
    sorted_groups = {value: groups[keys_by_value[value]] for value in sort_class_labels(keys_by_value)}
    if None in groups:
        sorted_groups[None] = groups[None]
    return sorted_groups
