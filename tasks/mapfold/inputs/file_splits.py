"""Reads the splits of some files in order, outside any map task."""

from collections.abc import Iterator, Sequence

from mapfold.common.errors import BadInput
from mapfold.inputs.file_ranges import plan_map_tasks
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.rejects import format_reject
from mapfold.inputs.split_data import SplitData
from mapfold.inputs.task_reader import TaskReader

SPLIT_SIZE = 8 << 20


def iter_file_splits(files: Sequence[InputFile], encoding: str) -> Iterator[SplitData]:
    """Raise if a file is not text in `encoding`."""
    for task in plan_map_tasks(files, range(len(files)), SPLIT_SIZE, encoding, workers=1):
        reader = TaskReader(files, task, SPLIT_SIZE, encoding)
        yield from reader.iter_splits()
        for file_range, record in zip(task, reader.records, strict=True):
            if record.error:
                raise BadInput(f"{files[file_range.file_index].name}:{record.error_line}: {record.error}.")


def check_no_rejects(split: SplitData) -> None:
    if split.reject_count:
        reject = next(split.iter_rejects())[:1].to_pylist()[0]
        split_range = split.ranges[reject["range_index"]]
        location = {"file": split_range.file.name, "line": split_range.get_absolute_line(reject["line"])}
        raise BadInput(f"{format_reject(reject | location)}. Correct the file.")
