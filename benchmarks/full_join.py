"""Join 1 million hotels to 2 billion landmarks, and verify a sample of the hotels by brute force.

The input takes about 40 GB. `--scale 1` is 50 million landmarks.
"""

import json
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from timing import BENCHMARK_DIRECTORY, MAPFOLD, measure_command, reset_directory

EARTH_RADIUS_M = 6_371_008.8
HOTEL_SAMPLE_SIZE = 30


def join_by_brute_force(files: list[Path], hotels: list[dict[str, float]]) -> set[tuple[int, int]]:
    pairs = set()
    for file in files:
        ids, lat, lon = (column.to_numpy() for column in pq.read_table(file, columns=["id", "lat", "lon"]).columns)
        for hotel in hotels:
            candidate_indices = np.flatnonzero((lat > hotel["lat"] - 0.01) & (lat < hotel["lat"] + 0.01))  # 1.1 km
            phi1, phi2, delta_lon = (
                np.radians(hotel["lat"]),
                np.radians(lat[candidate_indices]),
                np.radians(lon[candidate_indices] - hotel["lon"]),
            )
            half_chord = np.sqrt(
                np.sin((phi2 - phi1) / 2) ** 2 + np.cos(phi1) * np.cos(phi2) * np.sin(delta_lon / 2) ** 2
            )
            pairs |= {
                (int(hotel["id"]), landmark_id)
                for landmark_id in ids[candidate_indices][2 * EARTH_RADIUS_M * np.arcsin(half_chord) <= 1000].tolist()
            }
    return pairs


@click.command(help=__doc__)
@click.option("--directory", type=Path, default=BENCHMARK_DIRECTORY.parent / ".bench/full")
@click.option("--scale", default=40)
@click.option("--memory", default="2GB")
def main(directory: Path, scale: int, memory: str) -> None:
    input_path, home = directory.absolute() / "geo_parquet", reset_directory(directory.absolute() / "home")
    if not input_path.exists():
        subprocess.run(
            [sys.executable, BENCHMARK_DIRECTORY / "make_inputs.py", directory, str(scale), "1", "geo_parquet"],
            check=True,
        )
    measurement = measure_command([MAPFOLD, "run", "nearby_landmarks", input_path, "--memory", memory], home)
    version_directory = home / "datasets/nearby_landmarks/latest"
    manifest = json.loads((version_directory / "manifest.json").read_text())
    print(
        f"{measurement.seconds:.0f} s, {measurement.megabytes:.0f} MB at the peak",
        manifest["stats"],
        manifest["seconds"],
        flush=True,
    )

    hotel_file, *landmark_files = sorted(input_path.iterdir())
    hotels = pq.read_table(hotel_file).take(np.random.default_rng(0).choice(1_000_000, HOTEL_SAMPLE_SIZE))
    actual = pq.read_table(version_directory / "result", filters=pc.field("hotel_id").isin(hotels["id"]))
    expected = join_by_brute_force(landmark_files, hotels.to_pylist())
    if sorted(zip(actual["hotel_id"].to_pylist(), actual["landmark_id"].to_pylist(), strict=True)) != sorted(expected):
        raise SystemExit("The sampled hotels' pairs differ from brute force.")
    print(f"The {len(expected):,} pairs of {HOTEL_SAMPLE_SIZE} sampled hotels equal brute force.")


if __name__ == "__main__":
    main()
