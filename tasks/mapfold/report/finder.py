"""The report's form: a search in an index, or a lookup with one field for each key column."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from mapfold.common.errors import MapfoldError
from mapfold.query.version_reader import VersionReader
from mapfold.report.tables import DisplayTable

PAGE_SIZE = 50
SPACED_LETTER = r"[^\W_\u3040-\u9fff]"
"""A letter or digit of a script that separates its words."""
KEY_LABELS = {
    "bitset": ["value"],
    "bloom_filter": ["key"],
    "common_friends": ["person", "other person, if any"],
    "neighbor_average": ["row", "col"],
}


@dataclass
class Finder:
    labels: Sequence[str]
    values: Sequence[str]
    button_label: str
    message: str | None = None
    matches: DisplayTable | None = None
    match_count: int = 0
    hit_pattern: re.Pattern[str] | None = None
    """Splits a snippet so that the parts at odd indices are hits."""

    @classmethod
    def run(cls, reader: VersionReader, values: Sequence[str], page: int) -> Self:
        queries, version = reader.job_queries, reader.version
        labels = (
            ["words, AND, OR, NOT, prefix*"]
            if queries.search
            else KEY_LABELS.get(reader.job.name) or version.get_key()[:1]
        )
        finder = cls(labels, [*values, *[""] * len(labels)][: len(labels)], "Search" if queries.search else "Look up")
        if not (key := list(filter(None, finder.values))):
            return finder
        try:
            offset = page * PAGE_SIZE
            if queries.search:
                rows, finder.match_count, hit_words, finder.message = queries.search(version).read_page(
                    key[0], offset, PAGE_SIZE
                )
                finder.hit_pattern = _compile_hit_pattern(hit_words)
            else:
                rows = queries.lookup(version, key)
                finder.match_count, rows = len(rows), rows[offset : offset + PAGE_SIZE]
                finder.message = None if finder.match_count else queries.explain_miss(version, key)
            finder.matches = DisplayTable.from_arrow(rows)
        except MapfoldError as error:
            finder.message = str(error)
        return finder


def _compile_hit_pattern(words: Collection[str]) -> re.Pattern[str] | None:
    boundary = f"(?:(?<!{SPACED_LETTER})|(?!{SPACED_LETTER}))"
    alternatives = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(f"{boundary}({alternatives}){boundary}") if words else None
