"""One declared Arrow schema per lake table."""

from typing import NamedTuple

import pyarrow as pa

# Every table that a run may write. Recovery checks them all.
TABLE_NAMES = (
    "files",
    "rejected",
    "sites",
    "trips",
    "summaries",
    "nodes",
    "labels",
    "candidates",
    "official",
    "topology",
    "topology_changes",
    "topology_history",
    "topology_diff",
    "past_topology",
    "repaired_trips",
    "mileage_audit",
    "matched_points",
    "routes",
    "matched_trips",
    "edge_stats",
    "clusters",
    "cluster_tree",
    "cluster_models",
    "cluster_profiles",
    "cluster_drift",
)


class Table(NamedTuple):
    """A lake table. Writes are checked against, and cast to, its schema."""

    name: str
    schema: pa.Schema
    partition_by: tuple[str, ...] = ()
    # Whether users' own columns may follow the declared ones.
    passthrough: bool = False
    # If given, Delta keeps file statistics for these columns alone, which speeds up big writes.
    filtered_by: tuple[str, ...] = ()
