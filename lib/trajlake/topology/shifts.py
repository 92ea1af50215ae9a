"""The latest complete day against the days before it: what stopped, and what started."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from trajlake.core.schemas.tolls import HOURLY
from trajlake.core.times import HOUR, local_days
from trajlake.topology.window import OUTSIDE, Window

# Seeing none of this many expected steps is chance once in 500 million times.
ENOUGH = 20
# A closed gantry still reads a few vehicles on the other carriageway.
_NODE_NOISE, _LINK_NOISE = 0.04, 0.01


class Daily(NamedTuple):
    """Counts by data day, the last of which is the latest, beside the whole network's."""

    counts: np.ndarray
    volume: np.ndarray
    noise: float

    @property
    def latest(self) -> np.ndarray:
        return self.counts[:, -1]

    @property
    def usual_share(self) -> np.ndarray:
        """The second busiest earlier day's share: one event's rush is not a habit."""
        earlier = np.sort((self.counts / self.volume)[:, :-1], axis=1)
        return (
            earlier[:, -min(2, earlier.shape[1])] if earlier.size else self.latest / self.volume[-1]
        )

    @property
    def expected(self) -> np.ndarray:
        return self.usual_share * self.volume[-1]

    @property
    def stopped(self) -> np.ndarray:
        return (self.expected >= ENOUGH) & (self.latest <= self.noise * self.expected)

    @property
    def started(self) -> np.ndarray:
        """Mark what has traffic now, and had next to none on an earlier day."""
        due = np.outer(self.latest / self.volume[-1], self.volume)
        absent = self.counts <= max(self.noise, 0.15) * due
        return (self.latest >= 5) & ((due * absent).sum(axis=1) >= ENOUGH)


def daily_counts(
    window: Window, keys: pd.Index, days: list[int], timezone: str
) -> tuple[Daily, Daily]:
    """Return each node's reads, and the steps on the pairs `keys`.

    Only a trip's steps on its first day count, so that neither the trips of the night before a
    closure nor those of the night when it ends hide it.
    """
    rows, (hours, codes) = window.counts[HOURLY], window.hours
    same_day = local_days(hours * HOUR, timezone)[codes] == rows.day
    rows = rows[same_day & rows.day.isin(days) & (rows.b != OUTSIDE)]
    column = np.searchsorted(days, rows.day)
    reads = csr_array((rows.n, (rows.b, column)), (window.size, len(days))).toarray()
    volume = np.maximum(reads.sum(axis=0), 1)
    steps = window.matrix(rows, keys, column, len(days)).toarray()
    return Daily(reads, volume, _NODE_NOISE), Daily(steps, volume, _LINK_NOISE)


def near(window: Window, links: pd.Index, nodes: np.ndarray, hops: int) -> np.ndarray:
    """Mark the nodes within `hops` links of the marked ones, in either direction."""
    a, b = window.ends(links)
    reached = nodes.copy()
    for _ in range(hops):
        touching = reached[a] | reached[b]
        reached[a[touching]] = reached[b[touching]] = True
    return reached
