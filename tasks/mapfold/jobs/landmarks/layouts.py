"""Detects whether a file has its points in two columns of degrees or in a geometry column, and in which CRS."""

import re
from collections.abc import Sequence, Set

import pyarrow as pa
import pyarrow.parquet as pq

from mapfold.common.errors import BadCall, BadInput
from mapfold.common.geo_extra import check_geo_module
from mapfold.inputs.column_resolver import ColumnResolver
from mapfold.inputs.crs import WGS84, build_crs_error, can_transform, describe_crs
from mapfold.inputs.detection import DELIMITED, Detectors
from mapfold.inputs.geometry import GEOMETRY_PATTERN
from mapfold.inputs.head import Head
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import WHITESPACE
from mapfold.inputs.readers import delimited_layout, geojson, geopackage, geoparquet, jsonl, parquet
from mapfold.inputs.readers.features import FEATURE_NUMBER_COLUMN, FeatureLayer, write_parquet_copy
from mapfold.inputs.record_spec import NUMBER_PATTERN, Column, RecordSpec
from mapfold.jobs.landmarks import LandmarkParams
from mapfold.jobs.landmarks.points import POINT_TYPES

ID_NAMES = "id placeid poiid hotelid landmarkid geonameid 编号 objectid osmid stopid fid gid uuid globalid"
GEOMETRY_NAMES = "geometry geom thegeom wkt wkb wkbgeometry geometrywkt geomwkt geography geog"
TYPE = Column("type", "type_column", "type kind category 类型", f"(?i){'|'.join(POINT_TYPES)}", is_categorical=True)
ID = Column("id", "id_column", ID_NAMES, fallback_names="name 名称")
LAT = Column("lat", "lat_column", "lat latitude latitudedeg stoplat 纬度 y", NUMBER_PATTERN)
LON = Column("lon", "lon_column", "lon lng longitude long longitudedeg stoplon 经度 x", NUMBER_PATTERN)
GEOMETRY = Column("geometry", "geometry_column", GEOMETRY_NAMES, GEOMETRY_PATTERN)


def get_detectors(params: LandmarkParams) -> Detectors:
    return {
        DELIMITED: lambda head: _detect_text_layout(head, params),
        "jsonl": lambda head: _detect_json_layout(head, params),
        "parquet": lambda head: _detect_parquet_layout(head.file, params),
        "GeoJSON": lambda head: _convert_geojson(head, params),
        "a GeoPackage": lambda head: _convert_geopackage(head, params),
    }


def _detect_text_layout(head: Head, params: LandmarkParams) -> InputFile:
    for delimiter in [params.delimiter] if params.delimiter else head.list_delimiters(default=()):
        rows = [row.fields for row in head.get_rows(delimiter)]
        row_index, indices = _find_first_geometries(rows)
        if not indices:
            continue
        width = len(rows[row_index])
        header = next((row for row in rows[:row_index] if len(row) >= width - 1 and row[indices[0] - width]), None)
        names = header or [str(number) for number in range(1, width + 1)]
        if name := _select_geometry_column(head.file, names, [names[index - width] for index in indices], params):
            update = {
                "delimiter": delimiter,
                "geometry_column": [name] if header or params.geometry_column or params.id_column else [],
            }
            file = delimited_layout.detect_layout(head, _build_spec(params, GEOMETRY), params.model_copy(update=update))
            return _add_crs(file, params)
        break
    else:  # the head has no geometry, but a header may name such a column
        for row in head.get_rows(params.delimiter or head.list_delimiters()[0])[:1]:
            if _select_geometry_column(head.file, row.fields, [], params):
                return _add_crs(delimited_layout.detect_layout(head, _build_spec(params, GEOMETRY), params), params)
    return delimited_layout.detect_layout(head, _build_spec(params, LAT, LON), params)


def _find_first_geometries(rows: Sequence[Sequence[str]]) -> tuple[int, list[int]]:
    """Return the index of the first row that has geometries, and their field indices."""
    for row_index, row in enumerate(rows):
        if any(re.search(r"(?i)SRID=\d+$", field) for field in row):  # this semicolon is not the delimiter
            break
        if indices := [index for index, field in enumerate(row) if GEOMETRY.matches_value(field)]:
            return row_index, indices
    return 0, []


def _detect_json_layout(head: Head, params: LandmarkParams) -> InputFile:
    values = jsonl.read_head_values(head)
    candidates = [key for key, value in values.items() if isinstance(value, str) and GEOMETRY.matches_value(value)]
    if name := _select_geometry_column(head.file, list(values), candidates, params):
        return _add_crs(jsonl.detect_layout(head, _build_spec(params, GEOMETRY), _with_geometry(params, name)), params)
    return jsonl.detect_layout(head, _build_spec(params, LAT, LON), params)


def _detect_parquet_layout(file: InputFile, params: LandmarkParams) -> InputFile:
    with parquet.open_input(file) as parquet_file:
        names, declared = parquet_file.schema_arrow.names, geoparquet.list_geometry_columns(parquet_file, file.name)
        has_degrees = {"lat", "lon"} <= _match_columns(file, names, params).keys()
        candidates = list(declared)[:1] or ([] if has_degrees else _find_geometry_columns(parquet_file))
    if not (name := _select_geometry_column(file, names, candidates, params, is_declared=bool(declared))):
        return parquet.detect_layout(file, _build_spec(params, LAT, LON), params)
    file = parquet.detect_layout(file, _build_spec(params, GEOMETRY), _with_geometry(params, name))
    return _add_crs(file, params, "GeoParquet", declared[name]) if name in declared else _add_crs(file, params)


def _find_geometry_columns(parquet_file: pq.ParquetFile) -> list[str]:
    names = [
        field.name for field in parquet_file.schema_arrow if re.fullmatch(r"(large_)?(string|binary)", str(field.type))
    ]
    sample = next(parquet_file.iter_batches(parquet.SAMPLE_ROW_COUNT, columns=names), None)
    return [
        name
        for name, values in (sample.to_pydict() if sample else {}).items()
        if any(GEOMETRY.matches_value(value.hex() if isinstance(value, bytes) else value or "") for value in values)
    ]


def _convert_geojson(head: Head, params: LandmarkParams) -> InputFile:
    def select_id_names(names: Sequence[str]) -> Set[str]:
        return {names[index] for index in _match_columns(head.file, names, params).get("id", ())}

    layer = geojson.open_layer(head, select_id_names)
    if not params.id_column and not select_id_names(layer.schema.names):
        layer = layer._replace(schema=layer.schema.append(pa.field(FEATURE_NUMBER_COLUMN, pa.int64())))
    return _convert_layer(head, layer, params)


def _convert_geopackage(head: Head, params: LandmarkParams) -> InputFile:
    # One file may have both sides, in which case the last of `layer` is the landmarks'.
    names = params.layer[:: -1 if head.file.role == "landmarks" else 1]
    with geopackage.open_layer(head, names, default_name=head.file.role) as layer:
        return _convert_layer(head, layer, params)


def _convert_layer(head: Head, layer: FeatureLayer, params: LandmarkParams) -> InputFile:
    if not layer.feature_count:  # an empty layer may not name its properties
        names = [*params.id_column, *params.type_column, TYPE.name]
        fields = (pa.field(name, pa.int64()) for name in dict.fromkeys(names) if name not in layer.schema.names)
        layer = layer._replace(schema=pa.schema([*layer.schema, *fields]))
    resolver = ColumnResolver(head.file, _build_spec(params, GEOMETRY), _with_geometry(params, layer.geometry_column))
    layout = resolver.build_layout("parquet", layer.schema.names, line=1, format_name=layer.description)
    layout = _add_crs(head.file._replace(layout=layout), params, layer.description, layer.crs).layout
    return write_parquet_copy(head, layer, layout)


def _select_geometry_column(
    file: InputFile, names: Sequence[str], candidates: Sequence[str], params: LandmarkParams, is_declared: bool = False
) -> str | None:
    """Return None for two columns of degrees, which precede a geometry unless the file's metadata declares that."""
    matches = _match_columns(file, names, params)
    named_columns = [names[index] for index in matches.get("geometry", ())]
    if params.geometry_column and named_columns:
        return named_columns[0]
    if {"lat", "lon"} <= matches.keys() and (params.lat_column or not is_declared):
        return None
    choices = candidates if len(candidates) == 1 else named_columns or candidates
    if len(choices) > 1:
        raise BadInput(
            f"{file.name}: several columns have geometries: {', '.join(choices)[:200]}. Set `geometry_column`."
        )
    return next(iter(choices), None)


def _match_columns(file: InputFile, names: Sequence[str], params: LandmarkParams) -> dict[str, list[int]]:
    return ColumnResolver(file, _build_spec(params, LAT, LON, GEOMETRY), params).match_columns(names)


def _build_spec(params: LandmarkParams, *point_columns: Column) -> RecordSpec:
    columns = (ID, *point_columns) if params.hotels else (TYPE, ID, *point_columns)
    return RecordSpec(columns, WHITESPACE, kept_names=tuple(params.keep_columns))


def _with_geometry(params: LandmarkParams, name: str) -> LandmarkParams:
    return params.model_copy(update={"geometry_column": [name]})


def _add_crs(
    file: InputFile, params: LandmarkParams, format_name: str = "", declared_crs: str | None = None
) -> InputFile:
    """`format_name` is set for a format that declares its CRS. `crs` applies only where that is absent or unusable."""
    check_geo_module("shapely", f"{file.name} has geometries, and")
    is_usable = declared_crs is not None and can_transform(declared_crs)
    crs = declared_crs if is_usable else params.crs or (None if format_name else WGS84)
    if crs is None:
        raise build_crs_error(file.name, declared_crs)
    if not can_transform(crs):
        raise BadCall(f"`crs` must be a geographic or projected CRS, such as EPSG:3857; got {crs[:200]!r}.")
    details = {"crs": crs, "crs_name": describe_crs(crs)} | ({"description": format_name} if format_name else {})
    return file._replace(layout=file.layout.add_details(**details))
