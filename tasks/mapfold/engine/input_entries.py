"""Converts between input files and their entries in a manifest."""

from collections.abc import Sequence

from mapfold.catalog.manifest import InputEntry
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.inputs.task_reader import RangeRecord
from mapfold.storage.checksums import combine_checksums


def build_input_entry(file: InputFile, records: Sequence[RangeRecord], starts_split: bool) -> InputEntry:
    checksum, range_offsets = summarize_ranges(file, records)
    return InputEntry(
        name=file.name,
        path=file.path,
        size=file.status.size,
        checksum=checksum,
        range_offsets=range_offsets,
        role=file.role,
        compression=file.compression,
        layout=file.layout.to_json(),
        content_start=file.content_start or None,
        first_line=file.first_line if file.first_line > 1 else None,
        skipped_lines=list(file.skipped_lines) or None,
        starts_split=starts_split,
    )


def restore_layout(file: InputFile, entry: InputEntry) -> InputFile | None:
    """Return `file` with the layout of its entry, or None if it must be detected again to make a copy."""
    layout = Layout(**entry.layout or {})
    if (entry.compression and not layout.is_text) or layout.details.get("is_converted"):
        return None
    return file._replace(
        compression=entry.compression,
        layout=layout,
        content_start=entry.content_start or 0,
        first_line=entry.first_line or 1,
        skipped_lines=entry.skipped_lines or (),
    )


def summarize_ranges(file: InputFile, records: Sequence[RangeRecord]) -> tuple[str, list[int] | None]:
    """Return the checksum of the bytes that tasks have read, and the offsets of the ranges if there are several."""
    if file.expected_checksum:
        return file.expected_checksum, None
    records = [record for record in records if record.end > record.start] or records[:1]
    offsets = [0, *(record.end for record in records)]
    if [record.start for record in records] + [file.status.size] != offsets:
        raise file.build_changed_error()
    return combine_checksums([record.checksum for record in records]), offsets if len(records) > 1 else None
