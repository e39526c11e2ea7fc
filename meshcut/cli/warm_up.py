"""Small runs of the public functions that between them call every kernel, for `meshcut compile`.

A new kernel needs a model here that reaches it, and tests/machines/test_compile.py says which has
none. The jobs run side by side, so each should keep to kernels of its own.
"""

import numpy as np

import meshcut
from meshcut import Counting, Model, baselines, meshes
from meshcut.model.generators import random_ising
from meshcut.solver.tuning import Tuning


def _grid(side: int, coupling: float = 0.6, field_sd: float = 0.5) -> Model:
    return random_ising("grid", side, coupling=coupling, field_sd=field_sd)


def _glass(size: int) -> Model:
    return random_ising("clique", size, coupling=0.0, coupling_sd=1.0, field_sd=0.1)


def _constrained(model: Model) -> Model:
    return model.forbid(model.edges[::3].tolist(), (0, 1))


def _solver() -> None:
    grid = _grid(12)
    with_a_leaf = Model(np.append(grid.theta, 0.0), [*grid.edges, (0, 144)], 2.4)
    # First cells this wide make a ceiling mend its mesh. It then lifts and packs at once.
    tuning = Tuning(staged_load=100, first_cell=20.0, most_failures=0, most_waste=0.0)
    meshcut.solve(with_a_leaf, 1e-3, tuning=tuning)
    for model in (_grid(8, 0.45, 0.02), _grid(8, 4.0, 4.0), _grid(5, 300.0, 99.0)):
        meshcut.solve(model, 1e-3)
    meshcut.solve(random_ising("grid", 4, coupling=0.6, field=0.1), 1e-3)
    meshcut.solve(_glass(5), 1e-3, branch_limit=20)
    meshcut.solve(_grid(5), 1e-3, counting=Counting(edge=0.5))
    meshcut.solve_many([_grid(4), _grid(5)], 1e-3)


def _states() -> None:
    for model in (_grid(4), _glass(5), _constrained(_grid(4))):
        baselines.exact(model)
        meshcut.map_assignment(model)
        meshcut.sample(model, 2)
    # These are too wide to sum exactly.
    meshcut.map_assignment(_glass(40), memory_limit=1e6)
    meshcut.bound_log_z(_glass(30), memory_limit=1e6)
    meshcut.sample(_grid(40, 0.1), 2)


def _baselines() -> None:
    for model in (_grid(3), _constrained(_grid(3))):
        for method in (baselines.mean_field, baselines.trw):
            method(model)
        for schedule in ("sequential", "parallel", "residual"):
            baselines.loopy_bp(model, schedule=schedule)
    baselines.loopy_bp(_constrained(_grid(3)), max_iterations=1)
    baselines.generalized_bp(_grid(3))
    meshcut.loop_series(_grid(3), baselines.loopy_bp(_grid(3)))
    for function in (meshcut.free_energy, meshcut.gradient, meshcut.hessian):
        function(_grid(3), np.full(9, 0.5))
    Counting.trw(_grid(36))


def _meshes() -> None:
    for recipe in (meshes.simple, meshes.minsum, meshes.adaptive_minsum, meshes.arcsine):
        meshcut.solve_on_mesh(_grid(2), recipe(1.0))


JOBS = {
    "the solver": _solver,
    "exact sums, best states and samples": _states,
    "the baselines": _baselines,
    "the meshes": _meshes,
}
