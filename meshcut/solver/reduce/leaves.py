"""Folds leaves, and so whole trees, into their neighbours. See docs/proofs/reductions.md."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints
from meshcut.energy.edge import add_compensated, field_from_cavity, log_add, softplus
from meshcut.energy.evaluate import compensated_sum
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import folding_allowance, magnitude
from meshcut.runtime.jit import kernel
from meshcut.solver.types import NO_POINT, Bound, Bracket, Point


class _Leaves(NamedTuple):
    """Which variables are kept, and then the others in the order of folding."""

    kept: Flags
    variable: Ints
    parent: Ints
    cavity: Floats  # the leaf's logit given that its parent is 0
    shift: Floats  # what a parent at 1 adds to that


@dataclass(frozen=True, eq=False)
class Folding:
    """`problem` has the whole one's least F, to within `allowance`, and no leaf with c = ρ."""

    problem: Problem
    leaves: _Leaves | None = None
    allowance: float = 0.0

    def unfolded(self, bracket: Bracket) -> Bracket:
        """Return the bracket on the whole problem."""
        point, *rivals = map(self._unfolded_point, (bracket.point, *bracket.rivals))
        return Bracket(point, self._prove_whole(bracket.lower), tuple(rivals))

    def _prove_whole(self, bound: Bound) -> Bound:
        return Bound(bound - self.allowance)

    def _unfolded_point(self, point: Point) -> Point:
        """Return the best point of the whole problem that agrees with this one."""
        if point is NO_POINT or self.leaves is None:
            return point
        logits = np.empty(len(self.leaves.kept))
        logits[self.leaves.kept] = point.logits
        _unfold(self.leaves, logits)
        return Point(point.energy + self.allowance, logits)


def fold_leaves(whole: Problem) -> Folding:
    """Sum out every leaf whose c equals its edge's ρ, and those that then become such leaves."""
    live = whole.weights != 0
    degree = np.bincount(whole.edges[live].ravel(), minlength=whole.size)
    if not (degree == 1).any():
        return Folding(whole)
    theta, order = whole.theta.copy(), np.empty(whole.size, dtype=np.int64)
    terms = (theta, whole.c, whole.edges.ravel(), whole.weights, whole.rho)
    ends = order[: _fold(terms, degree, order)]
    leaf, parent = whole.edges.ravel()[ends], whole.edges.ravel()[ends ^ 1]
    rho, weights = whole.rho[ends >> 1], whole.weights[ends >> 1]
    kept = np.ones(whole.size, dtype=np.bool_)
    kept[leaf], live[ends >> 1] = False, False
    leaves = _Leaves(kept, leaf, parent, theta[leaf] / rho, weights / rho)
    offset = compensated_sum(whole.offset, rho * np.logaddexp(0.0, leaves.cavity))
    problem = replace(whole, theta=theta, offset=offset).part(kept, live)
    # The new θ and offset are rounded once each, and so is a bound when the allowance comes off.
    stored = 2 * UNIT_ROUNDOFF * magnitude(problem)
    allowance = folding_allowance(whole.theta[leaf], weights, rho) + stored
    return Folding(problem, leaves, allowance)


@kernel
def _fold(terms: tuple[Floats, Floats, Ints, Floats, Floats], degree: Ints, order: Ints) -> int:
    """Add to θ in place, list the leaves' edge ends in `order`, and count them."""
    theta, c, variable_at, weights, rho = terms
    # The exclusive or of a variable's remaining ends is, at a leaf, its only one.
    only_end, lost, count = np.zeros_like(degree), np.zeros_like(theta), 0
    for end in range(len(variable_at)):
        if weights[end >> 1] != 0:
            only_end[variable_at[end]] ^= end
    for first in range(len(theta)):
        i = first
        while degree[i] == 1 and c[i] == rho[only_end[i] >> 1] and c[i] > 0:
            end = only_end[i]
            parent = variable_at[end ^ 1]
            field = field_from_cavity((theta[i] + lost[i]) / c[i], weights[end >> 1], c[i])
            theta[parent], lost[parent] = add_compensated(theta[parent], lost[parent], field)
            degree[i], degree[parent] = 0, degree[parent] - 1
            only_end[parent] ^= end ^ 1
            order[count], count, i = end, count + 1, parent
    for i in range(len(theta)):
        theta[i] += lost[i]
    return count


@kernel
def _unfold(leaves: _Leaves, logits: Floats) -> None:
    """Give each leaf the mixture of its two conditional distributions, parents first."""
    for k in range(len(leaves.variable) - 1, -1, -1):
        parent, given_0 = logits[leaves.parent[k]], leaves.cavity[k]
        given_1, log_p, log_q = given_0 + leaves.shift[k], -softplus(parent), -softplus(-parent)
        ones = log_add(log_p - softplus(-given_0), log_q - softplus(-given_1))
        zeros = log_add(log_p - softplus(given_0), log_q - softplus(given_1))
        logits[leaves.variable[k]] = ones - zeros
