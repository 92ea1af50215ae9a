"""The `gain` criterion: group the trips freely, then grow a tree that tells the groups apart."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trajlake.clustering.aspects import Aspect, first_features
from trajlake.clustering.groups import find_groups
from trajlake.clustering.set_splits import Columns, best_set
from trajlake.clustering.settings import ClusterSettings
from trajlake.clustering.tree import Node, Split, split_node

_VISITS = (1, 2, 3, 5, 8)
# Larger groups show enough of their variety that a set which covers them needs no margin.
_SMALL_GROUP = 100


class _Found(NamedTuple):
    gain: float
    split: Split
    passing: np.ndarray


def grow_gain(
    counts: sparse.csr_array, aspects: Sequence[Aspect], settings: ClusterSettings
) -> list[Node]:
    """Split the leaf with most to gain until there are enough. Trips come in random order."""
    nodes = [Node(None, 0, counts.shape[0])]
    if settings.clusters == 1 or not settings.may_split(nodes[0].trips, 0):
        return nodes
    groups = find_groups(counts, aspects, settings)
    waiting: list[tuple[float, int, _Found, np.ndarray]] = []

    def consider(index: int, trips: np.ndarray) -> None:
        mixed = groups[trips[0]] != groups[trips[-1]]
        if mixed and settings.may_split(len(trips), nodes[index].depth):
            found = _best_split(counts[trips].tocsc(), groups[trips], aspects, settings)
            if found:
                heapq.heappush(waiting, (-found.gain, index, found, trips))

    consider(0, np.argsort(groups, kind="stable"))
    while waiting and len(nodes) < 2 * (settings.clusters or groups.max() + 1) - 1:
        _, index, found, trips = heapq.heappop(waiting)
        left = split_node(nodes, index, found.split, int(found.passing.sum()))
        consider(left, trips[~found.passing])
        consider(left + 1, trips[found.passing])
    return nodes


def most_values(aspect: Aspect, settings: ClusterSettings) -> int:
    """A set stays short, except that a run of hours or bands reads as one range."""
    return max(settings.set_values, len(aspect.order) // 2 if settings.set_values > 1 else 1)


def _best_split(
    counts: sparse.csc_array,
    groups: np.ndarray,
    aspects: Sequence[Aspect],
    settings: ClusterSettings,
) -> _Found | None:
    arrays = (counts.indptr, counts.indices, counts.data, groups, np.bincount(groups))
    node = Columns(*(array.astype(np.int32, copy=False) for array in arrays))
    starts = first_features(aspects)
    options = [
        (*best_set(node, first, stop, visits, most_values(aspect, settings)), visits, first, stop)
        for aspect, first, stop in zip(aspects, starts, starts[1:], strict=False)
        if first < stop and settings.weights.get(aspect.name) != 0
        for visits in _VISITS
        if visits <= counts.data[counts.indptr[first] : counts.indptr[stop]].max(initial=0)
    ]
    options = [option for option in options if option[0] > 0]
    if not options:
        return None
    _, gain, features, visits, first, stop = max(options, key=lambda option: option[0])
    chosen = _widened(counts[:, first:stop], groups, list(features - first), visits, settings)
    split = Split(tuple(sorted(int(first + value) for value in chosen)), visits)
    return _Found(gain, split, counts[:, list(split.features)].sum(axis=1) >= visits)


def _widened(
    counts: sparse.csc_array,
    groups: np.ndarray,
    chosen: list[int],
    at_least: int,
    settings: ClusterSettings,
) -> list[int]:
    """Add values that only the passing groups have, as a margin for their trips not yet seen.

    Each goes to the trips that pass most narrowly.
    """
    visits = counts[:, chosen].sum(axis=1)
    wanted = (2 * np.bincount(groups, visits >= at_least) > np.bincount(groups))[groups]
    others = ~wanted & (visits < at_least)
    if wanted.sum() > _SMALL_GROUP or not others.any():
        return chosen
    has = (counts > 0).T.astype(np.float64)
    usable = (has @ others == 0) & (has @ wanted > 1)
    while len(chosen) < settings.set_values:
        usable[chosen] = False
        worth = usable * (has @ (wanted * 0.5 ** np.maximum(visits - at_least, 0)))
        if worth.max() < 0.5:
            break
        chosen = [*chosen, int(worth.argmax())]
        visits = counts[:, chosen].sum(axis=1)
    return chosen
