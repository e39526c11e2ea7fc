"""The search for a split of each ρ between its edge's ends that no variable's c is short of."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from meshcut.arrays import Floats, Ints
from meshcut.energy.problem import Problem
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import kernel
from meshcut.solver.reduce.leaves import peeled_ends

# SciPy's flow takes 32-bit integers, and cannot be interrupted.
_UNITS, _MOST_FLOWS, _MOST_EDGES_IN_A_FLOW = 2**29, 4, 100_000


def find_split(problem: Problem, tolerance: float, budget: Budget) -> Floats | None:
    """Return each edge's share at its first end, or None if c falls over `tolerance` short."""
    rho, edges = problem.rho, problem.edges
    first, everywhere = rho / 2, np.ones(edges.shape, dtype=np.bool_)
    peeled = peeled_ends(problem.size, edges, everywhere[:, 0].copy(), everywhere)
    _fill_leaves(edges.ravel(), rho, peeled, problem.c.copy(), first)
    in_core = np.delete(np.arange(len(edges)), peeled >> 1)
    core = edges[in_core]
    touched = np.bincount(core.ravel(), minlength=problem.size) > 0
    for flows in range(_MOST_FLOWS + 1):
        excess = problem.sum_at_variables(np.column_stack([first, rho - first])) - problem.c
        short = np.maximum(excess, 0.0)
        if short.sum() <= tolerance:
            return first
        hopeless = short[~touched].sum() + max(excess[touched].sum(), 0.0) > tolerance
        if hopeless or flows == _MOST_FLOWS or len(core) > _MOST_EDGES_IN_A_FLOW:
            break
        budget.check()
        unit = min(short.sum(), max(short.max(), rho.max())) / _UNITS
        held = np.column_stack([first, rho - first])[in_core]
        moved, stuck = _flow(core, held / unit, excess / unit)
        if unit * (stuck - len(core) - problem.size) > tolerance:
            break
        first[in_core] -= unit * moved
    return None


@kernel
def _fill_leaves(variable_at: Ints, rho: Floats, ends: Ints, spare: Floats, first: Floats) -> None:
    """Let the leaf at each of these ends in turn take all of its edge that it can."""
    for end in ends:
        taken = min(max(spare[variable_at[end]], 0.0), rho[end >> 1])
        spare[variable_at[end ^ 1]] -= rho[end >> 1] - taken
        first[end >> 1] = rho[end >> 1] - taken if end & 1 else taken


def _flow(edges: Ints, held: Floats, excess: Floats) -> tuple[Floats, float]:
    """Return what each edge moves from its first end to its second, and the excess left over."""
    size = len(excess)
    variables, over = np.arange(size), excess > 0
    tails = np.r_[edges.ravel(), np.where(over, size, variables)]
    heads = np.r_[edges[:, ::-1].ravel(), np.where(over, variables, size + 1)]
    capacities = np.clip(np.r_[held.ravel(), np.abs(excess)], 0, _UNITS).astype(np.int32)
    arcs = tails.astype(np.int32), heads.astype(np.int32)
    graph = sparse.csr_array((capacities, arcs), shape=(size + 2, size + 2))
    flow = maximum_flow(graph, size, size + 1).flow
    sent = flow[[size]].sum(dtype=np.int64)
    return np.ravel(flow[edges[:, 0], edges[:, 1]]), float(excess[over].sum() - sent)
