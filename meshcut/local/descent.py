"""Coordinate descent on F: slower than belief propagation, but it never goes uphill."""

import math
from functools import partial

import numpy as np

from meshcut.arrays import Flags, Floats
from meshcut.energy import edge
from meshcut.energy.problem import Parameters, Problem
from meshcut.energy.schedule import sweep_of, sweep_until_settled
from meshcut.model.graph import Adjacency
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import formula
from meshcut.runtime.simd import item

# Where c ≤ 0, a logit this far out stands for the end of [0, 1].
_END_LOGIT = 40.0
_SEARCH_STEPS = 30
_ONE = np.uint64(1)

# The problem, the logits that are moving, and the tolerance.
_State = tuple[Adjacency, Parameters, Floats, float]


def descend(
    problem: Problem, logits: Floats, tolerance: float, most_sweeps: int, budget: Budget
) -> Floats:
    """Move the variables, one at a time, towards a zero of their slope."""
    logits, graph = logits.copy(), problem.adjacency
    state, stale = (graph, problem.parameters, logits, tolerance), np.ones(problem.size, np.bool_)
    sweep = partial(_sweep, state, stale)
    sweep_until_settled(sweep, graph.start, most_sweeps, budget, ends_per_piece=20_000)
    return logits


@formula
def _downhill(state: _State, i: np.uint64, origin: float) -> float:
    """Return a logit near the first zero of the variable's slope that lies downhill of `origin`."""
    (start, ends), (theta, c, edges, weights, rho), logits, tolerance = state
    interior = c[i] > 1e-6
    # False position, between `near`, where the slope has its first sign, and `far`, where not.
    trial = near = origin
    far, near_slope, far_slope, first_slope, stride = math.nan, 0.0, 0.0, 0.0, 0.0
    for attempt in range(_SEARCH_STEPS):
        slope, own = c[i] * trial - theta[i], edge.marginal(trial)
        for end in ends[start[i] : start[i + _ONE]]:
            other = edge.marginal(logits[item(edges, end ^ 1)])
            slope -= edge.edge_fields(own, other, weights[end >> 1], rho[end >> 1])[0]
        if attempt == 0:
            first_slope, stride = slope, -slope / (c[i] if interior else 1.0)
        if abs(slope) <= max(tolerance, 0.05 * abs(first_slope)):
            return trial
        if slope * first_slope > 0:
            near, near_slope, far_slope = trial, slope, far_slope / 2
        else:
            near_slope /= 1 if math.isnan(far) else 2
            far, far_slope = trial, slope
        if math.isnan(far):
            trial = near + stride if interior else min(max(near + stride, -_END_LOGIT), _END_LOGIT)
            stride *= 2
            if trial == near:
                break
        else:
            trial = near + (far - near) * near_slope / (near_slope - far_slope)
    return near


@formula
def _rise(state: _State, i: np.uint64, reached: float) -> float:
    """Return how much this move would raise F, less what rounding could account for."""
    (start, ends), (theta, c, edges, weights, rho), logits, _ = state
    rise = -1e-15 * (abs(theta[i]) + abs(c[i]))
    for sign, logit in ((1.0, reached), (-1.0, logits[i])):
        _, q, _, entropy = own = edge.marginal(logit)
        rise -= sign * (theta[i] * q + c[i] * entropy)
        for end in ends[start[i] : start[i + _ONE]]:
            other = edge.marginal(logits[item(edges, end ^ 1)])
            rise += sign * edge.edge_energy(own, other, weights[end >> 1], rho[end >> 1])[0]
            rise -= 1e-15 * abs(weights[end >> 1])
    return rise


@formula
def _visit(state: _State, stale: Flags, i: np.uint64) -> int:
    (start, ends), (_, c, edges, _, _), logits, tolerance = state
    origin = logits[i] if c[i] > 1e-6 else min(max(logits[i], -_END_LOGIT), _END_LOGIT)
    reached = _downhill(state, i, origin)
    moved = abs(reached - origin) > tolerance
    if c[i] <= 0 and abs(reached) >= _END_LOGIT:
        reached = math.copysign(math.inf, reached)
    if reached != logits[i] and _rise(state, i, reached) <= 0:
        logits[i], stale[i] = reached, moved
        for end in ends[start[i] : start[i + _ONE]]:
            stale[item(edges, end ^ 1)] |= moved
    return 1 + start[i + _ONE] - start[i]


_sweep = sweep_of(_visit)
