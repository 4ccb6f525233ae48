"""All people and their edges: built from the shuffle output, and stored as the table `people`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mapfold.engine.partition import Partition
from mapfold.jobs.friends.links import ANY_DIRECTION, decode_links, merge_links, renumber_links
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import compute_offsets
from mapfold.shuffle.record_id import to_row_indices

PEOPLE_PER_BATCH = 1 << 16
LINKS_PER_BATCH = 1 << 17


class AdjacencyLists(NamedTuple):
    """The neighbors of person `p` are `neighbors[offsets[p]:offsets[p + 1]]`, in ascending order."""

    offsets: Array
    neighbors: Array

    @property
    def degrees(self) -> Array:
        return np.diff(self.offsets)

    def filter(self, mask: Array) -> AdjacencyLists:
        return self if mask.all() else AdjacencyLists(compute_offsets(mask)[self.offsets], self.neighbors[mask])


class People(NamedTuple):
    names: pa.Array
    """Sorted, so that person indices have the order of the names."""
    tie_ranks: Array
    adjacency: AdjacencyLists
    direction_flags: Array
    """Parallel to `adjacency.neighbors`."""

    @classmethod
    def from_shuffle(cls, partition: Partition) -> People:
        people = partition.read_shuffled("people")
        link_lists = list(_iter_link_lists(partition, people["record_ids"].combine_chunks()))
        degrees = np.zeros(len(people), np.int64)
        for person_indices, lists, _ in link_lists:
            degrees[person_indices] = lists.degrees
        offsets = compute_offsets(degrees)
        neighbors, flags = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.uint8)
        while link_lists:
            person_indices, lists, list_flags = link_lists.pop()
            shifts = offsets[person_indices] - lists.offsets[:-1]
            targets = np.repeat(shifts, lists.degrees) + np.arange(len(list_flags))
            neighbors[targets], flags[targets] = lists.neighbors, list_flags
        adjacency = AdjacencyLists(offsets, neighbors)
        return cls(people["name"].combine_chunks(), people["tie_rank"].to_numpy(), adjacency, flags)

    @classmethod
    def from_table(cls, table: pa.Table) -> People:
        edge_lists = table["links"].combine_chunks()
        entries = edge_lists.values.to_numpy()
        adjacency = AdjacencyLists(edge_lists.offsets.to_numpy().astype(np.int64), (entries >> 2).astype(np.int32))
        flags = (entries & ANY_DIRECTION).astype(np.uint8)
        return cls(table["name"].combine_chunks(), table["tie_rank"].to_numpy(), adjacency, flags)

    def iter_batches(self) -> Iterator[pa.Table]:
        """Yield the table `people`. An entry of `links` is `neighbor << 2 | direction_flags`."""
        for start in range(0, len(self.names), PEOPLE_PER_BATCH):
            rows = slice(start, start + PEOPLE_PER_BATCH)
            offsets = self.adjacency.offsets[start : start + PEOPLE_PER_BATCH + 1]
            edges = slice(offsets[0], offsets[-1])
            entries = self.adjacency.neighbors[edges].astype(np.int64) << 2 | self.direction_flags[edges]
            edge_lists = pa.ListArray.from_arrays((offsets - offsets[0]).astype(np.int32), entries)
            yield pa.table({"name": self.names[rows], "tie_rank": self.tie_ranks[rows], "links": edge_lists})


def _iter_link_lists(partition: Partition, record_ids: pa.ListArray) -> Iterator[tuple[Array, AdjacencyLists, Array]]:
    """Yield batches of people of all partitions, with their lists and direction flags."""
    split_offsets = partition.get_split_row_offsets("names")
    person_indices = np.empty(split_offsets[-1], np.int32)
    person_indices[to_row_indices(record_ids.values.to_numpy(), split_offsets)] = record_ids.value_parent_indices()
    for index in range(partition.segment.partition_count):
        for batch in replace(partition, index=index).iter_packed_batches(LINKS_PER_BATCH, whole_keys=True):
            links = batch.get_items(np.int64)
            renumber_links(links, batch.counts, split_offsets[batch.split_indices], person_indices)
            people, neighbors, flags = decode_links(merge_links(links))
            starts = np.flatnonzero(np.diff(people, prepend=-1))
            yield people[starts], AdjacencyLists(np.append(starts, len(people)), neighbors), flags
