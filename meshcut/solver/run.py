"""Runs the pipeline to its end or to a limit, and keeps the best bracket whatever happens."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from meshcut.energy.problem import Problem
from meshcut.energy.rounding import term_allowance
from meshcut.runtime.budget import Status, Stopped
from meshcut.solver.bound.fallbacks import fallbacks
from meshcut.solver.bound.on_a_box import crude_bracket
from meshcut.solver.context import Context
from meshcut.solver.pipeline import minimise
from meshcut.solver.polish import sharpened
from meshcut.solver.rivals import Rival, nearest_rivals
from meshcut.solver.types import NO_BRACKET, NO_POINT, Bracket


class Ending(NamedTuple):
    """How a search ended. `status` is what to report if the bracket is too wide."""

    bracket: Bracket
    status: Status = Status.PRECISION_LIMIT
    cause: str = ""  # of a stall
    rival: Rival | None = None


def search(
    problem: Problem, target: float, context: Context, report: Callable[[Bracket], object]
) -> Ending:
    """Narrow the bracket on min F to `target`, and call `report` with it after each step."""
    best, stop, rival = NO_BRACKET, Stopped(Status.PRECISION_LIMIT), None
    budget, rounding = context.budget, term_allowance(problem)
    # Where F cannot tell two points apart, the later one has the better marginals.
    slack = rounding / 64
    with fallbacks(problem, context) as fallback:
        try:
            try:
                for found in minimise(problem, target, context):
                    report(best := best.merged(found, slack))
                    if best.gap <= target:
                        break
            except Stopped as error:
                stop = error
            if not budget.stop_reason() and best.point is not NO_POINT:
                with context.phase("polish"):
                    if not context.is_tree_reweighted:
                        best = best.merged(Bracket(sharpened(problem, best.point, budget)), slack)
                    level = best.point.energy + context.tuning.rival_nats
                    near = [point.logits for point in best.rivals if point.energy <= level]
                    owner = np.zeros(problem.size, dtype=np.int64)
                    rival = nearest_rivals(problem, owner, best.point.logits, near, context).get(0)
        except KeyboardInterrupt:
            budget.interrupted = True  # which also stops the threads
        except MemoryError:
            stop = Stopped(Status.MEMORY_LIMIT)
        if best.gap > max(target, 10 * rounding):
            best = best.merged(crude_bracket(problem))
            if not budget.interrupted:
                best = best.merged(fallback())
    return Ending(best, stop.status, stop.cause, rival)
