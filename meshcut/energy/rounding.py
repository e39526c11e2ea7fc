"""What float64 arithmetic may cost a bound. docs/proofs/rounding.md derives the allowances."""

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy.problem import Problem, Reduction

_ROUNDINGS_PER_TERM = 64


def magnitude(problem: Problem) -> float:
    """Return the size of F's terms before any of them cancel."""
    finite_rho = problem.rho[np.isfinite(problem.rho)]
    arrays = problem.theta, problem.c, problem.weights, finite_rho
    return abs(problem.offset) + float(sum(np.abs(array).sum() for array in arrays))


def term_allowance(problem: Problem) -> float:
    """Allow for evaluating each term of F, at a point or on a mesh, and for a compensated sum."""
    return UNIT_ROUNDOFF * _ROUNDINGS_PER_TERM * magnitude(problem)


def term_allowances(problem: Problem) -> Floats:
    """Allow for the same at each variable, in its own term and its edges."""
    finite_rho = np.where(np.isinf(problem.rho), 0.0, np.abs(problem.rho))
    sizes = problem.field_sizes + np.abs(problem.c) + problem.sum_at_variables(finite_rho)
    return UNIT_ROUNDOFF * _ROUNDINGS_PER_TERM * sizes


def errors_of_sums(problem: Problem) -> Floats:
    """Return the most that rounding can add to a plain sum over each variable's edges."""
    return UNIT_ROUNDOFF * (problem.degrees + 8) * problem.field_sizes


def folding_allowance(theta: Floats, weights: Floats, rho: Floats) -> float:
    """Allow for folding in the leaves with these parameters, and the larger terms that result."""
    size = np.abs(theta).sum() + np.abs(weights).sum() + rho.sum()
    return 3 * UNIT_ROUNDOFF * _ROUNDINGS_PER_TERM * float(size)


def evidence_allowance(reduction: Reduction) -> float:
    """Allow for folding the observed variables into their neighbours' θ and into the offset."""
    whole = reduction.whole
    if reduction.problem is whole:
        return 0.0
    counts = whole.sum_at_variables(np.where(reduction.kept_edges, 0.0, 1.0))
    sizes = whole.sum_at_variables(np.where(reduction.kept_edges, 0.0, np.abs(whole.weights)))
    folding = float((counts * sizes)[reduction.variables].sum())
    return UNIT_ROUNDOFF * (folding + 2 * magnitude(reduction.problem))


def point_allowance(reduction: Reduction) -> float:
    """Allow for the error in F at one point of the model, as `evaluate.energy` computes it."""
    return term_allowance(reduction.problem) / 2 + evidence_allowance(reduction)


def allowance(reduction: Reduction) -> float:
    """Allow for the terms of the whole model, and folding in its evidence."""
    return term_allowance(reduction.whole) + evidence_allowance(reduction)
