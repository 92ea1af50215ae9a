"""Time `gain` on Spark against one pass that reads the trips and counts their aspects.

    python benchmarks/clustering_scale.py make LAKE --trips 3000000
    python benchmarks/clustering_scale.py time LAKE

With `--points FOLDER` on both, the trips are Parquet files of points instead of the lake's own.

The trips are simulated: about 2,000 features, and 200 corridors that trips join and leave at
various points, losing a read now and then.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from sklearn.metrics import adjusted_mutual_info_score

from trajlake.core.schemas import Table
from trajlake.core.schemas.tolls import TRIPS
from trajlake.core.times import SECOND, TIMESTAMP
from trajlake.lake.lake import Lake
from trajlake.lake.run import open_run
from trajlake.lake.session import get_spark
from trajlake.pipelines.cluster import cluster
from trajlake.pipelines.settings import Settings, load_settings

NODES, CORRIDORS, CORRIDOR_NODES, DAYS, BATCH = 880, 200, 18, 7, 100_000
POINT_ASPECTS = ("node", "hour", "vehicle_type")
FIRST_DAY = 19_877
NAMES = pa.array([f"G{node:05}" for node in range(NODES)])
MADE = pa.schema([TRIPS.schema.field(at) for at in range(7)])


def corridors():
    """Each corridor winds through nearby nodes, so that neighbours share many of them."""
    rng = np.random.default_rng(0)
    steps = rng.integers(1, 4, (CORRIDORS, CORRIDOR_NODES)).cumsum(axis=1)
    return (rng.integers(0, NODES, (CORRIDORS, 1)) + steps) % NODES


def batch_of_trips(number):
    rng = np.random.default_rng(number)
    corridor, stop = rng.integers(0, CORRIDORS, BATCH), np.arange(CORRIDOR_NODES)
    join, leave = rng.geometric(0.6, (2, BATCH, 1)) - 1
    seen = (
        (stop >= join) & (stop < CORRIDOR_NODES - leave) & (rng.random((BATCH, len(stop))) > 0.03)
    )
    seen[:, CORRIDOR_NODES // 2] = True
    offsets = np.concatenate([[0], seen.sum(axis=1).cumsum()]).astype(np.int32)
    day = np.full(BATCH, FIRST_DAY + number % DAYS)
    start = day * 86_400 + rng.integers(0, 86_400, BATCH)
    seconds = start[:, None] + (stop - join) * rng.integers(200, 500, (BATCH, 1))
    columns = {
        "trip_id": pa.array(number * BATCH + np.arange(BATCH)).cast(pa.string()),
        "started_at": pa.array(start * SECOND, TIMESTAMP),
        "vehicle_id": pa.array(corridor).cast(pa.string()),  # The truth; never an aspect.
        "vehicle_type": rng.choice(["1", "2", "11", "16", "21"], BATCH),
        "day": pa.array(day.astype(np.int32), pa.date32()),
        "node_ids": pa.ListArray.from_arrays(offsets, NAMES.take(corridors()[corridor][seen])),
        "times": pa.ListArray.from_arrays(offsets, pa.array(seconds[seen] * SECOND, TIMESTAMP)),
    }
    return pa.record_batch(columns, schema=MADE)


def make(location, trips):
    def task(batches):
        for batch in batches:
            yield from map(batch_of_trips, batch["id"].to_pylist())

    lon, lat = np.divmod(np.arange(NODES), 30)
    nodes = pa.table({"node_id": NAMES, "name": NAMES, "lon": 114 + lon / 20, "lat": 30 + lat / 20})
    with open_run(location, "simulate", Settings()) as run:
        numbers = run.spark.range(trips // BATCH, numPartitions=2)
        rows = numbers.mapInArrow(task, from_arrow_schema(MADE))
        run.replace(Table("trips", MADE, ("day",)), rows)
        run.replace(Table("nodes", nodes.schema), nodes)


def make_points(folder, trips):
    Path(folder).mkdir(parents=True)
    for number in range(trips // BATCH):
        batch = pa.table(batch_of_trips(number))
        trip = pc.list_parent_indices(batch["node_ids"])
        times, nodes = (pc.list_flatten(batch[column]) for column in ("times", "node_ids"))
        points = batch.select(["trip_id", "vehicle_type"]).take(trip)
        points = points.append_column("node", nodes).append_column("hour", pc.hour(times))
        # Two lanes a node bring the features to about 2,000.
        lanes = np.random.default_rng(number).choice(["a", "b"], len(points), p=[0.9, 0.1])
        points = points.set_column(2, "node", pc.binary_join_element_wise(nodes, lanes, ""))
        pq.write_table(points, Path(folder) / f"{number:04}.parquet")


def count_point_aspects(folder):
    """The baseline for points: totals only, with no shuffle to bring a trip's points together."""
    points = get_spark().read.parquet(folder)
    features = [F.concat(F.lit(f"{name}~"), F.col(name).cast("string")) for name in POINT_ASPECTS]
    return len(points.select(F.explode(F.array(*features))).groupBy("col").count().collect())


def count_aspects(location, timed_too):
    """The baseline, all in the JVM. Duration stands in for speed; length is left out."""
    own = {
        "origin": F.element_at("node_ids", 1),
        "destination": F.element_at("node_ids", -1),
        "hour": F.hour("started_at"),
        "weekday": F.weekday("started_at"),
        "type": F.col("vehicle_type"),
    }
    if timed_too:
        seconds = F.unix_seconds(F.element_at("times", -1)) - F.unix_seconds("started_at")
        own["duration"] = F.floor(seconds / 1800)
    features = [F.concat(F.lit(f"{name}~"), value.cast("string")) for name, value in own.items()]
    listed = F.explode(F.concat("node_ids", F.array(*features)))
    return len(Lake(location).read("trips").select(listed).groupBy("col").count().collect())


def timed(job):
    started = time.perf_counter()
    result = job()
    return round(time.perf_counter() - started, 1), result


def cpu_seconds():
    """Of this process, the JVM and its workers. Unlike the clock, it bears a busy machine."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))


def measure(location, points, repeats, with_pass):
    get_spark()
    options, passes = {"clusters": CORRIDORS}, {"pass": lambda: count_point_aspects(points)}
    if points:
        options |= {"points": points, "aspects": POINT_ASPECTS}
    else:
        passes["pass"] = lambda: count_aspects(location, timed_too=True)
        passes["untimed_pass"] = lambda: count_aspects(location, timed_too=False)
    settings = load_settings(lake=location, clustering=options)
    for repeat in range(repeats):
        baselines = {name: timed(job)[0] for name, job in passes.items() if with_pass}
        cpu_before = cpu_seconds()
        gain_s, (summary, tree) = timed(lambda: cluster(settings))
        figures = {"run": repeat + 1, "features": sum(len(a.values) for a in tree.aspects)}
        figures |= {"gain_s": gain_s, "gain_cpu_s": round(cpu_seconds() - cpu_before)}
        figures |= {f"{name}_s": s for name, s in baselines.items()}
        figures |= {f"ratio_to_{name}": round(gain_s / s, 2) for name, s in baselines.items()}
        print(json.dumps(figures | summary.counts | summary.timings_s), flush=True)
    truth = pa.table(batch_of_trips(0)).select(["trip_id", "vehicle_id"]).to_pandas()
    first = Lake(location).read("clusters").where(F.col("trip_id").cast("long") < BATCH)
    both = truth.merge(first.select("trip_id", "cluster_id").toPandas())
    print("AMI:", adjusted_mutual_info_score(both.vehicle_id, both.cluster_id))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["make", "time"])
    parser.add_argument("lake")
    parser.add_argument("--points")
    parser.add_argument("--trips", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-pass", action="store_true", help="Leave the baseline out.")
    given = parser.parse_args()
    if given.action == "time":
        measure(given.lake, given.points, given.repeats, not given.no_pass)
    elif given.points:
        make_points(given.points, given.trips)
    else:
        make(given.lake, given.trips)
