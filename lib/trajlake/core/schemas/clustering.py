"""The tables of trip clusters. `name` tells one tree's rows from another's."""

import pyarrow as pa

from trajlake.core.schemas import Table
from trajlake.core.times import TIMESTAMP

CLUSTERS = Table(
    "clusters",
    pa.schema(
        {
            "trip_id": pa.string(),
            "started_at": TIMESTAMP,
            "cluster_id": pa.string(),
            "unseen_values": pa.int32(),
            "name": pa.string(),
            "day": pa.date32(),
        }
    ),
    partition_by=("name", "day"),
)

CLUSTER_TREE = Table(
    "cluster_tree",
    pa.schema(
        {
            "tree_node": pa.int32(),
            "parent": pa.int32(),
            "depth": pa.int32(),
            "cluster_id": pa.string(),
            "trips": pa.int64(),
            "rule": pa.string(),
            "tests": pa.int32(),
            "precision": pa.float64(),
            "coverage": pa.float64(),
            "sampled": pa.bool_(),
            "traits": pa.string(),
            "branch": pa.string(),
            "rule_json": pa.string(),
            "traits_json": pa.string(),
            "branch_json": pa.string(),
            "name": pa.string(),
        }
    ),
    partition_by=("name",),
)

CLUSTER_PROFILES = Table(
    "cluster_profiles",
    pa.schema(
        {
            "cluster_id": pa.string(),
            "aspect": pa.string(),
            "value": pa.string(),
            "share": pa.float64(),
            "overall_share": pa.float64(),
            "name": pa.string(),
        }
    ),
    partition_by=("name",),
)

CLUSTER_MODELS = Table(
    "cluster_models", pa.schema({"tree": pa.string(), "name": pa.string()}), partition_by=("name",)
)

CLUSTER_DRIFT = Table(
    "cluster_drift",
    pa.schema(
        {
            "day": pa.date32(),
            "trips": pa.int64(),
            "shift": pa.float64(),
            "chance_shift": pa.float64(),
            "unseen_share": pa.float64(),
            "most_changed": pa.string(),
            "drifted": pa.bool_(),
            "name": pa.string(),
        }
    ),
)
