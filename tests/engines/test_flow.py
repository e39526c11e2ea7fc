from contextlib import closing

import numpy as np
import psutil
import pytest
from oracles import ising_grid

from meshcut import Model, Status, solve, solve_on_mesh
from meshcut.budget import Budget, Stopped
from meshcut.energy.problem import Problem
from meshcut.engines import flow, ishikawa
from meshcut.mesh.labels import label
from meshcut.mesh.points import Mesh
from meshcut.mesh.tables import tabulate

GRID, MESH = ising_grid(5, 0.6, 0.3), [np.linspace(0, 1, 12)] * 25


@pytest.fixture
def children(monkeypatch):
    """Sends every cut to a child process, and lists the children started."""
    started, start = [], flow._start_child
    monkeypatch.setattr(flow, "_MOST_ARCS_IN_PROCESS", 0)
    monkeypatch.setattr(flow, "_start_child", lambda: started.append(start()) or started[-1])
    yield started
    assert started and not any(psutil.pid_exists(child.pid) for child in started)


def test_a_child_process_and_small_batches_give_the_same_cut(children, monkeypatch):
    with monkeypatch.context() as here:
        here.setattr(flow, "_MOST_ARCS_IN_PROCESS", 10**9)
        expected = solve_on_mesh(GRID, MESH)
    monkeypatch.setattr(ishikawa, "_ARCS_PER_BATCH", 50)
    result = solve_on_mesh(GRID, MESH)
    np.testing.assert_array_equal(result.marginals, expected.marginals)
    assert result.log_z_upper == expected.log_z_upper


def test_a_cut_is_stopped_while_the_child_is_busy(children):
    budget = Budget()

    def messages():
        yield 2, 1
        psutil.Process(children[0].pid).suspend()  # stands for a flow that runs on and on
        yield None
        yield np.array([1.0, -1.0])
        budget.interrupted = True

    with closing(flow.Cutter()) as cutter, pytest.raises(Stopped) as stop:
        cutter.cut(3, messages(), budget)
    assert stop.value.status is Status.INTERRUPTED


def test_a_child_that_dies_ends_the_run_with_its_bracket(children, monkeypatch):
    exchange = flow._exchange
    monkeypatch.setattr(
        flow, "_exchange", lambda child, rest: child.kill() or exchange(child, rest)
    )
    result = solve(GRID, engine="maxflow")
    assert result.status == "memory_limit"
    assert result.log_z <= solve(GRID).log_z_upper <= result.log_z_upper


@pytest.mark.parametrize(("capacity", "cost"), [(np.nan, 1.0), (-1.0, 1.0), (1.0, np.nan)])
def test_capacities_that_pymaxflow_would_misread_never_reach_it(capacity, cost):
    arcs = np.array([0]), np.array([1]), np.array([capacity]), np.array([0.0])
    with pytest.raises(FloatingPointError):
        flow.Cutter().cut(3, [(2, 1), arcs, None, np.array([cost, -1.0])], Budget())


def two_point_energy(weight):
    problem, q = Problem.of(Model([0.5, 0.5], [[0, 1]], [weight])), np.array([0.0, 1.0] * 2)
    return tabulate(problem, label(Mesh(np.array([0, 2, 4]), q, 1 - q)), Budget())


def test_capacities_clipped_to_zero_are_taken_off_the_bound():
    unflipped = np.zeros(2, dtype=bool)
    minimum = ishikawa.minimise(two_point_energy(-0.8), unflipped, flow.Cutter(), Budget())
    assert minimum.bound <= -0.5


def test_a_flow_that_disagrees_with_its_labels_is_no_bound(monkeypatch):
    cut = flow.Cutter.cut
    monkeypatch.setattr(flow.Cutter, "cut", lambda *given: (1.0, cut(*given)[1]))
    with pytest.raises(FloatingPointError, match="its labels"):
        ishikawa.minimise(two_point_energy(1.0), np.zeros(2, dtype=bool), flow.Cutter(), Budget())


def test_the_predicted_size_counts_the_arcs_that_are_built(monkeypatch):
    built, validated = [], flow._validated

    def counted(messages, budget):
        for message in validated(messages, budget):
            if isinstance(message, tuple) and len(message) == 4:
                built[-1] += len(message[0])
            elif isinstance(message, tuple):
                built.append(0)
            yield message

    monkeypatch.setattr(flow, "_validated", counted)
    assert solve_on_mesh(GRID, MESH).stats.arcs == built[0] == 40 * 11**2 + 25 * 10
