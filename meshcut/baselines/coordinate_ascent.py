"""Naive mean field, by coordinate ascent."""

import math
from typing import Any

import numpy as np

from meshcut.arrays import Flags, Floats, whole_number
from meshcut.baselines.local_search import checked_tolerance, given_start, named_start, reduced
from meshcut.baselines.result import Estimate
from meshcut.energy import edge, evaluate
from meshcut.energy.constrained import repaired
from meshcut.energy.objective import Marginals
from meshcut.energy.problem import Problem, Reduction
from meshcut.model.core import Model
from meshcut.model.counting import Counting
from meshcut.model.implications import implications, literal_graph
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import kernel


def mean_field(
    model: Model,
    *,
    start: str | Marginals = "uniform",
    seed: int = 0,
    max_iterations: int = 1000,
    tolerance: float = 1e-9,
    time_limit: float | None = None,
) -> Estimate:
    """Find a product distribution that no change to one marginal improves.

    Each update sets q_i = σ(θ_i + Σ_j W_ij q_j). For the best product distribution of all, call
    `solve` with `counting="mean-field"`.

    Parameters
    ----------
    model : Model
        A product distribution keeps a hard constraint only if one of its two variables is certain.
        So a start that breaks one is rounded to an allowed state, at the constrained variables.
    start : str or marginals
        "uniform" marginals of one half, "random" ones, or your own.
    seed : int
        For a random start.
    max_iterations : int
        The most sweeps.
    tolerance : float
        `converged` says that no update would change a final logit by more than this. With 0,
        exactly `max_iterations` sweeps run.
    time_limit : float, optional
        Seconds, checked between sweeps.

    Returns
    -------
    Estimate
        `log_z` is a lower bound on the true log Z, converged or not, and no sweep lowers it.

    Examples
    --------
    >>> import meshcut
    >>> ring = meshcut.Model.from_ising([0.1, 0, 0], [(0, 1), (1, 2), (2, 0)], 0.5)
    >>> round(meshcut.baselines.mean_field(ring).log_z, 3)
    2.115
    """
    budget = Budget(time_limit)
    reduction = reduced(model, Counting.mean_field(), "mean_field")
    problem = reduction.problem
    most = whole_number(max_iterations, "max_iterations")
    tolerance = checked_tolerance(tolerance)
    if isinstance(start, str):
        logits = evaluate.logit(named_start(start, seed, (problem.size,)))
    else:
        logits = given_start(model, start, reduction)

    if (forbidden := reduction.forbidden).any():
        logits = _allowed_start(reduction, logits)
    logits, iterations, residual = ascend(problem, forbidden, logits, most, tolerance, budget)
    marginals, tables = evaluate.all_marginals(reduction, logits)
    return Estimate(
        -evaluate.energy(problem, logits), marginals, residual <= tolerance, tables, iterations,
        residual, labels=model.labels, shape=model.shape,
    )  # fmt: skip


def _allowed_start(reduction: Reduction, logits: Floats) -> Floats:
    """The logits, with the constrained variables rounded to an allowed state if they must be."""
    from scipy.sparse.csgraph import connected_components

    premises, conclusions = implications(reduction.problem.edges, reduction.forbidden)
    is_possible = np.column_stack([logits < np.inf, logits > -np.inf]).ravel()
    if not (is_possible[premises] & is_possible[conclusions ^ 1]).any():
        return logits
    # Once repaired, a literal above ½ implies only such. Ties go to the literal that comes later
    # along the implications, whose strong component SciPy numbers first.
    q = repaired(reduction.model, evaluate.sigmoid(reduction.all_logits(logits)))
    graph = literal_graph(2 * len(logits), premises, conclusions)
    rank = connected_components(graph, connection="strong")[1]
    leaning = q[reduction.variables] - 0.5
    is_one = np.where(leaning == 0, rank[1::2] < rank[::2], leaning > 0)
    is_tied = np.bincount(premises >> 1, minlength=len(logits)) > 0
    return np.where(is_tied, np.where(is_one, np.inf, -np.inf), logits)


def ascend(
    problem: Problem, forbidden: Flags, logits: Floats, most: int, tolerance: float, budget: Budget
) -> tuple[Floats, int, float]:
    """Sweep from allowed logits, `most` times at most. Returns logits, sweeps and the residual."""
    start, ends = problem.adjacency
    by_slot = np.zeros((0, 2, 2), dtype=np.bool_)  # [slot, own state, neighbour's state], or empty
    if forbidden.any():
        by_slot = np.stack([forbidden, forbidden.swapaxes(1, 2)], axis=1).reshape(-1, 2, 2)[ends]
    neighbours, weights = problem.edges.ravel()[ends ^ 1], problem.weights[ends >> 1]
    graph = start, neighbours, weights, problem.theta, by_slot
    logits, q = np.array(logits), evaluate.sigmoid(logits)
    iterations = 0
    while iterations < most and not budget.stop_reason():
        iterations += 1
        met = _sweep(graph, logits, q, True)
        if met < tolerance and _sweep(graph, logits, q, False) <= tolerance:
            break
    return logits, iterations, _sweep(graph, logits, q, False)


@kernel
def _sweep(graph: Any, logits: Floats, q: Floats, update: bool) -> float:
    """The largest change to a logit, made or only measured."""
    start, neighbours, weights, theta, forbidden = graph
    largest = 0.0
    for i in range(len(theta)):
        field = theta[i]
        for slot in range(start[i], start[i + 1]):
            field += weights[slot] * q[neighbours[slot]]
        for slot in range(start[i], start[i + 1] if len(forbidden) else 0):
            other = logits[neighbours[slot]]
            for state in range(2):
                if (forbidden[slot, state, 0] and other < math.inf) or (
                    forbidden[slot, state, 1] and other > -math.inf
                ):
                    field = -math.inf if state else math.inf
        if field != logits[i]:
            largest = max(largest, abs(field - logits[i]))
        if update:
            logits[i], q[i] = field, edge.probabilities(field)[0]
    return largest
