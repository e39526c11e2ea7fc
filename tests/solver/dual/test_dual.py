"""Whole passes, from any messages, against enumeration, dense search and 50-digit arithmetic."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from mesh_cases import (
    DISCOUNTINGS,
    awkward_rows,
    discounted,
    dual_on,
    mesh_of,
    message_to,
    on_grid,
    one_edge,
    row_of,
    table_of,
)
from strong_oracles import (
    exact_entropy,
    exact_least_of_edge,
    least_stiff_free_energy,
    stiff_free_energy,
    strong_model,
)

from meshcut import Model
from meshcut.arrays import runs
from meshcut.discrete.flow import Cutter
from meshcut.energy.evaluate import compensated_sum
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import term_allowance
from meshcut.mesh.labels import padded
from meshcut.mesh.tables import tabulate
from meshcut.model.graph import signed_forest
from meshcut.runtime.budget import Budget, Status, Stopped
from meshcut.solver.bound.mesh_search import prove_by_cut
from meshcut.solver.dual.discounts import prove_discounted
from meshcut.solver.dual.dual import Dual, prove_bound
from meshcut.solver.dual.sweeps import Care

EXACT, HASTY = Care(0.0, 0.0, 0.0, 0.0), Care(1e-3, 0.3, 0.9, 0.05)
STRENGTHS = [0.0, 3.0, 15.0, 100.0, 1e4, 1e9]


def clique(seed, size, kind, strength):
    """A model whose edges are in the order that a pass needs, and its problem for some c and ρ."""
    rng, model = np.random.default_rng(seed), strong_model(seed, size, kind, strength)
    model = Model(model.theta, np.sort(model.edges), model.weights, model.offset)
    c, rho = rng.uniform(-0.5, 2.5, size), rng.uniform(0.3, 2, len(model.edges))
    rho[rng.random(len(rho)) < 0.15] *= -1
    arrays = (array.copy() for array in (model.theta, c, model.edges, model.weights, rho))
    return model, Problem(*arrays, model.offset)


def scramble(dual, rng, scale):
    """Overwrite every message, the padding included."""
    dual.messages.values[:] = scale * rng.normal(size=len(dual.messages.values))


@pytest.mark.parametrize("discounting", DISCOUNTINGS)
@pytest.mark.parametrize("seed", range(24))
def test_a_whole_pass_is_under_f_on_its_box_whatever_came_before(seed, discounting):
    rng, size, strength = np.random.default_rng(seed), 3, STRENGTHS[seed % 6]
    model, problem = clique(seed, size, ["balanced", "mixed"][seed // 6 % 2], strength)
    ends = [(0.0, 1.0), (0.125, 0.75)][seed % 5 == 0]
    rows = [on_grid(np.r_[ends, rng.uniform(*ends, rng.choice([0, 3, 40]))]) for _ in range(size)]
    is_stiff = (rng.random(len(model.edges)) < [1.0, 0.6][seed // 12]) & (problem.rho > 0)
    least = least_stiff_free_energy(model, problem.c, problem.rho, *ends, starts=3)
    dual = dual_on(problem, rows, is_stiff, discounting)
    scramble(dual, rng, 1 + strength)
    for passes in (0, 0, 1, 2, 5, 100):
        dual.relax(passes, HASTY, Budget())
        dual.messages.stale[:] = rng.random(size) < 0.5
        assert -np.inf < prove_bound(dual, HASTY, Budget()) <= least + 1e-15 * (1 + strength)


@pytest.mark.parametrize("strength", STRENGTHS)
@pytest.mark.parametrize("sign", [1, -1])
def test_on_a_stiff_edge_the_bound_nears_the_optimum_whatever_the_weight(strength, sign):
    weight, q = sign * strength, on_grid(np.sin(np.linspace(0, np.pi / 2, 65)) ** 2)
    theta = np.array([0.3, -0.8]) - weight / 2
    dual = dual_on(one_edge(weight, 1.0, (1, 1), theta), [q, q], np.ones(1, bool))
    dual.relax(30, EXACT, Budget())
    least = -np.logaddexp.reduce([0, *theta, theta.sum() + weight])
    assert least - 2e-3 < prove_bound(dual, EXACT, Budget()) <= least


def exact_bound(dual):
    """What the last pass's messages and shares prove of the stored energy, with no rounding."""
    problem, energy = dual.problem, dual.energy

    def exact(values):
        return np.array([mp.mpf(x) for x in values.flat]).reshape(values.shape)

    def rows(values):
        return [exact(row_of(energy, values, i)) for i in range(problem.size)]

    points, nodes, beliefs = rows(energy.labels.q), rows(energy.unary), rows(dual.messages.beliefs)
    total = mp.mpf(-problem.offset)
    for e, (i, j) in enumerate(problem.edges):
        to_child = exact(message_to(dual, 2 * e)) - beliefs[i] * dual.shares[i]
        to_parent, rho = exact(message_to(dual, 2 * e + 1)), mp.mpf(problem.rho[e])
        nodes[i], nodes[j] = nodes[i] + to_child, nodes[j] + to_parent
        if dual.graph.is_stiff[e]:
            lines = zip(points[i], to_child, strict=True)
            child = [(q, value / rho - exact_entropy(q, 1 - q)) for q, value in lines]
            parent = list(zip(points[j], to_parent / rho, strict=True))
            total += rho * exact_least_of_edge(child, parent, problem.weights[e] / rho)
        else:
            table = exact(table_of(energy, e)) + mp.mpf(energy.shifts[e])
            total += (table - to_child[:, None] - to_parent).min()
    return total + sum(map(min, nodes))


@pytest.mark.parametrize("seed", range(140))
def test_a_pass_uses_a_fraction_of_its_allowance_for_rounding(seed):
    rng, size = np.random.default_rng(seed), 2 + seed % 2
    edges = np.column_stack(np.triu_indices(size, 1))
    scale = [1e-9, 1.0, 30.0, 700.0, 1e6, 1e12, 1e18][seed % 7]
    weights, rho = scale * rng.uniform(-1, 1, len(edges)), 10 ** rng.uniform(-2, 2, len(edges))
    theta = rng.normal(size=size) * rng.choice([1, scale, 1e7])
    problem = Problem(theta, rng.uniform(-1, 3, size), edges, weights, rho)
    is_stiff, discounting = rng.random(len(edges)) < 0.8, rng.choice(["rows", "anchored"])
    dual = dual_on(problem, awkward_rows(rng, size), is_stiff, discounting)
    if rng.random() < 0.4:
        dual.relax(6, HASTY, Budget())
    else:
        scramble(dual, rng, rng.choice([1, scale, 1e6 * scale]))
    bound = prove_bound(dual, HASTY, Budget())
    unrounded = compensated_sum(0.0, np.append(dual.messages.leasts, dual.energy.shifts))
    with mp.workdps(60):
        assert unrounded - exact_bound(dual) <= (unrounded - bound) / 4


@pytest.mark.parametrize("is_stiff", [False, True])
@pytest.mark.parametrize("spoilt", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("label", range(4))
def test_a_message_that_is_not_finite_proves_nothing(label, spoilt, is_stiff):
    rows = [on_grid([0, 0.5, 1])] * 2
    dual = dual_on(one_edge(2.0), rows, np.array([is_stiff]))
    dual.messages.values[label] = spoilt
    with np.errstate(invalid="ignore"):
        assert prove_bound(dual, EXACT, Budget()) == -np.inf


def enumerated(seed, kind):
    """A clique with an undiscounted mesh, and F at the best point of that."""
    rng, (model, problem) = np.random.default_rng(seed), clique(seed, 5, kind, 4.0)
    rows = [on_grid(rng.random(rng.integers(1, 7))) for _ in range(5)]
    points = np.array(list(itertools.product(*rows)))
    return problem, rows, stiff_free_energy(model, points, problem.c, problem.rho).min()


@pytest.mark.parametrize("seed", range(12))
def test_sweeps_reach_the_minimum_of_a_balanced_mesh_and_decode_it(seed):
    problem, rows, least = enumerated(seed, "balanced")
    dual = Dual(problem, tabulate(problem, mesh_of(rows), Budget()), np.zeros(10, bool))
    dual.relax(2000, EXACT, Budget())
    assert least - 1e-8 <= prove_bound(dual, EXACT, Budget()) <= least
    assert dual.energy.at(dual.decode()) - problem.offset == pytest.approx(least, abs=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_a_cut_of_a_discounted_mesh_is_under_f_and_no_lower_than_the_sweeps(seed):
    model, problem = clique(seed, 3, "balanced", STRENGTHS[seed % 6])
    rng, no_edges = np.random.default_rng(seed), np.zeros(3, bool)
    rows = [on_grid(np.r_[0, 1, rng.random(rng.choice([0, 3, 40]))]) for _ in range(3)]
    flips = signed_forest(3, problem.edges, problem.weights).flipped
    energy = discounted(problem, rows, no_edges, "rows")
    bound, _ = prove_by_cut(problem, flips, energy, Cutter(), Budget())
    assert bound <= least_stiff_free_energy(model, problem.c, problem.rho, starts=3)
    dual = Dual(problem, energy, no_edges)
    dual.relax(50, EXACT, Budget())
    assert prove_bound(dual, EXACT, Budget()) <= bound + 50 * term_allowance(problem)


@pytest.mark.parametrize("seed", range(12))
def test_new_rows_for_some_variables_give_the_energy_of_a_fresh_start(seed):
    rng, (_, problem) = np.random.default_rng(seed), clique(seed, 5, "mixed", 8.0)
    rows, is_stiff = awkward_rows(rng, 5, most=9), (rng.random(10) < 0.5) & (problem.rho > 0)
    dual = dual_on(problem, rows, is_stiff, "anchored")
    for _ in range(4):
        dual.relax(3, HASTY, Budget())
        moved = np.sort(rng.choice(5, 2, replace=False))
        for i, row in zip(moved, awkward_rows(rng, 2, most=12), strict=True):
            rows[i] = row
        mesh = mesh_of([rows[i] for i in moved])
        energy = prove_discounted(problem, dual.energy, moved, mesh, is_stiff, Budget(), True)
        dual.move_to(energy, moved, dual.sketch())
    fresh = discounted(problem, rows, is_stiff, "anchored")
    assert np.array_equal(energy.shifts, fresh.shifts)
    assert all(np.array_equal(table_of(energy, e), table_of(fresh, e)) for e in range(10))
    for i in range(5):
        assert np.array_equal(row_of(energy, energy.unary, i), row_of(fresh, fresh.unary, i))
    bound = prove_bound(dual, HASTY, Budget())
    with mp.workdps(60):
        assert -np.inf < bound <= exact_bound(dual)


def runs_of(dual):
    """The bytes of every row, table and message, with its padding, and each layout's waste."""
    energy, messages, labels = dual.energy, dual.messages, dual.energy.labels
    widths = padded(labels.counts)
    at_ends, tables = widths[energy.edges], energy.compact if len(energy.compact) else energy.tables
    layouts = [
        (labels.start, widths, [*labels[2:], energy.unary, messages.beliefs]),
        (energy.table_start, at_ends.prod(axis=1), [tables]),
        (messages.start, at_ends.ravel(), [messages.values, messages.unpushed]),
    ]
    contents = [
        array[runs(start[:-1], sizes)].tobytes()
        for start, sizes, arrays in layouts
        for array in arrays
    ]
    return contents, [start[-1] - sizes.sum() for start, sizes, _ in layouts]


@pytest.mark.parametrize("discounting", ["tables", "anchored"])
@pytest.mark.parametrize("seed", range(10))
def test_packing_keeps_every_row_table_and_message_and_changes_no_later_pass(seed, discounting):
    rng, size, anchored = np.random.default_rng(seed), 1 + seed % 5, DISCOUNTINGS[discounting][1]
    _, problem = clique(seed, size, "mixed", 8.0)
    is_stiff = (rng.random(len(problem.edges)) < 0.5) & (problem.rho > 0)
    rows = awkward_rows(rng, size, most=9)
    dual, unpacked = (dual_on(problem, rows, is_stiff, discounting) for _ in range(2))
    for _ in range(8):
        moved = np.sort(rng.choice(size, rng.integers(1, size + 1), replace=False))
        mesh = mesh_of(awkward_rows(rng, len(moved), most=14))
        for one in (dual, unpacked):
            new = prove_discounted(problem, one.energy, moved, mesh, is_stiff, Budget(), anchored)
            one.move_to(new, moved, one.sketch())
            one.relax(5, HASTY, Budget())
        for _ in range(rng.integers(3)):
            contents, _ = runs_of(dual)
            dual.pack()
            assert runs_of(dual) == (contents, [0, 0, 0])
        assert prove_bound(dual, HASTY, Budget()) == prove_bound(unpacked, HASTY, Budget())


def test_threads_that_share_a_pass_change_no_bit():
    # Two triangles, and a last variable that joins them.
    edges = np.array([(0, 1), (0, 2), (1, 2), (2, 6), (3, 4), (3, 5), (4, 5), (5, 6)])
    rng, bounds = np.random.default_rng(0), []
    problem = Problem(rng.normal(size=7), np.ones(7), edges, rng.normal(0, 5, 8), np.ones(8))
    rows, is_stiff = awkward_rows(rng, 7, most=9), np.arange(8) % 2 == 0
    for stages in ((), [[(0, 3), (3, 6)], [(6, 7)]]):
        dual = dual_on(problem, rows, is_stiff, stages=stages)
        dual.relax(4, HASTY, Budget())
        bounds.append(prove_bound(dual, HASTY, Budget()))
    assert bounds[0] == bounds[1]


def test_a_pass_that_is_stopped_gives_no_bound():
    class Spent(Budget):
        def check(self):
            raise Stopped(Status.TIME_LIMIT)

    dual = dual_on(one_edge(2.0), [on_grid([0, 0.5, 1])] * 2, np.zeros(1, bool))
    with pytest.raises(Stopped):
        prove_bound(dual, EXACT, Spent())
