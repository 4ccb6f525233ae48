"""Reads the internal table `records` of a `document_index`: each record's document, its file and its kept columns."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mapfold.catalog.manifest import InputEntry
from mapfold.catalog.version import Version
from mapfold.inputs.layout import KEPT_PREFIX
from mapfold.jobs.indexes.search.numbering import count_segment_rows
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import compute_offsets
from mapfold.storage.parquet import open_parquet, read_table


class StoredRecords:
    def __init__(self, version: Version) -> None:
        self._version, self._files = version, version.list_segment_files("records")
        self.kept_types: dict[str, str] = version.manifest.side_data.get("kept_types", {})

    def find_records(self, doc_number: int) -> Array:
        """Return the indices of a document's records, in input order."""
        order, offsets = self._record_index
        return order[offsets[doc_number] : offsets[doc_number + 1]]

    def get_input_entries(self, record_indices: Array) -> list[InputEntry]:
        return [self._version.manifest.inputs[index] for index in self._file_indices[record_indices]]

    def read_first_values(self, doc_numbers: Array) -> dict[str, pa.Array]:
        """Return the kept columns of each document's first record."""
        order, offsets = self._record_index
        return self.read_values(order[offsets[doc_numbers]])

    def read_values(self, record_indices: Array) -> dict[str, pa.Array]:
        groups, group_offsets = self._row_groups
        group_indices = group_offsets.searchsorted(record_indices, side="right") - 1
        columns, order = [KEPT_PREFIX + name for name in self.kept_types], group_indices.argsort(kind="stable")
        tables = [pa.schema(zip(columns, self.kept_types.values(), strict=True)).empty_table()]
        for group_index in np.unique(group_indices):
            file_index, metadata, file_group_index = groups[group_index]
            with open_parquet(self._files[file_index], metadata=metadata) as file:
                rows = file.read_row_group(file_group_index, columns, use_threads=False)
            tables.append(rows.take(record_indices[group_indices == group_index] - group_offsets[group_index]))
        rows = pa.concat_tables(tables).take(order.argsort())
        return {name: rows[KEPT_PREFIX + name].combine_chunks() for name in self.kept_types}

    @cached_property
    def _row_groups(self) -> tuple[list[tuple[int, pq.FileMetaData, int]], Array]:
        groups = []
        for file_index, stored_file in enumerate(self._files):
            with open_parquet(stored_file) as file:
                groups += [(file_index, file.metadata, index) for index in range(file.num_row_groups)]
        row_counts = [metadata.row_group(index).num_rows for _, metadata, index in groups]
        return groups, compute_offsets(np.array(row_counts, np.int64))

    @cached_property
    def _record_index(self) -> tuple[Array, Array]:
        """The record indices in document order, and each document's offset in them."""
        doc_numbers = self._read_numbers("doc_number", count_segment_rows(self._version, "documents"))
        return doc_numbers.argsort(kind="stable"), compute_offsets(np.bincount(doc_numbers))

    @cached_property
    def _file_indices(self) -> Array:
        return self._read_numbers("file_index", [segment.input_count for segment in self._version.manifest.segments])

    def _read_numbers(self, column: str, segment_counts: Sequence[int]) -> Array:
        """Convert a column that counts from 0 in each segment to version-wide numbers."""
        starts = compute_offsets(np.array(segment_counts, np.int64))[:-1]
        numbers = [read_table(file, [column])[column].to_numpy() for file in self._files]
        shifts = np.repeat(starts, count_segment_rows(self._version, "records"))
        return np.asarray(np.concatenate([np.zeros(0, np.int64), *numbers]) + shifts)
