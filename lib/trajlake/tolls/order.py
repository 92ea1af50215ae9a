"""The order in which a trip's reads were driven, which is not always the order of their times."""

import numpy as np
import pyarrow as pa
from numba import njit

from trajlake.core import arrays
from trajlake.core.paths import Paths
from trajlake.core.times import SECOND, micros
from trajlake.tolls.sites import ENTRY, EXIT, SiteIndex

# A booth read this close to its end of the trip belongs there, whatever its clock says.
_BOOTH_SLACK = 1800 * SECOND
_FAR = 1 << 60


def paths_of(trips: pa.Table) -> Paths:
    """Return fused trips' reads in their plain order."""
    offsets, numbers = arrays.flat(trips["sites"])
    return Paths(
        offsets, numbers.to_numpy().astype(np.int32), micros(arrays.flat(trips["times"])[1])
    )


def as_driven(paths: Paths, index: SiteIndex, clocks_s: np.ndarray) -> Paths:
    """Correct each site's clock, put the booths at the ends, and drop immediate repeats."""
    ticks = paths.ticks - (clocks_s.astype(np.int64) * SECOND)[paths.nodes]
    order = np.arange(len(ticks))
    keys = _sort_keys(paths.offsets, paths.nodes, ticks, index.stages)
    arrays.sort_slices(order, paths.offsets, keys, order.copy())
    nodes = paths.nodes[order]
    first = np.ones(len(nodes), bool)
    first[1:] = nodes[1:] != nodes[:-1]
    first[paths.offsets[:-1]] = True
    return Paths(arrays.offsets_of(first)[paths.offsets], nodes[first], ticks[order[first]])


@njit(cache=True)
def _sort_keys(
    offsets: np.ndarray, nodes: np.ndarray, ticks: np.ndarray, stages: np.ndarray
) -> np.ndarray:
    keys = ticks.copy()
    for trip in range(len(offsets) - 1):
        start, stop = offsets[trip], offsets[trip + 1]
        if _is_one_journey(nodes[start:stop], stages):
            for read in range(start, stop):
                stage = stages[nodes[read]]
                if stage == ENTRY and ticks[read] - ticks[start] < _BOOTH_SLACK:
                    keys[read] -= _FAR
                elif stage == EXIT and ticks[stop - 1] - ticks[read] < _BOOTH_SLACK:
                    keys[read] += _FAR
    return keys


@njit(cache=True)
def _is_one_journey(nodes: np.ndarray, stages: np.ndarray) -> bool:
    entry = leave = -1
    for node in nodes:
        if stages[node] == ENTRY:
            if entry >= 0 and entry != node:
                return False
            entry = node
        elif stages[node] == EXIT:
            if leave >= 0 and leave != node:
                return False
            leave = node
    return True
