"""Compares two points cluster by cluster, to take the better of each."""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.energy.evaluate import energy_terms, sigmoid
from meshcut.energy.problem import Problem
from meshcut.model.graph import signed_forest


class Clusters(NamedTuple):
    """The connected sets of variables at which two points differ. No edge joins two of them."""

    variables: Ints
    rise: Floats  # for each of those: how much F rises if its cluster alone moves
    size: Ints  # and the size of its cluster


def differences(problem: Problem, old: Floats, new: Floats, distinct: float) -> Clusters:
    """Return the clusters in which q differs by over `distinct` between these logits."""
    is_moved = np.abs(sigmoid(new) - sigmoid(old)) > distinct
    if not len(moved := np.flatnonzero(is_moved)):
        return Clusters(moved, np.zeros(0), moved)
    touched = problem.edges_at(moved)
    # Few variables may have moved, so only they and their neighbours are evaluated.
    is_near = is_moved.copy()
    is_near[problem.edges[touched]] = True
    near, part = np.flatnonzero(is_near), problem.part(is_near, touched)
    (first, second), is_moved = part.edges.T, is_moved[near]
    joins = (is_moved[first] & is_moved[second]).astype(np.float64)
    cluster = signed_forest(part.size, part.edges, joins).component
    owner = np.append(cluster, cluster[np.where(is_moved[first], first, second)])
    after = energy_terms(part, np.where(is_moved, new[near], old[near]))
    rises = np.bincount(owner, after - energy_terms(part, old[near])).astype(np.float64)
    mine = cluster[is_moved]
    return Clusters(near[is_moved], rises[mine], np.bincount(cluster)[mine])


def fused(problem: Problem, best: Floats, found: Floats, distinct: float) -> Floats:
    """Return `best`, with `found` on each cluster where that lowers F."""
    clusters, result = differences(problem, best, found, distinct), best.copy()
    taken = clusters.variables[clusters.rise < 0]
    result[taken] = found[taken]
    return result
