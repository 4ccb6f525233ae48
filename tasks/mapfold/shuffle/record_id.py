"""The record id, which identifies a row of the map output and sorts in input order.

It has the index of the row's file in its high 32 bits, and the row's index in that file in its low 32 bits.
"""

from typing import Any

import numpy as np

from mapfold.kernels.jit import Array

ROW_INDEX_BITS = 32


def make_record_id(file_index: Any, row_index: Any) -> Any:
    """Combine integers, NumPy arrays or DuckDB expressions."""
    return file_index * (1 << ROW_INDEX_BITS) + row_index


def get_file_indices(record_ids: Array) -> Array:
    return record_ids >> ROW_INDEX_BITS


def to_row_indices(record_ids: Array, file_row_offsets: Array) -> Array:
    """Return indices into a concatenation of files, in which file `i` starts at `file_row_offsets[i]`."""
    return np.asarray(file_row_offsets[get_file_indices(record_ids)] + (record_ids & (1 << ROW_INDEX_BITS) - 1))
