"""Finds good points of F by local search. No bound rests on anything here."""

from itertools import islice

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.evaluate import edge_fields, energy, logit, sigmoid
from meshcut.energy.problem import Problem
from meshcut.local.descent import descend
from meshcut.local.fusion import fused
from meshcut.local.messages import Messages
from meshcut.local.newton import newton_iterates
from meshcut.local.propagation import aligned
from meshcut.runtime.budget import Budget
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Box, Part, Point

# Descent and Newton's method cost hundreds of sweeps, so they are kept for problems this small.
_FEW_EDGES = 10_000


def point_at(problem: Problem, logits: Floats, fields: Floats | None = None) -> Point:
    return Point(energy(problem, logits), logits, fields)


def better(one: Point, other: Point) -> Point:
    return other if other.energy <= one.energy else one


def settled_point(
    problem: Problem,
    fields: Floats,
    target: float,
    tuning: Tuning,
    budget: Budget,
    within: Box | Part | None = None,
) -> Point:
    """Run belief propagation from these fields, to the precision that a gap of `target` needs.

    The point is then moved `within` some ranges, or nearly so. Where c ≤ 0 there are no messages,
    and only that move is made.
    """
    if problem.is_interior.all():
        is_frustrated = isinstance(within, Part) and within.flips is None
        sweeps = tuning.frustrated_sweeps if is_frustrated else tuning.polishing_sweeps
        messages = Messages(problem, fields)
        messages.settle(tuning.precision(problem, target), sweeps, budget)
        logits, fields = aligned(problem, messages.logits()), messages.fields
    else:
        c = np.where(problem.is_interior, problem.c, 1.0)
        logits = (problem.theta + problem.sum_at_variables(fields)) / c
    if within is not None:
        # An exact clip could part the two ends of a rigid edge, which F multiplies by W.
        logits = logits.clip(within.lo - 1e-3, within.hi + 1e-3)
    return point_at(problem, logits, fields)


def descended(problem: Problem, logits: Floats, sweeps: int, budget: Budget) -> Point:
    """Return where coordinate descent leads, which is slow but never goes uphill."""
    return point_at(problem, descend(problem, logits, 1e-9, sweeps, budget))


def polished(
    part: Part, q: Floats, best: Point, target: float, tuning: Tuning, budget: Budget
) -> Point:
    """Return a local optimum near the marginals q, by belief propagation."""
    problem = part.problem
    senders = problem.edges[:, ::-1]
    fields = problem.weights[:, None] * q[senders]
    if best.fields is not None:
        # Where the best optimum so far is close, starting there saves most of the work.
        is_close = np.abs(sigmoid(best.logits) - q) < tuning.rival_distance
        fields = np.where(is_close[senders], best.fields, fields)
    return settled_point(problem, fields, target, tuning, budget, within=part)


def thoroughly_polished(
    part: Part, q: Floats, best: Point, target: float, tuning: Tuning, budget: Budget
) -> Point:
    """Try slower ways from q, for when propagation goes uphill, cycles or has no messages."""
    problem, logits = part.problem, logit(q)
    found, is_small = point_at(problem, logits), len(problem.edges) <= _FEW_EDGES
    if problem.is_interior.all():
        fields = edge_fields(problem, logits)
        found = better(found, settled_point(problem, fields, target, tuning, budget, within=part))
        if is_small and part.flips is not None and ((problem.rho > 0) & (problem.rho < 1e9)).all():
            # Where ρ < c, propagation can circle a minimum, and descent only creeps towards it.
            iterates = newton_iterates(problem, fields / problem.rho[:, None], budget)
            for beliefs in islice(iterates, 30):
                found = better(found, point_at(problem, aligned(problem, beliefs.logits)))
    if is_small or found.energy < best.energy:
        # Under frustration a mesh's labels can be far worse than q = ½, and descent soon creeps.
        first, sweeps = (np.clip(0.0, part.lo, part.hi), 4) if part.flips is None else (logits, 15)
        for start in (first, better(found, best).logits):
            found = better(found, descended(problem, start, sweeps, budget))
    return found


def restarted(problem: Problem, best: Point, starts: int, budget: Budget) -> Point:
    """Search from seeded random starts, and take over the clusters at which each is better."""
    random = np.random.default_rng(0)
    for _ in range(starts):
        budget.check()
        fields = problem.weights[:, None] * random.random(problem.edges.shape)
        found = _damped(problem, fields, 50, budget)
        mixed = point_at(problem, fused(problem, best.logits, found.logits, 0.05))
        best = better(better(best, found), mixed)
    if starts:
        best = better(best, polished_if_frustrated(problem, best.logits, budget))
        best = better(best, descended(problem, best.logits, 6, budget))
    return best


def polished_if_frustrated(problem: Problem, logits: Floats, budget: Budget) -> Point:
    """Return a local optimum near these logits, where undamped messages would often cycle."""
    propagated = _damped(problem, edge_fields(problem, logits), 100, budget)
    return better(propagated, descended(problem, logits, 2, budget))


def _damped(problem: Problem, fields: Floats, sweeps: int, budget: Budget) -> Point:
    """Run damped belief propagation from these fields, or descend where there are no messages."""
    if not problem.is_interior.all():
        return descended(problem, problem.theta + problem.sum_at_variables(fields), 2, budget)
    messages = Messages(problem, fields)
    for _ in range(sweeps):
        if budget.stop_reason() or messages.sweep(0.5, budget, in_place=True) < 1e-6:
            break
    return point_at(problem, aligned(problem, messages.logits()))


def sharpened(problem: Problem, point: Point, budget: Budget) -> Point:
    """Finish the local search, since F within ε leaves the marginals only within about √ε."""
    found, is_settled = point, False
    if problem.is_interior.all():
        fields = edge_fields(problem, point.logits) if point.fields is None else point.fields
        messages = Messages(problem, fields)
        is_settled = messages.settle(1e-11, 200, budget)
        found = point_at(problem, aligned(problem, messages.logits()))
    if not is_settled and len(problem.edges) <= _FEW_EDGES:
        found = better(found, descended(problem, better(point, found).logits, 20, budget))
    return found
