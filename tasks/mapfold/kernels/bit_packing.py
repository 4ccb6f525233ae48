"""Packs non-negative integers below 2^56. Each block is a byte with a bit width, and its values at that width."""

import numpy as np

from mapfold.kernels.jit import Array, compile_inline, load_word, store_word, to_signed

U64 = np.uint64
BLOCK_LENGTH = 128


@compile_inline
def pack_values(values: Array, data: Array, offset: int) -> int:
    """Write `values` at `data[offset]`, and return the end offset. `data` must be padded."""
    for block_start in range(0, len(values), BLOCK_LENGTH):
        block, combined_bits, width = values[block_start : block_start + BLOCK_LENGTH], U64(0), U64(0)
        for index in range(len(block)):
            combined_bits |= U64(block[index])
        while combined_bits >> width:
            width += U64(1)
        pending, pending_count = width, U64(8)
        store_word(data, offset, pending)
        for index in range(len(block) if width else 0):
            offset += to_signed(pending_count >> U64(3))
            pending, pending_count = pending >> (pending_count & ~U64(7)), pending_count & U64(7)
            pending, pending_count = pending | U64(block[index]) << pending_count, pending_count + width
            store_word(data, offset, pending)
        offset += to_signed(pending_count + U64(7) >> U64(3))
    return offset


@compile_inline
def unpack_values(data: Array, offset: int, values: Array) -> int:
    """Fill `values` from `data[offset]`, and return the end offset. `data` must be padded."""
    for block_start in range(0, len(values), BLOCK_LENGTH):
        block, width = values[block_start : block_start + BLOCK_LENGTH], to_signed(data[offset])
        mask = (U64(1) << U64(width)) - U64(1)
        for index in range(len(block)):
            block[index] = load_word(data, offset + 1 + (index * width >> 3)) >> U64(index * width & 7) & mask
        offset += 1 + (len(block) * width + 7 >> 3)
    return offset
