"""MAT-Tree on Spark. Tasks run the in-memory kernels; the driver sees a sample and the splits."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from scipy import sparse

from trajlake.clustering import aspects as matrix
from trajlake.clustering import memory, paper
from trajlake.clustering.aspects import Aspect
from trajlake.clustering.routing import Routes, find_leaves
from trajlake.clustering.settings import ClusterSettings
from trajlake.clustering.sources import TripSource
from trajlake.clustering.tree import ClusterTree, Node
from trajlake.core.packing import pack, unpack
from trajlake.core.times import TIMESTAMP
from trajlake.lake.packed import on_disk

_NODES_PER_TASK = 256
_PACKED = pa.schema({"counts": pa.binary()})
_SUMS, _CHOICES = (
    pa.schema(dict.fromkeys(kind._fields, pa.int64())) for kind in (paper.Sums, paper.Choices)
)


def fit(source: TripSource, settings: ClusterSettings) -> memory.Clustering:
    """Grow a tree on all of the source. The result holds only the sampled trips."""
    trips = source.count()
    sample = source.sample(settings.sample_trips, settings.seed, trips)
    if settings.criterion == "gain" or trips == sample.num_rows:
        return memory.fit(sample, settings, source.names)
    aspects = memory.learn(sample, settings, source.names)
    values = source.map(lambda rows: matrix.list_values(rows, aspects), matrix.VALUES)
    complete = matrix.with_all_values(aspects, values.distinct().toArrow())
    tree = ClusterTree(settings, complete, _grow_by_levels(source, complete, settings, trips))
    return memory.routed(tree, sample)


def assign(tree: ClusterTree, source: TripSource) -> DataFrame:
    """Return each trip's key and day, `cluster_id` and `unseen_values`, in one pass."""
    columns = {"trip_id": pa.string(), "started_at": TIMESTAMP, "day": pa.date32()}
    columns = {c: kind for c, kind in columns.items() if c in ("trip_id", *source.frame.columns)}
    schema = pa.schema(columns | {"cluster_id": pa.string(), "unseen_values": pa.int32()})
    bare = replace(tree, nodes=[replace(node, rule=None) for node in tree.nodes])
    return source.without(tree.idle_aspects).map(lambda trips: memory.assign(bare, trips), schema)


def _grow_by_levels(
    source: TripSource, aspects: Sequence[Aspect], settings: ClusterSettings, trips: int
) -> list[Node]:
    width = int(matrix.first_features(aspects)[-1]) + 1
    encoded = source.map(lambda rows: _packed(matrix.count_features(rows, aspects)), _PACKED)
    with on_disk(encoded) as counts:
        return paper.grow_levels(
            trips,
            settings,
            lambda nodes, level: _choose(counts, width, Routes.of(nodes), level, settings),
        )


def _choose(
    packed: DataFrame, width: int, routes: Routes, level: paper.Level, settings: ClusterSettings
) -> paper.Choices:
    """One pass: sum in each task, add the sums up by node, and choose where they meet."""

    def add_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for buffer in (buffer for batch in batches for buffer in batch["counts"]):
            counts = _unpacked(buffer, width)
            sums = paper.level_sums(
                paper.as_share(counts, settings), find_leaves(routes, counts), level
            )
            yield pa.record_batch(list(sums), schema=_SUMS)

    def pick(rows: pa.Table) -> pa.Table:
        sums = paper.Sums(*(rows[name].to_numpy() for name in _SUMS.names))
        return pa.table(list(paper.choose_splits(sums, level, settings)), schema=_CHOICES)

    shares = packed.mapInArrow(add_up, from_arrow_schema(_SUMS))
    sums = shares.groupBy(*_SUMS.names[:-1]).agg(F.sum("total").alias("total"))
    bucket = F.abs(F.hash("node") % math.ceil(len(level.nodes) / _NODES_PER_TASK))
    by_bucket = sums.withColumn("bucket", bucket).groupBy("bucket")
    chosen = by_bucket.applyInArrow(pick, from_arrow_schema(_CHOICES)).toArrow()
    return paper.Choices(*(column.to_numpy() for column in chosen.columns))


def _packed(counts: sparse.csr_array) -> pa.Table:
    entries = {"feature": counts.indices, "times": counts.data}
    starts = counts.indptr.astype(np.int32)
    rows = pa.table({name: pa.ListArray.from_arrays(starts, v) for name, v in entries.items()})
    return pa.table([[pack(rows)]], schema=_PACKED)


def _unpacked(buffer: pa.BinaryScalar, width: int) -> sparse.csr_array:
    rows = unpack([buffer])
    (features, starts), (times, _) = map(matrix.flatten, rows.columns)
    return sparse.csr_array((times.to_numpy(), features.to_numpy(), starts), (len(rows), width))
