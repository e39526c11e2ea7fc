"""What the zeros in tables of any size imply: variables that they fix, or that no state is left."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np

from meshcut.arrays import Flags, Ints, States
from meshcut.errors import ModelError
from meshcut.model.implications import UNOBSERVED

# A factor's number, its scope, and its positive entries as the bits of an integer.
_Factor = tuple[int, list[int], int]


def _as_bits(flags: Flags) -> list[int]:
    """Each row as an integer whose bit k is the row's entry k."""
    packed = np.packbits(flags, axis=1, bitorder="little")
    if packed.shape[1] == 1:
        return list(packed[:, 0].tolist())
    return [int.from_bytes(row.tobytes(), "little") for row in packed]


@cache
def _entries_where(size: int) -> list[tuple[int, int]]:
    """For each variable of a table, the entries at which it is 0 and those at which it is 1."""
    is_one = (np.arange(1 << size) >> np.arange(size)[::-1, None]) & 1 == 1
    return list(zip(_as_bits(~is_one), _as_bits(is_one), strict=True))


def fixed_by_zeros(
    observed: States, groups: list[tuple[Ints, Ints, Flags]], describe: Callable[[int], str]
) -> States:
    """`observed`, with every variable that the zeros leave one state.

    A group has the numbers of some factors of one size, their scopes, and which of their entries
    are positive. A factor is visited once, and again whenever one of its variables is fixed.
    """
    factors: list[_Factor] = []
    for numbers, scopes, is_positive in groups:
        factors += zip(numbers.tolist(), scopes.tolist(), _as_bits(is_positive), strict=True)
    touching = defaultdict(list)
    for factor in factors:
        for variable in factor[1]:
            touching[variable].append(factor)
    # Factors on one pair multiply, so together they can fix a variable that none fixes alone.
    on_pair: dict[tuple[int, ...], int] = defaultdict(lambda: 0b1111)
    states, waiting = observed.tolist(), factors[::-1]
    while waiting:
        number, scope, allowed = waiting.pop()
        free = {}
        for variable, entries in zip(scope, _entries_where(len(scope)), strict=True):
            if states[variable] == UNOBSERVED:
                free[variable] = entries
            else:
                allowed &= entries[states[variable]]
        if len(free) == 2:
            i, j = pair = tuple(sorted(free))
            cells = (first & second for first in free[i] for second in free[j])
            on_pair[pair] &= sum(1 << k for k, cell in enumerate(cells) if allowed & cell)
            allowed, free = on_pair[pair], dict(zip(pair, _entries_where(2), strict=True))
        if not allowed:
            raise ModelError(
                f"{describe(number)} is zero at every state that the evidence and the other zeros "
                "leave, so Z = 0; correct the one at fault"
            )
        for variable, (zeros, ones) in free.items():
            if not (allowed & zeros and allowed & ones):
                states[variable] = int(not allowed & zeros)
                waiting += (factor for factor in touching[variable] if len(factor[1]) > 1)
    return np.array(states, dtype=np.int8)
