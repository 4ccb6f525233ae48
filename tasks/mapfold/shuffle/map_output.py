"""The Parquet files that map tasks write, partitioned by bucket into row groups."""

from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mapfold.kernels.jit import Array
from mapfold.spec.params import BUCKET_COUNT
from mapfold.storage import get_storage
from mapfold.storage.checked_file import DOWNLOAD_SIZE, CheckedFile
from mapfold.storage.parquet import open_parquet
from mapfold.storage.spool import Spool

BUCKET_RANGE_SIZE = 512 << 10
MAX_ROW_GROUP_SIZE = 2 << 20
PAGE_SIZE = 256 << 10
"""Pages and row groups are copied whole, which is fastest if they fit the CPU cache."""
FOOTER_READ_SIZE = 64 << 10


class RowGroupRange(NamedTuple):
    indices: list[int]
    row_offsets: Array
    """The offsets of these row groups within their file."""


def write_map_output(path: Path, table: pa.Table) -> None:
    """Write row groups for each range of buckets, so that a partition reads its own rows and few others.

    The file is neither compressed nor encoded, because it is read once, most likely from the page cache.
    """
    range_offsets = [0, len(table)]
    if "bucket" in table.column_names:
        buckets = table["bucket"].to_numpy()
        if np.any(buckets[1:] < buckets[:-1]):
            order = np.argsort(buckets, kind="stable")
            table, buckets = table.take(order), buckets[order]
        range_count = min(BUCKET_COUNT, 1 << (table.nbytes // BUCKET_RANGE_SIZE).bit_length())
        range_starts = np.arange(0, BUCKET_COUNT + 1, BUCKET_COUNT // range_count, dtype=buckets.dtype)
        range_offsets = np.searchsorted(buckets, range_starts).tolist()
    options = {
        "compression": "none",
        "use_dictionary": False,
        "write_statistics": ["bucket"],
        "store_schema": False,
        "write_batch_size": _estimate_row_count(PAGE_SIZE, table),  # Arrow ends a page only between such batches
    }
    with (
        get_storage(path).open_arrow_file(path, "wb") as file,
        pq.ParquetWriter(file, table.schema, **options) as writer,
    ):
        for start, end in pairwise(range_offsets):
            if len(rows := table[start:end]):
                writer.write_table(rows, row_group_size=_estimate_row_count(MAX_ROW_GROUP_SIZE, rows))


def find_row_groups(file: CheckedFile, buckets: range) -> RowGroupRange:
    """Return the row groups of `file` that may contain `buckets`."""
    min_buckets, max_buckets, row_counts = _read_bucket_index(file)
    start, stop = max_buckets.searchsorted(buckets.start), min_buckets.searchsorted(buckets.stop)
    return RowGroupRange(list(range(start, stop)), np.append(0, np.cumsum(row_counts))[start : stop + 1])


def download_buckets(file: CheckedFile, buckets: range, spool: Spool) -> None:
    """Download the footer, and the row groups that may contain `buckets`. A table without buckets is left."""
    file.download_range(0 if file.size <= DOWNLOAD_SIZE else file.size - FOOTER_READ_SIZE, file.size, spool)
    with open_parquet(file) as parquet_file:
        if "bucket" in parquet_file.schema.names and (indices := find_row_groups(file, buckets).indices):
            offsets = [
                parquet_file.metadata.row_group(index).column(0).data_page_offset
                for index in range(parquet_file.num_row_groups)
            ]
            file.download_range(offsets[indices[0]], [*offsets, file.size][indices[-1] + 1], spool)


def _estimate_row_count(size: int, table: pa.Table) -> int:
    """Return how many rows of `table` take about `size` bytes."""
    return int(max(1, size * len(table) // max(table.nbytes, 1)))


@lru_cache(1 << 14)  # every partition needs it, and work files are immutable
def _read_bucket_index(checked_file: CheckedFile) -> Array:
    with open_parquet(checked_file) as file:
        column_index = file.schema.names.index("bucket")
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        entries = [(group.column(column_index).statistics, group.num_rows) for group in groups]
    index = [(statistics.min, statistics.max, row_count) for statistics, row_count in entries]
    return np.array(index, np.int64).reshape(-1, 3).T.copy()
