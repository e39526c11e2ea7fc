"""Draws from an attractive or balanced model, by Propp and Wilson's coupling from the past."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from meshcut.arrays import Floats, Ints
from meshcut.model.graph import adjacency
from meshcut.model.implications import literal_graph
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import in_place
from meshcut.sampling.noise import fill_logistic, member

_WORK_BETWEEN_POLLS = 1 << 23


class _Conditionals(NamedTuple):
    """Variable i's logit is theta[i], plus pulls[slot, state of neighbours[slot]] for each slot.

    A pull never falls as the neighbour rises. An infinite one is a hard constraint.
    """

    theta: Floats
    start: NDArray[np.uint64]  # indices are unsigned, so that the kernel need not test their signs
    neighbours: NDArray[np.uint32]
    pulls: Floats


class Coupling:
    """Gibbs chains from the lowest and the highest state, which hold every other between them.

    They run on the model with variables flipped to make it attractive, and with the variables that
    constraints make equal merged, since updates of one at a time could never move those.
    """

    def __init__(self, potential: Potential) -> None:
        self._flipped = potential.forest.flipped
        self._merged_into, self._conditionals = _attractive_form(potential)
        self.work_per_sweep = potential.size + len(self._conditionals.pulls)
        # How far back the next draw starts. It changes the time that a draw takes, and not the
        # draw, so threads may share it without a lock.
        self._horizon = 4
        self.longest_apart = 0  # the most sweeps after which two chains had not met
        self.has_met = False

    def draws(self, key: np.uint64, numbers: range, budget: Budget) -> NDArray[np.int8]:
        """A row for each of the draws with these numbers."""
        rows = np.empty((len(numbers), len(self._conditionals.theta)), dtype=np.int8)
        for row, number in zip(rows, numbers, strict=True):
            horizon = self._horizon
            while not (met := self._run(key, number, horizon, row, budget)):
                self.longest_apart = max(self.longest_apart, horizon)
                horizon *= 2
            self.has_met = True
            # The guess drifts towards one and a half times the sweeps that draws have needed.
            self._horizon = (3 * self._horizon + 3 * met // 2 + 3) // 4
        return rows[:, self._merged_into] ^ self._flipped

    def meets_within(self, sweeps: int, budget: Budget) -> bool:
        """Whether a trial's chains meet. It has its own random numbers, and so biases no draw."""
        row, horizon = np.empty(len(self._conditionals.theta), dtype=np.int8), 1
        while horizon <= sweeps and not self._run(np.uint64(0), 0, horizon, row, budget):
            horizon *= 2
        return horizon <= sweeps

    def _run(
        self, key: np.uint64, number: int, horizon: int, row: NDArray[np.int8], budget: Budget
    ) -> int:
        """Run from time −horizon to 0, into `row`. Returns the sweeps until they met, or else 0."""
        chains, noise = np.zeros((len(row), 2), dtype=np.uint8), np.empty(len(row))
        chains[:, 1] = 1
        apart, step = 0, max(_WORK_BETWEEN_POLLS // self.work_per_sweep, 1)
        for first in range(horizon, 0, -step):
            budget.check()
            last = max(first - step, 0)
            apart += _sweep(self._conditionals, key, number, first, last, chains, noise)
        row[:] = chains[:, 0]
        return apart + 1 if apart < horizon else 0


def _attractive_form(potential: Potential) -> tuple[Ints, _Conditionals]:
    """Each variable's group of equal ones, and the groups' conditionals after the flips."""
    # A flip only reorders an edge's table of logs, so none rounds.
    flipped, edges = potential.forest.flipped, potential.edges
    tables = np.zeros((len(edges), 2, 2))
    tables[:, 1, 1] = potential.weights
    tables[potential.forbidden] = -np.inf
    for end in (0, 1):
        turned = flipped[edges[:, end]]
        tables[turned] = np.flip(tables[turned], axis=1 + end)
    theta, groups = np.where(flipped, -potential.theta, potential.theta), np.arange(potential.size)
    # Every constraint is now an implication, x ≤ y, and a cycle of those makes its variables equal.
    arrows = np.vstack([edges[np.isinf(tables[:, 1, 0])], edges[np.isinf(tables[:, 0, 1]), ::-1]])
    if len(arrows):
        graph = literal_graph(potential.size, *arrows.T)
        groups[:] = connected_components(graph, connection="strong")[1]
    edges, size = groups[edges], groups.max(initial=-1) + 1
    is_inside = edges[:, 0] == edges[:, 1]
    inside = tables[is_inside]
    fields = np.append(theta, inside[:, 1, 1] - inside[:, 0, 0])
    merged: Any = np.bincount(np.append(groups, edges[is_inside, 0]), fields)
    edges, tables = edges[~is_inside], tables[~is_inside]
    pulls = np.stack([tables[:, 1] - tables[:, 0], tables[:, :, 1] - tables[:, :, 0]], axis=1)
    start, ends = adjacency(size, edges)
    neighbours = edges.ravel()[ends ^ 1].astype(np.uint32)
    pulls = pulls.reshape(-1, 2)[ends]
    return groups, _Conditionals(merged, start.view(np.uint64), neighbours, pulls)


@in_place
def _sweep(
    conditionals: _Conditionals,
    key: np.uint64,
    number: int,
    first: int,
    last: int,
    chains: NDArray[np.uint8],
    noise: Floats,
) -> int:
    """Advance both chains from time −first to −last. Returns the sweeps that left them apart."""
    theta, start, neighbours, pulls = conditionals
    apart = 0
    for time in range(first, last, -1):
        fill_logistic(member(member(key, number), time), noise)
        differ = False
        for i in range(len(theta)):
            low = high = theta[i]
            for slot in range(start[i], start[i + 1]):
                low += pulls[slot, chains[neighbours[slot], 0]]
                high += pulls[slot, chains[neighbours[slot], 1]]
            chains[i, 0], chains[i, 1] = noise[i] < low, noise[i] < high
            differ |= (noise[i] < low) != (noise[i] < high)
        apart += differ
    return apart
