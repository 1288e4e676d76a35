"""The public `report` function: a self-contained HTML page for a learning run or a trained model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from numpy.typing import ArrayLike

from rosenblatt.message_templates import Interface
from rosenblatt.plotting import canvas
from rosenblatt.plotting.convergence import ConvergenceAnalysis
from rosenblatt.reporting.html.run_page import build_playground_context, build_run_context
from rosenblatt.textbook.run import Run
from rosenblatt.utils.files import StrPath, write_atomically
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import escape_control_characters, pluralize, quote_value
from rosenblatt.version import __version__

if TYPE_CHECKING:
    from rosenblatt.model.model import Model


@dataclass(frozen=True)
class Report:
    """An HTML page to save or to display in a notebook. `finding` is its headline, and `html` its source.

    >>> from rosenblatt import pla
    >>> report(pla([[2], [-1]], [1, 0])).html[:15]
    '<!doctype html>'
    """

    finding: str
    html: str

    def save(self, path: StrPath) -> None:
        """Write the page to `path` atomically, as a single file.

        >>> from rosenblatt import pla
        >>> report(pla([[2], [-1]], [1, 0])).save(getfixture("tmp_path") / "run.html")
        """
        with write_atomically(path, OutputKind.PAGE) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        # An iframe isolates the page's styles, element ids and key bindings from the notebook's.
        return (
            f'<iframe title="{escape(self.finding)}" srcdoc="{escape(self.html)}" '
            'sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 860px; border: 0"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Report: {self.finding}>"


def report(
    thing: Run | Model,
    *,
    cells: bool = False,
    lines: ArrayLike | None = None,
    source: str = "",
    target: str = "",
    notes: Sequence[str] = (),
    convergence_analysis: ConvergenceAnalysis | None = None,
    seconds: float = 1,
) -> Report:
    """Return a page that explains a Run from `pla`, step by step, or a Model from `train` or `load`.

    `cells` adds the cell values of a model's worst-predicted rows. The other keywords apply to a run:

    - `source` and `target` are the names of its input file and its label column.
    - `notes` are shown under the heading.
    - `lines` gives each row's line number in the file. By default, rows are numbered from 0.
    - `convergence_analysis` is a precomputed convergence analysis, which avoids repeating the proof.
    - `seconds` is the duration of a step in the player.

    >>> from rosenblatt import pla
    >>> report(pla([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]))
    <Report: After 18 updates the perceptron gets every row right.>
    """
    if isinstance(thing, Run):
        context = build_run_context(thing, lines, source, target, notes, convergence_analysis, seconds)
        return _render_report("run/page.html", context)
    # This module imports Polars, which a run's page does not need.
    from rosenblatt.model.model import Model

    if isinstance(thing, Model):
        return render_model_report(thing, cells=cells, interface=Interface.PYTHON)
    raise TypeError(
        f"report expects the Run that pla returns, or the Model that train or load returns, got {type(thing).__name__}."
    )


def render_model_report(model: Model, *, cells: bool, interface: Interface) -> Report:
    """Return the page of `model`, whose notes name options as in `interface`."""
    from rosenblatt.reporting.html.model_page import build_model_context

    return _render_report("model/page.html", build_model_context(model, cells, interface))


def render_playground() -> Report:
    """Return the playground: a run page with several editable examples."""
    return _render_report("run/page.html", build_playground_context())


def _read_script(path: str) -> Markup:
    return Markup(files(__package__).joinpath(f"templates/{path}").read_text("utf-8"))


def _render_report(template_name: str, context: dict[str, Any]) -> Report:
    template = _get_template_environment().get_template(template_name)
    return Report(context["headline"], template.render(context))


@cache
def _get_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rosenblatt.reporting.html"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape_control_characters(value),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.globals.update(
        canvas=canvas,
        get_class_color=canvas.get_class_color,
        read_script=_read_script,
        version=__version__,
    )
    environment.filters.update(
        pluralize=pluralize,
        quote_value=quote_value,
        truncate_label=lambda text, max_length=60: canvas.format_plot_label(text, max_length),
        format_count="{:,.0f}".format,
    )
    return environment
