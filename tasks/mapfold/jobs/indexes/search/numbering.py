"""Converts between version-wide numbers, which follow input order, and documents, files or lines."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.catalog.rows import read_unordered_rows
from mapfold.catalog.version import Version
from mapfold.common.errors import MapfoldError
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import compute_offsets
from mapfold.storage.parquet import read_table

MAX_COUNT = (1 << 31) - 1


def has_search_files(version: Version) -> bool:
    return any("terms" in segment.tables for segment in version.manifest.segments)


class DocumentNumbers:
    """For `document_index` and `file_index`."""

    def __init__(self, version: Version) -> None:
        table = "documents" if "documents" in version.manifest.tables else "files"
        documents = read_unordered_rows(version, table)
        self.id_column, self.ids = documents.column_names[0], documents[0].combine_chunks()
        self.lengths = documents["length"].to_numpy()
        self.segment_starts = compute_offsets(np.array(count_segment_rows(version, table), np.int64))[:-1].tolist()

    def find_numbers(self, rows: pa.Table) -> Array:
        """Return the number of each row of `result`."""
        return _find_indices(rows[self.id_column], self.ids)

    def get_columns(self, numbers: Array) -> dict[str, pa.Array]:
        return {self.id_column: pc.call_function("array_take", [self.ids, pa.array(numbers)])}


class LineNumbers:
    """For `positional_index`. The numbers count through ranges of lines."""

    def __init__(self, version: Version) -> None:
        ranges = _read_line_ranges(version) if has_search_files(version) else _allocate_line_ranges(version)
        self._file_names, self._first_lines = ranges["file"].combine_chunks(), ranges["first_line"].to_numpy()
        self._offsets = compute_offsets(ranges["line_count"].to_numpy())
        if self._offsets[-1] > MAX_COUNT:
            raise MapfoldError(f"{version.label} has over {MAX_COUNT:,} lines, too many to search. Divide its input.")
        range_offsets = compute_offsets(np.array(count_segment_rows(version, "line_ranges"), np.int64))
        self.segment_starts = self._offsets[range_offsets[:-1]].tolist()

    def find_numbers(self, rows: pa.Table) -> Array:
        """Return the number of each row of `result`, in a version without search files."""
        range_indices = _find_indices(rows["file"], self._file_names)
        numbers = self._offsets[range_indices] + rows["line"].to_numpy() - 1
        if np.any(numbers >= self._offsets[range_indices + 1]):
            raise MapfoldError("This version of format 1 has too many lines to search. Run the job again.")
        return np.asarray(numbers)

    def get_columns(self, numbers: Array) -> dict[str, pa.Array]:
        range_indices = self._offsets.searchsorted(numbers, side="right") - 1
        lines = numbers - self._offsets[range_indices] + self._first_lines[range_indices]
        return {"file": self._file_names.take(pa.array(range_indices)), "line": pa.array(lines)}


def count_segment_rows(version: Version, table: str) -> Sequence[int]:
    files = version.manifest.files
    return [
        sum(files[name].rows or 0 for name in segment.tables.get(table, ())) for segment in version.manifest.segments
    ]


def _read_line_ranges(version: Version) -> pa.Table:
    no_ranges = pa.schema({"file": pa.string(), "first_line": pa.int64(), "line_count": pa.int64()}).empty_table()
    tables = [read_table(file) for file in version.list_segment_files("line_ranges")]
    return pa.concat_tables(tables) if tables else no_ranges


def _allocate_line_ranges(version: Version) -> pa.Table:
    """Format 1 has no line counts, so give each file a share of all numbers in proportion to its size."""
    inputs = version.manifest.inputs
    sizes = np.array([(entry.size or 0) + 1 for entry in inputs], np.float64)
    line_counts = (sizes / sizes.sum() * (MAX_COUNT - 2 * len(inputs))).astype(np.int64) + 1
    names = pa.array([entry.name for entry in inputs], pa.string())
    return pa.table({"file": names, "first_line": np.ones_like(line_counts), "line_count": line_counts})


def _find_indices(values: pa.ChunkedArray, names: pa.Array) -> Array:
    """Return the index in `names` of each of `values`. Only the names that occur in `values` enter a hash table."""
    used_indices = np.flatnonzero(pc.is_in(names, values))
    return np.asarray(used_indices[pc.index_in(values, names.take(used_indices)).to_numpy()])
