"""Writes the output files that a user names."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mapfold.common.errors import BadCall
from mapfold.storage.home import Home

DEVICE_DIRECTORIES = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def write_output_file(chunks: Iterable[bytes | memoryview], path: Path, home: Home) -> None:
    """Replace `path` atomically and keep its mode, or append to it if it is a pipe or a device."""
    if any(
        path.resolve().is_relative_to(directory.resolve()) for directory in (home.root / "datasets", home.root / "work")
    ):
        raise BadCall(f"`output` must not be among the home's datasets or work files; got {path}.")
    if path.parent in DEVICE_DIRECTORIES or (path.exists() and not path.is_file()):
        with path.open("ab") as device:
            device.writelines(chunks)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with temporary_path.open("wb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary_path)
            file.writelines(chunks)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
