"""Converts queries to plans. A word without tokens, or of only stop words, is dropped from its query."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from mapfold.common.errors import BadCall
from mapfold.jobs.indexes.folding import fold_word
from mapfold.jobs.indexes.query_parser import Leaf, Node, Operation, check_token_count
from mapfold.jobs.indexes.search.analyzer import Token
from mapfold.jobs.indexes.search.index_reader import IndexReader
from mapfold.jobs.indexes.search.matcher import Matcher
from mapfold.jobs.indexes.search.plan import Group, Match, Phrase, Plan, Slot
from mapfold.jobs.indexes.search_files import POSITION_GAP

MAX_CACHED_LEAF_COUNT = 1 << 17


class Planner:
    def __init__(self, index: IndexReader, matcher: Matcher) -> None:
        self._index, self._matcher = index, matcher
        self._phrases: dict[Leaf, Phrase] = {}

    def plan_query(self, tree: Node) -> Plan:
        leaves = list(_iter_leaves(tree))
        phrases = self._build_phrases(leaves)
        if isinstance(tree, Operation) and tree.operator == "WORDS":
            if all(leaf.kind == "word" for leaf in leaves):  # no operators
                phrases = [part for phrase in phrases for part in self._split_if_unmatched(phrase)]
            return Group(False, [Match(phrase) for phrase in phrases if phrase])
        return self._build_plan(tree, is_negated=False, is_scored=True) or Group(False, [])

    def plan_plain_text(self, text: str) -> Plan:
        """Return the union of the tokens of `text`, or in a positional index of its words."""
        phrases = self._build_phrases([Leaf("word", word) for word in text.split()])
        if self._index.is_ranked:
            phrases = [(slot,) for phrase in phrases for slot in phrase if slot]
        return Group(False, [Match(phrase) for phrase in phrases if phrase])

    def _split_if_unmatched(self, phrase: Phrase) -> Iterable[Phrase]:
        if len(phrase) < 2 or len(self._matcher.get_docs(phrase)):
            return [phrase]
        return [(slot,) for slot in phrase if slot]

    def _build_plan(self, node: Node, is_negated: bool, is_scored: bool) -> Plan | None:
        if isinstance(node, Leaf):
            phrase = self._phrases[node]
            return Match(phrase, is_negated, is_scored and not is_negated) if phrase else None
        if node.operator in ("NOT", "FILTER"):
            is_not = node.operator == "NOT"
            return self._build_plan(node.operands[0], is_negated != is_not, is_scored and is_not)
        pairs = [(operand, self._build_plan(operand, is_negated, is_scored)) for operand in node.operands]
        plans, is_and = [plan for _, plan in pairs if plan], node.operator == "AND"
        if is_and and len(plans) < len(pairs) and all(_is_exclusion(operand) for operand, plan in pairs if plan):
            return None  # every positive operand was a stop word
        return Group(is_and != is_negated, plans) if len(plans) > 1 else next(iter(plans), None)

    def _build_phrases(self, leaves: Sequence[Leaf]) -> list[Phrase]:
        check_token_count(len(leaves))
        if len(self._phrases) > MAX_CACHED_LEAF_COUNT:
            self._phrases.clear()
        if new_leaves := [leaf for leaf in leaves if leaf not in self._phrases]:
            token_lists = self._index.analyzer.split_texts([leaf.text for leaf in new_leaves])
            check_token_count(sum(map(len, token_lists)))
            for leaf, tokens in zip(new_leaves, token_lists, strict=True):
                self._phrases[leaf] = self._build_phrase(leaf, tokens)
        phrases = [self._phrases[leaf] for leaf in leaves]
        check_token_count(sum(map(len, phrases)))
        return phrases

    def _build_phrase(self, leaf: Leaf, tokens: list[Token]) -> Phrase:
        slots = [None if token.is_stop_word else Slot(self._index.find_terms(token.written)) for token in tokens]
        if leaf.kind == "prefix" and tokens:
            slots[-1] = self._build_prefix_slot(tokens[-1].written)
        if len(slots) == 1:
            return tuple(filter(None, slots))
        indices = [index for index, slot in enumerate(slots) if slot]
        if any(index - previous > POSITION_GAP for previous, index in pairwise(indices)):
            raise BadCall(f"A phrase has {POSITION_GAP} or more consecutive stop words. Shorten it.")
        if leaf.kind == "phrase" and len(indices) > 1 and not self._index.source.has_positions:
            if self._index.version.manifest.job == "file_index":
                remedy = "`file_index` stores no positions. Join its words with AND, or use `document_index`"
            else:
                remedy = f"{self._index.version.label} has format 1, which stores no positions. Run the job again"
            raise BadCall(f'"{leaf.text}" is a phrase, and {remedy}.')
        return tuple(slots[indices[0] : indices[-1] + 1]) if indices else ()

    def _build_prefix_slot(self, written: str) -> Slot:
        index, prefix = self._index, fold_word(written)
        if index.analyzer.params.stem and not index.has_written_words:
            cause = f"{index.version.label} has format 1, which stores only stems"
            if index.find_terms(written) != (prefix,) or not len(index.source.find_entries(prefix, is_prefix=True)):
                raise BadCall(f"{cause}, so it cannot match {written}*. Run the job again.")
            logging.getLogger("mapfold").warning(f"{cause}, so {written}* may miss words. Run the job again.")
        return Slot((prefix,), is_prefix=True)


def _is_exclusion(node: Node) -> bool:
    return isinstance(node, Operation) and node.operator == "NOT"


def _iter_leaves(node: Node) -> Iterator[Leaf]:
    if isinstance(node, Leaf):
        yield node
    elif node.operator != "FILTER":  # its operand is elsewhere in the tree too
        for operand in node.operands:
            yield from _iter_leaves(operand)
