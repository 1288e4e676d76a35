"""The disk cache of compiled code, tested with a function whose helper is in another module."""

import os
import subprocess
import sys

import pytest

IMPORTS = "from rosenblatt.perceptron.jit.compiler import compile_without_refcounts, compile_inline, on_first_compile\n"
KERNEL_SOURCE = f"""{IMPORTS}
from rosenblatt.tagging.helper import get_offset
@compile_without_refcounts
def add_offset(value): return value + get_offset()
"""
SCRIPT = f"""
import sys, numpy as np, rosenblatt.core, rosenblatt.tagging
rosenblatt.core.__path__.append(".")
rosenblatt.tagging.__path__.append(".")
{IMPORTS}
from rosenblatt.core.loop import add_offset
with on_first_compile(lambda: print("compiled", end=" ")):
    print(*[add_offset(getattr(np, dtype)(0.1)) for dtype in sys.argv[1:]])
"""


@pytest.fixture
def run_kernel(tmp_path):
    """Return a function that runs `setup_code` in a new process, then adds `offset` to 0.1 in each of `dtypes`."""
    (tmp_path / "loop.py").write_text(KERNEL_SOURCE)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run_in_subprocess(offset, dtypes=("int64",), setup_code=""):
        (tmp_path / "helper.py").write_text(f"{IMPORTS}@compile_inline\ndef get_offset(): return {offset}")
        os.utime(tmp_path / "helper.py", (offset, offset))
        command = [sys.executable, "-c", setup_code + SCRIPT, *dtypes]
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).strip()

    return run_in_subprocess


def test_second_process_loads_kernel_from_cache_without_compiling(run_kernel):
    assert [run_kernel(1), run_kernel(1)] == ["compiled 1", "1"]


@pytest.mark.slow
def test_kernel_recompiles_only_after_helper_change_or_cache_corruption(run_kernel, tmp_path):
    assert [run_kernel(1), run_kernel(1), run_kernel(22)] == ["compiled 1", "1", "compiled 22"]
    for path in (tmp_path / "cache").rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:100])
    assert [run_kernel(22), run_kernel(22)] == ["compiled 22", "22"]


@pytest.mark.slow
def test_cache_stays_valid_after_concurrent_float32_and_float64_compilation(run_kernel, tmp_path):
    # Simulate a race: both processes find the cache empty, then one's index and the other's code are written last.
    cache_directory = tmp_path / "cache"
    run_kernel(0, ["float32"])
    float32_files = {path: path.read_bytes() for path in cache_directory.rglob("*.nb?")}
    for path in float32_files:
        path.unlink()
    run_kernel(0, ["float64"])
    for path, content in float32_files.items():
        if path.suffix == ".nbc":
            path.write_bytes(content)
    assert run_kernel(0, ["float64", "float32"]) == "0.1 0.10000000149011612"


@pytest.mark.parametrize(
    "private_name",
    [
        "cpu.CPUTargetOptions.__base__._nrt",
        "caching.CompileResultCacheImpl.rebuild",
        "caching.CompileResultCacheImpl",
        "caching.NullCache",
    ],
)
def test_kernel_gives_same_result_without_private_numba_api(run_kernel, private_name):
    run_kernel(1)
    assert run_kernel(1, setup_code=f"from numba.core import caching, cpu; del {private_name}").endswith("1")


@pytest.mark.parametrize(
    "import_statement",
    [
        "from rosenblatt.tagging.helper import get_offset",
        "from rosenblatt.tagging import helper\nget_offset = helper.get_offset",
        "import rosenblatt.tagging.helper\nget_offset = rosenblatt.tagging.helper.get_offset",
    ],
    ids=["function", "module", "dotted"],
)
def test_editing_indirectly_imported_helper_invalidates_cache(run_kernel, tmp_path, import_statement):
    (tmp_path / "intermediate.py").write_text(import_statement)
    (tmp_path / "loop.py").write_text(KERNEL_SOURCE.replace("tagging.helper", "core.intermediate"))
    assert [run_kernel(1), run_kernel(1), run_kernel(22)] == ["compiled 1", "1", "compiled 22"]
