"""The `gain` criterion: group the trips freely, then grow a tree that tells the groups apart."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trajlake.clustering.aspects import Aspect, first_features
from trajlake.clustering.groups import find_groups
from trajlake.clustering.margins import safest_term
from trajlake.clustering.rules import LARGE_GROUP, Describer, most_values
from trajlake.clustering.set_splits import Columns, best_set
from trajlake.clustering.settings import ClusterSettings
from trajlake.clustering.tree import Node, Split, Term, split_node

_VISITS = (1, 2, 3, 5, 8)
# A split on several aspects at once is harder to read, so it must be clearly better.
_JOINT_MERIT = 0.9
# The share of a group that a margin for fresh trips may cost in the sample.
_MARGIN_PRICE = 0.15


class _Option(NamedTuple):
    merit: float
    gain: float
    split: Split


def grow_gain(
    counts: sparse.csr_array, aspects: Sequence[Aspect], settings: ClusterSettings
) -> list[Node]:
    """Split the leaf with most to gain until there are enough. Trips come in random order."""
    nodes = [Node(None, 0, counts.shape[0])]
    if settings.clusters == 1 or not settings.may_split(nodes[0].trips, 0):
        return nodes
    groups = find_groups(counts, aspects, settings)
    splitter = _Splitter(counts, groups, aspects, settings)
    waiting: list[tuple[float, int, Split, np.ndarray, np.ndarray]] = []

    def consider(index: int, trips: np.ndarray) -> None:
        if settings.may_split(len(trips), nodes[index].depth) and (best := splitter.best(trips)):
            gain, split, passing = best
            heapq.heappush(waiting, (-gain, index, split, trips[~passing], trips[passing]))

    consider(0, np.argsort(groups, kind="stable"))
    while waiting and len(nodes) < 2 * (settings.clusters or groups.max() + 1) - 1:
        _, index, split, failing, passing = heapq.heappop(waiting)
        left = split_node(nodes, index, split, len(passing))
        consider(left, failing)
        consider(left + 1, passing)
    return nodes


def passes(counts: sparse.csc_array, split: Split) -> np.ndarray:
    met = [counts[:, list(term.features)].sum(axis=1) >= term.at_least for term in split]
    return np.all(met, axis=0)


class _Splitter:
    """Tries sets of each aspect's values, and the large groups' own rules as joint splits."""

    def __init__(
        self,
        counts: sparse.csr_array,
        groups: np.ndarray,
        aspects: Sequence[Aspect],
        settings: ClusterSettings,
    ) -> None:
        self.groups, self.settings = groups, settings
        spans = (range(*ends) for ends in pairwise(first_features(aspects).tolist()))
        self.aspects = [
            (aspect, span)
            for aspect, span in zip(aspects, spans, strict=True)
            if span and settings.weights.get(aspect.name) != 0
        ]
        describer = Describer(aspects, settings, counts)
        large = np.flatnonzero(np.bincount(groups) >= LARGE_GROUP)
        rules = (describer.rule(np.flatnonzero(groups == group)).tests for group in large)
        self.joint = [tuple(t.split[0] for t in tests) for tests in rules if len(tests) > 1]
        # Each joint split is one more column, so the same kernel scores it.
        met = [describer.passing(split)[:, None].astype(np.int32) for split in self.joint]
        extra = [sparse.csr_array(np.hstack(met))] if met else []
        self.first_joint, self.counts = counts.shape[1], sparse.hstack([counts, *extra], "csr")

    def best(self, trips: np.ndarray) -> tuple[float, Split, np.ndarray] | None:
        """Return the gain, the split and who passes it, for trips sorted by group."""
        groups = self.groups[trips]
        if groups[0] == groups[-1]:
            return None
        counts = self.counts[trips].tocsc()
        best = max(self._options(counts, groups), key=lambda option: option.merit, default=None)
        if best is None:
            return None
        return best.gain, *self._with_margin(counts, groups, best.split)

    def _options(self, counts: sparse.csc_array, groups: np.ndarray) -> Iterator[_Option]:
        arrays = (counts.indptr, counts.indices, counts.data, groups, np.bincount(groups))
        node = Columns(*(array.astype(np.int32, copy=False) for array in arrays))
        for aspect, span in self.aspects:
            times = counts.data[counts.indptr[span.start] : counts.indptr[span.stop]]
            limit = most_values(aspect, self.settings)
            for visits in _VISITS[: np.searchsorted(_VISITS, times.max(initial=0), "right")]:
                merit, gain, features = best_set(node, span.start, span.stop, visits, limit)
                if merit > 0:
                    yield _Option(merit, gain, (Term(tuple(sorted(features.tolist())), visits),))
        if self.joint:
            merit, gain, columns = best_set(node, self.first_joint, counts.shape[1], 1, 1)
            if merit > 0:
                yield _Option(_JOINT_MERIT * merit, gain, self.joint[columns[0] - self.first_joint])

    def _with_margin(
        self, counts: sparse.csc_array, groups: np.ndarray, split: Split
    ) -> tuple[Split, np.ndarray]:
        """A large group shows enough of its variety that a set which covers it needs no margin."""
        passing = passes(counts, split)
        wanted = (2 * np.bincount(groups, passing) > np.bincount(groups))[groups]
        if not 0 < wanted.sum() < min(2 * LARGE_GROUP, len(groups)):
            return split, passing
        spans = [span for aspect, span in self.aspects if aspect.repeated]
        visited = any(split[0].features[0] in span for span in spans) and len(split) == 1
        term = safest_term(counts, wanted, spans, self.settings.set_values) if visited else None
        safer = passes(counts, (term,)) if term else passing
        price = np.sum(safer != wanted) - np.sum(passing != wanted)
        if term and 0 < safer.sum() < len(safer) and price <= _MARGIN_PRICE * wanted.sum():
            return (term,), safer
        return split, passing
