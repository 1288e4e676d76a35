"""The text of diagnostics. Every layer may import this package, to issue its warnings.

Each code has one formatter. It takes the diagnostic's `column`, `values` and `row_values` by keyword, and
has a default for each of the `row_values`, because a redacted diagnostic has none.
"""

import warnings
from collections.abc import Iterable

from rosenblatt.core.diagnostics import Diagnostic
from rosenblatt.errors import DataWarning
from rosenblatt.message_templates import Interface, Message, render_message
from rosenblatt.reporting.messages import labels, readers, schema, scoring, training

_FORMATTERS = readers.FORMATTERS | schema.FORMATTERS | labels.FORMATTERS | training.FORMATTERS | scoring.FORMATTERS


def format_diagnostic(diagnostic: Diagnostic) -> Message:
    """Return the note that a user reads for `diagnostic`."""
    column = {} if diagnostic.column is None else {"column": diagnostic.column}
    return _FORMATTERS[diagnostic.code](**column, **diagnostic.values, **diagnostic.row_values)


def format_diagnostics(diagnostics: Iterable[Diagnostic], interface: Interface = Interface.PYTHON) -> tuple[str, ...]:
    """Return the text of each diagnostic, with options named as in `interface`."""
    return tuple(render_message(format_diagnostic(diagnostic), interface) for diagnostic in diagnostics)


def warn_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    """Issue a `DataWarning` for each diagnostic, attributed to the caller's caller."""
    for diagnostic in diagnostics:
        warnings.warn(DataWarning(format_diagnostic(diagnostic)), stacklevel=3)
