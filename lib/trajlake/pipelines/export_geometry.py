"""The geometry of an exported table: points, links or trips."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trajlake.core import arrays

# Holds what a row's shape is made from, and then the shape as WKB. No user's column is so named.
GEOMETRY = "trajlake_geometry"


class Shapes(NamedTuple):
    """`kind` is the OGR geometry type. `make` turns the column GEOMETRY into WKB."""

    kind: str
    make: Callable[[pa.StructArray], pa.Array]

    def added_to(self, rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
        at, field = rows.schema.get_field_index(GEOMETRY), pa.field(GEOMETRY, pa.binary())
        batches = (batch.set_column(at, field, self.make(batch[at])) for batch in rows)
        return pa.RecordBatchReader.from_batches(rows.schema.set(at, field), batches)


def geometry_of(rows: DataFrame, nodes: Callable[[], pa.Table]) -> tuple[DataFrame, Shapes | None]:
    """Add the column GEOMETRY to a table that has places, links or trips."""
    columns = set(rows.columns)
    if {"lon", "lat"} <= columns:
        return rows.withColumn(GEOMETRY, F.struct("lon", "lat")), Shapes("Point", _points)
    if "node_ids" in columns:
        stops = F.col("node_ids")
    elif {"from_node", "to_node"} <= columns:
        stops = F.array("from_node", "to_node")
    else:
        return rows, None
    route = F.col("route") if "route" in columns else F.lit(None).cast("binary")
    rows = rows.withColumn(GEOMETRY, F.struct(stops.alias("stops"), route.alias("route")))
    return rows.drop("route"), Shapes("LineString", partial(_lines, nodes()))


def _points(places: pa.StructArray) -> pa.Array:
    lon, lat = (places.field(name).to_numpy(zero_copy_only=False) for name in ("lon", "lat"))
    wkb = shapely.to_wkb(shapely.points(lon, lat))
    return pa.array(wkb, pa.binary(), mask=~np.isfinite(lon + lat))


def _lines(nodes: pa.Table, ways: pa.StructArray) -> pa.Array:
    """Take each row's route, or else a line through those of its nodes that have a place."""
    offsets, stops = arrays.flat(ways.field("stops"))
    found = nodes.select(["lon", "lat"]).take(pc.index_in(stops, nodes["node_id"]))
    places = np.column_stack([column.to_numpy() for column in found.columns])
    row, known = arrays.owners(offsets), np.isfinite(places).all(axis=1)
    drawn = known & (np.bincount(row[known], minlength=len(ways)) > 1)[row]
    lines = np.full(len(ways), None)
    shapely.linestrings(places[drawn], indices=row[drawn], out=lines)
    return pc.coalesce(ways.field("route"), pa.array(shapely.to_wkb(lines), pa.binary()))
