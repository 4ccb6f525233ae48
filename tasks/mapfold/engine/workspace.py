"""Run directories: their liveness, the versions that they read, and their removal."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.reference import VersionRange, open_versions
from mapfold.storage import get_storage
from mapfold.storage.home import Home
from mapfold.storage.protocol import generate_unique_name

IDLE_TIMEOUT_SECONDS = 2 * 24 * 3600
"""An Airflow run has no single process to monitor. It is dead once it has been idle for twice its timeout."""

LOCK_NAME = "alive"
IN_USE_PREFIX = "uses-"


def create_run_directory(home: Home) -> Path:
    return home.storage.make_directory(home.runs / generate_unique_name())


@contextmanager
def open_run_directory(home: Home) -> Iterator[Path]:
    """Yield the directory of a run that ends with this process."""
    run_directory = create_run_directory(home)
    try:
        with home.storage.hold_liveness_lock(run_directory / LOCK_NAME):
            yield run_directory
    finally:
        with suppress(OSError):  # `collect_garbage` tries again and reports it
            home.storage.remove(run_directory)


def mark_versions_in_use(run_directory: Path, labels: Iterable[str]) -> None:
    """Protect the versions `labels` from pruning while the run is alive."""
    path = run_directory / f"{IN_USE_PREFIX}{generate_unique_name()}"
    get_storage(path).replace_file(path, "\n".join(labels).encode())


def open_protected_versions(home: Home, reference: str, run_directory: Path) -> VersionRange:
    """Open versions so that no prune deletes them: it lists the marks again after it has logged its event."""
    while True:
        selection = open_versions(home, reference)
        mark_versions_in_use(run_directory, (version.label for version in selection.versions))
        retained_numbers = Dataset(selection.template.directory.parent).log.read_state().versions
        if all(version.manifest.version in retained_numbers for version in selection.versions):
            return selection


def list_versions_in_use(home: Home) -> set[str]:
    """Return the labels that live runs have marked."""
    labels: set[str] = set()
    for directory in _list_runs(home, is_alive=True):
        for name in home.storage.list_names(directory):
            with suppress(FileNotFoundError):  # the run has ended
                if name.startswith(IN_USE_PREFIX):
                    labels.update(home.storage.read_bytes(directory / name).decode(errors="replace").splitlines())
    return labels


def list_live_run_names(home: Home) -> set[str]:
    return {directory.name for directory in _list_runs(home, is_alive=True)}


def remove_dead_runs(home: Home) -> None:
    for run_directory in _list_runs(home, is_alive=False):
        home.storage.remove(run_directory)


def _list_runs(home: Home, *, is_alive: bool) -> list[Path]:
    directories = (home.runs / name for name in home.storage.list_names(home.runs))
    return [directory for directory in directories if _is_alive(home, directory) == is_alive]


def _is_alive(home: Home, run_directory: Path) -> bool:
    if (is_locked := home.storage.is_locked(run_directory / LOCK_NAME)) is not None:
        return is_locked
    return home.storage.get_latest_mtime(run_directory) > time.time() - IDLE_TIMEOUT_SECONDS
