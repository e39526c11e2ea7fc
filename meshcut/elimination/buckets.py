"""The tree of buckets that an elimination gives, split into mini-buckets where it is too wide."""

import heapq
from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints, starts
from meshcut.elimination.lists import Lists, push, remaining
from meshcut.runtime.jit import kernel

_MOST_COUNTED = 64  # tables; going through all of a hub's each time would be quadratic


class Buckets(NamedTuple):
    """Bucket k sums `variable[k]` out of a table, and sends what is left to a later bucket.

    Bit 0 of the table's index is that variable. The higher bits are the bucket's members, one for
    each of its slots, in the order of their elimination. The message lacks bit 0.
    """

    variable: Ints
    step_start: Ints  # the mini-buckets of one variable are a run
    slot_start: Ints
    slot_end: Ints  # the bucket's own end of the edge to that member, or −1 if it has none
    child_start: Ints
    children: Ints  # in ascending order of their masks
    masks: Ints  # the bits of its parent's table that a bucket's message has
    shared: Ints  # the bits of a bucket's table that all mini-buckets of its step have

    @property
    def widths(self) -> Ints:
        return np.diff(self.slot_start)

    @property
    def entries(self) -> Floats:
        """The size of each message."""
        return np.exp2(self.widths)


def plan_buckets(order: Ints, edges: Ints, widest: int = 62, adaptive: bool = False) -> Buckets:
    """Eliminate in this order, with at most `widest` members in a bucket.

    With `adaptive`, the variable with the fewest neighbours goes first, and the order breaks ties.
    """
    count, edge_count = len(order), len(edges)
    ranked = np.argsort(order)[edges]
    # Mini-buckets that take runs of neighbours send messages that can be merged again.
    by_ends = np.argsort(ranked.min(axis=1) * count + ranked.max(axis=1))
    variable, start, members, consumer = _partition(count, ranked[by_ends], widest, adaptive)
    consumer[by_ends] = consumer[:edge_count].copy()
    buckets = np.arange(len(variable))
    step_start = np.append(np.flatnonzero(np.diff(variable, prepend=-1)), len(variable))
    step_of = np.argsort(variable[step_start[:-1]])
    step, slot_start = step_of[variable], start[edge_count:] - 2 * edge_count
    owner = np.repeat(buckets, np.diff(slot_start))
    slots = np.sort(owner * count + step_of[members[2 * edge_count :]])
    member = slots - owner * count

    def bit_in(bucket: Ints, steps: Ints) -> Ints:
        place = np.searchsorted(slots, bucket * count + steps) - slot_start[bucket] + 1
        return np.where(step[bucket] == steps, 0, place)

    home, parent, ends = consumer[:edge_count], consumer[edge_count:], step_of[ranked]
    slot_end = np.full(len(slots), -1)
    slot = slot_start[home] + bit_in(home, np.maximum(ends[:, 0], ends[:, 1])) - 1
    slot_end[slot] = 2 * np.arange(edge_count) + (ends[:, 1] < ends[:, 0])
    masks = np.bincount(owner, np.exp2(bit_in(parent[owner], member)), len(buckets))
    children = np.flatnonzero(parent >= 0)
    children = children[np.lexsort((masks[children], parent[children]))]

    shared, sizes = np.ones(len(buckets), dtype=np.int64), np.diff(step_start)[step[owner]]
    split = np.flatnonzero(sizes > 1)
    keys = step[owner[split]] * count + member[split]
    _, pair, holders = np.unique(keys, return_inverse=True, return_counts=True)
    common = split[holders[pair] == sizes[split]]
    np.add.at(shared, owner[common], 2 << (common - slot_start[owner[common]]))
    child_start = starts(np.bincount(parent[children], minlength=len(buckets)))
    return Buckets(
        order[variable], step_start, slot_start, slot_end, child_start, children,
        masks.astype(np.int64), shared,
    )  # fmt: skip


class _Tables(NamedTuple):
    """The edges, and then the buckets' messages. Table t has `members[start[t]:start[t + 1]]`."""

    start: list[int]
    members: list[int]
    consumer: list[int]  # the bucket that took it, or −1
    holding: Lists  # each variable's tables, the latest first


@kernel
def _add_table(tables: _Tables, variables: Ints) -> None:
    for i in variables:
        push(tables.holding, i, len(tables.consumer))
        tables.members.append(i)
    tables.consumer.append(-1)
    tables.start.append(len(tables.members))


@kernel
def _score(tables: _Tables, i: int, found: Ints, seen: Ints, stamp: int) -> int:
    """Count a variable's neighbours, twice each unless its largest table already joins them."""
    size = largest = 0
    for table in found[: remaining(tables.holding, i, tables.consumer, found)]:
        largest = max(largest, tables.start[table + 1] - tables.start[table])
        for place in range(tables.start[table], tables.start[table + 1]):
            size += seen[tables.members[place]] != stamp
            seen[tables.members[place]] = stamp
    return 2 * size - largest


@kernel
def _fill_bucket(tables: _Tables, i: int, waiting: Ints, scope: Ints, bucket: int) -> None:
    """Take the waiting tables that fit, in turn, and add the bucket's message to the tables."""
    size = refused = 0
    for table in waiting:
        if tables.consumer[table] >= 0:
            continue
        grown = size
        for place in range(tables.start[table], tables.start[table + 1]):
            j = tables.members[place]
            is_new = j != i
            for column in range(size):
                is_new &= scope[column] != j
            if is_new and grown < len(scope):
                scope[grown] = j
            grown += is_new
        if grown <= len(scope):
            size, tables.consumer[table] = grown, bucket
        elif (refused := refused + 1) == _MOST_COUNTED:
            break
    _add_table(tables, scope[:size])


@kernel
def _partition(
    count: int, edges: Ints, widest: int, adaptive: bool
) -> tuple[Ints, Ints, Ints, Ints]:
    """Each bucket's variable, and the `start`, `members` and `consumer` of the tables."""
    tables = _Tables([0], [0][:0], [0][:0], Lists(np.full(count, -1), [0][:0]))
    for e in range(len(edges)):
        _add_table(tables, edges[e])
    found, few = np.empty(len(edges) + 1, dtype=np.int64), np.empty(_MOST_COUNTED, dtype=np.int64)
    seen, score, stamp = np.full(count, -1), np.zeros(count, dtype=np.int64), 0
    scope = np.empty(widest, dtype=np.int64)
    variable, heap, changed = [0][:0], [0][:0], list(range(count if adaptive else 0))
    for step in range(count):
        chosen = step
        if adaptive:
            for i in changed:
                stamp += 1
                score[i] = _score(tables, i, few, seen, stamp)
                heapq.heappush(heap, score[i] * count + i)
            while score[heap[0] % count] != heap[0] // count:
                heapq.heappop(heap)
            chosen = heap[0] % count
            score[chosen] = -1
        first_new = len(tables.members)
        waiting = found[: remaining(tables.holding, chosen, tables.consumer, found)]
        keys = [t - ((tables.start[t + 1] - tables.start[t]) << 48) for t in waiting]
        heapq.heapify(keys)
        for place in range(len(waiting)):  # the largest first, and then the earliest
            waiting[place] = heapq.heappop(keys) & ((1 << 48) - 1)
        for place in range(max(len(waiting), 1)):
            if not place or tables.consumer[waiting[place]] < 0:
                _fill_bucket(tables, chosen, waiting[place:], scope, len(variable))
                variable.append(chosen)
        changed = tables.members[first_new:]
    return (
        np.array(variable), np.array(tables.start), np.array(tables.members),
        np.array(tables.consumer),
    )  # fmt: skip
