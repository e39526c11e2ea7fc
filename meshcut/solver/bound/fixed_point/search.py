"""Finds the fixed point that is known to be best, by Newton's method on the messages.

Each function yields the best bracket so far: at once, and then after each step of its search. The
brackets end when the gap is at most the target or stops shrinking. A limit raises `Stopped`.
See docs/proofs/fixed-points.md.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.beliefs import Beliefs
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import term_allowance
from meshcut.local.messages import Messages
from meshcut.local.newton import newton_iterates
from meshcut.local.propagation import aligned
from meshcut.model.graph import signed_forest
from meshcut.runtime.budget import Budget, Status, Stopped
from meshcut.solver.bound.fixed_point.convex import prove_covering, prove_message_bound
from meshcut.solver.bound.fixed_point.one_sign import Ferromagnet, spin_fields
from meshcut.solver.bound.fixed_point.split import find_split
from meshcut.solver.bound.on_a_box import prove_crude_bound
from meshcut.solver.context import Context
from meshcut.solver.polish import point_at
from meshcut.solver.types import NO_BRACKET, Bound, Bracket

# The search gives up after this many steps that shrink neither gap nor residual by a tenth.
_PATIENCE = 30
_FIRST_SWEEPS = 30
_MOST_ONE_SIGNED_STEPS = 80  # a critical point takes under 30
_EDGES_SAMPLED = 1000
_EASY_C, _STEPS_FOR_EACH_C = 0.03, 10


class _Step(NamedTuple):
    logits: Floats
    lower: Bound
    rounding: float
    residual: float


def brackets(problem: Problem, target: float, context: Context) -> Iterator[Bracket]:
    """Yield the brackets of whichever proof applies. It raises `Stopped` if no mesh could help."""
    if context.engine != "auto":
        return
    arguments, bracket = (problem, target, context.budget), None
    with context.phase("convex"):
        steps = certify_convex(*arguments) if context.is_tree_reweighted else None
        for bracket in steps or by_convexity(*arguments) or by_one_sign(*arguments) or ():
            yield bracket
    if bracket and bracket.gap <= 4 * term_allowance(problem):
        raise Stopped(Status.PRECISION_LIMIT)
    if context.is_tree_reweighted:
        raise Stopped(Status.STALLED, "the descent on the convex free energy has stopped improving")


def certify_convex(problem: Problem, epsilon: float, budget: Budget) -> Iterator[Bracket]:
    """Bracket min F for c = 1, and ρ that the caller knows to be a mixture of forests."""
    iterates = newton_iterates(problem, _neutral_messages(problem), budget)
    return _brackets(problem, _bounded(problem, iterates), epsilon)


def by_convexity(problem: Problem, target: float, budget: Budget) -> Iterator[Bracket] | None:
    """Bracket min F if a split shows the entropy to be concave, and otherwise return None."""
    rho = (coupled := _without_idle_edges(problem)).rho
    if not (len(rho) and rho.sum() <= problem.c.sum() + target and rho.min() > 0):
        return None
    if _is_bethe_forest(coupled) or (shares := find_split(coupled, target / 4, budget)) is None:
        return None
    convex = prove_covering(coupled, shares, max(target / 4 / problem.size, 1e-30))
    return _brackets(problem, _convex_steps(convex, target, budget), target)


def by_trees(problem: Problem, target: float, budget: Budget) -> Iterator[Bracket]:
    """Approach TRW's bound, which holds for any ρ > 0. The brackets have no point."""
    from meshcut.model.forests import edge_probabilities  # deferred: SciPy is slow to load

    if not (problem.rho > 0).all():
        return iter(())
    must_stop = budget.share(budget.seconds_left / 2).stop_reason
    rho = np.minimum(problem.rho, edge_probabilities(problem.size, problem.edges, 0, must_stop))
    convex = replace(problem, c=np.maximum(problem.c, 1.0), rho=rho)
    return (Bracket(lower=bracket.lower) for bracket in certify_convex(convex, target, budget))


def by_one_sign(problem: Problem, target: float, budget: Budget) -> Iterator[Bracket] | None:
    """Bracket min F if ρ ≥ c > 0 and flips leave no W or Ising field below 0, or return None."""
    signs = _favoured_signs(problem, target / 4)
    if signs is None:
        return None
    coupled = _without_idle_edges(problem)
    rho, c = coupled.rho, coupled.c
    if not (c.min() > 1e-100 and rho.max() < math.inf and (rho[:, None] >= c[coupled.edges]).all()):
        return None
    if _is_bethe_forest(coupled):
        return None
    magnet = Ferromagnet(coupled, target / 4 / problem.size)
    steps = islice(_one_signed_steps(magnet, signs, target, budget), _MOST_ONE_SIGNED_STEPS)
    return (_with_mirror(problem, bracket, target) for bracket in _brackets(problem, steps, target))


def _with_mirror(problem: Problem, bracket: Bracket, target: float) -> Bracket:
    """Add the optimum with every state exchanged, which in weak fields is close to a rival."""
    mirror = (point_at(problem, -bracket.point.logits),) if bracket.gap <= target else ()
    return replace(bracket, rivals=mirror)


def _favoured_signs(problem: Problem, tolerance: float) -> Floats | None:
    """Return spins that every edge favours, and every field but `tolerance` in all, or None."""
    fields = spin_fields(problem)
    # A sample of the edges turns most models away before any search of the graph.
    sample = slice(None, None, 1 + len(problem.edges) // _EDGES_SAMPLED)
    at_ends = fields[problem.edges[sample]]
    leanings = np.sign(at_ends) * (np.abs(at_ends) > tolerance)
    if (leanings.prod(axis=1) * problem.weights[sample] < 0).any() or not problem.weights.any():
        return None
    forest = signed_forest(problem.size, problem.edges, problem.weights)
    signs = np.where(forest.flipped, -1.0, 1.0)
    signs *= np.where(np.bincount(forest.component, signs * fields) < 0, -1, 1)[forest.component]
    opposed = np.maximum(-signs * fields, 0.0).sum()
    return None if len(forest.conflicts) or opposed > tolerance else signs


def _without_idle_edges(problem: Problem) -> Problem:
    """Drop the edges of weight 0, which add nothing to F whatever their ρ."""
    joined = problem.weights != 0
    return problem if joined.all() else problem.with_edges(joined)


def _is_bethe_forest(problem: Problem) -> bool:
    """Say whether folding leaves solves the problem, which is cheaper than any proof here."""
    if len(problem.edges) >= problem.size or not problem.is_bethe:
        return False
    parent = signed_forest(problem.size, problem.edges, problem.weights).parent
    return np.count_nonzero(parent >= 0) == len(problem.edges)


def _neutral_messages(problem: Problem) -> Floats:
    """Return w/2 for each message, which favours neither state of a spin."""
    return np.repeat(problem.weights / problem.rho / 2, 2).reshape(-1, 2)


def _start(problem: Problem, first: Floats, target: float, budget: Budget) -> tuple[Floats, bool]:
    """Return messages for Newton's method, and whether a few sweeps from `first` settled them."""
    messages = Messages(problem, problem.rho[:, None] * first)
    settled = messages.settle(target / 8 / len(first), _FIRST_SWEEPS, budget)
    return messages.fields / problem.rho[:, None] if settled else first, settled


def _convex_steps(convex: Problem, target: float, budget: Budget) -> Iterator[_Step]:
    """Yield the steps of Newton's method on a problem whose c covers a split."""
    messages, settled = _start(convex, _neutral_messages(convex), target, budget)
    # A logit is a total over c, so a c near 0 is approached by stages.
    least_c = _EASY_C * float(convex.c.max())
    while not settled and least_c > convex.c.min():
        easier = replace(convex, c=np.maximum(convex.c, least_c))
        *_, beliefs = islice(newton_iterates(easier, messages, budget), _STEPS_FOR_EACH_C)
        messages, least_c = beliefs.messages, least_c / 3
        yield from _bounded(easier, [beliefs])
    yield from _bounded(convex, newton_iterates(convex, messages, budget))


def _bounded(convex: Problem, iterates: Iterable[Beliefs]) -> Iterator[_Step]:
    for beliefs in iterates:
        lower, rounding = prove_message_bound(convex, beliefs)
        yield _Step(beliefs.logits, lower, rounding, _residual(convex, beliefs))


def _residual(problem: Problem, beliefs: Beliefs) -> float:
    return float(problem.rho @ np.abs(beliefs.residuals).sum(axis=1))


def _one_signed_steps(
    magnet: Ferromagnet, signs: Floats, target: float, budget: Budget
) -> Iterator[_Step]:
    """Yield the steps of Newton's method from above, where it is quick at a critical point too."""
    problem, half_w = magnet.problem, magnet.half_w[:, None]
    # Tilted fields never quite give ½, which is the optimum up to the critical point of no field.
    yield _Step(np.zeros(problem.size), NO_BRACKET.lower, 0.0, math.inf)
    centred = _start(problem, 2 * _neutral_messages(problem), target, budget)[0] - half_w
    for beliefs in newton_iterates(problem, centred, budget, evaluate=magnet.beliefs_of):
        logits, residual = beliefs.logits, _residual(problem, beliefs)
        if residual > max(target, term_allowance(problem)):
            yield _Step(signs * logits, NO_BRACKET.lower, 0.0, residual)
            continue
        # The walls may stand as far out as a quarter of the target pays for.
        price = magnet.concavity @ (np.minimum(np.exp(-np.abs(logits)), 0.25) * logits**2) / 2
        widest = 0.5 / float(logits.max(initial=1))
        spread = min(math.sqrt(target / 4 / max(float(price), 1e-300)), widest)
        yield _Step(signs * logits, *magnet.prove_bound(beliefs.messages, spread, budget), residual)


def _brackets(problem: Problem, steps: Iterator[_Step], target: float) -> Iterator[Bracket]:
    """Yield the best bracket after each step, until it is close enough or stops improving."""
    best = Bracket(lower=prove_crude_bound(problem))
    gap_to_beat = residual_to_beat = math.inf
    idle_steps = 0
    for logits, lower, rounding, residual in steps:
        # Where F cannot tell two points apart, the later one has the better small marginals.
        found = Bracket(point_at(problem, aligned(problem, logits)), lower)
        best = best.merged(found, slack=rounding / 24)
        yield best
        gap = best.gap
        idle_steps += 1
        if gap < gap_to_beat:
            gap_to_beat, idle_steps = 0.9 * gap, 0
        if residual < residual_to_beat:
            residual_to_beat, idle_steps = 0.9 * residual, 0
        if gap <= max(target, 1.1 * rounding) or idle_steps == _PATIENCE:
            return
