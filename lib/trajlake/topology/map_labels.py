"""Which of the map's labels stand against the traffic."""

import numpy as np
import pandas as pd

from trajlake.topology.map_verdicts import FIRM

# The rules that say only that too little traffic drives a pair. A map can make up for that.
_QUIET = ("too_few_trips", "clock_order", "opposite_carriageway")
# The least share of true links that a map is taken to refuse: for a firm reason, and for any
# other. They let scores of about 0.9996 and 0.98 overrule the best of maps, as a new road must.
_LEAST_WRONG_IF_FIRM = 0.0002
_LEAST_WRONG_OTHERWISE = 0.01
_ROUNDS = 50


def trusted_labels(candidates: pd.DataFrame) -> pd.Series:
    """Return `road_label`, with 1 in place of each 0 that strong traffic evidence overrules.

    A link that the map confirms stands however few trips it has, but not against another rule.
    """
    labels = candidates.road_label.astype(float)
    ruled_out = candidates.rule.notna() & ~candidates.rule.isin(_QUIET)
    overruled = (labels == 0) & (_chance_of_link(candidates) > 0.5)
    return labels.mask(overruled, 1).mask(ruled_out & (labels == 1))


def _chance_of_link(candidates: pd.DataFrame) -> pd.Series:
    """Weigh each refused pair's score by how often this map refuses true links for that reason.

    That rate is unknown, so it is fitted to the scores by expectation maximisation. A whole map
    then overrules even a high score, and a map with many gaps gives way to a lower one.
    """
    scored = candidates[candidates.score.notna() & candidates.road_label.notna()]
    refused = (scored.road_label == 0).to_numpy()
    firm = np.array([reason.startswith(FIRM) for reason in scored.road_reason], bool)
    kind, score = refused.astype(int) + firm, scored.score.to_numpy(float)
    least = np.where(firm, _LEAST_WRONG_IF_FIRM, _LEAST_WRONG_OTHERWISE)
    chance = np.where(refused, score, 1)
    for _ in range(_ROUNDS):
        if_link = score * np.maximum(_rates(kind, chance), least)
        if_not = (1 - score) * np.maximum(_rates(kind, 1 - chance), 0.1)
        chance = np.where(refused, np.minimum(if_link / (if_link + if_not), score), 1)
    return pd.Series(chance, scored.index).reindex(candidates.index)


def _rates(kind: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the weighted share of pairs that are of each pair's kind."""
    return np.bincount(kind, weight)[kind] / max(weight.sum(), 1)
