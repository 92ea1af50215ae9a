"""Make a split hold for the trips that a small group has yet to make.

A dozen trips show only some of a person's habits, so the set that just covers them misses the next
one, and lets in strangers. Here a trip's visits are the mean of a Poisson count, and the set and
its threshold are chosen again to minimise the expected errors on such fresh trips.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import pdtr

from trajlake.clustering.set_splits import STRAYS_PER_VALUE
from trajlake.clustering.tree import Term

_THRESHOLDS, _MOST_VISITS = (1, 2, 3, 4, 6), 63
# Values are picked for standing out in the sample, so fresh trips repeat only a part of the visits.
_REPEATED_BY_OTHERS, _REPEATED_BY_GROUP = 0.6, 0.9
# The weight of fresh trips' errors against the sample's own.
_FRESH = 0.7
_OWN_SHARE = 0.15


class _Choice(NamedTuple):
    errors: float
    term: Term


def safest_term(
    counts: sparse.csc_array, wanted: np.ndarray, spans: Sequence[range], most_values: int
) -> Term | None:
    """Return the term, over one span of features, that best tells `wanted` trips from the rest."""
    having = np.diff(counts.indptr)
    here = np.diff(np.append(0, np.cumsum(wanted[counts.indices]))[counts.indptr])
    own = np.flatnonzero((here >= 2) & (here >= _OWN_SHARE * having))
    choices = []
    for span in spans:
        if len(features := own[(own >= span.start) & (own < span.stop)]):
            entries = counts[:, features].tocoo()
            choices += [_grow(entries, features, wanted, t, most_values) for t in _THRESHOLDS]
    return min((choice for choice in choices if choice.term.features), default=(0, None))[1]


def _grow(
    entries: sparse.coo_array,
    features: np.ndarray,
    wanted: np.ndarray,
    at_least: int,
    most_values: int,
) -> _Choice:
    chance, side = _error_chances(at_least), wanted[entries.row].astype(int)
    errors, visits = chance[1, 0] * wanted.sum(), np.zeros(len(wanted), int)
    chosen: list[int] = []
    while len(chosen) < most_values:
        before = visits[entries.row]
        after = np.minimum(before + entries.data, _MOST_VISITS)
        per_entry = chance[side, after] - chance[side, before]
        changes = np.bincount(entries.col, per_entry) + STRAYS_PER_VALUE / at_least**2
        changes[chosen] = np.inf
        if changes.min() > -0.01:
            break
        chosen.append(int(changes.argmin()))
        added = entries.col == chosen[-1]
        errors, visits[entries.row[added]] = errors + changes.min(), after[added]
    return _Choice(errors, Term(tuple(sorted(features[chosen].tolist())), at_least))


@cache
def _error_chances(at_least: int) -> np.ndarray:
    """Return, by visits, the chance of error for another group's trip and for a wanted one."""
    visits = np.arange(_MOST_VISITS + 1)
    let_in = 1 - pdtr(at_least - 1, visits * _REPEATED_BY_OTHERS)
    missed = pdtr(at_least - 1, visits * _REPEATED_BY_GROUP)
    now = np.array([visits >= at_least, visits < at_least])
    return _FRESH * np.array([let_in, missed]) + (1 - _FRESH) * now
