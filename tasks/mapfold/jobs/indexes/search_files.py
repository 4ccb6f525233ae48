"""Writes the search files, which each partition of a segment has beside its tables.

| File        | Content                                                                                     |
|-------------|---------------------------------------------------------------------------------------------|
| `postings`  | for each entry, bit-packed: the gaps between its document numbers, and then their counts - 1 |
| `positions` | for each entry, bit-packed: the position of each token. `file_index` has none.               |
| `terms`     | Parquet: the entries, sorted by term, with their offsets in the other two                    |

An *entry* is one word, or in `positional_index` a part of a frequent one. Documents, files or lines are numbered from 0
in each segment. Nothing depends on other segments, so versions can share the files. A stemmed index has a second set,
of the words as they were written.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.jobs.indexes.folding import fold_words
from mapfold.kernels.bit_packing import pack_values
from mapfold.kernels.jit import Array, allocate_padded, compile_kernel
from mapfold.spec.table import Table

WRITTEN_PREFIX = "written_"
POSITION_GAP = 64
"""The unused positions after each column of a record, so that no phrase continues into the next."""
MAX_POSTING_SIZE = 11
MAX_POSITION_SIZE = 5
"""Upper bounds in bytes, including the bit widths."""

TERMS_TABLE = Table(
    pa.schema(
        {
            "term": pa.string(),
            "word": pa.string(),  # empty if it equals the term
            "doc_count": pa.int32(),
            "postings_start": pa.int64(),
            "token_count": pa.int64(),
            "positions_start": pa.int64(),
        }
    ),
    key=["term"],
    is_internal=True,
    prefix_encoded_columns=["term"],
    zstd_columns=["term"],
)
BYTES_TABLE = Table(pa.schema({"byte": pa.uint8()}), key=[], is_internal=True, is_raw=True)


class Postings(NamedTuple):
    """The postings of consecutive words, each word's in ascending order."""

    words: pa.Array
    offsets: Array
    """The offsets of each word's postings."""
    doc_numbers: Array
    counts: Array
    token_offsets: Array
    """The offsets of each word's tokens."""
    positions: Array | None = None


def get_search_tables(is_stemmed: bool, has_positions: bool) -> dict[str, Table]:
    tables = {"terms": TERMS_TABLE, "postings": BYTES_TABLE} | ({"positions": BYTES_TABLE} if has_positions else {})
    return {prefix + name: table for prefix in ("", WRITTEN_PREFIX * is_stemmed) for name, table in tables.items()}


class SearchFileWriter:
    """Its methods yield what a reduce yields."""

    def __init__(self, name_prefix: str = "") -> None:
        self._name_prefix = name_prefix
        self._sizes = {"postings": 0, "positions": 0}
        self._entries: list[pa.Table] = []

    def add_postings(self, postings: Postings) -> Iterator[tuple[str, pa.Table]]:
        doc_counts = np.diff(postings.offsets).astype(np.int32)
        byte_offsets = {name: np.zeros(len(postings.offsets), np.int64) for name in self._sizes}
        data = {"postings": allocate_padded(MAX_POSTING_SIZE * len(postings.counts))}
        _pack_postings(
            postings.offsets, postings.doc_numbers, postings.counts, data["postings"], byte_offsets["postings"]
        )
        if postings.positions is not None:
            data["positions"] = allocate_padded(MAX_POSITION_SIZE * len(postings.positions))
            _pack_positions(postings.token_offsets, postings.positions, data["positions"], byte_offsets["positions"])
        entries = {"word": postings.words, "doc_count": doc_counts, "token_count": np.diff(postings.token_offsets)}
        for name, offsets in byte_offsets.items():
            entries[f"{name}_start"] = offsets[:-1] + self._sizes[name]
            self._sizes[name] += int(offsets[-1])
        self._entries.append(pa.table(entries))
        for name, content in data.items():
            yield self._name_prefix + name, pa.table({"byte": content[: byte_offsets[name][-1]]})

    def finish(self) -> Iterator[tuple[str, pa.Table]]:
        if self._entries:
            yield self._name_prefix + "terms", sort_by_term(pa.concat_tables(self._entries))


def sort_by_term(entries: pa.Table) -> pa.Table:
    """Add the column `term` to `entries`, which are sorted by `word`, and clear each word that equals its term."""
    words = entries["word"].combine_chunks()
    terms = fold_words(words)
    is_unchanged = pc.equal(terms, words)
    entries = entries.drop_columns("word").append_column("term", terms)
    entries = entries.append_column("word", pc.if_else(is_unchanged, "", words))
    return entries.sort_by("term") if is_unchanged.false_count else entries


@compile_kernel
def _pack_postings(offsets: Array, doc_numbers: Array, counts: Array, data: Array, byte_offsets: Array) -> None:
    buffer = np.empty(np.diff(offsets).max(), np.uint32)
    for entry in range(len(offsets) - 1):
        docs, doc_counts = doc_numbers[offsets[entry] : offsets[entry + 1]], counts[offsets[entry] : offsets[entry + 1]]
        values, next_docs = buffer[: len(docs)], docs[1:]
        values[0] = docs[0]
        for index in range(len(next_docs)):
            values[index + 1] = next_docs[index] - docs[index] - 1
        offset = pack_values(values, data, byte_offsets[entry])
        for index in range(len(values)):
            values[index] = doc_counts[index] - 1
        byte_offsets[entry + 1] = pack_values(values, data, offset)


@compile_kernel
def _pack_positions(offsets: Array, positions: Array, data: Array, byte_offsets: Array) -> None:
    for entry in range(len(offsets) - 1):
        byte_offsets[entry + 1] = pack_values(positions[offsets[entry] : offsets[entry + 1]], data, byte_offsets[entry])
