"""The metrics that the terminal, the HTML page and the JSON output show.

To add a metric, compute it in `model.metrics` and list it here. If it cannot be derived from
the stored metrics, also store it in `model.serialization.summary`.
"""

from typing import Any, NamedTuple

from rosenblatt.model.metrics import Evaluation

# Attributes of `Evaluation`, which are also the JSON keys.
_JSON_METRICS = ("accuracy", "auc", "gini", "ks", "average_precision", "log_loss", "precision", "recall")


class MetricSummary(NamedTuple):
    name: str  # as it is written inside a sentence
    value: float
    explanation: str  # for the HTML page
    chance_level: str = ""  # the value of a random ranking, if the metric has one
    is_loss: bool = False  # Otherwise the metric is from 0 to 1, and higher is better.
    is_for_one_class: bool = False  # If so, the terminal shows it only for a rare class.

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]


def summarize_score_metrics(evaluation: Evaluation, class_index: int = 1) -> list[MetricSummary]:
    """Return the metrics that do not depend on a threshold. Of two classes, `class_index` is the one to detect."""
    if evaluation.auc is None:
        return []
    explanation = "The probability that a row of a class scores higher for that class than another row does."
    metrics = [MetricSummary("AUC", evaluation.auc, explanation, chance_level="0.5")]
    if len(evaluation.classes) == 2 and (average_precision := evaluation.average_precisions[class_index]) is not None:
        prevalence = evaluation.confusion[class_index].sum() / evaluation.confusion.sum()
        metrics.append(
            MetricSummary(
                "average precision",
                average_precision,
                "The mean precision over all thresholds.",
                chance_level=f"{prevalence:.3f}",
                is_for_one_class=True,
            )
        )
    if evaluation.log_loss is not None:
        explanation = "The error in its probabilities. Lower is better, and 0 is perfect."
        metrics.append(MetricSummary("log loss", evaluation.log_loss, explanation, is_loss=True))
    return metrics


def serialize_metrics(evaluation: Evaluation) -> dict[str, Any]:
    metrics = {key: getattr(evaluation, key) for key in _JSON_METRICS}
    return {"classes": evaluation.classes, **metrics, "confusion": evaluation.confusion.tolist()}
