"""Reading the files of other programs through their libraries: SQLite, Stata, SPSS and SAS."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.readers.frames import iter_row_chunks, wrap_frame
from rosenblatt.data.table import SourceTable, TableLayout
from rosenblatt.errors import DataError, import_extra
from rosenblatt.message_templates import OptionReference
from rosenblatt.utils.text import escape_control_characters, format_list

SQLITE_SIGNATURE = b"SQLite format 3\0"
# The program's name and the pyreadstat function for each file signature.
_STATISTICAL_FORMATS_BY_SIGNATURE = {
    rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01[\0\x01]": ("Stata", "read_dta"),
    rb"\$FL[23]@": ("SPSS", "read_sav"),
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}": ("SAS", "read_xport"),
}


def read_sqlite(path: Path, source: str, sheet: str | None, stack: ExitStack) -> SourceTable:
    """Read the table or view named `sheet`, or else the only table. The database is opened read-only."""

    @contextmanager
    def translate_errors() -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DataError(f"{source} is an SQLite file that cannot be read: {error}.") from error

    def iter_rows() -> Iterator[tuple[int, Any]]:
        with translate_errors():
            yield from enumerate(cursor, 1)

    with translate_errors():
        uri = f"{path.resolve().as_uri()}?mode=ro"
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        stack.enter_context(closing(database))
        condition = "type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        object_types = dict(database.execute(f"SELECT name, type FROM sqlite_master WHERE {condition}"))
        tables = [name for name, object_type in object_types.items() if object_type == "table"]
        if sheet is None and len(tables) != 1:
            contents = (
                t"{format_list(list(object_types))}. Name one with {OptionReference('sheet')}"
                if object_types
                else "no table"
            )
            raise DataError(t"{source} contains {contents}.")
        name = tables[0] if sheet is None else NameResolver(list(object_types), source, "table").find(sheet)
        cursor = database.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
    names = tuple(column[0] for column in cursor.description)
    return SourceTable(source, TableLayout(names), iter_row_chunks(iter_rows(), names, source, "row"), is_typed=True)


def detect_statistical_format(prefix: bytes) -> tuple[str, str] | None:
    return next(
        (
            statistical_format
            for signature, statistical_format in _STATISTICAL_FORMATS_BY_SIGNATURE.items()
            if re.match(signature, prefix)
        ),
        None,
    )


def read_statistical_file(
    path: Path, source: str, statistical_format: tuple[str, str], encoding: str | None
) -> SourceTable:
    """Read a Stata, SPSS or SAS file, replacing values with their labels. SAS stores labels in a catalogue file."""
    pyreadstat = import_extra("pyreadstat", "stats")
    program, function_name = statistical_format
    catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    try:
        frame, metadata = getattr(pyreadstat, function_name)(path, output_format="polars", encoding=encoding)
        label_sets = metadata.value_labels
        if program == "SAS" and (catalogue_path := next(filter(Path.is_file, catalogues), None)):
            label_sets = pyreadstat.read_sas7bcat(catalogue_path, output_format="polars")[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
        raise DataError(
            t"{source} is a file of {program} that cannot be read: {escape_control_characters(error)}. If its text "
            t"is the cause, set the encoding with {OptionReference('encoding')}."
        ) from error
    categorical_names = set()
    for name, label_set_name in metadata.variable_to_label.items():
        if (value_labels := label_sets.get(label_set_name)) and name in frame:
            values = frame[name].to_list()
            labelled_values = [None if value is None else str(value_labels.get(value, value)) for value in values]
            frame = frame.with_columns(pl.Series(name, labelled_values, pl.String))
            if value_labels.keys() >= set(values) - {None}:
                categorical_names.add(name)
    return replace(wrap_frame(frame, source, first_row_number=1), categorical_columns=frozenset(categorical_names))
