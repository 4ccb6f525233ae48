"""The search methods of an open version."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.common.urls import PathLike
from mapfold.query.job_queries import JobQueries, Search, load_queries
from mapfold.spec.job import Job

type Queries = Mapping[Any, str] | Iterable[str] | PathLike


class SearchMethods:
    version: Version
    job: Job
    stream: SearchStreams

    @cached_property
    def job_queries(self) -> JobQueries:
        return load_queries(self.job)

    def search(self, query: str, top: int | None = None, *, snippets: bool = False) -> pa.Table:
        """Return the best documents or files, or on the positional index the matching lines."""
        return self.get_search(top).run_query(query, top, snippets)

    def add_line_texts(self, matches: pa.Table) -> pa.Table:
        """Add the column `text` to matching lines, empty where the file has changed. Return other rows as they are."""
        from mapfold.query.input_lines import read_input_lines

        if matches.column_names != ["file", "line"]:
            return matches
        return matches.append_column("text", pa.array(read_input_lines(self.version, matches), pa.string()))

    def search_many(self, queries: Queries, top: int | None = None, *, snippets: bool = False) -> pa.Table:
        """Run queries without operators: a dict by id, a list, whose ids are its indices, or a file."""
        return pa.concat_tables(self.stream.search_many(queries, top, snippets=snippets))

    def get_search(self, top: int | None) -> Search:
        if self.job_queries.search is None:
            raise BadCall(f"{self.version.label} is not an index. Use `lookup` or `query`.")
        if top is not None and top < 1:
            raise BadCall(f"`top` must be at least 1; got {top}.")
        return self.job_queries.search(self.version)


class SearchStreams:
    _reader: SearchMethods

    def search_many(self, queries: Queries, top: int | None = None, *, snippets: bool = False) -> Iterable[pa.Table]:
        search = self._reader.get_search(top)
        if isinstance(queries, str | os.PathLike):
            from mapfold.query.query_file import read_queries

            return search.run_queries(read_queries(os.fspath(queries)), top, snippets)
        items = queries.items() if isinstance(queries, Mapping) else enumerate(queries)
        pairs = [(str(query_id), text) for query_id, text in items]
        for query_id, text in pairs:
            if not isinstance(text, str):
                raise BadCall(f"Query {query_id} must be a string; got {type(text).__name__}.")
        return search.run_queries(pairs, top, snippets)
