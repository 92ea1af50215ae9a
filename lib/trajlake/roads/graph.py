"""The arrays that kernels see of a road network, and the geometry on them.

A *line* is a stretch of road, stored once. Line k carries two *arcs*: 2k runs with its vertices
and 2k + 1 against them, so `arc ^ 1` is always the way back. An arc is an edge of the road file,
or else the wrong way along a one-way edge. *Turns* lead from an arc to the arcs that start where
it ends, illegal ones included and marked, because vehicles do take them.
"""

from typing import NamedTuple

import numpy as np

from trajlake.roads.jit import inner

WRONG_WAY = -1  # the `edge` of an arc that may not be driven
MAX_DEGREE = 1024  # of a node

# Kinds of turn. The first two are legal.
CHOSEN, ONLY_WAY_ON, BANNED, INTO_WRONG_WAY = range(4)

ARC = np.dtype(
    [
        ("end_lon", "f4"),  # good to a metre, which is enough to steer a search
        ("end_lat", "f4"),
        ("length_m", "f4"),
        ("speed_mps", "f4"),  # NaN where unknown
        ("pace", "f4"),  # time per metre, as a multiple of the network's usual one
        ("edge", "i4"),
        ("first_turn", "i4"),
        ("end_turn", "i4"),
    ],
    align=True,
)
TURN = np.dtype([("arc", "i4"), ("kind", "u1"), ("degrees", "u1")], align=True)
VERTEX = np.dtype([("lon", "f8"), ("lat", "f8"), ("along_m", "f4"), ("line", "i4")], align=True)
GRID = np.dtype([("west", "f8"), ("cell_lon", "f8"), ("cell_lat", "f8")], align=True)


class Graph(NamedTuple):
    """Read-only arrays, in memory or mapped from a file."""

    arcs: np.ndarray
    turns: np.ndarray
    vertices: np.ndarray
    line_starts: np.ndarray  # line k has vertices line_starts[k]:line_starts[k + 1]
    edge_arcs: np.ndarray  # the arc of each edge
    grid: np.ndarray  # one GRID record
    bucket_starts: np.ndarray  # the spatial index: see index.py
    segments: np.ndarray


@inner
def metres_per_degree(lat: float) -> tuple[float, float]:
    """Return the length of a degree east and of a degree north, on the WGS 84 ellipsoid."""
    x = np.radians(lat) ** 2  # the cosine's series is several times faster than the library's
    cosine = 1 - x / 2 * (1 - x / 12 * (1 - x / 30 * (1 - x / 56 * (1 - x / 90 * (1 - x / 132)))))
    sine_squared = 1 - cosine * cosine
    return cosine * (111_319.49 + 373.6 * sine_squared), 110_574.27 + 1_115.0 * sine_squared


@inner
def unwrapped(graph: Graph, lon: float) -> float:
    """Return `lon` as the graph stores it: past 180 where the roads cross the antimeridian."""
    return lon + 360 if lon < graph.grid[0]["west"] else lon


@inner
def along_line(graph: Graph, arc: int, offset_m: float) -> float:
    """Turn an offset on an arc into one on its line, or back."""
    return graph.arcs[arc]["length_m"] - offset_m if arc & 1 else offset_m


@inner
def segment_at(graph: Graph, line: int, along_m: float) -> int:
    """Return the first vertex of the segment that lies `along_m` into `line`."""
    low, high = graph.line_starts[line], graph.line_starts[line + 1] - 2
    while low < high:
        middle = (low + high + 1) >> 1
        if graph.vertices[middle]["along_m"] <= along_m:
            low = middle
        else:
            high = middle - 1
    return low


@inner
def point_at(graph: Graph, arc: int, offset_m: float) -> tuple[float, float]:
    """Return the `lon, lat` that lies `offset_m` into `arc`."""
    along_m = along_line(graph, arc, offset_m)
    vertex = segment_at(graph, arc >> 1, along_m)
    a, b = graph.vertices[vertex], graph.vertices[vertex + 1]
    share = min(max((along_m - a["along_m"]) / max(b["along_m"] - a["along_m"], 1e-6), 0.0), 1.0)
    return a["lon"] + share * (b["lon"] - a["lon"]), a["lat"] + share * (b["lat"] - a["lat"])


@inner
def bearing_at(graph: Graph, arc: int, offset_m: float) -> float:
    """Return the direction of travel in degrees from north, smoothed over 20 m."""
    lon_a, lat_a = point_at(graph, arc, offset_m - 10)
    lon_b, lat_b = point_at(graph, arc, offset_m + 10)
    east_m, north_m = metres_per_degree(lat_a)
    return np.degrees(np.arctan2((lon_b - lon_a) * east_m, (lat_b - lat_a) * north_m)) % 360


@inner
def degrees_between(bearing: float, other: float) -> float:
    return abs((bearing - other + 180) % 360 - 180)


@inner
def project(
    graph: Graph, vertex: int, lon: float, lat: float, east_m: float, north_m: float
) -> tuple[float, float]:
    """Return the squared distance to a segment, and how far along the line its nearest point is."""
    a, b = graph.vertices[vertex], graph.vertices[vertex + 1]
    x, y = (lon - a["lon"]) * east_m, (lat - a["lat"]) * north_m
    dx, dy = (b["lon"] - a["lon"]) * east_m, (b["lat"] - a["lat"]) * north_m
    share = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
    x, y = x - share * dx, y - share * dy
    return x * x + y * y, a["along_m"] + share * (b["along_m"] - a["along_m"])
