"""A maximum flow between the first and the last points of an attractive mesh, as a first guess.

Its cut is the best choice between those two points, and its flow on each edge is a first message:
sweeps would need many passes to carry a surplus across a large cluster. PyMaxflow keeps its flows
to itself, so this is a small push-relabel method. No bound rests on it.
"""

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.energy.problem import Problem
from meshcut.mesh.tables import MeshEnergy
from meshcut.model.graph import Adjacency
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import in_place

NEGLIGIBLE = 1e-7  # nats


class Flow:
    """Each variable takes its `low` or its `high` label, and every edge favours taking the same.

    Its `excess` is what it gains by being high, once the edges have passed on their flows.
    """

    def __init__(self, problem: Problem, energy: MeshEnergy, low: Ints, high: Ints) -> None:
        self._problem, firsts = problem, energy.labels.start[:-1]
        (both_low, second_high), (first_high, both_high) = (
            [energy.table_entries(one, other) for other in (low, high)] for one in (low, high)
        )
        self._capacities = np.maximum(first_high + second_high - both_low - both_high, 0.0) / 2
        unevenness = (first_high - second_high)[:, None] * [1, -1]
        self._rises = ((both_high - both_low)[:, None] + unevenness) / 2
        own = energy.unary[firsts + high] - energy.unary[firsts + low]
        self.excess = -own - problem.sum_at_variables(self._rises)
        self._flows = np.zeros(len(problem.edges))  # from the first end to the second

    @property
    def rises(self) -> Floats:
        """How much the message to each edge end should rise from the low label to the high one."""
        return self._rises + self._flows[:, None] * [1, -1]

    def route(self, share: Floats | float, budget: Budget, bonus: Floats | float = 0.0) -> Flags:
        """Send what excess can be sent to the variables that lack some, and flag the high ones.

        Each edge may carry this `share` of its capacity, or as much as it does already. A `bonus`
        is added to the excess meanwhile.
        """
        problem, limits = self._problem, np.maximum(share * self._capacities, np.abs(self._flows))
        room = np.column_stack([limits - self._flows, limits + self._flows])
        excess, scratch = self.excess + bonus, tuple(np.empty((2, problem.size), dtype=np.int64))
        while push_and_relabel(
            problem.adjacency, problem.edges.ravel(), room.ravel(), excess, *scratch
        ):
            budget.check()
        self.excess, self._flows = excess - bonus, (room[:, 1] - room[:, 0]) / 2
        return scratch[0] == problem.size


@in_place
def push_and_relabel(
    graph: Adjacency, variable_at: Ints, room: Floats, excess: Floats, height: Ints, queue: Ints
) -> bool:
    """Measure each variable's distance from a shortage, and push excess downhill for a while.

    `room` is what each edge end can still send. Returns False if there was nothing to push.
    """
    (start, ends), size, count = graph, len(excess), 0
    for i in range(size):
        height[i] = 0 if excess[i] < -NEGLIGIBLE else size
        if height[i] == 0:
            queue[count], count = i, count + 1
    visited = 0
    while visited < count:
        i, visited = queue[visited], visited + 1
        for slot in range(start[i], start[i + 1]):
            j = variable_at[ends[slot] ^ 1]
            if height[j] == size and room[ends[slot] ^ 1] > NEGLIGIBLE:
                height[j], queue[count], count = height[i] + 1, j, count + 1
    # The queue now becomes a ring of the variables that have excess, the highest first.
    head = waiting = work = 0
    for k in range(count):
        if excess[queue[k]] > NEGLIGIBLE:
            queue[waiting], waiting = queue[k], waiting + 1
    for k in range(waiting // 2):
        queue[k], queue[waiting - 1 - k] = queue[waiting - 1 - k], queue[k]
    while waiting and work <= len(ends):
        i, head, waiting = queue[head], (head + 1 if head + 1 < size else 0), waiting - 1
        while excess[i] > NEGLIGIBLE and height[i] < size:
            lowest, work = size, work + 1 + start[i + 1] - start[i]
            for slot in range(start[i], start[i + 1]):
                end = ends[slot]
                j = variable_at[end ^ 1]
                if room[end] > NEGLIGIBLE and height[j] >= height[i]:
                    lowest = min(lowest, height[j])
                elif room[end] > NEGLIGIBLE and excess[i] > 0:
                    amount = min(room[end], excess[i])
                    if excess[j] <= NEGLIGIBLE < excess[j] + amount:
                        tail = head + waiting
                        queue[tail - size if tail >= size else tail], waiting = j, waiting + 1
                    room[end], room[end ^ 1] = room[end] - amount, room[end ^ 1] + amount
                    excess[i], excess[j] = excess[i] - amount, excess[j] + amount
            if excess[i] > NEGLIGIBLE:
                height[i] = min(lowest + 1, size)
    return work > 0
