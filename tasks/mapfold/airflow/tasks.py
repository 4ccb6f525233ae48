"""The Airflow tasks of one job. The shipped DAGs and a user's task group both consist of these."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, cast
from urllib.parse import quote

from airflow.sdk import XComArg, chain, get_current_context, task

from mapfold.airflow.assets import build_outlets, emit_events
from mapfold.airflow.failures import FailFastPolicy, report_failure, write_note
from mapfold.airflow.task_spec import TaskBatchXCom, TaskSpec
from mapfold.config.pipeline import Pipeline
from mapfold.spec.params import DATASET_NAME_PATTERN

STAGES = ("map", "shuffle", "reduce")
UNCHANGED_KEY = "unchanged"

TASK_DEFAULTS = {
    "retries": 2,
    "retry_delay": timedelta(seconds=30),
    "retry_exponential_backoff": 2.0,
    "retry_policy": FailFastPolicy(),
    "execution_timeout": timedelta(hours=6),
}


def add_tasks(
    spec: TaskSpec, pipeline: Pipeline, owner: str, job_params: Mapping[str, Any], conn_id: Any = None
) -> XComArg:
    """Add the tasks to the current DAG or group, and return the output of `publish`. `owner` must be unique."""
    dataset = job_params.get("dataset") or pipeline.dataset
    outlets = build_outlets(owner, dataset if is_dataset_name(dataset) else None)

    # Each task imports the stages itself: parsing a DAG file must not load Arrow, DuckDB or Numba.
    @task(task_id="ingest")
    def ingest(job_params: dict[str, Any], connection_id: str | None) -> list[TaskBatchXCom]:
        from mapfold.airflow.ingest_task import run_ingest

        with _configure_task(spec, connection_id):
            task_batches, unchanged_outputs = run_ingest(spec, job_params, connection_id, get_current_context())
        get_current_context()["ti"].xcom_push(UNCHANGED_KEY, unchanged_outputs)
        return task_batches

    @task(
        map_index_template="batch {{ task.op_kwargs.task_batch.number + 1 }} of {{ task.op_kwargs.task_batch.total }}"
    )
    def run_stage(stage: str, task_batch: TaskBatchXCom) -> None:
        from mapfold.airflow.stage_tasks import run_task_batch

        with _configure_task(spec, task_batch["conn_id"]):
            run_task_batch(spec, stage, task_batch, is_retry=get_current_context()["ti"].try_number > 1)

    # It runs even if the stages are skipped, so that downstream tasks do too.
    @task(task_id="publish", outlets=outlets, trigger_rule="none_failed_min_one_success", multiple_outputs=False)
    def publish(task_batches: list[TaskBatchXCom], unchanged_outputs: list[dict[str, Any]]) -> dict[str, Any]:
        outputs = list(unchanged_outputs)
        if task_batches:
            from mapfold.airflow.stage_tasks import run_publish

            with _configure_task(spec, task_batches[0]["conn_id"]):
                outputs += run_publish(spec, task_batches[0])
        outputs.sort(key=lambda output: output["order"])
        emit_events(
            get_current_context(),
            outlets,
            [output["result"] | {"rows": output["rows"]} for output in outputs if output["result"]["changed"]],
        )
        if spec.is_whole_dag:
            _write_summary_note(outputs)
        return dict(outputs[0]["result"])

    task_batches: Any = ingest(dict(job_params), conn_id)
    stages = [
        run_stage.override(task_id=stage).partial(stage=stage).expand(task_batch=task_batches)
        for stage in ("prescan",) * pipeline.job.has_prescan + STAGES
    ]
    output: Any = publish(task_batches, task_batches[UNCHANGED_KEY])
    chain(*stages, output)
    return cast(XComArg, output)


def is_dataset_name(value: Any) -> bool:
    """Return False for a template or an XCom value."""
    return isinstance(value, str) and bool(DATASET_NAME_PATTERN.fullmatch(value))


@contextmanager
def _configure_task(spec: TaskSpec, conn_id: str | None) -> Iterator[None]:
    from mapfold.airflow.connection import configure_s3_connection
    from mapfold.airflow.task_environment import configure_resources

    with report_failure(writes_note=spec.is_whole_dag):
        configure_resources()
        configure_s3_connection(conn_id)
        yield


def _write_summary_note(outputs: list[dict[str, Any]]) -> None:
    context = get_current_context()
    report_url = f"/dags/{quote(context['dag'].dag_id)}/runs/{quote(context['run_id'])}/plugin/report"
    status = "Published." if any(output["result"]["changed"] for output in outputs) else "Nothing has changed."
    lines = []
    for output in outputs:
        result, date = output["result"], output["result"].get("date")
        lines += [
            f"{result['dataset']}@{result['version']}{f' for {date}' if date else ''}: {output['rows']:,} rows",
            result["path"],
        ]
    write_note(f"[Report]({report_url}) **{status}**", "\n".join(lines))
