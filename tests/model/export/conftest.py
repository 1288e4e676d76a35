"""Fixtures that run an export in each engine, on a frame loaded as typed columns."""

import os
import sqlite3

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

DIALECTS = [
    "sqlite",
    pytest.param("duckdb", marks=pytest.mark.slow),
    pytest.param("postgresql", marks=pytest.mark.slow),
]
SQL_TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Float32: "FLOAT4",
    pl.Int64: "BIGINT",
    pl.Boolean: "BOOLEAN",
    pl.String: "TEXT",
    pl.Date: "DATE",
    pl.Decimal: "DECIMAL(12, 2)",
}


def quote_identifier(name):
    return '"' + name.replace('"', '""') + '"'


def get_sql_type(dtype):
    if dtype == pl.Datetime:
        return "TIMESTAMPTZ" if dtype.time_zone else "TIMESTAMP"
    return SQL_TYPES[dtype.base_type()]


class SqlEngine:
    """A database connection. In PostgreSQL, all statements share one transaction, which is rolled back."""

    def __init__(self, dialect):
        self.dialect = dialect
        if dialect == "sqlite":
            self.connection = sqlite3.connect(":memory:")
        elif dialect == "duckdb":
            self.connection = pytest.importorskip("duckdb").connect(config={"threads": 1})
        elif connection_string := os.environ.get("ROSENBLATT_POSTGRES"):
            self.connection = pytest.importorskip("psycopg").connect(connection_string)
            self.connection.execute("SET jit = off")  # The query's header comment recommends this.
        else:
            pytest.skip("ROSENBLATT_POSTGRES does not name a PostgreSQL server")
        if dialect != "sqlite":
            self.connection.execute("SET TIME ZONE 'Asia/Kathmandu'")  # Results must be time zone independent.

    def load(self, frame, table='"data"'):
        column_definitions = ", ".join(
            f"{quote_identifier(name)} {get_sql_type(dtype)}" for name, dtype in frame.schema.items()
        )
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({column_definitions})")
        if self.dialect == "duckdb":
            self.connection.register("frame", frame.rename(lambda name: f"c{frame.columns.index(name)}"))
            self.connection.execute(f"INSERT INTO {table} SELECT * FROM frame")
        elif self.dialect == "sqlite":
            native_types = (type(None), int, float, str)
            rows = [[value if isinstance(value, native_types) else str(value) for value in row] for row in frame.rows()]
            placeholders = ", ".join("?" * frame.width)
            self.connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)
        else:
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)

    def select(self, query):
        cursor = self.connection.execute(query)
        column_names = [column[0] for column in cursor.description]
        rows = cursor.fetchall()
        return {name: [row[index] for row in rows] for index, name in enumerate(column_names)}

    def score(self, model, frame):
        self.load(frame)
        return self.select(model.to_sql(self.dialect))


class OnnxEngine:
    dialect = "onnx"

    def __init__(self, path):
        self.path = path

    def run(self, exportable, inputs):
        exportable.to_onnx(self.path)
        onnx.checker.check_model(self.path, full_check=True)
        session_options = onnxruntime.SessionOptions()
        session_options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.path, session_options)
        output_names = [output.name for output in session.get_outputs()]
        return dict(zip(output_names, session.run(None, inputs), strict=True))

    def score(self, model, frame):
        inputs = {}
        for name, role in model.roles.items():
            cells = frame.get_column(name, default=None)
            if role == "two numbers":
                first_numbers, second_numbers = cells.str.splitn("/", 2).struct.unnest()
                inputs[name] = to_onnx_input(first_numbers.str.strip_chars(), role)
                inputs[f"{name} (second number)"] = to_onnx_input(second_numbers.str.strip_chars(), role)
            elif role == "date" and cells.dtype == pl.String:
                inputs[name] = to_onnx_input(cells.str.to_datetime("%F %T%.f%:z"), role)
                inputs[f"{name} (local)"] = to_onnx_input(cells.str.head(-6).str.to_datetime(), role)
            elif role != "left out":
                input_name = f"{name} (column)" if name in ("prediction", "score", "probability") else name
                inputs[input_name] = to_onnx_input(cells, role)
        return self.run(model, inputs)


def to_onnx_input(cells, role):
    if role == "category":
        return np.array(["" if cell is None else str(cell) for cell in cells], object)
    if role == "date":
        epoch_seconds = cells.dt.epoch("us").to_numpy() / 1e6
        return np.asarray(epoch_seconds, float)
    if cells.dtype == pl.Float32:
        cells = cells.cast(pl.String)
    return cells.cast(pl.Float64, strict=False).to_numpy()


@pytest.fixture
def onnx_engine(tmp_path):
    return OnnxEngine(tmp_path / "model.onnx")


@pytest.fixture
def sqlite():
    sql_engine = SqlEngine("sqlite")
    yield sql_engine
    sql_engine.connection.close()


@pytest.fixture(params=DIALECTS)
def database(request):
    sql_engine = SqlEngine(request.param)
    yield sql_engine
    sql_engine.connection.close()


@pytest.fixture(params=[*DIALECTS, "onnx"])
def engine(request, onnx_engine):
    if request.param == "onnx":
        yield onnx_engine
        return
    sql_engine = SqlEngine(request.param)
    yield sql_engine
    sql_engine.connection.close()


@pytest.fixture(scope="session")
def assert_outputs_match():
    """Return a function that asserts that an export's `outputs` equal those of `model` on `frame`."""

    def assert_match(outputs, model, frame):
        scores = model.scores(frame)
        probabilities = model.probabilities(frame)
        expected_probabilities = probabilities[:, 1] if len(model.classes) == 2 else probabilities.max(axis=1)
        if model.config.is_card:
            assert list(outputs) == ["prediction", "score", "probability", "points"]
            assert list(outputs["points"]) == model.points(frame).tolist()
        else:
            assert list(outputs) == ["prediction", "score", "probability"]
        np.testing.assert_allclose(outputs["score"], scores.max(axis=1), rtol=1e-13, atol=1e-9)
        np.testing.assert_allclose(outputs["probability"], expected_probabilities, rtol=0, atol=1e-9)
        assert list(outputs["prediction"]) == model.predict(frame).tolist()

    return assert_match
