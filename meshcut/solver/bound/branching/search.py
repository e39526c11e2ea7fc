"""Splits the box of a frustrated part, lowest bound first. See docs/proofs/branching.md."""

import heapq
import math
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy.beliefs import Beliefs
from meshcut.energy.evaluate import edge_fields
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import term_allowance
from meshcut.local.newton import message_slopes, newton_iterates
from meshcut.local.propagation import aligned
from meshcut.runtime.budget import Budget, Status, Stopped
from meshcut.solver.bound.branching import nodes
from meshcut.solver.bound.branching.inequality import terms_of
from meshcut.solver.context import Costs
from meshcut.solver.decompose import Decomposer
from meshcut.solver.polish import better, point_at, polished_if_frustrated, restarted
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Bound, Bracket, Part, Piece, Point

# Work is counted in the variables and edges that nodes visit, at about half a microsecond each.
_WORK_OF_A_STEP = 4_000
_OVERHEAD_OF_A_STEP = 200
_MOST_WORK_OF_A_NODE = 1_000_000  # a node cannot be interrupted
_BYTES_PER_WORK = 64
_ROOT_VISITS = 8
_NEWTON_STEPS = 40
_CREEPING = 8.0  # the |W|/ρ up to which a node's own sweeps need no guide; they fail near 16
_NEAR = 0.3  # in logits
_MOST_WORK_FOR_NEWTON = 1_000  # of a node; branching cannot close a larger component anyway

# A node that is still open: its bound, a tie-breaker, its row, and the variable and logit to cut.
_Leaf = tuple[float, int, Floats, int, float]


class _Guide(NamedTuple):
    """The best fixed point so far, whose cavities bound every small box near it closely."""

    energy: float  # raised by how far it is from being fixed
    beliefs: Beliefs

    def cavities(self, problem: Problem, rows: Floats) -> Floats:
        """Return them for each node, moved to first order into its box if that is near."""
        logits, size = self.beliefs.logits, problem.size
        moves = logits.clip(rows[:, :size], rows[:, size : 2 * size]) - logits
        moves = (moves * (np.abs(moves) < _NEAR).all(axis=1, keepdims=True))[:, problem.edges]
        # A rigid edge's slopes are 1, and would make these two equations singular.
        slopes = 0.99 * message_slopes(problem, self.beliefs.cavities)
        shifts = (moves - slopes * moves[..., ::-1]) / (1 - slopes * slopes[:, ::-1])
        return (self.beliefs.cavities[:, ::-1] + shifts).reshape(len(rows), -1)


class _Tree:
    """One component, on the whole cube. Its minimiser is in a leaf, unless `best` is as good."""

    def __init__(self, piece: Piece, logits: Floats) -> None:
        self.piece, self._terms = piece, terms_of(piece.problem)
        self.best = point_at(piece.problem, logits)
        self.node_work = piece.problem.size + len(piece.problem.edges)
        self.leaves: list[_Leaf] = [(-math.inf, 0, nodes.root(piece.problem), 0, 0.0)]
        self._nodes = self._steps = 0
        self._guide: _Guide | None = None
        self.work, self._rounding = 0.0, 0.0
        self._allowance, rho = term_allowance(piece.problem), piece.problem.rho
        has_messages = piece.problem.is_interior.all() and ((rho > 0) & (rho < 1e9)).all()
        creeps = has_messages and (np.abs(piece.problem.weights) > _CREEPING * rho).any()
        self._suits_newton = creeps and self.node_work <= _MOST_WORK_FOR_NEWTON

    def copy(self) -> "_Tree":
        twin = copy(self)
        twin.leaves = self.leaves.copy()
        return twin

    def prove_bound(self) -> Bound:
        """Points were only dropped where F is at least the best point's, as that was computed."""
        lowest = self.leaves[0][0] if self.leaves else math.inf
        return Bound(min(self.best.energy - self._allowance, lowest))

    def is_open(self, target: float) -> bool:
        enough = self.best.energy - max(target, 2 * self._rounding)
        return bool(self.leaves) and self.leaves[0][0] < enough

    def step(self, target: float, most_nodes: float, budget: Budget) -> int:
        """Split the lowest leaves, and return the number of new nodes.

        The root is first visited a few times, to settle its fields.
        """
        parents, problem = [heapq.heappop(self.leaves)], self.piece.problem
        pairs = min(most_nodes, _WORK_OF_A_STEP / self.node_work) // 2
        while len(parents) < pairs and self.is_open(target):
            parents.append(heapq.heappop(self.leaves))
        inherited, _, rows, variables, cuts = map(np.array, zip(*parents, strict=True))
        if self._steps >= _ROOT_VISITS:
            rows = nodes.halves(rows, problem.size, variables, cuts)
            inherited = inherited.repeat(2)
        upper = self.best.energy
        guides = self._guide.cavities(problem, rows) if self._guide else np.empty((0, 0))
        found = nodes.examine(self._terms, rows, upper, guides)
        lowers = np.maximum(found.lower, inherited)
        for k in np.flatnonzero(lowers < upper).tolist():
            leaf = lowers.item(k), self._nodes + k, rows[k].copy()
            heapq.heappush(self.leaves, (*leaf, found.variable.item(k), found.cut.item(k)))
        self._nodes, self._steps = self._nodes + len(rows), self._steps + 1
        self.work += len(rows) * self.node_work + _OVERHEAD_OF_A_STEP
        if lowers[lowest := int(lowers.argmin())] < upper:
            self._rounding = found.rounding[lowest]
            self._try(found.logits[lowest], rows[lowest], upper - target / 4, budget)
        return len(rows)

    def _try(self, logits: Floats, node: Floats, promising: float, budget: Budget) -> None:
        """Look for a better point, from that of the lowest node and from its fields."""
        problem = self.piece.problem
        point = point_at(problem, logits)
        self.best = better(self.best, point)
        # Beside a strong edge, F can be high right next to a better optimum.
        now_and_then = self._steps >= 2 * _ROOT_VISITS and self._steps.bit_count() == 1
        if point.energy < promising or now_and_then:
            self.best = better(self.best, polished_if_frustrated(problem, logits, budget))
            self.work += 40 * self.node_work + 5 * _OVERHEAD_OF_A_STEP
        if now_and_then and self._suits_newton:
            self._seek_guide(nodes.fields_of(problem, node), budget)
            if self._guide and self._guide.energy > self.best.energy + 1e-6:
                self._seek_guide(edge_fields(problem, self.best.logits), budget)

    def _seek_guide(self, fields: Floats, budget: Budget) -> None:
        """Seek a fixed point by Newton's method, since sweeps only creep along a narrow valley."""
        problem = self.piece.problem
        iterates = newton_iterates(problem, fields / problem.rho[:, None], budget, 1e-2)
        for beliefs in islice(iterates, _NEWTON_STEPS):
            self.work += 8 * self.node_work + 3 * _OVERHEAD_OF_A_STEP
            if (residual := np.abs(beliefs.residuals).max(initial=0)) < 1e-12:
                break
        point = point_at(problem, aligned(problem, beliefs.logits))
        self.best = better(self.best, point)
        if self._guide is None or point.energy + residual < self._guide.energy:
            self._guide = _Guide(point.energy + residual, beliefs)


@dataclass(eq=False)
class BranchSearch:
    """A `Bounder` that takes over a stalled search. Each round doubles the work."""

    part: Part
    bracket: Bracket
    tuning: Tuning
    share: float  # of the whole solve's work
    nodes_left: float
    most_work: float
    trees: tuple[_Tree, ...] = ()
    work: float = 0.0
    ended: Status | None = None

    @classmethod
    def begin(
        cls, part: Part, bracket: Bracket, tuning: Tuning, limit: int | None, share: float
    ) -> "BranchSearch":
        if limit is None:
            return cls(part, bracket, tuning, share, math.inf, share * tuning.branch_work)
        return cls(part, bracket, tuning, share, math.floor(limit * share), math.inf)

    @property
    def _node_work(self) -> int:
        return self.part.problem.size + len(self.part.problem.edges)

    @property
    def _next_work(self) -> float:
        usual = self.tuning.branch_work
        wanted = min(max(self.work, usual / 64 * self.share), usual / 4)
        return min(wanted, self.most_work - self.work, self.nodes_left * self._node_work)

    def bytes_held(self) -> float:
        return sum(_BYTES_PER_WORK * tree.node_work * len(tree.leaves) for tree in self.trees)

    def bytes_for_a_step(self) -> float:
        # Each split adds one leaf, for two nodes.
        return _BYTES_PER_WORK * (self._next_work / 2 + 4 * self._node_work)

    def stopped(self, status: Status) -> "BranchSearch":
        return replace(self, ended=status, trees=())

    def step(self, target: float, budget: Budget) -> tuple["BranchSearch", Costs]:
        after, costs = replace(self, trees=tuple(tree.copy() for tree in self.trees)), Costs()
        with costs.phase("branching"):
            try:
                status = after._advance(target, budget)
            except Stopped as stop:
                status = stop.status
        return after.stopped(status) if status else after, costs

    def _advance(self, target: float, budget: Budget) -> Status | None:
        """Make one round in place, and return the reason to end, if there is one."""
        is_first, rate = not self.trees, target / self.part.problem.size
        self.trees = self.trees or self._planted()
        bound_before = self._prove_total()
        try:
            self._grow(rate, budget)
        finally:
            self._collect()
        if is_first and self.bracket.gap > target:
            self._restart(budget)
        if self.bracket.gap <= target:
            return None
        if self.trees and not any(t.is_open(rate * t.piece.problem.size) for t in self.trees):
            return Status.PRECISION_LIMIT
        is_over = not self.trees or self.nodes_left < 2 or self._is_hopeless(bound_before)
        return Status.STALLED if is_over else None

    def _planted(self) -> tuple[_Tree, ...]:
        """Return a tree for each component, or none if there is no room for their roots."""
        if not self.nodes_left or self._node_work > min(self.most_work, _MOST_WORK_OF_A_NODE):
            return ()
        decomposer = Decomposer(self.part.problem)
        groups = decomposer.components(np.ones(self.part.problem.size, dtype=np.bool_), 0.5)
        self.work += 5 * _OVERHEAD_OF_A_STEP * len(groups)
        pieces = map(decomposer.piece, groups if self.work <= self.most_work else [])
        return tuple(_Tree(piece, self.bracket.point.logits[piece.variables]) for piece in pieces)

    def _grow(self, rate: float, budget: Budget) -> None:
        """Step the open trees, the one that has had the least work first."""
        enough = self.work + self._next_work
        queue = sorted((tree.work, k) for k, tree in enumerate(self.trees))
        while queue and self.work < enough and self.nodes_left >= 2:
            budget.check()
            work, k = heapq.heappop(queue)
            tree = self.trees[k]
            if tree.is_open(target := rate * tree.piece.problem.size * (1 - 1e-9)):
                self.nodes_left -= tree.step(target, self.nodes_left, budget)
                self.work += tree.work - work
                heapq.heappush(queue, (tree.work, k))

    def _collect(self) -> None:
        if self.trees:
            logits = self.bracket.point.logits.copy()
            for tree in self.trees:
                logits[tree.piece.variables] = tree.best.logits
            point = Point(math.fsum(tree.best.energy for tree in self.trees), logits)
            self.bracket = self.bracket.merged(Bracket(point, self._prove_total()))

    def _prove_total(self) -> Bound:
        total = math.fsum(tree.prove_bound() for tree in self.trees)
        return Bound(total - 2 * UNIT_ROUNDOFF * abs(total))

    def _restart(self, budget: Budget) -> None:
        starts = min(int(self.share * self.tuning.restart_work / self._node_work), 64)
        point = restarted(self.part.problem, self.bracket.point, starts, budget)
        self.bracket = self.bracket.merged(Bracket(point))
        for tree in self.trees:
            own = point_at(tree.piece.problem, point.logits[tree.piece.variables])
            tree.best = better(tree.best, own)

    def _is_hopeless(self, bound_before: float) -> bool:
        """Whether the default's work is spent, or the rest would not even halve the gap."""
        if math.isinf(self.most_work):
            return False
        doublings, bound = math.log2(self.most_work / self.work), self._prove_total()
        gain, lag, gap = bound - bound_before, self.bracket.lower - bound, self.bracket.gap
        if self.work < self.most_work / 10:
            # It is too early to extrapolate, unless the trees are behind the mesh, and either by
            # nats or with no sign of catching up.
            return lag > 3 * len(self.trees) or (lag > 0 and gain < gap / 1000)
        return doublings <= 0 or doublings * gain < lag + gap / 2
