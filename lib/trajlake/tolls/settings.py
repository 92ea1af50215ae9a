"""Settings of toll ingest."""

from typing import Literal

from pydantic import PositiveFloat

from trajlake.core.settings import Section

INPUTS = ("gantry", "entry", "exit", "passages")
# These shape stored trips, so a lake keeps the values of its first run.
FIXED = ("etc_only", "trip_gap_s", "vehicle_gap_s")


class IngestSettings(Section):
    """The `[ingest]` section."""

    gantry: str | None = None
    entry: str | None = None
    exit: str | None = None
    passages: str | None = None
    nodes: str | None = None
    format: Literal["standard", "national", "m06a"] = "standard"
    etc_only: bool = False
    # Long enough for a lorry's night at a service area.
    trip_gap_s: PositiveFloat = 12 * 3600
    vehicle_gap_s: PositiveFloat = 3600
