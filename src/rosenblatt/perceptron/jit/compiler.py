"""Decorators that compile a function with Numba and cache its machine code on disk.

Only this module uses Numba's private API. If a part of that API is missing, results are the same and only slower.
"""

import hashlib
import inspect
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, cast, overload

import numba
from numba import extending
from numba.core import event

# Reassociation lets sums use vector instructions. `fastmath=True` would also assume that NaN never occurs, and a NaN
# score would then count as correct.
FASTMATH_FLAGS = {"reassoc", "contract"}
# Python's division-by-zero check would prevent vectorization. The C wrapper is unused and only adds compile time.
_JIT_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_NEWEST_TESTED_NUMBA = (0, 68)  # The newest Numba known to run cached code without its compiler loaded.


@overload
def compile_cached[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def compile_cached[Function: Callable[..., Any]](*, strict: bool) -> Callable[[Function], Function]: ...
def compile_cached[Function: Callable[..., Any]](function: Function | None = None, /, *, strict: bool = False) -> Any:
    """Compile `function` on its first call, releasing the GIL, and cache the result on disk.

    `@compile_cached(strict=True)` disables fast math, so operations are rounded in source order. The functions that a
    strict function calls must be strict too.
    """
    if function is None:
        return partial(compile_cached, strict=strict)
    return _create_dispatcher(function, fastmath=False if strict else FASTMATH_FLAGS)


def compile_without_refcounts[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile like `compile_cached`, without reference counting. `function` must not allocate arrays.

    Otherwise Numba updates the reference count of every array in each tuple that is passed to a helper.
    """
    with suppress(AttributeError):
        if numba.core.cpu.CPUTargetOptions._nrt:
            return _create_dispatcher(function, fastmath=FASTMATH_FLAGS, _nrt=False)
    return compile_cached(function)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a helper that is inlined into its callers. Only compiled code can call it."""
    return cast(Function, dispatch_by_type(lambda *_: function))


def dispatch_by_type(
    select_implementation: Callable[..., Callable[..., Any]], strict: bool = False
) -> Callable[..., Any]:
    """Return an inlined helper, whose body `select_implementation` returns given the Numba argument types."""

    def reject_python_call(*arguments: object) -> None:
        raise TypeError("This function can be called only from Numba-compiled code.")

    options = {"fastmath": False if strict else FASTMATH_FLAGS, "forceinline": True, **_JIT_OPTIONS}
    extending.overload(reject_python_call, jit_options=options, strict=False)(select_implementation)
    return reject_python_call


@contextmanager
def on_first_compile(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` once if any function is compiled inside the block. Cache hits do not count."""
    call_once = cache(callback)

    class CompileListener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            call_once()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", CompileListener()):
        yield


def _create_dispatcher[Function: Callable[..., Any]](function: Function, **options: object) -> Function:
    dispatcher = numba.njit(nogil=True, **options, **_JIT_OPTIONS)(function)
    # No source file, no writable directory, or a change in Numba's private API.
    with suppress(Exception):
        dispatcher._cache = _DiskCache(function)
    return cast(Function, dispatcher)


class _DiskCache:
    """A content-addressed cache of one function's machine code, with the interface of Numba's cache classes.

    Numba's `cache=True` misses a change to a helper in another file. It also numbers its files in a shared index,
    where two concurrent processes can assign one number to different code. Here any failure, such as a corrupt file
    or a full disk, only causes recompilation.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        # Imported here, so that a Numba without it only disables the cache.
        self._serializer = import_module("numba.core.caching").CompileResultCacheImpl(function)
        self._source_digest = _compute_source_digest(function.__module__)
        self.cache_path = self._serializer.locator.get_cache_path()

    def _get_path(self, signature: object, codegen: Any) -> Path:
        cache_key = _compute_digest(self._source_digest, signature, codegen.magic_tuple(), numba.__version__)
        return Path(self.cache_path, f"{self._serializer.filename_base}.{cache_key}.nbc")

    def load_overload(self, signature: object, context: Any) -> object:
        with suppress(Exception):
            payload = pickle.loads(self._get_path(signature, context.codegen()).read_bytes())
            if numba.version_info.short > _NEWEST_TESTED_NUMBA:
                context.refresh()  # Loads the whole compiler, which takes about 0.25 s.
            numba.core.runtime.rtsys.initialize(context)
            return self._serializer.rebuild(context, payload)
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        with suppress(Exception):
            if self._serializer.check_cachable(result):
                path = self._get_path(signature, result.codegen)
                temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
                temporary_path.write_bytes(numba.core.serialize.dumps(self._serializer.reduce(result)))
                temporary_path.replace(path)

    def flush(self) -> None:
        """Do nothing: each cache file's name includes a digest of its dependencies, so no entry becomes stale."""


@cache
def _compute_source_digest(module_name: str) -> str:
    """Return a digest of a module's source and, recursively, of the rosenblatt modules that it imports.

    Compiled code reads only globals, so an import inside a function is not followed.
    """
    module = sys.modules[module_name]
    source = inspect.getsource(module)
    imported_names = re.findall(r"^(?:from|import) ([\w.]+)", source, re.MULTILINE)
    if not hasattr(module, "__path__"):  # A package's attributes depend on which submodules are loaded.
        imported_names += [value.__name__ for value in vars(module).values() if inspect.ismodule(value)]
    dependencies = [name for name in imported_names if name.startswith("rosenblatt.") and name in sys.modules]
    return _compute_digest(source, *map(_compute_source_digest, dependencies))


def _compute_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
