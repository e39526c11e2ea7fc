import itertools
from contextlib import closing, suppress

import mpmath
import numpy as np
import pytest
from fixed_point_oracles import STRENGTHS, case_of, rival_case
from oracles import (
    as_counting,
    ising_grid,
    multi_start_minimum,
    random_counting_numbers,
    random_model,
    textbook_free_energy,
)
from scipy.special import expit, logit

from meshcut import Counting, Model, solve
from meshcut.energy.evaluate import edge_fields, energy, energy_gradient
from meshcut.energy.problem import Problem
from meshcut.runtime.budget import Budget, Stopped
from meshcut.runtime.workers import Workers
from meshcut.solver.bound.bounders import bound_parts
from meshcut.solver.context import Context
from meshcut.solver.narrow.envelope import prove_envelope
from meshcut.solver.reduce.detach import open_variables, prove_detachment, settling_costs
from meshcut.solver.types import Box, Point


def bound_at(detachment, logits):
    """What the detachment claims of F, where the open variables have these logits."""
    return detachment.prove_total([energy(detachment.rest, logits[detachment.variables])])


def box_around(point, reach):
    _, logits, fields = point
    return Box(logits - reach, logits + reach, fields - reach, fields + reach)


@pytest.mark.parametrize("seed", range(56))
def test_f_is_nowhere_in_the_box_under_what_is_left_whatever_the_guess(seed):
    model, rng = random_model(seed, 4, "mixed", 6, density=0.9), np.random.default_rng(seed)
    c, rho = random_counting_numbers(seed, model)
    if seed >= 49:
        rho = rho * rng.choice([1, 2e3], len(rho))  # so some edges go by their tangent planes
    problem = Problem.of(model, as_counting(c, rho))
    shares = np.r_[list(itertools.product([0, 1], repeat=4)), rng.random((10, 4))]
    for reach, noise in itertools.product([0.01, 0.5, 4], [0, 1]):
        centre, is_open = rng.normal(0, 1, 4), rng.random(4) < 0.4
        fields = edge_fields(problem, centre) + rng.normal(0, noise, model.edges.shape)
        box = box_around((0, centre, fields), reach)
        guess = Point(np.inf, centre + rng.normal(0, noise, 4), fields)
        detachment = prove_detachment(problem, box, guess, is_open)
        points = box.lo + shares * (box.hi - box.lo)
        values = textbook_free_energy(model, expit(points), c, rho)
        assert all(bound_at(detachment, x) <= f + 1e-9 for x, f in zip(points, values, strict=True))


@pytest.mark.parametrize("strength", STRENGTHS)
def test_the_loss_at_the_optimum_is_small_at_any_strength(strength):
    for seed, count in itertools.product(range(8), [0, 1, 3, 5]):
        problem, (best, *_), slack = rival_case(seed, strength)
        box, is_open = box_around(best, 1e-4), np.arange(6) < count
        detachment = prove_detachment(problem, box, Point(*best), is_open)
        loss = best.energy - bound_at(detachment, best.logits)
        assert -1e-14 * (1 + strength) <= loss <= 1e-6 + slack
        if np.isfinite(problem.rho).all():
            assert loss <= settling_costs(problem, box)[~is_open].sum() + slack


@pytest.mark.parametrize("scale", [1, 30, 1e4, 1e10])
def test_rounding_is_allowed_for_where_the_bound_is_exact(scale):
    """One edge under Bethe has −log Z for its least F, and so has what is left of it."""
    for a, b, weight, offset in np.random.default_rng(0).normal(0, scale, (40, 4)):
        problem = Problem.of(Model([a, b], [(0, 1)], weight, offset))
        box = prove_envelope(problem)
        guess = Point(np.inf, box.lo, box.middle_fields)
        with mpmath.workdps(60):
            scores = [0, a, b, mpmath.fsum([a, b, weight])]
            exact = -mpmath.log(mpmath.fsum(map(mpmath.exp, scores))) - offset
            for is_open in np.array([[False, False], [True, False]]):
                detachment = prove_detachment(problem, box, guess, is_open)
                rest = -sum(mpmath.log1p(mpmath.exp(theta)) for theta in detachment.rest.theta)
                bound = detachment.prove_total([]) + rest
                assert exact - 1e-12 * scale <= bound <= exact


def exact_constant(problem, cavities, logits):
    """The theorem's constant with every variable settled at one point, to 50 digits."""
    mpf, exp = mpmath.mpf, mpmath.exp
    fields, excesses, total = [*map(mpf, problem.theta)], [*map(mpf, -problem.c)], 0
    for (i, j), (u, v), weight, rho in zip(
        problem.edges, cavities, problem.weights, map(mpf, problem.rho), strict=True
    ):
        total -= rho * mpmath.log(1 + exp(u) + exp(v) + exp(mpf(u) + v + weight / rho))
        for end, cavity in (i, u), (j, v):
            fields[end] -= rho * cavity
            excesses[end] += rho
    for x, field, excess in zip(logits, fields, excesses, strict=True):
        q = 1 / (1 + exp(-x))
        total += excess * (mpmath.log1p(exp(x)) - x * q) - field * q
    return total


@pytest.mark.parametrize("large", ["theta", "c", "weights", "rho", "cavities"])
def test_each_kind_of_term_pays_for_its_own_rounding(large):
    """One kind dwarfs the others, so no other kind's allowance can cover for it."""
    rng, edges = np.random.default_rng(0), np.array([(0, 1)])
    scales = dict.fromkeys(["theta", "c", "weights", "rho", "cavities"], 1e-6) | {large: 30.0}
    if large == "cavities":
        scales["rho"] = 1e-2
    for _ in range(200):
        theta, c, weight, rho, cavities = (rng.normal(0, scale, 2) for scale in scales.values())
        problem = Problem.of(Model(theta, edges, weight[0]), Counting(c, abs(rho[0])))
        logits = rng.normal(0, 2, 2)
        guess = Point(np.inf, logits, (logits - cavities)[None] * problem.rho)
        box, limit = box_around(guess, 0.0), abs(weight[0] / rho[0]) + 40
        detachment = prove_detachment(problem, box, guess, np.zeros(2, dtype=bool))
        used = (logits - guess.fields / problem.rho).clip(-limit, limit)
        with mpmath.workdps(50):
            loss = exact_constant(problem, used, logits) - mpmath.fsum(detachment.constants)
        assert 0 < loss < 1e-11


@pytest.mark.parametrize("scale", [1e-6, 30, 1e4])
def test_an_open_variable_pays_for_the_rounding_of_its_new_field(scale):
    rng = np.random.default_rng(0)
    for weight, cavity in rng.normal(0, [scale, 3], (100, 2)):
        problem = Problem.of(Model([0, 0], [(0, 1)], weight), Counting(1e-9))
        guess = Point(np.inf, np.array([0, cavity]), np.zeros((1, 2)))
        found = prove_detachment(problem, box_around(guess, 0.0), guess, np.array([True, False]))
        with mpmath.workdps(50):
            odds = mpmath.exp(cavity)
            field = mpmath.log((1 + odds * mpmath.exp(weight)) / (1 + odds))
            assert abs(found.rest.theta[0] - field) <= -found.constants[0] < 1e-14 * (1 + 4 * scale)


def test_a_tangent_plane_pays_for_its_own_rounding():
    """Each θ cancels the plane's field, so the variables' own allowance is next to nothing."""
    for weight, *logits in np.random.default_rng(0).normal(0, [1e4, 2, 2], (100, 3)):
        theta = -weight * expit(logits[::-1])
        problem = Problem.of(Model(theta, [(0, 1)], weight), Counting.mean_field())
        guess = Point(np.inf, np.array(logits), np.zeros((1, 2)))
        found = prove_detachment(problem, box_around(guess, 0.0), guess, np.zeros(2, dtype=bool))
        with mpmath.workdps(50):
            q = [mpmath.sigmoid(x) for x in logits]
            entropy = -sum(x * mpmath.log(x) + (1 - x) * mpmath.log(1 - x) for x in q)
            exact = -mpmath.fdot(theta, q) - entropy - q[0] * q[1] * weight
            assert 0 < exact - mpmath.fsum(found.constants) < 1e-9


def test_underflow_is_allowed_for():
    problem = Problem.of(Model([2e-323], [], []), Counting(0.0))
    guess = Point(np.inf, np.array([0.3]), np.empty((0, 2)))
    detachment = prove_detachment(problem, box_around(guess, 0.0), guess, np.array([False]))
    assert -1e-200 < detachment.prove_total([]) <= -mpmath.mpf(2e-323) * expit(0.3)


@pytest.mark.parametrize(("c", "best"), [(2.0, 0.4), (0.1, 3.0), (-1.0, 3.0)])
def test_a_settled_term_is_least_inside_its_range_or_at_an_end(c, best):
    model, no_fields = Model([0.8], [], []), np.empty((0, 2))
    guess = Point(np.inf, np.zeros(1), no_fields)
    detachment = prove_detachment(
        Problem.of(model, Counting(c)), box_around(guess, 3.0), guess, np.array([False])
    )
    least = textbook_free_energy(model, expit([best]), c)
    assert least - 1e-12 < detachment.prove_total([]) <= least


def test_a_variable_that_need_not_be_stationary_is_never_settled():
    problem = Problem.of(Model([-2, -1.5], [[0, 1]], [4.0]), Counting([1, -1]))
    assert open_variables(problem, prove_envelope(problem), 1e9).tolist() == [False, True]


def test_the_settled_variables_cost_most_of_what_is_affordable_and_no_more():
    problem = Problem.of(ising_grid(20, 0.2, 1.0))
    reach = np.random.default_rng(0).lognormal(-6, 2, 400)
    box = prove_envelope(problem)._replace(lo=-reach, hi=reach)
    costs = settling_costs(problem, box)
    assert 0.5e-3 < costs[~open_variables(problem, box, 1e-3)].sum() <= 1e-3
    assert open_variables(problem, box, 0.0).all()


@pytest.mark.parametrize("seed", range(6))
def test_what_is_left_is_bounded_though_the_box_holds_none_of_its_fixed_points(seed):
    """A poor guess moves the fields, so narrowing the old box by stationarity would empty it."""
    model = random_model(seed, 5, ["mixed", "attractive"][seed % 2], 7, density=1)
    problem, (least, q) = Problem.of(model), multi_start_minimum(model)
    fields, is_open = edge_fields(problem, logit(q)), np.arange(5) < 4
    box = box_around((least, logit(q), fields), 1e-3)
    detachment = prove_detachment(problem, box, Point(np.inf, logit(q), fields + 0.3), is_open)
    assert np.abs(energy_gradient(detachment.rest, logit(q)[:4])).max() > 0.01
    lowers, budget = [], Budget()
    with closing(Context(budget, Workers(None, budget))) as context, suppress(Stopped):
        lowers.extend(bracket.lower for bracket in bound_parts(detachment, 1e-9, context))
    assert least - 0.2 < max(lowers) <= least


@pytest.mark.parametrize("weight", [30, 1e3, 1e6, 1e9])
def test_settled_variables_on_rigid_edges_close_with_no_mesh(weight):
    """An error in one marginal costs W times as much, so the point must follow the messages."""
    edges, fields = np.c_[np.triu_indices(6, 1)], np.random.default_rng(0).normal(0, 0.5, 6)
    is_rigid = (edges[:, 0] % 2 == 0) & (edges[:, 1] == edges[:, 0] + 1)
    model = Model.from_ising(fields, edges, np.where(is_rigid, weight / 4, 0.02))
    result, case = solve(model, 1e-3), case_of(model)
    assert result.status == "certified" and result.stats.points == 0
    assert result.log_z - case.slack <= -case.points[0].energy <= result.log_z_upper + case.slack
