"""Splits the fields of a table's list column, such as `friends`, into names."""

import json
import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from mapfold.kernels.jit import Array

ITEM_PATTERN = re.compile(r"""\s*(?:"((?:[^"]|"")*)"|'([^']*)'(?=\s*(?:[,;|]|$)|\s+')|([^,;|]+))""")


def split_name_lists(lists: pa.Array, people: pa.Array) -> tuple[pa.Array, Array]:
    """Return the names, and the index in `lists` of each. `lists` has Arrow lists or their text."""
    if not pa.types.is_list(lists.type):
        lists = _parse_lists(lists, people)
    names = pc.utf8_trim(lists.flatten().cast(pa.string()).fill_null(""), " ")
    return names, pc.list_parent_indices(lists).to_numpy()


def _parse_lists(texts: pa.Array, people: pa.Array) -> pa.Array:
    items = pc.utf8_trim(texts, "[]{} ")
    # Spaces separate names only where nothing else does, and the person's own name has none.
    keeps_spaces = pc.or_(pc.match_substring_regex(items, "[,;|]"), pc.match_substring(people, " "))
    lists = pc.split_pattern_regex(pc.if_else(keeps_spaces, items, pc.replace_substring(items, " ", ",")), "[,;|]")
    needs_parser = pc.match_substring_regex(texts, r"""^\W*'|"|^\[.*\bnull\b""")
    if not pc.any(needs_parser).as_py():
        return lists
    parsed = (
        _parse_quoted_list(text) if flag else None
        for text, flag in zip(texts.to_pylist(), needs_parser.to_pylist(), strict=True)
    )
    return pc.coalesce(pa.array(parsed, lists.type), lists)


def _parse_quoted_list(text: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        if isinstance(values := json.loads(text, parse_float=str, parse_int=str), list):
            return [str(value) for value in values if value is not None]
    return [
        double.replace('""', '"') or single or bare
        for double, single, bare in ITEM_PATTERN.findall(text.strip("[]{} "))
    ]
