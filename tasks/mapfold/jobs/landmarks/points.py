"""Parses a split's records into hotels and landmarks."""

from typing import NamedTuple

import numpy as np

from mapfold.inputs.geometry import read_points
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.records import Records
from mapfold.inputs.split_data import SplitData
from mapfold.kernels.jit import PADDING, Array, compile_kernel, find_bytes

UNKNOWN, HOTEL, LANDMARK = range(3)
POINT_TYPES = {"hotel": HOTEL, "酒店": HOTEL, "landmark": LANDMARK, "地标": LANDMARK}


class Points(NamedTuple):
    records: Records
    lat: Array
    lon: Array

    def reject(self, is_invalid: Array, reason: str) -> Points:
        """Reject the points where `is_invalid` is true, and return the others."""
        if not is_invalid.any():
            return self
        return Points(self.records.reject(is_invalid, reason), self.lat[~is_invalid], self.lon[~is_invalid])


def can_have_type(file: InputFile, point_type: int) -> bool:
    """Return False if the file's role, or its one value of the column `type`, is the other type."""
    name = (file.layout.constants or {}).get("type", "") if file.role == "input" else file.role.removesuffix("s")
    return POINT_TYPES.get(name.strip().lower(), point_type) == point_type


def can_contain_hotels(split: SplitData) -> bool:
    """Return False only if the split has no hotel, so that the prescan need not parse it."""
    has_type_field = split.layout.format in ("lines", "csv") and "type" in (split.layout.columns or {})
    return not has_type_field or _has_hotel_prefix(split.data)


@compile_kernel
def _has_hotel_prefix(data: Array) -> bool:
    """Return whether `data` contains `ho` in any case, or the first UTF-8 byte of 酒."""
    match_mask = np.uint64(0)
    for offset in range(0, len(data) - PADDING, 64):
        h_mask = find_bytes(data, offset, ord("h")) | find_bytes(data, offset, ord("H"))
        o_mask = find_bytes(data, offset + 1, ord("o")) | find_bytes(data, offset + 1, ord("O"))
        match_mask |= h_mask & o_mask | find_bytes(data, offset, 0xE9)
    return bool(match_mask)


def select_by_type(records: Records, *point_types: int) -> list[Records]:
    """Return the records of each of `point_types`."""
    if records.split.role != "input":
        category_indices = np.zeros(0, np.int64)
        category_types = np.array([POINT_TYPES[records.split.role.removesuffix("s")]])
    else:
        category_indices, names = records.get_categories("type")
        category_types = np.array([POINT_TYPES.get(name.strip().lower(), UNKNOWN) for name in names], np.uint8)
    if len(set(category_types.tolist())) == 1:  # fast path: most splits of a large input have one type
        return [
            records if point_type == category_types[0] else Records.create_empty(records.split)
            for point_type in point_types
        ]
    return [records[np.flatnonzero(category_types[category_indices] == point_type)] for point_type in point_types]


def parse_points(records: Records) -> Points:
    """Return the records that have an id and valid coordinates, and reject the others."""
    if not len(records):
        return Points(records, np.zeros(0), np.zeros(0))
    records = records.reject(records.is_empty("id"), "the id is empty")
    if has_geometry := "crs" in records.split.layout.details:
        lon, lat = read_points(records, "geometry") if len(records) else (np.zeros(0), np.zeros(0))
    else:
        lon, lat = (records.get_floats(name, decimal_comma=True) for name in ("lon", "lat"))
    points = Points(records, lat, lon)
    if _is_in_range(points.lat, 90) and _is_in_range(points.lon, 180):
        return points
    reason = "the geometry is not a point" if has_geometry else "a coordinate is not a number of degrees"
    points = points.reject(np.isnan(points.lat) | np.isnan(points.lon), reason)
    is_swapped = (abs(points.lat) > 90) & (abs(points.lat) <= 180) & (abs(points.lon) <= 90)
    points = points.reject(is_swapped, "the latitude exceeds 90 degrees, and may be swapped with the longitude")
    out_of_range = (abs(points.lat) > 90) | (abs(points.lon) > 180)
    hint = "; if the file does not declare its CRS, set `crs`" * has_geometry
    return points.reject(
        out_of_range, f"a coordinate is out of range (latitude -90 to 90, longitude -180 to 180{hint})"
    )


def _is_in_range(degrees: Array, limit: int) -> bool:
    return bool(-limit <= degrees.min(initial=0) and degrees.max(initial=0) <= limit)
