"""The classic filter: a key's MD5 (RFC 1321) seeds `java.util.Random`, which generates its bit positions."""

from typing import Any

import numpy as np

from mapfold.kernels.jit import Array, compile_inline, compile_kernel, load_word, to_signed
from mapfold.kernels.spans import Spans

U64, U32 = np.uint64, np.uint32
SINES = (np.abs(np.sin(np.arange(1, 65))) * 2**32).astype(U32)
SHIFTS = np.repeat([[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]], 4, axis=0).ravel().astype(U32)
WORD_ORDER = np.concatenate([(start + step * np.arange(16)) % 16 for start, step in ((0, 1), (1, 5), (5, 3), (0, 7))])
INITIAL_STATE = np.array([0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476], U32)
MULTIPLIER, MASK_48 = U64(0x5DEECE66D), U64(2**48 - 1)
LANE_COUNT = 128
"""The number of keys hashed in parallel with SIMD instructions."""


def compute_positions(keys: Spans, bit_count: int, hash_count: int) -> Array:
    seeds, positions = np.empty(len(keys), U64), np.empty((len(keys), hash_count), U64)
    block_counts = (keys.lengths + 8) // 64 + 1
    order = np.argsort(block_counts.clip(max=255).astype(np.uint8), kind="stable")
    _compute_md5_seeds(keys.data, keys.starts, keys.ends, block_counts, order, seeds)
    _generate_positions(seeds, bit_count, positions)
    return positions


@compile_inline
def _load_message_word(data: Array, start: int, length: int, offset: int) -> Any:
    """Return 8 bytes at `offset` of the padded message: the key, 0x80, zeros, and the key's bit length as 8 bytes."""
    if offset + 8 <= length:
        return load_word(data, start + offset)
    if offset <= length:
        end_bit = U64(1) << U64(8 * (length - offset))
        return load_word(data, start + offset) & end_bit - U64(1) | end_bit << U64(7)
    return U64(8 * length) if offset % 64 == 56 else U64(0)


@compile_inline
def _apply_md5_step(step: int, a: Array, b: Array, c: Array, d: Array, words: Array) -> None:
    sine, shift, round_index = SINES[step], SHIFTS[step], step // 16
    for lane in range(len(a)):
        x, y, z = b[lane], c[lane], d[lane]
        if round_index < 2:
            mixed = z ^ x & (y ^ z) if round_index == 0 else y ^ z & (x ^ y)
        else:
            mixed = x ^ y ^ z if round_index == 2 else y ^ (x | ~z)
        total = U32(a[lane] + mixed + sine + words[lane])
        a[lane] = x + (U32(total << shift) | U32(total >> U32(32 - shift)))


@compile_kernel
def _compute_md5_seeds(
    data: Array, starts: Array, ends: Array, block_counts: Array, order: Array, seeds: Array
) -> None:
    """Fill `seeds` with the first 6 bytes of each key's digest. `order` groups the keys by block count."""
    words = np.zeros((16, LANE_COUNT), U32)
    state, registers = np.empty((4, LANE_COUNT), U32), np.empty((4, LANE_COUNT), U32)
    for batch_start in range(0, len(order), LANE_COUNT):
        key_indices = order[batch_start : batch_start + LANE_COUNT]
        for register in range(4):
            state[register] = INITIAL_STATE[register]
        for block in range(block_counts[key_indices].max()):
            for lane, key_index in enumerate(key_indices):
                for pair in range(8):
                    length = to_signed(ends[key_index] - starts[key_index])
                    word = _load_message_word(data, to_signed(starts[key_index]), length, 64 * block + 8 * pair)
                    words[2 * pair, lane], words[2 * pair + 1, lane] = word, word >> U64(32)
            registers[:] = state
            for step in range(64):
                a, b = registers[-step % 4], registers[(1 - step) % 4]
                c, d = registers[(2 - step) % 4], registers[(3 - step) % 4]
                _apply_md5_step(step, a, b, c, d, words[WORD_ORDER[step]])
            state += registers
            for lane, key_index in enumerate(key_indices):
                if block == block_counts[key_index] - 1:
                    seeds[key_index] = (U64(state[0, lane]) | U64(state[1, lane]) << U64(32)) & MASK_48


@compile_kernel
def _generate_positions(seeds: Array, bit_count: int, positions: Array) -> None:
    """Fill `positions` with the results of `java.util.Random.nextInt(bit_count)`, as specified in its Javadoc."""
    for key_index in range(len(seeds)):
        state, position_count = seeds[key_index] ^ MULTIPLIER, 0
        while position_count < positions.shape[1]:
            state = (state * MULTIPLIER + U64(11)) & MASK_48
            random_value = to_signed(state >> U64(17))
            position = (
                to_signed(U32(random_value) % U32(bit_count))
                if bit_count & bit_count - 1
                else bit_count * random_value >> 31
            )
            positions[key_index, position_count] = position
            position_count += bit_count & bit_count - 1 == 0 or random_value - position + bit_count <= 2**31
