"""The file index: a posting for each word of each file."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.context import Context
from mapfold.engine.partition import Partition
from mapfold.engine.shuffle_query import ShuffleQuery
from mapfold.engine.steps import Steps
from mapfold.formats.exports import Exporter
from mapfold.formats.hadoop import build_hadoop_format
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.indexes import IndexParams, postings
from mapfold.jobs.indexes.counts_result import reduce_counts
from mapfold.jobs.indexes.search_files import Postings, get_search_tables
from mapfold.jobs.indexes.tokens import find_tokens
from mapfold.shuffle.packed_reader import PackedBatch
from mapfold.spec.table import Table

TABLES = {
    "result": Table(
        pa.schema({"word": pa.string(), "file": pa.string(), "count": pa.int64()}), ["word"], is_hash_partitioned=True
    ),
    "words": postings.WORDS_TABLE,
    "files": Table(pa.schema({"file": pa.string(), "length": pa.int64()}), key=["file"]),
}


def map_files(split: SplitData, context: Context[IndexParams]) -> dict[str, pa.Table]:
    tokens = find_tokens(split.lines, context.params, context.side_data).apply_keep_mask()
    split.count_record_lines()
    split.counters.update(tokens=len(tokens.word_indices))
    token_offsets = tokens.text_offsets[split.range_line_offsets]
    tables = postings.pack_tables(tokens, context.params, partial(postings.pack_counts, text_offsets=token_offsets))
    return tables | {"file_ranges": pa.table({"file": split.file_names, "length": np.diff(token_offsets)})}


def reduce_postings(partition: Partition, context: Context[IndexParams]) -> Iterator[tuple[str, pa.Table]]:
    files, ranges = partition.read_shuffled("files"), partition.file_ranges
    if partition.index == 0:
        yield "files", files
    # A rejected file has no row in `files`, and so no number.
    file_names = files["file"].combine_chunks()
    range_doc_numbers = pc.index_in(ranges.file_names.take(ranges.file_indices), file_names).to_numpy()

    def build_postings(batch: PackedBatch) -> Postings:
        range_indices, counts = postings.unpack_postings(batch, ranges.split_offsets, np.int64)
        key_offsets = postings.compute_key_offsets(batch)
        return postings.combine_postings(batch.keys, key_offsets, range_doc_numbers[range_indices], counts)

    batches = partition.iter_packed_batches(postings.BATCH_ITEM_COUNT, whole_keys=True)
    yield from reduce_counts(partition, map(build_postings, batches), file_names, "file")
    yield from postings.reduce_written_words(partition, build_postings, whole_keys=True)


STEPS = Steps(
    get_side_data=lambda files, params: postings.SIDE_DATA,
    map=map_files,
    get_shuffles=lambda context: (
        postings.get_shuffles(context.params)
        | {"files": ShuffleQuery(SQL_DIRECTORY / "indexes" / "file_lengths.sql", is_global=True)}
    ),
    get_min_partition_count=postings.get_min_partition_count,
    reduce=reduce_postings,
    get_tables=lambda context: TABLES | get_search_tables(bool(context.params.stem), has_positions=False),
    summarize=postings.summarize_index,
    reduce_size_factor=1 / 2,
    map_memory_factor=8,
    exporter=Exporter(
        {"hadoop": build_hadoop_format("word", lambda rows, version: [rows["file"], ":", rows["count"], ";"])}
    ),
)
