"""Recognizes table formats whose directories contain data files that are no longer part of the table."""

import os
from collections.abc import Iterable, Iterator

from mapfold.common.errors import BadInput
from mapfold.storage import get_storage, to_path

LOG_DIRECTORIES = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def check_table_directories(paths: Iterable[str]) -> None:
    """Raise if one of `paths` belongs to a Delta, Hudi or Iceberg table."""
    directories = set(map(os.path.dirname, paths))
    for root in sorted({root for directory in directories for root in _iter_possible_roots(directory)}):
        if table_format := _detect_table_format(root):
            raise BadInput(
                f"{root} is a table in the {table_format} format, whose directory also has deleted rows. "
                "Export it as plain Parquet, or name its current files one by one."
            )


def _iter_possible_roots(directory: str) -> Iterator[str]:
    yield directory
    while "=" in (name := os.path.basename(directory)) or name in ("data", *LOG_DIRECTORIES):
        directory = os.path.dirname(directory)
        yield directory


def _detect_table_format(root: str) -> str | None:
    storage = get_storage(root)
    for directory_name, table_format in LOG_DIRECTORIES.items():
        if storage.exists(f"{root}/{directory_name}"):
            return table_format
    metadata_names = storage.list_names(to_path(f"{root}/metadata"))
    return "Iceberg" if any(name.endswith(".metadata.json") for name in metadata_names) else None
