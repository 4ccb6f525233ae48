"""Remembers the checksum that each file had at a given status, so that an unchanged file is not read again."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mapfold.engine.task_cache import STATUS_DIRECTORY
from mapfold.storage import get_storage
from mapfold.storage.checksums import compute_checksum
from mapfold.storage.home import Home
from mapfold.storage.json_files import encode_record, read_optional_record
from mapfold.storage.protocol import FileStatus, UnexpectedEndOfFile


class StatusCache:
    """One per dataset and date. `save` keeps only the entries that this object has confirmed or added."""

    def __init__(self, home: Home, dataset: str, date: str | None) -> None:
        self._path = home.cache / STATUS_DIRECTORY / f"{dataset}@{date or ''}.json"
        self._stored_entries: dict[str, Any] = (read_optional_record(self._path) or {}).get("files", {})
        self._entries: dict[str, Any] = {}

    def has_entry(self, path: str, status: FileStatus, checksum: str) -> bool:
        if has_entry := self._stored_entries.get(path) == [*status, checksum]:
            self.add_entry(path, status, checksum)
        return has_entry

    def add_entry(self, path: str, status: Sequence[int], checksum: str) -> None:
        self._entries[path] = [*status, checksum]

    def verify_file(
        self, path: str, status: FileStatus, checksum: str, range_offsets: Sequence[int] | None = None
    ) -> bool:
        """Read the file, which has had `status`, and return whether it has `checksum`."""
        was_settled = status.is_settled()
        try:
            is_equal = compute_checksum(path, range_offsets) == checksum
            if is_equal and was_settled and get_storage(path).get_status(path) == status:
                self.add_entry(path, status, checksum)
        except FileNotFoundError, PermissionError, UnexpectedEndOfFile:  # the map reports it
            return False
        return is_equal

    def save(self, *, keeps_stored: bool = False) -> None:
        entries = self._stored_entries | self._entries if keeps_stored else self._entries
        if entries != self._stored_entries:
            with suppress(OSError):  # a run does not depend on the cache
                storage = get_storage(self._path)
                storage.make_directory(self._path.parent)
                storage.replace_file(self._path, encode_record({"files": entries}))
