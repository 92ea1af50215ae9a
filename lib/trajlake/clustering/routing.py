"""Send trips down a tree to their leaves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trajlake.clustering.tree import Node
from trajlake.roads.jit import inner, kernel


class Routes(NamedTuple):
    """A tree's splits as arrays. Node i tests `features[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray
    features: np.ndarray
    at_least: np.ndarray
    left: np.ndarray

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Routes":
        tested = [node.split.features if node.split else () for node in nodes]
        return cls(
            np.cumsum([0, *map(len, tested)]).astype(np.int32),
            np.array([feature for features in tested for feature in features], np.int32),
            np.array([node.split.at_least if node.split else 0 for node in nodes], np.int32),
            np.array([node.left for node in nodes], np.int32),
        )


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
def _descend(routes: Routes, row: np.ndarray) -> int:
    node = 0
    while routes.left[node]:
        total = 0
        for entry in range(routes.starts[node], routes.starts[node + 1]):
            total += row[routes.features[entry]]
        node = routes.left[node] + (total >= routes.at_least[node])
    return node
