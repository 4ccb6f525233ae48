"""A file whose bytes are verified against its digest when they are first read."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from mapfold.common.errors import CorruptFile
from mapfold.common.urls import is_url
from mapfold.storage import checksums, get_storage
from mapfold.storage.checksums import BLOCK_CHECKSUM_LENGTH, FileDigest, compute_checksum
from mapfold.storage.protocol import UnexpectedEndOfFile
from mapfold.storage.spool import Extent, Spool

if TYPE_CHECKING:
    import pyarrow as pa

DOWNLOAD_SIZE = 4 << 20


class CheckedFile:
    def __init__(self, path: Path, digest: FileDigest) -> None:
        self.path, self.digest, self.size = path, digest, digest["bytes"]
        self._storage = get_storage(path)
        self._is_verified = False
        self._verified_blocks: set[int] = set()
        self._content: Any = None
        self._extents: list[Extent] = []

    def verify(self) -> None:
        """Verify the whole file, unless that has been done."""
        if not self._is_verified:
            with self._translate_errors():
                if compute_checksum(self.path) != self.digest["checksum"]:
                    raise CorruptFile(self.path)
            self._is_verified = True

    def verify_if_modified(self) -> None:
        """Verify the whole file if its size or its mtime is not the recorded one."""
        with self._translate_errors():
            status = self._storage.get_status(self.path)
        if (status.size, status.mtime_ns) != (self.size, self.digest.get("mtime_ns")):
            self.verify()

    def open_reader(self) -> io.RawIOBase:
        return _CheckedReader(self)

    def open_arrow_file(self) -> pa.NativeFile:
        import pyarrow as pa

        if self._is_verified and not is_url(self.path):
            with self._translate_errors():
                return self._storage.open_arrow_file(self.path)
        if self.size <= checksums.BLOCK_SIZE:
            return pa.BufferReader(self.read_range(0, self.size))
        return pa.PythonFile(self.open_reader(), "r")

    def read_range(self, start: int, end: int) -> Any:
        """Return a buffer of the bytes `start:end`, and read the rest of each block that is not yet verified."""
        for extent in self._extents:
            if extent.start <= start and end <= extent.end:
                return extent.read_range(start, end)
        if is_url(self.path) and self.size <= checksums.BLOCK_SIZE:
            # Verification downloads the file whole, so later ranges need no request.
            if self._content is None:
                self._content = self._read_verified_range(0, self.size)
            return self._content[start:end]
        return self._read_verified_range(start, end)

    def download_range(self, start: int, end: int, spool: Spool) -> None:
        """Verify the blocks of `start:end` and copy them to `spool`, so that reading them needs no request."""
        start, end = max(start - start % checksums.BLOCK_SIZE, 0), min(end + -end % checksums.BLOCK_SIZE, self.size)
        if not any(extent.start <= start and end <= extent.end for extent in self._extents):
            extent = spool.allocate_extent(start, end)
            for offset in range(start, end, DOWNLOAD_SIZE):
                extent.write_range(offset, self._read_verified_range(offset, min(offset + DOWNLOAD_SIZE, end)))
            self._extents.append(extent)

    def _read_verified_range(self, start: int, end: int) -> Any:
        block_size, block_checksums = checksums.BLOCK_SIZE, self.digest.get("block_checksums", "")
        if not block_checksums and self.size > block_size:  # format 1
            self.verify()
        blocks = range(start // block_size, -(-end // block_size)) if start < end and not self._is_verified else ()
        unverified_blocks = [block for block in blocks if block not in self._verified_blocks]
        read_start, read_end = start, end
        if unverified_blocks:
            read_start = min(start, unverified_blocks[0] * block_size)
            read_end = min(max(end, (unverified_blocks[-1] + 1) * block_size), self.size)
        buffer = _allocate_buffer(read_end - read_start)
        with self._translate_errors():
            self._storage.read_into(self.path, read_start, buffer)
        for block in unverified_blocks:
            content = buffer[block * block_size - read_start :][:block_size]
            if block_checksums:
                expected = block_checksums[block * BLOCK_CHECKSUM_LENGTH :][:BLOCK_CHECKSUM_LENGTH]
                is_intact = xxhash.xxh3_64_hexdigest(content) == expected
            else:
                is_intact = self._is_verified = xxhash.xxh3_128_hexdigest(content) == self.digest["checksum"]
            if not is_intact:
                raise CorruptFile(self.path)
            self._verified_blocks.add(block)
        return buffer[start - read_start : end - read_start]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError, UnexpectedEndOfFile:
            raise CorruptFile(self.path) from None


class _CheckedReader(io.RawIOBase):
    def __init__(self, file: CheckedFile) -> None:
        self._file, self._offset = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._file.size)[whence]
        return self._offset

    def read(self, size: int = -1) -> Any:
        start = min(self._offset, self._file.size)
        self._offset = self._file.size if size < 0 else min(start + size, self._file.size)
        return self._file.read_range(start, self._offset)


def _allocate_buffer(size: int) -> memoryview:
    """Use Arrow's pool, which neither zeroes memory nor returns it to the system between reads."""
    import pyarrow as pa

    return memoryview(pa.allocate_buffer(size)).cast("B") if size else memoryview(bytearray())
