"""A first `meshcut solve` compiles on a second core."""

import subprocess
import sys

import numba
import psutil
import pytest

from meshcut.cli import head_start

# It runs in a new process, where no other test has called a kernel.
SIGNATURES = """
import meshcut
from meshcut.cli.head_start import compile_the_dual
from meshcut.model.generators import random_ising
from meshcut.solver.dual import dual, passes

kernels = passes._take_jobs, dual._interpolate, dual._add_sizes
compile_the_dual()
print([len(kernel.signatures) for kernel in kernels])
for coupling in (0.6, 4.0):
    meshcut.solve(random_ising("grid", 12, coupling=coupling, field_sd=coupling), 1e-3)
print([len(kernel.signatures) for kernel in kernels])
"""


def compile_something():
    return numba.njit(lambda: 7)()


@pytest.mark.timeout(600)
def test_the_child_compiles_for_the_types_that_a_solve_uses():
    lines = subprocess.check_output([sys.executable, "-c", SIGNATURES], text=True).splitlines()
    assert lines == ["[1, 1, 1]"] * 2


@pytest.mark.parametrize(
    ("cores", "is_writable", "count"), [(2, True, 1), (1, True, 0), (2, False, 0)]
)
def test_one_child_runs_from_the_first_compilation_to_the_end(
    cores, is_writable, count, monkeypatch
):
    monkeypatch.setattr(head_start, "usable_cores", lambda: cores)
    monkeypatch.setattr(head_start, "cache_is_writable", lambda: is_writable)
    children, before = psutil.Process().children, set(psutil.Process().children())
    with head_start.compiling_ahead():
        assert set(children()) <= before
        compile_something(), compile_something()
        assert len(set(children()) - before) == count
    assert set(children()) <= before


def test_a_child_that_cannot_start_costs_nothing(monkeypatch):
    monkeypatch.setattr(head_start, "usable_cores", lambda: 2)
    monkeypatch.setattr(sys, "executable", "no such program")
    with head_start.compiling_ahead():
        assert compile_something() == 7
