"""Classification, ranking and calibration metrics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats, Integers, Mask
from rosenblatt.core.calibration import compute_log_loss
from rosenblatt.core.classifiers import compute_log_probabilities, compute_probabilities, predict_class_indices
from rosenblatt.core.diagnostics import Diagnostic
from rosenblatt.data.schema.labels import ClassLabel
from rosenblatt.reporting.messages import format_diagnostics
from rosenblatt.utils.text import format_percent

_TAIL_THRESHOLDS = [0.0001, 0.0002, 0.0005, *(permille / 1000 for permille in range(1, 10)), 0.015, 0.025]
# The lower edges of the bins of `Evaluation.histogram`: each percent, and finer steps in both tails.
PROBABILITY_THRESHOLDS = sorted(
    {
        *(percent / 100 for percent in range(100)),
        *_TAIL_THRESHOLDS,
        *(round(1 - threshold, 4) for threshold in _TAIL_THRESHOLDS),
    }
)

# The key in `Evaluation.unseen` of the classes that training excluded, whose names are not stored.
RARE_CLASSES = "(rare classes)"

_MAX_SAMPLE_ROW_COUNT = 1_000_000
_MAX_SAMPLE_SCORE_COUNT = 2**24  # rows × outputs
_DECILE_COUNT = 10


@dataclass(frozen=True, eq=False)
class LabeledScores:
    """Scores with their labels. Addition concatenates two, and samples uniformly past a size limit."""

    scores: Floats  # (n_rows, n_outputs)
    codes: Integers  # each row's class index
    weights: Floats
    sampling_keys: NDArray[np.float32]  # Uniform random numbers: the rows with the lowest are kept.
    row_indices: Integers  # each row's position in its table, from 0, or -1 if unknown

    @classmethod
    def from_arrays(
        cls,
        scores: Floats,
        class_indices: Integers,
        weights: Floats | None,
        seed: int,
        row_indices: Integers | None = None,
    ) -> LabeledScores:
        row_count = len(class_indices)
        return cls(
            scores,
            class_indices,
            weights=np.ones(row_count) if weights is None else weights,
            sampling_keys=np.random.default_rng(seed).random(row_count, np.float32),
            row_indices=np.arange(row_count) if row_indices is None else row_indices,
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __add__(self, other: LabeledScores) -> LabeledScores:
        array_pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        combined = LabeledScores(*(np.concatenate(pair) for pair in array_pairs))
        max_row_count = min(_MAX_SAMPLE_ROW_COUNT, _MAX_SAMPLE_SCORE_COUNT // self.scores.shape[1])
        if len(combined) <= max_row_count:
            return combined
        key_limit = np.partition(combined.sampling_keys, max_row_count)[max_row_count]
        return combined.select_rows(combined.sampling_keys < key_limit)

    def select_rows(self, rows: Mask | Integers) -> LabeledScores:
        return LabeledScores(*(array[rows] for array in vars(self).values()))

    def compute_confusion_matrix(self, threshold: float | None) -> np.ndarray:
        n_classes = max(2, self.scores.shape[1])
        return compute_confusion_matrix(self.codes, classify_scores(self.scores, threshold), self.weights, n_classes)


class ThresholdMetrics(NamedTuple):
    """The result of flagging the rows whose probability of a class is at least `threshold`."""

    threshold: float
    flagged: int  # a row count
    precision: float | None
    recall: float | None


class DecileGain(NamedTuple):
    """One decile of the rows, by descending score. Tied rows are divided proportionally among deciles."""

    rate: float  # the fraction of its rows that are positive
    lift: float  # `rate` divided by the overall rate
    cumulative_recall: float  # of this decile and the higher ones


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The metrics of a model on labelled rows. All are weighted if the rows have sample weights.

    `confusion[i, j]` counts the rows of class i that were predicted as class j. `unseen` counts the rows
    of each label that was not in training, which are errors. With more than two classes, `auc` and
    `average_precision` are one-vs-rest macro averages.

    >>> evaluation = Evaluation(("no", "yes"), np.array([[5, 1], [2, 2]]))
    >>> evaluation.accuracy, evaluation.baseline, evaluation.recall[1]
    (0.7, 0.6, 0.5)
    """

    classes: tuple[ClassLabel, ...]
    confusion: np.ndarray
    unseen: dict[str, int] = field(default_factory=dict)
    diagnostics: tuple[Diagnostic, ...] = ()
    auc: float | None = None
    average_precisions: tuple[float | None, ...] = ()  # by class
    log_loss: float | None = None
    # For two classes, and each bin of PROBABILITY_THRESHOLDS: the negative count, the positive count, and the
    # sum of the predicted probabilities of the positive class.
    histogram: tuple[tuple[float, float, float], ...] = ()
    shift: dict[str, float] = field(default_factory=dict)  # each column's population stability index
    ks: float | None = None  # the Kolmogorov–Smirnov statistic of the two classes' scores
    decile_event_rates: tuple[float, ...] = ()  # the positive rate of each decile, by descending score
    groups: dict[Any, Evaluation] = field(default_factory=dict)  # by value, with None for missing

    def __repr__(self) -> str:
        return f"<Evaluation: accuracy {format_percent(self.accuracy)} on {self.rows:,} rows>"

    @property
    def notes(self) -> tuple[str, ...]:
        """The text of each diagnostic."""
        return format_diagnostics(self.diagnostics)

    @property
    def total_weight(self) -> float:
        return float(self.confusion.sum() + sum(self.unseen.values()))

    @property
    def rows(self) -> int:
        """The row count: `total_weight`, rounded."""
        return round(self.total_weight)

    @property
    def rates(self) -> tuple[float, float] | None:
        """For two classes, the mean predicted probability and the observed rate of the positive class."""
        if not self.histogram:
            return None
        negative_count, positive_count, probability_sum = np.sum(self.histogram, axis=0).tolist()
        row_count = negative_count + positive_count
        return probability_sum / row_count, positive_count / row_count

    @property
    def flagged(self) -> float:
        """The fraction of the rows that are predicted as the last class."""
        return float(self.confusion[:, -1].sum() / (self.confusion.sum() or 1))

    @property
    def gini(self) -> float | None:
        return None if self.auc is None or len(self.classes) > 2 else 2 * self.auc - 1

    @property
    def gains(self) -> list[DecileGain]:
        """The gains table, by descending score. Empty for more than two classes."""
        event_fractions = np.divide(self.decile_event_rates, sum(self.decile_event_rates) or 1)
        lifts = _DECILE_COUNT * event_fractions
        cumulative_recalls = (1 - event_fractions[::-1].cumsum()[::-1] + event_fractions).round(12)
        return list(map(DecileGain, self.decile_event_rates, lifts.tolist(), cumulative_recalls.tolist(), strict=True))

    @property
    def accuracy(self) -> float:
        return min(1.0, float(self.confusion.trace() / self.total_weight))

    @property
    def standard_error(self) -> float:
        """The binomial standard error of `accuracy`."""
        return math.sqrt(self.accuracy * (1 - self.accuracy) / self.total_weight)

    @property
    def baseline(self) -> float:
        """The accuracy of always predicting the majority class of these rows."""
        return float(self.confusion.sum(axis=1).max() / self.total_weight)

    @property
    def precision(self) -> list[float | None]:
        """Each class's precision, or None if it was never predicted."""
        return self._divide_diagonal(self.confusion.sum(axis=0))

    @property
    def recall(self) -> list[float | None]:
        """Each class's recall, or None if it has no rows."""
        return self._divide_diagonal(self.confusion.sum(axis=1))

    @property
    def average_precision(self) -> float | None:
        """The average precision of the positive class or, for more than two classes, the macro average."""
        is_binary = len(self.classes) == 2
        return _compute_mean(self.average_precisions[1:] if is_binary else self.average_precisions)

    def get_top_confusions(self, max_count: int) -> list[tuple[ClassLabel, ClassLabel, int]]:
        """Return the label, prediction and row count of the `max_count` most frequent errors."""
        errors = [(i, j) for i, j in np.argwhere(self.confusion) if i != j]
        errors.sort(key=lambda cell: -self.confusion[cell])
        return [(self.classes[i], self.classes[j], round(self.confusion[i, j])) for i, j in errors[:max_count]]

    def cuts(self, class_index: int = 1) -> list[ThresholdMetrics]:
        """Return the metrics of one of two classes at each of `PROBABILITY_THRESHOLDS`, in descending order."""
        histogram = self.histogram[::-1] if class_index else self.histogram  # The thresholds are symmetric.
        cumulative_counts = np.cumsum([histogram_bin[:2] for histogram_bin in histogram], axis=0).tolist()
        return [
            ThresholdMetrics(
                threshold,
                flagged=round(sum(counts)),
                precision=_compute_fraction(counts[class_index], sum(counts)),
                recall=_compute_fraction(counts[class_index], cumulative_counts[-1][class_index]),
            )
            for threshold, counts in zip(PROBABILITY_THRESHOLDS[::-1], cumulative_counts, strict=False)
        ]

    def _divide_diagonal(self, totals: Integers) -> list[float | None]:
        return list(map(_compute_fraction, self.confusion.diagonal().tolist(), totals.tolist(), strict=True))


def classify_scores(scores: Floats, threshold: float | None) -> NDArray[np.intp]:
    """Return each row's most probable class index or, with a `threshold`, 1 where the probability reaches it."""
    if threshold is None:
        return predict_class_indices(scores)
    return (compute_probabilities(scores)[:, 1] >= threshold).astype(np.intp)


def compute_confusion_matrix(
    class_indices: Integers, predicted_indices: Integers, weights: Floats | None, n_classes: int
) -> np.ndarray:
    """Return the matrix of labels by predictions. Its dtype is integer unless a weight differs from 1."""
    cell_indices = class_indices.astype(np.int64) * n_classes + predicted_indices
    if weights is not None and (weights == 1).all():
        weights = None
    return np.bincount(cell_indices, weights, n_classes**2).reshape(n_classes, n_classes)


def add_ranking_metrics(
    evaluation: Evaluation, labeled_scores: LabeledScores, *, is_calibrated: bool = True
) -> Evaluation:
    """Return `evaluation` with the metrics that need scores.

    The log loss and the histogram are added only if `is_calibrated`: that is, if the scores are log odds.
    """
    scores = labeled_scores.scores
    class_indices = labeled_scores.codes
    weights = labeled_scores.weights
    is_binary = scores.shape[1] == 1
    class_scores = scores * [-1, 1] if is_binary else compute_log_probabilities(scores)
    rankings = [
        _compute_ranking_metrics(column, class_indices == class_index, weights)
        for class_index, column in enumerate(class_scores.T)
    ]
    evaluation = replace(
        evaluation,
        auc=_compute_mean(ranking.auc for ranking in rankings if ranking is not None),
        average_precisions=tuple(None if ranking is None else ranking.average_precision for ranking in rankings),
    )
    if is_binary and (positive_ranking := rankings[1]):
        evaluation = replace(evaluation, ks=positive_ranking.ks, decile_event_rates=positive_ranking.decile_event_rates)
    if not is_calibrated:
        return evaluation
    histogram = _compute_histogram(compute_probabilities(scores)[:, 1], class_indices, weights) if is_binary else ()
    return replace(evaluation, log_loss=compute_log_loss(scores, class_indices, weights), histogram=histogram)


class _RankingMetrics(NamedTuple):
    auc: float
    average_precision: float
    ks: float
    decile_event_rates: tuple[float, ...]


def _compute_ranking_metrics(scores: Floats, is_positive: Mask, weights: Floats) -> _RankingMetrics | None:
    """Return the metrics of one class against the others, or None if either has no weight. Ties share a rank."""
    if not (weights[is_positive].any() and weights[~is_positive].any()):
        return None
    order = np.argsort(-scores)
    tie_end_indices = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    true_positives = np.append(0, (is_positive * weights)[order].cumsum()[tie_end_indices])
    predicted_positives = np.append(0, weights[order].cumsum()[tie_end_indices])
    false_positives = predicted_positives - true_positives
    recalls = true_positives / true_positives[-1]
    false_positive_rates = false_positives / false_positives[-1]
    precisions = true_positives / np.maximum(predicted_positives, 1e-300)
    total_weight = predicted_positives[-1]
    decile_edges = np.linspace(0, total_weight, _DECILE_COUNT + 1)
    decile_positives = np.diff(np.interp(decile_edges, predicted_positives, true_positives))
    return _RankingMetrics(
        auc=float(np.trapezoid(recalls, false_positive_rates)),
        average_precision=float(np.diff(recalls) @ precisions[1:]),
        ks=float(np.abs(recalls - false_positive_rates).max()),
        decile_event_rates=tuple((_DECILE_COUNT * decile_positives / total_weight).round(12).tolist()),
    )


def _compute_histogram(
    probabilities: Floats, class_indices: Integers, weights: Floats
) -> tuple[tuple[float, float, float], ...]:
    bin_indices = np.searchsorted(PROBABILITY_THRESHOLDS, probabilities, side="right") - 1

    def sum_by_bin(values: Floats) -> list[float]:
        return [*np.bincount(bin_indices, weights * values, len(PROBABILITY_THRESHOLDS)).tolist()]

    negative_counts = sum_by_bin(class_indices == 0)
    positive_counts = sum_by_bin(class_indices == 1)
    return tuple(zip(negative_counts, positive_counts, sum_by_bin(probabilities), strict=True))


def _compute_fraction(count: float, total: float) -> float | None:
    return min(1.0, count / total) if total else None


def _compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the `values` that are not None, if there are any."""
    numbers = [value for value in values if value is not None]
    return sum(numbers) / len(numbers) if numbers else None
