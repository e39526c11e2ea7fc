"""Tiles, starts and folding may change the time, and never what is proved."""

import itertools
import os
import tracemalloc
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
from click.testing import CliRunner
from oracles import (
    as_counting,
    enumerate_exactly,
    ising_grid,
    multi_start_minimum,
    random_counting_numbers,
    random_model,
    side_by_side,
)
from scipy.special import logsumexp

from meshcut import ArgumentError, Counting, Model, free_energy, solve, write
from meshcut.cli import main
from meshcut.runtime import workers
from meshcut.solver.tuning import Tuning

GRID, GRID_OPTIMUM = ising_grid(32, 0.6, 0.5), 1239.837138
K5 = np.column_stack(np.triu_indices(5, 1))


def tiles_of(load):
    return Tuning(tile_load=load, batch_load=load, part_load=load, cut_share=1.0)


class Listener(list):
    """Keeps what it hears of each tile, with the gap at that time."""

    def __call__(self, log_z, log_z_upper):
        self.gap = log_z_upper - log_z

    def tiles(self, done, total, seconds_left):
        self.append((done, total, seconds_left, self.gap))


def assert_every_bracket_holds(result, optimum, slack=1e-6):
    lows, highs = np.array(result.stats.history).T
    assert lows.max() - slack <= optimum <= highs.min() + slack


def assert_same(one, other):
    assert one.stats.history == other.stats.history
    np.testing.assert_array_equal(one.marginals, other.marginals)


@pytest.mark.parametrize("seed", [seed for seed in range(42) if seed % 7 < 3])
def test_tiles_of_two_variables_and_the_worst_starts_keep_every_bracket(seed):
    kind = ["attractive", "balanced"][seed % 2]
    model = random_model(seed, size=6, kind=kind, strength=7.0, density=1.0)
    c, rho = random_counting_numbers(seed, model)
    least, best = multi_start_minimum(model, c, rho)
    unlike = Model(-model.theta - 9, model.edges, np.abs(model.weights[::-1]))
    for start in (None, 1 - best, np.zeros(6), np.arange(6) % 2, solve(unlike, 0.1)):
        result = solve(model, 1e-5, counting=as_counting(c, rho), start=start, tuning=tiles_of(6))
        assert result.status == "certified"
        assert_every_bracket_holds(result, -least)


@pytest.mark.parametrize("seed", range(2, 16))
def test_any_model_keeps_every_bracket_in_tiles_from_a_wrong_start(seed):
    model = random_model(seed, size=6, kind="mixed", strength=5.0, density=0.6)
    c, rho = random_counting_numbers(seed, model)
    least, best = multi_start_minimum(model, c, rho)
    counting = as_counting(c, rho)
    result = solve(
        model, 1e-3, counting=counting, start=1 - best, branch_limit=0, tuning=tiles_of(6)
    )
    assert min(high for _, high in result.stats.history) >= -least - 1e-9
    assert result.log_z == pytest.approx(-free_energy(model, result.marginals, counting))


@pytest.mark.parametrize(("load", "start"), [(20, 0.0), (300, 1.0), (1000, 0.5)])
def test_a_grid_is_certified_in_tiles_of_any_size_from_any_start(load, start):
    heard = Listener()
    result = solve(GRID, 1e-3, start=np.full(1024, start), tuning=tiles_of(load), progress=heard)
    assert result.status == "certified" and heard[0][1] > 1500 / load
    assert_every_bracket_holds(result, GRID_OPTIMUM)


@pytest.mark.parametrize(
    ("start", "complaint"),
    [([0.5] * 4, "shape"), ([np.nan] * 5, "finite"), ([0, 0, 2, 0, 0], r"lie in \[0, 1\]")],
)
def test_a_bad_start_is_one_clear_error(start, complaint):
    with pytest.raises(ArgumentError, match=complaint):
        solve(random_model(0), start=start)


@pytest.mark.parametrize(
    "unlike",
    [
        lambda: solve(ising_grid(32, -0.7, 0.5, 1), 1e-3),
        lambda: solve(GRID, 1e-3, counting=Counting.mean_field()),
        lambda: solve(Model(GRID.theta, GRID.edges[1:], GRID.weights[1:]), 1e-3),
        lambda: solve(GRID.condition({5: 1}), 1e-3),
    ],
    ids=["repulsive", "mean field", "fewer edges", "evidence"],
)
def test_an_unlike_models_solution_is_a_harmless_start(unlike):
    result = solve(GRID, 1e-3, start=unlike())
    assert result.status == "certified"
    assert_every_bracket_holds(result, GRID_OPTIMUM)


def test_a_run_that_is_cut_short_is_no_worse_than_its_start():
    start = solve(GRID, 1e-3)
    assert solve(GRID, time_limit=1e-9, start=start).log_z == pytest.approx(start.log_z, abs=1e-8)


def test_a_listener_hears_of_each_tile():
    solve(GRID, 1e-3, progress=(heard := Listener()), tuning=tiles_of(500))
    count = heard[0][1]
    done, total, left, gaps = np.array(heard[:count]).T
    assert done.tolist() == list(range(1, count + 1)) and set(total) == {count} != {1}
    assert (left[:-1] > 0).all() and left[-1] == pytest.approx(0, abs=1e-9)
    assert (np.diff(gaps) <= 0).all()


def test_a_memory_limit_chooses_smaller_tiles():
    model, limit = ising_grid(60, 0.6, 0.7), 1.2e7
    solve(ising_grid(6, 0.6, 0.1), 0.1)  # loads the kernels

    def peak(**options):
        tracemalloc.start()
        try:
            assert solve(model, 1e-2, **options).status == "certified"
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # With more workers, the peak without a limit would depend on how the threads overlap.
    with ThreadPoolExecutor(1) as one:
        assert peak(memory_limit=limit) <= limit < peak(executor=one)


@pytest.mark.parametrize("load", [300, 1000])
def test_tiles_give_the_same_bits_on_any_number_of_workers(load, monkeypatch):
    with ThreadPoolExecutor(1) as one:
        expected = solve(GRID, 1e-3, executor=one, tuning=tiles_of(load))
    for cores in (1, 7):
        monkeypatch.setattr(workers, "usable_cores", lambda cores=cores: cores)
        assert_same(solve(GRID, 1e-3, tuning=tiles_of(load)), expected)


def test_the_bound_during_a_pass_counts_the_variables_that_no_tile_takes():
    heard, frustrated = Listener(), Model.from_ising(np.zeros(5), K5, -1.5)
    model = side_by_side(GRID, frustrated)
    result = solve(model, 1e-3, branch_limit=0, tuning=tiles_of(300), progress=heard)
    assert len(heard) > 2
    assert_every_bracket_holds(result, GRID_OPTIMUM - multi_start_minimum(frustrated)[0], 1e-5)


def fatal(marker):
    """A task that ends the first process to run it. It pickles by naming only the library."""
    return partial(exec, f"import os; os.mkdir({str(marker)!r}); os._exit(1)")


class Sabotaged(Executor):
    """Its third task kills the worker that gets it."""

    def __init__(self, executor, marker):
        self._executor, self._marker, self._count = executor, marker, itertools.count(1)

    def submit(self, task):
        return self._executor.submit(fatal(self._marker) if next(self._count) == 3 else task)


def test_a_process_that_dies_costs_only_time(tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result = solve(
            GRID, 1e-3, executor=Sabotaged(pool, tmp_path / "died"), tuning=tiles_of(500)
        )
    assert os.path.exists(tmp_path / "died")
    assert_same(result, solve(GRID, 1e-3, tuning=tiles_of(500)))


def test_tiles_run_on_a_cluster_and_outlive_a_worker(client, tmp_path):
    expected, before = solve(GRID, 1e-3), client.cluster.scheduler.n_tasks
    write(GRID, tmp_path / "grid.npz")
    command = ["solve", str(tmp_path / "grid.npz"), "--epsilon", "1e-3", "--json"]
    remote = CliRunner().invoke(main, [*command, "--scheduler", client.scheduler.address])
    assert remote.exit_code == 0 and repr(expected.log_z_upper) in remote.stdout
    assert client.cluster.scheduler.n_tasks - before >= 2
    executor = Sabotaged(client.get_executor(pure=False), tmp_path / "died")
    tiled = partial(solve, GRID, 1e-3, tuning=tiles_of(500))
    assert_same(tiled(executor=executor), tiled())
    assert os.path.exists(tmp_path / "died")


@pytest.mark.parametrize("seed", range(6))
def test_a_tree_is_folded_to_its_exact_answer(seed):
    rng = np.random.default_rng(seed)
    edges = [(i, rng.integers(i)) for i in range(1, 10)]
    model = Model.from_ising(rng.normal(0, 1, 10), edges, rng.normal(0, 3**seed, 9))
    result, (log_z, marginals) = solve(model), enumerate_exactly(model)
    assert result.status == "certified" and result.stats.points == 0
    assert_every_bracket_holds(result, log_z, 1e-9)
    assert result.marginals == pytest.approx(marginals, abs=1e-7)


def test_a_hub_of_many_leaves_is_certified():
    rng, leaves = np.random.default_rng(0), 300_000
    theta, weights = rng.normal(0, 1, (2, leaves))
    star = Model(np.append(0.0, theta), np.outer(np.arange(1, leaves + 1), [0, 1]), weights)
    log_z = logsumexp([np.logaddexp(0, theta + hub * weights).sum() for hub in (0, 1)])
    result = solve(star)
    assert result.status == "certified"
    assert_every_bracket_holds(result, log_z, 1e-8)


def test_small_components_share_their_searches():
    parts = [random_model(seed, size=4, strength=8.0, density=1.0) for seed in range(10)]
    result = solve(side_by_side(*parts * 100), 1e-4)
    assert result.status == "certified"
    assert_every_bracket_holds(result, -100 * sum(multi_start_minimum(p)[0] for p in parts), 1e-5)
