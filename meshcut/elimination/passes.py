"""Passes over a tree of whole buckets: log Z, marginals and a best state, all exact."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints, starts
from meshcut.elimination import tables
from meshcut.elimination.buckets import Buckets, plan_buckets
from meshcut.elimination.order import best_order, growing_parts
from meshcut.elimination.tables import Tables, message_of
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import in_place, kernel

_ENTRIES_BETWEEN_POLLS = 1 << 22
_OVERHEAD_OF_A_BUCKET = 64  # in entries

# What a pass may keep for each entry of each message. Each is its size in bytes.
NOTHING, CHOICES, LOGITS = 0, 1, 8


class Kept(NamedTuple):
    """For each state of a bucket's members, from `at[k]` on: its variable's logit or best state."""

    at: Ints
    logits: Floats
    choices: Flags


class Sum(NamedTuple):
    """A computed log Z or bound, and the most that rounding can have moved it."""

    value: float
    error: float


def total_of(potential: Potential, buckets: Buckets, work: Tables, extra: Floats | float) -> Sum:
    """The result of a pass. `extra` is the size of whatever else was added to each table.

    An entry is a sum of the bucket's inputs, so it errs by their number times their sizes, and a
    few more roundings sum the variable out. No later step magnifies an error.
    """
    count, slots = len(buckets.variable), buckets.slot_end
    parents = np.repeat(np.arange(count), np.diff(buckets.child_start))
    homes = np.repeat(np.arange(count), buckets.widths)[slots >= 0]
    sizes = 1 + extra + np.abs(potential.theta)[buckets.variable]
    sizes += np.bincount(parents, work.depth[buckets.children], count)
    sizes += np.bincount(homes, np.abs(potential.weights)[slots[slots >= 0] >> 1], count)
    inputs = np.diff(buckets.child_start) + np.bincount(homes, minlength=count)
    tops = np.maximum(potential.theta, 0), np.maximum(potential.weights, 0)
    value = math.fsum(np.concatenate([[potential.offset], *tops, work.taken]))
    rounding = UNIT_ROUNDOFF * float((inputs + 24) @ sizes + 4 * abs(value) + 1)
    return Sum(value, potential.error + rounding)


def runs(entries: Floats, budget: Budget, backwards: bool = False) -> Iterator[tuple[int, int]]:
    """Ranges of these items, short enough that the budget is checked in good time."""
    work = np.cumsum(entries + _OVERHEAD_OF_A_BUCKET) // _ENTRIES_BETWEEN_POLLS
    ranges = list(pairwise([0, *(np.flatnonzero(np.diff(work)) + 1).tolist(), len(entries)]))
    for first, last in ranges[::-1] if backwards else ranges:
        budget.check()
        yield first, last


def bytes_needed(buckets: Buckets, kept: int) -> float:
    """Count the messages alive at once, the largest table, and `kept` bytes a message entry."""
    entries = buckets.entries
    alive, largest = (_reused_places(buckets) + entries).max(initial=0), entries.max(initial=0)
    return float(8 * alive + 16 * largest + (kept * entries.sum() or 8 * largest))


def whole_buckets(
    potential: Potential, most_entries: float, kept: int, budget: Budget
) -> Buckets | None:
    """Plan an exact pass, or return None if no order fits this much work and the memory."""
    for part in growing_parts(potential.size, potential.edges):
        if (order := best_order(*part, budget, most_entries)) is None:
            return None
    assert order is not None
    buckets = plan_buckets(order, potential.edges)
    return buckets if bytes_needed(buckets, kept) <= budget.memory else None


def collect(
    potential: Potential, buckets: Buckets, keep: int, budget: Budget
) -> tuple[Sum, Tables, Kept]:
    """Eliminate every variable. The total is log Z, or the best score if `keep` is `CHOICES`."""
    work = tables.tables_of(potential, buckets, _reused_places(buckets))
    at = starts((1 << buckets.widths) * (keep != NOTHING))
    logits = np.empty(0 if keep == CHOICES else max(at[-1], len(work.table) // 2))
    kept = Kept(at, logits, np.empty(at[-1] if keep == CHOICES else 0, dtype=np.bool_))
    for first, last in runs(buckets.entries, budget):
        _collect(buckets, work, kept, first, last)
    return total_of(potential, buckets, work, 0.0), work, kept


def marginals(potential: Potential, buckets: Buckets, budget: Budget) -> tuple[Sum, Floats, Floats]:
    """Return log Z, each variable's two probabilities, and each edge's table."""
    total, work, kept = collect(potential, buckets, LOGITS, budget)
    singles, pairs = np.empty((potential.size, 2)), np.empty((len(potential.edges), 2, 2))
    for first, last in runs(buckets.entries, budget, backwards=True):
        _distribute(buckets, work, kept, singles, pairs, first, last)
    return total, singles / (singles[:, :1] + singles[:, 1:]), pairs


def best_state(potential: Potential, buckets: Buckets, budget: Budget) -> tuple[Flags, float]:
    """Return a best state, and the most that rounding can leave its score short."""
    total, _, kept = collect(potential, buckets, CHOICES, budget)
    state, entry = np.empty(potential.size, dtype=np.bool_), np.zeros_like(buckets.variable)
    trace_back(buckets, kept.at, kept.choices, np.zeros(potential.size), entry, state)
    return state, 2 * total.error


@kernel
def _reused_places(buckets: Buckets) -> Ints:
    """Each message takes the place of one of its size that has been read, if there is one."""
    at, following = np.empty_like(buckets.variable), np.empty_like(buckets.variable)
    free, used = np.full(64, -1), 0
    for k in range(len(at)):
        for child in buckets.children[buckets.child_start[k] : buckets.child_start[k + 1]]:
            width = buckets.slot_start[child + 1] - buckets.slot_start[child]
            following[child], free[width] = free[width], child
        width = buckets.slot_start[k + 1] - buckets.slot_start[k]
        if free[width] < 0:
            at[k], used = used, used + (1 << width)
        else:
            at[k], free[width] = at[free[width]], following[free[width]]
    return at


@kernel
def _collect(buckets: Buckets, work: Tables, kept: Kept, first: int, last: int) -> None:
    for k in range(first, last):
        table = tables.assemble(buckets, work, k)
        message = message_of(buckets, work.at, work.messages, k)
        if len(kept.choices):
            chosen = kept.choices[kept.at[k] :]
            for index in range(len(message)):
                off, on = table[2 * index], table[2 * index + 1]
                message[index], chosen[index] = on if on > off else off, on > off
        else:
            tables.sum_out(table, 1.0, message, message_of(buckets, kept.at, kept.logits, k))
        work.taken[k], work.depth[k] = tables.lower_to_zero(message)


@kernel
def _distribute(
    buckets: Buckets, work: Tables, kept: Kept, singles: Floats, pairs: Floats, low: int, high: int
) -> None:
    """Back from the roots, each message's place takes the probabilities of its members."""
    for k in range(high - 1, low - 1, -1):
        logits = message_of(buckets, kept.at, kept.logits, k)
        tables.take_apart(buckets, work, work.messages, logits, k, pairs)
        singles[buckets.variable[k], 0], singles[buckets.variable[k], 1] = work.table[:2]


@in_place
def trace_back(
    buckets: Buckets, at: Ints, kept: Any, thresholds: Floats, entry: Ints, state: Any
) -> None:
    """Back from the roots, set each variable to whether its kept entry is above its threshold.

    Choices against 0 give a best state, and logits against logistic noise give an exact draw.
    Each bucket tells its children which `entry` of theirs holds. That of a root must be 0.
    """
    for k in range(len(state) - 1, -1, -1):
        chosen = state[buckets.variable[k]] = kept[at[k] + entry[k]] > thresholds[k]
        for place in range(buckets.child_start[k], buckets.child_start[k + 1]):
            child = buckets.children[place]
            entry[child] = tables.packed(2 * entry[k] + chosen, buckets.masks[child])
