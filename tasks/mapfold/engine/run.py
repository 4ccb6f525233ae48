"""One run of a job: its plan, and the directory through which its stages pass their output.

work/runs/RUN/plan.json
work/runs/RUN/input/            decompressed copies of Parquet and .npy files
work/runs/RUN/STAGE/KEY.json    the manifest of a task, beside the directory that it names
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.retention import SEGMENT_DIRECTORY
from mapfold.catalog.version import Version
from mapfold.common.errors import MapfoldError
from mapfold.common.fingerprint import compute_fingerprint
from mapfold.common.resources import ResourceBudget
from mapfold.common.threads import map_parallel, map_requests
from mapfold.common.urls import is_url
from mapfold.engine.context import Context
from mapfold.engine.fingerprint import compute_code_fingerprint
from mapfold.engine.plan import Plan
from mapfold.engine.prescan_result import PrescanResult
from mapfold.engine.scan_output import ScanOutput
from mapfold.engine.steps import load_steps
from mapfold.engine.task_cache import Revalidator, TaskCache
from mapfold.engine.task_manifest import TaskManifest, TaskManifestStore
from mapfold.inputs.file_ranges import MapTask
from mapfold.spec.job import Job
from mapfold.storage.home import Home
from mapfold.storage.json_files import create_record, read_record

SCAN_STAGES = ("prescan", "map")
MAPPED_STAGES = (*SCAN_STAGES, "shuffle", "reduce")
RESTART_ADVICE = "Clear `ingest` with its downstream tasks, or start a new run."


class MissingWork(MapfoldError):
    """The output of an earlier stage has been deleted."""


class Task(NamedTuple):
    key: str
    """Unique in its stage."""
    cache_key: str
    execute: Callable[[Path], dict[str, Any]]
    """Writes files to the directory, and returns the metadata."""
    revalidate: Revalidator = lambda entry: entry


class TaskBatch(NamedTuple):
    """The part of each stage's tasks that one process runs."""

    number: int = 0
    total: int = 1

    def select[Item](self, tasks: Sequence[Item]) -> Sequence[Item]:
        start, stop = (-(-number * len(tasks) // self.total) for number in (self.number, self.number + 1))
        return tasks[start:stop]


class StageTasks(NamedTuple):
    task_count: int
    manifests: Iterator[TaskManifest]
    """Runs the tasks as it is consumed."""


def get_task_key(map_task: MapTask) -> str:
    return f"{map_task[0].file_index}-{map_task[0].start}"


class Run:
    def __init__(self, job: Job, home: Home, directory: Path, plan: Plan) -> None:
        self.job, self.home, self.directory, self.plan = job, home, directory, plan
        self.steps, self.params = load_steps(job), job.params.parse(plan.params)
        self.dataset = Dataset.from_name(home, plan.dataset)
        self.budget = ResourceBudget.resolve(self.params.memory, self.params.workers)
        self.planning_budget = ResourceBudget(plan.memory, plan.workers)
        self.cache = TaskCache(home.cache)
        self.memo: dict[str, Any] = {}
        """Values that later stages derive once. Only the main thread uses it."""
        self._manifests: dict[tuple[str, str], TaskManifest] = {}

    @classmethod
    def start(cls, job: Job, home: Home, directory: Path, plan: Plan) -> Self:
        for stage in MAPPED_STAGES:
            home.storage.make_directory(directory / stage, parents=False)
        is_first = create_record(directory / "plan.json", vars(plan))
        return cls(job, home, directory, plan) if is_first else cls.resume(job, home, directory.name)

    @classmethod
    def resume(cls, job: Job, home: Home, run_name: str) -> Self:
        try:
            plan = Plan.from_json(read_record(home.runs / run_name / "plan.json"))
        except FileNotFoundError:
            raise _build_missing_work_error(home.runs / run_name / "plan.json") from None
        if plan.code_fingerprint != compute_code_fingerprint(job):
            raise MapfoldError(f"This task has other code or libraries than the run's `ingest` had. {RESTART_ADVICE}")
        return cls(job, home, home.runs / run_name, plan)

    @cached_property
    def base(self) -> Version:
        """The version whose segments are shared."""
        return self.dataset.load_version(self.plan.base_version)

    @property
    def segment_directory(self) -> Path | None:
        """An object store has no hard links, so there the versions refer to one copy of each segment."""
        is_shared = is_url(self.directory) and self.plan.segment_size is not None
        return self.dataset.directory / SEGMENT_DIRECTORY if is_shared else None

    @cached_property
    def prescan_tasks(self) -> list[MapTask]:
        if (prescan := self.steps.prescan) is None:
            return []
        return [
            task
            for task in self.plan.map_tasks
            if prescan.should_scan(self.plan.files[task[0].file_index], self.params)
        ]

    @cached_property
    def prescan_summary(self) -> TaskManifest | None:
        """The side data and the side tables of the prescan, which the first task to need them computes."""
        if (prescan := self.steps.prescan) is None:
            return None

        def compute_summary(output_directory: Path) -> dict[str, Any]:
            output = self.collect_output("prescan", self.prescan_tasks)
            result = PrescanResult(self.plan.files, output, self.planning_budget, output_directory, self.directory)
            side_data = prescan.summarize(result, Context(self.job, self.params, self.plan.side_data))
            return {"side_data": side_data, "min_partition_count": result.min_partition_count}

        return self.execute_once("prescan", "summary", compute_summary)

    @cached_property
    def context(self) -> Context[Any]:
        if (summary := self.prescan_summary) is None:
            return Context(self.job, self.params, self.plan.side_data)
        return Context(self.job, self.params, self.plan.side_data | summary.metadata["side_data"], summary.files)

    @cached_property
    def config_fingerprint(self) -> str:
        """Of all that determines a task's output, besides its input."""
        side_tables = {name: file.digest for name, file in self.context.side_tables.items()}
        return compute_fingerprint(self.plan.segment_fingerprint, dict(self.context.side_data), side_tables)

    def execute_once(self, stage: str, key: str, execute: Callable[[Path], dict[str, Any]]) -> TaskManifest:
        """Return the committed manifest of a step between stages. If none exists, run the step and commit it."""
        store = self._get_store(stage)
        return store.get(key) or store.commit(key, store.run_attempt(execute))

    def execute_tasks(self, stage: str, tasks: Iterable[Task]) -> Iterator[TaskManifest]:
        """Execute each task that is neither committed nor cached, and yield all the manifests in order."""
        store, storage = self._get_store(stage), self.home.storage

        def attempt_task(task: Task) -> tuple[Task, TaskManifest, bool]:
            if committed := store.get(task.key):
                return task, committed, True
            may_reuse = self.is_cached(stage) and not self.params.force
            cached = self.cache.restore_entry(task.cache_key, store, task.revalidate) if may_reuse else None
            return task, cached or store.run_attempt(task.execute), False

        for task, manifest, is_committed in map_parallel(attempt_task, tasks, self.budget.workers):
            if not is_committed:  # waiting for the disk on this thread leaves the workers free
                for name, digest in manifest.digests.items() if stage == "reduce" else ():
                    storage.seal(manifest.directory / name)
                    digest["mtime_ns"] = storage.get_status(manifest.directory / name).mtime_ns
                manifest = store.commit(task.key, manifest)
                if not manifest.is_reused and self.is_cached(stage):
                    self.cache.put_entry(task.cache_key, manifest, self.plan.dataset)
            self._manifests[stage, task.key] = manifest
            yield manifest

    def is_cached(self, stage: str) -> bool:
        """In an object store, an entry is a copy, which after the map costs more than it is likely to save."""
        return stage in SCAN_STAGES or not is_url(self.directory)

    def get_manifest(self, stage: str, key: str) -> TaskManifest:
        if (stage, key) not in self._manifests:
            store = self._get_store(stage)
            try:
                self._manifests[stage, key] = store.read(key)
            except FileNotFoundError:
                raise _build_missing_work_error(store.get_manifest_path(key)) from None
        return self._manifests[stage, key]

    def list_manifests(self, stage: str, keys: Iterable[str]) -> list[TaskManifest]:
        return map_requests(partial(self.get_manifest, stage), keys, self.directory)

    def collect_output(self, stage: str, map_tasks: Sequence[MapTask]) -> ScanOutput:
        return ScanOutput.collect(self.plan.files, map_tasks, self.list_manifests(stage, map(get_task_key, map_tasks)))

    def _get_store(self, stage: str) -> TaskManifestStore:
        # A directory that is planned again must not adopt what a task of the earlier plan still writes.
        directory, key_prefix = self.directory / stage, f"{self.plan.start_event}-"
        if stage == "reduce" and self.segment_directory:  # so that `publish` copies nothing
            return TaskManifestStore(directory, key_prefix, self.segment_directory, f"{self.directory.name}-")
        return TaskManifestStore(directory, key_prefix)


def _build_missing_work_error(path: Path) -> MapfoldError:
    return MissingWork(f"This run's work files are gone: {path} is missing. {RESTART_ADVICE}")
