"""What a solution hands down may change the time, and never what is proved."""

import gc
import pickle
import weakref
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from oracles import ising_grid

from meshcut import Counting, Model, solve
from meshcut.solver import passes, trail
from meshcut.solver.search import Search
from meshcut.solver.trail import trail_of

GRID, GRID_OPTIMUM = ising_grid(32, 0.6, 0.5), 1239.837138


def nudged(model, size=0.01, seed=0):
    noise = np.random.default_rng(seed).normal(0, size, len(model.theta))
    return Model(model.theta + noise, model.edges, model.weights, model.offset)


def assert_certifies_the_grid(result):
    lows, highs = np.array(result.stats.history).T
    assert result.status == "certified" and lows.max() - 1e-6 <= GRID_OPTIMUM <= highs.min() + 1e-6


@pytest.fixture
def any_start_is_followed(monkeypatch):
    monkeypatch.setattr(passes, "_STEEPEST_START", np.inf)


def test_a_like_models_solution_saves_rounds(monkeypatch):
    start, rounds, one_round = solve(nudged(GRID), 1e-3), [], Search._round
    monkeypatch.setattr(Search, "_round", lambda *a: rounds.append(0) or one_round(*a))
    counts = []
    for given in (start, start.marginals, None):
        assert_certifies_the_grid(solve(GRID, 1e-3, start=given))
        counts.append(len(rounds) - sum(counts))
    assert counts[0] < min(counts[1:])


def test_a_far_start_is_not_followed():
    far = solve(GRID, 1e-3, start=solve(nudged(GRID, 0.3), 1e-3))
    assert far.stats.sweeps == solve(GRID, 1e-3).stats.sweeps
    assert trail_of(far).handovers == 0


@pytest.mark.parametrize(
    "unlike",
    [
        lambda: solve(nudged(GRID, 0.3), 1e-3),
        lambda: solve(ising_grid(32, -0.7, 0.5, 1), 1e-3),
        lambda: solve(GRID, 1e-3, counting=Counting.mean_field()),
        lambda: solve(GRID, 1e-3, counting=Counting(1, 0.8)),
        lambda: solve(Model(GRID.theta, GRID.edges[::-1], GRID.weights), 1e-3),
        lambda: solve(Model(GRID.theta, GRID.edges[1:], GRID.weights[1:]), 1e-3),
    ],
    ids=["fields", "repulsive", "mean field", "no squeeze", "edge order", "fewer edges"],
)
def test_an_unlike_models_solution_is_harmless(unlike, any_start_is_followed):
    start = unlike()
    assert trail_of(start)
    assert_certifies_the_grid(solve(GRID, 1e-3, start=start))


@pytest.mark.parametrize("spoilt", ["points", "fields"])
def test_a_trail_of_noise_is_harmless(spoilt):
    start, rng = solve(GRID, 1e-3), np.random.default_rng(0)
    pieces = [piece for sides in trail_of(start).passes for side in sides for piece in side]
    assert pieces
    for piece in pieces:
        rng.shuffle(getattr(piece.sketch, spoilt).values)
    assert_certifies_the_grid(solve(GRID, 1e-3, start=start))


def test_a_long_chain_of_starts_begins_afresh_now_and_then():
    model, result = ising_grid(16, 0.6, 0.5), None
    for step in range(12):
        like, start = nudged(model, 0.01, step), result
        result = solve(like, 1e-3, start=start)
        assert result.status == "certified" and trail_of(result).handovers == step % 11
    assert result.stats.history == solve(like, 1e-3, start=start.marginals).stats.history


def test_other_processes_follow_a_trail_to_the_same_bits():
    start = solve(nudged(GRID), 1e-3)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        away = solve(GRID, 1e-3, start=start, executor=pool)
    assert away.stats.history == solve(GRID, 1e-3, start=start).stats.history


def test_a_trail_is_not_saved_and_ends_with_its_solution():
    start = solve(GRID, 1e-3)
    reloaded = pickle.loads(pickle.dumps(start))
    assert trail_of(start) and not trail_of(reloaded)
    assert_certifies_the_grid(solve(GRID, 1e-3, start=reloaded))
    kept = weakref.ref(trail_of(start))
    del start
    gc.collect()
    assert kept() is None


def test_a_large_model_keeps_no_trail(monkeypatch):
    monkeypatch.setattr(trail, "MOST_LOAD", 1000)
    assert not trail_of(solve(GRID, 1e-3))


def test_many_solutions_keep_only_the_trails_that_were_used_last(monkeypatch):
    monkeypatch.setattr(trail, "MOST_LOAD_KEPT", 30_000)
    model = ising_grid(8, 0.6, 0.2)
    first = solve(model)
    later = [solve(model, start=first) for _ in range(4)]
    assert [bool(trail_of(kept)) for kept in (first, *later)] == [True, False, False, True, True]
