"""The text summary of a version."""

from collections import Counter
from typing import Any

from mapfold.catalog.manifest import InputEntry
from mapfold.catalog.version import Version
from mapfold.common.errors import escape_control_characters

MAX_LISTED_LAYOUTS = 5
FORMAT_NAMES = {"csv": "CSV", "jsonl": "JSON Lines", "parquet": "Parquet", "npy": ".npy"}
DELIMITER_NAMES = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}


def format_summary(version: Version) -> str:
    manifest, counters = version.manifest, version.manifest.counters
    input_text = f"{_count_files(len(manifest.inputs))}, {counters.records_read:,} records"
    input_text += f", {counters.records_rejected:,} rejected"
    if counters.files_skipped:
        input_text += f", {counters.files_skipped:,} files or directories skipped"
    layouts = Counter(describe_layout(entry) for entry in manifest.inputs if entry.layout).most_common()
    lines = [
        ("rows", _format_items({name: version.get_row_count(name) for name in manifest.tables if name != "rejects"})),
        ("input", input_text),
        *(("read", f"{_count_files(count)} as {text}") for text, count in layouts[:MAX_LISTED_LAYOUTS]),
        (
            "read",
            f"{len(layouts) - MAX_LISTED_LAYOUTS:,} more layouts; see the manifest"
            * (len(layouts) > MAX_LISTED_LAYOUTS),
        ),
        ("shared", f"{counters.segments_shared} of {counters.segments} segments" if counters.segments_shared else ""),
        ("stats", _format_items(manifest.stats)),
        ("seconds", ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in manifest.seconds.items())),
        ("path", str(version.directory)),
    ]
    return "\n".join([version.label, *(f"  {name:8}{escape_control_characters(text)}" for name, text in lines if text)])


def describe_layout(entry: InputEntry) -> str:
    """Describe the format, the header, and which column served as what."""
    layout = entry.layout or {}
    file_format, delimiter = layout.get("format", "text"), layout.get("delimiter")
    text = layout.get("details", {}).get("description") or FORMAT_NAMES.get(file_format, file_format)
    if crs_name := layout.get("details", {}).get("crs_name"):
        text += f" in {crs_name}"
    if delimiter:
        text += f" split at {DELIMITER_NAMES.get(delimiter, repr(delimiter))}"
    if file_format in ("csv", "lines"):
        text += ", with a header" if layout.get("has_header") else ", no header"
    positions = {name: f"field {index + 1}" for name, index in layout.get("columns", {}).items() if type(index) is int}
    sources = (layout.get("labels") or positions) | {
        name: f"the constant {value!r}"
        for name, value in layout.get("constants", {}).items()
        if name not in layout.get("labels", ())
    }
    if sources and delimiter != "" and (file_format != "lines" or delimiter):
        text += "; " + ", ".join(
            f"{name.partition('#')[0].replace(':', ' ', 1)} from {source}" for name, source in sources.items()
        )
    if unused_columns := layout.get("unused_columns"):
        text += f"; unused: {', '.join(unused_columns)}"
    return str(text)


def format_value(value: Any) -> str:
    if value is None:
        return "none"
    return format(value, "," if type(value) is int else ".4g" if isinstance(value, float) else "")


def _count_files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"


def _format_items(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {format_value(value)}" for name, value in values.items())
