"""Reads the text of the lines that a search has matched."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress

import numpy as np
import pyarrow as pa

from mapfold.catalog.manifest import InputEntry
from mapfold.catalog.version import Version
from mapfold.common.errors import BadInput, MapfoldError
from mapfold.engine.input_entries import restore_layout
from mapfold.inputs.detection import detect_layout
from mapfold.inputs.file_ranges import FileRange, plan_map_tasks
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.inputs.split_data import SplitData
from mapfold.inputs.task_reader import TaskReader
from mapfold.kernels.jit import Array
from mapfold.query.input_files import SPLIT_SIZE
from mapfold.storage.checksums import compute_checksum
from mapfold.storage.local import create_scratch_directory


def read_input_lines(version: Version, locations: pa.Table, requires_input: bool = False) -> list[str]:
    """Return the text at each `(file, line)`. A changed file gives empty strings, or with `requires_input` an error."""
    pairs = list(zip(locations["file"].to_pylist(), locations["line"].to_pylist(), strict=True))
    lines_by_file: dict[str, list[int]] = {}
    for name, line in pairs:
        lines_by_file.setdefault(name, []).append(line)
    texts: dict[tuple[str, int], str] = {}
    for entry in (entry for entry in version.manifest.inputs if entry.name in lines_by_file):
        with nullcontext() if requires_input else suppress(MapfoldError, OSError):
            lines = _iter_lines(entry, np.array(lines_by_file[entry.name]), version.manifest.params["encoding"])
            texts |= {(entry.name, line): text for line, text in lines}
    return [texts.get(pair, "") for pair in pairs]


def iter_unchanged_splits(entry: InputEntry, encoding: str) -> Iterator[SplitData]:
    """Read an input file of a version again. Raise `BadInput` if it is missing or has other content."""
    try:
        file = InputFile.pin(entry.name, entry.path, "input")
        is_unchanged = (
            file.status.size == entry.size and compute_checksum(file.path, entry.range_offsets) == entry.checksum
        )
    except BadInput, OSError:
        is_unchanged = False
    if not is_unchanged:
        raise BadInput(
            f"{entry.path} has changed or is missing since it was indexed, so its text cannot be shown. "
            "Run the job again."
        )
    with create_scratch_directory() as directory:
        if restored := restore_layout(file, entry):
            file = restored
        else:  # compressed Parquet
            detectors = {"parquet": lambda head: head.file._replace(layout=Layout(**entry.layout or {}))}
            file = detect_layout(file, detectors, encoding, directory)
        whole_file = [FileRange(0, 0, file.status.size, 0)]
        tasks = [whole_file] if file.layout.is_text else plan_map_tasks([file], range(1), SPLIT_SIZE, encoding, 1)
        for task in tasks:
            for split in TaskReader([file], task, SPLIT_SIZE, encoding).iter_splits():
                if file.get_current_status() != file.status:
                    raise file.build_changed_error()
                yield split


def _iter_lines(entry: InputEntry, line_numbers: Array, encoding: str) -> Iterator[tuple[int, str]]:
    for split in iter_unchanged_splits(entry, encoding):
        first_line = split.ranges[0].first_line
        if first_line > line_numbers.max():
            break
        lines = line_numbers[(first_line <= line_numbers) & (line_numbers < first_line + len(split.lines))]
        yield from zip(lines.tolist(), split.lines[lines - first_line].strip().to_arrow().to_pylist(), strict=True)
