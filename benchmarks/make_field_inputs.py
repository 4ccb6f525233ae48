"""Generate the inputs of fields.py. Usage: make_field_inputs.py DIRECTORY SCALE SEED KIND"""

import sys
from pathlib import Path

import duckdb
import numpy as np
import rasterio
from numpy.random import Generator

from make_inputs import generate_geo_parquet
from mapfold.storage.local import create_scratch_directory

LANDMARK_KINDS = ["museum", "park", "temple", "tower", "bridge", "market", "garden", "station"]


def generate_geoparquet(directory: Path, rng: Generator, scale: float) -> None:
    """Write the points of the main benchmark as WKB, each with a distinct name and one of a few kinds."""
    with create_scratch_directory(directory) as scratch_directory:
        generate_geo_parquet(scratch_directory, rng, scale)
        for index, path in enumerate(sorted((scratch_directory / "geo_parquet").iterdir())):
            target = directory / ("landmarks" if index else "hotels") / path.name
            target.parent.mkdir(exist_ok=True)
            duckdb.sql(
                f"""copy (select id, type || ' ' || id as name, {LANDMARK_KINDS}[id % 8 + 1] as kind,
                    ('POINT(' || lon || ' ' || lat || ')')::geometry as geometry from '{path}') to '{target}'"""
            )


def generate_geotiff(directory: Path, rng: Generator, scale: float) -> None:
    """Write an elevation model of hills and noise: float32, tiled, and compressed with DEFLATE."""
    side_length = int(10_000 * scale**0.5)
    axis = np.arange(side_length, dtype=np.float32)
    heights = 500 + 300 * np.outer(np.sin(axis / 170), np.cos(axis / 230)) + rng.random((side_length,) * 2, np.float32)
    profile = {"width": side_length, "height": side_length, "count": 1, "dtype": "float32", "crs": "EPSG:32616"}
    options = {"tiled": True, "compress": "deflate", "predictor": 3, "num_threads": "all_cpus"}
    transform = rasterio.Affine(30, 0, 400_000, 0, -30, 4_200_000)
    with rasterio.open(directory / "dem.tif", "w", transform=transform, **profile, **options) as file:
        file.write(heights.round(2), 1)


if __name__ == "__main__":
    input_root, scale, seed, kind = sys.argv[1:]
    staging_directory = Path(input_root, f"{kind}.part")
    staging_directory.mkdir(parents=True, exist_ok=True)
    generate = {"geoparquet": generate_geoparquet, "geotiff": generate_geotiff}[kind]
    generate(staging_directory, np.random.default_rng(int(seed)), float(scale))
    staging_directory.rename(Path(input_root, kind))
