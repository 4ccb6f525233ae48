"""Dictionary-encodes strings, so that a map task processes integers and does expensive work once per distinct string.

The hash table has two 64-bit words per slot. A string of up to 11 bytes is stored inline, so its lookup reads one
cache line. For a longer string the slot stores the hash, and a lookup compares with the copy in the heap.

    head: the first 8 bytes, or the hash
    tail: the tag (3 more bytes and the length, or LONG_TAG) in the low 32 bits, and the id + 1 in the high 32 bits
"""

from typing import Any

import numpy as np

from mapfold.kernels.hashing import P1, P2
from mapfold.kernels.jit import (
    PADDING,
    Array,
    allocate_padded,
    compile_inline,
    compile_kernel,
    load_word,
    prefetch_item,
    to_signed,
)
from mapfold.kernels.spans import Spans, copy_forward

U64 = np.uint64
MAX_INLINE_LENGTH = 11
LONG_TAG = U64(0xFF << 24)
TAG_MASK = U64(0xFFFFFFFF)
LOW_BYTE_MASKS = np.array([(1 << 8 * byte_count) - 1 for byte_count in range(9)], np.uint64)
BATCH_SIZE = 256


class Interner:
    """Assigns ids to at most `string_count` strings of `total_size` bytes, in order of first occurrence."""

    def __init__(self, string_count: int, total_size: int) -> None:
        # Untouched pages use no memory.
        self._heap, self._offsets = allocate_padded(total_size), np.zeros(string_count + 1, np.uint32)
        self._table = np.zeros(2 * max(4 * BATCH_SIZE, min(1 << 19, 1 << (string_count // 2).bit_length())), U64)
        self._distinct_count = 0

    def assign_ids(self, strings: Spans, ids: Array) -> None:
        next_index = 0
        while True:
            state = self._table, self._heap, self._offsets, self._distinct_count
            next_index, self._distinct_count = _assign_ids(
                strings.data, strings.starts, strings.ends, next_index, *state, ids
            )
            if next_index == len(strings):
                return
            old_table, self._table = self._table, np.zeros(2 * len(self._table), U64)
            _rebuild_table(old_table, self._table)

    def get_strings(self) -> Spans:
        """Return the distinct strings, which the ids index."""
        offsets = self._offsets[: self._distinct_count + 1]
        return Spans(self._heap[: offsets[-1] + PADDING], offsets[:-1], offsets[1:])


def intern_strings(strings: Spans) -> tuple[Array, Spans]:
    """Return each string's id, and the distinct strings."""
    interner, ids = Interner(len(strings), len(strings.data)), np.empty(len(strings), np.uint32)
    interner.assign_ids(strings, ids)
    return ids, interner.get_strings()


@compile_inline
def _compute_initial_slot(head: Any, tag: Any, table: Array) -> int:
    mixed = (head ^ head >> U64(29) ^ tag * P2) * P1
    return int((mixed >> U64(32)) * U64(len(table)) >> U64(32) & ~U64(1))


@compile_inline
def _hash_long_string(data: Array, start: int, length: int) -> Any:
    """Hash a string of 8 bytes or more. Loads may overlap, so that all lengths up to 32 take the same branches."""
    state, last_offset = U64(length), length - 8
    for offset in (0, min(8, last_offset), min(16, last_offset), last_offset):
        state = (state ^ state >> U64(32) ^ load_word(data, start + offset)) * P2
    for offset in range(24, last_offset, 8):
        state = (state ^ state >> U64(32) ^ load_word(data, start + offset)) * P2
    return state


@compile_inline
def _is_equal(data: Array, start: int, length: int, heap: Array, heap_start: int, heap_end: int) -> bool:
    """Compare the string at `start` with `heap[heap_start:heap_end]`, using the same loads as `_hash_long_string`."""
    if length != heap_end - heap_start:
        return False
    differences, last_offset = U64(0), length - 8
    for offset in (0, min(8, last_offset), min(16, last_offset), last_offset):
        differences |= load_word(data, start + offset) ^ load_word(heap, heap_start + offset)
    for offset in range(24, last_offset, 8):
        differences |= load_word(data, start + offset) ^ load_word(heap, heap_start + offset)
    return bool(differences == 0)


@compile_kernel
def _assign_ids(
    data: Array,
    starts: Array,
    ends: Array,
    next_index: int,
    table: Array,
    heap: Array,
    offsets: Array,
    distinct_count: int,
    ids: Array,
) -> tuple[int, int]:
    """Assign ids until `table` is half full. Each batch is hashed first, so that its slots are prefetched."""
    heads, tags, slots = np.empty(BATCH_SIZE, U64), np.empty(BATCH_SIZE, U64), np.empty(BATCH_SIZE, U64)
    while next_index < len(starts) and 4 * (distinct_count + BATCH_SIZE) <= len(table):
        batch_size, long_count = min(BATCH_SIZE, len(starts) - next_index), 0
        for batch_index in range(batch_size):
            start = to_signed(starts[U64(next_index + batch_index)])
            length = to_signed(ends[U64(next_index + batch_index)]) - start
            if length <= MAX_INLINE_LENGTH:
                head = load_word(data, start) & LOW_BYTE_MASKS[U64(min(length, 8))]
                tag = load_word(data, start + 8) & LOW_BYTE_MASKS[U64(max(length - 8, 0))] | U64(length << 24)
            else:
                head, tag, long_count = _hash_long_string(data, start, length), LONG_TAG, long_count + 1
            heads[batch_index], tags[batch_index] = head, tag
            slots[batch_index] = _compute_initial_slot(head, tag, table)
            prefetch_item(table, slots[batch_index])
        # With many long strings, also prefetch the heap copies that they will be compared with.
        for batch_index in range(batch_size if 4 * long_count > batch_size else 0):
            prefetch_item(heap, offsets[U64(max(to_signed(table[slots[batch_index] + U64(1)] >> U64(32)) - 1, 0))])
        for batch_index in range(batch_size):
            head, tag, slot = heads[batch_index], tags[batch_index], slots[batch_index]
            index = U64(next_index + batch_index)
            while True:
                tail = table[slot + U64(1)]
                string_id = to_signed(tail >> U64(32)) - 1
                start, length = to_signed(starts[index]), to_signed(ends[index] - starts[index])
                if string_id < 0:
                    string_id, distinct_count = distinct_count, distinct_count + 1
                    table[slot], table[slot + U64(1)] = head, tag | U64(distinct_count << 32)
                    copy_forward(data, start, length, heap, to_signed(offsets[string_id]))
                    offsets[distinct_count] = offsets[string_id] + length
                    break
                if (table[slot] == head) & (tail & TAG_MASK == tag) and (
                    tag != LONG_TAG
                    or _is_equal(
                        data, start, length, heap, to_signed(offsets[string_id]), to_signed(offsets[string_id + 1])
                    )
                ):
                    break
                slot = (slot + U64(2)) & U64(len(table) - 1)
            ids[index] = string_id
        next_index += batch_size
    return next_index, distinct_count


@compile_kernel
def _rebuild_table(old_table: Array, table: Array) -> None:
    for old_slot in range(0, len(old_table), 2):
        if old_table[old_slot + 1]:
            slot = to_signed(_compute_initial_slot(old_table[old_slot], old_table[old_slot + 1] & TAG_MASK, table))
            while table[slot + 1]:
                slot = (slot + 2) & (len(table) - 1)
            table[slot], table[slot + 1] = old_table[old_slot], old_table[old_slot + 1]
