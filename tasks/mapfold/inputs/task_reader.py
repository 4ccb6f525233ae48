"""Reads the file ranges of one map task as splits, and records what it has read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mapfold.common.errors import BadInput, CorruptFile
from mapfold.inputs import line_boundaries
from mapfold.inputs.binary_readers import BINARY_READERS
from mapfold.inputs.file_ranges import FileRange, MapTask
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.rejects import BINARY_REASON
from mapfold.inputs.split_data import SplitData, SplitRange
from mapfold.inputs.streams import RangeReader, is_seekable, open_content
from mapfold.inputs.text_buffer import TextBuffer
from mapfold.kernels.spans import compute_offsets
from mapfold.storage.checksums import compute_checksum


@dataclass
class RangeRecord:
    """The bytes that a task has read for one file range."""

    start: int = 0
    end: int = 0
    checksum: str = ""
    status: Sequence[int] | None = None
    """A file status that implies this checksum, if one is known."""
    is_pinned: bool = True
    """Whether the file still had the status that ingest saw."""
    line_count: int = 0
    """In text, unless the range ends the file."""
    error: str | None = None
    """The reason that the whole file is a bad record."""
    error_line: int = 0

    def set_status(self, file: InputFile, was_settled: bool) -> None:
        """Compare the status after the read with the pinned one. `was_settled` is `is_settled` from before it."""
        status = file.get_current_status()
        self.is_pinned = status == file.status
        self.status = status if self.is_pinned and was_settled else None


class TaskReader:
    def __init__(self, files: Sequence[InputFile], task: MapTask, split_size: int, encoding: str) -> None:
        self._files = [files[file_range.file_index] for file_range in task]
        self._task, self._split_size, self._encoding = task, split_size, encoding
        self.records = [RangeRecord() for _ in task]
        """One for each file range. They are complete once `iter_splits` has ended."""

    def iter_splits(self) -> Iterator[SplitData]:
        return self._iter_text_splits() if self._files[0].layout.is_text else self._iter_binary_splits()

    def restore_records(self, records: Sequence[RangeRecord]) -> bool:
        """Adopt the `records` of an earlier read, if the files still have those bytes. A settled file is not read."""
        for file, file_range, record in zip(self._files, self._task, records, strict=True):
            if file.expected_checksum or (record.status and tuple(record.status) == file.status):
                continue
            was_settled = file.status.is_settled()
            bounds = _align_range(file, file_range) if file.layout.is_text else (file_range.start, file_range.end)
            if bounds != (record.start, record.end) or RangeReader(file, *bounds).finish() != record.checksum:
                return False
            record.set_status(file, was_settled)
        self.records = list(records)
        return True

    def _iter_text_splits(self) -> Iterator[SplitData]:
        for file, file_range, record in zip(self._files, self._task, self.records, strict=True):
            record.start, record.end = _align_range(file, file_range)
        capacity = self._split_size
        if is_seekable(self._files[0], self._encoding) and not self._files[0].layout.has_quotes:
            capacity = max(capacity, self.records[0].end - self.records[0].start)
        # Each range may gain a line break, and the buffer must not be full when a range ends.
        buffer = TextBuffer(capacity + len(self._task) + 4, self._encoding, self._handle_text_error)
        for index, (file, record) in enumerate(zip(self._files, self.records, strict=True)):
            was_settled, reader = file.status.is_settled(), RangeReader(file, record.start, record.end)
            if file.layout.format == "binary":
                record.error, record.error_line = BINARY_REASON, 1
            elif record.end > record.start or self._task[index].start == 0:
                yield from self._read_text_range(buffer, reader, index)
            record.checksum = reader.finish()
            record.set_status(file, was_settled)
        yield from buffer.flush()

    def _read_text_range(self, buffer: TextBuffer, reader: RangeReader, index: int) -> Iterator[SplitData]:
        file, record, content = self._files[index], self.records[index], open_content(reader, self._encoding)
        position, first_line = (record.start, 1) if record.start else (file.content_start, file.first_line)
        skipped_size = 0 if record.start else file.content_start
        while skipped_size and (skipped := content.read(skipped_size)):
            skipped_size -= len(skipped)
        is_last_range = record.end == file.status.size
        is_file_end = is_last_range or (
            file.layout.format == "csv" and not line_boundaries.has_records_after(file, record.end)
        )
        split_range = SplitRange(file, index, record.start, position, first_line, is_file_end)
        yield from buffer.read_range(content, split_range, counts_lines=not is_last_range)
        record.line_count = 0 if is_last_range else buffer.next_line - 1

    def _handle_text_error(self, split_range: SplitRange, line: int, reason: str) -> None:
        """Reject a plain text file as a whole. In any other format, the error is fatal."""
        if split_range.file.layout.format != "text":
            raise BadInput(f"{split_range.file.name}:{split_range.get_absolute_line(line)}: {reason}.")
        record = self.records[split_range.range_index]
        record.error, record.error_line = reason, line

    def _iter_binary_splits(self) -> Iterator[SplitData]:
        """These formats are read by random access, so each range is hashed in a pass of its own."""
        ranges: list[SplitRange] = []
        batches: list[Any] = []
        size = 0
        for index, (file, file_range, record) in enumerate(zip(self._files, self._task, self.records, strict=True)):
            was_settled = file.status.is_settled()
            record.start, record.end = file_range.start, file_range.end
            record.checksum = RangeReader(file, record.start, record.end).finish()
            _check_expected_checksum(file, record)
            row, reader = file_range.first_row, BINARY_READERS[file.layout.format]
            for batch in reader.iter_batches(file, range(row, file_range.stop_row), self._split_size):
                if batches and size + batch.nbytes > self._split_size:
                    yield _build_binary_split(ranges, batches, size)
                    ranges, batches, size = [], [], 0
                ranges.append(SplitRange(file, index, record.start, row, row + 1))
                batches.append(batch)
                row, size = row + len(batch), size + batch.nbytes
            record.set_status(file, was_settled)
            if not record.is_pinned and RangeReader(file, record.start, record.end).finish() != record.checksum:
                raise file.build_changed_error()
        yield _build_binary_split(ranges, batches, size)


def _align_range(file: InputFile, file_range: FileRange) -> tuple[int, int]:
    """Return the bounds of the lines that start in `file_range`, which are equal if there are none."""
    if file_range.end - file_range.start == file.status.size:
        return 0, file.status.size
    start = line_boundaries.find_line_start(file, file_range.start, file_range.end)
    if start is None:
        return 0, 0
    max_end = file_range.end + line_boundaries.MAX_LINE_SIZE + 3
    # A longer line is cut off here, and is reported with its line number once it is read.
    return start, line_boundaries.find_line_start(file, file_range.end, max_end) or min(max_end, file.status.size)


def _check_expected_checksum(file: InputFile, record: RangeRecord) -> None:
    if file.expected_checksum and record.start == 0:
        checksum = record.checksum if record.end == file.status.size else compute_checksum(file.path)
        if checksum != file.expected_checksum:
            raise file.build_changed_error() if file.copy_path else CorruptFile(file.path)


def _build_binary_split(ranges: list[SplitRange], batches: list[Any], size: int) -> SplitData:
    split = SplitData(ranges, compute_offsets(np.array(list(map(len, batches)))), size)
    if split.layout.format == "parquet":
        split.table = pa.concat_tables(batches)
    else:
        split.array = batches[0] if len(batches) == 1 else np.concatenate(batches)
    return split
