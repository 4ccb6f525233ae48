"""XXH64 with seed 0. Its values are stable across processes and releases, so they may be stored."""

from typing import Any

import numpy as np

from mapfold.kernels.jit import Array, compile_inline, compile_kernel, load_word, to_signed
from mapfold.kernels.spans import Spans

U64 = np.uint64
P1, P2, P3 = U64(0x9E3779B185EBCA87), U64(0xC2B2AE3D27D4EB4F), U64(0x165667B19E3779F9)
P4, P5 = U64(0x85EBCA77C2B2AE63), U64(0x27D4EB2F165667C5)


def hash_strings(strings: Spans) -> Array:
    hashes = np.empty(len(strings), np.uint64)
    _hash_strings(strings.data, strings.starts, strings.ends, hashes)
    return hashes


@compile_inline
def _rotate_left(word: Any, bit_count: int) -> Any:
    return word << U64(bit_count) | word >> U64(64 - bit_count)


@compile_inline
def _accumulate_lane(lane: Any, word: Any) -> Any:
    return _rotate_left(lane + word * P2, 31) * P1


@compile_inline
def compute_xxh64(data: Array, offset: int, end: int) -> Any:
    length, state = end - offset, P5
    if length >= 32:
        a, b, c, d = P1 + P2, P2, U64(0), U64(0) - P1
        while offset + 32 <= end:
            a, b = _accumulate_lane(a, load_word(data, offset)), _accumulate_lane(b, load_word(data, offset + 8))
            c, d = _accumulate_lane(c, load_word(data, offset + 16)), _accumulate_lane(d, load_word(data, offset + 24))
            offset += 32
        state = _rotate_left(a, 1) + _rotate_left(b, 7) + _rotate_left(c, 12) + _rotate_left(d, 18)
        for lane in (a, b, c, d):
            state = (state ^ _accumulate_lane(U64(0), lane)) * P1 + P4
    state += U64(length)
    while offset + 8 <= end:
        state = _rotate_left(state ^ _accumulate_lane(U64(0), load_word(data, offset)), 27) * P1 + P4
        offset += 8
    # The last 0 to 7 bytes are mixed in without branches, because their count is unpredictable.
    tail, tail_length = load_word(data, offset), end - offset
    mixed = _rotate_left(state ^ (tail & U64(0xFFFFFFFF)) * P1, 23) * P2 + P3
    state, tail = (mixed, tail >> U64(32)) if tail_length >= 4 else (state, tail)
    for byte_index in range(3):
        mixed = _rotate_left(state ^ (tail >> U64(8 * byte_index) & U64(0xFF)) * P5, 11) * P1
        state = mixed if byte_index < tail_length % 4 else state
    state = (state ^ state >> U64(33)) * P2
    state = (state ^ state >> U64(29)) * P3
    return state ^ state >> U64(32)


@compile_kernel
def _hash_strings(data: Array, starts: Array, ends: Array, hashes: Array) -> None:
    for index in range(len(starts)):
        hashes[index] = compute_xxh64(data, to_signed(starts[index]), to_signed(ends[index]))
