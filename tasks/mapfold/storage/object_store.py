"""The storage back end for URLs, through fsspec. Inputs may be on any file system; work files and datasets need S3."""

import errno
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import xxhash

from mapfold.common.errors import BadCall, MapfoldError
from mapfold.common.threads import map_requests
from mapfold.storage.local import create_scratch_directory
from mapfold.storage.protocol import UNKNOWN_CTIME, FileStatus, Storage, UnexpectedEndOfFile, generate_unique_name

if TYPE_CHECKING:
    import pyarrow as pa

READ_AHEAD_SIZE = 8 << 20
MAX_PUT_ATTEMPTS = 8
MAX_DELETE_COUNT = 1000
UNLIMITED_SPACE = 1 << 50

_s3_options: dict[str, Any] = {}
_checked_buckets: set[str] = set()
logging.getLogger("botocore.credentials").setLevel(logging.WARNING)


def set_s3_options(**options: Any) -> None:
    """Override the S3 account of the environment with s3fs `options`."""
    _s3_options.clear()
    _s3_options.update(options)


def has_s3_options() -> bool:
    return bool(_s3_options)


class ObjectStorage(Storage):
    def get_status(self, path: str | Path) -> FileStatus:
        with _open_file_system(path) as (file_system, key):
            return to_file_status(file_system.info(key))

    def exists(self, path: str | Path) -> bool:
        with _open_file_system(path) as (file_system, key):
            return bool(file_system.exists(key))

    def is_file(self, path: str | Path) -> bool:
        with _open_file_system(path) as (file_system, key):
            return bool(file_system.isfile(key))

    def resolve_path(self, path: str | Path) -> str:
        return str(path).rstrip("/")

    def list_names(self, directory: Path) -> list[str]:
        with _open_file_system(directory) as (file_system, key), suppress(FileNotFoundError):
            child_keys = {child.rstrip("/") for child in file_system.ls(key, detail=False)} - {key}
            return sorted(map(os.path.basename, child_keys))
        return []

    def list_mtimes(self, directory: Path) -> dict[str, float]:
        oldest_first = sorted((_get_mtime(info), name) for name, info in list_objects(directory).items())
        return {name.partition("/")[0]: mtime for mtime, name in oldest_first}

    def get_latest_mtime(self, directory: Path) -> float:
        return max(self.list_mtimes(directory).values(), default=0)

    def get_free_space(self, directory: Path) -> int:
        return UNLIMITED_SPACE

    def open_reader(self, path: str | Path) -> BinaryIO:
        with _open_file_system(path) as (file_system, key):
            return cast(BinaryIO, file_system.open(key, "rb", block_size=READ_AHEAD_SIZE))

    def open_writer(self, path: Path) -> BinaryIO:
        with _open_file_system(path) as (file_system, key):
            return cast(BinaryIO, file_system.open(key, "wb"))

    def open_arrow_file(self, path: str | Path, mode: str = "rb") -> pa.NativeFile:
        import pyarrow as pa

        with _open_file_system(path) as (file_system, key):
            return pa.PythonFile(file_system.open(key, mode, cache_type="none"), mode[0])

    def read_bytes(self, path: str | Path) -> bytes:
        with _open_file_system(path) as (file_system, key):
            return cast(
                bytes, file_system.cat_file(key, **({"max_concurrency": 1} if _is_s3(path) else {}))
            )  # one request

    def read_into(self, path: str | Path, offset: int, buffer: memoryview) -> None:
        with _open_file_system(path) as (file_system, key):
            if not len(buffer):
                return
            if _is_s3(path):
                content = file_system.cat_file(key, start=offset, end=offset + len(buffer))
            else:  # on HDFS, `cat_file` opens a stream that cannot seek
                with file_system.open(key, "rb", cache_type="none") as file:
                    file.seek(offset)
                    content = file.read(len(buffer))
        if len(content) != len(buffer):
            raise UnexpectedEndOfFile(f"{path}: unexpected end of file at offset {offset + len(content)}")
        buffer[:] = content

    def iter_chunks(self, path: str | Path) -> Iterator[bytes]:
        with _open_file_system(path), self.open_reader(path) as file:
            yield from iter(lambda: file.read(READ_AHEAD_SIZE), b"")

    def create_exclusive(self, path: Path, content: bytes, *, durable: bool = False) -> bool:
        if (bucket := path.parts[1]) not in _checked_buckets:
            self._check_conditional_writes(path.parent)
            _checked_buckets.add(bucket)
        # A PUT that is retried after its response was lost finds its own object.
        return _put_if_absent(path, content) or self.read_bytes(path) == content

    def make_directory(self, path: Path, *, parents: bool = True) -> Path:
        return path

    @contextmanager
    def stage_directory(self, path: Path) -> Iterator[Path]:
        with create_scratch_directory() as local_directory, _open_file_system(path) as (file_system, key):
            yield local_directory
            map_requests(
                lambda file: file_system.put_file(str(file), f"{key}/{file.name}"), local_directory.iterdir(), path
            )

    def link_or_copy_file(self, source: Path, target: Path) -> None:
        with _open_file_system(source) as (file_system, source_key), _open_file_system(target) as (_, target_key):
            try:
                bucket, _, key = target_key.partition("/")
                source_bucket, _, source_object_key = source_key.partition("/")
                file_system.call_s3(
                    "copy_object",
                    CopySource={"Bucket": source_bucket, "Key": source_object_key},
                    Bucket=bucket,
                    Key=key,
                )
            except OSError:  # an object above 5 GB is copied in parts; `cp_file` makes a request for the size first
                file_system.cp_file(source_key, target_key)

    def replace_file(self, path: Path, content: bytes) -> None:
        with _open_file_system(path) as (file_system, key):
            file_system.pipe_file(key, content)

    def read_symlink(self, link: Path) -> str | None:
        with suppress(FileNotFoundError):
            return self.read_bytes(link).decode(errors="replace")
        return None

    def replace_symlink(self, link: Path, target_name: str) -> None:
        """Write an object that contains `target_name`, since object stores have no links."""
        self.replace_file(link, target_name.encode())

    def remove(self, path: Path) -> None:
        with _open_file_system(path) as (file_system, key):
            bucket, _, prefix = key.partition("/")
            object_keys = [f"{prefix}/{name}" for name in ([] if path.suffix == ".json" else list_objects(path))] or [
                prefix
            ]
            for batch in batched(object_keys, MAX_DELETE_COUNT, strict=False):
                # s3fs's own bulk delete ignores the errors in the response.
                objects = {"Objects": [{"Key": object_key} for object_key in batch], "Quiet": True}
                for error in file_system.call_s3("delete_objects", Bucket=bucket, Delete=objects).get("Errors", ()):
                    error_number = errno.EACCES if error.get("Code") == "AccessDenied" else errno.EIO
                    raise OSError(error_number, error.get("Message"), f"s3://{bucket}/{error['Key']}")

    def touch(self, path: Path) -> None:
        """Do nothing: an object's mtime cannot be set."""

    def sync(self, path: Path) -> None:
        """Do nothing: an object is durable once written."""

    def seal(self, path: Path) -> None:
        """Do nothing: an object is immutable once written."""

    def start_writeback(self, path: Path) -> None:
        """Do nothing: objects bypass the page cache."""

    @contextmanager
    def hold_liveness_lock(self, path: Path) -> Iterator[None]:
        yield

    def is_locked(self, path: Path) -> bool | None:
        return None

    def _check_conditional_writes(self, directory: Path) -> None:
        """Reject a store that ignores If-None-Match, since one run could then overwrite another's commit."""
        probe_path = directory / f".{generate_unique_name()}"
        _put_if_absent(probe_path, b"1")
        is_overwritten = _put_if_absent(probe_path, b"2")
        with suppress(PermissionError):
            self.remove(probe_path)
        if is_overwritten:
            raise _build_conditional_write_error(directory)


def to_file_status(info: dict[str, Any]) -> FileStatus:
    """The mtime is in whole seconds, in which a listing and a HEAD request agree."""
    etag = info.get("ETag") or info.get("etag")
    etag_hash = xxhash.xxh3_64_intdigest(str(etag).encode())
    mtime_ns = int(_get_mtime(info)) * 10**9 if etag else int(_get_mtime(info) * 1e9)
    return FileStatus(info["size"], mtime_ns, 0 if etag else UNKNOWN_CTIME, etag_hash)


def list_objects(directory: str | Path) -> dict[str, dict[str, Any]]:
    """Return the fsspec info of each file at any depth, by its path relative to `directory`."""
    with _open_file_system(directory) as (file_system, key):
        try:
            # By default, a hierarchical file system omits the directories that it cannot list.
            infos = file_system.find(key, detail=True, **({} if _is_s3(directory) else {"on_error": "raise"}))
        except FileNotFoundError:
            return {}
    prefix = key.rstrip("/") + "/"
    return {name[len(prefix) :]: info for name, info in infos.items() if name.startswith(prefix) and name[-1] != "/"}


@contextmanager
def _open_file_system(path: str | Path) -> Iterator[tuple[Any, str]]:
    """Yield the file system and the key of `path`, and convert botocore's errors to OSError."""
    import fsspec

    url = str(path)
    is_s3 = url.startswith("s3://")
    try:
        file_system, key = fsspec.url_to_fs(url, **(_s3_options | {"use_listings_cache": False} if is_s3 else {}))
    except ImportError as error:
        remedy = 'Run `pip install ".[s3]"` in the checkout.' if is_s3 else error
        raise BadCall(f"{url} needs a library that is not installed. {remedy}") from None
    except ValueError as error:
        raise BadCall(f"{url}: {error}") from None
    try:
        yield file_system, key
    except PermissionError as error:
        if error.errno:
            raise
        # s3fs gives no errno. A token that has expired is renewed on a retry, so that is an I/O error.
        is_expired = "Expired" in _get_error_code(error)
        raise OSError(
            errno.EIO if is_expired else errno.EACCES, f"{_get_error_code(error)} {error}".strip(), url
        ) from None
    except Exception as error:
        if type(error).__module__.startswith("botocore"):
            raise OSError(errno.EIO, f"S3: {error}") from None
        raise


def _is_s3(path: str | Path) -> bool:
    return str(path).startswith("s3://")


def _get_error_code(error: OSError) -> str:
    return str(getattr(error.__cause__, "response", {}).get("Error", {}).get("Code", ""))


def _get_mtime(info: dict[str, Any]) -> float:
    mtime = info.get("LastModified") or info.get("mtime") or 0
    return float(mtime.timestamp() if hasattr(mtime, "timestamp") else mtime)


def _put_if_absent(path: Path, content: bytes) -> bool:
    with _open_file_system(path) as (file_system, key):
        for attempt in range(1, MAX_PUT_ATTEMPTS + 1):
            try:
                file_system.pipe_file(key, content, mode="create")
                break
            except OSError as error:
                error_code = _get_error_code(error)
                if error_code == "PreconditionFailed" or isinstance(error, FileExistsError):
                    return False
                if error_code == "NotImplemented":
                    raise _build_conditional_write_error(path) from None
                if error_code != "ConditionalRequestConflict" or attempt == MAX_PUT_ATTEMPTS:
                    raise
                time.sleep(attempt / 10)
    return True


def _build_conditional_write_error(path: Path) -> MapfoldError:
    return MapfoldError(
        f"The store of {path} does not support conditional writes (If-None-Match), which commits require. "
        "Upgrade it, or use it only for inputs and set MAPFOLD_STORE to another store."
    )
