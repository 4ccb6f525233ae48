"""Traverses the two-hop paths from each person, which yields the pairs already grouped by person."""

import heapq
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from mapfold.jobs.friends import FriendParams
from mapfold.jobs.friends.graph import Graph
from mapfold.jobs.friends.people import AdjacencyLists
from mapfold.kernels.jit import Array, compile_inline, compile_kernel, prefetch_item, to_signed
from mapfold.kernels.spans import compute_offsets

U64 = np.uint64
COUNT, JACCARD, ADAMIC_ADAR = range(3)
MEASURES = {None: COUNT, "jaccard": JACCARD, "adamic_adar": ADAMIC_ADAR}


class Pairs(NamedTuple):
    a: Array
    b: Array
    counts: Array
    friends: Array
    """The concatenated lists of common friends."""
    scores: Array

    def to_table(self, a_names: pa.Array, names: pa.Array, params: FriendParams) -> pa.Table:
        columns = {"a": a_names, "b": names.take(self.b), "count": self.counts.astype(np.int64)}
        if not params.counts_only:
            offsets = compute_offsets(self.counts, np.int32)
            columns["friends"] = pa.ListArray.from_arrays(offsets, names.take(self.friends))
        return pa.table(columns | ({"score": self.scores} if params.similarity else {}))


class Accumulators(NamedTuple):
    """Totals over the paths to each person, which are reset to 0 after each use."""

    path_counts: Array
    weight_sums: Array

    @classmethod
    def allocate(cls, graph: Graph) -> Self:
        return cls(np.zeros(len(graph.names), np.int32), np.zeros(len(graph.weights)))


class PairOptions(NamedTuple):
    only_adjacent: bool
    only_nonadjacent: bool
    min_count: int
    top: int
    measure: int
    lists_friends: bool
    symmetric: bool
    """Whether the pairs of `a` include those with `b < a`."""


def find_pairs(
    graph: Graph, people: range, params: FriendParams, accumulators: Accumulators, *, symmetric: bool
) -> Pairs:
    """Return the pairs whose `a` is in `people`."""
    costs = graph.costs[people.start : people.stop]
    a, b, counts, friends = np.empty((4, costs.sum()), np.int32)
    output = Pairs(a, b, counts, friends, np.empty(len(a)))
    options = PairOptions(
        only_adjacent=params.pairs == "friends",
        only_nonadjacent=params.pairs == "strangers" and not params.bipartite,
        min_count=params.min_count,
        top=params.top or 0,
        measure=MEASURES[params.similarity],
        lists_friends=not params.counts_only,
        symmetric=symmetric,
    )
    graph_arrays = graph.adjacency, graph.first_hop, graph.second_hop, graph.tie_ranks, graph.weights
    scratch = np.empty((3, costs.max()), np.int32)
    pair_count, friend_count = _collect_pairs(
        people.start, people.stop, *graph_arrays, options, accumulators, scratch, output
    )
    return Pairs(
        a[:pair_count], b[:pair_count], counts[:pair_count], friends[:friend_count], output.scores[:pair_count]
    )


@compile_inline
def _get_neighbors(adjacency: AdjacencyLists, person: Any) -> Array:
    return adjacency.neighbors[adjacency.offsets[person] : adjacency.offsets[person + 1]]


@compile_inline
def _find_all_paths(
    a: int, min_partner: int, first_hop: AdjacencyLists, second_hop: AdjacencyLists, partners: Array, friends: Array
) -> int:
    """Write each path `a -> friend -> b` to `friends` and `partners`, and return the path count."""
    count = 0
    for friend in _get_neighbors(first_hop, min(a + 1, len(first_hop.offsets) - 2)):
        for edge_index in (second_hop.offsets[friend], second_hop.offsets[friend + 1] - 1):
            prefetch_item(second_hop.neighbors, edge_index)
    for friend in _get_neighbors(first_hop, a):
        for edge_index in range(second_hop.offsets[friend], second_hop.offsets[friend + 1]):
            b = second_hop.neighbors[U64(edge_index)]
            partners[U64(count)], friends[U64(count)] = b, friend
            count += (b >= min_partner) & (b != a)
    return count


@compile_inline
def _find_paths_to_neighbors(
    a: int, min_partner: int, first_hop: AdjacencyLists, adjacency: AdjacencyLists, partners: Array, friends: Array
) -> int:
    """Write the paths as `_find_all_paths` does, but only those whose `b` is adjacent to `a`."""
    count = 0
    for b in _get_neighbors(adjacency, a):
        if b >= min_partner:
            a_friends, b_friends = _get_neighbors(first_hop, a), _get_neighbors(first_hop, b)
            shorter, longer = (a_friends, b_friends) if len(a_friends) < len(b_friends) else (b_friends, a_friends)
            for friend in shorter:
                index = np.searchsorted(longer, friend)
                if index < len(longer) and longer[index] == friend:
                    partners[count], friends[count], count = b, friend, count + 1
    return count


@compile_inline
def _compute_scores(
    a: int, partners: Array, measure: int, offsets: Array, accumulators: Accumulators, scores: Array
) -> None:
    """`offsets` are those of the first hop."""
    path_counts, weight_sums = accumulators
    if measure == ADAMIC_ADAR:
        for index in range(len(partners)):
            scores[index] = weight_sums[U64(partners[index])]
        return
    for index in range(len(partners)):
        scores[index] = path_counts[U64(partners[index])]
    if measure == JACCARD:
        for index, b in enumerate(partners):
            scores[index] /= offsets[a + 1] - offsets[a] + offsets[b + 1] - offsets[b] - scores[index]


@compile_inline
def _compute_threshold(scores: Array, top: int, maxima: Array) -> float:
    """Return a score that at least `top` of `scores` reach: the lowest of the maxima of `top` groups."""
    if len(scores) < 2 * top:
        return 0.0
    maxima[:top] = 0
    for start in range(0, len(scores) - top + 1, top):
        for index in range(top):
            maxima[index] = max(maxima[index], scores[U64(start + index)])
    return float(maxima[:top].min())


@compile_inline
def _rank_partners(candidates: Array, scores: Array, tie_ranks: Array, top: int, threshold: float) -> Array:
    """Return the `top` best `candidates`, best first."""
    heap = [(0.0, 0, 0)][:0]  # Numba infers the item type from the example
    for index in range(len(candidates)):
        if scores[index] >= threshold:
            entry = scores[index], -tie_ranks[U64(candidates[index])], to_signed(candidates[index])
            if len(heap) < top:
                heapq.heappush(heap, entry)
            elif entry > heap[0]:
                heapq.heapreplace(heap, entry)
                threshold = heap[0][0]
    ranked = np.empty(len(heap), np.int32)
    for index in range(len(ranked) - 1, -1, -1):
        ranked[index] = heapq.heappop(heap)[2]
    return ranked


@compile_kernel
def _collect_pairs(
    start: int,
    stop: int,
    adjacency: AdjacencyLists,
    first_hop: AdjacencyLists,
    second_hop: AdjacencyLists,
    tie_ranks: Array,
    weights: Array,
    options: PairOptions,
    accumulators: Accumulators,
    scratch: Array,
    output: Pairs,
) -> tuple[int, int]:
    """Fill `output`, and return the number of pairs and the number of items in `output.friends`."""
    partners, friends, (path_counts, weight_sums) = scratch[0], scratch[1], accumulators
    scores, maxima = np.empty(len(partners)), np.empty(len(partners))
    pair_count = friend_count = 0
    for a in range(start, stop):
        min_partner, candidate_count = 0 if options.symmetric else a + 1, 0
        if options.only_adjacent:
            total_paths = _find_paths_to_neighbors(a, min_partner, first_hop, adjacency, partners, friends)
        else:
            total_paths = _find_all_paths(a, min_partner, first_hop, second_hop, partners, friends)
        candidates = scratch[2]
        for path_index, b in enumerate(partners[:total_paths]):
            candidates[U64(candidate_count)] = b
            candidate_count += path_counts[U64(b)] == 0
            path_counts[U64(b)] += 1
            if options.measure == ADAMIC_ADAR:
                weight_sums[U64(b)] += weights[U64(friends[path_index])]
        candidates = candidates[:candidate_count]
        if options.only_nonadjacent:
            path_counts[_get_neighbors(adjacency, a)] = 0
        selected = candidates
        if options.only_nonadjacent or options.min_count > 1:
            selected = candidates[path_counts[candidates] >= options.min_count]
        if options.top:
            _compute_scores(a, selected, options.measure, first_hop.offsets, accumulators, scores)
            threshold = _compute_threshold(scores[: len(selected)], options.top, maxima)
            selected = _rank_partners(selected, scores, tie_ranks, options.top, threshold)
        else:
            selected.sort()
        if options.measure != COUNT:
            _compute_scores(a, selected, options.measure, first_hop.offsets, accumulators, output.scores[pair_count:])
        # A selected partner's count is replaced by the bitwise complement of its cursor in `output.friends`.
        for b in selected:
            output.a[pair_count], output.b[pair_count], output.counts[pair_count] = a, b, path_counts[b]
            path_counts[b], pair_count, friend_count = ~friend_count, pair_count + 1, friend_count + path_counts[b]
        for path_index in range(total_paths if options.lists_friends else 0):
            if path_counts[U64(partners[path_index])] < 0:
                output.friends[U64(~path_counts[U64(partners[path_index])])] = friends[path_index]
                path_counts[U64(partners[path_index])] -= 1
        for b in candidates:
            path_counts[U64(b)] = 0
            if options.measure == ADAMIC_ADAR:
                weight_sums[U64(b)] = 0
    return pair_count, friend_count
