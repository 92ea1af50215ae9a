"""Toll traffic with groups planted in it, such as trucks on weekday nights through one gantry."""

import calendar
import json
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from trajlake.core import arrays
from trajlake.core.times import SECOND, TIMESTAMP, as_day
from trajlake.simulation.tolls.routes import Routes
from trajlake.simulation.tolls.traffic import Trips, drive, record
from trajlake.simulation.tolls.world import DAY_S, World

# "route": a fleet on one route. "gantry": trips from anywhere to anywhere through one gantry.
Bond = Literal["route", "gantry"]

_FLEETS = {"truck": (11, 12, 14, 16), "car": (1,), "bus": (2, 3, 4)}
_HOURS = ((22, 23, 0, 1, 2, 3, 4), (7, 8, 9), (11, 12, 13, 14), (17, 18, 19, 20))
_PARTS = ("place", "vehicle_class", "hour", "weekday")
_WEEKDAYS = ((0, 1, 2, 3, 4), (5, 6))


class Group(NamedTuple):
    """What the trips of a group share. Weekdays count from Monday; times are in UTC."""

    label: str
    nodes: tuple[str, ...]
    vehicle_class: str
    hours: tuple[int, ...]
    weekdays: tuple[int, ...]


class Planted(NamedTuple):
    """`passages` are faulty reads, ready for `ingest`. `truth` labels the planted trips only."""

    passages: pa.Table
    truth: pa.Table
    groups: list[Group]


def plant_groups(
    world: World,
    groups: int,
    trips: int,
    background: float,
    bond: Bond = "route",
    groups_per_place: int = 1,
) -> Planted:
    """Simulate `trips`, of which the share `background` is ordinary traffic. Needs a full week.

    Up to four groups may share a place, and then differ only in their vehicles and their times.
    """
    rng = np.random.default_rng([world.settings.seed, 3])
    places = _places(world, -(-groups // groups_per_place), bond, rng)
    habits = [habit for _ in places for habit in _habits(groups_per_place, rng)]
    sizes = rng.multinomial(round(trips * (1 - background)), rng.dirichlet(np.full(groups, 6.0)))
    planted, parts = [], []
    for number, habit in enumerate(habits[:groups]):
        nodes, routes = places[number // groups_per_place]
        planted.append(Group(f"group {number + 1}", nodes, *habit))
        driven = drive(world._replace(routes=[routes]), 0, sizes[:number].sum(), sizes[number], rng)
        parts.append(_with_habits(world, driven, planted[-1], rng))
    ids = pa.concat_arrays([part.trip_ids for part in parts])
    truth = pa.table({"trip_id": ids, "label": np.repeat([g.label for g in planted], sizes)})
    if per_day := (trips - len(ids)) // world.settings.days:
        world = world._replace(trips_per_day=trips)  # Keeps trip numbers apart.
        parts += [drive(world, day, len(ids), per_day, rng) for day in range(world.settings.days)]
    passages = pa.concat_tables(_passages(world, part, rng) for part in parts)
    return Planted(passages, truth, planted)


def _places(
    world: World, count: int, bond: Bond, rng: np.random.Generator
) -> list[tuple[tuple[str, ...], Routes]]:
    """Draw places by their traffic; no place lies on the routes that are likeliest for another."""
    routes, ids = world.routes[0], world.network.nodes.node_id.to_numpy()
    route_of = arrays.owners(routes.offsets)
    free = routes.shares * (np.diff(routes.offsets) >= 5)
    places = []
    for _ in range(count):
        route = rng.choice(len(free), p=free / free.sum())
        nodes = routes.nodes[routes.offsets[route] : routes.offsets[route + 1]]
        middle = nodes[len(nodes) // 2]
        through = np.bincount(route_of, routes.nodes == middle) > 0
        shares = routes.shares * (through if bond == "gantry" else np.arange(len(free)) == route)
        named = tuple(ids[[middle] if bond == "gantry" else nodes])
        places.append((named, routes._replace(shares=shares / shares.sum())))
        free = free * ~through
    return places


def _habits(count: int, rng: np.random.Generator) -> list[tuple[str, tuple, tuple]]:
    """Up to four habits, of which any two differ in their hours and in one more respect."""
    kinds = list(product(_FLEETS, _WEEKDAYS))
    drawn = zip(rng.permutation(len(kinds)), rng.permutation(len(_HOURS))[:count], strict=False)
    return [(kinds[kind][0], _HOURS[hours], kinds[kind][1]) for kind, hours in drawn]


def _with_habits(world: World, trips: Trips, group: Group, rng: np.random.Generator) -> Trips:
    count, days = len(trips.trip_ids), np.arange(world.settings.days)
    days = days[np.isin((days + world.settings.first_day.weekday()) % 7, group.weekdays)]
    starts = (
        rng.choice(days, count) * DAY_S
        + (rng.choice(group.hours, count) + rng.random(count)) * 3600
    )
    delays = starts - trips.seconds[trips.offsets[:-1]]
    return trips._replace(
        seconds=trips.seconds + delays[arrays.owners(trips.offsets)],
        vehicle_types=rng.choice(_FLEETS[group.vehicle_class], count),
    )


def _passages(world: World, trips: Trips, rng: np.random.Generator) -> pa.Table:
    reads = record(world, trips, rng)
    reads = reads.take(~reads.foreign & ~reads.errors)
    seconds = reads.seconds + as_day(world.settings.first_day) * DAY_S
    return pa.table(
        {
            "trip_id": trips.trip_ids.take(reads.trips),
            "node_id": pa.array(world.network.nodes.node_id).take(reads.nodes),
            "time": pa.array(seconds * SECOND, TIMESTAMP),
            "vehicle_type": trips.vehicle_types[reads.trips],
        }
    )


def recovery(planted: Planted, clusters: pd.DataFrame, rules: pd.DataFrame) -> pd.DataFrame:
    """Score each group by the cluster that matches it best, background trips included.

    `rule_names` counts how many of the planted place, class, hours and weekdays the rule gives.
    `names_*` says for each whether the rule or its traits give it.
    """
    labels = clusters.trip_id.map(planted.truth.to_pandas().set_index("trip_id").label)
    shared = pd.crosstab(labels.fillna(""), clusters.cluster_id)
    f1 = 2 * shared / (shared.sum(axis=1).to_numpy()[:, None] + shared.sum().to_numpy())
    by_cluster = rules.dropna(subset="cluster_id").set_index("cluster_id")
    rows = {}
    for group in planted.groups:
        best = by_cluster.loc[f1.loc[group.label].idxmax()]
        rule, traits = (_named(group, json.loads(best[c])) for c in ("rule_json", "traits_json"))
        rows[group.label] = {
            "f1": f1.loc[group.label].max(),
            "rule_names": len(rule),
            **{f"names_{part}": part in rule | traits for part in _PARTS},
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _named(group: Group, tests: list[dict[str, Any]]) -> set[str]:
    """Return the parts of a group that tests give: a node of it, or exactly its other values."""
    days = [calendar.day_name[day] for day in group.weekdays]
    exact = {"vehicle_class": {group.vehicle_class}, "hour": set(map(str, group.hours))}
    exact["weekday"] = set(days)
    found = set()
    for term in (term for test in tests if test["holds"] for term in test["all"]):
        aspect, values = term["aspect"], set(term["values"])
        if values == exact.get(aspect):
            found.add(aspect)
        elif aspect in ("node", "origin", "destination") and values & set(group.nodes):
            found.add("place")
    return found
