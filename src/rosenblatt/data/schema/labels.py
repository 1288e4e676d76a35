"""The label column: inference of its classes, and encoding of labels as class indices."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.data.parsers import categories
from rosenblatt.data.schema.category_variants import find_distinct_variants, find_na_category
from rosenblatt.data.schema.sample import RowSample
from rosenblatt.data.table import SourceTable
from rosenblatt.errors import DataError, suggest_name
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import NUMBER_PATTERN, format_list, quote_value, sort_class_labels

MAX_CLASS_COUNT = 2_000
MISSING_LABEL_INDEX = -1
UNSEEN_LABEL_INDEX = -2

ClassLabel = bool | int | float | str


@dataclass(frozen=True)
class LabelSpec:
    name: str
    classes: tuple[ClassLabel, ...]  # with two classes, the last is the positive class
    is_exact: bool = False  # whether letter case and number formatting distinguish classes
    missing_tokens: tuple[str, ...] = categories.MISSING_TOKENS
    implicit_class: ClassLabel | None = None  # the class of a missing label, if only one label occurs

    def compute_key(self, cell: str) -> str | None:
        """Return the key that all variants of the class in `cell` share, or None for a missing label."""
        return categories.compute_category_key(cell, self.is_exact, self.missing_tokens)

    @cached_property
    def indices_by_key(self) -> dict[str | None, int]:
        return {self.compute_key(str(name)): class_index for class_index, name in enumerate(self.classes)}

    @cached_property
    def _indices_by_alias(self) -> dict[str | None, int]:
        """The class index of each accepted key. Boolean classes, such as yes and no, accept every Boolean token."""
        missing_index = MISSING_LABEL_INDEX if self.implicit_class is None else self.classes.index(self.implicit_class)
        class_indices = {None: missing_index} | self.indices_by_key
        for pair in categories.BOOLEAN_TOKEN_PAIRS:
            if set(pair) == self.indices_by_key.keys():
                class_indices |= {
                    token: class_indices[pair[boolean]] for token, boolean in categories.BOOLEANS_BY_TOKEN.items()
                }
        return class_indices

    def encode(self, cells: pl.Series) -> NDArray[np.int32]:
        """Return each cell's class index, or `MISSING_LABEL_INDEX` or `UNSEEN_LABEL_INDEX`."""
        text = cells.cast(pl.String).fill_null("")
        raw_values = text.unique()
        value_class_indices = pl.Series(
            [self._indices_by_alias.get(self.compute_key(cell), UNSEEN_LABEL_INDEX) for cell in raw_values.to_list()]
        )
        class_indices = text.replace_strict(raw_values, value_class_indices, return_dtype=pl.Int32)
        return class_indices.to_numpy().astype(np.int32)

    def find_class_index(self, label: ClassLabel) -> int:
        """Return the index of the class `label`. Raise DataError if there is no such class."""
        class_index = self._indices_by_alias.get(self.compute_key(str(label)), UNSEEN_LABEL_INDEX)
        if class_index < 0:
            class_names = list(map(str, self.classes))
            hint = suggest_name(str(label), class_names) or f" It has {format_list(class_names)}."
            raise DataError(f"{quote_value(self.name)} has no class {quote_value(label)}.{hint}")
        return class_index

    def with_positive_class(self, positive: ClassLabel | None) -> LabelSpec:
        """Return the spec with `positive` as the last of its two classes."""
        if positive is None:
            return self
        positive_index = self.find_class_index(positive)
        if len(self.classes) > 2:
            raise DataError(
                t"{OptionReference('positive', positive)} is for a label of two classes, and "
                t"{quote_value(self.name)} has {len(self.classes):,}: {format_list(self.classes)}."
            )
        return self if positive_index else replace(self, classes=self.classes[::-1])


def infer_label_spec(
    table: SourceTable, sample: RowSample, is_verbatim: bool
) -> tuple[LabelSpec, Counter[ClassLabel], list[Diagnostic]]:
    """Return the label spec, the row count of each class, and diagnostics."""
    location = f"{table.source}, column {quote_value(sample.target)}"
    if not sample.row_count:
        raise DataError(t"{location}: no row has a label. Choose another with {OptionReference('target')}.")
    cells = sample.label_counts["spelling"]
    dtype = cells.dtype
    raw_value_counts: Counter[str] = Counter()
    for cell, count in zip(cells.cast(pl.String), sample.label_counts["count"], strict=True):
        raw_value_counts[categories.normalize_raw_value(cell)] += count
    distinct_variants = [] if is_verbatim else find_distinct_variants(raw_value_counts)
    is_exact = dtype == pl.String and (is_verbatim or bool(distinct_variants))
    label = LabelSpec(sample.target, (), is_exact, ("",) if is_verbatim else categories.MISSING_TOKENS)
    modes_by_key: dict[str, str] = {}  # the most frequent raw value of each key
    row_counts: Counter[str] = Counter()
    for raw_value, count in sorted(raw_value_counts.items(), key=lambda item: (-item[1], item[0])):
        key = label.compute_key(raw_value) or ""
        modes_by_key.setdefault(key, raw_value)
        row_counts[key] += count
    _check_class_count(list(row_counts), sample.row_count, location, is_exact)
    if not (is_verbatim or sample.has_implicit_class):
        _check_ambiguous_labels(
            raw_value_counts + sample.missing_label_counts, distinct_variants, location, sample.target
        )

    classes = _convert_class_labels(modes_by_key, dtype, table.is_typed, is_exact)
    counts = Counter(dict(zip(classes, row_counts.values(), strict=True)))
    if sample.has_implicit_class and len(classes) == 1:
        return _add_implicit_class(label, classes[0], sample)
    diagnostics = _diagnose_labels(sample, distinct_variants, merged=raw_value_counts.keys() - modes_by_key.values())
    return replace(label, classes=tuple(sort_class_labels(classes))), counts, diagnostics


def _add_implicit_class(
    label: LabelSpec, present_class: ClassLabel, sample: RowSample
) -> tuple[LabelSpec, Counter[ClassLabel], list[Diagnostic]]:
    """Add a class for the unlabelled rows: the negation of `present_class`, such as N for Y, or else "not <class>"."""
    key = label.compute_key(str(present_class))
    missing_row_count = sample.missing_label_counts.total()
    pair = next((pair for pair in categories.BOOLEAN_TOKEN_PAIRS if key in pair), None)
    missing_class: ClassLabel
    if not isinstance(present_class, str):
        missing_class = type(present_class)(not present_class)
    elif pair:
        token = pair[1] if key == pair[0] else pair[0]
        if present_class.isupper():
            missing_class = token.upper()
        else:
            missing_class = (
                token.title() if present_class.istitle() else token.title() if present_class.istitle() else token
            )
    else:
        missing_class = f"not {present_class}"
    classes = (present_class, missing_class) if pair and key == pair[0] else (missing_class, present_class)
    values: DiagnosticValues = {
        "row_count": missing_row_count,
        "present_class": present_class,
        "missing_class": missing_class,
    }
    counts = Counter({present_class: sample.row_count - missing_row_count, missing_class: missing_row_count})
    return (
        replace(label, classes=classes, implicit_class=missing_class),
        counts,
        [Diagnostic(DiagnosticCode.MISSING_LABEL_IS_CLASS, values=values)],
    )


def _check_ambiguous_labels(counts: Counter[str], distinct_variants: list[str], location: str, name: str) -> None:
    if na_label := find_na_category(counts):
        raise DataError(
            t"{location}: {quote_value(na_label)} could be a class or a missing label. If it is a class, use "
            t"{OptionReference('exact', name)}. If not, leave those cells empty."
        )
    if distinct_variants and len(distinct_variants[0]) > 3 and distinct_variants[0][-1].isalpha():
        raise DataError(
            t"{location}: {format_list(distinct_variants)} could be one class or several. If they differ, use "
            t"{OptionReference('exact', name)}. If not, use one spelling."
        )


def _diagnose_labels(sample: RowSample, distinct_variants: list[str], merged: set[str]) -> list[Diagnostic]:
    diagnostics = []
    if distinct_variants:
        diagnostics.append(Diagnostic(DiagnosticCode.CASE_SENSITIVE_LABELS, row_values={"labels": distinct_variants}))
    if sample.missing_label_counts:
        is_text = sample.label_counts["spelling"].dtype == pl.String
        markers = sorted(sample.missing_label_counts.keys() - {""}) if is_text else []
        values = {"row_count": sample.missing_label_counts.total()}
        diagnostics.append(
            Diagnostic(DiagnosticCode.UNLABELLED_ROWS_EXCLUDED, sample.target, values, {"markers": markers})
        )
    if variants := sorted(label for label in merged if not re.fullmatch(r"[-+−]?\d+([.,]0*)?", label)):
        diagnostics.append(
            Diagnostic(DiagnosticCode.LABEL_VARIANTS_MERGED, sample.target, row_values={"labels": variants})
        )
    return diagnostics


def _check_class_count(keys: list[str], row_count: int, location: str, is_exact: bool) -> None:
    values = pl.Series(keys).cast(pl.Float64, strict=False).to_numpy()
    is_numeric = np.isfinite(values).all()
    is_mostly_distinct = len(keys) > max(2, row_count / 2)
    if not is_numeric:
        # In a small table each row may be a class, such as one image of each letter.
        is_implausible = is_mostly_distinct and (len(keys) > 64 or any(key.count(" ") > 1 for key in keys))
    elif (values != values.round()).any():
        is_implausible = is_mostly_distinct or (len(keys) > 20 and not is_exact)
    else:
        is_implausible = is_mostly_distinct and (len(keys) > 64 or np.ptp(values) > 64)
    remedy = t"choose a column of classes with {OptionReference('target')}"
    if is_implausible:
        description = "continuous" if is_numeric else "like text or an identifier"
        raise DataError(
            t"{location}: the label looks {description}, with {len(keys):,} values in {row_count:,} rows. "
            t"A perceptron predicts classes: {remedy}."
        )
    if len(keys) > MAX_CLASS_COUNT:
        raise DataError(
            t"{location}: the label has {len(keys):,} classes, and the limit is {MAX_CLASS_COUNT:,}. "
            t"If it is a measurement, {remedy}."
        )


def _convert_class_labels(
    modes_by_key: dict[str, str], dtype: pl.DataType, is_typed: bool, is_exact: bool
) -> list[ClassLabel]:
    """Return the classes in their source type. In a text file, labels that are number literals become numbers."""
    keys = list(modes_by_key)
    raw_values = list(modes_by_key.values())
    if dtype == pl.Boolean:
        return [key == "true" for key in keys]
    has_code_format = any(re.match(r"0\d|[-+]?\d{16}", raw_value) for raw_value in raw_values)
    is_numeric = all(re.fullmatch(NUMBER_PATTERN, key) for key in keys)
    if not is_numeric or (dtype == pl.String and (is_typed or has_code_format or is_exact)):
        return list(raw_values)
    is_integer = all(re.fullmatch(r"-?\d+", key) for key in keys) and not (is_typed and dtype.is_float())
    return list(map(int if is_integer else float, keys))
