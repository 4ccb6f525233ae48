"""Encodes and decodes the postings of all three indexes.

A posting is the integer `text_index << shift | value`. A text is a line, file range or record, indexed within its
split. The value is a position or a count.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mapfold.common.errors import CheckFailed
from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.context import Context
from mapfold.engine.partition import Partition
from mapfold.engine.shuffle_query import GROUP_BY_KEY, ShuffleQuery
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.steps import MapTotals
from mapfold.jobs.indexes import IndexParams
from mapfold.jobs.indexes.characters import UNICODE_VERSION
from mapfold.jobs.indexes.search_files import POSITION_GAP, WRITTEN_PREFIX, Postings, SearchFileWriter
from mapfold.jobs.indexes.tokens import Tokens, normalize_tokens
from mapfold.kernels.jit import Array, compile_kernel, load_word, prefetch_item, to_signed
from mapfold.kernels.spans import Spans, compute_offsets
from mapfold.shuffle.packed_reader import PackedBatch
from mapfold.shuffle.packed_table import BYTES_PER_PACKED_ROW, PACKED_TABLE
from mapfold.shuffle.packed_writer import PREFETCH_DISTANCE, ItemScatter, compute_buckets, pack_groups
from mapfold.spec.table import Table

U64 = np.uint64
WORDS_TABLE = Table(
    pa.schema({"word": pa.string(), "count": pa.int64()}),
    key=["word"],
    is_hash_partitioned=True,
    is_additive=True,
    prefix_encoded_columns=["word"],
    zstd_columns=["word"],
)
MAX_NARROW_POSTING_BITS = 32
SIDE_DATA = {"unicode": UNICODE_VERSION}
BATCH_ITEM_COUNT = 1 << 18

WRITTEN_TABLE, WRITTEN_GROUPS = "written", "written_groups"
"""A stemmed index's packed table of the words as they were written, and its shuffle."""


def get_min_partition_count(totals: MapTotals, context: Context[Any]) -> int:
    """A large vocabulary needs more partitions, because each word of each split is a shuffle row."""
    return 1 + totals.row_counts[PACKED_TABLE] * BYTES_PER_PACKED_ROW // totals.memory_per_worker


def get_shuffles(params: IndexParams) -> dict[str, ShuffleQuery]:
    written_query = ShuffleQuery(SQL_DIRECTORY / "indexes" / "group_written_words.sql")
    return GROUP_BY_KEY | ({WRITTEN_GROUPS: written_query} if params.stem else {})


def pack_tables(tokens: Tokens, params: IndexParams, pack: Callable[[Tokens], pa.Table]) -> dict[str, pa.Table]:
    """Return the packed tables of `tokens`, which are as they were written."""
    return {PACKED_TABLE: pack(normalize_tokens(tokens, params))} | (
        {WRITTEN_TABLE: pack(tokens)} if params.stem else {}
    )


def pack_positions(tokens: Tokens, part_count: int = 1) -> pa.Table:
    """Return a packed table with a posting for each token. A stop word has no posting but occupies a position.

    Each `part_count` consecutive texts of `tokens` are one text.
    """
    shift, dtype = _choose_encoding(tokens.text_offsets[::part_count], (part_count - 1) * POSITION_GAP)
    kept_indices = tokens.word_indices if tokens.keep_mask is None else tokens.word_indices[tokens.keep_mask]

    def scatter_postings(cursors: Array) -> Array:
        postings: Array = np.empty(len(kept_indices), dtype)
        _scatter_positions(kept_indices, tokens.keep_mask, tokens.text_offsets, part_count, shift, cursors, postings)
        return postings

    return _pack_postings(tokens.words, kept_indices, scatter_postings, shift)


def pack_counts(tokens: Tokens, text_offsets: Array) -> pa.Table:
    """Return a packed table with a posting for each distinct word of each text. `text_offsets` delimits the texts."""
    shift, dtype = _choose_encoding(text_offsets)
    postings: Array = np.empty(len(tokens.word_indices), dtype)
    posting_words = np.empty_like(tokens.word_indices)
    last_postings = np.full(len(tokens.words), -1, np.int32)
    posting_count = _encode_counts(tokens.word_indices, text_offsets, shift, last_postings, posting_words, postings)
    return _pack_postings(tokens.words, posting_words[:posting_count], postings[:posting_count], shift)


def unpack_postings(batch: PackedBatch, split_offsets: Array, dtype: type) -> tuple[Array, Array]:
    """Return each posting's segment-wide text index, and its position or count."""
    text_indices = np.empty(batch.item_count, np.int64)
    values: Array = np.empty(batch.item_count, dtype)
    _decode_postings(
        batch.data,
        batch.offsets,
        batch.counts,
        batch.columns["shift"],
        split_offsets[batch.split_indices],
        text_indices,
        values,
    )
    return text_indices, values


def compute_key_offsets(batch: PackedBatch) -> Array:
    """Return the offsets of each key's items."""
    row_offsets = batch.key_indices.searchsorted(np.arange(len(batch.keys) + 1, dtype=batch.key_indices.dtype))
    return np.asarray(compute_offsets(batch.counts)[row_offsets])


def combine_postings(words: pa.Array, item_offsets: Array, doc_numbers: Array, counts: Array | None) -> Postings:
    """Sum each word's consecutive items of one document. Without `counts`, each item is one token."""
    offsets, token_offsets = np.zeros_like(item_offsets), np.zeros_like(item_offsets)
    docs, totals = np.empty(len(doc_numbers), np.int32), np.empty(len(doc_numbers), np.int64)
    _sum_runs(item_offsets, doc_numbers, counts, offsets, docs, totals, token_offsets)
    return Postings(words, offsets, docs[: offsets[-1]], totals[: offsets[-1]], token_offsets)


def reduce_written_words(
    partition: Partition, build_postings: Callable[[PackedBatch], Postings], **batch_options: bool
) -> Iterator[tuple[str, pa.Table]]:
    """For a stemmed index, yield the search files of the words as they were written."""
    if partition.context.params.stem:
        writer = SearchFileWriter(WRITTEN_PREFIX)
        for batch in partition.iter_packed_batches(BATCH_ITEM_COUNT, WRITTEN_TABLE, WRITTEN_GROUPS, **batch_options):
            yield from writer.add_postings(build_postings(batch))
        yield from writer.finish()


def summarize_index(counters: Counter[str], staged: StagedVersion, *_: Any) -> dict[str, Any]:
    if counters["tokens"] != counters["tokens_indexed"]:
        raise CheckFailed(
            f"The input has {counters['tokens']:,} tokens, but the index has {counters['tokens_indexed']:,}."
        )
    return {"words": staged.get_row_count("words"), "tokens": counters["tokens"]}


def _pack_postings(words: Spans, word_indices: Array, postings: Array | ItemScatter, shift: int) -> pa.Table:
    return pack_groups(words.to_arrow(), compute_buckets(words), word_indices, postings, {"shift": shift})


def _choose_encoding(text_offsets: Array, gap_size: int = 0) -> tuple[int, type]:
    """Return the shift and the type of the postings."""
    shift = int(np.diff(text_offsets).max(initial=0) + gap_size).bit_length()
    is_narrow = shift + len(text_offsets).bit_length() <= MAX_NARROW_POSTING_BITS
    return shift, np.uint32 if is_narrow else np.uint64


@compile_kernel
def _scatter_positions(
    kept_indices: Array,
    keep_mask: Array | None,
    part_offsets: Array,
    part_count: int,
    shift: int,
    cursors: Array,
    postings: Array,
) -> None:
    """`kept_indices` has the word index of each token that `keep_mask` selects."""
    kept_count = 0
    for text_index in range((len(part_offsets) - 1) // part_count):
        base = (text_index << shift) - part_offsets[text_index * part_count]
        for part_index in range(text_index * part_count, (text_index + 1) * part_count):
            for token_index in range(part_offsets[part_index], part_offsets[part_index + 1]):
                if keep_mask is None or keep_mask[U64(token_index)]:
                    upcoming_word = kept_indices[U64(min(kept_count + PREFETCH_DISTANCE, len(kept_indices) - 1))]
                    prefetch_item(postings, cursors[upcoming_word])
                    word_index, kept_count = kept_indices[U64(kept_count)], kept_count + 1
                    postings[cursors[word_index]] = base + token_index
                    cursors[word_index] += 1
            base += POSITION_GAP


@compile_kernel
def _encode_counts(
    word_indices: Array, text_offsets: Array, shift: int, last_postings: Array, posting_words: Array, postings: Array
) -> int:
    """Fill `postings` and `posting_words`, and return their count. `last_postings` has each word's last posting index.

    The loop is branchless, because `is_new` is unpredictable.
    """
    posting_count = 0
    for text_index in range(len(text_offsets) - 1):
        first_posting = posting_count
        for word_index in word_indices[text_offsets[text_index] : text_offsets[text_index + 1]]:
            is_new = to_signed(last_postings[word_index] < first_posting)
            posting_index = U64(last_postings[word_index] + is_new * (posting_count - last_postings[word_index]))
            postings[U64(posting_count)], posting_words[U64(posting_count)] = text_index << shift, word_index
            postings[posting_index] += 1
            last_postings[word_index], posting_count = posting_index, posting_count + is_new
    return posting_count


@compile_kernel
def _decode_postings(
    data: Array, offsets: Array, counts: Array, shifts: Array, base_indices: Array, text_indices: Array, values: Array
) -> None:
    output_offset = 0
    for row in range(len(counts)):
        offset, count, shift = offsets[row], to_signed(counts[row]), U64(shifts[row])
        width, mask = (4, U64(0xFFFFFFFF)) if offsets[row + 1] - offset == 4 * count else (8, ~U64(0))
        for index in range(count):
            posting = load_word(data, offset + width * index) & mask
            text_indices[U64(output_offset + index)] = base_indices[row] + to_signed(posting >> shift)
            values[U64(output_offset + index)] = posting & (U64(1) << shift) - U64(1)
        output_offset += count


@compile_kernel
def _sum_runs(
    item_offsets: Array,
    item_docs: Array,
    counts: Array | None,
    offsets: Array,
    docs: Array,
    totals: Array,
    token_offsets: Array,
) -> None:
    """The loop is branchless, because `is_new` is unpredictable."""
    last_index, token_count = -1, 0
    for word_index in range(len(item_offsets) - 1):
        previous_doc = run_start = -1
        for index in range(item_offsets[word_index], item_offsets[word_index + 1]):
            is_new = item_docs[U64(index)] != previous_doc
            last_index, previous_doc = last_index + is_new, item_docs[U64(index)]
            run_start = token_count if is_new else run_start
            token_count += 1 if counts is None else counts[U64(index)]
            docs[U64(last_index)], totals[U64(last_index)] = previous_doc, token_count - run_start
        offsets[word_index + 1], token_offsets[word_index + 1] = last_index + 1, token_count
