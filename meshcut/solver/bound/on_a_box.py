"""Brackets that need no search: from a box alone, or from nothing at all.

See docs/proofs/detaching.md.
"""

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy.problem import Problem
from meshcut.model.graph import signed_forest
from meshcut.solver.polish import better, point_at
from meshcut.solver.reduce.detach import prove_detachment, settling_costs
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Bound, Box, Bracket, Point


def prove_crude_bound(problem: Problem) -> Bound:
    """Bound F by g ≥ −max(W, 0) (q_i + q_j)/2, under which it separates into single variables."""
    pulls = np.maximum(problem.weights, 0.0) / 2
    c = np.maximum(problem.c, 1e-100)
    best = c * np.logaddexp(0.0, (problem.theta + problem.sum_at_variables(pulls)) / c)
    size = abs(problem.offset) + np.abs(problem.theta).sum() + 2 * pulls.sum() + best.sum()
    terms = problem.degrees.max(initial=0) + 64
    return Bound(float(-problem.offset - best.sum() - UNIT_ROUNDOFF * terms * size))


def crude_bracket(problem: Problem) -> Bracket:
    """Return the crude bound, with the point at which every marginal is ½."""
    return Bracket(point_at(problem, np.zeros(problem.size)), prove_crude_bound(problem))


def bracket_on_box(problem: Problem, box: Box, tuning: Tuning, with_rivals: bool) -> Bracket:
    """Detach every variable that is roughly settled, and take the crude bound for the others.

    The point is the better of the box's two extreme corners. For the first box of a balanced model
    those are belief propagation's top and bottom fixed points, which may be each other's rivals.
    """
    is_open = settling_costs(problem, box) > tuning.rough_cost
    lo, hi = (np.where(np.isfinite(ends), ends, 0.0) for ends in (box.lo, box.hi))
    guess = Point(np.inf, (lo + hi) / 2, box.middle_fields)
    detachment = prove_detachment(problem, box, guess, is_open)
    bound = detachment.prove_total([prove_crude_bound(detachment.rest)] if is_open.any() else [])
    if (hi - lo).max(initial=0) < tuning.rival_distance:
        return Bracket(point_at(problem, guess.logits, guess.fields), bound)
    corners = tuple(point_at(problem, at, guess.fields) for at in extreme_corners(problem, lo, hi))
    best = better(*corners)
    # The middle fields suit the corner only where the box is narrow.
    best = best._replace(fields=None) if is_open.any() else best
    return Bracket(best, bound, corners if with_rivals and problem.is_interior.all() else ())


def extreme_corners(problem: Problem, lo: Floats, hi: Floats) -> tuple[Floats, Floats]:
    """Return the lowest and the highest corner, as flips that make the edges attract see them."""
    if problem.weights.min(initial=0) >= 0:
        return lo, hi
    flips = signed_forest(problem.size, problem.edges, problem.weights).flipped
    return np.where(flips, hi, lo), np.where(flips, lo, hi)
