"""Topology accuracy with roads and no labels, on simulated traffic with harsh faults.

Usage: python benchmarks/topology_roads.py [provinces] [motorways] [varied]

Precision is against all true links, and recall against those driven five times or more.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from toll_accuracy import DATA, SEEDS

import trajlake
from trajlake.pipelines.settings import load_settings
from trajlake.roads.loading import load_network
from trajlake.simulation.tolls.on_roads import network_on_roads
from trajlake.simulation.tolls.settings import FAULTS, TollSimulation
from trajlake.simulation.tolls.variety import varied_simulation
from trajlake.simulation.tolls.world import build_world
from trajlake.topology.evaluation import against_truth

MISSING_SHARE = 0.03
ERROR_M = 25


def with_gaps(roads, rng):
    return roads.sample(frac=1 - MISSING_SHARE, random_state=rng).sort_index()


def an_edge_per_link(network):
    """The crudest map: each node is a vertex, and each link a straight line."""
    places, links = network.nodes[["lon", "lat"]].to_numpy(), network.links
    lines = shapely.linestrings(np.stack([places[links.a], places[links.b]], axis=1))
    columns = {"source": links.a, "target": links.b, "geometry": shapely.to_wkt(lines)}
    return pd.DataFrame(columns).rename_axis("edge_id").reset_index()


def misplaced(nodes, rng):
    east, north = rng.normal(0, ERROR_M / 111_000, (2, len(nodes)))
    return nodes.assign(lon=nodes.lon + east / np.cos(np.radians(nodes.lat)), lat=nodes.lat + north)


def score(tolls, truth, roads):
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(roads, pd.DataFrame):
            roads.to_csv(roads := Path(folder) / "roads.csv", index=False)
        topology = trajlake.find_topology(tolls, settings=load_settings(topology={"roads": roads}))
    scores = against_truth(topology.links, truth, 5)
    return {name: scores[name] for name in ("precision", "recall", "f1")}


def measure(settings, network=None, road_file=None):
    """Yield the scores with each kind of map."""
    traffic = trajlake.toll_traffic(settings, network)
    network, rng = network or build_world(settings).network, np.random.default_rng(settings.seed)
    whole = road_file or network.roads
    exact = {"no roads": None, "whole roads": whole, "3% missing": with_gaps(network.roads, rng)}
    rough = {
        "nodes 25 m off": whole,
        "nodes 25 m off, an edge per link, 3% missing": with_gaps(an_edge_per_link(network), rng),
    }
    for nodes, maps in ((None, exact), (misplaced(traffic.nodes, rng), rough)):
        tolls = trajlake.fuse_trips(traffic.gantry, traffic.entry, traffic.exit, nodes=nodes)
        for name, roads in maps.items():
            yield {"map": name} | score(tolls, traffic.truth, roads)


def report(title, runs):
    by_map = pd.DataFrame(row for run in runs for row in run).groupby("map", sort=False)
    table = by_map.mean().assign(lowest_f1=by_map.f1.min())
    print(f"{title}\n{table.to_string(float_format='{:.4f}'.format)}\n", flush=True)


def provinces():
    size = {"gantries": 1000, "records": 5_000_000, "faults": FAULTS["harsh"]}
    report("provinces", (measure(TollSimulation(seed=seed, **size)) for seed in SEEDS))


def motorways():
    size = {"records": 500_000, "faults": FAULTS["harsh"]}
    for file in sorted((DATA / "osm").glob("*.osm.pbf")):
        roads = load_network(file)
        runs = (
            measure(TollSimulation(seed=seed, **size), network_on_roads(roads, seed), file)
            for seed in SEEDS
        )
        report(file.name, runs)


def varied():
    report("widely varied networks", (measure(varied_simulation(seed)) for seed in range(10)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (provinces, motorways, varied)}
    for name in sys.argv[1:] or parts:
        parts[name]()
