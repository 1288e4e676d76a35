"""Formats that declare their column types, and formats that a third-party library reads."""

import gzip
import json
import os
import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pyreadstat
import pytest

import rosenblatt as rb

FRAME = pd.DataFrame({"x": [0.5 * index for index in range(30)], "y": [1, 2] * 15})
ARFF_HEADER = "@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n"


def test_arff_classes_that_differ_by_case_stay_distinct(read_table, edge_cases):
    assert len(read_table(edge_cases / "case_classes.arff").classes) == 6


def test_arff_dates_use_declared_pattern(read_table, write_file):
    header = ARFF_HEADER.replace("real", 'date "yy/MM/dd"')
    days = read_table(write_file(header + "01/02/03,a\n04/05/06,b\n")).cells["x"]
    assert days == [(day - date(1970, 1, 1)).days for day in (date(2001, 2, 3), date(2004, 5, 6))]


@pytest.mark.parametrize(
    "content",
    [
        ARFF_HEADER + "1.5\ta\n2.5\tb\n",
        ARFF_HEADER + "1.5,a % first\n2.5,b\n",
        ARFF_HEADER.replace("real", "real [0,10]") + "1.5,a\n2.5,b\n",
        ARFF_HEADER.replace(" ", "\t") + "1.5 a\n2.5 b\n",
    ],
)
def test_arff_supports_tabs_comments_and_ranges(read_table, write_file, content):
    assert read_table(write_file(content)).cells["x"] == [1.5, 2.5]


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
def test_pandas_integer_categorical_keeps_category_role(read_table, tmp_path, writer):
    getattr(FRAME.assign(x=pd.Categorical([7, 3, 50] * 10)), writer)(tmp_path / "t")
    assert read_table(tmp_path / "t").roles["x"] == "category"


def test_unreadable_parquet_column_is_excluded(read_table, tmp_path, capfd):
    interval_columns = "INTERVAL (n) MONTH AS span, [INTERVAL 1 DAY] AS spans"
    rows = f"SELECT {interval_columns}, n / 2 AS x, n % 2 AS y FROM range(30) AS t(n)"
    duckdb.sql(f"COPY ({rows}) TO '{tmp_path / 'interval.parquet'}'")
    wide_decimals = pa.array(range(30)).cast(pa.decimal256(60, 2))
    pa.parquet.write_table(pa.table({"span": wide_decimals, **FRAME}), tmp_path / "wide.parquet")
    for name in "interval.parquet", "wide.parquet":
        assert read_table(tmp_path / name).cells["x"][:3] == [0, 0.5, 1]
    assert not capfd.readouterr().err


def write_arrow_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def write_gzipped_parquet(table, path):
    pa.parquet.write_table(table, path)
    path.write_bytes(gzip.compress(path.read_bytes()))


@pytest.mark.parametrize(
    ("write_table", "time_zone"),
    [
        (pa.parquet.write_table, "UTC+02:00"),
        (pa.feather.write_feather, "+05:30"),
        (write_arrow_stream, "-03:30"),
        (write_gzipped_parquet, "+05:45"),
    ],
)
def test_utc_offset_time_zone_is_read_without_side_effects(read_table, tmp_path, capfd, write_table, time_zone):
    times = pa.array([86_400 * index for index in range(30)], pa.timestamp("s", time_zone))
    time_lists = pa.ListArray.from_arrays(range(31), times)
    write_table(pa.table({"at": times, "history": time_lists, **FRAME}), tmp_path / "t")
    environment = dict(os.environ)
    assert read_table(tmp_path / "t").cells["at"][:2] == [0, 1]
    assert os.environ == environment
    assert not capfd.readouterr().err


def test_arrow_interval_column_is_excluded(read_table, tmp_path):
    spans = pa.array([(index, 0, 0) for index in range(30)], pa.month_day_nano_interval())
    pa.feather.write_feather(pa.table({"span": spans, **FRAME}), tmp_path / "t")
    assert read_table(tmp_path / "t").roles == {"span": "left out", "x": "number"}


def test_unknown_time_zone_error_gives_remedy(read_table, tmp_path):
    times = pa.array(range(30), pa.timestamp("s", "Mars/Olympus"))
    pa.parquet.write_table(pa.table({"at": times, **FRAME}), tmp_path / "t")
    with pytest.raises(rb.DataError, match=r"unknown time zone\. Convert it to UTC"):
        read_table(tmp_path / "t")


@pytest.mark.parametrize("writer", ["write_ipc", "write_ipc_stream"])
def test_arrow_reader_accepts_file_and_stream_formats(read_table, tmp_path, writer):
    getattr(pl.DataFrame(FRAME), writer)(tmp_path / "t")
    assert read_table(tmp_path / "t").cells["x"] == FRAME["x"].tolist()


def test_sqlite_with_several_tables_requires_sheet_option(read_table, tmp_path):
    with closing(sqlite3.connect(tmp_path / "t")) as database:
        FRAME.to_sql("loans", database, index=False)
        assert read_table(tmp_path / "t").cells["x"] == FRAME["x"].tolist()
        FRAME.head(8).to_sql('odd "name"', database, index=False)
    with pytest.raises(rb.DataError, match=r"loans.*sheet="):
        read_table(tmp_path / "t")
    assert read_table(tmp_path / "t", sheet='odd "name"').row_count == 8


@pytest.mark.parametrize("writer", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels_replace_stata_and_spss_codes(read_table, tmp_path, writer):
    writer(FRAME, str(tmp_path / "t"), variable_value_labels={"y": {1: "stayed", 2: "left"}})
    assert read_table(tmp_path / "t").classes == {"left": 15, "stayed": 15}


def test_stata_and_sas_files_are_read(read_table, edge_cases, tmp_path):
    pyreadstat.write_xport(FRAME, str(tmp_path / "t"))
    assert read_table(tmp_path / "t").cells["x"] == FRAME["x"].tolist()
    assert read_table(edge_cases / "format.dta").row_count == 100


def test_json_records_nested_in_object_are_read(read_table, edge_cases):
    assert read_table(edge_cases / "wrapped.json").row_count == 60


def test_survey_subheader_extends_column_names(read_table, edge_cases):
    table = read_table(edge_cases / "survey_two_headers.csv")
    assert (table.row_count, len(table.classes)) == (200, 2)
    assert "Which do you read?: Weekly magazine" in table.roles


@pytest.mark.parametrize("options", [{}, {"header": True}, {"skip": 0}], ids=str)
def test_survey_with_three_header_rows_uses_first_as_names(read_table, write_file, options):
    names = ["Q1", "Q2", "Q3"]
    import_ids = ",".join('"' + json.dumps({"ImportId": index}).replace('"', '""') + '"' for index in names)
    rows = "".join(f"{20 + index},{'red' if index % 3 else 'blue'},{'yn'[index % 2]}\n" for index in range(40))
    path = write_file(f"Q1,Q2,Q3\nHow old are you?,Which colour?,Would you renew?\n{import_ids}\n{rows}")
    table = read_table(path, **options)
    assert (list(table.roles)[:2], table.row_count) == (names[:2], 40)


def test_single_label_with_empty_cells_gives_two_classes(edge_cases):
    model = rb.train(edge_cases / "tick_label.csv")
    assert list(model.classes) == ["N", "Y"]
    assert model.evaluate(edge_cases / "tick_label.csv").rows == 300
