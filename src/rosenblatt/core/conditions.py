"""Conditions on binned features. `reporting.messages.conditions` formats them."""

from enum import Enum, auto
from typing import NamedTuple


class PredicateKind(Enum):
    INTERVAL = auto()  # lower ≤ number < upper, except for `excluded_values`
    AT_MOST = auto()
    AT_LEAST = auto()
    EQUALS = auto()
    MISSING = auto()
    RARE = auto()  # a rare or unseen category
    CONTAINS = auto()  # A list has `value`.
    LACKS = auto()  # A list does not have `value`.
    CALENDAR = auto()  # A date's `component` is `value`.
    CALENDAR_MISSING = auto()
    OTHER = auto()  # any value that the term's other conditions do not cover
    UNSEEN = auto()  # a value outside an interaction's grid


class Predicate(NamedTuple):
    """One test of a feature's value. Operands are in the column's notation, so a date is ISO 8601."""

    kind: PredicateKind
    subject: str  # the name of the feature or its column
    value: str = ""
    lower: str = ""  # empty if unbounded
    upper: str = ""
    excluded_values: tuple[str, ...] = ()
    component: str = ""  # "weekday", "month" or "hour"


class FeatureClause(NamedTuple):
    """A set of bins of one feature: any of `predicates` is true or, if `is_negated`, none is."""

    predicates: tuple[Predicate, ...]
    is_negated: bool = False


class Condition(NamedTuple):
    """A conjunction of clauses, one for each feature."""

    clauses: tuple[FeatureClause, ...]

    @classmethod
    def from_predicate(cls, predicate: Predicate) -> Condition:
        return cls((FeatureClause((predicate,)),))

    @classmethod
    def from_conjunction(cls, *conditions: Condition) -> Condition:
        return cls(tuple(clause for condition in conditions for clause in condition.clauses))

    @property
    def is_empty(self) -> bool:
        """Whether a clause has no bins, so that no row can match."""
        return not all(clause.predicates for clause in self.clauses)
