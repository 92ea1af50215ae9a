"""Repaired trips as table rows: what was driven, beside what the shortest route would bill."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from trajlake.core import arrays
from trajlake.core.paths import Paths
from trajlake.core.schemas.topology import REPAIRED_TRIPS
from trajlake.core.times import SECOND
from trajlake.topology.repair.decode import Decoded, decode, runners_up
from trajlake.topology.repair.ways import Ways, find_ways
from trajlake.topology.window import Window

# From best to worst. A trip's source is its worst link's.
SOURCES = ["official", "roads", "straight_line"]
_CELLS_AT_ONCE = 4_000_000


class DayMap(NamedTuple):
    """All that repair needs to know of one day. `metres` and `source` are per link."""

    node_ids: pa.Array
    ways: Ways
    graph: csr_array
    metres: np.ndarray
    source: np.ndarray
    # Whether a whole trip can start, and end, at each node.
    can_start: np.ndarray
    can_end: np.ndarray


def day_map(window: Window, links: pd.DataFrame, timezone: str) -> DayMap:
    links = links.iloc[np.argsort(window.keys_of(links))]
    a, b = window.ends(window.keys_of(links))
    metres = links.distance_m.to_numpy(float)
    known = ~np.isnan(metres)
    graph = csr_array(
        (np.maximum(metres[known], 1e-6), (a[known], b[known])), (window.size, window.size)
    )
    source = pd.Index(SOURCES).get_indexer(links.distance_source)
    open_road = not window.is_type("entry").any()
    no_way_in, no_way_out = (~np.isin(np.arange(window.size), end) for end in (b, a))
    return DayMap(
        pa.array(window.nodes.node_id),
        find_ways(window, links, timezone),
        graph,
        metres,
        np.where(source < 0, len(SOURCES), source),
        no_way_in | open_road | window.is_type("entry", "border_entry"),
        no_way_out | open_road | window.is_type("exit", "border_exit"),
    )


def repair(trips: pa.Table, paths: Paths, reads: np.ndarray, day: DayMap) -> pa.Table:
    """Repair trips. `paths` holds their reads as driven, by node; `reads` counts the raw ones."""
    decoded = decode(paths.offsets, paths.nodes.astype(np.int64), paths.ticks / SECOND, day.ways)
    offsets, count = decoded.offsets, trips.num_rows
    trip, starts = arrays.owners(offsets), offsets[:-1]
    is_gap = decoded.links < 0
    is_gap[starts] = False
    gaps = np.bincount(trip[is_gap], minlength=count)
    driven = np.bincount(trip, np.append(day.metres, 0)[decoded.links], count)
    source = np.maximum.reduceat(np.append(day.source, -1)[decoded.links], starts)
    others, other_nodes = runners_up(decoded, day.ways)
    columns = {
        "node_ids": arrays.lists(offsets, day.node_ids.take(decoded.nodes)),
        "inferred": arrays.lists(offsets, decoded.inferred),
        "driven_m": pa.array(driven, from_pandas=True),
        "shortest_m": pa.array(
            np.minimum(_shortest(decoded, day, driven), driven), from_pandas=True
        ),
        "distance_source": pa.array([*SOURCES, None, None]).take(source % (len(SOURCES) + 2)),
        "confidence": decoded.confidence,
        "complete": (gaps == 0)
        & (source >= 0)
        & day.can_start[decoded.nodes[starts]]
        & day.can_end[decoded.nodes[offsets[1:] - 1]],
        "gaps": arrays.lists(
            arrays.offsets_of(gaps),
            (np.flatnonzero(is_gap) - starts[trip[is_gap]]).astype(np.int32),
        ),
        "dropped_reads": np.maximum(
            reads - np.bincount(trip[~decoded.inferred], minlength=count), 0
        ).astype(np.int32),
        "runner_up": pa.ListArray.from_arrays(
            others.astype(np.int32),
            day.node_ids.take(other_nodes),
            mask=pa.array(np.diff(others) == 0),
        ),
    }
    own = {name: trips[name] for name in ("trip_id", "started_at", "day")}
    return pa.table(own | columns, schema=REPAIRED_TRIPS.schema)


def _shortest(decoded: Decoded, day: DayMap, driven: np.ndarray) -> np.ndarray:
    """Sum, over each trip's connected parts, the shortest route between the part's ends."""
    first = np.flatnonzero(decoded.links < 0)
    last = np.append(first[1:], len(decoded.links)) - 1
    origins, origin = np.unique(decoded.nodes[first], return_inverse=True)
    metres, step = np.zeros(len(first)), max(1, _CELLS_AT_ONCE // day.graph.shape[0])
    for at in range(0, len(origins), step):
        table = dijkstra(
            day.graph, indices=origins[at : at + step], limit=np.nanmax(driven, initial=0) + 1
        )
        here = (origin >= at) & (origin < at + step)
        metres[here] = table[origin[here] - at, decoded.nodes[last[here]]]
    return np.bincount(arrays.owners(decoded.offsets)[first], metres, len(driven))
