"""Belief propagation as a polisher: quick near an optimum, but it can go uphill or cycle."""

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.evaluate import edge_fields
from meshcut.energy.problem import Problem
from meshcut.local.messages import Messages
from meshcut.model.graph import signed_forest
from meshcut.runtime.budget import Budget

_RIGID_WEIGHT = 60.0
_ROUNDING_OF_LOGITS = 1e-14  # as a share of the fields that they sum


def propagate(
    problem: Problem, logits: Floats, tolerance: float, most_sweeps: int, budget: Budget
) -> tuple[Floats, bool]:
    """Propagate from a point's own messages, for c > 0. Return logits, and if they settled."""
    messages = Messages(problem, edge_fields(problem, logits))
    settled = messages.settle(tolerance, most_sweeps, budget)
    return messages.logits(), settled


def aligned(problem: Problem, logits: Floats) -> Floats:
    """Make the logits across a rigid edge exactly equal or opposite, if only rounding differs.

    F multiplies such a difference by W.
    """
    rigid = np.flatnonzero(np.abs(problem.weights) > _RIGID_WEIGHT)
    if not len(rigid):
        return logits
    edges, weights = problem.edges[rigid], problem.weights[rigid]
    first, second = logits[edges].T
    sizes = (problem.field_sizes[edges] / np.maximum(problem.c[edges], 0.01)).sum(axis=1)
    with np.errstate(invalid="ignore"):
        close = np.abs(first - np.sign(weights) * second) < _ROUNDING_OF_LOGITS * sizes
    forest = signed_forest(problem.size, edges[close], weights[close])
    roots = forest.order[forest.parent[forest.order] < 0]
    shared = logits[roots]
    shared[forest.component[edges[close][forest.conflicts, 0]]] = 0.0  # equal to its opposite
    return np.where(forest.flipped, -1, 1) * shared[forest.component]
