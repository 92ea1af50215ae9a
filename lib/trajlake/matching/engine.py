"""Run both stages over arrays of fixes, a cache-sized batch of trips at a time."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trajlake.matching.candidates import find_candidates
from trajlake.matching.decoding import decode
from trajlake.matching.model import Model, turn_costs
from trajlake.matching.records import ROUTE, Fixes, Job, Lattice, Placed, new_buffers
from trajlake.roads.graph import Graph

BATCH_FIXES = 2048

# Called between the stages, it may overwrite `lattice.candidates["cost"]` with a model's own.
Scorer = Callable[[Fixes, Lattice], None]


class Matched(NamedTuple):
    placed: Placed
    routes: np.ndarray
    noise_m: np.ndarray  # of each trip


class Engine(threading.local):
    """A graph, a model and the buffers to match with them. Each thread gets buffers of its own."""

    def __init__(self, graph: Graph, model: Model, scorer: Scorer | None = None) -> None:
        self._graph, self._model = graph, model
        self._scorer: Scorer | None = None
        self._turn_costs = turn_costs(model)
        self._allocate(4 * BATCH_FIXES)
        self._get_ready()
        self._scorer = scorer

    def _get_ready(self) -> None:
        """Compile or load the kernels now, by matching the first vertices of the graph."""
        first = self._graph.vertices[:2]
        unknown = np.full(len(first), np.nan)
        lon, lat = np.array(first["lon"]), np.array(first["lat"])
        self.match(Fixes(lon, lat, unknown, unknown, unknown, np.array([0, len(first)])))

    def _allocate(self, fixes: int) -> None:
        self._lattice, self._scratch, self._routes = new_buffers(len(self._graph.arcs), fixes)

    def match(self, fixes: Fixes) -> Matched:
        count, starts = len(fixes.lon), fixes.starts
        kinds = np.int32, np.int8, float, float, float, float
        placed = Placed(*(np.empty(count, kind) for kind in kinds))
        routes, noise_m, first = [np.empty(0, ROUTE)], np.empty(len(starts) - 1), 0
        while first < len(noise_m):
            end = min(int(starts.searchsorted(starts[first] + BATCH_FIXES)), len(noise_m))
            routes.append(self._match_batch(fixes._replace(starts=starts[first : end + 1]), placed))
            routes[-1]["trip"] += first
            noise_m[first:end] = self._lattice.trips["noise_m"][: end - first]
            first = end
        return Matched(placed, np.concatenate(routes), noise_m)

    def _match_batch(self, fixes: Fixes, placed: Placed) -> np.ndarray:
        size = fixes.starts[-1] - fixes.starts[0] + len(fixes.starts)
        while size > len(self._lattice.steps) or (rows := self._try_batch(fixes, placed)) < 0:
            self._allocate(max(size, 2 * len(self._lattice.steps)))
        return self._routes[:rows].copy()

    def _try_batch(self, fixes: Fixes, placed: Placed) -> int:
        job = Job(self._graph, self._model, self._turn_costs, fixes, self._lattice, self._scratch)
        if not find_candidates(job):
            return -1
        if self._scorer:
            self._scorer(fixes, self._filled(len(fixes.starts) - 1))
        return decode(job, placed, self._routes)

    def _filled(self, trips: int) -> Lattice:
        steps = self._lattice.steps[: self._lattice.trips[trips - 1]["end_step"]]
        candidates = self._lattice.candidates[: steps["end_candidate"].max(initial=0)]
        return Lattice(self._lattice.trips[:trips], steps, candidates)
