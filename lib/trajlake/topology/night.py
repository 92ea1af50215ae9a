"""One night's decisions: which links stay, which end, and which begin."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trajlake.core.arrays import first_true
from trajlake.core.times import as_date
from trajlake.topology import history as spells
from trajlake.topology.health import check_health, describe_nodes
from trajlake.topology.official import objections
from trajlake.topology.scoring import Scored
from trajlake.topology.settings import TopologySettings
from trajlake.topology.shifts import ENOUGH
from trajlake.topology.signs import Night, Signs, read_signs, touched
from trajlake.topology.window import Window


class Decided(NamedTuple):
    """`pairs` has every candidate, official, labelled or past link, by key."""

    pairs: pd.DataFrame
    nodes: pd.DataFrame
    history: pd.DataFrame


def decide(
    window: Window,
    scored: Scored,
    history: pd.DataFrame,
    labels: pd.DataFrame,
    official: pd.DataFrame,
    night: Night,
    settings: TopologySettings,
) -> Decided:
    history = spells.before(history, as_date(night.day))
    pairs = _all_pairs(window, scored.candidates, history, labels, official)
    pairs["objection"] = objections(window, pairs, settings.min_trips)
    pairs["seeded"] = pairs.official & pairs.since.isna() & pairs.objection.isna()
    settled = pairs.index[pairs.was | pairs.seeded | (pairs.label == 1)]
    health = check_health(
        window, settled.union(pairs.index[pairs.accepted & ~pairs.shut]), settled, night.timezone
    )
    signs = read_signs(window, pairs, health, night, settings)
    ends, end_reasons = _endings(window, pairs, signs, night, settings)
    begins, begin_reasons = _beginnings(window, pairs, signs, pd.notna(ends), settings)
    pairs = pairs.assign(
        ends=pd.Series(ends, pairs.index).where(pairs.was, None),
        begins=begins,
        in_force=(pairs.was & pd.isna(ends)) | pd.notna(begins),
        change_reason=np.where(pairs.was, end_reasons, begin_reasons),
    )
    pairs = pairs.assign(
        reason=_final_reasons(pairs, signs), **_measures(window, pairs, signs, settings)
    )
    nodes = describe_nodes(window, health, night.day, _gone(window, pairs, signs))
    return Decided(
        pairs,
        nodes.assign(edge_id=scored.edge_ids),
        spells.advance(history, pairs, as_date(night.day)),
    )


def _all_pairs(
    window: Window,
    candidates: pd.DataFrame,
    history: pd.DataFrame,
    labels: pd.DataFrame,
    official: pd.DataFrame,
) -> pd.DataFrame:
    last, labels, official = (
        rows.set_index(window.keys_of(rows))
        for rows in (spells.latest_spells(history), labels, official)
    )
    keys = candidates.index.union(last.index).union(labels.index).union(official.index)
    pairs = candidates.reindex(keys).assign(**window.named(keys), label=labels.label.astype(float))
    return pairs.fillna({"steps": 0, "cntv": 0}).assign(
        seen=keys.isin(candidates.index),
        accepted=pairs.accepted.eq(True) | (pairs.label == 1),
        official=keys.isin(official.index),
        official_m=official.distance_m,
        was=keys.isin(last.index[last.until.isna()]),
        shut=keys.isin(last.index[last.until.notna() & (last.ended_as != "withdrawn")]),
        **last[["since", "began_as", "ended_as", "usual_share"]].reindex(keys),
        never_driven=keys.isin(last.index[last.travel_s.isna()]),
        road_m=last.distance_m.where(last.distance_source == "roads"),
    )


def _endings(
    window: Window, pairs: pd.DataFrame, signs: Signs, night: Night, settings: TopologySettings
) -> tuple[np.ndarray, np.ndarray]:
    """Return how each pair would end tonight if it were in force, and why."""
    a, b = window.ends(pairs.index)
    steps, heard = signs.steps, ~signs.silent[a] & ~signs.silent[b]
    fallen = (steps.expected >= ENOUGH) & (steps.latest < 0.25 * steps.expected)
    rerouted = fallen & signs.skips_born & ~(signs.score_today > 0.5)
    # The window still holds the days before a recent opening.
    recent = (pairs.began_as != "found") & (
        pairs.since.fillna(as_date(0)) >= as_date(night.days[0])
    )
    doubted = pairs.objection.notna() & (pairs.label != 1) & heard & ~recent
    delisted = pairs.never_driven & (pairs.steps == 0) & ~pairs.official & (pairs.label != 1)
    rules = [
        (pairs.label == 0, "withdrawn", "it is labelled false"),
        (
            signs.removed[a] | signs.removed[b],
            "removed",
            f"its gantry read nothing for {settings.grace_days} days while traffic passed",
        ),
        (
            (signs.dead[a] | signs.dead[b]) & heard,
            "node_closed",
            "traffic stopped at one of its nodes",
        ),
        (
            steps.stopped & heard & ~signs.diverted,
            "closed",
            "traffic stopped on it, and goes on at its nodes",
        ),
        (rerouted & heard, "closed", "its traffic now passes another node"),
        (delisted, "withdrawn", "it was never driven, and is no longer official"),
        (doubted, "withdrawn", pairs.objection),
    ]
    return _first_match(rules)


def _beginnings(
    window: Window,
    pairs: pd.DataFrame,
    signs: Signs,
    ending: np.ndarray,
    settings: TopologySettings,
) -> tuple[np.ndarray, np.ndarray]:
    a, b = window.ends(pairs.index)
    steps, first_night = signs.steps, pairs.since.isna().all()
    free = (
        ~pairs.was
        & (pairs.label != 0)
        & ~signs.skips_silent
        & ~signs.removed[a]
        & ~signs.removed[b]
    )
    driven = (steps.latest >= settings.min_trips) & (signs.score_today > 0.5) & pairs.rule.isna()
    returned = (
        free & pairs.shut & driven & (steps.latest >= 0.2 * pairs.usual_share * steps.volume[-1])
    )
    # A quiet link that closed with its node is back when both of its nodes are.
    alive = touched(window, pairs.index[(pairs.was & ~ending) | returned])
    with_node = (
        free
        & (pairs.ended_as == "node_closed")
        & alive[a]
        & alive[b]
        & ~signs.dead[a]
        & ~signs.dead[b]
    )
    fresh = free & ~pairs.shut
    # If the only gantry between two booths goes, the paper's rule against that link must yield.
    allowed = pairs.rule.isna() | (pairs.rule == "entry_to_exit")
    over_removed = (
        free & signs.skips_removed & allowed & (steps.latest > 0) & ~(signs.score_today < 0.5)
    )
    admitted = fresh & ~ending & (pairs.accepted | pairs.seeded)
    to_new_node = (admitted | (fresh & driven)) & (signs.born[a] | signs.born[b])
    new_traffic = fresh & driven & steps.started & (pairs.trusted != 0)
    rules = [
        (first_night & (admitted | over_removed), "found", None),
        (over_removed, "opened", "the gantry that stood on it was removed"),
        (returned | with_node, "reopened", "traffic is back"),
        (to_new_node, "opened", "traffic began at one of its nodes"),
        (new_traffic & ~signs.diverted, "opened", "traffic began on it"),
        (admitted | new_traffic, "found", None),
    ]
    return _first_match(rules)


def _first_match(rules: list[tuple]) -> tuple[np.ndarray, np.ndarray]:
    marks, kinds, reasons = zip(*rules, strict=True)
    nothing = np.array(None)
    return np.select(marks, kinds, nothing), np.select(marks, reasons, nothing)


def _final_reasons(pairs: pd.DataFrame, signs: Signs) -> np.ndarray:
    """Say where the night's decision departs from the window's."""
    added, held = pairs.in_force & ~pairs.accepted, ~pairs.in_force & pairs.accepted
    reasons = {
        "skips_a_silent_node": ~pairs.in_force
        & pairs.rule.isna()
        & (pairs.label != 0)
        & signs.skips_silent,
        "closed": held | (~pairs.in_force & pairs.shut & pairs.reason.isna()),
        "in_force": added & pairs.was,
        "official": added & pairs.seeded,
        "latest_day": added,
    }
    return first_true(reasons, pairs.reason)


def _measures(
    window: Window, pairs: pd.DataFrame, signs: Signs, settings: TopologySettings
) -> dict[str, np.ndarray]:
    a, b = window.ends(pairs.index)
    lengths = {
        "official": pairs.official_m,
        "roads": pairs.route_m.fillna(pairs.road_m),
        "straight_line": pd.Series(window.straight_m(pairs.index), pairs.index),
    }
    known = [metres.notna() for metres in lengths.values()]
    states = {
        "silent_node": signs.silent[a] | signs.silent[b],
        "undriven": pairs.steps == 0,
        "quiet": (pairs.steps < settings.min_trips) | (signs.steps.latest == 0),
    }
    today = signs.steps.latest / signs.steps.volume[-1]
    return {
        "distance_m": np.select(known, list(lengths.values()), np.nan),
        "distance_source": first_true(dict(zip(lengths, known, strict=True))),
        "status": first_true(states, "active"),
        "usual_share": np.maximum(signs.steps.usual_share, today),
    }


def _gone(window: Window, pairs: pd.DataFrame, signs: Signs) -> np.ndarray:
    """Mark the gantries that were removed tonight or earlier, and have not come back."""
    earlier = touched(window, pairs.index[pairs.ended_as == "removed"])
    return signs.removed | (earlier & ~touched(window, pairs.index[pairs.in_force]))


def changes(pairs: pd.DataFrame, day: int) -> pd.DataFrame:
    """Return the changes on the road. Links found or withdrawn only correct the map."""
    closed = pairs.ends.notna() & (pairs.ends != "withdrawn")
    rows = pairs.assign(
        day=as_date(day), change=pairs.begins.mask(closed, "closed"), reason=pairs.change_reason
    )
    return rows.loc[
        closed | pairs.begins.isin(["opened", "reopened"]),
        ["day", *spells.PAIR, "change", "reason"],
    ]
