"""Divides the input files into segments: those that the base version has and can share, and those to build."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

MAX_SINGLE_SEGMENT_SIZE = 1 << 30
MIN_SEGMENT_SIZE = 256 << 20
TARGET_SEGMENT_COUNT = 12

MERGE_SEGMENT_COUNT = 4
MERGE_GROWTH_FACTOR = 3
"""A merge makes every segment in it at least this many times larger, so a byte is rewritten only a few times."""


class SegmentRange(NamedTuple):
    start: int
    stop: int
    """The range of file indices."""
    base_index: int | None = None
    """The index of the base version's segment, if that is shared."""


def choose_segment_size(input_size: int) -> int:
    """Each segment repeats its keys, so a small input, which is quick to rebuild anyway, has only one."""
    if input_size <= MAX_SINGLE_SEGMENT_SIZE:
        return MAX_SINGLE_SEGMENT_SIZE
    return max(MIN_SEGMENT_SIZE, input_size // TARGET_SEGMENT_COUNT)


def plan_segments(file_sizes: Sequence[int], shareable: Mapping[int, range], max_size: int) -> list[SegmentRange]:
    """Cover the files with segments. `shareable` has the file range of each base segment that is unchanged."""
    offsets = list(accumulate(file_sizes, initial=0))
    segments: list[SegmentRange] = []
    next_index = 0
    for base_index, file_range in sorted(shareable.items(), key=lambda item: item[1].start):
        segments += _divide_range(offsets, next_index, file_range.start, max_size)
        segments.append(SegmentRange(file_range.start, file_range.stop, base_index))
        next_index = file_range.stop
    segments += _divide_range(offsets, next_index, len(file_sizes), max_size)
    while window := _find_merge(segments, offsets, max_size):
        segments[window] = [SegmentRange(segments[window][0].start, segments[window][-1].stop)]
    return segments


def _divide_range(offsets: Sequence[int], start: int, stop: int, max_size: int) -> Iterator[SegmentRange]:
    """Yield segments of about equal size, each at most `max_size` unless it is one file."""
    while start < stop:
        remaining_size = offsets[stop] - offsets[start]
        target_size = remaining_size / max(1, -(-remaining_size // max_size))
        end = start + 1
        while (
            end < stop
            and offsets[end] - offsets[start] <= target_size
            and offsets[end + 1] - offsets[start] <= max_size
        ):
            end += 1
        yield SegmentRange(start, end)
        start = end


def _find_merge(segments: Sequence[SegmentRange], offsets: Sequence[int], max_size: int) -> slice | None:
    """Return the first window of adjacent segments that is worth merging, as Lucene's `LogMergePolicy` does."""
    for first in range(len(segments)):
        total_size = largest_size = 0
        for last in range(first, len(segments)):
            size = offsets[segments[last].stop] - offsets[segments[last].start]
            total_size, largest_size = total_size + size, max(largest_size, size)
            if total_size > max_size:
                break
            if last - first + 1 >= MERGE_SEGMENT_COUNT and total_size >= MERGE_GROWTH_FACTOR * largest_size:
                return slice(first, last + 1)
    return None
