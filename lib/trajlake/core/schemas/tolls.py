"""The tables that ingest writes."""

import pyarrow as pa

from trajlake.core.schemas import Table
from trajlake.core.times import TIMESTAMP

TRIPS = Table(
    "trips",
    pa.schema(
        {
            "trip_id": pa.string(),
            "started_at": TIMESTAMP,
            "vehicle_id": pa.string(),
            "vehicle_type": pa.string(),
            "day": pa.date32(),
            "node_ids": pa.list_(pa.string()),
            "times": pa.list_(TIMESTAMP),
            # Each read's `sites.site` and `files.file_id`.
            "sites": pa.list_(pa.int64()),
            "file_ids": pa.list_(pa.int64()),
            # Duplicates: which read each repeats, and its file. A read lasts while any file has it.
            "copy_of": pa.list_(pa.int32()),
            "copy_file_ids": pa.list_(pa.int64()),
        }
    ),
    ("day",),
)

# A site is a node id under one name. A foreign booth that reuses an id is a site of its own.
SITES = Table(
    "sites",
    pa.schema(
        {
            "site": pa.int64(),
            "node_id": pa.string(),
            "name": pa.string(),
            "node_type": pa.string(),
            "lon": pa.float64(),
            "lat": pa.float64(),
            "seen_at": TIMESTAMP,
            "declared": pa.bool_(),
        }
    ),
)

# Counts over one day's trips, in `n`. `a` and `b` are sites; site 0 is a trip's start or end.
SUMMARIES = Table(
    "summaries",
    pa.schema(
        {
            "day": pa.date32(),
            "kind": pa.string(),
            "a": pa.int64(),
            "b": pa.int64(),
            "c": pa.int64(),
            "n": pa.int64(),
        }
    ),
    ("day",),
)

# In the reads' plain order, as the paper counts them:
STEP = "step"  # trips in which b directly follows a
TOGETHER = "together"  # trips that visit both a and b, where a < b
# In the order driven, with clocks corrected:
TRAVEL = "travel"  # steps from a to b whose duration is in bin c
HOURLY = "hourly"  # steps from a to b that end in hour c, counted from 1970
TRIPLE = "triple"  # steps from a to b and on to site c
CLOCK = "clock"  # not a count: a's clock is n seconds fast

# Bin k holds durations from TRAVEL_BASE ** k - 1 seconds up to the next bin's.
TRAVEL_BASE = 2**0.25
