"""Rendering of a grid of strings as plain text, CSV, Markdown, LaTeX or HTML, with every cell escaped."""

import csv
import html
import io
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rosenblatt.errors import DataError
from rosenblatt.utils.files import StrPath, write_atomically
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import escape_control_characters, escape_spreadsheet_formula

type TextGrid = Sequence[Sequence[str]]


def _format_greek_letter(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.title() if letter.isupper() else name.lower()}$"


# Brackets and an asterisk are braced, since after a line break LaTeX would parse them as its options. So is a hyphen,
# since two would form a dash.
_LATEX_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "#$%&_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}
    | {symbol: f"${symbol}$" for symbol in "<>|"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "−": "$-$"}
    | {"-": "{-}", "`": r"\`{}", '"': r'\texttt{"}', "≤": r"$\leq$", "≥": r"$\geq$"}
    | {symbol: f"$_{digit}$" for digit, symbol in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {letter: _format_greek_letter(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"}
)


def to_text(cells: TextGrid) -> str:
    return "\n".join("  ".join(row) for row in _align_cells(cells, escape_control_characters))


def to_csv(cells: TextGrid) -> str:
    buffer = io.StringIO()
    rows = ([escape_spreadsheet_formula(escape_control_characters(cell)) for cell in row] for row in cells)
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def to_markdown(cells: TextGrid) -> str:
    header, *body = _align_cells(cells, _escape_markdown)
    separator = "|".join("-" * (len(name) + 1) + ":" for name in header)
    lines = [f"| {' | '.join(row)} |\n" for row in (header, *body)]
    return "".join([lines[0], f"|{separator}|\n", *lines[1:]])


def to_latex(cells: TextGrid) -> str:
    rows = _align_cells(cells, lambda cell: escape_control_characters(cell).translate(_LATEX_ESCAPES))
    header, *body = (" & ".join(row) + " \\\\\n" for row in rows)
    begin_command = f"\\begin{{tabular}}{{{'r' * len(cells[0])}}}\n"
    return "\\hline\n".join([begin_command, header, "".join(body), "\\end{tabular}\n"])


def to_html(cells: TextGrid, footer: str = "", bold_column_count: int = 0) -> str:
    """Return an HTML table, with the values of its last `bold_column_count` columns in bold."""
    header, *rows = cells
    header_html = "".join(f"<th>{_escape_html(cell)}</th>" for cell in header)
    cell_templates = ["<td>{}</td>"] * (len(header) - bold_column_count) + ["<td><b>{}</b></td>"] * bold_column_count
    row_template = f"<tr>{''.join(cell_templates)}</tr>\n"
    body_html = "".join(row_template.format(*map(_escape_html, row)) for row in rows)
    table_html = f"<table><thead><tr>{header_html}</tr></thead><tbody>\n{body_html}</tbody></table>"
    return f"{table_html}<p>{footer}</p>" if footer else table_html


def format_truncation_footer(omitted_count: int, plural_noun: str) -> str:
    """Return the footer of a preview, or an empty string if `omitted_count` is not positive."""
    return f"… and {omitted_count:,} more {plural_noun}" if omitted_count > 0 else ""


def _escape_html(cell: str) -> str:
    # The span prevents a notebook from rendering text between dollar signs as math.
    return html.escape(escape_control_characters(cell)).replace("$", "<span>$</span>")


def save_table(path: StrPath, kind: OutputKind, renderers: Mapping[str, Callable[[], str]]) -> None:
    """Select a function from `renderers` by the extension of `path`, and write its output to `path`."""
    render = renderers.get(Path(path).suffix.lower().removeprefix("."))
    if render is None:
        extensions = " or ".join(f".{extension}" for extension in renderers)
        raise DataError(f"{path}: this table is saved as {extensions}. Use one of those.")
    content = render().encode()
    with write_atomically(path, kind) as file:
        file.write(content)


def _escape_markdown(cell: str) -> str:
    return re.sub(r"[][\\`*_<>|&~$]", r"\\\g<0>", escape_control_characters(cell))


def _align_cells(cells: TextGrid, escape_cell: Callable[[str], str]) -> list[list[str]]:
    rows = [list(map(escape_cell, row)) for row in cells]
    column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[cell.rjust(width) for cell, width in zip(row, column_widths, strict=True)] for row in rows]
