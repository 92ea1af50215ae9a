"""Estimate a trip's noise, as a standard deviation on each axis."""

import numpy as np

from trajlake.matching.records import Fixes, Lattice
from trajlake.roads.graph import metres_per_degree
from trajlake.roads.jit import inner

USUAL_M = 12.0
# Maps and lanes put even a perfect receiver this far from the line.
_LEAST_M, _MOST_M = 7.0, 80.0
_DENSE_S = 2.0
_SAMPLES = 48


@inner
def from_jitter(fixes: Fixes, first: int, end: int) -> float:
    """Judge by the bends between fixes so close in time that no driver made them; 0 if none are.

    A mean of logarithms is not swayed by outliers.
    """
    logs, count = 0.0, 0
    for fix in range(first + 1, end - 1, max((end - first) // _SAMPLES, 1)):
        before_s, after_s = (
            fixes.seconds[fix] - fixes.seconds[fix - 1],
            fixes.seconds[fix + 1] - fixes.seconds[fix],
        )
        if 0 < before_s <= _DENSE_S and abs(after_s - before_s) < 0.1:
            east_m, north_m = metres_per_degree(fixes.lat[fix])
            x = (fixes.lon[fix - 1] - 2 * fixes.lon[fix] + fixes.lon[fix + 1]) * east_m
            y = (fixes.lat[fix - 1] - 2 * fixes.lat[fix] + fixes.lat[fix + 1]) * north_m
            logs, count = logs + np.log(x * x + y * y + 1) / 2, count + 1
    return min(np.exp(logs / count) / 2.6, _MOST_M) if count >= 10 else 0.0


@inner
def from_roads(lattice: Lattice, trip: np.void) -> float:
    """Judge by the distances to the nearest road, leaning a little on the trip's present figure.

    The nearest road is nearer than the right one, the more so the more roads there are.
    """
    total_m, other_roads, count = 0.0, 0, trip["end_step"] - trip["first_step"]
    for step in lattice.steps[trip["first_step"] : trip["end_step"]]:
        nearest_m = np.inf
        for at in range(step["first_candidate"], step["end_candidate"], 2):
            nearest_m = min(nearest_m, lattice.candidates[at]["distance_m"])
        total_m += nearest_m
        other_roads += (step["end_candidate"] - step["first_candidate"]) // 2 - 1
    crowding = total_m / max(count, 1) * np.sqrt(other_roads / max(count, 1)) / trip["radius_m"]
    total_m *= np.sqrt(np.pi / 2) * (1 + 0.7 * crowding)
    return min(max((total_m + 2 * trip["noise_m"]) / (count + 2), _LEAST_M), _MOST_M)
