"""GeoTIFF input, tiles that are positioned by their coordinates, and the raster exports."""

import gzip
import io
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem
from rasterio import CRS, Affine

import mapfold
import oracles
from helpers import export_bytes, write_file

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

NAN = np.nan
UTM = CRS.from_epsg(32616)
TRANSFORM = Affine(30, 0, 500_000, 0, -30, 4_100_000)
HEIGHTS = np.random.default_rng(1).integers(1, 900, (70, 45)).astype(np.float64)


def write_raster(name, values, row=0, col=0, transform=TRANSFORM, **options):
    Path(name).parent.mkdir(exist_ok=True)
    bands = values.reshape(-1, *values.shape[-2:])
    profile = {
        "count": len(bands),
        "height": bands.shape[1],
        "width": bands.shape[2],
        "dtype": values.dtype,
        "crs": UTM,
    }
    position = transform and transform @ Affine.translation(col, row)
    with rasterio.open(name, "w", transform=position, **(profile | options)) as dataset:
        dataset.write(bands)
    return name


def run_average(path, steps=0, **params):
    return mapfold.run("neighbor_average", path, steps=steps, **params)


def to_matrix(published):
    return np.load(io.BytesIO(export_bytes(published, "npy")))


def read_export(published, name):
    published.export(name)
    with rasterio.Env(AAIGRID_DATATYPE="Float64"), rasterio.open(name) as dataset:
        return dataset.read(1, masked=True).filled(NAN), dataset.transform, dataset.crs


@pytest.mark.parametrize("split_size", [None, 2000])
@pytest.mark.parametrize(
    ("dtype", "nodata", "options"),
    [
        ("int16", -32768, {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}),
        ("uint16", 0, {"blockysize": 70, "compress": "lzw", "endianness": "big"}),
        ("float32", -3.4028235e38, {"bigtiff": "yes", "blockysize": 1}),
        ("float32", -np.inf, {}),
        ("float64", NAN, {"driver": "COG"}),
    ],
)
def test_exports_keep_position_crs_and_missing_cells(dtype, nodata, options, split_size):
    is_missing = HEIGHTS < 100
    path = write_raster("dem.tif", np.where(is_missing, nodata, HEIGHTS).astype(dtype), nodata=nodata, **options)
    published = run_average(path, steps=2, split_size=split_size)
    expected = oracles.compute_neighbor_average(np.where(is_missing, NAN, HEIGHTS), 2, "existing")
    for name in ("out.tif", "out.TIFF", "out.asc"):
        values, transform, crs = read_export(published, name)
        np.testing.assert_allclose(values, expected, rtol=1e-13)
        assert (transform, crs) == (TRANSFORM, UTM)


@pytest.mark.parametrize("split_size", [None, 900])
@pytest.mark.parametrize("suffixes", [("tif", "tif", "tif"), ("asc", "asc", "asc"), ("tif", "asc", "tif")])
def test_tiles_are_positioned_with_gaps_and_equal_overlaps(suffixes, split_size):
    expected = np.full_like(HEIGHTS, NAN)
    windows = [np.s_[40:70, 25:45], np.s_[0:41, 10:30], np.s_[20:60, 0:12]]
    for index, (window, suffix) in enumerate(zip(windows, suffixes, strict=True)):
        expected[window] = HEIGHTS[window]
        write_raster(f"in/{index}.{suffix}", HEIGHTS[window], window[0].start, window[1].start)
    values, transform, crs = read_export(run_average("in", steps=3, split_size=split_size), "out.tif")
    np.testing.assert_allclose(values, oracles.compute_neighbor_average(expected, 3, "existing"))
    assert (transform, crs) == (TRANSFORM, UTM)


def test_missing_cell_in_an_overlap_takes_the_other_value():
    write_raster("in/a.tif", np.array([[1, 2, NAN]]))
    write_raster("in/b.tif", np.array([[NAN, 3, 4]]), col=1)
    assert to_matrix(run_average("in")).tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"col": 45, "crs": "EPSG:32617"}, "b.tif has the CRS .*17N, but a.tif has .*16N"),
        ({"col": 45, "crs": None}, "b.tif has the CRS none"),
        ({"transform": TRANSFORM @ Affine.scale(2)}, "b.tif has a cell size of 60 x 60, but a.tif has 30 x 30"),
        ({"col": 45.5}, "b.tif is off the grid of a.tif"),
        ({"row": 69, "col": 44}, "a.tif and b.tif overlap, and differ at row 69, column 44"),
        ({"transform": None, "crs": None}, "b.tif has no position"),
        ({"col": 10**12}, "position of each tile"),
    ],
)
def test_incompatible_tile_is_refused_by_name(options, message):
    write_raster("in/a.tif", HEIGHTS)
    write_raster("in/b.tif", HEIGHTS, **options)
    with pytest.raises(mapfold.BadInput, match=message):
        run_average("in", max_rejects=100)


@pytest.mark.parametrize("size", [3, 100, 5000])
def test_truncated_file_is_refused_by_name(size):
    os.truncate(write_raster("dem.tif", HEIGHTS, compress="deflate"), size)
    with pytest.raises(mapfold.BadInput, match=r"dem\.tif: .*incomplete or corrupt"):
        run_average("dem.tif", max_rejects=100)


def test_band_mask_and_scale_are_applied():
    path = write_raster("dem.tif", np.stack([HEIGHTS, HEIGHTS + 1]).astype(np.int16))
    with rasterio.open(path, "r+") as dataset:
        dataset.write_mask(HEIGHTS > 100)
        dataset.scales, dataset.offsets = (1, 0.5), (0, 10)
    for band in (None, 3):
        with pytest.raises(mapfold.BadInput, match=r"has 2 bands\. Set `band`"):
            run_average(path, band=band)
    expected = np.where(HEIGHTS > 100, (HEIGHTS + 1) / 2 + 10, NAN)
    np.testing.assert_array_equal(to_matrix(run_average(path, band=2)), expected)


def test_compressed_and_remote_files_are_read(monkeypatch):
    # The mock store would give all threads one file position.
    monkeypatch.setattr(MemoryFileSystem, "_open", lambda self, path, *_, **__: io.BytesIO(self.store[path].getvalue()))
    content = Path(write_raster("dem.tif", HEIGHTS)).read_bytes()
    monkeypatch.setitem(MemoryFileSystem.store, "/rasters/dem.tif", MemoryFile(None, "/rasters/dem.tif", content))
    for path in (
        write_file("dem.tif.gz", gzip.compress(content)),
        write_file("a!b.zip", content),
        "memory://rasters/dem.tif",
    ):
        np.testing.assert_array_equal(to_matrix(run_average(path, split_size=9000, force=True)), HEIGHTS)


def test_changed_block_invalidates_cached_splits():
    # Constant blocks compress well, so the other rows' bytes are far from their proportional offset.
    for value in (1, 2):
        values = np.vstack([np.full((200, 45), 5.0), HEIGHTS])
        values[199] = value
        path = write_raster("dem.tif", values, compress="packbits", blockysize=1)
        np.testing.assert_array_equal(to_matrix(run_average(path, split_size=9000)), values)


def test_sidecars_of_a_named_file_are_inputs():
    write_file("dem.asc", "NCOLS 2\nNROWS 1\nXLLCENTER 5\nYLLCENTER 21\nDX 10\nDY 2\nNODATA_VALUE 0\n-9999 0\n")
    for code in (32616, 27700):
        write_file("dem.prj", CRS.from_epsg(code).to_wkt(version="WKT1_ESRI"))
        published = run_average("dem.asc", exports=["asc", "geotiff"])
        for name in ("out.asc", "out.tif"):
            values, transform, crs = read_export(published, name)
            np.testing.assert_array_equal(values, [[-9999, NAN]])
            assert (transform, crs.to_epsg()) == (Affine(10, 0, 0, 0, -2, 22), code)
        assert sorted(os.listdir(Path(published.path, "exports"))) == ["result.asc", "result.prj", "result.tif"]
    assert read_export(run_average("dem.asc", exclude="*.prj"), "plain.tif")[2] is None


@pytest.mark.parametrize("options", [{"tfw": "yes"}, {}])
def test_world_file_or_auxiliary_file_positions_a_plain_tiff(options):
    rotated = TRANSFORM @ Affine.rotation(30)
    for row in (0, 35):
        write_raster(
            f"in/{99 - row}.tif", HEIGHTS[row : row + 35], row, transform=rotated, profile="baseline", **options
        )
    published = run_average("in/*.tif")
    values, transform, crs = read_export(published, "out.tif")
    assert (values.tolist(), transform.almost_equals(rotated), crs) == (HEIGHTS.tolist(), True, UTM)
    with pytest.raises(mapfold.BadCall, match="rotated"):
        published.export("out.asc")


@pytest.mark.parametrize("missing_size", [2000, 1_000_000])
def test_failed_write_is_not_exported(missing_size):
    published = run_average(write_raster("dem.tif", np.random.default_rng(1).random((600, 600))))
    size_limit, limits = (
        len(export_bytes(published, "geotiff")) - missing_size,
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, limits[1]))
    try:
        with pytest.raises(mapfold.MapfoldError, match="TMPDIR"):
            export_bytes(published, "geotiff")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_empty_matrix_has_no_geotiff():
    with pytest.raises(mapfold.BadCall, match="no cells"):
        run_average(write_file("m.txt", "")).export("out.tif")


def test_version_of_format_1_is_exported(home):
    shutil.copytree(Path(__file__).with_name("stored") / "format-1", home / "datasets")
    published = mapfold.open("neighbor_average")
    for name in ("out.tif", "out.asc"):
        np.testing.assert_array_equal(read_export(published, name)[0], to_matrix(published))


def test_matrix_without_position_is_stacked_and_exported():
    write_raster("in/1.tif", np.array([[1.5, 2]]), transform=None, crs=None)
    write_file("in/2.txt", "3 NaN\n")
    published = run_average("in")
    for name in ("out.tif", "out.asc"):
        values, _, crs = read_export(published, name)
        np.testing.assert_array_equal(values, [[1.5, 2], [3, NAN]])
        assert crs is None
