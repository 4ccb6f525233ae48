"""The positional index: a posting for each token."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.engine.context import Context
from mapfold.engine.partition import Partition
from mapfold.engine.steps import Steps
from mapfold.formats.exports import Exporter
from mapfold.formats.hadoop import build_hadoop_format
from mapfold.formats.table_writer import encode_dictionary
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.indexes import IndexParams, postings
from mapfold.jobs.indexes.search_files import Postings, SearchFileWriter, get_search_tables
from mapfold.jobs.indexes.tokens import find_tokens
from mapfold.kernels.jit import Array, compile_kernel
from mapfold.kernels.spans import compute_offsets
from mapfold.shuffle.packed_reader import PackedBatch
from mapfold.spec.table import Table
from mapfold.storage.parquet import read_table

RESULT_SCHEMA = pa.schema({"word": pa.string(), "file": pa.string(), "line": pa.int64(), "position": pa.int32()})
LINE_RANGES_TABLE = Table(
    pa.schema({"file": pa.string(), "first_line": pa.int64(), "line_count": pa.int64()}), key=[], is_internal=True
)
"""Maps the line indices of the search files, which count through these ranges, to files and line numbers."""


def map_lines(split: SplitData, context: Context[IndexParams]) -> dict[str, pa.Table]:
    tokens = find_tokens(split.lines, context.params, context.side_data)
    split.count_record_lines()
    split.counters.update(tokens=len(tokens.apply_keep_mask().word_indices))
    tables = postings.pack_tables(tokens, context.params, postings.pack_positions)
    return tables | {"file_ranges": pa.table({"lines": np.diff(split.range_line_offsets)})}


def reduce_postings(partition: Partition, context: Context[IndexParams]) -> Iterator[tuple[str, pa.Table]]:
    ranges, range_line_offsets = partition.file_ranges, partition.get_shared(_compute_range_line_offsets)
    if partition.index == 0:
        columns = [ranges.file_names.take(ranges.file_indices), ranges.first_lines, np.diff(range_line_offsets)]
        yield "line_ranges", pa.table(columns, schema=LINE_RANGES_TABLE.schema)

    def unpack_batch(batch: PackedBatch) -> tuple[Array, Postings]:
        lines, positions = postings.unpack_postings(batch, range_line_offsets[ranges.split_offsets], np.int32)
        line_postings = postings.combine_postings(batch.keys, postings.compute_key_offsets(batch), lines, None)
        return lines, line_postings._replace(positions=positions)

    writer = SearchFileWriter()
    for batch in partition.iter_packed_batches(postings.BATCH_ITEM_COUNT):
        lines, line_postings = unpack_batch(batch)
        yield from writer.add_postings(line_postings)
        file_indices = np.empty(len(lines), np.int32)
        _locate_lines(lines, range_line_offsets, ranges.file_indices, ranges.first_lines, file_indices)
        partition.counters.update(tokens_indexed=len(lines))
        columns = [
            batch.get_item_keys(),
            encode_dictionary(file_indices, ranges.file_names),
            lines,
            line_postings.positions,
        ]
        yield "result", pa.table(columns, names=RESULT_SCHEMA.names)
    yield from writer.finish()
    yield "words", partition.read_key_counts().rename_columns(["word", "count"])
    yield from postings.reduce_written_words(partition, lambda batch: unpack_batch(batch)[1])


def _compute_range_line_offsets(partition: Partition) -> Array:
    line_counts = pa.concat_tables(map(read_table, partition.list_map_files("file_ranges")))["lines"]
    return compute_offsets(line_counts.to_numpy())


@compile_kernel
def _locate_lines(
    lines: Array, range_line_offsets: Array, range_file_indices: Array, first_lines: Array, file_indices: Array
) -> None:
    """Convert each segment-wide line index in `lines` to a line number in place, and fill `file_indices`."""
    start = end = file_index = line_delta = 0
    for index, line_index in enumerate(lines):
        if not start <= line_index < end:
            range_index, remaining = 0, len(range_file_indices)
            while remaining > 1:  # branchless binary search
                half = remaining >> 1
                range_index += half * (range_line_offsets[np.uint64(range_index + half)] <= line_index)
                remaining -= half
            start, end = range_line_offsets[range_index], range_line_offsets[range_index + 1]
            file_index, line_delta = range_file_indices[range_index], first_lines[range_index] - start
        lines[index], file_indices[index] = line_index + line_delta, file_index


def _format_posting(rows: pa.Table, version: Version) -> list[pa.Array | str]:
    file_prefix = [rows["file"], ":"] if len(version.manifest.inputs) > 1 else []
    return [*file_prefix, "第", rows["line"], "行数据,索引位置", rows["position"], " :1;"]


STEPS = Steps(
    get_side_data=lambda files, params: postings.SIDE_DATA,
    map=map_lines,
    get_shuffles=lambda context: postings.get_shuffles(context.params),
    get_min_partition_count=postings.get_min_partition_count,
    reduce=reduce_postings,
    get_tables=lambda context: {
        "result": Table(RESULT_SCHEMA, key=["word"], is_hash_partitioned=True),
        "words": postings.WORDS_TABLE,
        "line_ranges": LINE_RANGES_TABLE,
        **get_search_tables(bool(context.params.stem), has_positions=True),
    },
    summarize=postings.summarize_index,
    map_memory_factor=8,
    exporter=Exporter({"hadoop": build_hadoop_format("word", _format_posting)}),
)
