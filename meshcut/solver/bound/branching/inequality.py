"""What F can be at a minimiser that lies in a given box. See docs/proofs/branching.md.

Each edge lies above its tangent plane, less a share of the divergence at either end. What is left
is a sum over single variables, whose least value on the box has a closed form.
"""

import math
from typing import NamedTuple

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats
from meshcut.energy.curvature import convex_shares
from meshcut.energy.edge import add_compensated, field_from_cavity, softplus
from meshcut.energy.problem import Parameters, Problem
from meshcut.energy.rounding import errors_of_sums
from meshcut.model.graph import Adjacency
from meshcut.runtime.jit import formula, kernel
from meshcut.solver.narrow.envelope import field_range, stationary_cavities
from meshcut.solver.reduce.detach import own_term

_ROUNDINGS_PER_TERM = 256
_HALVINGS = 10


class Terms(NamedTuple):
    """A problem, as the kernels on boxes read it."""

    graph: Adjacency
    parameters: Parameters
    offset: float
    interior: Flags
    error_of_sum: Floats
    bend: Floats  # the share at both ends that makes an edge convex


class Ranges(NamedTuple):
    """Where a minimiser is supposed to be: its logits, and the field on each edge end."""

    lo: Floats
    hi: Floats
    lowest: Floats
    highest: Floats


def terms_of(problem: Problem) -> Terms:
    derived = problem.is_interior, errors_of_sums(problem), convex_shares(problem)
    return Terms(problem.adjacency, problem.parameters, float(problem.offset), *derived)


@kernel
def prove_narrower(terms: Terms, box: Ranges) -> bool:
    """Make one sweep of the envelope inside the box. Returns False if it holds no minimiser."""
    (start, ends), (theta, c, _, weights, rho) = terms.graph, terms.parameters
    lo, hi, lowest, highest = box
    for i in range(len(lo)):
        total_lo, total_hi = theta[i] - terms.error_of_sum[i], theta[i] + terms.error_of_sum[i]
        for slot in range(start[i], start[i + 1]):
            total_lo += lowest[ends[slot]]
            total_hi += highest[ends[slot]]
        if terms.interior[i]:
            lo[i], hi[i] = max(lo[i], total_lo / c[i]), min(hi[i], total_hi / c[i])
        if lo[i] > hi[i]:
            return False
        for slot in range(start[i], start[i + 1]):
            far, e = ends[slot] ^ 1, ends[slot] >> 1
            low, high = lowest[ends[slot]], highest[ends[slot]]
            # A cavity is the logit less the message, whether or not the variable is stationary.
            one, other = low / rho[e], high / rho[e]
            cavity_lo, cavity_hi = lo[i] - max(one, other), hi[i] - min(one, other)
            if terms.interior[i]:
                one, other = stationary_cavities(total_lo, total_hi, low, high, c[i], rho[e])
                cavity_lo, cavity_hi = max(cavity_lo, one), min(cavity_hi, other)
            one, other = field_range(cavity_lo, cavity_hi, weights[e], rho[e])
            lowest[far], highest[far] = max(lowest[far], one), min(highest[far], other)
            if lowest[far] > highest[far]:
                return False
    return True


@formula
def share(bend: float, rho: float, tilt: float) -> float:
    """Return an end's share. Any `tilt` at one end, and 1 / `tilt` at the other, is enough."""
    return bend * tilt / (1 + (tilt - 1) * bend / rho) if rho > 0 else bend


@kernel
def prove_bound(
    terms: Terms, box: Ranges, cavities: Floats, shares: Floats, upper: float
) -> tuple[float, float]:
    """Return a bound on F over the box, from any finite cavities, and the rounding taken off it.

    It also trims ends off the box where F is above `upper`.
    """
    (start, ends), (theta, c, _, weights, rhos) = terms.graph, terms.parameters
    lo, hi, size = box.lo, box.hi, len(box.lo)
    fields, excesses, least = np.empty(size), np.empty(size), np.empty(size)
    total, lost, rounding = -terms.offset, 0.0, 4 * abs(terms.offset)
    for i in range(size):
        field, excess, constant = theta[i], -c[i], 0.0
        magnitude = abs(field) + abs(excess)
        for slot in range(start[i], start[i + 1]):
            end = ends[slot]
            weight, rho = weights[end >> 1], rhos[end >> 1]
            received = field_from_cavity(cavities[end ^ 1], weight, rho)
            touching = cavities[end] + received / rho  # the logit at which the plane touches
            field += received - shares[end] * touching
            excess += shares[end]
            constant -= shares[end] * softplus(touching)
            if end & 1:  # the plane's height at q = 0
                constant += field_from_cavity(cavities[end], received, rho)
            magnitude += abs(weight) + shares[end] * (1 + 2 * abs(touching) + abs(weight / rho))
        if excess < 0:
            least[i] = own_term(min(max(-field / excess, lo[i]), hi[i]), field, excess)
        else:
            least[i] = min(own_term(lo[i], field, excess), own_term(hi[i], field, excess))
        fields[i], excesses[i] = field, excess
        total, lost = add_compensated(total, lost, least[i] + constant)
        rounding += (start[i + 1] - start[i] + _ROUNDINGS_PER_TERM) * magnitude
    rounding *= UNIT_ROUNDOFF
    lower = total + lost - rounding
    if not math.isfinite(lower):
        return -math.inf, 0.0
    for i in range(size):
        if lower < upper and excesses[i] >= 0 and math.isfinite(hi[i] - lo[i]):
            level = least[i] + (upper - lower) + rounding
            lo[i] = _trimmed(lo[i], hi[i], fields[i], excesses[i], level)
            hi[i] = _trimmed(hi[i], lo[i], fields[i], excesses[i], level)
    return lower, rounding


@formula
def _trimmed(end: float, other_end: float, field: float, excess: float, level: float) -> float:
    """Move an end inwards. A concave function above `level` at two points is so between them."""
    if own_term(end, field, excess) > level:
        for _ in range(_HALVINGS):
            middle = (end + other_end) / 2
            if own_term(middle, field, excess) > level:
                end = middle
            else:
                other_end = middle
    return end
