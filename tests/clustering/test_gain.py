import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import entropy
from sklearn.metrics import adjusted_mutual_info_score as ami

from trajlake.clustering.memory import assign_points, cluster_points
from trajlake.clustering.mixture import _merge_costs
from trajlake.clustering.set_splits import Columns, best_set

ASPECTS = ["poi", "kind", "day", "rating"]


@pytest.fixture(scope="module")
def found(check_ins):
    return cluster_points(check_ins, aspects=ASPECTS, clusters=12)


def score(points, clusters):
    return ami(points.groupby("trip_id").user.first()[clusters.trip_id], clusters.cluster_id)


def passes(points, tests):
    """Apply a rule's JSON to the points, with none of the product's code."""
    passing = pd.Series(True, points.trip_id.unique())
    for test in json.loads(tests):
        met = [
            points[term["aspect"]].astype(str).isin(term["values"]).groupby(points.trip_id).sum()
            >= term["at_least"]
            for term in test["all"]
        ]
        passing &= pd.concat(met, axis=1).all(axis=1) == test["holds"]
    return passing


def test_people_are_recovered_and_named_by_their_places(check_ins, found):
    assert score(check_ins, found.clusters) > 0.97
    leaves = found.rules.dropna(subset="cluster_id")
    assert len(leaves) == 12
    assert (leaves.tests <= 3).all()
    assert leaves.rule.str.contains(r"Place 1\d\d \(1\d\d\)").all()


def test_the_number_of_clusters_is_found_unasked(check_ins):
    assert cluster_points(check_ins, aspects=ASPECTS).tree.clusters == 12


def test_precision_coverage_and_branches_are_true_of_the_trips(check_ins):
    found = cluster_points(check_ins, aspects=["kind", "day", "poi"], clusters=20)
    rules, ids = found.rules, found.clusters.set_index("trip_id").cluster_id
    inside = {0: pd.Series(True, ids.index)}
    for node in rules[1:].itertuples():
        inside[node.tree_node] = here = inside[node.parent] & passes(check_ins, node.branch_json)
        passing = passes(check_ins, node.rule_json)
        assert node.trips == here.sum()
        assert node.precision == pytest.approx((passing & here).sum() / passing.sum())
        assert node.coverage == pytest.approx((passing & here).sum() / here.sum())
        assert node.cluster_id is None or here.equals(ids == node.cluster_id)


def test_row_order_changes_nothing(check_ins, found):
    shuffled = check_ins.sample(frac=1, random_state=1)
    assert cluster_points(shuffled, aspects=ASPECTS, clusters=12).tree == found.tree


def test_a_sample_grows_the_tree_and_every_trip_is_counted(check_ins):
    found = cluster_points(check_ins, aspects=ASPECTS, clusters=12, sample_trips=120)
    assert score(check_ins, found.clusters) > 0.9
    leaves = found.rules.dropna(subset="cluster_id").set_index("cluster_id")
    assert leaves.trips.to_dict() == found.clusters.cluster_id.value_counts().to_dict()
    assert leaves.sampled.all()


def test_stop_rules_hold(check_ins):
    assert cluster_points(check_ins, aspects=ASPECTS, max_depth=2).rules.depth.max() == 2
    rules = cluster_points(check_ins, aspects=ASPECTS, clusters=12, min_trips=100).rules
    assert rules[rules.cluster_id.isna()].trips.min() >= 100


@pytest.mark.parametrize(
    ("values", "clusters"), [("a", 1), ("ab", 1), ("aaaa", 1), ("aabb", 2), ("aabbcc", 3)]
)
def test_very_few_trips(values, clusters):
    points = pd.DataFrame({"trip_id": range(len(values)), "kind": list(values)})
    found = cluster_points(points, aspects=["kind"], clusters=5)
    assert found.clusters.cluster_id.nunique() == clusters
    assert found.rules.rule[0] == "all trips"
    assert found.profiles.share.sum() >= clusters


def plain_gain(groups, passing):
    def purity(part):
        return (np.bincount(part) ** 2).sum() / len(part)

    return purity(groups[passing]) + purity(groups[~passing]) - purity(groups)


@pytest.mark.parametrize("at_least", [1, 3])
def test_the_set_kernel_finds_a_planted_set_and_its_gini_gain(at_least):
    rng = np.random.default_rng(2)
    groups = np.repeat(np.arange(4), 30)
    counts = rng.poisson(0.1, (120, 15))
    counts[np.arange(30), rng.choice([3, 7, 11], 30)] += 3
    counts[30:, [3, 7, 11]] = 0
    columns = sparse.csc_array(counts)
    arrays = (columns.indptr, columns.indices, columns.data, groups, np.bincount(groups))
    node = Columns(*(array.astype(np.int32) for array in arrays))
    _, gain, features = best_set(node, 0, 15, at_least, 6)
    assert sorted(features) == [3, 7, 11]
    assert gain == pytest.approx(plain_gain(groups, counts[:, features].sum(1) >= at_least))


def test_a_merge_costs_the_weighted_jensen_shannon_divergence():
    rng = np.random.default_rng(3)
    sizes, weights, spared = np.array([5.0, 20, 9]), np.array([1, 0.3]), np.array([0.9, 0.9])
    shares = [rng.dirichlet(np.ones(4), 3) for _ in weights]
    sums = np.ascontiguousarray((np.hstack(shares) * sizes[:, None]).T)
    costs = _merge_costs(sums, sizes, 0, np.repeat([0, 1], 4), weights, spared)
    for other in (1, 2):
        pair = sizes[[0, other]]
        lost = weights * [
            pair.sum() * entropy(pair @ p[[0, other]]) - pair @ entropy(p[[0, other]], axis=1)
            for p in shares
        ]
        assert costs[other] == pytest.approx(lost.sum() - 0.9 * lost.max())


def test_foursquare_users_are_recovered_also_from_trips_left_out(foursquare):
    points = pd.read_csv(foursquare / "points.csv.gz", dtype={"tid": str})
    points = points.rename(columns={"tid": "trip_id"})
    aspects = ["poi", "type", "root_type", "day", "hour", "weather", "rating", "cell"]
    found = cluster_points(points, aspects=aspects, clusters=193)
    leaves = found.rules.dropna(subset="cluster_id")
    assert score(points, found.clusters) >= 0.90
    assert ((leaves.tests <= 3) & (leaves.precision >= 0.9)).mean() >= 0.70
    left_out = points.groupby("trip_id").ngroup() % 5 == 0
    tree = cluster_points(points[~left_out], aspects=aspects, clusters=193).tree
    assert score(points, assign_points(tree, points[left_out])) >= 0.80
