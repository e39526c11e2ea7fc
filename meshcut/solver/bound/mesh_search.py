"""Closes the bracket of one part by refining a mesh.

Each round bounds F on the mesh, polishes the mesh's best point, and splits the cells that hold the
bound back. See docs/proofs/mesh.md.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.discrete import ishikawa
from meshcut.discrete.flow import Cutter
from meshcut.energy.evaluate import edge_fields, logit
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import errors_of_sums, term_allowance
from meshcut.local.fusion import fused
from meshcut.mesh.grading import even_mesh, points_around, refined
from meshcut.mesh.points import Mesh
from meshcut.mesh.tables import MeshEnergy, tabulate
from meshcut.model.graph import signed_forest
from meshcut.runtime.budget import Budget, Status, Stopped
from meshcut.runtime.simd import LANES
from meshcut.solver import polish
from meshcut.solver.bound.on_a_box import prove_crude_bound
from meshcut.solver.bound.pace import Pace
from meshcut.solver.context import Costs
from meshcut.solver.dual import first_messages, weak_cells
from meshcut.solver.dual.discounts import prove_discounts
from meshcut.solver.dual.dual import (
    Dual,
    Sketch,
    bytes_needed,
    edges_apart,
    prove_bound,
    stiff_edges,
)
from meshcut.solver.dual.sweeps import Care
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Bound, Bracket, Part, Point


class _Solved(NamedTuple):
    """What solving one mesh gave."""

    bound: Bound
    chosen: Ints  # the best labels found
    dual: Dual | None = None  # None after a cut
    is_rising: bool = False  # whether more passes would have raised the bound


@dataclass(frozen=True, eq=False)
class MeshSearch:
    """A `Bounder`. It solves each mesh by sweeps or, if `by_cuts`, by a minimum cut."""

    part: Part
    bracket: Bracket
    tuning: Tuning
    cutter: Cutter | None  # None if the part is frustrated
    by_cuts: bool
    is_stiff: Flags
    mesh: Mesh  # of the next round
    sketch: Sketch | None = None  # the last round's messages
    pace: Pace = field(default_factory=Pace)
    ended: Status | None = None
    counts_polishing: bool = True  # if not, the best point is a mesh point
    is_thrifty: bool = False  # whether few points matter more than few rounds

    @classmethod
    def begin(
        cls,
        part: Part,
        first: Point,
        tuning: Tuning,
        cutter: Cutter | None = None,
        by_cuts: bool = False,
        is_stiff: Flags | None = None,
    ) -> "MeshSearch":
        """Return the search before its first round, with `first` as its best point."""
        problem, (bottom, top) = part.problem, points_around(part.lo, part.hi)
        if is_stiff is None:
            is_stiff = stiff_edges(problem, bottom, top, tuning.stiff_curvature) & (not by_cuts)
        if is_stiff.sum() > tuning.stiff_share * len(is_stiff):
            # Discounts need fine cells even near 0 and 1, where most variables then lie.
            is_stiff = (problem.rho > 0) & np.isfinite(problem.rho)
        if is_stiff.any():
            bottom, top = _widened(part, bottom, top, tuning)
        refining = tuning.by_cuts if by_cuts else tuning.by_sweeps
        cell = math.pi if is_stiff.all() else refining.first_cell
        mesh = even_mesh(bottom, top, cell, 1 if by_cuts else LANES)
        bracket = Bracket(first, prove_crude_bound(problem))
        return cls(part, bracket, tuning, cutter, by_cuts, is_stiff, mesh)

    def with_bracket(self, bracket: Bracket) -> "MeshSearch":
        return replace(self, bracket=bracket)

    def on_mesh_only(self) -> "MeshSearch":
        """Return the search in which only mesh points count, so that its last mesh is close too."""
        return replace(self, bracket=Bracket(lower=self.bracket.lower), counts_polishing=False)

    def bytes_held(self) -> float:
        messages = 0 if self.sketch is None else self.sketch.message_start[-1]
        return 50 * len(self.mesh.q) + 8 * messages

    def bytes_for_a_step(self) -> float:
        if not self.by_cuts:
            return bytes_needed(self.mesh.counts, self.part.problem.edges, compact=False)
        size = ishikawa.graph_size(self.mesh.counts, self.part.problem.edges)
        return size.bytes if size.is_addressable else math.inf

    def stopped(self, status: Status) -> "MeshSearch":
        return replace(self, ended=status, sketch=None)

    def step(self, target: float, budget: Budget) -> tuple["MeshSearch", Costs]:
        return self.step_with_dual(target, budget)[:2]

    def step_with_dual(
        self, target: float, budget: Budget
    ) -> tuple["MeshSearch", Costs, Dual | None]:
        """Make one round, and also return its messages as the pass of its bound left them."""
        problem, mesh, search = self.part.problem, self.mesh, self
        costs = Costs(*ishikawa.graph_size(mesh.counts, problem.edges)[:2])
        try:
            with costs.phase("tables"):
                everyone, energy = np.arange(problem.size), tabulate(problem, mesh, budget)
                discounts = prove_discounts(problem, everyone, mesh, self.is_stiff)
                energy.lower_rows(everyone, discounts.owed)
            with costs.phase("cuts" if self.by_cuts else "sweeps"):
                solved = (self._cut if self.by_cuts else self._swept)(energy, target, budget)
                costs.cuts = int(self.by_cuts)
                costs.sweeps = solved.dual.passes if solved.dual else 0
            search = self.with_bracket(self.bracket.merged(Bracket(lower=solved.bound)))
            at = mesh.start[:-1] + solved.chosen
            with costs.phase("polish"):
                value = energy.at(solved.chosen) + discounts.owed[at].sum() - problem.offset
                near, best = search._polished(mesh.q[at], value, target, budget)
                search = search.with_bracket(search.bracket.merged(Bracket(best)))
                if solved.dual is not None and search._is_lagging(target):
                    found = search._fused_with_beliefs(solved.dual, target, budget)
                    search = search.with_bracket(search.bracket.merged(Bracket(found)))
            with costs.phase("refine"):
                wary = self._wariness
                losses = weak_cells.of_discounts(mesh, solved.dual, everyone, discounts, at, wary)
                return search._planned(solved, losses, near, target), costs, solved.dual
        except Stopped as stop:
            return search.stopped(stop.status), costs, None
        except MemoryError:
            return search.stopped(Status.MEMORY_LIMIT), costs, None

    @property
    def _wariness(self) -> float:
        return self.tuning.wariness * self.pace.wariness

    def _cut(self, energy: MeshEnergy, target: float, budget: Budget) -> _Solved:
        problem, flips = self.part.problem, self.part.flips
        assert self.cutter is not None and flips is not None
        return _Solved(*prove_by_cut(problem, flips, energy, self.cutter, budget, target / 16))

    def _swept(self, energy: MeshEnergy, target: float, budget: Budget) -> _Solved:
        """Sweep for as long as that raises the bound by a fair share of the gap."""
        part, tuning, pace = self.part, self.tuning, self.pace
        dual = Dual(part.problem, energy, self.is_stiff, part.stages)
        if self.sketch is not None:
            dual.start_from(self.sketch)
        elif self.is_stiff.all() and part.flips is not None:
            first_messages.across_a_cut(dual, part.flips, tuning.surplus, budget)
        negligible = min(pace.negligible, tuning.rough_cost)
        momentum = tuning.frustrated_momentum if part.flips is None else tuning.momentum
        care = Care(0.1 * negligible / pace.effort, tuning.leeway / pace.effort, momentum)
        bound, upper, is_rising = Bound(-math.inf), self.bracket.point.energy, False
        passes = int(tuning.block_passes.of(math.sqrt(part.problem.size))) * pace.effort
        for _ in range(tuning.most_blocks):
            dual.relax(passes, care, budget)
            has_settled = dual.is_settled
            last, bound = bound, max(bound, prove_bound(dual, care, budget))
            is_rising = bound - last > 0.003 * (upper - bound) and not has_settled
            is_over = upper - bound <= target or budget.stop_reason()
            if is_over or not is_rising or bound - last < tuning.worthwhile_gain * (upper - bound):
                break
        return _Solved(bound, dual.decode(), dual, is_rising)

    def _polished(
        self, q: Floats, value: float, target: float, budget: Budget
    ) -> tuple[Point, Point]:
        """Return the local optimum near the mesh point q, where F is `value`, and the best one."""
        part, best = self.part, self.bracket.point
        if self.bracket.gap <= target:
            return best, best
        near = polish.polished(part, q, best, target, self.tuning, budget)
        if not self.counts_polishing:
            return near, Point(value, logit(q))
        best = polish.better(best, near)
        has_gone_uphill = best.energy > value + term_allowance(part.problem)
        if best.energy - self.bracket.lower > target and (has_gone_uphill or self.pace.idle_rounds):
            found = polish.thoroughly_polished(part, q, best, target, self.tuning, budget)
            best = polish.better(best, found)
        if near.energy > value and part.flips is None:
            near = Point(value, logit(q))
        return near, best

    def _is_lagging(self, target: float) -> bool:
        """Whether this round has done so little that the best point may be at fault."""
        is_poor = self.bracket.gap > max(target, self.tuning.poor_round * self.pace.best_gap)
        return is_poor and self.counts_polishing and bool(self.part.problem.is_interior.all())

    def _fused_with_beliefs(self, dual: Dual, target: float, budget: Budget) -> Point:
        """Polish the labels that each variable prefers by itself, and take the better clusters.

        Where domain walls are wide, these labels place them better than labels chosen in turn.
        """
        problem, mesh, tuning = self.part.problem, self.mesh, self.tuning

        def settled(logits: Floats) -> Point:
            fields = edge_fields(problem, logits.clip(-40, 40))
            return polish.settled_point(problem, fields, target, tuning, budget, within=self.part)

        found = settled(logit(mesh.q[mesh.start[:-1] + dual.best_labels(np.arange(problem.size))]))
        best = self.bracket.point.logits
        both = fused(problem, best, found.logits, tuning.rival_distance)
        return found if np.array_equal(both, best) else polish.better(found, settled(both))

    def _planned(self, solved: _Solved, losses: Floats, near: Point, target: float) -> "MeshSearch":
        """Return the search with the mesh and the pace of its next round."""
        problem, mesh, tuning, gap = self.part.problem, self.mesh, self.tuning, self.bracket.gap
        if dual := solved.dual:
            dips = weak_cells.of_stiff_edges(dual, np.arange(problem.size), mesh, self._wariness)
            losses = np.maximum.reduce([losses, dips, weak_cells.of_kinks(dual, mesh)])
            if self.is_stiff.all() and self.part.flips is not None:
                losses = self._reweighed(losses, dual, target)
        guessed = float(np.maximum.reduceat(losses, mesh.start[:-1]).sum())
        _, shrink, gap_share, target_share = tuning.by_cuts if self.by_cuts else tuning.by_sweeps
        negligible = max(gap_share * min(gap, guessed), target_share * target) / problem.size
        if self.part.flips is None:
            # No mesh closes the part of the gap that frustration opens.
            negligible = max(negligible, 0.01 * gap / problem.size)
        if gap > target:
            centres = np.column_stack([self.bracket.point.logits, near.logits])
            is_weak = losses > negligible
            if self.pace.idle_rounds >= 2:
                # A variable with one cell has no neighbouring cells to guess its loss from.
                is_weak[mesh.start[:-1][mesh.counts == 2]] = True
            mesh = refined(mesh, is_weak, centres, shrink)
        pace = self.pace.after(gap, guessed, negligible, solved.is_rising)
        search = replace(self, mesh=mesh, sketch=dual.sketch() if dual else None, pace=pace)
        return search if gap <= target else search._unless_stuck(mesh is not self.mesh)

    def _reweighed(self, losses: Floats, dual: Dual, target: float) -> Floats:
        """Correct the guessed losses by where the gap really arises."""
        mesh, point, is_lagging = self.mesh, self.bracket.point, self._is_lagging(target)
        # If rounds keep failing, the spared variables may be the cause.
        is_sparing = self.is_thrifty and self.pace.idle_rounds < 2
        if not (is_lagging or is_sparing):
            return losses
        blamed = weak_cells.of_the_gap(dual, mesh, point.logits)
        if is_sparing:
            least = self.tuning.blameless * self.bracket.gap / len(mesh.counts)
            losses = losses * (np.add.reduceat(blamed, mesh.start[:-1]) > least).repeat(mesh.counts)
        return np.maximum(losses, self.tuning.blame * blamed) if is_lagging else losses

    def _unless_stuck(self, has_finer_mesh: bool) -> "MeshSearch":
        """Return the search, or if its rounds have stopped paying, one by cuts or an ended one."""
        problem, tuning, idle_rounds = self.part.problem, self.tuning, self.pace.idle_rounds
        rounding = term_allowance(problem) + 8 * errors_of_sums(problem).sum()
        if idle_rounds and self.bracket.gap <= 4 * rounding:
            return self.stopped(Status.PRECISION_LIMIT)
        if self.by_cuts:
            return self if has_finer_mesh else self.stopped(Status.STALLED)
        patience = tuning.frustrated_patience if self.part.flips is None else tuning.patience
        if idle_rounds < patience:
            return self
        is_soft = (np.abs(problem.weights / problem.rho) <= tuning.cut_strength).all()
        if self.cutter is None or not is_soft:
            return self.stopped(Status.STALLED)
        return replace(self, by_cuts=True, is_stiff=np.zeros_like(self.is_stiff), sketch=None)


def prove_by_cut(
    problem: Problem,
    flips: Flags,
    energy: MeshEnergy,
    cutter: Cutter,
    budget: Budget,
    tolerance: float = math.inf,
) -> tuple[Bound, Ints]:
    """Return what one cut of a discounted energy proves of F, and the best labels."""
    chosen, least = ishikawa.minimise(energy, flips, cutter, budget, tolerance)
    return Bound(least - problem.offset - term_allowance(problem)), chosen


def _widened(part: Part, bottom: Floats, top: Floats, tuning: Tuning) -> tuple[Floats, Floats]:
    """Widen the ranges until the two ends of each rigid edge have the same one.

    Such an edge would copy the end of one range into the other, as a kink of slope W inside a cell.
    """
    problem = part.problem
    is_rigid = np.abs(problem.weights) > 10 * np.abs(problem.rho)
    is_rigid &= ~edges_apart(problem, part.lo, part.hi, tuning.apart)
    forest = signed_forest(problem.size, problem.edges, problem.weights * is_rigid)
    flipped, cluster = forest.flipped, forest.component
    # These are each cluster's distances from 0 and from 1, as its first variable sees them.
    down, up = np.ones((2, problem.size))
    np.minimum.at(down, cluster, np.where(flipped, 1 - top, bottom))
    np.minimum.at(up, cluster, np.where(flipped, bottom, 1 - top))
    frustrated = cluster[problem.edges[forest.conflicts, 0]]
    down[frustrated] = up[frustrated] = np.minimum(down, up)[frustrated]
    down, up = np.where(flipped, [up[cluster], down[cluster]], [down[cluster], up[cluster]])
    # An end at 0 or 1 itself makes no kink at all.
    reaches_zero, reaches_one = down < 1e-3 * (1 - up), up < 1e-3 * (1 - down)
    return np.where(reaches_zero, 0.0, down), np.where(reaches_one, 1.0, 1 - up)
