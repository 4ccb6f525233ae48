"""Finds the offsets at which text can be divided without splitting a record."""

import numpy as np

from mapfold.common.errors import BadInput
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.inputs.streams import RangeReader, read_file_into
from mapfold.kernels.fields import QUOTE, split_csv
from mapfold.kernels.jit import PADDING, Array
from mapfold.kernels.spans import CR, LF, count_lines
from mapfold.storage.protocol import CHUNK_SIZE

MAX_LINE_SIZE = 256 << 20
PROBE_SIZE = 16 << 10
BOUNDARY_BYTES = b"\r\n\0"
"""NUL is included so that the search ends at once in a binary file."""


def build_long_line_error(location: str, layout: Layout) -> BadInput:
    if "is_one_record" in layout.details:
        return BadInput(
            f"{location}: this file exceeds the limit of {MAX_LINE_SIZE >> 20} MiB for one document. Split it."
        )
    remedy = "Split it, or close its quote" if layout.has_quotes else "Split it"
    return BadInput(f"{location}: this line is longer than the limit of {MAX_LINE_SIZE >> 20} MiB. {remedy}.")


def find_line_start(file: InputFile, offset: int, max_offset: int) -> int | None:
    """Return the first line start or end of file in `offset:max_offset`."""
    if offset in (0, file.status.size):
        return offset
    search_start, probe_size = offset - 1, PROBE_SIZE
    while search_start < min(max_offset, file.status.size):
        chunk = _read_bytes(file, search_start, probe_size + 1)  # one more, since a CR may start a CRLF
        if indices := [index for byte in BOUNDARY_BYTES if (index := chunk.find(byte, 0, probe_size)) >= 0]:
            line_start = search_start + min(indices) + 1 + chunk.startswith(b"\r\n", min(indices))
            return line_start if line_start < max_offset else None
        search_start, probe_size = search_start + probe_size, min(4 * probe_size, 8 * CHUNK_SIZE)
    return file.status.size if file.status.size < max_offset else None


def has_records_after(file: InputFile, offset: int) -> bool:
    remainder = _read_bytes(file, offset, PROBE_SIZE)
    return len(remainder) == PROBE_SIZE or bool(remainder.strip(_get_blank_bytes(file.layout)))


def count_lines_before(file: InputFile, offset: int) -> int:
    """Count the lines before the line start `offset` of an uncompressed file."""
    reader, line_count, last_byte = RangeReader(file, 0, offset), 0, None
    while offset and (chunk := reader.read(min(CHUNK_SIZE, offset))):
        line_count += count_lines(np.frombuffer(bytearray(chunk), np.uint8)) - (last_byte == CR and chunk[0] == LF)
        last_byte = chunk[-1]
    return line_count


def find_last_record_start(content: Array, layout: Layout) -> int:
    """Return the offset of the last non-empty record of `content`, which may be incomplete.

    Dividing there ensures that a file's last split has its last record.
    """
    if "is_one_record" in layout.details:
        return 0
    if layout.has_quotes and np.any(content == QUOTE):
        data = np.concatenate([content, np.array([LF] + [0] * PADDING, np.uint8)])
        records, _ = split_csv(data, np.array([len(content) + 1], np.uint32), layout.delimiter)
        if len(records):
            return int(records.record_offsets[-1])
    window_size = PROBE_SIZE
    while True:
        window_start = max(0, len(content) - window_size)
        window = content[window_start:].tobytes()
        stripped_window = window.rstrip(_get_blank_bytes(layout))
        # Without a record, divide at any line break but a final CR, which may start a CRLF.
        searched = stripped_window if stripped_window or window_start else window.removesuffix(b"\r")
        if (line_start := max(searched.rfind(b"\n"), searched.rfind(b"\r")) + 1) or not window_start:
            return window_start + line_start
        window_size *= 8


def _get_blank_bytes(layout: Layout) -> bytes:
    return b" \t\r\n" + layout.delimiter.encode()


def _read_bytes(file: InputFile, offset: int, max_size: int) -> bytearray:
    buffer = bytearray(min(max_size, file.status.size - offset))
    read_file_into(file, offset, memoryview(buffer))
    return buffer
