"""Implements `dedupe`: the shuffle finds the duplicate URLs, and the reduce drops them.

A URL's record id combines its split index with its index among that split's packed URLs.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.common.package_data import SQL_DIRECTORY
from mapfold.engine.partition import Partition
from mapfold.engine.shuffle_query import ShuffleQuery
from mapfold.kernels.hashing import hash_strings
from mapfold.kernels.interning import intern_strings
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import Spans, compute_offsets
from mapfold.shuffle.packed_reader import PackedBatch
from mapfold.shuffle.packed_table import PACKED_TABLE, unpack_strings
from mapfold.shuffle.record_id import make_record_id

SHUFFLES = {"duplicates": ShuffleQuery(SQL_DIRECTORY / "urls_by_domain" / "duplicate_urls.sql")}


def mark_first_occurrences(urls: Spans) -> Array:
    """Return a mask of each URL's first occurrence, so that a hot URL adds only one shuffle row per split."""
    url_ids, _ = intern_strings(urls)
    return np.diff(np.maximum.accumulate(url_ids), prepend=-1) > 0


def build_map_output(packed: pa.Table) -> dict[str, pa.Table]:
    """Return the map output. `suffixes` has a row for each packed URL, which DuckDB compares."""
    suffixes, packed_rows = unpack_strings(packed)
    keys, counts = packed["key"].combine_chunks(), packed["count"].to_numpy()
    hashes = hash_strings(Spans.from_arrow(suffixes)) + hash_strings(Spans.from_arrow(keys))[packed_rows]
    return {
        PACKED_TABLE: packed.append_column("first_index", [compute_offsets(counts, np.uint32)[:-1]]),
        "suffixes": pa.table(
            {
                "bucket": packed["bucket"].take(packed_rows),
                "hash": hashes,
                "packed_row": packed_rows,
                "suffix": suffixes,
            }
        ),
    }


def mark_duplicates(batch: PackedBatch, duplicate_ids: Array) -> Array:
    """Return a mask of the URLs in `batch` whose record id is in the sorted array `duplicate_ids`."""
    first_ids = make_record_id(batch.split_indices.astype(np.int64), batch.columns["first_index"])
    record_ids = np.repeat(first_ids - compute_offsets(batch.counts)[:-1], batch.counts) + np.arange(batch.item_count)
    return np.asarray(duplicate_ids.take(duplicate_ids.searchsorted(record_ids), mode="clip") == record_ids)


def subtract_duplicates(domains: pa.Table, partition: Partition) -> pa.Table:
    counts = domains["urls"].to_numpy().copy()
    for duplicates in partition.iter_shuffled("duplicates", 1 << 20):
        counts -= np.bincount(pc.index_in(duplicates["key"], domains["domain"]), minlength=len(domains))
    return domains.set_column(1, "urls", [counts])
