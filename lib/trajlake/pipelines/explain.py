"""The `explain` job: why a link stands or falls, and what happened to a trip."""

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from trajlake.core.errors import InputError
from trajlake.core.schemas import Table
from trajlake.core.schemas import topology as schemas
from trajlake.core.schemas.ledger import FILES
from trajlake.core.schemas.tolls import TRIPS
from trajlake.lake.lake import Lake
from trajlake.topology.reasons import REASONS

MAX_TRIPS = 100


def explain_link(lake: Lake, from_node: str, to_node: str) -> dict[str, Any]:
    """Return a pair's verdict, its evidence, its nodes and its history."""
    nodes = {
        row["node_id"]: row
        for row in lake.read("nodes")
        .where(F.col("node_id").isin(from_node, to_node))
        .toArrow()
        .to_pylist()
    }
    pair = (F.col("from_node") == from_node) & (F.col("to_node") == to_node)
    candidate = next(iter(_rows(lake, schemas.CANDIDATES, pair)), {})
    spells = sorted(_rows(lake, schemas.TOPOLOGY_HISTORY, pair), key=lambda row: row["since"])
    if not candidate and (unknown := [node for node in (from_node, to_node) if node not in nodes]):
        raise InputError(
            f"the lake has no node {unknown[0]!r}; booth ids end in EN or EX, "
            "and `export nodes` lists them all"
        )
    in_force = any(spell["until"] is None for spell in spells)
    reason = candidate.get("reason") or ("unseen_in_force" if in_force else "unseen")
    candidate.pop("route", None)
    return candidate | {
        "from_node": from_node,
        "to_node": to_node,
        "accepted": in_force,
        "reason": reason,
        "because": REASONS[reason],
        "evidence": dict(candidate.get("evidence") or ()),
        "nodes": list(nodes.values()),
        "history": spells,
        "changes": sorted(_rows(lake, schemas.TOPOLOGY_CHANGES, pair), key=lambda row: row["day"]),
    }


def explain_trips(
    lake: Lake,
    trip_id: str | None = None,
    vehicle_id: str | None = None,
    day: dt.date | None = None,
) -> list[dict[str, Any]]:
    """Return each matching trip's reads with their files, its repaired path and the runner-up."""
    chosen = F.col("trip_id" if trip_id else "vehicle_id") == F.lit(trip_id or vehicle_id)
    trips = _rows(lake, TRIPS, chosen & (F.col("day") == F.lit(day)) if day else chosen)
    if not trips:
        raise InputError(
            f"the lake has no such trip{f' that starts on {day}' if day else ''}; "
            "check the id and the day"
        )
    same = F.col("day").isin([t["day"] for t in trips]) & F.col("trip_id").isin(
        [t["trip_id"] for t in trips]
    )
    repaired = {
        (row["trip_id"], row["started_at"]): row
        for row in _rows(lake, schemas.REPAIRED_TRIPS, same)
    }
    paths = {
        row["file_id"]: row["path"]
        for row in lake.collect(FILES).select(["file_id", "path"]).to_pylist()
    }
    zone = ZoneInfo(lake.timezone)
    return [
        {name: trip[name] for name in ("trip_id", "vehicle_id", "vehicle_type", "day")}
        | {
            "reads": _reads(trip, paths, zone),
            "repaired": repaired.get((trip["trip_id"], trip["started_at"])),
        }
        for trip in sorted(trips, key=lambda trip: trip["started_at"])
    ]


def _reads(trip: dict[str, Any], paths: dict[int, str], zone: ZoneInfo) -> list[dict[str, Any]]:
    reads = [
        {
            "time": time.astimezone(zone).isoformat(" "),
            "node_id": node,
            "source_file": paths[file],
            "also_in": [],
        }
        for time, node, file in zip(trip["times"], trip["node_ids"], trip["file_ids"], strict=True)
    ]
    for at, file in zip(trip["copy_of"], trip["copy_file_ids"], strict=True):
        reads[at]["also_in"].append(paths[file])
    return reads


def _rows(lake: Lake, table: Table, chosen: Column) -> list[dict[str, Any]]:
    rows: pa.Table = lake.read(table).where(chosen).limit(MAX_TRIPS + 1).toArrow()
    if rows.num_rows > MAX_TRIPS and table == TRIPS:
        raise InputError(f"more than {MAX_TRIPS} trips match; narrow them down with --day")
    return rows.to_pylist()
