"""Strings as byte ranges of one buffer, so that splitting text into lines, fields or tokens copies nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mapfold.kernels.jit import (
    PADDING,
    Array,
    allocate_padded,
    compile_inline,
    compile_kernel,
    count_bits,
    count_trailing_zeros,
    find_bytes,
    load_word,
    store_word,
    to_signed,
)

TAB, LF, CR, SPACE = b"\t\n\r "


@dataclass(frozen=True)
class Spans:
    data: Array
    """UTF-8, with padding."""
    starts: Array
    ends: Array

    @classmethod
    def from_arrow(cls, strings: pa.Array) -> Spans:
        _, offset_buffer, data_buffer = strings.buffers()
        offsets = np.frombuffer(offset_buffer, np.uint32)[strings.offset :][: len(strings) + 1]
        data = allocate_padded(int(offsets[-1] - offsets[0]))
        data[:-PADDING] = np.frombuffer(data_buffer, np.uint8)[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
        return cls(data, offsets[:-1], offsets[1:])

    @classmethod
    def from_lines(cls, data: Array) -> Spans:
        """Return the lines of the padded buffer `data`. Each must end with LF, CRLF or CR."""
        starts, ends = (np.empty(len(data), np.uint32) for _ in range(2))  # untouched pages use no memory
        line_count = _find_lines(data, starts, ends)
        return cls(data, starts[:line_count], ends[:line_count])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, selector: Array | slice) -> Spans:
        return Spans(self.data, self.starts[selector], self.ends[selector])

    @property
    def lengths(self) -> Array:
        lengths: Array = self.ends - self.starts
        return lengths

    def to_arrow(self) -> pa.StringArray:
        offsets = compute_offsets(self.lengths, np.uint32)
        data = allocate_padded(int(offsets[-1]))
        _gather_strings(self.data, self.starts, offsets, data)
        return pa.StringArray.from_buffers(len(self), pa.py_buffer(offsets), pa.py_buffer(data))

    def compact(self) -> Spans:
        """Return the spans with contiguous arrays, so that a strided slice does not recompile each kernel."""
        return Spans(self.data, np.ascontiguousarray(self.starts), np.ascontiguousarray(self.ends))

    def strip(self) -> Spans:
        """Return the spans without leading and trailing spaces and tabs."""
        starts, ends = self.starts.copy(), self.ends.copy()
        _strip_strings(self.data, starts, ends)
        return Spans(self.data, starts, ends)

    def get_initials(self) -> Array:
        """Return each string's first byte that is not a space or a tab, or 0 if it has none."""
        initials = np.empty(len(self), np.uint8)
        _find_initials(self.data, self.starts, self.ends, initials)
        return initials

    def find(self, byte: int) -> Array:
        """Return the offset in `data` of each string's first `byte`, or the string's end if it has none."""
        match_offsets = np.empty_like(self.starts)
        _find_first_byte(self.data, self.starts, self.ends, byte, match_offsets)
        return match_offsets

    def replace(self, indices: Array, strings: pa.Array) -> Spans:
        """Return a copy in which the strings selected by `indices` are replaced by `strings`."""
        replacements = Spans.from_arrow(strings)
        starts, ends = self.starts.copy(), self.ends.copy()
        starts[indices] = replacements.starts + len(self.data)
        ends[indices] = replacements.ends + len(self.data)
        return Spans(np.concatenate([self.data, replacements.data]), starts, ends)


def sort_unique(values: Array) -> Array:
    """Return the distinct `values` in ascending order. Sorting is many times faster than `np.unique`'s hashing."""
    sorted_values = np.sort(values, axis=None)
    return np.compress(np.append(True, sorted_values[1:] != sorted_values[:-1])[: len(sorted_values)], sorted_values)


def compute_offsets(sizes: Array, dtype: type = np.int64) -> Array:
    """Return the n + 1 offsets of n consecutive items with these `sizes`."""
    offsets: Array = np.zeros(len(sizes) + 1, dtype)
    np.cumsum(sizes, dtype=dtype, out=offsets[1:])
    return offsets


@compile_inline
def copy_forward(source: Array, start: int, length: int, target: Array, offset: int) -> None:
    """Copy `length` bytes in 16-byte chunks, which overwrites up to 15 more bytes of `target`."""
    for chunk_start in range(0, length, 16):
        store_word(target, offset + chunk_start, load_word(source, start + chunk_start))
        store_word(target, offset + chunk_start + 8, load_word(source, start + chunk_start + 8))


@compile_inline
def append_bit_indices(bits: Any, base: int, indices: Array, count: int) -> int:
    """Append `base` plus the index of each set bit to `indices[:count]`. Return the new count."""
    while bits:
        indices[np.uint64(count)], count = base + count_trailing_zeros(bits), count + 1
        bits &= bits - np.uint64(1)
    return count


@compile_kernel
def count_lines(text: Array) -> int:
    """Return the number of line breaks in `text`."""
    count, vectorized_end = 0, max(len(text) - 1, 0) // 64 * 64
    for base in range(0, vectorized_end, 64):
        count += count_bits(find_bytes(text, base, LF) | find_bytes(text, base, CR) & ~find_bytes(text, base + 1, LF))
    for offset in range(vectorized_end, len(text) - 1):
        count += (text[offset] == LF) | ((text[offset] == CR) & (text[offset + 1] != LF))
    return count + (len(text) > 0 and (text[-1] == LF or text[-1] == CR))


@compile_kernel
def _find_lines(data: Array, starts: Array, ends: Array) -> int:
    line_count = starts[0] = 0
    for base in range(0, len(data) - PADDING, 64):
        line_breaks = find_bytes(data, base, LF) | find_bytes(data, base, CR)
        while line_breaks:
            offset = base + count_trailing_zeros(line_breaks)
            line_breaks &= line_breaks - np.uint64(1)
            if offset >= starts[line_count]:  # false for the LF of a CRLF
                ends[line_count] = offset
                line_count += 1
                starts[line_count] = offset + 1 + (data[offset] == CR and data[offset + 1] == LF)
    return line_count


@compile_kernel
def _gather_strings(data: Array, starts: Array, offsets: Array, target: Array) -> None:
    for index in range(len(starts)):
        length = to_signed(offsets[index + 1] - offsets[index])
        copy_forward(data, to_signed(starts[index]), length, target, to_signed(offsets[index]))


@compile_kernel
def _strip_strings(data: Array, starts: Array, ends: Array) -> None:
    for index in range(len(starts)):
        while starts[index] < ends[index] and (data[starts[index]] == SPACE or data[starts[index]] == TAB):
            starts[index] += 1
        while starts[index] < ends[index] and (data[ends[index] - 1] == SPACE or data[ends[index] - 1] == TAB):
            ends[index] -= 1


@compile_kernel
def _find_initials(data: Array, starts: Array, ends: Array, initials: Array) -> None:
    for index in range(len(starts)):
        offset = starts[index]
        while offset < ends[index] and (data[offset] == SPACE or data[offset] == TAB):
            offset += np.uint32(1)
        initials[index] = data[offset] * (offset < ends[index])


@compile_kernel
def _find_first_byte(data: Array, starts: Array, ends: Array, byte: int, match_offsets: Array) -> None:
    for index in range(len(starts)):
        match_offsets[index] = ends[index]
        for base in range(to_signed(starts[index]), to_signed(ends[index]), 64):
            matches = find_bytes(data, base, byte)
            if matches:
                match_offsets[index] = min(base + count_trailing_zeros(matches), ends[index])
                break
