"""The meshes of Weller and Jebara (2014), sized by bounds on the slope of the Bethe F.

Moving q_i from a minimiser to its nearest mesh point raises F by at most the steepest slope D_i
times half a spacing. Each mesh shares ε among the variables.

The adaptive minsum mesh places its points left to right, each as far on as the slopes allow. A
minimiser to the left of a point costs at most the integral of max(logit q − lowest, 0) up to the
point, and one to its right the integral of max(highest − logit q, 0). Both are differences of
Bernoulli divergences.
"""

import math

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats, Ints, starts
from meshcut.discrete.ishikawa import graph_size
from meshcut.energy.edge import probabilities, softplus
from meshcut.energy.evaluate import sigmoid
from meshcut.energy.problem import Problem
from meshcut.mesh.points import Mesh
from meshcut.recipes.boxes import box_width, field_range, find_box, require_bethe
from meshcut.recipes.spacing import POINT_ROUNDING, Layout
from meshcut.runtime.jit import formula, kernel

# Counting takes as long as placing, so the size of a mesh past these is only predicted.
_MOST_ARCS_COUNTED = 2**31
_MOST_POINTS_COUNTED = 2 * 10**7

_UNSPENT = 1e-6  # the part of its share that a step may leave
_MOST_ITERATIONS = 1000
_QUADRATURE_NODES = 32
_FLAT_LOGIT = 100.0  # beyond it, q is too near 0 or 1 to add to an integral


def published_layout(problem: Problem, name: str, box: str, epsilon: float) -> Layout:
    """The mesh "simple", "minsum" or "adaptive-minsum"."""
    require_bethe(problem, "a published mesh's bound", "use the arcsine or adaptive mesh")
    lo, hi = find_box(problem, box)
    lowest, highest = field_range(problem, lo, hi)
    if box == "none":  # the slope is infinite at 0 and 1, and no minimiser lies beyond these
        lo, hi = lowest, highest
    steepest = np.maximum(hi - lowest, highest - lo)  # D: the largest size of ∂F/∂q on the box
    rise = box_width(lo, hi) * steepest  # s·D: the most that F changes along one side of the box
    if name == "simple":
        shares = np.full(problem.size, epsilon / max(problem.size, 1))
    else:  # the shares of ε that need the fewest points in all go as √(s·D)
        shares = epsilon * (np.sqrt(rise) / (np.sqrt(rise).sum() or 1.0))
    if name == "adaptive-minsum":
        return _MarchedLayout(lo, hi, lowest, highest, shares, problem.edges)
    # Each variable gets as many equal cells as keep its error within its share.
    counts = np.maximum(np.ceil(rise / (2 * np.where(shares > 0, shares, np.inf))), 1.0)
    error = float((rise / (2 * counts) + POINT_ROUNDING * steepest).sum())
    return Layout(counts, (lo, hi), "centres", error * (1 + 256 * UNIT_ROUNDOFF))


class _MarchedLayout(Layout):
    """Points between the logits `lo` and `hi`, such that each variable errs by at most its share.

    Throughout the box, logit q − highest ≤ ∂F/∂q ≤ logit q − lowest.
    """

    def __init__(
        self, lo: Floats, hi: Floats, lowest: Floats, highest: Floats, shares: Floats, edges: Ints
    ) -> None:
        # The rounding of one integral. A share below it could not move a step forward.
        rounding = 32 * UNIT_ROUNDOFF * (1 + np.abs([lo, hi, lowest, highest]).max(axis=0))
        allowed = np.maximum(shares, 4 * rounding)
        counts = _predicted_counts(lo, hi, lowest, highest, np.where(shares > 0, shares, np.inf))
        super().__init__(counts, (lo, hi), promised_error=math.fsum(allowed))
        self._limits = lo, hi, lowest, highest, allowed - rounding
        size = graph_size(counts, edges)
        self.counted = size.arcs <= _MOST_ARCS_COUNTED and size.points <= _MOST_POINTS_COUNTED
        if self.counted:
            self.counts = _march(self._limits, np.empty(0))

    def build(self) -> Mesh:
        counts = self.counts if self.counted else _march(self._limits, np.empty(0))
        start = starts(counts.astype(np.int64))
        _march(self._limits, logits := np.empty(start[-1]))
        return Mesh(start, sigmoid(logits), sigmoid(-logits))


def _predicted_counts(
    lo: Floats, hi: Floats, lowest: Floats, highest: Floats, shares: Floats
) -> Floats:
    """About how many points each variable needs, by integrating their density over its box.

    Where the slope's bounds are a and −b, one point covers a length of share/a + share/b in q.
    """
    first = np.clip(np.maximum(lo, lowest), -_FLAT_LOGIT, _FLAT_LOGIT)
    last = np.maximum(np.clip(np.minimum(hi, highest), -_FLAT_LOGIT, _FLAT_LOGIT), first)
    # In u = arcsinh(logit) the integrand is smooth, however wide the box.
    middle = (np.arcsinh(last) + np.arcsinh(first)) / 2
    half = (np.arcsinh(last) - np.arcsinh(first)) / 2
    integral = np.zeros_like(lo)
    for node, weight in zip(*np.polynomial.legendre.leggauss(_QUADRATURE_NODES), strict=True):
        u = middle + node * half
        at = np.sinh(u)
        dq = weight * half * np.cosh(u) / (2 + 2 * np.cosh(at))
        integral += (at - lowest) * (highest - at) * dq
    return 1 + np.floor(np.maximum(integral, 0) / np.maximum(highest - lowest, 1e-100) / shares)


@formula
def _cost(logit: float, field: float, side: float) -> float:
    """An antiderivative in q of max(side·(logit q − field), 0)."""
    if side * (logit - field) <= 0:
        return 0.0
    q, p = probabilities(logit)
    above, below = softplus(-field) - softplus(-logit), softplus(field) - softplus(logit)
    return side * (q * above + p * below)


@formula
def _reach(start: float, end: float, field: float, side: float, share: float) -> float:
    """The last logit up to `end` that costs at most `share` from `start`, by Newton's method."""
    spent = _cost(start, field, side)
    if _cost(end, field, side) - spent <= share:
        return end
    safe, at, cost = start, start, 0.0
    for _ in range(_MOST_ITERATIONS):
        q, p = probabilities(at)
        at += (share * (1 - _UNSPENT / 2) - cost) / (side * (at - field) * q * p)
        if not safe < at < end:
            at = (safe + end) / 2
            if not safe < at < end:
                break
        cost = _cost(at, field, side) - spent
        if cost > share:
            end = at
        else:
            safe = at
            if cost >= share * (1 - _UNSPENT):
                break
    return safe


@kernel
def _march(limits: tuple[Floats, Floats, Floats, Floats, Floats], logits: Floats) -> Floats:
    """Count each variable's points, and store them unless `logits` is empty."""
    lo, hi, lowest, highest, shares = limits
    counts, stored = np.zeros(len(lo)), 0
    for i in range(len(lo)):
        covered = lo[i]
        while counts[i] == 0 or covered < hi[i]:
            point = _reach(covered, hi[i], lowest[i], 1.0, shares[i])
            covered = _reach(point, hi[i], highest[i], -1.0, shares[i])
            counts[i] += 1
            if stored < len(logits):
                logits[stored] = point
                stored += 1
    return counts
