"""The spatial index: a grid of about 100 m whose cells are hashed into buckets of segments.

Hashing keeps its size in step with the roads, however much empty land lies between them.
"""

import numpy as np

from trajlake.roads.graph import GRID, Graph, metres_per_degree, project, unwrapped
from trajlake.roads.jit import inner, kernel

HIT = np.dtype([("line", "i4"), ("along_m", "f4"), ("distance_m", "f4")], align=True)
MAX_HITS = 1 << 16
_CELL_DEGREES = 0.001


def build_index(vertices: np.ndarray, west: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a graph's `grid`, `bucket_starts` and `segments`."""
    stretch = 1 / max(np.cos(np.radians(vertices["lat"].mean())), 0.05)
    grid = np.array([(west, _CELL_DEGREES * stretch, _CELL_DEGREES)], GRID)
    cells = (
        len(vertices) + vertices["along_m"][np.diff(vertices["line"], append=-1) != 0].sum() / 100
    )
    buckets = 1 << max(int(cells).bit_length(), 10)
    return grid, *_fill_buckets(vertices, grid, buckets)


@inner
def _bucket(column: int, row: int, buckets: int) -> int:
    # Neighbours in a row stay neighbours in memory.
    return (column + ((row * 0x9E3779B1) >> 7)) & (buckets - 1)


@inner
def _cell(degrees: float, size: float) -> int:
    return int((degrees + 360) / size)


@inner
def _file_segment(
    vertices: np.ndarray, vertex: int, grid: np.ndarray, ends: np.ndarray, segments: np.ndarray
) -> None:
    """Count a segment in each cell that it crosses or, once `segments` has room, list it there."""
    a, b, size = vertices[vertex], vertices[vertex + 1], grid[0]
    south, north = min(a["lat"], b["lat"]), max(a["lat"], b["lat"])
    for row in range(_cell(south, size["cell_lat"]), _cell(north, size["cell_lat"]) + 1):
        one, other = a["lon"], b["lon"]
        if north > south:
            slope, bottom = (other - one) / (b["lat"] - a["lat"]), row * size["cell_lat"] - 360
            other = one + slope * (min(north, bottom + size["cell_lat"]) - a["lat"])
            one = one + slope * (max(south, bottom) - a["lat"])
        first = _cell(min(one, other), size["cell_lon"])
        for column in range(first, _cell(max(one, other), size["cell_lon"]) + 1):
            bucket = _bucket(column, row, len(ends) - 1) + 1
            if len(segments):
                segments[ends[bucket]] = vertex
            ends[bucket] += 1


@kernel
def _fill_buckets(
    vertices: np.ndarray, grid: np.ndarray, buckets: int
) -> tuple[np.ndarray, np.ndarray]:
    ends, total = np.zeros(buckets + 1, np.int32), 0
    for listing in range(2):
        segments = np.empty(total, np.int32)
        for vertex in range(len(vertices) - 1):
            if vertices[vertex]["line"] == vertices[vertex + 1]["line"]:
                _file_segment(vertices, vertex, grid, ends, segments)
        if not listing:
            for bucket in range(len(ends)):
                ends[bucket], total = total, total + ends[bucket]
    return ends, segments


@inner
def lines_near(graph: Graph, lon: float, lat: float, radius_m: float, hits: np.ndarray) -> int:
    """Fill `hits` with the nearest point of each pass of a line within the radius; count them."""
    lon, size, count = unwrapped(graph, lon), graph.grid[0], 0
    east_m, north_m = metres_per_degree(lat)
    wide, high = radius_m / max(east_m, 100.0), radius_m / north_m
    west, east = _cell(lon - wide, size["cell_lon"]), _cell(lon + wide, size["cell_lon"])
    for row in range(_cell(lat - high, size["cell_lat"]), _cell(lat + high, size["cell_lat"]) + 1):
        column, buckets = west, len(graph.bucket_starts) - 1
        while column <= east:  # once, unless the row wraps round the table
            first = _bucket(column, row, buckets)
            end = min(first + east + 1 - column, buckets)
            column += end - first
            for vertex in graph.segments[graph.bucket_starts[first] : graph.bucket_starts[end]]:
                # Every segment is written and only near ones are counted, which needs no branch.
                hit = hits[count]
                squared_m, hit["along_m"] = project(graph, vertex, lon, lat, east_m, north_m)
                hit["line"], hit["distance_m"] = graph.vertices[vertex]["line"], np.sqrt(squared_m)
                count = min(count + (squared_m <= radius_m * radius_m), len(hits) - 1)
    return _merge_passes(hits, count)


@inner
def _merge_passes(hits: np.ndarray, count: int) -> int:
    """Keep the nearest of the hits that belong to one pass of one line."""
    kept, seen = 0, 0
    for hit in hits[:count]:
        bit = 1 << (hit["line"] & 63)
        same = _same_pass(hits, kept, hit) if seen & bit else -1
        if same < 0:
            hits[kept], kept, seen = hit, kept + 1, seen | bit
        elif hit["distance_m"] < hits[same]["distance_m"]:
            hits[same] = hit
    return kept


@inner
def _same_pass(hits: np.ndarray, count: int, hit: np.void) -> int:
    for at in range(count - 1, -1, -1):
        other = hits[at]
        # Unless a road doubles back, the way along it is no longer than that by the point.
        by_point_m = hit["distance_m"] + other["distance_m"] + 10
        if other["line"] == hit["line"] and abs(other["along_m"] - hit["along_m"]) <= by_point_m:
            return at
    return -1
