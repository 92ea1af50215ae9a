"""The paper's six external and three internal measures of a clustering, and its baselines."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn import metrics

from trajlake.clustering.groups import cut_merges
from trajlake.clustering.mixture import members


def external_measures(truth: ArrayLike, clusters: ArrayLike) -> dict[str, float]:
    homogeneity, completeness, v_measure = metrics.homogeneity_completeness_v_measure(
        truth, clusters
    )
    return {
        "homogeneity": homogeneity,
        "completeness": completeness,
        "v_measure": v_measure,
        "ami": metrics.adjusted_mutual_info_score(truth, clusters),
        "ari": metrics.adjusted_rand_score(truth, clusters),
        "fowlkes_mallows": metrics.fowlkes_mallows_score(truth, clusters),
    }


def internal_measures(
    clusters: ArrayLike, counts: sparse.csr_array, similarities: dict[str, np.ndarray]
) -> dict[str, float | None]:
    """Return a silhouette on 1 - each similarity, and two indices on the frequency matrix.

    None stands where a measure has no meaning: one cluster, or one trip in each.
    """
    groups = np.unique(clusters, return_inverse=True)[1]
    names = [
        *(f"silhouette_{name}" for name in similarities),
        "calinski_harabasz",
        "davies_bouldin",
    ]
    if not 0 < groups.max() < len(groups) - 1:
        return dict.fromkeys(names)
    widths = [_silhouette(_distances(matrix), groups) for matrix in similarities.values()]
    return dict(zip(names, [*widths, *_dispersion(counts.astype(float), groups)], strict=True))


def linkage_clusters(similarity: np.ndarray, method: str, clusters: int) -> np.ndarray:
    """Return the `single` or `average` linkage clusters of the trips."""
    if len(similarity) < 2:
        return np.zeros(len(similarity), int)
    merges = hierarchy.linkage(squareform(_distances(similarity), checks=False), method)
    return cut_merges(merges, clusters)


def _distances(similarity: np.ndarray) -> np.ndarray:
    distances = 1 - similarity
    np.fill_diagonal(distances, 0)
    return distances


def _silhouette(distances: np.ndarray, groups: np.ndarray) -> float:
    return float(metrics.silhouette_score(distances, groups, metric="precomputed"))


def _dispersion(counts: sparse.csr_array, groups: np.ndarray) -> tuple[float | None, float]:
    """Calinski-Harabasz and Davies-Bouldin, from inner products: the counts stay sparse."""
    sizes = np.bincount(groups)
    centres = sparse.diags_array(1 / sizes) @ members(groups) @ counts
    products = (centres @ centres.T).toarray()
    norms = products.diagonal()
    toward = (counts @ centres.T)[np.arange(len(groups)), groups]
    squares = np.maximum(counts.power(2).sum(axis=1) - 2 * toward + norms[groups], 0)
    between = sizes @ norms - sizes @ products @ sizes / len(groups)
    within = squares.sum() / (len(groups) - len(sizes))
    spread = np.bincount(groups, np.sqrt(squares)) / sizes
    apart = np.sqrt(np.maximum(norms[:, None] + norms - 2 * products, 0))
    ratios = (spread[:, None] + spread) / np.where(apart > 1e-6, apart, np.inf)
    calinski = float(between / (len(sizes) - 1) / within) if within > 1e-12 else None
    return calinski, float(ratios.max(axis=1).mean())
