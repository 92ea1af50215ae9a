"""ST-Matching (Lou et al. 2009): the chain of candidates with the highest sum of scores.

Its scores do not add up along the road, so each state needs a search of its own.
"""

import numpy as np

from trajlake.matching import search
from trajlake.matching.hmm import best_state
from trajlake.matching.records import Job
from trajlake.roads.jit import inner

_NEAREST_ARCS = 10  # five roads, as published, in both directions


@inner
def advance(job: Job, first: int, number: int) -> None:
    """Find the states of step `number`. A state's cost is minus its score."""
    step, cursor, states = job.lattice.steps[number], job.scratch.cursor[0], job.scratch.states
    step["first_state"], step["per_m"], step["lowest"] = cursor["states"], 1, np.inf
    _add_nearest(job, number)
    step["end_state"] = cursor["states"]
    if number > first:
        search.aim(job, step)
        before = job.lattice.steps[number - 1]
        for source in range(before["first_state"], before["end_state"]):
            if states[source]["cost"] < np.inf:
                _try_source(job, step, source)
    if states[best_state(job, number)]["cost"] == np.inf:
        for at in range(step["first_state"], step["end_state"]):
            states[at]["cost"] = -_observation(job, states[at])
            states[at]["parent"] = best_state(job, number - 1) if number > first else -1


@inner
def _add_nearest(job: Job, number: int) -> None:
    step, candidates = job.lattice.steps[number], job.lattice.candidates
    for at in range(step["first_candidate"], step["end_candidate"]):
        candidates[at]["cost"], nearer = 0, 0
        for other in range(step["first_candidate"], step["end_candidate"]):
            nearer += candidates[other]["distance_m"] < candidates[at]["distance_m"]
        if nearer < _NEAREST_ARCS and job.graph.arcs[candidates[at]["arc"]]["edge"] >= 0:
            search.new_state(job, number, at, np.inf, -1)


@inner
def _try_source(job: Job, step: np.void, source: int) -> None:
    cursor, states = job.scratch.cursor[0], job.scratch.states
    cursor["beam"] = step["gap_m"] + 300
    search.begin(job, 3 * step["gap_m"] + 1500)
    search.set_out(job, source, 0.0, False)
    search.run(job)
    for at in range(step["first_state"], step["end_state"]):
        arrival = job.scratch.arrivals[states[at]["candidate"] - step["first_candidate"]]
        if arrival["cost"] < np.inf:
            transmission = min((step["gap_m"] + 1) / (arrival["cost"] + 1), 1.0)
            score = _observation(job, states[at]) * transmission * _temporal(job, arrival["label"])
            if states[source]["cost"] - score < states[at]["cost"]:
                states[at]["cost"] = states[source]["cost"] - score
                search.keep_trail(job, states[at], arrival["label"])
                states[at]["margin"] = np.inf


@inner
def _observation(job: Job, state: np.void) -> float:
    distance_m = job.lattice.candidates[state["candidate"]]["distance_m"]
    return np.exp(-((distance_m / max(job.scratch.cursor[0]["noise_m"], 20.0)) ** 2) / 2)


@inner
def _temporal(job: Job, label: int) -> float:
    """Return the cosine between the edges' speeds and the vehicle's, whose size cancels out."""
    total, squares, count = 0.0, 0.0, 0
    while label >= 0:
        speed = 1 / job.graph.arcs[job.scratch.labels[label]["arc"]]["pace"]
        total, squares, count = total + speed, squares + speed * speed, count + 1
        label = job.scratch.labels[label]["parent"]
    return total / np.sqrt(squares * count)
