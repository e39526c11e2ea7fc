"""The updates of belief propagation, on logarithms or, where nothing can overflow, on odds.

A message is held at its receiver's edge end, as the field ρ·m that it puts there. A residual is
the change that an undamped update would make to m or to ρ·m, whichever is larger.
"""

import math
from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshcut.arrays import Flags, Floats
from meshcut.energy import edge
from meshcut.energy.problem import Problem
from meshcut.energy.schedule import sweep_of, sweep_until_settled
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import formula, kernel
from meshcut.runtime.simd import keep_rolled

_Indices = NDArray[np.uint64]  # unsigned, so that kernels need not test for negative indices
_Index = int | np.uint64
_ONE = np.uint64(1)

_LARGEST_LOG_ODDS = 690.0
_SATURATED = 37.0  # 1 + e^−this rounds to 1
MOST_PUSH = 20.0
_UPDATES_PER_CALL = 10**6  # Ctrl-C is seen only between calls


class _Graph(NamedTuple):
    start: _Indices
    ends: _Indices
    variable_at: _Indices


class _Terms(NamedTuple):
    """On odds, `theta` is e^(θ + ΣW/2), `weights` is e^(−W/2), and a message is e^(m − W/2)."""

    theta: Floats
    c: Floats
    weights: Floats
    rho: Floats


class Forcing(NamedTuple):
    """Makes each variable act as if its logit were pushed up, and then held within two limits.

    The push raises the logit ℓ by log(1 + t), for t = push · cosh(ℓ/2). That moves every variable
    by about the same angle arcsin √q. Near 0, t stops at `MOST_PUSH`. Where it passes 1 near 1, the
    variable goes to its upper limit. The limits must be under 300 in size.
    """

    lowest: Floats
    highest: Floats
    push: Floats


_NO_FORCING = Forcing(*np.empty((3, 0)))


def fits_odds(problem: Problem) -> bool:
    """Each message is within e^(±W/2), which bounds every product that a sweep forms."""
    if not problem.is_bethe:
        return False
    return bool(
        1.5 * problem.field_sizes.max(initial=0) < _LARGEST_LOG_ODDS
        or (
            np.abs(problem.theta + problem.sum_at_variables(problem.weights / 2))
            + problem.sum_at_variables(np.abs(problem.weights))
            < _LARGEST_LOG_ODDS
        ).all()
    )


def logits_of(problem: Problem, fields: Floats) -> Floats:
    return (problem.theta + problem.sum_at_variables(fields)) / problem.c


class Messages:
    """Every message of a problem with c ≠ 0, from fields of shape (m, 2), by receiving end."""

    def __init__(self, problem: Problem, fields: Floats, *, may_use_odds: bool = True) -> None:
        self._problem = problem
        indices = (*problem.adjacency, problem.edges.ravel())
        self._graph = _Graph(*(array.view(np.uint64) for array in indices))
        self._on_odds = may_use_odds and fits_odds(problem)
        if self._on_odds:
            self._centres = np.repeat(problem.weights / 2, 2)
            priors = np.exp(problem.theta + problem.sum_at_variables(self._centres.reshape(-1, 2)))
            self._terms = _Terms(priors, problem.c, np.exp(problem.weights / -2), problem.rho)
            self._held = np.exp(fields.ravel() - self._centres)
        else:
            self._terms = _Terms(problem.theta, problem.c, problem.weights, problem.rho)
            self._held = fields.flatten()
        self._spare = np.empty_like(self._held)

    @property
    def fields(self) -> Floats:
        held = np.log(self._held) + self._centres if self._on_odds else self._held.copy()
        return held.reshape(-1, 2)

    def sweep(self, damping: float, budget: Budget, *, in_place: bool) -> float:
        """Update every message once, and return the largest residual met on the way."""
        if in_place:
            return self._update(self._held, damping)
        largest = self._update(self._spare, damping)
        self._held, self._spare = self._spare, self._held
        return largest

    def residual(self) -> float:
        return self._update(self._spare, 0.0)

    def copy(self) -> "Messages":
        twin = copy(self)
        twin._held = self._held.copy()
        return twin

    def logits(self, forcing: Forcing | None = None) -> Floats:
        beliefs = np.empty(self._problem.size)
        _fill_beliefs(
            self._graph, self._terms, self._on_odds, self._held, self._as_held(forcing), beliefs
        )
        logits = np.log(beliefs) if self._on_odds else beliefs
        return logits if forcing is None else logits.clip(forcing.lowest, forcing.highest)

    def settle(
        self,
        tolerance: float,
        most_sweeps: int,
        budget: Budget,
        forcing: Forcing | None = None,
        stale: Flags | None = None,
        damping: float = 0.0,
    ) -> bool:
        """Visit only the variables whose fields still move, and say whether they all stopped.

        The visits begin with the `stale` variables, or with all, and keep those flags up to date.
        `damping` is the share of its old value that a message keeps.
        """
        problem = self._problem
        stale = np.ones(problem.size, dtype=np.bool_) if stale is None else stale
        state = (
            self._graph,
            self._terms,
            self._on_odds,
            self._held,
            self._as_held(forcing),
            tolerance,
            damping,
        )
        sweep = partial(_sweep_stale, state, stale)
        start = problem.adjacency.start
        return sweep_until_settled(sweep, start, most_sweeps, budget, reach=problem.reach)

    def _as_held(self, forcing: Forcing | None) -> Forcing:
        """Return the forcing as the kernels take it: on odds if they are, and empty for none."""
        if forcing is None:
            return _NO_FORCING
        lowest, highest, push = forcing
        return Forcing(np.exp(lowest), np.exp(highest), push) if self._on_odds else forcing

    def _update(self, target: Floats, damping: float) -> float:
        return _sweep_all(self._graph, self._terms, self._on_odds, self._held, target, damping)


@formula
def _belief(graph: _Graph, terms: _Terms, on_odds: bool, held: Floats, i: _Index) -> float:
    """The variable's logit, or its odds."""
    total = terms.theta[i]
    for slot in range(graph.start[i], graph.start[i + _ONE]):
        keep_rolled()
        received = held[graph.ends[slot]]
        total = total * received if on_odds else total + received
    return total if on_odds else total / terms.c[i]


@kernel
def _fill_beliefs(
    graph: _Graph, terms: _Terms, on_odds: bool, held: Floats, forcing: Forcing, out: Floats
) -> None:
    for i in range(np.uint64(len(out))):
        out[i] = _forced(_belief(graph, terms, on_odds, held, i), on_odds, forcing, i)


@formula
def _forced(belief: float, on_odds: bool, forcing: Forcing, i: _Index) -> float:
    if not len(forcing.push):
        return belief
    root = math.sqrt(belief) if on_odds else math.exp(min(abs(belief), _SATURATED) / 2)
    push = forcing.push[i] * (root + 1 / root) / 2
    if push > 1 and belief > 1:
        return forcing.highest[i]
    push = min(push, MOST_PUSH)
    pushed = belief * (1 + push) if on_odds else belief + math.log1p(push)
    return min(max(pushed, forcing.lowest[i]), forcing.highest[i])


@formula
def _sent_odds(odds: float, received: float, disagreement: float) -> float:
    return (odds + disagreement * received) / (disagreement * odds + received)


@formula
def _sent_field(logit: float, received: float, weight: float, rho: float) -> float:
    cavity = logit - received / rho
    if abs(cavity) > _SATURATED:
        shifted = cavity + weight / rho
        if cavity * shifted > 0 and abs(shifted) > _SATURATED:
            return weight if cavity > 0 else 0.0
        if abs(shifted) > _SATURATED:
            return -rho * cavity if cavity > 0 else rho * shifted
    return edge.field_from_cavity(cavity, weight, rho)


@formula
def _residual(new: float, old: float, rho: float) -> float:
    return abs(new - old) / min(abs(rho), 1.0)


@kernel
def _sweep_all(
    graph: _Graph, terms: _Terms, on_odds: bool, source: Floats, target: Floats, damping: float
) -> float:
    largest = 1.0 if on_odds else 0.0
    for i in range(np.uint64(len(terms.theta))):
        belief = _belief(graph, terms, on_odds, source, i)
        for slot in range(graph.start[i], graph.start[i + _ONE]):
            end = graph.ends[slot]
            e, old = end >> _ONE, source[end ^ _ONE]
            if on_odds:
                new = _sent_odds(belief, source[end], terms.weights[e])
                if max(new, old) > largest * min(new, old):
                    largest = max(new, old) / min(new, old)
                if damping:
                    new = math.sqrt(new * old) if damping == 0.5 else new * (old / new) ** damping
            else:
                new = _sent_field(belief, source[end], terms.weights[e], terms.rho[e])
                largest = max(largest, _residual(new, old, terms.rho[e]))
                new += damping * (old - new)
            target[end ^ _ONE] = new
    return math.log(largest) if on_odds else largest


@formula
def _visit(
    state: tuple[_Graph, _Terms, bool, Floats, Forcing, float, float], stale: Flags, i: _Index
) -> int:
    graph, terms, on_odds, held, forcing, tolerance, damping = state
    belief = _forced(_belief(graph, terms, on_odds, held, i), on_odds, forcing, i)
    for slot in range(graph.start[i], graph.start[i + _ONE]):
        keep_rolled()
        end = graph.ends[slot]
        far, weight = end ^ _ONE, terms.weights[end >> _ONE]
        # Far from both ends of its range, a message ties the two logits together. F then feels any
        # difference between them, so the tolerance shrinks with the distance.
        if on_odds:
            new = _sent_odds(belief, held[end], weight)
            softness = min(new, weight * (1 + new * new), (1 + new * new) / weight)
            moved = abs(new - held[far]) > tolerance * softness + 1e-14 * new
        else:
            new = _sent_field(belief, held[end], weight, terms.rho[end >> _ONE])
            change = abs(new - held[far]) - 1e-15 * abs(weight)
            distance = min(abs(new), abs(weight - new)) / abs(terms.rho[end >> _ONE])
            moved = change > tolerance or (change > 0 and change > tolerance * math.exp(-distance))
        # A change too small to pass on is not stored either, so that it cannot build up unseen.
        held[far] = new + damping * (held[far] - new) if moved else held[far]
        stale[i] |= moved & (damping > 0)
        stale[graph.variable_at[far]] |= moved
    return 1 + int(graph.start[i + _ONE] - graph.start[i])


_sweep_stale = sweep_of(_visit)


class _Queue(NamedTuple):
    proposed: Floats
    # Entry k is the larger of entries 2k and 2k + 1, and the edge ends' residuals come last.
    tournament: Floats


class QueuedMessages(Messages):
    """Messages updated one at a time, the largest residual first."""

    def __init__(self, problem: Problem, fields: Floats) -> None:
        super().__init__(problem, fields, may_use_odds=False)
        degree = problem.degrees.max(initial=1)
        self._batch = max(_UPDATES_PER_CALL // int(degree), 1)
        self._queue = _Queue(np.empty_like(self._held), np.zeros(2 << fields.size.bit_length()))
        _propose_all(self._graph, self._terms, self._held, self._queue)

    def sweep(self, damping: float, budget: Budget, *, in_place: bool) -> float:
        """Make as many updates as there are messages, and return the largest residual left."""
        for left in range(len(self._held), 0, -self._batch):
            if budget.stop_reason():
                break
            updates = min(self._batch, left)
            _update_largest(self._graph, self._terms, self._held, self._queue, damping, updates)
        return float(self._queue.tournament[1])


@formula
def _enter(tournament: Floats, end: int | np.int64, residual: float) -> None:
    k = len(tournament) // 2 + end
    while k >= 1 and tournament[k] != residual:
        tournament[k] = residual
        residual = max(residual, tournament[k ^ 1])
        k >>= 1


@formula
def _propose(graph: _Graph, terms: _Terms, held: Floats, queue: _Queue, i: _Index) -> None:
    logit = _belief(graph, terms, False, held, i)
    for slot in range(graph.start[i], graph.start[i + _ONE]):
        end = graph.ends[slot]
        far, rho = end ^ _ONE, terms.rho[end >> _ONE]
        queue.proposed[far] = _sent_field(logit, held[end], terms.weights[end >> _ONE], rho)
        _enter(queue.tournament, np.int64(far), _residual(queue.proposed[far], held[far], rho))


@kernel
def _propose_all(graph: _Graph, terms: _Terms, held: Floats, queue: _Queue) -> None:
    for i in range(np.uint64(len(terms.theta))):
        _propose(graph, terms, held, queue, i)


@kernel
def _update_largest(
    graph: _Graph, terms: _Terms, held: Floats, queue: _Queue, damping: float, updates: int
) -> None:
    proposed, tournament = queue
    leaves = len(tournament) // 2
    for _ in range(updates):
        if tournament[1] == 0:
            break
        k = 1
        while k < leaves:
            k = 2 * k + (tournament[2 * k + 1] > tournament[2 * k])
        chosen = k - leaves
        held[chosen] = proposed[chosen] + damping * (held[chosen] - proposed[chosen])
        _enter(tournament, chosen, damping * tournament[k])
        _propose(graph, terms, held, queue, graph.variable_at[chosen])
