"""A bound that is tight for ferromagnets whose fields have one sign.

It holds for every problem with finite ρ ≥ c > 0 at both ends of each edge. Messages here are
*centred*: w/2 is taken off, so that they are 0 where the model is symmetric. See
docs/proofs/fixed-points.md.
"""

import math
from functools import partial

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats
from meshcut.energy.beliefs import Beliefs, beliefs_of
from meshcut.energy.problem import Parameters, Problem
from meshcut.energy.rounding import errors_of_sums
from meshcut.energy.schedule import sweep_of, sweep_until_settled
from meshcut.model.graph import Adjacency, signed_forest
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import formula, kernel
from meshcut.runtime.simd import item
from meshcut.solver.bound.fixed_point.convex import prove_message_bound
from meshcut.solver.types import Bound

_MOST_SWEEPS = 12
_ROUNDINGS_PER_MESSAGE = 32
_UNDERFLOW = 1e-300


def spin_fields(problem: Problem) -> Floats:
    """Return H = θ + ΣW/2, which is twice the field of the model in ±1 spins."""
    return problem.theta + problem.sum_at_variables(problem.weights / 2)


class Ferromagnet:
    """The problem with |W| for W, and |H| + `tilt` for H. Its min F is no higher."""

    def __init__(self, problem: Problem, tilt: float) -> None:
        weights = np.abs(problem.weights)
        fields = np.abs(spin_fields(problem)) + max(tilt, _UNDERFLOW)
        theta = fields - problem.sum_at_variables(weights / 2)
        # Both problems have the same mean score over all states.
        means = np.r_[(problem.theta - theta) / 2, (problem.weights - weights) / 4]
        self.problem = problem.with_parameters(theta, weights)
        self._shift = math.fsum(means)
        # Both the step from θ to H and the step back round a sum at each variable.
        size = float(fields.sum()) + abs(problem.offset)
        self._rounding = 2 * float(errors_of_sums(problem).sum()) + 8 * UNIT_ROUNDOFF * size
        self.half_w = weights / problem.rho / 2
        self._walled = ~_has_evident_split(problem)
        excess = np.maximum(problem.sum_at_variables(problem.rho) - problem.c, 0.0)
        self.concavity = self._walled * (excess + 1e-9 * problem.c)
        self._terms = problem.parameters._replace(theta=fields, weights=self.half_w)

    def beliefs_of(self, centred: Floats) -> Beliefs:
        """Return the beliefs of centred messages, with residuals precise however small they are."""
        logits = self._logits(centred)
        cavities = (logits[self.problem.edges] - centred)[:, ::-1].copy()
        residuals = -centred
        _add_sent(cavities, self.half_w, residuals)
        return Beliefs(centred, logits, cavities - self.half_w[:, None], residuals)

    def prove_bound(self, centred: Floats, spread: float, budget: Budget) -> tuple[Bound, float]:
        """Return a bound on the original min F, from any messages, and its rounding allowance.

        It is tight if they are well within a share `spread` of the positive fixed point.
        """
        beliefs = beliefs_of(self.problem, centred + self.half_w[:, None])
        lower, rounding = prove_message_bound(self.problem, beliefs)
        lo = np.minimum(self._wall(centred * (1 - spread), -1.0, budget), beliefs.logits)
        hi = np.maximum(self._wall(centred * (1 + spread), 1.0, budget), beliefs.logits)
        reach = np.maximum(hi - beliefs.logits, beliefs.logits - lo)
        divergences = np.minimum(np.exp(-np.maximum(lo, 0.0)), 0.25) * reach**2 / 2
        owed = float(self.concavity @ divergences) * (1 + 1e-6)
        return Bound(lower - owed - self._shift - self._rounding), rounding + self._rounding

    def _wall(self, guess: Floats, side: float, budget: Budget) -> Floats:
        """Return logits below (−1) or above (+1) the fixed point's, from guessed messages."""
        graph, wall = self.problem.adjacency, np.fmax(guess, 0.0).ravel()
        sweep = partial(_sweep, (graph, self._terms, wall, side), self._walled.copy())
        if not sweep_until_settled(sweep, graph.start, _MOST_SWEEPS, budget):
            wall = np.repeat(self.half_w, 2) * (side > 0)
        slack = 2 * UNIT_ROUNDOFF * (np.diff(graph.start) + 4)
        return self._logits(wall.reshape(-1, 2)) * (1 + side * slack)

    def _logits(self, centred: Floats) -> Floats:
        problem = self.problem
        received = problem.sum_at_variables(problem.rho[:, None] * centred)
        return (self._terms.theta + received) / problem.c


def _has_evident_split(problem: Problem) -> Flags:
    """Flag the components with at most one cycle and ρ ≤ c, where each variable takes one edge.

    They are convex, so they need no walls. A rigid cycle is too flat to have close ones.
    """
    component = signed_forest(problem.size, problem.edges, np.ones(len(problem.edges))).component
    fits = (problem.rho[:, None] <= problem.c[problem.edges]).all(axis=1)
    sizes, owner = np.bincount(component), component[problem.edges[:, 0]]
    return (np.bincount(owner, np.where(fits, 1.0, np.inf), len(sizes)) <= sizes)[component]


@formula
def _sent(cavity: float, half_w: float) -> float:
    """Return 2 artanh(tanh(w/4) tanh(u/2)), to full relative precision."""
    small, large = min(abs(cavity), half_w), max(abs(cavity), half_w)
    ratio = math.exp(small - large)
    if small > 40:
        return math.copysign(small - math.log1p(ratio), cavity)
    return math.copysign(math.log1p(-math.expm1(small) * math.expm1(-large) / (1 + ratio)), cavity)


@kernel
def _add_sent(cavities: Floats, half_w: Floats, totals: Floats) -> None:
    for e in range(len(half_w)):
        for end in range(2):
            totals[e, end] += _sent(cavities[e, end], half_w[e])


@formula
def _move_outward(
    state: tuple[Adjacency, Parameters, Floats, float], stale: Flags, i: np.uint64
) -> int:
    """Move each of the variable's messages that an update, rounded outward, takes further out."""
    (start, ends), (fields, c, edges, half_w, rho), wall, side = state
    own, total = ends[start[i] : start[i + np.uint64(1)]], fields[i]
    for end in own:
        total += rho[end >> 1] * wall[end]
    logit = total / c[i] * (1 + side * UNIT_ROUNDOFF * (len(own) + 8))
    for end in own:
        sent = _sent(max(logit - wall[end], 0.0), half_w[end >> 1])
        slack = _ROUNDINGS_PER_MESSAGE * UNIT_ROUNDOFF * sent + _UNDERFLOW
        if side * (max(sent + side * slack, 0.0) - wall[end ^ 1]) > 0:
            # Twice the slack, so that rounding alone does not move it again.
            wall[end ^ 1] = max(sent + 2 * side * slack, 0.0)
            stale[item(edges, end ^ 1)] = True
    return 1 + len(own)


_sweep = sweep_of(_move_outward)
