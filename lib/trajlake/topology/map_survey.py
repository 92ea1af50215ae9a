"""Survey a road file: place the nodes, route the pairs, and see what each route passes."""

import logging

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession

from trajlake.roads.joins import points_near
from trajlake.roads.network import Network
from trajlake.topology import map_routes
from trajlake.topology.map_graph import describe_edges, stopping_at, without_u_turns
from trajlake.topology.map_options import list_options
from trajlake.topology.map_placing import place_nodes
from trajlake.topology.map_routes import best_routes, driven_past, legs_of
from trajlake.topology.map_verdicts import Survey

log = logging.getLogger(__name__)

# A route that passes no node is sought this far, whatever the travel time says.
_LONGEST_LINK_M = 100_000
_LOCAL_ROAD_WEIGHT = 2
_BESIDE_M = 100


def survey_roads(
    spark: SparkSession, network: Network, nodes: pd.DataFrame, pairs: pd.DataFrame, snap_m: float
) -> tuple[Survey, pd.Series]:
    """Return the survey, and the `edge_id` of each node that has a place."""
    edges = describe_edges(network)
    options = list_options(network, edges, nodes, _roads_near(spark, network, edges, nodes, snap_m))
    if options.empty or pairs.empty:
        return Survey.empty(), pd.Series(dtype=object)
    onward, weight = without_u_turns(network, edges), np.where(edges.usable, 1, np.inf)
    positions = place_nodes(onward, weight, options, pairs)
    routes, blocking = _route(network, onward, weight, pairs, positions)
    legs = legs_of(routes, network)
    routes = _described(routes, legs, network, pairs)
    beside = _beside(spark, network, routes, blocking)
    passed = driven_past(legs.rename(columns={"route": "pair"}), beside, ["pair", "edge"])
    unsure_m = 2 + 2.5 * positions.distance_m.quantile(0.9)
    skirted = beside[beside.distance_m <= unsure_m]
    edge = positions.groupby("node").edge.first()
    edge_ids = pd.Series(network.edges["edge_id"].take(edge.to_numpy()).to_pylist(), edge.index)
    return Survey(edge.index.to_numpy(), pairs.index, routes, skirted, passed), edge_ids


def _roads_near(
    spark: SparkSession, network: Network, edges: pd.DataFrame, nodes: pd.DataFrame, snap_m: float
) -> pd.DataFrame:
    """Join nodes to the carriageways near them, and say so if the two do not belong together."""
    located = nodes.dropna(subset=["lon", "lat"])
    network.require_overlap(located.lon.to_numpy(), located.lat.to_numpy(), "the nodes")
    usable = np.flatnonzero(edges.usable)
    near = points_near(spark, nodes.lon, nodes.lat, network.geometry(usable), snap_m)
    if near.point.nunique() < 0.5 * len(nodes):
        log.warning(
            "Only %d of %d nodes are within %g m of an expressway (%d have no coordinates), so "
            "traffic alone judges the rest; check the road file's area and roads.crs, which for "
            "Chinese maps is often GCJ-02",
            *(near.point.nunique(), len(nodes), snap_m, len(nodes) - len(located)),
        )
    return near.assign(node=near.point, edge=usable[near["shape"]])


def _route(
    network: Network,
    onward: Network,
    weight: np.ndarray,
    pairs: pd.DataFrame,
    positions: pd.DataFrame,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each pair's route, and the positions that a link may not pass.

    A route that passes no node is taken even if it is not the shortest, as on a road that runs
    beside a gantry. Failing that the shortest is; failing that, one by local roads or a U-turn.
    """
    shortest = best_routes(onward, weight, pairs, positions)
    blocking = _blocking(positions, legs_of(shortest[pairs.trust[shortest.index] > 0], network))
    stopping = stopping_at(onward, np.append(blocking.edge, np.flatnonzero(~network.expressway)))
    far = pairs.assign(limit_m=np.fmax(pairs.limit_m, _LONGEST_LINK_M))
    clear = best_routes(stopping, weight, far, positions)
    routes = pd.concat([clear, shortest.drop(clear.index, errors="ignore")])
    anyhow = np.where(network.expressway, 1, _LOCAL_ROAD_WEIGHT)
    rest = best_routes(network, anyhow, pairs.drop(routes.index), positions)
    routes = pd.concat([routes, rest]).sort_index()
    return routes.assign(last_resort=routes.index.isin(rest.index)), blocking


def _blocking(positions: pd.DataFrame, likely_legs: pd.DataFrame) -> pd.DataFrame:
    """Leave out the booths that through traffic passes, if the map has them on the main line."""
    booths = positions[positions.booth]
    passed = driven_past(likely_legs, booths, ["edge"]).node.unique()
    on_main_line = len(passed) > 0.3 * booths.node.nunique()
    return positions[~positions.node.isin(passed)] if on_main_line else positions


def _described(
    routes: pd.DataFrame, legs: pd.DataFrame, network: Network, pairs: pd.DataFrame
) -> pd.DataFrame:
    # A ramp may leave at a sharp angle, but only a U-turn brings a route most of the way back.
    comes_back = pairs.straight_m[routes.index] < routes.route_m / 2
    sharp = routes.index.isin(map_routes.with_u_turn(legs, network))
    return routes.assign(
        line=map_routes.draw(legs, network),
        u_turn=routes.last_resort | (sharp & comes_back),
        leaves=routes.index.isin(map_routes.off_the_expressway(legs, network)),
    )


def _beside(
    spark: SparkSession, network: Network, routes: pd.DataFrame, positions: pd.DataFrame
) -> pd.DataFrame:
    """Join routes to the positions beside them, on whichever carriageway."""
    places = network.locate(positions.edge, positions.offset_m)
    near = points_near(spark, places.lon, places.lat, routes.line.to_numpy(), _BESIDE_M)
    beside = positions[["node", "edge", "offset_m"]].iloc[near.point]
    return beside.assign(pair=routes.index[near["shape"]], distance_m=near.distance_m.to_numpy())
