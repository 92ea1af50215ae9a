"""What the latest day shows of each node and each pair."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trajlake.topology.candidates import find_candidates
from trajlake.topology.detours import find_detours
from trajlake.topology.health import Health
from trajlake.topology.scoring import link_model
from trajlake.topology.settings import TopologySettings
from trajlake.topology.shifts import Daily, daily_counts, near
from trajlake.topology.window import Window

# A road that opens or closes moves traffic on and off the links around it, this many links away.
_DIVERSION_HOPS = 8


class Night(NamedTuple):
    """The day judged, the window's days with data up to it, and the lake's zone."""

    day: int
    days: list[int]
    timezone: str


class Signs(NamedTuple):
    """What the latest day shows. The first four are marks by node, the rest by pair."""

    silent: np.ndarray
    removed: np.ndarray
    dead: np.ndarray
    born: np.ndarray
    steps: Daily
    diverted: np.ndarray
    skips_silent: np.ndarray
    skips_removed: np.ndarray
    skips_born: np.ndarray
    score_today: np.ndarray


def read_signs(
    window: Window, pairs: pd.DataFrame, health: Health, night: Night, settings: TopologySettings
) -> Signs:
    reads, steps = daily_counts(window, pairs.index, night.days, night.timezone)
    ever_silent, grace = health.silent.any(axis=1), night.days[-settings.grace_days :]
    removed = (
        health.silent_throughout(grace) & health.interior & (len(grace) == settings.grace_days)
    )
    silent = health.silent_on(night.day) & ~removed
    dead = reads.stopped & ~silent & ~removed
    born = (
        reads.started
        & ~ever_silent
        & ~touched(window, pairs.index[pairs.was & (pairs.began_as == "found")])
    )
    links, (a, b) = pairs.index[pairs.was | pairs.accepted], window.ends(pairs.index)
    shaken = near(window, links, dead | born, _DIVERSION_HOPS)
    beside = find_detours(window, pd.Series(1.0, links), pairs.index[pairs.was])
    # A label or the map can vouch for a road beside a silent gantry.
    vouched = ((pairs.label == 1) | (pairs.road_label == 1)).to_numpy()
    return Signs(
        silent,
        removed,
        dead,
        born,
        steps,
        shaken[a] | shaken[b],
        pairs.index.isin(health.skips.over(ever_silent & ~removed)) & ~vouched,
        pairs.index.isin(health.skips.over(removed))
        & ~pairs.index.isin(health.skips.over(~removed)),
        pairs.index.isin(beside.over(born)),
        _score_today(window, pairs, night, settings),
    )


def touched(window: Window, links: pd.Index) -> np.ndarray:
    return np.isin(np.arange(window.size), window.ends(links))


def _score_today(
    window: Window, pairs: pd.DataFrame, night: Night, settings: TopologySettings
) -> np.ndarray:
    """Score the latest day alone, since the window would water a change down."""
    if pairs.since.isna().all():
        return np.full(len(pairs), np.nan)
    today = window.on_days(night.day, night.day)
    candidates = find_candidates(today, settings.min_trips)
    scores = link_model(settings).assess(today, candidates)[1]
    return scores.reindex(pairs.index).to_numpy()
