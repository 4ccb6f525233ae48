"""Reads the points of a GeoJSON FeatureCollection, or of a sequence of Features.

It uses a streaming JSON library, because GDAL's driver renumbers repeated ids, skips malformed lines, takes an unknown
CRS for WGS 84, and fetches a linked one.
"""

import codecs
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from decimal import Decimal
from itertools import batched, chain
from typing import Any

import pyarrow as pa

from mapfold.common.errors import BadInput
from mapfold.common.geo_extra import import_geo_module
from mapfold.inputs.crs import WGS84
from mapfold.inputs.head import Head
from mapfold.inputs.readers.features import FEATURE_NUMBER_COLUMN, FEATURES_PER_BATCH, FeatureLayer
from mapfold.inputs.streams import ChunkReader, RangeReader, get_read_size, iter_decompressed, transcode_chunks

GEOMETRY_COLUMN = "geometry"
POINT_TYPE = pa.struct({"x": pa.float64(), "y": pa.float64()})
RECORD_SEPARATOR = b"\x1e"
"""Starts each text of an RFC 8142 sequence, and is valid nowhere else in JSON."""
FEATURE_ID = "\0id"
"""The key of a Feature's member `id` among its properties."""
INT64_RANGE = range(-(2**63), 2**63)


class _Document:
    """Each method is one pass over the file."""

    def __init__(self, head: Head) -> None:
        self._file, self._encoding = head.file, head.encoding
        self._ijson = import_geo_module("ijson", f"{head.file.name} is GeoJSON, which")
        self.checksum = ""

    def get_member(self, name: str) -> Any:
        return next(self.iter_items(name), None)

    def iter_items(self, prefix: str) -> Iterator[Any]:
        reader, item_count = RangeReader(self._file, 0, self._file.status.size), 0
        chunks = filter(None, transcode_chunks(iter_decompressed(reader, get_read_size(self._file)), self._encoding))
        chunks_without_bom = chain([next(chunks, b"").removeprefix(codecs.BOM_UTF8)], chunks)
        stream = ChunkReader(chunk.replace(RECORD_SEPARATOR, b" ") for chunk in chunks_without_bom)
        try:
            for item in self._ijson.items(io.BufferedReader(stream), prefix, multiple_values=True):
                item_count += 1
                yield item
        except (self._ijson.JSONError, ValueError, ArithmeticError) as error:
            message = error.args[0] if error.args else ""
            text = message.decode(errors="replace") if isinstance(message, bytes) else str(error)
            cause = " ".join(text.partition("(right here)")[0].split())[:200]
            raise BadInput(
                f"{self._file.name}: this GeoJSON file is incomplete or invalid"
                + f" after {item_count:,} features" * (item_count > 0)
                + f" ({cause}). Correct it, or export it again."
            ) from None
        checksum = reader.finish()
        if self.checksum not in ("", checksum):
            raise self._file.build_changed_error()
        self.checksum = checksum


def open_layer(head: Head, select_text_names: Callable[[Sequence[str]], Set[str]]) -> FeatureLayer:
    """`select_text_names` takes the property names, and returns those whose fractions are read as they are typed."""
    document = _Document(head)
    if (document_type := document.get_member("type")) not in ("FeatureCollection", "Feature"):
        raise BadInput(
            f"{head.file.name}: its `type` is {str(document_type)[:40]}, and GeoJSON needs FeatureCollection or "
            "Feature. Export it as a FeatureCollection."
        )
    prefix = "features.item" if document_type == "FeatureCollection" else ""
    value_types, feature_count = defaultdict[str, set[type]](set), 0
    for feature in document.iter_items(prefix):
        feature_count += 1
        for name, value in _get_properties(feature).items():
            value_types[name].add(str if type(value) is int and value not in INT64_RANGE else type(value))
    # A Feature's own `id` is often just its row number, so a property of that name precedes it.
    feature_id_types = value_types.pop(FEATURE_ID, None)
    if uses_feature_ids := value_types.get("id", set()) <= {type(None)}:
        value_types.pop("id", None)
        value_types |= {"id": feature_id_types} if feature_id_types else {}
    value_types.pop(GEOMETRY_COLUMN, None)
    text_names = select_text_names(list(value_types))
    types = {name: _infer_type(value_types[name], name in text_names) for name in value_types}

    def iter_batches(names: Sequence[str]) -> Iterator[pa.Table]:
        keys = {name: FEATURE_ID if name == "id" and uses_feature_ids else name for name in names if name in types}
        # Only the used values are retained, since a feature may have a large geometry.
        rows = (
            (number, _get_point(feature), *map(_get_properties(feature).get, keys.values()))
            for number, feature in enumerate(document.iter_items(prefix), 1)
        )
        for batch in batched(rows, FEATURES_PER_BATCH, strict=False):
            numbers, points, *columns = zip(*batch, strict=True)
            properties = {name: _to_array(values, types[name]) for name, values in zip(keys, columns, strict=True)}
            yield pa.table({FEATURE_NUMBER_COLUMN: numbers, GEOMETRY_COLUMN: pa.array(points, POINT_TYPE)} | properties)

    schema, crs = pa.schema(types | {GEOMETRY_COLUMN: POINT_TYPE}), _get_crs(document.get_member("crs"))
    return FeatureLayer("GeoJSON", schema, GEOMETRY_COLUMN, crs, feature_count, document.checksum, iter_batches)


def _get_properties(feature: Any) -> dict[str, Any]:
    if not isinstance(feature, dict):
        return {}
    properties = feature["properties"] if isinstance(feature.get("properties"), dict) else {}
    return properties if feature.get("id") is None else properties | {FEATURE_ID: feature["id"]}


def _get_point(feature: Any) -> tuple[float, float] | None:
    match feature:
        case {"geometry": {"type": "Point", "coordinates": [int() | Decimal() as x, int() | Decimal() as y, *_]}}:
            return float(Decimal(x)), float(Decimal(y))
    return None


def _get_crs(member: Any) -> str | None:
    """Read the member `crs` of the 2008 specification."""
    match member:
        case None:
            return WGS84
        case {"properties": {"name": str(name)}}:
            return name
        case {"type": "EPSG", "properties": {"code": code}}:
            return f"EPSG:{code}"
    return None


def _infer_type(value_types: Set[type], keeps_number_text: bool) -> pa.DataType:
    value_types -= {type(None)}
    if value_types in ({int}, {bool}):
        return pa.int64() if int in value_types else pa.bool_()
    is_float = value_types in ({Decimal}, {int, Decimal}) and not keeps_number_text
    return pa.float64() if is_float else pa.string()


def _to_array(values: Sequence[Any], data_type: pa.DataType) -> pa.Array:
    convert: Any = {pa.string(): _to_text, pa.float64(): float}.get(data_type)
    return pa.array([value if value is None or not convert else convert(value) for value in values], data_type)


def _to_text(value: Any) -> str:
    return str(value) if isinstance(value, str | Decimal) else json.dumps(value, default=float, ensure_ascii=False)
