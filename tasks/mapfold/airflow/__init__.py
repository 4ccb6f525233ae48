"""The only package that imports Airflow. Its two public functions load on first use, since that import is slow."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mapfold.airflow.factory import build_dag
    from mapfold.airflow.task_group import build_task_group

__all__ = ["build_dag", "build_task_group"]


def __getattr__(name: str) -> Any:
    if name == "factory":
        return importlib.import_module(f"{__name__}.factory")
    if name in __all__:
        return getattr(
            importlib.import_module(f"{__name__}.{'factory' if name == 'build_dag' else 'task_group'}"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
