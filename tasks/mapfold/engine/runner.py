"""Runs all stages in one process."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from mapfold.catalog.version import Version
from mapfold.engine.garbage import collect_garbage
from mapfold.engine.ingest import ingest_inputs
from mapfold.engine.map import map_splits
from mapfold.engine.prescan import prescan_splits
from mapfold.engine.publish import publish_run
from mapfold.engine.reduce import reduce_partitions
from mapfold.engine.request import RunRequest
from mapfold.engine.run import Run, StageTasks, TaskBatch
from mapfold.engine.shuffle import shuffle_partitions
from mapfold.engine.task_manifest import TaskManifest
from mapfold.engine.workspace import open_run_directory
from mapfold.formats.summary import format_summary

STAGE_FUNCTIONS: dict[str, Callable[[Run, TaskBatch], StageTasks]] = {
    "prescan": prescan_splits,
    "map": map_splits,
    "shuffle": shuffle_partitions,
    "reduce": reduce_partitions,
}

type ProgressTracker = Callable[[str, int, Iterable[TaskManifest]], Iterable[TaskManifest]]
"""Takes a stage's name, its task count and its manifests, and yields the manifests."""


class RunOutcome(NamedTuple):
    version: Version
    is_new: bool
    is_current: bool = True

    def to_json(self) -> dict[str, Any]:
        """`changed` is whether readers now see another version."""
        manifest = self.version.manifest
        fields = {"dataset": manifest.dataset, "version": manifest.version, "version_id": self.version.version_id}
        fields |= {"path": str(self.version.directory), "changed": self.is_new and self.is_current}
        return fields | ({"date": manifest.date} if manifest.date else {})

    def describe(self) -> str:
        summary = format_summary(self.version)
        if not self.is_new:
            return f"Nothing has changed. The current version is {summary}"
        if self.is_current:
            return f"Published {summary}"
        return (
            f"Published {summary}\nIt is not the current version, because of a rollback or a run that started later. "
            f"`mapfold rollback {self.version.label}` makes it current."
        )


def run_stage(run: Run, stage: str, batch: TaskBatch, track_progress: ProgressTracker | None = None) -> None:
    task_count, manifests = STAGE_FUNCTIONS[stage](run, batch)
    deque(track_progress(stage, task_count, manifests) if track_progress and task_count else manifests, maxlen=0)


def run_job(request: RunRequest, track_progress: ProgressTracker | None = None) -> RunOutcome:
    try:
        with open_run_directory(request.home) as run_directory:
            run = ingest_inputs(request, run_directory, f"local__{run_directory.name}")
            if isinstance(run, Version):
                return RunOutcome(run, is_new=False)
            for stage in STAGE_FUNCTIONS:
                run_stage(run, stage, TaskBatch(), track_progress)
            version = publish_run(run)
            return RunOutcome(version, is_new=True, is_current=run.dataset.is_current(version))
    finally:
        collect_garbage(request.home, request.dataset, request.policy)
