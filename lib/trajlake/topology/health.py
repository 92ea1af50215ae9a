"""Each node's read rate, hour by hour: a silent gantry still has traffic passing under it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from trajlake.core.arrays import first_true
from trajlake.core.schemas.tolls import CLOCK, HOURLY
from trajlake.core.times import HOUR, local_days
from trajlake.topology.detours import Detours, find_detours, joined, over_dark_nodes, shortest
from trajlake.topology.window import OUTSIDE, Window

# An hour is dark with this share of the reads that its passing traffic should give, and dark hours
# in a row are a silence once this many reads are missing.
_DARK, _MISSING_READS = 0.05, 15
_STEADY_STEPS = 5
_WEAK = 0.8
_WRONG_CLOCK_S = 90


class Health(NamedTuple):
    """Arrays of nodes by the window's hours. `days` has each hour's day."""

    reads: np.ndarray
    passing: np.ndarray
    silent: np.ndarray
    days: np.ndarray
    interior: np.ndarray
    # The pairs that step over a node on the shortest way between their ends.
    skips: Detours

    def silent_on(self, day: int) -> np.ndarray:
        return self.silent @ (self.days == day)

    def silent_throughout(self, days: list[int]) -> np.ndarray:
        volume = self.reads.sum(axis=0) * np.isin(self.days, days)
        return self.silent @ volume > (1 - 0.1 / len(days)) * volume.sum()


def check_health(window: Window, links: pd.Index, settled: pd.Index, timezone: str) -> Health:
    """Count what passes each node of `links` unread. Steps on `settled` links pass no node."""
    a, b = window.ends(links)
    has_in, has_out = (np.isin(np.arange(window.size), end) for end in (b, a))
    rows = window.counts[HOURLY]
    pairs = pd.Index(pd.unique(window.key(rows.a, rows.b))).difference(settled)
    skips = shortest(find_detours(window, pd.Series(1.0, links), pairs))
    # A power cut silences a whole section, and its skips are longer than those of missed reads.
    unexplained = pairs[window.steps_of(pairs) >= _STEADY_STEPS].difference(skips.keys)
    skips = joined(skips, over_dark_nodes(window, links, unexplained))
    # A silent booth shows as trips that start or end at the gantry next to it.
    first, last = ~has_in[a], ~has_out[b]
    middles = skips.middles
    nodes = np.concatenate([middles[middles >= 0], a[first], b[last]])
    keys = np.concatenate(
        [
            np.repeat(skips.keys, skips.links - 1),
            window.key(OUTSIDE, b[first]),
            window.key(a[last], OUTSIDE),
        ]
    )
    found = pairs.get_indexer(keys)
    credit = csr_array(
        (np.ones((found >= 0).sum()), (nodes[found >= 0], found[found >= 0])),
        (window.size, len(pairs)),
    )
    reads = window.hourly_reads
    passing = reads + (credit.sign() @ window.hourly_steps(pairs)).toarray()
    days = local_days(window.hours[0] * HOUR, timezone)
    return Health(reads, passing, _silences(reads, passing, days), days, has_in & has_out, skips)


def _silences(reads: np.ndarray, passing: np.ndarray, days: np.ndarray) -> np.ndarray:
    if not len(days):
        return np.zeros(reads.shape, bool)
    starts, volume = np.unique(days, return_index=True)[1], reads.sum(axis=0)
    read, passed = (np.add.reduceat(counts, starts, axis=1) for counts in (reads, passing))
    best_rate = (read / (passed + 5)).max(axis=1)
    rate = np.where(best_rate > 0.02, best_rate, 1)[:, None]
    expected = passing * rate
    dark = reads <= _DARK * expected
    run = np.cumsum(~dark | (np.arange(len(days)) == 0)).reshape(dark.shape)

    def over_run(values: np.ndarray) -> np.ndarray:
        return np.bincount(run.ravel(), (values * dark).ravel())[run]

    # Under a gantry on a closed road, next to nothing passes.
    daily = np.add.reduceat(volume, starts)
    usual = np.outer((passed / np.maximum(daily, daily.max() / 4)).max(axis=1), volume)
    # Where most traffic goes unread anyway, a quiet night is easily mistaken for a silence.
    missing = over_run(expected * rate)
    return dark & (missing >= _MISSING_READS) & (over_run(passing) >= 0.25 * over_run(usual))


def describe_nodes(window: Window, health: Health, day: int, removed: np.ndarray) -> pd.DataFrame:
    """Return the `nodes` table's rows, less `edge_id`, for every row of the window's nodes."""
    so_far = np.flatnonzero(health.days <= day)
    rate = np.where(
        health.interior, window.reads / np.maximum(health.passing.sum(axis=1), 1), np.nan
    )
    clocks = _clock_offsets(window)
    states = {
        "removed": removed,
        "silent": health.silent[:, so_far[-1:]].any(axis=1),
        "no_traffic": health.reads[:, health.days >= day].sum(axis=1) == 0,
        "interrupted": health.silent.any(axis=1),
        "weak": rate < _WEAK,
        "wrong_clock": np.abs(clocks) >= _WRONG_CLOCK_S,
    }
    return window.nodes.assign(
        health=first_true(states, "ok"),
        reads=window.reads,
        read_rate=rate,
        silent_hours=health.silent.sum(axis=1),
        clock_offset_s=clocks,
    )


def _clock_offsets(window: Window) -> np.ndarray:
    """Return each node's median daily offset, by its reads; a day with no finding counts as 0."""
    rows = window.counts[HOURLY]
    reads = rows.groupby(["b", "day"]).n.sum()
    found = window.counts[CLOCK].groupby(["a", "day"]).n.first().rename_axis(reads.index.names)
    daily = pd.DataFrame(
        {"reads": reads, "offset": found.reindex(reads.index, fill_value=0)}
    ).reset_index()
    daily = daily.sort_values(["b", "offset"])
    by_node = daily.groupby("b").reads
    medians = daily[2 * by_node.cumsum() >= by_node.transform("sum")].groupby("b").offset.first()
    return medians.reindex(range(window.size), fill_value=0).to_numpy(float)
