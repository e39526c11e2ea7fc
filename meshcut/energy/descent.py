"""Coordinate descent on F: slower than belief propagation, but it never goes uphill."""

import math

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.budget import Budget
from meshcut.energy import edge
from meshcut.energy.problem import Problem
from meshcut.energy.schedule import sweep_until_settled
from meshcut.jit import kernel

# Where c ≤ 0, a logit this far out stands for the end of [0, 1].
_END_LOGIT = 40.0
_SEARCH_STEPS = 30


def descend(
    problem: Problem, free: int, logits: Floats, tolerance: float, most_sweeps: int, budget: Budget
) -> Floats:
    """Move the first `free` variables, one at a time, towards a zero of their slope."""
    logits = logits.copy()
    start, ends = problem.adjacency
    stale = np.ones(problem.size, dtype=np.bool_)

    def sweep(first: int, last: int, step: int) -> int:
        return _descend(
            start, ends, problem.edges.ravel(), problem.theta, problem.c, problem.weights,
            problem.rho, logits, stale, tolerance, first, last, step,
        )  # fmt: skip

    sweep_until_settled(sweep, start[: free + 1], most_sweeps, budget, ends_per_piece=20_000)
    return logits


@kernel
def _descend(
    start: Ints, ends: Ints, variable_at: Ints, theta: Floats, c: Floats, weights: Floats,
    rho: Floats, logits: Floats, stale: Flags, tolerance: float, first: int, last: int, step: int,
) -> int:  # fmt: skip
    work = 0
    for i in range(first, last, step):
        if not stale[i]:
            continue
        stale[i] = False
        work += 1 + start[i + 1] - start[i]
        interior = c[i] > 1e-6
        trial = origin = logits[i] if interior else min(max(logits[i], -_END_LOGIT), _END_LOGIT)
        # False position between `near`, which has the origin's slope sign, and `far`.
        near = far = near_slope = far_slope = first_slope = 0.0
        for attempt in range(_SEARCH_STEPS):
            slope = c[i] * trial - theta[i]
            for slot in range(start[i], start[i + 1]):
                e, other = ends[slot] >> 1, logits[variable_at[ends[slot] ^ 1]]
                slope -= edge.edge_fields(trial, other, weights[e], rho[e])[0]
            if attempt == 0:
                near, near_slope, first_slope = trial, slope, slope
                if abs(slope) <= tolerance:
                    break
                trial = trial - slope / c[i] if interior else math.copysign(_END_LOGIT, -slope)
                continue
            if abs(slope) <= 0.05 * abs(first_slope) or (attempt == 1 and slope * first_slope > 0):
                near = trial
                break
            if slope * first_slope > 0:
                near, near_slope, far_slope = trial, slope, far_slope / 2
            else:
                far, far_slope, near_slope = trial, slope, near_slope / (2 if attempt > 1 else 1)
            trial = near + (far - near) * near_slope / (near_slope - far_slope)
        if c[i] <= 0 and abs(near) >= _END_LOGIT:
            near = math.copysign(math.inf, near)
        if near == logits[i]:
            continue
        rise = size = 0.0
        for sign, logit in ((1.0, near), (-1.0, logits[i])):
            q, p = edge.probabilities(logit)
            rise -= sign * (theta[i] * q + c[i] * edge.entropy(q, p))
            for slot in range(start[i], start[i + 1]):
                e = ends[slot] >> 1
                q_j, p_j = edge.probabilities(logits[variable_at[ends[slot] ^ 1]])
                rise += sign * edge.edge_energy(q, p, q_j, p_j, weights[e], rho[e])
                size += abs(weights[e])
        # A rise within rounding is let through, or the last digits of a slope could never go.
        if rise <= 1e-15 * (size + abs(theta[i]) + abs(c[i])):
            logits[i] = near
            if abs(near - origin) > tolerance:
                stale[i] = True
                for slot in range(start[i], start[i + 1]):
                    stale[variable_at[ends[slot] ^ 1]] = True
    return work
