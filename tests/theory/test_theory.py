import itertools
import math

import networkx as nx
import numpy as np
import pytest
from oracles import random_model
from scipy.optimize import brentq

from meshcut import Counting, Model, hessian, theory
from meshcut.baselines import exact
from meshcut.errors import ArgumentError, LimitError

TRIANGLE = Model(np.zeros(3), [[0, 1], [1, 2], [2, 0]], 1.0)


def curvature_along_ones(degree, weight, counting):
    edges = np.array(nx.random_regular_graph(degree, 8, seed=0).edges)
    model = Model(np.full(8, -degree * weight / 2), edges, weight)
    return hessian(model, np.full(8, 0.5), counting).sum()


def tables_at_one_half(xis):
    return [[[xi, 0.5 - xi], [0.5 - xi, xi]] for xi in xis]


@pytest.mark.parametrize("degree", [1, 2, 3, 6])
@pytest.mark.parametrize(
    "counting",
    [
        *(Counting(c, rho) for c in (1, 0.4, 0, -1) for rho in (1, 0.3, 2.5, -0.5)),
        Counting.mean_field(),
    ],
    ids=repr,
)
def test_the_threshold_is_where_the_hessian_changes_sign(degree, counting):
    threshold = theory.symmetry_breaking_threshold(degree, counting=counting)
    nearby = [threshold - 1e-6, threshold + 1e-6] if math.isfinite(threshold) else []
    for weight in [-5, -0.7, 0.7, 5, *nearby]:
        assert (curvature_along_ones(degree, weight, counting) < 0) == (weight > threshold)


def test_the_bethe_threshold():
    assert theory.symmetry_breaking_threshold(3) == pytest.approx(2 * math.log(3))
    assert theory.symmetry_breaking_threshold(2) == math.inf


@pytest.mark.parametrize("seed", range(40))
def test_the_bound_on_xi_lies_between_independence_and_the_truth(seed):
    rng = np.random.default_rng(seed)
    (a, b), w, rho = rng.uniform(0.01, 0.99, 2), 10 ** rng.uniform(-2, 1), rng.choice([1, 0.4, -2])

    def odds_error(xi):
        return xi * (1 - a - b + xi) - math.exp(w) * (a - xi) * (b - xi)

    xi = brentq(odds_error, a * b, min(a, b), xtol=1e-15)
    bound = theory.xi_lower_bound(a, b, w * rho, counting=Counting(edge=rho))
    assert a * b < bound < xi
    assert bound - a * b >= (xi - a * b) / 2


def test_the_bound_on_xi_at_the_corners_with_a_huge_weight():
    bound = theory.xi_lower_bound([0, 1, 1, 0.5], [0, 1, 0.3, 0.5], 2000)
    np.testing.assert_allclose(bound, [0, 1, 0.3, 0.375])


def test_the_triangle_is_locally_and_not_globally_consistent():
    tables = tables_at_one_half([0.49, 0.49, 0.01])
    assert theory.is_locally_consistent(TRIANGLE, [0.5] * 3, tables)
    assert not theory.is_globally_consistent(TRIANGLE, [0.5] * 3, tables)


@pytest.mark.parametrize(("xi", "consistent"), [(0.3, True), (0.29999, False)])
def test_global_consistency_ends_at_the_cycle_inequality(xi, consistent):
    tables = tables_at_one_half([0.4, 0.4, xi])
    assert theory.is_globally_consistent(TRIANGLE, [0.5] * 3, tables) == consistent


@pytest.mark.parametrize("seed", range(6))
def test_true_marginals_are_globally_consistent(seed):
    model = random_model(seed, 8, "mixed", 6.0, 0.5).condition({0: 1} if seed % 2 else {})
    truth = exact(model)
    assert theory.is_globally_consistent(model, truth.marginals, truth.pair_marginals)


def test_a_large_graph_of_small_blocks_is_checked_block_by_block():
    edges = np.concatenate([TRIANGLE.edges + 2 * k for k in range(10)])
    model, xis = Model(np.zeros(21), edges, 1.0), [0.49] * 30
    assert theory.is_globally_consistent(model, [0.5] * 21, tables_at_one_half(xis))
    xis[16] = 0.01
    assert not theory.is_globally_consistent(model, [0.5] * 21, tables_at_one_half(xis))


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (TRIANGLE, [[0.3, 0.3], [0.2, 0.2]]),
        (TRIANGLE, [[0.3, 0.2], [0.3, 0.2]]),
        (TRIANGLE, [[0.6, -0.1], [-0.1, 0.6]]),
        (TRIANGLE.condition({0: 1}), [[0.25, 0.25], [0.25, 0.25]]),
    ],
)
def test_local_faults(model, table):
    tables = [table, *tables_at_one_half([0.25, 0.25])]
    assert not theory.is_locally_consistent(model, [0.5] * 3, tables)
    assert not theory.is_globally_consistent(model, [0.5] * 3, tables)


def test_a_model_without_edges():
    assert theory.is_globally_consistent(Model([0], [], []), [0.2], [])
    assert not theory.is_globally_consistent(Model([0], [], []), [1.2], [])


def test_a_large_block_is_refused():
    model = Model(np.zeros(15), list(itertools.combinations(range(15), 2)), 1.0)
    with pytest.raises(LimitError, match="15 variables"):
        theory.is_globally_consistent(model, [0.5] * 15, tables_at_one_half([0.25] * 105))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: theory.symmetry_breaking_threshold(0), "degree"),
        (lambda: theory.symmetry_breaking_threshold(3, counting=Counting([1, 2])), "one c"),
        (lambda: theory.xi_lower_bound(0.5, 0.5, -1), "repulsive"),
        (lambda: theory.xi_lower_bound(0.5, 1.5, 1), "q_j"),
        (lambda: theory.xi_lower_bound([0, 1], [0, 1, 1], 1), "broadcast"),
        (lambda: theory.is_locally_consistent(TRIANGLE, [0.5], []), "marginals must have shape"),
        (lambda: theory.is_locally_consistent(TRIANGLE, [0.5] * 3, []), "pair_marginals"),
        (lambda: theory.is_globally_consistent(TRIANGLE, [], [], tolerance=1e-12), "at least"),
    ],
)
def test_bad_input(call, text):
    with pytest.raises(ArgumentError, match=text):
        call()


def test_the_bound_on_xi_keeps_its_digits_at_tiny_marginals():
    # On a rigid edge it tends to q_i q_j / (q_i + q_j), though that product underflows.
    q = np.geomspace(1e-200, 1e-150, 200)
    np.testing.assert_allclose(theory.xi_lower_bound(q, q, 700.0), q / 2, rtol=1e-14)
