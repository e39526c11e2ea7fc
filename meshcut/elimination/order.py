"""The search for an order of elimination whose tables are small."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from meshcut.arrays import Floats, Ints
from meshcut.elimination.lists import Lists, push, remaining
from meshcut.model.graph import signed_forest
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import formula, kernel

# No memory holds the table of a variable with more neighbours, so the search gives up there.
WIDEST = 40

_MOST_SHUFFLES = 32
_ENTRIES_WORTH_A_SHUFFLE = 1000  # for each variable: one search costs about this many entries
_LARGEST_SHUFFLED = 5000
_FIRST_PART = 4096
_LEFT_OUT = 1 << 21  # far above the score of any variable that can be eliminated


class _Rules(NamedTuple):
    by_fill: bool
    to_beat: float
    widest: int
    readiness: Floats  # of each variable to be left out, from 0 to 1; empty if none may be


def best_order(
    count: int, edges: Ints, budget: Budget, most_entries: float = np.inf
) -> Ints | None:
    """The cheapest of several orders, or None if each is too wide or too long. Deterministic."""
    best, cost = None, float(most_entries)
    for attempt, (ranking, by_fill) in enumerate(_rankings(count, edges)):
        if attempt > 3 if best is None else cost <= _ENTRIES_WORTH_A_SHUFFLE * count * attempt:
            break
        budget.check()
        order, widths = np.empty((2, count), dtype=np.int64)
        rules = _Rules(by_fill, cost, WIDEST, np.empty(0))
        if _eliminate(np.argsort(ranking)[edges], rules, order, widths):
            best, cost = ranking[order], float(np.exp2(widths).sum())
    return best


def narrow_part(edges: Ints, readiness: Floats, most_entries: float, budget: Budget) -> Ints:
    """Some of the variables, in an order that needs at most this many entries on their edges.

    When every variable has too many neighbours, the one with the largest product of their number
    and its readiness is left out.
    """
    count = len(readiness)
    order, widths = np.empty((2, count), dtype=np.int64)
    widest = min(int(math.log2(max(most_entries / count, 1))) + 4, WIDEST)
    while True:
        budget.check()
        _eliminate(np.array(edges), _Rules(True, np.inf, widest, readiness), order, widths)
        excess = np.exp2(widths[widths <= widest]).sum() / most_entries
        if excess <= 1 or not widest:
            return order[widths <= widest]
        widest = max(widest - math.ceil(math.log2(excess)), 0)


def growing_parts(count: int, edges: Ints) -> Iterator[tuple[int, Ints]]:
    """Sizes and edges of subgraphs, and last the whole. One that is too wide spares the rest."""
    if count > 2 * (size := _FIRST_PART):
        visited = signed_forest(count, edges, np.ones(len(edges))).order
    while 2 * size < count:
        renamed = np.full(count, -1)
        renamed[np.sort(visited[:size])] = np.arange(size)
        ends = renamed[edges]
        yield size, ends[(ends[:, 0] >= 0) & (ends[:, 1] >= 0)]
        size *= 8
    yield count, edges


def _rankings(count: int, edges: Ints) -> Iterator[tuple[Ints, bool]]:
    """Lists of the variables, each to break ties in fill (True) or to be followed (False)."""
    yield np.arange(count), True
    if not len(edges):
        return
    # A front that sweeps across the graph beats greedy orders on a lattice.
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
def _link(a: int, b: int, neighbours: Lists, degree: Ints, linked: set[int]) -> None:
    linked.add(_pair(a, b))
    for here, there in ((a, b), (b, a)):
        push(neighbours, here, there)
        degree[here] += 1


@kernel
def _eliminate(edges: Ints, rules: _Rules, order: Ints, widths: Ints) -> bool:
    """Take the lowest (score, index) in turn, and note its number of neighbours. False is failure.

    The score is the number of edges that the step would add or, without `by_fill`, 0 for a leaf
    and 1 otherwise.
    """
    count, by_fill = len(order), rules.by_fill
    step_of, score = np.full(count, -1), np.full(count, -1)
    degree, around, nearby = np.full(count, 0), np.arange(count), np.full(count, 0)
    neighbours, heap, linked = Lists(np.full(count, -1), [count][:0]), [count][:0], {-count}
    for e in range(len(edges)):
        _link(edges[e, 0], edges[e, 1], neighbours, degree, linked)
    width, cost = count, 0.0
    for step in range(count):
        for i in around[:width]:
            score[i] = -1
            if degree[i] > rules.widest:
                if len(rules.readiness):
                    score[i] = _LEFT_OUT - int(1024 * min(degree[i], 1024) * rules.readiness[i])
                    heapq.heappush(heap, score[i] * count + i)
                continue
            score[i] = 0 if by_fill or degree[i] <= 1 else 1
            if by_fill:
                remaining(neighbours, i, step_of, nearby)
                for a in range(degree[i]):
                    for b in range(a):
                        score[i] += _pair(nearby[a], nearby[b]) not in linked
            heapq.heappush(heap, score[i] * count + i)
        while len(heap) and score[heap[0] % count] != heap[0] // count:
            heapq.heappop(heap)
        chosen = heapq.heappop(heap) % count if len(heap) else -1
        width = degree[chosen]
        cost += 2.0 ** min(width, WIDEST)
        if chosen < 0 or cost >= rules.to_beat:
            return False
        remaining(neighbours, chosen, step_of, around)
        order[step], widths[step], step_of[chosen], score[chosen] = chosen, width, step, -1
        for i in around[:width]:
            degree[i] -= 1
            score[i] = -1
        for a in range(width if width <= rules.widest else 0):
            for b in range(a):
                i, j = around[a], around[b]
                if _pair(i, j) in linked:
                    continue
                if by_fill:  # their common neighbours have one edge fewer to add
                    few, many = (i, j) if degree[i] < degree[j] else (j, i)
                    for common in nearby[: remaining(neighbours, few, step_of, nearby)]:
                        if score[common] > 0 and _pair(common, many) in linked:
                            score[common] -= 1
                            heapq.heappush(heap, score[common] * count + common)
                _link(i, j, neighbours, degree, linked)
    return True
