"""The steps of `bitset`. Each integer is the position of a bit."""

import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import xor
from typing import Any

import numpy as np
import pyarrow as pa

from mapfold.catalog.rows import ResultEncoding, iter_rows
from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall
from mapfold.engine.context import Context
from mapfold.engine.shuffle_query import GROUP_BY_KEY
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.steps import MapTotals, Steps
from mapfold.formats.exports import Exporter, JobFormat
from mapfold.inputs.detection import build_table_detectors
from mapfold.jobs.bitset import BitsetParams
from mapfold.jobs.bitset.values import RECORD_SPEC, read_values
from mapfold.query.bitmaps import iter_dense_bytes, list_positions
from mapfold.shuffle.bitmaps import BATCH_ITEM_COUNT, BITMAP_TABLE, pack_positions, reduce_bitmap
from mapfold.shuffle.packed_table import PACKED_TABLE

MAX_JAVA_LENGTH = 2**31
BYTES_PER_SHUFFLE_ROW = 600
UNPACK_BATCH_WORD_COUNT = 1 << 15


def get_min_partition_count(totals: MapTotals, context: Context[BitsetParams]) -> int:
    """Sparse values need more partitions, because each adds a shuffle row."""
    return 1 + totals.row_counts[PACKED_TABLE] * BYTES_PER_SHUFFLE_ROW // totals.memory_per_worker


def compute_batch_stats(batch: pa.Table) -> tuple[int, int, int, int]:
    """Return the cardinality, minimum, maximum and partial Java hash of `batch`."""
    words, bits = (column.to_numpy() for column in batch.columns)
    boundary_positions = list_positions(words[[0, -1]], bits[[0, -1]])
    hash_state = np.bitwise_xor.reduce(bits * (words + np.uint64(1)))
    cardinality = int(np.bitwise_count(bits).sum(dtype=np.int64))
    return cardinality, int(boundary_positions.min()), int(boundary_positions.max()), int(hash_state)


def summarize_bitset(counters: Counter[str], staged: StagedVersion, context: Context[BitsetParams]) -> dict[str, Any]:
    counts, minimums, maximums, partial_hashes = list(zip(*staged.batch_stats, strict=True)) or [()] * 4
    length = max(maximums, default=-1) + 1
    stats = {"cardinality": sum(counts), "min": min(minimums, default=None), "max": max(maximums, default=None)}
    if length > MAX_JAVA_LENGTH:
        return stats | {"length": length}
    hash_state = reduce(xor, partial_hashes, 1234)  # as specified by java.util.BitSet.hashCode
    hash_code = int.from_bytes(((hash_state >> 32 ^ hash_state) & 0xFFFFFFFF).to_bytes(4), signed=True)
    return stats | {"length": length, "java_size": -(-length // 64) * 64, "java_hash_code": hash_code}


def unpack_values(stored: pa.Table) -> Iterator[pa.Table]:
    for start in range(0, max(len(stored), 1), UNPACK_BATCH_WORD_COUNT):
        columns = stored.slice(start, UNPACK_BATCH_WORD_COUNT).columns
        yield pa.table({"value": list_positions(*(column.to_numpy() for column in columns))})


def export_roaring(version: Version) -> Iterator[bytes]:
    import pyroaring

    is_32_bit = version.manifest.stats["length"] <= 2**32
    bitmap: Any = pyroaring.BitMap() if is_32_bit else pyroaring.BitMap64()
    for rows in (rows for stored in iter_rows(version) for rows in unpack_values(stored)):
        values = rows["value"].to_numpy().astype(np.uint32 if is_32_bit else np.uint64)
        bitmap.update(array.array("I" if is_32_bit else "Q", values.tobytes()))
    bitmap.run_optimize()
    yield bitmap.serialize()


def export_java(version: Version) -> Iterator[bytes | memoryview]:
    if version.manifest.stats["length"] > MAX_JAVA_LENGTH:
        raise BadCall(
            f"The value {version.manifest.stats['max']} exceeds a Java BitSet's limit of 2^31-1. "
            "Use the format `roaring`."
        )
    return iter_dense_bytes(version)


STEPS = Steps(
    get_detectors=lambda params: build_table_detectors(RECORD_SPEC, params),
    map=lambda split, context: {PACKED_TABLE: pack_positions(read_values(split))},
    get_min_partition_count=get_min_partition_count,
    get_shuffles=lambda context: GROUP_BY_KEY,
    reduce=lambda partition, context: reduce_bitmap(partition.iter_packed_batches(BATCH_ITEM_COUNT)),
    get_tables=lambda context: {"result": replace(BITMAP_TABLE, compute_batch_stats=compute_batch_stats)},
    summarize=summarize_bitset,
    exporter=Exporter(
        {"roaring": JobFormat(".roaring", export_roaring), "java": JobFormat(".bitset", export_java)},
        ResultEncoding(unpack_values, "cardinality"),
    ),
    reduce_size_factor=1 / 4,
)
