"""A simulated month, judged night by night: are the staged changes reported, and nothing else?

It runs the nightly decisions in memory, on each night's window of summaries.
Usage: python benchmarks/toll_month.py [SEEDS [GANTRIES [RECORDS_A_DAY]]]
"""

import sys

import numpy as np
import pandas as pd
import pyarrow.compute as pc

import trajlake
from trajlake.core.times import as_date, as_day
from trajlake.pipelines.judging import Guidance, judge
from trajlake.simulation.tolls.settings import TollSimulation
from trajlake.simulation.tolls.world import build_world, true_changes
from trajlake.topology.history import PAIR, no_history
from trajlake.topology.night import changes
from trajlake.topology.safety import too_many_dropped
from trajlake.topology.settings import TopologySettings
from trajlake.topology.signs import Night

DAYS, BUSY = 30, 50


def reported_changes(tolls, first):
    settings, history, found = TopologySettings(), no_history(), []
    for day in range(first, first + DAYS):
        days = list(range(max(first, day - settings.window_days + 1), day + 1))
        window = tolls.summaries.filter(
            (pc.field("day") >= as_date(days[0])) & (pc.field("day") <= as_date(day))
        )
        decided, _ = judge(
            None, tolls.sites, window, history, Guidance(), Night(day, days, "UTC"), settings
        )
        if objection := too_many_dropped(decided.pairs, settings.max_dropped_share):
            print("held back:", objection)
        history = decided.history
        found.append(changes(decided.pairs, day))
    return pd.concat(found)


def daily_trips(world, staged):
    """Return the trips a day on each changed pair, while it is open."""
    ids, best = world.network.nodes.node_id.to_numpy(), []
    removed = next(change.nodes for change in world.changes if change.kind == "removed gantry")
    for row in staged.itertuples():
        day = (row.day - world.settings.first_day).days - (row.change == "closed")
        routes = world.routes[day]
        nodes, share = routes.nodes, np.repeat(routes.shares, np.diff(routes.offsets))
        if row.cause == "removed gantry" and row.change == "opened":
            nodes, share = nodes[nodes != removed], share[nodes != removed]
        on_link = (ids[nodes[:-1]] == row.from_node) & (ids[nodes[1:]] == row.to_node)
        best.append(share[:-1][on_link].sum() * world.trips_per_day)
    return best


def measure(settings):
    world, traffic = build_world(settings), trajlake.toll_traffic(settings)
    tolls = trajlake.fuse_trips(traffic.gantry, traffic.entry, traffic.exit)
    reported = reported_changes(tolls, as_day(settings.first_day))
    staged = true_changes(world)
    grace = pd.to_timedelta(
        (staged.cause == "removed gantry") * (TopologySettings().grace_days - 1), "D"
    )
    staged = staged.assign(
        trips=daily_trips(world, staged), due=(pd.to_datetime(staged.day) + grace).dt.date
    )
    both = staged.merge(reported, "outer", [*PAIR, "change"], suffixes=("", "_reported"))
    busy = both[both.trips >= BUSY]
    late, false = busy[busy.due != busy.day_reported], both[both.cause.isna()]
    print(
        f"seed {settings.seed}: {len(busy) - len(late)} of {len(busy)} changes on time, "
        f"{len(false)} false",
        flush=True,
    )
    if len(late) + len(false):
        print(pd.concat([late, false]).to_string())


if __name__ == "__main__":
    seeds, gantries, per_day = [*map(int, sys.argv[1:]), *(5, 300, 200_000)[len(sys.argv) - 1 :]]
    for seed in range(1, seeds + 1):
        measure(
            TollSimulation(
                seed=seed, gantries=gantries, records=per_day * DAYS, days=DAYS, changes=True
            )
        )
