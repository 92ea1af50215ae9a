"""What each reading of a trip costs: dropping a read, and joining two by a way or a gap."""

import numpy as np
from numba import njit

from trajlake.topology.repair.ways import Ways

NO_WAY = -1

# Costs, in nats. A gap costs less than a drop, so that a trip's last read is flagged, not lost.
_GAP = 13.0
DROP, _DROP_BOOTH, _DROP_ECHO, ACROSS = 14.0, 40.0, 5.0, 6.5
_REORDER = 6.0

# Reads this close in time may be one passage read twice, or stand in the wrong order.
MOMENTS_S = 120
# A long break at a service area. Beyond it, two reads may belong to two journeys.
_REST_S = 4 * 3600


@njit(cache=True, inline="always")
def _between(ways: Ways, a: int, b: int) -> tuple[int, int]:
    low, high = ways.first[a], ways.first[a + 1]
    stop = high
    while low < high:
        middle = (low + high) >> 1
        if ways.end[middle] < b:
            low = middle + 1
        else:
            high = middle
    while high < stop and ways.end[high] == b:
        high += 1
    return low, high


@njit(cache=True, inline="always")
def direct(ways: Ways, a: int, b: int) -> int:
    low, high = _between(ways, a, b)
    found = NO_WAY
    for way in range(low, high):
        if ways.parent[way] < 0:
            found = way
    return found


@njit(cache=True, inline="always")
def read_across(ways: Ways, a: int, b: int, seconds: float, way: int) -> bool:
    return ways.twin[a] == b and seconds < 0.4 * ways.seconds[way]


@njit(cache=True, inline="always")
def node_of(state: int, read: np.ndarray, ways: Ways) -> int:
    return ways.twin[read[state >> 1]] if state & 1 else read[state >> 1]


@njit(cache=True)
def drop_costs(read: np.ndarray, time: np.ndarray, ways: Ways) -> np.ndarray:
    """Return the running total of what dropping each read costs."""
    totals = np.zeros(len(read) + 1)
    for at, node in enumerate(read):
        cost = _DROP_BOOTH if ways.is_booth[node] else DROP
        for other in range(max(0, at - 2), min(len(read), at + 3)):
            echo = read[other] == node or read[other] == ways.twin[node]
            if echo and other != at and abs(time[other] - time[at]) <= MOMENTS_S:
                cost = _DROP_ECHO
        totals[at + 1] = totals[at] + cost
    return totals


@njit(cache=True)
def join(
    before: int, state: int, read: np.ndarray, time: np.ndarray, ways: Ways, dropped: np.ndarray
) -> tuple[int, float, int, float]:
    """Return the best way between two states and its cost, then the same for the runner-up."""
    first, last = before >> 1, state >> 1
    a, b = node_of(before, read, ways), node_of(state, read, ways)
    best, least, second, next_least = NO_WAY, np.inf, NO_WAY, np.inf
    low, high = _between(ways, a, b)
    for way in range(low, high):
        cost = ways.cost[way] + _time_cost(first, last, way, read, time, ways)
        cost -= _refund(first, last, way, read, ways, dropped)
        if cost < least:
            best, least, second, next_least = way, cost, best, least
        elif cost < next_least:
            second, next_least = way, cost
    if best == NO_WAY:
        # One id can hold two journeys, with nothing missing between them.
        least = min(_GAP, ways.stop_cost[a] + ways.start_cost[b] + _GAP / 2)
    return best, min(least, 2 * _GAP), second, next_least


@njit(cache=True)
def _time_cost(
    first: int, last: int, way: int, read: np.ndarray, time: np.ndarray, ways: Ways
) -> float:
    """Return infinity where filling would claim a drive that the clock rules out."""
    taken, usual = time[last] - time[first], ways.seconds[way]
    if ways.parent[way] < 0:
        return np.inf if read_across(ways, read[first], read[last], taken, way) else 0.0
    if np.isnan(usual):
        return 0.0 if taken <= _REST_S else np.inf
    if taken > 4 * usual + _REST_S:
        return np.inf
    # A back-filled read has its neighbour's time, so the stretch may borrow from the next one.
    lent = _lent(first, first - 1, read, time, ways) + _lent(last, last + 1, read, time, ways)
    if taken + lent < 0.4 * usual - 30:
        return np.inf
    ratio = np.log((taken + 60) / (usual + 60))
    return min((ratio / 0.3) ** 2 / 2, 3.0 if ratio > 0 or lent > 0 else 8.0)


@njit(cache=True)
def _lent(at: int, neighbour: int, read: np.ndarray, time: np.ndarray, ways: Ways) -> float:
    """Return the seconds by which the stretch between two reads ran over its usual time."""
    if neighbour < 0 or neighbour >= len(read):
        return 0.0
    first, last = min(at, neighbour), max(at, neighbour)
    low, high = _between(ways, read[first], read[last])
    spare = time[last] - time[first] - ways.seconds[low] if high > low else 0.0
    return spare if spare > 0 else 0.0


@njit(cache=True)
def _refund(
    first: int, last: int, way: int, read: np.ndarray, ways: Ways, dropped: np.ndarray
) -> float:
    """Return what is saved where the way passes a node whose read stands close by, out of order."""
    saved, part = 0.0, ways.parent[way]
    while part >= 0:
        for at in range(max(0, first - 2), min(len(read), last + 3)):
            if (
                read[at] == ways.end[part]
                and (at < first or at > last)
                and not ways.is_booth[read[at]]
            ):
                saved += max(0.0, min(dropped[at + 1] - dropped[at], DROP) - _REORDER)
                break
        part = ways.parent[part]
    return saved
