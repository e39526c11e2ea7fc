"""Exact inference, on the junction tree that an order of elimination gives."""

import math

import numpy as np

from meshcut.arrays import Floats, Ints, starts
from meshcut.baselines.elimination import WIDEST, Elimination, best_elimination
from meshcut.baselines.evidence import with_observed
from meshcut.baselines.result import Estimate
from meshcut.budget import describe_bytes, memory_allowed
from meshcut.energy.problem import Problem, Reduction
from meshcut.errors import LimitError
from meshcut.jit import formula, kernel
from meshcut.model.core import Model
from meshcut.model.graph import signed_forest

_FIRST_PROBE = 4096
_PROBE_SLACK = 16  # the search is a heuristic, and may do worse on a part than on the whole
_BLOCK_BITS = 8


def exact(model: Model, *, memory_limit: float | None = None) -> Estimate:
    """The true log Z, marginals and pair marginals.

    Time and memory grow as 2^width, where the width is that of the best order of elimination
    found. If the tables would pass `memory_limit` (bytes; by default half of the free memory),
    a `LimitError` says so before any is allocated.
    """
    reduction = Reduction(model)
    problem = reduction.problem
    allowed = memory_allowed(memory_limit)
    _refuse_if_a_part_is_too_wide(problem, allowed)
    plan = best_elimination(problem.size, problem.edges)
    if plan is None or _bytes(plan) > allowed:
        raise _too_wide(plan, allowed, "this model")
    log_z, singles, pairs = _calibrate(problem, plan)
    marginals, pair_marginals = with_observed(reduction, singles, pairs)
    return Estimate(log_z, marginals, True, pair_marginals)


def _bytes(plan: Elimination) -> float:
    """A message and a conditional for each step, and one table over the largest clique."""
    return 16 * float(plan.entries.sum() + plan.entries.max(initial=0))


def _too_wide(plan: Elimination | None, allowed: float, what: str) -> LimitError:
    if plan is None:
        width, size = f"above {WIDEST}", f"more than {describe_bytes(32 * 2.0**WIDEST)}"
    else:
        width, size = str(np.diff(plan.start).max()), describe_bytes(_bytes(plan))
    return LimitError(
        f"exact inference on {what} needs {size} (the best elimination order found has width "
        f"{width}), and the limit is {describe_bytes(allowed)}; raise the memory limit, or "
        "bracket log Z with bound_log_z or `meshcut bounds`"
    )


def _refuse_if_a_part_is_too_wide(problem: Problem, allowed: float) -> None:
    """A subgraph is no wider than the graph, so a small one can spare the search of a huge one."""
    size = _FIRST_PROBE
    if problem.size <= 2 * size:
        return
    visited = signed_forest(problem.size, problem.edges, np.ones(len(problem.edges))).order
    while 2 * size < problem.size:
        renamed = np.full(problem.size, -1)
        renamed[np.sort(visited[:size])] = np.arange(size)
        edges = renamed[problem.edges]
        plan = best_elimination(size, edges[(edges[:, 0] >= 0) & (edges[:, 1] >= 0)])
        if plan is None or _bytes(plan) > _PROBE_SLACK * allowed:
            raise _too_wide(plan, allowed, f"only {size} of this model's variables")
        size *= 8


def _calibrate(problem: Problem, plan: Elimination) -> tuple[float, Floats, Floats]:
    """log Z, each variable's two probabilities, and each edge's table.

    Variables are renamed by their step. In the table of step k's clique, bit 0 of the index is
    variable k, and the higher bits are its members in ascending order. Its message, which lacks
    bit 0, goes to the step of its first member.
    """
    count, start = problem.size, plan.start
    step_of = np.argsort(plan.order)
    widths = np.diff(start)
    owner = np.repeat(np.arange(count), widths)
    slots = np.sort(owner * count + step_of[plan.members])
    members = slots - owner * count

    ends = step_of[problem.edges]
    edge_slot = np.searchsorted(slots, ends.min(axis=1) * count + ends.max(axis=1))
    weights = np.zeros(len(slots))
    weights[edge_slot] = problem.weights

    # Each step's place in its parent's clique, as a mask of that clique's bits.
    parent = members[start[owner]]
    place = np.searchsorted(slots, parent * count + members) - start[parent] + 1
    masks = np.bincount(owner, np.exp2(np.where(members == parent, 0, place)), count)
    children = np.flatnonzero(widths)
    parents = members[start[children]]
    tree = (
        starts(1 << widths),
        starts(np.bincount(parents, minlength=count)),
        children[np.argsort(parents, kind="stable")],
        masks.astype(np.int64),
    )

    messages, odds = np.empty(tree[0][-1]), np.empty(tree[0][-1])
    table, low = np.empty(2 << widths.max(initial=0)), np.empty(1 << _BLOCK_BITS, dtype=np.int64)
    scales, singles, pairs = np.empty(count), np.empty((count, 2)), np.empty((len(slots), 2, 2))
    _collect(start, *tree, problem.theta[plan.order], weights, low, table, messages, odds, scales)
    _distribute(start, *tree, low, table, messages, odds, singles, pairs)
    pairs = pairs[edge_slot]
    pairs = np.where((ends[:, 0] < ends[:, 1])[:, None, None], pairs, pairs.transpose(0, 2, 1))
    return math.fsum(np.append(scales, problem.offset)), singles[step_of], pairs


@formula
def _packed(index: int, mask: int) -> int:
    """The bits of `index` that `mask` selects, moved down next to each other."""
    packed, bit = 0, 1
    while mask:
        if index & mask & -mask:
            packed |= bit
        mask &= mask - 1
        bit <<= 1
    return packed


@kernel
def _exchange(table: Floats, message: Floats, mask: int, low: Ints, inward: bool) -> None:
    """Add the message to each entry of the table (inward), or each entry to the message."""
    block = min(len(table), len(low))
    for index in range(block):
        low[index] = _packed(index, mask)
    for base in range(0, len(table), block):
        entries, target = table[base : base + block], message[_packed(base, mask) :]
        if inward:
            for index in range(block):
                entries[index] += target[low[index]]
        else:
            for index in range(block):
                target[low[index]] += entries[index]


@kernel
def _collect(
    start: Ints, at: Ints, child_start: Ints, children: Ints, masks: Ints,
    theta: Floats, weights: Floats,
    low: Ints, table: Floats, messages: Floats, odds: Floats, scales: Floats,
) -> None:  # fmt: skip
    """Sum out each variable, in logs. Every message is scaled to a largest entry of 0.

    `odds` keeps the variable's conditional: the odds of its rarer state, negated if that is 0.
    """
    for k in range(len(theta)):
        table[0], table[1], size = 0.0, theta[k], 2
        for slot in range(start[k], start[k + 1]):
            for index in range(0, size, 2):
                table[size + index], table[size + index + 1] = 0.0, table[index + 1] + weights[slot]
            size *= 2
        for child in children[child_start[k] : child_start[k + 1]]:
            _exchange(table[:size], messages[at[child] : at[child + 1]], masks[child], low, True)
        largest = -np.inf
        for index in range(size // 2):
            off, on = table[2 * index], table[2 * index + 1]
            rarer = math.exp(-abs(on - off))
            odds[at[k] + index] = math.copysign(rarer, off - on)
            messages[at[k] + index] = max(off, on) + math.log(1.0 + rarer)
            largest = max(largest, messages[at[k] + index])
        for index in range(at[k], at[k + 1]):
            messages[index] -= largest
        scales[k] = largest


@kernel
def _distribute(
    start: Ints, at: Ints, child_start: Ints, children: Ints, masks: Ints,
    low: Ints, table: Floats, messages: Floats, odds: Floats, singles: Floats, pairs: Floats,
) -> None:  # fmt: skip
    """Back from the roots, overwrite each message with the probabilities of its members."""
    for k in range(len(singles) - 1, -1, -1):
        size = 2 * (at[k + 1] - at[k])
        if size == 2:
            messages[at[k]] = 1.0
        for index in range(size // 2):
            signed = odds[at[k] + index]
            likelier = int(math.copysign(1.0, signed) < 0)
            share = messages[at[k] + index] / (1.0 + abs(signed))
            table[2 * index + likelier] = share
            table[2 * index + 1 - likelier] = share * abs(signed)
        for child in children[child_start[k] : child_start[k + 1]]:
            for index in range(at[child], at[child + 1]):
                messages[index] = 0.0
            _exchange(table[:size], messages[at[child] : at[child + 1]], masks[child], low, False)
        for slot in range(start[k + 1] - 1, start[k] - 1, -1):
            size //= 2
            for own in range(2):
                off = on = 0.0
                for index in range(own, size, 2):
                    off += table[index]
                    on += table[size + index]
                    table[index] += table[size + index]
                pairs[slot, own, 0], pairs[slot, own, 1] = off, on
        total = table[0] + table[1]
        singles[k, 0], singles[k, 1] = table[0] / total, table[1] / total
