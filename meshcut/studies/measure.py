"""The work of a study, as functions that any executor can run."""

from dataclasses import replace
from functools import cache

import numpy as np

from meshcut import meshes
from meshcut.errors import ArgumentError, LimitError
from meshcut.model.core import Model
from meshcut.model.counting import Counting
from meshcut.solution import Solution, Status
from meshcut.solver.api import solve
from meshcut.solver.fixed_mesh import solve_on_mesh
from meshcut.studies.design import plan_of
from meshcut.studies.limits import Limits
from meshcut.studies.rows import SIZED, TOO_LARGE, UNSUPPORTED, Row


def find_reference(model: Model, counting: Counting, epsilon: float, limits: Limits) -> Solution:
    """The optimum that errors are measured from, without what need not travel to every row."""
    _load_kernels()
    time, memory = limits.reference_time_limit, limits.reference_memory_limit
    solution = solve(model, epsilon, counting=counting, time_limit=time, memory_limit=memory)
    return replace(_uninterrupted(solution), pair_marginals=np.empty(0), labels=())


def size_row(row: Row, model: Model, counting: Counting) -> Row:
    """Fill in the size of a blank row's mesh, which needs no solve and holds for any model."""
    try:
        points, arcs, bytes, exact = plan_of(row).size(model, counting=counting)
    except ArgumentError as error:
        return replace(row, status=UNSUPPORTED, message=str(error))
    return replace(row, points=points, arcs=arcs, bytes=bytes, size_exact=exact, status=SIZED)


def size_frustrated_row(row: Row, model: Model, counting: Counting) -> Row:
    message = "the model is frustrated, so a minimum cut does not apply"
    return replace(size_row(row, model, counting), status=UNSUPPORTED, message=message)


def measure_row(
    row: Row, model: Model, counting: Counting, optimum: Solution, limits: Limits
) -> Row:
    """Size a blank row's mesh, solve on it, and compare the answer with the reference."""
    _load_kernels()
    row = replace(
        size_row(row, model, counting),
        reference_log_z=optimum.log_z,
        reference_gap=optimum.gap,
        reference_status=str(optimum.status),
        reference_seconds=optimum.stats.seconds["total"],
        message="",
    )
    time, memory = limits.time_limit, limits.memory_limit
    try:
        solution = solve_on_mesh(
            model, plan_of(row), counting=counting, time_limit=time, memory_limit=memory
        )
    except LimitError as error:
        return replace(row, status=TOO_LARGE, message=str(error))
    except ArgumentError as error:
        return replace(row, status=UNSUPPORTED, message=str(error))
    stats = _uninterrupted(solution).stats
    if not row.size_exact:  # the size was predicted, or the mesh is the adaptive one
        row = replace(row, points=stats.points, arcs=stats.arcs, size_exact=True)
    row = replace(
        row,
        seconds=stats.seconds["total"],
        optimum_seconds=stats.seconds["total"] - stats.seconds.get("bound", 0.0),
        log_z=float(solution.log_z),
        log_z_upper=float(solution.log_z_upper),
        gap=float(solution.gap),
        status=str(solution.status),
    )
    if not row.solved:  # its bracket is valid, but its point is not the mesh's optimum
        return replace(row, message=solution.message)
    # A mesh point can beat the reference, by no more than the reference's gap.
    short = float(max(optimum.log_z - solution.log_z, 0.0))
    farthest = float(np.abs(solution.marginals - optimum.marginals).max(initial=0.0))
    return replace(row, error=short, marginal_error=farthest)


def _uninterrupted(solution: Solution) -> Solution:
    """The solvers answer Ctrl-C with their best bracket, which is no finished row."""
    if solution.status == Status.INTERRUPTED:
        raise KeyboardInterrupt
    return solution


@cache
def _load_kernels() -> None:
    """Keep compiling and loading out of the first solve's seconds and limits."""
    edges = [(i, j) for i in range(4) for j in range(i)]
    two_optima = Model.from_ising([0.01] * 4, edges, [0.7] * len(edges))
    for plan in (meshes.adaptive_minsum(5.0), meshes.arcsine(1.0), meshes.adaptive(0.01)):
        _uninterrupted(solve_on_mesh(two_optima, plan))
    _uninterrupted(solve(two_optima))
