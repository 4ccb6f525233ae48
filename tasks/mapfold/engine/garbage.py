"""Removes what no retained version and no live run needs."""

import logging

from mapfold.catalog.dataset import Dataset
from mapfold.catalog.retention import (
    SEGMENT_DIRECTORY,
    iter_stored_manifests,
    list_segment_directories,
    prune_versions,
    remove_dead_directories,
)
from mapfold.common.errors import CorruptFile
from mapfold.engine.task_cache import TaskCache
from mapfold.engine.workspace import list_live_run_names, list_versions_in_use, remove_dead_runs
from mapfold.spec.policy import Policy, Retention
from mapfold.storage.home import Home


def collect_garbage(home: Home, dataset: Dataset, policy: Policy) -> None:
    """Clean up after any run. An error here must not fail a run that has published."""
    try:
        remove_dead_runs(home)
        TaskCache(home.cache).trim(policy.cache_size)
        prune_dataset(home, dataset, policy.retention)
    except (OSError, CorruptFile) as error:
        logging.getLogger("mapfold").warning(f"Old files could not be deleted: {error}")


def prune_dataset(home: Home, dataset: Dataset, retention: Retention, *, is_explicit: bool = False) -> list[int]:
    """Delete the expired versions, and return their numbers."""
    pruned_numbers = prune_versions(dataset, retention, lambda: list_versions_in_use(home))
    remove_dead_directories(dataset, lambda: list_versions_in_use(home))
    if (has_pruned := bool(pruned_numbers) or is_explicit) or _has_unpublished_segments(dataset):
        _remove_unreferenced_files(home, dataset, prunes_cache=has_pruned)
    return pruned_numbers


def _has_unpublished_segments(dataset: Dataset) -> bool:
    """A run that fails after its reduce leaves them, under its name."""
    run_names = {name.partition("-")[0] for name in dataset.storage.list_names(dataset.directory / SEGMENT_DIRECTORY)}
    return bool(run_names and run_names - {event.get("run") for event in dataset.log.read_state().versions.values()})


def _remove_unreferenced_files(home: Home, dataset: Dataset, prunes_cache: bool) -> None:
    """Delete the shared segments and the cache entries that no retained version lists."""
    # In this order, a run that is no longer alive has committed before the manifests are read.
    segment_names = set(home.storage.list_names(dataset.directory / SEGMENT_DIRECTORY))
    run_names, event_count = list_live_run_names(home), dataset.log.read_state().event_count
    cache_ids: set[str] = set()
    try:
        for manifest in iter_stored_manifests(dataset):
            segment_names -= list_segment_directories(manifest)
            cache_ids.update(cache_id for segment in manifest.segments for cache_id in segment.cache_ids)
    except CorruptFile:  # that version may list any segment
        segment_names.clear()
    if prunes_cache:
        TaskCache(home.cache).remove_other_entries(dataset.name, cache_ids)
    if not dataset.log.has_event(event_count + 1):
        for name in segment_names:
            if name.partition("-")[0] not in run_names:
                home.storage.remove(dataset.directory / SEGMENT_DIRECTORY / name)
