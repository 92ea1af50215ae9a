"""Cut a vehicle's fixes into trips, where it falls silent or stays in one place."""

import numpy as np

from trajlake.matching.records import Fixes, apart_m
from trajlake.roads.graph import metres_per_degree
from trajlake.roads.jit import inner, kernel

_STAY_M = 80.0
_AT_REST_M = 20.0  # from the middle of a stay


@kernel
def find_trips(
    fixes: Fixes, cut: np.ndarray, max_gap_s: float, stop_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return which fixes begin a later trip and which are parked, in the groups marked `cut`.

    Parked fixes stay with the trip that ended there, or at a silence's end with the next.
    """
    begins, parked = np.zeros(len(fixes.lon), np.bool_), np.zeros(len(fixes.lon), np.bool_)
    for group in range(len(cut)):
        first, end = fixes.starts[group], fixes.starts[group + 1]
        while cut[group] and first < end:
            heard = first + 1
            while heard < end and not fixes.seconds[heard] - fixes.seconds[heard - 1] > max_gap_s:
                heard += 1
            begins[first] = first > fixes.starts[group]
            _cut_at_stays(fixes, first, heard, stop_s, begins, parked)
            first = heard
    return begins, parked


@inner
def _cut_at_stays(
    fixes: Fixes, first: int, end: int, stop_s: float, begins: np.ndarray, parked: np.ndarray
) -> None:
    anchor, driving_from = first, first
    while anchor < end - 1:
        last = _last_nearby(fixes, anchor, end)
        if not fixes.seconds[last] - fixes.seconds[anchor] >= stop_s:
            anchor = max((anchor + last) // 2, anchor + 1)
            continue
        arrival, departure = _at_rest(fixes, anchor, last)
        drove, drives_on = anchor > driving_from, last < end - 1
        for fix in range(arrival + 1 if drove else anchor, departure if drives_on else end):
            parked[fix] = True
        begins[departure] |= drove and drives_on
        if not drives_on:
            return
        anchor = driving_from = max(departure, anchor + 1)


@inner
def _last_nearby(fixes: Fixes, anchor: int, end: int) -> int:
    """Return the last fix before the vehicle leaves the anchor. A lone stray is no departure."""
    east_m, north_m = metres_per_degree(fixes.lat[anchor])
    last, fix = anchor, anchor + 1
    while fix < end and fix - last <= 2 and not np.isnan(fixes.seconds[fix]):
        if apart_m(fixes, anchor, fix, east_m, north_m) <= _STAY_M:
            last = fix
        fix += 1
    return last


@inner
def _at_rest(fixes: Fixes, first: int, last: int) -> tuple[int, int]:
    """Narrow a stay to its first and last fix at the place itself."""
    east_m, north_m = metres_per_degree(fixes.lat[first])
    middle = (first + last) // 2
    while first < middle and apart_m(fixes, first, middle, east_m, north_m) > _AT_REST_M:
        first += 1
    while last > middle + 1 and apart_m(fixes, last, middle, east_m, north_m) > _AT_REST_M:
        last -= 1
    return first, last
