"""Splits text into records and fields, at whitespace and commas or as CSV."""

from dataclasses import dataclass

import numpy as np

from mapfold.kernels.jit import (
    PADDING,
    Array,
    compile_inline,
    compile_kernel,
    count_trailing_zeros,
    find_bytes,
    to_signed,
)
from mapfold.kernels.spans import CR, LF, SPACE, TAB, Spans, append_bit_indices

U64 = np.uint64
QUOTE, COMMA = b'",'
NO_ERROR, TEXT_AFTER_QUOTE, UNCLOSED_QUOTE = range(3)


@dataclass(frozen=True)
class RecordFields:
    spans: Spans
    field_offsets: Array
    """The offsets of each record's fields in `spans`."""
    record_offsets: Array
    """The byte offset of each record."""

    def __len__(self) -> int:
        return len(self.record_offsets)

    @property
    def field_counts(self) -> Array:
        return np.diff(self.field_offsets)

    def filter(self, mask: Array) -> RecordFields:
        if mask.all():
            return self
        field_offsets = np.concatenate([[0], np.cumsum(self.field_counts[mask])])
        return RecordFields(self.spans[np.repeat(mask, self.field_counts)], field_offsets, self.record_offsets[mask])


def split_words(data: Array) -> Spans:
    """Return the tokens between spaces, tabs, commas and line breaks."""
    capacity = len(data) // 2
    starts, ends = np.empty(capacity, np.uint32), np.empty(capacity, np.uint32)
    word_count = _find_words(data, starts, ends)
    return Spans(data, starts[:word_count], ends[:word_count])


def split_on_whitespace(data: Array) -> RecordFields:
    """Return the words of each line. Text in double quotes is one field, without its quotes."""
    words = split_words(data)
    words = words[: _merge_quoted_words(data, words.starts, words.ends)]
    field_offsets = np.empty(len(words) + 1, np.int64)
    line_count = _find_line_offsets(data, words.starts, words.ends, field_offsets)
    field_offsets = field_offsets[: line_count + 1]
    return RecordFields(words, field_offsets, words.starts[field_offsets[:-1]])


def split_csv(
    data: Array, limits: Array, delimiter: str, quotes: bool = True, keeps_empty_rows: bool = False
) -> tuple[RecordFields, Array]:
    """Return the records and their error codes. A row of empty fields is dropped unless `keeps_empty_rows`.

    No field crosses an offset in `limits`, each of which must follow an LF. Doubled quotes are unescaped in a copy of
    `data`. If `delimiter` is empty, each record has one field.
    """
    capacity = len(data) - PADDING + 1
    starts, ends, record_offsets = (np.empty(capacity, np.uint32) for _ in range(3))
    field_offsets, error_codes, data = np.zeros(capacity, np.int64), np.zeros(capacity, np.uint8), data.copy()
    delimiter_byte = ord(delimiter or "\n")
    record_count = _split_csv(
        data, limits, delimiter_byte, quotes, keeps_empty_rows, starts, ends, field_offsets, record_offsets, error_codes
    )
    field_count = field_offsets[record_count]
    spans = Spans(data, starts[:field_count], ends[:field_count])
    records = RecordFields(spans, field_offsets[: record_count + 1], record_offsets[:record_count])
    return records, error_codes[:record_count]


@compile_kernel
def _find_words(data: Array, starts: Array, ends: Array) -> int:
    start_count = end_count = 0
    size, carry = len(data) - PADDING, U64(0)
    for base in range(0, size + 1, 64):
        separators = find_bytes(data, base, LF) | find_bytes(data, base, CR) | find_bytes(data, base, COMMA)
        in_word = ~(separators | find_bytes(data, base, SPACE) | find_bytes(data, base, TAB))
        if size - base < 64:
            in_word &= (U64(1) << U64(size - base)) - U64(1)
        after_word, carry = in_word << U64(1) | carry, in_word >> U64(63)
        start_bits, end_bits = in_word & ~after_word, after_word & ~in_word
        start_count = append_bit_indices(start_bits, base, starts, start_count)
        end_count = append_bit_indices(end_bits, base, ends, end_count)
    return start_count


@compile_kernel
def _merge_quoted_words(data: Array, starts: Array, ends: Array) -> int:
    """Merge in place the words from an opening quote to the next quote, if that ends a word. Return the count."""
    index = count = 0
    while index < len(starts):
        start, end = starts[index], ends[index]
        if data[start] == QUOTE:
            closing_quote, last_index = _find_field_end(data, to_signed(start) + 1, QUOTE), index
            while last_index + 1 < len(starts) and ends[last_index] <= closing_quote:
                last_index += 1
            if data[closing_quote] == QUOTE and ends[last_index] == closing_quote + 1:
                start, end, index = start + np.uint32(1), np.uint32(closing_quote), last_index
        starts[count], ends[count], index, count = start, end, index + 1, count + 1
    return count


@compile_kernel
def _find_line_offsets(data: Array, starts: Array, ends: Array, field_offsets: Array) -> int:
    line_count, offset = 0, 0
    for word_index in range(len(starts)):
        starts_line = word_index == 0
        while offset < starts[word_index]:
            starts_line |= (data[U64(offset)] == LF) | (data[U64(offset)] == CR)
            offset += 1
        field_offsets[U64(line_count)], offset = word_index, to_signed(ends[word_index])
        line_count += starts_line
    field_offsets[line_count] = len(starts)
    return line_count


@compile_inline
def _find_field_end(data: Array, offset: int, delimiter: int) -> int:
    while True:
        matches = find_bytes(data, offset, delimiter) | find_bytes(data, offset, LF) | find_bytes(data, offset, CR)
        if matches:
            return offset + int(count_trailing_zeros(matches))
        offset += 64


@compile_inline
def _unquote_field(data: Array, offset: int, limit: int) -> tuple[int, int, bool]:
    """Unescape the quoted field at `offset` in place. Return its end, its closing quote's offset and `is_multiline`."""
    end, is_multiline = offset, False
    while offset < limit and (data[U64(offset)] != QUOTE or data[U64(offset + 1)] == QUOTE):
        is_multiline |= (data[U64(offset)] == LF) | (data[U64(offset)] == CR)
        data[U64(end)] = data[U64(offset)]
        end, offset = end + 1, offset + 1 + (data[U64(offset)] == QUOTE)
    return end, offset, is_multiline


@compile_inline
def _skip_spaces(data: Array, offset: int, delimiter: int) -> int:
    while data[U64(offset)] == SPACE and delimiter != SPACE:
        offset += 1
    return offset


@compile_kernel
def _split_csv(
    data: Array,
    limits: Array,
    delimiter: int,
    quotes: bool,
    keeps_empty_rows: bool,
    starts: Array,
    ends: Array,
    field_offsets: Array,
    record_offsets: Array,
    error_codes: Array,
) -> int:
    offset = record_count = 0
    for limit in limits.astype(np.int64):
        while offset < limit:
            field_index, record_offsets[record_count] = field_offsets[record_count], offset
            error_code, has_content, has_next_field = NO_ERROR, False, True
            while has_next_field:
                content_start = _skip_spaces(data, offset, delimiter)
                if quotes and data[U64(content_start)] == QUOTE:
                    start = content_start + 1
                    end, closing_quote, is_multiline = _unquote_field(data, start, limit)
                    expected_end = _skip_spaces(data, closing_quote + 1, delimiter) if closing_quote < limit else limit
                    offset = _find_field_end(data, expected_end, delimiter) if closing_quote < limit else limit - 1
                    if offset != expected_end:
                        error_code = max(error_code, UNCLOSED_QUOTE if is_multiline else TEXT_AFTER_QUOTE)
                    has_content |= end > start or error_code != NO_ERROR or keeps_empty_rows
                    has_next_field = closing_quote < limit
                else:
                    start, end = offset, _find_field_end(data, content_start, delimiter)
                    offset, has_content = end, has_content | (end > content_start)
                starts[U64(field_index)], ends[U64(field_index)], field_index = start, end, field_index + 1
                has_next_field = has_next_field and data[U64(offset)] == delimiter and delimiter != LF
                offset += 1
            if has_content or (keeps_empty_rows and field_index > field_offsets[record_count] + 1):
                error_codes[record_count], field_offsets[record_count + 1] = error_code, field_index
                record_count += 1
    return record_count
