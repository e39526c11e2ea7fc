"""Kikuchi's regions: clusters of variables, their intersections, and their counting numbers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from meshcut.arrays import Ints
from meshcut.errors import LimitError
from meshcut.runtime.budget import Budget

Region = tuple[int, ...]  # variables, in ascending order

_Item = TypeVar("_Item")

LARGEST_REGION = 16
MOST_REGIONS = 300_000
_MOST_PATHS = 5_000_000
_REMEDY = "use shorter cycles, fewer or smaller regions, or loopy_bp"


class RegionGraph(NamedTuple):
    """The outer regions, which count once, and every intersection of them."""

    outer: list[Region]
    inner: list[Region]
    counting: list[int]  # of each inner region
    parents: list[list[int]]  # the outer regions that hold each inner one


def too_much(what: str) -> LimitError:
    return LimitError(f"generalized BP on this model needs {what}; {_REMEDY}")


def paced(items: Iterable[_Item], budget: Budget) -> Iterator[_Item]:
    for item in items:
        budget.check()
        yield item


def short_cycles(count: int, edges: Ints, longest: int, budget: Budget) -> Iterator[Region]:
    """The variables of each cycle of at most `longest` edges, chords or not.

    networkx's bounded search is quadratic in the size of a lattice. Here each cycle is found from
    its variable of highest degree, which is then removed, so that hubs are cheap too.
    """
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for i, j in paced(edges.tolist(), budget):
        neighbours[i].add(j)
        neighbours[j].add(i)
    tried = 0
    for root in sorted(range(count), key=lambda i: -len(neighbours[i])):
        closing = neighbours[root]
        for i in closing:
            neighbours[i].remove(root)
        paths: list[Region] = [(i,) for i in closing] if longest > 2 else []
        while paths:
            budget.check()
            path = paths.pop()
            tried += len(neighbours[path[-1]])
            if tried > _MOST_PATHS:
                raise too_much(f"a search of more than {_MOST_PATHS:,} paths for its cycles")
            for i in neighbours[path[-1]].difference(path):
                if i in closing and i > path[0]:
                    yield tuple(sorted((root, *path, i)))
                if len(path) + 2 < longest:
                    paths.append((*path, i))


def region_graph(
    count: int, edges: Ints, clusters: Iterable[Region], most_entries: float, budget: Budget
) -> RegionGraph:
    """Regions from these clusters, and from each edge and variable that none of them holds.

    `most_entries` limits the table entries that one sweep over the messages would visit.
    """
    if len(edges) > MOST_REGIONS or count > MOST_REGIONS:
        raise LimitError(
            f"generalized BP takes at most {MOST_REGIONS:,} variables and as many edges; "
            "use loopy_bp"
        )
    candidates: set[Region] = set()
    for cluster in clusters:
        candidates.add(cluster)
        if len(candidates) > MOST_REGIONS:
            raise too_much(f"more than {MOST_REGIONS:,} regions")
    candidates.update(map(tuple, np.sort(edges).tolist()), zip(range(count)))
    excess = f"more than {most_entries:,.0f} table entries a sweep, too many for its limit on work"
    outer, entries = list[Region](), 0
    for region in _maximal(count, paced(_largest_first(candidates), budget)):
        outer.append(region)
        if (entries := entries + (1 << len(region))) > most_entries:
            raise too_much(excess)
    holders, entries = dict[Region, list[int]](), 0
    for region, parents in paced(_intersections(outer), budget):
        holders[region] = parents
        if (entries := entries + sum(1 << len(outer[parent]) for parent in parents)) > most_entries:
            raise too_much(excess)
    inner = _largest_first(holders)
    parents_of = [holders[region] for region in inner]
    return RegionGraph(outer, inner, _counting_numbers(inner, parents_of, budget), parents_of)


def _largest_first(regions: Iterable[Region]) -> list[Region]:
    return sorted(regions, key=lambda region: (-len(region), region))


def _maximal(count: int, candidates: Iterable[Region]) -> Iterator[Region]:
    """The candidates that no earlier one holds."""
    holding: list[set[int]] = [set() for _ in range(count)]
    for number, region in enumerate(candidates):
        rarest, *others = sorted((holding[i] for i in region), key=len)
        if not (rarest.intersection(*others) if others else rarest):
            for i in region:
                holding[i].add(number)
            yield region


def _intersections(outer: list[Region]) -> Iterator[tuple[Region, list[int]]]:
    """Each intersection of two or more outer regions, with all those that hold it.

    Every one is reached from a smaller one, by keeping only the holders of one more variable.
    """
    seen: set[Region] = set()
    pending: list[tuple[Region, list[int]]] = [((), list(range(len(outer))))]
    while pending:
        region, parents = pending.pop()
        holders: defaultdict[int, list[int]] = defaultdict(list)
        for parent in parents:
            for i in outer[parent]:
                holders[i].append(parent)
        for i, fewer in holders.items():
            if len(fewer) < 2 or i in region:
                continue
            shared = tuple(sorted(set(outer[fewer[0]]).intersection(*(outer[a] for a in fewer))))
            if shared not in seen:
                seen.add(shared)
                pending.append((shared, fewer))
                yield shared, fewer


def _counting_numbers(inner: list[Region], parents: list[list[int]], budget: Budget) -> list[int]:
    """1 less the numbers of all larger regions that hold it. Larger regions come first."""
    counting, by_first_parent = list[int](), defaultdict[int, list[int]](list)
    for region, holders in paced(zip(map(set, inner), parents, strict=True), budget):
        nearby = (larger for parent in holders for larger in by_first_parent[parent])
        counted = sum(counting[larger] for larger in nearby if region.issubset(inner[larger]))
        by_first_parent[holders[0]].append(len(counting))
        counting.append(1 - len(holders) - counted)
    return counting
