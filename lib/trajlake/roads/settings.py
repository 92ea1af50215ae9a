"""The `[roads]` section of the settings."""

from pydantic import Field

from trajlake.core.settings import Section


class RoadSettings(Section):
    """How a road file is understood."""

    # A code such as EPSG:32650, or GCJ-02. It overrides what the file declares.
    crs: str | None = None
    # The name that trajlake uses -> the name in the file.
    columns: dict[str, str] = Field(default_factory=dict)
