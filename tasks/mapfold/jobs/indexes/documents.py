"""The document index: a posting for each word of each document."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.context import Context, SideData
from mapfold.engine.partition import Partition
from mapfold.engine.shuffle_query import ShuffleQuery
from mapfold.engine.steps import Steps, UniqueIds
from mapfold.formats.exports import Exporter
from mapfold.formats.hadoop import build_hadoop_format
from mapfold.inputs.id_types import infer_id_type
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import KEPT_PREFIX
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.indexes import DocumentParams, postings
from mapfold.jobs.indexes.counts_result import reduce_counts
from mapfold.jobs.indexes.document_records import (
    WHOLE_FILE_LAYOUT,
    get_detectors,
    infer_kept_types,
    read_document_records,
    read_kept_column,
)
from mapfold.jobs.indexes.search_files import POSITION_GAP, Postings, get_search_tables
from mapfold.jobs.indexes.tokens import find_tokens
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import compute_offsets
from mapfold.shuffle.packed_reader import PackedBatch
from mapfold.shuffle.record_id import to_row_indices
from mapfold.spec.table import Table
from mapfold.storage.parquet import read_table

SHUFFLES = {
    "documents": ShuffleQuery(SQL_DIRECTORY / "document_index" / "documents.sql", is_global=True),
    "continuations": ShuffleQuery(SQL_DIRECTORY / "document_index" / "continuation_records.sql", is_global=True),
}
RECORD_GROUP_SIZE = 128 << 10
"""A search decodes one row group of `records` for each hit."""


class DocumentNumbering(NamedTuple):
    split_offsets: Array
    """The offsets of each split's records."""
    doc_numbers: Array
    first_positions: Array | None
    """Each record's first position in its document. None if each document is one record."""
    doc_ids: pa.Array


def get_side_data(files: Sequence[InputFile], params: DocumentParams) -> SideData:
    kept_types = {"kept_types": infer_kept_types(files, params.keep_columns)} if params.keep_columns else {}
    return postings.SIDE_DATA | {"id_type": infer_id_type(files, "id")} | kept_types


def get_tables(context: Context[DocumentParams]) -> dict[str, Table]:
    id_type = context.side_data["id_type"]
    kept_types = {KEPT_PREFIX + name: value for name, value in context.side_data.get("kept_types", {}).items()}
    record_schema = pa.schema({"doc_number": pa.int32(), "file_index": pa.int32(), **kept_types})
    return {
        "result": Table(
            pa.schema({"word": pa.string(), "doc_id": id_type, "count": pa.int64()}),
            ["word"],
            is_hash_partitioned=True,
            zstd_columns=["word"],
        ),
        "words": postings.WORDS_TABLE,
        "documents": Table(pa.schema({"doc_id": id_type, "length": pa.int64()}), key=[]),
        "records": Table(record_schema, key=[], is_internal=True, nullable_columns=list(kept_types)),
        **get_search_tables(bool(context.params.stem), has_positions=True),
    }


def map_documents(split: SplitData, context: Context[DocumentParams]) -> dict[str, pa.Table]:
    doc_ids, parts, part_count, records = read_document_records(split, context.side_data["id_type"])
    tokens = find_tokens(parts, context.params, context.side_data)
    lengths = np.diff(tokens.apply_keep_mask().text_offsets[::part_count])
    position_counts = np.diff(tokens.text_offsets[::part_count]) + part_count * POSITION_GAP
    split.counters.update(tokens=int(lengths.sum()))
    # An empty file has the offset of the next one.
    is_whole_file = context.params.document_unit == "file"
    range_indices = np.arange(len(records)) if is_whole_file else split.get_range_indices(records.offsets)
    kept_columns = {
        KEPT_PREFIX + name: read_kept_column(records, name, type_name)
        for name, type_name in context.side_data.get("kept_types", {}).items()
    }
    return postings.pack_tables(tokens, context.params, partial(postings.pack_positions, part_count=part_count)) | {
        "records": pa.table({"doc_id": doc_ids, "length": lengths, "position_count": position_counts}),
        "kept": pa.table({"range_index": range_indices, **kept_columns}),
    }


def reduce_postings(partition: Partition, context: Context[DocumentParams]) -> Iterator[tuple[str, pa.Table]]:
    numbering = partition.get_shared(_assign_doc_numbers)
    if partition.index == 0:
        yield from (("documents", batch) for batch in partition.iter_shuffled("documents"))
        yield from (("records", batch) for batch in _iter_record_batches(partition, numbering))
    build_postings = partial(_build_postings, partition, numbering)
    # A batch must have all of a word's tokens in a document, and only a document of several records spans splits.
    options: dict[str, Any] = {"whole_keys": numbering.first_positions is not None, "whole_splits": True}
    batches = partition.iter_packed_batches(postings.BATCH_ITEM_COUNT, **options)
    yield from reduce_counts(partition, map(build_postings, batches), numbering.doc_ids, "doc_id")
    yield from postings.reduce_written_words(partition, build_postings, **options)


def _build_postings(partition: Partition, numbering: DocumentNumbering, batch: PackedBatch) -> Postings:
    doc_numbers, positions = postings.unpack_postings(batch, numbering.split_offsets, np.int32)
    key_offsets = postings.compute_key_offsets(batch)
    if numbering.first_positions is not None:
        doc_numbers, positions = numbering.doc_numbers[doc_numbers], positions + numbering.first_positions[doc_numbers]
        word_indices = np.repeat(batch.key_indices, batch.counts)
        if np.any((doc_numbers[1:] < doc_numbers[:-1]) & (word_indices[1:] == word_indices[:-1])):
            tokens = pa.table({"word_index": word_indices, "doc_number": doc_numbers, "position": positions})
            tokens = partition.select(SQL_DIRECTORY / "document_index" / "order_tokens.sql", {"tokens": tokens})
            doc_numbers, positions = (np.array(column) for column in tokens.columns)
    return postings.combine_postings(batch.keys, key_offsets, doc_numbers, None)._replace(positions=positions)


def _iter_record_batches(partition: Partition, numbering: DocumentNumbering) -> Iterator[pa.Table]:
    ranges = partition.file_ranges
    for split_index, file in enumerate(partition.list_map_files("kept")):
        rows = read_table(file)
        file_indices = ranges.file_indices[ranges.split_offsets[split_index] + rows["range_index"].to_numpy()]
        doc_numbers = numbering.doc_numbers[numbering.split_offsets[split_index] :][: len(rows)].astype(np.int32)
        rows = rows.append_column("doc_number", [doc_numbers]).append_column("file_index", [file_indices])
        row_count = max(1, RECORD_GROUP_SIZE * len(rows) // max(rows.nbytes, 1))
        yield from (rows[start : start + row_count] for start in range(0, len(rows), row_count))


def _assign_doc_numbers(partition: Partition) -> DocumentNumbering:
    split_offsets = partition.get_split_row_offsets("records")
    continuations = partition.read_shuffled("continuations")
    continuation_rows, first_rows = (
        to_row_indices(continuations[name].to_numpy(), split_offsets) for name in ("record_id", "first_record_id")
    )
    starts_document = np.ones(split_offsets[-1], np.bool_)
    starts_document[continuation_rows] = False
    doc_numbers = compute_offsets(starts_document)[:-1]
    doc_numbers[continuation_rows] = doc_numbers[first_rows]
    first_positions = np.zeros(len(doc_numbers), np.int32)
    first_positions[continuation_rows] = continuations["first_position"].to_numpy()
    id_chunks = [batch["doc_id"].chunk(0) for batch in partition.iter_shuffled("documents")]
    doc_ids = pa.chunked_array(id_chunks, partition.context.side_data["id_type"]).combine_chunks()
    return DocumentNumbering(split_offsets, doc_numbers, first_positions if len(continuations) else None, doc_ids)


STEPS = Steps(
    get_detectors=get_detectors,
    text_layout=WHOLE_FILE_LAYOUT,
    get_side_data=get_side_data,
    unique_ids=UniqueIds("doc_id", map_table="records", published_table="documents"),
    map=map_documents,
    get_shuffles=lambda context: postings.get_shuffles(context.params) | SHUFFLES,
    get_min_partition_count=postings.get_min_partition_count,
    reduce=reduce_postings,
    get_tables=get_tables,
    summarize=lambda counters, staged, context: (
        postings.summarize_index(counters, staged) | {"documents": staged.get_row_count("documents")}
    ),
    map_memory_factor=8,
    exporter=Exporter(
        {"hadoop": build_hadoop_format("word", lambda rows, version: [rows["doc_id"], ":", rows["count"], " "])}
    ),
)
