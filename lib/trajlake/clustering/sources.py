"""Trips on Spark, as rows or as parcels. Either way tasks see them as Arrow trip tables."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from itertools import chain

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trajlake.clustering import gathering
from trajlake.clustering.aspects import Names
from trajlake.clustering.sampling import KEY, RANKS, SCRAMBLE, ranks, sample_rows
from trajlake.core.errors import InputError
from trajlake.core.times import TIMESTAMP
from trajlake.lake import packed
from trajlake.lake.inputs import Batches, gathered
from trajlake.lake.packed import Parcel

_BATCH_TRIPS = 50_000
_PARCEL_POINTS, _HELD_POINTS = 100_000, 8_000_000

Reader = Callable[[Batches], Iterable[pa.Table]]


@dataclass(frozen=True)
class TripSource(ABC):
    frame: DataFrame
    names: Names = field(default_factory=dict, kw_only=True)

    def map(self, kernel: Callable[[pa.Table], pa.Table], schema: pa.Schema) -> DataFrame:
        """Call `kernel` on the trip table, batch by batch, in tasks."""
        read = self._reader()

        def work(batches: Batches) -> Iterator[pa.Table]:
            return (kernel(trips).select(schema.names).cast(schema) for trips in read(batches))

        return packed.to_rows(self.frame, work, schema)

    def count(self) -> int:
        if not (trips := self._count()):
            raise InputError("there are no trips to cluster")
        return trips

    def sample(self, size: int, seed: int, trips: int) -> pa.Table:
        """Return the trip table of the first `size` trips in the seeded order, out of `trips`."""
        # Ranks are uniform, so nearly every trip can be dropped unsorted, with six sigmas of slack.
        found = self._ranked_below(RANKS * (size + 6 * math.sqrt(size) + 20) / trips, size, seed)
        return found.take(sample_rows(found, size, seed))

    def without(self, aspects: Set[str]) -> "TripSource":
        """Return a source that may leave out these aspects, where that saves reading."""
        return self

    @abstractmethod
    def _reader(self) -> Reader: ...

    @abstractmethod
    def _count(self) -> int: ...

    @abstractmethod
    def _ranked_below(self, rank: float, size: int, seed: int) -> pa.Table: ...


@dataclass(frozen=True)
class TripRows(TripSource):
    """A row per trip, with `trip_id`. `derive` makes any batch of rows into a trip table."""

    derive: Callable[[pa.Table], pa.Table] = pa.table
    # Columns that are costly to read, and the only aspects that need each.
    costly: Mapping[str, Set[str]] = field(default_factory=dict)

    def without(self, aspects: Set[str]) -> TripSource:
        idle = (column for column, users in self.costly.items() if users <= aspects)
        return replace(self, frame=self.frame.drop(*idle))

    def _reader(self) -> Reader:
        derive = self.derive
        return lambda batches: (derive(_in_utc(rows)) for rows in gathered(batches, _BATCH_TRIPS))

    def _count(self) -> int:
        return self.frame.count()

    def _ranked_below(self, rank: float, size: int, seed: int) -> pa.Table:
        frame, own = self.frame, _rank(self.frame, seed)
        if rank < RANKS:
            keys = (key for key in KEY if key in frame.columns)
            frame = frame.where(own < rank).orderBy(own, *keys).limit(size)
        return self.derive(_in_utc(frame.toArrow()))


@dataclass(frozen=True)
class TripParcels(TripSource):
    """Whole trip tables, each keyed by its size. The JVM never sees a single point."""

    @classmethod
    def of(cls, dealt: DataFrame, buckets: int) -> "TripParcels":
        """Join the parts of trips that `deal_points` has dealt out."""

        def work(batches: Batches) -> Iterator[Parcel]:
            for _, _, parts in packed.joined(batches):
                trips = gathering.join_parts(parts)
                for start in range(0, len(trips), _BATCH_TRIPS):
                    batch = gathering.compacted(trips[start : start + _BATCH_TRIPS])
                    yield "trips", len(batch), batch

        return cls(packed.to_parcels(packed.shuffled(dealt, buckets), work))

    def _reader(self) -> Reader:
        return lambda batches: (trips for _, _, trips in packed.each(batches))

    def _count(self) -> int:
        return self.frame.agg(F.sum("key")).collect()[0][0]

    def _ranked_below(self, rank: float, size: int, seed: int) -> pa.Table:
        def work(batches: Batches) -> Iterator[Parcel]:
            for _, _, trips in packed.each(batches):
                yield "sample", 0, gathering.compacted(trips.filter(ranks(trips, seed) < rank))

        [(_, _, found)] = packed.gather(packed.to_parcels(self.frame, work))
        return found.unify_dictionaries().combine_chunks()


def deal_points(pieces: Iterable[pa.Table], columns: list[str], buckets: int) -> Iterator[Parcel]:
    """Deal out several pieces at once, or the parcels would grow as pieces times buckets."""
    held: list[pa.Table] = []
    points, enough = 0, min(buckets * _PARCEL_POINTS, _HELD_POINTS)
    for piece in chain(pieces, [None]):
        if piece is not None and len(piece):
            held.append(gathering.gather_trips(piece, columns))
            points += len(piece)
        if held and (piece is None or points >= enough):
            trips = pa.concat_tables(held).unify_dictionaries().combine_chunks()
            held, points = [], 0
            yield from (("parts", at, parts) for at, parts in gathering.deal(trips, buckets))


def _rank(frame: DataFrame, seed: int) -> Column:
    """`sampling.ranks` as a Spark expression, so that unsampled rows never leave the JVM."""
    parts = [F.lit(seed), F.col("trip_id")]
    if "started_at" in frame.columns:
        parts.append(F.coalesce(F.unix_micros("started_at"), F.lit(0)))
    key = F.concat_ws(":", *(part.cast("string") for part in parts))
    return F.crc32(key.cast("binary")) * SCRAMBLE % RANKS


def _in_utc(rows: pa.Table) -> pa.Table:
    """Spark labels times with its session's zone."""
    fields = (f.with_type(TIMESTAMP) if pa.types.is_timestamp(f.type) else f for f in rows.schema)
    return rows.cast(pa.schema(fields))
