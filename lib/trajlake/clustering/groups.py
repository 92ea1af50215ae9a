"""The first half of `gain`: find groups of similar trips, with no thought of explaining them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from trajlake.clustering.aspects import Aspect
from trajlake.clustering.mixture import Evidence, members, merge_groups, renumbered, settle
from trajlake.clustering.settings import ClusterSettings

# Ward's method is quadratic, so it sees this many trips and the rest join the nearest centre.
_WARD_TRIPS, _WARD_TRIPS_PER_GROUP, _WARD_TRIPS_MOST = 3000, 8, 12_000
_FINE_GROUPS, _SPARE_GROUPS = 300, 150
_ROUNDS, _BATCH = 3, 10_000


def find_groups(
    counts: sparse.csr_array, aspects: Sequence[Aspect], settings: ClusterSettings
) -> np.ndarray:
    """Return a group number for each trip. The trips must be in random order.

    Ward's method makes more groups than are wanted, and `mixture` merges and settles them.
    """
    evidence = Evidence.of(counts, aspects, settings.weights)
    wanted = settings.clusters or 0
    fine = max(_FINE_GROUPS, wanted + _SPARE_GROUPS)
    seen = min(max(_WARD_TRIPS, _WARD_TRIPS_PER_GROUP * wanted), _WARD_TRIPS_MOST)
    groups = _ward_groups(_embed(evidence), fine, seen)
    return settle(evidence, merge_groups(evidence, groups, settings.clusters))


def cut_merges(merges: np.ndarray, count: int) -> np.ndarray:
    """Undo the last merges, but none of identical trips. Heights may tie, so ranks replace them."""
    ranked = merges.copy()
    ranked[:, 2] = np.arange(1, len(merges) + 1) * (merges[:, 2] > 1e-3)
    return hierarchy.fcluster(ranked, max(len(merges) + 1 - count, 0), "distance") - 1


def _embed(evidence: Evidence) -> sparse.csr_array:
    """Return unit vectors: the root of each value's share of its aspect, weighted by rarity."""
    shares = evidence.shares
    trips = np.bincount(shares.indices, minlength=shares.shape[1])
    rarity = np.log((shares.shape[0] + 1) / trips)
    scale = sparse.diags_array(rarity * np.sqrt(evidence.weights[evidence.aspect_of]))
    return _unit_rows(shares.sqrt() @ scale).astype(np.float32)


def _ward_groups(vectors: sparse.csr_array, count: int, seen: int) -> np.ndarray:
    distances = squareform(_distances(vectors[:seen]), checks=False)
    groups = cut_merges(hierarchy.linkage(distances, "ward"), count)
    for _ in range(_ROUNDS):
        centres = _unit_rows(members(groups) @ vectors[: len(groups)])
        groups = renumbered(_nearest(vectors, centres))
    return groups


def _unit_rows(rows: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt(rows.power(2).sum(axis=1))
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ rows


def _distances(vectors: sparse.csr_array) -> np.ndarray:
    products = (vectors @ vectors.T).toarray()
    squares = products.diagonal().copy()
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))


def _nearest(vectors: sparse.csr_array, centres: sparse.csr_array) -> np.ndarray:
    columns = np.ascontiguousarray(centres.astype(np.float32).T.toarray())
    starts = range(0, vectors.shape[0], _BATCH)
    return np.concatenate([(vectors[at : at + _BATCH] @ columns).argmax(axis=1) for at in starts])
