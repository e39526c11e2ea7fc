"""Narrows one box around many small problems at once, and brackets each of them from it.

The F of problems laid side by side is the sum of theirs. So its minimisers are theirs in every
combination, and a box around those holds the minimisers of each.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints
from meshcut.energy.edge import add_compensated
from meshcut.energy.evaluate import energy_terms
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import term_allowances
from meshcut.local.messages import Messages
from meshcut.local.propagation import aligned
from meshcut.runtime.budget import Budget, Status, Stopped
from meshcut.runtime.jit import kernel
from meshcut.solver.bound.on_a_box import extreme_corners
from meshcut.solver.context import Context
from meshcut.solver.pipeline import narrowing_boxes
from meshcut.solver.reduce.detach import prove_detachment
from meshcut.solver.rivals import nearest_rival
from meshcut.solver.run import Ending
from meshcut.solver.types import Box, Bracket, Point


class _Union:
    """Problems side by side in one, with their offsets kept apart."""

    def __init__(self, members: list[Problem]) -> None:
        sizes, edge_counts = np.array([(each.size, len(each.edges)) for each in members]).T
        arrays = zip(*(each.parameters for each in members), strict=True)
        theta, c, edges, weights, rho = map(np.concatenate, arrays)
        self._starts = np.append(0, np.cumsum(sizes))
        edges += np.repeat(self._starts[:-1], edge_counts)[:, None]
        self.problem = Problem(theta, c, edges, weights, rho)
        self.owner = np.repeat(np.arange(len(members)), sizes)  # of each variable
        self._term_owner = np.append(self.owner, self.owner[edges[:, 0]])
        self._offsets = np.array([each.offset for each in members], dtype=np.float64)

    def totals(self, at_variables: Floats | Flags) -> Floats:
        return np.bincount(self.owner, at_variables, len(self._offsets)).astype(np.float64)

    def energies(self, logits: Floats) -> Floats:
        """Return each member's F, summed as `evaluate.energy` would sum it."""
        return _sums(-self._offsets, self._term_owner, energy_terms(self.problem, logits))

    def prove_bounds(self, box: Box, guess: Point) -> Floats:
        """Detach every variable, and do for each member what `Detachment.prove_total` does.

        A constant has its own rounding taken off, so no member pays for the size of another.
        """
        detachment = prove_detachment(self.problem, box, guess, np.zeros(len(self.owner), np.bool_))
        totals = _sums(-self._offsets, self.owner, detachment.constants)
        return totals - 4 * UNIT_ROUNDOFF * np.abs(totals)

    def points(self, logits: Floats, energies: Floats) -> Iterator[Point]:
        return map(Point, energies.tolist(), np.split(logits, self._starts[1:-1]))


@kernel
def _sums(firsts: Floats, owner: Ints, terms: Floats) -> Floats:
    """Add each term to its owner's first value, in compensated sums."""
    totals, lost = firsts.copy(), np.zeros(len(firsts))
    for k in range(len(terms)):
        totals[owner[k]], lost[owner[k]] = add_compensated(
            totals[owner[k]], lost[owner[k]], terms[k]
        )
    for k in range(len(totals)):
        totals[k] += lost[k]
    return totals


def search_side_by_side(
    problems: list[Problem], targets: Floats, context: Context, polishing: Budget
) -> list[Ending]:
    """Return an ending for each problem, which must have c > 0 throughout.

    The status is `TIME_LIMIT` where a problem still needs a search of its own.
    """
    union, first, bounds = _Union(problems), None, np.full(len(problems), -np.inf)
    with suppress(Stopped):
        for box in narrowing_boxes(union.problem, float(targets.min()), context):
            first = first or box
            with context.phase("detach"):
                guess = Point(np.inf, (box.lo + box.hi) / 2, box.middle_fields)
                bounds = np.fmax(bounds, union.prove_bounds(box, guess))
                energies = union.energies(guess.logits)
            if (energies - bounds <= targets).all():
                break
    assert first is not None  # the envelope gives a box under any limit
    with context.phase("polish"):
        messages, stale = Messages(union.problem, box.middle_fields), np.ones(len(box.lo), bool)
        messages.settle(1e-11, 200, polishing, stale=stale)
        logits, is_settled = aligned(union.problem, messages.logits()), union.totals(stale) == 0
        polished = union.energies(logits)
        is_better = polished <= energies + union.totals(term_allowances(union.problem)) / 64
        logits = np.where(is_better[union.owner], logits, guess.logits)
        energies = np.where(is_better, polished, energies)
        is_done = is_settled & is_better & (energies - bounds <= targets)
    points, endings = union.points(logits, energies), []
    corners = extreme_corners(union.problem, first.lo, first.hi)
    rivals = zip(*(union.points(at, union.energies(at)) for at in corners), strict=True)
    for k, bracket in enumerate(map(Bracket, points, bounds.tolist(), rivals)):
        if is_done[k]:
            rival = nearest_rival(problems[k], bracket, context.tuning, polishing)
            endings.append(Ending(bracket, rival=rival))
        else:
            endings.append(Ending(bracket, Status.TIME_LIMIT))
    return endings
