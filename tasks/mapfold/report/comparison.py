"""Compares a version with the one before it."""

from collections import Counter
from typing import Any

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.version import Version
from mapfold.common.errors import MapfoldError
from mapfold.query.version_reader import VersionReader


def load_previous_version(version: Version) -> Version | None:
    """Return the version before this one of its date, or else the current one of the date before."""
    dataset, manifest = Dataset(version.directory.parent), version.manifest
    state = dataset.read_published_state()
    events = [
        event
        for number, event in state.versions.items()
        if number < manifest.version and event.get("date") == manifest.date
    ]
    earlier_dates = state.list_dates(last=manifest.date)[:-1] if manifest.date else []
    event = events[-1] if events else state.get_current_event(earlier_dates[-1]) if earlier_dates else None
    return dataset.load_event_version(event) if event else None


def compare_metrics(old: Version, new: Version) -> list[tuple[str, Any, Any]]:
    """Return the name, the old value and the new value of each metric and each changed parameter."""
    old_metrics, old_params = _get_metrics(old), old.manifest.params
    return [(name, old_metrics.get(name), value) for name, value in _get_metrics(new).items()] + [
        (name, old_params[name], value)
        for name, value in new.manifest.params.items()
        if old_params.get(name, value) != value and name != "input"
    ]


def list_changed_inputs(old: Version, new: Version) -> list[tuple[str, str]]:
    """Return each file's name with `added`, `removed` or `changed`."""
    old_entries, new_entries = ({entry.name: entry for entry in version.manifest.inputs} for version in (old, new))
    changes = dict.fromkeys(old_entries.keys() - new_entries.keys(), "removed")
    for name, entry in new_entries.items():
        if (old_entry := old_entries.get(name)) is None:
            changes[name] = "added"
        elif old_entry.size != entry.size or old_entry.checksum != entry.checksum:
            # A file that was read in other ranges has another checksum, whatever its content.
            is_certain = old_entry.size != entry.size or old_entry.range_offsets == entry.range_offsets
            changes[name] = "changed" if is_certain else "possibly changed"
    return sorted(changes.items())


def describe_row_changes(reader: VersionReader, previous: Version) -> str:
    """This reads every row of the files that differ."""
    counts: Counter[str] = Counter()
    try:
        for batch in reader.stream.diff_since(previous.version_id):
            counts.update({item["values"]: item["counts"] for item in batch.columns[-1].value_counts().to_pylist()})
    except MapfoldError as error:
        return str(error)
    return "Rows: " + ", ".join(f"{counts[change]:,} {change}" for change in ("added", "removed", "changed")) + "."


def _get_metrics(version: Version) -> dict[str, Any]:
    manifest = version.manifest
    return {
        "rows": version.get_row_count(),
        "files": len(manifest.inputs),
        "records read": manifest.counters.records_read,
        "rejected": manifest.counters.records_rejected,
        **manifest.stats,
    }
