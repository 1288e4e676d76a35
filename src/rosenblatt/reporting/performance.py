"""Sentences about a model's training and its held-out metrics."""

import numpy as np

from rosenblatt.core.classifiers import STOP_REASON_MAX_ITER
from rosenblatt.model.metrics import Evaluation, ThresholdMetrics
from rosenblatt.model.trained_model import AuxiliaryMetrics, TrainedModel
from rosenblatt.utils.text import format_list, format_percent, pluralize, quote_value

_RARE_CLASS_FRACTION = 0.2
_MIN_PRINTED_SPREAD = 0.0005  # A smaller spread rounds to 0.0 percentage points.
_TARGET_RECALLS = (0.1, 0.25, 0.5, 0.75, 0.9)
_MIN_INFORMATIVE_RECALL_SUM = 1.2  # The recalls of a constant prediction sum to 1.


def format_spread(spread: float) -> str:
    """Return `spread` in percentage points after a ± sign, or an empty string if it rounds to 0."""
    return f"± {100 * spread:.1f}" if spread >= _MIN_PRINTED_SPREAD else ""


def describe_accuracy(model: TrainedModel) -> str:
    summary = model.summary
    accuracy = f"{format_percent(summary.accuracy)} {format_spread(summary.spread)}".rstrip()
    text = f"{accuracy}, judged by {summary.judged_by}"
    if summary.updates and (initial_accuracy := summary.batches[0].accuracy) is not None:
        return f"{text}. Before any update it was {format_percent(initial_accuracy)}"
    return text


def describe_training_data(model: TrainedModel) -> str:
    initial_batch, *updates = model.summary.batches
    total_rows = pluralize(model.summary.rows, "row")
    if not updates:
        return f"trained on {total_rows} of {initial_batch.source}"
    if not initial_batch.row_count:  # The size and source of each batch are unknown.
        update_count = pluralize(len(updates), "time")
        return f"trained on {initial_batch.source} and then updated {update_count}: {total_rows} in all"
    initial_data = f"{pluralize(initial_batch.row_count, 'row')} of {initial_batch.source}"
    latest_data = f"{pluralize(updates[-1].row_count, 'row')} of {updates[-1].source}"
    update_history = f"{len(updates):,} times, last with {latest_data}" if len(updates) > 1 else f"with {latest_data}"
    return f"trained on {initial_data} and then updated {update_history}: {total_rows} in all"


def describe_baseline_method(model: TrainedModel) -> str:
    """Return the phrase that follows the baseline accuracy."""
    return f"by always guessing {quote_value(model.classes[model.summary.majority_class_index])}"


def describe_auxiliary_metrics(model: TrainedModel) -> list[str]:
    """Return a line for the accuracy of each auxiliary validation."""
    return [
        f"{format_percent(metrics.accuracy)} {describe_auxiliary_validation(model, metrics)}"
        for metrics in model.summary.other_figures
    ]


def describe_auxiliary_validation(model: TrainedModel, metrics: AuxiliaryMetrics) -> str:
    """Return the phrase that follows the accuracy in `metrics`."""
    columns = format_list(metrics.columns)
    setting = {
        "groups": f"on new values of {columns}",
        "latest": f"on the latest rows by {columns}, trained on the earlier ones",
        "without": f"without {columns}",
    }[metrics.kind]
    if find_rare_class(model.summary.evaluation) is not None and metrics.auc is not None:
        return f"{setting} (AUC {metrics.auc:.3f})"
    return f"{setting} (baseline {format_percent(metrics.baseline)})"


def describe_interaction_gain(model: TrainedModel) -> str:
    """Compare the held-out metrics with and without interactions. Empty if the model has none."""
    summary = model.summary
    evaluation = summary.evaluation
    if summary.line_log_loss is None or summary.line_auc is None or evaluation.auc is None:
        return ""
    rule_count = len(model.predictor.additive_model.rules)
    counts = {"pair": len(model.predictor.additive_model.interactions) - rule_count, "gate": rule_count}
    interactions = " and ".join(pluralize(count, noun) for noun, count in counts.items() if count)
    return (
        f"The model has {interactions} beside its main effects. With those, held-out log loss is "
        f"{evaluation.log_loss:.3f} and AUC {evaluation.auc:.3f}; with the main effects alone, "
        f"{summary.line_log_loss:.3f} and {summary.line_auc:.3f}."
    )


def describe_full_model_comparison(model: TrainedModel) -> str:
    """Compare a card's AUC with that of the unconstrained model. Empty for any other model."""
    card_auc = model.summary.evaluation.auc
    full_auc = model.summary.full_auc
    if card_auc is None or full_auc is None:
        return ""
    return f"The card's held-out AUC is {card_auc:.3f}, beside {full_auc:.3f} for the full model."


def describe_convergence(model: TrainedModel) -> str:
    """State the separability, the reason for an early stop, and whether the training error is 0."""
    history = model.history
    sentences = [model.summary.separability]
    if history.updates and history.stop_reason != STOP_REASON_MAX_ITER:
        passes = pluralize(len(history.updates), "pass", "passes")
        sentences.append(f"Stopped after {passes}: {history.stop_reason}.")
    if history.converged and model.threshold is None and not model.summary.updates:
        sentences.append("The final model gets every training row right.")
    return " ".join(sentences).strip()


def is_cost_sensitive(model: TrainedModel) -> bool:
    """Return whether a threshold or class weights trade the accuracy of `model` for the recall of a class."""
    return model.threshold is not None or bool(model.config.class_weights)


def describe_precision_recall(evaluation: Evaluation, subject: str = "It") -> str:
    """State the recall and precision of the rare or positive class or, of many classes, the rarest."""
    class_counts = evaluation.confusion.sum(axis=1)
    if len(class_counts) == 2:
        class_index = 0 if find_rare_class(evaluation) == 0 else 1
    else:
        class_index = int(np.where(class_counts > 0, class_counts, np.inf).argmin())
    label = quote_value(evaluation.classes[class_index])
    recall = evaluation.recall[class_index]
    precision = evaluation.precision[class_index]
    if precision is None or recall is None:
        predicted_rows = "no row" if precision is None else "some rows"
        true_rows = "some" if class_counts[class_index] else "none"
        return f"{subject} flags {predicted_rows} as {label}, and {true_rows} are."
    return (
        f"{subject} finds {format_percent(recall)} of the {label} rows (recall). Of the rows that it flags, "
        f"{format_percent(precision)} are {label} (precision)."
    )


def format_gains_table(evaluation: Evaluation) -> list[list[str]]:
    """Return a header, and a row for each decile by descending risk."""
    label = quote_value(evaluation.classes[-1], 24)
    table = [["risk decile", f"rate of {label}", "lift", "cumulative recall"]]
    for decile, (rate, lift, cumulative_recall) in enumerate(evaluation.gains, 1):
        table.append([str(decile), format_percent(rate), f"{lift:.2f}", format_percent(cumulative_recall)])
    return table


def find_rare_class(evaluation: Evaluation) -> int | None:
    """Return the index of the minority of two classes, if it is so rare that accuracy is uninformative."""
    class_counts = evaluation.confusion.sum(axis=1)
    if len(class_counts) > 2 or evaluation.auc is None:
        return None
    return int(class_counts.argmin()) if class_counts.min() < _RARE_CLASS_FRACTION * class_counts.sum() else None


def select_representative_thresholds(evaluation: Evaluation, class_index: int) -> list[ThresholdMetrics]:
    """Return the thresholds whose recall of a class is nearest each of `_TARGET_RECALLS`, in descending order."""
    candidates = [metrics for metrics in evaluation.cuts(class_index) if metrics.recall and metrics.threshold]
    if not candidates:
        return []

    def find_nearest(target_recall: float) -> ThresholdMetrics:
        return min(candidates, key=lambda metrics: abs((metrics.recall or 0) - target_recall))

    return sorted(set(map(find_nearest, _TARGET_RECALLS)), reverse=True)


def list_accuracy_warnings(evaluation: Evaluation, baseline: float | None, spread: float = 0.0) -> list[str]:
    """Warn of classes that are never predicted and, unless `baseline` is None, of an accuracy near or below it."""
    warnings = []
    class_counts = evaluation.confusion.sum(axis=1)
    prediction_counts = evaluation.confusion.sum(axis=0)
    unpredicted_labels = [
        label
        for label, class_count, prediction_count in zip(
            evaluation.classes, class_counts, prediction_counts, strict=True
        )
        if class_count and not prediction_count
    ]
    if unpredicted_labels:
        verb = "are" if len(unpredicted_labels) > 1 else "is"
        warnings.append(f"{format_list(unpredicted_labels)} {verb} never predicted for these rows.")
    if baseline is None:
        return warnings
    recall_sum = sum(recall for recall in evaluation.recall if recall is not None)
    if evaluation.accuracy <= baseline and recall_sum > _MIN_INFORMATIVE_RECALL_SUM:
        warnings.append("The accuracy does not beat guessing, but rarer rows are found.")
    elif evaluation.accuracy <= baseline:
        warnings.append("The accuracy does not beat guessing.")
    elif evaluation.accuracy - spread <= baseline:
        warnings.append("The accuracy does not clearly beat guessing.")
    return warnings
