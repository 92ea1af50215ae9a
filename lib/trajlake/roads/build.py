"""Lay directed edges out as a graph of lines, arcs and turns."""

import numpy as np

from trajlake.core.arrays import offsets_of
from trajlake.core.geodesy import distance_m
from trajlake.roads import graph as g
from trajlake.roads.edges import Edges, place_hashes, spans
from trajlake.roads.index import build_index
from trajlake.roads.jit import kernel
from trajlake.roads.restrictions import TurnRules, turn_rules


def build_graph(edges: Edges) -> g.Graph:
    """Return the graph of `edges`."""
    rules = turn_rules(edges.restrictions, len(edges.table))
    source, target = edges.node_numbers()
    state_edges = np.concatenate([np.arange(len(source)), rules.copies]).astype(np.int32)
    arc_states = _pair_up(edges, source, target, state_edges)
    line_edges = state_edges[arc_states[::2]]
    vertices, line_starts, west = _vertices(edges, line_edges)
    arc_edges = np.where(arc_states < 0, g.WRONG_WAY, state_edges[arc_states])
    arcs = _arcs(vertices, line_starts, arc_edges, edges.table["speed_mps"].to_numpy())
    state_arcs = np.empty(len(state_edges), np.int32)
    state_arcs[arc_states[arc_states >= 0]] = np.flatnonzero(arc_states >= 0)
    start_nodes = np.stack([source[line_edges], target[line_edges]], axis=1).ravel()
    turns = _turns(arcs, start_nodes, state_arcs[len(source) :])
    _apply_rules(arcs, turns, rules, state_arcs)
    index = build_index(vertices, west)
    graph = g.Graph(arcs, turns, vertices, line_starts, state_arcs[: len(source)], *index)
    _describe_turns(graph)
    for array in graph:
        array.flags.writeable = False
    return graph


def _pair_up(
    edges: Edges, source: np.ndarray, target: np.ndarray, state_edges: np.ndarray
) -> np.ndarray:
    """Return the state on each arc, or -1: edges that mirror each other share a line.

    Lines are ordered by place, so that a search finds its neighbours close by in memory.
    """
    ahead, back = _shape_hashes(edges, source, target)
    order = np.argsort(ahead)
    mirror = order[np.searchsorted(ahead, back, sorter=order).clip(max=len(order) - 1)]
    own = np.arange(len(mirror))
    paired = (ahead[mirror] == back) & (mirror[mirror] == own) & (mirror != own)
    backward = np.full(len(state_edges), -1)
    backward[own[paired]] = mirror[paired]
    forward = np.flatnonzero((backward < 0) | (backward > np.arange(len(backward))))
    first = edges.starts[state_edges[forward]]
    forward = forward[np.lexsort((edges.lon[first], np.floor(edges.lat[first] * 200)))]
    return np.stack([forward, backward[forward]], axis=1).ravel()


def _shape_hashes(
    edges: Edges, source: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Hash each edge's nodes and vertices in order, and in reverse order."""
    counts, firsts = np.diff(edges.starts), edges.starts[:-1]
    places = place_hashes(edges.lon, edges.lat)
    ahead = np.add.reduceat(places * spans(np.ones_like(counts), counts).view(np.uint64), firsts)
    back = np.add.reduceat(places, firsts) * (counts + 1).astype(np.uint64) - ahead
    return ahead + place_hashes(source, target), back + place_hashes(target, source)


def _vertices(edges: Edges, line_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    counts = np.diff(edges.starts)[line_edges]
    rows, starts = spans(edges.starts[line_edges], counts), offsets_of(counts)
    lon, lat = edges.lon[rows], edges.lat[rows]
    across_antimeridian = np.ptp(lon % 360) < np.ptp(lon) - 1
    vertices = np.empty(len(rows), g.VERTEX)
    vertices["lon"], vertices["lat"] = lon % 360 if across_antimeridian else lon, lat
    vertices["line"] = np.repeat(np.arange(len(counts)), counts)
    total_m = np.zeros(len(rows))
    for at in range(0, len(rows), 1 << 20):  # in blocks, to spare a country's worth of memory
        x, y = lon[at : at + (1 << 20) + 1], lat[at : at + (1 << 20) + 1]
        total_m[at + 1 : at + len(x)] = distance_m(x[:-1], y[:-1], x[1:], y[1:])
    total_m[starts[:-1]] = 0
    total_m = np.cumsum(total_m)
    vertices["along_m"] = total_m - np.repeat(total_m[starts[:-1]], counts)
    return vertices, starts.astype(np.int32), 0.0 if across_antimeridian else -180.0


def _arcs(
    vertices: np.ndarray, line_starts: np.ndarray, arc_edges: np.ndarray, speed_mps: np.ndarray
) -> np.ndarray:
    last = line_starts[1:] - 1
    ends = np.stack([last, line_starts[:-1]], axis=1).ravel()
    arcs = np.zeros(len(arc_edges), g.ARC)
    arcs["end_lon"], arcs["end_lat"] = vertices["lon"][ends], vertices["lat"][ends]
    arcs["length_m"], arcs["edge"] = np.repeat(vertices["along_m"][last], 2), arc_edges
    arcs["speed_mps"] = speed_mps[np.where(arc_edges < 0, arc_edges[::2].repeat(2), arc_edges)]
    known = speed_mps[~np.isnan(speed_mps)]
    usual_mps = np.median(known) if len(known) else 1
    arcs["pace"] = np.nan_to_num(usual_mps / arcs["speed_mps"], nan=1)
    return arcs


def _turns(arcs: np.ndarray, start_nodes: np.ndarray, copy_arcs: np.ndarray) -> np.ndarray:
    """Join each arc to those that leave its end. Only a restriction leads onto a copied line."""
    public = np.ones(len(arcs), bool)
    public[copy_arcs] = public[copy_arcs ^ 1] = False
    leaving = np.flatnonzero(public).astype(np.int32)
    leaving = leaving[np.argsort(start_nodes[leaving], kind="stable")]
    node_starts = offsets_of(np.bincount(start_nodes[leaving]))
    end_nodes = start_nodes.reshape(-1, 2)[:, ::-1].ravel()
    counts = np.diff(node_starts)[end_nodes]
    turn_starts = offsets_of(counts)
    arcs["first_turn"], arcs["end_turn"] = turn_starts[:-1], turn_starts[1:]
    turns = np.zeros(turn_starts[-1], g.TURN)
    turns["arc"] = leaving[spans(node_starts[end_nodes], counts)]
    return turns


def _apply_rules(
    arcs: np.ndarray, turns: np.ndarray, rules: TurnRules, state_arcs: np.ndarray
) -> None:
    for state in {state for state, _ in (*rules.banned, *rules.through_copy)} | set(rules.only):
        arc = arcs[state_arcs[state]]
        for turn in turns[arc["first_turn"] : arc["end_turn"]]:
            edge = int(arcs[turn["arc"]]["edge"])
            if (state, edge) in rules.banned or edge not in rules.only.get(state, (edge,)):
                turn["kind"] = g.BANNED
            if (state, edge) in rules.through_copy:
                turn["arc"] = state_arcs[rules.through_copy[state, edge]]


@kernel
def _describe_turns(graph: g.Graph) -> None:
    """Give each turn its angle, and its kind unless a rule has banned it."""
    bearings = np.empty(len(graph.arcs))
    for arc in range(len(bearings)):
        bearings[arc] = g.bearing_at(graph, arc, 0.0)
    for arc in range(len(bearings)):
        turns = graph.turns[graph.arcs[arc]["first_turn"] : graph.arcs[arc]["end_turn"]]
        for turn in turns:
            turn["degrees"] = g.degrees_between(bearings[arc ^ 1] + 180, bearings[turn["arc"]])
            if turn["arc"] == arc ^ 1:
                turn["degrees"] = 180
            elif len(turns) == 2 and turn["kind"] == g.CHOSEN:
                turn["kind"] = g.ONLY_WAY_ON
            if graph.arcs[turn["arc"]]["edge"] < 0 <= graph.arcs[arc]["edge"]:
                turn["kind"] = g.INTO_WRONG_WAY
