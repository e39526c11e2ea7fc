"""The beliefs of a region graph as flat arrays of logs, and the sweep that makes them agree."""

import math
from typing import Any

import numpy as np

from meshcut.arrays import Floats, Ints, starts
from meshcut.baselines.regions import RegionGraph, paced
from meshcut.elimination.tables import packed
from meshcut.energy.problem import Problem
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import kernel


class RegionTables:
    """In a region's table, bit k of the index is the state of its k-th variable.

    As functions of the whole state, the logs of the outer beliefs add up to the model's log
    weight, plus what each inner region has sent them, less a constant. `inner` holds the inner
    beliefs, and `concavity` the size of each entry's counting number where that is negative.
    """

    def __init__(self, problem: Problem, graph: RegionGraph, budget: Budget) -> None:
        outer, self._problem = graph.outer, problem
        self._outer_at = starts([1 << len(region) for region in outer])
        self._inner_at = starts([1 << len(region) for region in graph.inner])
        sizes, counting = np.diff(self._outer_at), np.array(graph.counting, dtype=np.float64)
        # A link is an outer region, and the bits of its index that are an inner region's.
        links = [
            (parent, sum(1 << outer[parent].index(i) for i in region))
            for region, parents in paced(zip(graph.inner, graph.parents, strict=True), budget)
            for parent in parents
        ]
        parents, masks = np.array(links, dtype=np.int64).reshape(-1, 2).T.copy()
        self._links = starts(list(map(len, graph.parents))), parents, masks, counting
        self.concavity = np.repeat(np.maximum(-counting, 0), np.diff(self._inner_at))
        self.entries_a_sweep = int(sizes[parents].sum())

        # Each variable, as the pair (i, i), and each edge has its term in one outer region.
        regions = paced(enumerate(outer), budget)
        home = {(i, j): index for index, region in regions for i in region for j in region}
        pairs = paced([(i, i) for i in range(problem.size)] + problem.edges.tolist(), budget)
        places = [(k := home[i, j], outer[k].index(i), outer[k].index(j)) for i, j in pairs]
        self._places = np.array(places, dtype=np.int64).reshape(-1, 3)
        terms = np.append(problem.theta, problem.weights)[:, None, None] * [[0, 0], [0, 1]]
        potential = np.zeros(sizes.sum())
        _exchange_terms(self._outer_at, self._places, potential, terms, True)

        self._outer = _normalised(potential, self._outer_at)
        self._sent = np.zeros(self._inner_at[-1])
        self.inner = self.normalised(self._sent)

    def sweep(self, tangent: Floats) -> float:
        """One pass of the inner loop. Returns the largest disagreement in probability it met.

        The concave entropies are replaced by their tangents at the inner beliefs `tangent`.
        """
        beliefs = self._outer, self.inner, self._sent
        return _sweep(self._outer_at, self._inner_at, self._links, beliefs, tangent)

    def log_z(self) -> float:
        """The constant above, read at the state 0. It is the dual value of the inner loop.

        At a stationary point it is minus the Kikuchi free energy, with an error of second order.
        """
        sent, outer = self._sent[self._inner_at[:-1]], self._outer[self._outer_at[:-1]]
        return float(self._problem.offset + sent.sum() - outer.sum())

    def normalised(self, inner: Floats) -> Floats:
        return _normalised(inner, self._inner_at)

    def marginals(self) -> tuple[Floats, Floats]:
        """Each variable's two probabilities, and each edge's table."""
        tables = np.zeros((len(self._places), 2, 2))
        _exchange_terms(self._outer_at, self._places, np.exp(self._outer), tables, False)
        singles, pairs = np.split(tables, [self._problem.size])
        return singles.sum(axis=2) / singles.sum(axis=(1, 2))[:, None], pairs


def _normalised(logs: Floats, at: Ints) -> Floats:
    return logs - np.repeat(np.logaddexp.reduceat(logs, at[:-1]), np.diff(at))


@kernel
def _exchange_terms(at: Ints, places: Ints, outer: Floats, terms: Floats, inward: bool) -> None:
    """Add each term's table to its outer region's entries (inward), or those to the table.

    A term's place is that region, and the bits of its index that are the term's two variables.
    """
    for term, (region, first, second) in enumerate(places):
        for index in range(at[region + 1] - at[region]):
            cell = term, index >> first & 1, index >> second & 1
            if inward:
                outer[at[region] + index] += terms[cell]
            else:
                terms[cell] += outer[at[region] + index]


@kernel
def _sweep(outer_at: Ints, inner_at: Ints, links: Any, beliefs: Any, tangent: Floats) -> float:
    """Each step maximises the convex bound's dual over one inner region's messages, exactly."""
    (link_at, parent_of, masks, counting), (outer, inner, sent) = links, beliefs
    margins, sums, disagreement = np.empty(0), np.empty(0), 0.0
    for region in range(len(counting)):
        at, size = inner_at[region], inner_at[region + 1] - inner_at[region]
        first, parents = link_at[region], link_at[region + 1] - link_at[region]
        if len(margins) < parents * size:
            margins, sums = np.empty(parents * size), np.empty(parents * size)
        margins[: parents * size], sums[: parents * size] = -np.inf, 0.0
        for k in range(parents):
            parent, mask = parent_of[first + k], masks[first + k]
            for index in range(outer_at[parent + 1] - outer_at[parent]):
                # Each cell's sum is kept relative to its largest entry so far.
                cell, entry = k * size + packed(index, mask), outer[outer_at[parent] + index]
                ratio = math.exp(-abs(entry - margins[cell]))
                sums[cell] = sums[cell] * ratio + 1 if entry > margins[cell] else sums[cell] + ratio
                margins[cell] = max(margins[cell], entry)
        concave, convex = max(-counting[region], 0.0), max(counting[region], 0.0)
        largest = -np.inf
        for x in range(size):
            total = concave * tangent[at + x] - sent[at + x]
            for cell in range(x, parents * size, size):
                margins[cell] += math.log(sums[cell])
                total += margins[cell]
            inner[at + x] = total / (parents + convex)
            largest = max(largest, inner[at + x])
        total = 0.0
        for x in range(size):
            inner[at + x] -= largest
            total += math.exp(inner[at + x])
        for x in range(size):
            belief = inner[at + x] = inner[at + x] - math.log(total)
            lowest = highest = belief
            for cell in range(x, parents * size, size):
                lowest, highest = min(lowest, margins[cell]), max(highest, margins[cell])
                margins[cell] = belief - margins[cell]
            sent[at + x] = concave * tangent[at + x] - convex * belief
            disagreement = max(disagreement, math.exp(highest) - math.exp(lowest))
        for k in range(parents):
            parent, mask = parent_of[first + k], masks[first + k]
            for index in range(outer_at[parent + 1] - outer_at[parent]):
                outer[outer_at[parent] + index] += margins[k * size + packed(index, mask)]
    return disagreement
