"""A query as the terms of one index. NOT occurs only in the leaves."""

from collections.abc import Iterator
from typing import NamedTuple


class Slot(NamedTuple):
    """One token of a query."""

    terms: tuple[str, ...]
    """Usually one. Several count as one term."""
    is_prefix: bool = False


type Phrase = tuple[Slot | None, ...]
"""Consecutive tokens, usually one. None is a stop word, which is never at either end."""


class Match(NamedTuple):
    phrase: Phrase
    is_negated: bool = False
    is_scored: bool = True


class Group(NamedTuple):
    requires_all: bool
    operands: list[Plan]


type Plan = Match | Group


def iter_scored_phrases(plan: Plan) -> Iterator[Phrase]:
    """Yield them in the query's order, including repeats."""
    if isinstance(plan, Group):
        for operand in plan.operands:
            yield from iter_scored_phrases(operand)
    elif plan.is_scored:
        yield plan.phrase


def is_uniform(plan: Plan, requires_all: bool) -> bool:
    """Return whether `plan` is only an intersection, or only a union, of scored phrases."""
    if isinstance(plan, Match):
        return plan.is_scored
    return plan.requires_all == requires_all and all(is_uniform(operand, requires_all) for operand in plan.operands)
