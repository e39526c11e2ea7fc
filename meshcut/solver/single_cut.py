"""One Ishikawa cut of a whole problem, sized before anything is built."""

from contextlib import closing

import numpy as np

from meshcut.arrays import Flags, Floats, Ints
from meshcut.budget import Budget, describe_bytes
from meshcut.energy.problem import Problem
from meshcut.engines import flow, ishikawa
from meshcut.errors import LimitError
from meshcut.mesh.labels import label
from meshcut.mesh.points import Mesh
from meshcut.mesh.tables import tabulate


def require_room(problem: Problem, counts: Floats | Ints, budget: Budget, remedy: str) -> None:
    size = ishikawa.graph_size(counts, problem.edges)
    if not size.is_addressable:
        raise LimitError(
            f"the graph would have {size.points:.3g} points and {size.arcs:.3g} arcs, and "
            f"PyMaxflow holds at most {flow.MOST_ARCS:.3g} arcs; {remedy}"
        )
    if size.bytes > budget.memory:
        raise LimitError(
            f"the graph's {size.arcs:.3g} arcs need {describe_bytes(size.bytes)}, over the memory "
            f"limit of {describe_bytes(budget.memory)}; raise memory_limit, or {remedy}"
        )


def cut_once(
    problem: Problem, mesh: Mesh, flipped: Flags, budget: Budget, discount: Floats | None = None
) -> tuple[Ints, float]:
    """The best point's positions in the mesh, and a lower bound on F less the discounts there."""
    if problem.size == 0:
        return np.empty(0, dtype=np.int64), -problem.offset
    energy = tabulate(problem, label(mesh), budget)
    if discount is not None:
        energy = energy.discounted(discount)
    with closing(flow.Cutter()) as cutter:
        chosen, bound = ishikawa.minimise(energy, flipped, cutter, budget)
    return mesh.start[:-1] + chosen, bound - problem.offset
