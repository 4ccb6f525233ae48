"""One split in memory: the input of a job's map function."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mapfold.inputs.input_file import InputFile
from mapfold.inputs.line_boundaries import count_lines_before
from mapfold.kernels.jit import Array
from mapfold.kernels.spans import Spans

REJECT_BATCH_SIZE = 1 << 16


class SplitRange(NamedTuple):
    """The part of one file range that is in a split."""

    file: InputFile
    range_index: int
    """The index of the file range in its task."""
    range_start: int
    """The byte offset at which the file range starts."""
    position: int
    """The offset of this part in the file's content: in bytes for text, and otherwise in rows."""
    first_line: int
    """In text, relative to `range_start`: the lines before that are counted by other tasks."""
    is_file_end: bool = True

    def get_absolute_line(self, line: int) -> int:
        """Convert `line` for an error message. This reads the file up to `range_start`."""
        return line + (count_lines_before(self.file, self.range_start) if self.file.layout.is_text else 0)


class _RejectGroup(NamedTuple):
    offsets: Array
    reason: str
    texts: Spans | None
    """None selects the lines at `offsets`."""


class SplitData:
    """The concatenated content of `ranges`, which start at `offsets`.

    An *offset* locates a record: in text it is a byte offset in `data`, and in other formats a row index.
    """

    data: Array
    """For text: padded, valid UTF-8 in whole lines."""
    table: pa.Table
    """For Parquet."""
    array: Array
    """For .npy and GeoTIFF."""

    def __init__(self, ranges: Sequence[SplitRange], offsets: Array, size: int) -> None:
        self.ranges, self.offsets, self.size = ranges, offsets, size
        self.role, self.layout = ranges[0].file.role, ranges[0].file.layout
        self.record_count = self.reject_count = 0
        """The function that reads the records sets `record_count`."""
        self.counters: Counter[str] = Counter()
        """The job's own counters, which are summed over the run."""
        self._reject_groups: list[_RejectGroup] = []

    @property
    def file_names(self) -> list[str]:
        return [split_range.file.name for split_range in self.ranges]

    @cached_property
    def lines(self) -> Spans:
        """All lines, including blank ones."""
        return Spans.from_lines(self.data)

    @property
    def range_line_offsets(self) -> Array:
        """The offsets of each range's lines in `lines`."""
        return np.asarray(np.searchsorted(self.lines.starts, self.offsets))

    def count_record_lines(self) -> Array:
        """Count the lines that are neither blank nor comments as the split's records, and return their mask."""
        initials = self.lines.get_initials()
        is_record = np.logical_and.reduce([initials != byte for byte in b"\0" + self.layout.comment_markers.encode()])
        self.record_count = int(np.count_nonzero(is_record))
        return np.asarray(is_record)

    def read_record_lines(self) -> Spans:
        is_record = self.count_record_lines()
        return self.lines if self.record_count == len(is_record) else self.lines[is_record]

    def get_range_indices(self, offsets: Array) -> Array:
        return np.searchsorted(self.offsets, offsets, side="right") - 1

    def get_positions(self, offsets: Array) -> tuple[Array, Array]:
        """Return each offset's range index, and its position in that file, which is independent of the splits."""
        range_indices = self.get_range_indices(offsets)
        shifts = np.array([split_range.position for split_range in self.ranges]) - self.offsets[:-1]
        return range_indices, offsets + shifts[range_indices]

    def format_location(self, offset: int) -> str:
        """Return `FILE:LINE`."""
        (range_index,), (line,) = self._locate_lines(np.array([offset], self.offsets.dtype))
        return f"{self.ranges[range_index].file.name}:{self.ranges[range_index].get_absolute_line(line)}"

    def reject(self, offsets: Array, reason: str, texts: Spans | None = None) -> None:
        """Reject the records at `offsets`. In text, `texts` defaults to their lines."""
        if len(offsets):
            self.reject_count += len(offsets)
            self._reject_groups.append(_RejectGroup(offsets, reason, texts))

    def list_reject_offsets(self) -> Array:
        return np.concatenate([self.offsets[:0], *(group.offsets for group in self._reject_groups)])

    def iter_rejects(self) -> Iterator[pa.Table]:
        """Yield rows `(range_index, line, reason, text)` in input order, in batches that bound the memory."""
        groups = [_sort_group(group) for group in self._reject_groups]
        boundaries = np.unique(
            np.concatenate([group.offsets[REJECT_BATCH_SIZE::REJECT_BATCH_SIZE] for group in groups])
        )
        group_offsets = [[0, *group.offsets.searchsorted(boundaries), len(group.offsets)] for group in groups]
        for index in range(len(boundaries) + 1):
            tables = (
                self._build_reject_table(group, slice(*offsets[index : index + 2]))
                for group, offsets in zip(groups, group_offsets, strict=True)
            )
            yield pa.concat_tables(tables).sort_by("offset").drop_columns("offset")

    def _build_reject_table(self, group: _RejectGroup, rows: slice) -> pa.Table:
        offsets = group.offsets[rows].astype(self.offsets.dtype)
        range_indices, lines = self._locate_lines(offsets)
        if group.texts is not None:
            texts = group.texts[rows].to_arrow()
        elif self.layout.is_text:
            texts = self.lines[self._get_line_indices(offsets)].to_arrow()
        else:
            texts = pa.repeat("", len(offsets))
        reasons = pa.repeat(group.reason, len(offsets))
        return pa.table(
            {"offset": offsets, "range_index": range_indices, "line": lines, "reason": reasons, "text": texts}
        )

    def _locate_lines(self, offsets: Array) -> tuple[Array, Array]:
        """Return each offset's range index, and its line or row number as `SplitRange.first_line` counts it."""
        range_indices = self.get_range_indices(offsets)
        first_lines = np.array([split_range.first_line for split_range in self.ranges])[range_indices]
        if self.layout.is_text:
            return range_indices, first_lines + self._get_line_indices(offsets) - self.range_line_offsets[range_indices]
        return range_indices, first_lines + offsets - self.offsets[range_indices]

    def _get_line_indices(self, offsets: Array) -> Array:
        return np.searchsorted(self.lines.starts, offsets, side="right") - 1


def _sort_group(group: _RejectGroup) -> _RejectGroup:
    if np.all(group.offsets[:-1] <= group.offsets[1:]):
        return group
    order = np.argsort(group.offsets, kind="stable")
    return _RejectGroup(group.offsets[order], group.reason, None if group.texts is None else group.texts[order])
