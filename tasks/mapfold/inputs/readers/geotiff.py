"""Reads one band of a GeoTIFF, or of a plain TIFF."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from mapfold.common.errors import BadInput
from mapfold.common.geo_extra import import_geo_module
from mapfold.common.urls import is_url
from mapfold.inputs.crs import describe_crs
from mapfold.inputs.georeference import Georeference, Transform
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.inputs.streams import RangeReader
from mapfold.kernels.jit import Array
from mapfold.storage import get_storage

GDAL_OPTIONS = {
    # GDAL must read only the pinned file. Sidecars are inputs of their own.
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": False,
}
_OPEN_LOCK = threading.Lock()
"""The filters of `warnings` are global."""


def detect_layout(file: InputFile, band: int | None) -> InputFile:
    with _open_dataset(file) as dataset:
        index = _select_band(file, dataset, band) - 1
        if dataset.dtypes[index].startswith("complex"):
            raise BadInput(f"{file.name}: the cells are {dataset.dtypes[index]}. Convert them to real numbers.")
        transform = None if dataset.transform.is_identity else Transform(*dataset.transform[:6])
        crs = dataset.crs.to_wkt() if dataset.crs else None
        details = {
            "description": f"GeoTIFF band {index + 1}" + (f" in {describe_crs(crs)}" if crs else ""),
            "band": index + 1,
            "row_count": dataset.height,
            "block_height": dataset.block_shapes[index][0],
            "dtype": np.dtype(dataset.dtypes[index]).str,
            "has_mask": any(flag.name == "per_dataset" for flag in dataset.mask_flag_enums[index]),
            # A block may be anywhere in the file, so cached output must depend on all of its bytes.
            "checksum": file.expected_checksum or RangeReader(file, 0, file.status.size).finish(),
            **Georeference(transform, crs).to_json(),
        }
        if dataset.nodatavals[index] is not None:
            details["nodata"] = repr(dataset.nodatavals[index])
        if (dataset.scales[index], dataset.offsets[index]) != (1, 0):
            details["scale_and_offset"] = [dataset.scales[index], dataset.offsets[index]]
        return file._replace(layout=Layout("geotiff", width=dataset.width, details=details))


def divide_file(file: InputFile, split_size: int) -> Iterator[tuple[int, int, int, int, int]]:
    """Yield the `FileRange` fields after `file_index`, for whole rows of blocks. The byte ranges are only hashed."""
    row_count, block_height = file.layout.details["row_count"], file.layout.details["block_height"]
    step = max(_get_batch_row_count(file, split_size) // block_height, 1) * block_height
    step = max(step, -(-row_count // file.status.size))  # no byte range may be empty
    for first_row, stop_row in pairwise([*range(0, row_count, row_count if file.copy_path else step), row_count]):
        start, end = (file.status.size * row // row_count for row in (first_row, stop_row))
        yield start, end, 8 * file.layout.width * (stop_row - first_row), first_row, stop_row


def iter_batches(file: InputFile, rows: range, split_size: int) -> Iterator[Array]:
    details, step = file.layout.details, _get_batch_row_count(file, split_size)
    block_height = details["block_height"]
    # Each dataset is closed once its blocks are read, which frees their space in GDAL's cache.
    group_height = max(step // block_height, 1) * block_height
    for group_start, group_stop in pairwise([*range(rows.start, rows.stop, group_height), rows.stop]):
        with _open_dataset(file) as dataset:
            for first_row in range(group_start, group_stop, step):
                window = (first_row, min(first_row + step, group_stop)), (0, file.layout.width)
                values = dataset.read(details["band"], window=window, out_dtype=np.float64)
                if details["has_mask"]:
                    values[dataset.read_masks(details["band"], window=window) == 0] = np.nan
                yield values


def _get_batch_row_count(file: InputFile, split_size: int) -> int:
    return max(1, split_size // (8 * file.layout.width))


def _select_band(file: InputFile, dataset: Any, band: int | None) -> int:
    data_band_count = sum(color.name != "alpha" for color in dataset.colorinterp)
    if (band or 1) > dataset.count or (band is None and data_band_count > 1):
        raise BadInput(
            f"{file.name} has {dataset.count} band{'s' * (dataset.count > 1)}. "
            f"Set `band` to a number from 1 to {dataset.count}."
        )
    return band or 1


@contextmanager
def _open_dataset(file: InputFile) -> Iterator[Any]:
    rasterio, path = import_geo_module("rasterio", f"{file.name} is a GeoTIFF, which"), file.data_path

    def open_object(name: str, mode: str = "rb") -> Any:
        if name != "raster.tif":
            raise FileNotFoundError(name)
        return get_storage(path).open_reader(path)

    try:
        with _OPEN_LOCK, warnings.catch_warnings(), rasterio.Env(**GDAL_OPTIONS):
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            source: Any = {"fp": "raster.tif", "opener": open_object} if is_url(path) else {"fp": Path(path)}
            dataset = rasterio.open(**source, driver="GTiff", georef_sources="INTERNAL")
        with dataset:
            yield dataset
    except rasterio.errors.RasterioError as error:
        file.get_current_status()  # raises if the file has changed
        raise BadInput(
            f"{file.name}: this TIFF file is incomplete or corrupt ({error.__cause__ or error}). "
            "Download or export it again."
        ) from None
