"""A lower bound on the true log Z, from the best distribution that a bounded search finds."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats
from meshcut.baselines.coordinate_ascent import ascend
from meshcut.bounds import layers
from meshcut.energy import evaluate
from meshcut.energy.constrained import constrained_energy, repaired
from meshcut.energy.problem import Problem, Reduction
from meshcut.energy.rounding import allowance
from meshcut.local.annealing import annealed
from meshcut.local.propagation import propagate
from meshcut.model.constraints import softened
from meshcut.model.counting import BETHE, Counting
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget, Stopped
from meshcut.solver.api import solve

_PENALTY = 12.0  # nats for a forbidden pair, in the searches that need finite weights

_SWEEPS, _TOLERANCE = 300, 1e-8
_RANDOM_STARTS = 4
_COOLING, _SWEEPS_A_TEMPERATURE = np.geomspace(0.03, 0.85, 20), 10
_MOST_EDGES_SOLVED, _SOLVE_EPSILON, _SOLVE_SECONDS = 5000, 1e-2, 2.0
_LARGEST_RELAYERED = 10_000  # beyond this, finding new layers takes seconds


class LowerBound:
    """The best bound so far on the components without frustration, and on the others.

    `guess` has a marginal for every variable, and is one of the starts.
    """

    def __init__(self, potential: Potential, guess: Floats, budget: Budget) -> None:
        self._offset, self._error = potential.offset, potential.error
        self._parts = [
            _Part(potential.part(variables), is_frustrated, guess[variables], budget)
            for is_frustrated in (False, True)
            if (variables := potential.frustrated == is_frustrated).any()
        ]

    @property
    def value(self) -> float:
        total = math.fsum([self._offset, *(part.value for part in self._parts)])
        return total - self._error - 4 * UNIT_ROUNDOFF * abs(total)

    def raise_by_layers(self, most_entries: float, budget: Budget) -> None:
        for part in self._parts:
            state = part.allowed_state(budget)
            bounds = layers.lower_bounds(part.potential, part.q, state, most_entries, budget)
            for value in islice(bounds, 16 if part.potential.size <= _LARGEST_RELAYERED else 4):
                part.value = max(part.value, value)


class _Part:
    """Bethe's bound where there is no frustration, and otherwise mean field's, at the best point.

    Both hold at any point that obeys the constraints.
    """

    def __init__(
        self, potential: Potential, is_frustrated: bool, guess: Floats, budget: Budget
    ) -> None:
        self.potential, model = potential, potential.as_model()
        counting = Counting.mean_field() if is_frustrated else BETHE
        reduction = Reduction(model, counting, constrained=True)
        problem = Problem.of(softened(model, _PENALTY), counting)

        def scored(logits: Floats) -> tuple[float, Floats]:
            q = evaluate.sigmoid(logits)
            if not potential.forbidden.any():
                return -evaluate.energy(problem, logits), q
            q = q if is_frustrated else repaired(model, q)
            return -constrained_energy(reduction, q), q

        search = _mean_field_points if is_frustrated else _bethe_points
        value, self.q = scored(evaluate.logit(guess))
        with suppress(Stopped):
            budget.check()
            for point in search(potential, problem, evaluate.logit(guess), budget):
                value, self.q = max((value, self.q), scored(point), key=lambda pair: pair[0])
                budget.check()
        if potential.forbidden.any():  # the guess may have broken one
            value = max(value, potential.score(self.allowed_state(budget)))
        self.value = value - allowance(reduction)

    def allowed_state(self, budget: Budget) -> Flags:
        return annealed(self.potential, self.q > 0.5, 0, budget)


def _bethe_points(
    potential: Potential, problem: Problem, guess: Floats, budget: Budget
) -> Iterator[Floats]:
    highest = np.where(potential.forest.flipped, -np.inf, np.inf)
    for start in (guess, highest, -highest):
        yield propagate(problem, start, _TOLERANCE, _SWEEPS, budget)[0]
    if len(problem.edges) <= _MOST_EDGES_SOLVED and (seconds := budget.seconds_left) > 0:
        model, seconds = softened(potential.as_model(), _PENALTY), min(seconds, _SOLVE_SECONDS)
        solution = solve(model, _SOLVE_EPSILON, time_limit=seconds, memory_limit=budget.memory)
        searched = evaluate.logit(solution.marginals)
        yield searched
        yield propagate(problem, searched, _TOLERANCE, _SWEEPS, budget)[0]


def _mean_field_points(
    potential: Potential, problem: Problem, guess: Floats, budget: Budget
) -> Iterator[Floats]:
    hard = problem.with_parameters(potential.theta.copy(), potential.weights.copy())

    def ascended(logits: Floats) -> Floats:
        if potential.forbidden.any():
            logits = np.where(annealed(potential, logits > 0, 0, budget), np.inf, -np.inf)
        return ascend(hard, potential.forbidden, logits, _SWEEPS, _TOLERANCE, budget)[0]

    yield ascended(guess)
    yield ascended(np.zeros(problem.size))
    rng, no_pairs = np.random.default_rng(0), np.zeros_like(potential.forbidden)
    for _ in range(_RANDOM_STARTS):
        logits = rng.logistic(size=problem.size)
        for beta in _COOLING:
            budget.check()
            warmer = problem.with_parameters(beta * problem.theta, beta * problem.weights)
            noisy = logits + rng.normal(0, 1, problem.size)  # or a warm sweep forgets its start
            logits = ascend(warmer, no_pairs, noisy, _SWEEPS_A_TEMPERATURE, 0.0, budget)[0]
        yield ascended(logits)
    state = annealed(potential, guess > 0, _SWEEPS, budget)
    yield ascended(np.where(state, np.inf, -np.inf))
