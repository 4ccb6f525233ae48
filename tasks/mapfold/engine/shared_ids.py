"""Finds the segments that have an id in common, and must therefore be built as one."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.common.resources import ResourceBudget
from mapfold.sql.database import open_database
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import iter_batches, open_parquet

BATCH_ROW_COUNT = 1 << 17


def find_linked_segments(
    segments: Sequence[tuple[Sequence[CheckedFile], bool]], column: str, budget: ResourceBudget, run_directory: Path
) -> list[tuple[int, int]]:
    """Return disjoint windows `(first, last)` in order. Each segment is its files with ids, and whether it is new."""
    new_files = [file for files, is_new in segments if is_new for file in files]
    if not new_files:
        return []
    with open_parquet(new_files[0]) as parquet_file:
        schema = pa.schema({"id": parquet_file.schema_arrow.field(column).type, "segment_index": pa.int32()})

    def iter_ids(of_new_segments: bool) -> Iterator[pa.Table]:
        yield schema.empty_table()
        for index, (files, is_new) in enumerate(segments):
            for file in files if is_new == of_new_segments else ():
                for batch in iter_batches(file, BATCH_ROW_COUNT, [column]):
                    yield pa.table([batch[column], np.full(len(batch), index, np.int32)], schema=schema)

    with open_database(budget.database_memory, budget.workers, run_directory) as database:
        database.register_restartable_stream("new_ids", lambda: iter_ids(of_new_segments=True))
        database.register_restartable_stream("stored_ids", lambda: iter_ids(of_new_segments=False))
        links = database.select(SQL_DIRECTORY / "shared" / "linked_segments.sql")
    windows: list[tuple[int, int]] = []
    for first, last in zip(*(values.to_pylist() for values in links.columns), strict=True):
        if windows and first <= windows[-1][1]:
            first, last = windows[-1][0], max(windows.pop()[1], last)
        windows.append((first, last))
    return windows
