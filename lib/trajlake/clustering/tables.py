"""A tree as plain tables: its nodes with their rules, and its clusters' aspect frequencies."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from trajlake.clustering.aspects import first_features
from trajlake.clustering.mixture import members
from trajlake.clustering.tree import ClusterTree, Rule
from trajlake.clustering.wording import in_json, in_words, value_label
from trajlake.core.schemas import Table
from trajlake.core.schemas.clustering import CLUSTER_PROFILES, CLUSTER_TREE

_PROFILE_VALUES, _ORDERED_VALUES = 12, 32


def tree_table(tree: ClusterTree) -> pa.Table:
    """Return the rows of `cluster_tree`, without `name`."""
    rows = [_node_row(tree, index) for index in range(len(tree.nodes))]
    return pa.Table.from_pylist(rows, _unnamed(CLUSTER_TREE))


def largest_clusters(tree: ClusterTree, count: int) -> list[dict[str, Any]]:
    leaves = [index for index, node in enumerate(tree.nodes) if not node.split]
    rows = (
        _node_row(tree, at) for at in sorted(leaves, key=lambda at: -tree.nodes[at].trips)[:count]
    )
    shown = ("cluster_id", "trips", "precision", "coverage", "rule")
    return [{name: row[name] for name in shown} for row in rows]


def profile_table(tree: ClusterTree, counts: sparse.csr_array, leaves: np.ndarray) -> pa.Table:
    """Return each cluster's commonest values, as shares of its aspect, beside all trips' shares."""
    totals = members(leaves) @ counts
    starts = first_features(tree.aspects)
    rows = []
    for aspect, first, stop in zip(tree.aspects, starts, starts[1:], strict=False):
        block = totals[:, first:stop]
        overall = block.sum(axis=0) / max(block.sum(), 1)
        rank = {place: at for at, place in enumerate(aspect.order)}
        for leaf in np.flatnonzero(np.diff(block.indptr)):
            entries = slice(*block.indptr[leaf : leaf + 2])
            places, shares = block.indices[entries], block.data[entries] / block.data[entries].sum()
            top = np.lexsort((places, -shares))[: _ORDERED_VALUES if rank else _PROFILE_VALUES]
            rows += [
                (
                    tree.cluster_ids[leaf],
                    aspect.name,
                    value_label(aspect, place),
                    share,
                    overall[place],
                )
                for place, share in sorted(
                    zip(places[top].tolist(), shares[top].tolist(), strict=True),
                    key=lambda pair: rank.get(pair[0], len(rank)),
                )
            ]
    schema = _unnamed(CLUSTER_PROFILES)
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def _node_row(tree: ClusterTree, index: int) -> dict[str, Any]:
    node = tree.nodes[index]
    rule = node.rule or Rule(tree.path(index), 1.0, 1.0)
    branch = tree.branch(index)
    return {
        "tree_node": index,
        "parent": node.parent,
        "depth": node.depth,
        "cluster_id": tree.cluster_ids[index],
        "trips": node.trips,
        "rule": in_words(tree, rule.tests) or "all trips",
        "tests": rule.terms,
        "precision": rule.precision,
        "coverage": rule.coverage,
        "sampled": tree.described_trips != tree.nodes[0].trips,
        "traits": in_words(tree, rule.traits, "; ") or None,
        "branch": in_words(tree, branch) or None,
        "rule_json": in_json(tree, rule.tests),
        "traits_json": in_json(tree, rule.traits),
        "branch_json": in_json(tree, branch),
    }


def _unnamed(table: Table) -> pa.Schema:
    return table.schema.remove(table.schema.get_field_index("name"))
