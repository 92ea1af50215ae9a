"""MSM (Furtado et al. 2016) and MUITAS (Petry et al. 2019) between all pairs of trips.

Two points score the summed weight of the groups of aspects on which they match in full; in MSM
every aspect is its own group. Each point takes its best partner in the other trip, and both
directions are added up and divided by the two trips' points together.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from trajlake.clustering.aspects import distinct_texts, flatten, is_list
from trajlake.clustering.settings import ClusterSettings
from trajlake.core.errors import InputError
from trajlake.core.values import numbers
from trajlake.roads.jit import inner, kernel

# Points scored at a time: their codes and scores stay in the first-level cache.
_BLOCK = 1024
_TRIPS_AT_ONCE = 64


class _Points(NamedTuple):
    """The distinct points, one row per aspect. Point p matches codes `low` to `low + span`."""

    codes: np.ndarray
    low: np.ndarray
    span: np.ndarray
    group_starts: np.ndarray
    weights: np.ndarray


def msm(trips: pa.Table, settings: ClusterSettings) -> np.ndarray:
    return _similarity(trips, [(aspect,) for aspect in settings.aspects], settings)


def muitas(trips: pa.Table, settings: ClusterSettings) -> np.ndarray:
    """Aspects in none of `settings.groups` stand alone."""
    grouped = {aspect for group in settings.groups for aspect in group}
    alone = [(aspect,) for aspect in settings.aspects if aspect not in grouped]
    return _similarity(trips, [*alone, *filter(None, settings.groups)], settings)


def _similarity(
    trips: pa.Table, groups: Sequence[Sequence[str]], settings: ClusterSettings
) -> np.ndarray:
    names = [aspect for group in groups for aspect in group]
    if unknown := {*names, *settings.within} - set(settings.aspects):
        raise InputError(f"`groups` or `within` names '{min(unknown)}', which is not an aspect")
    columns, offsets = _as_points(trips, names)
    matches = np.array([_matches(name, columns[name], settings.within) for name in names], np.int32)
    _, first, which = np.unique(matches[:, 0], axis=1, return_index=True, return_inverse=True)
    codes, low, span = (np.ascontiguousarray(matches[:, part][:, first]) for part in range(3))
    weights = np.array([np.mean([settings.weights.get(a, 1.0) for a in group]) for group in groups])
    group_starts = np.cumsum([0, *map(len, groups)])
    points = _Points(codes, low, span, group_starts, (weights / weights.sum()).astype(np.float32))
    visits = sparse.csr_array((np.ones(len(which), np.float32), which, offsets.copy()))
    visits.sum_duplicates()
    parity = np.empty((len(trips), len(trips)), np.float32)
    for at in range(0, len(trips), _TRIPS_AT_ONCE):
        some = visits[at : at + _TRIPS_AT_ONCE]
        parity[at : at + _TRIPS_AT_ONCE] = (visits @ _best(points, some.indptr, some.indices)).T
    lengths = np.diff(offsets).astype(np.float32)
    return np.minimum((parity + parity.T) / np.maximum(lengths[:, None] + lengths, 1), 1)


def _as_points(trips: pa.Table, names: Sequence[str]) -> tuple[dict[str, pa.Array], np.ndarray]:
    """Return each aspect's value at each point. A trip's own value holds at all of its points."""
    flat = {name: flatten(trips[name]) for name in names}
    lists = [name for name in names if is_list(trips[name].type)]
    offsets = flat[lists[0] if lists else names[0]][1]
    if uneven := [name for name in lists if not np.array_equal(flat[name][1], offsets)]:
        raise InputError(
            f"MSM and MUITAS compare points, and the aspects '{lists[0]}' and '{uneven[0]}' "
            "belong to different points of a trip; leave one of them out"
        )
    trip = np.repeat(np.arange(len(trips)), np.diff(offsets))
    return {n: flat[n][0] if n in lists else flat[n][0].take(trip) for n in names}, offsets


def _matches(name: str, values: pa.Array, within: Mapping[str, float]) -> list[np.ndarray]:
    """Return each point's code, and the run of codes that it matches. Missing matches missing."""
    if name not in within:
        which, texts = distinct_texts(values)
        codes = texts.dictionary_encode().indices.to_numpy()[which]
        return [codes, codes, np.zeros_like(codes)]
    distinct, codes = np.unique(numbers(values), return_inverse=True)
    # The slack keeps 8.3 within 0.5 of 7.8, which floating point alone does not.
    reach = within[name] * (1 + 1e-9)
    low = np.searchsorted(distinct, distinct - reach, "left")
    high = np.searchsorted(distinct, distinct + reach, "right") - 1
    return [codes, low[codes], (high - low)[codes]]


@kernel
def _best(points: _Points, starts: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return each distinct point's (row) score with its best partner in each trip (column)."""
    count = points.codes.shape[1]
    result = np.empty((count, len(starts) - 1), np.float32)
    best, score = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    matching = np.empty(_BLOCK, np.float32)
    for first in range(0, count, _BLOCK):
        size = min(_BLOCK, count - first)
        for trip in range(len(starts) - 1):
            best[:] = 0
            for point in members[starts[trip] : starts[trip + 1]]:
                _score(points, point, first, score[:size], matching)
                for at in range(size):
                    best[at] = best[at] if best[at] > score[at] else score[at]
            for at in range(size):
                result[first + at, trip] = best[at]
    return result


@inner
def _score(
    points: _Points, point: int, first: int, score: np.ndarray, matching: np.ndarray
) -> None:
    """Score one point against a block of others, in loops that the compiler turns into SIMD."""
    for at in range(len(score)):
        score[at] = 0
    for group in range(len(points.weights)):
        start, stop = points.group_starts[group], points.group_starts[group + 1]
        weight = points.weights[group]
        for aspect in range(start, stop):
            codes = points.codes[aspect, first : first + len(score)]
            low, span = points.low[aspect, point], np.uint32(points.span[aspect, point])
            for at in range(len(score)):
                earned = weight if aspect == start else matching[at]
                earned = earned if np.uint32(codes[at] - low) <= span else np.float32(0)
                if aspect == stop - 1:
                    score[at] += earned
                else:
                    matching[at] = earned
