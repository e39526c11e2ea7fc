"""The nodes of a branching: finds cavities that bound a box well, and where to split it next.

A node is one row of floats: its box, and then the fields that its children start from.
"""

import math
from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.energy.edge import entropy, field_from_cavity, probabilities
from meshcut.energy.problem import Problem
from meshcut.runtime.jit import formula, kernel
from meshcut.runtime.simd import item
from meshcut.solver.bound.branching.inequality import (
    Ranges,
    Terms,
    prove_bound,
    prove_narrower,
    share,
)

_ENVELOPE_SWEEPS = 3
_MESSAGE_SWEEPS = 4
_MOST_TILT = 1e3
_WORTH_OF_WIDTH = 0.015  # beside the bound's loss, since the envelope gains from any narrowing
_TOWARDS_POINT = 0.6  # of a split, from the middle


class Findings(NamedTuple):
    """One entry a node."""

    lower: Floats  # infinite if it holds no minimiser
    rounding: Floats
    logits: Floats  # a point of the box, near where the bound is least
    variable: Ints  # the one to split, and at which logit
    cut: Floats


def root(problem: Problem) -> Floats:
    """Return the node of every point."""
    ends, weights = np.full(problem.size, np.inf), np.repeat(problem.weights, 2)
    return np.concatenate(
        [-ends, ends, np.minimum(weights, 0), np.maximum(weights, 0), weights / 2]
    )


def fields_of(problem: Problem, node: Floats) -> Floats:
    """Return the fields that the node's bound came from, by the end that receives them."""
    return node[len(node) - problem.edges.size :].reshape(-1, 2)


def halves(nodes: Floats, size: int, variables: Ints, cuts: Floats) -> Floats:
    """Return two rows for each node: the parts of its box above and below the cut."""
    children, above = np.repeat(nodes, 2, axis=0), 2 * np.arange(len(nodes))
    children[above, variables] = children[above + 1, size + variables] = cuts
    return children


@kernel
def examine(terms: Terms, nodes: Floats, upper: float, guides: Floats) -> Findings:
    """Narrow each node in place, keeping any minimiser at which F is at most `upper`.

    `guides` is empty, or has a row of cavities for each node to try besides its own.
    """
    theta, _, edges, weights, rho = terms.parameters
    n, m, count = len(theta), edges.size, len(nodes)
    lower, rounding, cut = np.full(count, np.inf), np.zeros(count), np.zeros(count)
    found = Findings(lower, rounding, np.zeros((count, n)), np.zeros(count, np.int64), cut)
    cavities, shares = np.empty(m), np.empty(m)
    for k in range(len(nodes)):
        row, ranges = nodes[k], nodes[k][2 * n :]
        box = Ranges(row[:n], row[n : 2 * n], ranges[:m], ranges[m : 2 * m])
        possible = True
        for _ in range(_ENVELOPE_SWEEPS):
            possible = possible and prove_narrower(terms, box)
        if possible:
            logits, fields = found.logits[k], ranges[2 * m :]
            i = _relax(terms, box, fields, cavities, shares, logits)
            bound = prove_bound(terms, box, cavities, shares, upper)
            if len(guides) and bound[0] < upper:
                guided = prove_bound(terms, box, guides[k], shares, upper)
                if guided[0] > bound[0]:
                    bound = guided
                    for end in range(m):
                        sent = field_from_cavity(guides[k, end], weights[end >> 1], rho[end >> 1])
                        fields[end ^ 1] = sent
            found.lower[k], found.rounding[k] = bound
            found.variable[k], found.cut[k] = i, _cut(box.lo[i], box.hi[i], logits[i])
    return found


@formula
def _angle(logit: float) -> float:
    return math.atan(math.exp(logit / 2))


@formula
def _cut(lo: float, hi: float, point: float) -> float:
    """Choose where to split a range. The bound is exact at its ends, so near its point is best."""
    middle = (_angle(lo) + _angle(hi)) / 2
    angle = middle + _TOWARDS_POINT * (_angle(min(max(point, lo), hi)) - middle)
    return min(max(2 * math.log(math.tan(angle)), lo), hi)


@kernel
def _relax(
    terms: Terms, box: Ranges, fields: Floats, cavities: Floats, shares: Floats, logits: Floats
) -> int:
    """Choose shares and cavities for the bound, and return the variable at which it loses most.

    The cavities come from belief propagation on the convex function that the bound is a tangent
    of. That is F, with a chord in place of the entropy that the shares take beyond c.
    """
    (start, ends), (theta, c, edges, weights, rho) = terms.graph, terms.parameters
    lo, hi, size = box.lo, box.hi, len(box.lo)
    widths, excesses, chords = np.empty(size), np.empty(size), np.empty(size)
    for i in range(size):
        widths[i] = _angle(hi[i]) - _angle(lo[i]) + 1e-100
        (q_lo, p_lo), (q_hi, p_hi) = probabilities(lo[i]), probabilities(hi[i])
        fall = entropy(q_lo, p_lo) - entropy(q_hi, p_hi)
        # The logit at which the entropy is parallel to its chord.
        chords[i] = min(max(fall / (q_hi - q_lo) if q_hi - q_lo > 1e-9 else 0.0, lo[i]), hi[i])
    for i in range(size):
        excess = -c[i]
        for slot in range(start[i], start[i + 1]):
            end = ends[slot]
            # A share costs less on a narrower box.
            tilt = min(max(widths[item(edges, end ^ 1)] / widths[i], 1 / _MOST_TILT), _MOST_TILT)
            shares[end] = share(terms.bend[end >> 1], rho[end >> 1], tilt)
            excess += shares[end]
        excesses[i] = max(excess, 0.0)
        if math.isinf(chords[i]):
            chords[i] = 0.0
    for _ in range(_MESSAGE_SWEEPS):
        for i in range(size):
            total = theta[i] + excesses[i] * chords[i]
            for slot in range(start[i], start[i + 1]):
                total += fields[ends[slot]]
            logits[i] = min(max(total / max(c[i] + excesses[i], 1e-9), lo[i]), hi[i])
            for slot in range(start[i], start[i + 1]):
                end = ends[slot]
                cavities[end] = logits[i] - fields[end] / rho[end >> 1]
                fields[end ^ 1] = field_from_cavity(cavities[end], weights[end >> 1], rho[end >> 1])
    worst, most = 0, -1.0
    for i in range(size):
        (q, p), (q_lo, p_lo) = probabilities(logits[i]), probabilities(lo[i])
        loss = excesses[i] * (entropy(q, p) - entropy(q_lo, p_lo) + chords[i] * (q - q_lo))
        for slot in range(start[i], start[i + 1]):
            loss += _WORTH_OF_WIDTH * terms.bend[ends[slot] >> 1] * widths[i] ** 2
        if loss > most:
            worst, most = i, loss
    return worst
