"""The arcsine mesh, sized by a bound on the curvature of F. docs/studies.md has the proof."""

from collections.abc import Callable

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.evaluate import sigmoid
from meshcut.energy.problem import Problem
from meshcut.mesh.grading import logit_angles
from meshcut.recipes.spacing import POINT_ROUNDING, Layout, distinct_counts

# How often ε is shared out, and the steps that the cells then take towards their shares.
_SHARINGS, _STEPS_A_SHARING = 2, 8
_MARGIN = 1e-9  # covers the relative rounding of a gap, and of a sum of gaps


def arcsine_layout(problem: Problem, lo: Floats, hi: Floats, epsilon: float) -> Layout:
    """Points evenly spaced in φ = arcsin √q, whose cells' gaps add up to at most ε."""
    nearest_half = np.clip(0.0, lo, hi)
    variance = np.maximum(sigmoid(nearest_half) * sigmoid(-nearest_half), 1e-300)[problem.edges]
    convex = np.isfinite(problem.rho) & (problem.rho > 0)
    # |W|(b − a)/4, where b − a is at most 2√v steps.
    kink = np.where(convex, np.abs(problem.weights), 0.0)[:, None] * np.sqrt(variance) / 2
    z = variance * np.where(convex, problem.stiffness, 0.0)[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        curvature = np.where(convex, problem.rho, 1.0)[:, None] * (z / (0.5 + np.sqrt(0.25 + z)))

    def gaps(step: Floats) -> Floats:
        """The most that F can lie below its chord, across any cell of this step in φ.

        That is the entropy's gap, and the lesser of two bounds for each edge. The first of those
        has the curvature ρ k(v), which is NaN, and so is passed over, where the stiffness is ∞.
        """
        bow = step**2 / 2
        with np.errstate(over="ignore", invalid="ignore"):
            from_edges = np.fmin(curvature * bow[problem.edges], kink * step[problem.edges])
        return np.maximum(problem.c, 0.0) * bow + problem.sum_at_variables(from_edges)

    span = np.maximum(logit_angles(hi) - logit_angles(lo), 0.0) + POINT_ROUNDING
    counts = distinct_counts(_cells_needed(gaps, span, epsilon * (1 - 2 * _MARGIN)) + 1, lo, hi)
    # A box with one point is a few roundings wide.
    step = span / np.maximum(counts - 1, 1) + POINT_ROUNDING
    return Layout(counts, (lo, hi), "angle", float(gaps(step).sum()) * (1 + _MARGIN))


def _cells_needed(gaps: Callable[[Floats], Floats], span: Floats, epsilon: float) -> Floats:
    """Few cells in all, such that the variables' gaps add up to at most ε."""
    whole = gaps(span)
    cells = np.ones_like(span)
    if whole.sum() <= epsilon:
        return cells
    for _ in range(_SHARINGS):
        # For gaps of C/cells², shares in proportion to ∛C make the sum of the cells least.
        claim = np.cbrt(gaps(span / cells) * cells**2)
        share = np.maximum(epsilon * claim / claim.sum(), 1e-300)
        # A gap falls at least as 1/cells and at most as 1/cells², so no step passes the share.
        cells = np.maximum(whole / share, 1.0)
        for _ in range(_STEPS_A_SHARING):
            cells = np.maximum(cells * np.sqrt(gaps(span / cells) / share), 1.0)
    return np.ceil(cells)
