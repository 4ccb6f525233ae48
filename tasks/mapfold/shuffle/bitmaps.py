"""Builds a bitmap through the shuffle, for the bitset and the Bloom filter.

It is stored as `(word, bits)`, with a row for each nonzero 64-bit word; bit `b` of word `w` has the position 64w + b.
The shuffle groups positions by *region*: a range of the bitmap that fits the L1 cache.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from mapfold.kernels.hashing import P1
from mapfold.kernels.jit import Array, compile_inline, compile_kernel, count_trailing_zeros
from mapfold.shuffle.packed_reader import PackedBatch
from mapfold.shuffle.packed_writer import pack_groups
from mapfold.spec.params import BUCKET_COUNT
from mapfold.spec.table import Table

U64 = np.uint64

REGION_SHIFT = 18
WORDS_PER_REGION = 1 << REGION_SHIFT - 6
BITMAP_TABLE = Table(
    pa.schema({"word": pa.uint64(), "bits": pa.uint64()}),
    ["word"],
    incompressible_columns=["bits"],
    key_alignment=WORDS_PER_REGION,
)
BATCH_ITEM_COUNT = 1 << 19


def pack_positions(positions: Array) -> pa.Table:
    bit_offsets = positions.astype(np.uint32)
    bit_offsets &= (1 << REGION_SHIFT) - 1
    return pack_by_region(positions >> U64(REGION_SHIFT), bit_offsets)


def pack_by_region(regions: Array, items: Array) -> pa.Table:
    min_region, max_region = (regions.min(), regions.max()) if len(regions) else (U64(0), U64(0))
    if max_region - min_region <= len(regions):  # a dense range needs no sort
        keys, key_indices = np.arange(min_region, max_region + U64(1), dtype=np.uint64), regions.astype(np.uint32)
        key_indices -= min_region.astype(np.uint32)
    else:
        keys, inverse = np.unique(regions, return_inverse=True)
        key_indices = inverse.astype(np.uint32)
    buckets = (keys * P1 >> U64(32)) * U64(BUCKET_COUNT) >> U64(32)
    return pack_groups(pa.array(keys), buckets.astype(np.uint16), key_indices, items)


def reduce_bitmap(
    batches: Iterable[PackedBatch],
    get_bit_offsets: Callable[[PackedBatch], Array] = lambda batch: batch.get_items(np.uint32),
) -> Iterator[tuple[str, pa.Table]]:
    """Yield the rows of `result`. `get_bit_offsets` returns the same number of in-region offsets for each item."""
    region_words, dirty_flags = np.zeros(WORDS_PER_REGION, U64), np.zeros(WORDS_PER_REGION // 64, U64)
    current_region = np.zeros(1, U64)

    def set_bits(regions: Array, counts: Array, bit_offsets: Array) -> pa.Table:
        words, bits = np.empty((2, min(len(bit_offsets), len(regions) * WORDS_PER_REGION) + WORDS_PER_REGION), U64)
        row_count = _set_bits(regions, counts, bit_offsets, region_words, dirty_flags, current_region, words, bits)
        return pa.table({"word": words[:row_count], "bits": bits[:row_count]})

    for batch in batches:
        bit_offsets = get_bit_offsets(batch)
        counts = batch.counts * np.uint32(len(bit_offsets) // batch.item_count)
        yield "result", set_bits(batch.keys.to_numpy()[batch.key_indices], counts, bit_offsets)
    yield "result", set_bits(~current_region, np.zeros(1, np.uint32), np.zeros(0, np.uint32))  # flushes the last region


@compile_inline
def _flush_region(region: int, region_words: Array, dirty_flags: Array, words: Array, bits: Array, row: int) -> int:
    for flag_index in range(len(dirty_flags)):
        flags, dirty_flags[flag_index] = dirty_flags[flag_index], 0
        while flags:
            word_index = U64(64 * flag_index + count_trailing_zeros(flags))
            words[U64(row)] = U64(region) * U64(WORDS_PER_REGION) + word_index
            bits[U64(row)], region_words[word_index] = region_words[word_index], 0
            flags, row = flags & flags - U64(1), row + 1
    return row


@compile_kernel
def _set_bits(
    regions: Array,
    counts: Array,
    bit_offsets: Array,
    region_words: Array,
    dirty_flags: Array,
    current_region: Array,
    words: Array,
    bits: Array,
) -> int:
    """Accumulate `current_region[0]` in `region_words`, and flush it to `words` and `bits` when the region changes."""
    start = row_count = 0
    for index in range(len(regions)):
        if regions[index] != current_region[0]:
            row_count = _flush_region(current_region[0], region_words, dirty_flags, words, bits, row_count)
            current_region[0] = regions[index]
        for offset in bit_offsets[start : start + counts[index]]:
            region_words[offset >> 6] |= U64(1) << U64(offset & 63)
            dirty_flags[offset >> 12] |= U64(1) << U64(offset >> 6 & 63)
        start += counts[index]
    return row_count
