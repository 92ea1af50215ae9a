"""The paper's four criteria (Section 3), grown one level at a time from sums.

`level_sums` reduces any share of the trips to integer sums that add up across shares, and
`choose_splits` needs nothing else. So memory and Spark run the same code and get the same tree.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trajlake.clustering.settings import ClusterSettings
from trajlake.clustering.tree import Node, Term, split_node

# What a sum adds up over its trips. From `_COUNTS` on: the count of each feature, for LRA.
_TRIPS, _SQUARES, _COUNTS = 0, 1, 2
_TIE = 1e-12


class Sums(NamedTuple):
    """The total of `term` over a node's trips that have `feature` exactly `times` times.

    Feature -1 is one that every trip has once, so it carries the node's own totals.
    """

    node: np.ndarray
    feature: np.ndarray
    times: np.ndarray
    term: np.ndarray
    total: np.ndarray


class Share(NamedTuple):
    """Some trips: their counts after a first column of ones, and the terms that each adds up."""

    entries: sparse.csr_array
    terms: sparse.csr_array | np.ndarray


class Choices(NamedTuple):
    """The best split of each node that has one."""

    node: np.ndarray
    feature: np.ndarray
    at_least: np.ndarray
    passing: np.ndarray


class Level(NamedTuple):
    """The nodes to split now, and for each a row of the features used above it."""

    nodes: np.ndarray
    used: np.ndarray


class _Moments(NamedTuple):
    """Trips, and the sum and sum of squares of a feature's count, for each candidate split."""

    trips: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    def variance(self, ddof: int = 0) -> np.ndarray:
        spread = self.trips * self.squares - self.total**2
        return spread / np.maximum(self.trips * (self.trips - ddof), 1)


def grow_levels(
    trips: int, settings: ClusterSettings, choose: Callable[[list[Node], Level], Choices]
) -> list[Node]:
    """Grow a tree, asking `choose` once per level. Larger nodes go first under `clusters`."""
    nodes = [Node(None, 0, trips)]
    used: dict[int, tuple[int, ...]] = {0: ()}
    most = 2 * (settings.clusters or trips) - 1
    while len(nodes) < most:
        ready = [at for at in used if settings.may_split(nodes[at].trips, nodes[at].depth)]
        if not ready:
            break
        level = Level(np.array(ready), np.array([used[at] for at in ready], np.int64))
        found = np.column_stack(choose(nodes, level)).tolist()
        found.sort(key=lambda choice: (-nodes[choice[0]].trips, choice[0]))
        above, used = used, {}
        for at, feature, at_least, passing in found[: (most - len(nodes)) // 2]:
            left = split_node(nodes, at, (Term((feature,), at_least),), passing)
            used[left] = used[left + 1] = (*above[at], feature)
    return nodes


def grow_in_memory(
    counts: sparse.csr_array, settings: ClusterSettings
) -> tuple[list[Node], np.ndarray]:
    """Return the nodes and each trip's leaf. Plain NumPy: a small fit waits for no compiler."""
    at, share = np.zeros(counts.shape[0], np.int64), as_share(counts, settings)

    def step_down(nodes: list[Node]) -> None:
        left = np.array([node.left for node in nodes])
        terms = (node.split[0] if node.split else Term((0,), 0) for node in nodes)
        tests = np.array([(*term.features, term.at_least) for term in terms])
        if len(moving := np.flatnonzero(left[at])):
            feature, at_least = tests[at[moving]].T
            at[moving] = left[at[moving]] + (counts[moving, feature] >= at_least)

    def choose(nodes: list[Node], level: Level) -> Choices:
        step_down(nodes)
        return choose_splits(level_sums(share, at, level), level, settings)

    nodes = grow_levels(counts.shape[0], settings, choose)
    step_down(nodes)
    return nodes, at


def as_share(counts: sparse.csr_array, settings: ClusterSettings) -> Share:
    ones = np.ones((counts.shape[0], 1), np.int32)
    entries = sparse.hstack([sparse.csr_array(ones), counts], format="csr")
    if settings.criterion != "lra":
        return Share(entries, ones)
    own = np.column_stack([ones, counts.astype(np.int64).power(2).sum(axis=1)])
    terms = sparse.hstack([sparse.csr_array(own), counts], format="csr")
    return Share(entries, terms.toarray() if 4 * terms.nnz > np.prod(terms.shape) else terms)


def level_sums(share: Share, at: np.ndarray, level: Level) -> Sums:
    """Sum up the trips that stand, by `at`, in one of the level's nodes."""
    rows = np.flatnonzero(np.isin(at, level.nodes))
    entries = share.entries[rows]
    owner = np.repeat(at[rows], np.diff(entries.indptr))
    (node, feature, times), cell = _group(owner, entries.indices - 1, entries.data)
    members = sparse.csc_array((np.ones_like(cell), cell, entries.indptr), (len(node), len(rows)))
    sums = sparse.coo_array(members @ share.terms[rows])
    term = sums.col.astype(np.int64)
    return Sums(node[sums.row], feature[sums.row], times[sums.row], term, sums.data)


def choose_splits(sums: Sums, level: Level, settings: ClusterSettings) -> Choices:
    """Pick each node's split from the complete sums of that node, each given once."""
    cells = Sums(*(part[sums.term == _TRIPS] for part in sums))
    (node, feature), pair = _group(cells.node, cells.feature)
    whole = _moments(pair, cells.times, cells.total)
    own = np.searchsorted(node, node)  # Feature -1 sorts first in its node.
    whole = whole._replace(trips=whole.trips[own])
    at_least = _thresholds(pair, cells, whole, settings.threshold)
    right = _moments(pair, cells.times, cells.total * (cells.times >= at_least[pair]))
    left = _Moments(*(a - b for a, b in zip(whole, right, strict=True)))
    if settings.criterion == "lra":
        cost = _variance_of_all(sums, at_least, own, left.trips, right.trips)
    else:
        cost = _COSTS[settings.criterion](whole, left, right)
    allowed = (at_least > 0) & (left.trips > 0) & (right.trips > 0) & ~_used(node, feature, level)
    best = _first_best(node, np.where(allowed, cost, np.inf))
    return Choices(node[best], feature[best], at_least[best], right.trips[best].astype(np.int64))


_COSTS: dict[str, Callable[[_Moments, _Moments, _Moments], np.ndarray]] = {
    "bd": lambda whole, left, right: np.abs(left.trips - right.trips),
    "mv": lambda whole, left, right: (left.variance() + right.variance()) / 2,
    "mvr": lambda whole, left, right: (left.variance() + right.variance()) / 2 - whole.variance(1),
}


def _group(*keys: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Return the distinct rows of these columns (each >= -1) in order, and each row's place."""
    shape = tuple(int(key.max(initial=0)) + 2 for key in keys)
    packed = keys[0].astype(np.int64) + 1
    for key, size in zip(keys[1:], shape[1:], strict=True):
        packed = packed * size + (key + 1)
    if np.prod(shape, dtype=float) <= 8 * len(packed):  # A table beats a sort while it is small.
        seen = np.bincount(packed) > 0
        distinct, place = np.flatnonzero(seen), (np.cumsum(seen) - 1)[packed]
    else:
        distinct, place = np.unique(packed, return_inverse=True)
    return tuple(part - 1 for part in np.unravel_index(distinct, shape)), place


def _moments(pair: np.ndarray, times: np.ndarray, trips: np.ndarray) -> _Moments:
    return _Moments(*(np.bincount(pair, trips * times**power) for power in (0, 1, 2)))


def _thresholds(pair: np.ndarray, cells: Sums, whole: _Moments, statistic: str) -> np.ndarray:
    """Counts are whole, so "not below the mean" is "at least the mean, rounded up"."""
    trips = whole.trips.astype(np.int64)
    if statistic == "mean":
        return -(-whole.total.astype(np.int64) // trips)
    order = np.lexsort((cells.times, pair))
    times, passed = cells.times[order], np.cumsum(cells.total[order])
    having = np.bincount(pair, cells.total).astype(np.int64)
    zeros, before = trips - having, np.cumsum(having) - having
    middle = np.stack([(trips - 1) // 2, trips // 2]) - zeros
    found = times[np.searchsorted(passed, before + np.maximum(middle, 0), side="right")]
    return (np.where(middle < 0, 0, found).sum(axis=0) + 1) // 2


def _variance_of_all(
    sums: Sums,
    at_least: np.ndarray,
    own: np.ndarray,
    left_trips: np.ndarray,
    right_trips: np.ndarray,
) -> np.ndarray:
    """LRA: the children's mean variance, summed over all features. The parent's is a constant.

    A side's summed variance is (n * sum of |x|^2 - |sum of x|^2) / n^2, and the left sum of x is
    the node's minus the right one, so only the sparse right sums are ever formed.
    """
    _, pair = _group(sums.node, sums.feature)
    right = sums.times >= at_least[pair]
    (pair, term), entry = _group(pair[right], sums.term[right])
    total = np.bincount(entry, sums.total[right])
    squares = np.bincount(pair, total * (term == _SQUARES), len(own))
    total = total * (term >= _COUNTS)
    width = term.max() + 1
    of_node = total[np.searchsorted(pair * width + term, own[pair] * width + term)]
    norm = np.bincount(pair, total**2, len(own))
    left_norm = norm[own] - 2 * np.bincount(pair, total * of_node, len(own)) + norm
    sides = (left_trips, squares[own] - squares, left_norm), (right_trips, squares, norm)
    return np.mean([(n * sq - length) / np.maximum(n, 1) ** 2 for n, sq, length in sides], axis=0)


def _used(node: np.ndarray, feature: np.ndarray, level: Level) -> np.ndarray:
    return (level.used[np.searchsorted(level.nodes, node)] == feature[:, None]).any(axis=1)


def _first_best(node: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Return the first row with each node's least cost; rounding noise does not break a tie."""
    _, starts, which = np.unique(node, return_index=True, return_inverse=True)
    least = np.minimum.reduceat(cost, starts)[which]
    tied = np.flatnonzero(np.isfinite(cost) & np.isclose(cost, least, rtol=_TIE, atol=0))
    return tied[np.unique(node[tied], return_index=True)[1]]
