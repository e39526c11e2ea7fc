"""A lower bound on F at every point, from any messages."""

from collections.abc import Iterator

import numpy as np

from meshcut.arrays import Floats, Ints, starts
from meshcut.check import guesses
from meshcut.check.intervals import (
    Interval,
    add_below,
    down,
    entropy,
    softplus_above,
    sum_below,
    up,
)
from meshcut.formats.certificates import Certificate
from meshcut.model.core import Model, unobserved_edges

_BATCH = 1 << 15
_ENDS = np.array([[0], [1]])  # of a cell, as steps from its first point
# A row for each pair 00, 01, 10, 11 of (x, y), with the coefficients of 1, x, y and x y in the
# indicator of that pair, and in what x y equals on the other three.
_INDICATOR = np.array([[1, -1, -1, 1], [0, 0, 1, -1], [0, 1, 0, -1], [0, 0, 0, 1]])
_PRODUCT_WITHOUT = np.array([[-1, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])


def energy_below(model: Model, proof: Certificate) -> float:
    """The least of each variable's term, plus the least of each edge's."""
    live = unobserved_edges(model)
    constant, minus_theta, weights = _softened(model, proof.penalty)
    # An end is a row of `ends`. Edge e has the ends 2e and 2e + 1, and each has its messages.
    ends, rho = model.edges[live].ravel(), proof.rho[live]
    children = 2 * np.arange(len(rho)) + proof.child[live]
    counts = proof.mesh_counts[ends]
    first_point, first_message = starts(proof.mesh_counts), starts(counts)

    linear = down(np.repeat(minus_theta, proof.mesh_counts) * proof.mesh)
    for batch, steps in _batches(counts):
        points, messages = first_point[ends[batch]] + steps, first_message[batch] + steps
        add_below(linear, points.ravel(), proof.messages[messages.ravel()])
    kappa, at_nodes = -proof.c, []
    add_below(kappa, ends[children], rho)
    for batch, steps in _batches(proof.mesh_counts):
        points = first_point[batch] + steps
        at_nodes.append(_node_below(proof.mesh[points], linear[points], kappa[batch]))

    def along(end: Ints, steps: Ints) -> tuple[Floats, Floats]:
        scaled = up(proof.messages[first_message[end] + steps] / rho[end // 2])
        return proof.mesh[first_point[ends[end]] + steps], scaled

    w, at_edges = up(weights / rho), np.full(len(rho), np.inf)

    def include(edge: Ints, child_cell: Ints, parent_cell: Ints) -> None:
        """Lower each edge's bound until it holds on this pair of cells too."""
        child = along(children[edge], child_cell + _ENDS)
        parent = along(children[edge] ^ 1, parent_cell + _ENDS)
        u = guesses.edge_tangent(*child, *parent, w[edge])
        np.minimum.at(at_edges, edge, _edge_below(u, *child, *parent, w[edge])[0])

    # The cells that hold the point are about the lowest, so most others are easily shown higher.
    held = guesses.cells_of(proof.point, proof.mesh, proof.mesh_counts)[ends]
    for edge, _ in _batches(np.full(len(rho), 2)):
        include(edge, held[children[edge]], held[children[edge] ^ 1])
    # A row is one cell of an edge's child, against all the cells of its parent. They share a plane.
    cells = counts[children] - 1
    row_edge, first_row = np.repeat(np.arange(len(rho)), cells), starts(cells)
    for rows, steps in _batches(counts[children ^ 1][row_edge]):
        edge, cell = row_edge[rows], rows - first_row[row_edge[rows]]
        child, parent = along(children[edge], cell + _ENDS), along(children[edge] ^ 1, steps)
        u = guesses.row_tangent(*child, w[edge])
        is_covered = _edge_below(u, *child, *parent, w[edge]) >= at_edges[edge]
        parent_cell, row = np.nonzero(~is_covered)
        include(edge[row], cell[row], parent_cell)
    return sum_below(constant, *at_nodes, down(rho * at_edges))


def _softened(model: Model, penalty: Floats) -> tuple[float, Floats, Floats]:
    """−offset and −θ from below, and W, with the evidence and the penalties folded in."""
    live, is_one = unobserved_edges(model), model.observed == 1
    minus_theta, ones = -model.theta, is_one[model.edges]
    edge, end = np.nonzero(ones)
    add_below(minus_theta, model.edges[edge, 1 - end], -model.weights[edge])
    fixed = -model.offset, -model.theta[is_one], -model.weights[ones.all(axis=1)]

    hard = np.flatnonzero(live & model.forbidden.any(axis=(1, 2)))
    forbidden, weights = model.forbidden[hard].reshape(-1, 4), model.weights.copy()
    rule = _PRODUCT_WITHOUT[3 - forbidden[:, ::-1].argmax(axis=1)]
    # These products are exact, since each has a factor 0, ±1 or ±2.
    moved, costs = -weights[hard, None] * rule, penalty[hard, None] * (forbidden @ _INDICATOR)
    for terms in (moved, costs):
        add_below(minus_theta, model.edges[hard].ravel(), terms[:, 1:3].ravel())
    weights[hard] = -costs[:, 3]
    return sum_below(*fixed, moved[:, 0], costs[:, 0]), minus_theta, weights[live]


def _node_below(q: Floats, linear: Floats, kappa: Floats) -> Floats:
    """The least of linear + κ S(q). Where κ < 0, −S(q) ≥ u q − sp(u) makes it linear on a cell."""
    concave, convex = np.maximum(kappa, 0), np.maximum(-kappa, 0)
    u = guesses.node_tangent(q, np.diff(linear, axis=0) / np.diff(q, axis=0) / convex)
    at_points, softplus = concave * entropy(q) + linear, softplus_above(u)
    ends = slice(None, -1), slice(1, None)
    values = [at_points[end] + convex * (u * Interval(q[end]) - softplus) for end in ends]
    return np.minimum(values[0].lo, values[1].lo).min(axis=0)


def _edge_below(u: Floats, q: Floats, at_q: Floats, y: Floats, at_y: Floats, w: Floats) -> Floats:
    """The least of [u q − at_q] − [(1 − y) sp(u) + y sp(u + w) + at_y] at the cells' corners.

    Each column has one u and one cell `q`. The result has a value for each cell of its points `y`.
    """
    if_0, if_1 = softplus_above(u), softplus_above(up(u + w))
    child = down(down(u * q) - at_q)
    parent = up(up(up(up(1 - y) * if_0) + up(y * if_1)) + at_y)
    return down(child.min(axis=0) - np.maximum(parent[:-1], parent[1:]))


def _batches(counts: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Bounded groups of indices that have the same count, with 0 to count − 1 as a column."""
    for count in np.unique(counts[counts > 0]):
        indices, size = np.flatnonzero(counts == count), 1 + _BATCH // count
        for start in range(0, len(indices), size):
            yield indices[start : start + size], np.arange(count)[:, None]
