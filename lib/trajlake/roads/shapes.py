"""Mend the two faults that edge geometry commonly arrives with."""

from dataclasses import replace

import numpy as np
import shapely

from trajlake.roads.edges import Edges, place_hashes, spans


def joined(parts: shapely.MultiLineString) -> shapely.Geometry:
    """Return one line through parts that come in any order, with gaps and slivers between."""
    pieces = [shapely.get_coordinates(p) for p in parts.geoms if p.length > parts.length / 1000]
    if not pieces:
        return shapely.LineString(shapely.get_coordinates(parts))
    starts, ends = (np.array([piece[at] for piece in pieces]) for at in (0, -1))
    gaps = np.linalg.norm(ends[:, None] - starts[None], axis=2)
    np.fill_diagonal(gaps, np.inf)
    order = [gaps.min(axis=0).argmax()]  # the start that no other part leads to
    while len(order) < len(pieces):
        gaps[:, order[-1]] = np.inf
        order.append(gaps[order[-1]].argmin())
    return shapely.LineString(np.concatenate([pieces[at] for at in order]))


def drawn_from_source(edges: Edges) -> Edges:
    """Reverse the lines that run from target to source, as when two directions share a shape.

    A node lies where most of its edges have an end.
    """
    first, last = edges.starts[:-1], edges.starts[1:] - 1
    ends = [place_hashes(edges.lon[at], edges.lat[at]) for at in (first, last)]
    keys = [end + node.astype(np.uint64) for node in edges.node_numbers() for end in ends]
    _, which, votes = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
    source_first, source_last, target_first, target_last = votes[which].reshape(4, -1)
    backwards = source_last + target_first > source_first + target_last
    if not backwards.any():
        return edges
    rows = spans(np.where(backwards, last, first), last - first + 1, 1 - 2 * backwards)
    return replace(edges, lon=edges.lon[rows], lat=edges.lat[rows])
