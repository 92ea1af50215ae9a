"""Settings of toll ingest."""

from typing import Literal

from pydantic import PositiveFloat

from trajlake.core.settings import Section


class IngestSettings(Section):
    """The `[ingest]` section. The rules for trips are fixed by a lake's first run."""

    gantry: str | None = None
    entry: str | None = None
    exit: str | None = None
    passages: str | None = None
    nodes: str | None = None
    passages_format: Literal["table", "m06a"] = "table"
    etc_only: bool = False
    # Long enough for a lorry's night at a service area.
    trip_gap_s: PositiveFloat = 12 * 3600
    vehicle_gap_s: PositiveFloat = 3600
