"""Reads postings from the search files, which `search_files.py` describes."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.jobs.indexes.search.posting_source import POSITION_BITS, EntryPostings, PostingSource
from mapfold.jobs.indexes.search_files import MAX_POSITION_SIZE, MAX_POSTING_SIZE
from mapfold.kernels.bit_packing import unpack_values
from mapfold.kernels.jit import Array, compile_kernel, to_signed
from mapfold.kernels.spans import compute_offsets
from mapfold.storage.block_cache import BlockCache
from mapfold.storage.parquet import read_table


class _PackedStream(NamedTuple):
    cache: BlockCache
    starts: Array
    item_counts: Array


class StoredSource(PostingSource):
    def __init__(self, version: Version, first_doc_numbers: Sequence[int], name_prefix: str = "") -> None:
        """`first_doc_numbers` has one for each segment."""
        self._version, self._name_prefix = version, name_prefix
        segments, self._term_files = version.manifest.segments, version.list_segment_files(f"{name_prefix}terms")
        self._entry_counts = np.array([file.entry.rows for file in self._term_files], np.int64)
        self._entry_offsets = compute_offsets(self._entry_counts)
        file_counts = [len(segment.tables[f"{name_prefix}terms"]) for segment in segments]
        self._first_doc_numbers = np.repeat(np.array(first_doc_numbers, np.int64), file_counts)
        self.has_positions = "positions" in segments[0].tables
        super().__init__(self._read_column("term", pa.string()), self._entry_offsets)

    def get_stored_words(self) -> pa.Array:
        return self._words

    def read_postings(self, entries: Array) -> EntryPostings:
        cache, starts, doc_counts = self._postings
        data = cache.load_ranges(starts, doc_counts, MAX_POSTING_SIZE, entries)
        return EntryPostings(
            *_unpack_postings(data, starts, doc_counts, self._entry_offsets, self._first_doc_numbers, entries)
        )

    def read_occurrences(self, entries: Array) -> Array:
        (cache, starts, token_counts), postings = self._positions, self.read_postings(entries)
        data = cache.load_ranges(starts, token_counts, MAX_POSITION_SIZE, entries)
        occurrences = np.empty(token_counts[entries].sum(), np.int64)
        _unpack_occurrences(data, starts, token_counts, entries, postings.doc_numbers, postings.counts, occurrences)
        return occurrences

    @cached_property
    def _words(self) -> pa.Array:
        return self._read_column("word", pa.string())

    @cached_property
    def _postings(self) -> _PackedStream:
        return self._open_stream("postings", self._read_column("doc_count", pa.int32()))

    @cached_property
    def _positions(self) -> _PackedStream:
        return self._open_stream("positions", self._read_column("token_count", pa.int64()))

    def _open_stream(self, name: str, item_counts: pa.Array) -> _PackedStream:
        cache = BlockCache(self._version.list_segment_files(self._name_prefix + name))
        starts = np.repeat(cache.file_starts, self._entry_counts)
        starts += self._read_column(f"{name}_start", pa.int64()).to_numpy()
        return _PackedStream(cache, starts, item_counts.to_numpy())

    def _read_column(self, name: str, data_type: pa.DataType) -> pa.Array:
        chunks = [chunk for file in self._term_files for chunk in read_table(file, [name])[name].chunks]
        return pa.concat_arrays([pa.array([], data_type), *chunks])


@compile_kernel
def _unpack_postings(
    data: Array, starts: Array, doc_counts: Array, entry_offsets: Array, first_doc_numbers: Array, entries: Array
) -> tuple[Array, Array, Array]:
    """`entry_offsets` and `first_doc_numbers` are by file."""
    offsets = np.zeros(len(entries) + 1, np.int64)
    offsets[1:] = np.cumsum(doc_counts[entries])
    doc_numbers, counts = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.uint32)
    for index, entry in enumerate(entries):
        docs, entry_counts = (
            doc_numbers[offsets[index] : offsets[index + 1]],
            counts[offsets[index] : offsets[index + 1]],
        )
        unpack_values(data, unpack_values(data, starts[entry], docs), entry_counts)
        doc_number = first_doc_numbers[np.searchsorted(entry_offsets, entry, side="right") - 1] - 1
        for posting in range(len(docs)):
            doc_number += docs[posting] + 1
            docs[posting] = doc_number
    counts += np.uint32(1)
    return offsets, doc_numbers, counts


@compile_kernel
def _unpack_occurrences(
    data: Array, starts: Array, token_counts: Array, entries: Array, doc_numbers: Array, counts: Array, target: Array
) -> None:
    offset = 0
    for entry in entries:
        unpack_values(data, starts[entry], target[offset : offset + token_counts[entry]])
        offset += token_counts[entry]
    posting, posting_end = -1, 0
    for index in range(len(target)):  # branchless, because the counts are unpredictable
        is_new = to_signed(index == posting_end)
        posting += is_new
        posting_end += is_new * to_signed(counts[np.uint64(posting)])
        target[index] |= to_signed(doc_numbers[np.uint64(posting)]) << POSITION_BITS
