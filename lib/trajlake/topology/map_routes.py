"""Routes between placed nodes, on a road network."""

import numpy as np
import pandas as pd
import shapely

from trajlake.core.arrays import offsets_of
from trajlake.core.geodesy import distance_m
from trajlake.roads.edges import spans
from trajlake.roads.network import Network
from trajlake.roads.routing import shortest_routes
from trajlake.topology.map_graph import turns_back
from trajlake.topology.map_placing import requests_between

_TOLERANCE_M = 0.5


def best_routes(
    network: Network, weight: np.ndarray, pairs: pd.DataFrame, positions: pd.DataFrame
) -> pd.DataFrame:
    """Return `route_m, start_m, edges` of each pair that has a route within its `limit_m`."""
    r = requests_between(pairs, positions)
    ends = r.edge_a, r.offset_m_a, r.edge_b, r.offset_m_b
    routes = shortest_routes(network, *ends, r.limit_m, weight)
    found = r.assign(route_m=routes.length_m, start_m=r.offset_m_a)[routes.length_m < np.inf]
    best = found.sort_values("route_m", kind="stable").drop_duplicates("pair")
    edges = pd.Series([routes.edges_of(row) for row in best.index], best.index, object)
    return best.assign(edges=edges).set_index("pair")[["route_m", "start_m", "edges"]].sort_index()


def legs_of(routes: pd.DataFrame, edges: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each `pair` and `edge` driven, with how far into the route it starts."""
    counts = routes.edges.map(len).to_numpy(int)
    edge = np.concatenate([np.zeros(0, int), *routes.edges])
    before_m = np.append(0, np.cumsum(edges.length_m.to_numpy()[edge]))
    origin_m = before_m[offsets_of(counts)[:-1]] + routes.start_m.to_numpy()
    return pd.DataFrame(
        {
            "pair": np.repeat(routes.index, counts),
            "edge": edge,
            "starts_m": before_m[:-1] - np.repeat(origin_m, counts),
            "route_m": np.repeat(routes.route_m.to_numpy(), counts),
        }
    )


def driven_past(legs: pd.DataFrame, positions: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """Return the positions that lie between a route's ends, each with its `along_m`."""
    met = legs.merge(positions, on=on)
    met["along_m"] = met.starts_m + met.offset_m
    return met[met.along_m.between(_TOLERANCE_M, met.route_m - _TOLERANCE_M)]


def with_u_turn(legs: pd.DataFrame, edges: pd.DataFrame) -> np.ndarray:
    pair, edge = legs.pair.to_numpy(), legs.edge.to_numpy()
    return np.unique(pair[1:][(pair[1:] == pair[:-1]) & turns_back(edges, edge[:-1], edge[1:])])


def off_the_expressway(legs: pd.DataFrame, edges: pd.DataFrame) -> np.ndarray:
    """Return the pairs that drive a local road. One may lead out of the first booth, or into the last."""
    inner = legs.pair.duplicated() & legs.pair.duplicated(keep="last")
    return legs.pair[inner & ~edges.expressway.to_numpy()[legs.edge]].unique()


def draw(network: Network, routes: pd.DataFrame, legs: pd.DataFrame) -> np.ndarray:
    """Return each route as a Shapely line, from its first node to its last."""
    if routes.empty:
        return np.zeros(0, object)
    used, which = np.unique(legs.edge, return_inverse=True)
    points, offsets_m, starts = _vertices(network, used)
    counts = np.diff(starts)[which] - 1  # an edge's last vertex is the next one's first
    rows, leg = spans(starts[which], counts), np.repeat(np.arange(len(legs)), counts)
    along_m = legs.starts_m.to_numpy()[leg] + offsets_m[rows]
    inside = (along_m > 0) & (along_m < legs.route_m.to_numpy()[leg])
    first, last = (legs.drop_duplicates("pair", keep=end) for end in ("first", "last"))
    begin = network.locate(first.edge, -first.starts_m)
    finish = network.locate(last.edge, last.route_m - last.starts_m)
    every = np.arange(len(routes))
    owner = np.concatenate([every, routes.index.get_indexer(legs.pair)[leg[inside]], every])
    order = np.argsort(owner, kind="stable")
    line = np.vstack(
        [np.column_stack(begin[:2]), points[rows[inside]], np.column_stack(finish[:2])]
    )
    return shapely.linestrings(line[order], indices=owner[order])


def _vertices(network: Network, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the edges' vertices, how far along its edge each lies, and where each edge's start."""
    lines = network.geometry(edges)
    points, counts = shapely.get_coordinates(lines), shapely.get_num_coordinates(lines)
    total_m = np.append(0, np.cumsum(distance_m(*points[:-1].T, *points[1:].T)))
    starts = offsets_of(counts)
    return points, total_m - np.repeat(total_m[starts[:-1]], counts), starts
