"""Progress bars, shown only if stderr is a terminal."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mapfold.engine.task_manifest import TaskManifest

if TYPE_CHECKING:
    from mapfold.engine.runner import ProgressTracker


@contextmanager
def show_progress() -> Iterator[ProgressTracker | None]:
    if not sys.stderr.isatty():
        yield None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description:8}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        logger = logging.getLogger("mapfold")
        logger.setLevel(logging.INFO)
        logger.addHandler(logging.StreamHandler())
        ingest_task = progress.add_task("ingest", total=None)

        def track_stage(stage: str, task_count: int, manifests: Iterable[TaskManifest]) -> Iterable[TaskManifest]:
            progress.update(ingest_task, total=1, completed=1)
            return progress.track(manifests, task_count, description=stage)

        yield track_stage
