"""Evidence for and against each candidate, beyond the paper's five features.

All of it is ratios, so it does not depend on the amount of traffic. The one count, `sample`,
stops at a few dozen steps, and only says how far the ratios can be trusted.

Some evidence asks what else is a link. That is `belief`: a first guess from flow shares, and then
the model's own first answer.
"""

import numpy as np
import pandas as pd

from trajlake.topology.detours import Detours, find_detours, likeliest
from trajlake.topology.window import OUTSIDE, Window

_SURE_STEPS = 60
_Columns = dict[str, np.ndarray]


def first_belief(window: Window, candidates: pd.DataFrame) -> pd.Series:
    """A link's share of the flow at its better end, for the pairs that could be links."""
    keys = candidates.index[possible(candidates)]
    shares = _shares(window, keys)
    steps = window.steps_of(keys)
    return pd.Series(shares["share_best"] * steps / (steps + 1), keys)


def possible(candidates: pd.DataFrame) -> pd.Series:
    """Pairs under the volume floor are not published, but can still explain others."""
    return (candidates.rule.isna() | candidates.rule.isin(["too_few_trips", "clock_order"])) & (
        candidates.steps > 0
    )


def own_evidence(window: Window, candidates: pd.DataFrame) -> pd.DataFrame:
    """Return the evidence that needs no belief."""
    pairs = candidates[possible(candidates)]
    keys, steps = pairs.index, pairs.steps.to_numpy()
    a, b = window.ends(keys)
    back = window.steps_of(window.key(b, a))
    columns = {
        "sample": np.minimum(steps, _SURE_STEPS),
        "from_booth": window.is_type("entry")[a],
        "to_booth": window.is_type("exit")[b],
        "adjacent": np.minimum(steps / np.maximum(pairs.shared, 1), 1),
        "reverse": back / (back + steps),
    }
    return pd.DataFrame(columns | _shares(window, keys) | _timing(window, keys), keys, dtype=float)


def related_evidence(window: Window, belief: pd.Series) -> pd.DataFrame:
    """Return the evidence that rests on a belief in each possible pair."""
    a, b = window.ends(belief.index)
    columns = {
        "belief": belief.to_numpy(),
        "belief_reverse": _at(belief, window.key(b, a)),
        "other_exits": np.bincount(a, belief, window.size)[a] - belief.to_numpy(),
        "other_entries": np.bincount(b, belief, window.size)[b] - belief.to_numpy(),
    }
    backwards = likeliest(find_detours(window, belief, pd.Index(window.key(b, a))))
    columns["belief_way_back"] = _at(pd.Series(backwards.belief, backwards.keys), window.key(b, a))
    frame = pd.DataFrame(columns | _neighbours(window, belief), belief.index)
    return frame.join(
        _around(window, belief, likeliest(find_detours(window, belief, belief.index)))
    )


def _at(values: pd.Series, keys: np.ndarray | pd.Index) -> np.ndarray:
    return values.reindex(keys, fill_value=0).to_numpy(float)


def _shares(window: Window, keys: pd.Index) -> _Columns:
    steps, (a, b) = window.steps_of(keys), window.ends(keys)
    leaving, arriving = (steps / np.bincount(end, steps, window.size)[end] for end in (a, b))
    top_out, top_in = (
        steps / pd.Series(steps).groupby(end).transform("max").to_numpy() for end in (a, b)
    )
    return {
        "share_out": leaving,
        "share_in": arriving,
        "share_best": np.maximum(leaving, arriving),
        "share_worst": np.minimum(leaving, arriving),
        "share_of_top": np.maximum(top_out, top_in),
        "share_of_reads": steps / np.maximum(np.minimum(window.reads[a], window.reads[b]), 1),
    }


def _timing(window: Window, keys: pd.Index) -> _Columns:
    travel, metres = window.travel.loc[keys], window.straight_m(keys)
    seconds, steps = travel.travel_s.to_numpy(), window.steps_of(keys)
    pace = seconds / np.maximum(metres, 30)
    return {
        "instant": travel.instant.to_numpy(),
        "brief": travel.brief.to_numpy(),
        "time": seconds / _typical(seconds, steps),
        "time_spread": np.log((travel.high_s + 5) / (travel.low_s + 5)).to_numpy(),
        "pace": pace / _typical(pace, steps),
        "length": metres / _typical(metres, steps),
        "facing": np.minimum(metres, 1000),
    }


def _typical(values: np.ndarray, steps: np.ndarray) -> float:
    known = np.isfinite(values)
    if not known.any():
        return np.nan
    return max(
        1e-9, float(np.quantile(values[known], 0.5, weights=steps[known], method="inverted_cdf"))
    )


def _neighbours(window: Window, belief: pd.Series) -> _Columns:
    """What the reads on either side of a step say about it."""
    triples, keys = window.triples, belief.index
    first, second = window.key(triples.a, triples.b), window.key(triples.b, triples.c)
    over, count = window.key(triples.a, triples.c), triples.n.to_numpy()
    starts, ends = (triples.a == OUTSIDE).to_numpy(), (triples.c == OUTSIDE).to_numpy()
    into, onward, skipping = _at(belief, first), _at(belief, second), _at(belief, over)
    steps, (a, b) = window.steps_of(keys), window.ends(keys)

    def total(by: np.ndarray, weights: np.ndarray) -> np.ndarray:
        at = keys.get_indexer(by)
        return np.bincount(at[at >= 0], (count * weights)[at >= 0], len(keys))

    def mean(by: np.ndarray, values: np.ndarray, among: np.ndarray) -> np.ndarray:
        weight = total(by, among)
        return total(by, values * among) / np.where(weight > 0, weight, np.nan)

    through, believed = total(over, np.ones(len(count))), total(over, into * onward)
    reads = np.maximum(window.reads, 1)
    return {
        "through": through / (through + steps),
        "through_believed": believed / (believed + steps),
        # After a stray or opposite read, a trip does not go on as that node's traffic does.
        "goes_on": mean(first, onward, ~ends),
        "came_by": mean(second, into, ~starts),
        "to_is_extra": mean(first, np.maximum(skipping, triples.a == triples.c), ~ends),
        "from_is_extra": mean(second, np.maximum(skipping, triples.a == triples.c), ~starts),
        "ends_early": total(first, ends) / steps
        - (np.bincount(triples.b, count * ends, window.size) / reads)[b],
        "starts_late": total(second, starts) / steps
        - (np.bincount(triples.b, count * starts, window.size) / reads)[a],
    }


def _around(window: Window, belief: pd.Series, detours: Detours) -> pd.DataFrame:
    """Set each pair against the likeliest other way between its nodes."""
    keys, middles = pd.Index(detours.keys), detours.middles
    legs, is_leg = (
        window.key(detours.nodes[:, :-1], detours.nodes[:, 1:]),
        detours.nodes[:, 1:] >= 0,
    )

    def per_leg(values: pd.Series, otherwise: float) -> np.ndarray:
        return np.where(
            is_leg, values.reindex(legs.ravel()).to_numpy().reshape(legs.shape), otherwise
        )

    steps, seconds = window.steps_of(keys), window.travel.travel_s
    metres = pd.Series(window.straight_m(belief.index), belief.index)
    flows = per_leg(window.steps, np.nan)
    onward = np.where(middles >= 0, flows[:, 1:] / np.maximum(window.reads[middles], 1), 1)
    carried = flows[:, 0] * onward.prod(axis=1)
    odds = np.where(middles >= 0, _miss_odds(window, belief, detours), 1)
    columns = {
        "detour_belief": detours.belief,
        "detour_links": detours.links,
        "detour_time": np.log(
            (per_leg(seconds, 0).sum(axis=1) + 10) / (seconds[keys].to_numpy() + 10)
        ),
        "detour_length": np.log(
            (per_leg(metres, 0).sum(axis=1) + 100) / (metres[keys].to_numpy() + 100)
        ),
        "detour_flow": np.log(carried / steps),
        "detour_narrowest": np.log(np.nanmin(flows, axis=1, initial=np.inf) / steps),
        "detour_miss_odds": np.log(odds).sum(axis=1),
        "detour_explains": np.log(carried / steps) + np.log(odds).sum(axis=1),
        "detour_awake": _awake(window, keys, middles),
    }
    return pd.DataFrame(columns, keys)


def _miss_odds(window: Window, belief: pd.Series, detours: Detours) -> np.ndarray:
    """Return how often each middle node is stepped over per read, by pairs other than this one."""
    triples = window.triples
    over = window.key(triples.a, triples.c)
    weight = _at(belief, window.key(triples.a, triples.b)) * _at(
        belief, window.key(triples.b, triples.c)
    )
    skipped, passed = weight * window.steps_of(over), weight * triples.n.to_numpy()
    own = pd.DataFrame({"skipped": skipped, "passed": passed}, window.key(over, triples.b))
    middles = np.maximum(detours.middles, 0)
    this = own.reindex(window.key(detours.keys[:, None], middles).ravel(), fill_value=0)
    others = {
        name: np.bincount(triples.b, own[name], window.size)[middles]
        - this[name].to_numpy().reshape(middles.shape)
        for name in own
    }
    return (np.maximum(others["skipped"], 0) + 0.1) / (np.maximum(others["passed"], 0) + 2)


def _awake(window: Window, keys: pd.Index, middles: np.ndarray) -> np.ndarray:
    """Return how busy the middle nodes are in the hours of a pair's steps, against their usual."""
    reads = window.hourly_reads
    expected = np.outer(window.reads, reads.sum(axis=0)) / max(reads.sum(), 1)
    level = np.vstack([(reads + 0.5) / (expected + 0.5), np.full(reads.shape[1], np.inf)])
    hourly = window.hourly_steps(keys).tocoo()
    lowest = level[middles[hourly.row], hourly.col[:, None]].min(axis=1, initial=np.inf)
    return np.bincount(hourly.row, hourly.data * lowest, len(keys)) / window.steps_of(keys)
