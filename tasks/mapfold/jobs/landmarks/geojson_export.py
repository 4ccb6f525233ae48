"""Exports each pair as a GeoJSON line from the hotel to the landmark."""

from bisect import bisect_left
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.rows import iter_rows
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.formats.text import Chunks, iter_string_buffers, join_columns, render_jsonl

ENDPOINTS_TABLE = "endpoints"


def export_geojson(version: Version) -> Chunks:
    if ENDPOINTS_TABLE not in version.manifest.tables:
        raise BadCall(
            f"{version.label} does not store the landmarks' coordinates, which geojson needs. Run the job again."
        )
    return _render_collection(version)


def _render_collection(version: Version) -> Chunks:
    hotels, endpoints = pa.concat_tables(iter_rows(version, "spots")), iter_rows(version, ENDPOINTS_TABLE)
    pending_endpoints, skipped_size = next(endpoints), len(",")
    yield b'{"type":"FeatureCollection","features":['
    for properties in filter(len, _iter_json_objects(iter_rows(version))):
        while len(pending_endpoints) < len(properties):
            pending_endpoints = pa.concat_tables([pending_endpoints, next(endpoints)])
        landmarks, pending_endpoints = pending_endpoints[: len(properties)], pending_endpoints[len(properties) :]
        for chunk in iter_string_buffers(
            _render_features(_find_hotels(hotels, landmarks["hotel_id"]), landmarks, properties)
        ):
            yield chunk[skipped_size:]
            skipped_size = 0
    yield b"\n]}\n"


def _iter_json_objects(batches: Iterator[pa.Table]) -> Iterator[pa.Array]:
    for chunk in render_jsonl(batches):
        yield pc.split_pattern(pa.array([bytes(chunk[:-1])], pa.string()), "\n").flatten()


def _find_hotels(hotels: pa.Table, ids: pa.ChunkedArray) -> pa.Table:
    """Both are sorted by id, so only one range of `hotels` is hashed."""
    first, last = (
        bisect_left(hotels["hotel_id"], ids[index].as_py(), key=lambda key: key.as_py()) for index in (0, -1)
    )
    hotels = hotels[first : last + 1]
    return hotels.take(pc.index_in(ids, hotels["hotel_id"]))


def _render_features(hotels: pa.Table, landmarks: pa.Table, properties: pa.Array) -> pa.Array:
    start, end = (join_columns([points["lon"], points["lat"]], ",") for points in (hotels, landmarks))
    geometries = join_columns(['{"type":"LineString","coordinates":[[', start, "],[", end, "]]}"])
    return join_columns([',\n{"type":"Feature","geometry":', geometries, ',"properties":', properties, "}"])
