"""Looks for a candidate, a mesh and messages with which `prove_limits` finds a ceiling.

A variable *fails* while the messages show some label above the candidate to be as good. More passes
may cure that. If not, either a *rival* optimum is as good there and lifts the candidate, or the
mesh is too coarse and is refined. The proof asks only that the mesh reaches the top of the box, and
that the rim stays there.
"""

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.energy.evaluate import logit, sigmoid
from meshcut.local.fusion import differences
from meshcut.mesh.grading import graded_mesh, refined, restarted
from meshcut.mesh.labels import table_sizes
from meshcut.mesh.points import Mesh
from meshcut.mesh.tables import MeshEnergy, no_energy
from meshcut.runtime.budget import Budget
from meshcut.runtime.simd import LANES
from meshcut.solver.dual import first_messages, weak_cells
from meshcut.solver.dual.discounts import prove_discounted, prove_discounts
from meshcut.solver.dual.dual import Dual
from meshcut.solver.dual.sweeps import Care
from meshcut.solver.narrow.candidate import SAME_LOGIT, Candidate
from meshcut.solver.narrow.ceiling import last_points_under, prove_limits
from meshcut.solver.narrow.ceiling_mesh import first_cells, grading_above, kinds_of
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Stages

_MENDING_ROOM = 1.5  # new rows are written beside the old ones, whose arrays may have to be copied


class CeilingSearch:
    """The candidate of one side of a tile, and the dual on the mesh above it."""

    def __init__(
        self, candidate: Candidate, margin: float, stages: Stages, tuning: Tuning, budget: Budget
    ) -> None:
        """`margin` is how much higher F is at the top of the box, for each free variable."""
        self.candidate, self._tuning, self._budget = candidate, tuning, budget
        problem, bottom, top = candidate.problem, candidate.points, candidate.top
        self._kinds = kinds_of(candidate, tuning)
        self._is_stiff = self._kinds.is_stiff
        # A push raises F by about its square at each variable, which sets the scale of all gains.
        self._scale = candidate.push**2
        self._negligible = tuning.negligible_failure * self._scale
        tolerance, leeway = tuning.ceiling_tolerance * self._scale, tuning.ceiling_leeway
        self._care = Care(tolerance, leeway, tuning.momentum, self._negligible, tuning.kept_share)
        self._failures = np.zeros(problem.size, dtype=np.int64)
        self._grading = grading_above(candidate, margin, self._kinds, tuning)
        everyone, mesh = np.arange(problem.size), graded_mesh(bottom, top, self._grading, LANES)
        energy = self._with_rows(no_energy(problem, compact=True), everyone, mesh)
        self.dual = Dual(problem, energy, self._is_stiff, stages)
        self._limit_first_rises(everyone)
        # The survey has no stiff edges, but passes soon correct its messages on a few of them.
        is_mostly_soft = self._is_stiff.sum() <= tuning.stiff_share * len(problem.edges)
        if candidate.sketch is not None and is_mostly_soft:
            self.dual.start_from(candidate.sketch)
        elif self._grading.growth < tuning.shallow_growth and not self._is_stiff.any():
            first_messages.along_a_path(self.dual)
        else:
            margins = np.where(candidate.is_free, max(margin, 0), 0.0)
            first_messages.above_a_candidate(self.dual, margins, budget)

    def limits(self, memory: float) -> tuple[Floats, Candidate]:
        """Search within this many bytes, and return logits that no minimiser passes.

        Also returns the candidate lifted to them, which is a guess at their wall.
        """
        tuning, dual = self._tuning, self.dual
        # A fine mesh is dear to mend, and its small margins take many passes to tell apart.
        passes = least = int(tuning.ceiling_passes.of(dual.energy.labels.counts.mean() ** 2))
        count, cost, mended, tried = int(self.candidate.is_free.sum()), np.inf, np.inf, np.inf
        for _ in range(tuning.ceiling_rounds):
            dual.relax(passes, self._care, self._budget)
            last_cost, cost = cost, self._cost()
            guessed = last_points_under(dual, np.full(dual.problem.size, cost / tuning.kept_share))
            if cost <= tried / 10 and self._share_left(guessed) < tuning.share_left:
                limits = prove_limits(dual, self._care, self._budget)
                most_left = 2 * tuning.share_left if self._failing().any() else np.inf
                # Lifting is dear and only raises the limits, so they are checked before it too.
                if self._share_left(sigmoid(limits)) < most_left:
                    lifted = self._lifted_to(limits)
                    if self._share_left(lifted.points) < most_left:
                        return limits, lifted
                tried = self._cost()
                continue  # the whole pass has stirred messages that had been left to drift
            if _MENDING_ROOM * dual.bytes_held > memory or self.is_exhausted:
                break
            # While the failures dwindle, the messages are still spreading the slack.
            failing = self._failing()
            last_count, count = count, int(failing.sum())
            dwindles = count < tuning.dwindling * last_count or cost < tuning.dwindling * last_cost
            if not dwindles or failing.mean() < tuning.few_failing:
                self._mend(failing)
                # If the last mending did little, the messages may need longer to follow it.
                is_slow = count > tuning.dwindling * mended and cost < tuning.creeping * last_cost
                mended = count
                passes = min(2 * passes, tuning.most_passes) if is_slow else least
        limits = prove_limits(dual, self._care, self._budget)
        return limits, self._lifted_to(limits)

    def _lifted_to(self, limits: Floats) -> Candidate:
        """Return the candidate that results if each variable is held up at its limit."""
        last = self.candidate
        is_loose = last.is_free & (limits > last.logits + self._tuning.wall_step * last.push)
        # A rigid edge has equal ends, and its messages would run to their extremes if those parted.
        lowest, problem = np.where(is_loose, limits, last.logits), last.problem
        strong = problem.edges[problem.weights > self._tuning.strongest_squeezed * problem.rho]
        is_level = np.ptp(last.logits[strong], axis=1) < SAME_LOGIT
        rigid = strong[is_level & is_loose[strong].any(axis=1)]
        np.maximum.at(lowest, rigid, lowest[rigid[:, ::-1]])
        is_loose[rigid] = True
        return last.lifted(is_loose, lowest, self._budget)

    def _cost(self) -> float:
        """Return about how far the messages let F fall under its value at the candidate."""
        labels, messages = self.dual.energy.labels, self.dual.messages
        return messages.beliefs[labels.start[:-1]].sum() + messages.shortfalls.clip(0).sum()

    @property
    def is_exhausted(self) -> bool:
        """Whether stiff edges have taken so long that bounding F directly would be quicker."""
        tuning = self._tuning
        is_slow = self.dual.passes > tuning.stiff_passes and self._cost() > tuning.hopeless_cost
        return is_slow and self._is_stiff.mean() > tuning.stiff_share

    def _share_left(self, limits: Floats) -> float:
        """Return how much of the room above the candidate these limits would leave."""
        bottom, top = self.candidate.points, self.candidate.top
        return (np.minimum(limits, top) - bottom).sum() / max((top - bottom).sum(), 1e-300)

    def _failing(self) -> Flags:
        labels, messages = self.dual.energy.labels, self.dual.messages
        failing = messages.beliefs[labels.start[:-1]] > self._negligible
        failing[self.dual.problem.edges[messages.shortfalls > self._negligible]] = True
        return failing & (labels.counts > 1)

    def _mend(self, failing: Flags) -> None:
        """Lift the clusters that are as good higher up, and refine the mesh around the others."""
        old, dual, tuning = self.candidate, self.dual, self._tuning
        problem, labels = old.problem, dual.energy.labels
        chosen = dual.best_labels(np.flatnonzero(failing))
        preferred = np.where(chosen > 0, logit(labels.q[labels.start[:-1] + chosen]), old.logits)
        rival = old.rival_near(chosen > 0, preferred, self._budget)
        clusters = differences(problem, old.logits, rival, tuning.distinct)
        is_tied = clusters.rise < tuning.tie * self._scale * clusters.size
        self._lift(clusters.variables[is_tied], failing, preferred, rival)

        # A lift works out every logit afresh, so most differ by rounding alone.
        has_moved = abs(self.candidate.logits - old.logits) > SAME_LOGIT
        is_near = np.zeros_like(failing)
        is_near[problem.edges[problem.edges_at(np.flatnonzero(failing))]] = True
        is_near[clusters.variables] = True
        variables = np.flatnonzero((is_near | has_moved) & (labels.counts > 1))
        mesh, has_moved = labels.mesh_of(variables), has_moved[variables]
        new = self._refined(variables, mesh, rival[variables], ~has_moved)
        if has_moved.any():
            cells = first_cells(self.candidate, variables, self._kinds, tuning) * has_moved
            # A new first point within rounding of the old one would leave a cell of no width.
            firsts = np.where(has_moved, self.candidate.points[variables], mesh.q[mesh.start[:-1]])
            new = restarted(new, firsts, cells, self._grading.growth)
        if (is_new := has_moved | (new.counts > mesh.counts)).any():
            self._remesh(variables[is_new], new.rows(is_new))
        dual.messages.stale[:, is_near] = True

    def _lift(self, tied: Ints, failing: Flags, preferred: Floats, rival: Floats) -> None:
        """Lift the tied variables to the rival.

        A variable that keeps failing is lifted too, at last to the top, and left to a later pass.
        That happens sooner once only a handful fail, as a finer mesh seldom cures those.
        """
        self._failures += failing * (4 if failing.sum() <= self._tuning.a_handful else 1)
        is_lifted = failing & (self._failures > self._tuning.most_failures)
        logits = np.where(is_lifted, np.maximum(rival, preferred), rival)
        logits[self._failures > 1.5 * self._tuning.most_failures] = np.inf
        is_lifted[tied] = True
        if is_lifted.any():
            self.candidate = self.candidate.lifted(is_lifted, logits, self._budget)

    def _refined(self, variables: Ints, mesh: Mesh, rival: Floats, is_wanted: Flags) -> Mesh:
        """Split the cells that lose most at each wanted one of these variables."""
        dual, tuning, logits = self.dual, self._tuning, self.candidate.logits[variables]
        discounts = prove_discounts(self._kinds.as_bent, variables, mesh, self._is_stiff, True)
        losses = np.maximum.reduce(
            [
                weak_cells.of_discounts(mesh, dual, variables, discounts),
                weak_cells.of_stiff_edges(dual, variables, mesh, tuning.wariness),
                weak_cells.around(mesh, np.where(rival > logits + 0.01, rival, np.nan)),
            ]
        )
        worst = np.maximum.reduceat(losses, mesh.start[:-1])
        typical = worst.sum() / max(len(worst), 1)
        least = np.maximum(tuning.weak_share * worst, tuning.mean_share * typical)
        is_weak = losses > np.where(is_wanted, least, np.inf).repeat(mesh.counts)
        return refined(mesh, is_weak, np.column_stack([logits, rival]), tuning.ceiling_shrink)

    def _remesh(self, variables: Ints, mesh: Mesh) -> None:
        """Give these variables new rows."""
        dual = self.dual
        in_use = table_sizes(dual.energy.labels.counts, dual.problem.edges).sum()
        if dual.energy.table_start[-1] > self._tuning.most_waste * in_use:
            dual.pack()
        sketch = dual.sketch()
        dual.move_to(self._with_rows(dual.energy, variables, mesh), variables, sketch)
        self._limit_first_rises(variables)

    def _with_rows(self, energy: MeshEnergy, variables: Ints, mesh: Mesh) -> MeshEnergy:
        problem, is_stiff, budget = self.candidate.problem, self._is_stiff, self._budget
        return prove_discounted(problem, energy, variables, mesh, is_stiff, budget, anchored=True)

    def _limit_first_rises(self, variables: Ints) -> None:
        """Make each stiff message fall in its first cell as steeply as its edge at the candidate.

        Otherwise the edge would dip between the first two points, and its ends would always fail.
        """
        problem, labels = self.dual.problem, self.dual.energy.labels
        edges = problem.edges_at(variables)
        if not len(edges := edges[self._is_stiff[edges]]):
            return
        ends, degrees = problem.edges[edges], problem.degrees.clip(1)
        spare = 0.1 * self.candidate.slopes / degrees
        firsts = labels.start[ends]
        rises = -(self.candidate.messages.fields[edges] + spare[ends]) * labels.cell[firsts]
        # The message to the child carries the edge's share of the child's entropy.
        at = firsts[:, 0]
        tangent = logit(labels.q[at]).clip(-50, 50) * labels.cell[at]
        rises[:, 0] -= problem.rho[edges] * (labels.entropy[at] - labels.entropy[at + 1] - tangent)
        limits = np.where(labels.q[firsts] > 1e-11, rises, np.inf)
        self.dual.messages.first_rise.reshape(-1, 2)[edges] = limits
