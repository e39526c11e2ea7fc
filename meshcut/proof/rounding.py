"""What float64 arithmetic may cost a bound. docs/guarantees.md derives the allowances."""

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy.problem import Problem, Reduction

_ROUNDINGS_PER_TERM = 64
_FLOAT32_STEP = 2.0**-17  # of |ρ|: what a float32 table can add to the range of a message


def magnitude(problem: Problem) -> float:
    """The size of F's terms before any of them cancel."""
    finite_rho = problem.rho[np.isfinite(problem.rho)]
    arrays = problem.theta, problem.c, problem.weights, finite_rho
    return abs(problem.offset) + float(sum(np.abs(array).sum() for array in arrays))


def term_allowance(problem: Problem) -> float:
    """Covers evaluating every term of F, at a point and on a mesh, and compensated sums of them."""
    return UNIT_ROUNDOFF * _ROUNDINGS_PER_TERM * magnitude(problem)


def errors_of_sums(problem: Problem) -> Floats:
    """At each variable, the most that rounding can add to a plain sum over its edges."""
    return UNIT_ROUNDOFF * (np.diff(problem.adjacency.start) + 8) * problem.field_sizes


def mesh_allowance(problem: Problem, meshed: int) -> float:
    """Covers the plain sums at the first `meshed` variables: of messages, and of flipped fields."""
    terms = np.diff(problem.adjacency.start) + 8
    finite_rho = np.where(np.isfinite(problem.rho), np.abs(problem.rho), 0.0)
    steps = _FLOAT32_STEP * problem.sum_at_variables(finite_rho)
    sizes = problem.field_sizes + np.abs(problem.c) + steps
    return 2 * UNIT_ROUNDOFF * float((terms * sizes)[:meshed].sum())


def folding_allowance(theta: Floats, weights: Floats, rho: Floats) -> float:
    """Covers folding in the leaves with these parameters, and the larger terms that result."""
    size = np.abs(theta).sum() + np.abs(weights).sum() + rho.sum()
    return 3 * UNIT_ROUNDOFF * _ROUNDINGS_PER_TERM * float(size)


def allowance(reduction: Reduction) -> float:
    """What every upper bound on log Z is widened by: the terms, and folding in the evidence."""
    whole = reduction.whole
    if reduction.problem is whole:
        return term_allowance(whole)
    folded = whole.sum_at_variables(np.where(reduction.kept_edges, 0.0, 1.0))
    folded_size = whole.sum_at_variables(np.where(reduction.kept_edges, 0.0, np.abs(whole.weights)))
    folding = float((folded * folded_size)[reduction.variables].sum())
    return term_allowance(whole) + UNIT_ROUNDOFF * folding
