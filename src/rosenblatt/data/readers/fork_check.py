"""Detecting a forked process that inherited Polars' thread pools without their threads, and would deadlock."""

import os
import sys
from threading import Thread

import polars as pl

_PROBE_TIMEOUT_SECONDS = 10
_IMPORT_PID = os.getpid()
_first_reader_pid: int | None = None  # A forked child inherits its parent's value.


def check_not_forked() -> None:
    """Raise RuntimeError in a process that was forked after Polars had started its threads."""
    global _first_reader_pid
    if _first_reader_pid is None:
        # The caller may have used Polars before the fork. Only a query can show that.
        is_deadlocked = _is_child_process() and not _probe_thread_pools()
        _first_reader_pid = os.getppid() if is_deadlocked else os.getpid()
    if _first_reader_pid != os.getpid():
        raise RuntimeError(
            "A table cannot be read in a process that was forked after Polars had started its "
            'threads. Start the processes with "spawn", as in '
            'multiprocessing.get_context("spawn").Pool().'
        )


def _is_child_process() -> bool:
    """Return whether this process was forked after this module was imported, or was started by multiprocessing."""
    multiprocessing = sys.modules.get("multiprocessing")
    return os.getpid() != _IMPORT_PID or bool(multiprocessing and multiprocessing.parent_process())


def _probe_thread_pools() -> bool:
    """Return whether a small query finishes within `_PROBE_TIMEOUT_SECONDS`."""
    probe = Thread(target=lambda: pl.scan_csv(b"x\n2\n1\n").collect(engine="streaming").sort("x"), daemon=True)
    probe.start()
    probe.join(_PROBE_TIMEOUT_SECONDS)
    return not probe.is_alive()
