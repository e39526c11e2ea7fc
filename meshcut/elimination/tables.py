"""One bucket's table of logs: building it, summing out its variable, and taking it apart."""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.elimination.buckets import Buckets
from meshcut.elimination.elementary import bits_of, exp, from_bits, log
from meshcut.model.potential import Potential
from meshcut.runtime.jit import formula, in_place, kernel

# The log of a forbidden entry. Unlike −∞ it gives no NaN, and no sum of parameters comes near it.
NEVER = -1e200
_BLOCK = 256


class Tables(NamedTuple):
    """What a pass reads and writes. Each term's largest entry is 0, so none swallows another."""

    singles: Floats  # shape (buckets, 2); a variable's mini-buckets share its field equally
    pairs: Floats  # shape (m, 2, 2)
    at: Ints  # where each bucket's message starts
    messages: Floats
    taken: Floats  # what was subtracted from each message
    depth: Floats  # how far below 0 each message then reached
    table: Floats  # scratch, for the bucket in hand
    low: Ints  # scratch, for `exchange`


def tables_of(potential: Potential, buckets: Buckets, at: Ints) -> Tables:
    """Write the fields and weights as tables of logs, and make room for messages at `at`."""
    fields = potential.theta / np.bincount(buckets.variable, minlength=potential.size)
    singles = np.minimum(np.outer(fields[buckets.variable], (-1, 1)), 0)
    pairs = np.minimum(potential.weights[:, None, None] * np.array([[-1, -1], [-1, 1]]), 0)
    pairs[potential.forbidden] = NEVER
    sizes, (taken, depth) = 1 << buckets.widths, np.zeros((2, len(at)))
    messages, table = np.empty((at + sizes).max(initial=0)), np.empty(2 * sizes.max(initial=0))
    return Tables(singles, pairs, at, messages, taken, depth, table, np.empty(_BLOCK, np.int64))


@formula
def message_of(buckets: Buckets, at: Ints, values: Floats, k: int) -> Floats:
    return values[at[k] : at[k] + (1 << (buckets.slot_start[k + 1] - buckets.slot_start[k]))]


@formula
def packed(index: int, mask: int) -> int:
    """The bits of `index` that `mask` selects, moved down next to each other."""
    result, bit = 0, 1
    while mask:
        if index & mask & -mask:
            result |= bit
        mask &= mask - 1
        bit <<= 1
    return result


@kernel
def exchange(table: Floats, part: Floats, mask: int, low: Ints, inward: bool) -> None:
    """Add a table on the mask's bits to each entry (inward), or each entry to that table."""
    block = min(len(table), _BLOCK)
    is_run = mask & (block - 1) == block - 1
    size = step = 1
    low[0] = 0
    while size < block and not is_run:
        for index in range(size):
            low[size + index] = low[index] + (step if mask & size else 0)
        size, step = 2 * size, 2 * step if mask & size else step
    for base in range(0, len(table), block):
        entries, target = table[base : base + block], part[packed(base, mask) :]
        if is_run and inward:
            for index in range(block):
                entries[index] += target[index]
        elif is_run:
            for index in range(block):
                target[index] += entries[index]
        elif inward:
            for index in range(block):
                entries[index] += target[np.uint64(low[index])]
        else:
            for index in range(block):
                target[np.uint64(low[index])] += entries[index]


@kernel
def assemble(buckets: Buckets, work: Tables, k: int) -> Floats:
    """The table doubles for each member, and takes each message as soon as it has its bits."""
    table, size, place = work.table, 2, buckets.child_start[k]
    table[0], table[1] = work.singles[k, 0], work.singles[k, 1]
    for slot in range(buckets.slot_start[k], buckets.slot_start[k + 1] + 1):
        while place < buckets.child_start[k + 1] and buckets.masks[buckets.children[place]] < size:
            child, place = buckets.children[place], place + 1
            message = message_of(buckets, work.at, work.messages, child)
            exchange(table[:size], message, buckets.masks[child], work.low, size > 0)
        if slot == buckets.slot_start[k + 1]:
            break
        end, lower, upper = buckets.slot_end[slot], table[:size], table[size : 2 * size]
        if end < 0:
            for index in range(size):
                upper[index] = lower[index]
        else:
            e, flip = end >> 1, end & 1
            neither, both = work.pairs[e, 0, 0], work.pairs[e, 1, 1]
            own, member = work.pairs[e, 1 - flip, flip], work.pairs[e, flip, 1 - flip]
            for index in range(size):
                upper[index] = lower[index] + (both if index & 1 else member)
                lower[index] += own if index & 1 else neither
        size *= 2
    return table[:size]


@kernel
def sum_out(table: Floats, weight: float, message: Floats, logits: Floats) -> None:
    """message = weight × log Σ exp(table/weight), and the variable's conditional logits."""
    sharpness = 1 / weight
    for index in range(len(message)):
        off, on = table[2 * index], table[2 * index + 1]
        message[index], logits[index] = on if on > off else off, (on - off) * sharpness
    for index in range(len(message)):
        message[index] += weight * log(1 + exp(-abs(logits[index])))


@formula
def _ordered(bits: int) -> int:
    """Integers in the order of their floats, because a maximum of integers vectorises."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@kernel
def lower_to_zero(logs: Floats) -> tuple[float, float]:
    """Subtract the largest entry. Returns it, and how far below it the allowed entries reach."""
    top = _ordered(bits_of(-np.inf))
    for index in range(len(logs)):
        top = max(top, _ordered(bits_of(logs[index])))
    largest, depth = from_bits(_ordered(top)), 0
    for index in range(len(logs)):
        below = largest - logs[index]
        depth = max(depth, bits_of(below if below < -NEVER / 2 else 0.0))
        logs[index] = -below
    return largest, from_bits(depth)


@in_place
def take_apart(
    buckets: Buckets, work: Tables, beliefs: Floats, logits: Floats, k: int, pairs: Floats
) -> None:
    """`assemble` in reverse, from the members' probabilities and the variable's conditional logits.

    `beliefs` is laid out like the messages, and gets the children's probabilities. `pairs` gets
    the edges', unless it is empty. The variable's two are left at the start of the table.
    """
    table, place = work.table, buckets.child_start[k + 1]
    of_members = message_of(buckets, work.at, beliefs, k)
    if len(of_members) == 1:
        of_members[0] = 1.0
    for index in range(len(logits)):
        odds = exp(-abs(logits[index]))
        likelier = of_members[index] / (1 + odds)
        table[2 * index] = likelier * odds if logits[index] > 0 else likelier
        table[2 * index + 1] = likelier if logits[index] > 0 else likelier * odds
    size = 2 * len(logits)
    for slot in range(buckets.slot_start[k + 1] - 1, buckets.slot_start[k] - 2, -1):
        half = size // 2
        while place > buckets.child_start[k] and buckets.masks[buckets.children[place - 1]] >= half:
            child, place = buckets.children[place - 1], place - 1
            belief = message_of(buckets, work.at, beliefs, child)
            belief.fill(0.0)
            exchange(table[:size], belief, buckets.masks[child], work.low, size < 0)
        if half == 1:
            break
        end, lower, upper = buckets.slot_end[slot], table[:half], table[half:size]
        if end >= 0 and len(pairs):
            neither = own = member = both = 0.0
            for index in range(half // 2):
                neither, own = neither + lower[2 * index], own + lower[2 * index + 1]
                member, both = member + upper[2 * index], both + upper[2 * index + 1]
            e, flip = end >> 1, end & 1
            pairs[e, 0, 0], pairs[e, 1, 1] = neither, both
            pairs[e, 1 - flip, flip], pairs[e, flip, 1 - flip] = own, member
        for index in range(half):
            lower[index] += upper[index]
        size = half
