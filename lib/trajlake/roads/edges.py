"""Directed edges as every road reader returns them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from trajlake.core.arrays import offsets_of


@dataclass(frozen=True)
class Restriction:
    """A run of two or more edges, by row, that may not be driven or (`only`) may not be left."""

    edges: tuple[int, ...]
    only: bool = False


@dataclass(frozen=True)
class Edges:
    """Edge k is row k of `table` and has the vertices `starts[k]:starts[k + 1]`."""

    table: pa.Table  # edge_id, source, target, speed_mps (NaN where unknown), expressway
    lon: np.ndarray
    lat: np.ndarray
    starts: np.ndarray
    restrictions: tuple[Restriction, ...] = ()

    def node_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each edge's source and target as numbers from 0."""
        names = pa.chunked_array(self.table["source"].chunks + self.table["target"].chunks)
        numbers = names.combine_chunks().dictionary_encode().indices.to_numpy()
        return numbers[: len(self.table)], numbers[len(self.table) :]


def spans(first: np.ndarray, counts: np.ndarray, step: np.ndarray | int = 1) -> np.ndarray:
    """Return the ranges that begin at `first` and have `counts` members, end to end."""
    within = np.arange(counts.sum()) - np.repeat(offsets_of(counts)[:-1], counts)
    return np.repeat(first, counts) + within * np.repeat(
        np.broadcast_to(step, counts.shape), counts
    )


def place_hashes(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Return a 64-bit number for each point that is equal for points equal to a centimetre."""
    x, y = (np.rint(degrees * 1e7).astype(np.int64).view(np.uint64) for degrees in (lon, lat))
    mixed = x * np.uint64(0x9E3779B97F4A7C15) + y
    return (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
