"""Reads postings from the tables `words` and `result`, for a version of format 1, which has no search files."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.rows import read_unordered_rows
from mapfold.catalog.version import Version
from mapfold.jobs.indexes.search.posting_source import POSITION_BITS, EntryPostings, PostingSource
from mapfold.jobs.indexes.search_files import sort_by_term
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import compute_offsets
from mapfold.query.lookup import read_rows_by_key


class ParquetSource(PostingSource):
    def __init__(self, version: Version, to_doc_numbers: Callable[[pa.Table], Array]) -> None:
        self._version, self._to_doc_numbers = version, to_doc_numbers
        self.has_positions = version.manifest.job == "positional_index"
        entries = sort_by_term(read_unordered_rows(version, "words").sort_by("word"))
        self._words = entries["word"].combine_chunks()
        super().__init__(entries["term"].combine_chunks(), np.array([0, len(entries)]))

    def get_stored_words(self) -> pa.Array:
        return self._words

    def read_postings(self, entries: Array) -> EntryPostings:
        rows, offsets = self._read_rows(entries)
        counts = np.ones(len(rows)) if self.has_positions else rows["count"].to_numpy()
        return EntryPostings(offsets, self._to_doc_numbers(rows).astype(np.int32), counts.astype(np.uint32))

    def read_occurrences(self, entries: Array) -> Array:
        rows, _ = self._read_rows(entries)
        return np.asarray(self._to_doc_numbers(rows).astype(np.int64) << POSITION_BITS | rows["position"].to_numpy())

    def _read_rows(self, entries: Array) -> tuple[pa.Table, Array]:
        """Return the rows of each entry in turn, and their offsets."""
        words = self.get_words(entries)
        rows = read_rows_by_key(self._version, words)
        word_indices = pc.index_in(rows["word"], pa.array(words, pa.string())).to_numpy()
        offsets = compute_offsets(np.bincount(word_indices, minlength=len(words)))
        return rows.drop_columns("word").take(word_indices.argsort(kind="stable")), offsets
