"""Diagnostics about the data, recorded as codes and values during reading, training and scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Self

type DiagnosticValue = str | float | Sequence[str | float] | None
type DiagnosticValues = Mapping[str, DiagnosticValue]


class DiagnosticCode(StrEnum):
    """The kinds of diagnostic. Model files store these values, so they never change."""

    # Reading a file
    ENCODING_DETECTED = auto()
    SHEET_SELECTED = auto()
    RECORD_LIST_SELECTED = auto()
    LATE_KEYS_SKIPPED = auto()
    PREAMBLE_SKIPPED = auto()
    REPEATED_HEADERS_SKIPPED = auto()
    TOTALS_SKIPPED = auto()
    BLANK_LINES_SKIPPED = auto()

    # Inferring a schema and parsing cells
    CASE_SENSITIVE_VALUES = auto()
    MISSING_MARKER_IS_VALUE = auto()
    COLUMN_EXCLUDED = auto()
    MOSTLY_RARE_VALUES = auto()
    DURATIONS_ASSUMED = auto()
    POSSIBLE_IDENTIFIER = auto()
    WORDS_AMONG_NUMBERS = auto()
    UNPARSED_CELLS = auto()
    INFINITE_CELLS = auto()
    NON_NUMERIC_COLUMNS_EXCLUDED = auto()
    INCOMPLETE_ROWS_EXCLUDED = auto()

    # Labels
    CASE_SENSITIVE_LABELS = auto()
    LABEL_VARIANTS_MERGED = auto()
    UNLABELLED_ROWS_EXCLUDED = auto()
    MISSING_LABEL_IS_CLASS = auto()
    RARE_CLASSES = auto()
    RARE_CLASSES_EXCLUDED = auto()

    # Training
    STREAMED_FROM_DISK = auto()
    LINEAR_LEARNER_SELECTED = auto()
    SERIES_DETECTED = auto()
    WEIGHTS_ARE_COUNTS = auto()
    DUPLICATES_ACROSS_GROUPS = auto()
    LABEL_LEAKAGE = auto()
    LOWER_ACCURACY_ON_NEW_GROUPS = auto()
    LOWER_ACCURACY_ON_LATEST_ROWS = auto()
    TEXT_EXCLUDED_FROM_CARD = auto()
    MONOTONE_COLUMNS_UNUSED = auto()
    SPECIAL_VALUES = auto()
    MORE_SPECIAL_VALUES = auto()
    OUTLIERS = auto()
    MORE_OUTLIERS = auto()
    KERNEL_STORES_ROWS = auto()

    # Scoring, evaluating and updating
    TABLE_HAS_NO_HEADER = auto()
    TRAINING_HAD_NO_HEADER = auto()
    DECIMAL_MARK_CHANGED = auto()
    DATE_ORDER_CHANGED = auto()
    VALUE_DRIFT = auto()
    MISSING_VALUE_DRIFT = auto()
    UNSEEN_CATEGORY_DRIFT = auto()
    RARE_CATEGORY_DRIFT = auto()
    VOCABULARY_DRIFT = auto()
    UNSEEN_CATEGORIES = auto()
    VALUES_CLIPPED = auto()
    METRICS_WEIGHTED = auto()
    UNSEEN_LABELS = auto()
    TOP_ROWS_FLAGGED = auto()
    NEW_CLASSES = auto()
    RARE_NEW_CLASSES_EXCLUDED = auto()
    THRESHOLD_DROPPED = auto()
    BATCH_REPEATED = auto()

    # A note in a file of formats 1 to 3, which stored sentences
    STORED_TEXT = auto()


@dataclass(frozen=True)
class Diagnostic:
    """One observation about the data. `format_diagnostic` turns it into a note for the user.

    `values` holds counts, names, line numbers and other values that the model stores. Values from
    a row's cells belong in `row_values`, which is omitted from model files and reports.
    """

    code: DiagnosticCode
    column: str | None = None
    values: DiagnosticValues = field(default_factory=dict)
    row_values: DiagnosticValues = field(default_factory=dict)

    def redact(self) -> Self:
        """Return this diagnostic without its `row_values`."""
        return replace(self, row_values={})
