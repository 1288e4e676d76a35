"""The text and JSON of an evaluation, for `train`, `evaluate` and `update`."""

from typing import Any

from rosenblatt.message_templates import OptionReference
from rosenblatt.model.metrics import Evaluation
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.reporting import performance
from rosenblatt.reporting.metric_summary import serialize_metrics, summarize_score_metrics
from rosenblatt.reporting.terminal import print_line, print_paragraph, print_table
from rosenblatt.utils.text import format_percent, pluralize, quote_value, truncate_text

_MAX_MATRIX_CLASS_COUNT = 12  # A larger confusion matrix does not fit on a screen.
_TOP_CONFUSION_COUNT = 8


def print_evaluation(
    evaluation: Evaluation, accuracy_lines: list[str], baseline: str, warnings: list[str], *, is_cost_sensitive: bool
) -> None:
    """Print the metrics, with ranking metrics before accuracy if a class is rare.

    If the model `is_cost_sensitive`, and so trades accuracy for recall, recall and precision come first.
    """
    if is_cost_sensitive:
        print_paragraph(performance.describe_precision_recall(evaluation))
    rare_class_index = performance.find_rare_class(evaluation)
    if rare_class_index is not None:
        _print_rare_class_metrics(evaluation, rare_class_index)
        print_line()
    for line_index, line in enumerate(accuracy_lines):
        heading = "Accuracy" if line_index == 0 else ""
        print_line(f"{heading:<10}{line}")
    print_line(f"Baseline  {baseline}")
    if rare_class_index is None:
        _print_score_metrics(evaluation)
    _print_confusion_matrix(evaluation)
    print_paragraph(" ".join(warnings))


def print_test_evaluation(evaluation: Evaluation, model: TrainedModel) -> None:
    """Print the evaluation of `model` on a table that it was not trained on."""
    is_cost_sensitive = performance.is_cost_sensitive(model)
    accuracy = f"{format_percent(evaluation.accuracy)} on {pluralize(evaluation.rows, 'row')}"
    baseline = f"{format_percent(evaluation.baseline)}, by always guessing the majority class"
    warnings = []
    if evaluation.baseline < 1:  # No model can beat the baseline on rows of a single class.
        warnings = performance.list_accuracy_warnings(evaluation, None if is_cost_sensitive else evaluation.baseline)
    print_evaluation(evaluation, [accuracy], baseline, warnings, is_cost_sensitive=is_cost_sensitive)
    if evaluation.rates:
        expected_rate, observed_rate = evaluation.rates
        caveat = " Class weights shift what it expects." if model.config.class_weights else ""
        print_paragraph(
            f"The model expected {format_percent(expected_rate)} of these rows to be "
            f"{quote_value(evaluation.classes[1])}, and {format_percent(observed_rate)} are.{caveat}"
        )


def print_gains_table(evaluation: Evaluation) -> None:
    if evaluation.gains:
        print_line()
        print_line(f"Gini {evaluation.gini:.3f}, and KS {evaluation.ks:.3f}")
        print_table(performance.format_gains_table(evaluation), left_aligned_columns=())


def print_group_metrics(evaluation: Evaluation, by: str | None) -> None:
    """Print a row of metrics for each value of the column `by`, unless that is None."""
    if by is None:
        return
    is_binary = len(evaluation.classes) == 2
    metric_names = ["flagged", "expected", "observed", "precision", "recall"] if is_binary else ["accuracy"]
    table = [[truncate_text(by), "rows", *metric_names, "AUC"]]
    for value, group in evaluation.groups.items():
        rates = group.rates or (None, group.confusion[1].sum() / group.confusion.sum())
        fractions = [group.flagged, *rates, group.precision[1], group.recall[1]] if is_binary else [group.accuracy]
        name = "(missing)" if value is None else truncate_text(value)
        auc = "-" if group.auc is None else f"{group.auc:.3f}"
        table.append([name, f"{group.rows:,}", *map(format_percent, fractions), auc])
    print_line()
    print_line(f"By group, for {quote_value(evaluation.classes[1])}:" if is_binary else "By group:")
    print_table(table)


def serialize_test_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    """Return the document of `evaluate --json`."""
    expected_rate, observed_rate = evaluation.rates or (None, None)
    document = {
        "rows": evaluation.rows,
        "baseline": evaluation.baseline,
        "unseen": evaluation.unseen,
        **serialize_metrics(evaluation),
        "expected_rate": expected_rate,
        "observed_rate": observed_rate,
        "shift": evaluation.shift,
        "flagged": evaluation.flagged,
        "gains": [{"rate": gain.rate, "lift": gain.lift, "found": gain.cumulative_recall} for gain in evaluation.gains],
    }
    if evaluation.groups:
        document["groups"] = {
            "" if value is None else value: serialize_test_evaluation(group)
            for value, group in evaluation.groups.items()
        }
    return document


def _print_score_metrics(evaluation: Evaluation) -> None:
    """Print the main metrics on one line, under the name of the first."""
    metrics = [metric for metric in summarize_score_metrics(evaluation) if not metric.is_for_one_class]
    if metrics:
        suffix = "".join(f", and {metric.name} {metric.value:.3f}" for metric in metrics[1:])
        print_line(f"{metrics[0].title:<10}{metrics[0].value:.3f}{suffix}")


def _print_rare_class_metrics(evaluation: Evaluation, class_index: int) -> None:
    label = evaluation.classes[class_index]
    class_counts = evaluation.confusion.sum(axis=1)
    prevalence = class_counts[class_index] / class_counts.sum()
    print_line(f"{quote_value(label)} is {format_percent(prevalence)} of the rows, so look at how well it is ranked.")
    for metric in summarize_score_metrics(evaluation, class_index):
        decimal_count = 4 if metric.is_loss else 3  # A loss is small when a class is rare.
        suffix = f", where guessing gets {metric.chance_level}" if metric.chance_level else ""
        print_line(f"{metric.title:<19}{metric.value:.{decimal_count}f}{suffix}")
    operating_points = performance.select_representative_thresholds(evaluation, class_index)
    if not operating_points:
        return
    table = [["threshold", "rows flagged", "precision", "recall"]]
    for threshold, flagged_count, precision, recall in operating_points:
        table.append([f"{threshold:g}", f"{flagged_count:,}", format_percent(precision), format_percent(recall)])
    print_table(table, left_aligned_columns=())
    if class_index == 0:
        print_line(t"To flag {quote_value(label)} by a threshold, train with {OptionReference('positive', label)}.")


def _print_confusion_matrix(evaluation: Evaluation) -> None:
    """Print the confusion matrix or, with many classes, its largest off-diagonal counts."""
    if len(evaluation.classes) > _MAX_MATRIX_CLASS_COUNT:
        print_line("Most frequent errors")
        confusions = evaluation.get_top_confusions(_TOP_CONFUSION_COUNT)
        print_table([("label", "predicted", "rows"), *confusions], left_aligned_columns=(0, 1))
        return
    names = [truncate_text(label, 16) for label in evaluation.classes]
    table = [["label \\ predicted", *names, "recall"]]
    for name, counts, recall in zip(names, evaluation.confusion.tolist(), evaluation.recall, strict=True):
        table.append([name, *(f"{count:,.0f}" for count in counts), format_percent(recall)])
    table.append(["precision", *map(format_percent, evaluation.precision), ""])
    print_table(table)
