"""The DAG of a job or a pipeline."""

import warnings
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG

from mapfold.airflow.form import build_form
from mapfold.airflow.schedules import build_schedule_arguments
from mapfold.airflow.task_spec import TaskSpec
from mapfold.airflow.tasks import TASK_DEFAULTS, add_tasks
from mapfold.common.errors import BadCall
from mapfold.config.pipeline import Pipeline
from mapfold.config.registry import JOBS, get_job
from mapfold.config.settings import FILE_ERROR_KEY, Settings
from mapfold.spec.job import Job
from mapfold.spec.params import DATASET_NAME_PATTERN
from mapfold.storage.home import Home

PRESCAN_ROW = "| `prescan` | reads what the map must know first |\n"
DOC_TEMPLATE = """**{job.summary}** {job.details}

Unless `input` or `mapfold.toml` sets another path, it reads `inbox/{name}/` in mapfold's home. If nothing has changed,
the tasks between `ingest` and `publish` are skipped.

| Task | Description |
|---|---|
| `ingest` | pins the input files, finds what has changed, and plans the splits |
{prescan_row}| `map` | converts each split to Parquet, partitioned by key |
| `shuffle` | groups and sorts each partition with DuckDB |
| `reduce` | writes each partition's part of the result |
| `publish` | checks the result and commits it as the dataset's next version |
"""


def build_dags(*, with_jobs: bool = True) -> dict[str, DAG]:
    """Return a DAG for each pipeline. If `with_jobs` is false, return only those that `mapfold.toml` adds."""
    settings = Settings(Home.from_environment())
    names = [name for name in settings.pipelines | settings.errors if DATASET_NAME_PATTERN.fullmatch(name)]
    if settings.errors.get(FILE_ERROR_KEY) and not with_jobs:
        warnings.warn(settings.errors[FILE_ERROR_KEY], stacklevel=2)
    return {name: _build_dag(name, settings, {}) for name in names if with_jobs or name not in JOBS}


def build_dag(name_or_job: str | Job, **dag_arguments: Any) -> DAG:
    """Return the DAG of a pipeline or job. If its settings are invalid, the DAG shows the error and its runs fail.

    `dag_arguments` are passed to `DAG`. `tags` and `default_args` are added to mapfold's.
    """
    return _build_dag(name_or_job, Settings(Home.from_environment()), dag_arguments)


def _build_dag(reference: str | Job, settings: Settings, dag_arguments: dict[str, Any]) -> DAG:
    try:
        pipeline, settings_error = settings.get_pipeline(reference), ""
    except BadCall as error:
        name = reference if isinstance(reference, str) else reference.name
        pipeline, settings_error = Pipeline(name, get_job(name), settings.get_schedule(name)), str(error)
    job = pipeline.job
    documentation = DOC_TEMPLATE.format(job=job, name=pipeline.name, prescan_row=PRESCAN_ROW * job.has_prescan)
    arguments = {
        "dag_id": pipeline.name,
        "description": settings_error or job.summary,
        "doc_md": f"    {settings_error}" if settings_error else documentation,
        "dagrun_timeout": timedelta(hours=24),
        "params": build_form(pipeline),
        **build_schedule_arguments(pipeline, settings.home),
        **dag_arguments,
        "default_args": {**TASK_DEFAULTS, **pipeline.task_options, **dag_arguments.get("default_args", {})},
        "tags": {"mapfold", *pipeline.tags, *dag_arguments.get("tags", ()), *["settings error"] * bool(settings_error)},
    }
    with DAG(**arguments) as dag:  # noqa: AIR002 (`schedule` is among the arguments)
        add_tasks(TaskSpec(reference, is_whole_dag=True), pipeline, dag.dag_id, {})
    return dag
