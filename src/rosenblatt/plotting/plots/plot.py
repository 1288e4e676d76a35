"""The public `plot` function, which dispatches on the type of its first argument."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from rosenblatt.errors import DataError
from rosenblatt.logic.network import Network
from rosenblatt.logic.truth_tables import TruthTable
from rosenblatt.logic.unit import Unit
from rosenblatt.plotting.canvas import FIGURE_OPTIONS, open_figure_file
from rosenblatt.plotting.plots.estimator import plot_estimator
from rosenblatt.plotting.plots.logic import plot_network, plot_points, plot_truth_table, plot_unit
from rosenblatt.plotting.plots.pixels import plot_weights
from rosenblatt.plotting.plots.run import plot_run
from rosenblatt.plotting.plots.verdict import plot_margin, plot_verdict
from rosenblatt.proof.separation.margin import Margin
from rosenblatt.proof.separation.verdict import Verdict
from rosenblatt.textbook.run import Run
from rosenblatt.utils.files import StrPath
from rosenblatt.utils.validation import check_option

_PLOTTERS_BY_TYPE: dict[type, Callable[[Axes, Any, Any, Any], Axes]] = {
    Unit: plot_unit,
    Network: plot_network,
    TruthTable: plot_truth_table,
    Verdict: plot_verdict,
    Margin: plot_margin,
}


def plot(
    thing: Any = None,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    kind: str | None = None,
    beside: Unit | None = None,
    shape: tuple[int, int] | None = None,
) -> Axes:
    """Draw the points by class, the decision regions and the decision boundary, and return the Axes.

    `thing` is a Unit, Network, TruthTable, Run, Verdict, fitted estimator, or the result of `max_margin`.
    `plot(X, y)` draws only points. A Verdict or an estimator needs the points `X` and their labels `y`.

    For a Run, `kind` is "plane", "errors", "energy", "curves" (both of those, and the default for more
    than two inputs) or "passes", and `beside` is a reference Unit whose boundary is drawn too. With a test
    set `X` and `y`, "errors" shows the training and test errors.

    `kind="weights"` draws the weights as an image of `shape` (rows, columns), which defaults to a square.

    >>> from rosenblatt import gates
    >>> from matplotlib.figure import Figure
    >>> plot(gates.AND, ax=Figure().subplots()).get_title("left")
    'x1 + x2 − 1.5 ≥ 0'
    """
    if ax is not None:
        return _dispatch_plot(ax, thing, X, y, kind, beside, shape)
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(**FIGURE_OPTIONS)
    try:
        return _dispatch_plot(ax, thing, X, y, kind, beside, shape)
    except Exception:
        pyplot.close(figure)  # Otherwise a notebook shows empty axes under the error.
        raise


def save_plot(path: StrPath, subject: Any, *, kind: str | None = None, **options: Any) -> None:
    """Write `plot(subject, kind=kind, **options)` to `path`."""
    with open_figure_file(path) as ax:
        plot(subject, ax=ax, kind=kind, **options)


def _dispatch_plot(
    ax: Axes, subject: Any, X: Any, y: Any, kind: str | None, reference_unit: Unit | None, shape: Any
) -> Axes:
    if kind == "weights":
        if any(argument is not None for argument in (X, y, reference_unit)):
            raise DataError('kind="weights" draws no points or lines. Omit X, y and beside.')
        return plot_weights(ax, subject, shape)
    check_option("shape", shape, shape is None, 'omitted, unless kind="weights"')
    if isinstance(subject, Run):
        return plot_run(ax, subject, X, y, kind, reference_unit)
    if kind not in (None, "plane") or reference_unit is not None:
        raise DataError("Only a Run has curves or a reference line. Omit kind and beside.")
    for subject_type, plotter in _PLOTTERS_BY_TYPE.items():
        if isinstance(subject, subject_type):
            return plotter(ax, subject, X, y)
    if hasattr(subject, "predict") and hasattr(subject, "fit"):  # An estimator from any library.
        return plot_estimator(ax, subject, X, y)
    if subject is None:
        return plot_points(ax, X, y)
    if isinstance(subject, list | tuple | dict) or hasattr(subject, "__array__"):
        # In plot(X, y), the labels arrive in the parameter X.
        return plot_points(ax, subject, y if X is None else X)
    raise TypeError(
        "plot expects points, a Unit, Network, TruthTable, Run, Verdict, margin or fitted estimator, "
        f"got {type(subject).__name__}."
    )
