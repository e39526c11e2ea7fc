"""Runs a compiled sweep back and forth, in pieces short enough to stop between."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from meshcut.arrays import Flags, Ints
from meshcut.budget import Budget
from meshcut.jit import formula, in_place
from meshcut.lanes import any_of_eight

Run = tuple[int, int, int]  # the arguments of `range`

# On a small problem, even thousands of sweeps cost little.
_LEAST_SIZE = 2_000
_WORK_PER_CALL = 20_000  # under this, a call from Python costs more than its sweep
_LEAST_WORK = 100


def pieces(cumulative_work: Ints, work_per_piece: int) -> list[tuple[int, int]]:
    """Split the items into runs of about this much work."""
    count = len(cumulative_work) - 1
    if cumulative_work[-1] <= work_per_piece:
        return [(0, count)]
    marks = np.arange(work_per_piece, cumulative_work[-1], work_per_piece)
    cuts = np.unique([0, *np.searchsorted(cumulative_work, marks), count])
    return list(pairwise(cuts.tolist()))


def sweep_until_settled(
    sweep: Callable[[Run], int],
    start: Ints,
    most_sweeps: int,
    budget: Budget | None,
    ends_per_piece: int = 1_000_000,
) -> bool:
    """Repeat `sweep`, which returns the work it found to do, and say whether the work ran out.

    The cap is on work, so a sweep that visits few variables counts for little.
    """
    runs = pieces(start, ends_per_piece)
    directions = [(a, b, 1) for a, b in runs], [(b - 1, a - 1, -1) for a, b in reversed(runs)]
    size = len(start) + int(start[-1])
    work_left, turn = most_sweeps * max(size, _LEAST_SIZE), 0
    while work_left > 0:
        work = 0
        for run in directions[turn % 2]:
            if budget is not None and budget.stop_reason():
                return False
            work += sweep(run)
        if work == 0:
            return True
        work_left -= max(work, size // 50, _LEAST_WORK)
        turn += 1
    return False


@formula
def next_flagged(flags: Flags, i: int, stop: int, step: int) -> int:
    """The first flagged index of range(i, stop, step), or `stop`. The step is 1 or −1."""
    while i != stop and not flags[np.uint64(i)]:
        i += step
        while (stop - i) * step >= 8 and not any_of_eight(flags, min(i, i + 7 * step)):
            i += 8 * step
    return i


def sweep_of(visit: Callable[[Any, Flags, Any], int]) -> Callable[[Any, Flags, Run], int]:
    """A sweep of the stale variables, from a formula that visits one and returns its work.

    It turns and sweeps again while it has found only a little to do.
    """

    def sweep(state: Any, stale: Flags, run: Run) -> int:
        (first, stop, step), total = run, 0
        while total < _WORK_PER_CALL:
            i, work = next_flagged(stale, first, stop, step), 0
            while i != stop:
                stale[np.uint64(i)] = False
                work += visit(state, stale, np.uint64(i))
                i = next_flagged(stale, i + step, stop, step)
            if work == 0:
                break
            total += max(work, abs(stop - first) // 10, _LEAST_WORK)
            first, stop, step = stop - step, first - step, -step
        return total

    return in_place(sweep)
