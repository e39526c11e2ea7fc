"""The best state of a balanced potential by one cut, and roof duality for a frustrated one."""

from typing import Any

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints, frozen
from meshcut.discrete import flow
from meshcut.model.core import UNOBSERVED
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import kernel

_BYTES_TO_BUILD = 100  # for each variable and each edge
# The cut may lose a few roundings of each field, or this many times more while that stays
# negligible. A coarser grid clips fewer capacities, and so seldom needs a second try.
_HEADROOM, _NEGLIGIBLE = 1024, 1e-7


def best_state(
    potential: Potential, flipped: Flags, budget: Budget, cutter: flow.Cutter | None = None
) -> tuple[Flags, float]:
    """Return a best state, and the most that rounding can leave its score below the greatest.

    Flipping `flipped` must make every edge attractive. A node lies on the sink's side if its
    variable, so flipped, is 1. docs/proofs/cuts.md proves the allowance.
    """
    size, count = potential.size, len(potential.edges)
    _require_room(size, count, budget)
    if not size:
        return np.zeros(0, dtype=np.bool_), 0.0
    arcs = flow.Arcs.empty(count)
    # PyMaxflow is quicker if a node's arcs lie together. It visits the last added first.
    order = np.argsort(potential.edges[:, 0], kind="stable")[::-1].copy()
    gains = potential.theta.copy()
    terms = potential.theta, potential.edges, potential.weights, potential.forbidden, flipped
    # The views are all read-only, so that one compiled kernel serves every caller.
    views = tuple(frozen(np.ascontiguousarray(array).view()) for array in terms)
    sizes = _split_edges(views, order, gains, arcs)
    rounding = flow.SUM_MARGIN * UNIT_ROUNDOFF * sizes
    costs, step = np.where(flipped, gains, -gains), flow.ARCS_PER_BATCH
    batches = [arcs.part(first, first + step) for first in range(0, count, step)]
    network = flow.Network(costs, count, lambda: batches)
    noise = 8 * UNIT_ROUNDOFF * float(np.abs(potential.theta).sum() + np.abs(gains).sum())
    tolerance = max(noise, min(_HEADROOM * noise, _NEGLIGIBLE))
    cut = flow.prove_cut(network, tolerance, cutter or flow.Cutter(keep_children=False), budget)
    return cut.on_sink_side != flipped, cut.loss + rounding


def roof_dual(
    potential: Potential, budget: Budget, cutter: flow.Cutter | None = None
) -> tuple[Ints, float, float]:
    """States that some best state shares (−1 elsewhere), a bound on the score, and its rounding.

    Two copies of each variable, with the repulsive edges crossing between the copies, form a
    balanced potential. It scores (x, x) twice as high as x, which gives the bound, and copies that
    agree in its best state can be fixed, at the cost of the rounding (Hammer, Hansen and Simeone).
    """
    size = potential.size
    _require_room(2 * size, 2 * len(potential.edges), budget)
    crossed = potential.edges + np.outer(potential.signs < 0, [0, size])
    cover = Potential(
        np.tile(potential.theta, 2),
        np.concatenate([crossed, (crossed + size) % max(2 * size, 1)]),
        np.tile(potential.weights, 2),
        np.tile(potential.forbidden, (2, 1, 1)),
        2 * potential.offset,
    )
    state, error = best_state(cover, np.arange(2 * size) >= size, budget, cutter)
    fixed = np.where(state[:size] == state[size:], state[:size], UNOBSERVED)
    bound = cover.score(state) / 2
    return fixed, bound + error + 4 * UNIT_ROUNDOFF * abs(bound), error


@kernel
def _split_edges(terms: tuple[Any, ...], order: Ints, gains: Floats, arcs: flow.Arcs) -> float:
    """Write W x y as a field at each end, less a penalty where the states go against the edge.

    The split is exact. The fields are added to `gains`, and the penalties become the arcs. Returns
    the total size of those sums, each of which is rounded once.
    """
    (theta, edges, weights, forbidden, flipped), sizes = terms, 0.0
    for slot, e in enumerate(order):
        i, j, weight = edges[e, 0], edges[e, 1], weights[e]
        no_00, no_01 = forbidden[e, 0, 0], forbidden[e, 0, 1]
        no_10, no_11 = forbidden[e, 1, 0], forbidden[e, 1, 1]
        if no_00 | no_01 | no_10 | no_11:
            # On the states that a constraint leaves, x y is 0, x + y − 1, x or y.
            as_sum = no_00 and not no_11
            share_i = weight if as_sum or no_10 else 0.0
            share_j = weight if as_sum or (no_01 and not no_10) else 0.0
            at_zero = np.inf if no_00 or no_01 else 0.0  # the penalty if x_i is 0
            at_one = np.inf if no_10 or no_11 else 0.0
        else:
            # Even shares keep the flow's paths short, but no end takes more than its own field,
            # or a huge weight would swallow that field.
            strength, field_i, field_j = abs(weight), abs(theta[i]), abs(theta[j])
            large = strength - min(strength / 2, field_i, field_j)
            small = strength - large  # exact, as large is within a factor of two of strength
            at_zero, at_one = (large, small) if weight > 0 and field_i < field_j else (small, large)
            share_i, share_j = (at_one, at_zero) if weight > 0 else (-small, -small)
        gains[i] += share_i
        gains[j] += share_j
        sizes += abs(gains[i]) * (share_i != 0) + abs(gains[j]) * (share_j != 0)
        arcs.tails[slot], arcs.heads[slot] = i, j
        arcs.forward[slot] = at_one if flipped[i] else at_zero
        arcs.backward[slot] = at_zero if flipped[i] else at_one
    return sizes


def _require_room(nodes: int, arcs: int, budget: Budget) -> None:
    needed = flow.BYTES_PER_NODE * nodes + flow.BYTES_PER_ARC * arcs
    needed += _BYTES_TO_BUILD * (nodes + arcs)
    flow.require_room(nodes, arcs, needed, budget, "use a smaller model")
