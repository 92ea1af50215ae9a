"""The paper's measures of a matching (its equations 16 to 19), and Newson and Krumm's mismatch.

Edges are numbers from 0, and -1 is no edge: an unmatched fix, or a gap in an alignment.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trajlake.core.arrays import offsets_of, owners
from trajlake.roads.jit import kernel

NONE = -1
_BLEU_ORDER = 3


class Sequences(NamedTuple):
    """Trip k has the edges `edges[starts[k]:starts[k + 1]]`."""

    edges: np.ndarray
    starts: np.ndarray

    def segments(self) -> "Sequences":
        """Drop unmatched fixes and repeats: a point-level route as a segment-level one."""
        trip, edges = owners(self.starts)[self.edges != NONE], self.edges[self.edges != NONE]
        new = (np.diff(edges, prepend=NONE) != 0) | (np.diff(trip, prepend=-1) != 0)
        return Sequences(
            edges[new], offsets_of(np.bincount(trip[new], minlength=len(self.starts) - 1))
        )


def point_scores(true: Sequences, found: Sequences) -> dict[str, float]:
    """Score sequences that have an entry for each fix."""
    return _agreement(true.edges, found.edges) | {"bleu": bleu(true, found)}


def segment_scores(true: Sequences, found: Sequences) -> dict[str, float]:
    """Score sequences of any lengths, after aligning each trip's pair."""
    return _agreement(*align(true, found)) | {"bleu": bleu(true, found)}


def _agreement(true: np.ndarray, found: np.ndarray) -> dict[str, float]:
    """AHD is the share of places that agree. F is each edge's F1, weighted by its true count."""
    agree, size = (
        (true == found) & (true != NONE),
        max(true.max(initial=0), found.max(initial=0)) + 1,
    )
    hits, wanted, given = (
        np.bincount(e[e != NONE], minlength=size) for e in (true[agree], true, found)
    )
    f_score = (2 * hits / np.maximum(wanted + given, 1)) @ wanted / max(wanted.sum(), 1)
    return {"ahd": float(agree.sum() / max(len(agree), 1)), "f_score": float(f_score)}


def align(true: Sequences, found: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """Return all trips' Needleman-Wunsch alignments, end to end and with NONE for gaps."""
    pairs = _align(*(np.array(column, np.int64) for column in (*true, *found)))
    return pairs[::-1, 0], pairs[::-1, 1]


@kernel
def _align(
    true: np.ndarray, true_starts: np.ndarray, found: np.ndarray, found_starts: np.ndarray
) -> np.ndarray:
    pairs, count = np.full((len(true) + len(found), 2), NONE), 0
    for trip in range(len(true_starts) - 2, -1, -1):
        a, b = (
            true[true_starts[trip] : true_starts[trip + 1]],
            found[found_starts[trip] : found_starts[trip + 1]],
        )
        moves, i, j = _best_moves(a, b), len(a), len(b)
        while i or j:
            move = moves[i, j]
            if move & 1:
                i -= 1
                pairs[count, 0] = a[i]
            if move & 2:
                j -= 1
                pairs[count, 1] = b[j]
            count += 1
    return pairs[:count]


@kernel
def _best_moves(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Say how each pair of prefixes best ends: bit 1 takes from `a`, bit 2 from `b`.

    A match scores 1; a mismatch and a gap -1.
    """
    moves, scores = np.full((len(a) + 1, len(b) + 1), 2, np.int8), -np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        diagonal, scores[0], moves[i, 0] = scores[0], -i, 1
        for j in range(1, len(b) + 1):
            both, up, left = (
                diagonal + (1 if a[i - 1] == b[j - 1] else -1),
                scores[j] - 1,
                scores[j - 1] - 1,
            )
            diagonal, scores[j] = scores[j], max(both, up, left)
            moves[i, j] = 3 if scores[j] == both else 1 if scores[j] == up else 2
    return moves


def bleu(true: Sequences, found: Sequences) -> float:
    """Return the mean BLEU-3 of the trips. A shorter trip is scored on the chunks that it has."""
    trips, wanted, given = len(true.starts) - 1, np.diff(true.starts), np.diff(found.starts)
    product, orders = np.ones(trips), np.clip(np.minimum(wanted, given), 1, _BLEU_ORDER)
    for size in range(1, _BLEU_ORDER + 1):
        shared = pd.concat([_chunks(true, size), _chunks(found, size)], axis=1, join="inner").min(
            axis=1
        )
        hits = np.bincount(
            shared.index.get_level_values(0).astype(int), shared.to_numpy(float), trips
        )
        product *= np.where(size <= orders, hits / np.maximum(given - size + 1, 1), 1)
    return float(np.mean(np.minimum(given / np.maximum(wanted, 1), 1) * product ** (1 / orders)))


def _chunks(sequences: Sequences, size: int) -> pd.Series:
    """Count each trip's runs of `size` edges."""
    trip = owners(sequences.starts)
    first = np.flatnonzero(np.arange(len(trip)) + size <= sequences.starts[trip + 1])
    return pd.DataFrame(
        np.stack([trip[first], *(sequences.edges[first + k] for k in range(size))], axis=1)
    ).value_counts(sort=False)


def mismatch(true: Sequences, found: Sequences, length_m: np.ndarray) -> float:
    """Return the metres wrongly added or left out, over the true metres."""
    surplus = _chunks(found, 1).sub(_chunks(true, 1), fill_value=0)
    wrong_m = surplus.abs().to_numpy() @ length_m[surplus.index.get_level_values(1)]
    return float(wrong_m / length_m[true.edges].sum())
