"""Time each job on the benchmark input and on `--scale` times its size. One scaled input is on disk at a time."""

import json
import shutil
from itertools import groupby
from pathlib import Path

import click

from compare import INPUTS_AND_FASTEST_PEERS, build_run_command, ensure_input
from timing import (
    BENCHMARK_DIRECTORY,
    Measurement,
    measure_command,
    prefetch_files,
    print_header,
    print_row,
    reset_directory,
)


def measure_job(job: str, input_path: Path, home: Path, run_count: int) -> tuple[Measurement, dict[str, float]]:
    """Return the aggregate measurement of `run_count` runs, and the last run's seconds per stage."""
    measurements = []
    for _ in range(run_count):
        reset_directory(home)
        prefetch_files(input_path)
        measurements.append(measure_command(build_run_command(job, input_path), home))
    manifest = json.loads((home / "datasets" / job / "latest/manifest.json").read_text())
    return Measurement.aggregate(measurements), manifest["seconds"]


@click.command(help=__doc__)
@click.argument("jobs", nargs=-1, type=click.Choice(list(INPUTS_AND_FASTEST_PEERS)))
@click.option(
    "--directory",
    type=Path,
    default=BENCHMARK_DIRECTORY.parent / ".bench",
    help="Directory for inputs and results: about 30 GB.",
)
@click.option("--scale", default=10)
@click.option("--seed", default=1)
def main(jobs: tuple[str, ...], directory: Path, scale: int, seed: int) -> None:
    input_root, scaled_input_root, home = (directory.absolute() / name for name in (f"inputs-{seed}", "large", "home"))
    print_header("Job", "1x s", f"{scale}x s", "Growth", "Peak MB", "Ingest, map, shuffle, reduce, publish s")
    kinds = {job: INPUTS_AND_FASTEST_PEERS[job][0] for job in jobs or INPUTS_AND_FASTEST_PEERS}
    for kind, kind_jobs in groupby(sorted(kinds, key=kinds.__getitem__), kinds.__getitem__):
        ensure_input(input_root, kind, 1, seed)
        ensure_input(scaled_input_root, kind, scale, seed)
        for job in kind_jobs:
            baseline, _ = measure_job(job, input_root / kind, home, run_count=3)
            scaled, stage_seconds = measure_job(job, scaled_input_root / kind, home, run_count=1)
            values = baseline.seconds, scaled.seconds, scaled.seconds / baseline.seconds
            stage_column = ", ".join(f"{seconds:.0f}" for seconds in stage_seconds.values())
            print_row(f"`{job}`", *(f"{value:.1f}" for value in values), f"{scaled.megabytes:.0f}", stage_column)
        reset_directory(home)
        shutil.rmtree(scaled_input_root / kind)


if __name__ == "__main__":
    main()
