"""Finds the files beside a raster that have its position or its CRS, so that a run pins them as inputs too."""

import os
from collections.abc import Sequence
from itertools import compress

from mapfold.common.threads import REQUEST_THREAD_COUNT, map_parallel_if
from mapfold.common.urls import is_url
from mapfold.inputs.input_file import COMPRESSIONS
from mapfold.storage import get_storage

RASTER_SUFFIXES = (".asc", ".tif", ".tiff")
WORLD_FILE_SUFFIXES = (".tfw", ".tifw", ".wld")


def list_sidecar_paths(raster_path: str) -> list[str]:
    """Return the possible paths, in descending priority."""
    stem, suffix = os.path.splitext(raster_path)
    if suffix.lower() in COMPRESSIONS:
        return list_sidecar_paths(stem)
    suffixes = (".prj", *WORLD_FILE_SUFFIXES)
    return [f"{raster_path}.aux.xml", *(stem + variant for name in suffixes for variant in (name, name.upper()))]


def find_unlisted_sidecars(paths: Sequence[str], locations: Sequence[str]) -> list[str]:
    """`paths` are the files of `locations`. A directory's listing has its sidecars already."""
    directories = tuple(os.path.join(path if is_url(path) else os.path.abspath(path), "") for path in locations)
    rasters = [
        path
        for path in paths
        if path.lower().removesuffix(".gz").endswith(RASTER_SUFFIXES) and not path.startswith(directories)
    ]
    candidates = [path for raster_path in rasters for path in list_sidecar_paths(raster_path)]
    file_flags = map_parallel_if(lambda path: get_storage(path).is_file(path), candidates, REQUEST_THREAD_COUNT, is_url)
    # On a file system that ignores case, both spellings exist.
    sidecars = {path.lower(): path for path in reversed(list(compress(candidates, file_flags)))}
    return sorted(set(sidecars.values()).difference(paths))
