"""Finds where tokens start and end, with a bit for each byte, so that no loop branches per byte or per line."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from mapfold.jobs.indexes.characters import (
    ASCII_SEPARATORS,
    CLASS_TABLE,
    NFC_UNSTABLE,
    PAGE_SIZE,
    SEPARATOR,
    UNCLASSIFIED,
    UNIGRAM,
    fill_class_table,
)
from mapfold.kernels.bit_vector import BitVector
from mapfold.kernels.jit import PADDING, Array, compile_inline, compile_kernel, count_trailing_zeros, find_byte_range
from mapfold.kernels.spans import Spans

U64 = np.uint64
GROUP_SIZE = 2 << 20


class TokenBoundaries(NamedTuple):
    data: Array
    starts: BitVector
    ends: BitVector
    first_tokens: Array
    """The index of each text's first token."""

    def get_spans(self, start: int, stop: int) -> Spans:
        return Spans(self.data, self.starts.select(start, stop), self.ends.select(start, stop))


def iter_token_boundaries(texts: Spans, tokenizer: str) -> Iterator[TokenBoundaries]:
    """Yield the boundaries in consecutive groups of `texts`, so that NFC copies only the groups that it changes."""
    texts = _to_buffer_order(texts)
    group_starts = texts.starts.searchsorted(np.arange(GROUP_SIZE, len(texts.data), GROUP_SIZE, dtype=np.uint32))
    for start, stop in pairwise(sorted({0, *group_starts.tolist(), len(texts)})):
        offset, starts, ends = texts.starts[start], texts.starts[start:stop], texts.ends[start:stop]
        group = Spans(texts.data[offset : ends[-1] + PADDING], starts - offset, ends - offset)
        yield _find_boundaries(group, tokenizer)


def _to_buffer_order(texts: Spans) -> Spans:
    return Spans.from_arrow(texts.to_arrow()) if np.any(texts.starts[1:] < texts.ends[:-1]) else texts


def _find_boundaries(texts: Spans, tokenizer: str) -> TokenBoundaries:
    boundaries, is_unstable = _scan_texts(texts, tokenizer)
    if is_unstable.any():
        originals = texts[is_unstable].to_arrow()
        if not (normalized := pc.utf8_normalize(originals, "NFC")).equals(originals):
            return _scan_texts(_to_buffer_order(texts.replace(is_unstable, normalized)), tokenizer)[0]
    return boundaries


def _scan_texts(texts: Spans, tokenizer: str) -> tuple[TokenBoundaries, Array]:
    """Also return a mask of the texts that NFC may change."""
    text_edges, text_starts, starts, ends, unstable = np.zeros((5, texts.ends[-1] // 64 + 1), U64)
    _mark_texts(texts.starts, texts.ends, text_edges, text_starts)
    classes, part_ranges = CLASS_TABLE if tokenizer == "words" else CLASS_TABLE[:0], _get_part_ranges(tokenizer)
    while True:
        is_missing = np.zeros(len(classes) // PAGE_SIZE, np.bool_)
        _mark_tokens(texts.data, part_ranges, classes, text_edges, text_starts, starts, ends, unstable, is_missing)
        if not is_missing.any():
            break
        fill_class_table(np.flatnonzero(is_missing).tolist())
    is_unstable = np.zeros(len(texts), np.bool_)
    if unstable.any():
        is_unstable[texts.starts.searchsorted(BitVector(unstable).select(), side="right") - 1] = True
    start_bits = BitVector(starts)
    return TokenBoundaries(texts.data, start_bits, BitVector(ends), start_bits.rank(texts.starts)), is_unstable


@cache
def _get_part_ranges(tokenizer: str) -> Array:
    """Return the first and the last byte of each range of bytes that are not ASCII separators."""
    is_part = ~np.isin(np.arange(256), list(ASCII_SEPARATORS[tokenizer]))
    edges = np.flatnonzero(np.diff(is_part, prepend=False, append=False))
    return (edges.reshape(-1, 2) - [0, 1]).astype(np.uint8)


@compile_kernel
def _mark_texts(starts: Array, ends: Array, text_edges: Array, text_starts: Array) -> None:
    """Toggle a bit of `text_edges` at each start and each end, so that adjacent texts cancel."""
    for index in range(len(starts)):
        start, end = U64(starts[index]), U64(ends[index])
        text_starts[start >> U64(6)] |= U64(1) << (start & U64(63))
        text_edges[start >> U64(6)] ^= U64(1) << (start & U64(63))
        text_edges[end >> U64(6)] ^= U64(1) << (end & U64(63))


@compile_inline
def _shift_bits(bits: Any, previous_bits: Any) -> Any:
    return bits << U64(1) | previous_bits >> U64(63)


@compile_inline
def _extend_leads(leads: Any, previous_bits: Any, continuations: Any) -> Any:
    """Add each character's continuation bytes to `leads`."""
    for _ in range(3):
        leads |= _shift_bits(leads, previous_bits) & continuations
    return leads


@compile_inline
def _classify_leads(data: Array, base: int, leads: Any, classes: Array, is_missing: Array) -> tuple[Any, Any, Any]:
    """Return the lead bytes of the separators, of the unigrams, and of the characters that NFC may change."""
    separators = unigrams = unstable = U64(0)
    while leads:
        index = count_trailing_zeros(leads)
        leads &= leads - U64(1)
        lead_byte = data[U64(base + index)]
        size = 2 + (lead_byte >= 0xE0) + (lead_byte >= 0xF0)
        code_point = lead_byte & 0x7F >> size
        for offset in range(1, size):
            code_point = code_point << 6 | data[U64(base + index + offset)] & 0x3F
        flags = classes[U64(code_point)]
        if flags == UNCLASSIFIED:
            is_missing[code_point // PAGE_SIZE] = True
        separators |= U64(flags & ~NFC_UNSTABLE == SEPARATOR) << U64(index)
        unigrams |= U64(flags & ~NFC_UNSTABLE == UNIGRAM) << U64(index)
        unstable |= U64(flags & NFC_UNSTABLE != 0) << U64(index)
    return separators, unigrams, unstable


@compile_kernel
def _mark_tokens(
    data: Array,
    part_ranges: Array,
    classes: Array,
    text_edges: Array,
    text_starts: Array,
    starts: Array,
    ends: Array,
    unstable: Array,
    is_missing: Array,
) -> None:
    """Fill `starts`, `ends` and `unstable`, and flag in `is_missing` the pages that `classes` lacks."""
    in_text = parts = separators = unigrams = U64(0)
    for block in range(len(starts)):
        base, previous_parts, previous_unigrams = 64 * block, parts, unigrams
        in_text, parts = text_edges[block] ^ in_text >> U64(63), U64(0)
        for shift in (1, 2, 4, 8, 16, 32):  # a prefix XOR
            in_text ^= in_text << U64(shift)
        for index in range(len(part_ranges)):
            parts |= find_byte_range(data, base, part_ranges[index, 0], part_ranges[index, 1])
        leads = find_byte_range(data, base, 0xC0, 0xFF) & in_text if len(classes) else U64(0)
        separator_leads, unigram_leads, unstable[block] = _classify_leads(data, base, leads, classes, is_missing)
        continuations = find_byte_range(data, base, 0x80, 0xBF)
        separators = _extend_leads(separator_leads, separators, continuations)
        unigrams = _extend_leads(unigram_leads, unigrams, continuations)
        parts &= in_text & ~separators & ~unigrams
        after_part = _shift_bits(parts, previous_parts)
        continues_token = parts & after_part & ~text_starts[block]
        starts[block] = parts & ~continues_token | unigram_leads
        ends[block] = after_part & ~continues_token | _shift_bits(unigrams, previous_unigrams) & ~(
            unigrams & continuations
        )
