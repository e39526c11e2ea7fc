"""The tree-reweighted upper bound on the true log Z. See docs/proofs/log-z-bounds.md."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from scipy.special import entr

from meshcut.arrays import UNIT_ROUNDOFF, Floats, whole_number
from meshcut.baselines import local_search
from meshcut.baselines.result import Estimate
from meshcut.energy.problem import Reduction
from meshcut.energy.rounding import allowance, term_allowance
from meshcut.errors import ArgumentError
from meshcut.model.core import Model, unobserved_edges
from meshcut.model.counting import (
    Counting,
    CountingLike,
    checked_counting,
    forest_counting,
    is_tree_reweighted,
)
from meshcut.model.forests import greedy_forest
from meshcut.model.huge_terms import within_precision, without_huge_terms
from meshcut.runtime.budget import Budget, Stopped
from meshcut.solver.bound.fixed_point.search import certify_convex

_DEFAULT_TOLERANCE = 1e-8
_ALLOWANCES_IN_TOLERANCE = 10
_COST_OF_REPAIR = 100
_FIRST_STEP, _LONGEST_STEP, _SHORTEST_STEP = 0.25, 0.5, 1e-6
# Each edge keeps this share of its first ρ, so that W/ρ stays within Newton's reach.
_KEPT_SHARE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class TreeReweightedEstimate(Estimate):
    """An `Estimate`, with the counting numbers that gave it."""

    counting: Counting = field(kw_only=True)


def trw(
    model: Model,
    *,
    counting: CountingLike | None = None,
    rho_steps: int = 0,
    max_iterations: int = 200,
    tolerance: float | None = None,
    time_limit: float | None = None,
) -> TreeReweightedEstimate:
    """Bound the true log Z from above, by tree-reweighted message passing.

    Parameters
    ----------
    model : Model
    counting : Counting or "trw", optional
        It must come from `Counting.trw(model)`, which is the default, or from an earlier result,
        since other numbers may give no bound.
    rho_steps : int
        The most conditional-gradient steps on ρ. Each lowers the bound, and costs about two runs.
    max_iterations : int
        The most Newton steps for each ρ. The result's `iterations` counts those of the last.
    tolerance : float, optional
        `converged` says that `residual` is at most this. The default is 1e-8, or ten times the
        model's rounding allowance if that is more.
    time_limit : float, optional
        Seconds, after which the best bound so far is returned.

    Returns
    -------
    Estimate
        `log_z` is an upper bound, converged or not, with rounding allowed for. `residual` is the
        most by which it can exceed the optimum for the final ρ, which are in its `counting`.

    Examples
    --------
    >>> import meshcut
    >>> ring = meshcut.Model.from_ising([0.1, 0, 0], [(0, 1), (1, 2), (2, 0)], 0.5)
    >>> round(meshcut.baselines.trw(ring).log_z, 3)
    2.601
    """
    budget = Budget(time_limit)
    within_precision(model, "trw")
    rho_steps = whole_number(rho_steps, "rho_steps")
    max_iterations = whole_number(max_iterations, "max_iterations")
    tolerance = None if tolerance is None else local_search.checked_tolerance(tolerance)
    counting = checked_counting("trw" if counting is None else counting, model, budget)
    if not is_tree_reweighted(counting, model):
        raise ArgumentError(
            "counting must come from Counting.trw of this model, or the result may be no bound; "
            "loopy_bp takes any counting numbers"
        )
    best = upper_bound(model, counting, budget, max_iterations, tolerance)

    first_rho, step = np.asarray(counting.edge), _FIRST_STEP
    for _ in range(rho_steps):
        if budget.stop_reason():
            break
        rho, information = np.asarray(best.counting.edge), _mutual_information(best)
        # The bound is convex in ρ with gradient −I, so the heaviest forest is the best vertex.
        target = _mixture(_heaviest_forest(model, information), first_rho, _KEPT_SHARE)
        slope = float(np.sum(information * (target - rho)))
        while step >= _SHORTEST_STEP and step * slope > best.residual and not budget.stop_reason():
            counting = forest_counting(model, _mixture(rho, target, step))
            trial = upper_bound(model, counting, budget, max_iterations, tolerance)
            if trial.log_z < best.log_z - step * slope / 4:
                best, step = trial, min(2 * step, _LONGEST_STEP)
                break
            step /= 2
        else:
            break
    return best


def upper_bound(
    model: Model, counting: Counting, budget: Budget,
    max_iterations: int, tolerance: float | None = None,
) -> TreeReweightedEstimate:  # fmt: skip
    """The bound for one ρ, or the best so far when the budget ends."""
    hard = Reduction(without_huge_terms(model), counting, constrained=True)
    log_z, iterations = math.inf, 0
    for soft in local_search.softenings(hard, counting):
        # A huge offset would hide the gap, and end the search before the marginals settle.
        problem, rounding = replace(soft.problem, offset=0.0), allowance(soft)
        enough, target = _default_tolerance(rounding), _default_tolerance(term_allowance(problem))
        if tolerance is not None:
            enough = target = tolerance
        # Repairing the marginals costs many times their error.
        target = (target - rounding) / (1 if soft is hard else _COST_OF_REPAIR)
        brackets = certify_convex(problem, target, budget)
        best = next(brackets)
        with suppress(Stopped):
            for bracket in islice(brackets, max_iterations - iterations):
                best, iterations = bracket, iterations + 1
        log_z = min(log_z, soft.problem.offset - best.lower + rounding)
        reached, marginals, tables = local_search.feasible_point(hard, best.point.logits)
        gap = log_z - reached
        is_over = iterations == max_iterations or budget.stop_reason()
        paid = local_search.forbidden_share(hard, soft, best.point.logits)
        if is_over or min(gap, paid) <= enough:
            break
    return TreeReweightedEstimate(
        log_z, marginals, gap <= enough, tables, iterations, gap,
        counting=counting, labels=model.labels, shape=model.shape,
    )  # fmt: skip


def _default_tolerance(rounding: float) -> float:
    return max(_DEFAULT_TOLERANCE, _ALLOWANCES_IN_TOLERANCE * rounding)


def _mutual_information(estimate: Estimate) -> Floats:
    """Of each edge's table, in nats."""
    tables = np.asarray(estimate.pair_marginals)
    margins = entr(tables.sum(axis=1)) + entr(tables.sum(axis=2))
    return np.maximum(margins.sum(axis=1) - entr(tables).sum(axis=(1, 2)), 0)


def _heaviest_forest(model: Model, weights: Floats) -> Floats:
    """1 on the heaviest forest of the unobserved variables, and on edges with an observed end."""
    is_free = unobserved_edges(model)
    order = np.argsort(-weights[is_free], kind="stable")
    forest = np.ones(len(weights))
    forest[is_free] = greedy_forest(len(model.theta), model.edges[is_free], order)
    return forest


def _mixture(old: Floats, new: Floats, share: float) -> Floats:
    """Mix two vectors of ρ, and round down, so that the mixture is still one of forests."""
    mixed = ((1 - share) * old + share * new) * (1 - 8 * UNIT_ROUNDOFF)
    return np.where(old == new, old, mixed)
