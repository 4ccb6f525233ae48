"""A global grid, and an index of the cells that each hotel's circle overlaps.

Cells are arranged in latitude bands, whose column count decreases toward the poles. A join key is
`cell * BUCKET_COUNT + bucket`, where a hotel of that bucket overlaps that cell.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mapfold.kernels.hashing import P1
from mapfold.kernels.jit import Array, compile_inline, compile_kernel, prefetch_item, to_signed
from mapfold.spec.params import BUCKET_COUNT

U64 = np.uint64
EARTH_RADIUS_M = 6_371_008.8
MIN_CURVATURE_RADIUS_M = 6_335_000
"""No path on WGS-84 is shorter than it would be on a sphere of this radius."""

HOTELS_PER_GROUP = 256
"""The number of adjacent hotels that get the same bucket. It is small, so that a dense city spans many buckets."""

COLUMN_BITS = 26
PREFETCH_DISTANCE = 16


class Grid(NamedTuple):
    radius: float
    """In degrees, with a margin so that rounding never excludes a pair."""
    bands_per_degree: float

    @classmethod
    def from_radius(cls, radius_m: float, earth: str) -> Grid:
        earth_radius_m = EARTH_RADIUS_M if earth == "sphere" else MIN_CURVATURE_RADIUS_M
        radius = math.degrees((radius_m + 0.01) * 1.000001 / earth_radius_m)
        return cls(radius, 1 / max(2 * radius, 1e-5))

    @property
    def chord(self) -> float:
        """The chord length of `radius` on the unit sphere."""
        return 2 * math.sin(math.radians(min(self.radius, 180)) / 2) * 1.000001


class JoinKeyIndex(NamedTuple):
    """A hash table of join keys, hashed by cell, with a bitmap that filters out most landmarks in one probe."""

    bitmap: Array
    slots: Array
    """Each slot is a join key (-1 if empty) and `hotel_count << 32 | sample`, where `sample` is a random hotel."""


def assign_buckets(grid: Grid, lat: Array, lon: Array) -> tuple[Array, Array]:
    """Return a permutation that sorts the hotels by tile of 16 x 16 cells, and the buckets in that order."""
    cells = np.empty(len(lat), np.int64)
    _compute_cells(grid, lat, lon, cells)
    tiles = cells >> COLUMN_BITS + 4 << COLUMN_BITS | (cells & (1 << COLUMN_BITS) - 1) >> 4
    order = np.argsort(tiles << 8 | (cells >> COLUMN_BITS & 15) << 4 | cells & 15)
    return order, (np.arange(len(lat)) // HOTELS_PER_GROUP * 2531 % BUCKET_COUNT).astype(np.uint16)


def compute_join_keys(grid: Grid, lat: Array, lon: Array, buckets: Array) -> tuple[Array, Array]:
    """Return the offsets of each hotel's join keys, and the concatenated keys."""
    offsets, join_keys = np.zeros(len(lat) + 1, np.int32), np.empty(5 * len(lat) + 64, np.int64)
    while (key_count := _write_join_keys(grid, lat, lon, buckets, offsets, join_keys)) > len(join_keys):
        join_keys = np.empty(key_count, np.int64)
    return offsets, join_keys[:key_count]


def build_join_key_index(offsets: Array, join_keys: Array) -> JoinKeyIndex:
    slot_count = 1 << int(1.5 * (1 + _count_cache_misses(join_keys))).bit_length()
    key_index = JoinKeyIndex(np.zeros(max(slot_count // 8, 1), U64), np.full((slot_count, 2), -1, np.int64))
    _insert_join_keys(offsets, join_keys, key_index)
    return key_index


def filter_landmarks(grid: Grid, key_index: JoinKeyIndex, lat: Array, lon: Array) -> tuple[Array, Array]:
    """Return the row indices and cells of the landmarks whose bit is set in the bitmap."""
    row_indices, cells = np.empty(len(lat) + 1, np.int64), np.empty(len(lat) + 1, np.int64)
    count = _probe_bitmap(grid, key_index.bitmap, lat, lon, row_indices, cells)
    return row_indices[:count], cells[:count]


def match_cells(key_index: JoinKeyIndex, cells: Array, capacity: int) -> tuple[Array, Array, int]:
    """Return up to `capacity` pairs of an index into `cells` and a slot of that cell, and the total match count."""
    cell_indices, slot_indices = np.empty((2, capacity), np.int64)
    match_count = _probe_slots(key_index.slots, cells, cell_indices, slot_indices)
    return cell_indices[:match_count], slot_indices[:match_count], match_count


@compile_inline
def _compute_band(grid: Grid, lat: float) -> int:
    return int((lat + 90) * grid.bands_per_degree)


@compile_inline
def _count_columns(grid: Grid, band: int) -> int:
    """Approximate the cosine with a parabola. Any function is correct if hotels and landmarks use the same one."""
    normalized_lat = (band + 0.5) * (1 / (90 * grid.bands_per_degree)) - 1
    return max(1, int(330 * grid.bands_per_degree * (1 - normalized_lat * normalized_lat)))


@compile_inline
def _compute_cell(grid: Grid, lat: float, lon: float) -> int:
    band = _compute_band(grid, lat)
    column_count = _count_columns(grid, band)
    column = int((lon + 180) * (1 / 360) * column_count)
    return band << COLUMN_BITS | (column if column < column_count else 0)


@compile_inline
def _hash_to_range(value: int, size: int) -> Any:
    return (U64(value) * P1 >> U64(32)) * U64(size) >> U64(32)


@compile_kernel
def _compute_cells(grid: Grid, lat: Array, lon: Array, cells: Array) -> None:
    for index in range(len(lat)):
        cells[index] = _compute_cell(grid, lat[index], lon[index])


@compile_kernel
def _write_join_keys(grid: Grid, lat: Array, lon: Array, buckets: Array, offsets: Array, join_keys: Array) -> int:
    """Write as many keys as fit in `join_keys`, and return the total key count."""
    key_count, sin_radius = 0, math.sin(math.radians(grid.radius))
    for hotel in range(len(lat)):
        lon_radius = 180.0  # a circle that contains a pole spans all longitudes
        if abs(lat[hotel]) + grid.radius < 90:
            lon_radius = math.degrees(math.asin(min(1, sin_radius / math.cos(math.radians(lat[hotel])))))
        south, north = max(lat[hotel] - grid.radius, -90), min(lat[hotel] + grid.radius, 90)
        for band in range(_compute_band(grid, south), _compute_band(grid, north) + 1):
            column_count = _count_columns(grid, band)
            west = math.floor((lon[hotel] + 180 - lon_radius) / 360 * column_count)
            east = math.floor((lon[hotel] + 180 + lon_radius) / 360 * column_count)
            for column in range(west, min(east + 1, west + column_count)):
                if key_count < len(join_keys):
                    cell = band << COLUMN_BITS | column % column_count
                    join_keys[key_count] = cell * BUCKET_COUNT + buckets[hotel]
                key_count += 1
        offsets[hotel + 1] = key_count
    return key_count


@compile_kernel
def _count_cache_misses(join_keys: Array) -> int:
    """Return an upper bound on the distinct key count. It is tight, because equal keys are of adjacent hotels."""
    recent_keys, miss_count = np.full(1 << 14, -1, np.int64), 0
    for join_key in join_keys:
        index = _hash_to_range(join_key, len(recent_keys))
        miss_count += recent_keys[index] != join_key
        recent_keys[index] = join_key
    return miss_count


@compile_kernel
def _insert_join_keys(offsets: Array, join_keys: Array, key_index: JoinKeyIndex) -> None:
    bitmap, slots = key_index
    for hotel in range(len(offsets) - 1):
        for join_key in join_keys[offsets[hotel] : offsets[hotel + 1]]:
            cell = join_key // BUCKET_COUNT
            slot, bit = to_signed(_hash_to_range(cell, len(slots))), _hash_to_range(cell, 64 * len(bitmap))
            while slots[slot, 0] >= 0 and slots[slot, 0] != join_key:
                slot = (slot + 1) & len(slots) - 1
            hotel_count = max(slots[slot, 1] >> 32, 0) + 1
            # Reservoir sampling, so that each hotel of the key is equally likely.
            sample = hotel if _hash_to_range(join_key ^ hotel, hotel_count) == 0 else slots[slot, 1] & 0xFFFFFFFF
            slots[slot, 0], slots[slot, 1] = join_key, hotel_count << 32 | sample
            bitmap[bit >> U64(6)] |= U64(1) << (bit & U64(63))


@compile_kernel
def _probe_bitmap(grid: Grid, bitmap: Array, lat: Array, lon: Array, row_indices: Array, cells: Array) -> int:
    count, batch_cells = 0, np.empty(1024, np.int64)
    for start in range(0, len(lat), len(batch_cells)):
        batch_size = min(len(batch_cells), len(lat) - start)
        for index in range(batch_size):
            batch_cells[index] = _compute_cell(grid, lat[U64(start + index)], lon[U64(start + index)])
        for index in range(batch_size):
            bit = _hash_to_range(batch_cells[index], 64 * len(bitmap))
            row_indices[U64(count)], cells[U64(count)] = start + index, batch_cells[index]
            count += to_signed(bitmap[bit >> U64(6)] >> (bit & U64(63)) & U64(1))
    return count


@compile_kernel
def _probe_slots(slots: Array, cells: Array, cell_indices: Array, slot_indices: Array) -> int:
    match_count, flat_slots = 0, slots.reshape(-1)
    for index, cell in enumerate(cells):
        upcoming_cell = cells[min(index + PREFETCH_DISTANCE, len(cells) - 1)]
        prefetch_item(flat_slots, U64(2) * _hash_to_range(upcoming_cell, len(slots)))
        slot = to_signed(_hash_to_range(cell, len(slots)))
        while slots[slot, 0] >= 0:
            if slots[slot, 0] // BUCKET_COUNT == cell:
                if match_count < len(cell_indices):
                    cell_indices[match_count], slot_indices[match_count] = index, slot
                match_count += 1
            slot = (slot + 1) & len(slots) - 1
    return match_count
