from itertools import islice

import mpmath
import numba
import numpy as np
import pytest
from oracles import ising_grid, random_model
from state_oracles import allowed_states, any_model, true_log_z

from meshcut import Model
from meshcut.bounds.layers import lower_bounds
from meshcut.elimination import elementary, passes, weighted
from meshcut.elimination.buckets import plan_buckets
from meshcut.local.annealing import annealed
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget


def planned(potential, widest, adaptive=True):
    return plan_buckets(np.arange(potential.size), potential.edges, widest, adaptive)


def test_exp_and_log_are_within_four_roundings():
    both = numba.njit(lambda x: (elementary.exp(-x), elementary.log(x)))
    for x in np.append(np.geomspace(1e-250, 700, 500), np.linspace(0.5, 3, 500)):
        with mpmath.workdps(40):
            for found, true in zip(both(x), (mpmath.exp(-x), mpmath.log(x)), strict=True):
                assert abs(found - true) <= 4 * 2.0**-53 * abs(true)
    assert both(1e200)[0] == 0


@pytest.mark.parametrize("seed", range(60))
def test_every_pass_of_mini_buckets_is_an_upper_bound(seed):
    model = any_model(seed)
    potential, (_, scores) = Potential.of(model), allowed_states(model)
    buckets = planned(potential, 1 + seed // 3 % 4, adaptive=seed % 7 < 4)
    assert buckets.widths.max() <= 1 + seed // 3 % 4
    assert min(weighted.upper_bounds(potential, buckets, [1] * 30, Budget())) >= true_log_z(model)
    cooling = np.geomspace(1, 1e-4, 30)
    assert min(weighted.upper_bounds(potential, buckets, cooling, Budget())) >= scores.max()


@pytest.mark.parametrize("seed", range(12))
def test_mini_buckets_that_are_wide_enough_are_exact(seed):
    model = any_model(seed)
    potential = Potential.of(model)
    bound = next(weighted.upper_bounds(potential, planned(potential, 8), [1], Budget()))
    assert bound == pytest.approx(true_log_z(model), abs=1e-8)


@pytest.mark.parametrize("widest", [1, 2])
def test_splitting_loses_nothing_and_gains_nothing_where_the_variables_are_independent(widest):
    """Hölder's inequality is then an equality, so any weight or shift that goes missing shows."""
    model = random_model(0, 6, "mixed", 1e-9, density=1)
    potential = Potential.of(model)
    bounds = list(weighted.upper_bounds(potential, planned(potential, widest), [1] * 30, Budget()))
    assert true_log_z(model) <= min(bounds) < true_log_z(model) + 1e-7


def test_shifts_and_weights_each_tighten_the_bound(monkeypatch):
    potential = Potential.of(ising_grid(12, 0.6, 0.5))

    def bound():
        return min(weighted.upper_bounds(potential, planned(potential, 3), [1] * 20, Budget()))

    optimised = bound()
    monkeypatch.setattr(weighted, "_WEIGHT_STEP", 0.0)
    shifted = bound()
    first = next(weighted.upper_bounds(potential, planned(potential, 3), [1], Budget()))
    assert optimised + 0.1 < shifted < first - 1


@pytest.mark.parametrize("seed", range(60))
def test_layers_give_lower_bounds(seed):
    model = any_model(seed)
    potential, rng = Potential.of(model), np.random.default_rng(seed)
    q = rng.random(potential.size)
    allowed = annealed(potential, q > 0.5, 0, Budget())
    bounds = list(islice(lower_bounds(potential, q, allowed, 10 + seed, Budget()), 6))
    assert potential.score(allowed) > -np.inf
    assert max(bounds) <= true_log_z(model)
    one_layer = next(lower_bounds(potential, q, allowed, 1e4, Budget()))
    assert one_layer == pytest.approx(true_log_z(model), abs=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_the_rounding_of_a_sum_is_allowed_for(seed):
    """The offset cancels log Z, so that the result's own rounding hides nothing."""
    model = random_model(seed, 6, "mixed", 10.0 ** (seed % 6), 0.8)
    model = Model(model.theta, model.edges, model.weights, model.offset - true_log_z(model))
    with mpmath.workdps(60):
        scores = [
            mpmath.fsum([model.offset, *model.theta[x], *model.weights[x[model.edges].all(axis=1)]])
            for x in allowed_states(model)[0] == 1
        ]
        log_z = mpmath.log(mpmath.fsum(map(mpmath.exp, scores)))
    potential = Potential.of(model)
    found = passes.collect(potential, planned(potential, 8), passes.NOTHING, Budget())[0]
    assert 0 < abs(found.value - log_z) <= found.error < 1e-12 * 10.0 ** (seed % 6)
    assert next(weighted.upper_bounds(potential, planned(potential, 8), [1], Budget())) >= log_z
    half, zeros = np.full(6, 0.5), np.zeros(6, dtype=bool)
    assert next(lower_bounds(potential, half, zeros, 1e4, Budget())) <= log_z


def test_a_hub_is_split_in_linear_time_and_stays_a_bound():
    spokes = np.column_stack([np.zeros(5000, dtype=int), np.arange(1, 5001)])
    potential = Potential.of(Model.from_ising(np.zeros(5001), spokes, 0.01))
    buckets = planned(potential, 3, adaptive=False)
    log_z = np.log(2) + 5000 * np.log(2 * np.cosh(0.01))
    assert np.diff(buckets.step_start).max() == 1667
    assert log_z < min(weighted.upper_bounds(potential, buckets, [1] * 3, Budget())) < log_z + 50
