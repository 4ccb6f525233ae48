"""Task output that later runs may reuse.

A run and the cache each have their own link to a file, so the cache may evict any entry at any time. The cache is never
synced, and a corrupt entry is a miss.
"""

import time
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mapfold.common.errors import CorruptFile
from mapfold.common.urls import is_url
from mapfold.engine.task_manifest import TaskManifest, TaskManifestStore
from mapfold.storage import get_storage
from mapfold.storage.object_store import list_objects

ORPHAN_GRACE_SECONDS = 3600
MIN_FILE_COST = 1 << 16
STATUS_DIRECTORY = "status"

type Revalidator = Callable[[TaskManifest], TaskManifest | None]
"""Returns the entry, updated for this run, or None if it is for other input."""


class TaskCache:
    def __init__(self, directory: Path) -> None:
        self._directory, self._storage, self._store = directory, get_storage(directory), TaskManifestStore(directory)

    def put_entry(self, key: str, manifest: TaskManifest, dataset: str) -> None:
        with suppress(OSError, CorruptFile):  # a run does not depend on the cache
            self._store.remove(key)
            self._storage.make_directory(self._directory)
            self._store.commit(
                key, self._store.link_files(replace(manifest, metadata=manifest.metadata | {"dataset": dataset}))
            )

    def restore_entry(self, key: str, target: TaskManifestStore, revalidate: Revalidator) -> TaskManifest | None:
        """Return an uncommitted attempt in `target`, if the entry exists and is valid and intact."""
        started_at = time.time()
        with suppress(OSError, CorruptFile):
            if (entry := self._store.get(key)) and (entry := revalidate(entry)):
                manifest = target.link_files(entry)
                for file in manifest.files.values():
                    file.verify()
                self._storage.touch(self._store.get_manifest_path(key))
                return replace(manifest, started_at=started_at, is_reused=True)
        return None

    def remove_entry(self, key: str) -> None:
        with suppress(OSError):
            self._store.remove(key)

    def remove_other_entries(self, dataset: str, retained_ids: Set[str]) -> None:
        """Remove the entries that runs of `dataset` have written, except `retained_ids`."""
        for key, entry in self._iter_entries(self._storage.list_mtimes(self._directory)):
            if entry.metadata["dataset"] == dataset and entry.cache_id not in retained_ids:
                self.remove_entry(key)

    def trim(self, max_size: int) -> None:
        """Keep the most recently used entries that fit in `max_size` bytes."""
        if is_url(self._directory):  # one listing replaces a request for each entry
            sizes = (max(info["size"], MIN_FILE_COST) for info in list_objects(self._directory).values())
            if sum(sizes) <= max_size:
                return
        mtimes, retained_names, total_size = self._storage.list_mtimes(self._directory), {STATUS_DIRECTORY}, 0
        for key, entry in self._iter_entries(mtimes):
            total_size += sum(max(digest["bytes"], MIN_FILE_COST) for digest in entry.digests.values()) or MIN_FILE_COST
            if total_size <= max_size:
                retained_names |= {f"{key}.json", entry.directory.name}
            else:
                self.remove_entry(key)
        for name in mtimes.keys() - retained_names:
            if mtimes[name] < time.time() - ORPHAN_GRACE_SECONDS:
                self._storage.remove(self._directory / name)

    def _iter_entries(self, mtimes: dict[str, float]) -> Iterator[tuple[str, TaskManifest]]:
        """Yield the most recently used first, and remove the manifests that cannot be read."""
        for name in sorted((name for name in mtimes if name.endswith(".json")), key=mtimes.__getitem__, reverse=True):
            try:
                yield name.removesuffix(".json"), self._store.read(name.removesuffix(".json"))
            except FileNotFoundError, CorruptFile:
                self._storage.remove(self._directory / name)
