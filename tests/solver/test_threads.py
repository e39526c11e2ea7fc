"""Threads inside a step change its time, and no bit of its result. Here every step is "large"."""

import itertools
import subprocess
import sys
import threading
import time

import networkx as nx
import numpy as np
import pytest
from oracles import ising_grid, multi_start_minimum, random_model

from meshcut import Model, solve
from meshcut.energy import evaluate, schedule
from meshcut.energy.problem import Problem
from meshcut.mesh import tables
from meshcut.mesh.grading import even_mesh
from meshcut.runtime import threads, workers
from meshcut.runtime.budget import Budget, Stopped
from meshcut.solver.decompose import Decomposer
from meshcut.solver.dual import dual, passes
from meshcut.solver.dual.sweeps import Care
from meshcut.solver.narrow.envelope import prove_envelope
from meshcut.solver.reduce.detach import settling_costs
from meshcut.solver.tuning import Tuning

STAGED = Tuning(staged_load=10)


@pytest.fixture
def share_among(monkeypatch):
    def set_cores(cores):
        monkeypatch.setattr(threads, "usable_cores", lambda: cores)
        monkeypatch.setattr(workers, "usable_cores", lambda: cores)
        monkeypatch.setattr(threads, "_ROWS_PER_PIECE", 5)
        monkeypatch.setattr(schedule, "_LEAST_ENDS_FOR_A_THREAD", 1)
        monkeypatch.setattr(tables, "_ENTRIES_PER_PIECE", 500)
        monkeypatch.setattr(dual, "_LEAST_SHARED_WORK", 0)

    return set_cores


def scale_free(seed, size):
    edges, rng = (
        np.array(nx.barabasi_albert_graph(size, 3, seed).edges),
        np.random.default_rng(seed),
    )
    theta = rng.normal(0, 0.6, size) - 0.6 * np.bincount(edges.ravel())
    return Model(theta, edges, np.full(len(edges), 1.2))


def test_pieces_do_run_side_by_side_and_come_back_in_order(share_among):
    share_among(3)
    barrier = threading.Barrier(3, timeout=30)
    assert threads.mapped(lambda k: (barrier.wait(), k)[1], range(6), 100) == [*range(6)]


def test_running_tasks_divide_the_cores_and_give_them_back_after_an_error(share_among):
    share_among(2)

    def used():
        return threads.mapped(lambda _: threading.current_thread(), range(2), 100)

    barrier = threading.Barrier(2, timeout=30)

    def works_alone(_):
        barrier.wait()
        found = used()
        barrier.wait()
        return found == [threading.current_thread()] * 2

    with pytest.raises(Stopped), threads.team(2) as each:
        assert each(works_alone, range(2)) == [True, True]
        each(lambda _: Budget(1e-9).check(), range(2))
    assert threading.current_thread() not in used()


@pytest.mark.parametrize("fails_in_caller", [True, False])
def test_an_error_in_one_piece_drops_those_that_have_not_begun(fails_in_caller, share_among):
    share_among(2)
    caller, barrier, begun = threading.current_thread(), threading.Barrier(2, timeout=30), []

    def work(piece):
        begun.append(piece)
        if piece < 2:
            barrier.wait()
        if (threading.current_thread() is caller) == fails_in_caller:
            raise ZeroDivisionError
        time.sleep(0.01)

    with pytest.raises(ZeroDivisionError):
        threads.mapped(work, range(500), 100)
    assert len(begun) < 500


@pytest.mark.parametrize("allowed", [0, 1, 2])
def test_each_piece_runs_once_when_threads_cannot_start(allowed, share_among, monkeypatch):
    share_among(4)
    start, starts, done = threading.Thread.start, itertools.count(), []

    def limited(thread):
        if next(starts) >= allowed:
            raise RuntimeError("can't start new thread")
        start(thread)

    expected = solve(ising_grid(14, 0.6, 0.5), 1e-3)
    monkeypatch.setattr(threading.Thread, "start", limited)
    assert threads.mapped(lambda k: done.append(k) or -k, range(99), 99) == [*range(0, -99, -1)]
    assert sorted(done) == [*range(99)]
    assert (
        solve(ising_grid(14, 0.6, 0.5), 1e-3, time_limit=999).stats.history
        == expected.stats.history
    )


LATE_OR_CRAMPED = """
import resource, sys, threading, psutil
from meshcut.runtime import threads

def job():
    if sys.argv[1] == "late":
        threading.main_thread().join()
    else:
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**8, -1))
    with threads.Threads(2) as pool:
        print(pool.submit(threading.current_thread).result() is threading.current_thread())

threading.Thread(target=job).start() if sys.argv[1] == "late" else job()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize("case", ["late", "cramped"])
def test_the_caller_works_alone_after_the_main_thread_or_in_little_address_space(case):
    done = subprocess.run([sys.executable, "-c", LATE_OR_CRAMPED, case], capture_output=True)
    assert done.stdout.strip() == b"True", done.stderr


@pytest.mark.parametrize("size", [3, 4, 5, 6, 7, 11])
def test_row_by_row_steps_have_the_bits_of_whole_ones(size, share_among):
    problem = Problem.of(random_model(size, size, "mixed", density=0.9))
    box = prove_envelope(problem)
    steps = evaluate.energy_terms, evaluate.edge_fields, evaluate.pair_tables
    whole, shared = [], []
    for results in (whole, shared):
        results += [step(problem, box.lo) for step in steps] + [settling_costs(problem, box)]
        share_among(4)
    np.testing.assert_equal(shared, whole)


@pytest.mark.parametrize("sparsity", range(3))
@pytest.mark.parametrize("seed", range(10))
def test_runs_of_one_shift_have_no_neighbour_in_common(seed, sparsity, share_among):
    share_among(4)
    rng = np.random.default_rng(seed)
    # Dense stretches make some runs short.
    pairs = [(i, i + k) for i in range(150) for k in range(1, 7) if i + k < 150]
    chances = np.repeat(rng.random(5) ** sparsity, 30)
    graph = nx.Graph([pair for pair in pairs if rng.random() < chances[pair[0]]])
    graph.add_nodes_from(range(150))
    edges = np.sort(graph.edges)[:, :: (-1) ** seed]
    problem = Problem(*np.ones((2, 150)), edges, *np.ones((2, len(edges))))
    shifts = schedule._shifts(problem.adjacency.start, 10**6, problem.reach)
    assert sorted(i for shift in shifts for run in shift for i in range(*run)) == [*range(150)]
    if sparsity == 0:  # an even graph must be shared, or the test would check nothing
        assert len(shifts) == 2
    for shift in shifts:
        near = [{j for i in range(*run) for j in (i, *graph[i])} for run in shift]
        assert not any(one & other for one, other in itertools.combinations(near, 2))


@pytest.mark.parametrize("seed", range(6))
def test_no_edge_joins_two_runs_of_a_stage(seed):
    model = scale_free(seed, 200) if seed % 2 else ising_grid(12 + seed, 0.6, 0.5)
    group = np.random.default_rng(seed).permutation(len(model.theta))[: -1 - 10 * seed]
    piece = Decomposer(Problem.of(model)).piece(group, staged_load=10)
    runs = [range(*run) for stage in piece.stages for run in stage]
    assert [i for run in runs for i in run] == [*range(piece.problem.size)]
    assert len(piece.stages[0]) == 2
    for stage in piece.stages:
        for one, other in itertools.permutations([range(*run) for run in stage], 2):
            assert not any(i in one and j in other for i, j in piece.problem.edges.tolist())


@pytest.mark.parametrize("work_per_call", [1, 10**6, 10**12])
@pytest.mark.parametrize("model", [ising_grid(20, 0.6, 0.5), scale_free(0, 300)])
def test_shared_passes_have_the_bits_of_plain_ones(model, work_per_call, share_among, monkeypatch):
    piece = Decomposer(Problem.of(model)).piece(np.arange(len(model.theta)), staged_load=10)
    problem, care = piece.problem, Care(tolerance=1e-9, leeway=0.0, momentum=0.9)
    mesh = even_mesh(np.full(problem.size, 0.01), np.full(problem.size, 0.99), 0.1, 4)
    energy, is_stiff = tables.tabulate(problem, mesh, Budget()), problem.weights < 0
    plain, shared = (dual.Dual(problem, energy, is_stiff, stages) for stages in ((), piece.stages))
    plain.relax(101, care, Budget())
    share_among(2)
    monkeypatch.setattr(passes, "_WORK_PER_CALL", work_per_call)
    shared.relax(101, care, Budget())
    used = plain.messages.start[-1]
    np.testing.assert_array_equal(shared.messages.values[:used], plain.messages.values[:used])
    assert shared.passes == pytest.approx(plain.passes) and plain.passes > 10


@pytest.mark.parametrize(
    "model",
    [ising_grid(14, 0.6, 0.5), scale_free(0, 120), ising_grid(10, 5, 5), ising_grid(8, 50, 50)],
    ids=["grid", "hubs", "cold", "rigid"],
)
def test_a_solve_has_the_same_bits_on_any_number_of_cores(model, share_among):
    plain, results = solve(model, 1e-5), []
    for cores in (1, 5):
        share_among(cores)
        results.append(solve(model, 1e-5, tuning=STAGED))
    assert results[0].stats.history == results[1].stats.history and results[0].stats.sweeps
    np.testing.assert_array_equal(results[0].marginals, results[1].marginals)
    assert results[0].status == "certified"
    assert results[0].log_z == pytest.approx(plain.log_z, abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_shared_steps_keep_the_bracket(seed, share_among):
    share_among(3)
    model = random_model(seed, size=7, kind="attractive", strength=5.0, density=0.7)
    result, optimum = solve(model, 1e-6, tuning=STAGED), -multi_start_minimum(model)[0]
    assert result.log_z - 1e-5 <= optimum <= result.log_z_upper + 1e-9
