"""The threshold slider and the calibration curve of a model of two classes."""

from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np

from rosenblatt.model.metrics import PROBABILITY_THRESHOLDS, Evaluation
from rosenblatt.model.model import Model
from rosenblatt.reporting.html.charts import Chart, ChartPosition, make_percentage_chart
from rosenblatt.utils.text import format_percent

_MAX_CALIBRATION_BIN_COUNT = 10
_MIN_CALIBRATION_BIN_SIZE = 20  # The observed rate of fewer rows is mostly noise.
_AXIS_LIMITS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


class SliderStop(TypedDict):
    """What the page displays at one threshold."""

    counts: list[int]  # the confusion matrix, in row-major order
    texts: dict[str, str]  # by the `data-metric` attribute of their elements
    position: ChartPosition | None  # on the precision-recall curve


class CalibrationBin(NamedTuple):
    mean_probability: float
    observed_rate: float
    row_count: int


@dataclass(frozen=True)
class CalibrationCurve:
    chart: Chart
    bins: list[CalibrationBin]


def build_slider_stops(model: Model, class_index: int) -> tuple[list[SliderStop], int]:
    """Return a stop with the metrics of `class_index` for each threshold, and the index of the model's threshold."""
    evaluation = model.summary.evaluation
    class_counts = np.array([histogram_bin[:2] for histogram_bin in evaluation.histogram])
    counts_below = np.cumsum(class_counts, axis=0) - class_counts
    confusions = {
        threshold: np.column_stack([predicted_negative, class_counts.sum(axis=0) - predicted_negative])
        for threshold, predicted_negative in zip(PROBABILITY_THRESHOLDS, counts_below, strict=True)
    }
    model_threshold = 0.5 if model.threshold is None else model.threshold
    confusions[model_threshold] = evaluation.confusion
    thresholds = sorted(confusions)
    stops = [
        _build_stop(threshold, Evaluation(model.classes, confusions[threshold]), class_index)
        for threshold in thresholds
    ]
    return stops, thresholds.index(model_threshold)


def _build_stop(threshold: float, evaluation: Evaluation, class_index: int) -> SliderStop:
    precision = evaluation.precision[class_index]
    recall = evaluation.recall[class_index]
    texts = {
        "threshold": f"{threshold:g}",
        "flagged": f"{evaluation.confusion[:, class_index].sum():,.0f}",
        "precision": format_percent(precision),
        "recall": format_percent(recall),
        "accuracy": format_percent(evaluation.accuracy),
    }
    position = None if precision is None or recall is None else make_percentage_chart().to_position(recall, precision)
    return SliderStop(counts=evaluation.confusion.round().astype(int).ravel().tolist(), texts=texts, position=position)


def compute_calibration_curve(evaluation: Evaluation) -> CalibrationCurve | None:
    """Return the observed rate in bins of predicted probability, or None if the rows do not fill two bins."""
    histogram = np.array(evaluation.histogram)
    max_threshold = PROBABILITY_THRESHOLDS[np.flatnonzero(histogram[:, :2].sum(axis=1))[-1]]
    axis_limit = next(limit for limit in _AXIS_LIMITS if max_threshold < limit)
    bins = []
    for negative_count, positive_count, probability_sum in _merge_bins(
        histogram, axis_limit / _MAX_CALIBRATION_BIN_COUNT
    ):
        row_count = negative_count + positive_count
        bins.append(CalibrationBin(probability_sum / row_count, positive_count / row_count, round(row_count)))
    if len(bins) < 2:
        return None
    if any(calibration_bin.observed_rate > axis_limit for calibration_bin in bins):
        return CalibrationCurve(make_percentage_chart(), bins)
    return CalibrationCurve(make_percentage_chart(axis_limit), bins)


def _merge_bins(histogram: np.ndarray, min_width: float) -> list[np.ndarray]:
    """Sum adjacent bins of `Evaluation.histogram` until each has `min_width` and the minimum row count."""
    merged_bins = []
    current_bin = np.zeros(3)
    min_upper_edge = min_width
    for upper_edge, histogram_bin in zip([*PROBABILITY_THRESHOLDS[1:], 1], histogram, strict=True):
        current_bin = current_bin + histogram_bin
        if upper_edge >= min_upper_edge - 1e-9 and current_bin[:2].sum() >= _MIN_CALIBRATION_BIN_SIZE:
            merged_bins.append(current_bin)
            current_bin = np.zeros(3)
            min_upper_edge = upper_edge + min_width
    if merged_bins and current_bin[:2].sum() < _MIN_CALIBRATION_BIN_SIZE:
        current_bin += merged_bins.pop()
    return [*merged_bins, current_bin]
