"""Queries on a stored bitmap. `mapfold.shuffle.bitmaps` describes its table."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from mapfold.catalog.rows import iter_rows
from mapfold.catalog.version import Version
from mapfold.common.resources import ResourceBudget
from mapfold.common.threads import map_parallel
from mapfold.kernels.jit import Array, compile_kernel, count_trailing_zeros, prefetch_item
from mapfold.query.lookup import read_rows_by_key
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import open_parquet

U64 = np.uint64
CHUNK_WORD_COUNT = 1 << 20
HISTOGRAM_BIN_COUNT = 400
MIN_LOOKUP_POSITIONS = 512
ROWS_PER_LOOKUP_POSITION = 4096
"""Above the larger of these two limits, loading the whole bitmap is faster than looking up each position."""


def map_row_groups[Value](version: Version, function: Callable[[Array, Array], Value]) -> list[Value]:
    """Return `function(words, bits)` for each row group, in any order. A row group contains whole regions."""

    def map_file(stored_file: CheckedFile) -> list[Value]:
        with open_parquet(stored_file) as file:
            groups = (file.read_row_group(index, use_threads=False) for index in range(file.num_row_groups))
            return [function(*(column.to_numpy() for column in rows.columns)) for rows in groups if len(rows)]

    results = map_parallel(map_file, version.list_files(), ResourceBudget.resolve().workers)
    return [value for file_results in results for value in file_results]


def iter_dense_bytes(version: Version, size: int | None = None) -> Iterator[bytes | memoryview]:
    """Yield the bitmap in little-endian order: `size` bytes, or by default up to the last nonzero byte."""
    chunk, first_word = np.zeros(CHUNK_WORD_COUNT, "<u8"), 0
    for batch in iter_rows(version):
        words, bits = (column.to_numpy() for column in batch.columns)
        while len(words):
            row_count = np.searchsorted(words, U64(first_word + CHUNK_WORD_COUNT))
            chunk[words[:row_count] - U64(first_word)] = bits[:row_count]
            words, bits = words[row_count:], bits[row_count:]
            if len(words):
                yield chunk.data.cast("B")
                chunk, first_word = np.zeros_like(chunk), first_word + CHUNK_WORD_COUNT
    if size is None:
        yield chunk.tobytes().rstrip(b"\0")
        return
    for offset in range(8 * first_word, size, chunk.nbytes):
        yield chunk.data.cast("B")[: size - offset]
        chunk = np.zeros_like(chunk)


def list_positions(words: Array, bits: Array) -> Array:
    """Return the positions of the set bits."""
    positions = np.empty(np.bitwise_count(bits).sum(dtype=np.int64), U64)
    _list_positions(words, bits, positions)
    return positions


def probe_positions(version: Version, positions: Array, bit_count: int) -> Array:
    """Return whether all bits are set, for each row of `positions`. No bit from `bit_count` on is set."""
    if positions.size <= max(MIN_LOOKUP_POSITIONS, version.get_table_entry().rows // ROWS_PER_LOOKUP_POSITION):
        rows = read_rows_by_key(version, (positions.ravel() >> U64(6)).tolist()).sort_by("word")
    elif bit_count // 64 > 8 * version.get_table_entry().rows + CHUNK_WORD_COUNT:
        rows = version.memo.get("sparse_bitmap", lambda: pa.concat_tables(iter_rows(version)).combine_chunks())
    else:
        is_present = np.empty(len(positions), np.bool_)
        _probe_dense(version.memo.get("dense_bitmap", lambda: _load_dense(version, bit_count)), positions, is_present)
        return is_present
    return np.asarray(_probe_sparse(rows, positions.ravel()).reshape(positions.shape).all(axis=1))


def compute_density(version: Version, start: int, stop: int) -> tuple[int, Array, Array]:
    """Divide the positions `start:stop` into equal bins. Return an origin, the edges from it, and the densities."""
    first_word, words_per_bin = start // 64, (stop - start) // (64 * HISTOGRAM_BIN_COUNT) + 1
    bin_count = ((stop - 1) // 64 - first_word) // words_per_bin + 1

    def count_bits_per_bin(words: Array, bits: Array) -> Array:
        bin_indices = ((words - U64(first_word)) // U64(words_per_bin)).astype(np.int64)
        return np.bincount(bin_indices, np.bitwise_count(bits), bin_count)

    edges = 64.0 * words_per_bin * np.arange(bin_count + 1.0)
    return 64 * first_word, edges, np.sum(map_row_groups(version, count_bits_per_bin), axis=0) / (64 * words_per_bin)


def _load_dense(version: Version, bit_count: int) -> Array:
    """Return the bitmap followed by a zero word, to which out-of-range positions are clamped."""
    bitmap = np.zeros(bit_count // 64 + 2, U64)
    map_row_groups(version, lambda words, bits: bitmap.put(words.view(np.int64), bits))
    return bitmap


def _probe_sparse(sorted_rows: pa.Table, positions: Array) -> Array:
    words, bits = (column.to_numpy() for column in sorted_rows.columns)
    order, is_set = np.argsort(positions), np.zeros(len(positions), np.bool_)  # sorted for CPU cache locality
    if len(words):
        target_words, bit_indices = np.divmod(positions[order], U64(64))
        rows = np.searchsorted(words, target_words).clip(max=len(words) - 1)
        is_set[order] = (words[rows] == target_words) & (bits[rows] >> bit_indices & U64(1) == 1)
    return is_set


@compile_kernel
def _probe_dense(bitmap: Array, positions: Array, is_present: Array) -> None:
    last_word = U64(len(bitmap) - 1)
    for row in range(len(positions)):
        prefetch_item(bitmap, min(positions[min(row + 16, len(positions) - 1), 0] >> U64(6), last_word))
        all_set = U64(1)
        for position in positions[row]:
            all_set &= bitmap[min(position >> U64(6), last_word)] >> (position & U64(63))
        is_present[row] = all_set


@compile_kernel
def _list_positions(words: Array, bits: Array, positions: Array) -> None:
    count = 0
    for row in range(len(words)):
        remaining_bits = bits[row]
        while remaining_bits:
            positions[U64(count)] = words[row] << U64(6) | U64(count_trailing_zeros(remaining_bits))
            remaining_bits, count = remaining_bits & remaining_bits - U64(1), count + 1
