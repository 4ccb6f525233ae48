"""Selects the passage of a text that has the most of a query's tokens."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from mapfold.jobs.indexes.folding import fold_word
from mapfold.jobs.indexes.search.analyzer import Analyzer
from mapfold.jobs.indexes.search.plan import Plan, Slot, iter_scored_phrases

SNIPPET_LENGTH = 200
MAX_HIT_SPAN = 160
ELLIPSIS = "\u2026"
PIECE_PATTERN = re.compile(r"[^\s\u3001\u3002\uff01\uff0c\uff1b\uff1f]{1,80}[\u3001\u3002\uff01\uff0c\uff1b\uff1f]*")
"""A word, or a clause of text without spaces. A snippet starts and ends at their boundaries."""


class SnippetSelector:
    def __init__(self, analyzer: Analyzer, plan: Plan) -> None:
        self._analyzer, phrases = analyzer, list(iter_scored_phrases(plan))
        self._slots = {slot for phrase in phrases for slot in phrase if slot}
        self._adjacent_slots = {pair for phrase in phrases for pair in pairwise(filter(None, phrase))}
        self._piece_slots: dict[str, list[Slot]] = {}
        self._hit_words: set[str] = set()

    def select_snippet(self, texts: Iterable[str]) -> str:
        """Return the best passage of any of `texts`. Of equally good ones, the first that is not a short title wins."""
        passages = (self._select_passage(text) for text in texts if text.strip())
        return max(passages, key=lambda passage: (passage[0], len(passage[1]) > 80), default=((), ""))[1]

    def find_hit_words(self, texts: Iterable[str]) -> set[str]:
        self._match_pieces(list({piece for text in texts for piece in PIECE_PATTERN.findall(text)}))
        return self._hit_words

    def _select_passage(self, text: str) -> tuple[tuple[int, ...], str]:
        pieces = list(PIECE_PATTERN.finditer(text))
        self._match_pieces(list({piece[0] for piece in pieces} - self._piece_slots.keys()))
        hits = [piece for piece in pieces if self._piece_slots[piece[0]]]
        quality, start, end = max(self._iter_windows(hits), key=lambda window: window[0], default=((0, 0, 0), 0, 0))
        start = max(0, min(start - (SNIPPET_LENGTH - (end - start)) // 2, len(text.rstrip()) - SNIPPET_LENGTH))
        shown = [piece for piece in pieces if start <= piece.start() and piece.end() <= start + SNIPPET_LENGTH]
        if not shown:
            return quality, ""
        passage = " ".join(text[shown[0].start() : shown[-1].end()].split())
        return quality, ELLIPSIS * (shown[0] is not pieces[0]) + passage + ELLIPSIS * (shown[-1] is not pieces[-1])

    def _iter_windows(self, hits: Sequence[re.Match[str]]) -> Iterator[tuple[tuple[int, ...], int, int]]:
        """Yield the quality, the start and the end of the longest window that starts at each hit."""
        stop = 0
        for first, first_hit in enumerate(hits):
            while stop < len(hits) and hits[stop].end() - first_hit.start() <= MAX_HIT_SPAN:
                stop += 1
            stop = max(stop, first + 1)
            slots = [slot for hit in hits[first:stop] for slot in self._piece_slots[hit[0]]]
            quality = len(self._adjacent_slots.intersection(pairwise(slots))), len(set(slots)), len(slots)
            yield quality, first_hit.start(), hits[stop - 1].end()

    def _match_pieces(self, pieces: Sequence[str]) -> None:
        prefix_slots = [slot for slot in self._slots if slot.is_prefix]
        term_slots = {term: slot for slot in self._slots if not slot.is_prefix for term in slot.terms}
        for piece, tokens in zip(pieces, self._analyzer.split_texts(pieces), strict=True):
            words, self._piece_slots[piece] = [token.written for token in tokens if not token.is_stop_word], []
            for word, term in zip(words, self._analyzer.to_terms(words), strict=True):
                matches = [slot for slot in prefix_slots if fold_word(word).startswith(slot.terms[0])]
                self._piece_slots[piece] += [term_slots[term], *matches] if term in term_slots else matches
                if matches or term in term_slots:
                    self._hit_words.add(word)
