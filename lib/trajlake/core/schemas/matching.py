"""The tables of map matching. In a lake, `name` is the run's and `day` the trip's first."""

import pyarrow as pa

from trajlake.core.schemas import Table
from trajlake.core.times import TIMESTAMP


def _table(name: str, columns: dict[str, pa.DataType], passthrough: bool = False) -> Table:
    schema = pa.schema(columns | {"day": pa.date32(), "name": pa.string()})
    return Table(name, schema, ("name",), passthrough, filtered_by=("day",))


MATCHED_POINTS = _table(
    "matched_points",
    {
        "trip_id": pa.string(),
        "seq": pa.int32(),
        "time": TIMESTAMP,
        "lon": pa.float64(),
        "lat": pa.float64(),
        "edge_id": pa.string(),
        "offset_m": pa.float64(),
        "matched_lon": pa.float64(),
        "matched_lat": pa.float64(),
        "confidence": pa.float64(),
        "status": pa.string(),
        "vehicle_id": pa.string(),
        "speed_mps": pa.float64(),
        "heading": pa.float64(),
        "file_id": pa.int64(),
    },
    passthrough=True,
)

ROUTES = _table(
    "routes",
    {
        "trip_id": pa.string(),
        "part": pa.int32(),
        "seq": pa.int32(),
        "edge_id": pa.string(),
        "entered_at": TIMESTAMP,
        "left_at": TIMESTAMP,
        "driven_m": pa.float64(),
        "speed_mps": pa.float64(),
        "split_reason": pa.string(),
        "vehicle_id": pa.string(),
    },
)

MATCHED_TRIPS = _table(
    "matched_trips",
    {
        "trip_id": pa.string(),
        "vehicle_id": pa.string(),
        "cut": pa.bool_(),
        "started_at": TIMESTAMP,
        "ended_at": TIMESTAMP,
        "fixes": pa.int64(),
        "matched": pa.int64(),
        "parts": pa.int64(),
        "driven_m": pa.float64(),
        "noise_m": pa.float64(),
        "interval_s": pa.float64(),
        "file_ids": pa.list_(pa.int64()),
    },
)

EDGE_STATS = _table(
    "edge_stats",
    {
        "edge_id": pa.string(),
        "volume": pa.int64(),
        "driven_m": pa.float64(),
        "speed_mps": pa.float64(),
    },
)
