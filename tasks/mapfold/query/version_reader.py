"""An open version with all its queries. The commands are a thin layer over this."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.reference import open_version
from mapfold.catalog.retention import VERSION_DIRECTORY_PATTERN
from mapfold.catalog.rows import get_schema, iter_rows
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall, MapfoldError
from mapfold.common.urls import PathLike
from mapfold.formats.output_file import write_output_file
from mapfold.formats.summary import format_summary
from mapfold.query.search_methods import SearchMethods, SearchStreams
from mapfold.spec.job import Job
from mapfold.storage.home import Home

if TYPE_CHECKING:
    from mapfold.formats.exports import Exporter


class VersionReader(SearchMethods):
    """`stream` has a counterpart that yields batches for each method whose table may be large."""

    def __init__(self, version: Version, home: Home, get_job: Callable[[str], Job]) -> None:
        self.version, self.home, self.job, self.get_job = version, home, get_job(version.manifest.job), get_job
        self.stream: VersionStreams = VersionStreams(self)

    def __repr__(self) -> str:
        return format_summary(self.version)

    @property
    def label(self) -> str:
        """`DATASET@N`."""
        return self.version.label

    @property
    def version_id(self) -> str:
        """Unique across datasets and rebuilds."""
        return self.version.version_id

    @property
    def path(self) -> Path:
        return self.version.directory

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return self.version.manifest.to_json()

    @cached_property
    def exporter(self) -> Exporter:
        from mapfold.engine.steps import load_steps

        return load_steps(self.job).exporter

    def table(self, name: str = "result") -> pa.Table:
        """Return a whole table in key order."""
        return pa.concat_tables(self.stream.table(name))

    def head(self, rows: int = 10, table: str = "result") -> pa.Table:
        batches = []
        for batch in self.stream.table(table):
            batches.append(batch)
            if sum(map(len, batches)) >= rows:
                break
        return pa.concat_tables(batches).slice(0, rows)

    def query(self, sql: str, **sources: Any) -> pa.Table:
        """Run one SELECT over the version's tables, and over `sources`: paths, `dataset:` names or data frames."""
        return pa.concat_tables(self.stream.query(sql, **sources))

    def lookup(self, *key: object) -> pa.Table:
        """Return the result's rows for a word, a domain, one or two people, a hotel, or a row and a column."""
        key_texts = list(map(str, key))
        rows = self.job_queries.lookup(self.version, key_texts)
        if not len(rows) and (hint := self.job_queries.explain_miss(self.version, key_texts)):
            logging.getLogger("mapfold").warning(hint)
        return rows

    def contains(self, keys: Iterable[object] = (), *, file: PathLike | None = None, **read_options: Any) -> pa.Table:
        """Return rows `(key, present)` in input order. `read_options`, such as `encoding`, apply to `file`."""
        return pa.concat_tables(self.stream.contains(keys, file=file, **read_options))

    def diff(self, newer: VersionReader | str, table: str = "result", *, distinct: bool = False) -> pa.Table:
        """Return the table's columns plus `change`, from this version to `newer`. `distinct` compares sets of rows."""
        return pa.concat_tables(self.stream.diff(newer, table, distinct=distinct))

    def diff_since(self, version_id: str | None, table: str = "result", *, distinct: bool = False) -> pa.Table:
        """Return the changes from `version_id` to this version. If it is empty, every row is added."""
        return pa.concat_tables(self.stream.diff_since(version_id, table, distinct=distinct))

    def list_files(self, table: str = "result") -> list[str]:
        """Return the path or the URL of each of a table's Parquet files."""
        return [str(file.path) for file in self.version.list_files(table)]

    def export(
        self, output: PathLike, format: str | None = None, table: str = "result", *, escape_formulas: bool = True
    ) -> None:
        """Write a table to the file `output`, by default in the format of its suffix."""
        output_format = format or self.exporter.infer_format(Path(output).suffix)
        write_output_file(
            self.stream.export(output_format, table, escape_formulas=escape_formulas), Path(output), self.home
        )
        if Path(output).suffix and Path(output).is_file():  # not beside a device or a pipe
            for suffix, content in self.exporter.render_sidecars(self.version, output_format).items():
                write_output_file([content], Path(output).with_suffix(suffix), self.home)

    def verify(self) -> list[str]:
        """Return an error message for each missing or corrupt file."""
        return Dataset(self.version.directory.parent).verify_versions([self.version.manifest.version])


class VersionStreams(SearchStreams):
    """Batches of rows in bounded memory. The first batch may be empty, and gives the schema.

    The methods defer their imports, so that a lookup does not wait for DuckDB to load.
    """

    def __init__(self, reader: VersionReader) -> None:
        self._reader: VersionReader = reader
        self._version, self._job = reader.version, reader.job

    def table(self, name: str = "result") -> Iterator[pa.Table]:
        return iter_rows(self._version, name, self._reader.exporter.encoding)

    def export(
        self, format: str, table: str = "result", *, escape_formulas: bool = True
    ) -> Iterable[bytes | memoryview]:
        return self._reader.exporter.render(self._version, format, table, escape_formulas)

    def query(self, sql: str, **sources: Any) -> Iterator[pa.Table]:
        from mapfold.catalog.user_query import run_user_query

        streams = {}
        if sources:
            from mapfold.query.sources import open_source

            streams = {
                name: open_source(source, self._reader.home, self._reader.get_job) for name, source in sources.items()
            }
        return run_user_query(self._version, self._reader.exporter.encoding, sql, streams)

    def contains(
        self, keys: Iterable[object] = (), *, file: PathLike | None = None, **read_options: Any
    ) -> Iterable[pa.Table]:
        from mapfold.query.sets import get_membership, probe_file, probe_keys

        membership, key_list = get_membership(self._job), [keys] if isinstance(keys, str | int) else list(keys)
        if file is None:
            return [probe_keys(self._version, self._job, membership.parse_keys(key_list))]
        if key_list:
            raise BadCall("Pass either `keys` or `file`, not both.")
        raw_params = {name: value for name, value in read_options.items() if value is not None}
        return probe_file(self._version, self._job, raw_params, file, self._reader.home, self._reader.get_job)

    def diff(self, newer: VersionReader | str, table: str = "result", *, distinct: bool = False) -> Iterator[pa.Table]:
        new_version = open_version(self._reader.home, newer) if isinstance(newer, str) else newer.version
        return self._diff_versions(self._version, new_version, table, distinct)

    def diff_since(
        self, version_id: str | None, table: str = "result", *, distinct: bool = False
    ) -> Iterator[pa.Table]:
        name, _, directory_name = (version_id or "").partition("@")
        if version_id and not (
            name == self._version.manifest.dataset and VERSION_DIRECTORY_PATTERN.fullmatch(directory_name)
        ):
            raise MapfoldError(
                f"The version id {version_id} is unknown. This dataset's ids resemble {self._version.version_id}."
            )
        old_version = open_version(self._reader.home, version_id) if version_id else None
        return self._diff_versions(old_version, self._version, table, distinct)

    def _diff_versions(self, old: Version | None, new: Version, table: str, distinct: bool) -> Iterator[pa.Table]:
        from mapfold.query.diff import DiffSpec, diff_versions

        queries, is_result = self._reader.job_queries, table == "result"
        identity_columns = (
            queries.get_identity_columns(new) if is_result else new.get_key(table) or get_schema(new, table).names[:1]
        )
        encoding = self._reader.exporter.encoding if is_result else None
        # A row that one file has lost may remain in a file that both versions have.
        skips_common_files = not (distinct and is_result and queries.has_duplicate_rows)
        return diff_versions(old, new, DiffSpec(table, encoding, identity_columns, distinct, skips_common_files))
