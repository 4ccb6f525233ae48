"""Joins dense files into one matrix: the prescan counts each text range's cells, and the map looks up its start."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mapfold.common.errors import BadInput
from mapfold.engine.context import Context
from mapfold.engine.prescan_result import PrescanResult
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.readers.delimited import read_fields
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.matrix.runs import RangeStarts, split_text_rows
from mapfold.jobs.matrix.tiles import Mosaic
from mapfold.storage.parquet import read_table

SIDE_TABLE = "range_starts"
SIDE_TABLE_SCHEMA = pa.schema({"file": pa.string(), "position": pa.int64(), "cell": pa.int64(), "col": pa.int64()})


class RangeSize(NamedTuple):
    file: str
    position: int
    cell_count: int
    content_start: int
    content_stop: int
    """The cells from the first non-empty row to the last."""


def measure_ranges(split: SplitData) -> pa.Table:
    """Return a `RangeSize` for each range of a split of text."""
    if "esri_rows" in split.layout.details:
        lines = read_fields(split)
        counts = np.diff(lines.field_offsets[lines.record_offsets.searchsorted(split.offsets)])
        cell_counts = [(count, 0, count) for count in counts.tolist()]
    else:
        rows, width = split_text_rows(split), split.layout.width
        masks = np.split(~np.isin(rows.offsets, rows.empty_offsets), rows.offsets.searchsorted(split.offsets[1:-1]))
        row_counts = (
            (len(mask), mask.argmax(), len(mask) - mask[::-1].argmax()) if mask.any() else (len(mask), 0, 0)
            for mask in masks
        )
        cell_counts = [(width * count, width * int(start), width * int(stop)) for count, start, stop in row_counts]
    sizes = (
        RangeSize(part.file.name, part.position, *counts)
        for part, counts in zip(split.ranges, cell_counts, strict=True)
    )
    return pa.Table.from_pylist([size._asdict() for size in sizes])


def position_files(prescan: PrescanResult, mosaic: Mosaic | None) -> tuple[int, int]:
    """Store where each range starts, and return the shape. Files without a position are stacked."""
    sizes_by_file: defaultdict[str, list[RangeSize]] = defaultdict(list)
    for row in (row for table in prescan.read_tables() for row in table.to_pylist()):
        sizes_by_file[row["file"]].append(RangeSize(**row))
    files = sorted(prescan.files, key=lambda file: _get_natural_key(file.name))
    for file in files:
        if not file.layout.is_text:
            cell_count = file.layout.details.get("row_count", 0) * file.layout.width
            sizes_by_file[file.name] = [RangeSize(file.name, 0, cell_count, 0, cell_count)]
        _check_esri_size(file, sum(size.cell_count for size in sizes_by_file[file.name]))
    if mosaic:
        shape, origins = mosaic.shape, {tile.name: (tile.row * tile.width, tile.col) for tile in mosaic.tiles}
    else:
        shape, origins = _stack_files(files, sizes_by_file)
    starts = []
    for file in files:
        cell, col = origins.get(file.name, (0, 0))
        for size in sizes_by_file[file.name]:
            starts.append({"file": file.name, "position": size.position, "cell": cell, "col": col})
            cell += size.cell_count
    prescan.store_side_table(SIDE_TABLE, pa.Table.from_pylist(starts, SIDE_TABLE_SCHEMA))
    return shape


def get_range_starts(split: SplitData, context: Context[Any]) -> RangeStarts:
    starts, is_text = context.get_shared(_load_starts), split.layout.is_text
    cells, cols = np.array([starts[part.file.name, part.position * is_text] for part in split.ranges]).T
    if not is_text:
        cells = cells + np.array([part.position for part in split.ranges]) * split.layout.width
    return RangeStarts(cells, cols)


def _stack_files(
    files: Sequence[InputFile], sizes_by_file: Mapping[str, Sequence[RangeSize]]
) -> tuple[tuple[int, int], dict[str, tuple[int, int]]]:
    """Return the shape without the empty rows at its two ends, and each file's first cell and column."""
    offsets, contents, offset, first_file = {}, [], 0, None
    for file in files:
        offsets[file.name] = offset
        for size in sizes_by_file[file.name]:
            if size.cell_count:
                _check_same_width(file, first_file := first_file or file)
            if size.content_stop:
                contents.append((offset + size.content_start, offset + size.content_stop))
            offset += size.cell_count
    start, stop = (contents[0][0], contents[-1][1]) if contents else (0, 0)
    width = first_file.layout.width if first_file else 0
    return ((stop - start) // max(width, 1), width), {name: (offset - start, 0) for name, offset in offsets.items()}


def _load_starts(context: Context[Any]) -> dict[tuple[str, int], tuple[int, int]]:
    rows = read_table(context.side_tables[SIDE_TABLE]).to_pylist()
    return {(row["file"], row["position"]): (row["cell"], row["col"]) for row in rows}


def _get_natural_key(name: str) -> tuple[list[Any], str]:
    """Order `band2` before `band10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", name))], name


def _check_esri_size(file: InputFile, cell_count: int) -> None:
    row_count = file.layout.details.get("esri_rows")
    if row_count is not None and cell_count != row_count * file.layout.width:
        raise BadInput(
            f"{file.name}: nrows is {row_count:,} and ncols is {file.layout.width:,}, but the file has {cell_count:,} "
            "cells. Correct the header or the cells."
        )


def _check_same_width(file: InputFile, first_file: InputFile) -> None:
    if file.layout.width != first_file.layout.width:
        raise BadInput(
            f"{file.name} has {file.layout.width:,} columns, but {first_file.name} has {first_file.layout.width:,}. "
            "The input files are stacked into one matrix: run the job on each separately."
        )
