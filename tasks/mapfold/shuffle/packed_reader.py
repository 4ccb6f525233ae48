"""Fetches the rows of packed tables in the order in which the shuffle has sorted their record ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from mapfold.kernels.jit import Array, allocate_padded, compile_kernel, copy_bytes
from mapfold.kernels.spans import compute_offsets
from mapfold.shuffle.map_output import find_row_groups
from mapfold.shuffle.packed_table import LENGTH_SIZE
from mapfold.shuffle.record_id import get_file_indices, to_row_indices
from mapfold.storage.checked_file import CheckedFile
from mapfold.storage.parquet import open_parquet

MAX_WINDOW_SIZE = 1 << 29


@dataclass(frozen=True)
class PackedBatch:
    """Packed rows sorted by key, and within a key in input order."""

    keys: pa.Array
    """The distinct keys."""
    key_indices: Array
    """Each row's index in `keys`."""
    split_indices: Array
    columns: dict[str, Array]
    """The table's integer columns."""
    data: Array
    """A padded buffer that contains the rows' values."""
    offsets: Array
    """The offsets of the rows' values in `data`."""
    item_lengths: Array | None
    """None unless the items are strings."""

    @property
    def counts(self) -> Array:
        return self.columns["count"]

    @property
    def item_count(self) -> int:
        return int(self.counts.sum())

    def get_item_keys(self) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(np.repeat(self.key_indices, self.counts), self.keys, safe=False)

    def get_items(self, dtype: type) -> Array:
        return self.data[self.offsets[0] : self.offsets[-1]].view(dtype)


class PackedReader:
    """Reads one partition: the integer columns at once, and the values a window of `window_size` bytes at a time.

    `groups` is the output of `group_by_key.sql`, and `files` has the packed table of each split.
    """

    def __init__(self, groups: pa.Table, files: Sequence[CheckedFile], buckets: range, window_size: int) -> None:
        self._files, self._window_size = files, min(window_size, MAX_WINDOW_SIZE)
        self._keys, id_lists = (groups[name].combine_chunks() for name in ("key", "record_ids"))
        self._key_offsets, record_ids = id_lists.offsets.to_numpy(), id_lists.values.to_numpy()
        self._key_indices = np.repeat(np.arange(len(self._keys), dtype=np.int32), np.diff(self._key_offsets))
        self._split_indices = get_file_indices(record_ids).astype(np.uint32)

        # The row groups that may contain `buckets` are numbered as one concatenation of `_candidate_count` rows.
        self._row_groups = [find_row_groups(checked_file, buckets) for checked_file in files]
        file_offsets = compute_offsets(np.array([offsets[-1] - offsets[0] for _, offsets in self._row_groups]))
        self._candidate_count = file_offsets[-1]
        self._file_shifts = file_offsets[:-1] - [offsets[0] for _, offsets in self._row_groups]
        self._candidate_indices = to_row_indices(record_ids, self._file_shifts)

        with open_parquet(files[0]) as file:
            fields = [field for field in file.schema_arrow if field.name not in ("bucket", "key")]
        self._binary_names = [field.name for field in fields if field.type == pa.binary()]
        self._columns = self._read_integer_columns([field.name for field in fields if field.type != pa.binary()])

    def iter_batches(
        self, item_count: int, *, whole_keys: bool = False, whole_splits: bool = False, single_key: bool = False
    ) -> Iterator[PackedBatch]:
        """Yield batches of about `item_count` items.

        With `whole_keys`, no key spans batches, and with `whole_splits`, no key's rows from one split do. With
        `single_key`, no batch has two keys.
        """
        key_indices, key_offsets = self._key_indices, self._key_offsets
        allowed_starts = key_offsets if whole_keys else None
        if whole_splits and not whole_keys:
            is_same_run = (key_indices[1:] == key_indices[:-1]) & (self._split_indices[1:] == self._split_indices[:-1])
            allowed_starts = np.flatnonzero(np.append(True, ~is_same_run))

        def split_rows(weights: Array, max_weight: int, start: int, end: int) -> Iterator[tuple[int, int]]:
            totals = np.cumsum(weights[start:end], dtype=np.int64)
            boundaries = start + np.searchsorted(totals, np.arange(max_weight, totals[-1], max_weight))
            if allowed_starts is not None:
                boundaries = allowed_starts[allowed_starts.searchsorted(boundaries, side="right") - 1]
            if single_key:
                boundaries = np.append(boundaries, key_offsets[(start < key_offsets) & (key_offsets < end)])
            return pairwise(sorted({start, *boundaries.tolist(), end}))

        for window_start, window_end in split_rows(self._columns["size"], self._window_size, 0, len(key_indices)):
            window = self._fetch_window(window_start, window_end)
            data, data_offsets = window["value"]
            for start, end in split_rows(self._columns["count"], item_count, window_start, window_end):
                item_lengths = None
                if "lengths" in window:
                    lengths, offsets = window["lengths"]
                    item_lengths = lengths[offsets[start - window_start] : offsets[end - window_start]].view(np.uint32)
                yield PackedBatch(
                    keys=self._keys[key_indices[start] : key_indices[end - 1] + 1],
                    key_indices=key_indices[start:end] - key_indices[start],
                    split_indices=self._split_indices[start:end],
                    columns={name: column[start:end] for name, column in self._columns.items()},
                    data=data,
                    offsets=data_offsets[start - window_start : end - window_start + 1],
                    item_lengths=item_lengths,
                )

    def _read_integer_columns(self, names: list[str]) -> dict[str, Array]:
        tables = []
        for checked_file, (group_indices, _) in zip(self._files, self._row_groups, strict=True):
            if group_indices:
                with open_parquet(checked_file) as file:
                    tables.append(file.read_row_groups(group_indices, names, use_threads=False))
        candidates = pa.concat_tables(tables)
        return {name: candidates[name].to_numpy()[self._candidate_indices] for name in names}

    def _fetch_window(self, start: int, end: int) -> dict[str, tuple[Array, Array]]:
        """Return the concatenated values of the rows `start:end` and their offsets, for each binary column."""
        sizes = {"value": self._columns["size"][start:end], "lengths": LENGTH_SIZE * self._columns["count"][start:end]}
        offsets = {name: compute_offsets(sizes[name]) for name in self._binary_names}
        buffers = {name: allocate_padded(offsets[name][-1]) for name in self._binary_names}
        target_rows = np.full(self._candidate_count, -1, np.int32)
        target_rows[self._candidate_indices[start:end]] = np.arange(end - start, dtype=np.int32)
        for split_index in np.flatnonzero(np.bincount(self._split_indices[start:end])).tolist():
            group_indices, row_offsets = self._row_groups[split_index]
            group_bounds = pairwise((row_offsets + self._file_shifts[split_index]).tolist())
            with open_parquet(self._files[split_index]) as file:
                for group_index, (group_start, group_end) in zip(group_indices, group_bounds, strict=True):
                    group_targets = target_rows[group_start:group_end]
                    if group_targets.max() < 0:
                        continue
                    # One row group at a time, so that it is still in the CPU cache when it is copied.
                    rows = file.read_row_group(group_index, self._binary_names, use_threads=False)
                    for name in self._binary_names:
                        _, offset_buffer, data_buffer = rows[name].chunk(0).buffers()
                        source = np.frombuffer(data_buffer, np.uint8), np.frombuffer(offset_buffer, np.uint32)
                        _copy_values(*source, group_targets, buffers[name], offsets[name])
        return {name: (buffers[name], offsets[name]) for name in self._binary_names}


@compile_kernel
def _copy_values(source: Array, source_offsets: Array, target_rows: Array, target: Array, offsets: Array) -> None:
    for row, target_row in enumerate(target_rows):
        if target_row >= 0:
            size = source_offsets[row + 1] - source_offsets[row]
            copy_bytes(source, source_offsets[row], target, offsets[target_row], size)
