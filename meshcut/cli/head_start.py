"""Shortens a first `meshcut solve`, by compiling its largest kernels on a second core.

Numba compiles one kernel at a time in a process, and a solve comes to these last. A child process
leaves them in the cache meanwhile. If it is late or fails, the solve compiles them itself.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np

from meshcut.energy.problem import Problem
from meshcut.mesh.tables import no_energy
from meshcut.model.core import Model
from meshcut.runtime.child import Child
from meshcut.runtime.jit import at_first_compilation, cache_is_writable
from meshcut.runtime.machine import usable_cores
from meshcut.solver.dual.dual import Dual, rounding_of_a_pass
from meshcut.solver.dual.passes import jobs_of, run_passes
from meshcut.solver.dual.sweeps import Care


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Start the child if some kernel proves to be missing from the cache, and end it afterwards."""

    def start_child(_: object) -> None:
        if usable_cores() > 1 and cache_is_writable():
            with suppress(OSError):
                children.enter_context(closing(Child())).submit(compile_the_dual, [])

    with ExitStack() as children, at_first_compilation(start_child):
        yield


def compile_the_dual(_: object = None) -> None:
    """Call the dual's kernels on an empty model, which needs no others first.

    A `Child` passes its stream of messages, which is empty here.
    """
    problem, nothing = Problem.of(Model([], [], [])), np.empty(0, dtype=np.int64)
    dual = Dual(problem, no_energy(problem, compact=True), nothing > 0)
    state = dual.graph, dual.energy, dual.messages
    run_passes(state, Care(0.0, 0.0, 0.0), jobs_of([[(0, 0)]]), range(1), threads=1)
    dual.start_from(dual.sketch())
    rounding_of_a_pass(dual)
