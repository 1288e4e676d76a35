"""Messages that name an option, which is a keyword in Python and a flag on the command line.

Such a message is a template string with an `OptionReference` in it. It becomes text only where the
interface is known, so the code that raises an error need not know who called it.
"""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from string.templatelib import Interpolation, Template, convert

type Message = str | Template

_NEGATIVE_FLAGS = {"day_first": "--month-first"}


class Interface(Enum):
    """How the user passes options."""

    PYTHON = auto()
    COMMAND_LINE = auto()


class Renderable:
    """A value in a template whose text depends on the interface."""

    def render(self, interface: Interface) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class OptionReference(Renderable):
    """An option to suggest in a message, with its `value` unless that is None."""

    keyword: str
    value: object = None

    def render(self, interface: Interface) -> str:
        if interface is Interface.PYTHON:
            return f"{self.keyword}=" if self.value is None else f"{self.keyword}={self.value!r}"
        flag = self.keyword.replace("_", "-")
        if self.value is None or self.value is True:
            return f"--{flag}"
        if self.value is False:
            return _NEGATIVE_FLAGS.get(self.keyword, f"--no-{flag}")
        return f"--{flag} {shlex.quote(str(self.value))}"


class OptionName(OptionReference):
    """An option's name alone, as the subject of a sentence."""

    def render(self, interface: Interface) -> str:
        return super().render(interface).removesuffix("=")


def render_message(message: Message, interface: Interface) -> str:
    """Return the text of `message`, with each option written as in `interface`. Templates may be nested.

    >>> message = t"Use {OptionReference('ignore', 'unit price')} or {OptionReference('header', False)}."
    >>> print(render_message(message, Interface.PYTHON))
    Use ignore='unit price' or header=False.
    >>> print(render_message(message, Interface.COMMAND_LINE))
    Use --ignore 'unit price' or --no-header.
    """
    if isinstance(message, str):
        return message
    return "".join(part if isinstance(part, str) else _render_interpolation(part, interface) for part in message)


def join_messages(separator: str, messages: Iterable[Message | Renderable]) -> Template:
    """Return `messages` joined by `separator`, as `str.join` would."""
    parts: list[str | Interpolation[object]] = []
    for message in messages:
        parts += [separator, Interpolation(message)]
    return Template(*parts[1:])


def _render_interpolation(interpolation: Interpolation[object], interface: Interface) -> str:
    value = interpolation.value
    if isinstance(value, Renderable):
        return value.render(interface)
    if isinstance(value, Template):
        return render_message(value, interface)
    return format(convert(value, interpolation.conversion), interpolation.format_spec)
