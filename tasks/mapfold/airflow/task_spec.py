"""What the tasks of one job know when the DAG is parsed, and what they pass to each other."""

from dataclasses import dataclass
from typing import Any, TypedDict

from mapfold.spec.job import Job


@dataclass(frozen=True)
class TaskSpec:
    reference: str | Job
    """The pipeline, which each task resolves with the settings of its own time."""
    is_whole_dag: bool
    """If so, the parameters come from the trigger, which may read only under the input roots."""


class RunXCom(TypedDict):
    name: str
    dataset: str
    date: str | None
    order: int
    """The position of `date` among those of the DAG run."""


class RequestXCom(TypedDict):
    """Suffices to plan a run again."""

    run_id: str
    params: dict[str, Any]
    cleared_names: list[str]


class TaskBatchXCom(TypedDict):
    """One Airflow task's part of each stage of `runs`."""

    number: int
    total: int
    runs: list[RunXCom]
    request: RequestXCom
    conn_id: str | None
