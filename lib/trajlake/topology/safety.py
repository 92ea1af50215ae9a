"""Checks that hold a night back, so that the last good topology stays."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from trajlake.core.times import as_date

# Closing one gantry drops this many links, and one road that many, however small the network.
_GANTRY_LINKS, _ROAD_LINKS = 8, 80


def mostly_rejected(read: int, rejected: int) -> str | None:
    if rejected <= read / 2:
        return None
    return f"{rejected:,} of the {read:,} new rows were rejected; the `rejected` table says why"


def mostly_missing(reads: Mapping[int, int], days: list[int]) -> str | None:
    """Set the latest day's reads against the quieter of the window's earlier days."""
    if len(days) < 2:
        return None
    latest, usual = (
        reads[days[-1]],
        np.quantile([reads[day] for day in days[:-1]], 0.25, method="lower"),
    )
    if latest >= usual / 2:
        return None
    return (
        f"{as_date(days[-1])} has {latest:,} reads where even a quiet day has {usual:,}; "
        "files may be missing"
    )


def too_many_dropped(pairs: pd.DataFrame, max_share: float) -> str | None:
    dropped, links = (pairs.ends.notna() & (pairs.label != 0)).sum(), pairs.was.sum()
    if dropped <= max(_GANTRY_LINKS, min(_ROAD_LINKS, links / 4), max_share * links):
        return None
    return (
        f"it would drop {dropped:,} of {links:,} links, more than max_dropped_share = {max_share}"
    )
