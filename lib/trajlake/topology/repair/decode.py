"""The most probable path behind a trip's reads.

Each read is kept, kept as the gantry across the road, or dropped, and kept reads are joined by one
of their likeliest ways. Dynamic programming finds the cheapest choice. A read that stands out of
order is dropped, and then costs next to nothing when a way passes its node.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from trajlake.topology.repair.ways import Ways

# Costs, in nats.
_GAP = 16.0
_DROP, _DROP_BOOTH, _DROP_AT_ONCE, _ACROSS = 14.0, 40.0, 5.0, 6.5
_REORDER = 2.0
_AT_ONCE_S, _SWAP_S = 10, 120
_LOOK_BACK = 4
_NO_WAY = -1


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
            for at in range(start, len(path)):
                inferred.append(not _is_read(path[at], read[: 1 << 10]))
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
        way = _direct(ways, read[at - 1], read[at]) if at else _NO_WAY
        if at and (
            way == _NO_WAY
            or _read_across(ways, read[at - 1], read[at], time[at] - time[at - 1], way)
        ):
            return False
        path.append(read[at])
        links.append(ways.link[way] if at else -1)
    return True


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
def _direct(ways: Ways, a: int, b: int) -> int:
    low, high = _between(ways, a, b)
    found = _NO_WAY
    for way in range(low, high):
        if ways.parent[way] < 0:
            found = way
    return found


@njit(cache=True, inline="always")
def _read_across(ways: Ways, a: int, b: int, seconds: float, way: int) -> bool:
    return ways.twin[a] == b and seconds < 0.4 * ways.seconds[way]


@njit(cache=True, inline="always")
def _is_read(node: int, reads: np.ndarray) -> bool:
    found = False
    for read in reads:
        found |= read == node
    return found


@njit(cache=True)
def _unswap(read: np.ndarray, time: np.ndarray, ways: Ways) -> None:
    """Put right two reads, moments apart, that a link joins only the other way round."""
    for at in range(1, len(read)):
        a, b = read[at - 1], read[at]
        close = time[at] - time[at - 1] <= _SWAP_S and ways.twin[a] != b
        if close and _direct(ways, a, b) == _NO_WAY and _direct(ways, b, a) != _NO_WAY:
            read[at - 1], read[at] = b, a


@njit(cache=True)
def _choose(read: np.ndarray, time: np.ndarray, ways: Ways) -> list[tuple[int, int]]:
    """Return the kept states, last first, each with the way that leads to it.

    State `2 * i` keeps read `i`, and state `2 * i + 1` takes it for the gantry across the road.
    """
    count = len(read)
    dropped = _drop_costs(read, time, ways)
    best, came = np.full(2 * count, np.inf), np.full((2 * count, 2), -1)
    last, least = 0, np.inf
    for state in range(2 * count):
        at, node = state >> 1, _node(state, read, ways)
        if node < 0:
            continue
        best[state] = dropped[at] + ways.start_cost[node]
        for before in range(max(0, 2 * (at - _LOOK_BACK)), 2 * at):
            so_far = best[before] + dropped[at] - dropped[(before >> 1) + 1]
            if so_far - _LOOK_BACK * _DROP < best[state]:
                way, cost, _, _ = _join(before, state, read, time, ways, dropped)
                if so_far + cost < best[state]:
                    best[state], came[state, 0], came[state, 1] = so_far + cost, before, way
        best[state] += _ACROSS * (state & 1)
        total = best[state] + dropped[count] - dropped[at + 1] + ways.stop_cost[node]
        if total < least:
            last, least = state, total
    chosen = [(last, came[last, 1])]
    while came[last, 0] >= 0:
        last = came[last, 0]
        chosen.append((last, came[last, 1]))
    return chosen


@njit(cache=True, inline="always")
def _node(state: int, read: np.ndarray, ways: Ways) -> int:
    return ways.twin[read[state >> 1]] if state & 1 else read[state >> 1]


@njit(cache=True)
def _drop_costs(read: np.ndarray, time: np.ndarray, ways: Ways) -> np.ndarray:
    """Return the running total of what dropping each read costs."""
    totals = np.zeros(len(read) + 1)
    for at, node in enumerate(read):
        cost = _DROP_BOOTH if ways.is_booth[node] else _DROP
        for other in range(max(0, at - 2), min(len(read), at + 3)):
            apart = abs(time[other] - time[at])
            echo = other != at and (
                (read[other] == ways.twin[node] and apart <= _SWAP_S)
                or (read[other] == node and apart <= _SWAP_S)
            )
            if echo or (
                abs(other - at) == 1
                and apart <= _AT_ONCE_S
                and not ways.is_booth[node]
                and ways.twin[node] < 0
            ):
                cost = _DROP_AT_ONCE if echo else min(cost, _DROP - _REORDER)
        totals[at + 1] = totals[at] + cost
    return totals


@njit(cache=True)
def _join(
    before: int, state: int, read: np.ndarray, time: np.ndarray, ways: Ways, dropped: np.ndarray
) -> tuple[int, float, int, float]:
    """Return the best way between two states and its cost, then the same for the runner-up."""
    first, last = before >> 1, state >> 1
    a, b = _node(before, read, ways), _node(state, read, ways)
    best, least, second, next_least = _NO_WAY, np.inf, _NO_WAY, np.inf
    low, high = _between(ways, a, b)
    for way in range(low, high):
        cost = ways.cost[way] + _time_cost(first, last, way, read, time, ways)
        cost -= _refund(first, last, way, read, ways, dropped)
        if cost < least:
            best, least, second, next_least = way, cost, best, least
        elif cost < next_least:
            second, next_least = way, cost
    if best == _NO_WAY:
        # One id can hold two journeys, with nothing missing between them.
        least = min(_GAP, ways.stop_cost[a] + ways.start_cost[b] + _GAP / 2)
    return best, min(least, _GAP + 10), second, next_least


@njit(cache=True)
def _time_cost(
    first: int, last: int, way: int, read: np.ndarray, time: np.ndarray, ways: Ways
) -> float:
    """Return infinity where filling would claim a drive that the clock rules out."""
    taken, usual = time[last] - time[first], ways.seconds[way]
    if ways.parent[way] < 0:
        return np.inf if _read_across(ways, read[first], read[last], taken, way) else 0.0
    if np.isnan(usual):
        return 0.0 if taken <= 7200 else np.inf
    if taken > 4 * usual + 7200:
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
                saved += max(0.0, min(dropped[at + 1] - dropped[at], _DROP) - 3 * _REORDER)
                break
        part = ways.parent[part]
    return saved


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
    dropped = _drop_costs(read, time, ways)
    for step in range(len(chosen) - 1, -1, -1):
        state, way = chosen[step]
        mark = len(path)
        if way == _NO_WAY:
            path.append(_node(state, read, ways))
            links.append(-1)
            confidence *= mark == start
            continue
        append_way(way, ways, path, links)
        _, cost, other, other_cost = _join(chosen[step + 1][0], state, read, time, ways, dropped)
        sure = 1 / (1 + np.exp(cost - other_cost))
        confidence *= sure
        if other != _NO_WAY and ways.parent[way] >= 0 and sure <= lowest:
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
        if way != _NO_WAY:
            path = decoded.nodes[decoded.offsets[trip] : decoded.offsets[trip + 1]]
            nodes.extend(path[:first])
            append_way(way, ways, nodes, links)
            nodes.extend(path[stop:])
            links.clear()
        offsets[trip + 1] = len(nodes)
    return offsets, np.array(nodes)
