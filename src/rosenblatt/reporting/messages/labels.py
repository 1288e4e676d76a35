"""Notes on the label column and its classes."""

from collections.abc import Callable, Sequence

from rosenblatt.core.diagnostics import DiagnosticCode
from rosenblatt.message_templates import Message, OptionReference
from rosenblatt.utils.text import format_list, pluralize, quote_value


def _format_labels(labels: Sequence[object]) -> str:
    return f"the labels {format_list(labels)}" if labels else "some labels"


def _format_case_sensitive_labels(labels: Sequence[str] = ()) -> str:
    subject = _format_labels(labels) if labels else "labels that differ only in letter case or zeros"
    return f"Read {subject} as different classes."


def _format_merged_variants(column: str, labels: Sequence[str] = ()) -> Message:
    return (
        t"Read {_format_labels(labels)} as other spellings of their classes. "
        t"If they differ, use {OptionReference('exact', column)}."
    )


def _format_unlabelled_rows(column: str, row_count: int, markers: Sequence[str] = ()) -> Message:
    note = f"Excluded {pluralize(row_count, 'row')} with no label."
    return (
        t"{note} To read {format_list(markers)} as a class, use {OptionReference('exact', column)}."
        if markers
        else note
    )


def _format_missing_label_class(row_count: int, present_class: object, missing_class: object) -> str:
    return (
        f"The label is {quote_value(present_class)} or missing, so the {pluralize(row_count, 'row')} without one "
        f"{'is' if row_count == 1 else 'are'} the class {quote_value(missing_class)}."
    )


def _format_rare_classes(min_row_count: int, labels: Sequence[object] = ()) -> str:
    subject = f"the label {format_list(labels)}" if labels else "some labels"
    return f"Under {min_row_count} rows have {subject}, too few to learn or validate well. Check for a typo."


def _format_excluded_classes(row_count: int, min_rows: int, labels: Sequence[object] = ()) -> Message:
    subject = f"the label {format_list(labels)}" if labels else "a rare label"
    return (
        t"Excluded {pluralize(row_count, 'row')} with {subject}, as a class needs {min_rows} rows. "
        t"The accuracy counts each as an error. Check for a typo, "
        t"or keep every class with {OptionReference('min_rows', 1)}."
    )


def format_unseen_labels(source: str, classes: Sequence[object], labels: Sequence[str]) -> str:
    """Return the message that `source` has `labels` that are not among the model's `classes`."""
    subject = f"the label {format_list(labels)} was" if len(labels) == 1 else f"{_format_labels(labels)} were"
    return f"{source}: {subject} not seen in training, where the labels were {format_list(classes)}."


def _format_unseen_label_rows(
    source: str, classes: Sequence[object], row_count: int, labels: Sequence[str] = ()
) -> str:
    return f"{format_unseen_labels(source, classes, labels)} Counted as wrong: {pluralize(row_count, 'row')}."


def _format_new_classes(classes: Sequence[object]) -> str:
    return f"New classes: {format_list(classes)}. Check that none is a typo."


def _format_excluded_new_classes(row_count: int, min_rows: int, labels: Sequence[str] = ()) -> str:
    subject = format_list(labels) or "an unseen label"
    return f"Excluded {pluralize(row_count, 'row')} with {subject}: a new class needs {min_rows} rows."


FORMATTERS: dict[DiagnosticCode, Callable[..., Message]] = {
    DiagnosticCode.CASE_SENSITIVE_LABELS: _format_case_sensitive_labels,
    DiagnosticCode.LABEL_VARIANTS_MERGED: _format_merged_variants,
    DiagnosticCode.UNLABELLED_ROWS_EXCLUDED: _format_unlabelled_rows,
    DiagnosticCode.MISSING_LABEL_IS_CLASS: _format_missing_label_class,
    DiagnosticCode.RARE_CLASSES: _format_rare_classes,
    DiagnosticCode.RARE_CLASSES_EXCLUDED: _format_excluded_classes,
    DiagnosticCode.UNSEEN_LABELS: _format_unseen_label_rows,
    DiagnosticCode.NEW_CLASSES: _format_new_classes,
    DiagnosticCode.RARE_NEW_CLASSES_EXCLUDED: _format_excluded_new_classes,
}
