"""The compiled steps of sequential tree-reweighted message passing (TRW-S) on a mesh energy.

Edges are sorted by their first end, which is the earlier one. A forward pass sends messages along
them, and a backward pass against them. `dual.py` owns the arrays, and `passes.py` the loop.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.mesh.labels import Labels, width_of
from meshcut.mesh.tables import MeshEnergy
from meshcut.runtime import simd
from meshcut.runtime.jit import formula, in_place
from meshcut.runtime.simd import LANES, Vector, item, load, minimum, store
from meshcut.solver.dual import stiff
from meshcut.solver.dual.stiff import StiffEdge

FORWARD, BACKWARD = 0, 1
WORK_PER_EDGE = 64  # in table entries, besides its table


class Graph(NamedTuple):
    """Variable i's ends are ends[start[i]:start[i + 1]]. Those from split[i] on lead forward."""

    start: Ints
    split: Ints
    ends: Ints
    variable_at: Ints
    is_stiff: Flags
    weights: Floats
    rho: Floats
    span: Floats  # 1 − exp(−|W|/ρ)


class Messages(NamedTuple):
    """What the passes write. A message is stored at the edge end that receives it."""

    start: Ints  # for each edge end
    values: Floats  # one for each of the receiver's labels, and 0 at the least
    unpushed: Floats  # each message as it was last computed, before any momentum
    streak: Ints  # for each edge end: twice the pushes so far, plus 1 if its message is new
    first_rise: Floats  # for each end of a stiff edge: a limit on its message's first step
    beliefs: Floats  # each variable's row plus its messages, less the least, at its last visit
    leasts: Floats  # what the last forward visit took off each belief, and then each message
    shortfalls: Floats  # how far that visit found each edge to fall under its two first points
    stale: Flags  # [direction, variable]: whether the messages to it have moved since its visit


class Care(NamedTuple):
    """A message has moved if it changed by over `tolerance` plus `leeway` times the belief."""

    tolerance: float
    leeway: float
    momentum: float  # the share of a message's last step by which it is pushed on
    urgent: float = math.inf  # a higher belief in a first label wakes the neighbours
    kept: float = 0.0  # the share of each belief that is not handed on


class Rows(NamedTuple):
    """Scratch for one thread. Each row has a vector of room past the widest variable."""

    handed: Floats
    sent: Floats
    drops: Floats
    scratch: stiff.Scratch


def row_length(labels: Labels) -> int:
    """Return the length of a scratch row that any of these variables fits, with room past it."""
    return int(labels.counts.max(initial=0)) + 4 * LANES


def new_rows(labels: Labels) -> Rows:
    handed, sent, drops, a, b, c, d, e = np.zeros((8, row_length(labels)))
    return Rows(handed, sent, drops, scratch=(a, b, c, d, e))


@formula
def visit(
    graph: Graph, energy: MeshEnergy, messages: Messages, rows: Rows, care: Care, i: int, way: int
) -> int:
    """Renew variable i's belief, and send its messages one way. Returns the work done."""
    labels, handed, sent = energy.labels, rows.handed, rows.sent
    own, width = item(labels.start, i), width_of(labels, i)
    first, split, last = item(graph.start, i), item(graph.split, i), item(graph.start, i + 1)
    if way == FORWARD and care.momentum > 0:
        for slot in range(split, last):
            _push_on(messages, item(graph.ends, slot), width, care.momentum)
    messages.leasts[i] = _renew_belief(graph, energy, messages, handed, i)
    is_urgent = messages.beliefs[own] > care.urgent
    # The bound holds because the shares handed on add up to at most the whole belief.
    share, work = (1 - care.kept) / max(split - first, last - split, 1), WORK_PER_EDGE
    for slot in range(split, last, 1) if way == FORWARD else range(split - 1, first - 1, -1):
        end = item(graph.ends, slot)
        e, j, incoming = end >> 1, item(graph.variable_at, end ^ 1), item(messages.start, end)
        if way == BACKWARD and item(labels.counts, j) == 1:
            continue
        for k in range(0, width, LANES):
            belief = load(messages.beliefs, own + k)
            store(handed, k, belief * share - load(messages.values, incoming + k))
        other_width = width_of(labels, j)
        # Tables seldom fit in the cache, so the next edge's is fetched while this one is read.
        following = e + 1 if way == FORWARD else _edge_before(graph, i, slot)
        for k in range(0, 2 * width, 2 * LANES):
            simd.keep_rolled()
            simd.prefetch(messages.values, item(messages.start, 2 * following) + k)
        table = item(energy.table_start, e), width, other_width, item(energy.table_start, following)
        if len(energy.compact):
            _least_over_table(energy.compact, table, way, handed, sent)
        else:
            _least_over_table(energy.tables, table, way, handed, sent)
        work += width * other_width + WORK_PER_EDGE
        at_firsts = handed[0] + (0.0 if len(energy.compact) else energy.tables[table[0]])
        if graph.is_stiff[e]:
            _lower_between_points(graph, energy, messages, rows, end)
            work += 3 * (width * other_width + WORK_PER_EDGE)
        least = _deliver(graph, energy, messages, sent, care, end ^ 1, is_urgent)
        if way == FORWARD:
            messages.leasts[len(labels.counts) + e] = least
            messages.shortfalls[e] = at_firsts - sent[0]
    return work


@formula
def _edge_before(graph: Graph, i: int, slot: int) -> int:
    """Guess which edge a backward pass takes after the one in this slot of variable i."""
    after = slot if slot > item(graph.start, i) else item(graph.split, max(i - 1, 0))
    return item(graph.ends, max(after - 1, 0)) >> 1


@formula
def _push_on(messages: Messages, end: int, width: int, momentum: float) -> None:
    """Messages creep across a large cluster, so move a new one on by a share of its last step."""
    if messages.streak[end] & 1:
        pushes, at = messages.streak[end] >> 1, item(messages.start, end)
        messages.streak[end] += 1
        push = min(pushes / (pushes + 3), momentum)
        for k in range(at, at + width, LANES):
            entries = load(messages.values, k)
            if pushes:
                store(messages.values, k, entries + (entries - load(messages.unpushed, k)) * push)
            store(messages.unpushed, k, entries)


@formula
def _renew_belief(
    graph: Graph, energy: MeshEnergy, messages: Messages, row: Floats, i: int
) -> float:
    """Add variable i's messages to its own row. Returns the least sum, which is taken off."""
    own, lowest = item(energy.labels.start, i), simd.fill(math.inf)
    width = width_of(energy.labels, i)
    for k in range(0, width, LANES):
        total = load(energy.unary, own + k)
        for slot in range(item(graph.start, i), item(graph.start, i + 1)):
            simd.keep_rolled()
            total = total + load(messages.values, item(messages.start, item(graph.ends, slot)) + k)
        store(row, k, total)
        lowest = minimum(lowest, total)
    least = simd.least(lowest)
    for k in range(0, width, LANES):
        store(messages.beliefs, own + k, load(row, k) - least)
    return least


@formula
def _least_over_table(
    tables: Any, table: tuple[int, int, int, int], way: int, handed: Floats, sent: Floats
) -> None:
    """Set sent[b] to the least over a of handed[a] + the table's entry for a and b.

    `table` has where it starts, its two widths, and where the table to be fetched early starts.
    """
    at, width, other_width, following = table
    for k in range(0, other_width, LANES):
        block, ahead = at + k * width, following + k * width
        if way == FORWARD:
            store(sent, k, _least_down_columns(tables, at + k, other_width, handed, width, ahead))
        else:
            store(sent, k, _least_along_rows(tables, block, handed, width, ahead))


@formula
def _least_down_columns(
    tables: Any, at: int, stride: int, row: Floats, rows: int, ahead: int
) -> Vector:
    """For four neighbouring columns, the minimum over a of row[a] + table[a, column]."""
    even = odd = simd.fill(math.inf)
    for a in range(0, rows, LANES):
        simd.keep_rolled()
        simd.prefetch(tables, ahead + a * LANES)
        one = minimum(load(tables, at) + item(row, a), load(tables, at + stride) + item(row, a + 1))
        other = minimum(
            load(tables, at + 2 * stride) + item(row, a + 2),
            load(tables, at + 3 * stride) + item(row, a + 3),
        )
        even, odd = minimum(even, one), minimum(odd, other)
        at += LANES * stride
    return minimum(even, odd)


@formula
def _least_along_rows(tables: Any, at: int, row: Floats, width: int, ahead: int) -> Vector:
    """For four neighbouring rows, the minimum over b of row[b] + table[row, b]."""
    first = second = third = fourth = simd.fill(math.inf)
    for b in range(0, width, LANES):
        simd.keep_rolled()
        simd.prefetch(tables, ahead + b * LANES)
        entries = load(row, b)
        first = minimum(first, load(tables, at + b) + entries)
        second = minimum(second, load(tables, at + width + b) + entries)
        third = minimum(third, load(tables, at + 2 * width + b) + entries)
        fourth = minimum(fourth, load(tables, at + 3 * width + b) + entries)
    return simd.least_of_each(first, second, third, fourth)


@formula
def _lower_between_points(
    graph: Graph, energy: MeshEnergy, messages: Messages, rows: Rows, end: int
) -> None:
    """Lower the message that this end of a stiff edge sends, for what lies inside the cells."""
    labels, (handed, sent, drops, scratch), e = energy.labels, rows, end >> 1
    child, parent = item(graph.variable_at, 2 * e), item(graph.variable_at, 2 * e + 1)
    edge = StiffEdge(
        item(labels.start, child),
        item(labels.counts, child),
        item(labels.start, parent),
        item(labels.counts, parent),
        item(graph.weights, e),
        item(graph.rho, e),
        item(graph.span, e),
        item(energy.shifts, e),
    )
    if end & 1:
        stiff.lower_towards_child(edge, labels, handed, sent, scratch)
        sent[1] = min(sent[1], sent[0] + messages.first_rise[end ^ 1])
        return
    for k in range(0, edge.child_count, LANES):
        moved = load(labels.entropy, edge.child + k) * edge.rho
        store(handed, k, load(handed, k) + moved - edge.shift)
    stiff.lower_for_child_cells(edge, labels, handed, sent, scratch)
    if edge.parent_count > 1:
        for k in range(0, edge.parent_count, LANES):
            store(drops, k, load(sent, k) - load(sent, k + 1))
        drops[0] = max(drops[0], -messages.first_rise[end ^ 1])
        stiff.lower_for_parent_cells(edge, labels, handed, sent, drops, scratch)


@formula
def _deliver(
    graph: Graph,
    energy: MeshEnergy,
    messages: Messages,
    sent: Floats,
    care: Care,
    end: int,
    is_urgent: bool,
) -> float:
    """Store the message to this end less its least entry, which is returned."""
    j, at = item(graph.variable_at, end), item(messages.start, end)
    own, lowest = item(energy.labels.start, j), simd.fill(math.inf)
    width = width_of(energy.labels, j)
    if graph.is_stiff[end >> 1]:
        # The padding repeats the last point, whose entry may have been lowered alone.
        for k in range(item(energy.labels.counts, j), width):
            sent[k] = sent[k - 1]
    for k in range(0, width, LANES):
        simd.keep_rolled()
        lowest = minimum(lowest, load(sent, k))
    least, rise, fall = simd.least(lowest), simd.fill(math.inf), simd.fill(math.inf)
    # A change matters if it reorders labels, so one far above the best may move further. A hub's
    # belief is spread over all its edges, so each has less of it to spare.
    leeway = care.leeway * 4 / max(item(graph.start, j + 1) - item(graph.start, j), 4)
    for k in range(0, width, LANES):
        entries = load(sent, k) - least
        change = entries - load(messages.values, at + k)
        room = load(messages.beliefs, own + k) * leeway
        rise, fall = minimum(rise, room - change), minimum(fall, room + change)
        store(messages.values, at + k, entries)
    messages.streak[end] |= 1
    if is_urgent or simd.least(rise) + simd.least(fall) < -care.tolerance:
        messages.stale[FORWARD, j] = messages.stale[BACKWARD, j] = True
    return least


@in_place
def decode(graph: Graph, energy: MeshEnergy, messages: Messages, row: Floats, chosen: Ints) -> None:
    """Choose each variable's label, last first, given the labels of its later neighbours."""
    start = energy.labels.start
    for i in range(len(chosen) - 1, -1, -1):
        width = width_of(energy.labels, i)
        for k in range(0, width, LANES):
            total = load(energy.unary, start[i] + k)
            for slot in range(graph.start[i], graph.split[i]):
                simd.keep_rolled()
                total = total + load(messages.values, messages.start[graph.ends[slot]] + k)
            store(row, k, total)
        for slot in range(graph.split[i], graph.start[i + 1]):
            j = graph.variable_at[graph.ends[slot] ^ 1]
            at = energy.table_start[graph.ends[slot] >> 1] + chosen[j]
            stride = width_of(energy.labels, j)
            for k in range(width):
                entry = at + k * stride
                row[k] += energy.compact[entry] if len(energy.compact) else energy.tables[entry]
        best = 0
        for k in range(1, energy.labels.counts[i]):
            if row[k] < row[best]:
                best = k
        chosen[i] = best
