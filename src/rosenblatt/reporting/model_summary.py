"""The text and JSON that `train` prints. `show` reuses some sections."""

from typing import Any

from rosenblatt.message_templates import Interface
from rosenblatt.model.model import Model
from rosenblatt.model.term_summary import (
    InteractionSummary,
    MainEffectSummary,
    SparseTermSummary,
    TermSummary,
    summarize_terms,
)
from rosenblatt.reporting import evaluation_summary, performance, scorecard
from rosenblatt.reporting.column_roles import group_columns_by_role
from rosenblatt.reporting.messages import format_diagnostics
from rosenblatt.reporting.messages.conditions import format_condition
from rosenblatt.reporting.metric_summary import serialize_metrics
from rosenblatt.reporting.scorecard_tables import build_item_lines, describe_main_effect, format_risk_table
from rosenblatt.reporting.terminal import print_line, print_paragraph, print_table
from rosenblatt.utils.text import format_percent, pluralize, quote_value, truncate_text

_MAX_COLUMN_COUNT = 6
_MAX_EFFECTS_PER_COLUMN = 2
_MAX_TOKEN_COUNT = 6
_MAX_INTERACTION_COUNT = 3
_MAX_DESCRIPTION_LENGTH = 140
_MAX_LINES_PER_ROLE = 4
_ROLE_LINE_WIDTH = 80


def serialize_summary(model: Model) -> dict[str, Any]:
    """Return the document of `train --json`."""
    summary = model.summary
    return {
        "rows": summary.rows,
        "target": model.label.name,
        "columns": model.roles,
        **serialize_metrics(summary.evaluation),
        "spread": summary.spread,
        "judged_by": summary.judged_by,
        "baseline": summary.baseline,
        "line_accuracy": summary.line_accuracy,
        "line_auc": summary.line_auc,
        "line_log_loss": summary.line_log_loss,
        "full_auc": summary.full_auc,
        "other_figures": [vars(metrics) for metrics in summary.other_figures],
        "threshold": model.threshold,
        "importance": model.importance,
        "gates": model.gates,
        "pairs": model.pairs,
        "passes": len(model.history.updates),
        "stop_reason": model.history.stop_reason,
        "converged": model.history.converged,
        "separable": summary.separable,
        "notes": format_diagnostics(summary.diagnostics, Interface.COMMAND_LINE),
    }


def print_summary(model: Model, is_target_explicit: bool) -> None:
    summary = model.summary
    classes = pluralize(len(model.classes), "class", "classes")
    target_hint = "" if is_target_explicit else " (the default; --target picks another)"
    print_line(f"{summary.source}: {pluralize(summary.rows, 'row')}")
    print_line(f"The label is {quote_value(model.label.name)}{target_hint}, with {classes}.")
    print_column_roles(model)
    if model.scorer.points_scale:
        print_paragraph(scorecard.describe_risk_class(model))
    print_line()
    is_cost_sensitive = performance.is_cost_sensitive(model)
    baseline = None if is_cost_sensitive else summary.baseline
    evaluation_summary.print_evaluation(
        summary.evaluation,
        accuracy_lines=[performance.describe_accuracy(model), *performance.describe_auxiliary_metrics(model)],
        baseline=f"{format_percent(summary.baseline)}, {performance.describe_baseline_method(model)}",
        warnings=performance.list_accuracy_warnings(summary.evaluation, baseline, summary.spread),
        is_cost_sensitive=is_cost_sensitive,
    )
    print_line()
    print_paragraph(performance.describe_convergence(model))
    print_paragraph(performance.describe_interaction_gain(model) or performance.describe_full_model_comparison(model))
    if model.scorer.is_points_card:
        print_points_card(model)
    else:
        _print_top_terms(model)


def print_points_card(model: Model) -> None:
    """Print every item of a points card, and the risk of each total."""
    print_paragraph(scorecard.describe_scoring(model))
    print_line()
    for line in build_item_lines(model):
        print_line(f"  {line.contribution} {line.condition} ({pluralize(line.row_count or 0, 'row')})")
    print_line()
    print_table(format_risk_table(model), left_aligned_columns=())


def print_column_roles(model: Model) -> None:
    """Print the columns grouped by role, so that a wide table fits on one screen."""
    table = []
    for role, columns in group_columns_by_role(model).items():
        lines = _wrap_entries([truncate_text(name) + details for name, details in columns])
        table += [(role if line_index == 0 else "", line) for line_index, line in enumerate(lines)]
    print_table(table, left_aligned_columns=(0, 1))


def _wrap_entries(entries: list[str]) -> list[str]:
    """Join `entries` with commas into a few lines, and count those that do not fit."""
    lines = [entries[0]]
    for entry_index, entry in enumerate(entries[1:], 1):
        if len(lines[-1]) + len(entry) < _ROLE_LINE_WIDTH:
            lines[-1] += f", {entry}"
        elif len(lines) < _MAX_LINES_PER_ROLE:
            lines[-1] += ","
            lines.append(entry)
        else:
            lines[-1] += f" and {len(entries) - entry_index:,} more"
            break
    return lines


def _print_top_terms(model: Model) -> None:
    """Print the most important columns with their effects, and the largest interactions."""
    print_paragraph(scorecard.describe_kernel(model))
    print_paragraph(f"{scorecard.describe_decision_rule(model)} {scorecard.describe_monotone_constraints(model)}")
    terms = summarize_terms(model.predictor) if model.scorer.is_additive else []
    if table := _format_column_rows(model, terms) + _format_interaction_rows(terms):
        suffix = (
            f", and the points they add to the {scorecard.get_score_name(model)}" if model.scorer.is_additive else ""
        )
        print_line(f"The columns that matter most{suffix}:")
        print_table(table, left_aligned_columns=(0, 2))
    print_paragraph(scorecard.describe_unused_columns(model))


def _format_column_rows(model: Model, terms: list[TermSummary]) -> list[list[str]]:
    used_columns = [(name, importance) for name, importance in model.importance.items() if importance]
    table = []
    for name, importance in used_columns[:_MAX_COLUMN_COUNT]:
        column_terms = [term for term in terms if name in term.columns]
        descriptions = _describe_main_effects(model, column_terms) or _describe_top_tokens(model, column_terms)
        for line_index, description in enumerate(descriptions or [""]):
            heading = [truncate_text(name, 28), f"{importance:.0%}"] if line_index == 0 else ["", ""]
            table.append([*heading, truncate_text(description, _MAX_DESCRIPTION_LENGTH)])
    return table


def _format_interaction_rows(terms: list[TermSummary]) -> list[list[str]]:
    interactions = [term for term in terms if isinstance(term, InteractionSummary)]
    interactions.sort(key=lambda term: -term.sum_of_squares)
    table = []
    for line_index, term in enumerate(interactions[:_MAX_INTERACTION_COUNT]):
        description = format_condition(term.rule_condition) if term.is_rule else f"{term.name}, as a grid"
        table.append(["together" if line_index == 0 else "", "", truncate_text(description, _MAX_DESCRIPTION_LENGTH)])
    if omitted_count := len(interactions) - len(table):
        table.append(["", "", f"and {omitted_count:,} more, which `rosenblatt show` lists"])
    return table


def _describe_main_effects(model: Model, terms: list[TermSummary]) -> list[str]:
    main_effects = [term for term in terms if isinstance(term, MainEffectSummary)]
    main_effects.sort(key=lambda term: -term.sum_of_squares)
    return [describe_main_effect(model, term) for term in main_effects[:_MAX_EFFECTS_PER_COLUMN]]


def _describe_top_tokens(model: Model, terms: list[TermSummary]) -> list[str]:
    """Describe the tokens with the largest absolute effect on any output."""
    candidates = []
    for term in terms:
        if not isinstance(term, SparseTermSummary):
            continue
        for output_index, label in enumerate(model.scored_classes):
            prefix = f"for {quote_value(label, 20)}, " if len(model.classes) > 2 else ""
            for token in term.get_top_tokens(output_index, _MAX_TOKEN_COUNT):
                candidates.append((abs(token.effect), f"{prefix}{token.weight:+.2f} × {token.name}"))
    return [description for _, description in sorted(candidates, reverse=True)[:_MAX_TOKEN_COUNT]]
