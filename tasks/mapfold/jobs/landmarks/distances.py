"""Distances on the Earth. Points on the unit sphere have no date line and no pole, and their chord is cheap."""

import math
from functools import cache
from typing import Any

import numpy as np

from mapfold.jobs.landmarks.cells import EARTH_RADIUS_M
from mapfold.kernels.jit import Array, compile_kernel


def to_unit_vectors(lat: Array, lon: Array) -> Array:
    """Return a row `x, y, z` for each point."""
    vectors = np.empty((len(lat), 3))
    _compute_unit_vectors(np.radians(lat), np.radians(lon), vectors)
    return vectors


def compute_geodesic_m(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    return np.asarray(_load_wgs84().inv(lon1, lat1, lon2, lat2)[2])


@cache
def _load_wgs84() -> Any:
    from pyproj import Geod

    return Geod(ellps="WGS84")


@compile_kernel
def compute_arc_m(squared_chords: Array) -> Array:
    """Unlike `np.arcsin`, this gives the same bits on every CPU."""
    arcs = np.empty_like(squared_chords)
    for index, squared_chord in enumerate(squared_chords):
        arcs[index] = 2 * EARTH_RADIUS_M * math.asin(min(math.sqrt(squared_chord) / 2, 1))
    return arcs


@compile_kernel
def _compute_unit_vectors(lat: Array, lon: Array, vectors: Array) -> None:
    for index in range(len(lat)):
        cos_lat = math.cos(lat[index])
        vectors[index, 0], vectors[index, 1] = cos_lat * math.cos(lon[index]), cos_lat * math.sin(lon[index])
        vectors[index, 2] = math.sin(lat[index])
