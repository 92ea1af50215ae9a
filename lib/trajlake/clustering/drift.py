"""How far recent trips have moved from those that a tree was fitted on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trajlake.clustering.tree import ClusterTree


class Drift(NamedTuple):
    trips: int
    # The share of trips that would have to change cluster to restore the fitted shares.
    shift: float
    # The shift that so few trips show on average when nothing has changed.
    chance_shift: float
    # The share of trips with a value that the tree has never seen.
    unseen_share: float
    most_changed: str
    drifted: bool


def measure_drift(tree: ClusterTree, sizes: Mapping[str, int], unseen: int, limit: float) -> Drift:
    """Compare recent trips per cluster with the tree's own. There must be at least one."""
    fitted = {at: node.trips for at, node in zip(tree.cluster_ids, tree.nodes, strict=True) if at}
    trips = sum(sizes.values())
    then = np.array(list(fitted.values())) / tree.nodes[0].trips
    change = np.array([sizes.get(cluster, 0) for cluster in fitted]) / trips - then
    variance = then * (1 - then) * (1 / trips + 1 / tree.nodes[0].trips)
    shift, chance = np.abs(change).sum() / 2, np.sqrt(2 / np.pi * variance).sum() / 2
    drifted = bool(shift - chance > limit or unseen / trips > limit)
    most_changed = list(fitted)[int(np.abs(change).argmax())]
    return Drift(trips, float(shift), float(chance), unseen / trips, most_changed, drifted)
