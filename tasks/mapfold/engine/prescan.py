"""The prescan stage: a pass over the input, for a job that needs a size, a shape or one side of a join first."""

from mapfold.engine.context import Context
from mapfold.engine.prescan_result import SCANNED_TABLE
from mapfold.engine.run import Run, StageTasks, TaskBatch
from mapfold.engine.scan import scan_tasks


def prescan_splits(run: Run, batch: TaskBatch) -> StageTasks:
    """Bad records are ignored here. The map reads them again and rejects them."""
    if (prescan := run.steps.prescan) is None:
        return StageTasks(0, iter(()))
    tasks, context = batch.select(run.prescan_tasks), Context(run.job, run.params, run.plan.side_data)
    manifests = scan_tasks(
        run,
        "prescan",
        tasks,
        lambda split: {SCANNED_TABLE: prescan.scan_split(split, context)},
        run.plan.segment_fingerprint,
    )
    return StageTasks(len(tasks), manifests)
