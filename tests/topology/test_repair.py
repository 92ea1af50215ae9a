import pandas as pd
import pyarrow.compute as pc
import pytest
from toll_cases import fuse, link_table, links_of, passages, reads

import trajlake
from trajlake.simulation.tolls.settings import TollSimulation

SHORT, LONG = "AEN 1 2 3 4 BEX", "AEN 1 5 6 7 8 3 4 BEX"
ROUTES = {
    SHORT: 400,
    LONG: 200,
    "BEN 4r 3r 2r 1r AEX": 400,
    "AEN 1 (2) 3 4 BEX": 10,
    "AEN 1 5 (6) 7 8 3 4 BEX": 5,
}
CASES = {
    "clean": ("AEN@0 1@300 2@600 3@900 4@1200 BEX@1500", SHORT),
    "missed": ("AEN@0 1@300 3@900 4@1200 BEX@1500", "AEN 1 [2] 3 4 BEX"),
    "missed twice": ("AEN@0 1@300 4@1200 BEX@1500", "AEN 1 [2] [3] 4 BEX"),
    "missed on the long way": (
        "AEN@0 1@300 6@900 3@1800 4@2100 BEX@2400",
        "AEN 1 [5] 6 [7] [8] 3 4 BEX",
    ),
    "opposite": ("AEN@0 1@300 2@600 2r@601 3@900 4@1200 BEX@1500", SHORT),
    "opposite only": ("AEN@0 1@300 2r@601 3@900 4@1200 BEX@1500", "AEN 1 [2] 3 4 BEX"),
    "repeated": ("AEN@0 1@300 2@600 2@620 3@900 4@1200 BEX@1500", SHORT),
    "back-filled": ("AEN@0 1@300 3@900 2@901 4@1200 BEX@1500", SHORT),
    "two back-filled": ("AEN@0 3@900 2@901 1@902 4@1200 BEX@1500", SHORT),
    "stray": ("AEN@0 1@300 2@600 1r@750 3@900 4@1200 BEX@1500", SHORT),
    "too fast": ("AEN@0 1@300 4@330 BEX@630", "AEN 1 ? 4 BEX"),
    "too slow": ("AEN@0 1@300 3@30000 4@30300 BEX@30600", "AEN 1 ? 3 4 BEX"),
    "too slow to the last read": ("1@0 3@30000", "1 ? 3"),
    "no exit": ("AEN@0 1@300 2@600", "AEN 1 2"),
    "long way": ("AEN@0 1@300 5@600 6@900 7@1200 8@1500 3@1800 4@2100 BEX@2400", LONG),
}


@pytest.fixture(scope="module")
def repaired():
    across = [reads(f"across {n}", CASES["opposite"][0]) for n in range(6)]
    tolls = fuse(
        pd.concat(
            [passages(ROUTES), *across, *(reads(name, text) for name, (text, _) in CASES.items())]
        )
    )
    official = link_table(*sorted(links_of(SHORT, LONG, "BEN 4r 3r 2r 1r AEX")), distance_m=8000)
    trips = trajlake.repair_trips(tolls, trajlake.find_topology(tolls, official=official))
    return {trip["trip_id"]: trip for trip in trips.to_pylist()}


def spelled(trip):
    steps = enumerate(zip(trip["node_ids"], trip["inferred"], strict=True))
    return " ".join(
        "? " * (at in trip["gaps"]) + (f"[{node}]" if inferred else node)
        for at, (node, inferred) in steps
    )


@pytest.mark.parametrize("name", CASES)
def test_each_fault_is_repaired_or_left_flagged(repaired, name):
    assert spelled(repaired[name]) == CASES[name][1]


def test_driven_stands_beside_shortest_and_a_gap_is_never_billed(repaired):
    columns = ("driven_m", "shortest_m", "distance_source", "complete")
    found = {
        name: tuple(repaired[name][c] for c in columns)
        for name in ("long way", "too fast", "no exit")
    }
    assert found == {
        "long way": (64_000, 40_000, "official", True),
        "too fast": (16_000, 16_000, "official", False),
        "no exit": (16_000, 16_000, "official", False),
    }


def test_confidence_and_the_runner_up(repaired):
    assert (repaired["clean"]["confidence"], repaired["clean"]["runner_up"]) == (1, None)
    assert 0.9 < repaired["missed"]["confidence"] < 1
    assert repaired["missed"]["runner_up"] == LONG.split()
    assert (repaired["too fast"]["confidence"], repaired["opposite"]["dropped_reads"]) == (0, 1)


def test_simulated_trips_come_back_to_their_true_paths():
    traffic = trajlake.toll_traffic(TollSimulation(seed=14, gantries=300, records=400_000, days=1))
    tolls = trajlake.fuse_trips(*traffic[:3])
    found = trajlake.repair_trips(tolls, trajlake.find_topology(tolls))
    ours, true = (
        set(
            zip(
                t["trip_id"].to_pylist(),
                pc.binary_join(t["node_ids"], " ").to_pylist(),
                strict=True,
            )
        )
        for t in (found, traffic.true_trips)
    )
    assert len(ours & true) >= 0.99 * len(true)
