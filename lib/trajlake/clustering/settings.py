"""The `[clustering]` section of the settings."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, field_validator

from trajlake.core.settings import Section

Criterion = Literal["gain", "bd", "mv", "mvr", "lra"]
PAPER_CRITERIA: tuple[Criterion, ...] = ("bd", "mv", "mvr", "lra")

_NATIONAL_CLASSES = {
    str(code): label
    for label, first, last in [("car", 1, 1), ("bus", 2, 4), ("truck", 11, 16), ("special", 21, 26)]
    for code in range(first, last + 1)
}

_Finite = Annotated[float, Field(allow_inf_nan=False)]
_NotNegative = Annotated[_Finite, Field(ge=0)]


class ClusterSettings(Section):
    """What trips are compared on, and how the tree grows. docs/clustering.md explains each."""

    name: str = Field("default", min_length=1, max_length=100)
    points: str | None = None
    source: Literal["trips", "repaired_trips", "routes"] = "trips"
    routes_name: str | None = None
    id: str | None = None
    aspects: tuple[str, ...] = ()

    criterion: Criterion = "gain"
    clusters: int | None = Field(None, ge=1)
    min_trips: int | None = Field(None, ge=1)
    max_depth: int | None = Field(None, ge=0)
    threshold: Literal["mean", "median"] = "mean"
    set_values: int = Field(6, ge=1, le=50)
    weights: dict[str, _NotNegative] = Field({})
    sample_trips: int = Field(20_000, ge=10, le=500_000)
    seed: int = 0

    bins: int = Field(5, ge=2, le=100)
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    edges: dict[str, tuple[_Finite, ...]] = Field({})
    vehicle_classes: dict[str, str] = Field(_NATIONAL_CLASSES)
    cell_m: float = Field(500, ge=1, le=1_000_000)

    zones: str | None = None
    pois: str | None = None
    poi_max_m: float = Field(250, gt=0)
    weather: str | None = None
    weather_max_m: float = Field(50_000, gt=0)
    weather_max_minutes: int = Field(180, ge=1, le=10_080)

    fit_days: int = Field(28, ge=1)
    min_fit_trips: int = Field(100, ge=0)
    drift_days: int = Field(7, ge=1)
    drift_limit: float = Field(0.2, gt=0, le=1)

    within: dict[str, _NotNegative] = Field({})
    groups: tuple[tuple[str, ...], ...] = ()
    evaluate_trips: int = Field(4_000, ge=10, le=20_000)

    @field_validator("aspects")
    @classmethod
    def _each_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.strip() for name in names if name.strip()))

    @field_validator("edges")
    @classmethod
    def _rising(cls, edges: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        if any(not cuts or any(a >= b for a, b in pairwise(cuts)) for cuts in edges.values()):
            raise ValueError("give each aspect one or more edges, in rising order")
        return edges

    def may_split(self, trips: float, depth: int) -> bool:
        """Apply the paper's stop rules. Its 25 trips are the default for its criteria only."""
        fewest = self.min_trips or (2 if self.criterion == "gain" else 25)
        return trips >= max(fewest, 2) and (self.max_depth is None or depth < self.max_depth)
