"""JSON files on any storage back end."""

import json
from pathlib import Path
from typing import Any

from mapfold.common.errors import CorruptFile
from mapfold.common.fingerprint import compute_fingerprint
from mapfold.storage import get_storage

MAX_INDENTED_SIZE = 256 << 10
"""Indenting is many times slower, and nobody reads a larger file."""

CHECKSUM_KEY = "checksum"


def encode_json(value: Any) -> bytes:
    text = json.dumps(value)
    return ((json.dumps(value, indent=2) if len(text) < MAX_INDENTED_SIZE else text) + "\n").encode()


def encode_record(record: dict[str, Any]) -> bytes:
    """Encode `record` together with a checksum of its content."""
    return encode_json(record | {CHECKSUM_KEY: compute_fingerprint(record)})


def create_record(path: Path, record: dict[str, Any], *, durable: bool = False) -> bool:
    """Create `path` atomically. Return False if it exists."""
    return get_storage(path).create_exclusive(path, encode_record(record), durable=durable)


def read_record(path: Path, legacy_absent_key: str | None = None) -> dict[str, Any]:
    """Read and verify a record. One without a checksum is accepted only if it lacks `legacy_absent_key` too."""
    content = get_storage(path).read_bytes(path)
    try:
        record: dict[str, Any] = {**json.loads(content)}
    except ValueError, TypeError:
        raise CorruptFile(path) from None
    is_legacy = legacy_absent_key and not record.keys() & {CHECKSUM_KEY, legacy_absent_key}
    if not is_legacy and record.pop(CHECKSUM_KEY, None) != compute_fingerprint(record):
        raise CorruptFile(path)
    return record


def read_optional_record(path: Path) -> dict[str, Any] | None:
    """Return None if the record is missing or corrupt."""
    try:
        return read_record(path)
    except FileNotFoundError, CorruptFile:
        return None
