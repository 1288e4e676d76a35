"""The SQL export's table name, copied columns, comments and errors."""

import re
import sqlite3
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb

SAVED_DIRECTORY = Path(__file__).parent.parent / "saved"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    size = rng.integers(1, 100, 400)
    colour = rng.choice(["Red", "Green"], 400)
    labels = np.where((size >= 50) ^ (colour == "Red"), "ripe", "raw")
    return pl.DataFrame({"size": size, "colour": colour, "state": labels})


@pytest.fixture(scope="module")
def model(frame):
    return rb.train(frame)


@pytest.mark.parametrize(
    ("table_name", "sql_identifier"),
    [
        ("My Fruit", '"My Fruit"'),
        ("order", '"order"'),
        ("inputs", "inputs"),
        ("scores", "scores"),
        ('a"; DROP TABLE b; --', '"a""; DROP TABLE b; --"'),
        ('"fruit.2024"', '"fruit.2024"'),
        ("shop.fruit", "shop.fruit"),
        ('shop."a.""b"', 'shop."a.""b"'),
    ],
)
def test_table_name_is_quoted(database, assert_outputs_match, model, frame, table_name, sql_identifier):
    is_sqlite = database.dialect == "sqlite"
    database.connection.execute("ATTACH ':memory:' AS shop" if is_sqlite else "CREATE SCHEMA shop")
    database.load(frame, sql_identifier)
    assert_outputs_match(database.select(model.to_sql(database.dialect, table_name)), model, frame)


def test_copied_columns_align_results_in_a_view(database, model, frame):
    database.load(frame.with_columns(id=np.arange(400), Score=1.0))
    query = model.to_sql(database.dialect, copy=["id,colour"])
    database.connection.execute(f"CREATE VIEW scored AS {query}")
    outputs = database.select("SELECT * FROM scored ORDER BY id DESC")
    assert list(outputs) == ["id", "colour", "prediction", "score", "probability"]
    assert outputs["colour"] == frame["colour"].reverse().to_list()
    assert outputs["prediction"] == model.predict(frame.reverse()).tolist()


@pytest.mark.parametrize("columns", [{"weight": [1]}, *({"size": [cell]} for cell in ("$12", "1,200", "ten"))])
def test_absent_column_or_malformed_number_fails_query(database, model, columns):
    database.load(pl.DataFrame(columns | {"colour": ["Red"]}))
    with pytest.raises(Exception, match=r"size|\$12|1,200|ten"):
        database.select(model.to_sql(database.dialect))


@pytest.fixture(scope="module")
def date_model():
    return rb.train({"day": [f"2024-01-{index:02}" for index in range(1, 9)], "y": [0] * 4 + [1] * 4})


NON_ISO_DATES = [45080, 2460000.5, "45080", "now", "today", "12:30", "01/02/2024", "20240102", "2024-01"]
NONEXISTENT_DATES = ["2023-02-31", "2023-02-29 10:00", "2023-04-31T23:00+05:30", "2023-13-01"]
INVALID_TIMES = [f"2023-02-01 {time_text}" for time_text in ("25:00", "10:00:00123", "10:00+5", "10:00 pm", "x")]


@pytest.mark.parametrize("cell", NON_ISO_DATES + NONEXISTENT_DATES + INVALID_TIMES)
def test_sqlite_fails_on_non_iso_date(sqlite, date_model, cell):
    sqlite.connection.execute("CREATE TABLE data AS SELECT ? AS day", [cell])
    with pytest.raises(sqlite3.OperationalError, match=re.escape(f"not a date: {cell}")):
        sqlite.select(date_model.to_sql("sqlite"))


def test_sqlite_accepts_missing_value_tokens(sqlite, assert_outputs_match, model):
    frame = pl.DataFrame({"size": ["NA", " n/a", "?", "-", "None", "7"], "colour": "Red"})
    assert_outputs_match(sqlite.score(model, frame), model, frame)


def test_postgresql_header_recommends_disabling_jit(model):
    assert "SET jit = off;" in model.to_sql().partition("WITH")[0]


def test_each_gate_has_an_alias(model):
    query = model.to_sql()
    assert 'AS "gate 1: size, colour"' in query
    assert 'WHEN "size" < 50.0 THEN' in query


def test_query_documents_numeric_unit():
    model = rb.train({"share": ["5%", "10%", "60%", "90%"], "y": [0, 0, 1, 1]})
    assert "-- in percent: 25 for 25%" in model.to_sql()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"dialect": "oracle"}, "dialect must be one of 'postgresql', 'duckdb', 'sqlite'"),
        ({"table": ""}, "table must be a name"),
        ({"table": "shop..fruit"}, "table must be a name"),
        ({"table": "a\0"}, "cannot hold the name"),
        ({"copy": "Score"}, '"Score" cannot be copied'),
        ({"copy": [f"c{index}" for index in range(1700)]}, "PostgreSQL allows 1,664"),
    ],
)
def test_invalid_option_raises(model, options, expected_message):
    with pytest.raises(rb.DataError, match=expected_message):
        model.to_sql(**options)


@pytest.mark.parametrize(
    ("dialect", "column_names"), [("duckdb", "aA"), ("postgresql", ["x" * 63 + "1", "x" * 63 + "2"])]
)
def test_colliding_column_identifiers_raise(dialect, column_names):
    model = rb.train({name: [1.5, 2.5, 7.5, 8.5] for name in column_names} | {"y": [0, 0, 1, 1]})
    with pytest.raises(rb.DataError, match="have the same name"):
        model.to_sql(dialect)


@pytest.mark.parametrize("suffix", [".sql", ".onnx"])
def test_unsupported_model_error_names_remedies(run_cli, tmp_path, suffix):
    table = {"my note": ["a fine day", "a bad day"] * 5, "x": [1.5, 2.5] * 5, "y": [0, 1] * 5}
    rb.train(table, text="my note", kernel="rbf").save(tmp_path / "m")
    output_path = tmp_path / f"out{suffix}"
    result = run_cli("export", tmp_path / "m", "-o", output_path)
    assert result.status == 1
    assert 'cannot express the rbf kernel or the text in "my note"' in result.err
    assert "without --kernel and with --ignore 'my note'" in result.err
    assert "format 1" in run_cli("export", SAVED_DIRECTORY / "1-linear.model", "-o", output_path).err
    assert not output_path.exists()


def test_libsvm_model_raises(write_file):
    model = rb.train(write_file("+1 1:2 3:1\n-1 2:1 3:4\n" * 5, "rows.svm"))
    with pytest.raises(rb.DataError, match="LIBSVM"):
        model.to_sql()


def test_export_command_matches_methods(run_cli, model, tmp_path):
    model_path = tmp_path / "m"
    sql_path = tmp_path / "m.SQL"
    onnx_path = tmp_path / "m.onnx"
    model.save(model_path)
    options = "--dialect", "sqlite", "--table", "fruit", "--copy", "id", "--threshold", 0.2
    assert run_cli("export", model_path, "-o", sql_path, *options).status == 0
    assert sql_path.read_text() == model.with_threshold(0.2).to_sql("sqlite", "fruit", copy="id")
    assert run_cli("export", model_path, "-o", onnx_path).status == 0
    model.to_onnx(tmp_path / "expected.onnx")
    assert onnx_path.read_bytes() == (tmp_path / "expected.onnx").read_bytes()


@pytest.mark.parametrize(
    "arguments", [["-o", "m.pmml"], ["-o", "m.onnx", "--table", "t"], ["-o", "m.sql", "--dialect", "x"]]
)
def test_usage_error_precedes_model_loading(run_cli, arguments):
    assert run_cli("export", "absent.model", *arguments).status == 2


@pytest.mark.parametrize(
    ("file_name", "target"), [("telco.csv", "Churn"), ("titanic.csv", "Survived"), ("penguins.csv", 1)]
)
def test_public_data_sets_score_equally_in_every_engine(
    engine, assert_outputs_match, data_directory, model_cache, file_name, target
):
    frame = pl.read_csv(data_directory / file_name, null_values="NA", infer_schema_length=None)
    if file_name not in model_cache:
        ignored_columns = {"Name", "Ticket", "Cabin"}.intersection(frame.columns)
        model_cache[file_name] = rb.train(data_directory / file_name, target, ignore=ignored_columns)
    assert_outputs_match(engine.score(model_cache[file_name], frame), model_cache[file_name], frame)


@pytest.fixture(scope="module")
def model_cache():
    """Return a cache of trained models by file name, shared by the engines."""
    return {}
