"""Each format variant of a file gives the same model as the canonical CSV."""

import bz2
import gzip
import io
import json
import lzma
import unicodedata
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import rosenblatt as rb
from rosenblatt.data.points import read_points
from rosenblatt.data.readers import text as text_file
from rosenblatt.data.table import ReadOptions


def format_csv(rows, delimiter=",", end="\n", format_cell=str):
    return "".join(delimiter.join(map(format_cell, row)) + end for row in rows)


def map_column(rows, column, transform):
    return [rows[0]] + [[*row[:column], transform(row[column]), *row[column + 1 :]] for row in rows[1:]]


def add_thousands_separator(rows, separator):
    return map_column(rows, 0, lambda cell: f"{int(cell):,}".replace(",", separator))


def use_decimal_commas(rows):
    return map_column(rows, 1, lambda cell: cell.replace(".", ","))


def quote_cell(cell):
    return f'"{cell}"'


def build_workbook(rows, notes_first=False):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"strings_to_numbers": True}) as book:
        if notes_first:
            book.add_worksheet("Notes").write_column(0, 0, ["About", "this file"])
        sheet = book.add_worksheet("Fruit")
        sheet.write(0, 1, "Harvest")
        for row_index, row in enumerate(rows, 2):
            sheet.write_row(row_index, 1, row)
    return file.getvalue()


def build_parquet(rows):
    file = io.BytesIO()
    pl.read_csv(format_csv(rows).encode()).write_parquet(file)
    return file.getvalue()


def sum_column(rows, column):
    return round(sum(float(row[column] or 0) for row in rows[1:]), 2)


def build_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def format_arff(rows):
    return (
        "% Fruit\n@RELATION fruit\n@attribute weight integer\n@attribute\tsugar INTEGER\n"
        "@attribute colour {green, 'café brown', red}\n@attribute kind {pear,melon}\n@data\n"
    ) + format_csv(rows[1:], format_cell=lambda cell: f"'{cell}'" if " " in cell else cell or "?")


FORMAT_VARIANTS = {
    "semicolons": lambda rows: format_csv(rows, ";"),
    "tabs": lambda rows: format_csv(rows, "\t"),
    "bars": lambda rows: format_csv(rows, "|"),
    "aligned with spaces": lambda rows: format_csv(rows, "  ", format_cell=lambda cell: f'"{cell or "NA"}"'.rjust(12)),
    "CRLF": lambda rows: format_csv(rows, end="\r\n"),
    "CR": lambda rows: format_csv(rows, end="\r"),
    "no last line end": lambda rows: format_csv(rows)[:-1],
    "BOM": lambda rows: format_csv(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: format_csv(rows, "\t", "\r\n").encode("utf-16"),
    "Windows-1252": lambda rows: format_csv(rows).encode("cp1252"),
    "separate accents": lambda rows: unicodedata.normalize("NFD", format_csv(rows)),
    "gzip": lambda rows: gzip.compress(format_csv(rows).encode()),
    "quotes": lambda rows: format_csv(rows, format_cell=quote_cell),
    "spaces round cells": lambda rows: format_csv(rows, " , "),
    "spaces round quotes": lambda rows: format_csv(rows, " , ", format_cell=quote_cell),
    "blank rows": lambda rows: "\n" + format_csv(rows[:9]) + "\n ,,,\n  \n" + format_csv(rows[9:]) + ",,,\n\n",
    "title": lambda rows: "Harvest, by weight\n\n" + format_csv(rows),
    "padded title": lambda rows: "Harvest,,,\nExported,2024-01-02,,\n,,,\n" + format_csv(rows),
    "group names": lambda rows: "Measured,,Seen,\n" + format_csv(rows),
    "units row": lambda rows: format_csv([rows[0], ["g", "%", "", ""], *rows[1:]]),
    "one unit and a dash": lambda rows: format_csv([rows[0], ["$", "-", "", ""], *rows[1:]]),
    "rule under the header": lambda rows: format_csv([rows[0], ["-"] * 4, *rows[1:]]),
    "no header": lambda rows: format_csv(rows[1:]),
    "title and no header": lambda rows: "Harvest\n" + format_csv(rows[1:]),
    "header repeated": lambda rows: format_csv(rows[:20]) + format_csv(rows[:1] + rows[20:]),
    "trailing delimiter": lambda rows: format_csv(rows, end=",\n"),
    "trailing delimiter on rows": lambda rows: format_csv(rows[:1]) + format_csv(rows[1:], end=",\n"),
    "capitals": lambda rows: format_csv(rows).upper(),
    "mixed case": lambda rows: format_csv(rows[:9]) + format_csv(rows[9:]).title(),
    "decimal commas": lambda rows: format_csv(use_decimal_commas(rows), ";"),
    "quoted decimal commas": lambda rows: format_csv(use_decimal_commas(rows), format_cell=quote_cell),
    "thousands commas": lambda rows: format_csv(add_thousands_separator(rows, ","), format_cell=quote_cell),
    "thousands points": lambda rows: format_csv(add_thousands_separator(use_decimal_commas(rows), "."), ";"),
    "thousands spaces": lambda rows: format_csv(add_thousands_separator(use_decimal_commas(rows), "\xa0"), ";"),
    "exponents": lambda rows: format_csv(map_column(rows, 0, lambda cell: f"{int(cell):e}")),
    "totals row": lambda rows: format_csv(
        [*rows, [*(str(sum_column(rows, column_index)) for column_index in (0, 1)), "Total", ""]]
    ),
    "single quotes": lambda rows: format_csv(rows, format_cell=lambda cell: f"'{cell}'"),
    "Markdown's fence": lambda rows: f"```csv\n{format_csv(rows)}```\n",
    "bzip2": lambda rows: bz2.compress(format_csv(rows).encode()),
    "zstd": lambda rows: zstd.compress(format_csv(rows).encode()),
    "xz": lambda rows: lzma.compress(format_csv(rows).encode()),
    "zip": lambda rows: build_zip({"README.txt": "About", "data/fruit.csv": format_csv(rows)}),
    "zipped workbook": lambda rows: build_zip({"fruit.xlsx": build_workbook(rows)}),
    "zipped Parquet": lambda rows: build_zip({"fruit.parquet": build_parquet(rows)}),
    "JSON Lines": lambda rows: pl.read_csv(format_csv(rows).encode()).write_ndjson(),
    "JSON list": lambda rows: json.dumps(pl.read_csv(format_csv(rows).encode()).to_dicts(), indent=2),
    "ARFF": format_arff,
    "R's row names": lambda rows: format_csv(
        [rows[0], *([f"fruit {row_index}", *row] for row_index, row in enumerate(rows[1:]))], format_cell=quote_cell
    ),
    "workbook": build_workbook,
    "workbook with notes first": lambda rows: build_workbook(rows, notes_first=True),
    "Parquet": build_parquet,
    **{
        f"missing as {token}": lambda rows, token=token: format_csv(rows, format_cell=lambda cell: cell or token)
        for token in ("NA", "?", "n/a", "NaN", "null", "#N/A")
    },
}


def train_model(table):
    return rb.train(table, max_iter=3, gates=0)


@pytest.fixture(scope="module")
def reference_model(fruit_rows):
    return train_model(pl.read_csv(format_csv(fruit_rows).encode()))


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_format_variant_trains_same_model_as_canonical_csv(name, fruit_rows, write_file, reference_model):
    model = train_model(write_file(FORMAT_VARIANTS[name](fruit_rows)))
    assert model.summary.rows == 40
    assert [label.lower() for label in model.classes] == ["melon", "pear"]
    np.testing.assert_allclose(model.rule.weights, reference_model.rule.weights)


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_format_variant_scores_equal_canonical_csv(name, fruit_rows, fruit_file, write_file, reference_model):
    scores = reference_model.scores(write_file(FORMAT_VARIANTS[name](fruit_rows)))
    np.testing.assert_allclose(scores, reference_model.scores(fruit_file))


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv, pl.scan_csv])
def test_data_frame_trains_same_model_as_its_file(read_csv, fruit_file, reference_model):
    model = train_model(read_csv(fruit_file))
    np.testing.assert_allclose(model.rule.weights, reference_model.rule.weights)


def test_model_is_independent_of_block_size(fruit_rows, write_file, reference_model, monkeypatch):
    path = write_file(
        format_csv(map_column(fruit_rows, 2, lambda cell: cell.replace(" ", "\n")), format_cell=quote_cell)
    )
    monkeypatch.setattr(text_file, "BLOCK_LENGTH", 300)
    np.testing.assert_allclose(train_model(path).rule.weights, reference_model.rule.weights)


def test_directory_of_files_is_read_as_one_table(fruit_rows, write_file, reference_model):
    write_file(format_csv(fruit_rows[:15]), "parts/a.csv")
    write_file(format_csv([row[::-1] for row in fruit_rows[:1] + fruit_rows[15:]], ";"), "parts/b.csv")
    write_file(format_csv(fruit_rows[:1]), "parts/c.csv")
    directory = write_file("", "parts/_SUCCESS").parent
    np.testing.assert_allclose(train_model(directory).rule.weights, reference_model.rule.weights)


def test_parquet_path_with_brackets_is_not_a_glob(fruit_rows, write_file):
    assert rb.train(write_file(build_parquet(fruit_rows), "copy [2].parquet")).summary.rows == 40


def test_workbook_numbers_keep_full_precision(write_file):
    rows = [["x", "y"], *([f"{row_index}.25e-12", "ab"[row_index > 3]] for row_index in range(8)), ["?", "a"]]
    X = read_points(write_file(build_workbook(rows)), ReadOptions()).X
    assert X.ravel().tolist() == [float(row[0]) for row in rows[1:-1]]


def test_sheet_option_selects_sheet_by_name(fruit_rows, write_file):
    path = write_file(build_workbook(fruit_rows, notes_first=True))
    assert rb.train(path, sheet="fruit").summary.rows == 40
    with pytest.raises(rb.DataError, match=r'no sheet "Frut"\. Did you mean "Fruit"'):
        rb.train(path, sheet="Frut")
