"""Streams of Arrow tables as DuckDB input."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa


def to_batch_reader(tables: Iterable[pa.Table]) -> pa.RecordBatchReader:
    """Return a reader for one scan. The first of `tables` is required and gives the schema."""
    tables = iter(tables)
    first_table = next(tables)
    batches = (batch for table in chain([first_table], tables) for batch in table.to_batches())
    return pa.RecordBatchReader.from_batches(first_table.schema, batches)


@dataclass(frozen=True)
class RestartableStream:
    """Calls `iter_tables` for each scan."""

    iter_tables: Callable[[], Iterable[pa.Table]]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return to_batch_reader(self.iter_tables()).__arrow_c_stream__(requested_schema)
