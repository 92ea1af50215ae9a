"""What to simulate: the network's shape, its traffic and its faults."""

import datetime as dt
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from trajlake.core.settings import Section

Share = Annotated[float, Field(ge=0, le=1)]


class Faults(Section):
    """Shares are of gantry reads, unless a comment says otherwise."""

    missed: Share = 0.02  # on average: gantries differ
    duplicated: Share = 0.01
    opposite: Share = 0.005
    backfilled: Share = 0.005
    error_codes: Share = 0.003
    repeated: Share = 0.001  # read again seconds later
    stray: Share = 0  # credited to some other node
    opposite_only: Share = 0.3  # of opposite reads: the right gantry missed the vehicle
    poor_gantries: Share = 0  # of gantries: they miss 20 to 85% of vehicles
    # Of links to and from booths: the gantry misses up to half of the vehicles in the ramp's lane.
    blind_ramps: Share = 0
    outages: Share = 0  # of gantries: silent for 2 to 48 hours
    wrong_clocks: Share = 0  # of nodes: from one minute to `clock_error_s` off, and drifting
    clock_error_s: Annotated[float, Field(ge=60)] = 600
    missed_entries: Share = 0
    missed_exits: Share = 0
    reused_ids: Share = 0  # of trips: they carry another trip's id


FAULTS = {
    "none": Faults(missed=0, duplicated=0, opposite=0, backfilled=0, error_codes=0, repeated=0),
    "ordinary": Faults(),
    "harsh": Faults(poor_gantries=0.08, wrong_clocks=0.03, outages=0.01),
}


class Shape(Section):
    """A generated province. Shares are of the places where each feature could be."""

    section_m: PositiveFloat = 9000
    sections_per_road: Annotated[float, Field(ge=1)] = 5
    # Lower values mix very short sections with very long ones.
    regularity: PositiveFloat = 2
    loops: Share = 0.45
    bendiness: NonNegativeFloat = 0.12
    stations: Share = 0.8
    half_stations: Share = 0.12
    hub_stations: Share = 0.2
    missing_turns: Share = 0.08
    turnarounds: Share = 0.03
    bare_sections: Share = 0.04
    twin_gantries: Share = 0.95
    bypasses: Share = 0.004


class Traffic(Section):
    """Who drives where, and how fast."""

    trip_m: PositiveFloat = 45_000
    unevenness: NonNegativeFloat = 0.9  # log spread of the booths' demand
    wandering: Share = 0.05  # of trips: they take turns by habit, not the best route
    card_trips: Share = 0.3
    speed_mps: PositiveFloat = 26
    driver_spread: NonNegativeFloat = 0.12
    road_spread: NonNegativeFloat = 0.08
    step_spread: NonNegativeFloat = 0.06
    stops: Share = 0.01  # of steps


class TollSimulation(Section):
    """Everything that decides the simulated files."""

    seed: NonNegativeInt = 0
    gantries: Annotated[int, Field(ge=12, le=30_000)] = 200
    records: PositiveInt = 500_000
    days: PositiveInt = 5
    first_day: dt.date = dt.date(2021, 6, 1)
    # A new road, a three-day closure, a removed gantry and a two-day outage.
    changes: bool = False
    faults: Faults = Faults()
    shape: Shape = Shape()
    traffic: Traffic = Traffic()
