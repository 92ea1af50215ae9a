import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

from trajlake.clustering.memory import read_trips
from trajlake.clustering.settings import ClusterSettings
from trajlake.clustering.similarity import msm, muitas
from trajlake.clustering.validity import internal_measures, linkage_clusters


def plain_similarity(a, b, groups, weights):
    def match(p, q, aspect):
        if pd.isna(p[aspect]) or pd.isna(q[aspect]):
            return pd.isna(p[aspect]) and pd.isna(q[aspect])
        return abs(p[aspect] - q[aspect]) < 0.51 if aspect == "rating" else p[aspect] == q[aspect]

    def score(p, q):
        return np.average([all(match(p, q, x) for x in group) for group in groups], weights=weights)

    scores = np.array([[score(p, q) for q in b] for p in a])
    return (scores.max(axis=0).sum() + scores.max(axis=1).sum()) / (len(a) + len(b))


def test_similarities_agree_with_their_definitions(check_ins):
    points = check_ins.assign(serial=range(len(check_ins))).sample(frac=0.8, random_state=0)
    settings = ClusterSettings(
        aspects=["day", "serial", "kind", "rating", "poi"],
        within={"rating": 0.5},
        groups=[("kind", "rating", "poi")],
        weights={"day": 2},
    )
    trips = read_trips(points, settings, None)
    rows = [
        points[points.trip_id == trip].to_dict("records") for trip in trips["trip_id"].to_pylist()
    ]
    cases = (
        (msm, [[aspect] for aspect in settings.aspects], [2, 1, 1, 1, 1]),
        (muitas, [["day"], ["serial"], *settings.groups], [2, 1, 1]),
    )
    for measure, groups, weights in cases:
        matrix = measure(trips, settings)
        for a, b in [(5, 5), *np.random.default_rng(0).integers(0, len(rows), (25, 2))]:
            expected = plain_similarity(rows[a], rows[b], groups, weights)
            assert matrix[a, b] == pytest.approx(expected, abs=1e-5)


def test_similarities_match_the_authors(foursquare):
    settings = ClusterSettings(
        id="tid",
        aspects=["day", "weather", "root_type", "type", "price", "rating", "minute"],
        within={"rating": 0.5, "minute": 1},
        groups=[("type", "rating", "price")],
    )
    trips = read_trips(foursquare / "similarity_points.csv.gz", settings, None)
    pairs = pd.read_csv(foursquare / "similarity_reference.csv", dtype={"tid_a": str, "tid_b": str})
    a, b = (pd.Index(trips["trip_id"]).get_indexer(pairs[end]) for end in ("tid_a", "tid_b"))
    assert np.abs(msm(trips, settings)[a, b] - pairs.msm).max() < 1e-4
    assert np.abs(muitas(trips, settings)[a, b] - pairs.muitas).max() < 1e-4


def test_internal_measures_agree_with_the_dense_ones():
    rng = np.random.default_rng(5)
    clusters = rng.integers(0, 5, 80)
    counts = rng.poisson(rng.gamma(1, 1, (5, 20))[clusters])
    distances = metrics.pairwise_distances(counts) / 100
    found = internal_measures(clusters, sparse.csr_array(counts), {"msm": 1 - distances})
    assert found == pytest.approx(
        {
            "silhouette_msm": metrics.silhouette_score(counts, clusters),
            "calinski_harabasz": metrics.calinski_harabasz_score(counts, clusters),
            "davies_bouldin": metrics.davies_bouldin_score(counts, clusters),
        }
    )
    alone = internal_measures(np.zeros(80), sparse.csr_array(counts), {"msm": 1 - distances})
    assert set(alone.values()) == {None}


def test_single_linkage_follows_a_chain_that_average_linkage_cuts():
    line = np.array([0, 1, 2.1, 3.3, 4.6, 6, 7.5, 9.1, 11.5])
    similarity = 1 - np.abs(line[:, None] - line) / 20
    assert sorted(np.bincount(linkage_clusters(similarity, "single", 2))) == [1, 8]
    assert min(np.bincount(linkage_clusters(similarity, "average", 2))) > 1
