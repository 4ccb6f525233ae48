"""A job as one step of a user's DAG."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import TaskGroup, XComArg

from mapfold.airflow.task_spec import TaskSpec
from mapfold.airflow.tasks import TASK_DEFAULTS, add_tasks, is_dataset_name
from mapfold.config.settings import Settings
from mapfold.spec.job import Job
from mapfold.storage.home import Home


class JobTaskGroup(TaskGroup):
    output: XComArg
    """A dict of `dataset`, `version`, `version_id`, `path` and `changed`."""


def build_task_group(
    job: str | Job,
    *,
    group_id: str | None = None,
    conn_id: str | None = None,
    default_args: Mapping[str, Any] | None = None,
    **params: Any,
) -> JobTaskGroup:
    """Add a job, a `sql_job` or a pipeline to the current DAG. Any of `params` may be an XCom value or a template.

    Args:
        group_id: by default the dataset's name.
        conn_id: the Airflow connection for S3. Default: MAPFOLD_S3_CONNECTION.
        default_args: for the group's tasks. They override the DAG's.
    """
    pipeline = Settings(Home.from_environment()).get_pipeline(job)
    pipeline.job.params.check_names(pipeline.separate_date(params)[0])
    dataset = params["dataset"] if is_dataset_name(params.get("dataset")) else pipeline.dataset
    group = JobTaskGroup(group_id=group_id or dataset, tooltip=pipeline.job.summary)
    defaults = {name: value for name, value in TASK_DEFAULTS.items() if name not in group.dag.default_args}
    group.default_args = defaults | group.default_args | dict(pipeline.task_options) | dict(default_args or {})
    with group:
        group.output = add_tasks(
            TaskSpec(job, is_whole_dag=False), pipeline, f"{group.dag.dag_id}.{group.group_id}", params, conn_id
        )
    return group
