"""One partition after the shuffle: the input of a job's reduce function."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from mapfold.common.threads import MemoCache
from mapfold.engine.context import Context
from mapfold.engine.plan import SegmentPlan
from mapfold.engine.scan_output import ScanOutput
from mapfold.engine.shuffle_query import ShuffleQuery
from mapfold.engine.task_manifest import TaskManifest
from mapfold.inputs.input_file import InputFile
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import compute_offsets
from mapfold.shuffle.packed_reader import PackedBatch, PackedReader
from mapfold.shuffle.packed_table import PACKED_TABLE
from mapfold.sql.database import open_database
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import iter_batches, read_table


class FileRangeIndex(NamedTuple):
    """All file ranges of the segment, numbered consecutively. Map output numbers them from 0 in each split."""

    split_offsets: Array
    file_indices: Array
    """Each range's index in `file_names`."""
    first_lines: Array
    file_names: pa.Array


@dataclass(frozen=True)
class Partition:
    index: int
    segment: SegmentPlan
    input_files: Sequence[InputFile]
    map_output: ScanOutput
    list_map_files: Callable[[str], Sequence[CheckedFile]]
    context: Context[Any]
    memory: int
    scratch_directory: Path
    shuffles: Mapping[str, ShuffleQuery]
    get_shuffle_manifest: Callable[[int], TaskManifest]
    memo: MemoCache
    counters: Counter[str] = field(default_factory=Counter)
    """Summed over the run, together with the map's."""

    @property
    def buckets(self) -> range:
        return self.segment.get_buckets(self.index)

    @property
    def file_ranges(self) -> FileRangeIndex:
        return self.get_shared(_index_file_ranges)

    def read_shuffled(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return read_table(self._get_shuffled_file(name), columns)

    def iter_shuffled(self, name: str, row_count: int = 1 << 18) -> Iterator[pa.Table]:
        return iter_batches(self._get_shuffled_file(name), row_count)

    def iter_all_shuffled(self, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield the shuffle output of every partition."""
        for index in range(self.segment.partition_count):
            yield read_table(self.get_shuffle_manifest(index).files[name], columns)

    def iter_packed_batches(
        self, item_count: int = 1 << 20, table: str = PACKED_TABLE, shuffle: str = "groups", **options: bool
    ) -> Iterator[PackedBatch]:
        """Yield the rows of a packed table in the order of its shuffle. See `PackedReader.iter_batches`."""
        if len(groups := self.read_shuffled(shuffle)):
            reader = PackedReader(groups, self.list_map_files(table), self.buckets, self.memory // 4)
            yield from reader.iter_batches(item_count, **options)

    def read_key_counts(self) -> pa.Table:
        """Return each key of the `GROUP_BY_KEY` shuffle with its item count."""
        return self.read_shuffled("groups", ["key", "item_count"])

    def get_split_row_offsets(self, table: str) -> Array:
        """Return the offset of each split's rows in the concatenated map output."""
        return compute_offsets(np.array([split.row_counts[table] for split in self.map_output.splits]))

    def select(self, sql_path: Path, tables: dict[str, pa.Table], **params: Any) -> pa.Table:
        with open_database(self.memory // 2, spill_directory=self.scratch_directory) as database:
            for name, table in tables.items():
                database.register_table(name, table)
            return database.select(sql_path, **params)

    def get_shared[Value](self, compute: Callable[[Self], Value]) -> Value:
        """Return `compute(self)`, which must be equal for a segment's partitions. It is computed once per process."""
        return self.memo.get(compute, lambda: compute(self))

    def _get_shuffled_file(self, name: str) -> CheckedFile:
        return self.get_shuffle_manifest(0 if self.shuffles[name].is_global else self.index).files[name]


def _index_file_ranges(partition: Partition) -> FileRangeIndex:
    splits, segment = partition.map_output.splits, partition.segment
    return FileRangeIndex(
        split_offsets=compute_offsets(np.array([len(split.file_indices) for split in splits])),
        file_indices=(np.concatenate([split.file_indices for split in splits]) - segment.start).astype(np.int32),
        first_lines=np.concatenate([np.add(split.first_lines, split.line_shifts) for split in splits]),
        file_names=pa.array([file.name for file in partition.input_files[segment.start : segment.stop]], pa.string()),
    )
