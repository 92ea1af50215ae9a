import pandas as pd
import pytest
from toll_cases import fuse, links_of, pairs, passages

import trajlake
from trajlake.core.times import HOUR
from trajlake.tolls.days import DayStats, data_days, latest_complete_day, touched_days

ROUTES = {
    "AEN 1 2 3 4 DEX": 200,
    "BEN 2 3 4 DEX": 80,
    "CEN 3 4 DEX": 80,
    "AEN 1 BEX": 60,
    "AEN 1 2 CEX": 60,
}


@pytest.mark.parametrize(
    ("node", "seconds"), [("2", 480), ("3", -420), ("AEN", 600), ("DEX", -700)]
)
def test_a_wrong_clock_changes_the_papers_counts_but_not_the_topology(node, seconds):
    rows = passages(ROUTES)
    rows.loc[rows.node_id == node, "time"] += pd.Timedelta(seconds=seconds)
    found = trajlake.find_topology(fuse(rows))
    assert pairs(found.links) == links_of(*ROUTES)
    assert pairs(found.candidates.query("ttv >= 50")) != links_of(*ROUTES)


def test_with_places_the_offset_itself_is_found():
    rows = passages(ROUTES)
    rows.loc[rows.node_id == "2", "time"] += pd.Timedelta(seconds=480)
    along = {
        "AEN": 0,
        "1": 1,
        "BEN": 1,
        "BEX": 2,
        "2": 2,
        "CEN": 2,
        "CEX": 3,
        "3": 3,
        "4": 4,
        "DEX": 5,
    }
    nodes = pd.DataFrame(
        {"node_id": list(along), "lon": [118 + 0.08 * n for n in along.values()], "lat": 26}
    )
    nodes["node_type"] = nodes.node_id.str[-2:].map({"EN": "entry", "EX": "exit"})
    found = trajlake.find_topology(trajlake.fuse_trips(passages=rows, nodes=nodes)).nodes.set_index(
        "node_id"
    )
    assert found.clock_offset_s["2"] == pytest.approx(480, abs=60)
    assert list(found.index[found.health != "ok"]) == ["2"]


def day(number, reads=10_000, trips=1000, sites=40, last_hour=23):
    return number, DayStats(
        trips, reads, sites, number * 24 + last_hour, number * 24 + last_hour + 1
    )


def test_stragglers_and_wrong_years_never_move_the_window():
    days = dict(
        [
            day(90, 30, 10),
            day(100),
            day(101),
            day(105, 200, 50),
            day(300, 3000, 3000, 1),
            day(47_000),
        ]
    )
    assert data_days(days, today=400) == [100, 101]


def test_a_day_whose_trips_stop_early_is_not_complete_yet():
    days = dict([day(100), day(101, 2000, last_hour=9)])
    assert latest_complete_day(days, [100, 101], "UTC") == 100
    # Hour 15 UTC is the last hour of the day in Shanghai.
    assert (
        latest_complete_day(dict([day(100), day(101, last_hour=15)]), [100, 101], "Asia/Shanghai")
        == 101
    )


def test_one_late_straggler_does_not_complete_a_day():
    rows = passages({"A B": 1000})
    (stats,) = fuse(pd.concat([rows[rows.time.dt.hour < 7], rows[-2:]])).days.values()
    assert stats.last_start_hour % 24 == 6


def test_a_read_touches_its_own_day_and_those_within_the_gap():
    days = dict([day(99), day(100), day(101, last_hour=0), day(102), day(103)])
    assert touched_days(days, [101 * 24 + 22], 12 * HOUR / 1e6, "UTC") == [101, 102]
    assert touched_days(days, [101 * 24 + 2], 12 * HOUR / 1e6, "UTC") == [100, 101]
