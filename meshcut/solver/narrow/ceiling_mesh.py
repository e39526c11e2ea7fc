"""Guesses which edges are stiff above a candidate, and how wide its cells may be. Any would do.

A cell's discount grows as the square of its width, and must stay under what F has risen by there.
"""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.energy.curvature import edge_curvatures
from meshcut.energy.evaluate import energy, logit
from meshcut.energy.problem import Problem
from meshcut.mesh.grading import Grading, angles
from meshcut.solver.dual.dual import edges_apart, stiff_edges
from meshcut.solver.narrow.candidate import Candidate
from meshcut.solver.tuning import Tuning


class Kinds(NamedTuple):
    """How the mesh above a candidate treats each edge."""

    is_stiff: Flags
    as_bent: Problem  # its soft edges have the weights that bend F about as much as they do
    has_apart: bool = False  # whether some strong edges count as soft


def kinds_of(candidate: Candidate, tuning: Tuning) -> Kinds:
    """A strong edge is soft if its ends keep well apart, as those of a hard-core lattice do."""
    problem, bottom, top = candidate.problem, candidate.points, candidate.top
    if not (is_stiff := stiff_edges(problem, bottom, top, tuning.ceiling_curvature)).any():
        return Kinds(is_stiff, problem)
    # Beside a stiff edge, a borderline one is dearer as a soft one.
    is_stiff = stiff_edges(problem, bottom, top, tuning.stiff_curvature)
    is_apart = edges_apart(problem, candidate.logits, candidate.forcing.highest, tuning.apart)
    if not is_stiff.any() or is_apart[is_stiff].mean() < tuning.apart_share:
        return Kinds(is_stiff, problem)
    weights = np.where(is_stiff & is_apart, tuning.apart_weight * problem.rho, problem.weights)
    return Kinds(is_stiff & ~is_apart, problem.with_parameters(problem.theta, weights), True)


def grading_above(candidate: Candidate, margin: float, kinds: Kinds, tuning: Tuning) -> Grading:
    """Fit the cells to the slope at the candidate, the barrier above it and the `margin`."""
    problem, free = candidate.problem, np.flatnonzero(candidate.is_free)
    halfway = (candidate.points + candidate.top) / 2
    level = energy(problem, candidate.logits)
    barrier = energy(problem, logit(halfway)) - level
    if not kinds.is_stiff.any():
        # Soft edges cross lower on a path that is straight in logits. Over a long range, though,
        # that path's middle is at one of its ends, and says little.
        lower = energy(problem, (candidate.logits + candidate.forcing.highest) / 2) - level
        barrier = min(barrier, max(lower, barrier / 3))
    curvature = _curvatures(kinds, free, halfway[free]).mean()
    last, middle = np.sqrt(np.maximum([margin, barrier / len(free)], 0) / curvature)
    # With no margin, the candidate has to be lifted, and a fine cell at the top would not help.
    last = tuning.last_cell.of(last if margin > 0 else np.inf)
    # Under a low barrier the wells are shallow too, so the cells must grow slowly out of them.
    span = (angles(candidate.top[free]) - angles(candidate.points[free])).mean()
    growth, middle = tuning.growth.of(middle / max(span, 1e-9)), tuning.middle_cell.of(middle)
    if kinds.has_apart:
        middle = min(middle, tuning.apart_cell)
    first = first_cells(candidate, np.arange(problem.size), kinds, tuning)
    return Grading(first, last, growth, middle, tuning.flare * middle)


def first_cells(candidate: Candidate, variables: Ints, kinds: Kinds, tuning: Tuning) -> Floats:
    """Return each first cell, in logits: as wide as the push can pay the discount for."""
    curvatures = _curvatures(kinds, variables, candidate.points[variables])
    return tuning.first_cell * candidate.slopes[variables] / curvatures


def _curvatures(kinds: Kinds, variables: Ints, q: Floats) -> Floats:
    is_stiff, problem, _ = kinds
    return problem.c[variables] + edge_curvatures(problem, variables, q * (1 - q), is_stiff)
