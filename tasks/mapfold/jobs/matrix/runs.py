"""Reads a split's numbers as *runs*: consecutive cells of one row."""

from typing import NamedTuple

import numpy as np

from mapfold.inputs.read_records import read_records
from mapfold.inputs.readers.delimited import read_fields
from mapfold.inputs.records import Records
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.matrix.values import NOT_A_NUMBER, apply_nodata, parse_values, read_column_values
from mapfold.kernels.fields import RecordFields
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import compute_offsets


class Runs(NamedTuple):
    rows: Array
    cols: Array
    offsets: Array
    """The offsets of each run in `values`."""
    values: Array


class RangeStarts(NamedTuple):
    """Where each of a split's ranges starts in the matrix."""

    cells: Array
    """The row-major index, in rows of the file's own width."""
    cols: Array
    """The column of the file's left edge."""


class TextRows(NamedTuple):
    fields: RecordFields
    """Of the rows that are neither empty nor malformed."""
    offsets: Array
    """Of all rows."""
    empty_offsets: Array


def split_text_rows(split: SplitData) -> TextRows:
    rows = read_fields(split, keeps_empty_rows=True)
    offsets = np.sort(np.concatenate([rows.record_offsets, split.list_reject_offsets()]))
    is_empty = rows.spans[rows.field_offsets[:-1]].strip().lengths == 0
    if is_empty.any():
        is_empty &= np.diff(compute_offsets(rows.spans.strip().lengths > 0)[rows.field_offsets]) == 0
    return TextRows(rows.filter(~is_empty), offsets, rows.record_offsets[is_empty])


def read_dense_runs(split: SplitData, starts: RangeStarts, row_count: int, nodata: float | None) -> Runs:
    """Bad rows get no run."""
    if "esri_rows" in split.layout.details:
        return _read_esri_runs(split, starts, nodata)
    width, first_rows = split.layout.width, starts.cells // max(split.layout.width, 1)
    if split.layout.is_text:
        text_rows = split_text_rows(split)
        all_offsets, (offsets, grid, is_invalid) = text_rows.offsets, _parse_text_rows(split, text_rows.fields)
    else:
        grid, is_invalid = _read_binary_rows(split)
        all_offsets = offsets = np.arange(len(grid), dtype=split.offsets.dtype)
    shifts = first_rows - all_offsets.searchsorted(split.offsets[:-1])
    all_rows = np.arange(len(all_offsets)) + shifts[split.get_range_indices(all_offsets)]
    split.record_count = int(np.count_nonzero((all_rows >= 0) & (all_rows < row_count)))  # others are empty
    grid, is_too_large = apply_nodata(split, grid, nodata)
    if is_too_large is not None:
        is_invalid = is_invalid | is_too_large.any(axis=1)
    if is_invalid.any():
        split.reject(offsets[is_invalid], NOT_A_NUMBER)
        offsets, grid = offsets[~is_invalid], grid[~is_invalid]
    rows = all_rows[all_offsets.searchsorted(offsets)]
    return Runs(rows, starts.cols[split.get_range_indices(offsets)], np.arange(len(rows) + 1) * width, grid.reshape(-1))


def read_cell_records(split: SplitData, nodata: float | None) -> tuple[Records, Array, Array, Array]:
    """Return the valid records, and their rows, columns and values."""
    records = read_records(split)
    (rows, has_invalid_row), (cols, has_invalid_col) = records.get_unsigned("row"), records.get_unsigned("col")
    values, has_invalid_value = read_column_values(records, "value")
    values, is_too_large = apply_nodata(split, values, nodata)
    if is_too_large is not None:
        has_invalid_value |= is_too_large
    has_invalid_index = has_invalid_row | has_invalid_col
    records = records.reject(has_invalid_index, "the row or the column is not an integer from 0")
    records = records.reject(has_invalid_value[~has_invalid_index], NOT_A_NUMBER)
    is_valid = ~(has_invalid_index | has_invalid_value)
    return records, rows[is_valid], cols[is_valid], values[is_valid]


def build_runs(rows: Array, cols: Array, values: Array) -> Runs:
    rows, cols = rows.astype(np.int64), cols.astype(np.int64)
    starts = np.flatnonzero((np.diff(rows, prepend=-1) != 0) | (np.diff(cols, prepend=-1) != 1))
    return Runs(rows[starts], cols[starts], np.append(starts, len(rows)), values)


def _read_binary_rows(split: SplitData) -> tuple[Array, Array]:
    if split.layout.format != "parquet":
        return np.ascontiguousarray(split.array, np.float64), np.zeros(len(split.array), np.bool_)
    records = read_records(split)
    columns, invalid_masks = zip(
        *(read_column_values(records, name) for name in split.layout.columns or ()), strict=True
    )
    return np.column_stack(columns), np.logical_or.reduce(invalid_masks)


def _parse_text_rows(split: SplitData, rows: RecordFields) -> tuple[Array, Array, Array]:
    """Return the offsets and the values of the rows of the right width, and a mask of the invalid ones."""
    layout = split.layout
    label_count, trailing_count = (
        int(layout.details.get(name, 0)) for name in ("has_labels", "has_trailing_delimiter")
    )
    is_ragged = rows.field_counts != label_count + layout.width + trailing_count
    if trailing_count:
        is_ragged |= rows.spans[rows.field_offsets[1:] - 1].strip().lengths > 0
    split.reject(rows.record_offsets[is_ragged], f"this row does not have {layout.width:,} cells, as the first does")
    rows = rows.filter(~is_ragged)
    texts = rows.spans
    if label_count or trailing_count:
        texts = texts[(rows.field_offsets[:-1, None] + label_count + np.arange(layout.width)).ravel()]
    values, is_invalid = parse_values(
        texts.strip() if layout.format == "csv" else texts, layout.details.get("decimal_comma", False)
    )
    shape = len(rows), layout.width
    return rows.record_offsets, values.reshape(shape), np.asarray(is_invalid.reshape(shape).any(axis=1))


def _read_esri_runs(split: SplitData, starts: RangeStarts, nodata: float | None) -> Runs:
    """The cells are in row-major order, whatever the lines. A line is a record, and a bad one's cells are missing."""
    lines, width = read_fields(split), max(split.layout.width, 1)
    values, is_invalid = parse_values(lines.spans, decimal_comma=False)
    values, is_too_large = apply_nodata(split, values, nodata)
    if is_too_large is not None:
        is_invalid |= is_too_large
    if is_invalid.any():
        is_invalid_line = np.diff(compute_offsets(is_invalid)[lines.field_offsets]) > 0
        split.reject(lines.record_offsets[is_invalid_line], NOT_A_NUMBER)
        values = np.where(np.repeat(is_invalid_line, lines.field_counts), np.nan, values)
    range_offsets = lines.field_offsets[lines.record_offsets.searchsorted(split.offsets)]
    run_cells, run_offsets = [], []
    for first_cell, start, end in zip(starts.cells, range_offsets, range_offsets[1:], strict=False):
        cells = np.arange(first_cell - first_cell % width, first_cell + end - start, width).clip(first_cell)[
            : (end > start) * len(values)
        ]
        run_cells.append(cells)
        run_offsets.append(cells - first_cell + start)
    rows, cols = np.divmod(np.concatenate(run_cells), width)
    cols += np.repeat(starts.cols, list(map(len, run_cells)))
    return Runs(rows, cols, np.concatenate([*run_offsets, [len(values)]]), values)
