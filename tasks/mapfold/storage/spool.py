"""Local copies of ranges of remote files."""

import os
import tempfile
import threading
import weakref
from typing import NamedTuple


class Extent(NamedTuple):
    """The bytes `start:end` of a file, which are at `offset` in `spool`."""

    start: int
    end: int
    spool: Spool
    offset: int

    def read_range(self, start: int, end: int) -> bytes:
        return os.pread(self.spool.descriptor, end - start, self.offset + start - self.start)

    def write_range(self, start: int, content: memoryview) -> None:
        while len(content):
            byte_count = os.pwrite(self.spool.descriptor, content, self.offset + start - self.start)
            start, content = start + byte_count, content[byte_count:]


class Spool:
    """One file under TMPDIR. It has no name, so not even a killed process leaves it behind."""

    def __init__(self) -> None:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        self.descriptor, self._size, self._lock = file.fileno(), 0, threading.Lock()

    def allocate_extent(self, start: int, end: int) -> Extent:
        with self._lock:
            offset, self._size = self._size, self._size + end - start
        return Extent(start, end, self, offset)
