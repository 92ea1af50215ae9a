"""One A* search from many states to all candidates of a step.

The cost of a transition adds up along the road, so a search that starts from every state at once,
each at its own cost, finds each candidate's best predecessor without comparing pairs. A *label* is
one way to the end of an arc. The search stops when nothing left can come within the beam of the
best arrival. Costs here are counted from `cursor["base"]`.
"""

import numpy as np

from trajlake.matching.model import excess_speed, weight
from trajlake.matching.records import MAX_LABELS, Job
from trajlake.roads import graph as g
from trajlake.roads import heap
from trajlake.roads.jit import inner


@inner
def aim(job: Job, step: np.void) -> None:
    """Make the step's candidates the goals of the searches that follow."""
    cursor, candidates = job.scratch.cursor[0], job.lattice.candidates
    cursor["first_candidate"], cursor["end_candidate"] = (
        step["first_candidate"],
        step["end_candidate"],
    )
    cursor["lon"] = g.unwrapped(job.graph, job.fixes.lon[step["fix"]])
    cursor["lat"], cursor["seconds"] = job.fixes.lat[step["fix"]], job.fixes.seconds[step["fix"]]
    cursor["east_m"], cursor["north_m"], cursor["per_m"] = (
        step["east_m"],
        step["north_m"],
        step["per_m"],
    )
    least = 1.0
    for at in range(step["end_candidate"] - 1, step["first_candidate"] - 1, -1):
        job.scratch.slots[candidates[at]["arc"]]["candidate"] = at
        least = min(least, weight(job.model, job.graph.arcs[candidates[at]["arc"]]))
    cursor["least_per_m"], slack = least * step["per_m"], -np.inf
    for at in range(step["first_candidate"], step["end_candidate"]):
        slack = max(
            slack, cursor["least_per_m"] * candidates[at]["distance_m"] - candidates[at]["cost"]
        )
    cursor["slack"] = slack


@inner
def begin(job: Job, bound: float) -> None:
    """Start a search that gives up on anything that costs `bound` or more."""
    cursor = job.scratch.cursor[0]
    cursor["search"] += 1
    cursor["labels"], cursor["best"], cursor["bound"] = 0, np.inf, bound
    heap.clear(job.scratch.queue)
    for at in range(cursor["end_candidate"] - cursor["first_candidate"]):
        job.scratch.arrivals[at]["cost"] = np.inf


@inner
def set_out(job: Job, source: int, cost: float, turned: bool) -> None:
    """Let the search leave from a state: onwards, or after turning round on the spot."""
    cursor = job.scratch.cursor[0]
    place = job.lattice.candidates[job.scratch.states[source]["candidate"]]
    arc, offset_m = place["arc"] ^ turned, place["offset_m"]
    record = job.graph.arcs[arc]
    if turned:
        offset_m = record["length_m"] - offset_m
    per_m, rest_m = cursor["per_m"] * weight(job.model, record), record["length_m"] - offset_m
    label = _new_label(job, arc, -1, source, cost + per_m * rest_m, rest_m)
    _arrive(job, label, cost, per_m, offset_m, turned)
    _enqueue(job, label, record)


@inner
def run(job: Job) -> None:
    """Follow the most promising label until none is left below the bound."""
    cursor, scratch = job.scratch.cursor[0], job.scratch
    while (
        heap.lowest(scratch.queue) < cursor["bound"]
        and cursor["labels"] < MAX_LABELS - 4 * g.MAX_DEGREE
    ):
        number = heap.pop(scratch.queue)
        label = scratch.labels[number]
        if label["parent"] >= 0 and scratch.slots[label["arc"]]["label"] != number:
            continue
        record = job.graph.arcs[label["arc"]]
        for at in range(record["first_turn"], record["end_turn"]):
            turn = job.graph.turns[at]
            turn_cost = job.turn_costs[turn["kind"], turn["degrees"]]
            if label["key"] + turn_cost < cursor["bound"]:
                _enter(job, number, turn["arc"], label["cost"] + turn_cost)


@inner
def _enter(job: Job, parent: int, arc: int, cost: float) -> None:
    """Drive onto an arc, unless a cheaper way there is known. The loser is noted as a rival."""
    cursor, labels, slot = job.scratch.cursor[0], job.scratch.labels, job.scratch.slots[arc]
    known, before = slot["search"] == cursor["search"], labels[parent]
    if known and slot["cost"] <= cost:
        _note_rival(labels, labels[slot["label"]], before, cost - slot["cost"])
        return
    record = job.graph.arcs[arc]
    per_m, length_m = cursor["per_m"] * weight(job.model, record), record["length_m"]
    metres = before["metres"] + length_m
    label = _new_label(job, arc, parent, before["source"], cost + per_m * length_m, metres)
    if known:
        beaten = labels[labels[slot["label"]]["parent"]]
        _note_rival(labels, labels[label], beaten, slot["cost"] - cost)
    slot["search"], slot["label"], slot["cost"] = cursor["search"], label, cost
    _arrive(job, label, cost, per_m, 0.0, False)
    _enqueue(job, label, record)


@inner
def _note_rival(labels: np.ndarray, winner: np.void, loser: np.void, margin: float) -> None:
    if margin < winner["margin"] and loser["arc"] != labels[winner["parent"]]["arc"]:
        winner["rival"], winner["margin"] = loser["source"], margin


@inner
def _new_label(job: Job, arc: int, parent: int, source: int, cost: float, metres: float) -> int:
    number = job.scratch.cursor[0]["labels"]
    job.scratch.cursor[0]["labels"] += 1
    label = job.scratch.labels[number]
    label["arc"], label["parent"], label["source"] = arc, parent, source
    label["cost"], label["metres"], label["margin"] = cost, metres, np.inf
    return number


@inner
def _enqueue(job: Job, number: int, arc: np.void) -> None:
    """Queue a label by its cost plus the least that the rest of the way to the fix can cost."""
    cursor, label = job.scratch.cursor[0], job.scratch.labels[number]
    x = (arc["end_lon"] - cursor["lon"]) * cursor["east_m"]
    y = (arc["end_lat"] - cursor["lat"]) * cursor["north_m"]
    label["key"] = label["cost"] + cursor["least_per_m"] * np.sqrt(x * x + y * y) - cursor["slack"]
    if label["key"] < cursor["bound"]:
        heap.push(job.scratch.queue, label["key"], number)


@inner
def _arrive(job: Job, number: int, cost: float, per_m: float, from_m: float, turned: bool) -> None:
    """Offer the candidates on a label's arc a way to them that costs `cost` at `from_m`."""
    cursor, label = job.scratch.cursor[0], job.scratch.labels[number]
    first = job.scratch.slots[label["arc"]]["candidate"]
    if not cursor["first_candidate"] <= first < cursor["end_candidate"]:
        return
    for at in range(first, cursor["end_candidate"]):
        candidate = job.lattice.candidates[at]
        if candidate["arc"] != label["arc"]:
            continue
        ahead_m = candidate["offset_m"] - from_m
        total = cost + per_m * abs(ahead_m) + candidate["cost"]
        if ahead_m < 0 and not turned:  # only noise moves a vehicle backwards
            total += (ahead_m / cursor["noise_m"]) ** 2 / 4
        metres = label["metres"] - job.graph.arcs[label["arc"]]["length_m"] + candidate["offset_m"]
        _offer(
            job, job.scratch.arrivals[at - cursor["first_candidate"]], number, total, abs(metres)
        )


@inner
def _offer(job: Job, arrival: np.void, number: int, cost: float, metres: float) -> None:
    cursor = job.scratch.cursor[0]
    if cost >= min(arrival["cost"], cursor["bound"]):
        return
    left = job.lattice.steps[job.scratch.states[job.scratch.labels[number]["source"]]["step"]]
    seconds = cursor["seconds"] - job.fixes.seconds[left["fix"]]
    cost += job.model.too_fast * excess_speed(metres, seconds, cursor["noise_m"])
    if cost < arrival["cost"]:
        arrival["cost"], arrival["label"] = cost, number
        cursor["best"] = min(cursor["best"], cost)
        cursor["bound"] = min(cursor["bound"], cost + cursor["beam"])


@inner
def new_state(job: Job, step: int, candidate: int, cost: float, parent: int) -> np.void:
    """Add a state that begins a part of the route. `keep_trail` joins it to its parent."""
    cursor = job.scratch.cursor[0]
    state = job.scratch.states[cursor["states"]]
    cursor["states"] += 1
    state["cost"], state["step"], state["candidate"] = cost, step, candidate
    state["parent"], state["margin"] = parent, np.inf
    state["first_trail"] = state["end_trail"] = 0
    return state


@inner
def keep_trail(job: Job, state: np.void, label_number: int) -> None:
    """Copy the arcs of a label's way, and its closest rival, before the next search erases them."""
    cursor, trail = job.scratch.cursor[0], job.scratch.trail
    state["parent"], state["first_trail"] = (
        job.scratch.labels[label_number]["source"],
        cursor["trail"],
    )
    while label_number >= 0 and cursor["trail"] < len(trail):
        label = job.scratch.labels[label_number]
        trail[cursor["trail"]], label_number = label["arc"], label["parent"]
        cursor["trail"] += 1
        if label["margin"] < state["margin"]:
            state["rival"], state["margin"] = label["rival"], label["margin"]
    state["end_trail"] = cursor["trail"]
