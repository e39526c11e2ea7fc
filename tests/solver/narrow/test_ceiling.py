"""Ceilings from wrong candidates: with a right one, a false proof would go unseen."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from fixed_point_oracles import STRENGTHS, case_of, rival_case
from mesh_cases import dual_on, on_grid, one_edge
from scipy.special import expit
from strong_oracles import stiff_free_energy

from meshcut import Counting, Model
from meshcut.energy.evaluate import energy, logit
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import term_allowance, term_allowances
from meshcut.mesh.points import Mesh
from meshcut.mesh.tables import no_energy
from meshcut.runtime.budget import Budget
from meshcut.solver.decompose import Decomposer
from meshcut.solver.dual.discounts import prove_discounted
from meshcut.solver.dual.dual import Dual
from meshcut.solver.dual.sweeps import Care
from meshcut.solver.narrow import ceiling
from meshcut.solver.narrow.candidate import first_candidate
from meshcut.solver.narrow.ceiling import prove_limits
from meshcut.solver.narrow.ceiling_search import CeilingSearch
from meshcut.solver.narrow.envelope import prove_envelope
from meshcut.solver.narrow.tiles import prove_flipped, tile_of
from meshcut.solver.tuning import Tuning


def clearances(case, group, is_floor=False, spoil=None, rounds=8, point=0, ramp=0.0, **tuned):
    """How far each limit lies past the optimum, in q, if `spoil` turns that into the candidate."""
    tuning, budget, problem = Tuning(ceiling_rounds=rounds, **tuned), Budget(), case.problem
    tile = tile_of(Decomposer(problem), np.array(group), prove_envelope(problem))
    flips = tile.flips != is_floor
    upright = prove_flipped(tile, flips)
    best = np.where(flips, -1, 1) * case.points[point].logits[tile.variables]
    candidate, margin = first_candidate(upright, 0.05, tuning, budget)
    if spoil is not None:
        spoilt = np.minimum(spoil(best).clip(-30, 30), candidate.forcing.highest)
        logits = np.where(np.arange(len(best)) < tile.size, spoilt, candidate.logits)
        candidate = replace(candidate, logits=logits)
    if not candidate.is_free.any():
        return 1 - expit(best[: tile.size])
    search = CeilingSearch(candidate, margin, (), tuning, budget)
    counts = search.dual.energy.labels.counts
    search.dual.add_ramps(np.full(tile.ends.shape, ramp), 0 * counts, counts - 1)
    limits, labels = expit(search.limits(np.inf)[0]), search.dual.energy.labels
    # The proof takes it that the mesh reaches the top of the box, and that the rim stays there.
    assert (labels.q[labels.start[:-1] + labels.counts - 1] >= expit(upright.box.hi)).all()
    assert (labels.counts[tile.size :] == 1).all()
    return (limits - expit(best))[: tile.size]


@pytest.mark.parametrize("strength", STRENGTHS[2:])
@pytest.mark.parametrize("seed", range(8))
def test_no_candidate_leads_to_a_limit_under_the_minimiser(seed, strength):
    case, rng = rival_case(seed, strength), np.random.default_rng(seed)
    spoilers = [
        lambda best: -np.abs(best) + 0.1,  # in the lower phase
        lambda best: best - 0.02,  # so near that F falls only inside the first cell
        lambda best: best + rng.normal(0, 0.3, len(best)),
    ]
    for spoil in spoilers:
        for is_floor in (False, True):
            group, rounds = rng.permutation(6)[: rng.choice([2, 4, 6, 6])], rng.choice([0, 1, 3])
            assert clearances(case, group, is_floor, spoil, rounds).min() >= -1e-12


@pytest.mark.parametrize("strength", [5, 9, 100])
def test_messages_that_flatter_the_candidate_prove_nothing_false(strength):
    """Rising messages make each belief least at the first point, and hide the fall in the edges."""
    for seed in range(8):
        case, rng = rival_case(seed, strength), np.random.default_rng(seed)
        for size in (1, 2, 3):
            group, offsets = rng.permutation(6)[:size], np.r_[-1.0, np.full(40, 0.2)]
            found = clearances(
                case, group, False, lambda x, d=offsets: x + d[: len(x)], rounds=0, ramp=1e3
            )
            assert found.min() >= -1e-12


@pytest.mark.parametrize("scale", [1e12, 1e15, 1e17, 1e20])
def test_messages_so_large_that_they_round_f_away_prove_nothing_false(scale):
    case = case_of(clique(0.1, 0.8))
    for size in (1, 2):
        found = clearances(case, range(size), spoil=lambda x: x - 1, rounds=0, ramp=scale)
        assert found.min() >= 0


def test_the_rounding_at_a_rim_is_charged_to_the_variables_beside_it(monkeypatch):
    """A true allowance is too small to see, so the rim's alone is made a hundred nats."""
    case = case_of(clique(-2.0, 1.5))
    assert clearances(case, range(4), rounds=3).max() < 0.1

    def allowances(problem):
        return term_allowances(problem) + 100.0 * (np.arange(problem.size) >= 4)

    monkeypatch.setattr(ceiling, "term_allowances", allowances)
    assert clearances(case, range(4), rounds=3).min() > 0.9


def clique(field, coupling):
    return Model.from_ising(np.full(5, field), np.c_[np.triu_indices(5, 1)], coupling)


@pytest.mark.parametrize("coupling", [0.8, 1.5, 3])
def test_the_limits_are_close_where_the_lower_phase_is_better(coupling):
    found = clearances(case_of(clique(-0.3, coupling)), range(5), rounds=60)
    assert found.min() >= 0 and found.max() < 0.1


@pytest.mark.parametrize("coupling", [0.5, 1.5, 10, 1e4])
@pytest.mark.parametrize("field", [0, 1e-9, 1e-3])
def test_a_phase_that_is_tied_or_barely_worse_is_no_ceiling(field, coupling):
    case = case_of(clique(field, coupling))
    upper = int(np.argmax([point.logits[0] for point in case.points]))
    for rounds, above in (0, 1e-3), (2, 0.05), (20, 1e-3):
        found = clearances(case, range(5), False, lambda x, d=above: d - x, rounds, point=upper)
        assert found.min() >= 0


def test_a_rim_keeps_its_edges_and_is_not_replaced_by_fields():
    """Seen from the lower phase, the rim's fields would be weak enough to keep the tile there."""
    case = case_of(clique(0.02, 0.45))
    for size in (1, 2, 3, 4):
        assert clearances(case, range(size), spoil=lambda best: -best).min() >= 0


def test_a_true_ceiling_is_still_charged_for_evaluating_its_terms():
    """A large ρ swells the allowance, and no kept belief rises faster than F itself does."""
    problem, tuning, budget = Problem.of(clique(-0.3, 0.8), Counting(1, 1e6)), Tuning(), Budget()
    tile = tile_of(Decomposer(problem), np.arange(5), prove_envelope(problem))
    search = CeilingSearch(*first_candidate(tile, 0.05, tuning, budget), (), tuning, budget)
    reach = expit(search.limits(np.inf)[0]) - search.candidate.points
    assert (2 * term_allowance(problem) <= reach * 5 * search.candidate.slopes).all()
    assert reach.max() < 0.02


@pytest.mark.parametrize("kept", [0.002, 0.3, 1.0])
@pytest.mark.parametrize("seed", range(6))
def test_f_rises_by_the_kept_beliefs_less_the_cost(seed, kept):
    """So every point that is no worse than the candidate lies under the limits."""
    problem, rng = rival_case(seed, (3, 8)[seed % 2]).problem, np.random.default_rng(seed)
    tuning, budget = Tuning(ceiling_rounds=seed % 3, kept_share=kept), Budget()
    tile = tile_of(Decomposer(problem), np.arange(6), prove_envelope(problem))
    tile = prove_flipped(tile, tile.flips)
    optimum, margin = first_candidate(tile, 0.05, tuning, budget)
    logits = np.minimum(tile.box.lo - rng.uniform(0.2, 1, 6), optimum.forcing.highest)
    search = CeilingSearch(replace(optimum, logits=logits), margin, (), tuning, budget)
    limits = expit(search.limits(np.inf)[0])
    bottom, top = search.candidate.points, search.candidate.top
    level = energy(tile.problem, logit(bottom))
    points = bottom + (top - bottom) * rng.random((400, 1)) ** 4 * rng.uniform(0.8, 1, (400, 6))
    as_good = [q for q in points if energy(tile.problem, logit(q)) <= level]
    assert len(as_good) > 10 or search.candidate.logits is not logits
    assert all((q <= limits).all() for q in as_good)


@pytest.mark.parametrize("seed", range(40))
def test_a_point_as_good_as_the_first_is_under_the_limits_whatever_came_before(seed):
    """A variable with one point may come anywhere in the order, and no message need look stale."""
    rng, edges = np.random.default_rng(seed), np.array([(0, 1), (0, 2), (1, 2)])
    model = Model(rng.normal(-3, 1, 3), edges, rng.uniform(1, 6, 3))
    rows = [on_grid(np.linspace(rng.uniform(0.01, 0.3), 0.95, 12)) for _ in range(3)]
    rows[seed % 3] = rows[seed % 3][-1:]
    dual = dual_on(Problem.of(model), rows, rng.random(3) < 0.3, "anchored")
    counts, care = dual.energy.labels.counts, Care(0, 0, 0.9, kept=rng.choice([0.002, 0.3, 1]))
    dual.relax(seed % 4, care, Budget())
    dual.add_ramps(rng.choice([0.0, 30.0], (3, 2)), 0 * counts, counts - 1)
    twin, dual.messages.stale[:] = deepcopy(dual), False
    limits = expit(prove_limits(dual, care, Budget()))
    assert np.array_equal(limits, expit(prove_limits(twin, care, Budget())))
    bottom, top = np.array([row[[0, -1]] for row in rows]).T
    points = bottom + (top - bottom) * rng.random((2000, 3)) ** 2
    is_as_good = stiff_free_energy(model, points) <= stiff_free_energy(model, bottom)
    assert (points[is_as_good] <= limits).all()


@pytest.mark.parametrize("free", [0, 1])
def test_a_stiff_edge_that_dips_inside_the_first_cell_is_charged_to_its_free_end(free):
    """F is least where the free end meets the other, at 0.3, and higher at 0.6 than at 0.2."""
    rows, theta = [on_grid([0.3])] * 2, np.full(2, -50.0)
    rows[free] = on_grid([0.2, 0.6, 0.9])
    dual = dual_on(one_edge(100.0, c=(1, 1), theta=theta), rows, np.ones(1, bool), "anchored")
    assert expit(prove_limits(dual, Care(0, 0, 0, kept=1.0), Budget())[free]) >= 0.3


def test_a_message_that_rises_only_in_its_last_digits_proves_nothing():
    """F falls all the way up, but both the row and the table vanish beside the message."""
    rows = [on_grid([0.1, 0.2, 0.3, 0.4]), on_grid([0.9])]
    dual = dual_on(one_edge(2.0, c=(1, 1), theta=(3, 0)), rows, np.zeros(1, bool), "anchored")
    dual.messages.values[:4] = 2.0**60 + 256 * np.arange(4)
    assert expit(prove_limits(dual, Care(0, 0, 0, kept=0.002), Budget())[0]) >= 0.4


def test_tables_that_are_made_anew_have_the_same_mesh_as_those_that_are_patched():
    problem, budget, meshes = Problem.of(clique(0.05, 0.8)), Budget(), []
    tile = tile_of(Decomposer(problem), np.arange(5), prove_envelope(problem))
    for rounds, waste in (0, 0), (1, 0), (1, np.inf):
        tuning = Tuning(ceiling_rounds=rounds, most_waste=waste, few_failing=2)
        candidate, margin = first_candidate(tile, 0.05, tuning, budget)
        search = CeilingSearch(replace(candidate, logits=tile.box.lo), margin, (), tuning, budget)
        search.limits(np.inf)
        meshes.append(search.dual.energy.labels.mesh_of(np.arange(5)).q.tolist())
    assert meshes[0] != meshes[1] == meshes[2]


@pytest.mark.parametrize("seed", range(6))
def test_strong_edges_that_are_taken_for_soft_prove_nothing_false(seed):
    """Even the optimum may then lie on an edge's ridge, where its table is lowered most."""
    case, rng = rival_case(seed, (9, 20, 100)[seed % 3]), np.random.default_rng(seed)
    for spoil in (
        None,
        lambda best: best - 0.02,
        lambda best: best + rng.normal(0, 0.3, len(best)),
    ):
        for is_floor in (False, True):
            assert (
                clearances(case, range(6), is_floor, spoil, 2, ceiling_curvature=1e100).min()
                >= -1e-12
            )


def test_a_first_entry_that_is_lowered_beside_a_ridge_counts_in_the_cost():
    """The plane hides that F falls as the second variable leaves the ridge."""
    problem = Problem.of(Model([0.0, -2.0], [(0, 1)], [100.0]))
    q, soft = np.round(np.array([0.4, 0.4, 0.6]) * 2.0**53) / 2.0**53, np.zeros(1, bool)
    mesh, empty = Mesh(np.array([0, 1, 3]), q, 1 - q), no_energy(problem, compact=True)
    tables = prove_discounted(problem, empty, np.arange(2), mesh, soft, Budget(), anchored=True)
    assert energy(problem, logit(np.array([0.4, 0.45]))) < energy(problem, logit(q[:2]))
    assert expit(prove_limits(Dual(problem, tables, soft), Care(0.0, 0.0, 0.0), Budget())[1]) > 0.45
