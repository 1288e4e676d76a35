"""The processors and memory that this process may use, which can be less than the machine has."""

import sys
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
# Maps the controller directory of cgroups v2 and v1 to (limit file, usage file, page cache key in memory.stat).
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def count_cpus() -> int:
    """Return the number of cores that the process's affinity mask and CPU quota allow."""
    from joblib import cpu_count

    return int(cpu_count())


def get_available_memory() -> int:
    """Return the bytes that can still be allocated, under any cgroup limit and `ulimit -v`."""
    import psutil

    available_sizes = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        limit_bytes, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit_bytes != psutil.RLIM_INFINITY:
            available_sizes.append(limit_bytes - process.memory_info().vms)
        available_sizes += _iter_cgroup_headroom()
    return max(0, int(min(available_sizes)))


def _iter_cgroup_headroom() -> Iterator[int]:
    """Yield the bytes left under the memory limit of the process's cgroup, and of each of its ancestors."""
    cgroup_entries = PROCESS_CGROUP_FILE.read_text().splitlines() if PROCESS_CGROUP_FILE.exists() else []
    for cgroup_entry in cgroup_entries:
        _, controller, group_path = cgroup_entry.split(":", 2)
        if controller not in _MEMORY_FILES:
            continue
        limit_file, usage_file, cache_key = _MEMORY_FILES[controller]
        relative_group_path = Path(group_path.lstrip("/"))
        for directory in (
            CGROUP_ROOT / controller / path for path in (relative_group_path, *relative_group_path.parents)
        ):
            try:
                limit_bytes = int((directory / limit_file).read_text())
                usage_bytes = int((directory / usage_file).read_text())
                memory_stats = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
            except OSError, ValueError:  # The group is not mounted here, or its limit is "max".
                continue
            # The page cache counts as usage, but the kernel reclaims it under memory pressure.
            yield limit_bytes - usage_bytes + int(memory_stats.get(cache_key, 0))


def prefetch_items[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yield `items`, computing each in a background thread while the caller uses the previous one."""
    with ThreadPoolExecutor(1) as pool:
        next_items = pool.submit(list, islice(items, 1))
        while ready_items := next_items.result():
            next_items = pool.submit(list, islice(items, 1))
            yield ready_items.pop()
