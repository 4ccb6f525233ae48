"""The rows of a version's tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from mapfold.catalog.merge import merge_files
from mapfold.catalog.version import Version
from mapfold.storage.parquet import open_parquet, read_table


@dataclass(frozen=True)
class ResultEncoding:
    """Describes a `result` that is stored more compactly than users see it."""

    decode: Callable[[pa.Table], Iterable[pa.Table]]
    """Converts stored rows to at least one batch of decoded rows."""
    row_count_stat: str
    """The key in the manifest's `stats` whose value is the decoded row count."""


def iter_rows(version: Version, table: str = "result", encoding: ResultEncoding | None = None) -> Iterator[pa.Table]:
    """Yield an empty batch that gives the schema, and then the rows in key order, decoded if `encoding` is set."""
    batches = merge_files(version.list_files(table), version.get_key(table))
    if table == "result" and encoding:
        return (decoded for batch in batches for decoded in encoding.decode(batch))
    return batches


def read_unordered_rows(version: Version, table: str) -> pa.Table:
    """Return a whole table in file order, which avoids a merge."""
    return pa.concat_tables(map(read_table, version.list_files(table)))


def get_schema(version: Version, table: str = "result") -> pa.Schema:
    def read_schema() -> pa.Schema:
        with open_parquet(version.list_files(table)[0]) as file:
            return file.schema_arrow

    return version.memo.get(("schema", table), read_schema)
