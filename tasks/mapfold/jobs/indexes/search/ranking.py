"""Selects the best hits. A *scored list* is a range of two parallel arrays: ascending documents, and their scores."""

import numpy as np

from mapfold.jobs.indexes.search.sorted_sets import seek_value
from mapfold.kernels.jit import Array, compile_inline, compile_kernel, count_trailing_zeros, to_signed

U64 = np.uint64
MIN_WINDOW_SIZE, MAX_WINDOW_SIZE = 256, 4096
SAMPLE_LENGTH = 512
MAX_PROBED_FRACTION = 0.6
"""Of the threshold. Scanning a further list is cheaper than probing it for nearly every candidate."""
ROUNDING_MARGIN = 1 - 1e-9
"""Partial sums are in another order than final scores, so pruning must allow for their rounding."""


@compile_kernel
def score_candidates(candidates: Array, docs: Array, scores: Array, lists: Array) -> Array:
    """Return each candidate's sum over `lists`, whose rows start with a list's start and end."""
    totals = np.zeros(len(candidates))
    for list_index in range(len(lists)):
        cursor, end = to_signed(lists[list_index, 0]), to_signed(lists[list_index, 1])
        for index in range(len(candidates)):
            cursor = seek_value(docs, cursor, end, candidates[index])
            if cursor == end:
                break
            totals[index] += scores[U64(cursor)] * (docs[U64(cursor)] == candidates[index])
    return totals


@compile_inline
def _replace_worst(heap_docs: Array, heap_scores: Array, size: int, doc: int, score: float) -> None:
    """Replace the root of a heap that has the worst hit first. Of equal scores, the later document is worse."""
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and (heap_scores[child + 1], heap_docs[child]) < (heap_scores[child], heap_docs[child + 1]):
            child += 1
        if (score, heap_docs[child]) < (heap_scores[child], doc):
            break
        heap_docs[parent], heap_scores[parent], parent = heap_docs[child], heap_scores[child], child
    heap_docs[parent], heap_scores[parent] = doc, score


@compile_inline
def _sort_heap(heap_docs: Array, heap_scores: Array) -> tuple[Array, Array]:
    """Return the hits, best first. A free slot has a negative score."""
    for last in range(len(heap_docs) - 1, 0, -1):
        doc, score = heap_docs[last], heap_scores[last]
        heap_docs[last], heap_scores[last] = heap_docs[0], heap_scores[0]
        _replace_worst(heap_docs, heap_scores, last, doc, score)
    hit_count = np.count_nonzero(heap_scores >= 0)
    return heap_docs[:hit_count], heap_scores[:hit_count]


@compile_kernel
def select_top(candidates: Array, totals: Array, top: int) -> tuple[Array, Array]:
    heap_docs, heap_scores = np.zeros(top, np.int32), np.full(top, -1.0)
    for index in range(len(candidates)):
        if totals[index] > heap_scores[0]:
            _replace_worst(heap_docs, heap_scores, top, candidates[index], totals[index])
    return _sort_heap(heap_docs, heap_scores)


@compile_inline
def _sum_window(
    docs: Array, scores: Array, cursor: int, end: int, base: int, size: int, sums: Array, bits: Array
) -> int:
    """Add a list's scores for the documents `base:base + size` to `sums`, and return its new cursor."""
    while cursor < end and docs[U64(cursor)] < base + size:
        offset = U64(docs[U64(cursor)] - base)
        sums[offset] += scores[U64(cursor)]
        bits[offset >> U64(6)] |= U64(1) << (offset & U64(63))
        cursor += 1
    return cursor


@compile_inline
def _drain_window(sums: Array, bits: Array, base: int, min_sum: float, candidates: Array, partials: Array) -> int:
    """Clear the window, and return the number of documents with at least `min_sum`, which become `candidates`."""
    count = 0
    for word_index in range(len(bits)):
        word, bits[word_index] = bits[word_index], 0
        while word:
            offset, word = U64(64 * word_index + count_trailing_zeros(word)), word & word - U64(1)
            candidates[U64(count)], partials[U64(count)] = base + to_signed(offset), sums[offset]
            count, sums[offset] = count + (sums[offset] >= min_sum), 0
    return count


@compile_inline
def _probe_list(docs: Array, scores: Array, cursors: Array, ends: Array, list_index: int, doc: int) -> float:
    """Advance a list's cursor to `doc`, and return its score there, or 0."""
    cursors[list_index] = cursor = seek_value(docs, cursors[list_index], ends[list_index], doc)
    return float(scores[U64(cursor)] * (docs[U64(cursor)] == doc)) if cursor < ends[list_index] else 0.0


@compile_inline
def _estimate_min_score(docs: Array, scores: Array, cursors: Array, ends: Array, top: int) -> float:
    """Return a score that at least `top` documents reach, from the first postings of each list."""
    min_score = 0.0
    for index in range(len(cursors)):
        start, end = cursors[index], min(ends[index], cursors[index] + SAMPLE_LENGTH)
        if end - start >= top:
            min_score = max(min_score, select_top(docs[start:end], scores[start:end], top)[1][-1])
    return min_score


@compile_kernel
def rank_union(docs: Array, scores: Array, lists: Array, top: int) -> tuple[Array, Array]:
    """Return the best documents of any of `lists`, whose rows are a start, an end and a maximum score.

    This is MaxScore (Turtle and Flood, 1995), a window of documents at a time. The lists whose maximum scores together
    cannot reach the top are not scanned, only probed for the candidates of the others.
    """
    cursors, ends = lists[:, 0].astype(np.int64), lists[:, 1].astype(np.int64)
    final_cursors, order = cursors.copy(), np.argsort(lists[:, 2])
    bounds = np.concatenate((np.zeros(1), np.cumsum(lists[order, 2])))
    heap_docs, heap_scores = np.zeros(top, np.int32), np.full(top, -1.0)
    sums, bits = np.zeros(MAX_WINDOW_SIZE), np.zeros(MAX_WINDOW_SIZE // 64, np.uint64)
    candidates, partials = np.empty(MAX_WINDOW_SIZE + 1, np.int32), np.empty(MAX_WINDOW_SIZE + 1)
    probed_count, size, min_score = 0, MIN_WINDOW_SIZE, _estimate_min_score(docs, scores, cursors, ends, top)
    while True:
        threshold, base = max(heap_scores[0], min_score) * ROUNDING_MARGIN, -1
        while probed_count < len(lists) and bounds[probed_count + 1] < threshold * MAX_PROBED_FRACTION:
            probed_count += 1
        for index in order[probed_count:]:
            if cursors[index] < ends[index] and not 0 <= base < docs[cursors[index]]:
                base = docs[cursors[index]]
        if base < 0:
            return _sort_heap(heap_docs, heap_scores)
        for index in order[probed_count:]:
            cursors[index] = _sum_window(docs, scores, cursors[index], ends[index], base, size, sums, bits)
        count = _drain_window(sums, bits, base, threshold - bounds[probed_count], candidates, partials)
        for rank in range(probed_count - 1, -1, -1):
            previous_count, count = count, 0
            for slot in range(previous_count):
                partial = partials[slot] + _probe_list(docs, scores, cursors, ends, order[rank], candidates[slot])
                candidates[count], partials[count] = candidates[slot], partial
                count += partial + bounds[rank] >= threshold
        for slot in range(count):
            if partials[slot] >= heap_scores[0] * ROUNDING_MARGIN:
                score = 0.0
                for index in range(len(lists)):  # in the query's order, so that the sum is reproducible
                    score += _probe_list(docs, scores, final_cursors, ends, index, candidates[slot])
                if score > heap_scores[0]:
                    _replace_worst(heap_docs, heap_scores, top, candidates[slot], score)
        size = min(2 * size, MAX_WINDOW_SIZE)


@compile_kernel
def rank_intersection(docs: Array, scores: Array, lists: Array, top: int) -> tuple[Array, Array]:
    """Return the best documents that are in all `lists`. The others are probed for those of the shortest."""
    cursors, ends = lists[:, 0].astype(np.int64), lists[:, 1].astype(np.int64)
    order = np.argsort(ends - cursors)
    heap_docs, heap_scores = np.zeros(top, np.int32), np.full(top, -1.0)
    other_bound, min_score = lists[order[1:], 2].sum(), -np.inf
    for posting in range(cursors[order[0]], ends[order[0]]):
        if scores[U64(posting)] < min_score:
            continue
        doc, cursors[order[0]], rank = docs[U64(posting)], posting, 1
        while rank < len(lists) and _probe_list(docs, scores, cursors, ends, order[rank], doc):
            rank += 1
        score = 0.0
        for index in range(len(lists) if rank == len(lists) else 0):
            score += scores[U64(cursors[index])]
        if rank == len(lists) and score > heap_scores[0]:
            _replace_worst(heap_docs, heap_scores, top, doc, score)
            min_score = heap_scores[0] * ROUNDING_MARGIN - other_bound
    return _sort_heap(heap_docs, heap_scores)
