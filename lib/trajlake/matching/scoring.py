"""Score tables of matched points and routes against the truth."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trajlake.core import values
from trajlake.core.arrays import offsets_of
from trajlake.core.errors import InputError
from trajlake.core.layouts import Layout
from trajlake.core.reading import read_table
from trajlake.core.settings import ReadSettings
from trajlake.matching import metrics
from trajlake.matching.metrics import NONE, Sequences
from trajlake.roads.loading import load_network
from trajlake.roads.network import Network

TRUE_EDGE = "true_edge_id"
ROUTE_ROWS = Layout("true routes", required=("trip_id", "edge_id"), optional=("seq",))
_POINT_ROWS = Layout("matched points", ("trip_id", "edge_id", "seq"), (TRUE_EDGE,))


def score_matching(points: Any, routes: Any, roads: Any, truth: Any = None) -> dict[str, Any]:
    """Return AHD, F-score and BLEU at each level that there is a truth for, and route mismatch.

    "point" and "segment" need `true_edge_id` among the points. "route" and "mismatch" need `truth`:
    the true routes, as `trip_id, seq, edge_id`. A true trip that has no result counts as missed.
    """
    network, reading = load_network(roads), ReadSettings()
    fixes = read_table(_columns(points, _POINT_ROWS), _POINT_ROWS, reading)
    fixes = fixes.filter(fixes[TRUE_EDGE].is_valid())
    if truth is None and not len(fixes):
        raise InputError(
            "there is no truth to score against; pass --truth,"
            f" or match points that have a column {TRUE_EDGE}"
        )
    scores = _point_levels(fixes, network) if len(fixes) else {}
    if truth is not None:
        found = read_table(_columns(routes, ROUTE_ROWS), ROUTE_ROWS, reading)
        scores |= _route_level(read_table(truth, ROUTE_ROWS, reading), found, network)
    return scores


def _columns(frame: Any, layout: Layout) -> Any:
    """Leave out a pandas frame's other columns, which Arrow may not take."""
    return frame.filter(layout.columns) if isinstance(frame, pd.DataFrame) else frame


def _point_levels(fixes: pa.Table, network: Network) -> dict[str, Any]:
    trips = values.text(fixes["trip_id"]).unique()
    true, found = (_sequences(fixes, column, trips, network) for column in (TRUE_EDGE, "edge_id"))
    return {
        "trips": len(trips),
        "points": len(fixes),
        "point": metrics.point_scores(true, found),
        "segment": metrics.segment_scores(true.segments(), found.segments()),
    }


def _route_level(truth: pa.Table, routes: pa.Table, network: Network) -> dict[str, Any]:
    if truth["trip_id"].null_count or truth["edge_id"].null_count:
        raise InputError("the true routes have a blank trip_id or edge_id; remove those rows")
    trips = values.text(truth["trip_id"]).unique()
    true, found = (_sequences(table, "edge_id", trips, network) for table in (truth, routes))
    if not len(found.edges):
        raise InputError(
            "no trip of the truth has a matched route; check that their trip ids agree"
        )
    mismatch = metrics.mismatch(true, found, network.length_m)
    return {"trips": len(trips), "route": metrics.segment_scores(true, found), "mismatch": mismatch}


def _sequences(table: pa.Table, column: str, trips: pa.Array, network: Network) -> Sequences:
    trip = pc.index_in(values.text(table["trip_id"]), trips)
    table, trip = table.filter(trip.is_valid()), trip.drop_null().to_numpy()
    ids = values.text(table[column])
    edge = pc.index_in(ids, network.edges["edge_id"])
    if edge.null_count > ids.null_count:
        unknown = ids.filter(edge.is_null()).drop_null()[0].as_py()
        raise InputError(
            f"the {column} {unknown!r} is not among the roads; pass the road file that it refers to"
        )
    order = np.lexsort((values.numbers(table["seq"]), trip))
    counts = np.bincount(trip, minlength=len(trips))
    return Sequences(edge.fill_null(NONE).to_numpy()[order], offsets_of(counts))
