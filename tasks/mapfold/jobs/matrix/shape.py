"""The prescan, which computes the matrix's shape, and the division of the matrix into bands of rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mapfold.common.errors import BadInput
from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.context import Context, SideData
from mapfold.engine.duplicate_records import EMPTY_POSITIONS, get_position_columns, store_duplicates
from mapfold.engine.prescan_result import PrescanResult
from mapfold.engine.steps import Prescan
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.matrix import MatrixParams
from mapfold.jobs.matrix.runs import read_cell_records
from mapfold.jobs.matrix.stacking import measure_ranges, position_files
from mapfold.jobs.matrix.stencil import Grid
from mapfold.jobs.matrix.tiles import build_mosaic
from mapfold.kernels.jit import Array
from mapfold.spec.params import BUCKET_COUNT
from mapfold.storage import get_storage

MAX_ROWS, MAX_COLS = 1 << 31, 1 << 24
DISK_BYTES_PER_CELL = 20
"""The map output with its halos, plus the result."""


class Bands(NamedTuple):
    """Row ranges of nearly equal height. The height is at least `steps`, so a row is in at most two halos."""

    grid: Grid
    band_count: int
    steps: int

    @classmethod
    def from_context(cls, context: Context[MatrixParams]) -> Bands:
        side_data, params = context.side_data, context.params
        return cls(Grid(side_data["rows"], side_data["cols"], params.edge), side_data["bands"], params.steps)

    def get_rows(self, band_index: int) -> range:
        height = self.grid.height
        return range(-(-band_index * height // self.band_count), -(-(band_index + 1) * height // self.band_count))

    def assign_rows(self, rows: Array) -> tuple[Array, Array]:
        """Return pairs of an index into `rows` and a band that contains that row or has it in its halo, by band."""
        height, shifted_rows = max(self.grid.height, 1), rows + np.array([[0], [-self.steps], [self.steps]])
        shifted_rows = shifted_rows % height if self.grid.edge == "wrap" else shifted_rows.clip(0, height - 1)
        bands = shifted_rows * self.band_count // height
        is_distinct = np.stack(
            [np.ones(len(rows), np.bool_), bands[1] != bands[0], (bands[2] != bands[0]) & (bands[2] != bands[1])]
        )
        indices, band_indices = np.nonzero(is_distinct.T)[0], bands.T[is_distinct.T]
        order = np.argsort(band_indices, kind="stable")
        return indices[order], band_indices[order]

    def compute_buckets(self, band_indices: Array) -> Array:
        return np.asarray(band_indices * BUCKET_COUNT // max(self.band_count, 1), np.uint16)

    def get_band_indices(self, buckets: range) -> range:
        start, stop = (-(-bucket * self.band_count // BUCKET_COUNT) for bucket in (buckets.start, buckets.stop))
        return range(start, stop)


def scan_split(split: SplitData, context: Context[MatrixParams]) -> pa.Table:
    if context.params.layout == "dense":
        return measure_ranges(split)
    records, rows, cols, _ = read_cell_records(split, context.params.nodata)
    for index in np.flatnonzero((rows >= MAX_ROWS) | (cols >= MAX_COLS)):
        raise BadInput(
            f"{split.format_location(records.offsets[index])}: the cell {rows[index]}, {cols[index]} exceeds the "
            f"limits of {MAX_ROWS:,} rows and {MAX_COLS:,} columns. Use row and column indices that start at 0."
        )
    return pa.table({"key": (rows * np.uint64(MAX_COLS) + cols).astype(np.int64), **get_position_columns(records)})


def compute_shape(prescan: PrescanResult, context: Context[MatrixParams]) -> SideData:
    params = context.params
    for file in prescan.files if (params.band or 1) > 1 else ():
        if file.layout.format not in ("geotiff", "sidecar"):
            raise BadInput(f"{file.name} is not a GeoTIFF, so it has one band; got `band` {params.band}.")
    if mosaic := build_mosaic(prescan.files):
        _check_size(prescan, *mosaic.shape, "the position of each tile")
    is_dense = params.layout == "dense"
    row_count, column_count = position_files(prescan, mosaic) if is_dense else _compute_extent(prescan, params)
    _check_size(prescan, row_count, column_count, "the input for an incorrect row or column index")
    if not (row_count and column_count):
        row_count = column_count = 0
    memory, bytes_per_row = prescan.budget.memory_per_worker, 8 * column_count
    band_height = max(1, 4 * params.steps, (params.split_size or memory // 16) // (bytes_per_row or 1))
    band_count = max(row_count // band_height, min(row_count, 1))
    prescan.min_partition_count = min(band_count, 1 + row_count * bytes_per_row // (memory // 8))
    position = {"tiles": list(map(list, mosaic.tiles)), **mosaic.georeference.to_json()} if mosaic else {}
    return {"rows": row_count, "cols": column_count, "bands": band_count, **position}


def _check_size(prescan: PrescanResult, row_count: int, column_count: int, suspect: str) -> None:
    required_bytes = row_count * column_count * DISK_BYTES_PER_CELL
    file_name, free_bytes = (
        prescan.files[0].name,
        get_storage(prescan.run_directory).get_free_space(prescan.run_directory),
    )
    if row_count > MAX_ROWS or column_count > MAX_COLS or required_bytes > free_bytes:
        raise BadInput(
            f"{file_name}: a matrix of {row_count:,} x {column_count:,} needs {required_bytes / 1e9:,.0f} GB of disk, "
            f"and {free_bytes / 1e9:,.0f} GB are free; the limits are {MAX_ROWS:,} rows and {MAX_COLS:,} columns. "
            f"Check {suspect}, or free disk space."
        )


def _compute_extent(prescan: PrescanResult, params: MatrixParams) -> tuple[int, int]:
    """Return the smallest shape that contains all cells and `params.shape`, and store the duplicate cells."""
    store_duplicates(prescan)
    (extent,) = prescan.select(
        SQL_DIRECTORY / "neighbor_average" / "extent.sql", EMPTY_POSITIONS, max_cols=MAX_COLS
    ).to_pylist()
    min_row_count, min_column_count = map(int, (params.shape or "0x0").split("x"))
    return max(min_row_count, extent["row_count"]), max(min_column_count, extent["column_count"])


PRESCAN = Prescan[MatrixParams](
    lambda file, params: params.layout == "cells" or file.layout.is_text, scan_split, compute_shape
)
