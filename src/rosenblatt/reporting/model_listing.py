"""The text and JSON that `show` prints: every term of a model."""

from typing import Any

from rosenblatt.core.arrays import Floats
from rosenblatt.model.model import Model
from rosenblatt.model.term_summary import (
    InteractionSummary,
    MainEffectSummary,
    SparseTermSummary,
    TermRow,
    TermSummary,
    build_item_rows,
    sort_terms,
    summarize_terms,
)
from rosenblatt.reporting import model_summary, performance, scorecard
from rosenblatt.reporting.messages.conditions import format_condition
from rosenblatt.reporting.scorecard_tables import ScorecardSection, format_risk_table, iter_scorecard_sections
from rosenblatt.reporting.terminal import print_line, print_paragraph, print_table
from rosenblatt.utils.text import pluralize, quote_value

_DEFAULT_WORD_COUNT = 15


def print_model(model: Model, top: int | None) -> None:
    """Print `model` with at most `top` lines for each term. 0 is no limit, and None limits only the words of a text."""
    print_line(f"A model of {quote_value(model.label.name)}, {performance.describe_training_data(model)}.")
    model_summary.print_column_roles(model)
    print_line(f"Accuracy {performance.describe_accuracy(model)}.")
    print_line()
    if not model.scorer.is_additive:
        print_paragraph(f"{scorecard.describe_kernel(model)} {scorecard.describe_decision_rule(model)}")
        print_line("Feature importance:")
        print_table([name, f"{importance:.0%}"] for name, importance in model.column_importances.items())
    elif model.scorer.is_points_card:
        model_summary.print_points_card(model)
    else:
        _print_scorecard(model, top)


def _print_scorecard(model: Model, top: int | None) -> None:
    print_paragraph(scorecard.describe_scoring(model))
    if model.column_importances:
        print_paragraph(f"A column's feature importance follows its name. {scorecard.describe_unused_columns(model)}")
    terms = sort_terms(summarize_terms(model.predictor), model.column_importances)
    max_line_count = top or None
    max_word_count = _DEFAULT_WORD_COUNT if top is None else max_line_count
    for output_index, label in enumerate(model.scored_classes):
        title = "Total" if model.scorer.points_scale else f"Score of {quote_value(label)}"
        intercept = model.predictor.additive_model.intercept[output_index]
        print_line()
        print_line(f"{title}: start from {scorecard.format_contribution(model, intercept)}")
        for section in iter_scorecard_sections(model, terms, output_index, max_word_count):
            _print_section(section, max_line_count)
    if risk_table := format_risk_table(model):
        print_line()
        print_table(risk_table, left_aligned_columns=())


def _print_section(section: ScorecardSection, max_line_count: int | None) -> None:
    print_line(f"  {section.heading}")
    lines = section.lines[:max_line_count]
    for line in lines:
        suffix = "" if line.row_count is None else f" ({pluralize(line.row_count, 'row')})"
        print_line(f"    {line.contribution} {line.condition}{suffix}")
    if omitted_count := section.omitted_count + len(section.lines) - len(lines):
        print_line(f"    and {pluralize(omitted_count, 'more line')}: --top 0 lists all")


def serialize_model_listing(model: Model) -> dict[str, Any]:
    """Return the document of `show --json`."""
    is_additive = model.scorer.is_additive
    terms = summarize_terms(model.predictor)
    bins_by_column = {
        term.feature.column: term.bins
        for term in terms
        if isinstance(term, MainEffectSummary)
        and term.slope is not None
        and getattr(term.feature, "component", "") in ("", "trend")
    }
    binned_terms = [term for term in terms if not isinstance(term, SparseTermSummary)] if is_additive else []
    return {
        "target": model.label.name,
        "classes": model.classes,
        "columns": model.roles,
        "importance": model.column_importances or None,
        "threshold": model.threshold,
        "base": _serialize_outputs(model.predictor.additive_model.intercept) if is_additive else None,
        **_serialize_card(model),
        "tables": [_serialize_term(term) for term in sort_terms(binned_terms, model.column_importances)],
        "features": model.features,
        "gates": model.gates,
        "fills": {name: bins.mean for name, bins in bins_by_column.items()},
        "ranges": {name: [bins.lower_bound, bins.upper_bound] for name, bins in bins_by_column.items()},
        "weights": model.rule.weights.tolist() if is_additive else None,
        "bias": model.rule.bias.tolist(),
    }


def _serialize_card(model: Model) -> dict[str, Any]:
    scale = model.scorer.points_scale
    if scale is None:
        return {}
    document: dict[str, Any] = {"scale": {"offset": scale.offset, "factor": scale.factor}}
    if model.scorer.is_points_card:
        document["items"] = [
            {"when": format_condition(item.condition), "points": int(item.contributions[0]), "rows": item.row_count}
            for item in build_item_rows(model.predictor)
        ]
        totals = model.predictor.additive_model.point_totals.tolist()
        document["totals"] = [
            {"points": total, "rows": class_counts}
            for total, class_counts in zip(totals, scale.class_counts.tolist(), strict=True)
        ]
    return document


def _serialize_term(term: TermSummary) -> dict[str, Any]:
    if not isinstance(term, InteractionSummary):
        identity = {"kind": "column", "name": term.name}
    elif term.is_rule:
        identity = {"kind": "gate", "name": format_condition(term.rule_condition)}
    else:
        identity = {"kind": "pair", "name": term.name}
    return {**identity, "columns": term.columns, "bands": [_serialize_row(term, row) for row in term.rows]}


def _serialize_row(term: TermSummary, row: TermRow) -> dict[str, Any]:
    document = {
        "when": format_condition(row.condition),
        "points": _serialize_outputs(row.contributions),
        "rows": row.row_count,
    }
    if isinstance(term, MainEffectSummary) and row.slope is not None:
        bounds = [term.bins.lower_bound, term.bins.upper_bound]
        document |= {"slope": _serialize_outputs(row.slope), "from": row.pivot, "range": bounds}
    return document


def _serialize_outputs(values: Floats) -> Any:
    """Return a list with a value for each output, or a number if there is only one output."""
    return values.tolist() if len(values) > 1 else float(values[0])
