"""Splits a set of variables into groups with few edges between them, and extracts each group."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from meshcut.arrays import Flags, Ints
from meshcut.energy.problem import Problem
from meshcut.model.graph import Adjacency, signed_forest
from meshcut.runtime.jit import in_place
from meshcut.solver.types import Piece, Stages

# A set's variables are marked in one scratch array, which is then left all `_OUTSIDE` again.
_OUTSIDE, _WAITING = -1, -2


class Decomposer:
    """Works on sets of one problem's variables, in time proportional to the set.

    A set's *load* is its variables plus its edges. An edge of weight 0 joins nothing.
    """

    def __init__(self, problem: Problem, keeps_every_edge: bool = False) -> None:
        self._problem, self._place = problem, np.full(problem.size, _OUTSIDE)
        self._distance = np.empty(problem.size, dtype=np.int64)  # from the start of a search
        self._joins = (problem.weights != 0) | keeps_every_edge
        self.loads = 1 + problem.degrees / 2

    def components(self, members: Flags, batch: float) -> list[Ints]:
        """Return the connected components, largest first. Small ones are joined up to `batch`."""
        if not members.any():
            return []
        order, firsts = self._breadth_first(np.flatnonzero(members))
        loads = np.add.reduceat(self.loads[order], firsts)
        ranking = np.argsort(-loads, kind="stable")
        group = np.empty_like(ranking)
        group[ranking] = (np.cumsum(loads[ranking]) - loads[ranking]) // batch
        group = np.repeat(group, np.diff(firsts, append=len(order)))
        sorter = np.argsort(group, kind="stable")
        return np.split(order[sorter], np.flatnonzero(np.diff(group[sorter])) + 1)

    def halved(
        self, group: Ints, load: float, cut_share: float, most_load: float
    ) -> Iterator[Ints]:
        """Halve the group until each piece has at most `load`.

        A cut through more than `cut_share` of the edges is made only to get under `most_load`.
        """
        total = self.loads[group].sum()
        if total > min(load, most_load) and len(group) > 1:
            order, half = self._halves(group)
            near, _, far = self._edges_from(order, order)
            edges = np.array([near[far > near], far[far > near]])
            if total > most_load or np.not_equal(*edges < half).sum() <= cut_share * total:
                for side in self._straightened(order, half, edges):
                    yield from self.halved(side, load, cut_share, most_load)
                return
        yield group

    def piece(self, group: Ints, staged_load: float = math.inf) -> Piece:
        """Return the group's problem. The far end of each edge that leaves it is copied in, last.

        From `staged_load` on, the order has stages for two threads.
        """
        problem = self._problem
        order, stages = self._ordered(group, staged_load)
        rows, near, far = self._edges_from(order, order)
        is_earlier = (far > rows) | (far == _OUTSIDE)
        rows, near, far = rows[is_earlier], near[is_earlier], far[is_earlier]
        rim = problem.edges.ravel()[near[far == _OUTSIDE] ^ 1]
        far[far == _OUTSIDE] = len(order) + np.arange(len(rim))
        edges = np.column_stack([rows, far])
        own = Problem(
            np.append(problem.theta[order], np.zeros(len(rim))),
            np.append(problem.c[order], np.ones(len(rim))),
            edges,
            problem.weights[near >> 1],
            problem.rho[near >> 1],
        )
        flips: Flags | None = np.zeros(own.size, dtype=np.bool_)
        if own.weights.min(initial=0) < 0:
            forest = signed_forest(own.size, edges, own.weights)
            flips = None if len(forest.conflicts) else forest.flipped
        stages = [*stages, [(len(order), own.size)]] if stages else ()
        return Piece(own, np.append(order, rim), np.column_stack([near, near ^ 1]), flips, stages)

    def _ordered(self, group: Ints, staged_load: float) -> tuple[Ints, Stages]:
        """Order the group breadth first and backwards, in which a sweep is exact on a tree.

        For stages, two halves come first. The variables that join them follow, treated likewise.
        """
        done, stages, count = list[Ints](), list[list[tuple[int, int]]](), 0
        while self.loads[group].sum() >= staged_load and len(stages) < 4:
            order, half = self._halves(group)
            near, _, far = self._edges_from(order[:half], order[half:])
            joins = np.bincount(near[far != _OUTSIDE], minlength=half) > 0
            if np.count_nonzero(joins) > 0.9 * half:
                break
            first, second = order[half:][::-1], order[:half][~joins][::-1]
            middle, last = count + len(first), count + len(first) + len(second)
            stages.append([(count, middle), (middle, last)])
            done, group, count = [*done, first, second], order[:half][joins], last
        order = np.concatenate([*done, self._breadth_first(group[::-1].copy())[0][::-1]])
        return order, [*stages, [(count, len(order))]] if stages else ()

    def _breadth_first(self, group: Ints) -> tuple[Ints, Ints]:
        """Return the group in the order of a search, and where each component begins in that."""
        order, firsts = np.empty_like(group), np.empty_like(group)
        graph = self._problem.adjacency, self._problem.edges.ravel(), self._joins, self._place
        return order, firsts[: _search(graph, group, order, firsts, self._distance)]

    def _halves(self, group: Ints) -> tuple[Ints, int]:
        """Search from the last variable, which an earlier search has left at the group's border."""
        order = self._breadth_first(group[::-1].copy())[0]
        loads = np.cumsum(self.loads[order])
        return order, int(np.clip(np.searchsorted(loads, loads[-1] / 2), 1, len(order) - 1))

    def _straightened(self, order: Ints, half: int, edges: Ints) -> tuple[Ints, Ints]:
        """Return the last search's halves, or others of the same sizes that fewer edges join.

        A search cuts a lattice along a diagonal. The cut midway between two corners may be shorter.
        The `edges` are two rows of places in the order.
        """
        distances, sides = [self._distance[order]], [np.arange(len(order)) < half]
        for _ in range(3):
            corner = np.argmax(sum(map(np.sqrt, distances)))
            self._breadth_first(np.roll(order, -corner))
            distances.append(self._distance[order])
        for one, other in combinations(distances[1:], 2):
            sides.append(np.zeros_like(sides[0]))
            sides[-1][np.argsort(one - other, kind="stable")[:half]] = True
        is_first = min(sides, key=lambda side: np.not_equal(*side[edges]).sum())
        return order[is_first], order[~is_first][::-1]

    def _edges_from(self, group: Ints, others: Ints) -> tuple[Ints, Ints, Ints]:
        """For each edge end of the group, list its place, itself and its far place in `others`."""
        problem = self._problem
        ends = problem.ends_at(group)
        rows = np.arange(len(group)).repeat(problem.degrees[group])
        self._place[others] = np.arange(len(others))
        far, joins = self._place[problem.edges.ravel()[ends ^ 1]], self._joins[ends >> 1]
        self._place[others] = _OUTSIDE
        return rows[joins], ends[joins], far[joins]


@in_place
def _search(
    graph: tuple[Adjacency, Ints, Flags, Ints],
    group: Ints,
    order: Ints,
    firsts: Ints,
    distance: Ints,
) -> int:
    """Fill `order` breadth first, and `firsts` with where each component begins. Count those.

    Each variable's `distance` is from the first of its component.
    """
    (start, ends), variable_at, joins, place = graph
    for i in group:
        place[i] = _WAITING
    visited = queued = components = 0
    for root in group:
        if place[root] == _WAITING:
            firsts[components], order[queued], place[root] = queued, root, _OUTSIDE
            components, queued, distance[root] = components + 1, queued + 1, 0
        while visited < queued:
            i, visited = order[visited], visited + 1
            for slot in range(start[i], start[i + 1]):
                j = variable_at[ends[slot] ^ 1]
                if place[j] == _WAITING and joins[ends[slot] >> 1]:
                    order[queued], place[j], queued = j, _OUTSIDE, queued + 1
                    distance[j] = distance[i] + 1
    return components
