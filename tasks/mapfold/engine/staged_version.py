"""A version that is not yet committed. Its files are wherever they were written."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa

from mapfold.catalog.manifest import FileEntry, Manifest, TableEntry
from mapfold.catalog.version import Version, VersionFile
from mapfold.formats.table_writer import TableWriter
from mapfold.spec.table import Table
from mapfold.storage import get_storage
from mapfold.storage.checksums import ChecksumWriter
from mapfold.storage.protocol import generate_unique_name


class StagedVersion(Version):
    def __init__(self, run_directory: Path, manifest: Manifest) -> None:
        self._storage = get_storage(run_directory)
        super().__init__(self._storage.make_directory(run_directory / generate_unique_name(), parents=False), manifest)
        self.run_name, self.started_at = run_directory.name, time.time()
        self.batch_stats: list[Sequence[int]] = []
        """The results of `Table.compute_batch_stats`."""

    def add_file(self, name: str, file: VersionFile) -> str:
        """Add a sealed file under `name`, and return that."""
        self.manifest.files[name], self._files[name] = file.entry, file
        return name

    def add_table(self, name: str, table: Table, file_names: list[str]) -> None:
        """Declare a table of files that have been added. A table without rows gets an empty file."""
        if not file_names:
            return self.write_table(name, table, [])
        row_count = sum(self.manifest.files[file_name].rows or 0 for file_name in file_names)
        self.manifest.tables[name] = TableEntry(rows=row_count, key=list(table.key), files=file_names)
        return None

    def write_table(self, name: str, table: Table, batches: Iterable[pa.Table]) -> None:
        self.add_table(name, table, [self.add_file(f"{name}/part-00000.parquet", self.write_rows(table, batches))])

    def write_rows(self, table: Table, batches: Iterable[pa.Table]) -> VersionFile:
        """Write and seal a file, without adding it."""
        with TableWriter(self.directory / generate_unique_name(), table) as writer:
            for batch in filter(len, batches):
                writer.write(batch)
            if not writer.row_count:
                writer.write(table.schema.empty_table())
        self._storage.seal(writer.path)
        self.batch_stats += writer.batch_stats
        return VersionFile(writer.path, FileEntry.model_validate({**writer.digest, "rows": writer.row_count}))

    def write_file(self, name: str, chunks: Iterable[bytes | memoryview]) -> None:
        path = self.directory / generate_unique_name()
        with ChecksumWriter(path) as writer:
            writer.writelines(chunks)
        self._storage.seal(path)
        self.add_file(name, VersionFile(path, FileEntry.model_validate(writer.digest)))
