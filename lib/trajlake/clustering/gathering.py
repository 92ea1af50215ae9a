"""Gather points into trips: at once in memory, or piece by piece through a shuffle."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from trajlake.clustering.aspects import flatten
from trajlake.core.values import Column, encode, text, whole


def gather_trips(points: pa.Table, columns: Sequence[str]) -> pa.Table:
    """Return one row per trip, in order of first appearance, with the columns as lists of text."""
    ids, order, offsets = _by_trip(points["trip_id"])
    lists = {}
    for column in columns:
        values = _coded(points[column])
        lists[column] = pa.ListArray.from_arrays(
            offsets, values if order is None else values.take(order)
        )
    return pa.table({"trip_id": ids, **lists})


def deal(trips: pa.Table, buckets: int) -> Iterator[tuple[int, pa.Table]]:
    """Split one piece's trips by a hash of their ids, so that a trip's parts meet in one bucket."""
    from trajlake.core.arrays import group, hash_text

    order, starts = group((hash_text(trips["trip_id"]) % buckets).astype(np.int64), buckets)
    for bucket, (start, stop) in enumerate(pairwise(starts)):
        if start < stop:
            yield bucket, compacted(trips.take(order[start:stop]))


def join_parts(parts: pa.Table) -> pa.Table:
    """Return one row per trip, from rows that may each hold a part of one."""
    parts = parts.unify_dictionaries().combine_chunks()
    ids, order, firsts = _by_trip(parts["trip_id"])
    if len(ids) == len(parts):
        return parts
    lists = {}
    for column in parts.column_names[1:]:
        values, offsets = flatten(parts[column] if order is None else parts[column].take(order))
        lists[column] = pa.ListArray.from_arrays(offsets[firsts], values)
    return pa.table({"trip_id": ids, **lists})


def compacted(trips: pa.Table) -> pa.Table:
    """Drop the words that these rows do not use, where they would outweigh the rows."""
    for at, name in enumerate(trips.column_names[1:], 1):
        values, offsets = flatten(trips[name])
        if 8 * len(values.dictionary) > len(values):
            used = values.indices.dictionary_encode()
            values = pa.DictionaryArray.from_arrays(
                used.indices, values.dictionary.take(used.dictionary)
            )
            trips = trips.set_column(at, name, pa.ListArray.from_arrays(offsets, values))
    return trips


def _by_trip(trip_ids: Column) -> tuple[pa.Array, np.ndarray | None, np.ndarray]:
    """Return the trips, the order that groups the rows by trip unless they are, and the starts."""
    coded = _coded(trip_ids)
    trips = coded.dictionary.dictionary_encode()  # Padded spellings of an id are one id.
    which = trips.indices.to_numpy()[coded.indices.to_numpy()]
    sizes = np.bincount(which)
    order = None if np.all(which[1:] >= which[:-1]) else np.argsort(which, kind="stable")
    return trips.dictionary[: len(sizes)], order, np.append(0, sizes.cumsum()).astype(np.int32)


def _coded(column: Column) -> pa.DictionaryArray:
    """Hash the values once. All later work is on their few distinct spellings."""
    values = whole(column)
    if pa.types.is_dictionary(values.type) and not values.indices.null_count:
        which, words = values.indices.cast(pa.int32()), text(values.dictionary)
    else:
        which, words = encode(values)
    return pa.DictionaryArray.from_arrays(which, words.fill_null(""), safe=False)
