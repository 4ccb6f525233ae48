"""Runs a function on every split of some map tasks. The prescan and the map differ only in that function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mapfold.common.fingerprint import compute_fingerprint
from mapfold.common.threads import map_parallel
from mapfold.engine.run import Run, Task, get_task_key
from mapfold.engine.task_manifest import TaskManifest
from mapfold.inputs.file_ranges import MapTask
from mapfold.inputs.split_data import SplitData
from mapfold.inputs.task_reader import RangeRecord, TaskReader
from mapfold.shuffle.map_output import write_map_output

type SplitFunction = Callable[[SplitData], Mapping[str, pa.Table]]


def scan_tasks(
    run: Run, stage: str, map_tasks: Sequence[MapTask], function: SplitFunction, config_fingerprint: str
) -> Iterator[TaskManifest]:
    plan = run.plan
    total_size = sum(file_range.size for map_task in map_tasks for file_range in map_task)

    def build_task(map_task: MapTask) -> Task:
        def create_reader() -> TaskReader:
            return TaskReader(plan.files, map_task, plan.split_size, run.params.encoding)

        def execute(output_directory: Path) -> dict[str, Any]:
            def scan_split(numbered_split: tuple[int, SplitData]) -> dict[str, Any]:
                return _scan_split(*numbered_split, function, output_directory, keeps_rejects=stage == "map")

            # A task that cannot be divided, such as one compressed file, gets threads in proportion to its size.
            reader, size = create_reader(), sum(file_range.size for file_range in map_task)
            thread_count = round(run.budget.workers * size / max(total_size, 1)) if size > plan.split_size else 1
            splits = enumerate(reader.iter_splits())
            results = map_parallel(scan_split, splits, thread_count, 1) if thread_count > 1 else map(scan_split, splits)
            return {"splits": list(results), "ranges": list(map(vars, reader.records))}

        def revalidate(entry: TaskManifest) -> TaskManifest | None:
            reader = create_reader()
            if not reader.restore_records([RangeRecord(**values) for values in entry.metadata["ranges"]]):
                return None
            return replace(entry, metadata=entry.metadata | {"ranges": list(map(vars, reader.records))})

        # The content is unknown until it is read, so it is not in the key: `revalidate` compares it.
        files = [plan.files[file_range.file_index] for file_range in map_task]
        ranges = [
            (
                file.name,
                file.status.size,
                file.compression,
                file.expected_checksum,
                file.content_start,
                file.first_line,
                bounds,
            )
            for file, (_, *bounds) in zip(files, map_task, strict=True)
        ]
        cache_key = compute_fingerprint(
            stage, config_fingerprint, plan.split_size, files[0].role, files[0].layout, ranges
        )
        return Task(get_task_key(map_task), cache_key, execute, revalidate)

    return run.execute_tasks(stage, map(build_task, map_tasks))


def _scan_split(
    index: int, split: SplitData, function: SplitFunction, output_directory: Path, keeps_rejects: bool
) -> dict[str, Any]:
    row_counts = {}
    for name, table in function(split).items():
        write_map_output(output_directory / f"{name}-{index}.parquet", table)
        row_counts[name] = len(table)
    if keeps_rejects and split.reject_count:
        _write_rejects(split.iter_rejects(), output_directory / f"rejects-{index}.parquet")
        row_counts["rejects"] = split.reject_count
    record_counts = {
        "records_read": split.record_count,
        "records_used": split.record_count - split.reject_count,
        "records_rejected": split.reject_count,
        f"{split.role}_records": split.record_count,
    }
    return {
        "rows": row_counts,
        "counters": {**split.counters, **record_counts},
        "size": split.size,
        "range_indices": [split_range.range_index for split_range in split.ranges],
        "first_lines": [int(split_range.first_line) for split_range in split.ranges],
    }


def _write_rejects(batches: Iterator[pa.Table], path: Path) -> None:
    first_batch = next(batches)
    with pq.ParquetWriter(path, first_batch.schema) as writer:
        writer.write_table(first_batch)
        for batch in batches:
            writer.write_table(batch)
