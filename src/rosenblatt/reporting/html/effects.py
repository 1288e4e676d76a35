"""Charts of terms: a shape function for a number, bars for categories and tokens, and a heat map for a pair."""

from dataclasses import dataclass, replace

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.data.features.inputs import NumericFeature
from rosenblatt.gam.bins import FeatureBins, restore_decimal_edge
from rosenblatt.model.model import Model
from rosenblatt.model.term_summary import InteractionSummary, MainEffectSummary, SparseTermSummary, TermSummary
from rosenblatt.reporting.html.charts import Chart, ChartAxis
from rosenblatt.reporting.messages.conditions import format_condition

_MAX_BAR_COUNT = 12  # for each term
_MAX_CURVE_COUNT = 4  # classes in one shape plot
_MAX_MAIN_EFFECT_COUNT = 8  # for each column
_HISTOGRAM_BAR_COUNT = 20
# If the central 80% of the rows span no more than this fraction of a linear axis, the bins get equal widths.
_SKEWED_SPAN_FRACTION = 0.2

type HistogramBar = tuple[float, float, float]  # left, width and height, in percent


@dataclass(frozen=True)
class EffectBar:
    name: str
    row_count: int | None
    effect: float
    class_index: int  # the class whose score `effect` changes


@dataclass(frozen=True)
class ShapePlot:
    feature_name: str
    chart: Chart
    polylines: dict[int, str]  # by class index
    histogram_bars: list[HistogramBar]
    has_linear_axis: bool


@dataclass(frozen=True)
class ColumnEffects:
    """The charts of one column's terms."""

    column: str
    importance: float
    shape_plots: list[ShapePlot]
    bars: list[EffectBar]
    omitted_count: int  # categories and tokens that have no bar
    has_tokens: bool

    @property
    def max_magnitude(self) -> float:
        """The effect of a bar of maximum length. Bars share their scale with the column's shape plots."""
        limits = [limit for plot in self.shape_plots for limit in (plot.chart.y_axis.start, plot.chart.y_axis.end)]
        return max(map(abs, [*limits, *(bar.effect for bar in self.bars)])) or 1


@dataclass(frozen=True)
class HeatMap:
    name: str
    class_index: int
    row_labels: list[str]
    column_labels: list[str]
    contributions: Floats
    row_counts: Floats
    max_magnitude: float


def build_column_effects(model: Model, terms: list[TermSummary], column: str) -> ColumnEffects:
    """Return the charts of the main effects and sparse terms in `terms` that read `column`."""
    column_terms = [term for term in terms if column in term.columns]
    main_effects = [term for term in column_terms if isinstance(term, MainEffectSummary)]
    sparse_terms = [term for term in column_terms if isinstance(term, SparseTermSummary)]
    shape_plots = []
    bars = []
    candidate_count = 0
    for term in main_effects[:_MAX_MAIN_EFFECT_COUNT]:
        if isinstance(term.feature, NumericFeature) and term.bins.lower_bound < term.bins.upper_bound:
            shape_plots.append(_build_shape_plot(model, term, term.feature))
        level_rows = [row for row in term.rows if row.bin_indices and row.bin_indices[0] >= term.bins.interval_count]
        frequent_rows = sorted(level_rows, key=lambda row: -(row.row_count or 0))[:_MAX_BAR_COUNT]
        candidate_count += len(level_rows)
        for row in level_rows:
            if row in frequent_rows:
                effects = model.scorer.compute_bin_effect(term.feature_index, row.bin_indices[0])
                bars.append(_build_bar(model, format_condition(row.condition), row.row_count, effects))
    if model.scorer.is_additive:
        for sparse_term in sparse_terms:
            bars += _build_token_bars(model, sparse_term)
            candidate_count += len(sparse_term.feature.vocabulary)
    return ColumnEffects(
        column,
        model.column_importances[column],
        shape_plots,
        bars,
        omitted_count=candidate_count - len(bars),
        has_tokens=bool(sparse_terms),
    )


def build_heat_map(model: Model, pair: InteractionSummary) -> HeatMap:
    """Return the heat map of the output to which `pair` contributes most."""
    term = pair.binned_term
    coefficients = term.coefficients[term.seen_value_slices]
    row_counts = term.row_counts[term.seen_value_slices]
    output_index = int(np.tensordot(row_counts, coefficients**2, 2).argmax())
    contributions = coefficients[..., output_index]
    row_labels, column_labels = (
        {index: format_condition(condition) for index, condition in enumerate(conditions) if not condition.is_empty}
        for conditions in pair.axis_conditions
    )
    visible_cells = np.ix_(list(row_labels), list(column_labels))
    return HeatMap(
        pair.name,
        _get_class_index(model, output_index),
        row_labels=list(row_labels.values()),
        column_labels=list(column_labels.values()),
        contributions=contributions[visible_cells],
        row_counts=row_counts[visible_cells],
        max_magnitude=float(np.abs(contributions[row_counts > 0]).max()) or 1,
    )


def _build_token_bars(model: Model, term: SparseTermSummary) -> list[EffectBar]:
    """Return bars for the top tokens, each with its mean contribution to the rows that contain it."""
    linear_term = term.linear_term
    weights = linear_term.coefficients
    magnitudes = weights.max(axis=1) if weights.shape[1] > 1 else np.abs(weights[:, 0])
    top_indices = np.argsort(-magnitudes * linear_term.standard_deviations, kind="stable")[:_MAX_BAR_COUNT]
    mean_nonzero_values = linear_term.means * model.summary.rows / linear_term.row_counts.clip(1)
    mean_contributions = weights * mean_nonzero_values[:, None]
    names = term.feature.feature_names
    bars = [
        _build_bar(model, names[index], round(linear_term.row_counts[index]), mean_contributions[index])
        for index in top_indices
    ]
    return sorted(bars, key=lambda bar: -bar.effect)


def _build_bar(model: Model, name: str, row_count: int | None, effects: Floats) -> EffectBar:
    """Return the bar of the largest of `effects`, which has shape (n_outputs,)."""
    return EffectBar(name, row_count, float(effects.max()), _get_class_index(model, int(effects.argmax())))


def _build_shape_plot(model: Model, term: MainEffectSummary, feature: NumericFeature) -> ShapePlot:
    edges = _compute_plot_edges(term.bins)
    row_counts = term.bins.row_counts[: term.bins.interval_count]
    x_axis = _build_x_axis(term, feature, edges, row_counts)
    values, effects = model.scorer.compute_shape_function(term.feature_index, edges)
    output_indices = np.sort(np.argsort(-np.ptp(effects, axis=0))[:_MAX_CURVE_COUNT]).tolist()
    top = max(effects[:, output_indices].max(), 0)
    bottom = min(effects[:, output_indices].min(), 0)
    padding = (top - bottom) / 20 or 1
    chart = Chart(x_axis, ChartAxis(top + padding, bottom - padding))
    polylines = {}
    for output_index in output_indices:
        vertices = zip(values.tolist(), effects[:, output_index].tolist(), strict=True)
        polylines[_get_class_index(model, output_index)] = chart.format_polyline(vertices)
    histogram_bars = [] if model.predictor.has_estimated_counts else _build_histogram(x_axis, edges, row_counts)
    return ShapePlot(feature.display_name, chart, polylines, histogram_bars, has_linear_axis=not x_axis.knots)


def _compute_plot_edges(bins: FeatureBins) -> Floats:
    """Return the bin edges, with a finite limit at each end."""
    inner_edges = np.array([restore_decimal_edge(edge) for edge in bins.edges.tolist()])
    are_consecutive_integers = len(inner_edges) > 1 and not (inner_edges % 1).any() and np.diff(inner_edges).max() == 1
    # A bin outside the clipping range, or that of the largest integer, needs a nonzero width too.
    padding = 1 if are_consecutive_integers else (bins.upper_bound - bins.lower_bound) / 20
    low = min([bins.lower_bound, *inner_edges[:1] - padding])
    high = max([bins.upper_bound, *inner_edges[-1:] + padding])
    return np.array([low, *inner_edges, high])


def _build_x_axis(term: MainEffectSummary, feature: NumericFeature, edges: Floats, row_counts: Floats) -> ChartAxis:
    """Return a linear axis or, for a skewed feature, one on which the merged bins have equal widths."""
    grid_indices = term.bin_to_grid[: term.bins.interval_count]
    merged_edges = edges[np.flatnonzero(np.diff(grid_indices, prepend=-1, append=-1))]
    cumulative_fractions = np.append(0, row_counts.cumsum()) / (row_counts.sum() or 1)
    central_range = np.interp([0.1, 0.9], cumulative_fractions, edges)
    is_linear = len(merged_edges) < 4 or np.ptp(central_range) > _SKEWED_SPAN_FRACTION * np.ptp(edges)
    axis = ChartAxis(float(edges[0]), float(edges[-1]), knots=() if is_linear else tuple(merged_edges.tolist()))
    if feature.component == "trend":
        return replace(axis, format_label=feature.format_value, has_integer_ticks=axis.end - axis.start > 2)
    return axis


def _build_histogram(x_axis: ChartAxis, edges: Floats, row_counts: Floats) -> list[HistogramBar]:
    """Return bars whose areas are proportional to the training row counts."""
    if x_axis.knots:
        bar_edges = np.array(x_axis.knots)
    elif len(row_counts) <= _HISTOGRAM_BAR_COUNT:
        bar_edges = edges
    else:
        bar_edges = np.linspace(edges[0], edges[-1], _HISTOGRAM_BAR_COUNT + 1)
    positions = np.array([x_axis.to_position(edge) for edge in bar_edges.tolist()])
    widths = np.diff(positions)
    cumulative_counts = np.interp(bar_edges, edges, np.append(0, row_counts.cumsum()))
    densities = np.diff(cumulative_counts) / widths.clip(0.01)
    heights = (100 * densities / densities.max()).round(1)
    return list(zip(positions[:-1].tolist(), widths.round(2).tolist(), heights.tolist(), strict=True))


def _get_class_index(model: Model, output_index: int) -> int:
    return 1 if len(model.classes) == 2 else output_index
