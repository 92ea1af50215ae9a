"""Settings of road evidence."""

from trajlake.core.settings import Section


class MapSettings(Section):
    """The `[topology.map]` section."""
