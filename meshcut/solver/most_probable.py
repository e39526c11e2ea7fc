"""The most probable state, by one cut."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from meshcut.arrays import Ints, frozen, starts
from meshcut.budget import Budget, Stopped
from meshcut.energy.problem import Reduction
from meshcut.errors import LimitError
from meshcut.mesh.points import Mesh
from meshcut.model.core import Model
from meshcut.model.counting import Counting
from meshcut.solver.single_cut import cut_once, require_room


@dataclass(frozen=True, eq=False)
class MapAssignment:
    """A state of greatest weight, and the log of that weight, offset included."""

    assignment: Ints
    log_score: float
    labels: Sequence[Hashable] = field(repr=False)


def map_assignment(model: Model, *, memory_limit: float | None = None) -> MapAssignment:
    """The x that maximises offset + Σ θ_i x_i + Σ W_ij x_i x_j, given the evidence.

    The model must be attractive or balanced. `memory_limit` is in bytes.
    """
    budget = Budget(memory_limit=memory_limit)
    # On the mesh {0, 1}, every free energy is minus the log weight. Mean field's is the cheapest.
    reduction = Reduction(model, Counting.mean_field())
    problem = reduction.problem
    flipped = reduction.attractive_flips("the most probable state of such a model is NP-hard")
    counts = np.full(problem.size, 2)
    require_room(problem, counts, budget, "use a smaller model")
    q = np.tile([0.0, 1.0], problem.size)
    try:
        best, _ = cut_once(problem, Mesh(starts(counts), q, 1 - q), flipped, budget)
    except Stopped:
        raise LimitError("the machine ran out of memory during the cut") from None
    state = model.observed.astype(np.int64)
    state[reduction.variables] = q[best]
    terms = [model.offset], model.theta[state == 1], model.weights[state[model.edges].all(axis=1)]
    return MapAssignment(frozen(state), math.fsum(np.concatenate(terms)), model.labels)
