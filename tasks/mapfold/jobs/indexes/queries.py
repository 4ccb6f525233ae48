"""Queries on an index."""

from collections.abc import Sequence

import pyarrow as pa

from mapfold.catalog.rows import get_schema
from mapfold.catalog.version import Version
from mapfold.jobs.indexes.search.numbering import has_search_files
from mapfold.jobs.indexes.search.searcher import Searcher
from mapfold.query.job_queries import JobQueries
from mapfold.query.lookup import cast_keys, lookup_single_key


def get_searcher(version: Version) -> Searcher:
    return version.memo.get("searcher", lambda: Searcher(version))


def lookup_word(version: Version, key: Sequence[str]) -> pa.Table:
    if len(key) != 1 or not has_search_files(version) or not cast_keys(version, key):
        return lookup_single_key(version, key)
    return pa.table(get_searcher(version).read_word_rows(key[0]), get_schema(version))


def explain_miss(version: Version, key: Sequence[str]) -> str | None:
    index = get_searcher(version).index
    (word,), (tokens,) = key, index.analyzer.split_texts(key)
    if len(tokens) > 1:
        return f"This index splits {word!r} into {len(tokens)} tokens, but `lookup` takes one. Use `search`."
    if any(token.is_stop_word for token in tokens):
        return f"{word!r} is one of this index's stop words."
    terms, source = [term for token in tokens for term in index.find_terms(token.written)], index.source
    if not (variants := sorted({variant for term in terms for variant in source.get_words(source.find_entries(term))})):
        return None
    return f"The index stores {word!r} as {', '.join(map(repr, variants))}. `search` matches any of them."


QUERIES = JobQueries(
    lookup_word,
    key_name="word",
    explain_miss=explain_miss,
    get_identity_columns=lambda version: [name for name in get_schema(version).names if name != "count"],
    search=get_searcher,
)
