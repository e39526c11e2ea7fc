"""What users can ask of a recipe: its size for a model, and its points."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from meshcut.arrays import Floats, positive_number, whole_number
from meshcut.discrete.ishikawa import graph_size
from meshcut.energy.problem import Problem, Reduction
from meshcut.errors import ArgumentError, LimitError
from meshcut.mesh.points import AdaptivePlan, MeshPlan
from meshcut.model.constraints import require_unconstrained
from meshcut.model.core import Model
from meshcut.model.counting import BETHE, CountingLike, checked_counting
from meshcut.recipes.boxes import find_box
from meshcut.recipes.first_order import published_layout
from meshcut.recipes.second_order import arcsine_layout
from meshcut.recipes.spacing import Layout, distinct_counts
from meshcut.runtime.budget import describe_bytes, memory_allowed

# Within these, a count of arcs stays inside the range of a float.
_SMALLEST_EPSILON = 1e-30
_MOST_POINTS = 10**15

_BYTES_TO_BUILD_A_POINT = 80


class MeshSize(NamedTuple):
    """The points of all unobserved variables, and the arcs and bytes of their Ishikawa graph.

    `exact` is False where the points were predicted, because they are too many to count.

    Examples
    --------
    >>> import meshcut
    >>> size = meshcut.meshes.uniform(5).size(meshcut.Model([-1, -1], [(0, 1)], 2.0))
    >>> size.points, size.exact
    (10, True)
    """

    points: int
    arcs: int
    bytes: int
    exact: bool


@dataclass(frozen=True)
class Recipe(MeshPlan):
    """A mesh whose points follow from the model. Either `epsilon` or `points` sets how many."""

    name: str
    box: str
    epsilon: float = np.inf
    points: int | None = None

    def _layout(self, problem: Problem) -> Layout:
        if self.points:
            box, spacing = find_box(problem, self.box), "q" if self.name == "uniform" else "angle"
            return Layout(distinct_counts(self.points, *box), box, spacing)
        if self.name == "arcsine":
            return arcsine_layout(problem, *find_box(problem, self.box), self.epsilon)
        return published_layout(problem, self.name, self.box, self.epsilon)

    def _laid_out(self, model: Model, counting: CountingLike) -> tuple[Reduction, Layout]:
        require_unconstrained(model, "a mesh recipe")
        reduction = Reduction(model, checked_counting(counting, model))
        return reduction, self._layout(reduction.problem)

    def size(self, model: Model, *, counting: CountingLike = BETHE) -> MeshSize:
        """The size of this mesh for a model. No point is stored, however many there are.

        Parameters
        ----------
        model : Model
            Of any kind, frustrated too, but with no hard constraints.
        counting : Counting or {"bethe", "trw", "mean-field"}

        Returns
        -------
        MeshSize

        Examples
        --------
        >>> import meshcut
        >>> meshcut.meshes.uniform(10**9).size(meshcut.Model([-1, -1], [(0, 1)], 2.0)).points
        2000000000
        """
        reduction, layout = self._laid_out(model, counting)
        size = graph_size(layout.counts, reduction.problem.edges)
        return MeshSize(size.points, size.arcs, size.bytes, layout.counted)

    def build(self, model: Model, *, counting: CountingLike = BETHE) -> list[Floats]:
        """The points of this mesh for a model.

        Parameters
        ----------
        model, counting
            As for `size`.

        Returns
        -------
        list of ndarray
            One ascending array of q for each variable. An observed one has only its state.

        Examples
        --------
        >>> import meshcut
        >>> model = meshcut.Model([-1, -1], [(0, 1)], 2.0).condition({1: 1})
        >>> meshcut.meshes.uniform(3).build(model)
        [array([0. , 0.5, 1. ]), array([1.])]
        """
        reduction, layout = self._laid_out(model, counting)
        total = float(layout.counts.sum())
        if total * _BYTES_TO_BUILD_A_POINT > memory_allowed(None):
            raise LimitError(
                f"the mesh has {total:.3g} points, and building it would take "
                f"{describe_bytes(total * _BYTES_TO_BUILD_A_POINT)}; use a coarser one"
            )
        mesh = layout.build()
        points = list(model.observed.astype(np.float64)[:, None])
        for i, variable in enumerate(reduction.variables):
            # Points within 1e-16 of 1 differ only in 1 − q.
            points[variable] = np.unique(mesh.q[mesh.start[i] : mesh.start[i + 1]])
        return points


class Adaptive(AdaptivePlan):
    """The recipe that is refined as it is solved."""

    def size(self, model: Model, *, counting: CountingLike = BETHE) -> NoReturn:
        raise ArgumentError(
            "the adaptive mesh grows as it is solved, so it has no size beforehand; "
            "solve_on_mesh(model, mesh).stats has its points and arcs"
        )


def checked_epsilon(epsilon: Any) -> float:
    if positive_number(epsilon, "epsilon") < _SMALLEST_EPSILON:
        raise ArgumentError(f"epsilon must be at least {_SMALLEST_EPSILON:g}, not {epsilon!r}")
    return float(epsilon)


def checked_points(points: Any) -> int:
    return whole_number(points, "points", 1, _MOST_POINTS)
