"""The 2-core of a graph, and its generalised loops: the edge sets with no variable of degree 1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from meshcut.arrays import Flags, Ints
from meshcut.model.graph import Adjacency, adjacency
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import kernel

_UNDECIDED, _IN, _OUT = 0, 1, 2
_STEPS_A_POLL = 10**7
_STEPS_TO_STORE = 10  # charged for each branch of a listed loop, so that work bounds memory too


class Branches(NamedTuple):
    """The paths between a core's variables of degree 3 or more. A loop takes all of one or none.

    A cycle that meets no such variable starts and ends at one of its own.
    """

    of_edge: Ints
    ends: Ints
    lengths: Ints
    adjacency: Adjacency


class Loops(NamedTuple):
    """Loop k consists of the branches `members[start[k]:start[k + 1]]`."""

    start: Ints
    members: NDArray[np.int32]
    branches: Branches


@kernel
def core_edges(graph: Adjacency, variable_at: Ints) -> Flags:
    """The edges that remain when leaves are removed until there are none."""
    start, ends = graph
    degree, kept = start[1:] - start[:-1], np.ones(len(ends) // 2, dtype=np.bool_)
    for first in range(len(degree)):
        leaf = first
        while degree[leaf] == 1:
            slot = start[leaf]
            while not kept[ends[slot] >> 1]:
                slot += 1
            kept[ends[slot] >> 1] = False
            degree[leaf] = 0
            leaf = variable_at[ends[slot] ^ 1]
            degree[leaf] -= 1
    return kept


def find_branches(count: int, edges: Ints) -> Branches:
    start, ends = adjacency(count, edges)
    degree = np.diff(start)
    inside = start[:-1][degree == 2]
    joints = ends[inside] >> 1, ends[inside + 1] >> 1
    joined = sparse.csr_array((np.ones(len(inside)), joints), shape=(len(edges), len(edges)))
    number, of_edge = connected_components(joined, directed=False)
    tips = np.empty((number, 2), dtype=np.int64)
    tips[of_edge] = edges[:, :1]
    at_junctions = np.flatnonzero(degree[edges.ravel()] > 2)
    at_junctions = at_junctions[np.argsort(of_edge[at_junctions >> 1], kind="stable")]
    tips[of_edge[at_junctions[::2] >> 1]] = edges.ravel()[at_junctions].reshape(-1, 2)
    lengths = np.bincount(of_edge, minlength=number)
    return Branches(of_edge.astype(np.int64), tips, lengths, adjacency(count, tips))


def list_loops(branches: Branches, max_edges: int, max_work: float, budget: Budget) -> Loops | None:
    """Every loop of at most `max_edges` edges, or None if that takes more than `max_work` steps."""
    loops = Loops(np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int32), branches)
    for is_counting in (True, False):
        shapes = len(branches.adjacency.start), (4, len(branches.ends) + 1), 8
        degree, stacks, counters = (np.zeros(shape, dtype=np.int64) for shape in shapes)
        has_ended = False
        while not has_ended:
            if counters[-1] > max_work:
                return None
            budget.check()
            pause = int(min(counters[-1] + _STEPS_A_POLL, max_work))
            has_ended = _search(loops, max_edges, pause, (degree, stacks, counters))
        if is_counting:
            found, stored, _ = counters[-3:]
            loops = Loops(np.zeros(found + 1, np.int64), np.empty(stored, np.int32), branches)
    return loops


@kernel
def _search(loops: Loops, max_edges: int, max_work: int, place: tuple[Ints, Ints, Ints]) -> bool:
    """Count the loops and their members, and store them if there is room. True means the end.

    Depth first, each branch is tried in and then out. While some variable is loose (of degree 1),
    only its branches are tried. Otherwise the set is a loop, and grows by a branch from `floor` on.
    `place` is where the search has got to, so that a later call can go on from there.
    """
    loop_start, members, (_, tips, lengths, (start, incident)) = loops
    degree, stacks, counters = place
    state, trail, floors, chosen = stacks[0], stacks[1], stacks[2], stacks[3]
    decided, depth, size, loose, floor, found, stored, work = counters
    has_ended = False
    while work <= max_work:
        work += 1
        branch = -1
        if loose and size + (loose + 1) // 2 <= max_edges:
            end = 2 * depth - 1
            while degree[tips[chosen[end >> 1], end & 1]] != 1:
                end, work = end - 1, work + 1
            variable = tips[chosen[end >> 1], end & 1]
            for slot in range(start[variable], start[variable + 1]):
                other, work = incident[slot] >> 1, work + 1
                if other >= floor and state[other] == _UNDECIDED:
                    branch = other
                    break
        elif not loose and size < max_edges:
            while floor < len(lengths) and branch < 0:
                # Fewer than three more edges can only form a path that touches the set.
                useful = size + 3 <= max_edges or degree[tips[floor, 0]] or degree[tips[floor, 1]]
                if useful and state[floor] == _UNDECIDED:
                    branch = floor
                floor, work = floor + 1, work + 1
        if branch >= 0:
            trail[decided], floors[decided], chosen[depth] = branch, floor, branch
            decided, state[branch], sign = decided + 1, _IN, 1
        else:
            while decided and state[trail[decided - 1]] == _OUT:
                decided -= 1
                state[trail[decided]] = _UNDECIDED
            if not decided:
                has_ended = True
                break
            branch, floor = trail[decided - 1], floors[decided - 1]
            state[branch], sign = _OUT, -1
        depth, size = depth + sign, size + sign * lengths[branch]
        for end in range(2):
            variable = tips[branch, end]
            loose += int(degree[variable] + sign == 1) - int(degree[variable] == 1)
            degree[variable] += sign
        if sign > 0 and not loose and size <= max_edges:
            if len(loop_start):
                loop_start[found + 1] = stored + depth
                for k in range(depth):
                    members[stored + k] = chosen[k]
            found, stored, work = found + 1, stored + depth, work + _STEPS_TO_STORE * depth
    for k, counter in enumerate((decided, depth, size, loose, floor, found, stored, work)):
        counters[k] = counter
    return has_ended
