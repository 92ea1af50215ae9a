"""Survey by Amap's routes, as the paper does. They have no edges, so headings name carriageways."""

import numpy as np
import pandas as pd
import shapely
from pyspark.sql import SparkSession

from trajlake.roads import amap
from trajlake.roads.amap_settings import AmapSettings
from trajlake.roads.joins import points_near
from trajlake.topology.map_routes import degrees_apart
from trajlake.topology.map_verdicts import Survey

_ON_ROUTE_M = 30
_SAME_WAY_DEGREES = 60
_HEADING_OVER_DEGREES = 0.0002  # about 20 m
# Ramps inside an interchange can be untolled too, but are shorter than this.
_LONGEST_RAMP_M = 2000


def survey_amap(
    spark: SparkSession, settings: AmapSettings, nodes: pd.DataFrame, pairs: pd.DataFrame
) -> Survey:
    """Route `pairs`, which must include the likely links: those tell which way each node faces."""
    answers = _ask(settings, nodes, pairs)
    routes = answers[answers.route_m <= answers.limit_m]
    if not (routes.trust > 0).any():
        return Survey.empty()
    ends = _ends(routes)
    places = ends[ends.trust > 0].sort_values("steps", kind="stable").groupby("node").last()
    # Amap may start or end a route on the carriageway across the road.
    faced = places.heading.reindex(ends.node).to_numpy()
    across = degrees_apart(ends.heading, faced) > 180 - _SAME_WAY_DEGREES
    routes = routes.drop(ends.pair[across & (ends.trust == 0)])
    found = routes[["route_m", "line"]].assign(
        u_turn=False, leaves=routes.untolled_m > _LONGEST_RAMP_M
    )
    passed = _passed(spark, routes, places)
    return Survey(places.index.to_numpy(), answers.index, found, passed[:0], passed)


def _ask(settings: AmapSettings, nodes: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs that have an answer, with it. Likely and busy pairs are asked first."""
    pairs = pairs[pairs.straight_m.notna()].assign(likely=pairs.trust > 0)
    pairs = pairs.sort_values(["likely", "steps"], ascending=False, kind="stable")
    places = nodes[["lon", "lat"]].to_numpy()
    drives = amap.drives(np.hstack([places[pairs.a], places[pairs.b]]), settings)
    known = {pair: drive for pair, drive in zip(pairs.index, drives, strict=True) if drive}
    answers = pd.DataFrame(known.values(), pd.Index(known, int), amap.Drive._fields)
    answers = answers.astype({"route_m": float, "untolled_m": float}).join(pairs).sort_index()
    return answers.assign(line=shapely.from_wkb(answers.wkb.to_numpy(object)))


def _ends(routes: pd.DataFrame) -> pd.DataFrame:
    """Return each route's two ends, as Amap put them on the road, and its heading there."""
    lines, ends = routes.line.to_numpy(), []
    for node, along in ((routes.a, 0), (routes.b, shapely.length(lines))):
        lon, lat = _at(lines, along)
        end = {"node": node, "lon": lon, "lat": lat, "heading": _heading(lines, along)}
        ends.append(routes[["trust", "steps"]].assign(**end, pair=routes.index))
    return pd.concat(ends, ignore_index=True)


def _passed(spark: SparkSession, routes: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    """Join routes to the nodes on them that face the way they go."""
    near = points_near(spark, places.lon, places.lat, routes.line.to_numpy(), _ON_ROUTE_M)
    node, route = places.iloc[near.point], routes.iloc[near["shape"]]
    lines = route.line.to_numpy()
    along = shapely.line_locate_point(lines, shapely.points(node.lon, node.lat))
    along_m = near.fraction.to_numpy() * route.route_m.to_numpy()
    met = pd.DataFrame({"pair": route.index, "node": node.index, "along_m": along_m})
    same_way = degrees_apart(_heading(lines, along), node.heading.to_numpy()) < _SAME_WAY_DEGREES
    return met[same_way & met.along_m.between(_ON_ROUTE_M, route.route_m.to_numpy() - _ON_ROUTE_M)]


def _at(lines: np.ndarray, along: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    points = shapely.line_interpolate_point(lines, np.maximum(along, 0))
    return shapely.get_x(points), shapely.get_y(points)


def _heading(lines: np.ndarray, along: np.ndarray | float) -> np.ndarray:
    (x0, y0), (x1, y1) = (_at(lines, along + way * _HEADING_OVER_DEGREES) for way in (-1, 1))
    return np.degrees(np.arctan2((x1 - x0) * np.cos(np.radians(y0)), y1 - y0))
