"""The difference between the results of two versions."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.merge import get_row_key, merge_files, merge_streams
from mapfold.catalog.rows import ResultEncoding, get_schema
from mapfold.catalog.version import Version, VersionFile
from mapfold.common.errors import BadCall
from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.common.resources import ResourceBudget
from mapfold.sql.database import open_database

NET_ROWS_SQL = SQL_DIRECTORY / "shared" / "net_rows.sql"
NET_DISTINCT_ROWS_SQL = SQL_DIRECTORY / "shared" / "net_distinct_rows.sql"
WEIGHT_COLUMN = "mapfold_weight"
OLD_WEIGHT, NEW_WEIGHT = -1, 1
KEY_RANGE_SIZE = 32 << 20


class DiffSpec(NamedTuple):
    table: str
    encoding: ResultEncoding | None
    identity_columns: Sequence[str]
    is_distinct: bool
    skips_common_files: bool


def diff_versions(old: Version | None, new: Version, spec: DiffSpec) -> Iterator[pa.Table]:
    """Without `old`, every row is added."""
    table, schema, key = spec.table, get_schema(new, spec.table), new.get_key(spec.table)[:1]
    old_files, new_files = [], new.list_files(table)
    if old:
        old_schema = get_schema(old, table)
        if old.manifest.job != new.manifest.job or (old_schema.names, old_schema.types) != (schema.names, schema.types):
            raise BadCall(
                f"{old.label} ({_describe_schema(old, table)}) and {new.label} ({_describe_schema(new, table)}) differ "
                "in job or schema, so their rows cannot be compared."
            )
        old_files, key = old.list_files(table), key if old.get_key(table)[:1] == key else []
    if spec.skips_common_files:
        old_files, new_files = _drop_common_files(old_files, new_files)
    sides = ((old_files, OLD_WEIGHT), (new_files, NEW_WEIGHT))
    streams = [filter(len, _append_weights(merge_files(files, key), weight)) for files, weight in sides if files]
    schema_batches = _append_weights([schema.empty_table()], OLD_WEIGHT)
    return _compute_changes(chain(schema_batches, merge_streams(streams, key)), key, spec)


def _describe_schema(version: Version, table: str) -> str:
    return f"{version.manifest.job}: {', '.join(f'{field.name} {field.type}' for field in get_schema(version, table))}"


def _drop_common_files(old: list[VersionFile], new: list[VersionFile]) -> tuple[list[VersionFile], list[VersionFile]]:
    """Drop the files that both versions have, such as those of shared segments. Their rows cancel out."""
    old_counts, new_counts = (Counter(file.entry.checksum for file in files) for files in (old, new))

    def keep_surplus(files: list[VersionFile], surplus: Counter[str]) -> list[VersionFile]:
        files_by_checksum = {file.entry.checksum: file for file in files}
        return [files_by_checksum[checksum] for checksum in surplus.elements()]

    return keep_surplus(old, old_counts - new_counts), keep_surplus(new, new_counts - old_counts)


def _compute_changes(batches: Iterator[pa.Table], key: Sequence[str], spec: DiffSpec) -> Iterator[pa.Table]:
    """Compare one key range at a time, so that DuckDB spills only for a huge key."""
    budget = ResourceBudget.resolve()
    with open_database(budget.database_memory, budget.workers) as database:
        for _, key_range in groupby(_assign_key_ranges(batches, key), itemgetter(0)):
            rows: Iterator[pa.Table] = (batch for _, batch in key_range)
            if encoding := spec.encoding:  # equal encoded rows cancel out, so only the others are decoded
                database.register_stream("weighted", rows)
                rows = _decode_rows(database.select(NET_ROWS_SQL), encoding)
            first_batch = next(rows)
            database.register_stream("weighted", chain([first_batch], rows))
            structs = {"identity": spec.identity_columns, "content": first_batch.column_names[:-1]}
            database.register_struct_view(
                "net_rows", NET_DISTINCT_ROWS_SQL if spec.is_distinct else NET_ROWS_SQL, WEIGHT_COLUMN, **structs
            )
            yield from database.stream(SQL_DIRECTORY / "shared" / "changes.sql")


def _append_weights(batches: Iterable[pa.Table], weight: int) -> Iterator[pa.Table]:
    """The schema is rebuilt, since two versions may differ in which columns are nullable."""
    for batch in batches:
        yield pa.table(
            [*batch.columns, np.full(len(batch), weight, np.int8)], names=[*batch.column_names, WEIGHT_COLUMN]
        )


def _assign_key_ranges(batches: Iterator[pa.Table], key: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
    """Yield each batch with the index of its key range. No key is in two ranges."""
    range_index = range_size = 0
    for batch in batches:
        range_size += batch.nbytes
        if range_size > KEY_RANGE_SIZE:
            get_key = partial(get_row_key, batch, key)
            if (boundary := bisect_right(range(len(batch)), get_key(0), key=get_key)) < len(batch):
                yield range_index, batch[:boundary]
                range_index, range_size, batch = range_index + 1, 0, batch[boundary:]
        yield range_index, batch


def _decode_rows(encoded_rows: pa.Table, encoding: ResultEncoding) -> Iterator[pa.Table]:
    for weight in (OLD_WEIGHT, NEW_WEIGHT):
        rows = encoded_rows.filter(pc.field(WEIGHT_COLUMN) == weight).drop_columns(WEIGHT_COLUMN)
        yield from _append_weights(encoding.decode(rows), weight)
