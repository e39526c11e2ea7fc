"""Narrows the envelope of a balanced problem to a thin box around a guess. See docs/method.md.

If no point above b improves on b, and none below a improves on a, submodularity puts a minimiser
between a and b. The envelope, restarted from their messages, can then close on it.
"""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Flags, Floats
from meshcut.budget import Budget
from meshcut.energy import evaluate
from meshcut.energy.envelope import Envelope
from meshcut.energy.problem import Problem
from meshcut.energy.propagation import propagate
from meshcut.solver.ceiling_search import CeilingSearch, pushed_up
from meshcut.solver.region import split

_WALL_SLOPE = 0.1
# Far above the rounding in a field or a slope, for parameters of at most `_LARGEST_SIZE`.
_MARGIN = 1e-6
_LARGEST_SIZE = 1e4


class Wall(NamedTuple):
    """A point at which F slopes away from the box in every coordinate, and its edge fields."""

    logits: Floats
    fields: Floats


def can_squeeze(problem: Problem) -> bool:
    """Whether the message equations are monotone, and small enough for the fixed margins."""
    return bool(
        (problem.c >= 1 / _LARGEST_SIZE).all()
        and (problem.rho[:, None] >= problem.c[problem.edges]).all()
        and (problem.field_sizes <= _LARGEST_SIZE * np.minimum(problem.c, 1)).all()
        and (problem.c <= _LARGEST_SIZE).all()
    )


class Side:
    """One of the two directions, seen as "up" in a flipped, attractive copy of the problem."""

    def __init__(
        self, problem: Problem, flips: Flags, box: Envelope, guess: Floats, push: float, budget: Budget
    ) -> None:
        self._original, self.sign = problem, np.where(flips, -1.0, 1.0)
        self._push = push
        self._problem = problem.flipped(flips)
        bottom, self._top = np.where(flips, -box.hi, box.lo), np.where(flips, -box.lo, box.hi)
        self._start = np.clip(pushed_up(self._problem, self.sign * guess, push, budget), bottom, self._top)
        fields = evaluate.edge_fields(self._problem, self._start)
        regions = split(self._problem, self._start, self._top, fields, self._start < self._top)
        self.searches = [CeilingSearch(region, push) for region in regions]

    def ceiling(self, searches: list[CeilingSearch]) -> tuple[Floats, float]:
        """The ceiling in the problem's own logits, and what stopping at it may cost."""
        logits, cost = self._start.copy(), 0.0
        for search in searches:
            # A search that gave up claims nothing: the top of the box is a ceiling for free.
            logits[search.region.variables] = search.region.hi if search.ended else search.logits
            cost += 0.0 if search.ended else max(search.gap, search.rounding)
        return self.sign * logits, cost

    def wall(self, beyond: Floats, budget: Budget) -> Wall | None:
        """A checked wall at or past these logits, or None if none was found."""
        problem, start = self._problem, self.sign * beyond
        tilt = np.maximum(evaluate.energy_gradient(problem, start), 0.0) + _WALL_SLOPE * self._push
        tilted = problem.with_parameters(problem.theta + tilt)
        for tolerance in (1e-3 * self._push, 1e-9):
            start = propagate(tilted, start, tolerance, 200, budget)[0]
            logits = self.sign * start
            fields = evaluate.edge_fields(self._original, logits)
            slope = problem.c * logits - self._original.theta - problem.sum_at_variables(fields)
            margin = _MARGIN * (1 + np.diff(problem.adjacency.start))
            if (self.sign * slope > margin).all() and (start >= self.sign * beyond).all():
                return Wall(logits, fields + _MARGIN * self.sign[problem.edges])
        return None
