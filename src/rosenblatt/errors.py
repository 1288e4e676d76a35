"""The exception and warning classes that users see."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

from rosenblatt.message_templates import Interface, Message, Renderable, render_message


class _UserMessage(Renderable, Exception):
    """An error or warning whose `str` names options as Python keywords. `render` can name them as flags."""

    def __init__(self, message: Message = "") -> None:
        super().__init__(render_message(message, Interface.PYTHON))
        # Text, unlike the values in a template, can always be pickled, as when a Dask worker raises.
        self._command_line_text = render_message(message, Interface.COMMAND_LINE)

    def render(self, interface: Interface) -> str:
        return self._command_line_text if interface is Interface.COMMAND_LINE else str(self)


class DataError(_UserMessage, ValueError):
    """Invalid input. The message gives the location, the value, what was expected and the remedy."""


class DataWarning(_UserMessage, UserWarning):
    """A diagnostic about the data. The command prints it as a note."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise MissingExtraError with the command that installs `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs the "{extra}" extra. In a clone of rosenblatt, install it with: pip install ".[{extra}]"'
        ) from error


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a "Did you mean" sentence for the closest of `valid_names`, or "" if none is close to `name`.

    >>> suggest_name("speces", ["island", "Species"])
    ' Did you mean "Species"?'
    """
    names_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    close_matches = get_close_matches(name.lower(), names_by_lowercase, n=1)
    return f' Did you mean "{names_by_lowercase[close_matches[0]]}"?' if close_matches else ""
