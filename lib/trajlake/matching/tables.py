"""The engine's arrays as Arrow tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlake.core.arrays import owners
from trajlake.core.times import SECOND, TIMESTAMP
from trajlake.matching import records as r
from trajlake.matching.engine import Matched
from trajlake.matching.model import TOP_SPEED_MPS
from trajlake.matching.trips import Trips
from trajlake.roads.network import Network

_STATUSES, _REASONS = pa.array(r.STATUSES), pa.array(r.REASONS)
_LEAST_TIMED_M = 5.0  # the speed over a shorter stretch is mostly noise


def points_table(trips: Trips, matched: Matched, network: Network) -> pa.Table:
    """Return a row for each point, by trip and time."""
    placed, trip = _for_every_point(trips, matched.placed), owners(trips.starts)
    given, nowhere = trips.points, placed.edge < 0
    missing = nowhere if nowhere.any() else None
    own = {
        "trip_id": trips.ids["trip_id"].take(trip),
        "seq": (np.arange(len(trip)) - trips.starts[trip]).astype(np.int32),
        "time": given["time"],
        "lon": given["lon"],
        "lat": given["lat"],
        "edge_id": network.edges["edge_id"].take(pa.array(placed.edge, mask=missing)),
        "offset_m": pa.array(placed.offset_m, mask=missing),
        "matched_lon": pa.array(placed.lon, mask=missing),
        "matched_lat": pa.array(placed.lat, mask=missing),
        "confidence": placed.confidence,
        "status": _STATUSES.take(placed.status),
    }
    return pa.table(own | {name: given[name] for name in given.column_names if name not in own})


def _for_every_point(trips: Trips, placed: r.Placed) -> r.Placed:
    """Add the points that never went to the engine."""
    if not trips.status.any():
        return placed
    count, used = len(trips.status), trips.status == r.MATCHED
    numbers = (np.zeros(count) for _ in placed[2:])
    every = r.Placed(np.full(count, -1, np.int32), trips.status.copy(), *numbers)
    for column, found in zip(every, placed, strict=True):
        column[used] = found
    return every


def routes_table(trips: Trips, matched: Matched, network: Network) -> pa.Table:
    """Return a row for each edge driven, by trip and time."""
    rows = matched.routes
    trip, reason, driven_m = pa.array(rows["trip"]), rows["reason"], rows["driven_m"].astype(float)
    seconds = rows["left"] - rows["entered"]
    timed = (driven_m >= _LEAST_TIMED_M) & (driven_m <= TOP_SPEED_MPS * seconds)
    columns = {
        "trip_id": trips.ids["trip_id"].take(trip),
        "part": rows["part"],
        "seq": rows["seq"],
        "edge_id": network.edges["edge_id"].take(rows["edge"]),
        "entered_at": _stamps(rows["entered"]),
        "left_at": _stamps(rows["left"]),
        "driven_m": driven_m,
        "speed_mps": pa.array(driven_m / np.maximum(seconds, 1e-9), mask=~timed),
        "split_reason": _REASONS.take(pa.array(reason, mask=reason <= r.START)),
        "vehicle_id": trips.ids["vehicle_id"].take(trip),
    }
    return pa.table(columns)


def _stamps(seconds: np.ndarray) -> pa.Array:
    unknown = np.isnan(seconds)
    ticks = np.rint(np.where(unknown, 0, seconds) * SECOND).astype(np.int64)
    return pa.array(ticks, TIMESTAMP, mask=unknown if unknown.any() else None)


def trips_table(trips: Trips, matched: Matched) -> pa.Table:
    """Return a row for each trip."""
    count, rows, fixes = len(trips.ids), matched.routes, np.diff(trips.starts)
    seconds = pc.divide(trips.points["time"].cast(pa.int64()), 1.0 * SECOND).to_numpy()
    first, last = (edge.reduceat(seconds, trips.starts[:-1]) for edge in (np.fmin, np.fmax))
    on_road = owners(trips.fixes.starts)[matched.placed.status == r.MATCHED]
    columns = {
        "started_at": _stamps(first),
        "ended_at": _stamps(last),
        "fixes": fixes,
        "matched": np.bincount(on_road, minlength=count),
        "parts": np.bincount(rows["trip"][rows["reason"] != r.JOINED], minlength=count),
        "driven_m": np.bincount(rows["trip"], rows["driven_m"], count).astype(float),
        "noise_m": matched.noise_m,
        "interval_s": pa.array(
            (last - first) / np.where(fixes > 1, fixes - 1, np.nan), from_pandas=True
        ),
    }
    return pa.table({name: trips.ids[name] for name in trips.ids.column_names} | columns)


def edges_table(routes: pa.Table) -> pa.Table:
    """Return each edge's passes, and its space-mean speed: the timed metres over their seconds."""
    seconds = pc.divide(routes["driven_m"], routes["speed_mps"])
    timed_m = pc.if_else(seconds.is_valid(), routes["driven_m"], None)
    rows = pa.table([routes["edge_id"], routes["driven_m"], timed_m, seconds], ["edge_id", *"mts"])
    sums = rows.group_by("edge_id", use_threads=False).aggregate(
        [("m", "count"), *((name, "sum") for name in "mts")]
    )
    columns = [
        sums["edge_id"],
        sums["m_count"],
        sums["m_sum"],
        pc.divide(sums["t_sum"], sums["s_sum"]),
    ]
    return pa.table(columns, ["edge_id", "volume", "driven_m", "speed_mps"])
