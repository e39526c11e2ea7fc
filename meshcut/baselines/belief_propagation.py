"""Loopy belief propagation, and its fractional relatives."""

import numpy as np

from meshcut.arrays import LARGEST_PARAMETER, Floats, whole_number
from meshcut.baselines import local_search
from meshcut.baselines.result import Estimate
from meshcut.energy import evaluate
from meshcut.energy.objective import Marginals
from meshcut.energy.problem import Problem, Reduction
from meshcut.errors import ArgumentError
from meshcut.local.messages import Messages, QueuedMessages, logits_of
from meshcut.model.core import Model
from meshcut.model.counting import BETHE, CountingLike, checked_counting
from meshcut.runtime.budget import Budget

SCHEDULES = ("parallel", "sequential", "residual")


def loopy_bp(
    model: Model,
    *,
    schedule: str = "sequential",
    damping: float = 0.0,
    start: str | Marginals = "uniform",
    seed: int = 0,
    counting: CountingLike = BETHE,
    max_iterations: int = 1000,
    tolerance: float = 1e-9,
    time_limit: float | None = None,
) -> Estimate:
    """Run belief propagation, whose fixed points are the stationary points of F.

    The one that it reaches need not be the best; `solve` finds that.

    Parameters
    ----------
    model : Model
        With hard constraints, the marginals are those of an allowed point, converged or not.
    schedule : str
        "sequential" visits the variables in order. "parallel" updates every message from the last
        sweep's. "residual" always updates the message that would change most.
    damping : float
        The share of its old logarithm that a message keeps, from 0 and below 1.
    start : str or marginals
        "uniform" messages, for the model written in ±1 spins; "random" ones; or those of a point.
    seed : int
        For a random start.
    counting : Counting or str
        Any ρ, and any c but 0. `Counting(edge=0.5)` is fractional belief propagation.
    max_iterations : int
        An iteration is as many updates as there are messages.
    tolerance : float
        `converged` says that no undamped update would change the logarithm of a final message by
        more than this. With 0, exactly `max_iterations` iterations run.
    time_limit : float, optional
        Seconds, checked between iterations.

    Returns
    -------
    Estimate
        `log_z` is −F at the final marginals, so it never exceeds the optimum, converged or not.

    Examples
    --------
    >>> import meshcut
    >>> ring = meshcut.Model.from_ising([0.1, 0, 0], [(0, 1), (1, 2), (2, 0)], 0.5)
    >>> result = meshcut.baselines.loopy_bp(ring)
    >>> result.converged, round(result.log_z, 3)
    (True, 2.446)
    """
    budget = Budget(time_limit)
    counting = checked_counting(counting, model, budget)
    reduction = local_search.reduced(model, counting, "loopy_bp")
    if not isinstance(schedule, str) or schedule not in SCHEDULES:
        raise ArgumentError(f"schedule must be one of {', '.join(SCHEDULES)}, not {schedule!r}")
    damping = local_search.checked_damping(damping)
    max_iterations = whole_number(max_iterations, "max_iterations")
    tolerance = local_search.checked_tolerance(tolerance)
    without_entropy = reduction.variables[np.abs(reduction.problem.c) < 1 / LARGEST_PARAMETER]
    if len(without_entropy):
        raise ArgumentError(
            f"the counting number c of variable {model.labels[without_entropy[0]]!r} is 0, so "
            "messages do not determine its marginal; use meshcut.solve"
        )
    first = start if isinstance(start, str) else local_search.given_start(model, start, reduction)
    iterations = 0
    for soft in local_search.softenings(reduction, counting):
        fields = _first_fields(reduction, soft.problem, first, seed)
        messages = (QueuedMessages if schedule == "residual" else Messages)(soft.problem, fields)
        while iterations < max_iterations and not budget.stop_reason():
            iterations += 1
            met = messages.sweep(damping, budget, in_place=schedule != "parallel")
            if met < tolerance and messages.residual() <= tolerance:
                break
        logits, residual = logits_of(soft.problem, messages.fields), messages.residual()
        # Beliefs that settle and still pay a penalty show that it is too small.
        paid = local_search.forbidden_share(reduction, soft, logits)
        if residual > tolerance or paid <= tolerance:
            break
    residual = max(residual, paid)
    log_z, marginals, tables = local_search.feasible_point(reduction, logits)
    return Estimate(
        log_z, marginals, residual <= tolerance, tables, iterations, residual,
        labels=model.labels, shape=model.shape,
    )  # fmt: skip


def _first_fields(hard: Reduction, problem: Problem, start: str | Floats, seed: int) -> Floats:
    """The starting messages, as the fields of shape (m, 2) that they put on their receivers."""
    if not isinstance(start, str):
        return evaluate.edge_fields(problem, start)
    shares = local_search.named_start(start, seed, problem.edges.shape)
    fields = problem.weights[:, None] * shares
    if hard.forbidden.any():
        # A uniform message along a hard edge cancels what its penalty put into θ.
        is_hard = np.flatnonzero(hard.forbidden.any(axis=(1, 2)))
        banned = hard.forbidden[is_hard]
        other_is_zero = np.column_stack([banned[:, :, 0].any(axis=1), banned[:, 0].any(axis=1)])
        uniform = other_is_zero / banned.sum(axis=(1, 2))[:, None]
        fields[is_hard] = problem.weights[is_hard, None] * uniform + 4 * shares[is_hard] - 2
    return fields
