"""The interface of a storage back end.

No operation waits for a lock or renames a directory. The only commit primitive is `create_exclusive`.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Protocol

if TYPE_CHECKING:
    import pyarrow as pa

CHUNK_SIZE = 1 << 20


UNKNOWN_CTIME = 1 << 62


class UnexpectedEndOfFile(OSError):
    pass


class FileStatus(NamedTuple):
    """Changes on every write: unlike the mtime, the ctime cannot be set back."""

    size: int
    mtime_ns: int
    ctime_ns: int
    """In an object store: 0 if the object has an ETag, and otherwise `UNKNOWN_CTIME`."""
    file_id: int
    """The inode number, or a hash of the ETag."""

    def is_settled(self) -> bool:
        """Return whether a write from now on must change the status. One in the same clock tick may not."""
        tick_ns = 2_000_000_000 if self.ctime_ns % 10**9 == 0 else 20_000_000
        return self.ctime_ns == 0 or max(self.mtime_ns, self.ctime_ns) + tick_ns < time.time_ns()


def generate_unique_name() -> str:
    return secrets.token_hex(6)


class Storage(Protocol):
    def get_status(self, path: str | Path) -> FileStatus: ...

    def exists(self, path: str | Path) -> bool: ...

    def is_file(self, path: str | Path) -> bool: ...

    def resolve_path(self, path: str | Path) -> str:
        """Return the canonical form of `path`, with symbolic links resolved."""

    def list_names(self, directory: Path) -> list[str]:
        """Return the sorted names of the entries of `directory`, or none if it does not exist."""

    def list_mtimes(self, directory: Path) -> dict[str, float]:
        """Return the mtime of each entry of `directory`, by name."""

    def get_latest_mtime(self, directory: Path) -> float:
        """Return the latest mtime of `directory` and its entries."""

    def get_free_space(self, directory: Path) -> int: ...

    def open_reader(self, path: str | Path) -> BinaryIO: ...

    def open_writer(self, path: Path) -> BinaryIO: ...

    def open_arrow_file(self, path: str | Path, mode: str = "rb") -> pa.NativeFile: ...

    def read_bytes(self, path: str | Path) -> bytes: ...

    def read_into(self, path: str | Path, offset: int, buffer: memoryview) -> None:
        """Fill `buffer` with the bytes at `offset`. Raise UnexpectedEndOfFile if the file is too short."""

    def iter_chunks(self, path: str | Path) -> Iterator[bytes]: ...

    def create_exclusive(self, path: Path, content: bytes, *, durable: bool = False) -> bool:
        """Create `path` atomically unless it exists. Of concurrent callers, exactly one gets True."""

    def make_directory(self, path: Path, *, parents: bool = True) -> Path: ...

    def stage_directory(self, path: Path) -> AbstractContextManager[Path]:
        """Yield a local directory whose files are under `path` once the block ends."""

    def link_or_copy_file(self, source: Path, target: Path) -> None:
        """Create `target` as a hard link to `source`, or as a copy where that is impossible."""

    def replace_file(self, path: Path, content: bytes) -> None:
        """Write `path` atomically, whether or not it exists."""

    def read_symlink(self, link: Path) -> str | None:
        """Return the target, or None if `link` is not a link."""

    def replace_symlink(self, link: Path, target_name: str) -> None:
        """Point `link` at `target_name` atomically."""

    def remove(self, path: Path) -> None:
        """Remove a file or a directory tree, if it exists."""

    def touch(self, path: Path) -> None: ...

    def sync(self, path: Path) -> None:
        """Make a file or a directory durable."""

    def seal(self, path: Path) -> None:
        """Make a finished file read-only and durable."""

    def start_writeback(self, path: Path) -> None:
        """Start writing a file's dirty pages, and evict its clean ones from the page cache."""

    def hold_liveness_lock(self, path: Path) -> AbstractContextManager[None]:
        """Hold a lock that the operating system releases when this process ends."""

    def is_locked(self, path: Path) -> bool | None:
        """Return whether a process holds the liveness lock `path`, or None if that is unknown."""
