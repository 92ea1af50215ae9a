"""Distances on the Earth, in true metres."""

import numpy as np
from numpy.typing import ArrayLike

_EQUATOR_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.694_379_990_14e-3


def earth_centred(lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
    """Return WGS 84 points as x, y, z metres, one row each."""
    east, north = np.radians(np.asarray(lon, float)), np.radians(np.asarray(lat, float))
    radius = _EQUATOR_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(north) ** 2)
    across = radius * np.cos(north)
    height = radius * (1 - _ECCENTRICITY_SQUARED) * np.sin(north)
    return np.stack([across * np.cos(east), across * np.sin(east), height], axis=-1)


def distance_m(lon1: ArrayLike, lat1: ArrayLike, lon2: ArrayLike, lat2: ArrayLike) -> np.ndarray:
    """Return the distance along the surface, within 0.01% up to 1,000 km. NaN stays NaN."""
    chord = np.linalg.norm(earth_centred(lon1, lat1) - earth_centred(lon2, lat2), axis=-1)
    return 2 * _EQUATOR_M * np.arcsin(np.minimum(chord / (2 * _EQUATOR_M), 1))


def nearest_within(lon: ArrayLike, lat: ArrayLike, metres: float) -> np.ndarray:
    """Return, for each point, the nearest other one within `metres`, or -1. NaN has none."""
    from scipy.spatial import KDTree

    places = earth_centred(lon, lat)
    found, known = np.full(len(places), -1), np.flatnonzero(~np.isnan(places).any(axis=1))
    if len(known) > 1:
        apart, near = KDTree(places[known]).query(places[known], k=2)
        other = np.where(near[:, 0] == np.arange(len(known)), near[:, 1], near[:, 0])
        found[known] = np.where(apart[:, 1] < metres, known[other], -1)
    return found
