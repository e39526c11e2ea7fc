"""Runs a compiled sweep back and forth, in pieces short enough to stop between."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from meshcut.arrays import Flags, Ints
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import formula, in_place
from meshcut.runtime.simd import any_of_eight
from meshcut.runtime.threads import team

Run = tuple[int, int, int]  # the arguments of `range`

# On a small problem, even thousands of sweeps cost little.
_LEAST_SIZE = 2_000
_WORK_PER_CALL = 20_000  # under this, a call from Python costs more than its sweep
_LEAST_WORK = 100
_LEAST_ENDS_FOR_A_THREAD = 130_000


def pieces(cumulative_work: Ints, work_per_piece: int) -> list[tuple[int, int]]:
    """Split the items into runs of about this much work."""
    count = len(cumulative_work) - 1
    if cumulative_work[-1] <= work_per_piece:
        return [(0, count)]
    marks = np.arange(work_per_piece, cumulative_work[-1], work_per_piece)
    cuts = np.unique([0, *np.searchsorted(cumulative_work, marks), count])
    return list(pairwise(cuts.tolist()))


def sweep_until_settled(
    sweep: Callable[[Run, int], int],
    start: Ints,
    most_sweeps: int,
    budget: Budget | None,
    ends_per_piece: int = 1_000_000,
    reach: float = math.inf,
) -> bool:
    """Repeat `sweep`, which returns the work it found to do, and say whether the work ran out.

    The cap is on work, so a sweep that visits few variables counts for little. If a visit touches
    only what belongs to variables within `reach` of its own number, far pieces share the cores.
    """

    def swept(run: Run) -> int | None:
        return None if budget is not None and budget.stop_reason() else sweep(run, work_left)

    shifts = _shifts(start, ends_per_piece, reach)
    directions = (
        [[(a, b, 1) for a, b in shift] for shift in shifts],
        [[(b - 1, a - 1, -1) for a, b in shift] for shift in reversed(shifts)],
    )
    size = len(start) + int(start[-1])
    work_left, turn = most_sweeps * max(size, _LEAST_SIZE), 0
    with team(len(shifts[0])) as each:
        while work_left > 0:
            works = [work for shift in directions[turn % 2] for work in each(swept, shift)]
            if None in works or not any(works):
                return None not in works
            work_left -= max(sum(works), size // 50, _LEAST_WORK)
            turn += 1
    return False


def _shifts(start: Ints, most_ends: int, reach: float) -> list[list[tuple[int, int]]]:
    """Groups of runs. No two in a group reach the same variable, so their order cannot matter."""
    wide_enough = 3 * reach * (int(start[-1]) + 1) / len(start)
    runs = pieces(start, int(min(max(wide_enough, _LEAST_ENDS_FOR_A_THREAD), most_ends)))
    if len(runs) > 2 and all(b - a >= 2 * reach for a, b in runs[1:-1]):
        return [runs[::2], runs[1::2]]
    return [[run] for run in runs]


@formula
def next_flagged(flags: Flags, i: int, stop: int, step: int) -> int:
    """The first flagged index of range(i, stop, step), or `stop`. The step is 1 or −1."""
    while i != stop and not flags[np.uint64(i)]:
        i += step
        while (stop - i) * step >= 8 and not any_of_eight(flags, min(i, i + 7 * step)):
            i += 8 * step
    return i


def sweep_of(visit: Callable[[Any, Flags, Any], int]) -> Callable[..., int]:
    """A sweep of the stale variables, from a formula that visits one and returns its work.

    It turns and sweeps again while it has found only a little to do, and less than `most_work`.
    """

    def sweep(state: Any, stale: Flags, run: Run, most_work: int) -> int:
        (first, stop, step), total = run, 0
        while total < min(most_work, _WORK_PER_CALL):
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
