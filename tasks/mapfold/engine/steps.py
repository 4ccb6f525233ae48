"""The interface that a job implements for the engine."""

import importlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import pyarrow as pa

from mapfold.engine.context import Context, SideData
from mapfold.engine.partition import Partition
from mapfold.engine.prescan_result import PrescanResult
from mapfold.engine.shuffle_query import ShuffleQuery
from mapfold.engine.staged_version import StagedVersion
from mapfold.formats.exports import Exporter
from mapfold.inputs.detection import Detectors
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.inputs.split_data import SplitData
from mapfold.spec.job import Job
from mapfold.spec.params import Params
from mapfold.spec.table import Table


@dataclass(frozen=True)
class Prescan[P: Params]:
    """A pass over the input that precedes the map."""

    should_scan: Callable[[InputFile, P], bool]
    """Must be equal for files of equal role and layout."""
    scan_split: Callable[[SplitData, Context[P]], pa.Table]
    summarize: Callable[[PrescanResult, Context[P]], SideData]
    """Returns further side data. A change in it, or in a side table, invalidates cached map output."""


class UniqueIds(NamedTuple):
    """A column of ids, each of which must be in only one segment."""

    column: str
    map_table: str
    published_table: str


class MapTotals(NamedTuple):
    input_size: int
    row_counts: Counter[str]
    counters: Counter[str]
    memory_per_worker: int


@dataclass(frozen=True)
class Steps[P: Params]:
    map: Callable[[SplitData, Context[P]], Mapping[str, pa.Table]]
    """Converts a split to named tables. One with a `bucket` column is partitioned; any other is broadcast."""

    get_shuffles: Callable[[Context[P]], Mapping[str, ShuffleQuery]]

    reduce: Callable[[Partition, Context[P]], Iterable[tuple[str, pa.Table]]]
    """Converts a partition to batches of the published tables."""

    get_tables: Callable[[Context[P]], Mapping[str, Table]]

    summarize: Callable[[Counter[str], StagedVersion, Context[P]], dict[str, Any]] = lambda *_: {}
    """Returns the manifest's `stats`, or raises `CheckFailed` to prevent the commit."""

    exporter: Exporter = field(default_factory=Exporter)

    get_detectors: Callable[[P], Detectors] = lambda params: {}
    """Returns the formats that the job reads as records. A job without any reads every file as plain text."""

    text_layout: Layout = field(default_factory=Layout)
    """The layout of every file if there are no detectors."""

    is_plain_text: Callable[[InputFile, P], bool] = lambda file, params: False
    """Exempts a file from `get_detectors`."""

    get_side_data: Callable[[Sequence[InputFile], P], SideData] = lambda files, params: {}
    """Derives values for all tasks from the files' layouts."""

    prescan: Prescan[P] | None = None

    unique_ids: UniqueIds | None = None

    get_min_partition_count: Callable[[MapTotals, Context[P]], int] = lambda totals, context: 1

    check_map_counters: Callable[[Counter[str], Context[P]], None] = lambda counters, context: None
    """Runs before the shuffle, and raises if the remaining work exceeds a limit."""

    reduce_size_factor: float = 1
    """The size of the reduce's data relative to the input, which determines the partition count."""

    map_memory_factor: int = 16
    """The memory of a map task relative to its split's size, which determines the split size."""


def load_steps(job: Job) -> Steps[Any]:
    return cast(Steps[Any], importlib.import_module(f"{job.package}.{job.steps_module}").STEPS)
