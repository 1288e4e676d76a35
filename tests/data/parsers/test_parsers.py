"""The parsers, compared with reference implementations and run on arbitrary input."""

import csv
import io
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from rosenblatt import DataError
from rosenblatt.data.parsers import dates, numbers
from rosenblatt.data.parsers.durations import parse_durations
from rosenblatt.data.points import read_points
from rosenblatt.data.readers.delimited import build_chunk_from_rows, parse_text_chunk, split_rows
from rosenblatt.data.table import ReadOptions

FILE_SETTINGS = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
CELL_STRATEGY = st.text('ab ,"\n', max_size=4).map(lambda cell: f"{cell}x")


@given(st.lists(st.lists(CELL_STRATEGY, min_size=3, max_size=3), min_size=1, max_size=5))
def test_csv_module_output_round_trips(rows):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(rows)
    chunk = parse_text_chunk(file.getvalue(), ",", 1, list("abc"), "file")
    assert [list(row) for row in chunk.cells.rows()] == rows
    line_counts = [1 + "".join(row).count("\n") for row in rows]
    assert chunk.line_numbers.tolist() == np.cumsum([1, *line_counts[:-1]]).tolist()


@settings(max_examples=400)
@given(st.lists(st.sampled_from(["a", ",", ",", '"', '"a"', "\n", "\n", " ", "a,b\n"])).map("".join))
def test_polars_csv_path_matches_python_splitter(text):
    def get_result_or_error(read_chunk):
        try:
            chunk = read_chunk()
        except DataError as error:
            return str(error)
        return chunk.cells.fill_null("").rows(), chunk.line_numbers.tolist(), chunk.blank_line_numbers

    expected = get_result_or_error(lambda: build_chunk_from_rows(split_rows(text, ",", 1, "f"), ["a", "b"], "f"))
    assert get_result_or_error(lambda: parse_text_chunk(text, ",", 1, ["a", "b"], "f")) == expected


def test_short_row_is_rejected_when_last_line_has_extra_delimiter():
    with pytest.raises(DataError, match="line 2: 1 cell"):
        parse_text_chunk("a,b\na\n,,", ",", 1, ["a", "b"], "file")


def test_stray_quotes_do_not_merge_rows():
    text = 'ham\t"Keep going\nspam\tWin\nham\tthe end"\nham\t"Hi" he said\n'
    chunk = parse_text_chunk(text, "\t", 1, ["label", "text"], "file")
    assert chunk.cells["text"].to_list() == ['"Keep going', "Win", 'the end"', '"Hi" he said']


def test_quoted_cell_may_contain_newline_and_delimiter():
    [row] = split_rows('1,"first\nsecond, third"\n', ",", 1, "file")
    assert row.cells == ["1", "first\nsecond, third"]


FILE_FRAGMENTS = [
    *',;\t "\n\n\n:#-.',
    "1",
    "2.5",
    "a",
    "b",
    "NA",
    "1,2\n",
    "1 3:4\n",
    "Total",
    "1e999",
    "é",
]


@settings(FILE_SETTINGS, max_examples=150)
@given(st.lists(st.sampled_from(FILE_FRAGMENTS), max_size=40).map("".join) | st.binary(max_size=40))
def test_arbitrary_file_gives_finite_points_or_data_error(write_file, content):
    with suppress(DataError):
        points = read_points(write_file(content), ReadOptions())
        assert points.X.shape == (len(points.y), len(points.feature_names))
        assert np.isfinite(points.X).all()


@settings(FILE_SETTINGS, max_examples=20)
@given(st.integers(0, 2**32 - 1), st.booleans())
def test_scikit_learn_libsvm_output_round_trips(tmp_path, seed, zero_based):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, 4)).round(5) * (rng.random((12, 4)) < 0.5)
    X[-1], y = 1, np.arange(12) % 2
    dump_svmlight_file(X, y, str(tmp_path / "data"), zero_based=zero_based, comment="a note")
    points = read_points(tmp_path / "data", ReadOptions())
    np.testing.assert_allclose(points.X, X)
    assert points.y.tolist() == y.tolist()


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234,567.5", 1234567.5),
        ("1.234.567,5", 1234567.5),
        ("12,34,567", 1234567),
        ("1'234.5", 1234.5),
        ("(12.5)", -12.5),
        ("12.5-", -12.5),
        ("−3", -3),
        ("１２", 12),
        ("1,5E3", 1500),
        ("12..5", None),
        ("1,23,4", None),
        ("1 2", None),
    ],
)
def test_number_parser_accepts_only_valid_formats(cell, value):
    assert numbers.parse_numbers_leniently(pl.Series([cell])).item() == value


@given(st.lists(st.text("0123456789.,-+e() /:TZjanNA", max_size=12) | st.text(max_size=4)))
def test_parsers_preserve_length_of_arbitrary_strings(texts):
    column = pl.Series(texts, dtype=pl.String)
    assert (
        len(numbers.parse_numbers_leniently(column))
        == len(numbers.cast_numeric_columns(column.to_frame()))
        == len(texts)
    )
    assert len(dates.compute_epoch_days(dates.extract_date_fields(column), day_first=True)) == len(texts)


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(
        [
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y/%m/%d %H:%M:%S.%f",
            "%d.%m.%Y %H:%M:%S",
            "%d-%b-%y %I:%M:%S %p",
            "%B %d, %Y %H:%M:%S+00:00",
        ]
    ),
)
def test_strftime_output_round_trips(timestamp, date_format):
    days = dates.compute_epoch_days(
        dates.extract_date_fields(pl.Series([timestamp.strftime(date_format)])), day_first=True
    )
    assert days.item() * 86400 == pytest.approx(timestamp.replace(tzinfo=UTC).timestamp(), abs=1)


def test_utc_offset_is_applied_to_timestamp():
    fields = dates.extract_date_fields(pl.Series(["1970-01-02T05:30+05:30", "1970-01-01 19:00-0500"]))
    assert dates.compute_epoch_days(fields, day_first=False).to_list() == [1, 1]


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("15:30", 15 * 3600 + 30 * 60),
        ("3:30 PM", 15 * 3600 + 30 * 60),
        ("12:05 a.m.", 300),
        ("1:18:48.5", 4728.5),
        ("100:00:00", 360_000),
        ("-0:30", -1800),
        ("1 day, 0:00:05", 86_405),
        ("-1 days +23:00:00", -3600),
        ("1900-01-01 12:00:00", 36 * 3600),
        ("1:75", None),
    ],
)
def test_duration_parser_accepts_only_valid_formats(cell, seconds):
    assert parse_durations(pl.Series([cell]), "seconds").item() == seconds
