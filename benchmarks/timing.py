"""Measurement of a command's wall time and peak memory."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
MAPFOLD = Path(sys.executable).with_name("mapfold")


class Measurement(NamedTuple):
    seconds: float
    megabytes: float

    @classmethod
    def aggregate(cls, measurements: Sequence[Measurement]) -> Measurement:
        """Return the median wall time and the maximum peak memory of `measurements`."""
        return cls(
            median(measurement.seconds for measurement in measurements),
            max(measurement.megabytes for measurement in measurements),
        )


def measure_command(command: Sequence[object], home: Path | None = None) -> Measurement:
    """Flush pending disk writes, run `command` with MAPFOLD_HOME=`home`, and return its wall time and peak RSS."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    search_path = os.pathsep.join(filter(None, [str(BENCHMARK_DIRECTORY), os.environ.get("PYTHONPATH")]))
    environment |= {"PYTHONPATH": search_path, "MAPFOLD_HOME": str(home)}
    os.sync()
    with tempfile.TemporaryFile("w+") as stderr_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, stderr=stderr_file
        )
        _, wait_status, usage = os.wait4(process.pid, 0)
        measurement = Measurement(time.perf_counter() - start_time, usage.ru_maxrss / 1024)
        stderr_file.seek(0)
        if wait_status:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{stderr_file.read()[-3000:]}")
    return measurement


def reset_directory(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


def print_row(*values: object) -> None:
    print("|", " | ".join(map(str, values)), "|", flush=True)


def print_header(*column_names: str) -> None:
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def prefetch_files(directory: Path) -> int:
    """Read every file under `directory` into the page cache, and return their total size in bytes."""
    total_bytes = 0
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file:
            total_bytes += sum(map(len, iter(partial(file.read, 1 << 20), b"")))
    return total_bytes
