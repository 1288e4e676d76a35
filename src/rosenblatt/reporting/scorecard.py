"""Sentences that explain how a model computes a score and turns it into a prediction."""

from collections.abc import Iterator

from rosenblatt.gam.bins import UNBOUNDED
from rosenblatt.message_templates import Message, OptionReference
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.utils.text import format_list, pluralize, quote_value


def describe_scoring(model: TrainedModel) -> str:
    """Return the instructions for computing a prediction by hand from the scorecard."""
    if model.scorer.is_points_card:
        sentences = [
            "A row's total is the points of every item that applies to it.",
            "A missing or new value meets no item that does not name it.",
        ]
    else:
        sentences = [*_iter_summation_sentences(model), _describe_link_function(model)]
    sentences += [describe_decision_rule(model), describe_monotone_constraints(model)]
    if model.config.class_weights:
        sentences.append("Its probabilities are for classes in their weighted proportions, not their true ones.")
    return " ".join(filter(None, sentences))


def _iter_summation_sentences(model: TrainedModel) -> Iterator[str]:
    """Yield the rules for summing the terms, omitting those that do not apply to `model`."""
    predictor = model.predictor
    additive_model = predictor.additive_model
    yield f"A row's {get_score_name(model)} is the start plus every line that applies to it."
    if predictor.has_estimated_counts and additive_model.rules:
        yield "In a gate, a condition on a value that training never saw counts by its fraction of the training rows."
    else:
        suffix = ", and so does every pair and gate that reads it" if additive_model.interactions else ""
        yield f"A value that no line of its column covers, such as a new category or a missing value, adds 0{suffix}."
    has_rare_value_row = any(
        additive_model.bins[feature_index].has_pooled_levels and term.bin_to_grid[0][-1] < len(term.row_counts) - 1
        for feature_index, term in additive_model.main_effects.items()
    )
    if has_rare_value_row:
        yield "A line for a rare or new value covers any value, if not missing, that has no other."
    if additive_model.interactions and not predictor.has_estimated_counts:
        yield "A pair or a gate gives what its columns add beyond their main effects."
    if any(additive_model.bins[feature_index].upper_bound < UNBOUNDED for feature_index in additive_model.slopes):
        yield "A number that is clipped to a range counts, outside it, as the nearer end."
    sparse_features = predictor.encoder.sparse_features
    if any(feature.type.is_text for feature in sparse_features) and not model.is_score_only:
        yield "A word's line is multiplied by its TF-IDF value, from 0 to 1."
    for feature, term in zip(sparse_features, additive_model.sparse_terms, strict=True):
        if term.use_baseline_for_empty_rows:
            is_binary = len(model.classes) == 2
            baseline = (
                format_contribution(model, term.baseline_scores[0]) if is_binary else "what the average text does"
            )
            yield f"If {quote_value(feature.column)} has no known word, it adds {baseline}."


def _describe_link_function(model: TrainedModel) -> str:
    """State how a score gives odds or probabilities. Empty if the model has no probabilities."""
    positive_label = quote_value(model.classes[1])
    if model.config.scorecard:
        base_points, base_odds, doubling_points = model.config.scorecard
        return (
            f"At {base_points:g} points the odds are {base_odds:g} to 1 against {positive_label}, and "
            f"each {doubling_points:g} more doubles them."
        )
    if model.is_score_only:
        return ""
    if len(model.classes) == 2:
        return f"The probability of {positive_label} is 1/(1+e^−score)."
    return "A class's probability is e^score, divided by the sum of that for all the classes."


def describe_decision_rule(model: TrainedModel) -> str:
    """State how scores become a prediction."""
    if len(model.classes) > 2:
        return "The class with the highest score is predicted."
    negative_label, positive_label = map(quote_value, model.classes)
    if scale := model.scorer.points_scale:
        additive_model = model.predictor.additive_model
        cutoff = additive_model.find_points_cutoff(model.threshold)
        if cutoff not in additive_model.point_totals:
            return f"No total has risk enough to predict {positive_label}. Choose a lower threshold."
        criterion = f"total of {cutoff} or {'more' if scale.factor > 0 else 'less'}"
    elif model.threshold is None:
        criterion = "score above 0"
    else:
        criterion = f"probability of {model.threshold:g} or more"
    return f"A {criterion} predicts {positive_label}, and any other {negative_label}."


def describe_monotone_constraints(model: TrainedModel) -> str:
    sentences = []
    for direction, excluded_change in (1, "falls"), (-1, "rises"):
        if columns := [name for name, sign in model.config.monotone.items() if sign == direction]:
            sentences.append(
                f"The probability of {quote_value(model.classes[1])} never {excluded_change} as {format_list(columns)} "
                f"{'grow' if len(columns) > 1 else 'grows'}, codes and missing values aside."
            )
    return " ".join(sentences)


def describe_risk_class(model: TrainedModel) -> Message:
    """State which class is positive, because by default that is only the last in sort order."""
    negative_label, positive_label = model.classes
    return (
        t"The risk is that of {quote_value(positive_label)}. For that of {quote_value(negative_label)}, "
        t"train with {OptionReference('positive', negative_label)}."
    )


def describe_unused_columns(model: TrainedModel) -> str:
    """Name the columns of an additive model whose feature importance is 0."""
    columns = [name for name, importance in model.column_importances.items() if not importance]
    if not columns or not model.scorer.is_additive:
        return ""
    return f"Left out of the scorecard, as adding nothing: {format_list(columns)}."


def describe_kernel(model: TrainedModel) -> str:
    """State a kernel model's parameters and stored row count. Empty for an additive model."""
    kernel = model.predictor.kernel
    if kernel is None:
        return ""
    polynomial_parameters = f"degree {kernel.degree}, coef0 {kernel.coef0:.4g}, " if kernel.name == "poly" else ""
    return (
        f"A kernel model ({kernel.name}, {polynomial_parameters}gamma {kernel.gamma:.4g}) has no weight for each "
        f"column. It compares a row with the {pluralize(kernel.rows.shape[0], 'training row')} that it "
        "stores, which its file holds too."
    )


def get_score_name(model: TrainedModel) -> str:
    """Return the noun for the sum of a row's contributions."""
    return "total" if model.scorer.points_scale else "score"


def format_contribution(model: TrainedModel, value: float, decimal_count: int = 3) -> str:
    """Return `value` with its sign, as an integer on a card. Every output rounds contributions with this."""
    if model.scorer.points_scale:
        decimal_count = 0
    rounded = round(value, decimal_count) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    return f"{rounded:+.{decimal_count}f}"
