"""Ranks documents or files by BM25 over the whole version."""

import numpy as np

from mapfold.jobs.indexes.search.index_reader import IndexReader
from mapfold.jobs.indexes.search.matcher import Matcher
from mapfold.jobs.indexes.search.plan import Phrase, Plan, Slot, is_uniform, iter_scored_phrases
from mapfold.jobs.indexes.search.scored_lists import HitSelector, ScoredList, ScoredLists
from mapfold.kernels.jit import Array

SCORE_SIZE = 8


class Ranker(Matcher):
    def __init__(self, index: IndexReader, lengths: Array) -> None:
        super().__init__(index)
        self._doc_count, self._store = len(lengths), ScoredLists(lengths)
        self._lists: dict[Phrase, ScoredList] = {}

    def prepare_ranking(self, plan: Plan, top: int) -> HitSelector:
        """Decode what the plan needs. Ties go by input order."""
        lists = list(map(self._get_list, iter_scored_phrases(plan)))
        for requires_all in (False, True):
            if is_uniform(plan, requires_all):
                return self._store.prepare_ranking(lists, requires_all, top)
        if (candidates := self.find_matches(plan)) is None:
            candidates = self.filter_docs(np.arange(self._doc_count, dtype=np.int32), [plan])
        return self._store.prepare_candidates(candidates, lists, top)

    def _get_list(self, phrase: Phrase) -> ScoredList:
        if phrase not in self._lists:
            docs = self.get_docs(phrase)  # which scores a single slot
            if len(phrase) > 1:
                token_lists = [self._get_list((slot,)) for slot in phrase if slot and len(docs)]
                self._lists[phrase] = self._store.add_sums(docs, token_lists)
                self._cache_size += docs.nbytes + SCORE_SIZE * len(docs)
        return self._lists[phrase]

    def _match_slot(self, slot: Slot) -> Array:
        source, entries = self.index.find_entries(slot)
        entries, term_offsets = source.group_by_term(entries) if slot.is_prefix else (entries, None)
        self._lists[slot,] = scored_list = self._store.add_terms(source.read_postings(entries), term_offsets)
        self._cache_size += SCORE_SIZE * (scored_list.end - scored_list.start)
        return self._store.get_docs(scored_list)

    def _clear_caches(self) -> None:
        super()._clear_caches()
        self._lists = {}
        self._store.clear()
