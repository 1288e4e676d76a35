"""Measure the time and memory of subprocesses, and generate their input tables."""

import compileall
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil

import rosenblatt

# An installed package has bytecode. A checkout may not, and every run would then recompile it.
compileall.compile_dir(Path(rosenblatt.__file__).parent, quiet=1)
ROSENBLATT_COMMAND = [sys.executable, "-m", "rosenblatt"]


class ProcessUsage(NamedTuple):
    seconds: float
    megabytes: float  # The peak total RSS of the process and its descendants.

    def __str__(self):
        return f"{self.seconds:7.2f} s {self.megabytes:6.0f} MB"


def measure_process(*command, env=None, poll_interval=0.02):
    """Run `command`, sampling its memory every `poll_interval` seconds. Exit with its stderr if it fails."""
    start_time = time.perf_counter()
    peak_bytes = 0
    with psutil.Popen(list(map(str, command)), env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
            time.sleep(poll_interval)
        if process.returncode:
            sys.exit(process.stderr.read().decode())
    return ProcessUsage(time.perf_counter() - start_time, peak_bytes / 1e6)


def make_numeric_table(row_count, seed, column_count=20):
    """Return columns of different scales, and noisy linear labels of ±1. The weights do not depend on `seed`."""
    sample_rng = np.random.default_rng(seed)
    parameter_rng = np.random.default_rng(0)
    X = sample_rng.normal(size=(row_count, column_count))
    y = np.where(X @ parameter_rng.normal(size=column_count) + sample_rng.normal(size=row_count) > 0, 1, -1)
    scales = 10 ** parameter_rng.uniform(0, 2, column_count)
    offsets = parameter_rng.normal(size=column_count) * 10
    X = (X * scales + offsets).round(4)
    return pl.DataFrame(X, schema=[f"x{j}" for j in range(column_count)]).with_columns(y=y)
