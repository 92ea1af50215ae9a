"""The most probable path behind a trip's reads.

Each read is kept, kept as the gantry across the road, or dropped, and kept reads are joined by one
of their likeliest ways. Dynamic programming finds the cheapest choice. A read that stands out of
order is dropped, and then costs next to nothing when a way passes its node.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from trajlake.topology.repair.costs import (
    ACROSS,
    DROP,
    MOMENTS_S,
    NO_WAY,
    direct,
    drop_costs,
    join,
    node_of,
    read_across,
)
from trajlake.topology.repair.ways import Ways

_LOOK_BACK = 4


class Decoded(NamedTuple):
    """Paths of trips, end to end. `links` is -1 at a trip's start and after a gap."""

    offsets: np.ndarray
    nodes: np.ndarray
    links: np.ndarray
    inferred: np.ndarray
    confidence: np.ndarray
    # The least certain filled stretch, as places in the trip's path, and its next best way or -1.
    doubt: np.ndarray


@njit(cache=True)
def decode(offsets: np.ndarray, nodes: np.ndarray, seconds: np.ndarray, ways: Ways) -> Decoded:
    trips = len(offsets) - 1
    ends, confidence, doubt = np.zeros(trips + 1, np.int64), np.ones(trips), np.full((trips, 3), -1)
    path, links, inferred = [0][:0], [0][:0], [False][:0]
    spare_reads = np.zeros(len(ways.twin), np.int64)
    for trip in range(trips):
        read, time = (
            nodes[offsets[trip] : offsets[trip + 1]],
            seconds[offsets[trip] : offsets[trip + 1]],
        )
        start = len(path)
        if not _follow(read, time, ways, path, links):
            del path[start:]
            del links[start:]
            _unswap(read, time, ways)
            confidence[trip] = _walk(
                _choose(read, time, ways), read, time, ways, path, links, doubt[trip]
            )
            _mark_inferred(path[start:], read, spare_reads, inferred)
        while len(inferred) < len(path):
            inferred.append(False)
        ends[trip + 1] = len(path)
    return Decoded(ends, np.array(path), np.array(links), np.array(inferred), confidence, doubt)


@njit(cache=True)
def _follow(
    read: np.ndarray, time: np.ndarray, ways: Ways, path: list[int], links: list[int]
) -> bool:
    """Take the reads as they are while they follow links, as most trips do."""
    for at in range(len(read)):
        way = direct(ways, read[at - 1], read[at]) if at else NO_WAY
        if at and (
            way == NO_WAY or read_across(ways, read[at - 1], read[at], time[at] - time[at - 1], way)
        ):
            return False
        path.append(read[at])
        links.append(ways.link[way] if at else -1)
    return True


@njit(cache=True)
def _mark_inferred(
    path: list[int], read: np.ndarray, spare: np.ndarray, inferred: list[bool]
) -> None:
    """A passage is inferred unless the trip has a read of that node to spare, wherever it stood."""
    for node in read:
        spare[node] += 1
    for node in path:
        inferred.append(spare[node] == 0)
        spare[node] = max(spare[node] - 1, 0)
    spare[read] = 0


@njit(cache=True)
def _unswap(read: np.ndarray, time: np.ndarray, ways: Ways) -> None:
    """Put right two reads, moments apart, that a link joins only the other way round."""
    for at in range(1, len(read)):
        a, b = read[at - 1], read[at]
        close = time[at] - time[at - 1] <= MOMENTS_S and ways.twin[a] != b
        if close and direct(ways, a, b) == NO_WAY and direct(ways, b, a) != NO_WAY:
            read[at - 1], read[at] = b, a


@njit(cache=True)
def _choose(read: np.ndarray, time: np.ndarray, ways: Ways) -> list[tuple[int, int]]:
    """Return the kept states, last first, each with the way that leads to it.

    State `2 * i` keeps read `i`, and state `2 * i + 1` takes it for the gantry across the road.
    """
    count = len(read)
    dropped = drop_costs(read, time, ways)
    best, came = np.full(2 * count, np.inf), np.full((2 * count, 2), -1)
    last, least = 0, np.inf
    for state in range(2 * count):
        at, node = state >> 1, node_of(state, read, ways)
        if node < 0:
            continue
        best[state] = dropped[at] + ways.start_cost[node]
        for before in range(max(0, 2 * (at - _LOOK_BACK)), 2 * at):
            so_far = best[before] + dropped[at] - dropped[(before >> 1) + 1]
            if so_far - _LOOK_BACK * DROP < best[state]:
                way, cost, _, _ = join(before, state, read, time, ways, dropped)
                if so_far + cost < best[state]:
                    best[state], came[state, 0], came[state, 1] = so_far + cost, before, way
        best[state] += ACROSS * (state & 1)
        total = best[state] + dropped[count] - dropped[at + 1] + ways.stop_cost[node]
        if total < least:
            last, least = state, total
    chosen = [(last, came[last, 1])]
    while came[last, 0] >= 0:
        last = came[last, 0]
        chosen.append((last, came[last, 1]))
    return chosen


@njit(cache=True)
def _walk(
    chosen: list[tuple[int, int]],
    read: np.ndarray,
    time: np.ndarray,
    ways: Ways,
    path: list[int],
    links: list[int],
    doubt: np.ndarray,
) -> float:
    """Append the chosen path, note its least certain stretch, and return its confidence."""
    start, confidence, lowest = len(path), 1.0, 1.0
    dropped = drop_costs(read, time, ways)
    for step in range(len(chosen) - 1, -1, -1):
        state, way = chosen[step]
        mark = len(path)
        if way == NO_WAY:
            path.append(node_of(state, read, ways))
            links.append(-1)
            confidence *= mark == start
            continue
        append_way(way, ways, path, links)
        _, cost, other, other_cost = join(chosen[step + 1][0], state, read, time, ways, dropped)
        sure = 1 / (1 + np.exp(cost - other_cost))
        confidence *= sure
        if other != NO_WAY and ways.parent[way] >= 0 and sure <= lowest:
            lowest, doubt[0], doubt[1], doubt[2] = sure, mark - start, len(path) - start, other
    return confidence


@njit(cache=True)
def append_way(way: int, ways: Ways, path: list[int], links: list[int]) -> None:
    mark = len(path)
    while way >= 0:
        path.insert(mark, ways.end[way])
        links.insert(mark, ways.link[way])
        way = ways.parent[way]


@njit(cache=True)
def runners_up(decoded: Decoded, ways: Ways) -> tuple[np.ndarray, np.ndarray]:
    """Return each trip's path with its least certain stretch taken the next best way, if any."""
    offsets, nodes, links = np.zeros(len(decoded.offsets), np.int64), [0][:0], [0][:0]
    for trip in range(len(decoded.confidence)):
        first, stop, way = decoded.doubt[trip]
        if way != NO_WAY:
            path = decoded.nodes[decoded.offsets[trip] : decoded.offsets[trip + 1]]
            nodes.extend(path[:first])
            append_way(way, ways, nodes, links)
            nodes.extend(path[stop:])
            links.clear()
        offsets[trip + 1] = len(nodes)
    return offsets, np.array(nodes)
