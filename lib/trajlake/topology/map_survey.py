"""Survey a road file: place the nodes, route the pairs, and see what each route passes."""

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession

from trajlake.roads.joins import points_near
from trajlake.roads.network import Network
from trajlake.topology import map_routes
from trajlake.topology.map_graph import describe_edges, stopping_at, without_u_turns
from trajlake.topology.map_options import list_options
from trajlake.topology.map_placing import place_nodes
from trajlake.topology.map_verdicts import Survey

# No link is longer, whatever its travel time says.
_LONGEST_LINK_M = 100_000
_LOCAL_ROAD_WEIGHT = 2
# A long straight edge is drawn in degrees and measured in metres, so allow its points some play.
_ON_ROUTE_M = 25


def survey_roads(
    spark: SparkSession, network: Network, nodes: pd.DataFrame, pairs: pd.DataFrame, snap_m: float
) -> tuple[Survey, pd.Series]:
    """Return the survey, and the `edge_id` of each node that has a place."""
    edges = describe_edges(network)
    usable = np.flatnonzero(edges.usable)
    near = points_near(spark, nodes.lon, nodes.lat, network.geometry(usable), snap_m)
    near = near.assign(node=near.point, edge=usable[near["shape"]])
    options = list_options(network, edges, nodes, near)
    if options.empty or pairs.empty:
        return Survey.empty(), pd.Series(dtype=object)
    onward = without_u_turns(network, edges)
    positions = place_nodes(onward, np.where(edges.usable, 1, np.inf), options, pairs)
    routes, blocking = _route(network, onward, edges, pairs, positions)
    legs = map_routes.legs_of(routes, edges)
    routes = routes.assign(
        line=map_routes.draw(network, routes, legs),
        u_turn=routes.index.isin(map_routes.with_u_turn(legs, edges)),
        leaves=routes.index.isin(map_routes.off_the_expressway(legs, edges)),
    )
    passed = _passed(spark, network, routes, legs, blocking)
    placed = positions.node.unique()
    asked = pairs.index[pairs.a.isin(placed) & pairs.b.isin(placed)]
    edge = positions.groupby("node").edge.first()
    edge_ids = pd.Series(network.edges["edge_id"].take(edge.to_numpy()).to_pylist(), edge.index)
    return Survey(placed, asked, routes, passed), edge_ids


def _route(
    network: Network,
    onward: Network,
    edges: pd.DataFrame,
    pairs: pd.DataFrame,
    positions: pd.DataFrame,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each pair's route, and the positions that a link may not pass.

    A route that passes no node is taken even if it is not the shortest, as on a road that runs
    beside a gantry. Failing that the shortest is; failing that, one by local roads or a U-turn.
    """
    expressway = np.where(edges.usable, 1, np.inf)
    shortest = map_routes.best_routes(onward, expressway, pairs, positions)
    blocking = _blocking(positions, shortest[pairs.trust[shortest.index] > 0], edges)
    local = np.flatnonzero(~edges.expressway)
    clear = map_routes.best_routes(
        stopping_at(onward, np.append(blocking.edge, local)),
        expressway,
        pairs.assign(limit_m=np.fmax(pairs.limit_m, _LONGEST_LINK_M)),
        positions,
    )
    routes = pd.concat([clear, shortest.drop(clear.index, errors="ignore")])
    anyhow = np.where(edges.expressway, 1, _LOCAL_ROAD_WEIGHT)
    rest = map_routes.best_routes(network, anyhow, pairs.drop(routes.index), positions)
    return pd.concat([routes, rest]).sort_index(), blocking


def _blocking(positions: pd.DataFrame, links: pd.DataFrame, edges: pd.DataFrame) -> pd.DataFrame:
    """Leave out the booths that through traffic passes, on a map that draws booths on the main line."""
    booths = positions[positions.booth]
    passed = map_routes.driven_past(
        map_routes.legs_of(links, edges), booths, ["edge"]
    ).node.unique()
    on_main_line = len(passed) > 0.3 * booths.node.nunique()
    return positions[~positions.node.isin(passed)] if on_main_line else positions


def _passed(
    spark: SparkSession,
    network: Network,
    routes: pd.DataFrame,
    legs: pd.DataFrame,
    positions: pd.DataFrame,
) -> pd.DataFrame:
    """Join routes to the nodes beside them, and keep those on the very carriageway driven."""
    places = network.locate(positions.edge, positions.offset_m)
    near = points_near(spark, places.lon, places.lat, routes.line.to_numpy(), _ON_ROUTE_M)
    beside = positions.iloc[near.point].assign(pair=routes.index[near["shape"]])
    return map_routes.driven_past(legs, beside, ["pair", "edge"])[["pair", "node", "along_m"]]
