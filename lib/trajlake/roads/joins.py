"""Spatial joins, on Sedona."""

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import ArrayLike
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trajlake.core.errors import InputError
from trajlake.core.geodesy import distance_m

_STEP_DEGREES = 0.001
_NO_ROWS = {"point": "int64", "shape": "int64", "distance_m": "float64", "fraction": "float64"}


def points_near(
    spark: SparkSession, lon: ArrayLike, lat: ArrayLike, shapes: np.ndarray, radius_m: float
) -> pd.DataFrame:
    """Pair points with the Shapely lines or polygons that lie within `radius_m` of them.

    Return `point, shape` (positions in the arguments), `distance_m` and, for a line, the
    `fraction` of its length at which it comes nearest. NaN points and None shapes join nothing.
    """
    lon, lat = np.asarray(lon, float), np.asarray(lat, float)
    located, drawn = np.flatnonzero(np.isfinite(lon + lat)), np.flatnonzero(pd.notna(shapes))
    if not len(located) or not len(drawn):
        return pd.DataFrame(columns=list(_NO_ROWS)).astype(_NO_ROWS)
    lon, shapes = _on_one_side(lon, shapes)
    points = _points(located, lon[located], lat[located])
    # Sedona indexes in degrees, so the join casts a wide net and true metres are measured after.
    degrees = 1.01 * radius_m / min(points["east_m"].to_numpy().min(), 110_000)
    others = pa.table({"shape": drawn, "wkb": shapely.to_wkb(shapes[drawn])})
    try:
        pairs = _join(spark.createDataFrame(points), spark.createDataFrame(others), degrees)
        found = _measured(pairs).where(F.col("distance_m") <= radius_m).toArrow()
    except AnalysisException as error:
        if error.getCondition() != "UNRESOLVED_ROUTINE":
            raise
        raise InputError(
            "this Spark session has no Sedona; start one with trajlake.get_spark(), "
            "or with the settings that `trajlake jars` prints"
        ) from None
    return found.to_pandas().sort_values(["point", "shape"], ignore_index=True)


def _on_one_side(lon: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count longitudes from 0 to 360 where the points lie around the antimeridian."""
    if np.nanmin(np.abs(lon)) < 150:
        return lon, shapes
    return lon % 360, shapely.transform(shapes, lambda x, y: (x % 360, y), interleaved=False)


def _points(numbers: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> pa.Table:
    """Give each point the length of a degree east and of a degree north where it stands."""
    east_m = distance_m(lon, lat, lon + _STEP_DEGREES, lat) / _STEP_DEGREES
    north_m = distance_m(lon, lat, lon, lat + _STEP_DEGREES) / _STEP_DEGREES
    return pa.table(
        {"point": numbers, "lon": lon, "lat": lat, "east_m": east_m.clip(100), "north_m": north_m}
    )


def _join(points: DataFrame, shapes: DataFrame, degrees: float) -> DataFrame:
    points = points.withColumn("place", F.expr("ST_Point(lon, lat)"))
    shapes = shapes.withColumn("geometry", F.expr("ST_GeomFromWKB(wkb)"))
    close = F.expr(f"ST_DWithin(place, geometry, {degrees:.12e})")
    return shapes.join(F.broadcast(points), close)


def _measured(pairs: DataFrame) -> DataFrame:
    """Measure each pair in a plane of metres that has the point at its origin."""
    plane = "ST_Affine(geometry, east_m, 0d, 0d, north_m, -lon * east_m, -lat * north_m)"
    origin = "ST_Point(0d, 0d)"
    return pairs.withColumn("plane", F.expr(plane)).selectExpr(
        "point",
        "shape",
        f"ST_Distance(plane, {origin}) AS distance_m",
        f"IF(ST_Dimension(plane) = 1, ST_LineLocatePoint(plane, {origin}), NULL) AS fraction",
    )
