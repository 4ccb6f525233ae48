"""The bodies of the tasks after `ingest`. Each first restores what it lacks, so that clearing any task works."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from typing import Any

from mapfold.airflow.ingest_task import plan_run, report_outcome
from mapfold.airflow.task_spec import RequestXCom, RunXCom, TaskBatchXCom, TaskSpec
from mapfold.catalog.dataset import Dataset
from mapfold.catalog.version import Version
from mapfold.common.errors import MapfoldError
from mapfold.config.settings import Settings
from mapfold.engine.garbage import collect_garbage
from mapfold.engine.publish import publish_run
from mapfold.engine.run import MAPPED_STAGES, MissingWork, Run, TaskBatch
from mapfold.engine.runner import RunOutcome, run_stage
from mapfold.storage.home import Home


def run_task_batch(spec: TaskSpec, stage: str, task_batch: TaskBatchXCom, is_retry: bool) -> None:
    for index, run_xcom in enumerate(task_batch["runs"]):
        # Rotating spreads runs of few tasks over the batches.
        batch = TaskBatch((task_batch["number"] + index) % task_batch["total"], task_batch["total"])
        with _remove_on_failure(run_xcom):
            if isinstance(run := _resume_run(spec, task_batch["request"], run_xcom, is_retry), Run):
                _run_after_earlier_stages(run, stage, partial(run_stage, run, stage, batch))


def run_publish(spec: TaskSpec, task_batch: TaskBatchXCom) -> list[dict[str, Any]]:
    """Each run directory remains until all are committed, so that a retry still emits the events."""
    home, outputs = Home.from_environment(), []
    for run_xcom in task_batch["runs"]:
        dataset = Dataset.from_name(home, run_xcom["dataset"])
        with _remove_on_failure(run_xcom):
            run = _resume_run(spec, task_batch["request"], run_xcom, is_retry=False)
            version = (
                _run_after_earlier_stages(run, "publish", partial(publish_run, run)) if isinstance(run, Run) else run
            )
        is_new = home.storage.is_file(home.runs / run_xcom["name"] / "plan.json")
        outputs.append(report_outcome(RunOutcome(version, is_new, dataset.is_current(version)), run_xcom["order"]))
    for run_xcom in task_batch["runs"]:
        with suppress(OSError):  # `collect_garbage` tries again and reports it
            home.storage.remove(home.runs / run_xcom["name"])
    with suppress(MapfoldError):  # an error in the settings must not fail a run that has published
        collect_garbage(home, dataset, Settings(home).get_policy(dataset.name))
    return outputs


def _resume_run(spec: TaskSpec, request: RequestXCom, run_xcom: RunXCom, is_retry: bool) -> Run | Version:
    """Return the run, planned again if its directory is gone or its input has changed, or else its version."""
    home, name = Home.from_environment(), run_xcom["name"]
    dataset = Dataset.from_name(home, run_xcom["dataset"])
    if version_number := dataset.log.read_state().find_version_of_run(name):
        return dataset.load_version(version_number)
    with suppress(MissingWork):
        run = Run.resume(Settings(home).get_pipeline(spec.reference).job, home, name)
        if not is_retry or all(file.has_pinned_status() for file in run.plan.files):
            return run
        home.storage.remove(run.directory)
    return plan_run(spec, request, run_xcom["date"], home.storage.make_directory(home.runs / name))


def _run_after_earlier_stages[Result](run: Run, stage: str, execute: Callable[[], Result]) -> Result:
    with suppress(MissingWork):
        return execute()
    for earlier_stage in takewhile(lambda name: name != stage, MAPPED_STAGES):
        run_stage(run, earlier_stage, TaskBatch())
    return execute()


@contextmanager
def _remove_on_failure(run_xcom: RunXCom) -> Iterator[None]:
    """After any other error than `MapfoldError`, a retry continues with the run's directory."""
    try:
        yield
    except MapfoldError:
        home = Home.from_environment()
        home.storage.remove(home.runs / run_xcom["name"])
        raise
