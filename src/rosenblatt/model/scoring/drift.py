"""Drift detection by the population stability index (PSI).

    PSI = Σ (observed − expected) × ln(observed / expected)

The sum is over buckets, which are groups of a feature's bins, and both values are fractions of the rows.
"""

from typing import Any, NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, sum_by_index
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.data.features.inputs import CategoricalFeature, IndicatorFeature, NumericFeature
from rosenblatt.data.features.sparse_features import TextFeature
from rosenblatt.data.features.values import ColumnBatch
from rosenblatt.gam.additive_model import BinIndices, FeatureBatch
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.model.scoring.conditions import build_bin_condition
from rosenblatt.model.scoring.pipeline import Predictor
from rosenblatt.reporting.messages.conditions import format_condition

_MIN_ROW_COUNT = 20
_PSI_THRESHOLD = 0.2  # the conventional limit for significant drift
_BUCKET_COUNT = 10
_MAX_UNSEEN_ROW_COUNT = 100  # of each chunk, from which examples of unseen categories are taken
_MAX_EXAMPLE_COUNT = 3
_TIME_COMPONENTS = ("trend", "time of day", "weekday", "month", "hour")


def compute_stability_index(training_counts: Floats, observed_counts: Floats) -> float:
    """Return the PSI of two arrays of row counts, with a pseudocount of 0.5 so that no bucket is empty.

    >>> round(compute_stability_index(np.array([5000, 5000]), np.array([2500, 7500])), 2)
    0.27
    """
    is_used = training_counts + observed_counts > 0
    observed = observed_counts[is_used] + 0.5
    expected = training_counts[is_used] / training_counts.sum() * observed_counts.sum() + 0.5
    return float((observed - expected) @ np.log(observed / expected) / observed.sum())


class _ObservedRange(NamedTuple):
    minimum: float = np.inf
    maximum: float = -np.inf
    outlier_count: int = 0


class _BucketCounts(NamedTuple):
    bin_to_bucket: Integers
    training_counts: Floats
    observed_counts: Floats


class DriftMonitor:
    """Accumulates bin counts over chunks, and compares them with those of training."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.features = predictor.encoder.features
        self.bins = predictor.additive_model.bins
        self.is_updating = False  # During an update, unseen categories are expected, and not reported.
        self.row_count = 0
        # These are keyed by feature index.
        self.bin_counts: dict[int, Any] = {}
        self.observed_ranges: dict[int, _ObservedRange] = {}
        self.unseen_categories: dict[int, dict[str, None]] = {}  # ordered sets
        self.empty_row_counts = [0] * len(predictor.encoder.sparse_features)

    def update(self, batch: FeatureBatch, bin_indices: BinIndices, values: ColumnBatch) -> None:
        """Count the rows of one chunk."""
        self.row_count += batch.row_count
        for feature_index, (feature, bins) in enumerate(zip(self.features, self.bins, strict=True)):
            row_bins = bin_indices[feature_index]
            counts = np.bincount(row_bins, minlength=bins.bin_count)
            self.bin_counts[feature_index] = self.bin_counts.get(feature_index, 0) + counts
            if isinstance(feature, CategoricalFeature) and counts[-1]:
                column = values.columns[feature.column]
                value_indices = column.value_indices[row_bins == bins.level_count][:_MAX_UNSEEN_ROW_COUNT]
                categories = dict.fromkeys(column.raw_values[index].strip() for index in value_indices.tolist())
                self.unseen_categories.setdefault(feature_index, {}).update(categories)
            elif isinstance(feature, NumericFeature) and counts[: bins.interval_count].any():
                numbers = batch.columns[feature_index][row_bins < bins.interval_count]
                previous = self.observed_ranges.get(feature_index, _ObservedRange())
                self.observed_ranges[feature_index] = _ObservedRange(
                    minimum=min(previous.minimum, numbers.min()),
                    maximum=max(previous.maximum, numbers.max()),
                    outlier_count=previous.outlier_count + int(np.count_nonzero(bins.mask_outliers(numbers))),
                )
        for sparse_index, matrix in enumerate(batch.sparse_matrices):
            self.empty_row_counts[sparse_index] += int(np.count_nonzero(np.diff(matrix.indptr) == 0))

    def compute_stability_indices(self) -> dict[str, float]:
        """Return each column's PSI: the maximum over the features derived from it."""
        psi_by_column: dict[str, float] = {}
        for feature_index, feature in enumerate(self.features):
            if feature_index in self.bin_counts and self.bins[feature_index].class_counts.any():
                buckets = self._count_buckets(feature_index)
                psi = compute_stability_index(buckets.training_counts, buckets.observed_counts)
                psi_by_column[feature.column] = max(psi, psi_by_column.get(feature.column, 0))
        return psi_by_column

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return at most one diagnostic for each column."""
        diagnostics: dict[str, Diagnostic] = {}
        for feature_index in self.bin_counts:
            if diagnostic := self._detect_drift(feature_index) or self._detect_unseen_values(feature_index):
                diagnostics.setdefault(self.features[feature_index].column, diagnostic)
        for feature, empty_count in zip(self.predictor.encoder.sparse_features, self.empty_row_counts, strict=True):
            if isinstance(feature, TextFeature) and empty_count > feature.empty_fraction * self.row_count:
                # Only the fraction is stored, so it is treated as exact.
                training_counts = np.array([feature.empty_fraction, 1 - feature.empty_fraction]) * 1e9
                if self._has_drifted(training_counts, np.array([empty_count, self.row_count - empty_count])):
                    values = {"fraction": empty_count / self.row_count}
                    diagnostics[feature.column] = Diagnostic(DiagnosticCode.VOCABULARY_DRIFT, feature.column, values)
        return list(diagnostics.values())

    def _count_buckets(self, feature_index: int) -> _BucketCounts:
        feature = self.features[feature_index]
        bins = self.bins[feature_index]
        if isinstance(feature, CategoricalFeature) or (
            feature.component not in _TIME_COMPONENTS and not self.predictor.has_estimated_counts
        ):
            bin_to_bucket = _assign_buckets(bins)
        else:  # Dates are expected to change, so only the fraction of missing values is compared.
            bin_to_bucket = np.append(np.zeros(bins.bin_count - 1, int), 1)
        return _BucketCounts(
            bin_to_bucket,
            training_counts=sum_by_index(bin_to_bucket, bins.row_counts),
            observed_counts=sum_by_index(bin_to_bucket, self.bin_counts[feature_index]),
        )

    def _has_drifted(self, training_counts: Floats, observed_counts: Floats) -> bool:
        """Return whether the PSI exceeds the threshold by three times its expectation under no drift."""
        if self.row_count < _MIN_ROW_COUNT or training_counts.sum() < _MIN_ROW_COUNT:
            return False
        degrees_of_freedom = np.count_nonzero(training_counts) - 1
        null_psi = degrees_of_freedom * (1 / self.row_count + 1 / training_counts.sum())
        threshold = _PSI_THRESHOLD + 3 * max(null_psi, 1 / self.row_count)
        return bool(compute_stability_index(training_counts, observed_counts) > threshold)

    def _detect_drift(self, feature_index: int) -> Diagnostic | None:
        feature = self.features[feature_index]
        bins = self.bins[feature_index]
        bin_to_bucket, training_counts, observed_counts = self._count_buckets(feature_index)
        # New rows may instead be drawn from the population that the training weights represent.
        has_weights = len(bins.weight_sums) == bins.bin_count
        weight_sums = sum_by_index(bin_to_bucket, bins.weight_sums) if has_weights else training_counts
        weighted_counts = weight_sums * (training_counts.sum() / (weight_sums.sum() or 1))
        if not all(self._has_drifted(counts, observed_counts) for counts in (training_counts, weighted_counts)):
            return None

        observed_fractions = observed_counts / observed_counts.sum()
        training_fractions = training_counts / training_counts.sum()
        bucket_index = int(np.argmax(observed_fractions - training_fractions))
        fractions = {
            "fraction": float(observed_fractions[bucket_index]),
            "training_fraction": float(training_fractions[bucket_index]),
        }
        bin_indices = np.flatnonzero(bin_to_bucket == bucket_index).tolist()
        is_categorical = isinstance(feature, CategoricalFeature)
        if is_categorical and bins.bin_count - 1 in bin_indices:
            examples = self._get_unseen_examples(feature_index)
            return Diagnostic(DiagnosticCode.UNSEEN_CATEGORY_DRIFT, feature.name, fractions, examples)
        if is_categorical and len(bin_indices) > 1:
            return Diagnostic(DiagnosticCode.RARE_CATEGORY_DRIFT, feature.name, fractions)
        values: DiagnosticValues
        missing_bin_index = 0 if is_categorical else bins.bin_count - 1
        if bin_indices == [missing_bin_index] and not isinstance(feature, IndicatorFeature):
            values = {"columns": feature.source_columns, **fractions}
            return Diagnostic(DiagnosticCode.MISSING_VALUE_DRIFT, values=values)
        training_range, observed_range = self._get_ranges(feature_index)
        values = {
            "condition": format_condition(build_bin_condition(feature, bins, bin_indices)),  # A model file stores text.
            "training_range": training_range,
            **fractions,
        }
        return Diagnostic(DiagnosticCode.VALUE_DRIFT, feature.name, values, {"observed_range": observed_range})

    def _detect_unseen_values(self, feature_index: int) -> Diagnostic | None:
        """Report unseen categories and outliers that are in too few rows to count as drift."""
        feature = self.features[feature_index]
        bins = self.bins[feature_index]
        term = self.predictor.additive_model.main_effects.get(feature_index)
        is_unseen_ignored = term is not None and term.bin_to_grid[0][-1] == len(term.row_counts) - 1
        if feature_index in self.unseen_categories and is_unseen_ignored and not self.is_updating:
            values: DiagnosticValues = {"may_be_rare": bool(bins.class_counts[-1].any())}
            examples = self._get_unseen_examples(feature_index)
            return Diagnostic(DiagnosticCode.UNSEEN_CATEGORIES, feature.name, values, examples)
        if feature_index not in self.observed_ranges or getattr(feature, "component", "") == "trend":
            return None
        outlier_count = self.observed_ranges[feature_index].outlier_count
        if outlier_count > 3 * self.row_count * bins.outlier_fraction:  # A heavy tail had outliers in training too.
            training_range, observed_range = self._get_ranges(feature_index)
            values = {"value_count": outlier_count, "training_range": training_range}
            return Diagnostic(DiagnosticCode.VALUES_CLIPPED, feature.name, values, {"observed_range": observed_range})
        return None

    def _get_unseen_examples(self, feature_index: int) -> DiagnosticValues:
        return {"examples": list(self.unseen_categories.get(feature_index, ()))[:_MAX_EXAMPLE_COUNT]}

    def _get_ranges(self, feature_index: int) -> tuple[list[float], list[float]]:
        """Return a numeric feature's training range and observed range, or two empty lists."""
        bins = self.bins[feature_index]
        if feature_index not in self.observed_ranges or not bins.standard_deviation:
            return [], []
        observed = self.observed_ranges[feature_index]
        return [bins.lower_bound, bins.upper_bound], [observed.minimum, observed.maximum]


def detect_record_drift(predictor: Predictor, batch: FeatureBatch, values: ColumnBatch) -> list[Diagnostic]:
    """Return the drift diagnostics of a few records, skipping the work if every value is in range."""
    if not any(map(_has_unseen_value, predictor.additive_model.bins, batch.columns, strict=True)):
        return []
    monitor = DriftMonitor(predictor)
    monitor.update(batch, predictor.additive_model.assign_bins(batch), values)
    return monitor.get_diagnostics()


def _has_unseen_value(bins: FeatureBins, column: np.ndarray) -> bool:
    values = column.tolist()  # On a few values, Python is faster than NumPy.
    if bins.level_count:
        return bins.level_count in values
    return any(value < bins.lower_bound or value > bins.upper_bound for value in values)


def _assign_buckets(bins: FeatureBins) -> Integers:
    """Return each bin's bucket: a decile, or one of the most frequent categories, with the others pooled.

    Each special value, the missing value and the unseen category has a separate bucket.
    """
    buckets = _BUCKET_COUNT + np.arange(bins.bin_count)
    if bins.level_count:
        buckets[np.argsort(-bins.row_counts[:-1], kind="stable")[_BUCKET_COUNT:]] = 0
        buckets[0] = _BUCKET_COUNT  # The first level is the missing value.
    else:
        counts = bins.row_counts[: bins.interval_count]
        midpoint_ranks = counts.cumsum() - counts / 2
        buckets[: bins.interval_count] = midpoint_ranks * (_BUCKET_COUNT - 1e-9) // (counts.sum() or 1)
    return np.unique(buckets, return_inverse=True)[1]
