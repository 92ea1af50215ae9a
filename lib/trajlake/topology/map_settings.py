"""Settings of road evidence."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from trajlake.core.settings import Section


class AmapSettings(Section):
    """The `[topology.map.amap]` section. The key is no setting: it comes from the environment."""

    enabled: bool = False
    url: Annotated[str, Field(pattern=r"^https?://[^?@\s]+$")] = (
        "https://restapi.amap.com/v3/direction/driving"
    )
    cache: str = "~/.cache/trajlake/amap"
    cache_days: PositiveFloat = 30
    requests_per_second: PositiveFloat = 3
    # In one run. The busiest pairs are asked first, and the rest wait for later runs.
    max_requests: NonNegativeInt = 5000


class MapSettings(Section):
    """The `[topology.map]` section."""

    # How far from its road a node's coordinates may lie.
    snap_m: Annotated[float, Field(gt=0, le=5000)] = 200
    # A file of polygons, and how far beyond them a node still counts as inside.
    boundary: str | None = None
    boundary_crs: str | None = None
    boundary_margin_m: NonNegativeFloat = 1000
    amap: AmapSettings = AmapSettings()
