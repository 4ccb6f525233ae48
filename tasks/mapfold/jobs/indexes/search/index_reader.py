"""An open index: its analyzer, its numbering and its postings. Each part is read when a query first needs it."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.jobs.indexes.folding import fold_word
from mapfold.jobs.indexes.search.analyzer import Analyzer
from mapfold.jobs.indexes.search.numbering import DocumentNumbers, LineNumbers, has_search_files
from mapfold.jobs.indexes.search.parquet_source import ParquetSource
from mapfold.jobs.indexes.search.plan import Slot
from mapfold.jobs.indexes.search.posting_source import POSITION_BITS, PostingSource
from mapfold.jobs.indexes.search.stored_source import StoredSource
from mapfold.jobs.indexes.search_files import WRITTEN_PREFIX
from mapfold.kernels.jit import Array


class IndexReader:
    def __init__(self, version: Version) -> None:
        self.version, self.analyzer = version, Analyzer(version.manifest)
        self.is_ranked = version.manifest.job != "positional_index"
        self.has_written_words = bool(self.analyzer.params.stem) and has_search_files(version)

    @cached_property
    def numbers(self) -> DocumentNumbers | LineNumbers:
        return DocumentNumbers(self.version) if self.is_ranked else LineNumbers(self.version)

    @cached_property
    def source(self) -> PostingSource:
        if has_search_files(self.version):
            return StoredSource(self.version, self.numbers.segment_starts)
        return ParquetSource(self.version, self.numbers.find_numbers)

    @cached_property
    def written_source(self) -> PostingSource:
        if self.has_written_words:
            return StoredSource(self.version, self.numbers.segment_starts, WRITTEN_PREFIX)
        return self.source

    def find_terms(self, word: str) -> tuple[str, ...]:
        """Return the terms that a typed token matches.

        Accents can change a stem: `universite` and `université` have different ones in French. So a stemmed index
        also matches the stems of the other spellings that its input has.
        """
        term = fold_word(word)
        if not self.has_written_words:
            return tuple(self.analyzer.to_terms([word]))
        spellings = self.written_source.get_words(self.written_source.find_entries(term))
        plain_spelling = [] if spellings else [term]
        return tuple(sorted(set(self.analyzer.to_terms([word, *plain_spelling, *spellings]))))

    def find_entries(self, slot: Slot) -> tuple[PostingSource, Array]:
        source = self.written_source if slot.is_prefix else self.source
        entries = [source.find_entries(term, slot.is_prefix) for term in slot.terms]
        return source, entries[0] if len(entries) == 1 else np.concatenate(entries)

    def read_word_rows(self, word: str) -> dict[str, pa.Array]:
        """Return the columns of `result` for exactly `word`."""
        entries = self.source.find_entries(fold_word(word))
        entries = entries[np.array([spelling == word for spelling in self.source.get_words(entries)], np.bool_)]
        if self.is_ranked:
            _, numbers, counts = self.source.read_postings(entries)
            values = {"count": pa.array(counts.astype(np.int64))}
        else:
            occurrences = self.source.read_occurrences(entries)
            numbers, values = occurrences >> POSITION_BITS, {"position": pa.array(occurrences.astype(np.int32))}
        return {"word": pa.repeat(word, len(numbers)), **self.numbers.get_columns(numbers), **values}
