"""Finds the documents, files or lines that match a plan, and caches what it decodes."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from mapfold.jobs.indexes.search.index_reader import IndexReader
from mapfold.jobs.indexes.search.plan import Match, Phrase, Plan, Slot
from mapfold.jobs.indexes.search.posting_source import POSITION_BITS
from mapfold.jobs.indexes.search.sorted_sets import compress_values, find_members
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import sort_unique

MAX_CACHE_SIZE = 512 << 20
CACHE_ENTRY_SIZE = 400
NO_DOCS = np.zeros(0, np.int32)


class Matcher:
    def __init__(self, index: IndexReader) -> None:
        self.index, self._cache_size = index, 0
        self._docs: dict[Phrase, Array] = {}
        self._occurrences: dict[Slot, Array] = {}

    def trim_caches(self) -> None:
        """Call this only between queries."""
        if self._cache_size > MAX_CACHE_SIZE:
            self._clear_caches()

    def get_docs(self, phrase: Phrase) -> Array:
        """Return the ascending numbers of those that contain `phrase`."""
        if (docs := self._docs.get(phrase)) is None:
            first_slot = phrase[0]
            assert first_slot
            docs = self._docs[phrase] = self._match_slot(first_slot) if len(phrase) == 1 else self._match_phrase(phrase)
            self._cache_size += docs.nbytes + CACHE_ENTRY_SIZE
        return docs

    def find_matches(self, plan: Plan) -> Array | None:
        """Return None if the plan matches what contains none of its terms."""
        if isinstance(plan, Match):
            return None if plan.is_negated else self.get_docs(plan.phrase)
        if not plan.requires_all:
            doc_arrays = [docs for docs in map(self.find_matches, plan.operands) if docs is not None]
            return (
                sort_unique(np.concatenate([NO_DOCS, *doc_arrays])) if len(doc_arrays) == len(plan.operands) else None
            )
        smallest, *others = sorted(plan.operands, key=self._estimate_count)
        docs = self.find_matches(smallest)
        return None if docs is None else self.filter_docs(docs, others)

    def filter_docs(self, docs: Array, plans: Sequence[Plan]) -> Array:
        for plan in plans:
            docs = compress_values(docs, self._test_docs(docs, plan))
        return docs

    def _test_docs(self, docs: Array, plan: Plan) -> Array:
        if isinstance(plan, Match):
            is_member = find_members(docs, self.get_docs(plan.phrase), 0)
            return ~is_member if plan.is_negated else is_member
        masks = (self._test_docs(docs, operand) for operand in plan.operands)
        return reduce(np.logical_and if plan.requires_all else np.logical_or, masks)

    def _estimate_count(self, plan: Plan) -> float:
        if isinstance(plan, Match):
            return math.inf if plan.is_negated else len(self.get_docs(plan.phrase))
        counts = map(self._estimate_count, plan.operands)
        return min(counts) if plan.requires_all else sum(counts)

    def _match_slot(self, slot: Slot) -> Array:
        source, entries = self.index.find_entries(slot)
        return sort_unique(source.read_postings(entries).doc_numbers)

    def _match_phrase(self, phrase: Phrase) -> Array:
        slots = [(offset, slot) for offset, slot in enumerate(phrase) if slot]
        if not self.index.source.has_positions:
            docs = self.get_docs((slots[0][1],))
            return self.filter_docs(docs, [Match((slot,)) for _, slot in slots[1:]])
        operands = [(offset, self._get_occurrences(slot)) for offset, slot in slots]
        (rarest_offset, candidates), *others = sorted(operands, key=lambda operand: len(operand[1]))
        for offset, occurrences in others:
            candidates = compress_values(candidates, find_members(candidates, occurrences, offset - rarest_offset))
        return sort_unique((candidates >> POSITION_BITS).astype(np.int32))

    def _get_occurrences(self, slot: Slot) -> Array:
        if (occurrences := self._occurrences.get(slot)) is None:
            source, entries = self.index.find_entries(slot)
            occurrences = source.read_occurrences(entries)
            if len(entries) > 1:
                occurrences.sort(kind="stable")  # this merges the entries' runs, and is linear if they are in order
            self._occurrences[slot] = occurrences
            self._cache_size += occurrences.nbytes + CACHE_ENTRY_SIZE
        return occurrences

    def _clear_caches(self) -> None:
        self._docs, self._occurrences, self._cache_size = {}, {}, 0
