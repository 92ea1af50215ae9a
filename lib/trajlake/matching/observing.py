"""Read off how far along its route each fix lies, and how far the route is to be trusted there."""

from typing import NamedTuple

import numpy as np

from trajlake.matching.model import excess_speed
from trajlake.matching.records import NO_ROUTE, Job, Part
from trajlake.roads import graph as g
from trajlake.roads.jit import inner

_UNTIMED_S = 20.0  # taken to lie between fixes that have no times


class _Window(NamedTuple):
    """Where on the route a fix should be, how far outside it may be, and the local scale."""

    from_m: float
    to_m: float
    margin_m: float
    east_m: float
    north_m: float


@inner
def observe(job: Job, part: Part, track: np.ndarray) -> float:
    """Fill `seen_m`, `away_m`, `trust` and `dt`; return the noise that the distances show."""
    before, fix, squares, count = job.lattice.steps[part.first_step], part.first_fix, 0.0, 0
    for step in job.lattice.steps[part.first_step : part.end_step]:
        if step["chosen"] >= 0:
            point = track[step["fix"] - part.first_fix]
            point["seen_m"], point["away_m"] = _route_m(job, step), _chosen(job, step)["distance_m"]
            point["trust"] = 1 / (1 + step["doubt"])
            _observe_between(job, part, before, step, fix, step["fix"])
            _distrust_haste(job, part, before, step)
            before, fix, squares, count = (
                step,
                step["fix"] + 1,
                squares + point["away_m"] ** 2,
                count + 1,
            )
    _observe_between(job, part, before, before, fix, part.end_fix)
    for at in range(1, len(track)):
        dt = job.fixes.seconds[part.first_fix + at] - job.fixes.seconds[part.first_fix + at - 1]
        track[at]["dt"] = _UNTIMED_S if np.isnan(dt) else min(max(dt, 0.1), 600.0)
    return np.sqrt((squares + 3 * part.noise_m**2) / (count + 3))


@inner
def _chosen(job: Job, step: np.void) -> np.void:
    return job.lattice.candidates[job.scratch.states[step["chosen"]]["candidate"]]


@inner
def _route_m(job: Job, step: np.void) -> float:
    leg = job.scratch.legs[step["leg"]]
    return leg["start_m"] + _chosen(job, step)["offset_m"] - leg["from_m"]


@inner
def _distrust_haste(job: Job, part: Part, before: np.void, step: np.void) -> None:
    """Lower the trust along a drive that is too fast to be true, or after such a jump."""
    metres = _route_m(job, step) - _route_m(job, before)
    seconds = job.fixes.seconds[step["fix"]] - job.fixes.seconds[before["fix"]]
    if step["fix"] == before["fix"] and job.scratch.legs[step["leg"]]["reason"] == NO_ROUTE:
        metres, seconds = step["gap_m"], step["seconds"]
    excess = excess_speed(metres, seconds, part.noise_m)
    if excess > 0:
        for fix in range(before["fix"], step["fix"] + 1):
            job.scratch.track[fix - part.first_fix]["trust"] *= 1 - 0.95 * excess


@inner
def _observe_between(
    job: Job, part: Part, before: np.void, after: np.void, first: int, end: int
) -> None:
    """Read the fixes `first:end`, which are no chosen steps, between two steps that are."""
    if first >= end:
        return
    from_m, to_m = _route_m(job, before), _route_m(job, after)
    legs = job.scratch.legs[
        max(before["leg"] - 1, part.first_leg) : min(after["leg"] + 2, part.end_leg)
    ]
    for fix in range(first, end):
        point, lowest = job.scratch.track[fix - part.first_fix], np.inf
        point["trust"], point["away_m"] = 1 / (1 + max(before["doubt"], after["doubt"])), np.inf
        window = _Window(from_m, to_m, part.radius_m, before["east_m"], before["north_m"])
        for leg in legs:
            lowest = _try_leg(job, leg, fix, window, point, lowest)
        if point["away_m"] <= part.radius_m:
            from_m = max(from_m, min(point["seen_m"], to_m))
        else:
            point["seen_m"] = np.nan


@inner
def _try_leg(
    job: Job, leg: np.void, fix: int, window: _Window, point: np.void, lowest: float
) -> float:
    """Move `point` to this leg if that costs less than `lowest`; return the lowest cost."""
    graph, zero_m = job.graph, leg["start_m"] - leg["from_m"]
    lon, lat = g.unwrapped(graph, job.fixes.lon[fix]), job.fixes.lat[fix]
    low_m = max(window.from_m - window.margin_m - zero_m, leg["from_m"])
    high_m = min(window.to_m + window.margin_m - zero_m, leg["to_m"])
    first, end = _segments(graph, leg["arc"], low_m, high_m)
    for vertex in range(first, end):
        squared_m, along_m = g.project(graph, vertex, lon, lat, window.east_m, window.north_m)
        offset_m = g.along_line(graph, leg["arc"], along_m)
        seen_m = zero_m + min(max(offset_m, low_m), high_m)
        squared_m += (zero_m + offset_m - seen_m) ** 2
        cost = squared_m + 0.05 * max(window.from_m - seen_m, seen_m - window.to_m, 0.0) ** 2
        if cost < lowest:
            lowest, point["seen_m"], point["away_m"] = cost, seen_m, np.sqrt(squared_m)
    return lowest


@inner
def _segments(graph: g.Graph, arc: int, low_m: float, high_m: float) -> tuple[int, int]:
    """Return the range of the segments that cover these offsets of an arc."""
    if low_m > high_m:
        return 0, 0
    one = g.segment_at(graph, arc >> 1, g.along_line(graph, arc, low_m))
    other = g.segment_at(graph, arc >> 1, g.along_line(graph, arc, high_m))
    return min(one, other), max(one, other) + 1
