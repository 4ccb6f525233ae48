"""Reads a user's files as a job reads its input, but outside any run."""

from collections.abc import Callable, Iterator
from pathlib import Path

from mapfold.common.resources import ResourceBudget
from mapfold.common.threads import map_parallel
from mapfold.inputs.file_splits import check_no_rejects, iter_file_splits
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.listing import list_files
from mapfold.inputs.path_policy import PathPolicy
from mapfold.inputs.split_data import SplitData
from mapfold.spec.params import Params
from mapfold.storage.local import create_scratch_directory

SPLIT_SIZE = 8 << 20


def map_input_splits[Value](
    params: Params, scan_split: Callable[[SplitData], Value], detect_layout: Callable[[InputFile, Path], InputFile]
) -> Iterator[Value]:
    """Yield the result of `scan_split` for each split, in input order. A bad record is an error."""
    workers = ResourceBudget.resolve().workers

    def scan_valid_split(split: SplitData) -> Value:
        value = scan_split(split)
        check_no_rejects(split)
        return value

    with create_scratch_directory() as directory:
        listed_files = sorted(list_files(params.get_inputs(), PathPolicy()).files)
        files = [detect_layout(InputFile.pin(*file), directory) for file in listed_files]
        yield from map_parallel(
            scan_valid_split, iter_file_splits(files, params.encoding), workers, buffer_per_worker=2
        )
