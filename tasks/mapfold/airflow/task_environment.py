"""The settings that a task takes from Airflow: its path policy and its resources."""

import os

from airflow.sdk import conf
from airflow.sdk.execution_time import task_runner

from mapfold.common.resources import set_concurrent_task_count
from mapfold.config.settings import Settings
from mapfold.inputs.listing import get_glob_root
from mapfold.inputs.path_policy import PathPolicy
from mapfold.storage import get_storage


def is_dags_test() -> bool:
    """Return whether this is `airflow dags test`, whose caller has a local shell and whose tasks run serially."""
    return type(getattr(task_runner, "SUPERVISOR_COMMS", None)).__name__ == "InProcessSupervisorComms"


def build_path_policy(settings: Settings, date: str | None = None) -> PathPolicy:
    if is_dags_test():
        return PathPolicy()
    airflow_home = os.environ.get("AIRFLOW_HOME") or os.path.expanduser("~/airflow")
    denied_roots = airflow_home, settings.home.airflow, settings.home.work, settings.path
    return PathPolicy(
        allowed_roots=[get_storage(root).resolve_path(get_glob_root(root)) for root in settings.list_input_roots(date)],
        denied_roots=[get_storage(root).resolve_path(root) for root in denied_roots],
    )


def configure_resources() -> None:
    if is_dags_test() or os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD"):  # a pod runs one task
        set_concurrent_task_count(1)
    elif "celery" in (conf.get("core", "executor") or "").lower():
        set_concurrent_task_count(conf.getint("celery", "worker_concurrency", fallback=16))
    else:
        set_concurrent_task_count(conf.getint("core", "parallelism"))
