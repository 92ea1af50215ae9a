"""Viterbi decoding of the hidden Markov model, one search a step.

Besides driving on, a chain of states may turn round, pass over a few steps as outliers, or give
up and begin a new part. Each has a cost, so the choice is made on the evidence of the whole trip.
"""

import numpy as np

from trajlake.matching import search
from trajlake.matching.model import DENSE_S
from trajlake.matching.records import Job, apart_m
from trajlake.roads.jit import inner

MAX_OUTLIERS = 3  # in a row
_NARROW = 2.0
_SURPRISE = 8.0
_REWIND_M = 1500.0


@inner
def viterbi(job: Job, first: int, end: int) -> int:
    """Return the last state of the best chain through the joined steps `first:end`.

    A step that goes badly may mean that the beam lost the true road a while ago, as when a biased
    receiver favours a ramp. The last stretch is then decoded again with a wider beam.
    """
    steps, number, careful_until = job.lattice.steps, first, first
    while number < end:
        careful = first < careful_until and number <= careful_until
        # Dense steps pile one error up many times over, and are cheap to search.
        widening = 1 if not careful else 6 if steps[number]["seconds"] < DENSE_S else 3
        surprise = _advance(job, first, number, job.model.beam * widening)
        if surprise > _SURPRISE and not careful:
            number, careful_until = _a_while_ago(job, careful_until, number), number
            job.scratch.cursor[0]["states"] = steps[number]["end_state"]
        number += 1
    return _last_state(job, first, end)


@inner
def _a_while_ago(job: Job, earliest: int, number: int) -> int:
    metres, back = 0.0, number
    while back > earliest and (metres < _REWIND_M or number - back < 3):
        metres, back = metres + job.lattice.steps[back]["gap_m"], back - 1
    return back


@inner
def _advance(job: Job, first: int, number: int, beam: float) -> float:
    """Find a step's states; return how much more the best cost than a straight drive would."""
    step, cursor = job.lattice.steps[number], job.scratch.cursor[0]
    search.aim(job, step)
    cursor["beam"], cursor["base"] = (
        beam,
        job.lattice.steps[number - 1]["lowest"] if number > first else 0.0,
    )
    straight = step["per_m"] * step["gap_m"]
    for allowance in (_NARROW, job.model.split):  # most steps are settled by a narrow search
        _search(job, first, number, straight + allowance + beam)
        if number == first or cursor["best"] < straight + allowance + beam / 2:
            break
    restart, parent = _restart(job, first, number)
    _keep_states(job, number, restart, parent)
    return step["lowest"] - cursor["base"] - straight if number > first else 0.0


@inner
def _restart(job: Job, first: int, number: int) -> tuple[float, int]:
    """Return the cost of beginning afresh at a step, and the state that would end the part before.

    There is none if all the steps so far are passed over.
    """
    late, split = np.inf, np.inf
    if number - first <= MAX_OUTLIERS:
        late = _straight_cost(job, first, number) + _skip_cost(job, first, number)
        late -= job.scratch.cursor[0]["base"]
    if number > first:
        split = _straight_cost(job, number - 1, number) + job.model.split
    return (late, -1) if late < split else (split, best_state(job, number - 1))


@inner
def _search(job: Job, first: int, number: int, bound: float) -> None:
    """Search the likely ways first, so that most unlikely ones need not be tried."""
    steps, cursor = job.lattice.steps, job.scratch.cursor[0]
    search.begin(job, bound)
    for back in range(number - 1, max(first - 1, number - 2 - MAX_OUTLIERS), -1):
        left, penalty = steps[back], _skip_cost(job, back + 1, number) - cursor["base"]
        away_m = apart_m(
            job.fixes, left["fix"], steps[number]["fix"], left["east_m"], left["north_m"]
        )
        least = left["lowest"] + cursor["least_per_m"] * away_m - cursor["slack"] - _NARROW
        for turned in (False, True):
            extra = penalty + turned * (job.model.u_turn + 1)
            if least + extra < cursor["bound"]:
                _set_out_from(job, left, extra, away_m, turned)
                search.run(job)


@inner
def _set_out_from(job: Job, step: np.void, extra: float, away_m: float, turned: bool) -> None:
    cursor = job.scratch.cursor[0]
    for source in range(step["first_state"], step["end_state"]):
        state = job.scratch.states[source]
        place, cost = job.lattice.candidates[state["candidate"]], state["cost"] + extra
        if turned and job.graph.arcs[place["arc"] ^ 1]["edge"] < 0:
            cost += job.model.wrong_way
        rest = cursor["least_per_m"] * (away_m - place["distance_m"]) - cursor["slack"]
        if cost + rest < cursor["bound"]:
            search.set_out(job, source, cost, turned)


@inner
def _keep_states(job: Job, number: int, restart: float, parent: int) -> None:
    """Keep the candidates within the beam, each reached by road or by beginning afresh."""
    step, cursor, arrivals = job.lattice.steps[number], job.scratch.cursor[0], job.scratch.arrivals
    first, best = step["first_candidate"], cursor["best"]
    if restart < best + cursor["beam"]:
        for at in range(first, step["end_candidate"]):
            cost = restart + _starting_cost(job, at)
            if cost < arrivals[at - first]["cost"]:
                arrivals[at - first]["cost"], arrivals[at - first]["label"] = cost, -1
                best = min(best, arrivals[at - first]["cost"])
    step["first_state"], step["lowest"] = cursor["states"], cursor["base"] + best
    for at in range(first, step["end_candidate"]):
        arrival = arrivals[at - first]
        # A fresh start has seen one fix only, so even its wrong-way candidates get a chance.
        if arrival["cost"] <= best + cursor["beam"] + (arrival["label"] < 0) * job.model.wrong_way:
            state = search.new_state(job, number, at, cursor["base"] + arrival["cost"], parent)
            if arrival["label"] >= 0:
                search.keep_trail(job, state, arrival["label"])
    step["end_state"] = cursor["states"]


@inner
def _starting_cost(job: Job, candidate: int) -> float:
    place = job.lattice.candidates[candidate]
    return place["cost"] + (
        job.model.wrong_way if job.graph.arcs[place["arc"]]["edge"] < 0 else 0.0
    )


@inner
def _straight_cost(job: Job, first: int, last: int) -> float:
    """Return what driving straight through these steps would cost, so that no skip saves that."""
    cost = 0.0
    for number in range(first + 1, last + 1):
        cost += job.lattice.steps[number]["per_m"] * job.lattice.steps[number]["gap_m"]
    return cost


@inner
def _skip_cost(job: Job, first: int, end: int) -> float:
    cost = 0.0
    for number in range(first, end):
        cost += job.lattice.steps[number]["skip"]
    return cost


@inner
def best_state(job: Job, number: int) -> int:
    step, states = job.lattice.steps[number], job.scratch.states
    best = step["first_state"]
    for at in range(best + 1, step["end_state"]):
        if states[at]["cost"] < states[best]["cost"]:
            best = at
    return best


@inner
def _last_state(job: Job, first: int, end: int) -> int:
    """Return the state that ends the best chain. The last steps may be outliers too."""
    steps, best, lowest = job.lattice.steps, end - 1, np.inf
    for number in range(end - 1, max(first, end - 2 - MAX_OUTLIERS), -1):
        skipped = _skip_cost(job, number + 1, end) + _straight_cost(job, number, end - 1)
        if steps[number]["lowest"] + skipped < lowest:
            best, lowest = number, steps[number]["lowest"] + skipped
    return best_state(job, best)
