"""Summaries in one process, for data that fits in memory."""

import pyarrow as pa

from trajlake.core.schemas.tolls import SUMMARIES
from trajlake.tolls import summaries
from trajlake.tolls.clocks import estimate_clocks, sample_trips
from trajlake.tolls.days import DayStats
from trajlake.tolls.sites import SiteIndex


def summarise(trips: pa.Table, index: SiteIndex) -> tuple[pa.Table, dict[int, DayStats]]:
    """Return the `summaries` rows of fused trips, and each day's size."""
    rows, days = [SUMMARIES.schema.empty_table()], {}
    for day, part in summaries.by_day(trips):
        days[day], reads_per_site = summaries.day_stats(summaries.day_row(part, index))
        clocks_s = estimate_clocks(sample_trips(part, reads_per_site), index)
        counts = summaries.clock_counts(clocks_s), *summaries.count_trips(part, index, clocks_s)
        rows += [summaries.as_summary(day, kind, table, index) for kind, table in counts]
    return pa.concat_tables(rows), days
