"""Compares a run's input files, and the files that it could share, with the version that has the latest inputs."""

from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.manifest import InputEntry
from mapfold.catalog.retention import SEGMENT_DIRECTORY
from mapfold.catalog.version import EXTERNAL_PREFIX, Version
from mapfold.common.errors import BadCall, CorruptFile
from mapfold.common.threads import map_parallel_if
from mapfold.common.urls import is_url
from mapfold.engine.context import SideData
from mapfold.engine.fingerprint import compute_sql_fingerprint
from mapfold.engine.request import RunRequest
from mapfold.engine.status_cache import StatusCache
from mapfold.inputs.input_file import InputFile
from mapfold.storage.object_store import list_objects, to_file_status

SEGMENT_NEUTRAL_PARAMS = {"exports": None, "max_rejects": None}


@dataclass(frozen=True)
class Changes:
    base: Version | None
    entries: Sequence[InputEntry | None]
    """For each input file, its entry in `base` if it is unchanged."""
    corrupt_names: Set[str] = frozenset()
    """The corrupt files of `base`."""

    @property
    def has_same_inputs(self) -> bool:
        return self.base is not None and len(self.entries) == len(self.base.manifest.inputs) and all(self.entries)

    def find_shareable_segments(self, segment_fingerprint: str, requested_size: int | None) -> dict[int, range]:
        """Return the file range of each base segment that is intact and has exactly the same input files."""
        if self.base is None or self.base.manifest.segment_fingerprint != segment_fingerprint:
            return {}
        file_indices, shareable = {entry.name: index for index, entry in enumerate(self.entries) if entry}, {}
        for index, segment in enumerate(self.base.manifest.segments):
            entries = self.base.manifest.get_segment_inputs(index)
            start = file_indices.get(entries[0].name, 0)
            is_unchanged = all(file_indices.get(entry.name) == start + offset for offset, entry in enumerate(entries))
            is_intact = all(self.corrupt_names.isdisjoint(names) for names in segment.tables.values())
            # A segment may exceed the size that it was built with, because of one large file or a shared document.
            size = min(segment.max_size or 0, sum(entry.size or 0 for entry in entries))
            if is_unchanged and is_intact and size <= (requested_size or size):
                shareable[index] = range(start, start + len(entries))
        return shareable


def compare_with_base(
    request: RunRequest, files: Sequence[InputFile], side_files: SideData, base: Version | None, workers: int
) -> Changes:
    """With `force`, or with other parameters than `base` had, every file counts as changed."""
    if base is None or request.params.force or not _is_same_request(request, side_files, base):
        return Changes(None, [None] * len(files))
    status_cache = StatusCache(request.home, request.dataset.name, base.manifest.date)
    entries = _find_unchanged_inputs(files, base, status_cache, workers)
    corrupt_names = _find_corrupt_files(request.dataset, base, status_cache)
    if base.manifest.date == request.date:
        status_cache.save()
    return Changes(base, entries, corrupt_names)


def _is_same_request(request: RunRequest, side_files: SideData, base: Version) -> bool:
    """Return whether the user has requested the same rows from the same files as for `base`, whatever the release."""
    manifest = base.manifest
    try:
        base_params = request.job.params.parse(manifest.params).dump_result_params()
    except BadCall:
        return False
    return (
        base_params | SEGMENT_NEUTRAL_PARAMS == request.params.dump_result_params() | SEGMENT_NEUTRAL_PARAMS
        and side_files.items() <= manifest.side_data.items()
        and (manifest.format_version == 1 or manifest.sql_fingerprint == compute_sql_fingerprint(request.job))
    )


def _find_unchanged_inputs(
    files: Sequence[InputFile], base: Version, status_cache: StatusCache, workers: int
) -> list[InputEntry | None]:
    """Return each file's entry in `base`, or None if it is new or changed. Only a file with a new status is read."""
    entries = {(entry.name, entry.role): entry for entry in base.manifest.inputs}

    def find_entry(file: InputFile) -> InputEntry | None:
        entry = entries.get((file.name, file.role))
        if entry is None or entry.size != file.status.size or entry.checksum is None:
            return None
        if file.expected_checksum:
            return entry if entry.checksum == file.expected_checksum else None
        if _get_partition_directories(entry.path) != _get_partition_directories(file.path):
            return None
        is_unchanged = status_cache.has_entry(file.path, file.status, entry.checksum) or status_cache.verify_file(
            file.path, file.status, entry.checksum, entry.range_offsets
        )
        return entry if is_unchanged else None

    return map_parallel_if(find_entry, files, workers, lambda file: file.is_slow_to_read)


def _find_corrupt_files(dataset: Dataset, base: Version, status_cache: StatusCache) -> set[str]:
    """Return the names of corrupt files of `base`. Read only those that are modified or suspect."""
    suspect_checksums, corrupt_names = set(dataset.storage.list_names(dataset.suspect_directory)), set()
    infos = list_objects(dataset.directory / SEGMENT_DIRECTORY) if is_url(dataset.directory) else {}
    statuses = {f"{EXTERNAL_PREFIX}{SEGMENT_DIRECTORY}/{name}": to_file_status(info) for name, info in infos.items()}
    for name, entry in base.manifest.files.items():
        file = base.get_file(name)
        try:
            status, path = statuses.get(name) or dataset.storage.get_status(file.path), str(file.path)
            if entry.checksum in suspect_checksums:
                file.verify()
                with suppress(OSError):
                    dataset.storage.remove(dataset.suspect_directory / entry.checksum)
            elif (status.size, status.mtime_ns) != (entry.size, entry.mtime_ns) and not (
                status_cache.has_entry(path, status, entry.checksum)
                or status_cache.verify_file(path, status, entry.checksum)
            ):
                corrupt_names.add(name)
        except FileNotFoundError, CorruptFile:
            corrupt_names.add(name)
    return corrupt_names


def _get_partition_directories(path: str) -> list[str]:
    """Return the `name=value` directories, which are part of a table's content even if they are not in its name."""
    return [directory for directory in path.split("/")[:-1] if "=" in directory]
