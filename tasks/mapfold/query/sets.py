"""Membership tests on a bitset or a Bloom filter."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall, BadInput
from mapfold.common.urls import PathLike
from mapfold.engine.steps import load_steps
from mapfold.inputs.detection import detect_layout
from mapfold.inputs.input_file import InputFile
from mapfold.query.input_files import map_input_splits
from mapfold.query.job_queries import Membership, load_queries
from mapfold.query.sources import open_source
from mapfold.spec.job import Job
from mapfold.spec.params import DATASET_PREFIX
from mapfold.storage.home import Home
from mapfold.storage.local import create_scratch_directory
from mapfold.storage.parquet import write_batches


def get_membership(job: Job) -> Membership:
    if (membership := load_queries(job).membership) is None:
        raise BadCall(f"This command requires a bitset or a Bloom filter; the job is {job.name}. Use `lookup`.")
    return membership


def probe_keys(version: Version, job: Job, keys: pa.Array) -> pa.Table:
    return pa.table({"key": keys, "present": get_membership(job).probe_keys(version, keys)})


def probe_file(
    version: Version, job: Job, raw_params: dict[str, Any], file: PathLike, home: Home, get_job: Callable[[str], Job]
) -> Iterator[pa.Table]:
    """Probe the keys of `file`, read as the job reads its input and preferably from the same column."""
    with create_scratch_directory() as directory:
        if str(file).startswith(DATASET_PREFIX):
            batches = open_source(file, home, get_job)()
            write_batches(file := directory / "dataset.parquet", batches)
        yield from _probe_input(version, job, raw_params | {"input": file})


def _probe_input(version: Version, job: Job, raw_params: dict[str, Any]) -> Iterator[pa.Table]:
    membership, build_column = get_membership(job), version.manifest.params["column"]
    steps, params = load_steps(job), job.params.parse(raw_params)

    def detect_file_layout(file: InputFile, copy_directory: Path) -> InputFile:
        if build_column and "column" not in raw_params:
            with suppress(BadInput):
                detectors = steps.get_detectors(job.params.parse(raw_params | {"column": build_column}))
                return detect_layout(file, detectors, params.encoding, copy_directory)
        return detect_layout(file, steps.get_detectors(params), params.encoding, copy_directory)

    return map_input_splits(
        params, lambda split: probe_keys(version, job, membership.read_keys(split)), detect_file_layout
    )
