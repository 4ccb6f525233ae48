"""Groups a split's items by key into the rows of a packed table."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from mapfold.common.errors import BadCall
from mapfold.kernels.hashing import hash_strings
from mapfold.kernels.jit import Array, compile_kernel, copy_bytes, prefetch_item, to_signed
from mapfold.kernels.spans import Spans, compute_offsets
from mapfold.shuffle.packed_table import build_packed_table, to_binary_array
from mapfold.spec.params import BUCKET_COUNT

MAX_ITEMS_PER_ROW = 1 << 16
"""A hot key takes several rows, so that the reduce can stream it."""

MAX_ITEM_COUNT = (1 << 32) - 1
PREFETCH_DISTANCE = 16

type ItemScatter = Callable[[Array], Array]
"""Computes the items into their final order: takes each key's first index, and returns the filled array."""


def compute_buckets(keys: Spans) -> Array:
    return (hash_strings(keys) % np.uint64(BUCKET_COUNT)).astype(np.uint16)


def pack_groups(
    keys: pa.Array,
    buckets: Array,
    key_indices: Array,
    items: Array | Spans | ItemScatter,
    constants: Mapping[str, int] = {},
) -> pa.Table:
    """Return a packed table in bucket order. Item `i` belongs to `keys[key_indices[i]]`, and items keep their order.

    Each of `constants` becomes a uint8 column.
    """
    if len(key_indices) > MAX_ITEM_COUNT:
        raise BadCall(
            f"A split has {len(key_indices):,} items, and the limit is {MAX_ITEM_COUNT:,}. Decrease `split_size`."
        )
    counts = np.zeros(len(keys), np.uint32)
    _count_items(key_indices, counts)
    key_order = np.argsort(buckets, kind="stable")
    key_offsets = compute_offsets(counts[key_order], np.uint32)
    cursors = np.empty_like(counts)
    cursors[key_order] = key_offsets[:-1]
    row_keys, item_offsets = _plan_rows(key_order, key_offsets)
    if isinstance(items, Spans):
        item_lengths, data = _scatter_strings(key_indices, items, cursors)
        byte_offsets = compute_offsets(item_lengths, np.uint32)[item_offsets]
    else:
        item_lengths, data = None, items(cursors) if callable(items) else _scatter_array(key_indices, items, cursors)
        byte_offsets = item_offsets.astype(np.int64) * data.itemsize
    return build_packed_table(
        buckets=buckets[row_keys],
        keys=keys.take(row_keys),
        counts=np.diff(item_offsets),
        values=to_binary_array(data, byte_offsets),
        sizes=np.diff(byte_offsets).astype(np.uint32),
        extra_columns={name: np.full(len(row_keys), value, np.uint8) for name, value in constants.items()},
        item_lengths=item_lengths,
    )


def _scatter_array(key_indices: Array, items: Array, cursors: Array) -> Array:
    target = np.empty_like(items)
    _scatter_items(key_indices, items, cursors, target)
    return target


def _scatter_strings(key_indices: Array, strings: Spans, cursors: Array) -> tuple[Array, Array]:
    """Read sequentially and write randomly, because a CPU does not stall on a write."""
    lengths = _scatter_array(key_indices, strings.lengths, cursors.copy())
    offsets = compute_offsets(lengths, np.uint32)
    target = np.empty(offsets[-1], np.uint8)
    _scatter_bytes(key_indices, strings.data, strings.starts, strings.ends, offsets[cursors], target)
    return lengths, target


@compile_kernel
def _count_items(key_indices: Array, counts: Array) -> None:
    for key_index in key_indices:
        counts[key_index] += 1


@compile_kernel
def _plan_rows(key_order: Array, key_offsets: Array) -> tuple[Array, Array]:
    """Return each row's key index, and the rows' item offsets. A key without items gets no row."""
    max_row_count = len(key_order) + key_offsets[-1] // MAX_ITEMS_PER_ROW
    row_keys, item_offsets = np.empty(max_row_count, np.int64), np.empty(max_row_count + 1, np.uint32)
    row_count = 0
    for rank in range(len(key_order)):
        for offset in range(to_signed(key_offsets[rank]), to_signed(key_offsets[rank + 1]), MAX_ITEMS_PER_ROW):
            row_keys[row_count], item_offsets[row_count] = key_order[rank], offset
            row_count += 1
    item_offsets[row_count] = key_offsets[-1]
    return row_keys[:row_count], item_offsets[: row_count + 1]


@compile_kernel
def _scatter_items(key_indices: Array, items: Array, cursors: Array, target: Array) -> None:
    for index in range(len(items)):
        prefetch_item(target, cursors[key_indices[min(index + PREFETCH_DISTANCE, len(items) - 1)]])
        target[cursors[key_indices[index]]] = items[index]
        cursors[key_indices[index]] += 1


@compile_kernel
def _scatter_bytes(key_indices: Array, data: Array, starts: Array, ends: Array, cursors: Array, target: Array) -> None:
    for index in range(len(starts)):
        upcoming_key = key_indices[min(index + PREFETCH_DISTANCE, len(starts) - 1)]
        prefetch_item(target, min(cursors[upcoming_key], len(target) - 1))
        key_index, length = key_indices[index], ends[index] - starts[index]
        copy_bytes(data, starts[index], target, cursors[key_index], length)
        cursors[key_index] += length
