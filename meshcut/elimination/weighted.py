"""Liu and Ihler's weighted mini-bucket bound on log Z. See docs/proofs/log-z-bounds.md."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats, Ints, starts
from meshcut.elimination import tables
from meshcut.elimination.buckets import Buckets, plan_buckets
from meshcut.elimination.elementary import exp, log
from meshcut.elimination.order import WIDEST
from meshcut.elimination.passes import runs, total_of
from meshcut.elimination.tables import NEVER, Tables, message_of
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import kernel

BYTES_AN_ENTRY = 56  # a message, a logit, a belief, and at most two each of shifts and margins
_BYTES_A_TERM = 500  # for each variable and edge, while the buckets are planned
_LEAST_WEIGHT = 1e-3
_LEAST_PROBABILITY = 1e-250
_SHIFT_STEP, _WEIGHT_STEP = 0.85, 1.2


class _Splits(NamedTuple):
    """What is optimised. A step's weights add up to the temperature, and its shifts to 0.

    A mini-bucket's shift is a table on its step's shared variables, and starts at `shifts[at[k]]`.
    """

    weights: Floats
    at: Ints
    shifts: Floats
    margins: Floats  # scratch, like the shifts
    sizes: Floats  # the largest entry of each shift
    # Each pass leaves these for the next. The first two are laid out like the messages.
    logits: Floats
    returned: Floats  # weight × log belief − message
    entropies: Floats


def mini_buckets(potential: Potential, most_entries: float, budget: Budget) -> Buckets | None:
    """About the widest mini-buckets within this many entries and the memory, if any are.

    The variable with the fewest neighbours goes first, which splits far fewer buckets than the
    best order for exact elimination would.
    """
    terms = potential.size + len(potential.edges)
    most_entries = min(most_entries, (budget.memory - _BYTES_A_TERM * terms) / BYTES_AN_ENTRY)
    best, widest = None, int(math.log2(max(most_entries / terms, 2))) + 1
    while most_entries > 4 * terms and 0 < widest <= WIDEST:
        budget.check()
        buckets = plan_buckets(np.arange(potential.size), potential.edges, widest, adaptive=True)
        room = most_entries / buckets.entries.sum()
        if room >= 1:
            best = buckets
        if best and (room < 1.7 or len(buckets.variable) == potential.size):
            break
        widest += max(int(math.log2(room)), 1) if room >= 1 else -1
    return best


def upper_bounds(
    potential: Potential, buckets: Buckets, temperatures: Iterable[float], budget: Budget
) -> Iterator[float]:
    """Yield a bound on T log Σ exp(score/T) for each temperature T, from one pass each."""
    count, at = len(buckets.variable), starts(1 << buckets.widths)
    work = tables.tables_of(potential, buckets, at[:-1])
    first, per_step = buckets.step_start[:-1], np.diff(buckets.step_start)
    together = np.repeat(per_step, per_step)
    shift_at = starts(np.where(together > 1, 1 << np.bitwise_count(buckets.shared).astype(int), 0))
    (shifts, margins), (logits, returned) = np.zeros((2, shift_at[-1])), np.zeros((2, at[-1]))
    weights, sizes, entropies = np.zeros((3, count))
    splits = _Splits(weights, shift_at, shifts, margins, sizes, logits, returned, entropies)
    entries = np.add.reduceat(buckets.entries, first)
    shares, last, stride = np.ones(count), np.inf, 1.0

    def step_sums(values: Floats) -> Floats:
        return np.repeat(np.add.reduceat(values, first), per_step)

    for temperature in temperatures:
        rounded_up = 1 + 2 * UNIT_ROUNDOFF * (together + 4) * (together > 1)
        shares /= step_sums(shares)
        weights[:] = temperature * shares * rounded_up
        for low, high in runs(entries, budget):
            _collect(buckets, work, splits, stride, low, high)
        total = total_of(potential, buckets, work, step_sums(sizes) + temperature)
        bound = total.value + total.error
        yield bound
        last, stride = bound, stride / 2 if bound > last else min(1.1 * stride, 1.0)
        for low, high in runs(entries, budget, backwards=True):
            _distribute(buckets, work, splits, low, high)
        # The bound's slope in a weight is that mini-bucket's conditional entropy.
        mean = step_sums(shares * entropies)
        slopes = (entropies - mean) / (mean + 0.5)
        changed = shares * np.exp(-_WEIGHT_STEP * stride * np.clip(slopes, -1, 1))
        shares = np.maximum(changed, _LEAST_WEIGHT / together)


@kernel
def _shifted(buckets: Buckets, work: Tables, splits: _Splits, k: int) -> Floats:
    table, shift = tables.assemble(buckets, work, k), splits.shifts[splits.at[k] :]
    if splits.at[k + 1] > splits.at[k]:
        tables.exchange(table, shift, buckets.shared[k], work.low, k >= 0)
    return table


@kernel
def _find_margin(buckets: Buckets, work: Tables, splits: _Splits, k: int) -> None:
    """The logs of the mini-bucket's belief on the shared variables, up to a constant."""
    table, sharpness = _shifted(buckets, work, splits, k), 1 / splits.weights[k]
    returned = message_of(buckets, work.at, splits.returned, k)
    for index in range(len(returned)):
        table[2 * index] += returned[index]
        table[2 * index + 1] += returned[index]
    tables.lower_to_zero(table)
    for index in range(len(table)):
        table[index] = exp(table[index] * sharpness)
    margin = splits.margins[splits.at[k] : splits.at[k + 1]]
    margin.fill(_LEAST_PROBABILITY)
    tables.exchange(table, margin, buckets.shared[k], work.low, k < 0)
    for index in range(len(margin)):
        margin[index] = log(margin[index])


@kernel
def _match(splits: _Splits, first: int, last: int, stride: float) -> None:
    """Move each mini-bucket's margin towards the weighted mean of them all."""
    at, weights, margins, shifts = splits.at, splits.weights, splits.margins, splits.shifts
    temperature = 0.0
    for k in range(first, last):
        splits.sizes[k], temperature = 0.0, temperature + weights[k]
    for index in range(at[first + 1] - at[first]):
        mean = total = 0.0
        for k in range(first, last):
            mean += weights[k] / temperature * margins[at[k] + index]
        for k in range(first, last):
            shifts[at[k] + index] += stride * weights[k] * (mean - margins[at[k] + index])
            if k == last - 1:
                shifts[at[k] + index] = -total
            total += shifts[at[k] + index]
            splits.sizes[k] = max(splits.sizes[k], abs(shifts[at[k] + index]))


@kernel
def _collect(
    buckets: Buckets, work: Tables, splits: _Splits, stride: float, low: int, high: int
) -> None:
    for step in range(low, high):
        first, last = buckets.step_start[step], buckets.step_start[step + 1]
        if last > first + 1:
            for k in range(first, last):
                _find_margin(buckets, work, splits, k)
            _match(splits, first, last, _SHIFT_STEP * stride)
        for k in range(first, last):
            table = _shifted(buckets, work, splits, k)
            message = message_of(buckets, work.at, work.messages, k)
            logits = message_of(buckets, work.at, splits.logits, k)
            tables.sum_out(table, splits.weights[k], message, logits)
            work.taken[k], work.depth[k] = tables.lower_to_zero(message)


@kernel
def _distribute(buckets: Buckets, work: Tables, splits: _Splits, low: int, high: int) -> None:
    table, no_pairs = work.table, np.empty((0, 2, 2))
    for k in range(buckets.step_start[high] - 1, buckets.step_start[low] - 1, -1):
        belief = message_of(buckets, work.at, splits.returned, k)
        logits = message_of(buckets, work.at, splits.logits, k)
        tables.take_apart(buckets, work, splits.returned, logits, k, no_pairs)
        if splits.at[k + 1] == splits.at[k]:
            continue
        for index in range(len(belief)):
            odds = exp(-abs(logits[index]))
            table[index] = belief[index] * (log(1 + odds) + abs(logits[index]) * odds / (1 + odds))
        splits.entropies[k], weight = table[: len(belief)].sum(), splits.weights[k]
        message = message_of(buckets, work.at, work.messages, k)
        for index in range(len(belief)):
            returned = weight * log(belief[index] + _LEAST_PROBABILITY) - message[index]
            belief[index] = returned if message[index] > NEVER / 2 else NEVER
