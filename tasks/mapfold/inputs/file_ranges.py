"""Divides the input into map tasks: a large file into ranges, and small files into groups. No record is read."""

from collections.abc import Iterator, Sequence, Set
from itertools import groupby, pairwise
from typing import NamedTuple

from mapfold.common.threads import map_parallel_if
from mapfold.inputs.binary_readers import BINARY_READERS
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.streams import is_seekable

ESTIMATED_COMPRESSION_RATIO = 3


class FileRange(NamedTuple):
    file_index: int
    start: int
    end: int
    """The byte range. In text, the task moves both ends forward to a line boundary."""
    size: int
    """The estimated size of the content in memory."""
    first_row: int = 0
    stop_row: int = 0
    """The row range, in a binary format."""


type MapTask = list[FileRange]


def plan_map_tasks(
    files: Sequence[InputFile],
    file_indices: range,
    split_size: int,
    encoding: str,
    workers: int,
    split_start_files: Set[str] = frozenset(),
) -> list[MapTask]:
    """Return tasks in input order. A task whose content exceeds `split_size` is read as several splits."""

    def divide_file(index: int) -> list[FileRange]:
        file = files[index]
        if file.layout.is_text:
            return _divide_text(index, file, split_size, encoding)
        reader = BINARY_READERS[file.layout.format]
        return [FileRange(index, *bounds) for bounds in reader.divide_file(file, split_size)]

    def get_group_key(ranges: list[FileRange]) -> tuple[object, ...]:
        file = files[ranges[0].file_index]
        return len(ranges) == 1, file.role, file.layout

    tasks: list[MapTask] = []
    ranges_by_file = map_parallel_if(divide_file, file_indices, workers, lambda index: not files[index].layout.is_text)
    for (is_small, *_), group in groupby(ranges_by_file, get_group_key):
        ranges = [file_range for file_ranges in group for file_range in file_ranges]
        tasks += _group_ranges(ranges, files, split_size, split_start_files) if is_small else ([r] for r in ranges)
    return tasks


def estimate_content_size(file: InputFile) -> int:
    return file.status.size * (ESTIMATED_COMPRESSION_RATIO if file.compression else 1)


def _divide_text(index: int, file: InputFile, split_size: int, encoding: str) -> list[FileRange]:
    size = file.status.size
    # Only a scan from the start can tell whether a line break is inside a quoted field.
    is_divisible = is_seekable(file, encoding) and not file.layout.has_quotes and file.layout.format != "binary"
    is_divisible = is_divisible and "is_one_record" not in file.layout.details
    range_count = -(-(size - file.content_start) // split_size) if is_divisible else 1
    if range_count <= 1:
        return [FileRange(index, 0, size, estimate_content_size(file))]
    offsets = [file.content_start + (size - file.content_start) * n // range_count for n in range(1, range_count + 1)]
    return [FileRange(index, start, end, end - start) for start, end in pairwise([0, *offsets])]


def _group_ranges(
    ranges: Sequence[FileRange], files: Sequence[InputFile], split_size: int, split_start_files: Set[str]
) -> Iterator[MapTask]:
    """Start a task at each of `split_start_files`, so that a changed file leaves the other tasks as they were."""
    task: MapTask = []
    task_size = 0
    for file_range in ranges:
        was_start = files[file_range.file_index].name in split_start_files and task_size > split_size // 8
        if task and (task_size + file_range.size > split_size or was_start):
            yield task
            task, task_size = [], 0
        task.append(file_range)
        task_size += file_range.size + 1
    yield task
