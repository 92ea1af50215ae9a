"""Conversion between WGS 84 and GCJ-02, the shifted coordinates of Chinese maps."""

import numpy as np
from numpy.typing import ArrayLike

# GCJ-02 turns its shift into degrees on the Krasovsky ellipsoid.
_EQUATOR_M = 6_378_245.0
_ECCENTRICITY_SQUARED = 0.006_693_421_622_965_943


def from_wgs84(lon: ArrayLike, lat: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return GCJ-02 `lon, lat`. Points outside the box around China are not shifted."""
    x, y = np.asarray(lon, float), np.asarray(lat, float)
    east_m, north_m = _shift_m(x - 105, y - 35)
    squeeze = 1 - _ECCENTRICITY_SQUARED * np.sin(np.radians(y)) ** 2
    east = east_m * np.sqrt(squeeze) / (_EQUATOR_M * np.cos(np.radians(y)))
    north = north_m * squeeze**1.5 / (_EQUATOR_M * (1 - _ECCENTRICITY_SQUARED))
    inside = (x >= 72.004) & (x <= 137.8347) & (y >= 0.8293) & (y <= 55.8271)
    return x + inside * np.degrees(east), y + inside * np.degrees(north)


def to_wgs84(lon: ArrayLike, lat: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return WGS 84 `lon, lat`, within a millimetre, by iterating the forward shift."""
    x, y = np.asarray(lon, float), np.asarray(lat, float)
    guess_x, guess_y = x, y
    for _ in range(4):
        shifted_x, shifted_y = from_wgs84(guess_x, guess_y)
        guess_x, guess_y = guess_x + x - shifted_x, guess_y + y - shifted_y
    return guess_x, guess_y


def _shift_m(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shared = _waves(x, {6: 20, 2: 20}) + 0.1 * x * y
    east = 300 + x + 2 * y + 0.1 * x * x + 0.1 * np.sqrt(np.abs(x))
    north = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.2 * np.sqrt(np.abs(x))
    east += _waves(x, {1: 20, 1 / 3: 40, 1 / 12: 150, 1 / 30: 300})
    north += _waves(y, {1: 20, 1 / 3: 40, 1 / 12: 160, 1 / 30: 320})
    return east + shared, north + shared


def _waves(degrees: np.ndarray, amplitudes: dict[float, float]) -> np.ndarray:
    waves = [size * np.sin(rate * np.pi * degrees) for rate, size in amplitudes.items()]
    return np.sum(waves, axis=0) * 2 / 3
