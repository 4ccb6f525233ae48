"""Parses the query language: words, `prefix*`, "phrases", AND, OR, NOT, `+word`, `-word` and parentheses.

Adjacent words are joined by OR, and AND has higher precedence. A NOT that follows neither AND nor OR excludes its
operand from the whole expression to its left. A sign applies to the whole expression in its parentheses.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

from mapfold.common.errors import BadCall

MAX_DEPTH = 50
MAX_TOKEN_COUNT = 10_000
SIGN_PATTERN = r'(?<![^\s(&|])[-+!](?=["\u201c(]|(?![-+!])[^\s()"\u201c]*\w)'
WORD_PATTERN = r'(?:[^\s()"\u201c&|]|&(?!&)|\|(?!\|))+'
TOKEN_PATTERN = re.compile(rf'(?P<sign>{SIGN_PATTERN})|["\u201c][^"\u201d]*["\u201d]?|[()]|&&|\|\||{WORD_PATTERN}')
OPERATOR_NAMES = {"&&": "AND", "||": "OR"}
UNSUPPORTED_PATTERN = re.compile(
    r"""(?P<a_field_name>[A-Za-z_][\w.]*:[^\s:/\\])
    |(?P<a_range>[\[{]\S+\ TO\ \S+[\]}])
    |(?P<a_regular_expression>/[^\s/]+/(?![^\s)]))
    |[^\s()"]*?(?:
        (?P<fuzzy_or_proximity_search>(?<=[^\s(])~[\d.]*(?![^\s)]))
        |(?P<a_boost>(?<=[^\s(])\^[\d.]+(?![^\s)]))
        |(?P<a_wildcard_inside_a_word>\*\w|[A-Za-z]\?+[A-Za-z])
    )""",
    re.VERBOSE,
)
"""Lucene's other syntax, at the start of a word."""


class Leaf(NamedTuple):
    kind: Literal["word", "prefix", "phrase"]
    text: str


class Operation(NamedTuple):
    operator: Literal["AND", "OR", "NOT", "WORDS", "FILTER"]
    """WORDS is a whole query of adjacent leaves. FILTER must match, and adds nothing to the score."""
    operands: list[Node]


type Node = Leaf | Operation


def parse_query(query: str) -> Node:
    words = query.split()
    if all(map(str.isalnum, words)) and words and {"AND", "OR", "NOT"}.isdisjoint(words):
        return Operation("WORDS", [Leaf("word", word) for word in words])
    parser = _Parser(query)
    tree = parser.parse_group(0)
    if parser.next_token:
        raise parser.build_error("this bracket has no matching opening bracket")
    operands = tree.operands if isinstance(tree, Operation) and tree.operator == "OR" else [tree]
    return Operation("WORDS", operands) if len(operands) == len(parser.tokens) else tree


def check_token_count(token_count: int) -> None:
    if token_count > MAX_TOKEN_COUNT:
        raise BadCall(f"The query has {token_count:,} tokens; the limit is {MAX_TOKEN_COUNT:,}.")


def _join_operands(operator: Literal["AND", "OR"], operands: Sequence[Node | None]) -> Node | None:
    nodes = [operand for operand in operands if operand]
    return Operation(operator, nodes) if len(nodes) > 1 else next(iter(nodes), None)


class _Parser:
    """A method returns None for an expression of only `-word`, which is among `_signed_filters` instead."""

    def __init__(self, query: str) -> None:
        self.query, self.tokens, self.index = query, list(TOKEN_PATTERN.finditer(query)), 0
        check_token_count(len(self.tokens))
        self._texts = [*(OPERATOR_NAMES.get(token[0], token[0]) for token in self.tokens), ""]
        self._signed_filters: list[Node] = []

    @property
    def next_token(self) -> str:
        return self._texts[self.index]

    def accept(self, token: str) -> bool:
        """Consume the next token if it equals `token`, and return whether it did."""
        is_match = self._texts[self.index] == token
        self.index += is_match
        return is_match

    def parse_group(self, depth: int) -> Node:
        outer_filters, self._signed_filters = self._signed_filters, []
        tree = _join_operands("AND", [self.parse_or(depth), *self._signed_filters])
        self._signed_filters = outer_filters
        assert tree
        return tree

    def parse_or(self, depth: int) -> Node | None:
        alternatives, filters = [self.parse_and(depth)], list[Node | None]()
        while self.next_token not in ("", ")"):
            if self.accept("NOT"):
                filters.append(Operation("NOT", [self.parse_operand(depth + 1)]))
                while self.accept("AND"):
                    filters.append(self.parse_signed_operand(depth))
                continue
            self.accept("OR")
            if filters:
                depth += 1
                alternatives, filters = [_join_operands("AND", [_join_operands("OR", alternatives), *filters])], []
            alternatives.append(self.parse_and(depth))
        return _join_operands("AND", [_join_operands("OR", alternatives), *filters])

    def parse_and(self, depth: int) -> Node | None:
        operands = [self.parse_signed_operand(depth)]
        while self.accept("AND"):
            operands.append(self.parse_signed_operand(depth))
        return _join_operands("AND", operands)

    def parse_signed_operand(self, depth: int) -> Node | None:
        if not self.is_at_sign():
            return self.parse_operand(depth)
        is_required, self.index = self.next_token == "+", self.index + 1
        operand = self.parse_operand(depth + 1)
        self._signed_filters.append(Operation("FILTER" if is_required else "NOT", [operand]))
        return operand if is_required else None

    def is_at_sign(self) -> bool:
        return self.index < len(self.tokens) and self.tokens[self.index].lastgroup == "sign"

    def parse_operand(self, depth: int) -> Node:
        token, token_index = self.next_token, self.index
        if depth > MAX_DEPTH:
            raise self.build_error(f"the nesting depth exceeds the limit of {MAX_DEPTH}")
        if self.accept("NOT"):
            return Operation("NOT", [self.parse_operand(depth + 1)])
        if self.accept("("):
            subtree = self.parse_group(depth + 1)
            if not self.accept(")"):
                raise self.build_error("this bracket is not closed", token_index)
            return subtree
        if token in ("", ")", "AND", "OR") or self.is_at_sign():
            raise self.build_error("expected a word")
        if token == "*":
            raise self.build_error("expected a prefix before *")
        is_quoted = token[0] in '"\u201c'
        if not is_quoted and (match := UNSUPPORTED_PATTERN.match(self.query, self.tokens[token_index].start())):
            feature = str(match.lastgroup).replace("_", " ")
            raise self.build_error(f"{feature} is not supported; if this is text, put it in quotes")
        self.index += 1
        if not is_quoted:
            return Leaf("prefix", token[:-1]) if token.endswith("*") else Leaf("word", token)
        if len(token) == 1 or token[-1] not in '"\u201d':
            raise self.build_error("this quote is not closed", token_index)
        return Leaf("phrase", token[1:-1])

    def build_error(self, cause: str, token_index: int | None = None) -> BadCall:
        """Return an error with a caret under the token at `token_index`, by default the next token."""
        token_index = self.index if token_index is None else token_index
        column = self.tokens[token_index].start() if token_index < len(self.tokens) else len(self.query)
        before = re.sub(r"\s", " ", self.query[max(0, column - 60) : column])
        after = re.sub(r"\s", " ", self.query[column : column + 60])
        width = sum(1 + (unicodedata.east_asian_width(character) in ("W", "F")) for character in before)
        return BadCall(f"Bad query at character {column + 1}: {cause}.\n  {before}{after}\n  {' ' * width}^")
