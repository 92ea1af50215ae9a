import numpy as np
import pandas as pd

from trajlake.topology.map_labels import trusted_labels
from trajlake.topology.map_verdicts import DIRECT, NO_ROUTE, OFF_MAP, PASSES

USUAL = [(1, DIRECT, 0.999, None)] * 1000 + [
    (0, NO_ROUTE, 0.001, None),
    (0, f"{PASSES} X", 0.001, None),
] * 2000


def trusted(*rows, others=()):
    columns = ["road_label", "road_reason", "score", "rule"]
    labels = trusted_labels(pd.DataFrame([*rows, *others, *USUAL], columns=columns))
    return labels[: len(rows)].fillna(-1).tolist()


def test_a_whole_map_overrules_traffic_both_ways():
    assert trusted(
        (0, NO_ROUTE, 0.95, None), (0, f"{PASSES} X", 0.95, None), (1, DIRECT, 0.01, None)
    ) == [0, 0, 1]


def test_traffic_overrules_the_kind_of_refusal_that_a_map_gets_wrong():
    gaps = [(0, NO_ROUTE, 0.999, None)] * 100
    rows = (0, NO_ROUTE, 0.95, None), (0, NO_ROUTE, 0.4, None), (0, f"{PASSES} X", 0.95, None)
    assert trusted(*rows, others=gaps) == [1, 0, 0]


def test_one_new_road_overrules_the_best_of_maps():
    assert trusted((0, NO_ROUTE, 0.995, None), (0, f"{PASSES} X", 0.9999, None)) == [1, 1]


def test_the_map_lifts_the_volume_floor_but_no_other_rule():
    rows = [(1, DIRECT, np.nan, rule) for rule in ("too_few_trips", "entry_to_exit")]
    assert trusted(*rows, (0, NO_ROUTE, np.nan, "too_few_trips"), (np.nan, OFF_MAP, 1, None)) == [
        1,
        -1,
        0,
        -1,
    ]
