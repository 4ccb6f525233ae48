"""Time jobs on one Celery worker and on two, each held to one core, with Postgres, Redis and SeaweedFS on loopback.

It uses the servers of the slow tests: run it with PYTHONPATH=tests, and with their programs on PATH.
"""

import os
import signal
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
import fsspec

from compare import INPUTS_AND_FASTEST_PEERS, ensure_input
from latency_proxy import HOST, start_proxy
from slow.cluster import STORE_URL, Cluster
from slow.servers import ServerGroup, start_s3
from timing import BENCHMARK_DIRECTORY, print_header, print_row, reset_directory

JOBS = ("positional_index", "nearby_landmarks")
STAGES = ("ingest", "prescan", "map", "shuffle", "reduce", "publish")
REQUEST_DELAY_SECONDS = 0.02


def upload_copies(file_system: Any, job: str, directory: Path, copy_count: int) -> str:
    """Return the URL of the copies. A hotel id must be unique, so the file of the hotels is not repeated."""
    paths = sorted(directory.iterdir())
    for index in range(copy_count):
        for path in paths[1 if index and job == "nearby_landmarks" else 0 :]:
            file_system.put_file(str(path), f"mapfold/input/{job}/{index:03}-{path.name}")
    return f"s3://mapfold/input/{job}"


def compute_duration(records: list[dict[str, Any]]) -> float:
    """Return the seconds from the first `start_date` to the last `end_date`."""
    starts, ends = ([datetime.fromisoformat(record[key]) for record in records] for key in ("start_date", "end_date"))
    return (max(ends) - min(starts)).total_seconds() if records else 0


def read_idle_seconds() -> float:
    """Return the idle time of all cores since the machine started."""
    return float(Path("/proc/uptime").read_text().split()[1])


def measure_run(api: Any, job: str, **conf: object) -> tuple[float, dict[str, float]]:
    """Return the seconds of a DAG run, and of each stage."""
    run_path = api.trigger_dag(job, **conf)
    if api.wait_for_final_state(run_path) != "success":
        raise SystemExit(f"{run_path} failed. The workers' logs are in the directory `cluster`.")
    tasks = api.list_task_instances(run_path)
    stages = {stage: compute_duration([task for task in tasks if task["task_id"] == stage]) for stage in STAGES}
    return compute_duration([api.get(run_path)]), stages


@click.command(help=__doc__)
@click.argument("jobs", nargs=-1, type=click.Choice(JOBS))
@click.option("--directory", type=Path, default=BENCHMARK_DIRECTORY.parent / ".bench", help="About 30 GB.")
@click.option("--copies", "copy_count", default=5, help="How many times the benchmark's input is repeated.")
@click.option("--seed", default=1)
def main(jobs: tuple[str, ...], directory: Path, copy_count: int, seed: int) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    input_root, urls, first_seconds = directory.absolute() / f"inputs-{seed}", {}, dict[str, float]()
    with ServerGroup(reset_directory(directory.absolute() / "cluster")) as servers:
        os.environ.update(start_s3(servers))
        file_system = fsspec.filesystem("s3", use_listings_cache=False)
        for job in jobs or JOBS:
            ensure_input(input_root, kind := INPUTS_AND_FASTEST_PEERS[job][0], 1, seed)
            urls[job] = upload_copies(file_system, job, input_root / kind, copy_count)
        file_system.pipe_file(warm_up_url := "s3://mapfold/input/number.txt", b"1")
        proxy_port = start_proxy(urlsplit(os.environ["AWS_ENDPOINT_URL"]).port or 0, REQUEST_DELAY_SECONDS)
        cluster = Cluster(servers, f"http://{HOST}:{proxy_port}")
        print_header("Job", "Workers", "s", "Speedup", "Idle cores", "`ingest` and `publish`", f"{', '.join(STAGES)} s")
        for worker_count, core in enumerate(sorted(os.sched_getaffinity(0))[:2], 1):
            os.sched_setaffinity(cluster.start_worker(f"worker-{worker_count}").pid, [core])
            measure_run(cluster.api, "bitset", input=warm_up_url, force=True)  # a new worker's first tasks start slowly
            for job, url in urls.items():
                initial_idle_seconds = read_idle_seconds()
                seconds, stages = measure_run(cluster.api, job, input=url)
                idle_core_count = (read_idle_seconds() - initial_idle_seconds) / seconds
                file_system.rm(STORE_URL, recursive=True)
                print_row(
                    f"`{job}`",
                    worker_count,
                    f"{seconds:.0f}",
                    f"{first_seconds.setdefault(job, seconds) / seconds:.2f}",
                    f"{idle_core_count:.2f}",
                    f"{(stages['ingest'] + stages['publish']) / seconds:.1%}",
                    ", ".join(f"{duration:.0f}" for duration in stages.values()),
                )


if __name__ == "__main__":
    main()
