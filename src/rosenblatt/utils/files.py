"""Atomic writing of output files, with a check that an existing file has the same `OutputKind`."""

import os
import secrets
import shutil
import signal
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rosenblatt.errors import DataError
from rosenblatt.utils.output_kinds import OutputKind

type StrPath = str | os.PathLike[str]

_STDOUT_DESCRIPTOR = 1
_STDOUT_PATHS = {Path("/dev/stdout"), Path("/dev/fd/1")}


def is_stream(path: Path) -> bool:
    """Return whether `path` is standard output, a pipe or a device, which is written to and never replaced."""
    return path in _STDOUT_PATHS or (path.exists() and not path.is_file() and not path.is_dir())


def check_replaceable(path: Path, kind: OutputKind) -> None:
    """Raise DataError if writing `path` would replace a non-empty file that is not an earlier output of `kind`."""
    if path.is_file() and not is_stream(path) and path.stat().st_size and not kind.matches_file(path):
        raise DataError(
            f"{path} exists, and is not recognized as {kind.description} from rosenblatt, so it was not "
            "replaced. Choose another name, or delete the file first."
        )


@contextmanager
def write_atomically(path: StrPath, kind: OutputKind) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block ends without an error.

    Every output is written through this function, so `check_replaceable` applies to all of them.
    """
    output_path = Path(path)
    if is_stream(output_path):
        # Reopening /dev/stdout would truncate a file that the shell redirected it to.
        is_stdout = output_path in _STDOUT_PATHS
        with os.fdopen(os.dup(_STDOUT_DESCRIPTOR), "wb") if is_stdout else output_path.open("wb") as file:
            yield file
        return
    check_replaceable(output_path, kind)
    target_path = output_path.resolve()
    temporary_path = target_path.with_name(f".{secrets.token_hex(6)}.part")
    with unwind_on_sigterm():
        try:
            with temporary_path.open("xb") as file:
                if target_path.exists():
                    shutil.copymode(target_path, temporary_path)
                yield file
                file.flush()
                os.fsync(file.fileno())
            kind.tag_file(temporary_path)
            check_replaceable(output_path, kind)  # Another process may have written it during the block.
            temporary_path.replace(target_path)
        except OSError as error:
            if error.filename == str(temporary_path):
                error.filename, error.filename2 = os.fspath(path), None
            raise
        finally:
            if temporary_path.exists():
                temporary_path.unlink()


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold an exclusive interprocess lock on `path`, waiting for it if necessary."""
    from filelock import FileLock

    target_path = path.resolve()
    # A checksum keeps the name within the file system's length limit.
    lock_path = target_path.with_name(f".{zlib.crc32(os.fsencode(target_path.name)):08x}.lock")
    with FileLock(lock_path):
        try:
            yield
        finally:
            # Unlinking is safe before the release: filelock retries when it acquires an unlinked file.
            # Windows does not unlink an open file.
            with suppress(PermissionError):
                lock_path.unlink(missing_ok=True)


@contextmanager
def unwind_on_sigterm() -> Iterator[None]:
    """On SIGTERM, run the block's cleanup code and then terminate by that signal.

    Does nothing if the caller handles or ignores SIGTERM, or outside the main thread, where Python
    cannot set a handler.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    is_terminating = False

    def raise_exit(signal_number: int, frame: object) -> None:
        nonlocal is_terminating
        if not is_terminating:  # A repeated signal must not interrupt the cleanup.
            is_terminating = True
            raise SystemExit(128 + signal_number)

    try:
        signal.signal(signal.SIGTERM, raise_exit)
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if is_terminating:
            signal.raise_signal(signal.SIGTERM)
