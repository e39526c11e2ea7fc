"""Which branches to solve. Any choice gives a valid bracket, so belief propagation makes it."""

import heapq
import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.energy import evaluate
from meshcut.energy.problem import Reduction
from meshcut.errors import ModelError
from meshcut.local.messages import Messages, logits_of
from meshcut.model.constraints import softened
from meshcut.model.core import UNOBSERVED, Model
from meshcut.model.graph import signed_forest
from meshcut.runtime.budget import Budget

_PENALTY = 12.0  # nats for a forbidden pair, since messages need finite weights
_CERTAIN = 30.0  # the logit that stands for a clamp
_TOLERANCE, _SWEEPS = 1e-3, 40
_SAME_POINT = 0.02  # the most by which the marginals of one fixed point differ between runs
_FARTHEST_RIVAL = 40.0  # nats; a fixed point that is worse by more is forgotten
# Up to this many variables are tried for a split, and fewer where each trial is dear.
_MOST_TRIALS, _EDGES_FOR_TRIALS = 4, 8000
# Nats off a branch's weight for each clamp. Splitting one phase far more often than its rival
# would remove more of Bethe's error from its weight, and so overstate it.
_COST_OF_DEPTH = 1.0
_USUAL_GAIN = 3.0  # nats from a branch's weight down to what a split adds where it has no rival


class Cell(NamedTuple):
    """A branch before it is solved: its clamps as {index: state}, and the model under them."""

    clamps: dict[int, int]
    model: Model

    def halves(self, variable: int) -> list["Cell"]:
        """The cells for the variable's two states, without one that is impossible."""
        cells = []
        for state in (0, 1):
            if self.model.observed[variable] != 1 - state:
                observed = self.model.observed.copy()
                observed[variable] = state
                with suppress(ModelError):  # The constraints then leave no state, so Z = 0.
                    half = self.model._with(observed=observed)
                    cells.append(Cell({**self.clamps, variable: state}, half))
        return cells


def every_combination(model: Model, variables: Ints) -> list[Cell]:
    """A cell for each possible state of these variables."""
    cells = [Cell({}, model)]
    for variable in variables.tolist():
        cells = [half for cell in cells for half in cell.halves(variable)]
    return cells


class _FixedPoint(NamedTuple):
    log_z: float
    marginals: Floats
    fields: Floats


class _Leaf(NamedTuple):
    cell: Cell
    points: list[_FixedPoint]  # the best first


def chosen_cells(model: Model, optimum: Floats, splits: int, budget: Budget) -> list[Cell]:
    """Split the most promising cell, this many times, on the variable that raises log Z most.

    No choice depends on `splits`, so more splits only refine the cells. Raises `Stopped`.
    """
    search, order = _Search(model, budget), itertools.count()
    heap, whole = [(0.0, next(order), search.root(optimum))], list[Cell]()
    while heap and splits:
        leaf = heapq.heappop(heap)[-1]
        if not (trials := list(search.trials(leaf))):
            whole.append(leaf.cell)
            continue
        splits -= 1
        for half in max(trials, key=_log_z):
            heapq.heappush(heap, (-_promise(half), next(order), half))
    return whole + [leaf.cell for *_, leaf in heap]


def _promise(leaf: _Leaf) -> float:
    """The log of what a split may add to Z: a share of the leaf's weight, and its rivals' whole."""
    best, *rivals = (point.log_z for point in leaf.points)
    share = best - _USUAL_GAIN - _COST_OF_DEPTH * len(leaf.cell.clamps)
    return float(np.logaddexp.reduce([share, *rivals]))


def _log_z(leaves: list[_Leaf]) -> float:
    return float(np.logaddexp.reduce([leaf.points[0].log_z for leaf in leaves]))


class _Search:
    """Follows a few fixed points of belief propagation down the tree of clamps.

    A clamp is a strong field, so that every cell has the same graph and its parent's messages.
    """

    def __init__(self, model: Model, budget: Budget) -> None:
        reduction = Reduction(softened(model, _PENALTY))
        self._model, self._budget = model, budget
        self._problem, self._variables = reduction.problem, reduction.variables
        self._coupling = self._problem.sum_at_variables(np.abs(self._problem.weights))

    def root(self, optimum: Floats) -> _Leaf:
        """The whole model, from its optimum and from its highest and lowest states."""
        problem, cell = self._problem, Cell({}, self._model)
        flipped = signed_forest(problem.size, problem.edges, problem.weights).flipped
        highest = np.where(flipped, -_CERTAIN, _CERTAIN)
        best = np.clip(evaluate.logit(optimum[self._variables]), -_CERTAIN, _CERTAIN)
        starts = (evaluate.edge_fields(problem, logits) for logits in (best, highest, -highest))
        return self._settled(cell, starts)

    def trials(self, leaf: _Leaf) -> Iterator[list[_Leaf]]:
        """The leaf's halves for each of a few variables, or nothing if none is free.

        Those are well connected, and are uncertain or differ between the leaf's fixed points.
        """
        problem, is_untried = self._problem, leaf.cell.model.observed[self._variables] == UNOBSERVED
        beliefs = np.array([point.marginals for point in leaf.points])
        doubt = np.ptp(beliefs, axis=0) + beliefs[0] * (1 - beliefs[0])
        is_live = is_untried[problem.edges[:, 0]] & is_untried[problem.edges[:, 1]]
        scores = doubt * problem.sum_at_variables(np.abs(problem.weights) * is_live)
        affordable = max(_EDGES_FOR_TRIALS // (len(problem.edges) + 1), 1)
        for _ in range(min(affordable, _MOST_TRIALS, int(is_untried.sum()))):
            chosen = np.where(is_untried, scores, -1).argmax()
            halves = [
                self._settled(half, (point.fields for point in leaf.points))
                for half in leaf.cell.halves(int(self._variables[chosen]))
            ]
            yield halves
            # Variables that moved with this one would give much the same split.
            scores *= 1 - np.ptp([half.points[0].marginals for half in halves], axis=0)
            is_untried[chosen] = False

    def _settled(self, cell: Cell, starts: Iterator[Floats]) -> _Leaf:
        """The cell, with the distinct fixed points that these messages lead to."""
        states, theta = cell.model.observed[self._variables], self._problem.theta
        held = np.where(states == UNOBSERVED, theta, (2 * states - 1) * (self._coupling + _CERTAIN))
        # `lost` is what the clamps' stand-in fields take from log Z.
        problem, lost = self._problem.with_parameters(held), (theta - held)[states == 1].sum()
        found = []
        for fields in starts:
            self._budget.check()
            messages = Messages(problem, fields)
            messages.settle(_TOLERANCE, _SWEEPS, self._budget)
            logits = logits_of(problem, fields := messages.fields)
            log_z = lost - evaluate.energy(problem, logits)
            found.append(_FixedPoint(log_z, evaluate.sigmoid(logits), fields))
        found.sort(key=lambda point: -point.log_z)
        kept = found[:1]
        for point in found[1:]:
            distances = (np.abs(point.marginals - other.marginals).max() for other in kept)
            if min(distances) > _SAME_POINT and point.log_z > kept[0].log_z - _FARTHEST_RIVAL:
                kept.append(point)
        return _Leaf(cell, kept)
