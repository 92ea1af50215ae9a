"""Which of the map's labels stand against the traffic."""

import numpy as np
import pandas as pd

from trajlake.topology import map_verdicts as verdicts

# The rules that say only that too little traffic drives a pair. A map can make up for that.
_QUIET = ("too_few_trips", "clock_order", "opposite_carriageway")
_REFUSALS = (verdicts.PASSES, verdicts.PASSES_UNSEEN, verdicts.LEAVES, verdicts.NO_ROUTE)
# No score is taken as surer than this.
_SUREST = 0.999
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
    """Weigh each score by how often this map refuses true links for the same reason.

    That rate is unknown, so it is fitted to the scores by expectation maximisation. A whole map
    then overrules even a high score, and a map with many gaps gives way to a moderate one.
    """
    scored = candidates[candidates.score.notna() & candidates.road_label.notna()]
    kind = np.zeros(len(scored), int)
    for number, reason in enumerate(_REFUSALS, 1):
        kind[scored.road_reason.str.startswith(reason).to_numpy(bool)] = number
    score = scored.score.to_numpy(float).clip(1 - _SUREST, _SUREST)
    chance = score
    for _ in range(_ROUNDS):
        if_link, if_not = _rates(kind, chance), _rates(kind, 1 - chance)
        chance = score * if_link / (score * if_link + (1 - score) * if_not)
    return pd.Series(np.minimum(chance, score), scored.index).reindex(candidates.index)


def _rates(kind: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the weighted share of pairs that have each pair's kind of reason."""
    counts = np.bincount(kind, weight, len(_REFUSALS) + 1) + 0.5
    return (counts / counts.sum())[kind]
