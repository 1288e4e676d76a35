"""One record scores exactly as it does in a batch."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rosenblatt as rb
from rosenblatt.model.scoring.records import read_records

START = datetime(2024, 1, 1)


@pytest.fixture(scope="module", params=[[], ["note"]], ids=["sparse", "dense"])
def model(request):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    hours = rng.integers(9000, size=600)
    subscription = rng.choice(["basic", "Plus", "7"], 600)
    member = rng.random(600) < 0.5
    table = {
        "x": x,
        "n": rng.integers(9, size=600),
        "plan": subscription,
        "member": member,
        "when": [START + timedelta(hours=int(hour)) for hour in hours],
        "note": rng.choice(["very good", "not good", "bad"], 600),
        "y": (1 * ((x > 0) ^ (subscription == "basic")) + (hours % 24 > 14)),
    }
    return rb.train(table, text=[] if request.param else ["note"], ignore=request.param)


record_strategy = st.fixed_dictionaries(
    {
        "x": st.none() | st.floats(-9, 9) | st.just(float("nan")),
        "n": st.none() | st.integers(-5, 20),
        "plan": st.sampled_from(["basic", " PLUS", "7", "7.0", "new", "", "NA", None]),
        "member": st.none() | st.booleans(),
        "when": st.none() | st.integers(0, 4 * 10**7).map(lambda seconds: START + timedelta(seconds=seconds)),
        "note": st.sampled_from(["good good", "not bad", "?", None]),
    }
)


@given(st.lists(record_strategy, min_size=1, max_size=3))
def test_single_record_scores_equal_batch_scores(model, rows):
    assert model.gates
    batch_scores = model.scores(rows * 20)[: len(rows)]
    for row, expected in zip(rows, batch_scores, strict=True):
        assert read_records(row, model.schema.used_columns, model.predictor.encoder) is not None
        iso_row = row | {"when": None if row["when"] is None else row["when"].isoformat()}
        for container in row, [row], iso_row, {name: [cell] for name, cell in row.items()}:
            assert np.array_equal(model.scores(container), [expected])
    for frame in pl.DataFrame(rows), pd.DataFrame(rows):
        assert np.array_equal(model.scores(frame), batch_scores)


ROW = {"x": 1.5, "n": 3, "plan": "basic", "member": True, "when": START, "note": "bad"}


@pytest.mark.parametrize("dtype", ["float32", "float16", "Float32"])
def test_short_frame_of_narrow_floats_scores_as_long_frame(model, dtype):
    frame = pd.DataFrame([ROW | {"x": 0.7}] * 20).astype({"x": dtype})
    assert np.array_equal(model.scores(frame.head(1)), model.scores(frame)[:1])


def test_invalid_record_raises_table_reader_error(model):
    with pytest.raises(rb.DataError, match='column "x"'):
        model.predict([ROW | {"x": "many"}])
    with pytest.raises(rb.DataError, match='no column "n"'):
        model.predict([{name: cell for name, cell in ROW.items() if name != "n"}])


def test_concurrent_scores_equal_batch_scores(model):
    rows = [ROW | {"x": x} for x in np.linspace(-2, 2, 100).tolist()]
    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(np.vstack(list(pool.map(model.scores, rows))), model.scores(rows))


def test_scoring_imports_neither_numba_nor_scikit_learn(model, tmp_path):
    model.save(tmp_path / "model")
    code = (
        "import sys, datetime; sys.modules.update(numba=None, sklearn=None); "
        "import rosenblatt as rb; model = rb.load(sys.argv[1]); "
        f"model.explain([{ROW!r}] * 20); print(model.predict({ROW!r}))"
    )
    process = subprocess.run([sys.executable, "-c", code, tmp_path / "model"], capture_output=True, text=True)
    assert process.stdout.strip() == str(model.predict(ROW)), process.stderr
