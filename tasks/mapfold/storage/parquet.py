"""Parquet files on any storage back end."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mapfold.storage.checked_file import CheckedFile


@contextmanager
def open_parquet(file: CheckedFile, **options: Any) -> Iterator[pq.ParquetFile]:
    with file.open_arrow_file() as arrow_file:
        yield pq.ParquetFile(arrow_file, pre_buffer=False, **options)


def read_table(file: CheckedFile, columns: list[str] | None = None) -> pa.Table:
    with open_parquet(file) as parquet_file:
        return parquet_file.read(columns, use_threads=False)


def iter_batches(file: CheckedFile, row_count: int, columns: list[str] | None = None) -> Iterator[pa.Table]:
    with open_parquet(file, buffer_size=1 << 20) as parquet_file:
        for batch in parquet_file.iter_batches(row_count, columns=columns, use_threads=False):
            yield pa.Table.from_batches([batch])


def write_batches(path: Path, batches: Iterable[pa.Table], **options: Any) -> int:
    """Write a local work file, and return its row count. The first of `batches` is required and gives the schema."""
    batches, row_count = iter(batches), 0
    first_batch = next(batches)
    with pa.OSFile(os.fsencode(path), "wb") as file, pq.ParquetWriter(file, first_batch.schema, **options) as writer:
        for batch in filter(len, chain([first_batch], batches)):
            writer.write_table(batch)
            row_count += len(batch)
    return row_count
