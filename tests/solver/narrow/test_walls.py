from fractions import Fraction

import mpmath
import numpy as np
import pytest
from fixed_point_oracles import STRENGTHS, case_of, rival_case
from oracles import random_model

from meshcut import Counting, Model
from meshcut.energy.problem import Problem
from meshcut.runtime.budget import Budget
from meshcut.solver.decompose import Decomposer
from meshcut.solver.narrow.envelope import prove_box_of_fields, prove_envelope
from meshcut.solver.narrow.tiles import prove_flipped, prove_flipped_fields, tile_of
from meshcut.solver.narrow.walls import can_have_walls, prove_wall


def tile_around(problem, group, box=None):
    box = prove_envelope(problem) if box is None else box
    return tile_of(Decomposer(problem), np.array(group), box)


def walled_fields(tile, is_floor, logits, shares, step=1e-9, budget=None):
    """The ranges that a wall proves, from limits at these logits and guessed shares of each W."""
    flips = tile.flips != is_floor
    upright, limits = prove_flipped(tile, flips), np.where(flips, -1, 1) * logits[tile.variables]
    guess = shares * upright.problem.weights[:, None] * np.ones(2)
    wall = prove_wall(upright, limits + 1e-9, guess, step, budget or Budget())
    return prove_flipped_fields(upright.problem, flips, upright.box.lowest_fields, wall)


@pytest.mark.parametrize("strength", STRENGTHS[1:])
def test_no_fixed_point_under_the_limits_passes_a_wall_from_any_guess(strength):
    for seed in range(8):
        case, rng = rival_case(seed, strength), np.random.default_rng(seed)
        for size in (2, 4, 6):
            tile = tile_around(case.problem, rng.permutation(6)[:size])
            guesses = [-1.0, 0.0, np.nan, rng.random(tile.ends.shape)]
            for point in case.points:
                fields = point.fields.ravel()[tile.ends]
                for k, shares in enumerate(guesses * 2):
                    low, high = walled_fields(tile, k < 4, point.logits, shares)
                    assert (low - case.slack <= fields).all()
                    assert (fields <= high + case.slack).all()


@pytest.mark.parametrize("coupling", [0.8, 5, 1e4])
def test_a_wall_shuts_out_the_other_phase_unless_the_time_has_run_out(coupling):
    case = case_of(Model.from_ising(np.full(5, -0.01), np.c_[np.triu_indices(5, 1)], coupling))
    tile, (_, logits, fields) = tile_around(case.problem, range(5)), case.points[0]
    high = walled_fields(tile, False, logits, 0.0)[1]
    assert high == pytest.approx(fields.ravel()[tile.ends], abs=1e-2)
    high = walled_fields(tile, False, logits, 0.0, budget=Budget(1e-9))[1]
    assert (high == tile.box.highest_fields).all()


@pytest.mark.parametrize("scale", [3, 1e4, 1e9])
def test_a_wall_with_no_step_to_spare_is_rounded_outward(scale):
    """A huge W would pass any fixed margin. The pair's only fixed point has a closed form."""
    for a, b, weight in np.random.default_rng(0).normal(0, scale, (40, 3)):
        problem = Problem.of(Model([a, b], [(0, 1)], weight))
        box = prove_box_of_fields(problem, *np.sort([[[0, 0]], [[weight, weight]]], axis=0))
        tile = tile_around(problem, [0, 1], box)
        with mpmath.workdps(50):
            odds = [mpmath.exp(field) for field in (b, a)]
            exact = np.array([mpmath.log((1 + x * mpmath.exp(weight)) / (1 + x)) for x in odds])
        # The limits are the exact logits, moved one float outwards.
        for is_floor in (False, True):
            flips = tile.flips != is_floor
            upright = prove_flipped(tile, flips)
            limits = np.where(flips, -1, 1) * (exact + problem.theta).astype(float)[tile.variables]
            limits = np.nextafter(limits, np.inf)
            wall = prove_wall(upright, limits, np.zeros((1, 2)), 0.0, Budget())
            ranges = prove_flipped_fields(upright.problem, flips, upright.box.lowest_fields, wall)
            assert (ranges[0] <= exact[tile.ends]).all() and (exact[tile.ends] <= ranges[1]).all()


@pytest.mark.parametrize(
    ("c", "rho", "allowed"),
    [(1, 1, True), (0.5, 2, True), (1, 0.9, False), (1, -1, False), (0, 1, False), (-1, 1, False)],
)
def test_only_monotone_message_equations_have_walls(c, rho, allowed):
    problem = Problem.of(random_model(0, density=1.0), Counting(c, rho))
    assert (can_have_walls(problem) == allowed).all()


@pytest.mark.parametrize("flips", [[False, True], [True, False], [True, True]])
def test_flipped_fields_are_rounded_outward(flips):
    for weight, share in np.random.default_rng(0).uniform([-9, 0], [9, 0.4], (20, 2)):
        problem = Problem.of(Model([0, 0], [(0, 1)], weight))
        fields = np.full((1, 2), share * weight)
        low, high = prove_flipped_fields(problem, np.array(flips), fields, fields)
        exact = (Fraction(fields[0, 0]) - flips[1] * Fraction(weight)) * (-1 if flips[0] else 1)
        assert Fraction(low[0, 0]) <= exact <= Fraction(high[0, 0]) <= exact + 1e-13
