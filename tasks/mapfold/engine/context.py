"""The values that every task of a run receives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from mapfold.common.threads import MemoCache
from mapfold.spec.job import Job
from mapfold.spec.params import Params
from mapfold.storage.checked_file import CheckedFile

type SideData = dict[str, Any]


@dataclass(frozen=True)
class Context[P: Params]:
    job: Job
    params: P
    side_data: Mapping[str, Any] = field(default_factory=dict)
    side_tables: Mapping[str, CheckedFile] = field(default_factory=dict)
    """The Parquet files that the job's prescan has stored."""
    _memo: MemoCache = field(default_factory=MemoCache)

    def get_shared[Value](self, compute: Callable[[Self], Value]) -> Value:
        """Return `compute(self)`, computed once for all the threads of the process."""
        return self._memo.get(compute, lambda: compute(self))
