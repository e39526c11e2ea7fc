"""The message on one stiff edge, against a search inside every cell."""

import mpmath as mp
import numpy as np
import pytest
from mesh_cases import awkward_rows, mesh_of, message_to, on_grid, one_edge
from strong_oracles import binary_entropy, edge_term, exact_edge_term

from meshcut.arrays import UNIT_ROUNDOFF
from meshcut.mesh.grading import points_around
from meshcut.mesh.tables import tabulate
from meshcut.runtime.budget import Budget
from meshcut.solver.dual.dual import Dual, rounding_of_a_pass
from meshcut.solver.dual.sweeps import Care

WEIGHTS = [0.0, 1e-9, 0.5, 6.0, 39.0, 41.0, 201.0, 800.0, 1e6]


def send(x, d, y, w, first_rise=np.inf):
    """Return the message at the points y, for the values d at the points x, with ρ = 1.

    `first_rise` tilts the message's line in the first cell.
    """
    problem = one_edge(w, c=(1, 0))
    energy = tabulate(problem, mesh_of([x, y]), Budget())
    energy.lower_rows(np.array([0]), -d)
    dual = Dual(problem, energy, np.ones(1, bool))
    dual.messages.first_rise[1] = first_rise
    dual.pass_forward(Care(0.0, 0.0, 0.0, 0.0), Budget())
    at_child, _, at_edge = dual.messages.leasts
    return message_to(dual, 1) + at_child + at_edge


def awkward_edge(seed):
    """Two meshes that reach into the tails and nearly share points, and a bumpy function."""
    rng, w = np.random.default_rng(seed), WEIGHTS[seed % len(WEIGHTS)] * (-1) ** seed
    x, y = (on_grid(np.r_[row, rng.random(2)]) for row in awkward_rows(rng, 2))
    pull = rng.choice([0, w / 2, w, w * rng.random(), 1e7, -1e7], p=[0.22] * 4 + [0.06] * 2)
    d = pull * x + 2 * binary_entropy(x) + rng.choice([0.01, 1]) * rng.normal(size=len(x))
    return x, d, y, w


def best_children(x, d, y, w):
    """For each y and each cell, the q that minimises the convex d + E, by ternary search."""
    lo, hi = np.tile(x[:-1], (len(y), 1)), np.tile(x[1:], (len(y), 1))
    for _ in range(95):
        thirds = np.array([lo + (hi - lo) / 3, hi - (hi - lo) / 3])
        left, right = np.interp(thirds, x, d) + edge_term(thirds, y[:, None], w)
        lo, hi = np.where(left > right, thirds[0], lo), np.where(left > right, hi, thirds[1])
    return np.hstack([lo, hi, np.tile(x, (len(y), 1))])


def true_message(x, d, y, w):
    q = best_children(x, d, y, w)
    return (np.interp(q, x, d) + edge_term(q, y[:, None], w)).min(axis=1)


def rounding(d, w):
    return 4e-15 * (1 + abs(w) + np.abs(d).max())


@pytest.mark.parametrize("w", [*WEIGHTS, -3.0, -1e6])
def test_the_oracles_edge_term_is_the_largest_of_its_planes(w):
    def plane(u):
        return u * q - (1 - y) * mp.log1p(mp.exp(u)) - y * mp.log1p(mp.exp(u + w))

    for pair in [(0.3, 0.8), (0.8, 0.3), (0.25, 0.25), (1e-12, 0.5), (1 - 1e-9, 1 - 1e-7)]:
        with mp.workdps(40):
            (q, y), lo, hi = map(mp.mpf, pair), mp.mpf(-2e6), mp.mpf(2e6)
            for _ in range(70):
                u = (lo + hi) / 2
                mean = (1 - y) / (1 + mp.exp(-u)) + y / (1 + mp.exp(-u - w))
                lo, hi = (u, hi) if mean < q else (lo, u)
            assert abs(exact_edge_term(q, y, mp.mpf(w)) - plane(lo)) < 1e-20
            assert abs(edge_term(*np.array([*pair, w])) - plane(lo)) < 1e-15 * (1 + abs(w))


@pytest.mark.parametrize("seed", range(36))
def test_the_message_to_a_single_point_is_exact(seed):
    x, d, y, w = awkward_edge(seed)
    sent = np.concatenate([send(x, d, y[[k]], w) for k in range(len(y))])
    # A minimiser just outside a cell counts as inside it, which costs in proportion to the slope.
    margin = 2.0**-47 * np.abs(np.diff(d) / np.diff(x)).max()
    loss = true_message(x, d, y, w) - sent
    assert -rounding(d, w) <= loss.min() and loss.max() <= 5 * rounding(d, w) + margin


@pytest.mark.parametrize("seed", range(90))
def test_the_line_between_points_is_never_above_the_true_message(seed):
    x, d, y, w = awkward_edge(seed)
    inside = y[:-1, None] + np.diff(y)[:, None] * np.r_[1e-6, 1e-3, np.arange(10) / 9, 1 - 1e-3]
    # A rigid edge's message has a kink at each of the child's points, or at their mirror images.
    samples = np.clip(np.r_[inside.ravel(), x, 1 - x], y[0], y[-1])
    truth = true_message(x, d, samples, w)
    for rise in (np.inf, 0.0, -abs(w) * (y[1] - y[0]) / 2, -1e9):
        assert (np.interp(samples, y, send(x, d, y, w, rise)) - truth).max() <= rounding(d, w)


@pytest.mark.parametrize(("distance", "counts"), [(21, True), (40, False)])
def test_a_minimiser_that_rounding_could_have_put_outside_a_cell_counts_as_inside(distance, counts):
    """The edge is so rigid that the minimiser is the other end's point, just under the cell."""
    w, cell = 2.0**40, np.array([64 * UNIT_ROUNDOFF, 0.5])
    point, none = cell[:1] - distance * UNIT_ROUNDOFF, np.zeros(1)
    in_child = true_message(cell, w / 2 * cell, point, w) - send(cell, w / 2 * cell, point, w)
    in_parent = edge_term(point, cell[:1], w) - send(point, none, cell, w, -w / 4)[:1]
    lowered = np.r_[in_child, in_parent] / (UNIT_ROUNDOFF * w / 2)
    assert lowered == pytest.approx(distance * counts, abs=0.1)


@pytest.mark.parametrize("w", [1e-3, 1e6])
def test_a_pass_is_charged_all_the_errors_that_the_proof_counts_on_a_stiff_edge(w):
    """No known input comes near that count, so no comparison of bounds would miss the charge."""
    problem, cell = one_edge(w), on_grid([0.25, 0.75])
    dual = Dual(problem, tabulate(problem, mesh_of([cell, cell]), Budget()), np.ones(1, bool))
    dual.pass_forward(Care(0.0, 0.0, 0.0), Budget())
    counted = 17 * dual.messages.beliefs[:2].max() + 61 * (w + 1)
    assert rounding_of_a_pass(dual).sum() >= UNIT_ROUNDOFF * counted


@pytest.mark.parametrize("w", [3.0, 30.0, -30.0, 1e3, 1e6, -1e6])
def test_what_a_message_loses_is_of_second_order_whatever_the_weight(w):
    for cells in (4, 16, 32):
        x, y = on_grid(np.linspace(0.1, 0.9, cells + 1)), on_grid(np.linspace(0.2, 0.8, cells + 1))
        d = w / 2 * x + 4 * (x - 0.5) ** 2
        assert 0 < (true_message(x, d, y, w) - send(x, d, y, w)).max() < 1 / cells**2


def test_the_first_and_last_points_cover_their_range_to_the_last_digit():
    rng = np.random.default_rng(0)
    lo = rng.normal(size=200) * rng.choice([1, 15, 1e7], 200)
    hi = lo + rng.choice([0, 1e-15, 1, 30, np.inf], 200)
    first, last = points_around(lo, hi)
    assert np.array_equal(np.rint(np.r_[first, last] * 2.0**53), np.r_[first, last] * 2.0**53)
    with mp.workdps(40):
        assert all(q <= 1 / (1 + mp.exp(-end)) for q, end in zip(first, lo, strict=True))
        assert all(1 - q <= 1 / (1 + mp.exp(end)) for q, end in zip(last, hi, strict=True))
