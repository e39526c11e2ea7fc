"""The equations of the messages, linearised at a fixed point, and their solution.

They stand in for the Hessian of F, whose inverse would lose a strong edge to rounding.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab, spilu, splu

from meshcut.arrays import Flags, Floats
from meshcut.energy.beliefs import Beliefs
from meshcut.energy.evaluate import sigmoid
from meshcut.energy.problem import Problem
from meshcut.errors import ArgumentError
from meshcut.local.newton import message_slopes
from meshcut.model.graph import signed_forest

_LARGEST_GAIN = 1e9  # from a field to a logit; beyond it, rounding decides the response
_LEAST_PIVOT = 1e-3
_MOST_FACTORED_WHOLE = 10_000  # unknowns; the factors of more could fill in without limit
_KRYLOV_STEPS, _KRYLOV_TOLERANCE = 1000, 1e-11


class Linearised:
    """How a stationary point moves with the fields of the `sources`."""

    def __init__(self, problem: Problem, beliefs: Beliefs, sources: Flags) -> None:
        self._c, self.reached = problem.c, sources
        self.variances = sigmoid(beliefs.logits) * sigmoid(-beliefs.logits)
        if not sources.all():  # Other components do not respond, and must not make it singular.
            component = signed_forest(problem.size, problem.edges, problem.weights).component
            self.reached = np.isin(component, component[sources])
        slopes = message_slopes(problem, beliefs.cavities) * self.reached[problem.edges]
        self._system = _equations(problem, slopes)
        self._is_small = self._system.shape[0] <= _MOST_FACTORED_WHOLE
        self._needs_factors = self._is_small

    def logit_changes(self, push: Floats) -> Floats:
        """The derivative of the logits as θ moves along `push`, or an error if it is infinite."""
        size = np.abs(push).max()
        right = np.pad(push / size, (0, self._system.shape[0] - len(push)))
        with np.errstate(all="ignore"):
            changes = self._solve(right)[: len(push)]
        if not np.abs(self._c * changes).max() < _LARGEST_GAIN:
            raise ArgumentError(
                "the linear response is singular: the free energy is flat in some direction at "
                "this point, as at a critical point or around a cycle of rigid edges, so a "
                "susceptibility is infinite or lost in rounding; add a small field, or change the "
                "couplings a little"
            )
        return np.asarray(size * changes)

    def _solve(self, right: Floats) -> Floats:
        """Not finite if no solution is found."""
        if not self._needs_factors:
            solution = self._iterate(right, sparse.diags_array(1 / self._system.diagonal()))
            if np.isfinite(solution).all():
                return solution
            self._needs_factors = True
        try:
            if self._is_small:
                return self._factors.solve(right)
            return self._iterate(right, LinearOperator(self._system.shape, self._factors.solve))
        except RuntimeError:  # A pivot is exactly 0.
            return np.full_like(right, np.inf)

    @cached_property
    def _factors(self) -> Any:
        """LU factors. A large system's stop at ten times its size, so they are rough."""
        if self._is_small:
            return splu(self._system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=_LEAST_PIVOT)
        return spilu(self._system.tocsc(), drop_tol=1e-10, fill_factor=10)

    def _iterate(self, right: Floats, preconditioner: object) -> Floats:
        solution, _ = bicgstab(
            self._system, right, rtol=_KRYLOV_TOLERANCE, maxiter=_KRYLOV_STEPS, M=preconditioner
        )
        # The method's own residual can drift from the true one, which a large solution rounds.
        allowed = 10 * _KRYLOV_TOLERANCE * np.linalg.norm(right) + 1e-12 * np.linalg.norm(solution)
        is_solved = np.linalg.norm(self._system @ solution - right) <= allowed
        return solution if is_solved else np.full_like(right, np.inf)


def _equations(problem: Problem, slopes: Floats) -> sparse.csr_array:
    """The equations c Δℓ − Σ ρ δ = Δθ, and δ = slope × (the sender's Δℓ − the δ that comes back).

    An edge's two δ are eliminated unless it is rigid, since that would divide by nearly 0.
    """
    size, edges = problem.size, problem.edges
    echo = np.repeat(slopes.prod(axis=1), 2)
    rigid, rho = 1 - echo < _LEAST_PIVOT, np.repeat(problem.rho, 2)
    receiver, sender, slope = edges.ravel(), edges[:, ::-1].ravel(), slopes.ravel()
    gain = np.where(rigid, 0.0, rho) / np.maximum(1 - echo, _LEAST_PIVOT)
    kept = size + np.arange(np.count_nonzero(rigid))
    blocks = [
        (np.arange(size), np.arange(size), problem.c + np.bincount(receiver, gain * echo, size)),
        (receiver, sender, -gain * slope),
        (receiver[rigid], kept, -rho[rigid]),
        (kept, kept, np.ones(len(kept))),
        (kept, sender[rigid], -slope[rigid]),
        (kept, size + ((kept - size) ^ 1), slope[rigid]),
    ]
    rows, columns, values = map(np.concatenate, zip(*blocks, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=(size + len(kept),) * 2)
