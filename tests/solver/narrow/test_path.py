"""Ceilings from one path: any path gives a true bound, and a good one is found where it exists."""

import networkx as nx
import numpy as np
import pytest
from fixed_point_oracles import case_of
from oracles import random_model
from scipy.special import expit
from strong_oracles import stiff_free_energy

import meshcut
from meshcut import Counting, Model
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import errors_of_sums
from meshcut.runtime.budget import Budget
from meshcut.solver.narrow.path import prove_path_limits, prove_rises
from meshcut.solver.tuning import Tuning


def on_grid(q):
    return np.round(q * 2.0**53) / 2.0**53


@pytest.mark.parametrize("strength", [0.1, 3, 12, 300])
@pytest.mark.parametrize("seed", range(8))
def test_f_is_nowhere_under_the_rises_of_any_path(seed, strength):
    rng, model = np.random.default_rng(seed), random_model(seed, 4, strength=strength)
    c, rho = (1.0, 1.0) if seed % 2 else (0.7, 1.6)
    path = on_grid(np.sort(rng.random((rng.choice([2, 5, 40]), 4)) ** (1 + seed % 3), axis=0))
    path[0, 0], path[-1, 1], path[:, 3] = 0.0, 1.0, path[:, 3] if seed < 4 else path[-1, 3]
    rises = prove_rises(Problem.of(model, Counting(c, rho)), path, Budget())
    assert rises[0].min() > -1e-90
    steps, level = np.arange(len(path)), stiff_free_energy(model, path[0], c, rho)
    # The bound is tightest beside the path, so half of the points lie there.
    along = rng.uniform(0, len(path) - 1, (200, 4))
    along[100:] = (along[100:, :1] + rng.normal(0, 0.2, (100, 4))).clip(0, len(path) - 1)
    for place in along:
        q, r = (
            [np.interp(place[i], steps, rows[:, i]) for i in range(4)] for rows in (path, rises)
        )
        assert stiff_free_energy(model, np.array(q), c, rho) >= level + sum(r) - 1e-9


def test_a_fine_path_collects_all_of_the_rise_but_its_rounding():
    model = random_model(1, 5)
    path = on_grid(np.linspace(np.full(5, 0.2), np.linspace(0.5, 0.9, 5), 400))
    rise = stiff_free_energy(model, path[-1]) - stiff_free_energy(model, path[0])
    assert 0 < rise - prove_rises(Problem.of(model), path, Budget())[-1].sum() < 1e-4


def test_steps_too_short_for_float64_prove_nothing():
    """F falls along this path, but by less than the error of its terms."""
    problem = Problem.of(Model([1e6, 1e6], [(0, 1)], [1.0]), Counting(1, 1e13))
    path = 0.5 + np.outer(np.arange(4), [2.0**-50, 2.0**-50])
    assert (prove_rises(problem, path, Budget())[1:] < -1e-3).all()


def test_a_step_at_a_hub_is_charged_for_the_sum_over_its_edges():
    problem = Problem.of(Model(np.zeros(2001), [(0, k + 1) for k in range(2000)], np.ones(2000)))
    rises = prove_rises(problem, np.full((2, 2001), 0.5), Budget())
    assert rises[1, 0] <= -3 * errors_of_sums(problem)[0]


@pytest.mark.parametrize(
    ("theta", "path"),
    [
        ([0, 0], [[0.49, 0.6], [0.5, 0.61], [0.55, 0.62], [0.6, 0.63]]),
        ([0, 0], [[0.499, 0.499], [0.51, 0.51], [0.52, 0.52], [0.53, 0.53]]),
        ([1, -5], [[0.5, 0.5], [0.51, 0.51], [0.52, 0.52], [0.53, 0.53]]),
        ([-1000, -1000], [[0, 0], [0.5, 0.5], [1, 1]]),
    ],
    ids=["one dips", "both dip in the first cell", "one falls as the sum rises", "a start at 0"],
)
def test_a_path_that_starts_under_the_minimiser_gives_no_limit_there(theta, path):
    problem, path = Problem.of(Model(theta, [(0, 1)], [0.0])), on_grid(np.array(path))
    assert (prove_path_limits(path, prove_rises(problem, path, Budget())) >= theta).all()


@pytest.mark.parametrize("field", [-0.01, -1e-4, 0, 1e-9, 1e-4])
def test_a_path_proves_the_lower_phase_only_if_it_is_better(field):
    model = Model.from_ising(np.full(5, field), np.c_[np.triu_indices(5, 1)], 0.4)
    phases = [expit(point.logits[0]) for point in case_of(model).points]
    steps = np.sin(np.linspace(0, np.pi / 2, 300)) ** 2
    path = on_grid(np.outer(np.interp(steps, [0, 1], [min(phases) + 1e-3, 0.99]), np.ones(5)))
    limits = prove_path_limits(path, prove_rises(Problem.of(model), path, Budget()))
    assert np.isfinite(limits).all() == (field < 0)
    assert (expit(limits) >= phases[0]).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_nearly_critical_random_graph_needs_no_tables(seed):
    edges, fields = list(nx.random_regular_graph(4, 600, seed).edges), np.zeros(600)
    fields[:300] = np.random.default_rng(seed).normal(0, 0.2, 300)
    model = Model.from_ising(fields - fields[::-1] + 2e-4 * (-1) ** seed, edges, 0.375)
    by_path = meshcut.solve(model, 1e-6, tuning=Tuning(path_points=0))
    by_tables = meshcut.solve(model, 1e-6, tuning=Tuning(path_push=0))
    assert by_path.status == by_tables.status == "certified"
    assert by_path.stats.points == 0 < by_tables.stats.points
    assert by_path.log_z == pytest.approx(by_tables.log_z, abs=1e-6)
