import itertools
import math

import networkx as nx
import numpy as np
import pytest
from oracles import enumerate_exactly, random_model

import meshcut
from meshcut import Counting, Model, loop_series
from meshcut.baselines import Estimate, exact, loopy_bp, mean_field
from meshcut.errors import ArgumentError, LimitError

TRIANGLE = [[0, 1], [1, 2], [2, 0]]
TWO_TRIANGLES = [*TRIANGLE, [3, 4], [4, 5], [5, 3]]


def fixed_point(model):
    result = loopy_bp(model, damping=0.6, max_iterations=20_000)
    assert result.converged
    return result


def terms_by_brute_force(model, result):
    """The published formula, over every subset of the edges."""
    q = result.marginals
    v = q * (1 - q)
    beta = (result.pair_marginals[:, 1, 1] - q[model.edges].prod(1)) / v[model.edges].prod(1)
    terms = {}
    for size in range(1, len(model.edges) + 1):
        for subset in itertools.combinations(range(len(model.edges)), size):
            d = np.bincount(model.edges[list(subset)].ravel(), minlength=len(q))
            if not (d == 1).any():
                moments = v * ((1 - q) ** (d - 1) + (-1.0) ** d * q ** (d - 1))
                terms[subset] = beta[list(subset)].prod() * moments.prod()
    return terms


@pytest.mark.parametrize("seed", range(30))
def test_the_whole_series_is_the_exact_log_z(seed):
    model = random_model(seed, 7, ("attractive", "balanced", "mixed")[seed % 3], 3.0, 0.6)
    model = model.condition({2: 1} if seed % 2 else {})
    result = fixed_point(model)
    series = loop_series(model, result)
    assert series.complete
    assert series.bethe_log_z == pytest.approx(result.log_z, abs=1e-10)
    assert series.log_z == pytest.approx(enumerate_exactly(model)[0], abs=1e-10)


@pytest.mark.parametrize("seed", range(8))
def test_loops_and_terms_at_every_cut_off(seed):
    base = random_model(seed, 7, "mixed", 2.0, 0.5)
    model = Model(base.theta, base.edges[:11], base.weights[:11])
    result = fixed_point(model)
    every = terms_by_brute_force(model, result)
    core = nx.k_core(nx.Graph(model.edges.tolist()), 2)
    for cutoff in range(13):
        series = loop_series(model, result, max_edges=cutoff)
        loops = [tuple(series.loop(k)) for k in range(len(series.terms))]
        assert sorted(loops) == sorted(loop for loop in every if len(loop) <= cutoff)
        assert series.sizes.tolist() == [len(loop) for loop in loops]
        np.testing.assert_allclose(series.terms, [every[loop] for loop in loops], atol=1e-8)
        assert series.log_z == pytest.approx(result.log_z + math.log1p(series.terms.sum()))
        assert series.complete == (len(loops) == len(every))
        assert series.core.tolist() == sorted(core)


def test_it_takes_a_solution_even_a_loose_one():
    model = random_model(3, 6, strength=5.0)
    series = loop_series(model, meshcut.solve(model, 1e-2))
    assert series.log_z == pytest.approx(enumerate_exactly(model)[0], abs=1e-10)


def test_it_holds_at_a_saddle_and_from_rounded_marginals():
    model = Model.from_ising(np.zeros(4), list(itertools.combinations(range(4), 2)), 1.0)
    series = loop_series(model, Estimate(0.0, np.array([0.50001, 0.5, 0.5, 0.49999]), True))
    assert series.bethe_log_z == pytest.approx(-meshcut.free_energy(model, np.full(4, 0.5)))
    assert series.bethe_log_z < meshcut.solve(model).log_z - 0.01
    assert series.log_z == pytest.approx(enumerate_exactly(model)[0], abs=1e-10)


@pytest.mark.parametrize(
    "model",
    [
        Model([], [], [], offset=2.0),
        Model([1, 2, 3], TRIANGLE, [1, 0, 1]),
        Model([1, 2, 3], TRIANGLE, 1).condition({0: 1, 1: 0, 2: 1}),
        Model([800, -800, 0, 1], list(itertools.combinations(range(4), 2)), 2.0),
        Model([-351, -351, -2], TRIANGLE, [700, 2, 2]),
        Model.from_ising([0.1, 0, 0, 0], list(itertools.combinations(range(4), 2)), 10.0),
    ],
)
def test_degenerate_and_extreme_models(model):
    series = loop_series(model, fixed_point(model))
    assert series.log_z == pytest.approx(enumerate_exactly(model)[0], abs=1e-9)


@pytest.mark.parametrize("strength", [1e4, 1e6, 1e8])
def test_rigid_edges_cost_only_their_own_rounding(strength):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        couplings = rng.uniform(0.1, 1, 3) * strength
        model = Model.from_ising(rng.normal(size=4), [[0, 1], [1, 2], [1, 3]], couplings)
        series = loop_series(model, loopy_bp(model, max_iterations=10))
        assert series.bethe_bound == "exact"
        assert series.bethe_log_z == pytest.approx(enumerate_exactly(model)[0], rel=1e-14)


def test_a_long_ring_is_one_loop():
    size = 5000
    ring = np.column_stack([np.arange(size), np.roll(np.arange(size), 1)])
    model = Model.from_ising(np.zeros(size), ring, 4.0)
    series = loop_series(model, loopy_bp(model), max_work=100)
    np.testing.assert_allclose(series.terms, [math.tanh(4.0) ** size], rtol=1e-9)


@pytest.mark.parametrize("name", ["testfast.fg", "simple5.uai"])
def test_public_models(data, name):
    model = meshcut.read(data / name)
    assert loop_series(model, loopy_bp(model)).log_z == pytest.approx(exact(model).log_z, abs=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_bethe_is_above_z_on_a_frustrated_cycle(seed):
    rng = np.random.default_rng(seed)
    size = 3 + seed % 4
    edges = [[i, (i + 1) % size] for i in range(size)] + [[0, size]]
    couplings = rng.uniform(0.5, 2, size + 1) * np.where(np.arange(size + 1) == 1, -1, 1)
    model = Model.from_ising(rng.normal(0, 0.5, size + 1), edges, couplings)
    series = loop_series(model, fixed_point(model), max_edges=0)
    assert series.bethe_bound == "upper"
    assert series.bethe_log_z > enumerate_exactly(model)[0]


@pytest.mark.parametrize(
    ("edges", "couplings", "fields", "bound"),
    [
        (TRIANGLE, [1, 1, 0], [0, 0, 0], "exact"),
        (TRIANGLE, [1, -1, -1], [1, -1, 0], "lower"),
        (TWO_TRIANGLES, [1, 1, -1, 1, 1, -1], [0] * 6, "upper"),
        (TWO_TRIANGLES, [1, 1, -1, 1, 1, 1], [0] * 6, None),
        ([*TWO_TRIANGLES, [0, 3]], [1, 1, -1, 1, 1, -1, 1], [0] * 6, None),
        ([*TWO_TRIANGLES, [0, 3]], [0.5] * 7, [2, -1, 0, 2, 0, 0], "lower"),
        ([*TWO_TRIANGLES, [0, 3]], [0.5] * 7, [2, 0, 0, -2, 0, 0], None),
        ([*TWO_TRIANGLES, [0, 3]], [0.5] * 6 + [-0.5], [2, 0, 0, -2, 0, 0], "lower"),
    ],
)
def test_sign_conditions(edges, couplings, fields, bound):
    model = Model.from_ising(fields, edges, couplings)
    assert loop_series(model, fixed_point(model)).bethe_bound == bound


def test_a_stated_sign_is_true():
    stated = set()
    for seed in range(150):
        model = random_model(seed, 6, ("balanced", "mixed")[seed % 2], 3.0, 0.45)
        series = loop_series(model, fixed_point(model))
        excess = enumerate_exactly(model)[0] - series.bethe_log_z
        stated.add(series.bethe_bound)
        if series.bethe_bound in ("lower", "exact"):
            assert excess >= -1e-12
            assert (series.terms >= 0).all()
        if series.bethe_bound in ("upper", "exact"):
            assert excess <= 1e-12
    assert stated == {"lower", "upper", "exact", None}


def test_a_sum_lost_in_cancellation_is_not_given():
    given = []
    for coupling in np.r_[np.linspace(1, 12, 45), np.geomspace(1e5, 1e9, 45)]:
        model = Model.from_ising([0, 0, 0], TRIANGLE, -coupling)
        series = loop_series(model, Estimate(0.0, np.full(3, 0.5), True))
        given.append(not math.isnan(series.log_z))
        if given[-1]:
            assert series.log_z == pytest.approx(enumerate_exactly(model)[0], abs=1e-7)
    assert all(given[:20])


def test_a_cut_off_sum_below_zero_has_no_log():
    model = Model.from_ising(np.zeros(6), TWO_TRIANGLES, -2.0)
    series = loop_series(model, loopy_bp(model), max_edges=3)
    assert series.terms.sum() < -1
    assert math.isnan(series.log_z)
    assert "log Z is not given" in series.message


@pytest.mark.parametrize(
    "method",
    [
        mean_field,
        exact,
        lambda model: loopy_bp(model, max_iterations=1),
        lambda model: meshcut.solve(model, counting=Counting(edge=0.5)),
    ],
)
def test_a_point_that_is_not_stationary_is_refused(method):
    model = random_model(1, 5, strength=2.0)
    with pytest.raises(ArgumentError, match="stationary point of the Bethe free energy"):
        loop_series(model, method(model))


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({}, LimitError, "all loops in a 2-core of 112 edges"),
        ({"max_edges": 12, "max_work": 1e4}, LimitError, "at most 12 edges .* 10000 steps"),
        ({"max_edges": -1}, ArgumentError, "max_edges"),
        ({"result": [0.5] * 64}, ArgumentError, "must come from solve or loopy_bp"),
        ({"result": Estimate(0.0, np.zeros(3), True)}, ArgumentError, "another size"),
    ],
)
def test_refusals(options, error, text):
    model = Model.from_grid(np.zeros((8, 8)), 0.3)
    with pytest.raises(error, match=text):
        loop_series(model, **{"result": loopy_bp(model), **options})
