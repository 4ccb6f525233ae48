"""Map output as a DuckDB view.

A statement that names them also gets the columns `record_id`, and `file_base_id`: the record id of the file's row 0.
"""

from collections.abc import Iterator, Sequence, Set
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from mapfold.common.urls import is_url
from mapfold.shuffle.map_output import find_row_groups
from mapfold.shuffle.record_id import make_record_id
from mapfold.sql.database import Database
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import open_parquet

BATCH_ROW_COUNT = 1 << 17


def register_map_output(
    database: Database, name: str, files: Sequence[CheckedFile], identifiers: Set[str], buckets: range | None = None
) -> None:
    database.register_relation(name, scan_map_output(database, files, identifiers, buckets))


def scan_map_output(
    database: Database, files: Sequence[CheckedFile], identifiers: Set[str], buckets: range | None
) -> duckdb.DuckDBPyRelation:
    """Scan the rows of `buckets`, by default all, for a statement that names `identifiers`."""
    if buckets is None and not is_url(files[0].path):
        file_index = duckdb.ColumnExpression("file_index").cast(duckdb.sqltypes.BIGINT)
        id_columns = _compute_id_columns(file_index, duckdb.ColumnExpression("file_row_number"), identifiers)
        aliases = (expression.alias(column) for column, expression in id_columns.items())
        relation = database.scan_files(files).select(duckdb.StarExpression(), *aliases)
    else:  # Arrow is faster than DuckDB at finding a few row groups among many
        relation = database.scan_stream(lambda: _iter_tables(files, identifiers, buckets))
    if buckets is not None and "bucket" in relation.columns:
        bounds = map(duckdb.ConstantExpression, (buckets[0], buckets[-1]))
        relation = relation.filter(duckdb.ColumnExpression("bucket").between(*bounds))
    return relation


def _compute_id_columns(file_index: Any, row_index: Any, identifiers: Set[str]) -> dict[str, Any]:
    row_indices = {"record_id": row_index, "file_base_id": row_index * 0}
    return {name: make_record_id(file_index, index) for name, index in row_indices.items() if name in identifiers}


def _iter_tables(files: Sequence[CheckedFile], identifiers: Set[str], buckets: range | None) -> Iterator[pa.Table]:
    def append_ids(rows: pa.Table, file_index: int, row_offset: int) -> pa.Table:
        row_indices = np.arange(row_offset, row_offset + len(rows))
        for name, ids in _compute_id_columns(file_index, row_indices, identifiers).items():
            rows = rows.append_column(name, [ids])
        return rows

    with open_parquet(files[0]) as file:
        # Binary columns are the bulk of the map output, and most statements do not read them.
        columns = [field.name for field in file.schema_arrow if field.type != pa.binary() or field.name in identifiers]
        yield append_ids(file.read_row_groups([], columns), 0, 0)  # gives the schema
    for file_index, checked_file in enumerate(files):
        group_indices, row_offset = None, 0
        if buckets is not None and "bucket" in columns:
            group_indices, (row_offset, *_) = find_row_groups(checked_file, buckets)
        if group_indices != []:
            with open_parquet(checked_file) as file:
                for batch in file.iter_batches(BATCH_ROW_COUNT, group_indices, columns, use_threads=False):
                    yield append_ids(pa.Table.from_batches([batch]), file_index, row_offset)
                    row_offset += len(batch)
