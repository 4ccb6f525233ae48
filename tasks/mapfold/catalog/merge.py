"""Merges sorted files into one sorted stream, with one batch of each file in memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate, groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import open_parquet

BUFFER_SIZE = 24 << 20
MAX_BUFFER_DIVISOR = 256
"""With more files than this, the buffer grows instead of the batches shrinking further."""
MAX_BATCH_ROW_COUNT = 1 << 17


def merge_files(files: Sequence[CheckedFile], key: Sequence[str]) -> Iterator[pa.Table]:
    """Yield an empty batch that gives the schema, and then the rows. If `key` is empty, concatenate the files."""
    with ExitStack() as stack:
        readers = [stack.enter_context(open_parquet(file, buffer_size=1 << 18)) for file in files]
        yield readers[0].schema_arrow.empty_table()
        batch_size = max(BUFFER_SIZE // len(readers), BUFFER_SIZE // MAX_BUFFER_DIVISOR)
        yield from merge_streams([_iter_sized_batches(reader, batch_size) for reader in readers], key)


def merge_streams(streams: Sequence[Iterator[pa.Table]], key: Sequence[str]) -> Iterator[pa.Table]:
    """Merge sorted streams of non-empty batches. The rows of one key come in the order of `streams`."""
    if not key:
        yield from (batch for stream in streams for batch in stream)
        return
    buffers = {stream: batch for stream in streams if (batch := next(stream, None)) is not None}
    refill_counts = {stream: len(batch) // 2 for stream, batch in buffers.items()}
    while buffers:
        last_keys = {stream: get_row_key(batch, key, len(batch) - 1) for stream, batch in buffers.items()}
        upper_bound, bisect, ready_batches = min(last_keys.values()), bisect_right, []
        for stream, batch in list(buffers.items()):
            if row_count := bisect(range(len(batch)), upper_bound, key=partial(get_row_key, batch, key)):
                ready_batches.append(batch[:row_count])
            if last_keys[stream] == upper_bound:  # it may have more rows of this key, which later streams must follow
                bisect = bisect_left
            buffers[stream] = batch = batch[row_count:]
            # Refilling early keeps the rounds large. Otherwise each would end at the next batch boundary of any stream.
            if len(batch) <= refill_counts[stream] and (next_batch := next(stream, None)) is not None:
                buffers[stream], refill_counts[stream] = pa.concat_tables([batch, next_batch]), len(next_batch) // 2
            elif not len(batch):
                del buffers[stream]
        if len(ready_batches) == 1:
            yield ready_batches[0].combine_chunks()
        else:
            yield _sort_key_runs(pa.concat_tables(ready_batches).combine_chunks(), key)


def get_row_key(batch: pa.Table, key: Sequence[str], row_index: int) -> list[Any]:
    """Return a value that sorts as the row does, with nulls last."""
    return [(not (scalar := batch[name][row_index]).is_valid, scalar.as_py()) for name in key]


def _iter_sized_batches(file: Any, batch_size: int) -> Iterator[pa.Table]:
    """Yield batches of about `batch_size` bytes."""
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    first_rows = list(accumulate((group.num_rows for group in groups), initial=0))
    # Small row groups are read together, because each round of the merge has a fixed cost.
    for _, run in groupby(range(len(groups)), lambda index: first_rows[index] // MAX_BATCH_ROW_COUNT):
        indices = list(run)
        row_count = batch_size // max(
            32, *(groups[index].total_byte_size // max(groups[index].num_rows, 1) for index in indices)
        )
        # Decoded strings may be far larger than encoded ones, so measure a sample.
        for sample in islice(file.iter_batches(min(row_count // 16 + 1, 64), indices[:1], use_threads=False), 1):
            row_count = min(row_count, batch_size * len(sample) // sample.nbytes)
        for batch in file.iter_batches(min(max(row_count, 1), MAX_BATCH_ROW_COUNT), indices, use_threads=False):
            yield pa.Table.from_batches([batch])


def _sort_key_runs(rows: pa.Table, key: Sequence[str]) -> pa.Table:
    """Sort stably by comparing only the first row of each run of equal keys, since runs are often long."""
    key_changes = np.logical_or.reduce(
        [np.asarray(pc.not_equal(rows[name][1:], rows[name][:-1]).fill_null(True)) for name in key]
    )
    run_starts = np.flatnonzero(np.concatenate([[True], key_changes]))
    order = pc.sort_indices(rows.select(key).take(run_starts), [(name, "ascending") for name in key]).to_numpy()
    run_lengths = np.diff(run_starts, append=len(rows))[order]
    shifts = run_starts[order] - np.cumsum(run_lengths) + run_lengths
    return rows.take(np.repeat(shifts, run_lengths) + np.arange(len(rows)))
