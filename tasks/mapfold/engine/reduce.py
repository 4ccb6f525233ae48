"""The reduce stage: converts each partition to one file of each published table."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from mapfold.engine.batch_input import BatchInput
from mapfold.engine.partition import Partition
from mapfold.engine.run import Run, StageTasks, Task, TaskBatch
from mapfold.engine.segment_build import Segment, list_partitions
from mapfold.formats.table_writer import TableWriter


def reduce_partitions(run: Run, batch: TaskBatch) -> StageTasks:
    partitions, context = batch.select(list_partitions(run)), run.context
    tables, shuffles = run.steps.get_tables(context), run.steps.get_shuffles(context)
    batch_input = BatchInput(run, partitions)

    def reduce_partition(segment: Segment, partition_index: int, output_directory: Path) -> dict[str, Any]:
        partition = Partition(
            index=partition_index,
            segment=segment.plan,
            input_files=run.plan.files,
            map_output=segment.output,
            list_map_files=partial(batch_input.list_files, segment),
            context=context,
            memory=run.budget.memory_per_worker,
            scratch_directory=run.directory,
            shuffles=shuffles,
            get_shuffle_manifest=lambda index: run.get_manifest("shuffle", segment.get_task_key(index)),
            memo=segment.memo,
        )
        with ExitStack() as stack:
            writers = {
                name: stack.enter_context(
                    TableWriter(output_directory / f"{name}{table.suffix}", table, segment.plan.partition_count)
                )
                for name, table in tables.items()
            }
            for name, rows in run.steps.reduce(partition, context):
                if len(rows):
                    writers[name].write(rows)
        return {
            "counters": partition.counters,
            "rows": {name: writer.row_count for name, writer in writers.items()},
            "batch_stats": {name: writer.batch_stats for name, writer in writers.items()},
            "digests": {writer.path.name: writer.digest for writer in writers.values() if writer.row_count},
        }

    tasks = [
        Task(
            segment.get_task_key(index),
            segment.get_cache_key("reduce", index),
            partial(reduce_partition, segment, index),
        )
        for segment, index in partitions
    ]
    return StageTasks(len(tasks), run.execute_tasks("reduce", tasks))
