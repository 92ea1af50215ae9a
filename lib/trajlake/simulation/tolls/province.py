"""A generated province: hubs joined by dual carriageways, with stations, gantries and borders."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyproj import Transformer
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import ConvexHull, Delaunay

from trajlake.simulation.tolls.network import TollNetwork, links_on_roads
from trajlake.simulation.tolls.settings import Shape

_HALF_WIDTH_M = 9
_JUNCTION_M = 200
_SHORTEST_SECTION_M = 1200

# Places in the plane are complex numbers, in metres.


class _Arm(NamedTuple):
    """Where one road's two carriageways arrive at a junction, and leave it."""

    arrive: int
    leave: int


def generate_province(gantries: int, shape: Shape, rng: np.random.Generator) -> TollNetwork:
    """Return a network with about `gantries` gantries. `road` numbers those that close a loop."""
    sections = gantries / 2 / (1 - shape.bare_sections)
    hubs, inland, roads, closes_loop = _lay_out(
        max(4, round(sections / shape.sections_per_road)), shape, rng
    )
    lengths = np.array([abs(hubs[a] - hubs[b]) for a, b in roads])
    hubs *= sections * shape.section_m / lengths.sum()
    counts = np.maximum(1, np.diff(np.round(np.cumsum([0, *lengths]) / lengths.sum() * sections)))
    builder = _Builder(shape, rng)
    arms = defaultdict(list)
    degree = np.bincount(np.ravel(roads))
    for number, (a, b) in enumerate(roads):
        builder.road_number = number if closes_loop[number] else -1
        first, last = builder.road(hubs[a], hubs[b], int(counts[number]), border=b >= inland)
        arms[a].append(first)
        arms[b].append(last)
    builder.road_number = -1
    for hub in range(inland):
        builder.junction(
            hubs[hub], arms[hub], degree[hub] == 1 or rng.random() < shape.hub_stations
        )
    return builder.finish()


def _lay_out(
    roads: int, shape: Shape, rng: np.random.Generator
) -> tuple[np.ndarray, int, list[tuple[int, int]], list[bool]]:
    """Join scattered hubs by a tree, some short loops, and roads out to the border.

    Return the hubs, how many of them are inland, the roads, and whether each closes a loop.
    """
    count = max(4, round(roads / (1.05 + shape.loops)))
    side = int(np.ceil(np.sqrt(count * 1.3)))
    cells = rng.choice(side * side, count, replace=False)
    hubs = (
        cells % side
        + rng.uniform(-0.3, 0.3, count)
        + 1j * (cells // side + rng.uniform(-0.3, 0.3, count))
    )
    points = np.column_stack([hubs.real, hubs.imag])
    near = sorted(
        {
            pair
            for corners in np.sort(Delaunay(points).simplices)
            for pair in itertools.combinations(corners, 2)
        }
    )
    a, b = np.transpose(near)
    lengths = np.abs(hubs[a] - hubs[b])
    tree = minimum_spanning_tree(csr_array((lengths, (a, b)), (count, count)))
    joined = sorted((min(pair), max(pair)) for pair in zip(*tree.nonzero(), strict=True))
    in_tree = set(joined)
    others = [
        near[at]
        for at in np.argsort(lengths * rng.lognormal(0, 0.2, len(near)))
        if near[at] not in in_tree
    ]
    loops = others[: max(2, round(count * shape.loops))]
    exits = max(1, round(np.sqrt(count) * 0.8))
    gates = np.resize(rng.permutation(ConvexHull(points).vertices), exits)
    outward = (hubs[gates] - hubs.mean()) * np.exp(1j * rng.uniform(-0.5, 0.5, exits))
    borders = [(gate, count + at) for at, gate in enumerate(gates)]
    hubs = np.append(hubs, hubs[gates] + 0.6 * outward / np.abs(outward))
    return (
        hubs,
        count,
        joined + loops + borders,
        [False] * len(joined) + [True] * len(loops) + [False] * exits,
    )


class _Builder:
    """Collects vertices, directed edges and the nodes that stand on them."""

    def __init__(self, shape: Shape, rng: np.random.Generator) -> None:
        self.shape, self.rng = shape, rng
        self.road_number = -1
        self.vertices: list[complex] = []
        self.edges: list[tuple[int, int, np.ndarray, bool]] = []
        self.nodes: list[tuple[str, int, float, int]] = []

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def vertex(self, place: complex) -> int:
        self.vertices.append(place)
        return len(self.vertices) - 1

    def edge(
        self, source: int, target: int, via: np.ndarray | tuple = (), expressway: bool = True
    ) -> None:
        line = np.array([self.vertices[source], *via, self.vertices[target]])
        self.edges.append((source, target, line, expressway))

    def node(self, node_type: str, fraction: float) -> None:
        """Put a node on the newest edge."""
        self.nodes.append((node_type, len(self.edges) - 1, fraction, self.road_number))

    def road(self, start: complex, end: complex, sections: int, border: bool) -> tuple[_Arm, _Arm]:
        """Build a winding road with junctions along it; return its two ends."""
        length = abs(end - start)
        sections = max(1, min(sections, int(length / _SHORTEST_SECTION_M)))
        spare = max(0.0, 1 - sections * _SHORTEST_SECTION_M / length)
        cuts = np.cumsum(
            [
                0,
                *(
                    (1 - spare) / sections
                    + spare * self.rng.dirichlet([self.shape.regularity] * sections)
                ),
            ]
        )
        waves = np.array([1, 2, sections + 1, 2 * sections + 1])
        heights = self.shape.bendiness * self.rng.normal(0, 1, 4) / waves

        def course(along: np.ndarray) -> np.ndarray:
            return start + (end - start) * (
                along + 1j * np.sin(np.pi * np.outer(along, waves)) @ heights
            )

        trim = min(_JUNCTION_M / length, 0.2 / sections)
        ends = []
        for at in range(sections):
            line = course(np.linspace(cuts[at] + trim, cuts[at + 1] - trim, 12))
            ends.append(self.section(line, border and at == sections - 1, at in (0, sections - 1)))
        for at in range(1, sections):
            arms = [ends[at - 1][1], ends[at][0]]
            self.junction(course(cuts[at : at + 1])[0], arms, self.chance(self.shape.stations))
        return ends[0][0], ends[-1][1]

    def section(self, line: np.ndarray, border: bool, at_hub: bool) -> tuple[_Arm, _Arm]:
        """Build both carriageways between two junctions, each with its gantry."""
        heading = np.gradient(line)
        right = -1j * heading / np.abs(heading) * _HALF_WIDTH_M
        fraction = self.rng.uniform(0.1, 0.9)
        back = 1 - fraction if self.chance(self.shape.twin_gantries) else self.rng.uniform(0.1, 0.9)
        bare = not border and not at_hub and self.chance(self.shape.bare_sections)
        types = ("border_exit", "border_entry") if border else ("gantry", "gantry")
        ends = []
        for side, node_type, at in zip(
            (line + right, (line - right)[::-1]), types, (fraction, back), strict=True
        ):
            source, target = self.vertex(side[0]), self.vertex(side[-1])
            self.edge(source, target, side[1:-1])
            if not bare:
                self.node(node_type, at)
            if not bare and not border and self.chance(self.shape.bypasses):
                bow = (
                    1j
                    * (side[-1] - side[0])
                    * self.rng.uniform(0.1, 0.4)
                    * np.sin(np.linspace(0, np.pi, 12))
                )
                self.edge(source, target, (side - bow)[1:-1])
                if self.chance(0.6):
                    self.node("gantry", 0.5)
            ends += [source, target]
        return _Arm(arrive=ends[3], leave=ends[0]), _Arm(arrive=ends[1], leave=ends[2])

    def junction(self, place: complex, arms: list[_Arm], station: bool) -> None:
        for (at, come), (to, go) in itertools.product(enumerate(arms), repeat=2):
            if at == to:
                if self.chance(self.shape.turnarounds):
                    self.edge(come.arrive, go.leave, (place,))
            # Turning to the next arm is always possible, which keeps the network connected.
            elif (
                to == (at + 1) % len(arms)
                or len(arms) == 2
                or not self.chance(self.shape.missing_turns)
            ):
                self.edge(come.arrive, go.leave)
        if station:
            self.station(place, arms[:1] if self.chance(self.shape.half_stations) else arms)

    def station(self, place: complex, arms: list[_Arm]) -> None:
        """Build a toll plaza beside a junction, its ramps, and the local road behind it."""
        along = place - self.vertices[arms[0].arrive]
        away = along / abs(along) * 1j * self.rng.choice([-1, 1])
        plaza = place + away * self.rng.uniform(300, 1500)
        on, off = (self.vertex(plaza + side * away * 12j) for side in (1, -1))
        street_on, street_off = (self.vertex(self.vertices[end] + away * 300) for end in (on, off))
        self.edge(street_on, on)
        self.node("entry", 0.5)
        self.edge(off, street_off)
        self.node("exit", 0.5)
        self.edge(street_off, street_on, (plaza + away * 400,), expressway=False)
        for arm in arms:
            self.edge(on, arm.leave)
            self.edge(arm.arrive, off)

    def finish(self) -> TollNetwork:
        lon, lat = self.rng.uniform(100, 120), self.rng.uniform(22, 45)
        to_degrees = Transformer.from_crs(
            f"+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84", 4326, always_xy=True
        )
        centre = np.mean(self.vertices)
        edges = pd.DataFrame(self.edges, columns=["source", "target", "line", "expressway"])
        lines = np.array(
            [
                shapely.LineString(np.column_stack([(z - centre).real, (z - centre).imag]))
                for z in edges.line
            ]
        )
        edges["length_m"] = shapely.length(lines)
        nodes = pd.DataFrame(self.nodes, columns=["node_type", "edge", "fraction", "road"])
        nodes["offset_m"] = nodes.fraction * edges.length_m.to_numpy()[nodes.edge]
        places = shapely.get_coordinates(
            shapely.line_interpolate_point(lines[nodes.edge], nodes.offset_m.to_numpy())
        )
        nodes["lon"], nodes["lat"] = np.round(to_degrees.transform(*places.T), 6)
        geometry = shapely.transform(lines, to_degrees.transform, interleaved=False)
        roads = edges[["source", "target", "expressway"]].assign(
            geometry=shapely.to_wkt(geometry, 7)
        )
        links = links_on_roads(edges[edges.expressway], nodes)
        named = _named(nodes, self.rng)[["node_id", "name", "node_type", "lon", "lat", "road"]]
        return TollNetwork(named, links, roads.rename_axis("edge_id").reset_index())


def _named(nodes: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Give ids in the national style, which say nothing about where a node is."""
    is_entry, is_exit = nodes.node_type == "entry", nodes.node_type == "exit"
    code = rng.permutation(len(nodes))
    code[is_exit] = code[is_entry]
    booth = pd.Series(code + 1000).astype(str)
    gantry = pd.Series([f"{0x340000 + number:06X}" for number in code])
    return nodes.assign(
        node_id=np.select([is_entry, is_exit], [booth + "EN", booth + "EX"], gantry),
        name=np.where(is_entry | is_exit, "收费站" + booth, "门架" + gantry),
    )
