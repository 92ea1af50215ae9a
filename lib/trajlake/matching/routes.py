"""Turn the legs that a vehicle drove into rows of legal edges, with times of entry and exit."""

import numpy as np

from trajlake.matching import records as r
from trajlake.matching.legs import end_m
from trajlake.matching.records import Job, Part
from trajlake.roads import graph as g
from trajlake.roads.jit import inner


@inner
def write_part(job: Job, part: Part, trip: int, routes: np.ndarray, count: int) -> int:
    """Add the legs from the part's first placed fix to its last; return the number of rows."""
    track, legs = job.scratch.track[: part.end_fix - part.first_fix], job.scratch.legs
    seconds = job.fixes.seconds[part.first_fix : part.end_fix]
    before, reason = _next_placed(track, -1), legs[part.first_leg]["reason"]
    after, first = _next_placed(track, before), track[before]["leg"]
    from_m, entered = track[before]["at_m"], seconds[before]
    for leg in range(first, part.end_leg):
        while after < len(track) and track[after]["leg"] <= leg:
            before, after = after, _next_placed(track, after)
        to_m, left = track[before]["at_m"], seconds[before]
        if after < len(track):
            share = (end_m(legs[leg]) - to_m) / max(track[after]["at_m"] - to_m, 1e-6)
            to_m, left = end_m(legs[leg]), left + min(share, 1.0) * (seconds[after] - left)
        edge = job.graph.arcs[legs[leg]["arc"]]["edge"]
        if edge < 0:
            reason = r.AFTER_WRONG_WAY
        else:
            if reason == r.JOINED and _is_banned(job.graph, legs[leg - 1]["arc"], legs[leg]["arc"]):
                reason = r.BANNED_TURN
            row = _next_row(routes, count, trip, reason)
            row["edge"], row["driven_m"], row["entered"], row["left"] = (
                edge,
                to_m - from_m,
                entered,
                left,
            )
            count, reason = count + 1, r.JOINED
        if after == len(track):
            break
        from_m, entered = to_m, left
    return count


@inner
def _next_placed(track: np.ndarray, at: int) -> int:
    at += 1
    while at < len(track) and track[at]["leg"] < 0:
        at += 1
    return at


@inner
def _is_banned(graph: g.Graph, arc: int, after: int) -> bool:
    for at in range(graph.arcs[arc]["first_turn"], graph.arcs[arc]["end_turn"]):
        if graph.turns[at]["arc"] == after:
            return graph.turns[at]["kind"] == g.BANNED
    return False


@inner
def _next_row(routes: np.ndarray, count: int, trip: int, reason: int) -> np.void:
    row = routes[count]
    row["trip"], row["part"], row["seq"], row["reason"] = trip, 0, 0, reason
    if count and routes[count - 1]["trip"] == trip:
        last = routes[count - 1]
        row["part"], row["seq"] = last["part"] + (reason != r.JOINED), last["seq"] + 1
    return row
