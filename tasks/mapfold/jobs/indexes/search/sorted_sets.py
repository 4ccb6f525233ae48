"""Kernels on ascending arrays of distinct integers."""

import numpy as np

from mapfold.kernels.jit import Array, compile_inline, compile_kernel, to_signed

U64 = np.uint64
SCAN_LENGTH = 16
LANE_COUNT = 4
"""Each seek depends on the one before, so several independent sequences are interleaved."""


@compile_inline
def seek_value(values: Array, index: int, end: int, target: int) -> int:
    """Return the first index in `index:end` whose value is at least `target`, or `end`."""
    if index + SCAN_LENGTH <= end and values[U64(index + SCAN_LENGTH - 1)] >= target:
        smaller_count = 0
        for offset in range(SCAN_LENGTH):  # a vector comparison, without a branch to mispredict
            smaller_count += values[U64(index + offset)] < target
        return index + smaller_count
    step = 4 * SCAN_LENGTH
    while index + step < end and values[U64(index + step)] < target:
        index, step = index + step, 2 * step
    remaining = min(step, end - index)
    while remaining > 1:
        half = remaining >> 1
        index, remaining = index + half * (values[U64(index + half - 1)] < target), remaining - half
    return index + to_signed(index < end and values[U64(index)] < target)


@compile_kernel
def find_members(candidates: Array, values: Array, shift: int) -> Array:
    """Return a mask of the `candidates` that are in `values` once `shift` is added."""
    is_member, cursors = np.empty(len(candidates), np.bool_), np.zeros(LANE_COUNT, np.int64)
    lane_length = len(candidates) // LANE_COUNT + 1
    for lane_index in range(lane_length):
        for lane in range(LANE_COUNT):
            index = U64(lane * lane_length + lane_index)
            if index < len(candidates):
                target = candidates[index] + shift
                cursors[lane] = cursor = seek_value(values, cursors[lane], len(values), target)
                is_member[index] = cursor < len(values) and values[U64(cursor)] == target
    return is_member


@compile_kernel
def compress_values(values: Array, mask: Array) -> Array:
    """As `values[mask]`, whose branches are slow on an irregular mask."""
    selected, count = np.empty_like(values), 0
    for index in range(len(values)):
        selected[U64(count)] = values[index]
        count += mask[index]
    return selected[:count]
