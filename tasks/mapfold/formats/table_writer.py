"""Writes the Parquet files of published tables."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mapfold.spec.table import Table
from mapfold.storage.checksums import ChecksumWriter, FileDigest

MAX_DICTIONARY_LENGTH = 1 << 19
ROW_GROUP_SIZE = 512 << 10
"""A lookup decodes a whole row group of each file that may have its key."""
MAX_SIZE_DIVISOR = 4


class TableWriter(ExitStack):
    """Writes one file, in which no row group spans batches. The file is created by the first batch.

    A string column may be a dictionary array, which is much the fastest to write. Readers see the plain type.
    """

    def __init__(self, path: Path, table: Table, partition_count: int = 1) -> None:
        super().__init__()
        self.path, self.row_count = path, 0
        self.batch_stats: list[Sequence[int]] = []
        self._table = table
        self._group_size = ROW_GROUP_SIZE // (
            1 if table.is_hash_partitioned else min(-(-partition_count // 2), MAX_SIZE_DIVISOR)
        )
        self._file: ChecksumWriter | None = None
        self._writer: pq.ParquetWriter | None = None

    @property
    def digest(self) -> FileDigest:
        assert self._file
        return self._file.digest

    def write(self, batch: pa.Table) -> None:
        if self._table.is_raw:
            self._file = self._file or self.enter_context(ChecksumWriter(self.path))
            self._file.write(batch[0].to_numpy())
        else:
            self._write_parquet(batch)
        self.row_count += len(batch)
        if self._table.compute_batch_stats and len(batch):
            self.batch_stats.append(self._table.compute_batch_stats(batch))

    def _write_parquet(self, batch: pa.Table) -> None:
        if self._writer is None:
            self._writer = self._open_writer(batch.schema)
        columns = [
            batch[field.name].dictionary_encode() if pa.types.is_dictionary(field.type) else batch[field.name]
            for field in self._writer.schema
        ]
        for rows in _split_row_groups(
            pa.Table.from_arrays(columns, schema=self._writer.schema), self._table, self._group_size
        ):
            self._writer.write_table(rows, max(len(rows), 1))

    def _open_writer(self, batch_schema: pa.Schema) -> pq.ParquetWriter:
        self._file = self.enter_context(ChecksumWriter(self.path))
        sink, table = pa.PythonFile(self._file, "w"), self._table
        if table.is_user_defined:
            return self.enter_context(pq.ParquetWriter(sink, table.schema))
        dictionary_types = {field.name: field.type for field in batch_schema if pa.types.is_dictionary(field.type)}
        schema = pa.schema(
            field.with_type(dictionary_types.get(field.name, field.type)).with_nullable(
                field.name in table.nullable_columns
            )
            for field in table.schema
        )
        leaves = {field.name + ".list.element" * pa.types.is_list(field.type): field for field in schema}
        uncompressed = {*table.incompressible_columns, *table.prefix_encoded_columns}
        delta_encoded = [
            leaf for leaf, field in leaves.items() if pa.types.is_integer(field.type) and leaf not in uncompressed
        ]
        writer = pq.ParquetWriter(
            sink,
            schema,
            compression={leaf: "none" if field.name in uncompressed else "snappy" for leaf, field in leaves.items()}
            | dict.fromkeys(table.zstd_columns, "zstd"),
            use_dictionary=list(dictionary_types),
            dictionary_pagesize_limit=1 << 30,
            column_encoding=dict.fromkeys(delta_encoded, "DELTA_BINARY_PACKED")
            | dict.fromkeys(table.prefix_encoded_columns, "DELTA_BYTE_ARRAY"),
            write_statistics=list(table.key[:1]),
            write_batch_size=1 << 14,
            max_rows_per_page=1 << 17,
            store_schema=False,
        )
        return self.enter_context(writer)


def _split_row_groups(batch: pa.Table, table: Table, group_size: int) -> Iterator[pa.Table]:
    """Yield row groups of about `group_size` bytes, unless each would repeat the dictionary of a column."""
    dictionary_names = [field.name for field in batch.schema if pa.types.is_dictionary(field.type)]
    if not table.key or table.is_internal or not set(dictionary_names) <= {table.key[0]} or not len(batch):
        yield batch
        return
    row_count = -(-len(batch) // max(1, round(batch.nbytes / group_size)))
    starts = list(range(0, len(batch), row_count))
    if table.key_alignment > 1:
        quotients = batch[table.key[0]].to_numpy() // table.key_alignment
        starts = sorted(set(quotients.searchsorted(quotients[starts]).tolist()))
    for start, end in pairwise([*starts, len(batch)]):
        rows = batch[start:end]
        for name in dictionary_names:
            keys = rows[name].combine_chunks()
            indices = keys.indices.to_numpy()
            dictionary = keys.dictionary[indices.min() : indices.max() + 1]
            keys = pa.DictionaryArray.from_arrays(indices - indices.min(), dictionary, safe=False)
            rows = rows.set_column(rows.schema.get_field_index(name), rows.field(name), keys)
        yield rows


def encode_dictionary(indices: NDArray[Any], values: pa.Array) -> pa.Array:
    """Return `values[indices]`, as a dictionary array unless `values` is too long to repeat in every row group."""
    if len(values) > MAX_DICTIONARY_LENGTH or not pa.types.is_string(values.type):
        return values.take(indices)
    return pa.DictionaryArray.from_arrays(indices, values, safe=False)
