"""From a proved ceiling to bounds on every minimiser's fields. See the squeeze in docs/method.md.

The problems here are attractive, so "up" means the same for every variable.
"""

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.energy import evaluate
from meshcut.energy.problem import Problem

# Far above the rounding in one edge's field, for parameters of at most `_LARGEST_SIZE`.
_MARGIN = 1e-6
_LARGEST_SIZE = 1e4


def can_have_walls(problem: Problem) -> Flags:
    """Where the message equations are monotone, and small enough for the fixed margin."""
    fit = (problem.c >= 1 / _LARGEST_SIZE) & (problem.c <= _LARGEST_SIZE)
    fit &= problem.field_sizes <= _LARGEST_SIZE * np.minimum(problem.c, 1)
    if problem.rho.min(initial=np.inf) < max(problem.c.max(initial=0), 0):
        fit[problem.edges[problem.rho[:, None] < problem.c[problem.edges]]] = False
    return fit


def above_every_minimiser(ceiling: Floats, cost: Floats, tilt: Floats, top: Floats) -> Floats:
    """Logits that no minimiser passes, if F − tilt·q is nowhere `cost` lower above the ceiling."""
    reach = 2 * cost / tilt + 1e-15  # doubled, for the rounding in the tilt and here
    q, p = evaluate.sigmoid(ceiling) + reach, evaluate.sigmoid(-ceiling) - reach
    return np.minimum(evaluate.logit(q, np.maximum(p, 0.0)), top)


def least_slope(degrees: Ints) -> Floats:
    """What a wall's computed slope must pass, at variables with this many edges in all."""
    return _MARGIN * (1 + degrees.astype(np.float64))


def highest_fields(
    problem: Problem, degrees: Ints, wall: Floats, limit: Floats
) -> tuple[Floats, Flags]:
    """The wall's fields, and where it fails to slope outwards or to lie past the `limit`.

    In a component with no failure, no stationary point under the limit has a higher field.
    """
    fields = evaluate.edge_fields(problem, wall)
    slope = problem.c * wall - problem.theta - problem.sum_at_variables(fields)
    return fields + _MARGIN, ~((slope > least_slope(degrees)) & (wall >= limit))
