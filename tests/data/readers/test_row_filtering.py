"""Detection of data rows, and the diagnostics for skipped lines."""

import pytest

import rosenblatt as rb
from rosenblatt.data.readers import text as text_file

SALES = [(f"{'NS'[index // 15]}", 100 + 7 * index, index % 4 + 0.5, "ab"[index % 2]) for index in range(30)]


def format_csv(rows, header="area,sales,rate,y"):
    return "".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)])


def build_total_row(keyword, rows):
    return keyword, sum(row[1] for row in rows), sum(row[2] for row in rows), ""


@pytest.fixture(scope="module")
def parse_table(read_table):
    columns = zip(*SALES, strict=True)
    return read_table(dict(zip(["area", "sales", "rate", "y"], map(list, columns), strict=True))).parse_table


@pytest.mark.parametrize(
    "rows",
    [
        [*SALES, build_total_row("Total", SALES)],
        [*SALES, ("TOTAL:", 6045, 1.9, "")],
        [*SALES, build_total_row("Sum", SALES), ("Average", 201.5, 1.93, "")],
        [
            *(*SALES[:15], build_total_row("N Total", SALES[:15]), *SALES[15:], build_total_row("S Total", SALES[15:])),
            build_total_row("Grand Total", SALES),
        ],
        [*SALES[:15], build_total_row("Total", SALES[:15]), *SALES[15:], build_total_row("Total", SALES[15:])],
    ],
)
def test_total_rows_are_skipped_with_diagnostic(parse_table, write_file, rows):
    result = parse_table(write_file(format_csv(rows)))
    assert result.cells["sales"] == [row[1] for row in SALES]
    assert "skipped" in result.notes[0]


@pytest.mark.parametrize("keyword", ["Total", "Subtotal", "S Total", "Average", "Sum"])
@pytest.mark.parametrize("row_index", [10, 30])
def test_total_keyword_without_matching_sums_is_data(parse_table, write_file, keyword, row_index):
    rows = [*SALES[:row_index], (keyword, 99_999, "", ""), *SALES[row_index:]]
    assert parse_table(write_file(format_csv(rows))).cells["sales"] == [row[1] for row in rows]


def test_row_with_one_of_two_sums_matching_is_data(parse_table, write_file):
    rows = [("N", 1, 2, "a"), ("S", 2, 2, "b"), ("Total", 3, 9, "a")]
    assert parse_table(write_file(format_csv(rows))).cells["sales"] == [1, 2, 3]


def test_matching_sums_without_total_keyword_are_data(parse_table, write_file):
    assert len(parse_table(write_file(format_csv([*SALES, build_total_row("", SALES)]))).cells["sales"]) == 31


def test_total_keyword_with_one_mismatching_row_is_data(parse_table, write_file):
    rows = [("N", 1, 2, "a"), ("S", 2, 2, "b"), ("Total", 3, 4, "a"), ("Total", 8, 1, "a")]
    assert parse_table(write_file(format_csv(rows))).cells["sales"] == [1, 2, 3, 8]


def test_total_includes_rows_of_category_named_average(read_table, write_file):
    rows = [("Average" if index % 3 else "Good", *row[1:]) for index, row in enumerate(SALES)]
    total = ("Total", 6045, 58, "a")
    assert read_table(write_file(format_csv([*rows, total]))).row_count == 30


def test_empty_first_json_record_is_row_of_missing_values(parse_table, write_file):
    assert parse_table(write_file('{}\n{"area": "N", "sales": 1, "rate": 2}\n')).cells["sales"] == [None, 1]


def test_grand_total_is_detected_across_many_chunks(parse_table, write_file, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_LENGTH", 2000)
    rows = SALES * 30
    assert len(parse_table(write_file(format_csv([*rows, build_total_row("Total", rows)]))).cells["sales"]) == len(rows)


def test_subtotal_group_may_span_two_chunks(parse_table, write_file, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_LENGTH", 2500)
    rows = [*SALES, build_total_row("Subtotal", SALES)] * 20
    result = parse_table(write_file(format_csv([*rows, build_total_row("Grand total", SALES * 20)])))
    assert len(result.cells["sales"]) == 600


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("\nN,1,2,a\n", "line 2 holds no data"),
        ("N,1,2,a\n,,,\n", "line 3 holds no data"),
        ("N,1,2,a\n\nN,1,2,a\n,,,\nN,1,2,a\n", "line 3, 5: these hold no data"),
        ("N,1,2,a\narea,sales,rate,y\nN,1,2,a\n", "line 3: skipped 1 repeated header"),
    ],
)
def test_skipped_line_is_reported_in_prediction(parse_table, write_file, body, note):
    [actual_note] = parse_table(write_file(f"area,sales,rate,y\n{body}")).notes
    assert note in actual_note


def test_empty_data_frame_row_is_kept(parse_table):
    rows = {"area": ["N", None, "Total"], "sales": [1, None, 1], "rate": [2, None, 2]}
    assert parse_table(rows).cells["sales"] == [1, None, 1]


@pytest.mark.parametrize(
    ("header", "row"),
    [("length,spam", "{n}.5"), ("colour,size,spam", "c{m},s{m}"), ("spam,text", "")],
)
def test_header_is_detected_when_column_name_equals_class(read_table, write_file, header, row):
    rows = [(row.format(n=index, m=index % 3), ["ham", "spam"][index % 2]) for index in range(20)]
    rows = rows if row else [(label, f"see you at {index}") for index, (_, label) in enumerate(rows)]
    assert read_table(write_file(format_csv(rows, header)), target=None if row else 1).row_count == 20


@pytest.mark.parametrize(
    ("header", "rows"),
    [("colour,spam", "red,ham\nblue,spam\n"), ("male,smoker,risk", "male,no,a\nfemale,smoker,b\n")],
)
def test_ambiguous_first_row_raises_header_error(read_table, write_file, header, rows):
    with pytest.raises(rb.DataError, match="may be a header or data"):
        read_table(write_file(f"{header}\n{rows * 10}"))


@pytest.mark.parametrize(
    "content",
    [
        '"x" "y"\n"7" 0.5 "a"\n"140" 1.5 "b"\n"22" 2.5 "b"\n',
        '"x","y"\n"7",0.5,"a"\n"7.1",1.5,"b"\n"2",2.5,"b"\n',
        '"","x","y"\n"Mazda RX4",0.5,"a"\n"Fiat 128",1.5,"b"\n"Valiant",2.5,"b"\n',
    ],
)
def test_row_names_are_excluded_from_features(read_table, write_file, content):
    assert read_table(write_file(content)).cells == {"x": [0.5, 1.5, 2.5]}


def test_short_header_is_error_when_first_column_is_not_row_names(read_table, write_file):
    with pytest.raises(rb.DataError, match="3 cells where the table has 2"):
        read_table(write_file("age,income\n55,1.5,a\n14,2.5,b\n22,3.5,a\n"))


def test_names_option_names_headerless_columns(run_cli, read_table, write_file):
    path = write_file("1.5,red,a\n2.5,blue,b\n")
    table = read_table(path, "kind", names="size, colour, kind")
    assert (table.row_count, list(table.roles)) == (2, ["size", "colour"])
    assert table.parse_table(write_file("colour,size\nred,3\n", "new.csv")).cells["size"] == [3]
    assert "gives 2 names" in run_cli("pla", path, "--names", "a,b").err
    assert "already has column names" in run_cli("train", "iris", "--names", "a,b").err


@pytest.mark.parametrize(
    ("content", "options", "cells"),
    [
        ("x:y\n1,5:a\n2,5:b\n", {"delimiter": ":"}, {"x": [1.5, 2.5]}),
        ("red,a\nblue,b\n", {"header": False}, {"column 1": ["red", "blue"]}),
        ("p,q\n1,2\n5.5,a\n6.5,b\n", {"skip": 1, "header": True}, {"1": [5.5, 6.5]}),
    ],
)
def test_read_options_override_detection(read_table, write_file, content, options, cells):
    assert read_table(write_file(content), **options).cells == cells


@pytest.mark.parametrize("options", [{}, {"names": "x,x,y"}])
def test_duplicate_column_names_are_rejected(read_table, write_file, options):
    with pytest.raises(rb.DataError, match='2 columns are named "x"'):
        read_table(write_file("x,x,y\n1.5,2,a\n2.5,1,b\n"), **options)


def test_names_option_replaces_explicit_header(read_table, write_file):
    table = read_table(write_file("p,q\n1.5,a\n2.5,b\n"), names=["x", "y"], header=True)
    assert table.cells == {"x": [1.5, 2.5]}


def test_column_name_is_never_interpreted_as_pattern(read_table, write_file):
    assert list(read_table(write_file(format_csv(SALES, "*,sales,rate,y"))).cells) == ["*", "sales", "rate"]
    with pytest.raises(rb.DataError, match="cannot be named"):
        read_table(write_file(format_csv(SALES, "area,^s.*$,rate,y")))
