"""Proves a *ceiling*: a point of an attractive tile that no point far above it improves on.

By submodularity, no minimiser then lies far above it. The mesh starts at the candidate, which gets
no discount, so the proof closes on a coarse mesh whatever ε is. `ceiling_search.py` chooses the
candidate and the mesh, and the proof holds for any. See docs/proofs/squeeze.md.
"""

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy.evaluate import logit
from meshcut.energy.rounding import errors_of_sums, term_allowances
from meshcut.mesh.labels import Labels
from meshcut.model.graph import signed_forest
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import in_place
from meshcut.solver.dual.dual import Dual, rounding_of_a_pass
from meshcut.solver.dual.sweeps import Care


def prove_limits(dual: Dual, care: Care, budget: Budget) -> Floats:
    """Make one whole pass, and return logits that no minimiser passes. They may be infinite.

    The dual's mesh must reach the top of the box, its discounts be anchored, and its tables be
    compact. The more of each belief that `care` keeps from the edges, the closer the limits are.
    """
    assert len(dual.energy.compact) and 0 <= care.kept <= 1
    dual.pass_forward(care, budget)
    problem, labels = dual.problem, dual.energy.labels
    firsts, is_free = labels.start[:-1], labels.counts > 1
    handed = (1 - care.kept) * dual.shares * (dual.graph.start[1:] - dual.graph.split)
    kept = np.maximum(1 - handed - 8 * UNIT_ROUNDOFF, 1e-100)
    rounding = 2 * (rounding_of_a_pass(dual) + term_allowances(problem) + errors_of_sums(problem))
    # Above the first points, F less the kept beliefs can fall by the remainders there, and by no
    # more. No edge joins two components of the free variables, so each has a cost of its own.
    ends_free = is_free[problem.edges]
    joins = np.where(np.logical_and(*ends_free.T), 1.0, 0.0)
    component = signed_forest(problem.size, problem.edges, joins).component
    owner = component[np.where(ends_free[:, 0], *problem.edges.T)]
    at_edges = dual.messages.shortfalls.clip(0) + np.add(*(rounding * ~is_free)[problem.edges].T)
    costs = np.bincount(component, kept * dual.messages.beliefs[firsts] + rounding)
    costs += np.bincount(owner, at_edges, len(costs))
    # At a minimiser, no variable's kept belief is over that cost.
    return logit(last_points_under(dual, costs[component] * (1 + 1e-6) / kept)) + 1e-12


def last_points_under(dual: Dual, levels: Floats) -> Floats:
    """Return the highest q at which each belief, joined up by lines, is at most its level."""
    q = np.ones(len(levels))
    _find_crossings(dual.energy.labels, dual.messages.beliefs, levels, q)
    return np.minimum(q + 4 * UNIT_ROUNDOFF, 1)


@in_place
def _find_crossings(labels: Labels, beliefs: Floats, levels: Floats, q: Floats) -> None:
    for i in range(len(levels)):
        k = last = labels.start[i] + labels.counts[i] - 1
        while k > labels.start[i] and beliefs[k] > levels[i]:
            k -= 1
        if k < last:
            along = (levels[i] - beliefs[k]) / (beliefs[k + 1] - beliefs[k])
            q[i] = labels.q[k] + labels.cell[k] * max(along, 0.0)
