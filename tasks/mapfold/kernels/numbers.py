"""Strict number parsers: invalid text is reported, never rounded or coerced."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.kernels.jit import Array, compile_inline, compile_kernel, load_word, to_signed
from mapfold.kernels.spans import Spans

U64 = np.uint64
ASCII_ZEROS = U64(0x3030303030303030)
MAX_HIGH_DIGITS, MAX_LOW_DIGITS = map(U64, divmod(2**64 - 1, 10**16))
FLOAT_PATTERN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"


def parse_unsigned(texts: Spans) -> tuple[Array, Array]:
    """Return each text's value, and a mask of the texts that are not integers from 0 to 2^64-1."""
    values, is_invalid = np.empty(len(texts), np.uint64), np.empty(len(texts), np.bool_)
    _parse_unsigned(texts.data, texts.starts, texts.ends, values, is_invalid)
    return values, is_invalid


def parse_floats(texts: Spans, decimal_comma: bool) -> tuple[Array, Array]:
    """Return each text's value, and a mask of the invalid texts. An empty text is valid; both kinds yield NaN."""
    offsets, data = texts.to_arrow().buffers()[1:]
    if decimal_comma:
        characters = np.frombuffer(data, np.uint8)
        characters[characters == ord(",")] = ord(".")

    def build_strings(is_valid: Array) -> pa.Array:
        validity_bitmap = pa.py_buffer(np.packbits(is_valid, bitorder="little"))
        return pa.StringArray.from_buffers(len(texts), offsets, data, validity_bitmap)

    is_nonempty = is_valid = texts.lengths > 0
    try:
        values = build_strings(is_nonempty).cast(pa.float64())
    except pa.ArrowInvalid:  # Arrow does not report which texts are invalid
        matches = pc.match_substring_regex(build_strings(is_nonempty), FLOAT_PATTERN)
        is_valid = matches.fill_null(False).to_numpy(zero_copy_only=False)
        values = build_strings(is_valid).cast(pa.float64())
    return values.to_numpy(zero_copy_only=False), is_nonempty & ~is_valid


@compile_inline
def _parse_digits(data: Array, offset: int, digit_count: int) -> tuple[Any, Any]:
    """Parse up to 8 digits with SWAR. Return the value, and error bits that are nonzero if a byte is not a digit."""
    word = (load_word(data, offset) ^ ASCII_ZEROS) << U64(32 - 4 * digit_count) << U64(32 - 4 * digit_count)
    error_bits = (word | word + U64(0x7676767676767676)) & U64(0x8080808080808080)
    word = (word * U64(10) + (word >> U64(8))) & U64(0x00FF00FF00FF00FF)
    word = (word * U64(100) + (word >> U64(16))) & U64(0x0000FFFF0000FFFF)
    return (word * U64(10_000) + (word >> U64(32))) & U64(0xFFFFFFFF), error_bits


@compile_kernel
def _parse_unsigned(data: Array, starts: Array, ends: Array, values: Array, is_invalid: Array) -> None:
    for index in range(len(starts)):
        start, end = to_signed(starts[index]), to_signed(ends[index])
        while end - start > 20 and data[start] == 48:  # leading zeros
            start += 1
        low_start, middle_start = max(start, end - 8), max(start, end - 16)
        low, low_error_bits = _parse_digits(data, low_start, end - low_start)
        middle, error_bits = _parse_digits(data, middle_start, low_start - middle_start)
        value, has_error = middle * U64(10**8) + low, (error_bits | low_error_bits != 0) | (start == end)
        if middle_start > start:
            high, error_bits = _parse_digits(data, start, min(middle_start - start, 8))
            has_error |= error_bits != 0 or end - start > 20 or high > MAX_HIGH_DIGITS - U64(value > MAX_LOW_DIGITS)
            value += high * U64(10**16)
        values[index], is_invalid[index] = value, has_error
