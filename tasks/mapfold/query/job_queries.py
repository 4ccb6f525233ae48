"""The interface that a job implements for queries on its versions."""

import importlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.query.lookup import lookup_single_key
from mapfold.spec.job import Job

if TYPE_CHECKING:
    from mapfold.inputs.split_data import SplitData


@dataclass(frozen=True)
class Membership:
    """The operations behind `contains` and `combine`, for a result that is a bitmap."""

    read_keys: Callable[[SplitData], pa.Array]
    parse_keys: Callable[[Sequence[Any]], pa.Array]
    probe_keys: Callable[[Version, pa.Array], Any]
    """Returns a NumPy boolean for each key."""
    check_combination: Callable[[str, Version, Version], None] = lambda operation, left, right: None


class SearchPage(NamedTuple):
    rows: pa.Table
    match_count: int
    hit_words: Collection[str] = ()
    """The words of the snippets that match the query, as they are written there."""
    snippet_error: str | None = None


class Search(Protocol):
    def read_page(self, query: str, offset: int, limit: int) -> SearchPage: ...

    def run_query(self, query: str, top: int | None, snippets: bool) -> pa.Table: ...

    def run_queries(self, queries: Sequence[tuple[str, str]], top: int | None, snippets: bool) -> Iterable[pa.Table]:
        """Take pairs of an id and a query without operators."""


@dataclass(frozen=True)
class JobQueries:
    lookup: Callable[[Version, Sequence[str]], pa.Table] = lookup_single_key
    key_name: str = "key"
    """Describes the argument of `lookup` to the user."""
    explain_miss: Callable[[Version, Sequence[str]], str | None] = lambda version, key: None
    get_identity_columns: Callable[[Version], Sequence[str]] = Version.get_key
    """Returns the columns that identify a row in `diff`, or raises if the job has no diff."""
    has_duplicate_rows: bool = False
    """Whether `result` may have equal rows in different files."""
    search: Callable[[Version], Search] | None = None
    membership: Membership | None = None


def load_queries(job: Job) -> JobQueries:
    return cast(JobQueries, importlib.import_module(f"{job.package}.queries").QUERIES)
