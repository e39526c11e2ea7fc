"""The stationary point of the free energy beside given marginals, to full precision."""

from itertools import islice

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.beliefs import Beliefs
from meshcut.energy.evaluate import edge_fields, sigmoid
from meshcut.energy.problem import Problem
from meshcut.local.newton import POLISHING_DAMPING, newton_iterates
from meshcut.runtime.budget import Budget

FULL_PRECISION = 1e-15  # of a message, as a share of the numbers that it is made from

_MOST_STEPS = 40
_RIGID_WEIGHT = 20.0


def stationary_beliefs(
    problem: Problem,
    logits: Floats,
    nearness: float,
    budget: Budget,
    precision: float = FULL_PRECISION,
) -> Beliefs | None:
    """The fixed point beside these logits, if its marginals are within `nearness` of theirs.

    Newton's method on the equations of belief propagation finds saddles as well as minima, and
    stays well conditioned on strong edges, where the gradient of F does not.
    """
    rho = problem.rho[:, None]
    scale = end_scale(problem) / rho
    # A rigid edge's messages are lost in the rounding of q, and take some steps to recover.
    patience = 6 if (np.abs(problem.weights) > _RIGID_WEIGHT * problem.rho).any() else 1
    given, previous = sigmoid(logits), np.inf
    messages = edge_fields(problem, logits) / rho
    iterates = newton_iterates(problem, messages, budget, POLISHING_DAMPING)
    for step, beliefs in enumerate(islice(iterates, _MOST_STEPS)):
        residual = (np.abs(beliefs.residuals) / scale).max(initial=0)
        distance = np.abs(sigmoid(beliefs.logits) - given).max(initial=0)
        is_lost = step >= patience and (residual >= previous or distance > 100 * nearness)
        if residual <= precision or is_lost:
            break
        previous = residual
    return beliefs if residual <= max(precision, 1e-12) and distance <= nearness else None


def end_scale(problem: Problem) -> Floats:
    """The size of the numbers in each edge's equations. A huge field only saturates them."""
    couplings = problem.sum_at_variables(np.abs(problem.weights))
    sizes = 1 + np.minimum(problem.field_sizes, 2 * couplings + 40 * problem.c)
    return sizes[problem.edges].max(axis=1, keepdims=True)
