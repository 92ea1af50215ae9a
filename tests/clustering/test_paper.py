import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from trajlake.clustering.memory import assign_points, cluster_points
from trajlake.clustering.paper import grow_in_memory
from trajlake.clustering.settings import PAPER_CRITERIA, ClusterSettings


def plain_cost(criterion, rows, feature, right):
    values = rows[:, feature]
    children = (values[right].var() + values[~right].var()) / 2
    return {
        "bd": abs(right.sum() - (~right).sum()),
        "mv": children,
        "mvr": children - values.var(ddof=1),
        "lra": np.mean((rows[right].var(0) + rows[~right].var(0)) / 2 - rows.var(0, ddof=1)),
    }[criterion]


def plain_tree(counts, trips, settings, used=()):
    """The paper's recursion, one node and one feature at a time. Returns the leaves' trips."""
    options = []
    if len(trips) >= settings.min_trips and len(used) != settings.max_depth:
        rows = counts[trips]
        for feature in sorted(set(range(counts.shape[1])) - set(used)):
            right = rows[:, feature] >= getattr(np, settings.threshold)(rows[:, feature])
            if right.any() and not right.all():
                cost = plain_cost(settings.criterion, rows, feature, right)
                options.append((round(cost, 9), feature, right))
    if not options:
        return {frozenset(trips)}
    _, feature, right = min(options, key=lambda option: option[:2])
    sides = (
        plain_tree(counts, trips[side], settings, (*used, feature)) for side in (~right, right)
    )
    return set.union(*sides)


@pytest.mark.parametrize("criterion", PAPER_CRITERIA)
@pytest.mark.parametrize("threshold", ["mean", "median"])
@pytest.mark.parametrize(("rate", "features", "max_depth"), [(3, 8, None), (0.3, 40, 6)])
def test_sums_give_the_plain_recursion(criterion, threshold, rate, features, max_depth):
    rng = np.random.default_rng(1)
    counts = rng.poisson(rate * rng.gamma(0.6, 1, features), (150, features)).astype(np.int32)
    settings = ClusterSettings(
        criterion=criterion, threshold=threshold, min_trips=8, max_depth=max_depth
    )
    nodes, leaves = grow_in_memory(sparse.csr_array(counts), settings)
    found = {frozenset(np.flatnonzero(leaves == leaf)) for leaf in set(leaves)}
    assert found == plain_tree(counts, np.arange(150), settings)
    assert len(found) > 1
    assert all(nodes[leaf].trips == (leaves == leaf).sum() for leaf in set(leaves))


def test_a_count_of_clusters_stops_the_growth(check_ins):
    options = {"aspects": ["kind", "day"], "criterion": "bd", "min_trips": 2}
    found = cluster_points(check_ins, clusters=11, **options)
    assert found.clusters.cluster_id.nunique() == 11
    assert cluster_points(check_ins, **options).tree.cut(clusters=11).nodes[-1].trips == (
        found.tree.nodes[-1].trips
    )


def test_values_outside_the_sample_are_features_too(check_ins):
    options = {"aspects": ["poi", "kind"], "criterion": "mv"}
    whole, sampled = (cluster_points(check_ins, sample_trips=n, **options) for n in (240, 10))
    assert whole.clusters.equals(sampled.clusters)
    assert assign_points(sampled.tree, check_ins).cluster_id.equals(whole.clusters.cluster_id)


def test_the_authors_partitions_are_reproduced(foursquare):
    points = pd.read_csv(foursquare / "points.csv.gz")
    reference = pd.read_csv(foursquare / "reference_clusters.csv", dtype=str).set_index("tid")
    options = {"id": "tid", "aspects": ["weather", "day", "root_type"]}
    for criterion in ("bd", "mv", "mvr"):
        found = cluster_points(points, criterion=criterion, **options).clusters
        assert adjusted_rand_score(reference[criterion][found.trip_id], found.cluster_id) == 1
    assert cluster_points(points, criterion="lra", **options).clusters.cluster_id.nunique() == 224
