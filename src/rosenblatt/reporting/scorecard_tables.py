"""The formatted lines of a scorecard, for the terminal and the HTML page."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.core.classifiers import compute_probabilities
from rosenblatt.core.conditions import Condition, Predicate, PredicateKind
from rosenblatt.data.features.inputs import NumericFeature, format_float
from rosenblatt.gam.additive_model import AdditiveModel
from rosenblatt.gam.bins import UNBOUNDED
from rosenblatt.model.term_summary import (
    InteractionSummary,
    MainEffectSummary,
    SparseTermSummary,
    TermRow,
    TermSummary,
    build_item_rows,
)
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.reporting.messages.conditions import format_condition
from rosenblatt.reporting.scorecard import format_contribution
from rosenblatt.utils.text import format_percent, quote_value

_SPARKLINE_CHARACTERS = "▁▂▃▄▅▆▇█"
_RISK_TABLE_LOG2_ODDS = np.arange(-7, 11)  # A scorecard's risk table has a row for each doubling of the odds.


class ScorecardLine(NamedTuple):
    contribution: str
    condition: str
    row_count: int | None


class ScorecardSection(NamedTuple):
    heading: str
    lines: list[ScorecardLine]
    omitted_count: int = 0


def format_risk_table(model: TrainedModel) -> list[list[str]]:
    """Return a header and the risk of each total: every attainable one on a points card, and a few on a scorecard."""
    scale = model.scorer.points_scale
    if scale is None:
        return []
    totals = model.predictor.additive_model.point_totals
    if model.config.scorecard:
        base_points, base_odds, doubling_points = model.config.scorecard
        doubling_totals = base_points + doubling_points * (_RISK_TABLE_LOG2_ODDS - round(np.log2(base_odds)))
        totals = np.intersect1d(totals, np.rint(doubling_totals).astype(int))
    risks = compute_probabilities(scale.to_log_odds(totals)[:, None])[:, 1]
    header = ["total", f"risk of {quote_value(model.classes[1], 30)}"]
    if not model.scorer.is_points_card:
        return [header, *([str(total), format_percent(risk)] for total, risk in zip(totals, risks, strict=True))]

    attainable_totals = _find_attainable_totals(model.predictor.additive_model)
    row_counts = scale.class_counts.sum(axis=1)
    sample_weight_sums = scale.class_weight_sums / (model.config.class_weights or 1)
    table = [[*header, "rows", "observed"]]
    for total, risk, row_count, weight_sums in zip(totals.tolist(), risks, row_counts, sample_weight_sums, strict=True):
        if total in attainable_totals:
            observed_rate = weight_sums[1] / weight_sums.sum() if row_count else None
            table.append([str(total), format_percent(risk), f"{row_count:,.0f}", format_percent(observed_rate)])
    return table


def _find_attainable_totals(card: AdditiveModel) -> set[int]:
    totals = {0}
    for term in card.binned_terms:
        totals = {total + int(points) for total in totals for points in term.flat_coefficients[:, 0]}
    return totals


def build_item_lines(model: TrainedModel) -> list[ScorecardLine]:
    """Return a line for each item of a points card."""
    return [
        _build_line(format_contribution(model, row.contributions[0]), row) for row in build_item_rows(model.predictor)
    ]


def iter_scorecard_sections(
    model: TrainedModel, terms: list[TermSummary], output_index: int, max_word_count: int | None
) -> Iterator[ScorecardSection]:
    """Yield a section of one output's scorecard for each of `terms`, with at most `max_word_count` lines for a text."""
    if model.scorer.is_points_card:
        yield ScorecardSection("Items", build_item_lines(model))
        return
    for term in terms:
        if isinstance(term, SparseTermSummary):
            tokens = term.get_top_tokens(output_index, max_word_count if term.feature.type.is_text else None)
            lines = [
                ScorecardLine(format_contribution(model, token.weight), f"× {token.name}", token.row_count or None)
                for token in tokens
            ]
            yield ScorecardSection(_format_heading(model, term), lines, len(term.feature.vocabulary) - len(lines))
        elif term.rows:
            lines = [_build_line(_format_formula(model, term, row, output_index), row) for row in term.rows]
            yield ScorecardSection(_format_heading(model, term), lines)


def _build_line(contribution: str, row: TermRow) -> ScorecardLine:
    return ScorecardLine(contribution, f"if {format_condition(row.condition)}", row.row_count)


def _format_heading(model: TrainedModel, term: TermSummary) -> str:
    if isinstance(term, InteractionSummary):
        return f"Gate: {format_condition(term.rule_condition)}" if term.is_rule else f"{term.name} together"
    heading = term.name
    if term.name in model.column_importances:
        heading += f" ({model.column_importances[term.name]:.0%})"
    if isinstance(term, MainEffectSummary) and isinstance(term.feature, NumericFeature):
        has_slope = any(row.slope is not None for row in term.rows)
        if has_slope and term.bins.upper_bound < UNBOUNDED:
            lower, upper = map(term.feature.format_value, (term.bins.lower_bound, term.bins.upper_bound))
            heading += f", clipped to {lower} … {upper}"
    return heading


def _format_formula(model: TrainedModel, term: TermSummary, row: TermRow, output_index: int) -> str:
    """Return the contribution of `row` to one output, with its slope if it has one."""
    constant = format_contribution(model, row.contributions[output_index])
    if row.slope is None:
        return constant
    assert isinstance(term, MainEffectSummary)
    assert isinstance(term.feature, NumericFeature)
    variable = term.feature.name
    if term.feature.component == "trend":
        variable = f"days since {term.feature.format_value(row.pivot)}"
    elif row.pivot:
        variable = f"({variable} {'−' if row.pivot > 0 else '+'} {format_float(abs(row.pivot))})"
    slope = float(row.slope[output_index])
    if 1e-12 < abs(slope) < 1e12:
        magnitude = np.format_float_positional(abs(slope), 5, fractional=False, trim="-")
    else:
        magnitude = f"{abs(slope):.5g}"
    return f"{constant} {'-' if slope < 0 else '+'} {magnitude} × {variable}"


def describe_main_effect(model: TrainedModel, term: MainEffectSummary) -> str:
    """Describe the extremes of `term` in one line, for the output on which its range is widest."""
    interval_count = term.bins.interval_count
    if interval_count:
        main_rows = [row for row in term.rows if row.bin_indices and row.bin_indices[0] < interval_count]
    else:
        min_row_count = model.summary.rows / 100
        main_rows = [row for row in term.rows if row.row_count is None or row.row_count >= min_row_count]
    has_slope = any(row.slope is not None for row in main_rows)
    vertices = list(_iter_vertices(term, main_rows if has_slope or len(main_rows) > 1 else term.rows))
    all_contributions = np.array([contributions for contributions, _ in vertices])
    output_index = int(np.ptp(all_contributions, axis=0).argmax())
    curve = all_contributions[:, output_index]
    if round(curve.max() - curve.min(), 2) == 0:
        return "only together with other columns"

    def format_vertex(contributions: Floats, condition: Condition) -> str:
        contribution = format_contribution(model, contributions[output_index], decimal_count=2)
        return f"{contribution} if {format_condition(condition)}"

    text = f"for {quote_value(model.classes[output_index])}, " if len(model.classes) > 2 else ""
    if interval_count and len(main_rows) > 2:
        text += f"{_format_sparkline(curve)} "
    elif has_slope:
        text += "a straight line: "
    extreme_indices = [int(curve.argmin()), int(curve.argmax())]
    if interval_count:
        extreme_indices.sort()
    text += ", to ".join(format_vertex(*vertices[index]) for index in extreme_indices)
    outlying_rows = [row for row in term.rows if not curve.min() <= row.contributions[output_index] <= curve.max()]
    if interval_count and outlying_rows:  # A special or missing value may have a larger effect than any number.
        largest_row = max(outlying_rows, key=lambda row: abs(row.contributions[output_index]))
        text += f"; {format_vertex(largest_row.contributions, largest_row.condition)}"
    return text


def _iter_vertices(term: MainEffectSummary, rows: list[TermRow]) -> Iterator[tuple[Floats, Condition]]:
    """Yield the contributions and condition of each constant row, and of both clipping bounds of a sloped one."""
    feature = term.feature
    for row in rows:
        if row.slope is None:
            yield row.contributions, row.condition
        elif isinstance(feature, NumericFeature):
            bounds = {PredicateKind.AT_MOST: term.bins.lower_bound, PredicateKind.AT_LEAST: term.bins.upper_bound}
            for kind, bound in bounds.items():
                condition = Condition.from_predicate(Predicate(kind, feature.display_name, feature.format_value(bound)))
                yield row.contributions + row.slope * (bound - row.pivot), condition


def _format_sparkline(values: Floats) -> str:
    levels = (values - values.min()) / np.ptp(values) * (len(_SPARKLINE_CHARACTERS) - 1)
    return "".join(_SPARKLINE_CHARACTERS[level] for level in levels.round().astype(int))
