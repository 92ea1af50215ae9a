"""What the lake remembers of each stored day, and which days a run concerns."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from trajlake.core.times import HOUR, as_date, as_day, local_days

# Against a usual day, a day with less than this holds only stragglers or a wrong clock's reads.
_STRAGGLER_STEPS, _STRAGGLER_SITES = 0.02, 0.2
_LAST_HOURS = 3


class DayStats(NamedTuple):
    """The trips that start on one day. Hours are counted from 1970."""

    trips: int
    reads: int
    sites: int
    last_start_hour: int
    last_read_hour: int

    @property
    def steps(self) -> int:
        return self.reads - self.trips


Days = Mapping[int, DayStats]


def from_state(state: Mapping[str, Any]) -> dict[int, DayStats]:
    return {
        as_day(dt.date.fromisoformat(day)): DayStats(*stats)
        for day, stats in state.get("days", {}).items()
    }


def to_state(days: Days) -> dict[str, Any]:
    return {"days": {as_date(day).isoformat(): list(days[day]) for day in sorted(days)}}


def touched_days(days: Days, hours: Iterable[int], gap_s: float, timezone: str) -> list[int]:
    """Return the stored days whose trips a read in one of `hours` could join or leave."""
    changed, reach = np.array(sorted(hours), np.int64), math.ceil(gap_s / 3600) + 1
    first_reached = local_days((changed + reach) * HOUR, timezone)
    found = days.keys() & set(local_days(changed * HOUR, timezone).tolist())
    for day, stats in days.items():
        at = np.searchsorted(first_reached, day)
        if at < len(changed) and changed[at] - reach <= stats.last_read_hour:
            found.add(day)
    return sorted(found)


def data_days(days: Days, today: int) -> list[int]:
    """Return the days that have real traffic. Each is judged against the month before it."""
    past = sorted(day for day in days if day <= today + 1) or sorted(days)
    found: list[int] = []
    for day in past:
        # With nothing before it, a day is set against the busiest of the days to come.
        usual = [days[before] for before in found[-30:]] or [
            max((days[d] for d in past[:30]), key=lambda s: s.steps)
        ]
        steps, sites = np.median([(stats.steps, stats.sites) for stats in usual], axis=0)
        if (
            days[day].steps > _STRAGGLER_STEPS * steps
            and days[day].sites >= _STRAGGLER_SITES * sites
        ):
            found.append(day)
    return found


def latest_complete_day(days: Days, with_data: list[int], timezone: str) -> int:
    """Return the last day with data, unless its trips stop well before midnight."""
    last = with_data[-1]
    soon = np.array([(days[last].last_start_hour + _LAST_HOURS) * HOUR])
    return last if local_days(soon, timezone)[0] > last or len(with_data) == 1 else with_data[-2]
