"""What OpenStreetMap's tags mean for a car."""

import re
from collections.abc import Mapping

Tags = Mapping[str, str]

# The roads that cars use, with a speed in km/h for those that state none.
CLASS_KMH = {
    "motorway": 110,
    "motorway_link": 60,
    "trunk": 85,
    "trunk_link": 50,
    "primary": 65,
    "primary_link": 45,
    "secondary": 55,
    "secondary_link": 40,
    "tertiary": 45,
    "tertiary_link": 35,
    "unclassified": 35,
    "road": 30,
    "residential": 30,
    "service": 15,
    "living_street": 10,
    "track": 15,
}
_CAR = ("motorcar", "motor_vehicle", "vehicle")  # the most specific first
_REFUSED = {"no", "private", "agricultural", "forestry", "emergency", "psv", "bus", "military"}
_BLOCKS = {"bollard", "block", "jersey_barrier", "cycle_barrier", "bus_trap", "stile", "debris"}
_KMH_PER_UNIT = {None: 1, "km/h": 1, "mph": 1.609_344, "knots": 1.852}
_SPEED = re.compile(r"(\d+(?:\.\d+)?) *(km/h|mph|knots)?")


def _access(tags: Tags) -> bool | None:
    """Say whether cars are let in, or None if no tag says."""
    value = next((tags[key] for key in (*_CAR, "access") if key in tags), None)
    return None if value is None else not set(value.split(";")) <= _REFUSED


def is_road(tags: Tags) -> bool:
    """Say whether cars may use this way. A track must say that they may."""
    if tags.get("highway") not in CLASS_KMH or tags.get("area") == "yes":
        return False
    allowed = _access(tags)
    return tags["highway"] != "track" if allowed is None else allowed


def is_blocked(tags: Tags) -> bool:
    """Say whether cars cannot pass this barrier node."""
    allowed = _access(tags)
    return tags.get("barrier") in _BLOCKS if allowed is None else not allowed


def directions(tags: Tags) -> tuple[bool, bool]:
    """Say whether a way may be driven in the order of its nodes, and against it."""
    keys = (*(f"oneway:{mode}" for mode in _CAR), "oneway")
    oneway = next((tags[key] for key in keys if key in tags), None)
    if oneway is None:
        circle = tags.get("junction") in ("roundabout", "circular")
        return True, not (circle or tags["highway"] == "motorway")
    return oneway not in ("-1", "reverse"), oneway not in ("yes", "true", "1")


def speed_mps(tags: Tags, side: str) -> float:
    """Return the limit for the `side` "forward" or "backward", else the road class's speed."""
    stated = _SPEED.match(tags.get(f"maxspeed:{side}", tags.get("maxspeed", "")))
    kmh = float(stated[1]) * _KMH_PER_UNIT[stated[2]] if stated else 0
    return (kmh or CLASS_KMH[tags["highway"]]) / 3.6


def is_expressway(tags: Tags) -> bool:
    return tags["highway"] in ("motorway", "motorway_link") or tags.get("toll") == "yes"


def restriction_kind(tags: Tags) -> str | None:
    """Return the restriction that binds cars at all hours, such as "no_left_turn"."""
    excepted = {mode.strip() for mode in tags.get("except", "").split(";")}
    if not tags.get("type", "").startswith("restriction") or excepted & set(_CAR):
        return None
    if "hour_on" in tags or "day_on" in tags:
        return None
    keys = (*(f"restriction:{mode}" for mode in _CAR), "restriction")
    kind = next((tags[key] for key in keys if key in tags), "")
    return kind if kind.startswith(("no_", "only_")) and not kind.endswith("_on_red") else None
