"""The packed table, which most jobs shuffle.

DuckDB is too slow with a row per item. So the map packs a split's items of one key into one row, the shuffle groups and
sorts the record ids of those rows, and the reduce fetches their values in that order.

| Column    | Content                                                          |
|-----------|------------------------------------------------------------------|
| `bucket`  | the bucket of the key                                            |
| `key`     | the key                                                          |
| `count`   | the number of items                                              |
| `size`    | the size of `value` in bytes                                     |
| `value`   | the concatenated items                                           |
| `lengths` | if the items are strings, the size of each as a uint32           |
| any other | integers that the job's reduce needs to interpret the items      |
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from mapfold.kernels.jit import Array
from mapfold.kernels.spans import compute_offsets

PACKED_TABLE = "packed"
"""The table's name in the map output and in `group_by_key.sql`."""

BYTES_PER_PACKED_ROW = 256
"""The memory that the shuffle and the reduce need for each row of a partition."""

LENGTH_SIZE = 4
MAX_CHUNK_SIZE = (1 << 31) - 2


def to_binary_array(data: Array, offsets: Array) -> pa.ChunkedArray:
    """Wrap `data` without a copy, in chunks that are small enough for Arrow's 32-bit offsets."""
    buffer, chunks, start = pa.py_buffer(data), [], 0
    while start < len(offsets) - 1:
        stop = int(offsets.searchsorted(min(int(offsets[start]) + MAX_CHUNK_SIZE, int(offsets[-1])), side="right")) - 1
        stop = max(stop, start + 1)
        chunk_offsets = pa.py_buffer((offsets[start : stop + 1] - offsets[start]).astype(np.int32))
        chunks.append(
            pa.Array.from_buffers(pa.binary(), stop - start, [None, chunk_offsets, buffer[int(offsets[start]) :]])
        )
        start = stop
    return pa.chunked_array(chunks, pa.binary())


def build_packed_table(
    buckets: Array,
    keys: pa.Array | Array,
    counts: Array,
    values: pa.Array | pa.ChunkedArray,
    sizes: Array,
    extra_columns: Mapping[str, Array],
    item_lengths: Array | None = None,
) -> pa.Table:
    columns = {"bucket": buckets, "key": keys, "count": counts, "size": sizes, "value": values}
    if item_lengths is not None:
        columns["lengths"] = to_binary_array(item_lengths, compute_offsets(counts) * LENGTH_SIZE)
    return pa.table({**columns, **extra_columns})


def unpack_strings(packed: pa.Table) -> tuple[pa.Array, Array]:
    """Return the string items of a table that `pack_groups` has built, and the row index of each."""
    values, lengths = (packed[name].combine_chunks() for name in ("value", "lengths"))
    counts = packed["count"].to_numpy()
    offsets = compute_offsets(np.frombuffer(lengths.buffers()[2], np.uint32, int(counts.sum())), np.uint32)
    return to_binary_array(values.buffers()[2], offsets).combine_chunks(), np.repeat(
        np.arange(len(packed), dtype=np.int32), counts
    )
