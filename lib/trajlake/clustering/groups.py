"""The first half of `gain`: find groups of similar trips, with no thought of explaining them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from trajlake.clustering.aspects import Aspect, first_features
from trajlake.clustering.settings import ClusterSettings

# Ward's method is quadratic, so it sees this many trips and the rest join the nearest centre.
_WARD_TRIPS, _WARD_TRIPS_PER_GROUP, _WARD_TRIPS_MOST = 3000, 8, 12_000
_ROUNDS = 5
_MOST_UNASKED, _NEARLY_BEST = 300, 0.95


def find_groups(
    counts: sparse.csr_array, aspects: Sequence[Aspect], settings: ClusterSettings
) -> np.ndarray:
    """Return a group number for each trip. The trips must be in random order."""
    vectors = embed(counts, aspects, settings.weights)
    wanted = _WARD_TRIPS_PER_GROUP * (settings.clusters or 0)
    first = vectors[: min(max(_WARD_TRIPS, wanted), _WARD_TRIPS_MOST)]
    distances = _distances(first)
    merges = hierarchy.linkage(squareform(distances, checks=False), "ward")
    groups = cut_merges(merges, settings.clusters or _natural_count(merges, distances))
    for _ in range(_ROUNDS):
        centres = _unit_rows(members(groups) @ vectors[: len(groups)])
        groups = _nearest(vectors, centres)
    return np.unique(groups, return_inverse=True)[1]


def embed(
    counts: sparse.csr_array, aspects: Sequence[Aspect], weights: dict[str, float]
) -> sparse.csr_array:
    """Return unit vectors: the root of each value's share of its aspect, weighted by rarity.

    Shares give a long route the same say as a vehicle class. A value that only one trip has
    cannot make trips alike, so it is dropped.
    """
    starts = first_features(aspects)
    blocks = []
    for aspect, start, stop in zip(aspects, starts, starts[1:], strict=False):
        block = counts[:, start:stop].astype(np.float64)
        trips = np.bincount(block.indices, minlength=block.shape[1])
        rarity = np.log((counts.shape[0] + 1) / np.maximum(trips, 1)) * (trips > 1)
        blocks.append(_unit_rows(block.sqrt()) * (rarity * weights.get(aspect.name, 1.0)))
    vectors = sparse.hstack(blocks, format="csr")
    vectors.eliminate_zeros()
    return _unit_rows(vectors).astype(np.float32)


def members(groups: np.ndarray) -> sparse.csr_array:
    """Return the matrix that sums the rows of each group."""
    ones = np.ones(len(groups), np.int32)
    return sparse.csr_array((ones, (groups, np.arange(len(groups)))))


def _unit_rows(rows: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt(rows.power(2).sum(axis=1))
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ rows


def _distances(vectors: sparse.csr_array) -> np.ndarray:
    products = (vectors @ vectors.T).toarray()
    squares = products.diagonal().copy()
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))


def _nearest(vectors: sparse.csr_array, centres: sparse.csr_array) -> np.ndarray:
    columns = np.ascontiguousarray(centres.astype(np.float32).T.toarray())
    starts = range(0, vectors.shape[0], 10_000)
    return np.concatenate([(vectors[at : at + 10_000] @ columns).argmax(axis=1) for at in starts])


def cut_merges(merges: np.ndarray, count: int) -> np.ndarray:
    """Undo the last merges, but none of identical trips. Heights may tie, so ranks replace them."""
    ranked = merges.copy()
    ranked[:, 2] = np.arange(1, len(merges) + 1) * (merges[:, 2] > 1e-3)
    return hierarchy.fcluster(ranked, max(len(merges) + 1 - count, 0), "distance") - 1


def _natural_count(merges: np.ndarray, distances: np.ndarray) -> int:
    """Return the fewest groups whose silhouette comes close to the best one."""
    most = max(2, min(_MOST_UNASKED, len(distances) // 8))
    counts = np.unique(np.geomspace(2, most, 48).round().astype(int))
    scores = np.array([silhouette(distances, cut_merges(merges, count)) for count in counts])
    return int(counts[np.argmax(scores >= min(_NEARLY_BEST * scores.max(), scores.max()))])


def silhouette(distances: np.ndarray, groups: np.ndarray) -> float:
    sizes, trips = np.bincount(groups), np.arange(len(groups))
    if len(sizes) < 2:
        return 0.0
    totals = members(groups).astype(np.float32) @ distances
    inside = totals[groups, trips] / np.maximum(sizes[groups] - 1, 1)
    totals[groups, trips] = np.inf
    outside = (totals / sizes[:, None]).min(axis=0)
    widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-9)
    return float(np.mean(widths * (sizes[groups] > 1)))
