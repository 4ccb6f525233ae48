"""Finds the geometry columns that a Parquet file declares, by GeoParquet, GeoArrow or Parquet's own types."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq

from mapfold.common.errors import BadInput
from mapfold.inputs.crs import WGS84, to_crs_text


def list_geometry_columns(parquet_file: pq.ParquetFile, file_name: str) -> dict[str, str | None]:
    """Return each column's CRS, or None if it is declared unknown. The primary column is first."""
    metadata, columns = parquet_file.metadata.metadata or {}, dict[str, str | None]()
    try:
        if b"geo" in metadata:
            geo = json.loads(metadata[b"geo"])
            for name in sorted(geo["columns"], key=lambda name: name != geo.get("primary_column")):
                crs = geo["columns"][name].get("crs", WGS84)
                columns[name] = to_crs_text(crs) if crs else None
        for column in parquet_file.schema:
            if (logical_type := json.loads(column.logical_type.to_json()))["Type"] in ("Geometry", "Geography"):
                columns.setdefault(column.path, _resolve_crs(logical_type.get("crs") or WGS84, metadata))
        for field in parquet_file.schema_arrow:
            if (extension_metadata := _get_geoarrow_metadata(field)) is not None:
                crs = json.loads(extension_metadata or "{}").get("crs")
                columns.setdefault(field.name, to_crs_text(crs) if crs else None)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{file_name}: its GeoParquet metadata is invalid ({error!r}). Write the file again.") from None
    return {name: crs for name, crs in columns.items() if name in parquet_file.schema_arrow.names}


def _resolve_crs(crs: str | dict[str, object], metadata: dict[bytes, bytes]) -> str:
    if isinstance(crs, str) and crs.startswith("projjson:"):
        return to_crs_text(json.loads(metadata[crs.removeprefix("projjson:").encode()]))
    return re.sub("^srid:", "EPSG:", to_crs_text(crs))


def _get_geoarrow_metadata(field: pa.Field) -> bytes | None:
    """The field has an extension type only if this process has registered it."""
    if isinstance(field.type, pa.ExtensionType) and field.type.extension_name.startswith("geoarrow."):
        return bytes(field.type.__arrow_ext_serialize__())
    metadata = field.metadata or {}
    is_geoarrow = metadata.get(b"ARROW:extension:name", b"").startswith(b"geoarrow.")
    return metadata.get(b"ARROW:extension:metadata", b"") if is_geoarrow else None
