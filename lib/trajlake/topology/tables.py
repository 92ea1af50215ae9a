"""A night's decisions as the lake's tables."""

import numpy as np
import pandas as pd
import pyarrow as pa

from trajlake.core import arrays
from trajlake.core.schemas import Table
from trajlake.core.schemas.topology import CANDIDATES, NODES
from trajlake.topology.night import Decided


def as_table(rows: pd.DataFrame, table: Table) -> pa.Table:
    """Take a table's columns from a frame. NaN becomes null."""
    return pa.table(
        [_column(rows[field.name], field.type) for field in table.schema], schema=table.schema
    )


def _column(cells: pd.Series, kind: pa.DataType) -> pa.Array:
    if cells.isna().all():
        return pa.nulls(len(cells), kind)
    return pa.array(cells, from_pandas=True).cast(kind)


def nodes_table(decided: Decided) -> pa.Table:
    """The node set, and any other node that a link in force names."""
    nodes, links = decided.nodes.iloc[1:], decided.pairs[decided.pairs.in_force]
    linked = nodes.node_id.isin([*links.from_node, *links.to_node])
    return as_table(nodes[nodes.refusal.isna() | linked], NODES)


def candidates_table(decided: Decided, evidence: pd.DataFrame) -> pa.Table:
    pairs = decided.pairs[decided.pairs.seen]
    scored = pairs.rule.isna()
    values = evidence.reindex(pairs.index).to_numpy(float)
    known = np.isfinite(values) & scored.to_numpy()[:, None]
    names = pa.array(evidence.columns, pa.string()).take(np.nonzero(known)[1])
    maps = pa.MapArray.from_arrays(
        arrays.offsets_of(known.sum(axis=1)).astype(np.int32), names, values[known]
    )
    rows = pairs.assign(
        accepted=pairs.in_force, score=pairs.score.where(scored | pairs.in_force), evidence=None
    )
    at = CANDIDATES.schema.get_field_index("evidence")
    return as_table(rows, CANDIDATES).set_column(at, CANDIDATES.schema.field(at), maps)
