"""Resolves a `dataset:` input to Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mapfold.catalog.reference import parse_dataset_location
from mapfold.catalog.rows import iter_rows
from mapfold.catalog.version import Version
from mapfold.common.errors import CorruptFile
from mapfold.common.fingerprint import compute_fingerprint
from mapfold.engine.fingerprint import compute_code_fingerprint
from mapfold.engine.request import RunRequest
from mapfold.engine.steps import load_steps
from mapfold.engine.task_cache import TaskCache
from mapfold.engine.task_manifest import TaskManifestStore
from mapfold.engine.workspace import open_protected_versions
from mapfold.inputs.input_file import InputFile
from mapfold.spec.params import DATASET_PREFIX
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import write_batches


def iter_dataset_files(location: str, role: str, request: RunRequest, run_directory: Path) -> Iterator[InputFile]:
    """Names omit the version number, so that a new version with equal files is no change."""
    reference, table = parse_dataset_location(location)
    versions, template, is_range = open_protected_versions(request.home, reference, run_directory)
    for version in versions or [template]:
        files = _list_row_files(version, table, not versions, request, run_directory)
        date_suffix = f"@{version.manifest.date if versions else ''}" * is_range
        for index, file in enumerate(files):
            name = f"{DATASET_PREFIX}{version.manifest.dataset}{date_suffix}/{table}/part-{index:05}.parquet"
            try:
                status = request.home.storage.get_status(file.path)
            except FileNotFoundError:
                raise CorruptFile(file.path) from None
            if status.size != file.size:
                raise CorruptFile(file.path)
            yield InputFile(name, str(file.path), role, status, expected_checksum=file.digest["checksum"])


def _list_row_files(
    version: Version, table: str, is_empty: bool, request: RunRequest, run_directory: Path
) -> list[CheckedFile]:
    """Return the stored files, or else a file of the decoded rows or of no rows, which the cache keeps."""
    files, job = version.list_files(table), request.get_job(version.manifest.job)
    if version.get_table_entry(table).decoded_rows is None and not is_empty:
        return list(files)

    def write_rows(output_directory: Path) -> dict[str, Any]:
        batches = iter_rows(version, table, load_steps(job).exporter.encoding)
        write_batches(output_directory / "rows.parquet", [next(batches)] if is_empty else batches)
        return {}

    key = compute_fingerprint("rows", compute_code_fingerprint(job), is_empty, [file.entry.checksum for file in files])
    cache, store = (
        TaskCache(request.home.cache),
        TaskManifestStore(request.home.storage.make_directory(run_directory / "input")),
    )
    if (manifest := cache.restore_entry(key, store, lambda entry: entry)) is None:
        cache.put_entry(key, manifest := store.run_attempt(write_rows), version.manifest.dataset)
    return [manifest.files["rows"]]
