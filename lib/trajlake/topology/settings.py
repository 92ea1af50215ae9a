"""Settings of topology publishing."""

from trajlake.core.settings import Section


class TopologySettings(Section):
    """The `[topology]` section."""
