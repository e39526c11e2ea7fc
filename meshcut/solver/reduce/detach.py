"""Detaches the variables whose ranges are narrow, at a cost that does not depend on W.

Each edge at such a *settled* variable gives way to a lower bound that is a sum of terms in one
variable. A settled variable's terms then have a closed-form least value on its range, and the
*open* variables are left with a plain, smaller problem. See docs/proofs/detaching.md.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints
from meshcut.energy import evaluate
from meshcut.energy.curvature import convex_shares
from meshcut.energy.edge import add_compensated, entropy, field_from_cavity, probabilities, softplus
from meshcut.energy.problem import Parameters, Problem
from meshcut.model.graph import Adjacency
from meshcut.runtime import simd
from meshcut.runtime.jit import formula, in_place
from meshcut.runtime.threads import by_rows
from meshcut.solver.types import Bound, Box, Point

# Past this ρ, an edge's own entropy would cost more than its tangent plane does.
_LARGEST_RHO = 1e3
_UNDERFLOW = 1e-290  # taken off each constant, since an error this small is not relative
_SATURATED = 40.0  # a cavity further out than this changes no term by more than its rounding


@dataclass(frozen=True, eq=False)
class Detachment:
    """min F ≥ the sum of `constants`, less the offset, plus the least F of `rest` on its ranges."""

    problem: Problem
    box: Box
    guess: Point  # where the settled variables stay
    constants: Floats  # one for each variable, with its rounding taken off
    rest: Problem
    variables: Ints  # where the variables of `rest` are in `problem`
    edges: Ints  # and its edges

    def prove_total(self, bounds: list[Bound]) -> Bound:
        """Return a bound on all of F, given one for each part of the rest."""
        terms = np.append(self.constants, bounds)
        total = evaluate.compensated_sum(-self.problem.offset, terms)
        return Bound(total - 4 * UNIT_ROUNDOFF * (abs(total) + sum(map(abs, bounds))))


def open_variables(problem: Problem, box: Box, affordable: float) -> Flags:
    """Settle the cheapest variables, for an estimated loss of `affordable`, and flag the others."""
    costs = settling_costs(problem, box)
    is_open = costs >= affordable / (2 * max(len(costs), 1))
    left = affordable - costs[~is_open].sum()
    candidates = np.flatnonzero(is_open & (costs < left))
    candidates = candidates[np.argsort(costs[candidates], kind="stable")]
    is_open[candidates[np.cumsum(costs[candidates]) < left]] = False
    return is_open


def settling_costs(problem: Problem, box: Box) -> Floats:
    """Estimate what the bound loses if each variable is settled."""
    is_plain = _has_own_entropy(problem)
    factors = problem.sum_at_variables(np.where(is_plain, problem.rho, 0.0)) + np.abs(problem.c)
    costs = np.maximum(factors, 1e-100) * _spreads(box.lo, box.hi)[1]
    if not is_plain.all():
        losses = np.zeros(len(is_plain))
        losses[~is_plain] = _plane_losses(problem.with_edges(~is_plain), box)
        costs += problem.sum_at_variables(losses)
    return costs


def prove_detachment(problem: Problem, box: Box, guess: Point, is_open: Flags) -> Detachment:
    """Detach all but the open variables. Any finite guess is valid, and a fixed point is best."""
    assert guess.fields is not None
    # The errors are in units of roundoff. The proof's last section counts them.
    theta, constants, errors = problem.theta.copy(), *np.zeros((2, problem.size))
    is_kept, is_plain = np.logical_and(*is_open[problem.edges].T), _has_own_entropy(problem)
    logits = guess.logits.clip(box.lo, box.hi)
    if (by_planes := ~is_plain & ~is_kept).any():
        cut = problem.with_edges(by_planes)
        fields, heights = _tangent_planes(cut, box, logits)
        theta += cut.sum_at_variables(fields)
        constants += cut.sum_at_variables(heights / 2)
        # Those two sums are plain ones, whose error grows with the degree.
        sums = np.abs(cut.weights) + np.where(np.isinf(cut.rho), 0.0, np.abs(cut.rho))
        errors += cut.sum_at_variables(sums) * (64 + 4 * problem.degrees)
    is_cut, terms = is_plain & ~is_kept, problem.parameters
    shared = _Shared(problem.adjacency, terms, is_cut, is_open, box[:2], logits, guess.fields)
    by_rows(_detach, (np.arange(problem.size), theta, constants, errors), shared)
    constants -= UNIT_ROUNDOFF * errors + _UNDERFLOW
    variables, edges = np.flatnonzero(is_open), np.flatnonzero(is_kept)
    rest = replace(problem, theta=theta, offset=0.0).part(is_open, edges)
    return Detachment(problem, box, guess, constants, rest, variables, edges)


def _has_own_entropy(problem: Problem) -> Flags:
    """Flag the edges that can be detached by their own entropy. The rest need tangent planes."""
    return (problem.rho > 0) & (problem.rho <= _LARGEST_RHO)


def _spreads(lo: Floats, hi: Floats) -> tuple[Floats, Floats]:
    """Return each range's width in q, and a limit on the divergence between two of its points."""
    widths = -evaluate.sigmoid(hi) * evaluate.sigmoid(-lo) * np.expm1(lo - hi)
    return widths, widths * (hi - lo)


def _plane_losses(cut: Problem, box: Box) -> Floats:
    """Return how far each edge can fall, in the box, under its tangent plane at any point of it."""
    widths, divergences = (array[cut.edges].sum(axis=1) for array in _spreads(box.lo, box.hi))
    steepest = np.abs(cut.weights) * widths
    with np.errstate(invalid="ignore", over="ignore"):
        return np.fmin(convex_shares(cut) * divergences, steepest) * (1 + 1e-9) + 1e-9 * steepest


def _tangent_planes(cut: Problem, box: Box, logits: Floats) -> tuple[Floats, Floats]:
    """Return a plane under each edge on the box: the field on each end, and its height at 0."""
    fields = evaluate.edge_fields(cut, logits)
    values = evaluate.energy_terms(cut, logits)[cut.size :]
    heights = values + (fields * evaluate.sigmoid(logits)[cut.edges]).sum(axis=1)
    return fields, heights - _plane_losses(cut, box)


class _Shared(NamedTuple):
    graph: Adjacency
    terms: Parameters
    is_cut: Flags  # the edges that have a settled end and their own entropy
    is_open: Flags
    ranges: tuple[Floats, Floats]
    logits: Floats  # with the fields, the guess
    fields: Floats


@formula
def _cavity(shared: _Shared, end: int) -> float:
    """Return the number u of this edge end, which the guess's own cavity serves for."""
    e, rho = end >> 1, shared.terms.rho[end >> 1]
    limit = abs(shared.terms.weights[e]) / rho + _SATURATED
    cavity = shared.logits[shared.terms.edges[e, end & 1]] - shared.fields[e, end & 1] / rho
    return min(max(cavity, -limit), limit)


@formula
def _log_pair_sum(u: float, v: float, w: float) -> float:
    """Return log(1 + e^u + e^v + e^(u + v + w))."""
    largest = max(0.0, u, v, u + v + w)
    return largest + math.log(simd.total(simd.decay(largest - simd.of(0.0, u, v, u + v + w))[0]))


@formula
def own_term(logit: float, field: float, excess: float) -> float:
    """Return what is left of F at one variable whose edges take `excess` more entropy than c."""
    q, p = probabilities(logit)
    return excess * entropy(q, p) - field * q


@in_place
def _detach(
    variables: Ints, theta: Floats, constants: Floats, errors: Floats, shared: _Shared
) -> None:
    """Move each variable's share of the cut edges into its θ, its constant and its error."""
    (start, ends), (_, c, edges, weights, rho) = shared.graph, shared.terms
    for row, i in enumerate(variables):
        # The first three are compensated sums: each is a total, and what that has lost.
        field, constant, excess = (theta[row], 0.0), (constants[row], 0.0), (-c[i], 0.0)
        error = 12 * abs(theta[row]) + 20 * abs(c[i])
        for slot in range(start[i], start[i + 1]):
            end = ends[slot]
            e, is_far_open = end >> 1, shared.is_open[edges[end >> 1, (end & 1) ^ 1]]
            if not shared.is_cut[e]:
                continue
            if shared.is_open[i]:
                gain = field_from_cavity(_cavity(shared, end ^ 1), weights[e], rho[e])
                field = add_compensated(*field, gain)
                error += 32 * (rho[e] + abs(weights[e]))
                continue
            u = _cavity(shared, end)
            field, excess = add_compensated(*field, -rho[e] * u), add_compensated(*excess, rho[e])
            error += rho[e] * (20 * abs(u) + 28) + 5 * abs(weights[e])
            if is_far_open:
                constant = add_compensated(*constant, -rho[e] * softplus(u))
            elif end & 1:
                pair = _log_pair_sum(u, _cavity(shared, end ^ 1), weights[e] / rho[e])
                constant = add_compensated(*constant, -rho[e] * pair)
        errors[row] += error
        theta[row], concavity, least = field[0] + field[1], excess[0] + excess[1], 0.0
        if not shared.is_open[i]:
            low, high = shared.ranges[0][i], shared.ranges[1][i]
            if concavity < 0:  # a convex term is least at one point, and a concave one at an end
                low = high = min(max(-theta[row] / concavity, low), high)
            least = min(own_term(low, theta[row], concavity), own_term(high, theta[row], concavity))
        constants[row] = constant[0] + constant[1] + least
