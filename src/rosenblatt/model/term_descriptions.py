"""The names that the API returns for linear features, rules and bins."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rosenblatt.model.scoring.conditions import build_bin_condition
from rosenblatt.model.scoring.pipeline import Predictor
from rosenblatt.model.term_summary import (
    InteractionSummary,
    LinearTermKind,
    build_feature_condition,
    group_bins,
    summarize_interactions,
    summarize_terms,
)
from rosenblatt.reporting.messages.conditions import format_condition

_QUARTILE_SCALE = 3.999  # Just under 4, so that the highest rank is in the fourth quartile.


class LinearFeature(NamedTuple):
    """A named column of the design matrix."""

    name: str
    columns: tuple[str, ...]  # its source columns
    kind: LinearTermKind


def iter_linear_features(predictor: Predictor) -> Iterator[LinearFeature]:
    """Yield each column of the design matrix. Each rule's single conditions, and then the rules, come last."""
    rules = []
    for term in summarize_terms(predictor):
        suffix = ""
        if isinstance(term, InteractionSummary) and term.is_rule:
            rules.append(term)
            suffix = f" (in gate {len(rules)})"
        for definition, kind in term.iter_design_columns():
            name = definition if isinstance(definition, str) else format_condition(definition)
            yield LinearFeature(name + suffix, term.columns, kind)
    for rule in rules:
        yield LinearFeature(format_condition(rule.rule_condition), rule.columns, "condition")


def format_rule_names(predictor: Predictor) -> list[str]:
    return [format_condition(term.rule_condition) for term in summarize_interactions(predictor) if term.is_rule]


def format_bin_labels(predictor: Predictor, feature_index: int) -> list[str]:
    """Return, for each bin of a feature, the condition of its merged bin.

    If all of a number's intervals are merged, each is labelled with its quartile instead.
    """
    feature = predictor.encoder.features[feature_index]
    bins = predictor.additive_model.bins[feature_index]
    term = predictor.additive_model.main_effects.get(feature_index)
    group_ids = -1 - np.arange(bins.bin_count)  # By default, each bin is a separate group.
    if term is not None:
        has_coefficient = term.bin_to_grid[0] < len(term.row_counts) - 1
        is_interval = np.arange(bins.bin_count) < bins.interval_count
        group_ids = np.where(has_coefficient | is_interval, term.bin_to_grid[0], group_ids)
    if bins.interval_count and (term is None or len(set(group_ids[: bins.interval_count])) == 1):
        counts = bins.row_counts[: bins.interval_count]
        quartiles = (counts.cumsum() - counts / 2) * _QUARTILE_SCALE // (counts.sum() or 1)
        group_ids[: bins.interval_count] = bins.bin_count + quartiles
    group_indices = np.unique(group_ids, return_inverse=True)[1]
    labels = []
    for bin_indices in group_bins(group_indices, int(group_indices.max()) + 1):
        condition = build_feature_condition(predictor, feature_index, bin_indices)
        if condition.is_empty:  # Every level is pooled as rare.
            condition = build_bin_condition(feature, bins, bin_indices)
        labels.append(format_condition(condition))
    return [labels[group_index] for group_index in group_indices]
