"""Sites: node ids under one name each, with their latest type and place."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trajlake.core.errors import InputError
from trajlake.core.files import stable_id
from trajlake.core.geodesy import earth_centred
from trajlake.core.schemas.tolls import SITES

ENTRY, GANTRY, EXIT = 0, 1, 2
MAX_SITES = 1_000_000


class SiteIndex(NamedTuple):
    """Sites numbered in the order that settles equal times: entries, gantries, exits, then by id.

    Number 0 stands for a trip's start or end.
    """

    ids: np.ndarray
    node_ids: pa.Array
    stages: np.ndarray
    places: np.ndarray  # x, y, z in metres, or NaN

    def numbers(self, ids: pa.Array | np.ndarray) -> np.ndarray:
        return pc.index_in(ids, pa.array(self.ids)).to_numpy()


def merge_sites(tables: Iterable[pa.Table]) -> pa.Table:
    """Keep each site's latest description, whatever order they come in. One with a place wins."""
    sites = pa.concat_tables(tables)
    placed = sites.append_column("placed", pc.is_valid(sites["lon"]))
    order = ["declared", "site", "placed", "seen_at", "lon", "lat", "node_type"]
    sites = sites.take(pc.sort_indices(placed, [(column, "ascending") for column in order]))
    ids, declared = sites["site"].to_numpy(), sites["declared"].to_numpy()
    last = np.append((ids[1:] != ids[:-1]) | (declared[1:] != declared[:-1]), True)[: len(ids)]
    if last.sum() > MAX_SITES:
        raise InputError(
            f"the input names more than {MAX_SITES:,} nodes; "
            "check that the node column is the right one"
        )
    return sites.filter(last)


def declare(sites: pa.Table, nodes: pd.DataFrame) -> pa.Table:
    """Put the operator's node list in place of any earlier one."""
    listed = nodes.assign(
        site=[stable_id(node) for node in nodes.node_id], seen_at=None, declared=True
    )
    observed = sites.filter(pc.invert(sites["declared"]))
    return merge_sites(
        [observed, pa.Table.from_pandas(listed, SITES.schema).replace_schema_metadata()]
    )


def describe(sites: pa.Table) -> pd.DataFrame:
    """Return the sites that have reads, with the node list's type and place where it has them."""
    frame = sites.to_pandas()
    listed = frame[frame.declared].set_index("node_id")
    seen = frame[~frame.declared].reset_index(drop=True)
    given = listed.reindex(seen.node_id).set_index(seen.index)
    known_type = given.node_type.where(given.node_type.notna(), seen.node_type)
    return seen.assign(
        node_type=known_type.where(known_type.notna(), "gantry"),
        lon=given.lon.fillna(seen.lon),
        lat=given.lat.fillna(seen.lat),
    )


def index_sites(sites: pa.Table) -> SiteIndex:
    seen = describe(sites)
    stages = np.select([seen.node_type == "entry", seen.node_type == "exit"], [ENTRY, EXIT], GANTRY)
    seen = seen.assign(stage=stages).sort_values(["stage", "node_id", "site"])
    return SiteIndex(
        np.append(0, seen.site),
        pa.array([None, *seen.node_id], pa.string()),
        np.append(GANTRY, seen.stage).astype(np.int8),
        np.ascontiguousarray(
            earth_centred(np.append(np.nan, seen.lon), np.append(np.nan, seen.lat))
        ),
    )
