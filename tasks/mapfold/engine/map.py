"""The map stage: converts each split to Parquet tables that are partitioned by key."""

from collections.abc import Iterator, Sequence

from mapfold.engine.reject_limits import limit_task_rejects
from mapfold.engine.run import Run, StageTasks, TaskBatch
from mapfold.engine.scan import scan_tasks
from mapfold.engine.task_manifest import TaskManifest
from mapfold.inputs.file_ranges import MapTask


def map_splits(run: Run, batch: TaskBatch) -> StageTasks:
    tasks = batch.select(run.plan.map_tasks)
    return StageTasks(len(tasks), limit_task_rejects(run, tasks, run_map_tasks(run, tasks)))


def run_map_tasks(run: Run, tasks: Sequence[MapTask]) -> Iterator[TaskManifest]:
    context = run.context
    return scan_tasks(run, "map", tasks, lambda split: run.steps.map(split, context), run.config_fingerprint)
