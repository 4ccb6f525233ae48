"""Deletes the versions that a retention expires, and the files that provably belong to no version."""

import errno
import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Set

from mapfold.catalog.dataset import PENDING_MARKER, Dataset
from mapfold.catalog.log_state import LogState
from mapfold.catalog.manifest import Manifest
from mapfold.catalog.version import EXTERNAL_PREFIX, Version
from mapfold.spec.policy import Retention

VERSION_DIRECTORY_PATTERN = re.compile(r"v(\d+)-[0-9a-f]{12}")
SEGMENT_DIRECTORY = "segments"


def prune_versions(dataset: Dataset, retention: Retention, list_labels_in_use: Callable[[], Set[str]]) -> list[int]:
    """Log the expired versions as pruned, and return their numbers. `remove_dead_directories` deletes them."""
    removed_count = 0
    while True:
        state = dataset.log.read_state()
        expired = _list_expired(state, retention)
        labels_in_use = list_labels_in_use() if expired else set()
        expired = [number for number in expired if f"{dataset.name}@{number}" not in labels_in_use]
        try:
            if not expired or dataset.log.append(state, {"event": "prune", "versions": expired}):
                return expired
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or removed_count >= len(expired):
                raise
            # The disk has no space even for the event, so free some first.
            dataset.storage.remove(dataset.directory / state.versions[expired[removed_count]]["folder"])
            removed_count += 1


def remove_dead_directories(dataset: Dataset, list_labels_in_use: Callable[[], Set[str]]) -> None:
    """Delete the directories of pruned versions, and those of commits that lost their version number."""
    names, state = dataset.storage.list_names(dataset.directory), dataset.log.read_state()
    pruned_names = set(state.pruned_directories)
    unlisted_names = set(filter(VERSION_DIRECTORY_PATTERN.fullmatch, names)) - {
        event["folder"] for event in state.versions.values()
    }
    labels_in_use = list_labels_in_use() if unlisted_names & pruned_names else set()
    for name in unlisted_names:
        if (match := VERSION_DIRECTORY_PATTERN.fullmatch(name)) and int(match[1]) <= state.newest_version:
            if name in pruned_names and f"{dataset.name}@{match[1]}" in labels_in_use:
                continue
            contents = [] if name in pruned_names else dataset.storage.list_names(dataset.directory / name)
            if not contents or PENDING_MARKER in contents:
                dataset.storage.remove(dataset.directory / name)


def iter_stored_manifests(dataset: Dataset) -> Iterator[Manifest]:
    """Yield the manifest of every version directory, even one that the log lacks. Raise if one is corrupt."""
    events = {event["folder"]: event for event in dataset.log.read_state().versions.values()}
    for name in filter(VERSION_DIRECTORY_PATTERN.fullmatch, {*dataset.storage.list_names(dataset.directory), *events}):
        if name in events:
            yield dataset.load_event_version(events[name]).manifest
        # Some object stores list a directory after its last object is deleted.
        elif (file_names := dataset.storage.list_mtimes(dataset.directory / name)) and PENDING_MARKER not in file_names:
            yield Version.load(dataset.directory / name).manifest


def list_segment_directories(manifest: Manifest) -> set[str]:
    return {name.split("/")[2] for name in manifest.files if name.startswith(EXTERNAL_PREFIX)}


def _list_expired(state: LogState, retention: Retention) -> list[int]:
    """Within a retained date, spare the current version and the one that the next run compares and shares."""
    expired_dates = set(state.list_dates()[: -retention.max_dates] if retention.max_dates else ())
    has_limits = retention.keep is not None or retention.keep_days is not None
    cutoff_time = time.time() - 24 * 3600 * retention.keep_days if retention.keep_days else math.inf
    numbers_by_date: defaultdict[str | None, list[int]] = defaultdict(list)
    for number, event in state.versions.items():
        numbers_by_date[event.get("date")].append(number)
    expired = []
    for date, numbers in numbers_by_date.items():
        lineage = state.get_lineage(date)
        if date in expired_dates:
            expired += numbers
        elif has_limits:
            candidates = set(numbers[: -(retention.keep or 1)]) - {
                lineage.current_version,
                lineage.latest_input_version,
            }
            expired += (number for number in candidates if state.versions[number]["at"] < cutoff_time)
    return sorted(expired)
