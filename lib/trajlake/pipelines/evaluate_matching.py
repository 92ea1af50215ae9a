"""The `evaluate matching` command: a lake's matchings against the truth."""

from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from trajlake.core.errors import InputError
from trajlake.core.reading import read_table
from trajlake.core.schemas.matching import MATCHED_POINTS, ROUTES
from trajlake.core.values import text
from trajlake.lake.lake import Lake
from trajlake.matching.scoring import ROUTE_ROWS, TRUE_EDGE, score_matching
from trajlake.pipelines.settings import Settings
from trajlake.roads.loading import load_network


def evaluate_matching(
    settings: Settings, truth: Any = None, spark: SparkSession | None = None
) -> dict[str, dict[str, Any]]:
    """Return the scores of each matching in the lake, or only of the one that the settings name.

    Only the trips and points that have a truth come to the driver.
    """
    true_routes = None if truth is None else read_table(truth, ROUTE_ROWS, settings)
    lake = Lake(settings.location, spark)
    stored, given = lake.state.get("matching", {}), settings.matching
    names = [given.name] if "name" in given.model_fields_set else sorted(stored)
    if not stored or not set(names) <= set(stored):
        has = f"only matchings named {', '.join(sorted(stored))}" if stored else "no matching"
        raise InputError(f"the lake {lake.store.location} has {has}; run `trajlake match` first")
    scores = {}
    for name in names:
        network = load_network(
            given.roads or stored[name]["roads"], settings.roads, settings.encoding
        )
        points, routes = _labelled_points(lake, name), _routes(lake, name, true_routes)
        scores[name] = {"method": stored[name]["recipe"]["method"]}
        scores[name] |= score_matching(points, routes, network, true_routes)
    return scores


def _labelled_points(lake: Lake, name: str) -> pa.Table:
    points = lake.read(MATCHED_POINTS).where(F.col("name") == name)
    true_edge = F.col(TRUE_EDGE) if TRUE_EDGE in points.columns else F.lit(None)
    points = points.select("trip_id", "seq", "edge_id", true_edge.cast("string").alias(TRUE_EDGE))
    return points.where(F.col(TRUE_EDGE) != "").toArrow()


def _routes(lake: Lake, name: str, truth: pa.Table | None) -> pa.Table | None:
    if truth is None:
        return None
    trips = lake.store.frame(pa.table({"trip_id": text(truth["trip_id"]).unique()}))
    routes = lake.read(ROUTES).where(F.col("name") == name).join(trips, "trip_id", "left_semi")
    return routes.select("trip_id", "seq", "edge_id").toArrow()
