"""Reads Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mapfold.common.errors import BadInput, CorruptFile
from mapfold.common.urls import is_url
from mapfold.inputs.column_resolver import ColumnResolver
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.inputs.record_spec import RecordSpec
from mapfold.inputs.records import Records
from mapfold.inputs.split_data import SplitData
from mapfold.spec.params import TableParams
from mapfold.storage import get_storage

MIN_BYTES_PER_ROW = 16
SAMPLE_ROW_COUNT = 64
MAX_DICTIONARY_SIZE = 2 << 20
"""Writers fall back to plain values at about 1 MiB."""
UUID_DASH_INDICES = [8, 12, 16, 20]


@contextmanager
def open_input(file: InputFile, **options: Any) -> Iterator[pq.ParquetFile]:
    """`pre_buffer` merges the reads of an object into few requests."""
    try:
        with get_storage(file.data_path).open_arrow_file(file.data_path) as arrow_file:
            yield pq.ParquetFile(
                arrow_file,
                buffer_size=1 << 20,
                pre_buffer=is_url(file.data_path),
                page_checksum_verification=True,
                **options,
            )
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):  # an I/O error, which a retry may fix
            raise
        if file.expected_checksum and not file.copy_path:
            raise CorruptFile(file.path) from None
        raise BadInput(f"{file.name}: this Parquet file is incomplete or corrupt ({error}). Write it again.") from None


def detect_layout(file: InputFile, spec: RecordSpec, params: TableParams) -> InputFile:
    with open_input(file) as parquet_file:
        schema = parquet_file.schema_arrow
        names = [name for name in schema.names if not name.startswith("__index_level_")]
        layout = ColumnResolver(file, spec, params).build_layout("parquet", names, line=1)
        # A categorical column with one value need not be read.
        categories = (column.name for column in spec.columns if column.is_categorical)
        for name in (name for name in categories if name in (layout.columns or {})):
            if (value := _get_constant_string(parquet_file, (layout.columns or {})[name])) is not None:
                layout = layout._replace(constants=(layout.constants or {}) | {name: value})
    return file._replace(layout=add_column_types(layout, schema))


def add_column_types(layout: Layout, schema: pa.Schema) -> Layout:
    return layout._replace(
        column_types={name: str(schema.field(label).type) for name, label in (layout.columns or {}).items()}
    )


def divide_file(file: InputFile, split_size: int) -> Iterator[tuple[int, int, int, int, int]]:
    """Yield the `FileRange` fields after `file_index`, for ranges of whole row groups."""
    with open_input(file) as parquet_file:
        groups = list(map(parquet_file.metadata.row_group, range(parquet_file.num_row_groups)))
    groups = [group for group in groups if group.num_rows]
    group_starts = [group.column(0).dictionary_page_offset or group.column(0).data_page_offset for group in groups]
    is_divisible = not file.copy_path and group_starts == sorted(group_starts)
    start = first_row = stop_row = size = 0
    for group, group_start in zip(groups, group_starts, strict=True):
        group_size = max(group.total_byte_size, MIN_BYTES_PER_ROW * group.num_rows)
        if is_divisible and size and size + group_size > split_size:
            yield start, group_start, size, first_row, stop_row
            start, first_row, size = group_start, stop_row, 0
        stop_row, size = stop_row + group.num_rows, size + group_size
    yield start, file.status.size, size, first_row, stop_row


def iter_batches(file: InputFile, rows: range, split_size: int) -> Iterator[pa.Table]:
    """Yield at least one batch, each of about `split_size` bytes at most however well the file is compressed."""
    constants = file.layout.constants or {}
    labels = list({label: None for name, label in (file.layout.columns or {}).items() if name not in constants})
    with open_input(file) as parquet_file:
        groups = list(map(parquet_file.metadata.row_group, range(parquet_file.num_row_groups)))
        schema = parquet_file.schema_arrow
        has_fixed_width = all(pa.types.is_primitive(schema.field(label).type) for label in labels)
        if not rows:
            yield schema.empty_table().select(labels)
        first_rows = accumulate((group.num_rows for group in groups[:-1]), initial=0)
        indices = [index for index, first_row in enumerate(first_rows) if first_row in rows and groups[index].num_rows]

        def get_row_size(index: int) -> int:
            if has_fixed_width:
                return 8 * len(labels)
            repeated_size = _measure_repeated_values(file, parquet_file.metadata, index, labels)
            return max(_estimate_row_size(parquet_file, index, labels), repeated_size)

        # Row groups that are read in one call need no concatenation.
        for row_size, equal_size_indices in groupby(indices, get_row_size):
            group_indices = list(equal_size_indices)
            row_count = sum(groups[index].num_rows for index in group_indices)
            batch_row_count = min(max(1, split_size // max(row_size, 1)), row_count)
            for batch in parquet_file.iter_batches(batch_row_count, group_indices, labels, use_threads=False):
                yield _decode_dictionaries(pa.Table.from_batches([batch]))


def read_records(split: SplitData) -> Records:
    def read_column(name: str) -> pa.Array:
        column = split.table[(split.layout.columns or {})[name]]
        return _normalize_type(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())

    split.record_count = len(split.table)
    return Records(split, np.arange(len(split.table), dtype=np.uint32), read_column)


def _get_constant_string(parquet_file: pq.ParquetFile, label: str) -> str | None:
    paths = [column.path for column in parquet_file.schema]
    values: set[Any] = set()
    for index in range(parquet_file.num_row_groups if label in paths else 0):
        statistics = parquet_file.metadata.row_group(index).column(paths.index(label)).statistics
        is_known = statistics and statistics.has_min_max and statistics.null_count == 0
        values |= {statistics.min, statistics.max} if is_known else {None}
    return value if len(values) == 1 and isinstance(value := values.pop(), str) else None


def _estimate_row_size(parquet_file: pq.ParquetFile, group_index: int, labels: list[str]) -> int:
    """Take the larger of the encoded size and that of a decoded sample, with a margin for longer rows."""
    group = parquet_file.metadata.row_group(group_index)
    chunks = [chunk for chunk in map(group.column, range(group.num_columns)) if chunk.path_in_schema in labels]
    # A sample costs a whole page, and plain values are no larger when they are decoded.
    plain_sizes = {
        chunk.path_in_schema: chunk.total_uncompressed_size // group.num_rows + 8
        for chunk in chunks
        if set(chunk.encodings) <= {"PLAIN", "RLE", "BIT_PACKED"}
    }
    size = sum(chunk.total_uncompressed_size for chunk in chunks) // group.num_rows
    sample_size = 0
    if sampled_labels := [label for label in labels if label not in plain_sizes]:
        sample = next(parquet_file.iter_batches(SAMPLE_ROW_COUNT, [group_index], sampled_labels, use_threads=False))
        sample_size = _decode_dictionaries(pa.Table.from_batches([sample])).nbytes // len(sample)
    return int(2 * max(size, sum(plain_sizes.values()) + sample_size))


def _measure_repeated_values(file: InputFile, metadata: pq.FileMetaData, group_index: int, labels: list[str]) -> int:
    """Return the decoded row size where long values repeat the most, which neither the metadata nor a sample shows."""
    group = metadata.row_group(group_index)
    names = [
        chunk.path_in_schema
        for chunk in map(group.column, range(group.num_columns))
        if chunk.path_in_schema in labels
        and chunk.physical_type == "BYTE_ARRAY"
        and chunk.has_dictionary_page
        and chunk.total_uncompressed_size < MAX_DICTIONARY_SIZE + 2 * group.num_rows
    ]
    if not names:
        return 0
    with open_input(file, metadata=metadata, read_dictionary=names) as parquet_file:
        columns = parquet_file.read_row_group(group_index, names, use_threads=False).columns
    sizes = np.zeros(group.num_rows, np.int64)
    for column in (column.combine_chunks() for column in columns if pa.types.is_dictionary(column.type)):
        sizes += pc.binary_length(column.dictionary).take(column.indices).fill_null(0).to_numpy()
    return int(max(window.mean() for window in np.array_split(sizes, min(SAMPLE_ROW_COUNT, len(sizes)))))


def _decode_dictionaries(table: pa.Table) -> pa.Table:
    fields = [
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    ]
    return table if fields == list(table.schema) else table.cast(pa.schema(fields))


def _normalize_type(values: pa.Array) -> pa.Array:
    data_type = values.type
    if data_type == pa.uuid():
        return _format_uuids(values.storage)
    if isinstance(data_type, pa.BaseExtensionType):
        return _normalize_type(values.storage)
    if pa.types.is_float16(data_type):
        return values.cast(pa.float32())
    if pa.types.is_large_list(data_type) or pa.types.is_fixed_size_list(data_type):
        return values.cast(pa.list_(data_type.value_type))
    return values


def _format_uuids(values: pa.Array) -> pa.Array:
    data = values.buffers()[1].slice(16 * values.offset, 16 * len(values)).to_pybytes() if len(values) else b""
    hex_digits = np.frombuffer(data.hex().encode(), np.uint8).reshape(-1, 32)
    texts = np.ascontiguousarray(np.insert(hex_digits, UUID_DASH_INDICES, ord("-"), axis=1))
    strings = pa.Array.from_buffers(pa.binary(36), len(values), [None, pa.py_buffer(texts.reshape(-1))])
    return pc.if_else(values.is_valid(), strings.cast(pa.string()), None)
