"""Notices another local optimum that is almost as good as the best, which users should know of."""

from typing import NamedTuple

import numpy as np

from meshcut.energy.evaluate import energy, sigmoid
from meshcut.energy.problem import Problem
from meshcut.local.propagation import propagate
from meshcut.runtime.budget import Budget
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Bracket, Point


class Rival(NamedTuple):
    excess: float  # of its F over the best
    variables: int  # how many marginals differ by `Tuning.rival_distance`


def nearest_rival(
    problem: Problem, bracket: Bracket, tuning: Tuning, budget: Budget
) -> Rival | None:
    """Return the best of the bracket's rivals that is a distinct fixed point, and close in F."""
    best = bracket.point

    def measured(point: Point) -> Rival | None:
        apart = np.abs(sigmoid(point.logits) - sigmoid(best.logits)) > tuning.rival_distance
        is_rival = apart.any() and point.energy - best.energy <= tuning.rival_nats
        return Rival(max(point.energy - best.energy, 0.0), int(apart.sum())) if is_rival else None

    for point in sorted(bracket.rivals, key=lambda point: point.energy):
        if measured(point):
            # Near a critical point, what looks like a rival may be a slow approach to the best.
            logits, is_settled = propagate(problem, point.logits, 1e-5, 100, budget)
            if is_settled and (rival := measured(Point(energy(problem, logits), logits))):
                return rival
    return None
