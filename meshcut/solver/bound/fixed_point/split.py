"""The search for a split of each ρ between its edge's ends that no variable's c is short of."""

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.problem import Problem
from meshcut.runtime.budget import Budget
from meshcut.solver.dual.flows import NEGLIGIBLE, push_and_relabel

_MOST_VISITS = 10**9  # of edges, which is about ten seconds


def find_split(problem: Problem, tolerance: float, budget: Budget) -> Floats | None:
    """Return each edge's share at its first end, or None if c falls over `tolerance` short.

    The shares start even, and then flow from the variables that hold more than c to the others.
    """
    rho, graph = problem.rho, (problem.adjacency, problem.edges.ravel())
    # In these units, all that the flow overlooks adds up to less than the tolerance.
    unit = max(tolerance / (problem.size + 2 * len(rho)), 1e-20 * rho.max()) / NEGLIGIBLE
    held, scratch = np.repeat(rho / 2 / unit, 2), np.empty((2, problem.size), dtype=np.int64)
    excess = (problem.sum_at_variables(rho / 2) - problem.c) / unit
    for _ in range(_MOST_VISITS // max(len(held), 1)):
        if not push_and_relabel(*graph, held, excess, *scratch):
            break
        budget.check()
    first = unit * held[::2]
    short = problem.sum_at_variables(np.column_stack([first, rho - first])) - problem.c
    return first if np.maximum(short, 0.0).sum() <= tolerance else None
