"""Search for the set of one aspect's values that best parts a node's groups.

A split's merit is its Gini gain, discounted by its strays: trips that it sends away from the
majority of their group. No later split can reunite those, so clean splits go first, and the hard
ones wait until few rivals are left.
"""

from typing import NamedTuple

import numpy as np

from trajlake.roads.jit import inner, kernel

_STRAY_PENALTY = 8.0
# Strays expected among unseen trips for each value tested. Repeat visits are rarely by chance.
STRAYS_PER_VALUE = 0.3
_SEEDS = 2


class Columns(NamedTuple):
    """A node's counts by feature (CSC), its trips sorted by group."""

    starts: np.ndarray
    trips: np.ndarray
    counts: np.ndarray
    groups: np.ndarray
    group_sizes: np.ndarray


class Tally(NamedTuple):
    """Sums over groups, with `r` a group's trips that pass the test and `n` its size."""

    r: float
    r_squared: float
    r_times_n: float
    n_squared: float
    strays: float


@kernel
def best_set(
    node: Columns, first: int, stop: int, at_least: int, most_values: int
) -> tuple[float, float, np.ndarray]:
    """Return the merit, Gini gain and features of the best set among features `first:stop`."""
    needed = np.full(len(node.groups), at_least, np.int32)
    passed = np.zeros(len(node.group_sizes), np.int64)
    alone = _merits(node, first, stop, needed, passed, STRAYS_PER_VALUE / at_least**2)
    best = (0.0, 0.0, np.empty(0, np.int64))
    for _ in range(_SEEDS):
        seed = int(alone.argmax())
        if alone[seed] <= 0:
            break
        found = _grow_set(node, first, stop, first + seed, at_least, most_values)
        if found[0] > best[0]:
            best = found
        alone[seed] = 0
    return best


@kernel
def _grow_set(
    node: Columns, first: int, stop: int, seed: int, at_least: int, most_values: int
) -> tuple[float, float, np.ndarray]:
    """Start from one value, and add the most helpful other for as long as one helps."""
    needed = np.full(len(node.groups), at_least, np.int32)
    passed = np.zeros(len(node.group_sizes), np.int64)
    chosen = np.full(most_values, seed, np.int64)
    risk, size = STRAYS_PER_VALUE / at_least**2, 0
    while True:
        _include(node, chosen[size], needed, passed)
        size += 1
        tally = _tally(node, passed)
        merit = _merit(tally, len(needed), risk * size)
        if size == most_values:
            break
        merits = _merits(node, first, stop, needed, passed, risk * (size + 1))
        for feature in chosen[:size]:
            merits[feature - first] = 0
        if merits.max() <= merit:
            break
        chosen[size] = first + merits.argmax()
    return merit, _gain(tally, len(needed)), chosen[:size]


@inner
def _include(node: Columns, feature: int, needed: np.ndarray, passed: np.ndarray) -> None:
    for entry in range(node.starts[feature], node.starts[feature + 1]):
        trip = node.trips[entry]
        passed[node.groups[trip]] += 0 < needed[trip] <= node.counts[entry]
        needed[trip] -= node.counts[entry]


@kernel
def _merits(
    node: Columns, first: int, stop: int, needed: np.ndarray, passed: np.ndarray, risk: float
) -> np.ndarray:
    """Return the set's merit with each feature added, at the cost of one scan of its column."""
    base = _tally(node, passed)
    merits = np.zeros(stop - first)
    for feature in range(first, stop):
        tally, entry, end = base, node.starts[feature], node.starts[feature + 1]
        while entry < end:
            group, joining = node.groups[node.trips[entry]], 0
            while entry < end and node.groups[node.trips[entry]] == group:
                joining += 0 < needed[node.trips[entry]] <= node.counts[entry]
                entry += 1
            tally = _moved(tally, passed[group], joining, node.group_sizes[group])
        if tally.r > base.r:
            merits[feature - first] = _merit(tally, len(needed), risk)
    return merits


@inner
def _tally(node: Columns, passed: np.ndarray) -> Tally:
    n_squared = 0.0
    for size in node.group_sizes:
        n_squared += size * size
    tally = Tally(0.0, 0.0, 0.0, n_squared, 0.0)
    for group in range(len(passed)):
        tally = _moved(tally, 0, passed[group], node.group_sizes[group])
    return tally


@inner
def _moved(tally: Tally, before: int, joining: int, size: int) -> Tally:
    """Return the tally after more trips of one group pass."""
    after = before + joining
    return Tally(
        tally.r + joining,
        tally.r_squared + after * after - before * before,
        tally.r_times_n + joining * size,
        tally.n_squared,
        tally.strays + min(after, size - after) - min(before, size - before),
    )


@inner
def _gain(tally: Tally, trips: int) -> float:
    """The fall in Gini impurity, times the node's trips."""
    if tally.r == 0 or tally.r == trips:
        return 0.0
    failing_squared = tally.n_squared - 2 * tally.r_times_n + tally.r_squared
    return tally.r_squared / tally.r + failing_squared / (trips - tally.r) - tally.n_squared / trips


@inner
def _merit(tally: Tally, trips: int, risk: float) -> float:
    gain = _gain(tally, trips)
    return gain * gain / (gain + _STRAY_PENALTY * (tally.strays + risk)) if gain > 1e-9 else 0.0
