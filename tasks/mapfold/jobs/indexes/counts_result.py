"""The reduce of the two indexes whose `result` has a count for each word and document."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.engine.partition import Partition
from mapfold.formats.table_writer import MAX_DICTIONARY_LENGTH, encode_dictionary
from mapfold.jobs.indexes.search_files import Postings, SearchFileWriter
from mapfold.kernels.jit import Array

MIN_GROUP_ROW_COUNT = 1 << 18
ROWS_PER_DICTIONARY_VALUE = 24
MEMORY_PER_ROW = 64


def reduce_counts(
    partition: Partition, batches: Iterable[Postings], doc_names: pa.Array, doc_column: str
) -> Iterator[tuple[str, pa.Table]]:
    """Yield `result`, `words` and the search files. The document numbers are indices in `doc_names`."""
    # Each row group repeats the dictionary of `doc_names`, so it should have many more rows than that.
    dictionary_length = len(doc_names) if len(doc_names) <= MAX_DICTIONARY_LENGTH else 0
    max_row_count = min(ROWS_PER_DICTIONARY_VALUE * dictionary_length, partition.memory // MEMORY_PER_ROW)
    writer, pending, row_count = SearchFileWriter(), list[Postings](), 0
    word_counts = []
    for postings in batches:
        word_counts.append(pa.table({"word": postings.words, "count": np.diff(postings.token_offsets)}))
        yield from writer.add_postings(postings)
        pending.append(postings._replace(positions=None))
        row_count += len(postings.counts)
        partition.counters.update(tokens_indexed=int(postings.token_offsets[-1]))
        if row_count >= max(max_row_count, MIN_GROUP_ROW_COUNT):
            yield "result", _build_result(pending, doc_names, doc_column)
            pending, row_count = [], 0
    if pending:
        yield "result", _build_result(pending, doc_names, doc_column)
    if word_counts:
        words, counts = (column.combine_chunks() for column in pa.concat_tables(word_counts).columns)
        starts = np.flatnonzero(_mark_new_words(words))
        yield "words", pa.table({"word": words.take(starts), "count": np.add.reduceat(counts.to_numpy(), starts)})
    yield from writer.finish()


def _mark_new_words(words: pa.Array) -> Array:
    """The last word of a batch may continue in the next."""
    return np.append(True, pc.not_equal(words[1:], words[:-1]).to_numpy(zero_copy_only=False))


def _build_result(batches: Sequence[Postings], doc_names: pa.Array, doc_column: str) -> pa.Table:
    words = pa.concat_arrays([postings.words for postings in batches])
    doc_counts, is_new = np.concatenate([np.diff(postings.offsets) for postings in batches]), _mark_new_words(words)
    word_indices = np.repeat(np.cumsum(is_new, dtype=np.int32) - 1, doc_counts)
    return pa.table(
        {
            "word": pa.DictionaryArray.from_arrays(word_indices, words.filter(is_new), safe=False),
            doc_column: encode_dictionary(np.concatenate([postings.doc_numbers for postings in batches]), doc_names),
            "count": pa.chunked_array([postings.counts for postings in batches]),
        }
    )
