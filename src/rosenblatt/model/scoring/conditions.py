"""Conversion of a set of bins to a `Condition` on the feature's values."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from rosenblatt.core.conditions import Condition, FeatureClause, Predicate, PredicateKind
from rosenblatt.data.features.inputs import (
    CalendarFeature,
    CategoricalFeature,
    DenseFeature,
    IndicatorFeature,
    NumericFeature,
)
from rosenblatt.data.schema.columns import TOKEN_SENTINEL
from rosenblatt.gam.bins import FeatureBins, restore_decimal_edge


def build_bin_condition(
    feature: DenseFeature, bins: FeatureBins, bin_indices: Sequence[int], domain_bin_indices: Sequence[int] = ()
) -> Condition:
    """Return the condition that the value of `feature` is in one of `bin_indices`.

    A set of categories is expressed as the negation of its complement in `domain_bin_indices`, if that is shorter.

    >>> from rosenblatt.reporting.messages.conditions import format_condition
    >>> bins = FeatureBins(edges=np.array([18.0, 65.0]))
    >>> format_condition(build_bin_condition(NumericFeature("age"), bins, [1, 3]))
    '18 ≤ age < 65 or age is missing'
    """
    if isinstance(feature, NumericFeature):
        return Condition((FeatureClause(tuple(_iter_numeric_predicates(feature, bins, set(bin_indices)))),))
    complement = sorted(set(domain_bin_indices).difference(bin_indices))
    is_negated = 0 < len(complement) < len(bin_indices)
    level_indices = complement if is_negated else bin_indices
    predicates = tuple(_build_level_predicate(feature, level_index) for level_index in level_indices)
    return Condition((FeatureClause(predicates, is_negated),))


def _iter_numeric_predicates(feature: NumericFeature, bins: FeatureBins, bin_indices: set[int]) -> Iterator[Predicate]:
    """Yield a predicate for each run of adjacent intervals, each special value outside those, and a missing value."""
    name = feature.display_name
    edges = [-np.inf, *bins.edges.tolist(), np.inf]
    is_selected_by_special_value = {
        value: bin_index in bin_indices
        for bin_index, value in enumerate(bins.special_values.tolist(), bins.interval_count)
    }
    for is_selected, group in groupby(range(bins.interval_count), bin_indices.__contains__):
        if not is_selected:
            continue
        interval_indices = list(group)
        lower = edges[interval_indices[0]]
        upper = edges[interval_indices[-1] + 1]
        # A special token is stored as a very negative sentinel, but does not count as a number below an edge.
        min_special_value = lower if np.isinf(upper) else max(lower, TOKEN_SENTINEL / 2)
        covered_values = [value for value in is_selected_by_special_value if min_special_value <= value < upper]
        excluded_values = [value for value in covered_values if not is_selected_by_special_value[value]]
        for value in covered_values:
            del is_selected_by_special_value[value]
        yield Predicate(
            PredicateKind.INTERVAL,
            name,
            lower=_format_edge(feature, lower),
            upper=_format_edge(feature, upper),
            excluded_values=tuple(map(feature.format_value, excluded_values)),
        )
    for value, is_selected in is_selected_by_special_value.items():
        if is_selected:
            yield Predicate(PredicateKind.EQUALS, name, feature.format_value(value))
    if bins.bin_count - 1 in bin_indices:
        yield Predicate(PredicateKind.MISSING, name)


def _format_edge(feature: NumericFeature, edge: float) -> str:
    return feature.format_value(restore_decimal_edge(edge)) if np.isfinite(edge) else ""


def _build_level_predicate(
    feature: CategoricalFeature | CalendarFeature | IndicatorFeature, level_index: int
) -> Predicate:
    if isinstance(feature, IndicatorFeature):
        kind = PredicateKind.CONTAINS if level_index == 1 else PredicateKind.LACKS
        return Predicate(kind, feature.column, feature.value)
    levels = feature.levels
    is_last_bin = level_index == len(levels)
    if isinstance(feature, CalendarFeature):
        if is_last_bin:
            return Predicate(PredicateKind.CALENDAR_MISSING, feature.column, component=feature.component)
        return Predicate(PredicateKind.CALENDAR, feature.column, levels[level_index], component=feature.component)
    if is_last_bin:
        return Predicate(PredicateKind.RARE, feature.column)
    if not levels[level_index]:
        return Predicate(PredicateKind.MISSING, feature.column)
    return Predicate(PredicateKind.EQUALS, feature.column, levels[level_index])
