"""`TermSummary`: one term of a model, with conditions in the data's names and units.

The terminal, the JSON output, the HTML page, `Model.terms` and `Model.scorecards` are all views of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers
from rosenblatt.core.conditions import Condition, Predicate, PredicateKind
from rosenblatt.data.features.inputs import DenseFeature
from rosenblatt.data.features.sparse_features import SparseFeature, TextFeature
from rosenblatt.gam.additive_model import BinnedTerm, SparseLinearTerm
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.card_items import extract_card_items
from rosenblatt.gam.round_numbers import find_shortest_decimals
from rosenblatt.model.scoring.conditions import build_bin_condition
from rosenblatt.model.scoring.pipeline import Predictor

# A weight multiplies a number, is added if a condition is true, or multiplies a TF-IDF value.
type LinearTermKind = Literal["number", "condition", "word"]


class DesignColumn(NamedTuple):
    """A column of the design matrix: a named value, or the indicator of a condition."""

    definition: str | Condition
    kind: LinearTermKind


@dataclass(frozen=True, eq=False)
class TermRow:
    """A row that matches `condition` gets `contributions + slope × (value − pivot)`."""

    condition: Condition
    contributions: Floats  # (n_outputs,)
    row_count: int | None  # in training, if known
    slope: Floats | None = None
    pivot: float = 0.0
    bin_indices: tuple[int, ...] = ()  # of a main effect


class TokenWeight(NamedTuple):
    name: str
    weight: float
    effect: float  # the weight times the standard deviation
    row_count: int


@dataclass(frozen=True, eq=False)
class TermSummary(ABC):
    """One term. Its properties are computed on first use, because a term may have millions of categories."""

    predictor: Predictor
    feature_indices: tuple[int, ...]  # Sparse features are numbered after the dense ones.

    @property
    @abstractmethod
    def name(self) -> str: ...

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The distinct source columns."""
        features = self.predictor.encoder.all_features
        return tuple(dict.fromkeys(name for index in self.feature_indices for name in features[index].source_columns))

    @cached_property
    def rows(self) -> list[TermRow]:
        """The mutually exclusive conditions, with their contributions. A sparse term has none."""
        return []

    @abstractmethod
    def iter_design_columns(self) -> Iterator[DesignColumn]:
        """Yield the term's columns of the design matrix, in order."""


@dataclass(frozen=True, eq=False)
class MainEffectSummary(TermSummary):
    """The slope and the step function of one dense feature."""

    @property
    def feature_index(self) -> int:
        return self.feature_indices[0]

    @property
    def feature(self) -> DenseFeature:
        return self.predictor.encoder.features[self.feature_index]

    @property
    def bins(self) -> FeatureBins:
        return self.predictor.additive_model.bins[self.feature_index]

    @property
    def slope(self) -> Floats | None:
        return self.predictor.additive_model.slopes.get(self.feature_index)

    @property
    def binned_term(self) -> BinnedTerm | None:
        return self.predictor.additive_model.main_effects.get(self.feature_index)

    @property
    def name(self) -> str:
        is_trend = getattr(self.feature, "component", "") == "trend"
        return f"{self.feature.column} (trend)" if is_trend else self.feature.name

    @property
    def bin_to_grid(self) -> Integers:
        """Each bin's grid index. With only a slope, that is 0 for the intervals and 1 for the other bins."""
        if self.binned_term is None:
            return (np.arange(self.bins.bin_count) >= self.bins.interval_count).astype(int)
        return self.binned_term.bin_to_grid[0]

    @property
    def sum_of_squares(self) -> float:
        """The sum of the squared contributions over the training rows."""
        total = 0.0 if self.binned_term is None else self.binned_term.sum_of_squares
        if self.slope is not None:
            total += float(np.square(self.slope * self.bins.standard_deviation).sum() * self.bins.class_counts.sum())
        return total

    @cached_property
    def rows(self) -> list[TermRow]:
        bins = self.bins
        output_count = self.predictor.scorer.output_count
        coefficients = np.zeros((2, output_count)) if self.binned_term is None else self.binned_term.coefficients
        default_index = len(coefficients) - 1  # the grid cell of unseen values
        has_exact_counts = bins.row_counts.any() and not (self.predictor.has_estimated_counts and bins.interval_count)
        rows = []
        for grid_index, bin_indices in enumerate(group_bins(self.bin_to_grid, len(coefficients))[:default_index]):
            if bin_indices:
                condition = build_feature_condition(self.predictor, self.feature_index, bin_indices)
                row_count = round(bins.row_counts[bin_indices].sum()) if has_exact_counts else None
                row = TermRow(condition, coefficients[grid_index], row_count, bin_indices=tuple(bin_indices))
                rows.append(self._add_slope(row))
        rows.sort(key=lambda row: row.bin_indices[0])
        is_unordered = not bins.interval_count and self.feature.source_columns == (self.feature.name,)
        if is_unordered and output_count == 1:
            rows.sort(key=lambda row: -row.contributions[0])
        if coefficients[default_index].any() and (self.bin_to_grid == default_index).any():
            condition = Condition.from_predicate(Predicate(PredicateKind.OTHER, self.feature.name))
            rows.append(TermRow(condition, coefficients[default_index], row_count=None))
        return rows

    def iter_design_columns(self) -> Iterator[DesignColumn]:
        if self.slope is not None:
            yield DesignColumn(self.feature.name, "number")
        if self.binned_term is not None:
            start = 0 if self.slope is None else 1  # With a slope, the first grid cell is the reference level.
            for bin_indices in group_bins(self.bin_to_grid, len(self.binned_term.row_counts))[start:-1]:
                yield DesignColumn(
                    build_feature_condition(self.predictor, self.feature_index, bin_indices), "condition"
                )

    def _add_slope(self, row: TermRow) -> TermRow:
        """Return a row of intervals with the slope, measured from a round number near the mean."""
        bins = self.bins
        if self.slope is None or row.bin_indices[0] >= bins.interval_count or bins.lower_bound >= bins.upper_bound:
            return row
        lower, upper = bins.mean + bins.standard_deviation * np.array([[-0.5], [0.5]])
        pivot = float(find_shortest_decimals(lower, upper)[0]) if bins.standard_deviation else 0.0
        contributions = row.contributions + self.slope * (pivot - bins.mean)
        return replace(row, contributions=contributions, slope=self.slope, pivot=pivot)


@dataclass(frozen=True, eq=False)
class InteractionSummary(TermSummary):
    """A pairwise interaction or a rule."""

    binned_term: BinnedTerm

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(self.predictor.encoder.features[index].name for index in self.feature_indices)

    @property
    def name(self) -> str:
        return " and ".join(self.feature_names)

    @property
    def is_rule(self) -> bool:
        return self.binned_term.is_rule

    @property
    def sum_of_squares(self) -> float:
        """The sum of the squared contributions over the training rows."""
        return self.binned_term.sum_of_squares

    @cached_property
    def axis_conditions(self) -> list[list[Condition]]:
        """For each feature, the condition of each grid index but the last, which is for unseen values."""
        term = self.binned_term
        axes = []
        for index, bin_to_grid, size in zip(self.feature_indices, term.bin_to_grid, term.row_counts.shape, strict=True):
            domain = _drop_pooled_bins(self.predictor, index, np.flatnonzero(bin_to_grid < size - 1).tolist())
            bin_groups = group_bins(bin_to_grid, size)[:-1]
            axes.append([build_feature_condition(self.predictor, index, group, domain) for group in bin_groups])
        return axes

    @property
    def rule_condition(self) -> Condition:
        """The conjunction under which a rule fires."""
        return Condition.from_conjunction(*(true_condition for _, true_condition in self.axis_conditions))

    @cached_property
    def rows(self) -> list[TermRow]:
        term = self.binned_term
        axes = [
            [*conditions, Condition.from_predicate(Predicate(PredicateKind.UNSEEN, name))]
            for conditions, name in zip(self.axis_conditions, self.feature_names, strict=True)
        ]
        rows = []
        for cell in np.ndindex(term.row_counts.shape):
            condition = Condition.from_conjunction(*(axis[index] for axis, index in zip(axes, cell, strict=True)))
            is_seen = all(index < len(axis) - 1 for axis, index in zip(axes, cell, strict=True))
            if not condition.is_empty and (is_seen or term.coefficients[cell].any()):
                row_count = None if self.predictor.has_estimated_counts else round(term.row_counts.item(cell))
                rows.append(TermRow(condition, term.coefficients[cell], row_count))
        return rows

    def iter_design_columns(self) -> Iterator[DesignColumn]:
        """Yield each grid cell of a pair, or each single condition of a rule."""
        if self.is_rule:
            conditions = [true_condition for _, true_condition in self.axis_conditions]
        else:
            conditions = [Condition.from_conjunction(*cell) for cell in product(*self.axis_conditions)]
        return (DesignColumn(condition, "condition") for condition in conditions)


@dataclass(frozen=True, eq=False)
class SparseTermSummary(TermSummary):
    """A weight for each token of a text, value of a list, or entry of a LIBSVM row."""

    feature: TextFeature | SparseFeature
    linear_term: SparseLinearTerm

    @property
    def name(self) -> str:
        return self.feature.column

    def get_top_tokens(self, output_index: int, max_count: int | None) -> list[TokenWeight]:
        """Return the `max_count` tokens with the largest absolute effect on one output."""
        names = self.feature.feature_names
        weights = self.linear_term.coefficients[:, output_index]
        effects = weights * self.linear_term.standard_deviations
        row_counts = self.linear_term.row_counts
        return [
            TokenWeight(names[index], float(weights[index]), float(effects[index]), round(row_counts[index]))
            for index in np.argsort(-np.abs(effects), kind="stable")[:max_count].tolist()
        ]

    def iter_design_columns(self) -> Iterator[DesignColumn]:
        kind: LinearTermKind = "number"
        if isinstance(self.feature, TextFeature):
            kind = "word" if self.feature.idf else "condition"
        return (DesignColumn(name, kind) for name in self.feature.feature_names)


def summarize_terms(predictor: Predictor) -> list[TermSummary]:
    """Return the main effects, sparse terms, pairs and rules, in the order of the design matrix.

    For a kernel model, they name the features, but their contributions are all 0.
    """
    model = predictor.additive_model
    terms: list[TermSummary] = [
        MainEffectSummary(predictor, (index,)) for index in sorted({*model.slopes, *model.main_effects})
    ]
    sparse_pairs = zip(predictor.encoder.sparse_features, model.sparse_terms, strict=True)
    for index, (feature, linear_term) in enumerate(sparse_pairs, len(model.bins)):
        terms.append(SparseTermSummary(predictor, (index,), feature, linear_term))
    return [*terms, *summarize_interactions(predictor)]


def summarize_interactions(predictor: Predictor) -> list[InteractionSummary]:
    """Return the pairs, and then the rules."""
    return [InteractionSummary(predictor, term.feature_indices, term) for term in predictor.additive_model.interactions]


def sort_terms(terms: list[TermSummary], importances: dict[str, float]) -> list[TermSummary]:
    """Return the main effects by descending feature importance, then the interactions, then the sparse terms."""

    def get_sort_key(term: TermSummary) -> float:
        if isinstance(term, MainEffectSummary):
            return -importances.get(term.columns[0], 0)
        return 1 if isinstance(term, InteractionSummary) else 2

    return sorted(terms, key=get_sort_key)


def build_item_rows(predictor: Predictor) -> list[TermRow]:
    """Return the items of a points card. Unlike a term's rows, they are not mutually exclusive."""
    items = []
    for feature_index, bin_mask, points in extract_card_items(predictor.additive_model):
        bins = predictor.additive_model.bins[feature_index]
        feature = predictor.encoder.features[feature_index]
        condition = build_bin_condition(feature, bins, np.flatnonzero(bin_mask).tolist())
        items.append(TermRow(condition, np.array([float(points)]), round(bins.row_counts[bin_mask].sum())))
    return items


def group_bins(group_indices: Integers, group_count: int) -> list[list[int]]:
    """Return the bin indices of each group, given each bin's group index."""
    groups: list[list[int]] = [[] for _ in range(group_count)]
    for bin_index, group_index in enumerate(group_indices.tolist()):
        groups[group_index].append(bin_index)
    return groups


def build_feature_condition(
    predictor: Predictor, feature_index: int, bin_indices: list[int], domain_bin_indices: list[int] | None = None
) -> Condition:
    """Return `build_bin_condition` of `bin_indices`, without naming the levels that are pooled as rare."""
    return build_bin_condition(
        predictor.encoder.features[feature_index],
        predictor.additive_model.bins[feature_index],
        _drop_pooled_bins(predictor, feature_index, bin_indices),
        domain_bin_indices or (),
    )


def _drop_pooled_bins(predictor: Predictor, feature_index: int, bin_indices: list[int]) -> list[int]:
    """Return `bin_indices` without the levels that share the main effect's grid cell for rare values."""
    term = predictor.additive_model.main_effects.get(feature_index)
    has_pooled_levels = predictor.additive_model.bins[feature_index].has_pooled_levels
    if term is None or not has_pooled_levels or predictor.has_estimated_counts:
        return bin_indices
    bin_to_grid = term.bin_to_grid[0]
    is_constant = len(term.row_counts) == 2 and np.count_nonzero(term.row_counts) == 1 and bin_to_grid[-1] == 0
    if is_constant:
        return bin_indices
    missing_and_rare_indices = (0, len(bin_to_grid) - 1)
    return [
        index for index in bin_indices if bin_to_grid[index] != bin_to_grid[-1] or index in missing_and_rare_indices
    ]
