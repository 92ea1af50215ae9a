"""The node set (section 3.3 of the paper): which sites are this network's own nodes."""

from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trajlake.core.arrays import first_true
from trajlake.core.geodesy import distance_m
from trajlake.core.schemas.tolls import HOURLY
from trajlake.tolls.sites import describe

_STEADY_READS, _STEADY_HOURS = 20, 3
_SAME_PLACE_M = 2000
_COLUMNS = ["node_id", "name", "node_type", "lon", "lat"]


class NodeSet(NamedTuple):
    """`nodes` has one row per id, with `unlisted`, and in `refusal` why it is not in the set.

    `sites` has `site, node_id` and two flags. `own_name` is the paper's rule: the id's most
    frequent name. `local` also spares a gantry or booth that was merely renamed.
    """

    nodes: pd.DataFrame
    sites: pd.DataFrame


def find_node_set(sites: pa.Table, summaries: pa.Table) -> NodeSet:
    """Judge the sites by a window's summaries."""
    hourly = summaries.filter(pc.equal(summaries["kind"], HOURLY)).select(["a", "b", "c", "n"])
    steps = hourly.group_by(["a", "b"]).aggregate([("n", "sum")]).to_pandas()
    totals = hourly.group_by("b").aggregate([("n", "sum"), ("c", "count_distinct")]).to_pandas()
    seen = describe(sites).set_index("site")
    seen[["reads", "hours"]] = totals.set_index("b").reindex(seen.index, fill_value=0)[
        ["n_sum", "c_count_distinct"]
    ]
    seen["abroad"] = _beyond_border(seen, steps)
    by_frequency = seen.sort_values(["reads", "name"], ascending=False)
    seen["own_name"] = seen.index.isin(by_frequency.drop_duplicates("node_id").index)
    main = by_frequency.sort_values("abroad", kind="stable").drop_duplicates("node_id")
    seen["local"] = _is_local(seen, main)
    listed = sites.filter(sites["declared"]).select(_COLUMNS).to_pandas()
    return NodeSet(
        _nodes(main, listed), seen.reset_index()[["site", "node_id", "own_name", "local"]]
    )


def _beyond_border(seen: pd.DataFrame, steps: pd.DataFrame) -> pd.Series:
    """Mark the booths whose trips mostly come straight from, or go straight to, a border gantry."""
    first, second = (seen.node_type.reindex(steps[end]).to_numpy() for end in "ab")
    inbound = steps[(first == "entry") & (second == "border_entry")].groupby("a").n_sum.sum()
    outbound = steps[(first == "border_exit") & (second == "exit")].groupby("b").n_sum.sum()
    return inbound.add(outbound, fill_value=0).reindex(seen.index, fill_value=0) > seen.reads / 2


def _is_local(seen: pd.DataFrame, main: pd.DataFrame) -> pd.Series:
    usual = main.set_index("node_id").reindex(seen.node_id)
    nearby = distance_m(seen.lon, seen.lat, usual.lon, usual.lat) < _SAME_PLACE_M
    is_gantry = ~seen.node_type.isin(["entry", "exit"])
    return ~seen.abroad & (seen.index.isin(main.index) | is_gantry | nearby | seen["name"].isna())


def _nodes(main: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
    is_booth = main.node_type.isin(["entry", "exit"])
    # Without a list, the paper takes a booth that has no name where others have one as not real.
    nameless = is_booth & main["name"].isna() & (main["name"][is_booth].notna().mean() > 0.5)
    unlisted = ~main.node_id.isin(listed.node_id) if len(listed) else nameless
    steady = (main.reads >= _STEADY_READS) & (main.hours >= _STEADY_HOURS)
    abroad = main.abroad & ~main.node_id.isin(listed.node_id)
    refusal = first_true({"foreign_booth": abroad, "not_in_node_set": unlisted & ~steady})
    observed = main[_COLUMNS].assign(unlisted=unlisted, refusal=refusal).set_index("node_id")
    given = listed.set_index("node_id")
    unread = given[~given.index.isin(observed.index)].assign(unlisted=False, refusal=None)
    nodes = pd.concat([observed, unread]) if len(unread) else observed
    names = given["name"].reindex(nodes.index)
    return (
        nodes.assign(
            name=names.where(names.notna(), nodes["name"]),
            node_type=nodes.node_type.where(nodes.node_type.notna(), "gantry"),
        )
        .sort_index()
        .reset_index()
    )
