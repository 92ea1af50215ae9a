"""Bring coordinates into WGS 84, and say so when they cannot be what they claim."""

import numpy as np

from trajlake.core.errors import InputError
from trajlake.roads import gcj02


def to_wgs84(x: np.ndarray, y: np.ndarray, crs: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Convert from `crs`: "GCJ-02", anything that PROJ knows, or None for WGS 84 itself."""
    if crs is None:
        return x, y
    if crs.upper().replace("-", "") == "GCJ02":
        return gcj02.to_wgs84(x, y)
    import pyproj

    try:
        return pyproj.Transformer.from_crs(crs, "OGC:CRS84", always_xy=True).transform(x, y)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"unknown crs '{crs}': give a code such as EPSG:32650, or GCJ-02"
        ) from None


def on_earth(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Return which pairs can be a longitude and a latitude. NaN cannot."""
    return (np.abs(lon) <= 180) & (np.abs(lat) <= 90)


def require_degrees(lon: np.ndarray, lat: np.ndarray, source: str, setting: str) -> None:
    """Refuse coordinates that are not degrees, telling swapped from projected ones."""
    wrong = np.flatnonzero(~on_earth(lon, lat))
    if not len(wrong):
        return
    where = f"{source}: ({lon[wrong[0]]:.10g}, {lat[wrong[0]]:.10g}) is not a lon, lat"
    if on_earth(lat, lon).all():
        raise InputError(f"{where}; lon and lat look swapped, so exchange them")
    raise InputError(f"{where}; if these are projected coordinates, name their CRS in '{setting}'")
