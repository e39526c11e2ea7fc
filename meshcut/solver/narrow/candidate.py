"""Guesses at a ceiling: a point just above the optimum of an attractive tile. None is trusted."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from meshcut.arrays import Flags, Floats
from meshcut.energy.evaluate import edge_fields, energy, logit
from meshcut.energy.problem import Problem
from meshcut.local.fusion import differences
from meshcut.local.messages import MOST_PUSH, Forcing, Messages
from meshcut.mesh.grading import nearest_points, points_around
from meshcut.runtime.budget import Budget
from meshcut.solver.dual.dual import Sketch
from meshcut.solver.narrow.survey import Survey, survey
from meshcut.solver.narrow.tiles import rigidities
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Piece, Tile

SAME_LOGIT = 1e-9  # two logits this close differ by rounding alone
_LARGEST_LOGIT = 290.0  # whose odds, times a message's, are still a normal number
_ROUGH_SWEEPS, _DAMPED_SWEEPS = 30, 100


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fixed point of belief propagation in which every variable is pushed up a little.

    The push makes F slope upwards there, which is what lets a coarse mesh prove it a ceiling.
    """

    problem: Problem
    top: Floats  # of the box, as mesh points
    push: float
    messages: Messages
    forcing: Forcing
    logits: Floats
    sketch: Sketch | None  # of the survey that found it

    @cached_property
    def is_free(self) -> Flags:
        """Where the candidate is under the top of the box, so that there is something to prove."""
        return self.logits < self.forcing.highest - SAME_LOGIT

    @cached_property
    def points(self) -> Floats:
        return np.where(self.is_free, np.minimum(nearest_points(self.logits), self.top), self.top)

    @cached_property
    def slopes(self) -> Floats:
        """About the least that ∂F/∂q is at each free variable."""
        return self.problem.c * np.log1p(
            np.minimum(self.push * np.cosh(self.logits / 2), MOST_PUSH)
        )

    def on(self, piece: Piece, size: int) -> "Candidate":
        """Return the candidate of a piece that has `size` variables, and then a rim at the top."""
        problem, variables = piece.problem, piece.variables
        forcing = Forcing(*(array[variables] for array in self.forcing))
        forcing.lowest[size:] = forcing.highest[size:]
        messages = Messages(problem, self.messages.fields.ravel()[piece.ends])
        top, logits = self.top[variables], self.logits[variables]
        sketch = self.sketch and self.sketch.on(piece)
        return Candidate(problem, top, self.push, messages, forcing, logits, sketch)

    def lifted(self, where: Flags, logits: Floats, budget: Budget) -> "Candidate":
        """Return the candidate that results if these variables may not be under these logits."""
        return self.under(_raised(self.forcing, where, logits), where, budget)

    def rival_near(self, where: Flags, logits: Floats, budget: Budget) -> Floats:
        """Lift these variables, let them go, and return where they settle above the candidate."""
        if not where.any():
            return self.logits
        # The candidate itself holds the others up. A push would drag a soft wall past its best.
        released = Forcing(self.logits, self.forcing.highest, np.zeros_like(logits))
        held = self.roughly_under(_raised(released, where, logits), where, budget)
        return held.roughly_under(released, where, budget).logits

    def under(self, forcing: Forcing, moved: Flags, budget: Budget) -> "Candidate":
        """Return the fixed point under a forcing that differs from this one at `moved`."""
        messages, stale, tolerance = self.messages.copy(), moved.copy(), 0.02 * self.push
        if not messages.settle(tolerance, _ROUGH_SWEEPS, budget, forcing, stale):
            # Messages settle slowly between two variables that are held at a limit, but are known.
            logits, problem = messages.logits(forcing), self.problem
            is_held = np.minimum(logits - forcing.lowest, forcing.highest - logits) < SAME_LOGIT
            is_known = np.logical_and(*is_held[problem.edges].T)
            stale[problem.edges[is_known]] = True
            fields = messages.fields
            fields[is_known] = edge_fields(problem.with_edges(is_known), logits)
            messages = Messages(problem, fields)
            # Beside those variables, undamped messages can overshoot for ever.
            messages.settle(tolerance, _DAMPED_SWEEPS, budget, forcing, stale, damping=0.8)
        return replace(self, messages=messages, forcing=forcing, logits=messages.logits(forcing))

    def roughly_under(self, forcing: Forcing, moved: Flags, budget: Budget) -> "Candidate":
        # The work is limited in proportion to what moved, as a few messages may never settle.
        messages, sweeps = self.messages.copy(), _ROUGH_SWEEPS * min(0.1 + 20 * moved.mean(), 1)
        messages.settle(0.02 * self.push, int(sweeps), budget, forcing, moved.copy())
        return replace(self, messages=messages, forcing=forcing, logits=messages.logits(forcing))

    def taking(self, fields: Floats, senders: Flags, budget: Budget) -> "Candidate":
        """Return the fixed point that is reached if these senders' fields are replaced."""
        edges = self.problem.edges
        is_replaced, moved = senders[edges[:, ::-1]], senders.copy()
        moved[edges[is_replaced]] = True
        messages = Messages(self.problem, np.where(is_replaced, fields, self.messages.fields))
        return replace(self, messages=messages).roughly_under(self.forcing, moved, budget)

    def fused(self, other: Floats, fields: Floats, tuning: Tuning, budget: Budget) -> "Candidate":
        """Return the fixed point that is reached by taking another's better clusters.

        The other point is given by its logits and its fields.
        """
        is_better = np.zeros(self.problem.size, dtype=np.bool_)
        # F is submodular, so the clusters that rise can be judged apart from those that fall.
        for logits in np.minimum(self.logits, other), np.maximum(self.logits, other):
            clusters = differences(self.problem, self.logits, logits, tuning.distinct)
            is_better[clusters.variables[clusters.rise < 0]] = True
        return self.taking(fields, is_better, budget) if is_better.any() else self


def _raised(forcing: Forcing, where: Flags, logits: Floats) -> Forcing:
    lowest, highest, push = forcing
    return Forcing(np.where(where, logits.clip(lowest, highest), lowest), highest, push)


def first_candidate(
    tile: Tile, push: float, tuning: Tuning, budget: Budget
) -> tuple[Candidate, float]:
    """Guess the optimum, with the rim at the top of its box, and push it up by at most `push`.

    Also returns the *margin*: how much higher F is at the top of the box, for each free variable.
    """
    problem, everyone = tile.problem, np.ones(tile.problem.size, dtype=np.bool_)
    bottom, top = points_around(tile.box.lo, tile.box.hi)
    bottom[tile.size :] = top[tile.size :]
    found = survey(tile, bottom, top, tuning, budget)
    unpushed = _optimum_near(found, tile, top, push, tuning, budget)
    lowest, highest, _ = unpushed.forcing
    at_top = energy(problem, highest)
    room, height = at_top - energy(problem, unpushed.logits), (unpushed.top - unpushed.points).sum()
    # A push that used up most of what parts two phases would topple the better one.
    has_rival = room > 1e-3
    if has_rival:
        push = min(push, tuning.gentle_push.of(math.sqrt(room / max(height, 1))))
    push *= found.push_share
    # A mesh would need many points to climb from a logit of −100, and such ranges detach anyway.
    depth = tuning.deepest_logit.of(rigidities(problem, tile.box)[: tile.size].max())
    while True:
        deepest = np.minimum(lowest.clip(-depth), highest)
        forcing = Forcing(deepest, highest, np.full(problem.size, push))
        candidate = replace(unpushed, push=push).under(forcing, everyone, budget)
        margin = at_top - energy(problem, candidate.logits)
        if not has_rival or margin >= room / 2 or push < tuning.least_push:
            break
        push, depth = push / 2, depth + math.log(4)  # each then costs a quarter as much
    if margin <= 0:  # some clusters are better at the top, which it would take a mesh to find
        candidate = candidate.fused(highest, tile.box.highest_fields, tuning, budget)
        margin = at_top - energy(problem, candidate.logits)
    return candidate, margin / max(candidate.is_free.sum(), 1)


def _optimum_near(
    found: Survey, tile: Tile, top: Floats, push: float, tuning: Tuning, budget: Budget
) -> Candidate:
    """Propagate from a survey, and let each cluster take an end of the box if that is better."""
    problem, box, at_senders = tile.problem, tile.box, found.heights[tile.problem.edges[:, ::-1]]
    fields = (1 - at_senders) * box.lowest_fields + at_senders * box.highest_fields
    highest = logit(top).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    lowest = np.where(np.arange(problem.size) < tile.size, -_LARGEST_LOGIT, highest)
    forcing = Forcing(lowest, highest, np.zeros(problem.size))
    best = Candidate(problem, top, push, Messages(problem, fields), forcing, lowest, found.sketch)
    best = best.roughly_under(forcing, np.ones(problem.size, dtype=np.bool_), budget)
    if found.is_rough:
        best = best.fused(highest, box.highest_fields, tuning, budget)
        best = best.fused(box.lo.clip(lowest, highest), box.lowest_fields, tuning, budget)
    return best
