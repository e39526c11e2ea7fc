"""Notices another local optimum that is almost as good as the best, which users should know of."""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.energy.evaluate import edge_fields, energy_terms, sigmoid
from meshcut.energy.problem import Problem
from meshcut.local.messages import Messages
from meshcut.local.propagation import aligned
from meshcut.solver.context import Context


class Rival(NamedTuple):
    excess: float  # of its F over the best
    variables: int  # how many marginals differ by `Tuning.rival_distance`


def nearest_rivals(
    problem: Problem, owner: Ints, best: Floats, others: list[Floats], context: Context
) -> dict[int, Rival]:
    """Find a distinct fixed point that is close in F to the `best` logits, among some `others`.

    The problem may be several models side by side. `owner` has the number of each variable's model,
    and the result has an entry for each model that has a rival.
    """

    def measured(logits: Floats) -> tuple[Floats, Floats]:
        """Return each model's excess of F, infinite if it is no rival, and how many differ."""
        differs = np.abs(sigmoid(logits) - sigmoid(best)) > context.tuning.rival_distance
        excess = apart = np.bincount(owner, differs).astype(np.float64)
        if apart.any():
            rises = energy_terms(problem, logits) - energy_terms(problem, best)
            excess = np.bincount(np.append(owner, owner[problem.edges[:, 0]]), rises).clip(0)
        return np.where((apart > 0) & (excess <= context.tuning.rival_nats), excess, np.inf), apart

    excesses = np.array([measured(logits)[0] for logits in others])
    if not (has_one := excesses.min(axis=0, initial=np.inf) < np.inf).any():
        return {}
    # Near a critical point, what looks like a rival may be a slow approach to the best.
    start = np.where(has_one[owner], np.choose(excesses.argmin(axis=0)[owner], others), best)
    messages, stale = Messages(problem, edge_fields(problem, start)), has_one[owner]
    messages.settle(1e-5, 100, context.budget, stale=stale)
    excess, apart = measured(aligned(problem, messages.logits()))
    is_rival = has_one & (excess < np.inf) & (np.bincount(owner, stale) == 0)
    return {k: Rival(float(excess[k]), int(apart[k])) for k in np.flatnonzero(is_rival).tolist()}
