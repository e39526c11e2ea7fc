"""Narrows one box around many small problems at once, and brackets each of them from it.

The F of problems laid side by side is the sum of theirs. So its minimisers are theirs in every
combination, and a box around those holds the minimisers of each.
"""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, starts
from meshcut.energy.evaluate import energy_terms
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import term_allowances
from meshcut.local.messages import Messages
from meshcut.local.propagation import aligned
from meshcut.runtime.budget import Budget, Status, Stopped
from meshcut.solver.bound.on_a_box import extreme_corners
from meshcut.solver.context import Context
from meshcut.solver.pipeline import narrowing_boxes
from meshcut.solver.reduce.detach import prove_detachment
from meshcut.solver.rivals import nearest_rivals
from meshcut.solver.run import Ending
from meshcut.solver.types import Box, Bracket, Point


class _Union:
    """Problems side by side in one, with their offsets kept apart."""

    def __init__(self, members: list[Problem]) -> None:
        sizes, edge_counts = np.array([(each.size, len(each.edges)) for each in members]).T
        arrays = zip(*(each.parameters for each in members), strict=True)
        theta, c, edges, weights, rho = map(np.concatenate, arrays)
        self.starts, self._term_starts = starts(sizes), starts(1 + sizes + edge_counts).tolist()
        edges += np.repeat(self.starts[:-1], edge_counts)[:, None]
        self.problem = Problem(theta, c, edges, weights, rho)
        self.owner = np.repeat(np.arange(len(members)), sizes)  # of each variable
        owners = np.r_[: len(members), self.owner, self.owner[edges[:, 0]]]
        self._by_owner = np.argsort(owners, kind="stable")
        self._offsets = np.array([each.offset for each in members], dtype=np.float64)

    def totals(self, at_variables: Floats | Flags) -> Floats:
        return np.bincount(self.owner, at_variables, len(self._offsets)).astype(np.float64)

    def energies(self, logits: Floats) -> Floats:
        """Return each member's F."""
        return self._sums(energy_terms(self.problem, logits))

    def _sums(self, terms: Floats) -> Floats:
        """Add up each member's terms at variables and edges, less its offset, with one rounding."""
        ordered = np.append(-self._offsets, terms)[self._by_owner].data
        return np.array([math.fsum(ordered[a:b]) for a, b in pairwise(self._term_starts)])

    def prove_bounds(self, box: Box, guess: Point) -> Floats:
        """Detach every variable, and do for each member what `Detachment.prove_total` does.

        A constant has its own rounding taken off, so no member pays for the size of another.
        """
        detachment = prove_detachment(self.problem, box, guess, np.zeros(len(self.owner), np.bool_))
        totals = self._sums(np.append(detachment.constants, np.zeros(len(self.problem.edges))))
        return totals - 4 * UNIT_ROUNDOFF * np.abs(totals)


def search_side_by_side(
    problems: list[Problem], targets: Floats, context: Context, polishing: Budget
) -> list[Ending]:
    """Return an ending for each problem, which must have c > 0 throughout.

    The last steps run under the budget `polishing`. The status is `TIME_LIMIT` where a
    problem still needs a search of its own.
    """
    union = _Union(problems)
    problem, first, bounds = union.problem, None, np.full(len(problems), -np.inf)
    with suppress(Stopped):
        for box in narrowing_boxes(problem, float(targets.min()), context):
            first = first or box
            with context.phase("detach"):
                guess = Point(np.inf, (box.lo + box.hi) / 2, box.middle_fields)
                bounds = np.fmax(bounds, union.prove_bounds(box, guess))
                energies = union.energies(guess.logits)
            if (energies - bounds <= targets).all():
                break
    assert first is not None  # the envelope gives a box under any limit
    with context.phase("polish"):
        messages, stale = Messages(problem, box.middle_fields), np.ones(problem.size, np.bool_)
        messages.settle(1e-11, 200, polishing, stale=stale)
        logits, is_settled = aligned(problem, messages.logits()), union.totals(stale) == 0
        polished = union.energies(logits)
        is_better = polished <= energies + union.totals(term_allowances(problem)) / 64
        logits = np.where(is_better[union.owner], logits, guess.logits)
        energies = np.where(is_better, polished, energies)
        is_done = is_settled & is_better & (energies - bounds <= targets)
        corners, late = extreme_corners(problem, *first[:2]), replace(context, budget=polishing)
        rivals = nearest_rivals(problem, union.owner, logits, list(corners), late)
    points = map(Point, energies.tolist(), np.split(logits, union.starts[1:-1]))
    return [
        Ending(bracket, rival=rivals.get(k)) if is_done[k] else Ending(bracket, Status.TIME_LIMIT)
        for k, bracket in enumerate(map(Bracket, points, bounds.tolist()))
    ]
