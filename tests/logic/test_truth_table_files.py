from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rosenblatt import DataError, TruthTable, truth_table

HALF_ADDER_CSV = "a,b,sum,carry\n0,0,0,0\n0,1,1,0\n1,0,1,0\n1,1,0,1\n"


@pytest.fixture(scope="module")
def read_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.txt"

    def read_content(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return TruthTable.read(path)

    return read_content


def format_output_columns(table):
    return ["".join(column) for column in np.where(table.care, table.outputs.astype(str), "-").T]


@pytest.mark.parametrize(
    "content",
    [
        HALF_ADDER_CSV,
        HALF_ADDER_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        HALF_ADDER_CSV.replace("\n", "\r"),
        HALF_ADDER_CSV.replace(",", "\t").encode("utf-16"),
        HALF_ADDER_CSV.replace(",", "   "),
        HALF_ADDER_CSV.replace(",", ", "),
        "sep=;\n" + HALF_ADDER_CSV.replace(",", ";").replace("0", "0,0").replace("1", "1,0"),
        HALF_ADDER_CSV.replace("0", "FALSE").replace("1", "TRUE"),
        HALF_ADDER_CSV.replace("0", "F").replace("1", "T"),
        HALF_ADDER_CSV.replace("0", '"no"').replace("1", '"yes"'),
        HALF_ADDER_CSV.replace("0", "-1"),
        "Half adder,,,\n,,,\nInputs,,Outputs,\n" + HALF_ADDER_CSV + "\n# checked, twice\nSource: notes\n",
        HALF_ADDER_CSV + HALF_ADDER_CSV,
        ",a,b,sum,carry\n0,0,0,0,0\n1,0,1,1,0\n2,1,0,1,0\n3,1,1,0,1\n",
        "a,b,sum,carry,Notes\n1,1,0,1,both\n0,0,0,0,\n1,0,1,0,\n0,1,1,0,\n",
        "a b | sum carry\n----+----\n0 0 | 0 0\n0 1 | 1 0\n1 0 | 1 0\n1 1 | 0 1\n",
        f"```\n{HALF_ADDER_CSV}```\n",
        ".i 2\n.o 2\n.ilb a b\n.ob sum carry\n01 10\n10|1~ # odd\n11\n01\n.e\nignored",
    ],
)
def test_read_parses_half_adder_in_every_format(read_table, content):
    table = read_table(content)
    assert (table.input_names, table.output_names) == (("a", "b"), ("sum", "carry"))
    assert format_output_columns(table) == ["0110", "0001"]


@pytest.mark.parametrize("extension", [".csv", ".md"])
def test_saved_table_round_trips(tmp_path, extension):
    table = TruthTable(["=a", "b|c_d"], ["x, y"], [0, 1, 1, 0], care=[1, 1, 0, 1])
    table.save(tmp_path / f"table{extension}")
    loaded_table = TruthTable.read(tmp_path / f"table{extension}")
    assert loaded_table == table
    assert loaded_table.input_names + loaded_table.output_names == ("=a", "b|c_d", "x, y")


@pytest.mark.parametrize(
    ("content", "names", "expected"),
    [
        ("0,0,0\n0,1,1\n1,0,1\n1,1,0", ("x1", "x2"), ["0110"]),
        ("0,1,2\n0,0,0\n0,1,1\n1,0,1\n1,1,0", ("0", "1"), ["0110"]),
        ("x,f\n0,1\n1,0", ("x",), ["10"]),
        ("Tür,y\n0,1\n1,0".encode("cp1252"), ("Tür",), ["10"]),
        ("a,b,y\n0,0,0\n0,1,x\n1,1,1", ("a", "b"), ["0--1"]),
        ("a,b,y\n0,0,0\nX,1,1\n1,X,1", ("a", "b"), ["0111"]),
        ("a,b,,s,c\n0,0,,0,0\n0,1,,1,0\n1,1,,0,1", ("a", "b"), ["01-0", "00-1"]),
        ("01-0\n", ("x1", "x2"), ["01-0"]),
    ],
)
def test_read_parses_names_and_dont_cares(read_table, content, names, expected):
    table = read_table(content)
    assert (table.input_names, format_output_columns(table)) == (names, expected)


@pytest.mark.parametrize(
    ("file_type", "expected"),
    [("f", "1000"), ("fd", "10-0"), ("fr", "10--"), ("fdr", "10--"), ("r", "1011"), ("dr", "10-1")],
)
def test_espresso_type_determines_unlisted_rows(read_table, file_type, expected):
    assert format_output_columns(read_table(f".i 2\n.o 1\n.type {file_type}\n00 1\n01 0\n10 -\n11 ~\n")) == [expected]


def test_espresso_benchmarks_match_their_known_functions(data_directory):
    rd53, symmetric_9, xor5 = (
        TruthTable.read(data_directory / "pla" / f"{name}.pla") for name in ("rd53", "9sym", "xor5")
    )
    assert (rd53.outputs @ [4, 1, 2] == rd53.inputs.sum(axis=1)).all()
    assert (symmetric_9.outputs[:, 0] == np.isin(symmetric_9.inputs.sum(axis=1), [3, 4, 5, 6])).all()
    assert xor5 == truth_table("a ^ b ^ c ^ d ^ e")
    assert format_output_columns(TruthTable.read(data_directory / "pla" / "dekoder.pla"))[0] == "1011011111------"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no truth table"),
        ("a,b,y\n", "no truth table"),
        ("a,y\n-,-\n", "needs a column"),
        ("ab,s,c\n00,0,0\n01,1,0\n10,1,0\n11,0,1", '"10" is not a bit'),
        (b"PK\x03\x04\x00\x00\x81\x00\x8d", "not text"),
        (HALF_ADDER_CSV.replace("1,0,1,0", "1,0,2,0"), 'line 4, column "sum": "2" is not a bit'),
        (HALF_ADDER_CSV.replace("1,0,1,0", "1,0,1"), 'line 4, column "carry": an empty cell'),
        (HALF_ADDER_CSV.replace("1,0,1,0", "#N/A,0,1,0"), "line 4"),
        ("0,O,0\n0,1,1\n1,0,1\n1,1,0", "line 1"),
        ("a,y\n0,0\n1,1\n0,1", "lines 2 and 4"),
        (HALF_ADDER_CSV.replace("1,0,1,0\n", ""), "unclear which columns"),
        ("sum,carry,a,b\n0,0,0,0\n1,0,0,1\n1,0,1,0\n0,1,1,1", "unclear which columns"),
        ("a,b,y\n0,1,1\n1,0,1\n1,1,1", "leaves out 1 row"),
        (HALF_ADDER_CSV.replace("b", "a"), "named"),
        (".i 21\n.o 1\n", "at most 20"),
        (".i 20\n.o 999999\n", "limit is 64"),
        (".i 2\n00 1\n", "count its outputs"),
        (".i two\n.o 1\n", "line 1"),
        (".i 2\n.o 1\n.ilb a\n", "line 3: .ilb gives 1 name"),
        (".i 2\n.o 1\n0 1\n11 1\n", "line 3: a term needs 2 inputs"),
        (".i 2\n.o 1\n0a 1\n", 'line 3: "a"'),
        (".i 2\n.o 1\n.p 2\n01 1\n", "declares"),
        (".i 2\n.o 1\n.type fr\n0- 1\n-0 0\n", "line 5: an earlier line"),
        (".mv 3 1 4\n", "not supported"),
    ],
)
def test_invalid_file_raises_data_error_with_location(read_table, content, message):
    with pytest.raises(DataError, match=message):
        read_table(content)


FUZZ_TOKENS = [
    *'01-x~,,;|\t \n\n\r"#\\²',
    "0,1\n",
    "1,0\n",
    "a",
    "T",
    ".i 2\n",
    ".o 1\n",
    ".p ",
    ".ilb ",
    ".type ",
]


@settings(max_examples=200)
@given(
    st.binary(max_size=40) | st.lists(st.sampled_from(FUZZ_TOKENS), max_size=25).map("".join),
    st.sampled_from(["", HALF_ADDER_CSV, ".i 2\n.o 1\n01 1\n"]),
    st.integers(0, 50),
)
def test_fuzzed_file_parses_or_raises_data_error(read_table, noise, valid_content, offset):
    noise = noise.encode() if isinstance(noise, str) else noise
    with suppress(DataError):
        table = read_table(valid_content[:offset].encode() + noise + valid_content[offset:].encode())
        assert len(table) == 2 ** len(table.input_names)
