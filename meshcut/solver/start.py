"""A user's starting point. It only ever serves as a guess, so any valid marginals will do."""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.evaluate import logit
from meshcut.energy.objective import Marginals, ordered_marginals
from meshcut.energy.problem import Reduction
from meshcut.errors import ArgumentError
from meshcut.solution import Solution
from meshcut.solver.trail import Trail, trail_of

_LARGEST_LOGIT = 40.0


class Start(NamedTuple):
    logits: Floats  # of the unobserved variables
    trail: Trail | None


def checked_start(start: Marginals | None, reduction: Reduction) -> Start | None:
    """The start may come from a model with other evidence."""
    if start is None:
        return None
    model = reduction.model
    q = ordered_marginals(model, start, "start")
    if len(wrong := np.flatnonzero((q < 0) | (q > 1))):
        raise ArgumentError(
            f"start of variable {model.labels[wrong[0]]!r} is {q[wrong[0]]}; it must lie in [0, 1]"
        )
    logits = np.clip(logit(q[reduction.variables]), -_LARGEST_LOGIT, _LARGEST_LOGIT)
    return Start(logits, trail_of(start) if isinstance(start, Solution) else None)
