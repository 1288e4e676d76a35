"""The stored form of a model's inputs: the features that it derives from a table's columns."""

from typing import Any, Literal

from rosenblatt.core.structs import StoredStruct
from rosenblatt.data.features.inputs import (
    CalendarFeature,
    CategoricalFeature,
    DenseFeature,
    IndicatorFeature,
    NumericFeature,
)
from rosenblatt.data.features.sparse_features import ListFeature, SparseFeature, TextFeature
from rosenblatt.data.features.values import Tokenizer


class _StoredFeature(StoredStruct, frozen=True, kw_only=True, tag_field="kind"):
    column: str


class StoredNumber(_StoredFeature, frozen=True, kw_only=True, tag="number"):
    part: Literal["", "first", "second", "trend", "time of day", "interval", "entry"] = ""
    other: str | int = ""
    words: tuple[str, ...] = ()

    def to_input(self) -> NumericFeature:
        return NumericFeature(column=self.column, component=self.part, operand=self.other, special_tokens=self.words)


class StoredCalendar(_StoredFeature, frozen=True, kw_only=True, tag="calendar"):
    part: Literal["weekday", "month", "hour"]

    def to_input(self) -> CalendarFeature:
        return CalendarFeature(column=self.column, component=self.part)


class StoredCategory(_StoredFeature, frozen=True, kw_only=True, tag="category"):
    levels: tuple[str, ...]
    keys: tuple[str, ...]
    variants: tuple[str, ...]

    def to_input(self) -> CategoricalFeature:
        return CategoricalFeature(
            column=self.column,
            levels=self.levels,
            keys=self.keys,
            variants=self.variants,
        )


class StoredFlag(_StoredFeature, frozen=True, kw_only=True, tag="flag"):
    value: str

    def to_input(self) -> IndicatorFeature:
        return IndicatorFeature(column=self.column, value=self.value)


class StoredTokenizer(StoredStruct, frozen=True, kw_only=True):
    pattern: str
    ngrams: bool


class StoredText(_StoredFeature, frozen=True, kw_only=True, tag="text"):
    terms: tuple[str, ...]
    rarity: tuple[float, ...] | None
    missing: float
    tokenizer: StoredTokenizer
    slots: int | None = None

    def to_input(self) -> TextFeature:
        return TextFeature(
            column=self.column,
            vocabulary=self.terms,
            idf=self.rarity,
            empty_fraction=self.missing,
            tokenizer=Tokenizer(pattern=self.tokenizer.pattern, ngrams=self.tokenizer.ngrams),
            hash_bucket_count=self.slots,
        )


class StoredList(_StoredFeature, frozen=True, kw_only=True, tag="list"):
    terms: tuple[Any, ...]

    def to_input(self) -> ListFeature:
        return ListFeature(column=self.column, vocabulary=self.terms)


class StoredSparse(_StoredFeature, frozen=True, kw_only=True, tag="sparse"):
    terms: tuple[Any, ...]

    def to_input(self) -> SparseFeature:
        return SparseFeature(column=self.column, vocabulary=self.terms)


type StoredInput = StoredNumber | StoredCalendar | StoredCategory | StoredFlag | StoredText | StoredList | StoredSparse


def serialize_input(feature: DenseFeature | TextFeature | SparseFeature) -> StoredInput:
    """Return the stored form that corresponds to the class of `feature`."""
    match feature:
        case NumericFeature():
            return StoredNumber(
                column=feature.column, part=feature.component, other=feature.operand, words=feature.special_tokens
            )
        case CalendarFeature():
            return StoredCalendar(column=feature.column, part=feature.component)
        case CategoricalFeature():
            return StoredCategory(
                column=feature.column,
                levels=feature.levels,
                keys=feature.keys,
                variants=feature.variants,
            )
        case IndicatorFeature():
            return StoredFlag(column=feature.column, value=feature.value)
        case TextFeature():
            return StoredText(
                column=feature.column,
                terms=feature.vocabulary,
                rarity=feature.idf,
                missing=feature.empty_fraction,
                tokenizer=StoredTokenizer(pattern=feature.tokenizer.pattern, ngrams=feature.tokenizer.ngrams),
                slots=feature.hash_bucket_count,
            )
        case ListFeature():
            return StoredList(column=feature.column, terms=feature.vocabulary)
        case SparseFeature():
            return StoredSparse(column=feature.column, terms=feature.vocabulary)
