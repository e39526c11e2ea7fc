import mpmath
import numba
import numpy as np
import pytest
from oracles import (
    as_counting,
    multi_start_minimum,
    random_counting_numbers,
    random_model,
    textbook_free_energy,
)
from scipy.special import expit, logit

from meshcut import Model
from meshcut.energy.problem import Problem
from meshcut.solver.bound.branching import nodes
from meshcut.solver.bound.branching.inequality import Ranges, prove_bound, share, terms_of


def node_on(problem, lo, hi):
    row = nodes.root(problem)
    row[: 2 * problem.size] = np.r_[lo, hi]
    return row[None]


def examined(terms, row, upper, visits=5):
    guides = np.random.default_rng(0).normal(size=(visits, len(row), len(terms.graph.ends)))
    return [nodes.examine(terms, row, upper, guide) for guide in guides]


def case(seed, size=4):
    model = random_model(seed, size, "mixed", strength=[1.5, 6][seed % 2], density=0.9)
    c, rho = random_counting_numbers(seed, model)
    return model, c, rho, Problem.of(model, as_counting(c, rho))


@pytest.mark.parametrize("seed", range(42))
def test_bound_is_under_f_on_the_whole_box_and_trims_no_better_point(seed):
    model, c, rho, problem = case(seed, size=2 + seed % 3)
    rng, size = np.random.default_rng(seed), problem.size
    terms = terms_of(problem)._replace(interior=np.zeros(size, bool))  # so, no stationarity
    for _ in range(10):
        centre, reach = rng.normal(0, 1, size), 4 * rng.random(size) ** 2
        lo, hi = centre - reach, centre + reach
        points = np.clip(rng.uniform(lo - reach / 2, hi + reach / 2, (2000, size)), lo, hi)
        values = textbook_free_energy(model, expit(points), c, rho)
        upper, row = np.quantile(values, 0.2), node_on(problem, lo, hi)
        assert max(found.lower[0] for found in examined(terms, row, upper)) <= values.min() + 1e-9
        better = points[values <= upper - 1e-9]
        assert (row[0, :size] <= better).all() and (better <= row[0, size : 2 * size]).all()


@pytest.mark.parametrize("seed", range(21))
def test_a_box_around_the_minimiser_keeps_it_and_its_bound_closes_in(seed):
    model, c, rho, problem = case(seed)
    least, q = multi_start_minimum(model, c, rho)
    rng, terms = np.random.default_rng(seed), terms_of(problem)
    for reach in (1, 0.3, 0.03, 0.003):
        lo, hi = (np.clip(q + s * reach * rng.uniform(0.1, 1, 4), 0, 1) for s in (-1, 1))
        row = node_on(problem, logit(lo), logit(hi))
        lower = max(found.lower[0] for found in examined(terms, row, least + 1e-6, visits=20))
        assert lower <= least + 1e-9
        assert (expit(row[0, :4]) <= q + 1e-4).all() and (q - 1e-4 <= expit(row[0, 4:8])).all()
    assert lower > least - 0.01


@pytest.fixture(scope="module")
def shares_of():
    return numba.njit(lambda bend, rho, tilt: (share(bend, rho, tilt), share(bend, rho, 1 / tilt)))


@pytest.mark.parametrize("rho", [1.0, 0.5, np.inf, -2.0])
@pytest.mark.parametrize("weight", [1.0, -5.0])
@pytest.mark.parametrize("tilt", [1.0, 4.0])
def test_the_shares_are_just_enough_to_make_an_edge_convex(rho, weight, tilt, shares_of):
    """An edge bends most at one half, where this one is stationary."""
    model = Model([-weight / 2] * 2, [(0, 1)], weight)
    counting = as_counting(1.0, rho)
    shares = np.array(shares_of(terms_of(Problem.of(model, counting)).bend[0], rho, tilt))
    grid = np.stack(np.meshgrid(*[np.linspace(0.4, 0.6, 201)] * 2), axis=-1)
    enough, too_little = (textbook_free_energy(model, grid, c * shares, rho) for c in (1, 0.98))
    assert enough.min() >= enough[100, 100] - 1e-12
    assert too_little.min() < too_little[100, 100] - 1e-9


def test_a_box_with_no_stationary_point_is_dropped():
    problem = Problem.of(Model([0.0, 0.0], [(0, 1)], 1.0))  # both logits are 0.62
    rows = np.r_[node_on(problem, [0.7, -1], [1, 1]), node_on(problem, [0.6, -1], [1, 1])]
    assert np.isinf(examined(terms_of(problem), rows, 0.0, 1)[0].lower).tolist() == [True, False]


@pytest.mark.parametrize("scale", [1, 30, 1e3, 1e7])
def test_rounding_is_allowed_for_where_the_bound_is_exact(scale):
    """On one edge with shares of 1, the bound at the optimal cavities is −log Z itself."""
    rng = np.random.default_rng(0)
    for _ in range(100):
        (a, b), w = rng.normal(0, scale, 2), rng.normal(0, scale)
        terms = terms_of(Problem.of(Model([a, b], [(0, 1)], w)))
        box = Ranges(np.full(2, -np.inf), np.full(2, np.inf), np.zeros(2), np.zeros(2))
        lower, rounding = prove_bound(terms, box, np.array([a, b]), np.ones(2), np.inf)
        with mpmath.workdps(60):
            a, b, w = map(mpmath.mpf, (a, b, w))
            exact = -mpmath.log(1 + mpmath.exp(a) + mpmath.exp(b) + mpmath.exp(a + b + w))
            assert exact - 2 * rounding <= lower <= exact
        assert rounding < 1e-11 * scale
