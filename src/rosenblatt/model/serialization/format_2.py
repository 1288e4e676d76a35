"""Migration of a model file from format 2 to format 3.

Format 2 was a linear model. Each encoder produced some columns of a design matrix, and there was a weight for each
of those and for each gate. A gate was a product of factors, one for each encoder that it tested. For a value that
training never saw, a factor took its value in `shares`, and the encoder added its value in `if_unknown`.

Here a "design index" is the index of such a column, and a "feature" is a binned feature of format 3.
"""

import math
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from rosenblatt.core.archive import ModelDocument
from rosenblatt.core.arrays import Floats
from rosenblatt.gam.bins import UNBOUNDED

_COMPONENTS_BY_NUMERIC_KIND = {"number": "", "trend": "trend", "time of day": "time of day", "interval": "interval"}
_CALENDAR_LEVEL_COUNTS = {"weekday": 7, "month": 12, "hour": 24}
_UNSEEN_STATE = 2  # A factor is false (0), true (1), or applied to an unseen value.


def migrate_format_2(document: ModelDocument) -> ModelDocument:
    return _Format2Converter(document).build_document()


@dataclass(eq=False)
class _MigratedFeature:
    """A binned feature, with the design columns that it replaces."""

    entry: ModelDocument  # its item in "inputs"
    value_index: int | None = None  # the design index of its numeric value
    value_encoder: ModelDocument = field(default_factory=dict)
    edges: set[float] = field(default_factory=set)
    # By design index: the bin that the column indicates or, for a numeric feature, the column's encoder.
    indicators: dict[int, Any] = field(default_factory=dict)
    encoder_indices: list[int] = field(default_factory=list)
    level_count: int = 0

    @property
    def lower_edges(self) -> Floats:
        """The lower edge of each bin, and NaN for the bin of missing values."""
        return np.array([-np.inf, *sorted(self.edges), np.nan])

    @property
    def bin_count(self) -> int:
        return self.level_count + 1 if self.level_count else len(self.edges) + 2

    def compute_design_values(self, design_index: int) -> Any:
        """Return the value of a design column in each bin."""
        indicator = self.indicators.get(design_index)
        if self.level_count:
            return (np.arange(self.bin_count) == indicator).astype(float)
        values = self.lower_edges
        if indicator is None:
            clipped = values.clip(self.value_encoder.get("low"), self.value_encoder.get("high", np.inf))
            return np.nan_to_num(clipped, nan=self.value_encoder.get("fill", 0))
        if indicator["kind"] == "missing":
            return np.isnan(values).astype(float)
        is_outlier = values > indicator["limit"] if indicator["above"] else values < indicator["limit"]
        return is_outlier.astype(float)

    def mask_unseen_bins(self, encoder: ModelDocument) -> Any:
        """Mask the bins whose values `encoder` never saw in training."""
        if self.level_count:
            return ~np.isin(np.arange(self.bin_count), list(self.indicators.values()))
        is_missing_unseen = encoder["kind"] in _COMPONENTS_BY_NUMERIC_KIND and not encoder["missing"]
        return np.isnan(self.lower_edges) & is_missing_unseen


class _RuleFactor(NamedTuple):
    """The conditions of a gate on one feature."""

    feature: _MigratedFeature
    encoder: ModelDocument
    conditions: list[ModelDocument]
    unseen_value: float

    @property
    def state_values(self) -> Floats:
        return np.array([0, 1, self.unseen_value])

    def compute_states(self) -> np.ndarray:
        """Return the factor's state in each bin."""
        results = [
            (self.feature.compute_design_values(condition["feature"]) >= condition["threshold"]) == condition["above"]
            for condition in self.conditions
        ]
        return np.where(self.feature.mask_unseen_bins(self.encoder), _UNSEEN_STATE, np.all(results, axis=0))


class _Format2Converter:
    def __init__(self, document: ModelDocument) -> None:
        self.document = document
        self.statistics = document["profile"]
        self.encoders = document["encoding"]["encoders"]
        self.class_counts = np.array(document["summary"]["counts"], float)
        self.is_kernel = document["kind"] == "kernel"
        self.bias = document["rule"]["bias"]
        zeros = np.zeros((len(self.bias), len(self.statistics["means"])))
        self.weights = (zeros if self.is_kernel else document["rule"]["weights"]).T
        self.features: dict[tuple[Any, ...], _MigratedFeature] = {}
        self.sparse_ranges: dict[int, range] = {}  # the design indices of each sparse encoder, by its index
        self.encoder_indices: list[int] = []  # by design index
        self.features_by_design_index: dict[int, _MigratedFeature] = {}
        for encoder_index, encoder in enumerate(self.encoders):
            self._register_encoder(encoder_index, encoder)
        self.rules = self._build_rules()
        self.rule_weights = self.weights[len(self.encoder_indices) :]

    def build_document(self) -> ModelDocument:
        features = list(self.features.values())
        bins: list[ModelDocument] = [self._build_bins(feature) | {"weights": []} for feature in features]
        bin_row_counts = [feature_bins["rows"].sum(axis=1) for feature_bins in bins]
        main_effects = [
            self._build_main_effect(feature, bin_row_counts[index]) | {"inputs": [index]}
            for index, feature in enumerate(features)
        ]
        rule_terms = [
            self._build_rule_term(factors, weights, bin_row_counts)
            for weights, factors in zip(self.rule_weights, self.rules, strict=True)
            if len(factors) > 1
        ]
        slopes = {
            index: self.weights[feature.value_index]
            for index, feature in enumerate(features)
            if feature.value_index is not None
        }
        sparse_encoders = [self.encoders[encoder_index] for encoder_index in self.sparse_ranges]
        sparse_entries = [
            encoder | {"terms": encoder.get("terms") or encoder["indices"]} for encoder in sparse_encoders
        ]
        return self.document | {
            "inputs": [feature.entry for feature in features] + sparse_entries,
            "bins": bins,
            "base": self.bias + sum(slope * bins[index]["mean"] for index, slope in slopes.items()),
            "slopes": [{"input": index, "points": slope} for index, slope in slopes.items()],
            "tables": main_effects + rule_terms,
            "words": [self._build_sparse_term(encoder_index) for encoder_index in self.sparse_ranges],
            "kernel": self._build_kernel(main_effects) if self.is_kernel else None,
            "estimated": True,
            "importance": self.statistics["importance"],
            "summary": self._build_summary(),
        }

    def _build_summary(self) -> ModelDocument:
        summary = self.document["summary"]
        updates = [{"source": "", "rows": 0}] * summary.get("updates", 0)
        initial_batch = {"source": summary["source"], "rows": 0 if updates else int(self.class_counts.sum())}
        return {**summary, "batches": [initial_batch, *updates]}

    def _get_or_add_feature(self, kind: str, column: str, **details: Any) -> _MigratedFeature:
        key = kind, column, details.get("part"), details.get("other")
        return self.features.setdefault(key, _MigratedFeature({"kind": kind, "column": column, **details}))

    def _register_encoder(self, encoder_index: int, encoder: ModelDocument) -> None:
        """Assign the design columns of `encoder` to a feature."""
        kind = encoder["kind"]
        column = encoder["column"]
        start = len(self.encoder_indices)
        if kind in ("text", "sparse"):
            self.encoder_indices += [encoder_index] * len(encoder["terms" if kind == "text" else "indices"])
            self.sparse_ranges[encoder_index] = range(start, len(self.encoder_indices))
            return
        indicators: list[Any]  # for each design column, with None for a numeric value
        if kind == "category":
            levels = {key: encoder[key] for key in ("levels", "keys", "variants")}
            feature = self._get_or_add_feature(kind, column, **levels)
            feature.level_count = len(encoder["levels"])
            indicators = [*range(feature.level_count + encoder["pooled"])]
            if not feature.level_count:  # No category was frequent enough to store.
                feature.level_count = 1
                feature.entry |= {"levels": [""], "keys": [""]}
        elif kind == "calendar":
            feature = self._get_or_add_feature(kind, column, part=encoder["part"])
            feature.level_count = _CALENDAR_LEVEL_COUNTS[encoder["part"]]
            indicators = [min(period, feature.level_count) for period in encoder["periods"]]
        elif kind in _COMPONENTS_BY_NUMERIC_KIND:
            component = _COMPONENTS_BY_NUMERIC_KIND[kind]
            feature = self._get_or_add_feature("number", column, part=component, other=encoder.get("until", ""))
            feature.value_index = start
            feature.value_encoder = encoder
            indicators = [None]
            if encoder["high"] < UNBOUNDED:  # An update needs an approximate distribution of each class.
                feature.edges.update(np.linspace(encoder["low"], encoder["high"], 10)[1:-1].tolist())
        else:  # an indicator of missing values or of outliers
            role = next(spec["role"] for spec in self.document["schema"]["columns"] if spec["name"] == column)
            feature = self._get_or_add_feature("number", column, part="trend" if role == "date" else "", other="")
            indicators = [encoder]
            if kind == "far":
                limit = encoder["limit"]
                feature.edges.add(math.nextafter(limit, math.inf) if encoder["above"] else limit)
        feature.encoder_indices.append(encoder_index)
        for design_index, indicator in enumerate(indicators, start):
            if indicator is not None:
                feature.indicators[design_index] = indicator
            self.features_by_design_index[design_index] = feature
            self.encoder_indices.append(encoder_index)

    def _build_rules(self) -> list[list[_RuleFactor]]:
        """Return the factors of each gate."""
        factor_indices: dict[str, int] = {}  # "shares" has an entry for each distinct factor, in order of first use.
        rules = []
        for gate in self.document["gates"]:
            ordered = sorted(gate, key=lambda condition: (condition["feature"], not condition["above"]))
            factors = []
            for encoder_index, group in groupby(ordered, lambda condition: self.encoder_indices[condition["feature"]]):
                conditions = list(group)
                factor_index = factor_indices.setdefault(repr(conditions), len(factor_indices))
                unseen_value = self.document["shares"][factor_index]
                for feature, feature_conditions in groupby(conditions, self._register_condition):
                    factors.append(
                        _RuleFactor(feature, self.encoders[encoder_index], list(feature_conditions), unseen_value)
                    )
                    unseen_value = 1.0  # All the entries of a LIBSVM row were one factor.
            rules.append(factors)
        return rules

    def _register_condition(self, condition: ModelDocument) -> _MigratedFeature:
        """Return the feature that `condition` tests, after adding a bin edge at a numeric threshold."""
        design_index = condition["feature"]
        if design_index not in self.features_by_design_index:  # an entry of a LIBSVM row
            encoder_index = self.encoder_indices[design_index]
            encoder = self.encoders[encoder_index]
            entry_index = encoder["indices"][design_index - self.sparse_ranges[encoder_index].start]
            self.features_by_design_index[design_index] = self._get_or_add_feature(
                "number", encoder["column"], part="entry", other=entry_index
            )
        feature = self.features_by_design_index[design_index]
        if design_index not in feature.indicators:
            feature.edges.add(condition["threshold"])
        return feature

    def _build_bins(self, feature: _MigratedFeature) -> ModelDocument:
        return self._build_level_bins(feature) if feature.level_count else self._build_numeric_bins(feature)

    def _build_level_bins(self, feature: _MigratedFeature) -> ModelDocument:
        class_means = self.statistics["class_means"]
        fractions = np.zeros((feature.bin_count, len(self.class_counts)))
        fractions[list(feature.indicators.values())] = class_means[:, list(feature.indicators)].T
        if class_means.any():  # They are all 0 for a file of format 1.
            fractions[-1] += (1 - fractions.sum(axis=0)).clip(0)
        return {
            "cuts": [],
            "codes": [],
            "levels": feature.level_count,
            "pools": feature.entry["kind"] == "category",
            "rows": (fractions * self.class_counts).round(6),
        }

    def _build_numeric_bins(self, feature: _MigratedFeature) -> ModelDocument:
        """Return bins whose row counts assume a normal distribution for each class, as only its mean is stored."""
        class_means = self.statistics["class_means"]
        value_indices = [
            design_index
            for design_index, candidate in self.features_by_design_index.items()
            if candidate is feature and design_index not in feature.indicators
        ]
        means = class_means[:, value_indices[0]] if value_indices else 0
        deviation = float(self.statistics["deviations"][value_indices[0]]) if value_indices else 0.0
        within_class_deviation = math.sqrt(max(0.01, 1 - np.var(means / (deviation or 1)))) * deviation or 1
        centered_edges = np.append(feature.lower_edges[:-1], np.inf)[:, None] - means
        cumulative_fractions = np.vectorize(math.erf)(centered_edges / within_class_deviation / math.sqrt(2)) / 2
        missing_fraction = feature.value_encoder.get("missing", 0)
        fractions = np.zeros((feature.bin_count, len(self.class_counts)))
        if class_means.any():
            fractions[:-1] = np.diff(cumulative_fractions, axis=0) * (1 - missing_fraction)
            fractions[-1] = missing_fraction
        return {
            "cuts": sorted(feature.edges),
            "codes": [],
            "rows": fractions * self.class_counts,
            "low": feature.value_encoder.get("low", 0.0),
            "high": feature.value_encoder.get("high", 0.0),
            "mean": feature.value_encoder.get("fill", 0.0),
            "deviation": deviation,
        }

    def _build_main_effect(self, feature: _MigratedFeature, bin_row_counts: Floats) -> ModelDocument:
        """Return the term that sums the feature's indicators, single-factor gates and unseen-value offsets."""
        contributions = np.zeros((feature.bin_count, len(self.bias)))
        mean_contribution = np.zeros(len(self.bias))
        is_missing = np.isnan(feature.lower_edges)
        states = [is_missing]  # Numeric bins that agree in all of these are merged.
        if feature.level_count:
            contributions[list(feature.indicators.values())] = self.weights[list(feature.indicators)]
        else:
            for design_index in feature.indicators:
                states.append(feature.compute_design_values(design_index))
                contributions += states[-1][:, None] * self.weights[design_index]
        for encoder_index in feature.encoder_indices:
            is_unseen = feature.mask_unseen_bins(self.encoders[encoder_index])
            contributions[is_unseen] += self.document["if_unknown"][encoder_index]
            mean_contribution += self.document["centres"][encoder_index]
        if feature.value_index is not None:
            mean_contribution -= self.weights[feature.value_index] * feature.value_encoder["fill"]
        for weights, factors in zip(self.rule_weights, self.rules, strict=True):
            if len(factors) == 1 and (factor := factors[0]).feature is feature:
                states.append(factor.compute_states())
                contributions += factor.state_values[states[-1], None] * weights
                mean_contribution += factor.unseen_value * weights

        if feature.level_count:
            is_seen = ~feature.mask_unseen_bins({})
            merge_keys = np.arange(feature.bin_count)[:, None]
        else:
            is_seen = ~is_missing | any(indicator["kind"] == "missing" for indicator in feature.indicators.values())
            merge_keys = np.transpose(states)
        needs_cell = is_seen | ~np.isclose(contributions, mean_contribution, rtol=0, atol=1e-13).all(axis=1)
        _, first_indices, grid_indices = np.unique(
            merge_keys[needs_cell], return_index=True, return_inverse=True, axis=0
        )
        bin_to_grid = np.full(feature.bin_count, len(first_indices))
        bin_to_grid[needs_cell] = grid_indices.ravel()
        coefficients = np.vstack([contributions[needs_cell][first_indices], mean_contribution])
        row_counts = np.bincount(bin_to_grid, bin_row_counts, len(coefficients))
        return {"axes": [bin_to_grid], "points": coefficients, "rows": row_counts}

    def _build_rule_term(
        self, factors: list[_RuleFactor], weights: Floats, bin_row_counts: list[Floats]
    ) -> ModelDocument:
        """Return a gate's term. Its row counts were not stored, so they assume independent features."""
        indices_by_feature = {feature: index for index, feature in enumerate(self.features.values())}
        feature_indices = [indices_by_feature[factor.feature] for factor in factors]
        row_count = self.class_counts.sum()
        axes = [factor.compute_states() for factor in factors]
        state_fractions = [
            np.bincount(states, bin_row_counts[feature_index], _UNSEEN_STATE + 1) / row_count
            for states, feature_index in zip(axes, feature_indices, strict=True)
        ]
        return {
            "inputs": feature_indices,
            "axes": axes,
            "points": reduce(np.multiply.outer, [*(factor.state_values for factor in factors), weights]),
            "rows": reduce(np.multiply.outer, state_fractions) * row_count,
            "is_gate": True,
        }

    def _build_sparse_term(self, encoder_index: int) -> ModelDocument:
        encoder = self.encoders[encoder_index]
        design_indices = self.sparse_ranges[encoder_index]
        columns = slice(design_indices.start, design_indices.stop)
        return {
            **{key: self.statistics[key][columns] for key in ("means", "deviations", "rows")},
            "weights": self.weights[columns],
            "average": self.document["centres"][encoder_index],
            "blank_is_average": encoder.get("rarity") is not None and not encoder["missing"],
        }

    def _build_kernel(self, main_effects: list[ModelDocument]) -> ModelDocument:
        """Return the kernel model with its columns in the order of format 3. A column that is new is all 0."""
        from scipy.sparse import csr_array

        source_indices: list[int] = []  # for each new column, its design index or -1
        for feature, term in zip(self.features.values(), main_effects, strict=True):
            bin_to_grid = term["axes"][0]
            design_indices_by_cell = {}
            for design_index, indicator in feature.indicators.items():
                bin_index = indicator if feature.level_count else feature.compute_design_values(design_index).argmax()
                design_indices_by_cell[bin_to_grid[bin_index]] = design_index
            first_cell = 0
            if feature.value_index is not None:
                source_indices.append(feature.value_index)
                first_cell = 1  # With a slope, the first grid cell is the reference level.
            source_indices += [
                design_indices_by_cell.get(cell, -1) for cell in range(first_cell, len(term["rows"]) - 1)
            ]
        for design_indices in self.sparse_ranges.values():
            source_indices += design_indices
        sources = np.array(source_indices)
        targets = np.flatnonzero(sources >= 0)
        shape = len(self.encoder_indices), len(sources)
        selection = csr_array((np.ones(len(targets)), (sources[targets], targets)), shape)
        kernel: ModelDocument = self.document["rule"]
        return kernel | {key: kernel[key] @ selection for key in ("rows", "centre", "factor")}
