"""Widely varied simulations, so that a model trained on them leans on no one kind of network."""

import numpy as np

from trajlake.simulation.tolls.settings import Faults, Shape, TollSimulation, Traffic


def varied_simulation(seed: int) -> TollSimulation:
    rng = np.random.default_rng([seed, 3])

    def wide(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def often(chance: float, low: float, high: float) -> float:
        return wide(low, high) if rng.random() < chance else 0.0

    gantries, section_m = round(wide(40, 400)), wide(2500, 20_000)
    shape = Shape(
        section_m=section_m,
        sections_per_road=wide(1.3, 12),
        regularity=wide(0.3, 5),
        loops=rng.uniform(0, 1),
        bendiness=often(0.7, 0.03, 0.25),
        stations=rng.uniform(0.3, 1),
        half_stations=often(0.6, 0.05, 0.5),
        hub_stations=rng.uniform(0, 1),
        missing_turns=often(0.6, 0.03, 0.4),
        turnarounds=often(0.6, 0.01, 0.25),
        bare_sections=often(0.6, 0.02, 0.25),
        twin_gantries=1 - often(0.5, 0.03, 0.6),
        bypasses=often(0.4, 0.002, 0.02),
    )
    traffic = Traffic(
        trip_m=section_m * wide(2, 15),
        unevenness=rng.uniform(0.2, 1.6),
        wandering=min(1.0, often(0.85, 0.01, 3)),
        speed_mps=rng.uniform(18, 33),
        driver_spread=often(0.85, 0.04, 0.2),
        road_spread=often(0.7, 0.03, 0.5),
        step_spread=wide(0.02, 0.3),
        stops=often(0.7, 0.002, 0.08),
    )
    faults = Faults(
        missed=wide(0.003, 0.12),
        opposite=often(0.85, 0.001, 0.04),
        opposite_only=rng.choice([0, 0.3, 1]),
        backfilled=often(0.85, 0.001, 0.06),
        repeated=often(0.5, 0.001, 0.02),
        stray=often(0.5, 0.0001, 0.005),
        poor_gantries=often(0.75, 0.03, 0.2),
        blind_ramps=often(0.3, 0.03, 0.4),
        outages=often(0.5, 0.005, 0.08),
        wrong_clocks=often(0.7, 0.01, 0.08),
        clock_error_s=wide(120, 1500),
        missed_entries=often(0.5, 0.005, 0.5),
        missed_exits=often(0.5, 0.005, 0.75),
        reused_ids=often(0.4, 0.001, 0.03),
    )
    records = min(1_500_000, round(gantries * wide(200, 30_000)))
    return TollSimulation(
        seed=seed,
        gantries=gantries,
        records=records,
        days=int(rng.integers(1, 4)),
        faults=faults,
        shape=shape,
        traffic=traffic,
    )
