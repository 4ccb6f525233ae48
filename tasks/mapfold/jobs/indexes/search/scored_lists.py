"""Stores scored lists in one pair of arrays, so that a kernel can take any number of them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mapfold.jobs.indexes.search import ranking, scoring
from mapfold.jobs.indexes.search.posting_source import EntryPostings
from mapfold.kernels.jit import Array

K1, B = 1.2, 0.75
INITIAL_CAPACITY = 1 << 25
"""Untouched pages use no memory."""

type HitSelector = Callable[[], tuple[Array, Array]]
"""Returns the best documents and their scores. It reads only what never changes, so any thread may call it later."""


class ScoredList(NamedTuple):
    start: int
    end: int
    max_score: float


class ScoredLists:
    def __init__(self, lengths: Array) -> None:
        self._norms = K1 * (1 - B + B * lengths / (lengths.sum() / max(len(lengths), 1) or 1))
        self._totals = np.zeros(len(lengths))
        self.clear()

    def clear(self) -> None:
        self._docs, self._scores = np.empty(INITIAL_CAPACITY, np.int32), np.empty(INITIAL_CAPACITY)
        self.posting_count = 0

    def get_docs(self, scored_list: ScoredList) -> Array:
        return self._docs[scored_list.start : scored_list.end]

    def add_terms(self, postings: EntryPostings, term_offsets: Array | None = None) -> ScoredList:
        """Add the list of one term, or of the sum of several, whose entries `term_offsets` delimits."""
        start = self._reserve(min(len(postings.counts), len(self._norms)))
        docs, scores = self._docs[start:], self._scores[start:]
        if term_offsets is None or len(term_offsets) <= 2:
            doc_count, max_score = scoring.score_term(*postings, self._norms, docs, scores)
        else:
            doc_count, max_score = scoring.score_terms(term_offsets, *postings, self._norms, self._totals, docs, scores)
        self.posting_count += doc_count
        return ScoredList(start, self.posting_count, max_score)

    def add_sums(self, docs: Array, lists: Sequence[ScoredList]) -> ScoredList:
        """Add the list of `docs` with their sums over `lists`."""
        scores, start = self._score_candidates(docs, lists), self._reserve(len(docs))
        self.posting_count = end = start + len(docs)
        self._docs[start:end], self._scores[start:end] = docs, scores
        return ScoredList(start, end, float(scores.max(initial=0)))

    def prepare_ranking(self, lists: Sequence[ScoredList], requires_all: bool, top: int) -> HitSelector:
        """Select the best documents of the intersection or the union of `lists`."""
        top = min(top, len(self._norms) + 1)
        if len(lists) == 1:
            start, end, _ = lists[0]
            return partial(ranking.select_top, self._docs[start:end], self._scores[start:end], top)
        rank = ranking.rank_intersection if requires_all else ranking.rank_union
        return partial(rank, self._docs, self._scores, _to_rows(lists), top)

    def prepare_candidates(self, candidates: Array, lists: Sequence[ScoredList], top: int) -> HitSelector:
        totals = self._score_candidates(candidates, lists)
        return partial(ranking.select_top, candidates, totals, min(top, len(candidates) + 1))

    def _score_candidates(self, candidates: Array, lists: Sequence[ScoredList]) -> Array:
        return ranking.score_candidates(candidates, self._docs, self._scores, _to_rows(lists))

    def _reserve(self, posting_count: int) -> int:
        if (required_count := self.posting_count + posting_count) > len(self._docs):
            self._docs = np.resize(self._docs, 2 * required_count)
            self._scores = np.resize(self._scores, 2 * required_count)
        return self.posting_count


def _to_rows(lists: Sequence[ScoredList]) -> Array:
    return np.array([value for scored_list in lists for value in scored_list], np.float64).reshape(-1, 3)
