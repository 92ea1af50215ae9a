"""Small hand-made toll traffic for tests."""

import datetime as dt

import numpy as np
import pandas as pd

import trajlake
from trajlake.core.times import as_date, as_day
from trajlake.pipelines.judging import Guidance, judge
from trajlake.topology.history import in_force, no_history
from trajlake.topology.night import changes
from trajlake.topology.settings import TopologySettings
from trajlake.topology.signs import Night

FIRST_DAY = dt.date(2021, 6, 1)
STEP_S = 300


def passages(routes, day=0, seed=0):
    """Drive each route, such as "AEN 1 (2) 3 BEX", so many times. Bracketed nodes go unread."""
    rng, rows = np.random.default_rng([seed, day]), []
    for number, (route, count) in enumerate(routes.items()):
        nodes = route.split()
        for trip in range(count):
            start = day * 86_400 + (trip + 0.5) / count * 84_000
            steps = STEP_S * rng.uniform(0.85, 1.15) * rng.uniform(0.95, 1.05, len(nodes))
            times = start + np.cumsum(steps) - steps[0]
            name = f"d{day}-r{number}-t{trip}"
            rows += [(name, n, int(t)) for n, t in zip(nodes, times, strict=True) if n[0] != "("]
    frame = pd.DataFrame(rows, columns=["trip_id", "node_id", "time"])
    return frame.assign(time=pd.Timestamp(FIRST_DAY) + pd.to_timedelta(frame.time, "s"))


def reads(trip_id, text):
    """One trip's reads, from "node@seconds node@seconds ..." after noon of the first day."""
    noon = pd.Timestamp(FIRST_DAY) + pd.Timedelta(hours=12)
    cells = [item.split("@") for item in text.split()]
    rows = [(trip_id, node, noon + pd.Timedelta(seconds=int(at))) for node, at in cells]
    return pd.DataFrame(rows, columns=["trip_id", "node_id", "time"])


def node_list(rows):
    ids = pd.Series(rows.node_id.unique())
    return pd.DataFrame(
        {"node_id": ids, "node_type": ids.str[-2:].map({"EN": "entry", "EX": "exit"})}
    )


def fuse(rows, **settings):
    return trajlake.fuse_trips(
        passages=rows, nodes=node_list(rows), settings=trajlake.load_settings(**settings)
    )


def pairs(links):
    return {f"{a} {b}" for a, b in zip(links.from_node, links.to_node, strict=True)}


def links_of(*routes):
    return {
        f"{a} {b}"
        for route in routes
        for a, b in zip(route.split(), route.split()[1:], strict=False)
    }


def link_table(*names, **columns):
    return pd.DataFrame([name.split() for name in names], columns=["from_node", "to_node"]).assign(
        **columns
    )


def nights(days, guidance=None):
    """Judge one night per entry of `days`, each a dict of routes. Yield what each decided."""
    tolls = fuse(pd.concat(passages(routes, day) for day, routes in enumerate(days)))
    history, first, settings = no_history(), as_day(FIRST_DAY), TopologySettings()
    summaries = tolls.summaries["day"].to_pandas()
    for day in range(first, first + len(days)):
        window = list(range(max(first, day - 6), day + 1))
        rows = tolls.summaries.filter(
            summaries.between(as_date(window[0]), as_date(day)).to_numpy()
        )
        decided, _ = judge(
            None,
            tolls.sites,
            rows,
            history,
            guidance[day - first] if guidance else Guidance(),
            Night(day, window, "UTC"),
            settings,
        )
        history, tonight = decided.history, changes(decided.pairs, day)
        reported = {change: pairs(rows) for change, rows in tonight.groupby("change")}
        yield pairs(in_force(history, as_date(day))), reported, decided
