"""How sharply an edge can bend the free energy. See docs/proofs/mesh.md."""

import math

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.energy.problem import Problem
from meshcut.runtime.jit import formula


@formula
def factor_from_stiffness(variance: float, stiffness: float) -> float:
    """Return k(v): the largest r²/(1 − r²) of the edge table, whatever the neighbour's marginal."""
    if math.isinf(stiffness):
        return math.inf
    z = variance * stiffness
    return z / (0.5 + math.sqrt(0.25 + z))


def edge_curvatures(
    problem: Problem, variables: Ints, variances: Floats, is_stiff: Flags
) -> Floats:
    """Return Σ ρ k(v) at each of these variables. A stiff edge counts ρ, at its first end alone."""
    ends, degrees = problem.ends_at(variables), problem.degrees[variables]
    z = np.repeat(variances, degrees) * np.minimum(problem.stiffness[ends >> 1], 1e100)
    factors = np.where(is_stiff[ends >> 1], 1 - (ends & 1), z / (0.5 + np.sqrt(0.25 + z)))
    rows = np.repeat(np.arange(len(variables)), degrees)
    bends = factors * np.minimum(problem.rho[ends >> 1], 1e100)
    return np.bincount(rows, bends, len(variables)).astype(np.float64)


def convex_shares(problem: Problem) -> Floats:
    """Return for each edge an s that makes g − s S(q_i) − s S(q_j) convex. It may be infinite."""
    half = np.abs(problem.weights) / 2
    with np.errstate(over="ignore", invalid="ignore"):
        shares = -problem.rho * np.expm1(-half / problem.rho) / 2
    return np.where(np.isinf(problem.rho), half / 2, shares) * (1 + 1e-9)
