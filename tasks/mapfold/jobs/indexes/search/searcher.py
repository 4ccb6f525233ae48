"""Runs queries on one version. Documents and files are ranked by BM25; lines are returned in input order."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched
from operator import call

import numpy as np
import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall, MapfoldError
from mapfold.common.resources import ResourceBudget
from mapfold.common.threads import map_parallel
from mapfold.jobs.indexes.query_parser import parse_query
from mapfold.jobs.indexes.search.index_reader import IndexReader
from mapfold.jobs.indexes.search.matcher import NO_DOCS, Matcher
from mapfold.jobs.indexes.search.numbering import DocumentNumbers
from mapfold.jobs.indexes.search.plan import Plan
from mapfold.jobs.indexes.search.planner import Planner
from mapfold.jobs.indexes.search.ranker import Ranker
from mapfold.jobs.indexes.search.scored_lists import HitSelector
from mapfold.jobs.indexes.search.snippets import SnippetSelector
from mapfold.jobs.indexes.search.stored_records import StoredRecords
from mapfold.kernels.jit import Array
from mapfold.query.job_queries import SearchPage

DEFAULT_TOP = 10
ALL_MATCHES = 1 << 40
QUERY_BATCH_SIZE = 256
QUERIES_PER_TASK = 8


class Searcher:
    """It runs one query at a time, because queries share its caches."""

    def __init__(self, version: Version) -> None:
        self.index, self._version, self._lock = IndexReader(version), version, threading.RLock()
        self._records = StoredRecords(version)

    def run_query(self, query: str, top: int | None, snippets: bool) -> pa.Table:
        tree = parse_query(query)
        with self._lock:
            plan = self._planner.plan_query(tree)
            return self._build_table({}, [plan], [self._prepare_hits(plan, top)()], snippets)

    def read_page(self, query: str, offset: int, limit: int) -> SearchPage:
        """Count all matches, but read the stored columns and the snippets of one page only."""
        tree = parse_query(query)
        with self._lock:
            plan = self._planner.plan_query(tree)
            numbers, scores = self._prepare_hits(plan, ALL_MATCHES)()
            hits = [(numbers[offset : offset + limit], scores[offset : offset + limit])]
            try:
                rows = self._build_table({}, [plan], hits, snippets=True)
            except MapfoldError as error:
                return SearchPage(self._build_table({}, [plan], hits, snippets=False), len(numbers), (), str(error))
            hit_words = SnippetSelector(self.index.analyzer, plan).find_hit_words(rows["snippet"].to_pylist())
            return SearchPage(rows, len(numbers), hit_words)

    def run_queries(self, queries: Sequence[tuple[str, str]], top: int | None, snippets: bool) -> Iterator[pa.Table]:
        padded_queries = [("", ""), *queries]  # the empty query provides the schema if `queries` is empty
        for batch in batched(padded_queries, QUERY_BATCH_SIZE, strict=False):
            with self._lock:
                plans = [self._plan_plain_text(query_id, text) for query_id, text in batch]
                hits = self._find_all_hits(plans, top)
                hit_counts = [len(numbers) for numbers, _ in hits]
                query_ids = pa.array([query_id for query_id, _ in batch]).take(np.arange(len(batch)).repeat(hit_counts))
                ranks = pa.array(np.concatenate([np.arange(1, count + 1) for count in hit_counts]))
                rows = self._build_table({"query_id": query_ids, "rank": ranks}, plans, hits, snippets)
            yield rows

    def read_word_rows(self, word: str) -> dict[str, pa.Array]:
        with self._lock:
            return self.index.read_word_rows(word)

    @cached_property
    def _matcher(self) -> Matcher:
        numbers = self.index.numbers
        return Ranker(self.index, numbers.lengths) if isinstance(numbers, DocumentNumbers) else Matcher(self.index)

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.index, self._matcher)

    def _plan_plain_text(self, query_id: str, text: str) -> Plan:
        try:
            return self._planner.plan_plain_text(text)
        except BadCall as error:
            raise BadCall(f"Query {query_id}: {error}") from None

    def _find_all_hits(self, plans: Sequence[Plan], top: int | None) -> list[tuple[Array, Array]]:
        """This thread decodes postings while others rank them, several queries at a time to limit thread switches."""
        tasks = batched((self._prepare_hits(plan, top) for plan in plans), QUERIES_PER_TASK, strict=False)
        results = map_parallel(lambda task: list(map(call, task)), tasks, ResourceBudget.resolve().workers)
        return [hits for task_hits in results for hits in task_hits]

    def _prepare_hits(self, plan: Plan, top: int | None) -> HitSelector:
        """Lines have no scores."""
        matcher = self._matcher
        matcher.trim_caches()
        if isinstance(matcher, Ranker):
            return matcher.prepare_ranking(plan, top or DEFAULT_TOP)
        if (numbers := matcher.find_matches(plan)) is None:
            raise BadCall(
                "The query would match lines that contain none of its terms. Add a required term: `a AND NOT b`."
            )
        return lambda: (numbers[:top], NO_DOCS)

    def _build_table(
        self, columns: dict[str, pa.Array], plans: Sequence[Plan], hits: Sequence[tuple[Array, Array]], snippets: bool
    ) -> pa.Table:
        numbers, scores = hits[0] if len(hits) == 1 else map(np.concatenate, zip(*hits, strict=True))
        columns |= self.index.numbers.get_columns(numbers)
        if self.index.is_ranked:
            columns["score"] = pa.array(scores)
        if self._records.kept_types:
            columns |= self._records.read_first_values(numbers)
        if snippets:
            hit_plans = [plan for plan, (plan_numbers, _) in zip(plans, hits, strict=True) for _ in plan_numbers]
            columns["snippet"] = pa.array(self._build_snippets(columns, numbers, hit_plans), pa.string())
        return pa.Table.from_arrays(list(columns.values()), names=list(columns))

    def _build_snippets(self, columns: dict[str, pa.Array], numbers: Array, plans: Sequence[Plan]) -> list[str]:
        # The readers of input files load DuckDB, which no other query needs.
        from mapfold.jobs.indexes.search.document_texts import iter_file_texts, read_document_texts
        from mapfold.query.input_lines import read_input_lines

        if not self.index.is_ranked:
            return read_input_lines(self._version, pa.table(columns), requires_input=True)
        texts: Sequence[Iterable[str]]
        if "doc_id" in columns:
            texts = read_document_texts(self._version, self._records, numbers, columns["doc_id"])
        else:
            texts = [iter_file_texts(self._version, name) for name in columns["file"].to_pylist()]
        return [
            SnippetSelector(self.index.analyzer, plan).select_snippet(hit_texts)
            for plan, hit_texts in zip(plans, texts, strict=True)
        ]
