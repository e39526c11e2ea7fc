"""Proves a ceiling from one rising path through the box, with no tables.

Each step of the path raises both ends of an edge, and they split the edge's rise. F is submodular,
so it is nowhere under the sum of what its variables have collected. The cost grows with the number
of steps and not with its square, so a mesh can be fine enough for a nearly critical model. The
proof holds for any path, and `path_search.py` chooses one. See docs/proofs/squeeze.md.
"""

from itertools import pairwise

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy.evaluate import energy_terms, logit
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import errors_of_sums, term_allowances
from meshcut.mesh.points import Mesh
from meshcut.runtime.budget import Budget
from meshcut.solver.dual.discounts import prove_discounts

_VARIABLES_AT_ONCE = 4096


def prove_rises(problem: Problem, path: Floats, budget: Budget) -> Floats:
    """Return r, such that F is at least F(path[0]) + Σ r_i(q_i) between the path's two ends.

    The problem is attractive, and each column of `path` ascends through mesh points. Each column
    of r has the values there, and is joined up by straight lines.
    """
    size, count, rises = problem.size, len(problem.edges), np.zeros_like(path)
    # The variables appear twice, before a step and after it. Each edge appears three times: with
    # its first end raised, with its second, and with both.
    edges = np.concatenate([problem.edges + np.multiply(up, size) for up in ([1, 0], [0, 1], 1)])
    theta, c = np.tile([problem.theta, problem.c], 2)
    corners = Problem(theta, c, edges, *np.tile([problem.weights, problem.rho], 3))
    last = energy_terms(problem, logit(path[0]))[size:]
    rounding = 4 * term_allowances(problem) + 3 * errors_of_sums(problem)
    for step, (before, after) in enumerate(pairwise(map(logit, path))):
        budget.check()
        terms = energy_terms(corners, np.append(before, after))
        own, (first, second, both) = terms[: 2 * size], terms[2 * size :].reshape(3, count)
        # Each end takes the mean of what it adds by moving first and by moving second.
        shares = ((both - last)[:, None] + (first - second)[:, None] * [1, -1]) / 2
        gains = own[size:] - own[:size] + problem.sum_at_variables(shares) - rounding
        rises[step + 1], last = rises[step] + gains, both
    no_stiff = np.zeros(count, np.bool_)
    for variables in np.array_split(np.arange(size), 1 + size // _VARIABLES_AT_ONCE):
        q = path[:, variables].T.ravel()
        mesh = Mesh(len(path) * np.arange(len(variables) + 1), q, 1 - q)
        owed = prove_discounts(problem, variables, mesh, no_stiff, anchored=True).owed
        rises[:, variables] -= owed.reshape(-1, len(path)).T
    return rises


def prove_path_limits(path: Floats, rises: Floats) -> Floats:
    """Return the path's start as logits that no minimiser passes, or infinities if it shows less.

    The path must end at the top of the box, and a rim must stay there.
    """
    is_free = path[-1] > path[0]
    holds = (rises[1:, is_free] > 0).all()
    # No discount covers the last 1e-100 above a start at 0, where a minimiser may lie.
    limits = logit(np.minimum(path[0] + 4 * UNIT_ROUNDOFF, 1)) + 1e-12
    return np.where(is_free & holds, limits, np.inf)
