"""Coordinate reference systems, each given as any text that pyproj reads. pyproj is imported only if it is needed."""

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mapfold.common.errors import BadInput
from mapfold.kernels.jit import Array

WGS84 = "OGC:CRS84"
WGS84_NAMES = (WGS84, "EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84")
"""Every supported format stores the longitude first, whatever the axis order of the CRS."""


def to_crs_text(crs: str | dict[str, Any]) -> str:
    """Convert a name or PROJJSON."""
    if isinstance(crs, str):
        return crs
    name = "{authority}:{code}".format_map({"authority": "", "code": ""} | crs.get("id", {}))
    return name if name in WGS84_NAMES else json.dumps(crs)


def describe_crs(crs: str | None) -> str:
    if crs is None or crs in WGS84_NAMES:
        return "WGS 84" if crs else "none"
    parsed = _parse_crs(crs)
    return str(parsed.name if parsed and parsed.name != "unknown" else " ".join(crs.split())[:80])


def is_same_crs(left: str | None, right: str | None) -> bool:
    if left == right or not left or not right:
        return left == right
    left_crs, right_crs = _parse_crs(left), _parse_crs(right)
    if not left_crs or not right_crs:
        return False
    return bool(
        left_crs.equals(right_crs, ignore_axis_order=True)
        or (left_crs.to_authority() or left) == (right_crs.to_authority() or right)
    )


def to_esri_wkt(crs: str) -> str:
    """Return the content of a .prj file, which is `crs` itself if it has no such form."""
    import pyproj

    with suppress(pyproj.exceptions.CRSError):
        return str(pyproj.CRS.from_user_input(crs).to_wkt("WKT1_ESRI"))
    return crs


def can_transform(crs: str) -> bool:
    return crs in WGS84_NAMES or _build_transformer(crs) is not None


def transform_to_wgs84(x: Array, y: Array, crs: str, file_name: str) -> tuple[Array, Array]:
    """Return longitudes and latitudes, which are infinite for a point outside the projection's domain."""
    if crs in WGS84_NAMES:
        return x, y
    if (transformer := _build_transformer(crs)) is None:
        raise BadInput(
            f"{file_name}: a geometry has the CRS {crs}, which has no transformation to WGS 84. Correct its SRID."
        )
    lon, lat = transformer.transform(x, y)
    return lon, lat


def build_crs_error(file_name: str, crs: str | None) -> BadInput:
    return BadInput(
        f"{file_name}: its CRS ({describe_crs(crs)}) has no transformation to WGS 84. "
        "Set `crs` to the CRS of its coordinates, such as EPSG:4326."
    )


@lru_cache(256)
def _parse_crs(crs: str) -> Any:
    import pyproj

    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        return None


@lru_cache(256)
def _build_transformer(crs: str) -> Any:
    import pyproj

    parsed = _parse_crs(crs)
    # GDAL gives a GeoPackage layer without a CRS one of these names.
    if not parsed or not (parsed.is_geographic or parsed.is_projected) or parsed.name.startswith("Undefined"):
        return None
    try:
        return pyproj.Transformer.from_crs(parsed, WGS84, always_xy=True)
    except pyproj.exceptions.ProjError:
        return None
