"""The storage back end for a local or mounted file system."""

import errno
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from mapfold.common.urls import is_url
from mapfold.storage.protocol import CHUNK_SIZE, FileStatus, Storage, UnexpectedEndOfFile, generate_unique_name

if TYPE_CHECKING:
    import pyarrow as pa


class LocalStorage(Storage):
    def get_status(self, path: str | Path) -> FileStatus:
        status = os.stat(path)
        return FileStatus(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    def exists(self, path: str | Path) -> bool:
        return os.path.lexists(path)

    def is_file(self, path: str | Path) -> bool:
        return os.path.isfile(path)

    def resolve_path(self, path: str | Path) -> str:
        return os.path.realpath(path)

    def list_names(self, directory: Path) -> list[str]:
        return [entry.name for entry in list_entries(directory)]

    def list_mtimes(self, directory: Path) -> dict[str, float]:
        mtimes = {}
        for entry in list_entries(directory):
            with suppress(FileNotFoundError):
                mtimes[entry.name] = entry.stat(follow_symlinks=False).st_mtime
        return mtimes

    def get_latest_mtime(self, directory: Path) -> float:
        own_mtime = self.list_mtimes(directory.parent).get(directory.name, 0)
        return max([own_mtime, *self.list_mtimes(directory).values()])

    def get_free_space(self, directory: Path) -> int:
        return shutil.disk_usage(directory).free

    def open_reader(self, path: str | Path) -> BinaryIO:
        return open(path, "rb")

    def open_writer(self, path: Path) -> BinaryIO:
        return open(path, "xb")

    def open_arrow_file(self, path: str | Path, mode: str = "rb") -> pa.NativeFile:
        import pyarrow as pa

        return pa.OSFile(os.fsencode(path), mode)

    def read_bytes(self, path: str | Path) -> bytes:
        return Path(path).read_bytes()

    def read_into(self, path: str | Path, offset: int, buffer: memoryview) -> None:
        descriptor = os.open(path, os.O_RDONLY)  # a file object would double the system calls
        try:
            while len(buffer):
                if not (byte_count := os.preadv(descriptor, [buffer], offset)):
                    raise UnexpectedEndOfFile(f"{path}: unexpected end of file at offset {offset}")
                offset, buffer = offset + byte_count, buffer[byte_count:]
        finally:
            os.close(descriptor)

    def iter_chunks(self, path: str | Path) -> Iterator[bytes]:
        descriptor = os.open(path, os.O_RDONLY)
        read_size = 1 << 16  # allocating a full chunk takes longer than reading a small file
        try:
            while chunk := os.read(descriptor, read_size):
                yield chunk
                if len(chunk) == read_size:
                    read_size = CHUNK_SIZE
        finally:
            os.close(descriptor)

    def create_exclusive(self, path: Path, content: bytes, *, durable: bool = False) -> bool:
        temporary_path = _get_temporary_path(path)
        try:
            temporary_path.write_bytes(content)
            if durable:
                self.seal(temporary_path)
            _create_link(temporary_path, path)
        except FileExistsError:
            return False
        finally:
            temporary_path.unlink(missing_ok=True)
        if durable:
            self.sync(path.parent)
        return True

    def make_directory(self, path: Path, *, parents: bool = True) -> Path:
        path.mkdir(parents=parents, exist_ok=True)
        return path

    @contextmanager
    def stage_directory(self, path: Path) -> Iterator[Path]:
        yield self.make_directory(path, parents=False)

    def link_or_copy_file(self, source: Path, target: Path) -> None:
        self.make_directory(target.parent)
        try:
            _create_link(source, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.copyfile(source, target)
            self.seal(target)

    def replace_file(self, path: Path, content: bytes) -> None:
        temporary_path = _get_temporary_path(path)
        try:
            temporary_path.write_bytes(content)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def read_symlink(self, link: Path) -> str | None:
        with suppress(OSError):
            return os.readlink(link)
        return None

    def replace_symlink(self, link: Path, target_name: str) -> None:
        temporary_path = _get_temporary_path(link)
        temporary_path.symlink_to(target_name)
        try:
            temporary_path.replace(link)
        except IsADirectoryError:  # `cp -L` has turned the link into a copy of its target
            copy_path = link.replace(_get_temporary_path(link))
            temporary_path.replace(link)
            self.remove(copy_path)

    def remove(self, path: Path) -> None:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, onexc=_ignore_concurrent_change)
        else:
            path.unlink(missing_ok=True)

    def touch(self, path: Path) -> None:
        os.utime(path)

    def sync(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def seal(self, path: Path) -> None:
        path.chmod(path.stat().st_mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
        self.sync(path)

    def start_writeback(self, path: Path) -> None:
        if hasattr(os, "posix_fadvise"):
            with open(path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    @contextmanager
    def hold_liveness_lock(self, path: Path) -> Iterator[None]:
        temporary_path = _get_temporary_path(path)
        with temporary_path.open("xb") as file:
            with suppress(OSError):  # the file system may not support locks
                fcntl.flock(file, fcntl.LOCK_EX)
                temporary_path.replace(path)
            yield

    def is_locked(self, path: Path) -> bool | None:
        try:
            with open(path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return True if isinstance(error, BlockingIOError) else None
        return False


def list_entries(directory: str | Path) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` sorted by name, or none if it does not exist."""
    try:
        with os.scandir(directory) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except FileNotFoundError, NotADirectoryError:
        return []


@contextmanager
def create_scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a temporary local directory: under `parent` if that is local, else under TMPDIR."""
    local_parent = None if parent is None or is_url(parent) else parent
    with tempfile.TemporaryDirectory(prefix="mapfold-", dir=local_parent, ignore_cleanup_errors=True) as directory:
        yield Path(directory)


def _ignore_concurrent_change(function: object, path: str, error: BaseException) -> None:
    """Another process may be removing the tree, or writing in it. NFS keeps a deleted file while it is open."""
    if getattr(error, "errno", None) not in (errno.ENOENT, errno.ENOTEMPTY, errno.EBUSY, errno.ESTALE):
        raise error


def _create_link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        if not os.path.samefile(source, target):  # NFS may report EEXIST for a retransmitted request that succeeded
            raise


def _get_temporary_path(path: Path) -> Path:
    return path.with_name(f".{generate_unique_name()}")
