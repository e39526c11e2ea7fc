"""The search for an order of elimination whose tables are small."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from meshcut.arrays import Floats, Ints
from meshcut.jit import formula, kernel

# No memory holds the table of a variable with more neighbours, so the search gives up there.
WIDEST = 40

_MOST_SHUFFLES = 32
_ENTRIES_WORTH_A_SHUFFLE = 400  # for each variable: one search costs about this many entries
_LARGEST_SHUFFLED = 5000


class Elimination(NamedTuple):
    """Step k sums out `order[k]`, whose neighbours then are `members[start[k]:start[k + 1]]`."""

    order: Ints
    start: Ints
    members: Ints

    @property
    def entries(self) -> Floats:
        """The size of each step's message."""
        return np.exp2(np.diff(self.start))


def best_elimination(count: int, edges: Ints) -> Elimination | None:
    """The cheapest of several orders, or None if each is wider than `WIDEST`. Deterministic."""
    best, cost = None, np.inf
    for attempt, (ranking, by_fill) in enumerate(_rankings(count, edges)):
        if cost <= _ENTRIES_WORTH_A_SHUFFLE * count * attempt or (attempt > 3 and best is None):
            break
        rank = np.argsort(ranking)
        order, start = np.empty(count, dtype=np.int64), np.zeros(count + 1, dtype=np.int64)
        members = np.array(_eliminate(rank[edges], by_fill, cost, order, start), dtype=np.int64)
        if start[-1] >= 0:
            best = Elimination(ranking[order], start, ranking[members])
            cost = float(best.entries.sum())
    return best


def _rankings(count: int, edges: Ints) -> Iterator[tuple[Ints, bool]]:
    """Lists of the variables, each to break ties in fill (True) or to be followed (False)."""
    yield np.arange(count), True
    if not len(edges):
        return
    # On a lattice, a front that sweeps across is much narrower than any greedy order.
    graph = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(count, count))
    yield reverse_cuthill_mckee(graph).astype(np.int64), False
    yield np.arange(count), False
    generator = np.random.default_rng(0)
    for _ in range(_MOST_SHUFFLES if count <= _LARGEST_SHUFFLED else 0):
        yield generator.permutation(count), True


@formula
def _pair(a: int, b: int) -> int:
    return min(a, b) * 2654435761 + max(a, b)  # the large odd factor spreads the hashes


@formula
def _link(a: int, b: int, head: Ints, degree: Ints, lists: list[int], linked: set[int]) -> None:
    """`lists` holds the linked lists of neighbours, as cells (neighbour, next cell)."""
    linked.add(_pair(a, b))
    for here, there in ((a, b), (b, a)):
        lists.append(there)
        lists.append(head[here])
        head[here] = len(lists) - 2
        degree[here] += 1


@kernel
def _neighbours(i: int, head: Ints, degree: Ints, lists: list[int], found: Ints) -> None:
    """List the neighbours that remain, and unlink the eliminated, whose degree is −1."""
    count, cell, previous = 0, head[i], -1
    while cell >= 0:
        if degree[lists[cell]] >= 0:
            found[count], previous = lists[cell], cell
            count += 1
        elif previous < 0:
            head[i] = lists[cell + 1]
        else:
            lists[previous + 1] = lists[cell + 1]
        cell = lists[cell + 1]


@kernel
def _eliminate(edges: Ints, by_fill: bool, to_beat: float, order: Ints, start: Ints) -> list[int]:
    """Take the lowest (score, index) in turn, and return the members. Failure sets start[-1] = −1.

    The score is the number of edges that the step would add or, without `by_fill`, 0 for a leaf
    and 1 otherwise.
    """
    count = len(order)
    head, score = np.full(count, -1), np.full(count, -1)
    degree, around, nearby = np.full(count, 0), np.full(count, 0), np.full(count, 0)
    lists, members, heap, linked = (
        [count][:0],
        [count][:0],
        [count][:0],
        {-count},
    )  # for their types
    for e in range(len(edges)):
        _link(edges[e, 0], edges[e, 1], head, degree, lists, linked)
    for i in range(count):
        around[i] = i
    width, cost = count, 0.0
    for step in range(count):
        for i in around[:width]:
            score[i] = -1
            if degree[i] > WIDEST:
                continue
            score[i] = 0 if by_fill or degree[i] <= 1 else 1
            if by_fill:
                _neighbours(i, head, degree, lists, nearby)
                for a in range(degree[i]):
                    for b in range(a):
                        score[i] += _pair(nearby[a], nearby[b]) not in linked
            heapq.heappush(heap, score[i] * count + i)
        chosen = -1
        while len(heap) and chosen < 0:
            key = heapq.heappop(heap)
            if score[key % count] == key // count:
                chosen = key % count
        width = degree[chosen]
        cost += 2.0**width
        if chosen < 0 or cost >= to_beat:
            start[-1] = -1
            break
        _neighbours(chosen, head, degree, lists, around)
        order[step], start[step + 1] = chosen, start[step] + width
        degree[chosen] = score[chosen] = -1
        for i in around[:width]:
            members.append(i)
            degree[i] -= 1
            score[i] = -1
        for a in range(width):
            for b in range(a):
                i, j = around[a], around[b]
                if _pair(i, j) in linked:
                    continue
                if by_fill:  # their common neighbours have one edge fewer to add
                    few, many = (i, j) if degree[i] < degree[j] else (j, i)
                    _neighbours(few, head, degree, lists, nearby)
                    for common in nearby[: degree[few]]:
                        if score[common] > 0 and _pair(common, many) in linked:
                            score[common] -= 1
                            heapq.heappush(heap, score[common] * count + common)
                _link(i, j, head, degree, lists, linked)
    return members
