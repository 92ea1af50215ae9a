"""Short paths that could explain a pair as a step over unread nodes."""

from collections import defaultdict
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


def over_dark_nodes(window: Window, links: pd.Index, pairs: pd.Index) -> Detours:
    """Return paths of any length whose middle nodes read nothing in their pair's busiest hour."""
    onward = defaultdict(list)
    for a, b in zip(*window.ends(links), strict=True):
        onward[a].append(b)
    busiest = window.hourly_steps(pairs).argmax(axis=1) if len(pairs) else ()
    found = {}
    for key, a, b, hour in zip(pairs, *window.ends(pairs), busiest, strict=True):
        paths, seen = [[a]], {a}
        for path in paths:
            if len(path) > 1 and b in onward[path[-1]]:
                found[key] = [*path, b]
                break
            dark = [
                n for n in onward[path[-1]] if n not in seen and not window.hourly_reads[n, hour]
            ]
            seen.update(dark)
            paths += [[*path, node] for node in dark]
    width = max([MAX_LINKS + 1, *map(len, found.values())])
    nodes = np.array([path + [-1] * (width - len(path)) for path in found.values()], np.int64)
    return Detours(np.array(list(found), np.int64), nodes.reshape(-1, width), np.ones(len(found)))


def joined(short: Detours, long: Detours) -> Detours:
    extra = long.nodes.shape[1] - short.nodes.shape[1]
    padded = short._replace(nodes=np.pad(short.nodes, ((0, 0), (0, extra)), constant_values=-1))
    return Detours(*map(np.concatenate, zip(padded, long, strict=True)))


def likeliest(detours: Detours) -> Detours:
    """Keep each pair's most believed path; of equals, the one with the fewest links."""
    order = np.lexsort((-detours.belief * 0.8**detours.links, detours.keys))
    return detours.take(order[np.unique(detours.keys[order], return_index=True)[1]])


def shortest(detours: Detours) -> Detours:
    """Keep all of each pair's paths that have the fewest links."""
    links = pd.Series(detours.links)
    return detours.take((links == links.groupby(detours.keys).transform("min")).to_numpy())
