"""Candidate links: the paper's elimination rules (section 3.4) and five features (section 3.5)."""

import numpy as np
import pandas as pd

from trajlake.core.arrays import first_true
from trajlake.core.nodes import FACING_M
from trajlake.core.schemas.tolls import STEP, TOGETHER
from trajlake.topology.window import FOREIGN, SHARED, Window

PAPER_FEATURES = ["ttv", "tpr", "nsr", "ner", "td_m"]

_MINOR_SHARE = 0.3


def find_candidates(window: Window, min_trips: int, paper: bool = False) -> pd.DataFrame:
    """Return every pair seen, by key, with the `rule` that eliminates it, if any.

    The floor applies to steps as driven, or with `paper` to the plain count.
    """
    ttv, foreign = window.by_pair(window.counts[STEP]), window.by_pair(window.counts[FOREIGN])
    keys = ttv.index.union(window.steps.index).union(foreign.index)
    a, b = window.ends(keys)
    pairs = window.named(keys).assign(
        ttv=ttv.reindex(keys, fill_value=0),
        cntv=window.either_way(TOGETHER, keys),
        shared=window.either_way(SHARED, keys),
        td_m=window.straight_m(keys),
        steps=window.steps_of(keys),
        travel_s=window.travel.travel_s,
    )
    pairs["cntv"] = pairs.cntv.where(a != b, pairs.ttv)
    only_foreign = (foreign.reindex(keys, fill_value=0) > 0) & (pairs.steps == 0)
    rules = _rules(window, pairs, only_foreign.to_numpy(), min_trips)
    if not paper:
        rules["clock_order"] = (pairs.steps < min_trips) & (pairs.ttv >= min_trips)
    rules["too_few_trips"] = pairs["ttv" if paper else "steps"] < min_trips
    pairs["rule"] = first_true(rules)
    return pairs.assign(**_rates(pairs, a, b))


def _rules(
    window: Window, pairs: pd.DataFrame, only_foreign: np.ndarray, min_trips: int
) -> dict[str, np.ndarray]:
    a, b = window.ends(pairs.index)
    entry, leave = window.is_type("entry"), window.is_type("exit")
    refusal = window.nodes.refusal.to_numpy()
    return {
        "foreign_booth": only_foreign
        | (refusal[a] == "foreign_booth")
        | (refusal[b] == "foreign_booth"),
        "not_in_node_set": pd.notna(refusal[a]) | pd.notna(refusal[b]),
        "circular": a == b,
        "ends_at_entry": entry[b],
        "starts_at_exit": leave[a],
        "entry_to_exit": entry[a] & leave[b],
        "opposite_carriageway": _read_across(window, pairs, min_trips) & ~entry[a] & ~leave[b],
    }


def _read_across(window: Window, pairs: pd.DataFrame, min_trips: int) -> np.ndarray:
    """Mark gantries that read the same vehicle at once. A real turnaround takes time."""
    a, b = window.ends(pairs.index)
    steps, reads = pairs.steps.to_numpy(), np.maximum(window.reads, 1)
    brief = window.travel.brief.reindex(pairs.index).to_numpy()
    at_once = (brief > 0.5) & (np.rint(steps * (1 - brief)) < min_trips)
    # Two gantries in a row, however close, share most of the quieter one's traffic.
    in_a_row = pairs.shared.to_numpy() > _MINOR_SHARE * np.minimum(reads[a], reads[b])
    return at_once & ~in_a_row & ~(pairs.td_m.to_numpy() > FACING_M)


def _rates(pairs: pd.DataFrame, a: np.ndarray, b: np.ndarray) -> dict[str, pd.Series]:
    """Equations 3 to 5. NSR and NER are shares among the pairs that pass the rules."""
    kept = pairs.ttv.where(pairs.rule.isna())
    return {
        "tpr": pairs.ttv / pairs.cntv.where(pairs.cntv > 0),
        "nsr": kept / kept.groupby(a).transform("sum"),
        "ner": kept / kept.groupby(b).transform("sum"),
    }
