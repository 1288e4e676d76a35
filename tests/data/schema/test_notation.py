"""Notation is fixed in training: a cell's value is independent of the other rows, or the file is rejected."""

from contextlib import suppress
from datetime import date, timedelta

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rosenblatt as rb
from rosenblatt.data.readers import text as text_file

DAYS = [date(2024, 1, 1) + timedelta(7 * index) for index in range(40)]
EPOCH = date(1970, 1, 1)


def format_csv(cells, delimiter=",", name="x"):
    rows = (f'"{cell}"{delimiter}{"ab"[index % 2]}\n' for index, cell in enumerate(cells))
    return f"{name}{delimiter}y\n" + "".join(rows)


CELLS_BY_NOTATION = {
    "day first": (
        [f"{day:%d/%m/%Y}" for day in DAYS],
        ["02/11/2024", "03/13/2024", "25/12/2024", "2024-05-06", "04.05.2024", "1/2/24", ""],
    ),
    "month first": (
        [f"{day:%m/%d/%Y}" for day in DAYS],
        ["02/11/2024", "03/13/2024", "25/12/2024", "04.05.2024", "25.05.2024", "6 May 2024"],
    ),
    "no order": ([str(day) for day in DAYS], ["02/11/2024", "03/13/2024", "25/12/2024", "4.5.24"]),
    "point": (["1.5", "2,300.25"] * 9, ["1,234", "1.234", "1,5", "2.5", "45.000", "7", "1.234,5"]),
    "comma": (["1,5", "2.300,25"] * 9, ["1,234", "1.234", "1,5", "2.5", "45.000", "7", "1,234.5"]),
    "percent": (["15%", "80%"] * 9, ["15%", "0.5", "50", "0.5%", "1"]),
    "integer": (["15", "80", "7"] * 9, ["1,234", "1.234", "1,5", "2.5", "$5", "7"]),
}


@pytest.mark.parametrize("delimiters", [",,", ";;", ";,", ",;"])
@pytest.mark.parametrize("notation", CELLS_BY_NOTATION)
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_cell_value_is_independent_of_other_rows(read_table, write_file, notation, delimiters, data):
    cells, inference_cells = CELLS_BY_NOTATION[notation]
    parse_table = read_table(write_file(format_csv(cells, delimiters[0]))).parse_table
    if notation in ("comma", "integer") and delimiters == ";,":
        # A change to the comma delimiter indicates another locale, so the file's own cells decide these.
        inference_cells = [cell for cell in inference_cells if cell not in ("1.234", "45.000")]
    batch = data.draw(st.lists(st.sampled_from(inference_cells), min_size=2, max_size=8))
    with suppress(rb.DataError):
        batch_values = parse_table(write_file(format_csv(batch, delimiters[1]))).cells["x"]
        for cell, value in set(zip(batch, batch_values, strict=True)):
            with suppress(rb.DataError):
                assert parse_table(write_file(format_csv([cell], delimiters[1]))).cells["x"] == [value]


@pytest.mark.parametrize("date_format", ["%m/%d/%Y", "%Y-%m-%d", "%d.%m.%y", "%d %b %Y"])
def test_inference_file_with_consistent_other_date_format_is_parsed(read_table, write_file, date_format):
    parse_table = read_table(write_file(format_csv(CELLS_BY_NOTATION["day first"][0]))).parse_table
    cells = parse_table(write_file(format_csv(day.strftime(date_format) for day in DAYS))).cells
    assert cells["x"] == [(day - EPOCH).days for day in DAYS]


def test_changed_decimal_mark_is_parsed_and_reported(read_table, write_file):
    values = [index + 0.5 for index in range(12)] + [1.125]
    parse_table = read_table(write_file(format_csv(values, "\t"))).parse_table
    result = parse_table(write_file(format_csv(values, "\t").replace(".", ",")))
    assert result.cells["x"] == values
    assert "another decimal mark" in result.notes[0]


def test_day_first_option_overrides_training_order(read_table, write_file):
    parse_table = read_table(write_file(format_csv(CELLS_BY_NOTATION["day first"][0]))).parse_table
    cells = parse_table(write_file(format_csv(["02/11/2024"])), day_first=False).cells
    assert cells["x"] == [(date(2024, 2, 11) - EPOCH).days]


def test_subsequent_chunks_use_notation_of_first_chunk(read_table, write_file, monkeypatch):
    parse_table = read_table(write_file(format_csv(CELLS_BY_NOTATION["day first"][0]))).parse_table
    monkeypatch.setattr(text_file, "BLOCK_LENGTH", 200)
    with pytest.raises(rb.DataError, match=r'line 32, column "x": "03/13/2024" is not a date'):
        parse_table(write_file(format_csv(["02/11/2024"] * 30 + ["03/13/2024"] * 30)))


@pytest.mark.parametrize(("typical_cell", "typo"), [("2,925", "1,50"), ("26.247", "5.5"), ("02/11/2024", "03/13/2024")])
def test_single_typo_does_not_decide_training_notation(read_table, write_file, typical_cell, typo):
    with pytest.raises(rb.DataError, match=f'"{typo}" in line 12 could be a typo'):
        read_table(write_file(format_csv([typical_cell] * 10 + [typo] + [typical_cell] * 30, ";")))


@pytest.mark.parametrize(("typical_cell", "typo"), [("6,422", "0,925"), ("4.895", "0.291")])
def test_single_cell_below_one_does_not_decide_decimal_mark(read_table, write_file, typical_cell, typo):
    with pytest.raises(rb.DataError, match=f'"{typo}" in line 32 could be a typo'):
        read_table(write_file(format_csv([typical_cell] * 30 + [typo], ";")))


def test_cell_with_two_separators_decides_decimal_mark(read_table, write_file):
    cells = read_table(write_file(format_csv(["217,084"] * 30 + ["1,577,035"], ","))).cells
    assert cells["x"][-2:] == [217_084, 1_577_035]


@pytest.mark.parametrize(("unit", "other_unit"), [("ms", "m"), ("m", "ms")])
def test_unit_symbol_does_not_match_its_plural(read_table, unit, other_unit):
    parse_table = read_table({"x": [f"5 {unit}", f"70 {unit}"], "y": [0, 1]}).parse_table
    with pytest.raises(rb.DataError, match="is not a number"):
        parse_table({"x": [f"5 {other_unit}"]})


@pytest.mark.parametrize(
    "cells",
    [["1h 30m", "45m"], ["PT1H30M", "PT45M"], ["1 hr 30 min", "45 minutes"], ["1h30m0s", "2700s"]],
)
def test_duration_with_unit_components_is_parsed_as_hours(read_table, cells):
    assert read_table({"x": cells, "y": [0, 1]}).cells["x"] == [1.5, 0.75]


def test_cell_inconsistent_with_decimal_option_raises_error(read_table, write_file):
    with pytest.raises(rb.DataError, match=r'line 2.*"0.5" is not a number where the decimal'):
        read_table(write_file(format_csv([index + 0.5 for index in range(30)], ";")), decimal=",")


def test_integer_chunk_does_not_decide_decimal_mark(read_table, write_file, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_LENGTH", 200)
    cells = ["950", "7"] * 40 + ["1.234", "2,5", "3,5", "4,5"]
    assert read_table(write_file(format_csv(cells, ";"))).cells["x"][-4:] == [1234, 2.5, 3.5, 4.5]


@pytest.mark.parametrize("training_tokens", [("True", "False"), ("yes", "no"), ("1", "0"), ("Y", "N")])
@pytest.mark.parametrize("inference_tokens", [("TRUE", "FALSE"), ("t", "f"), (1, 0), (True, False)])
def test_boolean_tokens_are_interchangeable(training_tokens, inference_tokens):
    model = rb.train({"x": list(training_tokens) * 6, "y": list(training_tokens) * 6}, gates=0)
    assert model.evaluate({"x": list(inference_tokens), "y": list(inference_tokens)}).accuracy == 1


def test_non_boolean_number_in_boolean_column_raises_error(read_table):
    parse_table = read_table({"x": ["yes", "no"] * 6, "y": [0, 1] * 6}).parse_table
    with pytest.raises(rb.DataError, match=r'row 1, column "x": "2" is neither'):
        parse_table({"x": [1, 2]})


def test_two_digit_year_is_rejected_when_training_spans_century(read_table):
    birth_dates = [f"{year}-05-20" for year in range(1890, 2020)]
    with pytest.raises(rb.DataError, match="needs its century"):
        read_table({"x": birth_dates, "y": [0, 1] * 65}).parse_table({"x": ["20 May 15"]})


def test_currency_may_be_added_at_inference_but_not_changed(read_table):
    unitless_table, dollar_table = (
        read_table({"x": [f"{prefix}{index}.5" for index in range(4)], "y": [0, 1] * 2}) for prefix in " $"
    )
    assert unitless_table.parse_table({"x": ["$1,200.50"]}).cells["x"] == [1200.5]
    with pytest.raises(rb.DataError, match="is not a number"):
        dollar_table.parse_table({"x": ["€3"]})


def test_string_and_timedelta_durations_are_interchangeable(read_table):
    texts = ["1:30:00", "0:45:00"]
    y = [0, 1]
    duration_frame = pd.DataFrame({"x": pd.to_timedelta(texts), "y": y})
    assert read_table({"x": texts, "y": y}).parse_table(duration_frame).cells["x"] == [1.5, 0.75]
    assert read_table(duration_frame).parse_table({"x": texts}).cells["x"] == [5400, 2700]


def test_stopwatch_times_are_parsed_as_minutes(read_table):
    assert read_table({"x": ["58:30", "1:02:00"], "y": [0, 1]}).cells["x"] == [58.5, 62]


def test_weight_column_uses_decimal_mark_of_table(write_file):
    rows = "".join(f"{index},5;1.500;{'ab'[index > 5]}\n" for index in range(12))
    assert rb.train(write_file("x;w;y\n" + rows), weight="w", gates=0).summary.rows == 12
