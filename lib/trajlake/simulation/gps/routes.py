"""Routes for simulated trips: the paper's walks, and the choices of real drivers."""

from typing import NamedTuple

import numpy as np

from trajlake.core.arrays import offsets_of, owners
from trajlake.roads.graph import BANNED, Graph
from trajlake.roads.network import Network
from trajlake.roads.routing import shortest_routes
from trajlake.simulation.gps.settings import GpsSimulation

_DRIVERS = 4  # in each block of trips, each with its own opinion of every road
_OPINION = 0.25
_PULL = 2.5  # of a walk's bearing on its choice of turn
_LONGEST_WALK = 5000
_DEFAULT_MPS = 13.0


class Paths(NamedTuple):
    """Trip k drives the edges `edges[starts[k]:starts[k + 1]]`."""

    edges: np.ndarray
    starts: np.ndarray


def speeds_mps(network: Network) -> np.ndarray:
    return np.nan_to_num(network.edges["speed_mps"].to_numpy(), nan=_DEFAULT_MPS)


def paper_paths(
    network: Network, settings: GpsSimulation, trips: int, rng: np.random.Generator
) -> Paths:
    """Sample the routes of N connected edges, which the paper lists in full."""
    first = rng.choice(network.graph.edge_arcs, trips)
    return _walk(network.graph, first, np.full(trips, np.inf), settings.edges, 0, rng)


def realistic_paths(
    network: Network, settings: GpsSimulation, trips: int, rng: np.random.Generator
) -> Paths:
    """Take the way that seems fastest to the driver, to wherever a walk in one direction ends."""
    graph, length_m = network.graph, network.length_m
    first = rng.choice(graph.edge_arcs, trips, p=length_m / length_m.sum())
    walks = _walk(
        graph, first, settings.length_m * rng.uniform(0.6, 1.8, trips), _LONGEST_WALK, _PULL, rng
    )
    origins, goals = walks.edges[walks.starts[:-1]], walks.edges[walks.starts[1:] - 1]
    habits = np.random.default_rng(settings.place_seed).lognormal(0, settings.habit, len(length_m))
    found = []
    for own in np.array_split(np.arange(trips), _DRIVERS):
        weight = habits * rng.lognormal(0, _OPINION, len(length_m)) / speeds_mps(network)
        found.append(shortest_routes(network, origins[own], 0, goals[own], 0, weight=weight))
    counts = np.concatenate([np.diff(routes.starts) for routes in found])
    edges = np.concatenate([routes.edges for routes in found])
    return _facing_the_goal(network, Paths(edges, offsets_of(counts)))


def _facing_the_goal(network: Network, paths: Paths) -> Paths:
    """Drop a first or last edge that only serves to turn round on."""
    ends = (network.edges[end].take(paths.edges) for end in ("source", "target"))
    source, target = (end.to_numpy(zero_copy_only=False) for end in ends)
    long = np.diff(paths.starts) > 2
    first, last = paths.starts[:-1][long], paths.starts[1:][long] - 1
    keep = np.ones(len(paths.edges), bool)
    keep[first], keep[last] = source[first] != target[first + 1], source[last - 1] != target[last]
    return Paths(paths.edges[keep], offsets_of(np.bincount(owners(paths.starts)[keep])))


def _walk(
    graph: Graph,
    first: np.ndarray,
    length_m: np.ndarray,
    edges: int,
    pull: float,
    rng: np.random.Generator,
) -> Paths:
    """Walk from each first arc until it is long enough, has enough edges, or is stuck."""
    trip, arc, bearing = np.arange(len(first)), first, rng.uniform(0, 2 * np.pi, len(first))
    steps, left_m = [(trip, arc)], length_m.copy()
    while len(steps) < edges and len(trip):
        arc = _turn(graph, arc, bearing[trip], pull, rng)
        going = (arc >= 0) & (left_m[trip] > 0)
        trip, arc = trip[going], arc[going]
        left_m[trip] -= graph.arcs["length_m"][arc]
        steps.append((trip, arc))
    trip, arc = (np.concatenate(column) for column in zip(*steps, strict=True))
    return Paths(
        graph.arcs["edge"][arc[np.argsort(trip, kind="stable")]], offsets_of(np.bincount(trip))
    )


def _turn(
    graph: Graph, arc: np.ndarray, bearing: np.ndarray, pull: float, rng: np.random.Generator
) -> np.ndarray:
    """Choose a legal turn from each arc, or -1. A walk with a bearing backs out of dead ends."""
    here = graph.arcs[arc]
    offsets = offsets_of(here["end_turn"] - here["first_turn"])
    walk = owners(offsets)
    turns = graph.turns[here["first_turn"][walk] + np.arange(len(walk)) - offsets[walk]]
    after, back = graph.arcs[turns["arc"]], turns["degrees"] > 165
    east = (after["end_lon"] - here["end_lon"][walk]) * np.cos(np.radians(after["end_lat"]))
    heading = np.arctan2(east, after["end_lat"] - here["end_lat"][walk])
    score = pull * np.cos(heading - bearing[walk]) + rng.gumbel(size=len(walk)) - 20 * back
    score[(turns["kind"] >= BANNED) | (back & (pull == 0))] = -np.inf
    best = np.lexsort((-score, walk))[offsets[:-1]]
    return np.where(np.isfinite(score[best]), turns["arc"][best], -1)
