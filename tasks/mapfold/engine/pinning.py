"""Resolves a run's inputs to the files that it reads, each with its status. No content is read."""

from functools import partial
from pathlib import Path

from mapfold.common.threads import REQUEST_THREAD_COUNT, map_parallel_if
from mapfold.common.urls import is_url
from mapfold.engine.dataset_inputs import iter_dataset_files
from mapfold.engine.request import RunRequest
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.listing import Listing, list_files
from mapfold.inputs.sidecar_paths import find_unlisted_sidecars
from mapfold.spec.params import DATASET_PREFIX


def pin_inputs(inputs: dict[str, list[str]], request: RunRequest, run_directory: Path) -> tuple[list[InputFile], int]:
    """Return the files sorted by name, and the number of skipped ones."""
    files = {
        (file.name, file.path, role): file
        for role, locations in inputs.items()
        for location in locations
        if location.startswith(DATASET_PREFIX)
        for file in iter_dataset_files(location, role, request, run_directory)
    }
    paths = {
        role: [location for location in locations if not location.startswith(DATASET_PREFIX)]
        for role, locations in inputs.items()
    }
    listings = _list_input_files(paths, request)
    listed_files = [file for listing in listings for file in listing.files]
    statuses = {path: status for listing in listings for path, status in listing.statuses.items()}
    pinned = map_parallel_if(
        lambda file: InputFile.pin(*file, statuses.get(file.path)),
        listed_files,
        REQUEST_THREAD_COUNT,
        lambda file: is_url(file.path),
    )
    skipped_count = sum(listing.skipped_count for listing in listings)
    return sorted([*files.values(), *pinned], key=lambda file: file[:3]), skipped_count


def _list_input_files(paths: dict[str, list[str]], request: RunRequest) -> list[Listing]:
    """Each named table is listed alone, so that its location does not affect the names of the other files."""
    params = request.params
    list_paths = partial(
        list_files,
        path_policy=request.path_policy,
        output_directories=request.home.output_directories,
        exclude_patterns=params.get_listing_param("exclude") or (),
    )
    table_listings = [list_paths({role: paths.pop(role)}) for role in params.TABLE_PARAMS]
    listing = list_paths(paths, root=params.get_listing_param("root"))
    raster_paths = [file.path for file in listing.files] if params.READS_SIDECARS else []
    if raster_paths and (sidecars := find_unlisted_sidecars(raster_paths, paths["input"])):
        listing = list_paths({"input": paths["input"] + sidecars}, root=params.get_listing_param("root"))
    return [listing, *table_listings]
