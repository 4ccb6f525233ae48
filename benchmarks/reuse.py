"""Measure what a run costs after a change to its input, and the storage of a month of daily versions."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import fsspec

import mapfold
from compare import INPUTS_AND_FASTEST_PEERS, JOB_PARAMS, build_run_command, ensure_input
from mapfold.config.settings import Settings
from mapfold.engine.ingest import ingest_inputs
from mapfold.engine.workspace import open_run_directory
from mapfold.storage.home import Home
from timing import BENCHMARK_DIRECTORY, measure_command, prefetch_files, print_header, print_row, reset_directory

SEGMENTED_JOBS = ("positional_index", "file_index", "document_index", "urls_by_domain")
DAY_COUNT = 30
SETTLE_SECONDS = 3
"""A file that is newer than this is hashed again by the next run."""


class Workspace:
    """A home and an input directory of hard links, both empty at first."""

    def __init__(self, directory: Path, job: str) -> None:
        self.job = job
        self.home, self.input = reset_directory(directory / "home"), reset_directory(directory / "changing")
        os.environ["MAPFOLD_HOME"] = str(self.home)

    def add_files(self, files: Sequence[Path]) -> None:
        for file in files:
            os.link(file, self.input / file.name)

    def change_files(self, files: Sequence[Path]) -> None:
        for file in files:
            content = (self.input / file.name).read_bytes()
            (self.input / file.name).unlink()
            (self.input / file.name).write_bytes(content.partition(b"\n")[2])

    def measure_run(self) -> float:
        time.sleep(SETTLE_SECONDS)
        return measure_command(build_run_command(self.job, self.input), self.home).seconds

    def measure_ingest_fraction(self) -> float:
        """Return the fraction of the input's bytes that the ingest of a full rebuild reads. This needs Linux."""
        settings, input_size = Settings(Home.from_environment()), prefetch_files(self.input)
        pipeline = settings.get_pipeline(self.job)
        params = {"input": self.input, "force": True, **JOB_PARAMS.get(self.job, {})}
        for _ in range(2):  # the first also reads Python modules
            with open_run_directory(settings.home) as run_directory:
                initial_count = count_bytes_read()
                ingest_inputs(settings.create_request(pipeline, params), run_directory, "benchmark")
        return (count_bytes_read() - initial_count) / input_size


def count_bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def measure_changes(workspace: Workspace, files: Sequence[Path]) -> list[str]:
    is_segmented = workspace.job in SEGMENTED_JOBS
    workspace.add_files(files[: -1 if is_segmented else None])
    row = [f"{workspace.measure_ingest_fraction():.2%}"]
    full_seconds = workspace.measure_run()
    row += [f"{full_seconds:.1f}", f"{workspace.measure_run():.2f}"]
    if not is_segmented:
        return row + [""] * 4
    changes: Sequence[Callable[[], None]] = (
        lambda: workspace.add_files(files[-1:]),
        lambda: workspace.change_files([files[len(files) // 2]]),
        lambda: (workspace.input / files[len(files) // 4].name).unlink(),
        lambda: workspace.change_files([file for file in files[3::7] if (workspace.input / file.name).exists()]),
    )
    for apply_change in changes:
        apply_change()
        seconds = workspace.measure_run()
        row.append(f"{seconds:.1f} ({full_seconds / seconds:.1f}x)")
    return row


def measure_history(workspace: Workspace, files: Sequence[Path]) -> float:
    """Add the files over `DAY_COUNT` runs. Return the dataset's size relative to that of its last version."""
    for day in range(DAY_COUNT):
        workspace.add_files(files[day * len(files) // DAY_COUNT : (day + 1) * len(files) // DAY_COUNT])
        if any(workspace.input.iterdir()):
            measure_command(build_run_command(workspace.job, workspace.input), workspace.home)
    last_version = mapfold.open(workspace.job)
    file_system, root = fsspec.url_to_fs(str(last_version.path.parent))
    sizes = {info.get("ino", name): info["size"] for name, info in file_system.find(root, detail=True).items()}
    return float(sum(sizes.values()) / sum(entry["bytes"] for entry in last_version.manifest["files"].values()))


@click.command(help=__doc__ + " With MAPFOLD_STORE set to an empty S3 prefix, the datasets are stored there.")
@click.argument("jobs", nargs=-1, type=click.Choice(list(INPUTS_AND_FASTEST_PEERS)))
@click.option("--directory", type=Path, default=BENCHMARK_DIRECTORY.parent / ".bench")
@click.option("--scale", default=1, help="The input size, relative to that of compare.py.")
@click.option("--history", is_flag=True, help="Measure the storage of daily versions instead of the time of runs.")
@click.option("--seed", default=1)
def main(jobs: Sequence[str], directory: Path, scale: int, history: bool, seed: int) -> None:
    directory = directory.absolute()
    input_root = directory / (f"inputs-{seed}" + f"-x{scale}" * (scale > 1))
    if history:
        print_header("Job", f"{DAY_COUNT} versions / the last")
    else:
        print_header("Job", "Ingest reads", "Full s", "Unchanged s", "Added s", "Changed s", "Removed s", "Scattered s")
    for job in jobs or (SEGMENTED_JOBS if history else INPUTS_AND_FASTEST_PEERS):
        ensure_input(input_root, kind := INPUTS_AND_FASTEST_PEERS[job][0], scale, seed)
        workspace, files = Workspace(directory, job), sorted((input_root / kind).iterdir())
        values = [f"{measure_history(workspace, files):.1f}"] if history else measure_changes(workspace, files)
        print_row(f"`{job}`", *values)


if __name__ == "__main__":
    main()
