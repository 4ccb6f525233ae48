"""Joins one partition's hotels, which the shuffle has sorted by id, to its landmarks, which it has grouped by cell."""

from collections.abc import Iterator
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.partition import Partition
from mapfold.jobs.landmarks import LandmarkParams
from mapfold.jobs.landmarks.cells import PREFETCH_DISTANCE, Grid, compute_join_keys
from mapfold.jobs.landmarks.distances import compute_arc_m, compute_geodesic_m, to_unit_vectors
from mapfold.kernels.jit import Array, compile_kernel, prefetch_item
from mapfold.kernels.spans import compute_offsets
from mapfold.sql.database import open_database

U64 = np.uint64
COMPARISONS_PER_BATCH = 1 << 19
MEMORY_PER_LANDMARK = 192
"""Each of `keep_columns` is assumed to take as much again."""


class PartitionJoin:
    def __init__(self, hotels: pa.Table, params: LandmarkParams) -> None:
        self.counts = np.zeros(len(hotels), np.int64)
        """Each hotel's number of landmarks within the radius, once all pairs have been consumed."""
        self._params, self._grid = params, Grid.from_radius(params.radius_m, params.earth)
        self._lat, self._lon, buckets = (hotels[name].to_numpy() for name in ("lat", "lon", "bucket"))
        self._vectors = to_unit_vectors(self._lat, self._lon)
        self._key_offsets, self._join_keys = compute_join_keys(self._grid, self._lat, self._lon, buckets)

    def iter_pairs(self, partition: Partition) -> Iterator[pa.Table]:
        """Yield `hotel_index`, `distance_m` and the landmark's columns, sorted by them all.

        Landmarks that exceed `memory` are joined in chunks, and DuckDB merges the sorted run of each.
        """
        chunks = partition.iter_shuffled("landmarks", compute_chunk_row_count(partition.memory, self._params))
        first_chunks = list(islice(chunks, 2))
        runs = chain.from_iterable(map(self._join_chunk, chain(first_chunks, chunks)))
        if len(first_chunks) < 2 or self._params.counts_only:
            yield from runs
            return
        taken_counts = np.zeros_like(self.counts)
        with open_database(partition.memory // 2, spill_directory=partition.scratch_directory) as database:
            database.register_stream("runs", runs)
            for pairs in filter(len, database.stream(SQL_DIRECTORY / "nearby_landmarks" / "merge_runs.sql")):
                yield pairs.filter(self._mark_nearest(pairs["hotel_index"].to_numpy(), taken_counts))

    def _join_chunk(self, landmarks: pa.Table) -> Iterator[pa.Table]:
        join_keys, lat, lon = (landmarks[name].to_numpy() for name in ("join_key", "lat", "lon"))
        landmarks, taken_counts = landmarks.drop_columns("join_key"), np.zeros_like(self.counts)
        for hotel_indices, rows, squared_chords in self._iter_candidates(join_keys, to_unit_vectors(lat, lon)):
            if self._params.earth == "sphere":
                distances = compute_arc_m(squared_chords)
            else:
                distances = compute_geodesic_m(self._lat[hotel_indices], self._lon[hotel_indices], lat[rows], lon[rows])
            if not (is_near := distances <= self._params.radius_m).all():
                hotel_indices, rows, distances = hotel_indices[is_near], rows[is_near], distances[is_near]
            _count_pairs(hotel_indices, self.counts)
            if not self._params.counts_only:
                order = _sort_pairs(hotel_indices, distances, landmarks, rows)
                if self._params.nearest:
                    is_nearest = self._mark_nearest(hotel_indices, taken_counts)
                    order, hotel_indices = order[is_nearest], hotel_indices[is_nearest]
                yield _build_pairs(hotel_indices, distances.take(order), landmarks, rows.take(order))

    def _iter_candidates(self, join_keys: Array, vectors: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the hotel indices, landmark rows and squared chords of the pairs within the grid's chord."""
        cell_starts = np.flatnonzero(np.diff(join_keys, prepend=-1))
        cells = pc.index_in(self._join_keys, pa.array(join_keys[cell_starts])).fill_null(len(cell_starts)).to_numpy()
        cell_offsets = np.append(cell_starts, [len(join_keys)] * 2)
        starts, stops = cell_offsets[cells], cell_offsets[cells + 1]
        costs = compute_offsets(stops - starts + 1)[self._key_offsets]
        boundaries = costs.searchsorted(np.arange(0, costs[-1], COMPARISONS_PER_BATCH))
        for start, stop in pairwise(sorted({*boundaries.tolist(), len(self.counts)})):
            capacity = costs[stop] - costs[start]
            output = np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
            hotels = start, stop, self._vectors, self._key_offsets
            count = _compare_points(*hotels, starts, stops, vectors, self._grid.chord**2, *output)
            yield output[0][:count], output[1][:count], output[2][:count]

    def _mark_nearest(self, hotel_indices: Array, taken_counts: Array) -> Array:
        """Return a mask of the pairs that are among the first `nearest` of their hotel."""
        ranks = np.empty(len(hotel_indices), np.int64)
        _count_pairs(hotel_indices, taken_counts, ranks)
        return ranks < (self._params.nearest or np.inf)


def compute_chunk_row_count(memory: int, params: LandmarkParams) -> int:
    return memory // (MEMORY_PER_LANDMARK * (1 + len(params.keep_columns)))


def _build_pairs(hotel_indices: Array, distances: Array, landmarks: pa.Table, rows: Array) -> pa.Table:
    return landmarks.take(rows).add_column(0, "distance_m", [distances]).add_column(0, "hotel_index", [hotel_indices])


def _sort_pairs(hotel_indices: Array, distances: Array, landmarks: pa.Table, rows: Array) -> Array:
    """Return the order by hotel, distance and the landmark's columns. `hotel_indices` is sorted already.

    NumPy sorts integers many times faster than any sort by several columns. So one integer has the hotel, the rounded
    distance and the pair's index, and only the pairs that tie in that are sorted by their columns.
    """
    if not len(rows):
        return rows
    keys, index_bits = np.empty(len(rows), np.int64), len(rows).bit_length()
    distance_bits = min(62 - index_bits - int(hotel_indices[-1] - hotel_indices[0]).bit_length(), 40)
    _pack_sort_keys(hotel_indices, distances, 2**distance_bits / (distances.max() + 1), distance_bits, index_bits, keys)
    keys.sort()
    order: Array = keys & (1 << index_bits) - 1
    keys >>= index_bits
    if (equals_next := keys[:-1] == keys[1:]).any():
        is_tied = np.append(equals_next, False) | np.append(False, equals_next)
        tied = order[is_tied]
        pairs = _build_pairs(hotel_indices[tied], distances[tied], landmarks, rows[tied])
        order[is_tied] = tied[pc.sort_indices(pairs, [(name, "ascending") for name in pairs.column_names])]
    return order


@compile_kernel
def _pack_sort_keys(
    hotel_indices: Array, distances: Array, scale: float, distance_bits: int, index_bits: int, keys: Array
) -> None:
    for index in range(len(keys)):
        hotel_bits = np.int64(hotel_indices[index] - hotel_indices[0]) << distance_bits
        keys[index] = (hotel_bits | int(distances[index] * scale)) << index_bits | index


@compile_kernel
def _count_pairs(hotel_indices: Array, counts: Array, ranks: Array | None = None) -> None:
    """Add each pair to its hotel's count. A pair's rank is the count before it."""
    for index, hotel_index in enumerate(hotel_indices):
        if ranks is not None:
            ranks[index] = counts[U64(hotel_index)]
        counts[U64(hotel_index)] += 1


@compile_kernel
def _compare_points(
    start: int,
    stop: int,
    hotel_vectors: Array,
    key_offsets: Array,
    starts: Array,
    stops: Array,
    vectors: Array,
    max_squared_chord: float,
    hotel_indices: Array,
    rows: Array,
    squared_chords: Array,
) -> int:
    """Fill the last three arrays, and return the pair count. `starts` and `stops` delimit each join key's rows."""
    count, flat_vectors = U64(0), vectors.reshape(-1)
    for hotel in range(start, stop):
        x, y, z = hotel_vectors[hotel, 0], hotel_vectors[hotel, 1], hotel_vectors[hotel, 2]
        for key_index in range(key_offsets[hotel], key_offsets[hotel + 1]):
            upcoming_row = starts[min(key_index + PREFETCH_DISTANCE, len(starts) - 1)]
            prefetch_item(flat_vectors, 3 * min(upcoming_row, len(vectors) - 1))
            for row in range(U64(starts[key_index]), U64(stops[key_index])):
                squared_chord = (x - vectors[row, 0]) ** 2 + (y - vectors[row, 1]) ** 2 + (z - vectors[row, 2]) ** 2
                hotel_indices[count], rows[count], squared_chords[count] = hotel, row, squared_chord
                count += U64(squared_chord <= max_squared_chord)
    return int(count)
