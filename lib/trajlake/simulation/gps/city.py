"""A generated street plan, for when there is no road file to simulate on."""

import numpy as np
import pyarrow as pa
import shapely

_CORNER = np.array([117.2, 31.8])
_METRES_PER_DEGREE = np.array([94_700, 110_900])
_AVENUE_EVERY = 5


def grid_city(blocks: int = 30, block_m: float = 140, seed: int = 0) -> pa.Table:
    """Return the edges of a bent grid: fast avenues, and side streets, some one-way or missing."""
    rng, side = np.random.default_rng(seed), blocks + 1
    row, column = np.divmod(np.arange(side * side), side)
    nodes = (np.stack([column, row], axis=1) + rng.uniform(-0.22, 0.22, (len(row), 2))) * block_m
    east, north = np.flatnonzero(column < blocks), np.flatnonzero(row < blocks)
    a, b, street = (
        np.r_[east, north],
        np.r_[east + 1, north + side],
        np.r_[row[east], column[north]],
    )
    avenue = (street % _AVENUE_EVERY == 0) | (street == blocks)
    built = avenue | (rng.random(len(a)) > 0.06)
    way = np.where(avenue, 0, rng.choice([0, 0, 0, 0, 1, -1], side)[street])
    bend = (nodes[a] + nodes[b]) / 2 + rng.normal(0, block_m / 25, (len(a), 2))
    shapes = np.stack([nodes[a], bend, nodes[b]], axis=1) / _METRES_PER_DEGREE + _CORNER
    ahead, back = built & (way >= 0), built & (way <= 0)
    lines = shapely.linestrings(np.concatenate([shapes[ahead], shapes[back, ::-1]]).round(7))
    columns = {
        "edge_id": np.arange(len(lines)),
        "source": np.r_[a[ahead], b[back]],
        "target": np.r_[b[ahead], a[back]],
        "geometry": shapely.to_wkb(lines),
        "speed_mps": np.where(np.r_[avenue[ahead], avenue[back]], 16.7, 8.3),
    }
    return pa.table(columns)
