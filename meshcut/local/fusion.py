"""The better of two points, cluster by cluster."""

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.evaluate import energy_terms, probabilities
from meshcut.energy.problem import Problem
from meshcut.model.graph import signed_forest


def fused(problem: Problem, pinned: Floats, best: Floats, found: Floats, distinct: float) -> Floats:
    """`best`, with `found` on each cluster where q differs by over `distinct` and F is lower.

    No edge joins two clusters, so their changes in F add up.
    """
    moved = np.abs(probabilities(found)[0] - probabilities(best)[0]) > distinct
    result, is_moved = best.copy(), np.append(moved, np.zeros(len(pinned), dtype=np.bool_))
    touched = np.flatnonzero(is_moved[problem.edges[:, 0]] | is_moved[problem.edges[:, 1]])
    # Few variables may have moved, so only they and their neighbours are evaluated.
    is_near = is_moved.copy()
    is_near[problem.edges[touched]] = True
    near, edges = np.flatnonzero(is_near), (np.cumsum(is_near) - 1)[problem.edges[touched]]
    part = Problem(
        problem.theta[near], problem.c[near], edges, problem.weights[touched], problem.rho[touched]
    )
    before, after = (np.append(x, pinned)[near] for x in (best, np.where(moved, found, best)))
    (first, second), is_moved = edges.T, is_moved[near]
    joins = (is_moved[first] & is_moved[second]).astype(np.float64)
    cluster = signed_forest(part.size, edges, joins).component
    owner = np.append(cluster, cluster[np.where(is_moved[first], first, second)])
    rises = np.bincount(owner, energy_terms(part, after) - energy_terms(part, before))
    taken = near[is_moved & (rises[cluster] < 0)]
    result[taken] = found[taken]
    return result
