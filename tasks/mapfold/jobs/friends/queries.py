"""Queries on a version of `common_friends`."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.rows import get_schema
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.jobs.friends import FriendParams
from mapfold.jobs.friends.graph import build_graph
from mapfold.jobs.friends.people import People
from mapfold.jobs.friends.walk import Accumulators, find_pairs
from mapfold.query.job_queries import JobQueries
from mapfold.query.lookup import cast_keys, read_rows_by_key
from mapfold.storage.parquet import read_table


def lookup_pairs(version: Version, key: Sequence[str]) -> pa.Table:
    """Return the pair of two people, in either order, or all pairs of one person."""
    if len(key) not in (1, 2):
        raise BadCall(f"A key of {version.label} must be one or two people; got {len(key)} values.")
    people, params = cast_keys(version, key), FriendParams.parse(version.manifest.params)
    if len(people) < len(key):
        return read_rows_by_key(version, [])
    rows = _compute_person_pairs(version, people[0], params)
    if len(people) == 1:
        return rows
    partner = pa.scalar(people[1], rows["b"].type)
    has_partner = pc.or_(pc.equal(rows["a"], partner), pc.equal(rows["b"], partner))
    return rows.filter(has_partner)[: len(set(people)) - 1]


def _compute_person_pairs(version: Version, person: Any, params: FriendParams) -> pa.Table:
    """Recompute the pairs from the graph: `result` is sorted by `a`, so finding `b = person` needs a full scan."""
    graph = version.memo.get(
        "graph", lambda: build_graph(People.from_table(read_table(version.list_files("people")[0])), params)
    )
    index = bisect_left(graph.names, person, key=lambda name: name.as_py())
    if index == len(graph.names) or graph.names[index].as_py() != person:
        return read_rows_by_key(version, [])
    pairs = find_pairs(graph, range(index, index + 1), params, Accumulators.allocate(graph), symmetric=True)
    if not params.top:
        pairs = pairs._replace(a=np.minimum(pairs.a, pairs.b), b=np.maximum(pairs.a, pairs.b))
    return pairs.to_table(graph.names.take(pairs.a), graph.names, params).cast(get_schema(version))


QUERIES = JobQueries(lookup_pairs, key_name="one or two people", get_identity_columns=lambda version: ["a", "b"])
