"""The steps of `bloom_filter`. The prescan determines the filter size, and each key then sets its bits in a bitmap."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from mapfold.catalog.version import Version
from mapfold.common.errors import BadCall, CheckFailed
from mapfold.engine.context import Context, SideData
from mapfold.engine.partition import Partition
from mapfold.engine.prescan_result import PrescanResult
from mapfold.engine.shuffle_query import GROUP_BY_KEY
from mapfold.engine.staged_version import StagedVersion
from mapfold.engine.steps import Prescan, Steps
from mapfold.formats.exports import Exporter, JobFormat
from mapfold.inputs.detection import build_table_detectors
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import WHOLE_LINE
from mapfold.inputs.read_records import read_records
from mapfold.inputs.readers.delimited import is_quoted
from mapfold.inputs.record_spec import Column, RecordSpec
from mapfold.inputs.split_data import SplitData
from mapfold.jobs.bloom import MAX_BIT_COUNT, BloomParams, java, split_block
from mapfold.jobs.bloom.split_block import BLOCK_BITS
from mapfold.kernels.hashing import hash_strings
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import Spans, sort_unique
from mapfold.query.bitmaps import iter_dense_bytes, map_row_groups
from mapfold.shuffle.bitmaps import BATCH_ITEM_COUNT, BITMAP_TABLE, pack_by_region, pack_positions, reduce_bitmap
from mapfold.shuffle.packed_table import PACKED_TABLE

COLUMN_NAMES = "key keys url urls id ids word words value values email 键 网址"
RECORD_SPEC = RecordSpec((Column("key", "column", COLUMN_NAMES),), WHOLE_LINE, allows_header_in_lines=False)
SKETCH_SIZE = 1 << 14
"""The size of the k-minimum-values sketch, which estimates the distinct key count to about 1%."""


def read_keys(split: SplitData) -> Spans:
    records = read_records(split)
    if split.layout.format != "lines":
        records = records.reject(records.is_empty("key"), "the key is empty")
    keys = records.get_text("key")
    if split.layout.format != "csv":
        return keys
    stripped, keeps_spaces = keys.strip(), is_quoted(keys)
    starts, ends = (
        np.where(keeps_spaces, keys.starts, stripped.starts),
        np.where(keeps_spaces, keys.ends, stripped.ends),
    )
    return Spans(keys.data, starts, ends)


def compute_positions(keys: Spans, filter_spec: Mapping[str, Any]) -> Array:
    """Return a row of bit positions for each key."""
    if filter_spec["scheme"] == "java":
        return java.compute_positions(keys, filter_spec["bits"], filter_spec["hashes"])
    return split_block.compute_positions(hash_strings(keys), filter_spec["bits"])


def needs_key_count(file: InputFile, params: BloomParams) -> bool:
    return params.scheme == "parquet" and not params.bits and not params.capacity


def sketch_keys(split: SplitData, context: Context[BloomParams]) -> pa.Table:
    return pa.table({"hash": _build_sketch(hash_strings(read_keys(split)))})


def compute_filter_spec(prescan: PrescanResult, context: Context[BloomParams]) -> SideData:
    """Return the values that determine which bits a key sets."""
    params = context.params
    if params.scheme == "java":
        return {"scheme": "java", "hash": "md5", "bits": params.bits or 100_000_000, "hashes": params.hashes or 6}
    if params.bits:
        block_count = -(-params.bits // BLOCK_BITS)
    elif params.capacity:
        block_count = split_block.compute_block_count(params.capacity, params.error_rate)
    else:
        block_count = _estimate_block_count(prescan, params)
    if block_count * BLOCK_BITS > MAX_BIT_COUNT:
        raise BadCall(
            f"The filter requires {block_count * BLOCK_BITS:,} bits at `error_rate` {params.error_rate:g}; "
            "the limit is 2^37. Raise `error_rate`."
        )
    return {"scheme": "parquet", "hash": "xxh64", "bits": block_count * BLOCK_BITS, "hashes": 8}


def _estimate_block_count(prescan: PrescanResult, params: BloomParams) -> int:
    split_sketches = (table["hash"].to_numpy() for table in prescan.read_tables())
    sketch = _build_sketch(np.concatenate([np.zeros(0, np.uint64), *split_sketches]))
    if len(sketch) == SKETCH_SIZE:
        # Round up in steps of 2%, so that a few more keys change neither the size nor the cached map output.
        key_count = 1.02 ** math.ceil(math.log(1.03 * SKETCH_SIZE * 2**64 / int(sketch[-1]), 1.02))
        return split_block.compute_block_count(int(key_count), params.error_rate)
    block_count = split_block.compute_block_count(max(len(sketch), 1), params.error_rate)
    # A small filter's rate has high variance, but the sketch contains every key, so the exact rate is computable.
    while _compute_error_rate(sketch, block_count) > params.error_rate:
        block_count += 1 + block_count // 100
    return block_count


def _build_sketch(hashes: Array) -> Array:
    """Return the `SKETCH_SIZE` smallest distinct `hashes`. The threshold usually avoids sorting all of them."""
    threshold = np.uint64(min(2**64 * 2 * SKETCH_SIZE // (len(hashes) + 1), 2**64 - 1))
    candidates = sort_unique(hashes[hashes <= threshold])
    return (candidates if len(candidates) >= SKETCH_SIZE else sort_unique(hashes))[:SKETCH_SIZE]


def _compute_error_rate(hashes: Array, block_count: int) -> float:
    positions = sort_unique(split_block.compute_positions(hashes, block_count * BLOCK_BITS))
    lanes, set_bit_counts = np.unique(positions // 32, return_counts=True)
    return float((set_bit_counts.reshape(len(lanes) // 8, 8) / 32).prod(axis=1).sum() / block_count)


def map_keys(split: SplitData, context: Context[BloomParams]) -> dict[str, pa.Table]:
    keys = read_keys(split)
    if context.side_data["scheme"] == "java":
        return {PACKED_TABLE: pack_positions(compute_positions(keys, context.side_data).ravel())}
    # A key's 8 bits are in one block, so one item encodes all of them.
    return {PACKED_TABLE: pack_by_region(*split_block.assign_blocks(hash_strings(keys), context.side_data["bits"]))}


def reduce_keys(partition: Partition, context: Context[BloomParams]) -> Iterator[tuple[str, pa.Table]]:
    if context.side_data["scheme"] == "java":
        return reduce_bitmap(partition.iter_packed_batches(BATCH_ITEM_COUNT))
    return reduce_bitmap(
        partition.iter_packed_batches(BATCH_ITEM_COUNT),
        lambda batch: split_block.compute_bit_offsets(batch.get_items(np.uint64)),
    )


def summarize_filter(counters: Counter[str], staged: StagedVersion, context: Context[BloomParams]) -> dict[str, Any]:
    bit_count, max_rate = context.side_data["bits"], context.params.error_rate
    bits_set = sum(map_row_groups(staged, lambda words, bits: int(np.bitwise_count(bits).sum(dtype=np.int64))))
    if context.side_data["scheme"] == "java":
        rate = (bits_set / bit_count) ** context.side_data["hashes"]
    else:
        rate = math.fsum(map_row_groups(staged, split_block.sum_block_error_rates)) * BLOCK_BITS / bit_count
    if rate > max_rate:
        raise CheckFailed(
            f"The filter is too full: {bits_set:,} of its {bit_count:,} bits are set, so its false-positive rate "
            f"of {rate:.3g} exceeds `error_rate` {max_rate:g}. Raise `bits` or `capacity`, or omit both."
        )
    return {"bits": bit_count, "bits_set": bits_set, "estimated_error_rate": float(f"{rate:.6g}")}


def export_raw(version: Version) -> Iterator[bytes | memoryview]:
    filter_spec = version.manifest.side_data
    return iter_dense_bytes(version, None if filter_spec["scheme"] == "java" else filter_spec["bits"] // 8)


STEPS = Steps(
    get_detectors=lambda params: build_table_detectors(RECORD_SPEC, params),
    prescan=Prescan(needs_key_count, sketch_keys, compute_filter_spec),
    map=map_keys,
    get_shuffles=lambda context: GROUP_BY_KEY,
    reduce=reduce_keys,
    get_tables=lambda context: {"result": BITMAP_TABLE},
    summarize=summarize_filter,
    reduce_size_factor=1 / 4,
    exporter=Exporter({"raw": JobFormat(".bloom", export_raw)}),
)
