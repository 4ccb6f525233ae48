"""An input file as ingest has pinned it."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from mapfold.common.errors import BadInput
from mapfold.common.urls import is_url
from mapfold.inputs.layout import Layout
from mapfold.storage import get_storage
from mapfold.storage.protocol import FileStatus

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz"}


class InputFile(NamedTuple):
    name: str
    path: str
    role: str
    """The parameter that named it."""
    status: FileStatus
    compression: str | None = None
    expected_checksum: str | None = None
    """The checksum of the whole file, if it is known before the file is read."""
    layout: Layout = Layout()
    content_start: int = 0
    """The offset of the first record in the decompressed and decoded content."""
    first_line: int = 1
    skipped_lines: Sequence[str] = ()
    """The titles and the header."""
    copy_path: str | None = None
    """The decompressed copy of a compressed Parquet or .npy file, since those need random access."""

    @classmethod
    def pin(cls, name: str, path: str, role: str, expected_checksum: str | None = None) -> Self:
        try:
            status = get_storage(path).get_status(path)
        except (FileNotFoundError, PermissionError) as error:
            raise build_unreadable_error(path, error) from None
        return cls(name, path, role, status, COMPRESSIONS.get(os.path.splitext(name)[1].lower()), expected_checksum)

    @classmethod
    def from_json(cls, content: Sequence[Any]) -> Self:
        file = cls(*content)
        return file._replace(status=FileStatus(*file.status), layout=Layout(*file.layout))

    @property
    def suffix(self) -> str:
        """In lowercase, and without a compression suffix."""
        stem, suffix = os.path.splitext(self.name.lower())
        return os.path.splitext(stem)[1] if suffix in COMPRESSIONS else suffix

    @property
    def data_path(self) -> str:
        return self.copy_path or self.path

    @property
    def is_slow_to_read(self) -> bool:
        """Whether reading it is worth a thread."""
        return self.status.size > 128 << 10 or is_url(self.path)

    def get_current_status(self) -> FileStatus:
        """Raise if the file is gone or has another size. Any other change of status may be a mere `touch`."""
        try:
            status = get_storage(self.path).get_status(self.path)
        except FileNotFoundError:
            raise self.build_changed_error() from None
        if status.size != self.status.size:
            raise self.build_changed_error()
        return status

    def has_pinned_status(self) -> bool:
        try:
            return bool(self.expected_checksum) or get_storage(self.path).get_status(self.path) == self.status
        except FileNotFoundError:
            return False

    def build_changed_error(self) -> BadInput:
        return BadInput(
            f"{self.name} changed while the run was reading it. Run again once it is complete; "
            "a file in a directory is skipped while its name ends in .part or .tmp."
        )


def build_unreadable_error(path: str, error: OSError) -> BadInput:
    cause = error.strerror or error
    return BadInput(f"{path} cannot be read: {cause}. Correct that, or omit it with `exclude`.")
