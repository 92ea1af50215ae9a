"""Routes between positions on a road network, and what they drive past."""

import numpy as np
import pandas as pd
import shapely

from trajlake.core.arrays import offsets_of
from trajlake.core.geodesy import distance_m
from trajlake.roads.edges import spans
from trajlake.roads.network import Network
from trajlake.roads.routing import shortest_routes

_REQUESTS_AT_ONCE = 250_000
_TOLERANCE_M = 0.5
_U_TURN_DEGREES = 170


def every_route(
    network: Network, weight: np.ndarray, pairs: pd.DataFrame, positions: pd.DataFrame
) -> pd.DataFrame:
    """Route each pair between every two positions of its nodes, within its `limit_m`.

    Return `pair, a, b, option_a, option_b, route_m, start_m, edges`, shortest first.
    """
    sizes = positions.groupby("node").size()
    requests = (pairs.a.map(sizes) * pairs.b.map(sizes)).sum()
    batches = np.array_split(pairs.sort_values("a").index, 1 + requests // _REQUESTS_AT_ONCE)
    found = [_routes(network, weight, pairs.loc[batch], positions) for batch in batches]
    return pd.concat(found).sort_values("route_m", kind="stable", ignore_index=True)


def best_routes(
    network: Network, weight: np.ndarray, pairs: pd.DataFrame, positions: pd.DataFrame
) -> pd.DataFrame:
    """Return the shortest of `every_route`, by pair."""
    routes = every_route(network, weight, pairs, positions).drop_duplicates("pair")
    return routes.set_index("pair")[["route_m", "start_m", "edges"]].sort_index()


def _routes(
    network: Network, weight: np.ndarray, pairs: pd.DataFrame, positions: pd.DataFrame
) -> pd.DataFrame:
    ends = positions[["node", "option", "edge", "offset_m"]].set_index("node")
    r = pairs[["a", "b", "limit_m"]].rename_axis("pair").reset_index()
    for end in "ab":
        r = r.join(ends.add_suffix(f"_{end}"), on=end, how="inner").reset_index(drop=True)
    routes = shortest_routes(
        network, r.edge_a, r.offset_m_a, r.edge_b, r.offset_m_b, r.limit_m, weight
    )
    found = r.assign(route_m=routes.length_m, start_m=r.offset_m_a)[routes.length_m < np.inf]
    edges = pd.Series([routes.edges_of(row) for row in found.index], found.index, object)
    return found[["pair", "a", "b", "option_a", "option_b", "route_m", "start_m"]].assign(
        edges=edges
    )


def legs_of(routes: pd.DataFrame, network: Network) -> pd.DataFrame:
    """Return a row for each `edge` of each `route` (its index), with how far in the edge starts."""
    counts = routes.edges.map(len).to_numpy(int)
    edge = np.concatenate([np.zeros(0, int), *routes.edges])
    before_m = np.append(0, np.cumsum(network.length_m[edge]))
    origin_m = before_m[offsets_of(counts)[:-1]] + routes.start_m.to_numpy()
    return pd.DataFrame(
        {
            "route": np.repeat(routes.index, counts),
            "edge": edge,
            "starts_m": before_m[:-1] - np.repeat(origin_m, counts),
            "route_m": np.repeat(routes.route_m.to_numpy(), counts),
        }
    )


def driven_past(legs: pd.DataFrame, positions: pd.DataFrame, on: list[str]) -> pd.DataFrame:
    """Return the positions that lie between a route's ends, each with its `along_m`."""
    met = legs.merge(positions, on=on)
    met["along_m"] = met.starts_m + met.offset_m
    return met[_between_ends(met.along_m, met.route_m)]


def _between_ends(along_m: pd.Series, route_m: pd.Series) -> pd.Series:
    return along_m.between(_TOLERANCE_M, route_m - _TOLERANCE_M)


def with_u_turn(legs: pd.DataFrame, network: Network) -> np.ndarray:
    """Return the routes that double back at a vertex."""
    edge = legs.edge.to_numpy()
    arriving = np.roll(network.locate(edge, network.length_m[edge]).bearing, 1)
    angle = degrees_apart(arriving, network.locate(edge, 0).bearing)
    return legs.route[
        (angle > _U_TURN_DEGREES) & _between_ends(legs.starts_m, legs.route_m)
    ].unique()


def degrees_apart(bearing: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs((bearing - other + 180) % 360 - 180)


def off_the_expressway(legs: pd.DataFrame, network: Network) -> np.ndarray:
    """Return the routes that take a local road, other than one that a booth stands on."""
    inner = legs.route.duplicated() & legs.route.duplicated(keep="last")
    return legs.route[inner & ~network.expressway[legs.edge]].unique()


def draw(legs: pd.DataFrame, network: Network) -> np.ndarray:
    """Return each route as a Shapely line, from its first node to its last."""
    if legs.empty:
        return np.zeros(0, object)
    used, which = np.unique(legs.edge, return_inverse=True)
    points, offsets_m, starts = _vertices(network, used)
    counts = np.diff(starts)[which] - 1  # an edge's last vertex is the next one's first
    rows, leg = spans(starts[which], counts), np.repeat(np.arange(len(legs)), counts)
    along_m = legs.starts_m.to_numpy()[leg] + offsets_m[rows]
    inside = (along_m > 0) & (along_m < legs.route_m.to_numpy()[leg])
    first, last = (legs.drop_duplicates("route", keep=end) for end in ("first", "last"))
    begin = np.column_stack(network.locate(first.edge, -first.starts_m)[:2])
    finish = np.column_stack(network.locate(last.edge, last.route_m - last.starts_m)[:2])
    every = np.arange(len(first))
    owner = np.concatenate([every, pd.factorize(legs.route)[0][leg[inside]], every])
    order = np.argsort(owner, kind="stable")
    vertices = np.vstack([begin, points[rows[inside]], finish])
    return shapely.linestrings(vertices[order], indices=owner[order])


def _vertices(network: Network, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the edges' vertices, how far along its edge each lies, and where each edge's start."""
    lines = network.geometry(edges)
    points, counts = shapely.get_coordinates(lines), shapely.get_num_coordinates(lines)
    total_m = np.append(0, np.cumsum(distance_m(*points[:-1].T, *points[1:].T)))
    starts = offsets_of(counts)
    return points, total_m - np.repeat(total_m[starts[:-1]], counts), starts
