"""Time points, graphs and rasters in their fields' formats against peers, and verify that the results match."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import click

from compare import ensure_input, ensure_peer_environment
from timing import BENCHMARK_DIRECTORY, MAPFOLD, Measurement, measure_command, print_header, print_row, reset_directory


class Workload(NamedTuple):
    job: str
    input_kind: str
    arguments: str
    peers: tuple[str, ...]
    """The fastest is first."""
    target_ratio: float


POINT_ARGUMENTS = "--hotels={input}/hotels --landmarks={input}/landmarks"
WORKLOADS = {
    "geoparquet": Workload("nearby_landmarks", "geoparquet", POINT_ARGUMENTS, ("duckdb", "sedonadb"), 2),
    "geoparquet_kept": Workload(
        "nearby_landmarks", "geoparquet", f"{POINT_ARGUMENTS} --keep-columns=name,kind", ("duckdb", "sedonadb"), 1.5
    ),
    "adamic_adar": Workload(
        "common_friends", "friends", "{input} --similarity=adamic_adar --top=10 --counts-only", ("scipy", "duckdb"), 2
    ),
    "geotiff": Workload("neighbor_average", "geotiff", "{input} --steps=20 --exports=geotiff", ("opencv",), 1.5),
}


def ensure_field_input(input_root: Path, kind: str, scale: float, seed: int) -> Path:
    if kind == "friends":
        ensure_input(input_root, kind, scale, seed)
    elif not (input_root / kind).exists():
        script = BENCHMARK_DIRECTORY / "make_field_inputs.py"
        subprocess.run([sys.executable, script, input_root, str(scale), str(seed), kind], check=True)
    return input_root / kind


def measure_workload(name: str, input_path: Path, directory: Path, python: Path, runs: int, all_peers: bool) -> None:
    workload, home, peer_output = WORKLOADS[name], directory / "home", directory / "peer"
    arguments = [argument.format(input=input_path) for argument in workload.arguments.split()]
    result_name = "exports/result.tif" if name == "geotiff" else "result/*.parquet"

    def measure_mapfold() -> Measurement:
        return measure_command([MAPFOLD, "run", workload.job, *arguments], reset_directory(home))

    def measure_peer(peer: str, check: bool) -> Measurement:
        measurement = measure_command(
            [python, "-m", "peers.fields", name, peer, input_path, reset_directory(peer_output)]
        )
        if check:
            result_path = home / "datasets" / workload.job / "latest" / result_name
            measure_command([python, "-m", "peers.fields_agree", name, peer_output, result_path])
        return measurement

    measure_mapfold()  # compiles the kernels and loads the input into the page cache
    fastest_peer, *slower_peers = workload.peers
    rounds = [(measure_mapfold(), measure_peer(fastest_peer, check=index == 0)) for index in range(runs)]
    own, peer = map(Measurement.aggregate, zip(*rounds, strict=True))
    print_row(
        f"`{name}`",
        *(f"{own.seconds:.2f}", f"{own.megabytes:.0f}", fastest_peer, f"{peer.seconds:.2f}", f"{peer.megabytes:.0f}"),
        f"{peer.seconds / own.seconds:.2f}",
        workload.target_ratio,
        ", ".join(f"{other} {measure_peer(other, check=True).seconds:.1f}" for other in slower_peers if all_peers),
    )


@click.command(help=__doc__)
@click.argument("workloads", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option(
    "--directory",
    type=Path,
    default=BENCHMARK_DIRECTORY.parent / ".bench",
    help="Directory for inputs and results: about 6 GB.",
)
@click.option("--scale", default=1.0, help="Input size relative to the full one.")
@click.option("--runs", default=3, help="Number of runs; the table reports the median.")
@click.option("--seed", default=1)
@click.option("--all-peers", is_flag=True, help="Also run each slower peer, once.")
def main(workloads: tuple[str, ...], directory: Path, scale: float, runs: int, seed: int, all_peers: bool) -> None:
    python, input_root = ensure_peer_environment(directory.absolute()), directory.absolute() / f"inputs-{seed}"
    input_root = input_root if scale == 1 else input_root.with_name(f"{input_root.name}-x{scale:g}")
    print_header("Workload", "mapfold s", "MB", "Fastest peer", "s", "MB", "Ratio", "Target", "Other peers s")
    for name in workloads or WORKLOADS:
        input_path = ensure_field_input(input_root, WORKLOADS[name].input_kind, scale, seed)
        measure_workload(name, input_path, directory.absolute(), python, runs, all_peers)


if __name__ == "__main__":
    main()
