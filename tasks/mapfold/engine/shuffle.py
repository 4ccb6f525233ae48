"""The shuffle stage: DuckDB groups and sorts each partition of each new segment's map output."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from mapfold.engine.batch_input import BatchInput
from mapfold.engine.run import Run, StageTasks, Task, TaskBatch
from mapfold.engine.segment_build import Segment, list_partitions
from mapfold.engine.task_manifest import TaskManifest
from mapfold.sql.database_pool import DatabasePool


def shuffle_partitions(run: Run, batch: TaskBatch) -> StageTasks:
    partitions = batch.select(list_partitions(run))
    return StageTasks(len(partitions), _run_shuffle_tasks(run, partitions))


def _run_shuffle_tasks(run: Run, partitions: Sequence[tuple[Segment, int]]) -> Iterator[TaskManifest]:
    context, queries = run.context, run.steps.get_shuffles(run.context)
    sql_params = {**run.plan.params, **context.side_data}
    is_global = all(query.is_global for query in queries.values())  # there is then one partition
    memory, thread_count = (
        (run.budget.database_memory, run.budget.workers) if is_global else (run.budget.memory_per_worker, 1)
    )
    pool, batch_input = DatabasePool(memory, thread_count, run.directory), BatchInput(run, partitions)

    def shuffle_partition(segment: Segment, partition_index: int, output_directory: Path) -> dict[str, Any]:
        names = {name for split in segment.output.splits for name in split.files}
        tables = {name: batch_input.list_files(segment, name) for name in (*names, *context.side_tables)}
        row_counts = {}
        with pool.acquire() as database:
            for name, query in queries.items():
                if partition_index == 0 or not query.is_global:
                    buckets = None if query.is_global else segment.plan.get_buckets(partition_index)
                    row_counts[name] = query.execute(
                        database, tables, buckets, output_directory / f"{name}.parquet", sql_params
                    )
        return {"rows": row_counts}

    tasks = [
        Task(
            segment.get_task_key(index),
            segment.get_cache_key("shuffle", index),
            partial(shuffle_partition, segment, index),
        )
        for segment, index in partitions
    ]
    with closing(pool):
        yield from run.execute_tasks("shuffle", tasks)
