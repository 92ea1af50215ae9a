"""Merge fine groups into few, treating each group as one distribution of values per aspect.

Distance alone would cut a fleet that drives all night into one group per hour. Here a merge costs
the information that it loses, and a difference in one aspect alone is nearly free: groups stay
apart where several aspects differ together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trajlake.clustering.aspects import Aspect, first_features
from trajlake.roads.jit import inner, kernel

_LONE_DIFFERENCE = 0.1
# A group's distribution is smoothed with this many trips of the whole.
_PRIOR_TRIPS = 5.0
_ROUNDS, _BATCH = 10, 10_000
# With no count asked for, a split must be worth this many nats per trip, and this many in all.
_WORTH_PER_TRIP, _WORTH = 0.05, 30.0


class Evidence(NamedTuple):
    """Each trip's shares of each aspect's values, without the values that one trip alone has."""

    shares: sparse.csr_array
    aspect_of: np.ndarray
    weights: np.ndarray
    # How many values of each aspect a trip has, on average.
    variety: np.ndarray

    @classmethod
    def of(
        cls, counts: sparse.csr_array, aspects: Sequence[Aspect], weights: dict[str, float]
    ) -> "Evidence":
        sizes = np.diff(first_features(aspects))
        aspect_of = np.repeat(np.arange(len(aspects)), sizes)
        roots = counts[:, : len(aspect_of)].sqrt().astype(np.float64).tocoo()
        slot = roots.row.astype(np.int64) * len(aspects) + aspect_of[roots.col]
        roots.data /= np.bincount(slot, roots.data)[slot]
        trips = np.bincount(roots.col, minlength=len(aspect_of))
        variety = np.bincount(aspect_of, trips, len(aspects)) / counts.shape[0]
        given = np.array([weights.get(aspect.name, 1.0) for aspect in aspects])
        return cls(roots.tocsr()[:, trips > 1], aspect_of[trips > 1], given, variety)


def members(groups: np.ndarray) -> sparse.csr_array:
    """Return the matrix that sums the rows of each group."""
    ones = np.ones(len(groups), np.int32)
    return sparse.csr_array((ones, (groups, np.arange(len(groups)))))


def renumbered(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_inverse=True)[1]


def merge_groups(evidence: Evidence, groups: np.ndarray, wanted: int | None) -> np.ndarray:
    """Merge the cheapest pair until `wanted` groups are left, or else while merging is cheap."""
    sums = np.ascontiguousarray((members(groups) @ evidence.shares).T.toarray())
    sizes = np.bincount(groups).astype(np.float64)
    spared = (1 - _LONE_DIFFERENCE) * (evidence.variety < 1.5) * (len(evidence.weights) > 1)

    def costs_of(group: int) -> np.ndarray:
        return _merge_costs(sums, sizes, group, evidence.aspect_of, evidence.weights, spared)

    # A trip with many values of each aspect is stronger evidence than one with one of each.
    strength = np.exp(np.log(np.maximum(evidence.variety, 1)).mean())
    worth = max(_WORTH_PER_TRIP * len(groups) / strength, _WORTH / np.sqrt(strength))
    dearest = np.inf if wanted else worth
    costs, merged = np.array([costs_of(at) for at in range(len(sizes))]), np.arange(len(sizes))
    for _ in range(len(sizes) - (wanted or 2)):
        kept, gone = divmod(int(costs.argmin()), len(sizes))
        if costs[kept, gone] > dearest:
            break
        sums[:, kept] += sums[:, gone]
        sizes[kept], sizes[gone], merged[merged == gone] = sizes[kept] + sizes[gone], 0, kept
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_of(kept)
    return renumbered(merged[groups])


def settle(evidence: Evidence, groups: np.ndarray) -> np.ndarray:
    """Move each trip to the group under which it is likeliest, until few trips move."""
    for _ in range(_ROUNDS):
        moved = _likeliest(evidence, groups)
        emptied = np.bincount(moved, minlength=groups.max() + 1) == 0
        moved = np.where(emptied[groups], groups, moved)  # The number of groups was asked for.
        settled, groups = np.mean(moved != groups) < 1e-3, renumbered(moved)
        if settled:
            break
    return groups


def _likeliest(evidence: Evidence, groups: np.ndarray) -> np.ndarray:
    """A trip is scored against its own group without itself, or its rare values would hold it."""
    shares, entries = evidence.shares, evidence.shares.tocoo()
    weights, sizes = evidence.weights[evidence.aspect_of], np.bincount(groups) + _PRIOR_TRIPS
    sums = (members(groups) @ shares).toarray() + _PRIOR_TRIPS * shares.mean(axis=0)
    own_group = groups[entries.row]
    without = (sums[own_group, entries.col] - entries.data) / (sizes[own_group] - 1)
    own = np.bincount(
        entries.row, entries.data * weights[entries.col] * np.log(without), len(groups)
    )
    logs = np.ascontiguousarray((np.log(sums / sizes[:, None]) * weights).T)
    best = groups.copy()
    for at in range(0, len(groups), _BATCH):
        rows = slice(at, at + _BATCH)
        scores = shares[rows] @ logs
        scores[np.arange(len(scores)), groups[rows]] = own[rows]
        best[rows] = np.where(scores.max(axis=1) > own[rows], scores.argmax(axis=1), groups[rows])
    return best


@kernel
def _merge_costs(
    sums: np.ndarray,
    sizes: np.ndarray,
    group: int,
    aspect_of: np.ndarray,
    weights: np.ndarray,
    spared: np.ndarray,
) -> np.ndarray:
    """Return the nats lost by merging `group` with each other group.

    An aspect loses the entropy of mixing the two groups, less that of mixing each shared value.
    """
    shared = np.zeros((len(weights), len(sizes)))
    for feature in range(len(sums)):
        if sums[feature, group] > 0:
            for other in range(len(sizes)):
                shared[aspect_of[feature], other] += _mixing(
                    sums[feature, group], sums[feature, other]
                )
    costs = np.full(len(sizes), np.inf)
    for other in range(len(sizes)):
        if other != group and sizes[other] > 0:
            total, discount = 0.0, 0.0
            for aspect in range(len(weights)):
                lost = weights[aspect] * (
                    _mixing(sizes[group], sizes[other]) - shared[aspect, other]
                )
                total, discount = total + lost, max(discount, lost * spared[aspect])
            costs[other] = total - discount
    return costs


@inner
def _mixing(a: float, b: float) -> float:
    return a * np.log1p(b / a) + b * np.log1p(a / b) if b > 0 else 0.0
