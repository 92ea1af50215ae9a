"""Settings of road evidence."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat

from trajlake.core.settings import Section
from trajlake.roads.amap_settings import AmapSettings


class MapSettings(Section):
    """The `[topology.map]` section."""

    # How far from its road a node's coordinates may lie.
    snap_m: Annotated[float, Field(gt=0, le=5000)] = 200
    # A file of polygons, and how far beyond them a node still counts as inside.
    boundary: str | None = None
    boundary_crs: str | None = None
    boundary_margin_m: NonNegativeFloat = 1000
    amap: AmapSettings = AmapSettings()
