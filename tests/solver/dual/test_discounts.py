"""Discounts, against F sampled densely inside the cells."""

import mpmath
import numpy as np
import pytest
from mesh_cases import DISCOUNTINGS, awkward_rows, discounted, on_grid, one_edge, row_of, table_of
from scipy.special import entr, expit
from strong_oracles import binary_entropy, edge_term

from meshcut import Counting, Model
from meshcut.energy.problem import Problem
from meshcut.mesh.points import Mesh
from meshcut.solver.dual.discounts import prove_discounts

SOFT = np.zeros(1, bool)


def discounts(problem, q, p=None, anchored=False):
    """For a mesh on the first variable alone."""
    mesh = Mesh(np.array([0, len(q)]), q, 1 - q if p is None else p)
    return prove_discounts(problem, np.array([0]), mesh, SOFT, anchored)


def samples_and_chances(q):
    """Return points inside every cell, and the chance that each is rounded to each mesh point."""
    along = np.r_[1e-4, 1e-2, np.linspace(0, 1, 21), 1 - 1e-2]
    samples = np.r_[q, (q[:-1, None] + np.diff(q)[:, None] * along).ravel()]
    return samples, np.column_stack([np.interp(samples, q, unit) for unit in np.eye(len(q))])


@pytest.mark.parametrize("discounting", DISCOUNTINGS)
@pytest.mark.parametrize("weight", [0.0, 0.5, 3.0, -3.0, 8.0, -16.0, 60.0, -500.0, 1e9])
def test_f_is_nowhere_under_the_mean_of_the_discounted_corners(weight, discounting):
    rng = np.random.default_rng(0)
    for c, rho in [(1, 1), (0, 1), (0.2, 3), (-1, 1.5), (2, -2), (1, np.inf)]:
        problem, fine = one_edge(weight, rho, (c, c)), on_grid(np.linspace(0.3, 0.7, 9))
        for rows in (
            [on_grid(np.linspace(0, 1, 5))] * 2,
            [fine, fine + 2.0**-6],
            [on_grid(np.linspace(0.2, 0.95, 12)), on_grid(np.linspace(0.02, 0.8, 11))],
            [on_grid([0.4, 0.6]), on_grid([0.5])],
            [on_grid(rng.random(4) ** 3) for _ in range(2)],
            awkward_rows(rng, 2),
        ):
            energy = discounted(problem, rows, SOFT, discounting)
            first, second = (row_of(energy, energy.unary, i) for i in range(2))
            corners = first[:, None] + second + table_of(energy, 0) + energy.shifts[0]
            (x, to_rows), (y, to_columns) = map(samples_and_chances, rows)
            x, y = np.meshgrid(x, y, indexing="ij")
            if rho < np.inf:
                g = rho * (binary_entropy(x) + edge_term(x, y, weight / rho))
            else:
                g = -weight * x * y
            excess = (
                g - c * (binary_entropy(x) + binary_entropy(y)) - to_rows @ corners @ to_columns.T
            )
            assert excess.min() >= -1e-14 * (1 + abs(weight))


@pytest.mark.parametrize("weight", [2.0, -2.0, 300.0])
def test_anchored_discounts_leave_the_first_points_their_true_energy(weight):
    rows = [on_grid([0.2, 0.3, 0.9]), on_grid([0.6, 0.61, 1])]
    energy = discounted(one_edge(weight, 1, (1, 1)), rows, SOFT, "anchored")
    x, y = rows[0][0], rows[1][0]
    true = edge_term(x, y, weight) - binary_entropy(y)
    assert energy.at(np.zeros(2, np.int64)) == pytest.approx(true, abs=1e-13)


@pytest.mark.parametrize("rho", [0.25, 1.0, 3.0])
def test_a_stiff_edge_takes_its_rho_off_the_curvature_of_its_child_alone(rho):
    rows, problem = [on_grid([0.1, 0.5, 0.7])] * 2, one_edge(50.0, rho, (1, 1))
    energy = discounted(problem, rows, ~SOFT, "rows")
    child, parent = (-binary_entropy(rows[0]) - row_of(energy, energy.unary, i) for i in range(2))
    assert parent.min() > 1e-3
    np.testing.assert_allclose(child, max(1 - rho, 0) * parent, atol=1e-14)


@pytest.mark.parametrize("weight", [20.0, 1e4])
@pytest.mark.parametrize("order", [1, -1])
def test_a_strong_edge_costs_little_where_its_ends_keep_apart(weight, order):
    rows = [on_grid(np.linspace(0.05, 0.8, 31)), on_grid(np.linspace(0.2, 0.95, 31))][::order]
    energy = discounted(one_edge(weight, 1, (1, 1)), rows, SOFT, "anchored")
    x, y = np.meshgrid(*rows, indexing="ij")
    true = binary_entropy(x) + edge_term(x, y, weight)
    losses = (true - table_of(energy, 0) - energy.shifts[0])[order * (y - x) > 0.3]
    assert losses.min() > -1e-9 and losses.max() < 2e-3


@pytest.mark.parametrize("discounting", ["tables", "anchored"])
def test_a_table_is_under_its_edge_on_random_meshes_about_the_ridge(discounting):
    """Cells of very unequal widths set an entry's own K far from those of its neighbours."""
    rng = np.random.default_rng(0)
    for _ in range(400):
        rho, centre, spread = 10 ** rng.uniform(-1, 1), rng.normal(0, 1), 10 ** rng.uniform(-1, 0.7)
        weight = rho * 10 ** rng.uniform(0.8, 2.5)
        rows = [on_grid(expit(rng.normal(centre, spread, n))) for n in rng.integers(1, 8, 2)]
        energy = discounted(one_edge(weight, rho), rows, SOFT, discounting)
        (x, to_rows), (y, to_columns) = map(samples_and_chances, rows)
        x, y = np.meshgrid(x, y, indexing="ij")
        g = rho * (binary_entropy(x) + edge_term(x, y, weight / rho))
        lines = to_rows @ (table_of(energy, 0) + energy.shifts[0]) @ to_columns.T
        assert (g - lines).min() >= -1e-14 * (weight + rho), (weight, rho, rows)


@pytest.mark.parametrize("weight", [20.0, 300.0])
def test_a_plane_takes_no_slope_from_the_rounding_in_a_tiny_cell(weight):
    """Across one step of the grid, a chord's rise is all rounding."""
    for low, high in on_grid(np.linspace(0.3, 0.4, 40))[:, None] + [0, 0.25]:
        rows = [np.array([low - 2.0**-53, low, high]), np.array([low, high, high + 2.0**-53])]
        energy = discounted(one_edge(weight, 1, (1, 1)), rows, SOFT, "anchored")
        (x, to_rows), (y, to_columns) = map(samples_and_chances, rows)
        x, y = np.meshgrid(x, y, indexing="ij")
        lines = to_rows @ (table_of(energy, 0) + energy.shifts[0]) @ to_columns.T
        assert (binary_entropy(x) + edge_term(x, y, weight) - lines).min() >= -1e-14 * weight


def test_a_discount_off_the_table_spares_the_entries_at_which_one_end_is_frozen():
    rows, problem = [on_grid([0.3, 0.5]), on_grid([1e-9, 2e-9])], one_edge(3.0)
    off_rows, off_tables = (
        discounted(problem, rows, SOFT, way).at(np.zeros(2, np.int64)) for way in ("rows", "tables")
    )
    assert off_rows < -0.01 and off_tables > -1e-8


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("width", [1e-12, 1e-8, 1e-3, 0.05, 0.3, 5.0])
@pytest.mark.parametrize("low", [1e-40, 1e-15, 1e-3, 0.15])
def test_narrow_and_extreme_cells_lose_no_digits(low, width, mirrored):
    """The plain formula for KL cancels here, and can even turn negative."""
    small = np.array([low, low * (1 + width)])
    q, p = (1 - small[::-1], small[::-1].copy()) if mirrored else (small, 1 - small)
    below, above = discounts(Problem.of(Model([0], [], [])), q, p)
    with mpmath.workdps(120):
        a, b = map(mpmath.mpf, small)

        def entropy(x):
            return -x * mpmath.log(x) - (1 - x) * mpmath.log(1 - x)

        bow = float(entropy((a + b) / 2) - (entropy(a) + entropy(b)) / 2)
    assert bow <= (above[0] + below[1]) / 2 <= 1.3 * bow + 1e-15 * low * width


def test_an_edge_too_stiff_for_its_curvature_is_charged_by_its_slopes():
    problem = Problem.of(Model([0, 0], [[0, 1]], [5000.0]), Counting(0, 1))
    below, above = discounts(problem, np.array([0.3, 0.4]))
    # In the limit the edge is −W min(q_i, q_j), whose kink dips by a quarter of W × width.
    assert above[0] == below[1] == pytest.approx(5000 * 0.1 / 4)


@pytest.mark.parametrize("low", [0.0, 1e-300, 1e-120, 1e-30])
def test_an_anchor_at_any_probability_owes_next_to_nothing(low):
    high, t = 1e-3, np.linspace(0, 1, 41)[1:]
    below, above = discounts(Problem.of(Model([0], [], [])), np.array([low, high]), anchored=True)
    assert above[0] < 1e-99
    assert (
        entr(t * high) + entr(1 - t * high) <= t * (entr(high) + entr(1 - high) + below[1])
    ).all()
