"""Finds the records whose key an earlier record has: the prescan lists them, and the map looks them up."""

from typing import Any

import numpy as np
import pyarrow as pa

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.context import Context
from mapfold.engine.prescan_result import PrescanResult
from mapfold.inputs.records import Records
from mapfold.kernels.jit import Array
from mapfold.storage.parquet import read_table

SIDE_TABLE = "duplicates"
EMPTY_POSITIONS = pa.schema({"key": pa.int64(), "file": pa.string(), "position": pa.int64()}).empty_table()


def get_position_columns(records: Records) -> dict[str, Any]:
    """Return the columns that the view `scanned` needs beside `key` for `store_duplicates`."""
    range_indices, positions = records.split.get_positions(records.offsets)
    files = pa.DictionaryArray.from_arrays(range_indices.astype(np.int32), pa.array(records.split.file_names))
    return {"file": files, "position": positions.astype(np.int64)}


def store_duplicates(prescan: PrescanResult, distinct_count: int | None = None) -> None:
    """`distinct_count` is the number of distinct keys, if that is known, which may spare the search."""
    if distinct_count == prescan.row_count:
        duplicates = pa.schema({"file": pa.string(), "positions": pa.list_(pa.int64())}).empty_table()
    else:
        duplicates = prescan.select(SQL_DIRECTORY / "shared" / "duplicate_records.sql", EMPTY_POSITIONS)
    prescan.store_side_table(SIDE_TABLE, duplicates)


def find_duplicates(records: Records, context: Context[Any]) -> Array:
    """Return a mask of the `records` that `store_duplicates` has listed."""
    is_duplicate, positions_by_file = np.zeros(len(records), np.bool_), context.get_shared(_load_duplicates)
    if len(records) and not positions_by_file.keys().isdisjoint(records.split.file_names):
        range_indices, positions = records.split.get_positions(records.offsets)
        for range_index, file_name in enumerate(records.split.file_names):
            start, end = np.searchsorted(range_indices, [range_index, range_index + 1])
            is_duplicate[start:end] = np.isin(positions[start:end], positions_by_file.get(file_name, []))
    return is_duplicate


def _load_duplicates(context: Context[Any]) -> dict[str, Array]:
    table = read_table(context.side_tables[SIDE_TABLE])
    return {name.as_py(): positions.values.to_numpy() for name, positions in zip(*table.columns, strict=True)}
