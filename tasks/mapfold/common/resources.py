"""The memory and the threads that one process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

DEFAULT_MEMORY_PER_WORKER = 512 << 20
MIN_MEMORY_PER_WORKER = 128 << 20
CGROUP_ROOT, CGROUP_MEMBERSHIP_PATH = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

_concurrent_task_count = 1


def set_concurrent_task_count(task_count: int) -> None:
    """Set how many processes like this one may run on the machine at once."""
    global _concurrent_task_count
    _concurrent_task_count = max(task_count, 1)


@dataclass(frozen=True)
class ResourceBudget:
    memory: int
    workers: int

    @classmethod
    def resolve(cls, memory: int | None = None, workers: int | None = None) -> Self:
        """Derive whichever of `memory` and `workers` is None from the machine's resources."""
        core_count = max(1, _get_core_count() // _concurrent_task_count)
        memory_limit = _get_total_memory() // 2 // _concurrent_task_count
        memory = memory or min((workers or core_count) * DEFAULT_MEMORY_PER_WORKER, memory_limit)
        return cls(int(memory), workers or max(1, min(core_count, memory // MIN_MEMORY_PER_WORKER)))

    @property
    def database_memory(self) -> int:
        """The limit for one statement on all threads. DuckDB counts neither the process nor its Arrow input."""
        return self.memory // 2

    @property
    def memory_per_worker(self) -> int:
        return max(self.memory // self.workers, MIN_MEMORY_PER_WORKER // 4)


def _get_core_count() -> int:
    quotas = [
        *_read_cgroup_values("", "cpu.max"),
        *(
            quota + period
            for quota, period in zip(
                _read_cgroup_values("cpu", "cpu.cfs_quota_us"),
                _read_cgroup_values("cpu", "cpu.cfs_period_us"),
                strict=False,
            )
        ),
    ]
    limits = (-(-int(quota) // int(period)) for quota, period in quotas if quota.isdecimal())
    return min([os.process_cpu_count() or 1, *limits])


def _get_total_memory() -> int:
    values = (*_read_cgroup_values("", "memory.max"), *_read_cgroup_values("memory", "memory.limit_in_bytes"))
    return min(
        [
            os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
            *(int(limit) for (limit,) in values if limit.isdecimal()),
        ]
    )


def _read_cgroup_values(controller: str, file_name: str) -> Iterator[list[str]]:
    """Yield the file's words in this process's cgroup and in each ancestor. cgroup v2 has the empty `controller`."""
    memberships = []
    with suppress(OSError):
        memberships = [line.split(":", 2) for line in CGROUP_MEMBERSHIP_PATH.read_text().splitlines()]
    for group in (Path(path) for _, controllers, path in memberships if controller in controllers.split(",")):
        for ancestor in (group, *group.parents):
            with suppress(OSError):  # a container sees only the lowest levels, as the root
                yield (CGROUP_ROOT / controller / ancestor.relative_to("/") / file_name).read_text().split()
