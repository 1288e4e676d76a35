"""Concurrent writers lose nothing, and SIGTERM leaves no temporary file."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rosenblatt as rb
from rosenblatt.utils.files import lock_file, write_atomically
from rosenblatt.utils.output_kinds import OutputKind

COMMAND = [sys.executable, "-m", "rosenblatt"]


@pytest.fixture
def model_path(cases_directory, tmp_path):
    path = tmp_path / "m.model"
    rb.train(cases_directory / "defaults" / "plain.csv").save(path)
    return path


def wait_until(condition, process, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_concurrent_updates_keep_every_batch(cases_directory, model_path, tmp_path):
    link_path = tmp_path / "link"
    link_path.symlink_to(model_path)
    processes = [
        subprocess.Popen([*COMMAND, "update", path, cases_directory / "defaults" / batch_name, "-o", path])
        for path, batch_name in [(model_path, "batch_a.csv"), (link_path, "batch_b.csv")]
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert rb.load(model_path).summary.rows == 1100
    assert set(tmp_path.iterdir()) == {model_path, link_path}


def test_lock_stays_exclusive_while_holders_unlink_it(write_file, tmp_path):
    counter_path = write_file("0", "counter")

    def increment_counter(_):
        with lock_file(counter_path):
            count = int(counter_path.read_text())
            time.sleep(0.001)
            counter_path.write_text(str(count + 1))

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(increment_counter, range(200)))
    assert counter_path.read_text() == "200"
    assert list(tmp_path.iterdir()) == [counter_path]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_sigterm_during_predict_leaves_no_file(cases_directory, model_path, tmp_path, name):
    header, rows = (cases_directory / "defaults" / "plain.csv").read_text().split("\n", 1)
    input_path, output_directory = tmp_path / "large.csv", tmp_path / "output"
    input_path.write_text(f"{header}\n{rows * 5000}")
    output_directory.mkdir()
    command = [*COMMAND, "predict", model_path, input_path, "-o", output_directory / name]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(output_directory)}) as process:
        wait_until(lambda: any(path.is_file() and path.stat().st_size for path in output_directory.rglob("*")), process)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not list(output_directory.iterdir())


def test_sigterm_during_update_leaves_no_lock_file(model_path, tmp_path):
    old_content = model_path.read_bytes()
    with subprocess.Popen([*COMMAND, "update", model_path, "-", "-o", model_path], stdin=subprocess.PIPE) as process:
        process.stdin.write(b"income,age,default\n" + b"45010,62.7,0\n" * 20_000)  # More than the pipe's buffer.
        process.stdin.flush()
        assert list(tmp_path.glob(".*.lock"))
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == [model_path]
    assert model_path.read_bytes() == old_content


def test_sigterm_during_save_keeps_the_old_file_and_terminates(model_path, tmp_path):
    old_content = model_path.read_bytes()
    script = """
import os, signal, sys
import rosenblatt as rb
os.fsync = lambda descriptor: signal.raise_signal(signal.SIGTERM)
try:
    rb.load(sys.argv[1]).with_threshold(0.9).save(sys.argv[1])
except BaseException:
    pass
"""
    assert subprocess.run([sys.executable, "-c", script, model_path]).returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == [model_path]
    assert model_path.read_bytes() == old_content


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_save_keeps_the_callers_sigterm_handler(tmp_path, handler):
    original_handler = signal.signal(signal.SIGTERM, handler)
    try:
        rb.truth_table("a").save(tmp_path / "a.csv")
        assert signal.getsignal(signal.SIGTERM) == handler
    finally:
        signal.signal(signal.SIGTERM, original_handler)


def test_save_works_outside_the_main_thread(tmp_path):
    with ThreadPoolExecutor(1) as executor:
        executor.submit(rb.truth_table("~a").save, tmp_path / "a.csv").result()
    assert (tmp_path / "a.csv").read_text() == "a,output\n0,1\n1,0\n"


def test_write_keeps_a_file_that_appears_during_it(tmp_path):
    path = tmp_path / "query.sql"
    with pytest.raises(rb.DataError, match="is not recognized as"), write_atomically(path, OutputKind.SQL):
        path.write_text("SELECT 1;")
    assert path.read_text() == "SELECT 1;"
    assert list(tmp_path.iterdir()) == [path]
