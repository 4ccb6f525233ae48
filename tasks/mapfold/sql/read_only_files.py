"""A file system through which DuckDB reads checked files. It has no way to write, and no access to any other file."""

import io
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from mapfold.common.errors import CorruptFile
from mapfold.storage.checked_file import CheckedFile


class ReadOnlyFileSystem(AbstractFileSystem):  # type: ignore[misc]
    protocol = "mapfold"
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[str, CheckedFile] = {}
        self.error: CorruptFile | None = None
        """DuckDB keeps only the text of an exception."""

    def add_file(self, file: CheckedFile) -> str:
        url = f"{self.protocol}://{len(self.files)}.parquet"
        self.files[self._strip_protocol(url)] = file
        return url

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        if (name := self._strip_protocol(path)) not in self.files:
            raise FileNotFoundError(path)
        return {"name": name, "size": self.files[name].size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> io.RawIOBase:
        if mode != "rb":
            raise PermissionError(f"{path} is read-only")
        return _Reader(self, self.files[self.info(path)["name"]].open_reader())


class _Reader(io.RawIOBase):
    def __init__(self, file_system: ReadOnlyFileSystem, reader: io.RawIOBase) -> None:
        self._file_system, self._reader = file_system, reader

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._reader.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        try:
            return bytes(self._reader.read(size) or b"")
        except CorruptFile as error:
            self._file_system.error = error
            raise
