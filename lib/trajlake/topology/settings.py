"""Settings of topology publishing."""

import datetime as dt
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from trajlake.core.settings import Section
from trajlake.topology.map_settings import MapSettings


class TopologySettings(Section):
    """The `[topology]` section."""

    roads: str | None = None
    labels: str | None = None
    official: str | None = None
    as_of: dt.date | None = None
    repair_from: dt.date | None = None
    topology_only: bool = False
    # Fit the nightly cluster tree again.
    refit: bool = False
    # Publish even if a safety check objects.
    accept: bool = False
    # "builtin", "paper", or a folder that `trajlake train-links` wrote.
    model: Literal["builtin", "paper"] | str = "builtin"
    grid_search: bool = False
    min_trips: PositiveInt = 5
    window_days: PositiveInt = 7
    grace_days: PositiveInt = 4
    max_dropped_share: Annotated[float, Field(ge=0, le=1)] = 0.1
    map: MapSettings = MapSettings()

    @model_validator(mode="after")
    def _grace_fits(self) -> Self:
        if "grace_days" in self.model_fields_set and self.grace_days > self.window_days:
            raise ValueError("grace_days must not exceed window_days")
        return self
