from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from fixed_point_oracles import STRENGTHS, case_of, rival_case
from oracles import (
    as_counting,
    ising_grid,
    multi_start_minimum,
    random_counting_numbers,
    random_model,
    side_by_side,
)
from scipy.special import expit

from meshcut import Counting, Model, solve
from meshcut.energy.evaluate import energy
from meshcut.energy.problem import Problem
from meshcut.local.messages import Messages
from meshcut.mesh.points import Mesh
from meshcut.model.generators import random_ising
from meshcut.runtime.budget import Budget
from meshcut.runtime.workers import Workers
from meshcut.solver.context import Context
from meshcut.solver.decompose import Decomposer
from meshcut.solver.dual import weak_cells
from meshcut.solver.dual.dual import Dual
from meshcut.solver.narrow import path_search, squeeze
from meshcut.solver.narrow.candidate import first_candidate
from meshcut.solver.narrow.envelope import prove_envelope
from meshcut.solver.narrow.tiles import squeezable, tile_of
from meshcut.solver.pipeline import narrowing_boxes
from meshcut.solver.tuning import Tuning


def in_tiles(load, **fields):
    return Tuning(tile_load=load, batch_load=1, cut_share=10, **fields)


def boxes(problem, tuning=None):
    budget = Budget()
    with closing(Context(budget, Workers(None, budget), tuning or Tuning())) as context:
        return list(narrowing_boxes(problem, 1e-6, context))


def widths(box):
    return expit(box.hi) - expit(box.lo)


def assert_hold(found, q, slack):
    for box in found:
        assert (expit(box.lo) - slack <= q).all() and (q <= expit(box.hi) + slack).all()


@pytest.mark.parametrize("strength", STRENGTHS)
@pytest.mark.parametrize("seed", range(8))
def test_every_box_holds_the_minimiser(seed, strength):
    case = rival_case(seed, strength)
    hurried = Tuning(ceiling_rounds=0, pushes=(3.0, 1e-4))
    surveyed = Tuning(ceiling_rounds=1, least_for_walls=0, few_walls=-1.0, surveyed_strength=99.0)
    for tuning in Tuning(ceiling_rounds=8), in_tiles(10, ceiling_rounds=2), hurried, surveyed:
        for box in boxes(case.problem, tuning):
            case.assert_holds(box)


@pytest.mark.parametrize("seed", range(24))
def test_a_side_keeps_the_minimiser_if_its_candidate_is_the_lower_phase(seed, monkeypatch):
    """The phases are nearly tied, and some variables start at the top, so that they are a rim."""
    rng, edges = np.random.default_rng(seed), np.c_[np.triu_indices(6, 1)]
    couplings = [0.3, 0.5][seed // 2 % 2] * rng.uniform(0.6, 1.4, 15)
    case = case_of(Model.from_ising(np.full(6, 0.01 * (-1) ** seed), edges, couplings))
    tile = tile_of(Decomposer(case.problem), rng.permutation(6), prove_envelope(case.problem))
    _, logits, fields = case.points[0]

    def lower_phase(tile, push, tuning, budget):
        candidate, margin = first_candidate(tile, push, tuning, budget)
        lowest, highest, _ = forcing = candidate.forcing
        forcing = forcing._replace(lowest=np.where(np.arange(6) == seed // 2, highest, lowest))
        candidate = replace(candidate, messages=Messages(tile.problem, tile.box.lowest_fields))
        return candidate.under(forcing, np.ones(6, bool), budget), margin

    monkeypatch.setattr(squeeze, "first_candidate", lower_phase)
    monkeypatch.setattr(squeeze, "prove_wall", walls := Mock(wraps=squeeze.prove_wall))
    monkeypatch.setattr(path_search, "prove_rises", paths := Mock(wraps=path_search.prove_rises))
    for spring in (0.3, 1e-6):  # the weaker one lets the knots slide back to the bottom
        tuning = Tuning(path_points=0, path_spring=spring, path_sweeps=400, most_waste=0)
        side = squeeze.prove_side(tile, False, 0.005, 1e9, tuning, Budget())
        assert (fields.ravel()[tile.ends] <= side.highest + case.slack).all()
    assert all((logits[tile.variables] <= call.args[1]).all() for call in walls.call_args_list)
    for path in (call.args[1] for call in paths.call_args_list):
        assert (np.diff(path, axis=0) >= 0).all() and not (path % 2.0**-53).any()
        assert (path[-1] >= expit(tile.box.hi.min())).all()


@pytest.mark.parametrize("seed", range(21))
def test_a_tile_may_lie_beside_frustration_and_any_counting_numbers(seed):
    """A clique with two phases is joined to three variables of any kind."""
    rng, others = np.random.default_rng(seed), random_model(seed, 3, "mixed", 4, density=1)
    clique = Model.from_ising(rng.normal(0, 0.3, 5), np.c_[np.triu_indices(5, 1)], 0.8)
    both = side_by_side(others, clique)
    edges, weights = [*both.edges, (0, 3), (0, 4), (1, 5)], [*both.weights, *rng.normal(0, 0.3, 3)]
    model = Model(both.theta, edges, weights)
    c, rho = random_counting_numbers(seed, model)
    if np.isfinite(rho).all():
        c[3:], rho[3:] = 1.0, np.where(np.arange(13) < 10, 1.0, 2.0)
    problem = Problem.of(model, as_counting(c, rho))
    box, tile = prove_envelope(problem), np.arange(8) >= 3
    assert squeezable(problem, box, tile, Tuning())[tile].all()
    assert_hold(boxes(problem), multi_start_minimum(model, c, rho)[1], 1e-5)


@pytest.mark.parametrize("coupling", [0.5, 1, 2, 4])
@pytest.mark.parametrize("field", [0.2, -0.2, 0])
def test_the_worse_phase_is_cut_off_and_tied_phases_both_stay(field, coupling):
    case = case_of(Model.from_ising(np.full(5, field), np.c_[np.triu_indices(5, 1)], coupling))
    first, *_, last = boxes(case.problem) * 2
    case.assert_holds(last, case.points[: 1 if field else 2])
    if field and coupling > 0.5:
        assert widths(first).min() > 0.9 and widths(last).max() < 1e-4


@pytest.mark.parametrize("coupling", [0.6, 1.5])
@pytest.mark.parametrize("seed", range(2))
def test_tiles_of_any_size_narrow_a_grid_around_its_optimum(seed, coupling):
    model = ising_grid(10, coupling, coupling, seed)
    problem = Problem.of(model)
    best = solve(model, 1e-4, tuning=Tuning(pushes=())).marginals  # found with no squeeze
    for tuning in in_tiles(20), in_tiles(100, ceiling_rounds=1), Tuning():
        assert_hold(found := boxes(problem, tuning), best, 1e-6)
    assert widths(found[-1]).sum() <= 0.5 * widths(found[0]).sum() + 1e-3


@pytest.mark.parametrize("shape", [(32, 32), (16, 64)])
def test_a_lattice_is_halved_along_its_rows_and_columns(shape):
    model = Model.from_grid(np.zeros(shape), 1.0)
    decomposer = Decomposer(Problem.of(model))
    (whole,) = decomposer.components(np.ones(1024, dtype=bool), 1)
    groups = list(decomposer.halved(whole, 800, 1.0, np.inf))
    assert sorted(np.concatenate(groups)) == list(range(1024)) and len(groups) == 4
    rims = sum(decomposer.piece(group).problem.size - len(group) for group in groups)
    # Four squares of 16 × 16 would have 128 or 96. The two diagonals of a square have about 250.
    assert rims <= 160


def test_sweeps_place_soft_walls_better_than_a_cut_does():
    excess = np.zeros(2)
    for seed in range(6):
        model = ising_grid(30, 0.6, 0.6, seed)
        problem, best = Problem.of(model), solve(model, 1e-4).log_z
        tile = tile_of(Decomposer(problem), np.arange(900), prove_envelope(problem))
        for k, tuning in enumerate([Tuning(), Tuning(wall_saving=0.0, surveyed_strength=0.0)]):
            candidate, _ = first_candidate(tile, 1e-4, tuning, Budget())
            excess[k] += energy(tile.problem, candidate.logits) - problem.offset + best
    assert -1e-3 < excess[0] < excess[1] / 3


def test_a_rival_at_the_top_of_a_range_blames_no_cell_above_it():
    """Such a loss could never be mended, and would hide those that can."""
    q = np.array([0.1, 0.25, 0.5, 0.7, 0.9])
    losses = weak_cells.around(Mesh(np.array([0, 3, 5]), q, 1 - q), np.array([0.0, np.nan]))
    assert np.flatnonzero(losses).tolist() == [1]


def test_a_tied_component_does_not_hold_up_the_others_in_its_tile():
    edges = np.c_[np.triu_indices(5, 1)]
    cliques = [Model.from_ising(np.full(5, field), edges, 1.0) for field in (0.2, 0, -0.2, 0.3)]
    found = widths(boxes(Problem.of(side_by_side(*cliques)))[-1]).reshape(4, 5)
    assert found[1].min() > 0.9 and found[[0, 2, 3]].max() < 1e-4


@pytest.mark.parametrize(
    ("weight", "rho"),
    [(-2.4, 1), (300, 1), (1e6, 1), (1e12, 1), (2.4, 1e60), (2.4, 0.5)],
    ids=["frustrated", "stiff", "rigid", "huge", "huge rho", "small rho"],
)
def test_one_awkward_edge_does_not_stop_the_squeeze_elsewhere(weight, rho):
    grid = ising_grid(14, 0.6, 0.6, 1)
    theta, weights, rhos = grid.theta.copy(), grid.weights.copy(), np.ones(len(grid.edges))
    theta[grid.edges[-7]] -= (weight - weights[-7]) / 2
    weights[-7], rhos[-7] = weight, rho
    first, *_, last = boxes(Problem.of(Model(theta, grid.edges, weights), Counting(1, rhos)))
    assert widths(last).sum() < 0.8 * widths(first).sum()


@pytest.mark.parametrize("weight", [8, 60])
@pytest.mark.parametrize("seed", range(3))
def test_a_ceiling_with_a_few_stiff_edges_may_start_from_the_survey(seed, weight, monkeypatch):
    grid = ising_grid(12, 0.6, 0.2, seed)
    extra = (np.arange(len(grid.edges)) % 40 == 0) * (weight - grid.weights)
    theta = grid.theta - np.bincount(grid.edges.ravel(), extra.repeat(2) / 2)
    model = Model(theta, grid.edges, grid.weights + extra)
    best = solve(model, 1e-5, tuning=Tuning(pushes=())).marginals  # found with no squeeze
    start_from, had_stiff_edges = Dual.start_from, []

    def watched(dual, sketch, variables=None):
        had_stiff_edges.append(variables is None and dual.graph.is_stiff.any())
        start_from(dual, sketch, variables)

    monkeypatch.setattr(Dual, "start_from", watched)
    found = boxes(Problem.of(model), Tuning(least_for_walls=0, few_walls=-1.0))
    assert_hold(found, best, 1e-6)
    assert any(had_stiff_edges) and widths(found[-1]).sum() < 0.1 * widths(found[0]).sum()


def test_the_mesh_does_not_grow_as_epsilon_shrinks():
    model = ising_grid(10, 0.6, 0.5)
    loose, tight = solve(model, 1e-4), solve(model, 1e-9)
    assert tight.status == "certified"
    assert tight.stats.points < 1.1 * loose.stats.points


def test_a_hard_core_lattice_has_one_optimum_with_soft_tables_and_with_stiff_edges():
    edges = random_ising("torus", 12, coupling=1.0).edges.tolist()
    model = Model(np.random.default_rng(0).normal(1.5, 0.5, 144), [], []).forbid(edges, (1, 1))
    soft = solve(model, 1e-5, tuning=Tuning(least_for_walls=0))
    stiff = solve(model, 1e-5, tuning=Tuning(apart=np.inf))
    assert soft.status == stiff.status == "certified" and soft.stats.points != stiff.stats.points
    assert soft.log_z == pytest.approx(stiff.log_z, abs=1e-5)
