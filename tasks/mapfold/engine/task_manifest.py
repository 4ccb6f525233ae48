"""Task manifests: the committed list of an attempt's files.

An attempt writes to its own directory, and commits by creating the manifest that names that directory. Later stages
read manifests and never list directories, so they never see a partial or duplicate attempt.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from mapfold.common.errors import CorruptFile
from mapfold.storage import get_storage
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.checksums import FileDigest, compute_digest
from mapfold.storage.json_files import create_record, read_record
from mapfold.storage.protocol import generate_unique_name


@dataclass(frozen=True)
class TaskManifest:
    directory: Path
    digests: dict[str, FileDigest]
    metadata: dict[str, Any]
    started_at: float
    finished_at: float
    cache_id: str
    """Identifies the attempt that wrote the files, in the cache and in every run that reuses them."""
    is_reused: bool = False

    @cached_property
    def files(self) -> dict[str, CheckedFile]:
        """By table name."""
        return {Path(name).stem: CheckedFile(self.directory / name, digest) for name, digest in self.digests.items()}

    @property
    def counters(self) -> Counter[str]:
        return Counter(self.metadata.get("counters", {}))

    @property
    def row_counts(self) -> dict[str, int]:
        return cast(dict[str, int], self.metadata["rows"])


class TaskManifestStore:
    """A directory of task manifests. The attempt directories that they name are beside them, or in `attempt_root`."""

    def __init__(
        self, directory: Path, key_prefix: str = "", attempt_root: Path | None = None, attempt_prefix: str = ""
    ) -> None:
        self.directory, self._key_prefix, self._storage = directory, key_prefix, get_storage(directory)
        self._attempt_root, self._attempt_prefix = attempt_root or directory, attempt_prefix

    def get_manifest_path(self, key: str) -> Path:
        return self.directory / f"{self._key_prefix}{key}.json"

    def read(self, key: str) -> TaskManifest:
        record = read_record(self.get_manifest_path(key))
        try:
            return replace(TaskManifest(**record), directory=self._attempt_root / record["directory"])
        except TypeError:  # written by another release
            raise CorruptFile(self.get_manifest_path(key)) from None

    def get(self, key: str) -> TaskManifest | None:
        """Return the manifest if it is committed and all its files exist. Otherwise the task can be run again."""
        try:
            manifest = self.read(key)
            if not manifest.digests or manifest.digests.keys() <= set(self._storage.list_names(manifest.directory)):
                return manifest
        except FileNotFoundError:
            return None
        except CorruptFile:
            pass
        self._storage.remove(self.get_manifest_path(key))
        return None

    def remove(self, key: str) -> None:
        if manifest := self.get(key):
            self._storage.remove(self.get_manifest_path(key))
            self._storage.remove(manifest.directory)

    def run_attempt(self, execute: Callable[[Path], dict[str, Any]]) -> TaskManifest:
        """Call `execute` with a new directory, and return an uncommitted manifest.

        `execute` returns the metadata, in which `digests` may give those of the files if it has computed them.
        """
        started_at, directory = time.time(), self._generate_attempt_path()
        try:
            with self._storage.stage_directory(directory) as local_directory:
                metadata = execute(local_directory)
                digests = metadata.pop("digests", None) or {
                    path.name: compute_digest(path) for path in sorted(local_directory.iterdir())
                }
        except BaseException:
            self._storage.remove(directory)
            raise
        return TaskManifest(directory, digests, metadata, started_at, time.time(), cache_id=directory.name)

    def commit(self, key: str, manifest: TaskManifest) -> TaskManifest:
        """Commit `manifest` unless `key` has one already, and return the committed one."""
        manifest = replace(manifest, finished_at=time.time())
        if create_record(self.get_manifest_path(key), vars(manifest) | {"directory": manifest.directory.name}):
            return manifest
        committed = self.read(key)
        if committed.directory != manifest.directory:
            self._storage.remove(manifest.directory)
        return committed

    def link_files(self, manifest: TaskManifest) -> TaskManifest:
        """Link the files of `manifest` into a new attempt directory, and return an uncommitted manifest."""
        directory = self._storage.make_directory(self._generate_attempt_path(), parents=False)
        for name in manifest.digests:
            self._storage.link_or_copy_file(manifest.directory / name, directory / name)
        return replace(manifest, directory=directory)

    def _generate_attempt_path(self) -> Path:
        return self._attempt_root / f"{self._attempt_prefix}{generate_unique_name()}"
