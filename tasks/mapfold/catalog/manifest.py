"""The metadata of a version, as `manifest.json` stores it."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 2
MANIFEST_NAME = "manifest.json"


class StoredModel(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class InputEntry(StoredModel):
    """An input file, or for `combine` a version, which has only `name` and `path`."""

    name: str
    path: str
    size: int | None = Field(None, alias="bytes")
    checksum: str | None = None
    range_offsets: list[int] | None = None
    """If several tasks read the file, their boundaries. `checksum` is then the checksum of their checksums."""
    role: str | None = None
    compression: str | None = None
    content_start: int | None = None
    first_line: int | None = None
    layout: dict[str, Any] | None = None
    skipped_lines: list[str] | None = Field(None, alias="skipped")
    starts_split: bool | None = Field(None, alias="opens_split")


class FileEntry(StoredModel):
    size: int = Field(alias="bytes")
    checksum: str
    block_checksums: str | None = None
    mtime_ns: int | None = None
    rows: int | None = None
    """None for an export."""
    buckets: list[int] | None = None
    """The start and the stop of the file's bucket range, if its table is hash-partitioned."""


class TableEntry(StoredModel):
    rows: int
    key: list[str]
    files: list[str]
    decoded_rows: int | None = Field(None, alias="unpacked_rows")
    """The row count that users see, if the table has a `ResultEncoding`."""


class Counters(StoredModel):
    records_read: int = 0
    records_used: int = 0
    records_rejected: int = 0
    splits: int = 0
    splits_reused: int = 0
    partitions: int | None = None
    segments: int | None = None
    segments_shared: int | None = None
    files_skipped: int | None = None


class SegmentEntry(StoredModel):
    """The output of consecutive input files. Segments are in input order."""

    input_count: int
    max_size: int | None = None
    """The `segment_size` that it was built with."""
    split_count: int
    partition_count: int
    counters: dict[str, int]
    tables: dict[str, list[str]] = {}
    """The file names of each table, including the internal ones that `Manifest.tables` omits."""
    cache_ids: list[str]
    """The cache entries that it was built from."""


class Combination(StoredModel):
    operation: str
    sources: list[str]


class Manifest(StoredModel):
    format_version: int = FORMAT_VERSION
    dataset: str
    version: int = 0
    """Assigned by the commit."""
    date: str | None = None
    job: str
    run: str
    created: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    fingerprint: str
    code_fingerprint: str | None = None
    segment_fingerprint: str | None = None
    sql_fingerprint: str | None = None
    params: dict[str, Any]
    side_data: dict[str, Any] = Field(alias="facts")
    combined: Combination | None = None
    stats: dict[str, Any] = {}
    counters: Counters = Field(default_factory=Counters)
    seconds: dict[str, float] = {}
    split_size: int | None = None
    tables: dict[str, TableEntry] = {}
    segments: list[SegmentEntry] = []
    """Empty in format 1 and for `combine`, whose versions are read as one segment and never shared."""
    inputs: list[InputEntry]
    files: dict[str, FileEntry] = {}

    def list_split_start_files(self, split_size: int) -> set[str]:
        """Return the names of the files that started a split, if the splits had `split_size`."""
        return {entry.name for entry in self.inputs if entry.starts_split and split_size == self.split_size}

    def get_segment_inputs(self, segment_index: int) -> list[InputEntry]:
        start = sum(segment.input_count for segment in self.segments[:segment_index])
        return self.inputs[start : start + self.segments[segment_index].input_count]
