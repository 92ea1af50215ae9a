"""Trips as driven, and the reads that faulty devices make of them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajlake.core import arrays
from trajlake.simulation.tolls.world import DAY_S, World

_HOURLY = np.array(
    [3, 2, 2, 2, 2, 4, 7, 12, 16, 17, 16, 14, 12, 14, 16, 17, 18, 17, 13, 10, 8, 6, 5, 4]
)
_VEHICLE_TYPES = np.array([1, 2, 3, 4, 11, 12, 13, 14, 15, 16, 21])
_VEHICLE_SHARES = np.array([70, 1, 1, 2, 8, 4, 2, 2, 1, 8, 1]) / 100


class Trips(NamedTuple):
    """True passages. `links` is the link driven to reach each, or -1 at a trip's start."""

    offsets: np.ndarray
    nodes: np.ndarray
    links: np.ndarray
    seconds: np.ndarray  # from the first midnight
    trip_ids: pa.Array
    vehicle_ids: pa.Array
    vehicle_types: np.ndarray


class Reads(NamedTuple):
    """Recorded rows. A foreign booth reuses `nodes`' id under another name."""

    trips: np.ndarray
    nodes: np.ndarray
    seconds: np.ndarray
    errors: np.ndarray
    foreign: np.ndarray

    def take(self, rows: np.ndarray) -> "Reads":
        return Reads(*(column[rows] for column in self))


def drive(world: World, day: int, first: int, count: int, rng: np.random.Generator) -> Trips:
    """Drive `count` of a day's trips, numbered from `first`."""
    routes, traffic = world.routes[day], world.settings.traffic
    chosen = rng.choice(len(routes.shares), count, p=routes.shares)
    offsets = arrays.offsets_of(np.diff(routes.offsets)[chosen])
    trip = arrays.owners(offsets)
    nodes = routes.nodes[np.arange(len(trip)) + (routes.offsets[chosen] - offsets[:-1])[trip]]
    links = _links_between(world, np.roll(nodes, 1), nodes)
    links[offsets[:-1]] = -1
    types = rng.choice(_VEHICLE_TYPES, count, p=_VEHICLE_SHARES)
    drivers = rng.lognormal(0, traffic.driver_spread, count) * np.where(types > 10, 0.8, 1)
    steps = _step_seconds(world, links, drivers[trip], rng)
    starts = (
        day * DAY_S + (rng.choice(24, count, p=_HOURLY / _HOURLY.sum()) + rng.random(count)) * 3600
    )
    elapsed = np.cumsum(steps)
    seconds = elapsed + (starts - elapsed[offsets[:-1]])[trip]
    vehicles = _digits(rng.integers(0, max(10, 2 * world.trips_per_day), count) * 100 + types, 10)
    medium = pa.array(np.where(rng.random(count) < traffic.card_trips, "02", "01"))
    serial = _digits(day * world.trips_per_day + first + np.arange(count), 12)
    return Trips(
        offsets,
        nodes,
        links,
        seconds,
        pc.binary_join_element_wise(medium, vehicles, serial, ""),
        vehicles,
        types,
    )


def _digits(numbers: np.ndarray, width: int) -> pa.Array:
    return pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def _links_between(world: World, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    links, size = world.network.links, np.int64(len(world.network.nodes))
    return (
        pc.index_in(a * size + b, pa.array(links.a * size + links.b))
        .fill_null(-1)
        .to_numpy()
        .copy()
    )


def _step_seconds(
    world: World, links: np.ndarray, drivers: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    network, traffic = world.network, world.settings.traffic
    at_booth = network.is_type("entry")[network.links.a] | network.is_type("exit")[network.links.b]
    moving = (network.links.distance_m.to_numpy() / world.road_speed_mps)[links] / drivers
    seconds = (moving + 25 * at_booth[links]) * rng.lognormal(0, traffic.step_spread, len(links))
    stops = np.flatnonzero(rng.random(len(links)) < traffic.stops)
    seconds[stops] += np.minimum(rng.lognormal(6.5, 0.9, len(stops)), 3 * 3600)
    return np.where(links >= 0, seconds, 0)


def record(world: World, trips: Trips, rng: np.random.Generator) -> Reads:
    """Return the rows that reach the operator, in no particular order."""
    devices, faults = world.devices, world.settings.faults
    size, nodes = len(trips.nodes), trips.nodes
    owner = arrays.owners(trips.offsets)
    true = Reads(owner, nodes, trips.seconds, np.zeros(size, bool), np.zeros(size, bool))
    gantry = ~world.network.is_type("entry", "exit")[nodes]

    def some(share: float | np.ndarray, count: int = size) -> np.ndarray:
        return rng.random(count) < share

    across = some(devices.opposite_rate[nodes]) & (devices.twin[nodes] >= 0)
    on_ramp = np.append(devices.ramp_miss_rate, 0)[trips.links]
    missed = some(devices.miss_rate[nodes] + gantry * (on_ramp + np.roll(on_ramp, -1)))
    seen = ~missed & ~(across & some(faults.opposite_only))
    own = _clocked(world, true._replace(errors=some(faults.error_codes) & gantry))
    own = _backfilled(own, some(devices.backfill_rate[nodes]), rng).take(seen & _awake(world, true))
    opposite = true.take(across)
    opposite = opposite._replace(
        nodes=devices.twin[opposite.nodes],
        seconds=opposite.seconds + rng.uniform(-2, 2, across.sum()),
    )
    stray = true.take(some(faults.stray))
    stray = stray._replace(
        nodes=rng.integers(0, len(devices.twin), len(stray.nodes)),
        seconds=stray.seconds + rng.normal(0, 900, len(stray.nodes)),
    )
    again = own.take(some(faults.repeated, len(own.nodes)))
    again = again._replace(seconds=again.seconds + rng.uniform(1, 30, len(again.nodes)))
    extras = [_clocked(world, reads.take(_awake(world, reads))) for reads in (opposite, stray)]
    reads = _joined([own, again, *extras, *_abroad(world, true, rng)])
    reads = _joined([reads, reads.take(some(faults.duplicated, len(reads.nodes)))])
    ids = np.arange(len(trips.trip_ids))
    ids = np.where(some(faults.reused_ids, len(ids)), rng.permutation(ids), ids)
    return reads._replace(trips=ids[reads.trips], seconds=np.floor(reads.seconds).astype(np.int64))


def _joined(parts: list[Reads]) -> Reads:
    return Reads(*map(np.concatenate, zip(*parts, strict=True)))


def _awake(world: World, reads: Reads) -> np.ndarray:
    devices = world.devices
    return (reads.seconds < devices.silent_from_s[reads.nodes]) | (
        reads.seconds >= devices.silent_until_s[reads.nodes]
    )


def _clocked(world: World, reads: Reads) -> Reads:
    devices = world.devices
    return reads._replace(
        seconds=reads.seconds
        + devices.clock_s[reads.nodes]
        + devices.drift[reads.nodes] * reads.seconds
    )


def _backfilled(reads: Reads, chosen: np.ndarray, rng: np.random.Generator) -> Reads:
    """A neighbouring gantry writes the read in, within seconds of its own and on either side."""
    rows = np.flatnonzero(chosen)
    writer = np.clip(rows + np.where(rng.random(len(rows)) < 0.85, 1, -1), 0, len(chosen) - 1)
    same_trip = reads.trips[writer] == reads.trips[rows]
    seconds = reads.seconds.copy()
    seconds[rows[same_trip]] = reads.seconds[writer[same_trip]] + rng.integers(
        -2, 3, same_trip.sum()
    )
    return reads._replace(seconds=seconds)


def _abroad(world: World, true: Reads, rng: np.random.Generator) -> list[Reads]:
    """Trips over the border use another province's booth, whose id is also one of ours."""
    found = []
    for border, booth, sign in (("border_entry", "entry", -1), ("border_exit", "exit", 1)):
        booths = np.flatnonzero(world.network.is_type(booth))
        crossing = true.take(world.network.is_type(border)[true.nodes] & bool(len(booths)))
        count = len(crossing.nodes)
        found.append(
            crossing._replace(
                nodes=rng.choice(booths, count),
                seconds=crossing.seconds + sign * rng.uniform(900, 5400, count),
                foreign=np.ones(count, bool),
            )
        )
    return found
