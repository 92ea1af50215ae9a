"""The road network as the toll topology drives it: with no U-turns, and stopping at nodes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trajlake.roads.graph import BANNED
from trajlake.roads.network import Network


def describe_edges(network: Network) -> pd.DataFrame:
    """Return each edge's `source, target` as numbers, and whether it is `two_way` and `usable`.

    A usable edge is an expressway or touches one, as the road through a toll plaza does.
    """
    names = np.concatenate([network.edges[end].to_numpy(False) for end in ("source", "target")])
    source, target = pd.factorize(names)[0].reshape(2, -1)
    on_expressway = np.zeros(len(names), bool)
    on_expressway[source[network.expressway]] = on_expressway[target[network.expressway]] = True
    return pd.DataFrame(
        {
            "source": source,
            "target": target,
            "length_m": network.length_m,
            "expressway": network.expressway,
            "usable": on_expressway[source] | on_expressway[target],
            "two_way": pd.Index(target * len(names) + source).isin(source * len(names) + target),
        }
    )


def without_u_turns(network: Network, edges: pd.DataFrame) -> Network:
    """Ban the U-turns that a map allows wherever two carriageways share a vertex."""
    arcs, turns = network.graph.arcs, network.graph.turns.copy()
    before = np.repeat(arcs["edge"], arcs["end_turn"] - arcs["first_turn"])
    after = arcs["edge"][turns["arc"]]
    source, target = edges.source.to_numpy(), edges.target.to_numpy()
    back = (target[after] == source[before]) & (source[before] != target[before])
    turns["kind"][back & (before >= 0) & (after >= 0)] = BANNED
    return _rewired(network, arcs, turns)


def stopping_at(network: Network, stops: np.ndarray) -> Network:
    """Let routes start or end on the edges `stops`, but not drive through them.

    Every turn onto such an edge is led to a copy of it that has no turns of its own.
    """
    arcs, turns = network.graph.arcs, network.graph.turns.copy()
    stopped = np.flatnonzero(np.isin(arcs["edge"], stops))
    dead_ends = arcs[stopped]
    dead_ends["end_turn"] = dead_ends["first_turn"]
    leads_to = np.arange(len(arcs))
    leads_to[stopped] = len(arcs) + np.arange(len(stopped))
    turns["arc"] = leads_to[turns["arc"]]
    return _rewired(network, np.concatenate([arcs, dead_ends], dtype=arcs.dtype), turns)


def _rewired(network: Network, arcs: np.ndarray, turns: np.ndarray) -> Network:
    # Numba compiles a kernel anew for arrays that are writeable.
    arcs.flags.writeable = turns.flags.writeable = False
    return replace(network, graph=network.graph._replace(arcs=arcs, turns=turns))
