"""Short paths that could explain a pair as a step over unread nodes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trajlake.core import arrays
from trajlake.topology.window import OUTSIDE, Window

MAX_LINKS = 4
_LEAST_BELIEF = 0.02


class Detours(NamedTuple):
    """Paths of two or more links. `nodes` is padded with -1; `keys` is the pair of its two ends."""

    keys: np.ndarray
    nodes: np.ndarray
    belief: np.ndarray

    @property
    def links(self) -> np.ndarray:
        return (self.nodes >= 0).sum(axis=1) - 1

    @property
    def middles(self) -> np.ndarray:
        return np.where(self.nodes[:, 2:] >= 0, self.nodes[:, 1:-1], -1)

    def over(self, nodes: np.ndarray) -> np.ndarray:
        """Return the pairs with a path through any of the marked nodes."""
        return self.keys[np.append(nodes, False)[self.middles].any(axis=1)]

    def take(self, rows: np.ndarray) -> "Detours":
        return Detours(*(column[rows] for column in self))


def find_detours(window: Window, belief: pd.Series, wanted: pd.Index) -> Detours:
    """Return the paths between the `wanted` pairs, over links with a belief from 0 to 1."""
    usable = belief[belief >= _LEAST_BELIEF].sort_index()
    sources, targets = window.ends(usable.index)
    first_link = np.searchsorted(sources, np.arange(window.size + 1))
    nodes, weight, found = np.column_stack([sources, targets]), usable.to_numpy(float), []
    for length in range(2, MAX_LINKS + 1):
        last = nodes[:, -1]
        offsets = arrays.offsets_of(np.diff(first_link)[last] * (last != OUTSIDE))
        path = arrays.owners(offsets)
        link = first_link[last[path]] + np.arange(len(path)) - offsets[path]
        weight = weight[path] * usable.to_numpy()[link]
        simple = (nodes[path] != targets[link, None]).all(axis=1) & (weight >= _LEAST_BELIEF)
        nodes, weight = np.column_stack([nodes[path], targets[link]])[simple], weight[simple]
        keys = window.key(nodes[:, 0], nodes[:, -1])
        padded = np.pad(nodes, ((0, 0), (0, MAX_LINKS - length)), constant_values=-1)
        found.append(Detours(keys, padded, weight).take(wanted.get_indexer(keys) >= 0))
    return Detours(*map(np.concatenate, zip(*found, strict=True)))


def likeliest(detours: Detours) -> Detours:
    """Keep each pair's most believed path; of equals, the one with the fewest links."""
    order = np.lexsort((-detours.belief * 0.8**detours.links, detours.keys))
    return detours.take(order[np.unique(detours.keys[order], return_index=True)[1]])


def shortest(detours: Detours) -> Detours:
    """Keep all of each pair's paths that have the fewest links."""
    links = pd.Series(detours.links)
    return detours.take((links == links.groupby(detours.keys).transform("min")).to_numpy())
