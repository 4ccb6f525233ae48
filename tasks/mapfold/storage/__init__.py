"""All access to inputs, work files and datasets, on a local disk or in an object store."""

import re
from pathlib import Path, PurePosixPath
from typing import cast

from mapfold.common.urls import is_url
from mapfold.storage.local import LocalStorage
from mapfold.storage.object_store import ObjectStorage
from mapfold.storage.protocol import Storage

_LOCAL_STORAGE, _OBJECT_STORAGE = LocalStorage(), ObjectStorage()


class _UrlPath(PurePosixPath):
    """A URL that joins like a `Path` but has no methods that access local files."""

    def __str__(self) -> str:
        return re.sub(":/+", "://", super().__str__(), count=1)


def to_path(location: str) -> Path:
    return cast(Path, _UrlPath(location)) if is_url(location) else Path(location)


def get_storage(location: str | Path) -> Storage:
    return _OBJECT_STORAGE if is_url(location) else _LOCAL_STORAGE
