"""Decodes a geometry column, in WKB, WKT or GeoArrow's point encoding, to longitudes and latitudes."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.errors import BadInput
from mapfold.common.geo_extra import import_geo_module
from mapfold.inputs.crs import transform_to_wgs84
from mapfold.inputs.records import Records, Values
from mapfold.kernels.jit import Array, compile_kernel, load_word
from mapfold.kernels.spans import Spans

GEOMETRY_PATTERN = (
    r"(?is)(SRID=\d+;\s*)?(MULTI)?(POINT|LINESTRING|POLYGON|GEOMETRYCOLLECTION)\s*Z?M?\s*(\(.*|EMPTY)"
    r"|(\\x|0x)?(01(0[1-7]00|e903)00[02468ace]0|00[02468ace]000000[1-7])[0-9a-f]{32,}"
)
"""WKT or hexadecimal WKB, each also in PostGIS's extended form."""

POINT_PREFIX_PATTERN = (
    r"(?is)^(\x01(\x01\x00|\xe9\x03|\xd1\x07|\xb9\x0b)\x00|\x00.\x00(\x00\x01|\x03\xe9|\x07\xd1|\x0b\xb9))"
)
"""The byte order and the type of a point in WKB, with or without Z and M."""

U64 = np.uint64
PLAIN_POINT_SIZE, PLAIN_POINT_HEADER = 21, 0x00000001_01
"""A *plain point* is 2-D, little-endian WKB: 5 bytes for the byte order and the type, then x and y."""

DECODE_BATCH_SIZE = 1 << 16
"""A GEOS geometry takes many times the memory of its encoding."""


class Coordinates(NamedTuple):
    x: Array
    y: Array
    srids: Array | None = None
    """The EPSG code that each geometry declares itself, or 0."""


def read_points(records: Records, column: str) -> tuple[Array, Array]:
    """Return longitudes and latitudes, with NaN for each value that is not a point."""
    file_name, crs = records.split.file_names[0], records.split.layout.details["crs"]
    x, y, srids = _unpack_plain_points(records, column) or _decode_points(records.get_values(column), file_name)
    if srids is None:
        return transform_to_wgs84(x, y, crs, file_name)
    for srid in np.unique(srids):
        rows = srids == srid
        row_crs = f"EPSG:{srid}" if srid > 0 else crs
        x[rows], y[rows] = transform_to_wgs84(x[rows], y[rows], row_crs, file_name)
    return x, y


def _decode_points(column: Values, file_name: str) -> Coordinates:
    values = column.to_arrow() if isinstance(column, Spans) else column
    data_type = values.type
    if pa.types.is_struct(data_type) and {"x", "y"} <= set(data_type.names):
        return Coordinates(*(_to_floats(pc.struct_field(values, name)) for name in "xy"))
    if pa.types.is_list(data_type) and pa.types.is_floating(data_type.value_type):
        pairs = pc.list_slice(values, 0, 2, return_fixed_size_list=True)
        return Coordinates(*(_to_floats(pc.list_element(pairs, index)) for index in (0, 1)))
    if pa.types.is_nested(data_type) or pa.types.is_primitive(data_type):
        return Coordinates(np.full(len(values), np.nan), np.full(len(values), np.nan))
    is_binary = "binary" in str(data_type)
    try:
        values = values.cast(pa.binary() if is_binary else pa.string())
    except pa.ArrowNotImplementedError:
        raise BadInput(f"{file_name}: a column of {data_type} has no geometries. Set `geometry_column`.") from None
    shapely = import_geo_module("shapely", file_name)
    batches = (values[start : start + DECODE_BATCH_SIZE] for start in range(0, len(values), DECODE_BATCH_SIZE))
    with np.errstate(invalid="ignore"):
        parts = [
            _get_coordinates(shapely, (_parse_wkb if is_binary else _parse_text)(shapely, batch)) for batch in batches
        ]
    return Coordinates(*map(np.concatenate, zip(*parts, strict=True)))


def _unpack_plain_points(records: Records, column: str) -> Coordinates | None:
    """Return the coordinates if all of a Parquet split's values are plain points, which needs no object for each."""
    split = records.split
    if split.layout.is_text or len(records) < len(split.table) or column not in (split.layout.columns or {}):
        return None
    values = split.table[(split.layout.columns or {})[column]]
    if isinstance(values.type, pa.BaseExtensionType):
        values = pa.chunked_array([chunk.storage for chunk in values.chunks], values.type.storage_type)
    if values.type not in (pa.binary(), pa.large_binary()) or values.null_count:
        return None
    x, y, start = np.empty(len(values)), np.empty(len(values)), 0
    for chunk in filter(len, values.cast(pa.binary()).chunks):
        offsets = np.frombuffer(chunk.buffers()[1], np.int32, len(chunk) + 1, 4 * chunk.offset)
        data = np.frombuffer(chunk.buffers()[2], np.uint8)
        if not _copy_coordinates(offsets, data, x[start:].view(np.uint64), y[start:].view(np.uint64)):
            return None
        start += len(chunk)
    return Coordinates(x, y)


@compile_kernel
def _copy_coordinates(offsets: Array, data: Array, x: Array, y: Array) -> bool:
    """Return False at the first value that is not a plain point."""
    for index in range(len(offsets) - 1):
        start = offsets[index]
        if offsets[index + 1] - start != PLAIN_POINT_SIZE or load_word(data, start) << U64(24) != U64(
            PLAIN_POINT_HEADER << 24
        ):
            return False
        x[index], y[index] = load_word(data, start + 5), load_word(data, start + 13)
    return True


def _parse_wkb(shapely: Any, values: pa.Array) -> Array:
    """Other geometries are not parsed, since shapely raises for a curve."""
    pattern = (
        POINT_PREFIX_PATTERN
        if values.type == pa.binary()
        else POINT_PREFIX_PATTERN.replace(r"\x", "").replace(".", "..")
    )
    values = pc.if_else(pc.match_substring_regex(values, pattern), values, None)
    return np.asarray(shapely.from_wkb(values.to_numpy(zero_copy_only=False), on_invalid="ignore"))


def _parse_text(shapely: Any, texts: pa.Array) -> Array:
    parts = pc.extract_regex(texts.fill_null(""), r"(?is)^\s*(?:SRID=(?P<srid>\d{1,9});|\\x|0x)?\s*(?P<body>.*?)\s*$")
    srids, bodies = parts.field("srid"), parts.field("body")
    is_hex, is_wkt = pc.starts_with(bodies, "0"), pc.starts_with(bodies, "point", ignore_case=True)
    wkt_points = shapely.from_wkt(pc.if_else(is_wkt, bodies, None).to_numpy(zero_copy_only=False), on_invalid="ignore")
    if pc.any(pc.not_equal(srids, "")).as_py():
        wkt_points = shapely.set_srid(wkt_points, pc.utf8_lpad(srids, 1, "0").cast(pa.int32()).to_numpy())
    return np.where(np.asarray(is_hex), _parse_wkb(shapely, pc.if_else(is_hex, bodies, None)), wkt_points)


def _get_coordinates(shapely: Any, points: Array) -> Coordinates:
    points[shapely.is_empty(points)] = None
    return Coordinates(shapely.get_x(points), shapely.get_y(points), shapely.get_srid(points))


def _to_floats(values: pa.Array) -> Array:
    return np.asarray(values.cast(pa.float64()))
