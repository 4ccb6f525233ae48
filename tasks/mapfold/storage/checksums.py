"""Checksums of files: XXH3-128 of the whole, as `xxhsum -H2` prints it, and XXH3-64 of each block."""

import io
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import xxhash

from mapfold.storage import get_storage
from mapfold.storage.protocol import CHUNK_SIZE

BLOCK_SIZE = 1 << 20
BLOCK_CHECKSUM_LENGTH = 16
WRITEBACK_INTERVAL = 4 << 20


class FileDigest(TypedDict):
    bytes: int
    checksum: str
    block_checksums: NotRequired[str]
    """Concatenated. Absent for a file of one block, and in format 1."""
    mtime_ns: NotRequired[int]


class DigestBuilder:
    def __init__(self) -> None:
        self.size = 0
        self._file_hasher, self._block_hasher = xxhash.xxh3_128(), xxhash.xxh3_64()
        self._block_checksums: list[str] = []

    def update(self, chunk: Any) -> None:
        view = memoryview(chunk).cast("B")
        self._file_hasher.update(view)
        while len(view):
            if self.size and self.size % BLOCK_SIZE == 0:
                self._block_checksums.append(self._block_hasher.hexdigest())
                self._block_hasher.reset()
            part = view[: BLOCK_SIZE - self.size % BLOCK_SIZE]
            self._block_hasher.update(part)
            self.size, view = self.size + len(part), view[len(part) :]

    def build(self) -> FileDigest:
        digest: FileDigest = {"bytes": self.size, "checksum": self._file_hasher.hexdigest()}
        if self._block_checksums:
            digest["block_checksums"] = "".join(self._block_checksums) + self._block_hasher.hexdigest()
        return digest


def compute_digest(path: str | Path) -> FileDigest:
    builder = DigestBuilder()
    for chunk in get_storage(path).iter_chunks(path):
        builder.update(chunk)
    return builder.build()


def compute_checksum(path: str | Path, range_offsets: Sequence[int] | None = None) -> str:
    """Hash the whole file, or with `range_offsets` each range, and combine those checksums."""
    storage = get_storage(path)
    if not range_offsets:
        hasher = xxhash.xxh3_128()
        for chunk in storage.iter_chunks(path):
            hasher.update(chunk)
        return hasher.hexdigest()
    checksums, buffer = [], memoryview(bytearray(8 * CHUNK_SIZE))
    for start, end in pairwise(range_offsets):
        hasher = xxhash.xxh3_128()
        for offset in range(start, end, len(buffer)):
            storage.read_into(path, offset, buffer[: end - offset])
            hasher.update(buffer[: end - offset])
        checksums.append(hasher.hexdigest())
    return combine_checksums(checksums)


def combine_checksums(checksums: Sequence[str]) -> str:
    return checksums[0] if len(checksums) == 1 else xxhash.xxh3_128_hexdigest("".join(checksums).encode())


class ChecksumWriter(io.RawIOBase):
    """Hashes a new file as it is written. It will be synced anyway, so it is kept out of the page cache."""

    def __init__(self, path: Path) -> None:
        self._path, self._storage = path, get_storage(path)
        self._file = self._storage.open_writer(path)
        self._builder = DigestBuilder()

    def write(self, chunk: Any) -> int:
        previous_size = self._builder.size
        self._builder.update(chunk)
        self._file.write(chunk)
        if self._builder.size // WRITEBACK_INTERVAL > previous_size // WRITEBACK_INTERVAL:
            self._storage.start_writeback(self._path)
        return self._builder.size - previous_size

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._builder.size

    def close(self) -> None:
        super().close()
        self._file.close()

    @property
    def digest(self) -> FileDigest:
        return self._builder.build()
