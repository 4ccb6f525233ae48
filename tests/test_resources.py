"""The resource limits of cgroups."""

import pytest

from helpers import write_file
from mapfold.common import resources


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/task",
            {
                "pod/cpu.max": "250 100",
                "pod/task/cpu.max": "max 100",
                "pod/memory.max": str(1 << 30),
                "pod/task/memory.max": "max",
            },
        ),
        (
            "4:cpu,cpuacct:/docker/x\n3:memory:/docker/x",
            {
                "cpu/cpu.cfs_quota_us": "300",
                "cpu/cpu.cfs_period_us": "100",
                "memory/memory.limit_in_bytes": str(1 << 30),
            },
        ),
    ],
)
def test_budget_follows_parent_and_version_1_cgroups(membership, files, tmp_path, monkeypatch):
    for name, content in files.items():
        write_file(f"cgroup/{name}", content)
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP_PATH", write_file("membership", membership))
    monkeypatch.setattr(resources, "_concurrent_task_count", 1)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert resources.ResourceBudget.resolve() == resources.ResourceBudget(memory=1 << 29, workers=3)
