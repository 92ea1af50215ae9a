"""Accuracy on the public sets with default settings, by the yardstick's own scoring."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest

from trajlake.matching.matcher import Matcher


@pytest.fixture(scope="module")
def yardstick(shared):
    return SimpleNamespace(**runpy.run_path(str(shared / "yardsticks/matching.py")))


@pytest.mark.parametrize(
    ("name", "right", "mismatch"), [("san_francisco", 0.855, 0.03), ("gangnam", 0.97, 0.008)]
)
def test_generated_trips(shared, yardstick, name, right, mismatch):
    edges, points, truth = yardstick.load(shared / "data" / name)
    result = Matcher(edges.drop(columns="line")).match(points[["trip_id", "time", "lon", "lat"]])
    assert (result.points.edge_id == points.true_edge_id.astype(str)).mean() >= right
    assert np.divide(*yardstick.mismatch(edges, truth, result.routes)) <= mismatch


@pytest.mark.parametrize(
    ("name", "limits"),
    [("kubicka", [0.015, 0.013, 0.016, 0.03]), ("seattle", [0.011, 0.005, 0.01, 0.035])],
)
def test_real_drives_at_1_10_30_and_60_seconds(shared, yardstick, name, limits):
    totals = np.zeros((4, 2))
    for folder in yardstick.sets_in(shared / "data" / name):
        edges, points, truth = yardstick.load(folder)
        matcher = Matcher(edges.drop(columns="line"))
        for row, every_s in enumerate((0, 10, 30, 60)):
            routes = matcher.match(yardstick.thin(points, every_s)).routes
            totals[row] += yardstick.mismatch(edges, truth, routes)
    assert (totals[:, 0] / totals[:, 1] <= limits).all(), totals[:, 0] / totals[:, 1]


def test_real_gpx_traces_agree_with_one_another(shared):
    folder = shared / "data/san_francisco"
    routes = Matcher(folder / "edges.csv.gz").match(folder / "gpx").routes
    edges = routes.groupby("trip_id").edge_id.agg(list)
    assert routes.part.max() == 0
    assert edges["testtrace_36sparse"] == edges["testtrace_36"]
    assert set(edges["testtrace_36Uturns"]) > set(edges["testtrace_36"])
