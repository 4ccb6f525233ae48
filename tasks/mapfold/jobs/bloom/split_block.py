"""Parquet's split-block filter. A key's hash selects a block of eight 32-bit lanes, and one bit in each lane."""

import math
from bisect import bisect_left

import numpy as np

from mapfold.kernels.jit import Array, compile_kernel
from mapfold.shuffle.bitmaps import REGION_SHIFT

U64 = np.uint64
BLOCK_BITS = 256
BLOCKS_PER_REGION = (1 << REGION_SHIFT) // BLOCK_BITS
SALTS = np.array(
    [0x47B6137B, 0x44974D91, 0x8824AD5B, 0xA2B7289D, 0x705495C7, 0x2DF1424B, 0x9EFC4947, 0x5C6BFB31], np.uint32
)


def assign_blocks(hashes: Array, bit_count: int) -> tuple[Array, Array]:
    """Return each key's region, and its item: `block_index_in_region << 32 | low 32 bits of the hash`."""
    regions, items = np.empty_like(hashes), np.empty_like(hashes)
    _assign_blocks(hashes, bit_count // BLOCK_BITS, regions, items)
    return regions, items


def compute_bit_offsets(items: Array) -> Array:
    """Return the offsets, within its region, of the 8 bits that each item sets."""
    offsets = np.empty(8 * len(items), np.uint32)
    _compute_bit_offsets(items, offsets)
    return offsets


def compute_positions(hashes: Array, bit_count: int) -> Array:
    regions, items = assign_blocks(hashes, bit_count)
    positions: Array = compute_bit_offsets(items).reshape(-1, 8) | (regions << U64(REGION_SHIFT))[:, None]
    return positions


def sum_block_error_rates(words: Array, word_bits: Array) -> float:
    """Return the sum of the false-positive rates of the blocks in these bitmap rows."""
    block_starts = np.flatnonzero(np.diff(words // U64(4), prepend=~U64(0)))
    word_rates = np.bitwise_count(word_bits.view(np.uint32)).reshape(-1, 2).prod(axis=1, dtype=np.float64) / 32**2
    has_all_words = np.diff(block_starts, append=len(words)) == 4
    return float(np.multiply.reduceat(word_rates, block_starts)[has_all_words].sum())


def compute_block_count(key_count: int, error_rate: float) -> int:
    """Return a block count that meets `error_rate` with a margin of 10% and 5 standard deviations.

    The result is capped at 1.2 times the count that meets `error_rate` on average.
    """

    def find_min_block_count(max_rate: float, z_score: float) -> int:
        def is_sufficient(block_count: int) -> bool:
            mean, deviation = _estimate_block_rate(key_count / block_count)
            return mean + z_score * deviation / math.sqrt(block_count) <= max_rate

        return bisect_left(range(1 << 40), True, lo=key_count // 400 + 1, key=is_sufficient)

    return min(find_min_block_count(0.9 * error_rate, 5), int(1.2 * find_min_block_count(error_rate, 0)))


def _estimate_block_rate(keys_per_block: float) -> tuple[float, float]:
    """Return the mean and standard deviation of a block's false-positive rate. Its key count is Poisson-distributed."""
    key_counts = np.arange(1, 600)
    probabilities = np.exp(np.cumsum(np.log(keys_per_block / key_counts)) - keys_per_block)
    rates = (1 - (31 / 32) ** key_counts) ** 8
    mean = float(probabilities @ rates)
    return mean, math.sqrt(max(0, probabilities @ rates**2 - mean**2))


@compile_kernel
def _assign_blocks(hashes: Array, block_count: int, regions: Array, items: Array) -> None:
    for index in range(len(hashes)):
        block = (hashes[index] >> U64(32)) * U64(block_count) >> U64(32)
        regions[index] = block // U64(BLOCKS_PER_REGION)
        items[index] = block % U64(BLOCKS_PER_REGION) << U64(32) | hashes[index] & U64(0xFFFFFFFF)


@compile_kernel
def _compute_bit_offsets(items: Array, offsets: Array) -> None:
    for index in range(len(items)):
        block_start, low_hash = np.uint32(items[index] >> U64(32) << U64(8)), np.uint32(items[index])
        for lane in range(8):
            offsets[U64(8 * index + lane)] = block_start + 32 * lane + (np.uint32(low_hash * SALTS[lane]) >> 27)
