"""The steps of `neighbor_average`. The map sends each band of rows its halo, so all iterations need one shuffle."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.rows import ResultEncoding
from mapfold.common.errors import CheckFailed
from mapfold.engine.context import Context
from mapfold.engine.duplicate_records import find_duplicates
from mapfold.engine.partition import Partition
from mapfold.engine.shuffle_query import GROUP_BY_KEY
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.steps import Steps
from mapfold.formats.exports import Exporter
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.matrix import MatrixParams
from mapfold.jobs.matrix.exports import JOB_FORMATS
from mapfold.jobs.matrix.layouts import get_detectors
from mapfold.jobs.matrix.runs import Runs, build_runs, read_cell_records, read_dense_runs
from mapfold.jobs.matrix.shape import PRESCAN, Bands
from mapfold.jobs.matrix.stacking import get_range_starts
from mapfold.jobs.matrix.stencil import average_band
from mapfold.jobs.matrix.tiles import Tile, build_overlap_error
from mapfold.kernels.jit import Array, compile_kernel, copy_bytes
from mapfold.shuffle.packed_reader import PackedBatch
from mapfold.shuffle.packed_table import PACKED_TABLE, build_packed_table, to_binary_array
from mapfold.spec.table import Table
from mapfold.storage.local import create_scratch_directory
from mapfold.storage.protocol import CHUNK_SIZE

TABLES = {
    "result": Table(
        pa.schema({"row": pa.int64(), "values": pa.list_(pa.float64())}), key=["row"], incompressible_columns=["values"]
    ),
    "preview": Table(pa.schema({"row": pa.int64(), "before": pa.list_(pa.float64())}), key=["row"]),
}
CELLS_PER_BATCH = 1 << 19
MAX_PREVIEW_SIZE = 256
"""The maximum row count and column count of the table `preview`."""
MAX_ZERO_COPY_SLICES = 16


def map_runs(split: SplitData, context: Context[MatrixParams]) -> dict[str, pa.Table]:
    runs = _read_cell_runs(split, context) if context.params.layout == "cells" else _read_dense_runs(split, context)
    bands = Bands.from_context(context)
    run_indices, band_indices = bands.assign_rows(runs.rows)
    values = to_binary_array(runs.values, 8 * runs.offsets)
    slice_starts = np.flatnonzero(np.diff(run_indices, prepend=-2) != 1)
    if 0 < len(slice_starts) <= MAX_ZERO_COPY_SLICES:
        contiguous_indices = np.split(run_indices, slice_starts[1:])
        slices = (values[indices[0] : indices[-1] + 1] for indices in contiguous_indices)
        values = pa.chunked_array([chunk for part in slices for chunk in part.chunks])
    else:
        values = values.take(run_indices)
    counts = np.diff(runs.offsets).astype(np.uint32)[run_indices]
    start_cells = {"row": runs.rows[run_indices], "col": runs.cols[run_indices]}
    buckets = bands.compute_buckets(band_indices)
    return {PACKED_TABLE: build_packed_table(buckets, band_indices, counts, values, 8 * counts, start_cells)}


def _read_dense_runs(split: SplitData, context: Context[MatrixParams]) -> Runs:
    return read_dense_runs(split, get_range_starts(split, context), context.side_data["rows"], context.params.nodata)


def _read_cell_runs(split: SplitData, context: Context[MatrixParams]) -> Runs:
    records, *columns = read_cell_records(split, context.params.nodata)
    is_duplicate = find_duplicates(records, context)
    records.reject(is_duplicate, "this cell is given twice")
    return build_runs(*(column[~is_duplicate] for column in columns))


def reduce_bands(partition: Partition, context: Context[MatrixParams]) -> Iterator[tuple[str, pa.Table]]:
    bands, steps = Bands.from_context(context), context.params.steps
    grid, stride = bands.grid, get_preview_stride(context.side_data)

    tiles = [Tile(*values) for values in context.side_data.get("tiles", ())]

    def allocate_rows(row_count: int) -> Array:
        byte_count = 8 * row_count * grid.width
        if byte_count <= partition.memory // 3:
            return np.empty((row_count, grid.width))
        with (
            create_scratch_directory(partition.scratch_directory) as directory,
            tempfile.TemporaryFile(dir=directory) as file,
        ):
            # Preallocate, so that a full disk raises OSError here instead of SIGBUS in the memory map.
            file.writelines(bytes(CHUNK_SIZE) for _ in range(0, byte_count, CHUNK_SIZE))
            file.flush()
            return np.asarray(np.memmap(file, np.float64, "r+", shape=(row_count, grid.width)))

    batches_by_band = groupby(
        partition.iter_packed_batches(item_count=CELLS_PER_BATCH, single_key=True), lambda batch: batch.keys[0].as_py()
    )
    next_band_index, batches = next(batches_by_band, (None, ()))
    for band_index in bands.get_band_indices(partition.buckets):
        band = bands.get_rows(band_index)
        buffer_rows = grid.add_halo(band, steps)
        buffer = allocate_rows(len(buffer_rows))
        buffer[:] = 0 if context.params.layout == "cells" else np.nan
        if band_index == next_band_index:
            for batch in batches:
                _copy_batch(buffer, (batch.columns["row"] - buffer_rows.start) % grid.height, batch, tiles)
            next_band_index, batches = next(batches_by_band, (None, ()))
        preview_rows = np.arange(-(-band.start // stride) * stride, band.stop, stride)
        preview_values = buffer[(preview_rows - buffer_rows.start) % grid.height, ::stride]
        yield "preview", _build_row_table(preview_rows, preview_values, "before")
        buffer = average_band(grid, band, steps, buffer, allocate_rows)
        rows_per_batch = max(1, CELLS_PER_BATCH // grid.width)
        for start in range(0, len(band), rows_per_batch):
            values = buffer[start : start + rows_per_batch]
            partition.counters["missing"] += int(np.count_nonzero(np.isnan(values)))
            yield "result", _build_row_table(band.start + start + np.arange(len(values)), values, "values")


def get_preview_stride(side_data: Any) -> int:
    return int(max(side_data["rows"], side_data["cols"]) // MAX_PREVIEW_SIZE + 1)


def _copy_batch(buffer: Array, rows: Array, batch: PackedBatch, tiles: Sequence[Tile]) -> None:
    target_cells = rows * buffer.shape[1] + batch.columns["col"]
    if len(tiles) < 2:
        _copy_runs(batch.data, batch.offsets, 8 * target_cells, buffer.reshape(-1).view(np.uint8))
        return
    run, index = _merge_runs(batch.get_items(np.float64), batch.offsets // 8, target_cells, buffer.reshape(-1))
    if run >= 0:
        raise build_overlap_error(tiles, int(batch.columns["row"][run]), int(batch.columns["col"][run]) + index)


@compile_kernel
def _merge_runs(values: Array, offsets: Array, target_cells: Array, target: Array) -> tuple[int, int]:
    """Fill the missing cells of `target`. Return the run and the index of the first conflict, or -1 for none."""
    for run, first_cell in enumerate(target_cells):
        for index, value in enumerate(values[offsets[run] : offsets[run + 1]]):
            existing = target[first_cell + index]
            if np.isnan(existing):
                target[first_cell + index] = value
            elif existing != value and not np.isnan(value):
                return run, index
    return -1, -1


@compile_kernel
def _copy_runs(data: Array, offsets: Array, target_offsets: Array, target: Array) -> None:
    for index in range(len(target_offsets)):
        copy_bytes(data, offsets[index], target, target_offsets[index], offsets[index + 1] - offsets[index])


def _build_row_table(rows: Array, values: Array, column_name: str) -> pa.Table:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * np.int32(values.shape[1])
    return pa.table({"row": rows, column_name: pa.ListArray.from_arrays(offsets, values.reshape(-1))})


def summarize_run(counters: Counter[str], staged: StagedVersion, context: Context[MatrixParams]) -> dict[str, Any]:
    row_count, column_count = context.side_data["rows"], context.side_data["cols"]
    if staged.get_row_count() != row_count:
        raise CheckFailed(f"The input has {row_count:,} rows, but the result has {staged.get_row_count():,}.")
    return {"rows": row_count, "cols": column_count, "cells": row_count * column_count, "missing": counters["missing"]}


def unpack_cells(stored_rows: pa.Table) -> Iterator[pa.Table]:
    """Yield a record `(row, col, value)` for each cell. The value of a missing cell is null."""
    values = pc.list_flatten(stored_rows["values"]).to_numpy()
    width = len(values) // max(len(stored_rows), 1)
    rows, cols = np.repeat(stored_rows["row"].to_numpy(), width), np.tile(np.arange(width), len(stored_rows))
    yield pa.table({"row": rows, "col": cols, "value": pa.array(values, from_pandas=True)})


STEPS = Steps(
    get_detectors=get_detectors,
    prescan=PRESCAN,
    map=map_runs,
    get_shuffles=lambda context: GROUP_BY_KEY,
    reduce=reduce_bands,
    get_tables=lambda context: TABLES,
    summarize=summarize_run,
    exporter=Exporter(JOB_FORMATS, ResultEncoding(unpack_cells, "cells")),
)
