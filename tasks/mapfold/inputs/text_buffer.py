"""Accumulates the text of file ranges, and validates it as it becomes splits."""

import codecs
import io
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from mapfold.inputs import line_boundaries
from mapfold.inputs.rejects import BINARY_REASON, describe_decode_error
from mapfold.inputs.split_data import SplitData, SplitRange
from mapfold.kernels.jit import PADDING, Array, allocate_padded
from mapfold.kernels.spans import LF, compute_offsets, count_lines

type ErrorHandler = Callable[[SplitRange, int, str], None]
"""Takes a range that is not valid text, the line of the error and the reason."""


class TextBuffer:
    """A file that needs several splits shares none of them, so that it can be dropped if it proves invalid."""

    def __init__(self, capacity: int, encoding: str, handle_error: ErrorHandler) -> None:
        self._capacity, self._encoding, self._handle_error = capacity, encoding, handle_error
        self._data, self._size = allocate_padded(capacity), 0
        self._ranges: list[SplitRange] = []
        self._offsets = [0]
        self.next_line = 0
        """The line after the last range that was read with `counts_lines`."""

    def read_range(self, content: io.RawIOBase, split_range: SplitRange, counts_lines: bool) -> Iterator[SplitData]:
        """Append `content`, and yield the splits that this completes."""
        is_at_start, spans_splits = split_range.position == 0, False
        while True:
            is_finished = self._fill(content)
            if is_at_start and self._remove_bom():
                split_range = split_range._replace(position=len(codecs.BOM_UTF8))
            is_at_start = is_at_start and self._size - self._offsets[-1] < len(codecs.BOM_UTF8)
            if is_finished:
                break
            if self._ranges:
                yield from self.flush()
                continue
            pending = self._data[: self._size]
            if boundary := line_boundaries.find_last_record_start(pending, split_range.file.layout):
                line_count, spans_splits = count_lines(pending[:boundary]), True
                self._ranges.append(split_range._replace(is_file_end=False))
                self._offsets.append(boundary)
                if not (splits := list(self.flush())):
                    self._size = 0
                    return
                yield from splits
                split_range = split_range._replace(
                    position=split_range.position + boundary, first_line=split_range.first_line + line_count
                )
            elif not self._grow(split_range):
                return
        content_data = self._data[self._offsets[-1] : self._size]
        self.next_line = split_range.first_line + (count_lines(content_data) if counts_lines else 0)
        if len(content_data) and content_data[-1] != LF:
            self._data[self._size] = LF  # `_fill` leaves space for it
            self._size += 1
        self._ranges.append(split_range)
        self._offsets.append(self._size)
        if spans_splits:
            yield from self.flush()

    def flush(self) -> Iterator[SplitData]:
        """Yield the complete and valid ranges as one split, if there are any, and keep the incomplete remainder."""
        data, ranges, offsets = self._data, self._ranges, self._offsets
        remainder = data[offsets[-1] : self._size]
        self._data = allocate_padded(max(self._capacity, 2 * len(remainder)))
        self._data[: len(remainder)], self._size = remainder, len(remainder)
        self._ranges, self._offsets = [], [0]
        data = data[: offsets[-1] + PADDING]
        if not _is_valid_text(data[:-PADDING]):
            data, ranges, offsets = self._drop_invalid_ranges(data, ranges, offsets)
        if ranges:
            data[-PADDING:] = 0
            split = SplitData(ranges, np.array(offsets, np.uint32), offsets[-1])
            split.data = data
            _check_line_sizes(split)
            yield split

    def _fill(self, content: io.RawIOBase) -> bool:
        """Read until the buffer is full. Return True if `content` ended first."""
        view = self._data.data[:-PADDING]
        while self._size < len(view):
            if not (byte_count := content.readinto(view[self._size :])):
                return True
            self._size += byte_count
        return False

    def _remove_bom(self) -> bool:
        start, bom_size = self._offsets[-1], len(codecs.BOM_UTF8)
        if has_bom := self._size - start >= bom_size and bytes(self._data[start : start + bom_size]) == codecs.BOM_UTF8:
            self._data[start : self._size - bom_size] = self._data[start + bom_size : self._size]
            self._size -= bom_size
        return has_bom

    def _grow(self, split_range: SplitRange) -> bool:
        """Make space for a record that fills the buffer. Return False if the range is binary instead."""
        pending = self._data[: self._size]
        if not pending.all():
            self._report_error(split_range, pending)
            self._size = 0
            return False
        max_size = line_boundaries.MAX_LINE_SIZE + line_boundaries.PROBE_SIZE
        if self._size >= max_size:
            location = f"{split_range.file.name}:{split_range.get_absolute_line(split_range.first_line)}"
            raise line_boundaries.build_long_line_error(location, split_range.file.layout)
        self._data = allocate_padded(min(2 * self._size + PADDING, max_size))
        self._data[: self._size] = pending
        return True

    def _drop_invalid_ranges(
        self, data: Array, ranges: list[SplitRange], offsets: list[int]
    ) -> tuple[Array, list[SplitRange], list[int]]:
        valid_ranges, contents = [], []
        for index, split_range in enumerate(ranges):
            if _is_valid_text(content := data[offsets[index] : offsets[index + 1]]):
                valid_ranges.append(split_range)
                contents.append(content)
            else:
                self._report_error(split_range, content)
        sizes = np.array(list(map(len, contents)), np.int64)
        return np.concatenate([*contents, data[-PADDING:]]), valid_ranges, compute_offsets(sizes).tolist()

    def _report_error(self, split_range: SplitRange, content: Array) -> None:
        """Report the first NUL byte or decoding error of `content`."""
        offset, reason = len(content) if content.all() else int(content.argmin()), BINARY_REASON
        try:
            str(content[:offset].data, "utf-8")  # slower than Arrow, but it gives the offset
        except UnicodeDecodeError as error:
            offset, reason = error.start, describe_decode_error(self._encoding)
        self._handle_error(split_range, split_range.first_line + count_lines(content[:offset]), reason)


def _is_valid_text(content: Array) -> bool:
    if content.view(np.int8).min(initial=1) > 0:  # ASCII without NUL
        return True
    offsets = pa.py_buffer(np.array([0, len(content)], np.int32))
    try:
        pa.StringArray.from_buffers(1, offsets, pa.py_buffer(content)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return bool(content.min())


def _check_line_sizes(split: SplitData) -> None:
    if split.size > line_boundaries.MAX_LINE_SIZE:
        for offset in split.lines.starts[split.lines.lengths > line_boundaries.MAX_LINE_SIZE]:
            raise line_boundaries.build_long_line_error(split.format_location(offset), split.layout)
