"""The template context of a model's page: its metrics, feature effects, errors and recommendations."""

import math
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.data.features.inputs import CategoricalFeature, NumericFeature
from rosenblatt.data.schema.labels import ClassLabel
from rosenblatt.logic.decimals import format_number
from rosenblatt.message_templates import Interface
from rosenblatt.model.model import Model
from rosenblatt.model.term_summary import InteractionSummary, TermSummary, sort_terms, summarize_terms
from rosenblatt.model.trained_model import AuxiliaryMetrics
from rosenblatt.reporting import performance, scorecard
from rosenblatt.reporting.column_roles import describe_column_roles
from rosenblatt.reporting.html.charts import Chart, ChartAxis, make_percentage_chart
from rosenblatt.reporting.html.effects import build_column_effects, build_heat_map
from rosenblatt.reporting.html.thresholds import build_slider_stops, compute_calibration_curve
from rosenblatt.reporting.messages import format_diagnostics
from rosenblatt.reporting.metric_summary import summarize_score_metrics
from rosenblatt.reporting.scorecard_tables import ScorecardSection, format_risk_table, iter_scorecard_sections
from rosenblatt.utils.text import format_list, format_percent, quote_value, truncate_text

_MAX_CLASS_COUNT = 100  # in the table of precision and recall
_MAX_EFFECT_COLUMN_COUNT = 20
_MAX_CELL_COUNT = 12  # for each misclassified row
_MAX_EXAMPLE_COUNT = 4
_MAX_PLOTTED_PASS_COUNT = 300
_MAX_HEAT_MAP_COUNT = 12
_MAX_SCORECARD_LINE_COUNT = 20_000  # Classes past this total are omitted.
_MIN_HEADLINE_IMPORTANCE = 0.02
_MIN_ACCURACY_DROP = 0.03  # for a warning about an auxiliary validation
_MIN_USEFUL_AUC = 0.6
_LOW_RECALL = 0.5


class _ClassMetrics(NamedTuple):
    label: ClassLabel
    row_count: float
    precision: float | None
    recall: float | None


def build_model_context(model: Model, cells: bool, interface: Interface) -> dict[str, Any]:
    """Return the context of model/page.html. It contains values from rows only if `cells` is true."""
    summary = model.summary
    evaluation = summary.evaluation
    used_importances = {name: importance for name, importance in model.column_importances.items() if importance}
    # A score-only model may store rare values, so its terms are omitted.
    terms = [] if model.is_score_only else sort_terms(summarize_terms(model.predictor), model.column_importances)
    pairs = [term for term in terms if isinstance(term, InteractionSummary) and not term.is_rule]
    has_scorecard = model.scorer.is_additive and not model.is_score_only
    rare_class_index = performance.find_rare_class(evaluation)
    flagged_class_index = 1 if rare_class_index is None else rare_class_index
    stops, initial_stop_index = build_slider_stops(model, flagged_class_index) if evaluation.histogram else ([], 0)
    label_name = truncate_text(model.label.name, 60)
    return {
        "model": model,
        "summary": summary,
        "evaluation": evaluation,
        "performance": performance,
        "scorecard": scorecard,
        "format_percent": format_percent,
        "source": PurePath(summary.source).name,
        "class_captions": [f"{label_name} = {truncate_text(label, 60)}" for label in model.classes],
        "rare_class_index": rare_class_index,
        "flagged_class_index": flagged_class_index,
        # The header
        "headline": _format_headline(model, rare_class_index),
        "top_columns": _describe_top_columns(used_importances) if used_importances else "",
        "warnings": _list_warnings(model, rare_class_index),
        "notes": format_diagnostics([diagnostic.redact() for diagnostic in summary.diagnostics], interface),
        # quality.html
        "reference_accuracies": _list_reference_accuracies(model),
        "score_metrics": summarize_score_metrics(evaluation, flagged_class_index),
        "calibration": compute_calibration_curve(evaluation) if stops else None,
        # effects.html
        "column_effects": [
            build_column_effects(model, terms, column) for column in list(used_importances)[:_MAX_EFFECT_COLUMN_COUNT]
        ],
        "heat_maps": [build_heat_map(model, pair) for pair in pairs[:_MAX_HEAT_MAP_COUNT]],
        "scorecards": _build_scorecards(model, terms) if has_scorecard else {},
        "risk_table": format_risk_table(model),
        # failures.html
        "class_metrics": _list_class_metrics(model),
        "cell_names": list(model.column_importances)[:_MAX_CELL_COUNT] if cells else [],
        # decision.html
        "stops": stops,
        "initial_stop_index": initial_stop_index,
        "precision_recall_chart": make_percentage_chart(),
        "recommendations": _list_recommendations(model, flagged_class_index),
        # training.html
        "column_roles": describe_column_roles(model),
        "value_examples": {} if model.is_score_only else _describe_column_values(model),
        "learning_curve": _build_learning_curve(model),
    }


def _build_scorecards(model: Model, terms: list[TermSummary]) -> dict[ClassLabel, tuple[str, list[ScorecardSection]]]:
    """Return each scored class's intercept and sections, without the words of a text."""
    lines_per_class = 1 + sum(len(term.rows) for term in terms)
    max_class_count = max(1, _MAX_SCORECARD_LINE_COUNT // lines_per_class)
    scorecards = {}
    for output_index, label in enumerate(model.scored_classes[:max_class_count]):
        intercept = scorecard.format_contribution(model, model.predictor.additive_model.intercept[output_index])
        scorecards[label] = intercept, list(iter_scorecard_sections(model, terms, output_index, max_word_count=0))
    return scorecards


def _format_headline(model: Model, rare_class_index: int | None) -> str:
    summary = model.summary
    evaluation = summary.evaluation
    label_name = quote_value(model.label.name)
    if performance.is_cost_sensitive(model):
        return performance.describe_precision_recall(evaluation, subject="The model")
    if rare_class_index is not None:
        prevalence = format_percent(evaluation.confusion[rare_class_index].sum() / evaluation.rows)
        prefix = f"{label_name} is {quote_value(model.classes[rare_class_index])} in {prevalence} of rows."
        precision = evaluation.precision[rare_class_index]
        if precision is None:
            return f"{prefix} At its threshold, the model flags none of them."
        return (
            f"{prefix} The model finds {format_percent(evaluation.recall[rare_class_index])} of them, and "
            f"{format_percent(precision)} of the rows that it flags are right."
        )
    subject = "The model"
    if summary.accuracy <= summary.baseline:
        subject = "The model does not beat guessing: it"
    elif summary.accuracy - summary.spread <= summary.baseline:
        subject = "The model does not clearly beat guessing: it"
    return (
        f"{subject} gets {label_name} right for {format_percent(summary.accuracy)} of rows, against "
        f"{format_percent(summary.baseline)} {performance.describe_baseline_method(model)}."
    )


def _describe_top_columns(importances: dict[str, float]) -> str:
    top_columns = list(importances)[:3]
    major_columns = [name for name in top_columns if importances[name] >= _MIN_HEADLINE_IMPORTANCE]
    if len(major_columns) == len(importances):
        return f"Its predictions depend on {format_list(major_columns)} alone."
    if sum(importances[name] for name in major_columns) > 0.5:
        return f"Its predictions depend mostly on {format_list(major_columns)}."
    return f"Its predictions depend on many columns, led by {format_list(top_columns)}."


def _list_warnings(model: Model, rare_class_index: int | None) -> list[str]:
    """Return the weaknesses that a high accuracy can hide, unless the headline states them."""
    summary = model.summary
    warnings = [
        f"Its accuracy falls to {format_percent(metrics.accuracy)} "
        f"{performance.describe_auxiliary_validation(model, metrics)}."
        for metrics in summary.other_figures
        if metrics.accuracy < summary.accuracy - _MIN_ACCURACY_DROP
    ]
    is_cost_sensitive = performance.is_cost_sensitive(model)
    if rare_class_index is not None or is_cost_sensitive:
        baseline = None if is_cost_sensitive else summary.baseline
        return warnings + performance.list_accuracy_warnings(summary.evaluation, baseline, summary.spread)
    recalls = zip(model.classes, summary.evaluation.recall, strict=True)
    if missed_labels := [label for label, recall in recalls if recall is not None and recall < _LOW_RECALL]:
        warnings.append(f"It misses most of the rows labelled {format_list(missed_labels)}.")
    return warnings


def _list_reference_accuracies(model: Model) -> list[tuple[float, str]]:
    """Return the accuracy and description of each auxiliary validation, and then of the baseline."""
    auxiliary_accuracies = [
        (metrics.accuracy, performance.describe_auxiliary_validation(model, metrics))
        for metrics in model.summary.other_figures
    ]
    return [*auxiliary_accuracies, (model.summary.baseline, performance.describe_baseline_method(model))]


def _list_class_metrics(model: Model) -> list[_ClassMetrics]:
    """Return the metrics of each class or, if there are too many, of those with the lowest recall."""
    evaluation = model.summary.evaluation
    row_counts = evaluation.confusion.sum(axis=1).tolist()
    class_metrics = list(
        map(_ClassMetrics, model.classes, row_counts, evaluation.precision, evaluation.recall, strict=True)
    )
    if len(class_metrics) > _MAX_CLASS_COUNT:
        class_metrics.sort(key=lambda metrics: math.inf if metrics.recall is None else metrics.recall)
    return class_metrics[:_MAX_CLASS_COUNT]


def _list_recommendations(model: Model, flagged_class_index: int) -> list[str]:
    """Return only the recommendations that the metrics of `model` justify."""
    summary = model.summary
    evaluation = summary.evaluation
    recommendations = []
    if summary.accuracy - summary.spread <= summary.baseline and (evaluation.auc or 0) < _MIN_USEFUL_AUC:
        recommendations.append("Do not decide by it yet: it needs more rows, or more informative columns.")
    elif evaluation.histogram and (evaluation.recall[flagged_class_index] or 0) < _LOW_RECALL:
        recommendations.append(
            f"It now misses most of the rows labelled {quote_value(model.classes[flagged_class_index])}. If a miss "
            "costs more than a false alarm, move the threshold."
        )
    for metrics in summary.other_figures:
        if metrics.accuracy <= summary.accuracy - _MIN_ACCURACY_DROP:
            recommendations.append(_describe_accuracy_drop(metrics))
    if summary.mistakes:
        recommendations.append("Look up the rows that it gets most wrong: a wrong label often shows there.")
    return recommendations


def _describe_accuracy_drop(metrics: AuxiliaryMetrics) -> str:
    columns = format_list(metrics.columns)
    accuracy = format_percent(metrics.accuracy)
    if metrics.kind == "groups":
        return f"On new values of {columns}, expect an accuracy of about {accuracy}."
    if metrics.kind == "latest":
        return f"On later rows, expect an accuracy of about {accuracy}. Train again often."
    pronoun = "them" if len(metrics.columns) > 1 else "it"
    return (
        f"Check that {columns} will be known before the label is. "
        f"If not, leave {pronoun} out, and expect about {accuracy}."
    )


def _describe_column_values(model: Model) -> dict[str, str]:
    """Return each column's range or most frequent values, which identify a column that has no header."""
    encoder = model.predictor.encoder
    additive_model = model.predictor.additive_model
    descriptions = {}
    for feature, bins in zip(encoder.features, additive_model.bins, strict=True):
        row_counts = bins.row_counts
        if isinstance(feature, NumericFeature) and feature.component in ("", "trend") and row_counts[:-1].any():
            bounds = (
                feature.format_value(math.floor(bound)) if feature.component else format_number(bound, 3)
                for bound in (bins.lower_bound, bins.upper_bound)
            )
            descriptions[feature.column] = "about " + " to ".join(dict.fromkeys(bounds))
        elif isinstance(feature, CategoricalFeature) and (
            examples := _format_examples(feature.levels, row_counts[:-1])
        ):
            has_unlisted_levels = row_counts[-1] or np.count_nonzero(row_counts) > _MAX_EXAMPLE_COUNT
            descriptions[feature.column] = f"such as {examples}" if has_unlisted_levels else examples
    for sparse_feature, term in zip(encoder.sparse_features, additive_model.sparse_terms, strict=True):
        if sparse_feature.type.is_text:
            examples = _format_examples(sparse_feature.vocabulary, term.row_counts)
            descriptions[sparse_feature.column] = f"words such as {examples}"
    return descriptions


def _format_examples(values: Sequence[Any], row_counts: Floats) -> str:
    """List the most frequent of `values`, except the missing value."""
    order = np.argsort(-row_counts, kind="stable")[: _MAX_EXAMPLE_COUNT + 1]
    examples = [values[index] for index in order if values[index] and row_counts[index]]
    return ", ".join(quote_value(truncate_text(example, 24)) for example in examples[:_MAX_EXAMPLE_COUNT])


def _build_learning_curve(model: Model) -> tuple[Chart, str] | None:
    """Return the chart and polyline of the mistakes in each pass, if the perceptron ran several."""
    mistake_counts = model.history.mistakes
    if len(mistake_counts) < 2 or not model.history.updates:
        return None
    format_count = "{:,.0f}".format
    chart = Chart(
        ChartAxis(1, len(mistake_counts), format_count, has_integer_ticks=True),
        ChartAxis(1.05 * max(*mistake_counts, 1), 0, format_count, has_integer_ticks=True),
    )
    step = 1 + len(mistake_counts) // _MAX_PLOTTED_PASS_COUNT
    return chart, chart.format_polyline(list(enumerate(mistake_counts, 1))[::step])
