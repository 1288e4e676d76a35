import os
import subprocess
import sys

import pytest

from rosenblatt.utils import resources

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
MB = 2**20


def test_count_cpus_obeys_affinity_mask():
    allowed_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed_cpus)})
    try:
        assert resources.count_cpus() == 1
    finally:
        os.sched_setaffinity(0, allowed_cpus)


def test_available_memory_obeys_address_space_limit():
    script = (
        "import resource; from rosenblatt.utils.resources import get_available_memory;"
        f"resource.setrlimit(resource.RLIMIT_AS, ({200 * MB}, {200 * MB})); print(get_available_memory())"
    )
    available_bytes = int(subprocess.check_output([sys.executable, "-c", script]))
    assert 100 * MB < available_bytes < 200 * MB


@pytest.mark.parametrize(
    ("entry", "root", "limit_file", "usage_file", "cache_key"),
    [
        ("0::/pod/app", "", "memory.max", "memory.current", "inactive_file"),
        (
            "4:memory:/pod/app",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
def test_available_memory_obeys_parent_cgroup_limit(
    entry, root, limit_file, usage_file, cache_key, tmp_path, monkeypatch
):
    for group, max_bytes in ("pod", 64 * MB), ("pod/app", "max"):
        directory = tmp_path / root / group
        directory.mkdir(parents=True)
        (directory / limit_file).write_text(f"{max_bytes}\n")
        (directory / usage_file).write_text(f"{30 * MB}\n")
        (directory / "memory.stat").write_text(f"anon 5\n{cache_key} {10 * MB}\n")
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{entry}\n")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    assert resources.get_available_memory() == 44 * MB
