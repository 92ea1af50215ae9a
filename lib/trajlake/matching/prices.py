"""What a metre of road, and being an outlier, cost at each step. Both follow the sampling rate."""

import numpy as np

from trajlake.matching.model import TOP_SPEED_MPS, Model
from trajlake.matching.records import Job
from trajlake.roads.jit import inner

_UNTIMED_S = 10.0
_PEERS = 3  # steps on either side


@inner
def set_prices(job: Job, trip: np.void) -> None:
    """The further apart the fixes, the likelier a detour between them, and the less an outlier."""
    steps, model = job.lattice.steps[trip["first_step"] : trip["end_step"]], job.model
    for number, step in enumerate(steps):
        # A jump that no vehicle could make does not earn a longer detour.
        too_far = step["gap_m"] > TOP_SPEED_MPS * step["seconds"]
        span_m = TOP_SPEED_MPS * step["seconds"] if too_far else step["gap_m"]
        detour_m = max(model.detour_m, 2 * trip["noise_m"]) + model.detour_share * span_m
        step["per_m"], step["skip"] = 1 / detour_m, _outlier_cost(model, steps, number)


@inner
def _seconds(step: np.void) -> float:
    return _UNTIMED_S if np.isnan(step["seconds"]) else max(step["seconds"], 0.5)


@inner
def _outlier_cost(model: Model, steps: np.ndarray, number: int) -> float:
    last = len(steps) - 1
    interval_s = min(
        _seconds(steps[min(max(number, 1), last)]), _seconds(steps[min(number + 1, last)])
    )
    cost = model.outlier + model.outlier_per_s * min(interval_s, 120.0)
    return cost * (1 - 0.6 * _darting(steps, number)) if 0 < number < last else cost


@inner
def _darting(steps: np.ndarray, number: int) -> float:
    """Return from 0 to 1 how much faster the way through a step is than the steps around it."""
    step, after, peers_mps = steps[number], steps[number + 1], 0.0
    through_mps = (step["gap_m"] + after["gap_m"]) / (_seconds(step) + _seconds(after))
    for other in range(max(number - _PEERS, 1), min(number + 2 + _PEERS, len(steps))):
        if not number <= other <= number + 1:
            peers_mps = max(peers_mps, steps[other]["gap_m"] / _seconds(steps[other]))
    return min(max(3 * (through_mps / peers_mps - 1), 0.0), 1.0) if peers_mps > 0 else 0.0
