"""The places on the roads where each node might stand.

An option is one or more positions, each an `edge` and an `offset_m` along it. Most are one
position. A node on a vertex takes all the edges that meet there, and a booth that is drawn beside
the roads it serves takes every one of them. `cost` counts in likely links: an option that costs
1 more than another must explain one more link to be chosen.
"""

import numpy as np
import pandas as pd

from trajlake.core.geodesy import distance_m
from trajlake.roads.network import Network

_MOST_EDGES = 24
_WIDEST_ROAD_M = 60
_ON_VERTEX_M = 2
_COST_OF_BOTH_WAYS = 0.7
_COST_OF_LOCAL_ROAD = 0.3
_VERTEX_BONUS = 0.3
_COLUMNS = [
    "node",
    "kind",
    "number",
    "edge",
    "offset_m",
    "distance_m",
    "cost",
    "booth",
    "both_ways",
]


def list_options(
    network: Network, edges: pd.DataFrame, nodes: pd.DataFrame, near: pd.DataFrame
) -> pd.DataFrame:
    """Turn `node, edge, distance_m, fraction` into rows of `option, node, edge, offset_m, cost`."""
    near = near.join(edges, on="edge").join(nodes[["node_type", "lon", "lat"]], on="node")
    near["booth"] = near.node_type.isin(["entry", "exit"])
    near = near[near.booth | near.expressway].sort_values(["node", "distance_m", "edge"])
    if near.empty:
        return near
    nearest_m = near.groupby("node").distance_m.transform("min")
    noise_m = max(2.0, 1.5 * nearest_m.groupby(near.node).first().median())
    near = near.assign(
        offset_m=near.fraction * near.length_m,
        both_ways=False,
        nearest_m=nearest_m,
        reach_m=nearest_m + max(_WIDEST_ROAD_M, 4 * noise_m),
    )
    close = near[near.distance_m <= near.reach_m].groupby("node").head(_MOST_EDGES)
    kinds = _on_edges(close, noise_m), _on_vertices(network, near, noise_m), _beside_roads(close)
    options = pd.concat([kind[_COLUMNS] for kind in kinds if len(kind)], ignore_index=True)
    return options.assign(option=options.groupby(["node", "kind", "number"]).ngroup())


def _cost(near: pd.DataFrame, metres: pd.Series, noise_m: float) -> pd.Series:
    return 0.1 * np.log1p((metres / noise_m) ** 2) + _COST_OF_LOCAL_ROAD * ~near.expressway


def _on_edges(near: pd.DataFrame, noise_m: float) -> pd.DataFrame:
    return near.assign(kind="edge", number=near.edge, cost=_cost(near, near.distance_m, noise_m))


def _on_vertices(network: Network, near: pd.DataFrame, noise_m: float) -> pd.DataFrame:
    """A vertex is the ends of the edges that reach it or, for an entry, of those that leave it."""
    enters = near.node_type.isin(["entry", "border_entry"])
    enters &= near.booth | ~near.source.isin(near.target)
    ends = near.assign(
        kind="vertex",
        number=near.source.where(enters, near.target),
        offset_m=near.length_m.where(~enters, 0),
    )
    places = network.locate(ends.edge, ends.offset_m)
    metres = pd.Series(distance_m(ends.lon, ends.lat, places.lon, places.lat), ends.index)
    # Some maps have a vertex for every node, and only the coordinates' error parts the two.
    by_design = (metres <= ends.reach_m).groupby(ends.node).any().mean() > 0.8
    favoured = by_design | (metres <= ends.nearest_m + _ON_VERTEX_M)
    both_ways = ends.two_way & ~ends.booth
    bias = np.where(both_ways, _COST_OF_BOTH_WAYS, np.where(favoured, -_VERTEX_BONUS, 0.05))
    ends = ends.assign(
        cost=_cost(ends, metres, noise_m) + bias, distance_m=metres, both_ways=both_ways
    )
    return ends[metres <= ends.reach_m * (2 if by_design else 1)]


def _beside_roads(near: pd.DataFrame) -> pd.DataFrame:
    return near[near.booth].assign(kind="beside", number=0, cost=_COST_OF_BOTH_WAYS)
