"""The steps of `common_friends`. The shuffle moves edges, not pairs, and the reduce divides the traversal by cost."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.rows import iter_rows
from mapfold.catalog.version import Version
from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.context import Context
from mapfold.engine.partition import Partition
from mapfold.engine.shuffle_query import GROUP_BY_KEY, ShuffleQuery
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.steps import Steps
from mapfold.formats.exports import Exporter, JobFormat
from mapfold.formats.hadoop import join_escaped
from mapfold.formats.table_writer import encode_dictionary
from mapfold.formats.text import Chunks, render_parallel
from mapfold.inputs.id_types import infer_id_type
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.friends import FriendParams
from mapfold.jobs.friends.edges import read_edges
from mapfold.jobs.friends.graph import Graph, build_graph, check_max_pairs
from mapfold.jobs.friends.layouts import get_detectors
from mapfold.jobs.friends.links import INCOMING, OUTGOING, PERSON_SHIFT, encode_links, merge_links
from mapfold.jobs.friends.people import People
from mapfold.jobs.friends.walk import Accumulators, find_pairs
from mapfold.kernels.interning import intern_strings
from mapfold.kernels.spans import compute_offsets
from mapfold.shuffle.packed_table import PACKED_TABLE
from mapfold.shuffle.packed_writer import compute_buckets, pack_groups
from mapfold.spec.table import Table

JOB_SQL_DIRECTORY = SQL_DIRECTORY / "common_friends"
SHUFFLES = {
    "people": ShuffleQuery(JOB_SQL_DIRECTORY / "people.sql", is_global=True),
    **GROUP_BY_KEY,
}
COST_PER_BATCH = 1 << 20


def get_tables(context: Context[FriendParams]) -> dict[str, Table]:
    id_type = pa.type_for_alias(context.side_data["id_type"])
    friends_column = {} if context.params.counts_only else {"friends": pa.list_(id_type)}
    score_column = {"score": pa.float64()} if context.params.similarity else {}
    result_schema = pa.schema({"a": id_type, "b": id_type, "count": pa.int64(), **friends_column, **score_column})
    people_schema = pa.schema({"name": id_type, "tie_rank": pa.int64(), "links": pa.list_(pa.int64())})
    return {
        "result": Table(result_schema, ["a"] if context.params.top else ["a", "b"]),
        "people": Table(people_schema, ["name"]),
    }


def map_edges(split: SplitData, context: Context[FriendParams]) -> dict[str, pa.Table]:
    """Emit each edge twice, once for each endpoint. Self-loops are dropped, unless `bipartite`."""
    name_spans, sources, targets = read_edges(split)
    name_indices, names = intern_strings(name_spans[np.concatenate([sources, targets])])
    sources, targets = np.split(name_indices, 2)
    is_person = np.full(len(names), not context.params.bipartite)
    if context.params.bipartite:
        is_person[sources] = True
    elif (is_loop := sources == targets).any():
        sources, targets = sources[~is_loop], targets[~is_loop]
    links = np.concatenate([encode_links(sources, targets, OUTGOING), encode_links(targets, sources, INCOMING)])
    links, ids = merge_links(links), names.to_arrow().cast(context.side_data["id_type"])
    packed = pack_groups(ids, compute_buckets(names), (links >> PERSON_SHIFT).astype(np.uint32), links)
    return {"names": pa.table({"name": ids, "is_person": is_person}), PACKED_TABLE: packed}


def reduce_pairs(partition: Partition, context: Context[FriendParams]) -> Iterator[tuple[str, pa.Table]]:
    graph, params = partition.get_shared(_load_graph), context.params
    check_max_pairs(graph, params)
    if partition.index == 0:
        people = partition.get_shared(People.from_shuffle)
        yield from (("people", batch) for batch in people.iter_batches())
        partition.counters.update(_count_graph(people, graph, params))
    cumulative_costs = compute_offsets(graph.costs)
    total_cost, partition_count = int(cumulative_costs[-1]), partition.segment.partition_count
    start_cost = total_cost * partition.index // partition_count
    stop_cost = total_cost * (partition.index + 1) // partition_count
    cost_boundaries = [*range(start_cost, stop_cost, COST_PER_BATCH), stop_cost]
    batch_boundaries = np.unique(np.searchsorted(cumulative_costs, cost_boundaries)).tolist()
    accumulators = Accumulators.allocate(graph)
    for start, stop in pairwise(batch_boundaries):
        pairs = find_pairs(graph, range(start, stop), params, accumulators, symmetric=bool(params.top))
        a_names = encode_dictionary(pairs.a - np.int32(start), graph.names[start:stop])
        yield "result", pairs.to_table(a_names, graph.names, params)


def _count_graph(people: People, graph: Graph, params: FriendParams) -> dict[str, int]:
    if params.bipartite:
        return {
            "people": int(np.count_nonzero(graph.first_hop.degrees)),
            "items": int(np.count_nonzero(graph.second_hop.degrees)),
            "links": len(graph.first_hop.neighbors),
        }
    return {
        "people": len(people.names),
        "links": len(people.direction_flags) // 2,
        "one_way_links": int(np.count_nonzero(people.direction_flags == OUTGOING)),
    }


def _load_graph(partition: Partition) -> Graph:
    return build_graph(partition.get_shared(People.from_shuffle), cast(FriendParams, partition.context.params))


def summarize_run(counters: Counter[str], staged: StagedVersion, context: Context[FriendParams]) -> dict[str, Any]:
    names = ("people", "items", "links") if context.params.bipartite else ("people", "links", "one_way_links")
    return {"pairs": staged.get_row_count()} | {name: counters[name] for name in names}


def export_hadoop(version: Version) -> Chunks:
    def render_lines(rows: pa.Table) -> pa.Array:
        has_friends = "friends" in rows.column_names
        value = pc.binary_join(rows["friends"].cast(pa.list_(pa.string())), "--") if has_friends else rows["count"]
        return join_escaped([rows["a"], rows["b"], "\t", value, "\n"])

    return render_parallel(render_lines, iter_rows(version))


STEPS = Steps(
    get_detectors=get_detectors,
    get_side_data=lambda files, params: {"id_type": infer_id_type(files, "source", "target")},
    map=map_edges,
    get_shuffles=lambda context: SHUFFLES,
    reduce=reduce_pairs,
    get_tables=get_tables,
    summarize=summarize_run,
    exporter=Exporter({"hadoop": JobFormat(".txt", export_hadoop)}),
    reduce_size_factor=8,
    map_memory_factor=64,
)
