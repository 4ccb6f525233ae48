"""The output formats of a matrix."""

import io
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.rows import iter_rows
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall, MapfoldError
from mapfold.common.geo_extra import import_geo_module
from mapfold.common.resources import ResourceBudget
from mapfold.formats.exports import JobFormat
from mapfold.formats.text import Chunks, join_columns, render_parallel
from mapfold.inputs.crs import describe_crs, to_esri_wkt
from mapfold.inputs.georeference import Georeference, Transform
from mapfold.jobs.matrix.values import ESRI_DEFAULT_NODATA
from mapfold.kernels.jit import Array
from mapfold.storage import get_storage
from mapfold.storage.local import create_scratch_directory

GEOTIFF_OPTIONS = {"compress": "deflate", "zlevel": 1, "predictor": 3, "bigtiff": "if_safer"}
BLOCK_CACHE_SIZE = 16 << 20
"""By default, GDAL keeps unwritten strips in up to 5% of the machine's memory."""
STRIP_SIZE = 1 << 19
"""Strips, unlike tiles, need no buffer of many rows, however wide the matrix is."""


def export_npy(version: Version) -> Chunks:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": _get_shape(version)})
    yield header.getvalue()
    for block in _iter_blocks(version):
        yield block.data.cast("B")


def export_grid(version: Version) -> Chunks:
    return render_parallel(lambda rows: join_columns([rows["values"], "\n"]), iter_rows(version))


def export_asc(version: Version) -> Chunks:
    row_count, column_count = _get_shape(version)
    transform = Georeference.from_json(version.manifest.side_data).transform or Transform(1, 0, 0, 0, -1, row_count)
    if transform.b or transform.d or transform.a < 0 or transform.e > 0:
        raise BadCall(f"{version.label} is rotated or flipped, which ESRI ASCII cannot express. Export it as geotiff.")
    nodata, is_square = _choose_nodata(version), np.isclose(transform.a, -transform.e, rtol=1e-12, atol=0)
    header = {
        "ncols": column_count,
        "nrows": row_count,
        "xllcorner": transform.c,
        "yllcorner": float(f"{transform.f + transform.e * row_count:.15g}"),
        **({"cellsize": transform.a} if is_square else {"dx": transform.a, "dy": -transform.e}),
        "NODATA_value": nodata,
    }

    def render_lines(block: Array) -> pa.Array:
        cells = pa.array(np.where(np.isnan(block), nodata, block).reshape(-1)).cast(pa.string())
        rows = pa.ListArray.from_arrays(np.arange(len(block) + 1, dtype=np.int32) * np.int32(column_count), cells)
        return join_columns([pc.binary_join(rows, " "), "\n"])

    yield "".join(f"{key} {str(value).removesuffix('.0')}\n" for key, value in header.items()).encode()
    yield from render_parallel(render_lines, _iter_blocks(version))


def render_asc_sidecars(version: Version) -> Mapping[str, bytes]:
    crs = Georeference.from_json(version.manifest.side_data).crs
    return {".prj": to_esri_wkt(crs).encode()} if crs else {}


def export_geotiff(version: Version) -> Chunks:
    rasterio, (height, width) = import_geo_module("rasterio", "The format geotiff"), _get_shape(version)
    if not height:
        raise BadCall(f"{version.label} has no cells, and a GeoTIFF needs at least one. Export it as asc or npy.")
    transform, crs = Georeference.from_json(version.manifest.side_data)
    try:
        profile = {
            "crs": crs and rasterio.CRS.from_user_input(crs),
            "transform": transform and rasterio.Affine(*transform),
        }
    except rasterio.errors.CRSError:
        raise BadCall(
            f"The CRS of {version.label} ({describe_crs(crs)}) is not WKT. "
            "Convert the input's .prj file with gdalsrsinfo and run again, or export it as asc."
        ) from None
    profile |= {"height": height, "width": width, "count": 1, "dtype": "float64", "nodata": np.nan}
    layout = {"blockysize": max(1, STRIP_SIZE // (8 * width)), "num_threads": ResourceBudget.resolve().workers}
    # TIFF is not written in order, so it cannot be streamed.
    with create_scratch_directory() as directory:
        path, first_row = directory / "matrix.tif", 0
        try:
            with (
                rasterio.Env(GDAL_CACHEMAX=BLOCK_CACHE_SIZE),
                _open_raster(rasterio, path, "w", **profile, **layout, **GEOTIFF_OPTIONS) as dataset,
            ):
                for block in _iter_blocks(version):
                    dataset.write(block[None], window=((first_row, first_row + len(block)), (0, width)))
                    first_row += len(block)
            _check_complete(rasterio, path)
        except rasterio.errors.RasterioError as error:
            raise MapfoldError(
                f"The GeoTIFF cannot be written in {directory.parent} ({error}). Free space there, or set TMPDIR."
            ) from None
        yield from get_storage(path).iter_chunks(path)


def _check_complete(rasterio: Any, path: Path) -> None:
    """GDAL only logs a write that fails on one of its threads."""
    file_size = path.stat().st_size
    with _open_raster(rasterio, path) as dataset:
        extents = (
            [int(dataset.get_tag_item(f"BLOCK_{item}_0_{index}", "TIFF", bidx=1) or 0) for item in ("OFFSET", "SIZE")]
            for (index, _), _ in dataset.block_windows(1)
        )
        if not all(offset and size and offset + size <= file_size for offset, size in extents):
            raise rasterio.errors.RasterioError("a strip is missing")


def _open_raster(rasterio: Any, path: Path, mode: str = "r", **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(path, mode, driver="GTiff", **options)


def _get_shape(version: Version) -> tuple[int, int]:
    return version.manifest.stats["rows"], version.manifest.stats["cols"]


def _iter_blocks(version: Version) -> Iterator[Array]:
    """Yield consecutive rows as 2-D arrays."""
    for rows in filter(len, iter_rows(version)):
        yield pc.list_flatten(rows["values"]).to_numpy().reshape(len(rows), -1)


def _choose_nodata(version: Version) -> float:
    """Return Esri's default, unless a cell is too close to it for a reader of float32."""
    min_value, is_taken = 0.0, False
    for block in _iter_blocks(version):
        min_value = min(min_value, np.fmin.reduce(block, axis=None, initial=0))
        is_taken |= bool(np.any(np.abs(block - ESRI_DEFAULT_NODATA) < 0.01))
    return float(np.floor(2 * min_value)) if is_taken else ESRI_DEFAULT_NODATA


JOB_FORMATS = {
    "npy": JobFormat(".npy", export_npy),
    "grid": JobFormat(".grid.csv", export_grid),
    "geotiff": JobFormat(".tif", export_geotiff, further_suffixes=[".tiff"]),
    "asc": JobFormat(".asc", export_asc, render_sidecars=render_asc_sidecars),
}
