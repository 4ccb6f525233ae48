"""The interface through which queries read postings, and the dictionary that finds a term's entries."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mapfold.kernels.hashing import hash_strings
from mapfold.kernels.jit import Array, compile_inline, compile_kernel, to_signed
from mapfold.kernels.spans import Spans

POSITION_BITS = 32
"""An *occurrence* is the integer `doc_number << POSITION_BITS | position`."""


class EntryPostings(NamedTuple):
    offsets: Array
    """The offsets of each entry's postings."""
    doc_numbers: Array
    """Version-wide. In `positional_index` they number lines."""
    counts: Array


class PostingSource(ABC):
    """An *entry* is a word's postings in one segment, or a part of them. A word's entries are in input order."""

    has_positions: bool

    def __init__(self, terms: pa.Array, run_offsets: Array) -> None:
        """`terms` has each entry's term, and is sorted within each run."""
        self._terms, self._run_offsets = Spans.from_arrow(terms), run_offsets

    def find_entries(self, term: str, is_prefix: bool = False) -> Array:
        terms, key = self._terms, np.frombuffer(term.encode(), np.uint8)
        return _find_entries(terms.data, terms.starts, terms.ends, self._run_offsets, key, is_prefix)

    def group_by_term(self, entries: Array) -> tuple[Array, Array]:
        """Return `entries` grouped by term, and the groups' offsets. The order is the same for any segments."""
        hashes = hash_strings(self._terms[entries])
        order = hashes.argsort(kind="stable")
        return entries[order], _find_run_offsets(hashes[order])

    def get_words(self, entries: Array) -> list[str]:
        """Return the word of each entry, as `result` has it."""
        stored_words, terms = self.get_stored_words(), self._terms
        return [
            stored_words[entry].as_py() or str(terms.data[terms.starts[entry] : terms.ends[entry]].data, "utf-8")
            for entry in entries.tolist()
        ]

    @abstractmethod
    def get_stored_words(self) -> pa.Array:
        """Return each entry's word, which is empty if it equals the term."""

    @abstractmethod
    def read_postings(self, entries: Array) -> EntryPostings: ...

    @abstractmethod
    def read_occurrences(self, entries: Array) -> Array:
        """Return the occurrences of each entry in turn."""


@compile_inline
def _compare_with_key(data: Array, start: int, end: int, key: Array) -> int:
    """Return a negative number if `data[start:end]` sorts before `key`, and 0 if it starts with `key`."""
    for index in range(min(end - start, len(key))):
        if data[start + index] != key[index]:
            return to_signed(data[start + index]) - to_signed(key[index])
    return min(end - start - len(key), 0)


@compile_kernel
def _find_entries(data: Array, starts: Array, ends: Array, run_offsets: Array, key: Array, is_prefix: bool) -> Array:
    entries = []
    for run in range(len(run_offsets) - 1):
        low, high = run_offsets[run], run_offsets[run + 1]
        while low < high:
            middle = low + high >> 1
            if _compare_with_key(data, to_signed(starts[middle]), to_signed(ends[middle]), key) < 0:
                low = middle + 1
            else:
                high = middle
        for entry in range(low, run_offsets[run + 1]):
            start, end = to_signed(starts[entry]), to_signed(ends[entry])
            if _compare_with_key(data, start, end, key) or not (is_prefix or end - start == len(key)):
                break
            entries.append(entry)
    return np.array(entries, np.int64)


@compile_kernel
def _find_run_offsets(values: Array) -> Array:
    count = len(values)
    return np.array([index for index in range(count + 1) if index in (0, count) or values[index] != values[index - 1]])
