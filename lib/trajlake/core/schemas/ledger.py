"""The tables that account for runs, files and rows."""

import pyarrow as pa

from trajlake.core.schemas import Table
from trajlake.core.times import TIMESTAMP

RUNS = Table(
    "runs",
    pa.schema(
        {
            "run_id": pa.string(),
            "number": pa.int64(),
            "job": pa.string(),
            "status": pa.string(),
            "message": pa.string(),
            "started_at": TIMESTAMP,
            "finished_at": TIMESTAMP,
            "counts": pa.map_(pa.string(), pa.int64()),
            "timings_s": pa.map_(pa.string(), pa.float64()),
            "settings": pa.string(),
            "versions": pa.map_(pa.string(), pa.int64()),
            "state": pa.string(),
            "format_version": pa.int32(),
        }
    ),
)

FILES = Table(
    "files",
    pa.schema(
        {
            "input": pa.string(),
            "path": pa.string(),
            "file_id": pa.int64(),
            "size_bytes": pa.int64(),
            "modified_ns": pa.int64(),
            "read": pa.int64(),
            "excluded": pa.int64(),
            "rejected": pa.int64(),
            "hours": pa.list_(pa.int32()),
        }
    ),
)

REJECTED = Table(
    "rejected",
    pa.schema(
        {
            "input": pa.string(),
            "source_file": pa.string(),
            "reason": pa.string(),
            "raw": pa.string(),
        }
    ),
)

LEASES = Table(
    "leases", pa.schema({"run_id": pa.string(), "expires_at": TIMESTAMP, "released": pa.bool_()})
)
