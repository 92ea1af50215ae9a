from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from toll_cases import fuse

from trajlake.tolls import fusion
from trajlake.tolls.sites import index_sites

HOUR = 3600
ROWS = st.lists(
    st.tuples(
        st.sampled_from("abc"),
        st.sampled_from("PQRS"),
        st.integers(0, 12).map(lambda n: n * 5 * HOUR),
    ),
    min_size=1,
    max_size=60,
)
seeded = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def frame(rows):
    table = pd.DataFrame(rows, columns=["trip_id", "node_id", "time"])
    return table.assign(time=table.time + 1_622_505_600, vehicle_type=table.node_id)


def plain_trips(rows):
    trips = []
    for trip, time, node in sorted({(trip, time, node) for trip, node, time in rows}):
        if not trips or trips[-1][0] != trip or time - trips[-1][2] > 12 * HOUR:
            trips.append([trip, [], time])
        trips[-1][1].append(node)
        trips[-1][2] = time
    return sorted((trip, nodes, min(nodes)) for trip, nodes, _ in trips)


def in_order(trips):
    return trips.sort_by([("trip_id", "ascending"), ("started_at", "ascending")])


@seeded
@given(ROWS)
def test_trips_and_the_papers_counts_match_a_plain_version(rows):
    tolls, expected = fuse(frame(rows)), plain_trips(rows)
    assert (
        sorted((t["trip_id"], t["node_ids"], t["vehicle_type"]) for t in tolls.trips.to_pylist())
        == expected
    )
    assert (tolls.counts["kept"], tolls.counts["duplicate"]) == (
        len(set(rows)),
        len(rows) - len(set(rows)),
    )

    name = dict(
        zip(tolls.sites["site"].to_pylist(), tolls.sites["node_id"].to_pylist(), strict=True)
    )
    found = {"step": Counter(), "together": Counter()}
    for row in tolls.summaries.to_pylist():
        if row["kind"] in found:
            pair = name[row["a"]], name[row["b"]]
            found[row["kind"]][pair if row["kind"] == "step" else tuple(sorted(pair))] += row["n"]
    assert found["step"] == Counter(p for _, nodes, _ in expected for p in set(pairwise(nodes)))
    assert found["together"] == Counter(
        p for _, nodes, _ in expected for p in combinations(sorted(set(nodes)), 2)
    )


@seeded
@given(ROWS, st.integers(1, 5))
def test_stored_trips_fuse_again_to_themselves_in_any_buckets(rows, buckets):
    tolls = fuse(frame(rows))
    index, nothing = index_sites(tolls.sites), np.zeros(0, np.int64)
    pieces = fusion.as_pieces(tolls.trips, nothing)
    rules = fusion.FusionRules(12 * HOUR, HOUR, "UTC")
    parts = [
        fusion.fuse(part, index, rules, nothing) for _, part in fusion.split(pieces[::-1], buckets)
    ]
    again = pa.concat_tables(fusion.as_stored(part.trips, index) for part in parts)
    assert in_order(again).equals(in_order(tolls.trips))
    assert sum(part.kept for part in parts) == 0
