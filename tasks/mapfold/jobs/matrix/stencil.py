"""The averaging stencil. It runs on a band of rows with a halo of `steps` rows on each side."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mapfold.kernels.jit import Array, compile_inline, compile_kernel

U64 = np.uint64
MAX_STEPS_PER_PASS = 24
TILE_WIDTH = 1024
"""Columns per tile, so that three rows for each step of a pass fit in the CPU cache."""


class Grid(NamedTuple):
    height: int
    width: int
    edge: str

    def add_halo(self, rows: range, depth: int) -> range:
        """Return the rows that determine `rows` after `depth` steps. With `wrap`, they may be out of bounds."""
        if self.edge != "wrap":
            return range(max(rows.start - depth, 0), min(rows.stop + depth, self.height))
        expanded = range(rows.start - depth, rows.stop + depth)
        return expanded if len(expanded) < self.height else range(self.height)

    def resolve_indices(self, start: int, stop: int, size: int) -> Array:
        """Map `range(start, stop)` to indices on an axis of length `size` according to `edge`, or to -1 for none."""
        indices = np.arange(start, stop)
        if self.edge == "wrap":
            return indices % size
        if self.edge == "reflect":
            return np.minimum(indices % (2 * size), (-1 - indices) % (2 * size))
        return np.where((indices >= 0) & (indices < size), indices, -1)


def average_band(grid: Grid, band: range, steps: int, source: Array, allocate_rows: Callable[[int], Array]) -> Array:
    """Return the rows of `band` after `steps` steps. `source` contains the rows `grid.add_halo(band, steps)`."""
    source_rows = grid.add_halo(band, steps)
    while True:
        pass_steps = min(steps, MAX_STEPS_PER_PASS)
        steps -= pass_steps
        target_rows = grid.add_halo(band, steps) if steps else band
        rows = grid.resolve_indices(target_rows.start - pass_steps, target_rows.stop + pass_steps, grid.height)
        rows = np.where(rows < 0, -1, (rows - source_rows.start) % grid.height)
        cols = grid.resolve_indices(-pass_steps, grid.width + pass_steps, grid.width)
        target = allocate_rows(len(target_rows))
        _run_pass(source, rows, cols, 0.0 if grid.edge == "zero" else np.nan, pass_steps, target)
        source, source_rows = target, target_rows
        if not steps:
            return source


@compile_inline
def _sum_neighbors(above: Array, row: Array, below: Array, col: int) -> float:
    """Sum the 8 neighbors of `row[col + 1]` in a symmetric order, so that a reflected halo rounds identically."""
    left, middle, right = U64(col), U64(col + 1), U64(col + 2)
    corners = (above[left] + above[right]) + (below[left] + below[right])
    return corners + ((above[middle] + below[middle]) + (row[left] + row[right]))  # type: ignore[no-any-return]


@compile_inline
def _load_row(
    source: Array, row: int, cols: Array, fill_value: float, values: Array, is_valid: Array, is_mutable: Array
) -> None:
    """Load a missing cell as 0 with `is_valid` false. Missing and out-of-bounds cells have `is_mutable` false."""
    source_row = source[max(row, 0)]
    for col in range(len(cols)):
        in_bounds = (row >= 0) & (cols[col] >= 0)
        value = source_row[U64(max(cols[col], 0))] if in_bounds else fill_value
        is_number = value == value
        values[col], is_valid[col], is_mutable[col] = value if is_number else 0, is_number, in_bounds & is_number


@compile_inline
def _average_row(
    above: Array, row: Array, below: Array, neighbor_counts: Array, target: Array, start: int, stop: int
) -> None:
    for col in range(U64(start), U64(stop)):
        count = neighbor_counts[col + U64(1)]
        mean = _sum_neighbors(above, row, below, col) / count
        target[col + U64(1)] = mean if count > 0 else row[col + U64(1)]


@compile_inline
def _average_full_row(above: Array, row: Array, below: Array, target: Array, start: int, stop: int) -> None:
    """With 8 neighbors everywhere, the division is a multiplication."""
    for col in range(U64(start), U64(stop)):
        target[col + U64(1)] = _sum_neighbors(above, row, below, col) / 8


@compile_kernel
def _run_pass(source: Array, rows: Array, cols: Array, fill_value: float, steps: int, target: Array) -> None:
    """Pipeline the steps through ring buffers: when row `r` is loaded, step `s` is computed for row `r - s`."""
    padded_width, depth = TILE_WIDTH + 2 * steps, steps + 2
    values, is_valid = np.zeros((steps + 1, 3, padded_width)), np.zeros((3, padded_width))
    is_mutable, neighbor_counts = np.zeros((depth, padded_width), np.bool_), np.zeros((depth, padded_width))
    is_full = np.zeros(depth, np.bool_)
    for tile_start in range(0, target.shape[1], TILE_WIDTH):
        tile_cols = cols[tile_start : tile_start + padded_width]
        for r in range(len(rows)):
            _load_row(source, rows[r], tile_cols, fill_value, values[0, r % 3], is_valid[r % 3], is_mutable[r % depth])
            above, middle, below = is_valid[(r - 2) % 3], is_valid[(r - 1) % 3], is_valid[r % 3]
            counts, mask = neighbor_counts[(r - 1) % depth], is_mutable[(r - 1) % depth]
            full_count = 0
            for col in range(len(tile_cols) - 2):
                counts[U64(col + 1)] = count = _sum_neighbors(above, middle, below, col) * mask[U64(col + 1)]
                full_count += count == 8
            is_full[(r - 1) % depth] = full_count == len(tile_cols) - 2
            for step in range(1, min(steps, r // 2) + 1):
                row, previous = r - step, values[step - 1]
                window = previous[(row - 1) % 3], previous[row % 3], previous[(row + 1) % 3]
                start, stop = step - 1, len(tile_cols) - step - 1
                if is_full[row % depth]:
                    _average_full_row(*window, values[step, row % 3], start, stop)
                else:
                    _average_row(*window, neighbor_counts[row % depth], values[step, row % 3], start, stop)
            if r >= 2 * steps:
                result, mask = values[steps, (r - steps) % 3], is_mutable[(r - steps) % depth]
                target_row = target[r - 2 * steps]
                for col in range(len(tile_cols) - 2 * steps):
                    target_row[U64(tile_start + col)] = result[U64(col + steps)] if mask[U64(col + steps)] else np.nan
