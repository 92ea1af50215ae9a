"""Simulated reads as the paper's three tables, in slices that tasks make independently."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trajlake.core import arrays
from trajlake.core.nodes import NODE_TYPES
from trajlake.core.times import as_day
from trajlake.core.values import as_lines
from trajlake.simulation.tolls.traffic import Reads, Trips, drive, record
from trajlake.simulation.tolls.world import DAY_S, World

_TRIPS_PER_SLICE = 100_000
_PREFIXES = {"gantry": "Gantry", "entry": "EnBooth", "exit": "ExBooth"}


class Slice(NamedTuple):
    day: int
    first: int
    trips: int


class Simulated(NamedTuple):
    """One slice's tables by input name, in time order, and its truth."""

    tables: dict[str, pa.Table]
    true_trips: pa.Table
    trips_per_link: np.ndarray


def slices(world: World) -> list[Slice]:
    count = world.trips_per_day
    starts = range(0, count, _TRIPS_PER_SLICE)
    return [
        Slice(day, at, min(_TRIPS_PER_SLICE, count - at))
        for day in range(world.settings.days)
        for at in starts
    ]


def simulate_slice(world: World, part: Slice) -> Simulated:
    rng = np.random.default_rng([world.settings.seed, 2, part.day, part.first])
    trips = drive(world, *part, rng)
    reads = record(world, trips, rng)
    reads = reads.take(np.argsort(reads.seconds, kind="stable"))
    kinds = world.network.nodes.node_type.str.replace("border_.*", "gantry", regex=True)
    tables = {
        name: _table(world, trips, reads.take((kinds == name).to_numpy()[reads.nodes]), name)
        for name in _PREFIXES
    }
    paths = arrays.lists(trips.offsets, pa.array(world.network.nodes.node_id).take(trips.nodes))
    driven = np.bincount(trips.links[trips.links >= 0], minlength=len(world.network.links))
    return Simulated(tables, pa.table({"trip_id": trips.trip_ids, "node_ids": paths}), driven)


def write_slice(simulated: Simulated, part: Slice, out: Path) -> None:
    """Write a file per table and per day of reading, as nightly exports are."""
    label = f"{part.day:03d}-{part.first // _TRIPS_PER_SLICE:04d}"
    for name, table in simulated.tables.items():
        for day, rows in _by_day(table):
            _write_csv(rows, out / name / f"{day}_{label}.csv")
    pq.write_table(simulated.true_trips, out / "true_trips" / f"{label}.parquet")


def _table(world: World, trips: Trips, reads: Reads, name: str) -> pa.Table:
    nodes, prefix = world.network.nodes, _PREFIXES[name]
    ids = nodes.node_id if name == "gantry" else nodes.node_id.str[:-2]
    names = pd.concat([nodes["name"], "外省" + nodes["name"]])
    places = [
        "" if np.isnan(lon) else f"({lon:.6f}, {lat:.6f})"
        for shift in (0, -6)
        for lon, lat in zip(nodes.lon + shift, nodes.lat, strict=True)
    ]
    site = reads.nodes + len(nodes) * reads.foreign
    return pa.table(
        {
            f"{prefix}ID": pa.array(ids).take(reads.nodes),
            f"{prefix}Name": pa.array(names).take(site),
            f"{prefix}Type": nodes.node_type.map(NODE_TYPES.index).to_numpy()[reads.nodes],
            f"{prefix}Cor": pa.array(places).take(site),
            "OBUid": trips.vehicle_ids.take(reads.trips),
            "PassID": trips.trip_ids.take(reads.trips),
            "TradeTime": pa.array(
                reads.seconds + as_day(world.settings.first_day) * DAY_S, pa.timestamp("s")
            ),
            "ErrorCode": reads.errors.astype(np.int8),
            "VehicleType": trips.vehicle_types[reads.trips],
        }
    )


def _by_day(table: pa.Table) -> Iterator[tuple[dt.date, pa.Table]]:
    days = table["TradeTime"].cast(pa.date32())
    for day in pc.unique(days):
        yield day.as_py(), table.filter(pc.equal(days, day))


def _write_csv(table: pa.Table, path: Path) -> None:
    """Quote only the name and the place. Arrow's writer would quote every string."""
    for at in (1, 3):
        quoted = pc.binary_join_element_wise(
            '"', pc.replace_substring(table[at], '"', '""'), '"', ""
        )
        table = table.set_column(at, table.column_names[at], quoted)
    lines = pa.concat_arrays(
        [pa.array([",".join(table.column_names)]), as_lines(table), pa.array([""])]
    )
    path.write_bytes(
        pc.binary_join(arrays.lists(np.array([0, len(lines)]), lines), "\n")[0].as_buffer()
    )
