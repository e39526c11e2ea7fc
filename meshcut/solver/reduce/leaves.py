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
    """The folded variables, in the order of folding."""

    variable: Ints
    parent: Ints
    cavity: Floats  # the leaf's logit given that its parent is 0
    shift: Floats  # what a parent at 1 adds to that


@dataclass(frozen=True, eq=False)
class Folding:
    """`problem` has the whole one's least F, to within `allowance`, and no leaf with c = ρ."""

    problem: Problem
    kept: Flags | None = None  # the whole problem's variables that remain, unless all do
    leaves: _Leaves | None = None
    allowance: float = 0.0

    def unfolded(self, bracket: Bracket) -> Bracket:
        """Return the bracket on the whole problem."""
        if self.kept is None:
            return bracket
        rivals = tuple(map(self._unfolded_point, bracket.rivals))
        return Bracket(
            self._unfolded_point(bracket.point), self._prove_whole(bracket.lower), rivals
        )

    def _prove_whole(self, bound: Bound) -> Bound:
        return Bound(bound - self.allowance)

    def _unfolded_point(self, point: Point) -> Point:
        """Return the best point of the whole problem that agrees with this one."""
        if point is NO_POINT or self.kept is None or self.leaves is None:
            return point
        logits = np.empty(len(self.kept))
        logits[self.kept] = point.logits
        _unfold(self.leaves, logits)
        return Point(point.energy + self.allowance, logits)


def fold_leaves(whole: Problem) -> Folding:
    """Sum out every leaf whose c equals its edge's ρ, and those that then become such leaves."""
    live = whole.weights != 0
    if not (np.bincount(whole.edges[live].ravel()) == 1).any():
        return Folding(whole)
    may_fold = (whole.c[whole.edges] == whole.rho[:, None]) & (whole.rho[:, None] > 0)
    ends, theta = peeled_ends(whole.size, whole.edges, live, may_fold), whole.theta.copy()
    _fold(whole.edges.ravel(), whole.weights, whole.rho, ends, theta)
    leaf, parent = whole.edges.ravel()[ends], whole.edges.ravel()[ends ^ 1]
    rho, weights = whole.rho[ends >> 1], whole.weights[ends >> 1]
    leaves = _Leaves(leaf, parent, theta[leaf] / rho, weights / rho)
    kept = np.ones(whole.size, dtype=np.bool_)
    kept[leaf], live[ends >> 1] = False, False
    offset = compensated_sum(whole.offset, rho * np.logaddexp(0.0, leaves.cavity))
    problem = replace(whole, theta=theta, offset=offset).part(kept, live)
    # The new θ and offset are rounded once each, and so is a bound when the allowance comes off.
    stored = 2 * UNIT_ROUNDOFF * magnitude(problem)
    allowance = folding_allowance(whole.theta[leaf], weights, rho) + stored
    return Folding(problem, kept, leaves, allowance)


@kernel
def peeled_ends(size: int, edges: Ints, is_live: Flags, may_peel: Flags) -> Ints:
    """Take leaves off the live edges while any is at an end that `may_peel`. List those ends."""
    # The exclusive or of a variable's remaining ends is, at a leaf, its only one.
    degree, only_end = np.zeros(size, np.int64), np.zeros(size, np.int64)
    variable_at, order, count = edges.ravel(), np.zeros(size, np.int64), 0
    for end in range(len(variable_at)):
        degree[variable_at[end]] += is_live[end >> 1]
        only_end[variable_at[end]] ^= end * is_live[end >> 1]
    for first in range(size):
        i = first
        while degree[i] == 1 and may_peel[only_end[i] >> 1, only_end[i] & 1]:
            end, parent = only_end[i], variable_at[only_end[i] ^ 1]
            degree[i], degree[parent] = 0, degree[parent] - 1
            only_end[parent] ^= end ^ 1
            order[count], count, i = end, count + 1, parent
    return order[:count]


@kernel
def _fold(variable_at: Ints, weights: Floats, rho: Floats, ends: Ints, theta: Floats) -> None:
    """Add to each parent's θ the field that its leaf sends, for the leaves at these ends."""
    lost = np.zeros_like(theta)
    for end in ends:
        leaf, parent, e = variable_at[end], variable_at[end ^ 1], end >> 1
        field = field_from_cavity((theta[leaf] + lost[leaf]) / rho[e], weights[e], rho[e])
        theta[parent], lost[parent] = add_compensated(theta[parent], lost[parent], field)
    for i in range(len(theta)):
        theta[i] += lost[i]


@kernel
def _unfold(leaves: _Leaves, logits: Floats) -> None:
    """Give each leaf the mixture of its two conditional distributions, parents first."""
    for k in range(len(leaves.variable) - 1, -1, -1):
        parent, given_0 = logits[leaves.parent[k]], leaves.cavity[k]
        given_1, log_p, log_q = given_0 + leaves.shift[k], -softplus(parent), -softplus(-parent)
        ones = log_add(log_p - softplus(-given_0), log_q - softplus(-given_1))
        zeros = log_add(log_p - softplus(given_0), log_q - softplus(given_1))
        logits[leaves.variable[k]] = ones - zeros
