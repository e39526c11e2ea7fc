from itertools import islice

import numpy as np
import pytest
from oracles import enumerate_exactly, random_model
from scipy.special import expit

from meshcut import Counting, Model, gradient
from meshcut.baselines import loopy_bp
from meshcut.energy.evaluate import edge_fields, logit
from meshcut.energy.problem import Problem
from meshcut.local.messages import Forcing, Messages, logits_of
from meshcut.local.newton import POLISHING_DAMPING, newton_iterates
from meshcut.runtime.budget import Budget


@pytest.mark.parametrize("strength", [1, 30, 100, 1e3, 1e6])
def test_fields_settle_on_the_truth_of_a_tree_at_any_strength(strength):
    rng = np.random.default_rng(0)
    edges = [(i, rng.integers(i)) for i in range(1, 9)]
    model = Model.from_ising(rng.normal(0, 0.5, 9), edges, rng.normal(0, strength, 8))
    problem = Problem.of(model)
    messages = Messages(problem, problem.weights[:, None] * (rng.random((8, 2)) < 0.5))
    assert messages.settle(1e-12, 50, Budget())
    fields = messages.fields
    assert expit(logits_of(problem, fields)) == pytest.approx(enumerate_exactly(model)[1], abs=1e-7)


@pytest.mark.parametrize("counting", [Counting(), Counting(0.4, 2), Counting(3, 0.3)])
def test_newton_polishes_fields_to_a_stationary_point(counting):
    model = random_model(2, 6, "mixed")
    problem = Problem.of(model, counting)
    near = loopy_bp(model, counting=counting, damping=0.8, tolerance=1e-2).marginals
    messages = edge_fields(problem, logit(near)) / problem.rho[:, None]
    *_, beliefs = islice(newton_iterates(problem, messages, Budget(), POLISHING_DAMPING), 7)
    assert np.abs(gradient(model, expit(beliefs.logits), counting)).max() < 1e-8


@pytest.mark.parametrize("counting", [Counting(), Counting(0.5, 2)])
@pytest.mark.parametrize("seed", range(4))
def test_above_a_floor_the_energy_slopes_down_nowhere(seed, counting):
    model, floor = random_model(seed, 6), np.array([2.0, 0.0, -1.0, -9.0, -9.0, -9.0])
    problem, forcing = Problem.of(model, counting), Forcing(floor, np.full(6, 99.0), np.zeros(6))
    messages = Messages(problem, edge_fields(problem, floor))
    settled, logits = messages.settle(1e-11, 500, Budget(), forcing), messages.logits(forcing)
    slopes = gradient(model, expit(logits), counting)
    assert settled and (logits >= floor).all() and slopes.min() > -1e-8
    assert np.abs(slopes[logits > floor + 1e-9]).max() < 1e-8
