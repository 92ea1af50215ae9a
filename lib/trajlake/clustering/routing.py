"""Send trips down a tree to their leaves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trajlake.clustering.tree import Node
from trajlake.roads.jit import inner, kernel


class Routes(NamedTuple):
    """A tree's splits as arrays: nodes own runs of terms, and terms own runs of features."""

    left: np.ndarray
    first_term: np.ndarray
    at_least: np.ndarray
    first_feature: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Routes":
        terms = [term for node in nodes for term in node.split]
        arrays = (
            [node.left for node in nodes],
            np.cumsum([0, *(len(node.split) for node in nodes)]),
            [term.at_least for term in terms],
            np.cumsum([0, *(len(term.features) for term in terms)]),
            [feature for term in terms for feature in term.features],
        )
        # Unsigned indices spare the kernel a check for negative ones at every look-up.
        return cls(*(np.array(array, np.uint32) for array in arrays))


def find_leaves(routes: Routes, counts: sparse.csr_array) -> np.ndarray:
    """Return each trip's leaf. A row may list a feature more than once."""
    parts = (counts.indptr, counts.indices, counts.data)
    starts, features, times = (part.astype(np.int32, copy=False) for part in parts)
    return _route(routes, starts, features, times, counts.shape[1])


@kernel
def _route(
    routes: Routes, starts: np.ndarray, features: np.ndarray, counts: np.ndarray, width: int
) -> np.ndarray:
    """Spread each trip's counts over a dense row, so that a test is a few look-ups."""
    leaves = np.empty(len(starts) - 1, np.int32)
    row = np.zeros(width, np.int32)
    for trip in range(len(leaves)):
        for entry in range(starts[trip], starts[trip + 1]):
            row[features[entry]] += counts[entry]
        leaves[trip] = _descend(routes, row)
        for entry in range(starts[trip], starts[trip + 1]):
            row[features[entry]] = 0
    return leaves


@inner
def _descend(routes: Routes, row: np.ndarray) -> np.uint32:
    node = np.uint32(0)
    while routes.left[node]:
        node = np.uint32(routes.left[node] + _passes(routes, node, row))
    return node


@inner
def _passes(routes: Routes, node: np.uint32, row: np.ndarray) -> bool:
    for term in range(routes.first_term[node], routes.first_term[node + 1]):
        total = 0
        for entry in range(routes.first_feature[term], routes.first_feature[term + 1]):
            total += row[routes.features[entry]]
        if total < routes.at_least[term]:
            return False
    return True
