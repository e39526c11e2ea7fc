"""Naive mean field, by coordinate ascent."""

import numpy as np
from numpy.typing import ArrayLike

from meshcut.arrays import Floats, Ints, whole_number
from meshcut.baselines.local_search import (
    checked_tolerance,
    given_start,
    named_start,
)
from meshcut.baselines.result import Estimate
from meshcut.budget import Budget
from meshcut.energy import edge, evaluate
from meshcut.energy.evaluate import all_marginals
from meshcut.energy.problem import Problem, Reduction
from meshcut.jit import kernel
from meshcut.model.core import Model
from meshcut.model.counting import Counting


def mean_field(
    model: Model,
    *,
    start: str | ArrayLike = "uniform",
    seed: int = 0,
    max_iterations: int = 1000,
    tolerance: float = 1e-9,
    time_limit: float | None = None,
) -> Estimate:
    """A product distribution that no change to one marginal improves.

    `log_z` is a lower bound on the true log Z, converged or not, and no sweep lowers it. For the
    best product distribution of all, call `solve` with `Counting.mean_field()`.

    - `start`: "uniform" marginals of one half; "random" ones, from `seed`; or an array of them.
    - `tolerance`: `converged` says that no update would change a final logit by more than this.
      With 0, exactly `max_iterations` sweeps run.
    - `time_limit`, in seconds, is checked between sweeps.
    """
    budget = Budget(time_limit)
    reduction = Reduction(model, Counting.mean_field())
    problem = reduction.problem
    max_iterations = whole_number(max_iterations, "max_iterations")
    tolerance = checked_tolerance(tolerance)
    if isinstance(start, str):
        logits = evaluate.logit(named_start(start, seed, (problem.size,)))
    else:
        logits = given_start(reduction, start)

    logits, iterations, residual = ascend(problem, logits, max_iterations, tolerance, budget)
    marginals, pair_marginals = all_marginals(reduction, logits)
    log_z = -evaluate.energy(problem, logits)
    return Estimate(log_z, marginals, residual <= tolerance, pair_marginals, iterations, residual)


def ascend(
    problem: Problem, logits: Floats, max_iterations: int, tolerance: float, budget: Budget
) -> tuple[Floats, int, float]:
    """From the starting logits: the final ones, the sweeps made and the final residual."""
    start, ends = problem.adjacency
    graph = start, problem.edges.ravel()[ends ^ 1], problem.weights[ends >> 1], problem.theta
    logits, q = np.array(logits), evaluate.sigmoid(logits)
    iterations = 0
    while iterations < max_iterations and not budget.stop_reason():
        iterations += 1
        met = _sweep(*graph, logits, q, True)
        if met < tolerance and _sweep(*graph, logits, q, False) <= tolerance:
            break
    return logits, iterations, _sweep(*graph, logits, q, False)


@kernel
def _sweep(
    start: Ints, neighbours: Ints, weights: Floats, theta: Floats,
    logits: Floats, q: Floats, update: bool,
) -> float:  # fmt: skip
    """The largest change to a logit, made or only measured."""
    largest = 0.0
    for i in range(len(theta)):
        field = theta[i]
        for slot in range(start[i], start[i + 1]):
            field += weights[slot] * q[neighbours[slot]]
        largest = max(largest, abs(field - logits[i]))
        if update:
            logits[i], q[i] = field, edge.probabilities(field)[0]
    return largest
