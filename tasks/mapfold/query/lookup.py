"""Reads the rows of some keys, from only the row groups that can contain them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from operator import call
from typing import Any

import pyarrow as pa
import xxhash

from mapfold.catalog.rows import get_schema
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.common.threads import map_parallel
from mapfold.spec.params import BUCKET_COUNT
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import open_parquet

MAX_SERIAL_READS = 16


def lookup_single_key(version: Version, key: Sequence[str]) -> pa.Table:
    if len(key) != 1:
        raise BadCall(f"A lookup in {version.label} takes one {version.get_key()[0]}; got {len(key)} values.")
    return read_rows_by_key(version, cast_keys(version, key))


def cast_keys(version: Version, texts: Sequence[str], table: str = "result") -> list[Any]:
    """Cast `texts` to the type of the table's first key column, and omit those that cannot be cast."""
    key_type, keys = get_schema(version, table).field(version.get_key(table)[0]).type, []
    for text in texts:
        with suppress(pa.ArrowInvalid, UnicodeError):
            keys.append(pa.scalar(text).cast(key_type).as_py())
    return keys


def read_rows_by_key(version: Version, keys: Iterable[Any], table: str = "result") -> pa.Table:
    """Return the rows whose first key column is in `keys`. Each key's rows are in input order."""
    sorted_keys, column, schema = sorted(set(keys)), version.get_key(table)[0], get_schema(version, table)
    buckets, reads = None, []
    for stored_file in version.list_files(table):
        file_keys = sorted_keys
        if bucket_bounds := stored_file.entry.buckets:
            buckets = buckets or [xxhash.xxh64_intdigest(key.encode()) % BUCKET_COUNT for key in sorted_keys]
            file_keys = [
                key for key, bucket in zip(sorted_keys, buckets, strict=True) if bucket in range(*bucket_bounds)
            ]
        if file_keys:
            index = version.memo.get(("row_groups", stored_file), partial(_RowGroupIndex, stored_file, column))
            reads += [partial(index.read_rows, *match, schema) for match in index.find_groups(file_keys).items()]
    results = map_parallel(call, reads, workers=2) if len(reads) > MAX_SERIAL_READS else map(call, reads)
    tables = [rows for rows in results if rows is not None]
    return pa.concat_tables(tables) if tables else schema.empty_table()


class _RowGroupIndex:
    """The footer of a sorted file, and the bounds of each row group's keys."""

    def __init__(self, stored_file: CheckedFile, column: str) -> None:
        self._file, self._column = stored_file, column
        with open_parquet(stored_file) as file:
            self._metadata, column_index = file.metadata, [leaf.path for leaf in file.schema].index(column)
        groups = list(map(self._metadata.row_group, range(self._metadata.num_row_groups)))
        statistics = dict(enumerate(group.column(column_index).statistics for group in groups))
        # Parquet omits the bounds if a key is very long.
        bounded = {index: stats for index, stats in statistics.items() if stats and stats.has_min_max}
        self._bounded_indices, self._unbounded_indices = list(bounded), statistics.keys() - bounded.keys()
        self._min_keys, self._max_keys = (
            [stats.min for stats in bounded.values()],
            [stats.max for stats in bounded.values()],
        )
        chunks = (group.column(index) for group in groups[:1] for index in range(group.num_columns))
        self._dictionary_columns = [chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page]

    def find_groups(self, keys: Sequence[Any]) -> dict[int, Sequence[Any]]:
        """Return the keys that each row group may contain, in file order."""
        group_keys = {index: list(keys) for index in self._unbounded_indices}
        for key in keys:
            for index in self._bounded_indices[bisect_left(self._max_keys, key) : bisect_right(self._min_keys, key)]:
                group_keys.setdefault(index, []).append(key)
        return dict(sorted(group_keys.items()))

    def read_rows(self, group_index: int, keys: Sequence[Any], schema: pa.Schema) -> pa.Table | None:
        """Decode dictionary columns only for the matching rows."""
        with open_parquet(self._file, metadata=self._metadata, read_dictionary=self._dictionary_columns) as file:
            key_values = file.read_row_group(group_index, [self._column], use_threads=False)[0]
            bounds = {"hi": len(key_values) - key_values.null_count, "key": lambda scalar: scalar.as_py()}
            row_ranges = [[bisect(key_values, key, **bounds) for bisect in (bisect_left, bisect_right)] for key in keys]
            if all(start == end for start, end in row_ranges):
                return None
            other_names = [name for name in schema.names if name != self._column]
            other_columns = file.read_row_group(group_index, other_names, use_threads=False)
        rows = other_columns.append_column(schema.field(self._column).with_type(key_values.type), key_values).select(
            schema.names
        )
        matches = pa.concat_tables(rows[start:end] for start, end in row_ranges)
        return (matches.cast(schema) if self._dictionary_columns else matches).combine_chunks()
