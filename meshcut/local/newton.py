"""Damped Newton steps towards a fixed point of the messages, for c > 0 and finite ρ > 0.

Messages stay well conditioned where marginals do not: at large W/ρ, two neighbours' marginals
agree to more digits than float64 has.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from meshcut.arrays import Floats
from meshcut.energy.beliefs import Beliefs, beliefs_of
from meshcut.energy.evaluate import sigmoid
from meshcut.energy.problem import Problem
from meshcut.runtime.budget import Budget, Stopped
from meshcut.solution import Status

_BYTES_PER_EDGE, _BYTES_PER_VARIABLE = 400, 200
_LEAST_DAMPING, _MOST_DAMPING = 1e-13, 1e3
POLISHING_DAMPING = 1e-6
_SHORTEST_STEP = 1e-3
# How far a step's residual may stray from the linear model's, as a share of the promised change.
_CLOSE_FIT, _LOOSE_FIT = 0.2, 0.9


def newton_iterates(
    problem: Problem,
    messages: Floats,
    budget: Budget,
    damping: float = 1.0,
    evaluate: Callable[[Floats], Beliefs] | None = None,
) -> Iterator[Beliefs]:
    """Yield the beliefs of these messages, and then those after each step, until `Stopped`.

    Each step δ solves (λ − J)δ = r, for the residuals r and their Jacobian J. A large `damping` λ
    gives a damped sweep of belief propagation, and λ = 0 gives Newton's step. λ falls while the
    linear model predicts well. `evaluate` stands in for `beliefs_of`, where the messages have
    another origin.
    """
    evaluate = evaluate or partial(beliefs_of, problem)
    yield (beliefs := evaluate(messages))
    if not len(messages):
        return
    from meshcut.local.graph_system import GraphSystem  # deferred: SciPy is slow to load

    needed = _BYTES_PER_EDGE * len(problem.edges) + _BYTES_PER_VARIABLE * problem.size
    if needed > budget.memory:
        raise Stopped(Status.MEMORY_LIMIT)
    system = GraphSystem(problem, budget, budget.memory - needed)
    while True:
        if size := _norm(problem, beliefs.residuals):
            residuals, length = beliefs.residuals / size, 1.0
            direction = _direction(problem, system.solve, beliefs.cavities, residuals, damping)
            while length >= _SHORTEST_STEP:
                budget.check()
                trial = evaluate(beliefs.messages + length * size * direction)
                predicted = (1 - length) * residuals + length * damping * direction
                misfit = _norm(problem, trial.residuals / size - predicted) / length
                if misfit < _LOOSE_FIT:
                    beliefs = trial
                    break
                length /= 2
            damping *= 0.5 / length if length < 1 else 0.1 if misfit < _CLOSE_FIT else 0.4
            damping = min(max(damping, _LEAST_DAMPING), _MOST_DAMPING)
        budget.check()
        yield beliefs


def message_slopes(problem: Problem, cavities: Floats) -> Floats:
    """Each message's derivative in its cavity, σ(u + w) − σ(u), to full relative precision."""
    w = (problem.weights / problem.rho)[:, None]
    spanned = sigmoid(cavities + np.maximum(w, 0)) * sigmoid(-cavities - np.minimum(w, 0))
    return spanned * np.copysign(np.expm1(-np.abs(w)), w)


def _norm(problem: Problem, residuals: Floats) -> float:
    return float(np.sqrt(np.einsum("e,es,es->", problem.rho, residuals, residuals)))


def _direction(
    problem: Problem, solve: Callable[..., Floats], cavities: Floats, right: Floats, damping: float
) -> Floats:
    """Solve (λ − J)δ = `right`. Eliminating each edge's messages leaves one equation a variable."""
    slopes, inertia, rho = message_slopes(problem, cavities), 1 + damping, problem.rho[:, None]
    echo = slopes[:, :1] * slopes[:, 1:]
    determinant = inertia**2 - echo

    def response(push: Floats) -> Floats:
        return (inertia * push - slopes * push[:, ::-1]) / determinant

    logit_changes = solve(
        problem.c + problem.sum_at_variables((rho * echo / determinant).ravel()),
        -inertia * rho / determinant * slopes,
        problem.sum_at_variables(rho * response(right)),
    )
    return response(right + slopes * logit_changes[problem.edges[:, ::-1]])
