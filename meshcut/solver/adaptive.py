"""The adaptive method on a whole problem: envelope, pin, split, squeeze, and rounds to the end."""

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import TypeVar

import numpy as np

from meshcut.arrays import Floats
from meshcut.budget import Budget
from meshcut.energy.envelope import Envelope, envelope
from meshcut.energy.evaluate import sigmoid
from meshcut.energy.pinning import pin_costs
from meshcut.energy.propagation import propagate
from meshcut.engines.flow import Cutter
from meshcut.engines.ishikawa import graph_size
from meshcut.mesh.points import Mesh, starts
from meshcut.model.graph import signed_forest
from meshcut.solution import Status
from meshcut.solver import wording
from meshcut.solver.optimum_search import OptimumSearch
from meshcut.solver.progress import Progress
from meshcut.solver.region import choose_open, split
from meshcut.solver.rounds import rounds
from meshcut.solver.search import Method, Search
from meshcut.solver.squeeze import Side, can_squeeze
from meshcut.solver.workers import Workers

_Search = TypeVar("_Search", bound=Search)

_SHARE_FOR_PINNING = 0.1
_SHARE_FOR_A_SQUEEZE = 0.2
SQUEEZES = 2
GUESS = 1
PUSH = 0.02
DECAY = 4


class AdaptiveRun:
    """Throughout, the box holds a stationary point whose F is at most `_spent` above min F."""

    def __init__(
        self, progress: Progress, target: float, method: Method, executor: Executor | None,
        budget: Budget,
    ) -> None:  # fmt: skip
        self._progress, self._target, self._method, self._budget = progress, target, method, budget
        self._problem, self._phase = progress.problem, progress.stopwatch.phase
        self._workers, self._cutter = Workers(executor, budget), Cutter()
        self._spent = 0.0
        self._searches: list[OptimumSearch] = []

    def finish(self) -> Status:
        with closing(self._workers), closing(self._cutter):
            self._open_box(None)
            for number in range(SQUEEZES):
                if not self._worth_squeezing():
                    break
                if number == 0:
                    for _ in zip(range(GUESS), self._search_rounds(), strict=False):
                        pass
                if self._is_closed() or not self._squeeze(PUSH / DECAY**number):
                    break
            for _ in self._search_rounds():
                pass
        if self._is_closed():
            return Status.CERTIFIED
        ended = [search for search in self._searches if search.ended]
        if not ended:
            return Status.PRECISION_LIMIT
        widest = max(ended, key=lambda search: search.gap)
        if widest.region.flipped is None:
            self._progress.stall_cause = wording.FRUSTRATED
        assert widest.ended
        return widest.ended

    def last_mesh(self) -> Mesh:
        """Every variable's points: its region's last mesh, or the one that it is pinned at."""
        counts = np.ones(self._problem.size, dtype=np.int64)
        for search in self._searches:
            counts[search.region.variables] = search.mesh.counts
        start = starts(counts)
        q, p = np.repeat(sigmoid(self._box.lo), counts), np.repeat(sigmoid(-self._box.lo), counts)
        for search in self._searches:
            mesh = search.mesh
            shift = np.repeat(start[search.region.variables] - mesh.start[:-1], mesh.counts)
            places = np.arange(len(mesh.q)) + shift
            q[places], p[places] = mesh.q, mesh.p
        return Mesh(start, q, p)

    def _open_box(self, fields: tuple[Floats, Floats] | None) -> None:
        """Run the envelope, pin what it closes, and start a search on each region of the rest."""
        problem = self._problem
        with self._phase("envelope"):
            tolerance = 0.01 * math.sqrt(self._target / max(problem.size, 1))
            self._box = box = envelope(problem, tolerance, self._budget, fields)
            costs = pin_costs(problem, box)
            pinned_energy = self._progress.offer_point(box.lo)
            self._progress.offer_bound(pinned_energy - costs.sum() - self._spent)
        self._budget.check()
        with self._phase("split"):
            is_open = choose_open(costs, _SHARE_FOR_PINNING * self._target)
            middle = (box.lowest_fields + box.highest_fields) / 2 if is_open.any() else box.lo
            regions = split(problem, box.lo, box.hi, middle, is_open)
            self._searches = [OptimumSearch(region, self._method) for region in regions]
        self._pin_cost = float(costs[~is_open].sum())
        self._outside = pinned_energy - math.fsum(search.upper for search in self._searches)
        self._report()

    def _left(self) -> float:
        return self._target - self._spent - self._pin_cost

    def _is_closed(self) -> bool:
        return sum(search.gap for search in self._searches) <= self._left()

    def _rounds(self, searches: list[_Search], target: float) -> Iterator[None]:
        return rounds(searches, target, self._progress, self._workers, self._cutter, self._budget)

    def _search_rounds(self) -> Iterator[None]:
        for _ in self._rounds(self._searches, self._left()):
            self._report()
            self._measure(self._searches)
            yield

    def _report(self) -> None:
        progress, searches, logits = self._progress, self._searches, self._box.lo.copy()
        for search in searches:
            logits[search.region.variables] = search.logits
        progress.offer_point(logits, self._outside + math.fsum(s.upper for s in searches))
        lower = self._outside + math.fsum(search.lower for search in searches)
        progress.offer_bound(lower - self._pin_cost - self._spent)
        progress.end_round()

    def _measure(self, searches: list[_Search]) -> None:
        sizes = [graph_size(s.labels.counts, s.region.inner.edges) for s in searches if s.labels]
        self._progress.points = max(self._progress.points, sum(size.points for size in sizes))
        self._progress.arcs = max(self._progress.arcs, sum(size.arcs for size in sizes))

    def _worth_squeezing(self) -> bool:
        opened = sum(search.region.size for search in self._searches)
        return (
            self._method is Method.SWEEPS
            and opened > 0.05 * self._problem.size
            and can_squeeze(self._problem)
        )

    def _squeeze(self, push: float) -> bool:
        problem, box, budget = self._problem, self._box, self._budget
        with self._phase("squeeze"):
            forest = signed_forest(problem.size, problem.edges, problem.weights)
            if len(forest.conflicts):
                return False
            guess = np.clip(self._progress.point[1], box.lo, box.hi)
            both = (forest.flipped, ~forest.flipped)
            up, down = self._workers.locally([partial(Side, problem, flips, box, guess, push, budget) for flips in both])
        searches = up.searches + down.searches
        for _ in self._rounds(searches, _SHARE_FOR_A_SQUEEZE * self._target):
            self._progress.end_round()
        self._measure(searches)
        with self._phase("squeeze"):
            top, cost_up = up.ceiling(searches[: len(up.searches)])
            bottom, cost_down = down.ceiling(searches[len(up.searches) :])
            if cost_up + cost_down > _SHARE_FOR_A_SQUEEZE * self._target:
                return False
            crossed = up.sign * top < up.sign * bottom
            top, bottom = np.where(crossed, bottom, top), np.where(crossed, top, bottom)
            above, below = self._workers.locally([partial(up.wall, top, budget), partial(down.wall, bottom, budget)])
            if above is None or below is None:
                return False
        self._spent += cost_up + cost_down
        rises = up.sign[problem.edges] > 0
        lowest = np.maximum(box.lowest_fields, np.where(rises, below.fields, above.fields))
        highest = np.minimum(box.highest_fields, np.where(rises, above.fields, below.fields))
        self._open_box((lowest, highest))
        # The lifted clusters are where the guess was wrong.
        moved = np.where(np.abs(top - guess) > np.abs(bottom - guess), top, bottom)
        with self._phase("polish"):
            if self._searches:
                self._progress.offer_point(propagate(problem, moved, 1e-4, 100, budget)[0])
        return True
