"""The `[topology.map.amap]` section of the settings."""

import re

from pydantic import NonNegativeInt, PositiveFloat, field_validator

from trajlake.core.settings import Section

_SAFE_URL = r"(https://[^/?@\s]+|http://(127\.0\.0\.1|localhost)(:\d+)?)(/[^?\s]*)?"


class AmapSettings(Section):
    """How Amap is asked for routes. The key is no setting: it comes from the environment."""

    enabled: bool = False
    url: str = "https://restapi.amap.com/v3/direction/driving"
    cache: str = "~/.cache/trajlake/amap"
    cache_days: PositiveFloat = 30
    requests_per_second: PositiveFloat = 3
    # In one run. The busiest pairs are asked first, and the rest wait for later runs.
    max_requests: NonNegativeInt = 5000

    @field_validator("url")
    @classmethod
    def _keeps_the_key_safe(cls, url: str) -> str:
        if not re.fullmatch(_SAFE_URL, url):
            raise ValueError("use https, or http to this machine only, with no query or password")
        return url
