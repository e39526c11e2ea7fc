from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from oracles import (
    as_counting,
    multi_start_minimum,
    random_counting_numbers,
    random_model,
    side_by_side,
)
from strong_oracles import least_stiff_free_energy, stiff_free_energy

import meshcut
from meshcut import Model, baselines, solve
from meshcut.energy.problem import Problem
from meshcut.runtime.budget import Budget
from meshcut.solver.bound.branching import nodes
from meshcut.solver.bound.branching.search import BranchSearch
from meshcut.solver.polish import point_at
from meshcut.solver.tuning import Tuning
from meshcut.solver.types import Bracket, Part


def mixed(graph, most, seed, field=2.0):
    edges, rng = (
        np.array(nx.convert_node_labels_to_integers(graph).edges),
        np.random.default_rng(seed),
    )
    weights = rng.uniform(-most, most, len(edges))
    theta = (
        rng.uniform(-field, field, len(graph)) - np.bincount(edges.ravel(), weights.repeat(2)) / 2
    )
    return Model(theta, edges, weights)


def clique(size, most, seed):
    return mixed(nx.complete_graph(size), most, seed)


@pytest.fixture
def examined(monkeypatch):
    """The number of nodes in each step."""
    counts, examine = [], nodes.examine
    monkeypatch.setattr(nodes, "examine", lambda *a: counts.append(len(a[1])) or examine(*a))
    return counts


@pytest.mark.parametrize(("size", "most", "epsilon"), [(5, 8, 1e-6), (8, 4, 1e-3), (10, 2, 1e-3)])
def test_the_usual_cliques_are_certified(size, most, epsilon):
    for seed in range(1, 7):
        assert solve(clique(size, most, seed), epsilon).status == "certified"


@pytest.mark.parametrize("seed", range(21))
def test_every_limit_brackets_the_optimum_for_any_counting_numbers(seed):
    model = random_model(seed, 5, "mixed", strength=7, density=1)
    c, rho = random_counting_numbers(seed, model)
    least, _ = multi_start_minimum(model, c, rho)
    for limit in (0, 2, 20, 100, None):
        result = solve(model, 1e-5, counting=as_counting(c, rho), branch_limit=limit)
        assert result.log_z_upper >= -least - 1e-9
    assert result.status == "certified" and result.log_z >= -least - 1e-5


@pytest.mark.parametrize("seed", range(8))
def test_a_part_is_searched_on_its_whole_cube_and_from_any_point(seed):
    """A part's minimiser need not be stationary in its ranges, so they must not be narrowed.

    A bound that is too high shows only while the best point is not yet the optimum.
    """
    model = clique(5, 8, seed)
    least, problem = multi_start_minimum(model)[0], Problem.of(model)
    lo, ends = np.full(5, 8.0), np.arange(20).reshape(10, 2)
    part = Part(problem, np.arange(5), ends, None, (), lo, lo + 1)
    for limit in (2, 8, 16, 40, 10**5):
        first = Bracket(point_at(problem, lo))
        search = BranchSearch.begin(part, first, Tuning(restart_work=0), limit, 1.0)
        while search.ended is None and search.bracket.gap > 1e-4:
            search, _ = search.step(1e-4, Budget())
            assert search.bracket.lower <= least + 1e-9
    assert search.bracket.gap <= 1e-4


@pytest.mark.parametrize("strength", [20, 100, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_seven_variables_with_strong_edges_are_certified(seed, strength):
    model = random_model(seed, 7, "mixed", strength, density=0.75)
    result = solve(model, 1e-3)
    assert result.status == "certified"
    assert result.log_z == pytest.approx(-stiff_free_energy(model, result.marginals), abs=1e-6)


@pytest.mark.parametrize("seed", [9, 10, 11])
def test_seven_variables_tied_by_constraints_are_certified(seed):
    rng, edges = np.random.default_rng(seed), np.column_stack(np.triu_indices(7, 1))
    couplings = rng.uniform(-1.25, 1.25, len(edges))
    model, rng = (
        Model.from_ising(rng.uniform(-1, 1, 7), edges, couplings),
        np.random.default_rng(seed),
    )
    allowed = rng.integers(0, 2, 7)
    for i, j in edges.tolist():
        if i and rng.random() < 0.7:
            state = int(rng.integers(2))
            model = model.forbid([(i, j)], (state, state ^ 1 ^ int(allowed[i] ^ allowed[j])))
    result = solve(model)
    assert result.status == "certified"
    assert all(upper >= result.log_z for _, upper in result.stats.history)


@pytest.mark.parametrize("seed", range(8))
def test_no_round_on_strong_edges_passes_a_dense_search(seed):
    model = random_model(seed, 4, "mixed", [30, 300][seed % 2], density=1)
    least, result = least_stiff_free_energy(model), solve(model, 1e-6)
    assert result.status == "certified"
    assert all(upper >= -least for _, upper in result.stats.history)


@pytest.mark.parametrize("seed", range(4))
def test_detached_neighbours_and_evidence(seed):
    model = clique(7, 8, seed)
    theta = model.theta + np.r_[np.zeros(5), 45.0, 0]
    model = Model(theta, model.edges, model.weights)
    least, _ = multi_start_minimum(model, hi=np.r_[np.ones(6), 0])
    result = solve(model.condition({6: 0}))
    assert result.status == "certified"
    assert result.log_z - 1e-5 <= -least <= result.log_z_upper + 1e-9


def test_the_limit_counts_nodes_keeps_the_best_bracket_and_is_named(examined):
    gaps = []
    for limit in (0, 51, 1000):
        examined.clear()
        result = solve(clique(10, 8, 0), 1e-3, branch_limit=limit)
        assert result.status == "stalled" and "branch_limit" in result.message
        assert limit - 1 <= sum(examined) <= limit
        gaps.append(result.gap)
    assert gaps[0] > gaps[1] > gaps[2]


@pytest.mark.parametrize("limit", [-1, 2.5, "many", True])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(meshcut.ArgumentError, match="branch_limit"):
        solve(clique(3, 1, 0), branch_limit=limit)


def test_the_default_gives_up_early_on_a_hopeless_model(examined):
    result = solve(mixed(nx.grid_2d_graph(12, 12), 12, 0), 1e-3)
    assert result.status == "stalled" and 0 < sum(examined) < 5000


def test_the_default_gives_up_when_its_bound_stands_just_under_that_of_the_mesh(examined):
    result = solve(mixed(nx.grid_2d_graph(10, 10), 40, 0), 1e-3)
    assert result.status == "stalled" and 0 < sum(examined) < 1500


def test_components_branch_apart_and_repeat_on_any_executor():
    parts = [clique(5, 8, seed) for seed in range(12)]
    result = solve(side_by_side(*parts), 1e-3, branch_limit=20_000)
    assert result.status == "certified"
    assert result.log_z == pytest.approx(sum(solve(part).log_z for part in parts), abs=1e-3)
    with ThreadPoolExecutor(2) as pool:
        again = solve(side_by_side(*parts), 1e-3, branch_limit=20_000, executor=pool)
    assert (again.log_z, again.log_z_upper) == (result.log_z, result.log_z_upper)


@pytest.mark.parametrize(
    ("limit", "status"),
    [({"time_limit": 0.2}, "time_limit"), ({"memory_limit": 2e7}, "memory_limit")],
)
def test_other_limits_stop_it(limit, status):
    result = solve(clique(14, 8, 0), branch_limit=10**9, **limit)
    assert result.status == status and result.gap > 0


def test_an_epsilon_under_the_rounding_ends():
    result = solve(clique(5, 8, 1), 1e-15)
    assert result.status == "precision_limit" and result.gap < 1e-9


def test_softened_hard_constraints():
    model = Model(np.full(4, np.log(30)), list(nx.complete_graph(4).edges), -20.0)
    result = solve(model)
    assert result.status == "certified"
    assert result.log_z_upper >= -multi_start_minimum(model)[0] - 1e-7


@pytest.mark.parametrize("seed", range(6))
def test_an_open_run_is_not_beaten_by_random_starts_of_belief_propagation(seed):
    model = mixed(nx.grid_2d_graph(10, 10), 8, seed, field=0.5)
    runs = [baselines.loopy_bp(model, start="random", seed=k, max_iterations=200) for k in range(5)]
    assert solve(model, 1e-3, branch_limit=0).log_z >= max(run.log_z for run in runs) - 1e-6
