"""Good states of a potential, by simulated annealing from one that obeys the constraints."""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.model.graph import adjacency
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import kernel

_VISITS_BETWEEN_POLLS = 1 << 21
_HOTTEST, _COLDEST = 0.4, 0.05  # in units of a typical variable's couplings


class _Neighbours(NamedTuple):
    """Variable i's slots begin at start[i]. `forbidden` is indexed [slot, own state, theirs]."""

    start: Ints
    variable: Ints
    weight: Floats
    forbidden: Flags


def annealed(
    potential: Potential, wanted: Flags, sweeps: int, budget: Budget, seed: int = 0
) -> Flags:
    """Return an allowed state, under any limit. With no sweeps it is an optimum near `wanted`."""
    size = potential.size
    start, ends = adjacency(size, potential.edges)
    both_ways = np.stack([potential.forbidden, potential.forbidden.transpose(0, 2, 1)], axis=1)
    neighbours, weights = potential.edges.ravel()[ends ^ 1], potential.weights[ends >> 1]
    graph = _Neighbours(start, neighbours, weights, both_ways.reshape(-1, 2, 2)[ends])
    state = np.full(size, -1)
    _obey(graph, wanted.astype(np.int64), state, np.empty_like(state))
    owner = np.repeat(np.arange(size), np.diff(start))
    fields = potential.theta + np.bincount(owner, graph.weight * state[graph.variable], size)
    is_held = np.bincount(owner, graph.forbidden.any(axis=(1, 2)), size) > 0
    strengths = np.sqrt(np.bincount(owner, graph.weight**2, size) + is_held * potential.theta**2)
    unit = np.median(strengths) / 2 if size else 0.0
    temperatures = np.append(unit * np.geomspace(_HOTTEST, _COLDEST, sweeps), np.zeros(5))
    rng, stride = np.random.default_rng(seed), 1 + _VISITS_BETWEEN_POLLS // (1 + size + len(ends))
    for first in range(0, len(temperatures), stride):
        if first and budget.stop_reason():
            break
        batch = temperatures[first : first + stride, None]
        _sweep(graph, batch * rng.standard_exponential((len(batch), size)), fields, state)
    return state == 1


@kernel
def _obey(graph: _Neighbours, wanted: Ints, state: Ints, trail: Ints) -> None:
    """Give each variable the wanted state and its consequences, or else the other one.

    A choice whose consequences agree leaves a part of the original constraints, so it is safe.
    """
    for root in range(len(state)):
        for choice in (wanted[root], 1 - wanted[root]):
            if state[root] >= 0:
                break
            state[root], trail[0], drawn, count, agrees = choice, root, 0, 1, True
            while drawn < count and agrees:
                i, drawn = trail[drawn], drawn + 1
                for slot in range(graph.start[i], graph.start[i + 1]):
                    j, forbidden = graph.variable[slot], graph.forbidden[slot, state[i]]
                    if state[j] < 0 and (forbidden[0] or forbidden[1]):
                        state[j], trail[count], count = forbidden[0], j, count + 1
                    agrees &= state[j] < 0 or not forbidden[state[j]]
            for place in range(0 if agrees else count):
                state[trail[place]] = -1


@kernel
def _sweep(graph: _Neighbours, bearable: Floats, fields: Floats, state: Ints) -> None:
    """Make each allowed flip that loses less than is bearable, which is Metropolis's rule."""
    for sweep in range(len(bearable)):
        for i in range(len(state)):
            change = 1 - 2 * state[i]
            if -change * fields[i] >= bearable[sweep, i]:
                continue
            is_allowed = True
            for slot in range(graph.start[i], graph.start[i + 1]):
                is_allowed &= not graph.forbidden[slot, 1 - state[i], state[graph.variable[slot]]]
            if is_allowed:
                state[i] += change
                for slot in range(graph.start[i], graph.start[i + 1]):
                    fields[graph.variable[slot]] += change * graph.weight[slot]
