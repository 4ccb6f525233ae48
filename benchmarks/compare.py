"""Run mapfold and its peers alternately on the same inputs, verify that the results match, and print a table."""

import json
import os
import subprocess
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from statistics import geometric_mean

import click

from peers import PEERS
from timing import BENCHMARK_DIRECTORY, MAPFOLD, Measurement, measure_command, print_header, print_row, reset_directory

INPUTS_AND_FASTEST_PEERS = {
    "positional_index": ("text", "tantivy"),
    "file_index": ("text", "tantivy"),
    "document_index": ("docs", "tantivy"),
    "urls_by_domain": ("urls", "clickhouse"),
    "bitset": ("ints", "pyroaring"),
    "bloom_filter": ("urls", "abloom"),
    "common_friends": ("friends", "duckdb"),
    "neighbor_average": ("matrix", "opencv"),
    "nearby_landmarks": ("geo_parquet", "duckdb"),
}
REAL_COMPARISONS = [
    ("positional_index", "source", "tantivy_words"),
    ("file_index", "source", "tantivy_words"),
    ("urls_by_domain", "crawl", "clickhouse"),
    ("nearby_landmarks", "city", "duckdb"),
]
JOB_PARAMS: dict[str, dict[str, object]] = {"neighbor_average": {"steps": 20}}


def ensure_input(input_root: Path, kind: str, scale: float, seed: int) -> None:
    if not (input_root / kind).exists():
        command = [sys.executable, str(BENCHMARK_DIRECTORY / "make_inputs.py"), str(input_root), str(scale), str(seed)]
        subprocess.run([*command, "text" if kind == "docs" else kind], check=True)


def ensure_peer_environment(directory: Path) -> Path:
    """Create the peers' virtual environment, and return its interpreter."""
    python = directory / "peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", directory / "peers"], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "-r", BENCHMARK_DIRECTORY / "requirements.txt"], check=True
        )
    return python


def list_comparisons(jobs: Collection[str]) -> list[tuple[str, str, str]]:
    """Return the job, input and fastest peer of each comparison. The `crawl` input needs CRAWL_SEEDS."""
    comparisons = [(job, *values) for job, values in INPUTS_AND_FASTEST_PEERS.items()] + REAL_COMPARISONS
    return [
        (job, kind, peer)
        for job, kind, peer in comparisons
        if (not jobs or job in jobs) and (kind != "crawl" or "CRAWL_SEEDS" in os.environ)
    ]


def list_slower_peers(job: str, kind: str, fastest_peer: str) -> list[str]:
    """The other peers of the index jobs split at spaces only, so they cannot index `source`."""
    peers = [name for peer_job, name in PEERS if peer_job == job and name not in (fastest_peer, "tantivy_words")]
    return [] if kind == "source" else peers


def build_run_command(job: str, input_path: Path, params: Mapping[str, object] | None = None) -> list[object]:
    options = (
        f"--{name.replace('_', '-')}" + f"={value}" * (value is not True)
        for name, value in (JOB_PARAMS.get(job, {}) | dict(params or {})).items()
    )
    return [MAPFOLD, "run", job, input_path, *options]


def measure_dag_run(
    job: str, input_path: Path, directory: Path, params: Mapping[str, object] | None = None
) -> Measurement:
    home = directory / "airflow-home"
    if not home.exists():
        measure_command([MAPFOLD, "airflow", "version"], home)  # initializes the Airflow database
    for name in ("datasets", "work"):
        reset_directory(home / name)
    conf = json.dumps({"input": str(input_path), **JOB_PARAMS.get(job, {}), **(params or {})})
    return measure_command([MAPFOLD, "airflow", "dags", "test", job, "--conf", conf], home)


@click.command(help=__doc__)
@click.argument("jobs", nargs=-1, type=click.Choice(list(INPUTS_AND_FASTEST_PEERS)))
@click.option(
    "--directory",
    type=Path,
    default=BENCHMARK_DIRECTORY.parent / ".bench",
    help="Directory for inputs and results: about 12 GB.",
)
@click.option("--runs", default=3, help="Number of runs; the table reports the median.")
@click.option("--seed", default=1)
@click.option("--all-peers", is_flag=True, help="Also run each slower peer, once. Spark needs Java 17.")
@click.option("--dag", is_flag=True, help="Also time `airflow dags test`, once.")
def main(jobs: tuple[str, ...], directory: Path, runs: int, seed: int, all_peers: bool, dag: bool) -> None:
    home, peer_output = directory.absolute() / "home", directory.absolute() / "peer"
    python, input_root = ensure_peer_environment(directory.absolute()), directory.absolute() / f"inputs-{seed}"
    if dag:
        startup = measure_dag_run("bitset", BENCHMARK_DIRECTORY.parent / "samples/bitset.txt", directory.absolute())
        print(f"A DAG on a tiny input takes {startup.seconds:.1f} s.\n")
    ratios = {}
    print_header("Job", "Input", "mapfold s", "MB", "Fastest peer", "s", "MB", "Ratio", "DAG s", "Other peers s")
    for job, kind, fastest_peer in list_comparisons(jobs):
        ensure_input(input_root, kind, 1, seed)
        input_path = input_root / kind

        def measure_peer(name: str, check: bool, job: str = job, input_path: Path = input_path) -> Measurement:
            measurement = measure_command([python, "-m", "peers", job, name, input_path, reset_directory(peer_output)])
            if check:
                measure_command(
                    [python, "-m", "peers.agree", job, name, peer_output, home / "datasets" / job / "latest"]
                )
            return measurement

        # Warm-up run: compiles the kernels and loads the input into the page cache.
        measure_command(build_run_command(job, input_path), reset_directory(home))
        rounds = [
            (
                measure_command(build_run_command(job, input_path), reset_directory(home)),
                measure_peer(fastest_peer, round_index == 0),
            )
            for round_index in range(runs)
        ]
        mapfold_measurement, peer_measurement = map(Measurement.aggregate, zip(*rounds, strict=True))
        slower_peers = list_slower_peers(job, kind, fastest_peer) if all_peers else []
        slower_peer_times = ", ".join(f"{name} {measure_peer(name, check=True).seconds:.1f}" for name in slower_peers)
        dag_time = f"{measure_dag_run(job, input_path, directory.absolute()).seconds:.1f}" if dag else ""
        columns = [
            f"{mapfold_measurement.seconds:.2f}",
            f"{mapfold_measurement.megabytes:.0f}",
            fastest_peer,
            f"{peer_measurement.seconds:.2f}",
            f"{peer_measurement.megabytes:.0f}",
        ]
        ratios[job, kind] = peer_measurement.seconds / mapfold_measurement.seconds
        print_row(f"`{job}`", kind, *columns, f"{ratios[job, kind]:.2f}", dag_time, slower_peer_times)
    main_ratios = [ratio for (job, kind), ratio in ratios.items() if kind == INPUTS_AND_FASTEST_PEERS[job][0]]
    print(f"\nGeometric mean of {len(main_ratios)} jobs on their main inputs: {geometric_mean(main_ratios):.2f}")


if __name__ == "__main__":
    main()
