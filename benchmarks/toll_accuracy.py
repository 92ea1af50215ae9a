"""Topology and repair accuracy with default settings, no labels and no roads.

Usage: python benchmarks/toll_accuracy.py [provinces] [taiwan] [varied] [corridor]
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import trajlake
from trajlake.pipelines.simulate_tolls import read_network
from trajlake.simulation.tolls.settings import FAULTS, TollSimulation
from trajlake.simulation.tolls.variety import varied_simulation
from trajlake.topology.evaluation import against_truth

DATA = Path(os.environ.get("TRAJLAKE_SHARED", "../shared")) / "data"
SEEDS = range(1, 6)


def paths(trips):
    joined = pc.binary_join(trips["node_ids"], " ")
    return pd.Series(joined.to_pandas().to_numpy(), trips["trip_id"].to_pandas())


def measure(settings, network=None):
    traffic = trajlake.toll_traffic(settings, network)
    tolls = trajlake.fuse_trips(traffic.gantry, traffic.entry, traffic.exit)
    topology = trajlake.find_topology(tolls)
    scores = against_truth(topology.links, traffic.truth, 5)
    repaired, true = paths(trajlake.repair_trips(tolls, topology)), paths(traffic.true_trips)
    exact = repaired[~repaired.index.duplicated(keep=False)].reindex(true.index) == true
    return {name: scores[name] for name in ("precision", "recall", "f1")} | {
        "exact_trips": exact.mean()
    }


def report(title, rows):
    table = pd.DataFrame(rows)
    means = ", ".join(f"{name} {value:.4f}" for name, value in table.mean().items())
    print(f"{title}: {means}; lowest f1 {table.f1.min():.4f}", flush=True)


def provinces():
    for faults in ("ordinary", "harsh"):
        size = {"gantries": 1000, "records": 5_000_000, "faults": FAULTS[faults]}
        report(
            f"province, {faults}", [measure(TollSimulation(seed=seed, **size)) for seed in SEEDS]
        )


def taiwan():
    network = read_network(DATA / "taiwan_freeway/links.csv", DATA / "taiwan_freeway/nodes.csv")
    for faults in ("ordinary", "harsh"):
        size = {"records": 2_000_000, "faults": FAULTS[faults]}
        report(
            f"taiwan, {faults}",
            [measure(TollSimulation(seed=seed, **size), network) for seed in SEEDS],
        )


def varied():
    report("30 widely varied networks", [measure(varied_simulation(seed)) for seed in range(30)])


def corridor():
    """Real data. Repair is tested by hiding one interior read in each of a tenth of the trips."""
    folder = DATA / "etc_corridor"
    tolls = trajlake.fuse_trips(passages=folder / "passages.csv.gz", nodes=folder / "nodes.csv")
    topology = trajlake.find_topology(tolls)
    print("corridor:", against_truth(topology.links, pd.read_csv(folder / "truth.csv"), 5))
    reads = (
        tolls.trips.select(["trip_id", "node_ids", "times"])
        .to_pandas()
        .explode(["node_ids", "times"])
    )
    reads = reads.set_axis(["trip_id", "node_id", "time"], axis=1).rename_axis("trip").reset_index()
    by_trip = reads.groupby("trip")
    interior = (
        (by_trip.cumcount() > 0)
        & (by_trip.cumcount(ascending=False) > 0)
        & reads.node_id.str.startswith("G")
    )
    hidden = (
        reads[interior]
        .sample(frac=1, random_state=0)
        .drop_duplicates("trip")
        .sample(frac=0.1, random_state=0)
    )
    rest = reads.drop(hidden.index).astype({"time": "datetime64[us]"})
    thinned = trajlake.fuse_trips(passages=pa.table(rest), nodes=folder / "nodes.csv")
    repaired = trajlake.repair_trips(thinned, trajlake.find_topology(thinned)).to_pandas()
    passed = (
        repaired[["trip_id", "node_ids"]].explode("node_ids").itertuples(index=False, name=None)
    )
    back = hidden.set_index(["trip_id", "node_id"]).index.isin(set(passed))
    print(f"corridor: {back.mean():.2%} of {len(hidden):,} hidden reads came back")
    print("V079293-2 gains", sum(map(np.sum, repaired[repaired.trip_id == "V079293-2"].inferred)))
    return hidden[~back], repaired, reads


if __name__ == "__main__":
    parts = {part.__name__: part for part in (provinces, taiwan, varied, corridor)}
    for name in sys.argv[1:] or parts:
        parts[name]()
