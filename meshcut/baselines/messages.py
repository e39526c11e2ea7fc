"""The sweeps of belief propagation, on logarithms or, where nothing can overflow, on odds.

A message is stored as the field ρ·m that it puts on its receiver, in the receiver's slot of the
adjacency. `back[slot]` is the slot of the message that goes the other way. A residual is the
change that an undamped update would make to m or to ρ·m, whichever is larger.
"""

import math

import numpy as np
from numpy.typing import NDArray

from meshcut.arrays import Floats, Ints
from meshcut.energy import edge
from meshcut.energy.problem import Problem
from meshcut.jit import formula, kernel

_Slots = NDArray[np.uint64]  # unsigned, so that kernels need not test for negative indices

_LARGEST_LOG_ODDS = 690.0
_UPDATES_PER_CALL = 10**6  # Ctrl-C is seen only between calls


class LogMessages:
    """Messages for any counting numbers, with parameters of any size."""

    def __init__(self, problem: Problem, fields: Floats) -> None:
        """`fields` has shape (m, 2): each edge's field on its first and its second variable."""
        self._problem = problem
        start, self._ends = problem.adjacency
        slot_of = np.empty_like(self._ends)
        slot_of[self._ends] = np.arange(len(self._ends))
        self._graph = start.astype(np.uint64), slot_of[self._ends ^ 1].astype(np.uint64)
        self._weights, self._rho = problem.weights[self._ends >> 1], problem.rho[self._ends >> 1]
        self._values = fields.ravel()[self._ends]
        self._spare = np.empty_like(self._values)

    def sweep(self, damping: float, *, in_place: bool) -> float:
        """Update every message once, and return the largest residual met on the way."""
        if in_place:
            return self._update(self._values, damping)
        largest = self._update(self._spare, damping)
        self._values, self._spare = self._spare, self._values
        return largest

    def residual(self) -> float:
        return self._update(self._spare, 0.0)

    def logits(self) -> Floats:
        fields = np.empty_like(self._values)
        fields[self._ends] = self._fields()
        problem = self._problem
        return (problem.theta + problem.sum_at_variables(fields.reshape(-1, 2))) / problem.c

    def _fields(self) -> Floats:
        return self._values

    def _update(self, target: Floats, damping: float) -> float:
        return _log_sweep(
            *self._graph, self._problem.theta, self._problem.c, self._weights, self._rho,
            self._values, target, damping,
        )  # fmt: skip


class OddsMessages(LogMessages):
    """Bethe messages as exp(m − W/2). An undamped update costs one division."""

    def __init__(self, problem: Problem, fields: Floats) -> None:
        super().__init__(problem, fields)
        self._prior = np.exp(_spin_fields(problem))
        self._disagreement = np.exp(-self._weights / 2)
        self._values = np.exp(self._values - self._weights / 2)

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Each message is within e^(±W/2), which bounds every product that a sweep forms."""
        reach = np.abs(_spin_fields(problem)) + problem.sum_at_variables(np.abs(problem.weights))
        return problem.is_bethe and bool((reach < _LARGEST_LOG_ODDS).all())

    def _fields(self) -> Floats:
        return np.log(self._values) + self._weights / 2

    def _update(self, target: Floats, damping: float) -> float:
        return _odds_sweep(
            *self._graph, self._prior, self._disagreement, self._values, target, damping
        )


def _spin_fields(problem: Problem) -> Floats:
    return problem.theta + problem.sum_at_variables(problem.weights / 2)


@kernel
def _odds_sweep(
    start: _Slots, back: _Slots, prior: Floats, disagreement: Floats,
    source: Floats, target: Floats, damping: float,
) -> float:  # fmt: skip
    largest = 1.0
    for i in range(len(prior)):
        odds = prior[i]
        for slot in range(start[i], start[i + 1]):
            odds *= source[slot]
        for slot in range(start[i], start[i + 1]):
            t, received, old = disagreement[slot], source[slot], source[back[slot]]
            new = (odds + t * received) / (t * odds + received)
            if max(new, old) > largest * min(new, old):
                largest = max(new, old) / min(new, old)
            if damping == 0.5:
                new = math.sqrt(new * old)
            elif damping:
                new *= (old / new) ** damping
            target[back[slot]] = new
    return math.log(largest)


@formula
def _logit(start: _Slots, theta: Floats, c: Floats, fields: Floats, i: int) -> float:
    total = theta[i]
    for slot in range(start[i], start[i + 1]):
        total += fields[slot]
    return total / c[i]


@formula
def _proposal(
    logit: float, received: float, old: float, weight: float, rho: float
) -> tuple[float, float]:
    """The field that an undamped update would send, and its residual."""
    new = edge.field_from_cavity(logit - received / rho, weight, rho)
    return new, abs(new - old) / min(abs(rho), 1.0)


@kernel
def _log_sweep(
    start: _Slots, back: _Slots, theta: Floats, c: Floats, weights: Floats, rho: Floats,
    source: Floats, target: Floats, damping: float,
) -> float:  # fmt: skip
    largest = 0.0
    for i in range(len(theta)):
        logit = _logit(start, theta, c, source, i)
        for slot in range(start[i], start[i + 1]):
            old = source[back[slot]]
            new, residual = _proposal(logit, source[slot], old, weights[slot], rho[slot])
            largest = max(largest, residual)
            target[back[slot]] = new + damping * (old - new)
    return largest


class QueuedMessages(LogMessages):
    """Messages updated one at a time, the largest residual first."""

    def __init__(self, problem: Problem, fields: Floats) -> None:
        super().__init__(problem, fields)
        self._receiver = problem.edges.ravel()[self._ends]
        degree = np.diff(problem.adjacency.start).max(initial=1)
        self._batch = max(_UPDATES_PER_CALL // int(degree), 1)
        self._proposed = np.empty_like(self._values)
        super()._update(self._proposed, 0.0)
        # A tournament: entry k is the larger of entries 2k and 2k + 1, and the slots come last.
        leaves = 1 << len(self._values).bit_length()
        level = np.zeros(leaves)
        scale = np.minimum(np.abs(self._rho), 1)
        level[: len(self._values)] = np.abs(self._proposed - self._values) / scale
        levels = [level]
        while len(levels[-1]) > 1:
            levels.append(np.maximum(levels[-1][::2], levels[-1][1::2]))
        self._tournament = np.concatenate([[0.0], *reversed(levels)])

    def sweep(self, damping: float, *, in_place: bool) -> float:
        """Make as many updates as there are messages, and return the largest residual left."""
        problem, count = self._problem, len(self._values)
        for done in range(0, count, self._batch):
            _update_largest(
                *self._graph, problem.theta, problem.c, self._weights, self._rho, self._receiver,
                self._values, self._proposed, self._tournament,
                damping, min(self._batch, count - done),
            )  # fmt: skip
        return float(self._tournament[1])


@formula
def _enter(tournament: Floats, slot: int | np.int64, residual: float) -> None:
    k = len(tournament) // 2 + slot
    while k >= 1 and tournament[k] != residual:
        tournament[k] = residual
        residual = max(residual, tournament[k ^ 1])
        k >>= 1


@kernel
def _update_largest(
    start: _Slots, back: _Slots, theta: Floats, c: Floats, weights: Floats, rho: Floats,
    receiver: Ints, fields: Floats, proposed: Floats, tournament: Floats,
    damping: float, updates: int,
) -> None:  # fmt: skip
    leaves = len(tournament) // 2
    for _ in range(updates):
        if tournament[1] == 0:
            break
        k = 1
        while k < leaves:
            k = 2 * k + (tournament[2 * k + 1] > tournament[2 * k])
        chosen = k - leaves
        fields[chosen] = proposed[chosen] + damping * (fields[chosen] - proposed[chosen])
        _enter(tournament, chosen, damping * tournament[k])
        i = receiver[chosen]
        logit = _logit(start, theta, c, fields, i)
        for slot in range(start[i], start[i + 1]):
            out = np.int64(back[slot])
            proposed[out], residual = _proposal(
                logit, fields[slot], fields[out], weights[slot], rho[slot]
            )
            _enter(tournament, out, residual)
