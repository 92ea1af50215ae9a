"""A seeded order of trips that depends on their ids alone, so memory and Spark draw one sample."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

KEY = ("trip_id", "started_at")
RANKS = 1 << 32
# A checksum is linear in its input; multiplying by an odd number spreads similar ids apart.
SCRAMBLE = 1_597_334_677


def sample_rows(trips: pa.Table, size: int, seed: int) -> np.ndarray:
    """Return the rows of the first `size` trips in the seeded order."""
    keys = pa.table({"rank": ranks(trips, seed), **{key: trips[key] for key in carried(trips)[:2]}})
    order = pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names])
    return order[:size].to_numpy().astype(np.int64)


def ranks(trips: pa.Table, seed: int) -> np.ndarray:
    """Scramble the checksum of "seed:trip_id:start in microseconds"."""
    parts = [trips["trip_id"].cast(pa.string())]
    if "started_at" in carried(trips):
        parts.append(trips["started_at"].cast(pa.int64()).fill_null(0).cast(pa.string()))
    keys = pc.binary_join_element_wise(str(seed), *parts, ":")
    sums = np.fromiter(map(zlib.crc32, keys.cast(pa.binary()).to_pylist()), np.int64)
    return sums * SCRAMBLE % RANKS


def carried(trips: pa.Table) -> list[str]:
    """Return the columns that go with a trip from its source to its row of `clusters`."""
    timed = [field.name for field in trips.schema if pa.types.is_temporal(field.type)]
    return ["trip_id", *(name for name in ("started_at", "day") if name in timed)]
