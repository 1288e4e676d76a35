"""Behaviour that is specific to a file format or a text encoding."""

import gzip
import io
import multiprocessing
import subprocess
import sys
import zipfile
from random import Random

import dask.dataframe as dd
import pandas as pd
import pytest
import xlsxwriter

import rosenblatt as rb
from rosenblatt.data.readers import text as text_file


def generate_town_csv(names):
    rng = Random(1)
    rows = (f"{names[index % len(names)]},{rng.random():.2f},{'ab'[index % 2]}\n" for index in range(24))
    return "town,x,y\n" + "".join(rows)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        *(("utf-8", [f"a{character}", "b"]) for character in "€−≥✓\x1b"),
        ("utf-16-le", ["Köln", "東京"]),
        ("cp1252", ["café brown", "red"]),
        ("cp1252", ["São Paulo", "Tromsø"]),
        ("cp1252", ["a £ b", "it’s"]),
        ("cp932", ["東京", "大阪", "さくら"]),
        ("cp949", ["서울", "부산"]),
        ("cp1252", ["under £5", "over £5"]),
        ("cp1252", ["Bogotá", "m²"]),
    ],
)
def test_reader_decodes_text_and_reports_non_utf8_encoding(read_table, write_file, encoding, names):
    table = read_table(write_file(generate_town_csv(names).encode(encoding)))
    assert set(table.cells["town"]) == set(names)
    assert ("is not UTF-8, and was read as" in table.notes) == (encoding != "utf-8")


def test_utf8_is_detected_despite_null_byte(read_table, write_file):
    assert "UTF-8" not in read_table(write_file(generate_town_csv(["a", "b"]) + "c\0,0.5,a\n")).notes


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("big5", ["台北", "高雄"]), ("cp1250", ["Łódź", "Gdańsk"]), ("cp1251", ["Москва", "Казань"])],
)
def test_misdetected_encoding_is_reported_and_option_overrides_it(read_table, write_file, encoding, names):
    path = write_file(generate_town_csv(names).encode(encoding))
    detected = read_table(path)
    explicit = read_table(path, encoding=encoding)
    assert f'gives "{detected.cells["town"][0]}"' in detected.notes
    assert "encoding=" in detected.notes
    assert (set(explicit.cells["town"]), explicit.notes) == (set(names), "")


def test_gate_command_reports_encoding_of_truth_table(run_cli, write_file):
    path = write_file("a,größe\n0,1\n1,0\n".encode("utf-16"))
    assert "was read as UTF-16" in run_cli("gate", path).err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"x": 1, "y": "a"}\n{"x": 2, "y"\n', "line 2, character 13: this is not valid JSON"),
        ('{"x": 1, "y": "a"}\n[1]\n', "line 2: expected a JSON object"),
        ('{"x": [1, 2], "y": ["a", "b"]}', "neither a list of records"),
        ('{\n "x": [1, 2]\n}', "neither a list of records"),
        (
            '[{"x": 1.5, "y": 0}, {"x": "2,5", "y": 1}, {"x": 2.5}]',
            'record 2, column "x"',
        ),
        ("@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n1,a\n\n2,c\n", "line 7"),
        ("@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n1%,a,3\n", "line 5"),
        ("@relation r\n@attribute x bag\n@data\n", "line 2 is not valid ARFF"),
        (
            "@relation r\n@attribute y {a,b}\n@data\na,{5}\n",
            "in braces",
        ),
        ("1 |text see you soon\n-1 'tag |text win a prize\n", "a Vowpal Wabbit file"),
        ("x\ty\ncontinuous\tno yes\n\tclass\n1\tno\n", "an Orange file"),
        ('[1.5, 0, "a"]\n[2.5, 1, "b"]\n', "a JSON array file"),
        ('[[1.5,"a"],[2.5,"b"]]', "a JSON array file"),
        (gzip.compress(gzip.compress(b"x,y\n1,a\n")), "a doubly compressed file"),
        (b"\x93NUMPY\x01\x00", "If it is binary data"),
        (gzip.compress(b"$FL2@(#) SPSS"), "a file of SPSS that cannot be read"),
    ],
)
def test_invalid_file_error_gives_location_or_format(read_table, write_file, content, message):
    with pytest.raises(rb.DataError, match=message):
        read_table(write_file(content))


def test_padded_pipe_is_detected_as_delimiter(read_table, write_file):
    assert read_table(write_file("1 | 2.5 | a\n0 | 3.5 | b\n")).row_count == 2


def test_absent_json_key_is_missing_value(read_table, write_file):
    table = read_table(write_file('{"x": 1, "y": "a"}\n{"x": 2.5, "y": "b", "z": 3, "n": null}\n'))
    assert table.cells == {"x": [1, 2.5], "z": [None, 3]}


def test_arff_supports_dates_sparse_rows_and_numeric_nominals(read_table, write_file):
    header = "@relation r\n@attribute 'sold on' date 'yyyy-MM-dd'\n@attribute x numeric\n"
    body = "@attribute z {1,5}\n@attribute y {a,b}\n@data\n1970-01-03,2,5,b\n{0 1970-01-02}\n"
    cells = read_table(write_file(header + body)).cells
    assert [cells[name] for name in ("sold on", "x", "z")] == [[2, 1], [2, 0], ["5", "1"]]


def test_zip_with_several_tables_error_lists_members(read_table, write_file):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in "train.csv", "test.csv", "__MACOSX/._train.csv":
            archive.writestr(name, "x,y\n")
    with pytest.raises(rb.DataError, match=r'contains "train\.csv" and "test\.csv"\. Unzip'):
        read_table(write_file(file.getvalue()))


class TestParquet:
    FRAME = pd.DataFrame({"x": [index + 0.5 for index in range(24)], "g": ["p", "q q"] * 12, "y": [0, 1] * 12})

    def test_dask_partitions_are_read_in_order(self, read_table, tmp_path):
        dd.from_pandas(self.FRAME, 12).to_parquet(tmp_path)
        assert read_table(tmp_path).cells == self.FRAME[["x", "g"]].to_dict("list")

    def test_hive_partition_becomes_column(self, read_table, tmp_path):
        self.FRAME.to_parquet(tmp_path, partition_cols=["g"])
        cells = read_table(tmp_path).cells
        assert dict(zip(cells["x"], cells["g"], strict=True)) == dict(self.FRAME.to_numpy()[:, :2])

    @pytest.mark.parametrize("time_zone", ["-03:00", "-03:30"])
    def test_periods_and_utc_offsets_match_source_frame(self, read_table, tmp_path, time_zone):
        frame = self.FRAME.assign(
            month=pd.period_range("1969-11", periods=3, freq="M").repeat(8),
            quarter=pd.period_range("1969-09", periods=3, freq="Q").repeat(8),
            at=pd.date_range("2024-01-01", periods=24, freq="5h", tz=time_zone),
        )
        frame.to_parquet(tmp_path / "table.parquet")
        assert read_table(tmp_path / "table.parquet", "y").cells == read_table(frame, "y").cells


class TestWorkbooks:
    @staticmethod
    def build_workbook(values, number_format, outlier_cell=None):
        file = io.BytesIO()
        with xlsxwriter.Workbook(file) as book:
            sheet = book.add_worksheet()
            sheet.write_row("C2", ["x", "y"])
            sheet.write_column("C3", values, book.add_format({"num_format": number_format}))
            sheet.write_column("D3", "ab" * (len(values) // 2))
            if outlier_cell:
                sheet.write(outlier_cell, "note")
        return file.getvalue()

    @pytest.mark.parametrize(
        ("number_format", "values"), [("0.0%", [7, 250]), ('0"%"', [0.07, 2.5]), ("General", [0.07, 2.5])]
    )
    def test_only_percent_format_is_rescaled_at_inference(self, read_table, write_file, number_format, values):
        parse_table = read_table({"x": ["5%", "80%"], "y": [0, 1]}).parse_table
        assert parse_table(write_file(self.build_workbook([0.07, 2.5], number_format))).cells["x"] == values

    def test_percent_format_keeps_fraction_in_training(self, read_table, write_file):
        assert read_table(write_file(self.build_workbook([0.0547, 2.5], "0%"))).cells["x"] == [0.0547, 2.5]

    @pytest.mark.parametrize("number_format", ["[h]:mm:ss", "h:mm"])
    def test_time_format_is_parsed_as_hours(self, read_table, write_file, number_format):
        assert read_table(write_file(self.build_workbook([0.0625, 1.5], number_format))).cells["x"] == [1.5, 36]

    def test_decimal_comma_option_applies_only_to_text_cells(self, read_table, write_file):
        assert read_table(write_file(self.build_workbook([1.125, "2,5"], "0")), decimal=",").cells["x"] == [1.125, 2.5]

    def test_distant_cell_is_rejected_before_allocation(self, read_table, write_file, edge_cases):
        with pytest.raises(rb.DataError, match="stray cell"):
            read_table(write_file(self.build_workbook([1, 2], "0", "XFD1048576")))
        assert read_table(edge_cases / "far_cell.xlsx").row_count == 20  # Its distant cell is on another sheet.

    def test_hidden_sheet_requires_sheet_option(self, read_table, edge_cases):
        with pytest.raises(rb.DataError, match=r'no table on a visible sheet.*"Hidden"'):
            read_table(edge_cases / "hidden_sheet.xlsx")
        assert read_table(edge_cases / "hidden_sheet.xlsx", sheet="Hidden").row_count == 49


class TestDecompressionLimits:
    def test_unclosed_quote_is_rejected_at_length_limit(self, read_table, write_file, monkeypatch):
        monkeypatch.setattr(text_file, "BLOCK_LENGTH", 2**12)
        monkeypatch.setattr(text_file, "MAX_LINE_LENGTH", 2**16)
        with pytest.raises(rb.DataError, match="line 3: a quote opens and does not close"):
            read_table(write_file(gzip.compress(b'x,y\n1,a\n2,"' + (b"a" * 1000 + b"\n") * 1000)))

    @pytest.mark.parametrize(("prefix", "message"), [(b"", "is empty"), (b"x,y\n", "has no rows")])
    def test_millions_of_blank_lines_give_empty_table_error(self, read_table, write_file, prefix, message):
        with pytest.raises(rb.DataError, match=message):
            read_table(write_file(gzip.compress(prefix + b"\n" * 20_000_000, 1)))

    def test_excessive_compression_ratio_is_rejected(self, read_table, write_file):
        with pytest.raises(rb.DataError, match="decompresses to over 200 times its size"):
            read_table(write_file(gzip.compress(b"\n" * 2**22) * 1000))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_reading_after_fork_raises_error_that_suggests_spawn():
    model = rb.train({"x": [1.5, 2.5], "y": [0, 1]})
    pool = multiprocessing.get_context("fork").Pool(1)
    with pool, pytest.raises(RuntimeError, match="spawn"):
        pool.apply_async(model.predict, ["iris"]).get(timeout=20)


FORK_SCRIPT = """
import multiprocessing
import polars as pl

def count_rows():
    from rosenblatt.data.readers.source import open_table
    from rosenblatt.data.table import ExpectedLayout, ReadOptions

    with open_table("iris", ReadOptions(), ExpectedLayout()) as table:
        return sum(map(len, table.chunks))

def print_worker_result():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(count_rows).get(timeout=60))
        except RuntimeError as error:
            print(error)

print_worker_result()
pl.DataFrame({"x": [2, 1]}).sort("x")
print_worker_result()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_fork_is_rejected_only_after_caller_started_polars_threads():
    process = subprocess.run([sys.executable, "-c", FORK_SCRIPT], capture_output=True, text=True, check=True)
    result_before, result_after = process.stdout.splitlines()
    assert result_before == "150"
    assert "spawn" in result_after
