"""The stationary point of the Bethe free energy beside given marginals, to full precision."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from meshcut.arrays import Floats
from meshcut.energy import edge
from meshcut.energy.evaluate import edge_fields, sigmoid
from meshcut.energy.problem import Problem
from meshcut.errors import ArgumentError
from meshcut.jit import kernel

NEARNESS = 1e-4

_MOST_STEPS = 40
_RIGID_WEIGHT = 20.0


def nearby_fixed_point(
    problem: Problem, logits: Floats, tables: Floats | None
) -> tuple[Floats, Floats]:
    """Its logits and its cavity fields, of shape (m, 2), or an error if none is within `NEARNESS`.

    Newton's method on the equations of belief propagation finds saddles as well as minima, and
    stays well conditioned on strong edges, where the gradient of F does not.
    """
    fields = edge_fields(problem, logits)
    if tables is not None:
        # A nearly rigid edge's messages are lost in the rounding of q, but its table keeps them.
        rigid = (np.abs(problem.weights) > _RIGID_WEIGHT) & (tables > 0).all(axis=(1, 2))
        logs = np.log(tables[rigid])
        cavities = np.column_stack([logs[:, 1, 0], logs[:, 0, 1]]) - logs[:, :1, 0]
        fields[rigid] = _sent(cavities, problem.weights[rigid])
    scale = 1 + np.abs(problem.theta) + problem.sum_at_variables(np.abs(problem.weights))
    end_scale = scale[problem.edges].max(axis=1, keepdims=True)
    previous = np.inf
    for step in range(_MOST_STEPS):
        found = problem.theta + problem.sum_at_variables(fields)
        cavities = found[problem.edges] - fields
        change = _sent(cavities, problem.weights) - fields
        residual = (np.abs(change) / end_scale).max(initial=0)
        if residual <= 1e-15 or (step > 5 and residual >= previous) or step == _MOST_STEPS - 1:
            break
        fields, previous = fields + _newton_step(problem, cavities, change), residual
    distance = np.abs(sigmoid(found) - sigmoid(logits)).max(initial=0)
    if not (residual <= 1e-12 and distance <= NEARNESS):
        raise ArgumentError(
            "the loop series holds only at a stationary point of the Bethe free energy, and none "
            f"was found within {NEARNESS:g} of these marginals; pass a converged result of "
            "loopy_bp, or one of solve, on this model and with the default counting numbers"
        )
    return found, cavities


def _newton_step(problem: Problem, cavities: Floats, change: Floats) -> Floats:
    slopes = sigmoid(cavities + problem.weights[:, None]) - sigmoid(cavities)

    def jacobian_times(flat: Floats) -> Floats:
        fields = flat.reshape(-1, 2)
        moved = problem.sum_at_variables(fields)[problem.edges] - fields
        return (fields - (slopes * moved)[:, ::-1]).ravel()

    jacobian = LinearOperator((change.size, change.size), jacobian_times, dtype=np.float64)
    step, _ = gmres(jacobian, change.ravel(), rtol=1e-6, restart=40, maxiter=3)
    return step.reshape(-1, 2)


def _sent(cavities: Floats, weights: Floats) -> Floats:
    fields = np.empty_like(cavities)
    _send(cavities, weights, fields)
    return fields


@kernel
def _send(cavities: Floats, weights: Floats, fields: Floats) -> None:
    for e in range(len(weights)):
        for end in range(2):
            fields[e, end] = edge.field_from_cavity(cavities[e, 1 - end], weights[e], 1.0)
