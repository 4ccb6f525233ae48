"""One version of a dataset: Parquet tables and their manifest."""

import json
from pathlib import Path
from typing import Self, cast

import xxhash

from mapfold.catalog.manifest import FORMAT_VERSION, MANIFEST_NAME, FileEntry, Manifest, TableEntry
from mapfold.common.errors import BadCall, CorruptFile, MapfoldError
from mapfold.common.threads import MemoCache
from mapfold.storage import get_storage
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.checksums import FileDigest

EXTERNAL_PREFIX = "../"
"""Starts the name of a file that is outside the version's directory."""


class VersionFile(CheckedFile):
    def __init__(self, path: Path, entry: FileEntry) -> None:
        super().__init__(path, cast(FileDigest, entry.to_json()))
        self.entry = entry


class Version:
    def __init__(self, directory: Path, manifest: Manifest) -> None:
        self.directory, self.manifest = directory, manifest
        self.memo = MemoCache()
        """Values that queries derive from the files."""
        self._files: dict[str, VersionFile] = {}

    @classmethod
    def load(cls, directory: Path, manifest_checksum: str | None = None) -> Self:
        path = directory / MANIFEST_NAME
        try:
            content = get_storage(path).read_bytes(path)
            if manifest_checksum and xxhash.xxh3_128_hexdigest(content) != manifest_checksum:
                raise CorruptFile(path)
            values = json.loads(content)
            if values["format_version"] > FORMAT_VERSION:
                raise MapfoldError(f"{directory} was written by a newer mapfold. Upgrade mapfold to read it.")
            return cls(directory, Manifest.model_validate(values))
        except FileNotFoundError, ValueError, KeyError, TypeError:
            raise CorruptFile(path) from None

    @property
    def label(self) -> str:
        return f"{self.manifest.dataset}@{self.manifest.version}"

    @property
    def version_id(self) -> str:
        """Unlike `label`, it is not used again after the dataset is deleted and rebuilt."""
        return f"{self.manifest.dataset}@{self.directory.name}"

    def get_table_entry(self, table: str = "result") -> TableEntry:
        if table not in self.manifest.tables:
            raise BadCall(f"{self.label} has no table {table!r}. Its tables are {', '.join(self.manifest.tables)}.")
        return self.manifest.tables[table]

    def get_file(self, name: str) -> VersionFile:
        if name not in self._files:
            self._files[name] = VersionFile(resolve_file_name(self.directory, name), self.manifest.files[name])
        return self._files[name]

    def list_files(self, table: str = "result") -> list[VersionFile]:
        """Return the files by segment, and within a segment by partition."""
        return list(map(self.get_file, self.get_table_entry(table).files))

    def list_segment_files(self, table: str) -> list[VersionFile]:
        """Return the files that the segments have of a table, which may be an internal one."""
        return [self.get_file(name) for segment in self.manifest.segments for name in segment.tables.get(table, ())]

    def get_key(self, table: str = "result") -> list[str]:
        return self.get_table_entry(table).key

    def get_row_count(self, table: str = "result") -> int:
        """Return the row count that users see, which for an encoded table is not the stored one."""
        entry = self.get_table_entry(table)
        return entry.rows if entry.decoded_rows is None else entry.decoded_rows

    def list_unexpected_files(self) -> list[Path]:
        """Return the files in table directories that the manifest does not list, which a glob would read."""
        names = (
            f"{table}/{name}"
            for table in self.manifest.tables
            for name in get_storage(self.directory).list_names(self.directory / table)
            if not name.startswith(".")
        )
        return [self.directory / name for name in names if name not in self.manifest.files]


def resolve_file_name(version_directory: Path, name: str) -> Path:
    is_external = name.startswith(EXTERNAL_PREFIX)
    return version_directory.parent / name.removeprefix(EXTERNAL_PREFIX) if is_external else version_directory / name
