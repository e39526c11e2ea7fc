"""Linear systems with one unknown a variable, and two entries an edge."""

from contextlib import suppress

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import bicgstab

from meshcut.arrays import Floats
from meshcut.energy.problem import Problem
from meshcut.runtime.budget import Budget

# Work of a band factorisation, as size × bandwidth². It cannot be interrupted.
_CHEAP_FACTORING, _DEAREST_FACTORING = 2e7, 1e9
_KRYLOV_TOLERANCE = 0.01
_KRYLOV_STEPS_BEFORE_FACTORING, _MOST_KRYLOV_STEPS = 100, 1000
_LARGEST_SOLUTION = 1e26


class GraphSystem:
    """Unsymmetric linear systems on the graph, solved in predictable time and memory."""

    def __init__(self, problem: Problem, budget: Budget, spare_memory: float) -> None:
        self._problem, self._budget = problem, budget
        budget.check()
        pattern = self._off_diagonal(np.ones(problem.edges.shape))
        self._order = reverse_cuthill_mckee(pattern, symmetric_mode=True)
        self._rank = np.argsort(self._order)
        self._ranked_edges = self._rank[problem.edges]
        self._width = int(np.abs(np.diff(self._ranked_edges)).max(initial=0))
        work = problem.size * self._width**2
        band_bytes = 64 * problem.size * (self._width + 1)  # ours, and LAPACK's two wider copies
        self._may_factor = work <= _DEAREST_FACTORING and band_bytes <= spare_memory
        self._factoring = self._may_factor and work <= _CHEAP_FACTORING

    def solve(self, diagonal: Floats, at_ends: Floats, right: Floats) -> Floats:
        """`at_ends` has the entry in each end's row. The answer may be rough; it is finite."""
        self._budget.check()
        if not self._factoring:
            solution, solved = self._iterate(diagonal, at_ends, right)
            self._factoring = self._may_factor and not solved
        if self._factoring:
            solution = self._factor(diagonal, at_ends, right)
        return np.where(np.abs(solution) < _LARGEST_SOLUTION, solution, 0.0)

    def _off_diagonal(self, at_ends: Floats) -> sparse.csr_array:
        (start, ends), size = self._problem.adjacency, self._problem.size
        columns = self._problem.edges.ravel()[ends ^ 1]
        return sparse.csr_array((at_ends.ravel()[ends], columns, start), shape=(size, size))

    def _iterate(self, diagonal: Floats, at_ends: Floats, right: Floats) -> tuple[Floats, bool]:
        with np.errstate(all="ignore"):
            solution, failure = bicgstab(
                self._off_diagonal(at_ends) + sparse.diags_array(diagonal),
                right,
                rtol=1e-10,
                atol=_KRYLOV_TOLERANCE,
                maxiter=_KRYLOV_STEPS_BEFORE_FACTORING if self._may_factor else _MOST_KRYLOV_STEPS,
                M=sparse.diags_array(1 / diagonal),
                callback=lambda _: self._budget.check(),
            )
        return solution, not failure

    def _factor(self, diagonal: Floats, at_ends: Floats, right: Floats) -> Floats:
        width, rows, columns = self._width, self._ranked_edges, self._ranked_edges[:, ::-1]
        band = np.zeros((2 * width + 1, len(diagonal)))
        band[width] = diagonal[self._order]
        band[width + rows - columns, columns] = at_ends
        with suppress(linalg.LinAlgError):
            ranked = right[self._order]
            return linalg.solve_banded((width, width), band, ranked, check_finite=False)[self._rank]
        return np.zeros_like(right)  # the step then fits badly, and the damping rises
