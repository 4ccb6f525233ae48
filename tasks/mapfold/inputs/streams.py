"""The content of an input file as a stream: hashed as it is read, decompressed, and transcoded to UTF-8."""

import codecs
import io
import zlib
from collections.abc import Callable, Iterator
from compression import bz2, gzip, lzma, zstd
from pathlib import Path
from typing import Any

import xxhash

from mapfold.common.errors import BadInput
from mapfold.common.urls import is_url
from mapfold.inputs.input_file import InputFile, build_unreadable_error
from mapfold.storage import get_storage
from mapfold.storage.object_store import READ_AHEAD_SIZE
from mapfold.storage.protocol import CHUNK_SIZE

MAX_COMPRESSION_RATIO = 200
UNCHECKED_DECOMPRESSED_SIZE = 2 << 30
"""Up to this size, a file may have any compression ratio."""

DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "zstd": zstd.ZstdDecompressor,
}

# A lone surrogate encodes to invalid UTF-8, so one later check finds the errors of every encoding, with their lines.
codecs.register_error("mapfold.invalid", lambda error: ("\udcff", error.end))


class RangeReader(io.RawIOBase):
    """Reads and hashes the bytes `start:end` of a file."""

    def __init__(self, file: InputFile, start: int, end: int) -> None:
        self.file, self._offset, self._end = file, start, end
        self._hasher = xxhash.xxh3_128()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: self._end - self._offset]
        if len(view):
            read_file_into(self.file, self._offset, view)
            self._hasher.update(view)
            self._offset += len(view)
        return len(view)

    def finish(self) -> str:
        """Read the remaining bytes, and return the checksum of the range."""
        buffer = bytearray(min(get_read_size(self.file), self._end - self._offset))
        while self._offset < self._end:
            self.readinto(buffer)
        return self._hasher.hexdigest()


class ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._pending = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        pending = self._pending or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(pending))
        buffer[:size], self._pending = pending[:size], pending[size:]
        return size


def get_read_size(file: InputFile) -> int:
    return READ_AHEAD_SIZE if is_url(file.path) else CHUNK_SIZE


def read_file_into(file: InputFile, offset: int, buffer: memoryview) -> None:
    try:
        get_storage(file.path).read_into(file.path, offset, buffer)
    except OSError as error:
        file.get_current_status()  # raises if the file has changed
        if isinstance(error, PermissionError):
            raise build_unreadable_error(file.path, error) from None
        raise


def is_seekable(file: InputFile, encoding: str) -> bool:
    """Return whether offsets in the content are offsets in the file."""
    return not file.compression and encoding == "utf-8"


def open_content(reader: RangeReader, encoding: str) -> io.RawIOBase:
    if is_seekable(reader.file, encoding):
        return reader
    return ChunkReader(transcode_chunks(iter_decompressed(reader, get_read_size(reader.file)), encoding))


def iter_decompressed(reader: RangeReader, chunk_size: int) -> Iterator[bytes]:
    file, total_size = reader.file, 0
    try:
        if file.compression and not file.status.size:
            raise EOFError("it is empty")
        for chunk in _iter_chunks(reader, chunk_size):
            total_size += len(chunk)
            if total_size > max(UNCHECKED_DECOMPRESSED_SIZE, MAX_COMPRESSION_RATIO * file.status.size):
                raise BadInput(
                    f"{file.name} decompresses to more than the limit of {MAX_COMPRESSION_RATIO} times its size. "
                    "If that is correct, decompress it first."
                )
            yield chunk
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        if getattr(error, "errno", None) or not file.compression:  # an I/O error, which a retry may fix
            raise
        raise BadInput(
            f"{file.name}: this {file.compression} file is truncated or corrupt after {total_size:,} decompressed "
            f"bytes ({error}). Download or compress it again."
        ) from None


def write_decompressed(file: InputFile, path: Path) -> str:
    """Write the decompressed bytes of `file` to `path`, and return the checksum of `file`."""
    reader = RangeReader(file, 0, file.status.size)
    with get_storage(path).open_writer(path) as writer:
        for chunk in iter_decompressed(reader, get_read_size(file)):
            writer.write(chunk)
    return reader.finish()


def transcode_chunks(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    if encoding == "utf-8":
        yield from chunks
        return
    try:
        for text in codecs.iterdecode(chunks, encoding, "mapfold.invalid"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError:  # such as UTF-16 without a byte order mark
        yield b"\xff"


def _iter_chunks(reader: RangeReader, chunk_size: int) -> Iterator[bytes]:
    if (compression := reader.file.compression) in DECOMPRESSORS:
        return _iter_frames(reader, DECOMPRESSORS[compression], chunk_size)
    stream: Any = gzip.open(io.BufferedReader(reader, chunk_size)) if compression else reader
    return iter(lambda: stream.read(chunk_size), b"")


def _iter_frames(reader: RangeReader, create_decompressor: Callable[[], Any], chunk_size: int) -> Iterator[bytes]:
    """Decompress concatenated frames. The file classes of these formats silently stop at a corrupt later frame."""
    data = reader.read(chunk_size)
    while data:
        decompressor = create_decompressor()
        yield decompressor.decompress(data, chunk_size)
        while not decompressor.eof:
            if not (data := reader.read(chunk_size) if decompressor.needs_input else b"") and decompressor.needs_input:
                raise EOFError("unexpected end of file")
            yield decompressor.decompress(data, chunk_size)
        data = decompressor.unused_data or reader.read(chunk_size)
