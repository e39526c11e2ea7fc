"""The choices that make the bounds tight, in plain floats. Any finite choice would be valid."""

import numpy as np

from meshcut.arrays import Floats, Ints

_SATURATED = 40.0  # softplus is linear, in float64, this far from 0


def node_tangent(q: Floats, slope: Floats) -> Floats:
    """For each cell, the u that maximises the least of q (u + slope) − sp(u) on the cell."""
    logit = np.log(q / (1 - q))
    return _within(_within(-slope, logit[:-1], logit[1:]), -_SATURATED, _SATURATED)


def cells_of(point: Floats, mesh: Floats, counts: Ints) -> Ints:
    """The number of a cell that holds each marginal."""
    owner = np.arange(len(counts)).repeat(counts)
    return np.maximum(np.bincount(owner[mesh < point[owner]], minlength=len(counts)) - 1, 0)


def row_tangent(q: Floats, at_q: Floats, w: Floats) -> Floats:
    """The u at which the two ends of the child's cell `q` tie. It is nearly always good enough."""
    return _within((at_q[1] - at_q[0]) / (q[1] - q[0]), -abs(w) - _SATURATED, abs(w) + _SATURATED)


def edge_tangent(q: Floats, at_q: Floats, y: Floats, at_y: Floats, w: Floats) -> Floats:
    """The best u for one cell `q` of the child and each cell of the parent's points `y`.

    `at_q` and `at_y` are the messages over ρ. The least of the four corners is concave in u. It
    peaks where the child's two ends tie, where the parent's do, or at the u of a corner's table.
    """
    # Exchanging the parent's states turns w < 0 into −w, and shifts u.
    size, shift = abs(w), np.maximum(-w, 0)
    flipped = np.where(w < 0, 1 - y, y)
    child_tie = row_tangent(q, at_q, w)
    rise = _within(-np.sign(w) * np.diff(at_y, axis=0) / np.diff(y, axis=0), 0, size)
    parent_tie = shift + (rise - size) + np.log(abs(np.expm1(-rise) / np.expm1(rise - size)))
    at_points = _within(child_tie, *(shift + _cavity(end, flipped, size) for end in q))
    near, far = at_points[:-1], at_points[1:]
    best = _within(parent_tie, np.minimum(near, far), np.maximum(near, far))
    return _within(best, -size - _SATURATED, size + _SATURATED)


def least_entry(both: Floats, neither: Floats, difference: Floats, w: Floats) -> Floats:
    """The δ with (both − δ)(neither − δ) = exp(w) δ (δ + difference), for w ≥ 0."""
    t = np.exp(-w)
    b, product = difference + t * (both + neither), t * both * neither
    return 2 * product / (b + np.sqrt(b * b + 4 * (1 - t) * product))


def _cavity(q: Floats, y: Floats, w: Floats) -> Floats:
    """The u with q = (1 − y) σ(u) + y σ(u + w), for w ≥ 0."""
    t = np.exp(-np.minimum(w, 200))
    b = (y - q) + t * (1 - q - y)
    stable = np.sqrt(b * b + 4 * t * q * (1 - q)) + abs(b)
    return np.log(np.where(b < 0, stable / (2 - 2 * q), 2 * q / stable)) - w * (b >= 0)


def _within(x: Floats, lo: Floats | float, hi: Floats | float) -> Floats:
    """np.clip, except that NaN becomes `lo`."""
    return np.fmin(np.fmax(x, lo), hi)
