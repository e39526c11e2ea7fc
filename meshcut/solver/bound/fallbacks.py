"""The most probable state and TRW's bound, so that an open bracket is no worse than either."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import numpy as np

from meshcut.discrete.binary_cut import best_state
from meshcut.energy.problem import Problem
from meshcut.errors import LimitError
from meshcut.model.graph import signed_forest
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget, Stopped
from meshcut.runtime.threads import with_room
from meshcut.solver.bound.fixed_point.search import by_trees
from meshcut.solver.context import Context
from meshcut.solver.polish import point_at
from meshcut.solver.types import NO_BRACKET, Bracket

_BYTES_PER_ITEM, _BYTES_PER_PAIR, _LARGEST_INVERSE = 600, 32, 1200


@contextmanager
def fallbacks(problem: Problem, context: Context) -> Iterator[Callable[[], Bracket]]:
    """Yield a function that returns their bracket.

    Under a time limit, a thread begins on it once the search has had a head start.
    """
    budget, is_wanted, early = context.budget.share(math.inf), Event(), None
    due_at = max((1 - context.tuning.head_start) * budget.seconds_left, 0)

    def find_when_due() -> Bracket:
        # The budget's clock stands still while kernels compile, so one wait may not be enough.
        while budget.seconds_left > due_at and not is_wanted.is_set():
            is_wanted.wait(budget.seconds_left - due_at)
        return _find(problem, budget)

    def bracket() -> Bracket:
        is_wanted.set()
        return _find(problem, budget) if early is None else early.result()

    with ThreadPoolExecutor(1, thread_name_prefix="meshcut") as thread:
        if budget.seconds_left < 1e6 and with_room(1) > 0:
            with suppress(RuntimeError):  # no thread can start, so they wait for the search
                early = thread.submit(find_when_due)
        try:
            yield bracket
        finally:
            budget.interrupted = True  # which stops that thread alone
            is_wanted.set()


def _find(problem: Problem, budget: Budget) -> Bracket:
    """Return the best state of a balanced model, and TRW's bound, as far as the budget allows."""
    found = NO_BRACKET
    with suppress(Stopped, LimitError, MemoryError):
        budget.check()
        forest = signed_forest(problem.size, problem.edges, problem.weights)
        if not len(forest.conflicts):
            nothing = np.zeros((len(problem.edges), 2, 2), dtype=np.bool_)
            potential = Potential(problem.theta, problem.edges, problem.weights, nothing)
            state, _ = best_state(potential, forest.flipped, budget)
            found = Bracket(point_at(problem, np.where(state, np.inf, -np.inf)))
    needed = _BYTES_PER_ITEM * (problem.size + len(problem.edges))
    if needed + _BYTES_PER_PAIR * min(problem.size, _LARGEST_INVERSE) ** 2 <= budget.memory:
        with suppress(Stopped, MemoryError):
            budget.check()
            for bracket in by_trees(problem, 1e-8, budget):
                found = found.merged(bracket)
    return found
