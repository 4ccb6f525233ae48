"""The kernels that compute BM25 scores from postings."""

import numpy as np

from mapfold.kernels.jit import Array, compile_inline, compile_kernel, to_signed
from mapfold.kernels.spans import append_bit_indices

U64 = np.uint64


@compile_inline
def _copy_postings(docs: Array, counts: Array, target_docs: Array, target_counts: Array) -> None:
    for index in range(len(docs)):
        target_docs[index], target_counts[index] = docs[index], counts[index]


@compile_inline
def _merge_tail(docs: Array, counts: Array, end: int, other_docs: Array, other_counts: Array) -> int:
    """Merge other postings into `docs[:end]`, summing the counts of a document. Return the new end."""
    start = to_signed(np.searchsorted(docs[:end], other_docs[0]))
    short_docs, short_counts, long_docs, long_counts = (
        docs[start:end].copy(),
        counts[start:end].copy(),
        other_docs,
        other_counts,
    )
    if len(short_docs) > len(long_docs):
        short_docs, short_counts, long_docs, long_counts = long_docs, long_counts, short_docs, short_counts
    end, cursor = start, 0
    for index in range(len(short_docs)):
        doc, count = short_docs[index], short_counts[index]
        while cursor < len(long_docs) and long_docs[U64(cursor)] < doc:
            docs[U64(end)], counts[U64(end)] = long_docs[U64(cursor)], long_counts[U64(cursor)]
            end, cursor = end + 1, cursor + 1
        is_shared = to_signed(cursor < len(long_docs) and long_docs[U64(cursor)] == doc)
        docs[U64(end)], counts[U64(end)] = doc, count + is_shared * long_counts[U64(min(cursor, len(long_docs) - 1))]
        end, cursor = end + 1, cursor + is_shared
    _copy_postings(long_docs[cursor:], long_counts[cursor:], docs[end:], counts[end:])
    return end + len(long_docs) - cursor


@compile_kernel
def score_term(
    offsets: Array, doc_numbers: Array, counts: Array, norms: Array, docs: Array, scores: Array
) -> tuple[int, float]:
    """Fill `docs` and `scores` from a term's entries, one for each spelling in each segment, that `offsets` delimits.

    Return the number of documents and the maximum score.
    """
    frequencies, doc_count = np.empty(offsets[-1] - offsets[0], counts.dtype), 0
    for entry in range(len(offsets) - 1):
        start, end = offsets[entry], offsets[entry + 1]
        doc_count = _merge_tail(docs, frequencies, doc_count, doc_numbers[start:end], counts[start:end])
    idf = np.log(1 + (len(norms) - doc_count + 0.5) / (doc_count + 0.5))
    for index in range(doc_count):
        scores[index] = norms[U64(docs[index])]
    for index in range(doc_count):  # a loop of its own is vectorized
        scores[index] = idf * frequencies[index] / (frequencies[index] + scores[index])
    score_bits, max_bits = scores.view(np.int64), 0
    for index in range(doc_count):  # positive floats compare as integers, whose maximum is vectorized
        max_bits = max(max_bits, score_bits[index])
    return doc_count, float(np.int64(max_bits).view(np.float64))


@compile_kernel
def score_terms(
    term_offsets: Array,
    offsets: Array,
    doc_numbers: Array,
    counts: Array,
    norms: Array,
    totals: Array,
    docs: Array,
    scores: Array,
) -> tuple[int, float]:
    """As `score_term`, for the sum of the terms whose entries `term_offsets` delimits. `totals` is zeroed scratch."""
    bits = np.zeros(len(norms) // 64 + 1, np.uint64)
    for term in range(len(term_offsets) - 1):
        entry_offsets = offsets[term_offsets[term] : term_offsets[term + 1] + 1]
        for index in range(score_term(entry_offsets, doc_numbers, counts, norms, docs, scores)[0]):
            doc = U64(docs[index])
            totals[doc] += scores[index]
            bits[doc >> U64(6)] |= U64(1) << (doc & U64(63))
    doc_count, max_score = 0, 0.0
    for word_index in range(len(bits)):
        doc_count = append_bit_indices(bits[word_index], 64 * word_index, docs, doc_count)
    for index in range(doc_count):
        scores[index], totals[U64(docs[index])] = totals[U64(docs[index])], 0
        max_score = max(max_score, scores[index])
    return doc_count, max_score
