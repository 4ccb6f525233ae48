"""The graph as adjacency lists, with the cost of finding each person's pairs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mapfold.common.errors import BadInput
from mapfold.jobs.friends import FriendParams
from mapfold.jobs.friends.links import ANY_DIRECTION, INCOMING, OUTGOING
from mapfold.jobs.friends.people import AdjacencyLists, People
from mapfold.kernels.jit import Array, compile_kernel

HOP_DIRECTIONS = {
    "mutual": (ANY_DIRECTION, ANY_DIRECTION),
    "listed_by": (INCOMING, OUTGOING),
    "lists": (OUTGOING, INCOMING),
}
"""For each `direction`, the flags of the edges from a person to a common friend, and from there to the partner."""

WEIGHT_SCALE = 2.0**48
"""Weights are multiples of its inverse, so a sum below 32 is exact, and equal weights in any order tie."""


class Graph(NamedTuple):
    names: pa.Array
    adjacency: AdjacencyLists
    """All edges, in either direction."""
    first_hop: AdjacencyLists
    """Each person's candidate common friends."""
    second_hop: AdjacencyLists
    """The people for whom each person can be a common friend."""
    costs: Array
    """For each person, an upper bound on the number of two-hop paths to traverse."""
    candidate_pair_count: float
    """The number of paths that the traversal visits, counting a path and its reverse once."""
    tie_ranks: Array
    weights: Array
    """Each person's Adamic-Adar weight as a common friend. Empty for any other `similarity`."""


def build_graph(people: People, params: FriendParams) -> Graph:
    # In a bipartite graph, an id's outgoing edges belong to the first kind, and its incoming edges to the second.
    hop_flags = HOP_DIRECTIONS["lists" if params.bipartite else params.direction]
    first_hop, second_hop = (people.adjacency.filter(people.direction_flags & flags > 0) for flags in hop_flags)
    if params.pairs == "friends":  # each edge costs a binary search per item of the shorter list
        costs = _sum_neighbor_costs(people.adjacency, first_hop.degrees, first_hop.degrees)
        pair_count = costs.sum(dtype=np.float64) / 2
    else:
        costs = _sum_neighbor_costs(first_hop, second_hop.degrees, np.full(len(people.names), len(people.names)))
        pair_count = second_hop.degrees.astype(np.float64) @ (second_hop.degrees - 1) / 2
    weights = _compute_weights(second_hop.degrees) if params.similarity == "adamic_adar" else np.zeros(0)
    return Graph(
        people.names, people.adjacency, first_hop, second_hop, costs, float(pair_count), people.tie_ranks, weights
    )


def _compute_weights(degrees: Array) -> Array:
    """A person of degree 1 is common to no pair, so that weight is unused."""
    return np.asarray(np.round(WEIGHT_SCALE / np.log(np.maximum(degrees, 2))) / WEIGHT_SCALE)


@compile_kernel
def _sum_neighbor_costs(adjacency: AdjacencyLists, costs: Array, max_costs: Array) -> Array:
    """Return, for each person, the sum of the neighbors' `costs`, each capped at `max_costs[person]`."""
    totals = np.zeros(len(max_costs), np.int64)
    for person in range(len(max_costs)):
        for neighbor in adjacency.neighbors[adjacency.offsets[person] : adjacency.offsets[person + 1]]:
            totals[person] += min(costs[neighbor], max_costs[person])
    return totals


def check_max_pairs(graph: Graph, params: FriendParams) -> None:
    pair_count = graph.candidate_pair_count * (2 if params.top else 1)
    if pair_count > params.max_pairs:
        degrees = graph.second_hop.degrees
        hubs = ", ".join(f"{graph.names[hub]} ({degrees[hub]:,} links)" for hub in np.argsort(-degrees)[:3])
        alternative = "" if params.bipartite else ", set `pairs` to friends,"
        raise BadInput(
            f"The graph has {pair_count:,.0f} candidate pairs, and `max_pairs` is {params.max_pairs:,}. The largest "
            f"hubs are {hubs}. Remove them from the input{alternative} or increase `max_pairs`."
        )
