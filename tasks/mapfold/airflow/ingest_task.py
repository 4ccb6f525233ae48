"""The body of the task `ingest`: plans a run for each date, and divides the work among the mapped tasks."""

import json
import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from airflow.sdk import Context, conf
from airflow.sdk.exceptions import AirflowSkipException

from mapfold.airflow.form import parse_form
from mapfold.airflow.run_dates import list_run_dates
from mapfold.airflow.task_environment import build_path_policy
from mapfold.airflow.task_spec import RequestXCom, RunXCom, TaskBatchXCom, TaskSpec
from mapfold.catalog.version import Version
from mapfold.common.dates import expand_dates
from mapfold.common.errors import NoInput
from mapfold.config.settings import Settings
from mapfold.engine.garbage import collect_garbage
from mapfold.engine.ingest import ingest_inputs
from mapfold.engine.run import Run
from mapfold.engine.runner import RunOutcome
from mapfold.engine.workspace import create_run_directory
from mapfold.storage.home import Home

TASKS_PER_THREAD = 8
"""Starting an Airflow task takes seconds, so each gets enough splits or partitions to amortize that."""

UNATTENDED_RUN_TYPES = ("scheduled", "asset_triggered")


def run_ingest(
    spec: TaskSpec, job_params: dict[str, Any], conn_id: str | None, context: Context
) -> tuple[list[TaskBatchXCom], list[dict[str, Any]]]:
    """Return the task batches, and the output for each date for which nothing has changed."""
    home, dag_run = Home.from_environment(), context["dag_run"]
    pipeline = Settings(home).get_pipeline(spec.reference)
    raw_params, cleared_names = parse_form(pipeline, dag_run.conf or {}) if spec.is_whole_dag else (job_params, [])
    raw_params, date_range = pipeline.separate_date(json.loads(json.dumps(raw_params, default=str)))
    request = RequestXCom(
        run_id=f"{dag_run.dag_id}/{context['run_id']}", params=raw_params, cleared_names=cleared_names
    )
    dates: Sequence[str | None] = (
        expand_dates(date_range)
        if date_range
        else list_run_dates(pipeline, context, home)
        if pipeline.is_dated
        else [None]
    )
    if not dates:
        raise AirflowSkipException(f"The date of this event has since been pruned from {pipeline.upstream_dataset}.")
    runs, unchanged_outputs, task_count = list[RunXCom](), [], 0
    with ExitStack() as cleanup:
        for order, date in enumerate(dates):
            cleanup.callback(home.storage.remove, run_directory := create_run_directory(home))
            try:
                run = plan_run(spec, request, date, run_directory)
            except NoInput as error:
                if dag_run.run_type in UNATTENDED_RUN_TYPES and pipeline.resolve_params(raw_params, date).reads_inbox:
                    raise AirflowSkipException("The inbox is empty.") from error
                raise
            if isinstance(run, Version):
                unchanged_outputs.append(report_outcome(RunOutcome(run, is_new=False), order))
            else:
                runs.append(RunXCom(name=run_directory.name, dataset=run.plan.dataset, date=date, order=order))
                task_count += -(-_estimate_task_count(run) // run.budget.workers)
        cleanup.pop_all()
    total = min(_choose_batch_count(task_count), conf.getint("core", "max_map_length"))
    batches = [
        TaskBatchXCom(number=number, total=total, runs=runs, request=request, conn_id=conn_id)
        for number in range(total)
    ]
    return batches, unchanged_outputs


def plan_run(spec: TaskSpec, request_xcom: RequestXCom, date: str | None, run_directory: Path) -> Run | Version:
    """Ingest into `run_directory`. If nothing has changed, remove that and return the current version."""
    settings = Settings(Home.from_environment())
    path_policy = build_path_policy(settings, date) if spec.is_whole_dag else None
    pipeline, cleared_names = settings.get_pipeline(spec.reference), set(request_xcom["cleared_names"])
    request = settings.create_request(pipeline, request_xcom["params"], date, path_policy, cleared_names)
    if isinstance(run := ingest_inputs(request, run_directory, request_xcom["run_id"]), Version):
        request.home.storage.remove(run_directory)
        collect_garbage(request.home, request.dataset, request.policy)
    return run


def report_outcome(outcome: RunOutcome, order: int) -> dict[str, Any]:
    """Log the outcome, and return it in the form that the task `publish` collects."""
    print(outcome.describe())
    return {"result": outcome.to_json(), "rows": outcome.version.get_row_count(), "order": order}


def _choose_batch_count(task_count: int) -> int:
    """Return a power of two, as partition counts are.

    Each batch of the shuffle reads from every split of a segment, so batches grow in both number and size.
    """
    batch_count = math.ceil(min(task_count / TASKS_PER_THREAD, math.sqrt(task_count / 2)))
    return batch_count and 1 << (batch_count - 1).bit_length()


def _estimate_task_count(run: Run) -> int:
    """The partition counts are known only after the map, so each batch takes the same fraction of every stage."""
    input_size = sum(file_range.size for task in run.plan.map_tasks for file_range in task)
    partition_count = int(run.steps.reduce_size_factor * input_size) // (run.budget.memory_per_worker // 8)
    return max(len(run.plan.map_tasks), (run.params.partitions or 1) * len(run.plan.segments), partition_count)
