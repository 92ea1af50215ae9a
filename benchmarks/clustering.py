"""Accuracy and speed of clustering in memory.

    python benchmarks/clustering.py [paper] [similarity] [gain] [planted]

The first three use the Foursquare NYC check-ins in $TRAJLAKE_SHARED; `planted` is simulated.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score as ami
from sklearn.metrics import adjusted_rand_score

from trajlake import TollSimulation, fuse_trips
from trajlake.clustering.memory import assign_points, cluster_points, cluster_trips, read_trips
from trajlake.clustering.settings import PAPER_CRITERIA, ClusterSettings

DATA = Path(os.environ.get("TRAJLAKE_SHARED", "../shared")) / "data" / "foursquare_nyc"
RICH = ("poi", "type", "root_type", "day", "hour", "weather", "rating", "cell")
# Groups, share of background traffic, what binds a group, groups at one place, clusters asked for.
SCENARIOS = [
    (8, 0.0, "route", 1, 8),
    (8, 0.0, "route", 4, 8),
    (8, 0.2, "route", 2, 12),
    (6, 0.7, "route", 1, 20),
    (6, 0.0, "gantry", 2, 6),
    (6, 0.3, "gantry", 1, 12),
    (5, 0.7, "gantry", 1, 20),
]


def check_ins():
    points = pd.read_csv(DATA / "points.csv.gz", dtype={"tid": str})
    return points, points.groupby("tid").user.first()


def timed(job, *arguments, **options):
    started = time.perf_counter()
    result = job(*arguments, **options)
    return result, round(time.perf_counter() - started, 3)


def paper():
    points, users = check_ins()
    reference = pd.read_csv(DATA / "reference_clusters.csv", dtype={"tid": str}).set_index("tid")

    def fit(criterion):
        aspects = ("weather", "day", "root_type")
        return cluster_points(points, id="tid", aspects=aspects, criterion=criterion).clusters

    for criterion in PAPER_CRITERIA:
        (found, first_s), *again = (timed(fit, criterion) for _ in range(6))
        row = {"criterion": criterion, "clusters": found.cluster_id.nunique(), "first_s": first_s}
        row["later_s"] = np.median([seconds for _, seconds in again])
        row["ami"] = ami(users[found.trip_id], found.cluster_id)
        if criterion in reference:
            row["ari"] = adjusted_rand_score(reference[criterion][found.trip_id], found.cluster_id)
        yield row


def similarity():
    from trajlake.clustering.similarity import msm, muitas

    aspects = ("day", "weather", "root_type", "type", "rating", "minute")
    settings = ClusterSettings(
        id="tid",
        aspects=(*aspects, "price"),
        within={"rating": 0.5, "minute": 1},
        groups=[("type", "rating", "price")],
    )
    trips = read_trips(DATA / "similarity_points.csv.gz", settings, None)
    pairs = pd.read_csv(DATA / "similarity_reference.csv", dtype={"tid_a": str, "tid_b": str})
    a, b = (pd.Index(trips["trip_id"]).get_indexer(pairs[end]) for end in ("tid_a", "tid_b"))
    # The full set has no price, so `poi` stands in as the seventh aspect.
    changed = {"aspects": (*aspects, "poi"), "groups": [("type", "rating", "poi")]}
    full = settings.model_copy(update=changed)
    everyone = read_trips(check_ins()[0], full, None)
    for measure in (msm, muitas):
        error = np.abs(measure(trips, settings)[a, b] - pairs[measure.__name__]).max()
        _, seconds = timed(measure, everyone, full)
        yield {"measure": measure.__name__, "worst_error": error, "full_matrix_s": seconds}


def gain():
    points, users = check_ins()
    options = {"id": "tid", "aspects": RICH}
    for clusters in (193, None):
        found, seconds = timed(cluster_points, points, clusters=clusters, **options)
        leaves = found.rules.dropna(subset="cluster_id")
        yield {
            "case": f"clusters={clusters}",
            "clusters": len(leaves),
            "ami": ami(users[found.clusters.trip_id], found.clusters.cluster_id),
            "short_rules": ((leaves.tests <= 3) & (leaves.precision >= 0.9)).mean(),
            "coverage": leaves.coverage.mean(),
            "fit_s": seconds,
        }
    for share, seeds in ((0.2, range(100, 105)), (0.5, range(105, 108))):
        scores = []
        for seed in seeds:
            left_out = points.tid.isin(users.sample(frac=share, random_state=seed).index)
            tree = cluster_points(points[~left_out], clusters=193, **options).tree
            found = assign_points(tree, points[left_out])
            scores.append(ami(users[found.trip_id], found.cluster_id))
        yield {"case": f"{share:.0%} left out", "ami": np.mean(scores), "lowest": min(scores)}


def planted():
    for scenario in SCENARIOS:
        runs = pd.DataFrame(planted_once(*scenario, seed) for seed in (11, 12, 13))
        names = ("groups", "background", "bond", "at_one_place", "clusters")
        yield dict(zip(names, scenario, strict=True)) | runs.mean().to_dict()


def planted_once(groups, background, bond, at_one_place, clusters, seed):
    from trajlake.simulation.planted import plant_groups, recovery
    from trajlake.simulation.tolls.world import build_world

    world = build_world(TollSimulation(seed=seed, days=7))
    traffic = plant_groups(world, groups, 10_000, background, bond, at_one_place)
    trips = fuse_trips(passages=traffic.passages).trips
    asked, unasked = (
        cluster_trips(trips, world.network.nodes, clusters=k) for k in (clusters, None)
    )
    scores = recovery(traffic, asked.clusters, asked.rules)
    chosen = recovery(traffic, unasked.clusters, unasked.rules)
    return scores.mean().to_dict() | {
        "unasked": unasked.tree.clusters,
        "f1_unasked": chosen.f1.mean(),
    }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, similarity, gain, planted)}
    for name in sys.argv[1:] or parts:
        print(pd.DataFrame(parts[name]()).to_string(index=False, na_rep="", float_format="%.3g"))
