"""A bound from any messages, for counting numbers that make F convex.

A *split* divides each ρ between its edge's two ends. The bound holds if no variable's shares add up
to more than its c. See docs/proofs/fixed-points.md.
"""

import math
from dataclasses import replace

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy import edge
from meshcut.energy.beliefs import Beliefs
from meshcut.energy.edge import add_compensated
from meshcut.energy.problem import Parameters, Problem
from meshcut.runtime.jit import kernel
from meshcut.solver.types import Bound

_ROUNDINGS_PER_TERM = 24


def prove_covering(problem: Problem, first_shares: Floats, least_c: float) -> Problem:
    """Return the problem with c raised until it covers a split. Its F is convex, and no higher.

    The split is near `first_shares` at each edge's first end. Any shares give a valid result.
    """
    rho = problem.rho
    first = np.clip(np.nan_to_num(first_shares), 0.0, rho)
    loads = problem.sum_at_variables(np.column_stack([first, rho - first]))
    loads *= 1 + 2 * UNIT_ROUNDOFF * (problem.degrees + 2)
    return replace(problem, c=np.maximum(np.maximum(problem.c, loads), least_c))


def prove_message_bound(problem: Problem, beliefs: Beliefs) -> tuple[Bound, float]:
    """Return −B less its rounding allowance, and that allowance. At a fixed point, −B is F.

    It is a lower bound on min F, from any messages, *if* c covers some split of ρ.
    """
    log_z, size = _log_z_bound(problem.parameters, problem.offset, beliefs)
    rounding = _ROUNDINGS_PER_TERM * UNIT_ROUNDOFF * size
    return Bound(-log_z - rounding), rounding


@kernel
def _log_z_bound(terms: Parameters, offset: float, beliefs: Beliefs) -> tuple[float, float]:
    """Return B, and the size of its terms before any of them cancel."""
    theta, c, edges, weights, rho = terms
    messages, logits, _, residuals = beliefs
    total, lost, size = offset, 0.0, abs(offset)
    for i in range(len(logits)):
        total, lost = add_compensated(total, lost, c[i] * edge.softplus(logits[i]))
        size += c[i] + abs(theta[i])
    for e in range(len(edges)):
        # Either end may be the child, so charge for the worse.
        worst = -math.inf
        for child in range(2):
            # This is sp(ℓ − m) − sp(ℓ), in a form whose error does not grow with ℓ.
            summed_out = edge.field_from_cavity(logits[edges[e, child]], -messages[e, child], 1.0)
            worst = max(worst, summed_out + max(residuals[e, 1 - child], 0.0))
            size += rho[e] * (1 + abs(messages[e, child]))
        total, lost = add_compensated(total, lost, rho[e] * worst)
        size += abs(weights[e])
    return total + lost, size
