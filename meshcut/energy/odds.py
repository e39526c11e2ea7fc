"""The Bethe message equations on odds, e^field, which need no exp or log inside a sweep.

These kernels stand in for the general ones in `envelope` and `propagation` where they `apply`.
"""

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import UNIT_ROUNDOFF
from meshcut.jit import formula, kernel

# A product of all the odds at a variable, and of one more edge's, stays a normal number.
_LARGEST_FIELD = 340.0


def apply(problem: Problem) -> bool:
    return problem.is_bethe and bool((problem.field_sizes <= _LARGEST_FIELD).all())


def outward(values: Floats, direction: int) -> Floats:
    """Fields moved down (−1) or up (+1) by more than a conversion to or from odds can err."""
    return values + direction * 8 * UNIT_ROUNDOFF * (1 + np.abs(values))


@formula
def _message(total: float, received: float, coupling: float) -> float:
    """The odds sent along an edge by a variable whose total includes those `received` from it."""
    return (received + total * coupling) / (received + total)


@kernel
def send(
    start: Ints, ends: Ints, variable_at: Ints, priors: Floats, couplings: Floats, odds: Floats,
    stale: Flags, tolerance: float, first: int, last: int, step: int,
) -> int:  # fmt: skip
    work = 0
    for i in range(first, last, step):
        if not stale[i]:
            continue
        stale[i] = False
        work += 1 + start[i + 1] - start[i]
        total = priors[i]
        for slot in range(start[i], start[i + 1]):
            total *= odds[ends[slot]]
        for slot in range(start[i], start[i + 1]):
            far = ends[slot] ^ 1
            sent = _message(total, odds[far ^ 1], couplings[far >> 1])
            moved = abs(sent - odds[far]) > (tolerance + 1e-14) * sent
            odds[far] = sent if moved else odds[far]
            stale[variable_at[far]] |= moved
    return work


@kernel
def tighten(
    start: Ints, ends: Ints, variable_at: Ints, priors: Floats, couplings: Floats, lowest: Floats,
    highest: Floats, stale: Flags, tolerance: float, share_of_width: float,
    first: int, last: int, step: int,
) -> int:  # fmt: skip
    work = 0
    for i in range(first, last, step):
        if not stale[i]:
            continue
        stale[i] = False
        work += 1 + start[i + 1] - start[i]
        total_lo = total_hi = priors[i]
        for slot in range(start[i], start[i + 1]):
            total_lo *= lowest[ends[slot]]
            total_hi *= highest[ends[slot]]
        # A message moves by less, in proportion, than the total and the coupling that it is from.
        slack = UNIT_ROUNDOFF * (start[i + 1] - start[i] + 24)
        for slot in range(start[i], start[i + 1]):
            far = ends[slot] ^ 1
            from_lo = _message(total_lo, lowest[far ^ 1], couplings[far >> 1])
            from_hi = _message(total_hi, highest[far ^ 1], couplings[far >> 1])
            new_lo = max(lowest[far], min(from_lo, from_hi) * (1 - slack))
            new_hi = min(highest[far], max(from_lo, from_hi) * (1 + slack))
            gain = new_lo * highest[far] - lowest[far] * new_hi
            enough = (tolerance * new_hi + share_of_width * (new_hi - new_lo)) * lowest[far]
            lowest[far], highest[far] = new_lo, new_hi
            stale[variable_at[far]] |= gain > enough
    return work
