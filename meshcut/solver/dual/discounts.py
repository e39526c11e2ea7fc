"""Discounts: how far F can dip between mesh points, charged to the points.

The proof is in docs/proofs/discounts.md.
"""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints
from meshcut.energy.problem import Parameters, Problem
from meshcut.mesh.points import Mesh
from meshcut.mesh.tables import MeshEnergy, retabulate
from meshcut.model.graph import Adjacency
from meshcut.runtime import simd
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import formula, in_place
from meshcut.runtime.simd import LANES, Vector, if_less, load, maximum, minimum, positive, store

# Across a cell this narrow, F moves by far less than the rounding allowance.
_NEGLIGIBLE_WIDTH = 1e-100
# Every charge is raised by this share, which outweighs its rounding.
_SLACK = 2.0**-26
# A stiffer repulsive edge is charged to its ends' rows, where it can pay for a kink instead.
_MOST_STIFFNESS_IN_A_TABLE = 1e8


class Discounts(NamedTuple):
    """What each mesh point owes for the cell below it, and for the cell above it."""

    below: Floats
    above: Floats

    @property
    def owed(self) -> Floats:
        return np.maximum(self.below, self.above)


class _Terms(NamedTuple):
    graph: Adjacency
    problem: Parameters
    stiffness: Floats
    is_stiff: Flags


def prove_discounts(
    problem: Problem, variables: Ints, mesh: Mesh, is_stiff: Flags, anchored: bool = False
) -> Discounts:
    """Return discounts under which a mesh's least energy is at most the least F on its box.

    `mesh` has a row for each of the `variables`. The edges that are flagged in `is_stiff` must be
    minimised inside the cells, as `stiff.py` does. If `anchored`, each variable's first point owes
    nothing, and its second pays for the whole cell.
    """
    return _discounts_and_bows(problem, problem.stiffness, variables, mesh, is_stiff, anchored)[0]


def prove_discounted(
    problem: Problem,
    energy: MeshEnergy,
    variables: Ints,
    mesh: Mesh,
    is_stiff: Flags,
    budget: Budget,
    anchored: bool = False,
) -> MeshEnergy:
    """Return the discounted energy for sweeps, with new rows for these variables.

    An edge bends F only where both its ends are far from 0 and 1. So its own part of a discount is
    taken off its table, entry by entry, and not off the whole row. The tables may then fail to be
    submodular, so a cut cannot use them.
    """
    fits = (problem.stiffness < _MOST_STIFFNESS_IN_A_TABLE) | (problem.weights > 0)
    in_table = ~is_stiff & (problem.rho > 0) & fits
    for_tables, for_rows = np.where([in_table, ~in_table], problem.stiffness, 0.0)
    discounts, bows = _discounts_and_bows(problem, for_rows, variables, mesh, is_stiff, anchored)
    energy = retabulate(problem, energy, variables, mesh, budget, bows, for_tables)
    energy.lower_rows(variables, discounts.owed)
    return energy


def _discounts_and_bows(
    problem: Problem,
    stiffness: Floats,
    variables: Ints,
    mesh: Mesh,
    is_stiff: Flags,
    anchored: bool,
) -> tuple[Discounts, Floats]:
    """Also return each point's *bow*, which is its discount for each unit of curvature."""
    below, above, bows = np.zeros((3, len(mesh.q)))
    terms = _Terms(problem.adjacency, problem.parameters, stiffness, is_stiff)
    rows = tuple(np.ones((10, mesh.counts.max(initial=0) + 2 * LANES)))
    _discount_cells(terms, variables, mesh, anchored, rows, (below, above, bows))
    return Discounts(below, above), bows


@formula
def _half_divergence(x: Vector, m: Vector, step: Vector) -> Vector:
    """Return at least x log(x / m) − step, for step = x − m. KL adds this for q and for 1 − q."""
    quadratic = step * step / positive(minimum(x, m) * 2.0)
    direct = x * simd.log(positive(x / positive(m))) - step + (x + m) * (16 * UNIT_ROUNDOFF)
    return minimum(quadratic, direct)


@formula
def _divergence(q: Vector, p: Vector, q_m: Vector, p_m: Vector) -> Vector:
    """Return an upper bound on KL(q ‖ m) that does not cancel."""
    step = if_less(0.5, minimum(q, q_m), p_m - p, q - q_m)
    value = _half_divergence(q, q_m, step) + _half_divergence(p, p_m, 0.0 - step)
    return value * (1 + _SLACK) + simd.absolute(step) * (8 * UNIT_ROUNDOFF)


@formula
def _tangent_points(
    q: Floats, p: Floats, cells: int, scratch: tuple[Floats, ...], q_m: Floats, p_m: Floats
) -> None:
    """Choose a point m of each cell, as q and 1 − q. Any such point gives a valid bound.

    It lies towards the finer neighbouring cell. That moves the charge away from the optimum, where
    the mesh is finest, to points that have energy to spare. The ends of a box count as fine.
    """
    sine, cosine, size = scratch
    for a in range(0, cells + 1, LANES):
        store(sine, a, simd.sqrt(load(q, a)))
        store(cosine, a, simd.sqrt(load(p, a)))
    for a in range(0, cells, LANES):
        angle = load(sine, a + 1) * load(cosine, a) - load(sine, a) * load(cosine, a + 1)
        store(size, a + 1, simd.sqrt(maximum(angle, 1e-60)))
    size[0], size[cells + 1] = size[1] / 2, size[cells] / 2
    for a in range(0, cells, LANES):
        before, after = load(size, a), load(size, a + 2)
        share = minimum(maximum(before / (before + after), 0.15), 0.85)
        up = (1.0 - share) * load(sine, a) + share * load(sine, a + 1)
        down = (1.0 - share) * load(cosine, a) + share * load(cosine, a + 1)
        scale = 1.0 / (up * up + down * down)
        store(q_m, a, up * up * scale)
        store(p_m, a, down * down * scale)


@in_place
def _discount_cells(
    terms: _Terms,
    variables: Ints,
    mesh: Mesh,
    anchored: bool,
    rows: tuple[Floats, ...],
    found: tuple[Floats, Floats, Floats],
) -> None:
    (start, ends), (_, c, _, weights, rho), stiffnesses, is_stiff = terms
    q, p, sine, cosine, size, q_m, p_m, evenness, at_bottom, at_top = rows
    below, above, bows = found
    for row, i in enumerate(variables):
        first, cells = mesh.start[row], mesh.start[row + 1] - mesh.start[row] - 1
        if cells < 1:
            continue
        for a in range(cells + LANES):
            q[a], p[a] = mesh.q[first + min(a, cells)], mesh.p[first + min(a, cells)]
        _tangent_points(q, p, cells, (sine, cosine, size), q_m, p_m)
        if anchored:
            q_m[0], p_m[0] = max(q[0], _NEGLIGIBLE_WIDTH), max(p[0], _NEGLIGIBLE_WIDTH)
            evenness[0] = 0.0  # the upper end pays for all of a kink
        for a in range(0, cells, LANES):
            # The entropy lies under its tangent at m, by KL(a ‖ m) at a and KL(b ‖ m) at b.
            tangent_q, tangent_p = load(q_m, a), load(p_m, a)
            store(at_bottom, a, _divergence(load(q, a), load(p, a), tangent_q, tangent_p))
            store(at_top, a, _divergence(load(q, a + 1), load(p, a + 1), tangent_q, tangent_p))
        for a in range(cells):
            bows[first + a], bows[first + a + 1] = max(bows[first + a], at_bottom[a]), at_top[a]
        for a in range(0, cells, LANES):
            q_a, p_a, q_b, p_b = load(q, a), load(p, a), load(q, a + 1), load(p, a + 1)
            at_a, at_b, even = load(at_bottom, a), load(at_top, a), load(evenness, a)
            width, at_ends = if_less(0.5, q_a, p_a - p_b, q_b - q_a), maximum(q_a * p_a, q_b * p_b)
            variance = if_less(0.5, q_a, at_ends, if_less(q_b, 0.5, at_ends, 0.25))
            curvature, kinks = simd.fill(max(c[i], c[i] * (1 - _SLACK))), simd.fill(0.0)
            for slot in range(start[i], start[i + 1]):
                e = ends[slot] >> 1
                if is_stiff[e]:
                    # Such an edge hands its child the concave term ρ S(q).
                    curvature = curvature - (0.0 if ends[slot] & 1 else rho[e])
                elif rho[e] > 0 and stiffnesses[e] > 0:
                    z = variance * stiffnesses[e]
                    # This is ρ k(v), but NaN where that is infinite, and then the kink is taken.
                    bend = z / (simd.sqrt(z + 0.25) + 0.5) * rho[e]
                    kink = width * (abs(weights[e]) * (1 + _SLACK))
                    bowed, kinked = bend * (at_a + at_b), kink * (1.0 - even * 0.5)
                    curvature = curvature + if_less(bowed, kinked, bend, 0.0)
                    kinks = kinks + if_less(bowed, kinked, 0.0, kink)
            # At the fraction t of the cell, an edge lies at most kink·t(1 − t) under its chord.
            at_a = maximum(curvature, 0.0) * at_a + kinks * (even * 0.25)
            at_b = maximum(curvature, 0.0) * at_b + kinks * (1.0 - even * 0.75)
            store(at_bottom, a, if_less(width, _NEGLIGIBLE_WIDTH, 0.0, at_a))
            store(at_top, a, if_less(width, _NEGLIGIBLE_WIDTH, 0.0, at_b))
        for a in range(cells):
            above[first + a], below[first + a + 1] = at_bottom[a], at_top[a]
