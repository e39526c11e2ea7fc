"""The exact optimum over a given mesh."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from meshcut.arrays import Flags, Floats, positive_number, runs, starts
from meshcut.discrete import flow, ishikawa
from meshcut.energy import evaluate
from meshcut.energy.problem import Problem, Reduction
from meshcut.mesh.given import GivenLayout
from meshcut.mesh.points import AdaptivePlan, Mesh, MeshLayout, MeshPlan, fit_to_box
from meshcut.mesh.tables import tabulate
from meshcut.model.constraints import require_unconstrained
from meshcut.model.core import Model
from meshcut.model.counting import BETHE, CountingLike, checked_counting
from meshcut.runtime.budget import Budget, Stopped
from meshcut.runtime.workers import Workers
from meshcut.solution import Solution, Status
from meshcut.solver.bound.bounders import TOO_FINE, first_bounders, prove_sum, share_for_parts
from meshcut.solver.bound.mesh_search import MeshSearch, prove_by_cut
from meshcut.solver.bound.on_a_box import crude_bracket
from meshcut.solver.bound.rounds import in_rounds
from meshcut.solver.context import Context
from meshcut.solver.dual.discounts import prove_discounts
from meshcut.solver.narrow.envelope import prove_envelope
from meshcut.solver.polish import point_at, settled_point
from meshcut.solver.reduce.detach import open_variables, prove_detachment
from meshcut.solver.report import Report
from meshcut.solver.run import Ending
from meshcut.solver.types import Bound, Bracket

# Each step's bracket, and its point's marginals if that is the exact optimum of the mesh.
_Steps = Iterator[tuple[Bracket, Floats | None]]


def solve_on_mesh(
    model: Model,
    mesh: Sequence[ArrayLike] | MeshPlan | AdaptivePlan,
    *,
    counting: CountingLike = BETHE,
    time_limit: float | None = None,
    memory_limit: float | None = None,
) -> Solution:
    """Minimise F over the product of the variables' points, exactly, by one minimum cut.

    Parameters
    ----------
    model : Model
        It must be attractive or balanced, and have no hard constraints.
    mesh : sequence of arrays, or a recipe from `meshcut.meshes`
        One ascending array of q for each variable.
    counting : Counting or str
        Which free energy, as for `solve`.
    time_limit, memory_limit : float, optional
        Seconds and bytes. A mesh too large for the memory is refused before it is built.

    Returns
    -------
    Solution
        `log_z` and `marginals` are those of the best mesh point, unpolished. `log_z_upper` bounds
        the optimum over all q, by a second cut.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -2], [(0, 1)], [4])
    >>> coarse = meshcut.solve_on_mesh(model, [[0.2, 0.5, 0.8], [0.25, 0.75]])
    >>> print(coarse.status, coarse.marginals)
    mesh_optimal [0.8  0.75]
    >>> coarse.log_z < meshcut.solve(model).log_z < coarse.log_z_upper
    True
    """
    budget = Budget(time_limit, memory_limit)
    require_unconstrained(model, "solve_on_mesh")
    reduction = Reduction(model, checked_counting(counting, model, budget))
    problem, report = reduction.problem, Report(reduction)
    flips = reduction.attractive_flips("use meshcut.solve for a bracket")
    context = Context(budget, Workers(None, budget), engine="maxflow")
    if isinstance(mesh, AdaptivePlan):
        target = report.target(positive_number(mesh.epsilon, "epsilon"))
        steps = _on_adaptive_mesh(problem, target, flips, context)
    elif isinstance(mesh, MeshPlan):
        steps = _on_layout(problem, mesh._layout(problem), flips, context)
    else:
        steps = _on_layout(problem, GivenLayout(mesh, reduction), flips, context)
    best, status, marginals = crude_bracket(problem), Status.MESH_OPTIMAL, None
    with budget.catching_ctrl_c(), closing(context):
        try:
            for bracket, q in steps:
                report(best := best.merged(bracket, slack=0.0 if q is None else np.inf))
                if q is not None:
                    marginals = model.observed.astype(np.float64)
                    marginals[reduction.variables] = q
        except Stopped as stop:
            status = stop.status
    solution = report.solution(Ending(best, status, TOO_FINE), None, context.costs, budget)
    # A mesh point gives its own marginals, which logits would round.
    return solution if marginals is None else replace(solution, marginals=marginals)


def _on_layout(problem: Problem, layout: MeshLayout, flips: Flags, context: Context) -> _Steps:
    """Cut once for the mesh's best point, and once more, with discounts, for a bound on F."""
    budget, remedy = context.budget, "use a coarser mesh"
    flow.require_room(*ishikawa.graph_size(layout.counts, problem.edges), budget, remedy)
    mesh = layout.build()
    flow.require_room(*ishikawa.graph_size(mesh.counts, problem.edges), budget, remedy)
    middle = (mesh.start[:-1] + mesh.start[1:]) // 2
    yield Bracket(point_at(problem, evaluate.logit(mesh.q[middle], mesh.p[middle]))), None
    yield prove_mesh_optimum(problem, mesh, layout.promised_error, flips, context)
    with context.phase("bound"):
        lo, hi = layout.box or prove_envelope(problem, budget=budget)[:2]
        spanning = fit_to_box(mesh, lo, hi)
        if problem.size and ishikawa.graph_size(spanning.counts, problem.edges).fits(budget.memory):
            energy, everyone = tabulate(problem, spanning, budget), np.arange(problem.size)
            is_stiff = np.zeros(len(problem.edges), np.bool_)
            energy.lower_rows(everyone, prove_discounts(problem, everyone, spanning, is_stiff).owed)
            lower, _ = prove_by_cut(problem, flips, energy, context.cutter, budget)
            context.costs.cuts += 1
            yield Bracket(lower=lower), None


def _on_adaptive_mesh(problem: Problem, target: float, flips: Flags, context: Context) -> _Steps:
    """Refine as `solve` does with cuts, until a mesh point is itself within the target."""
    tuning, budget = context.tuning, context.budget
    box = prove_envelope(problem, tuning.precision(problem, target), budget)
    guess = settled_point(problem, box.middle_fields, target, tuning, budget, within=box)
    is_open = open_variables(problem, box, tuning.detach_share * target)
    detachment = prove_detachment(problem, box, guess, is_open)
    searches = [search.on_mesh_only() for search in first_bounders(detachment, context)]
    yield Bracket(lower=prove_sum(detachment, searches)), None
    share, memory = share_for_parts(problem, target, tuning), context.spare_memory(problem)
    for bounders in in_rounds(list(searches), share, memory, context):
        searches = cast(list[MeshSearch], bounders)
        yield Bracket(lower=prove_sum(detachment, searches)), None
    if ended := [search.ended for search in searches if search.ended]:
        yield Bracket(guess), None
        raise Stopped(ended[0])
    # A settled variable has one point, at the guess.
    counts = np.ones(problem.size, dtype=np.int64)
    for search in searches:
        counts[search.part.variables] = search.mesh.counts
    start = starts(counts)
    q, p = (np.repeat(point, counts) for point in evaluate.probabilities(guess.logits))
    for search in searches:
        places = runs(start[search.part.variables], search.mesh.counts)
        q[places], p[places] = search.mesh.q, search.mesh.p
    if not ishikawa.graph_size(counts, problem.edges).fits(budget.memory):
        raise Stopped(Status.MEMORY_LIMIT)
    yield prove_mesh_optimum(problem, Mesh(start, q, p), np.inf, flips, context)


def prove_mesh_optimum(
    problem: Problem, mesh: Mesh, promised_error: float, flips: Flags, context: Context
) -> tuple[Bracket, Floats]:
    """Return the best mesh point, and a bound from the error that the mesh's recipe has proved."""
    costs, budget = context.costs, context.budget
    costs.points, costs.arcs, _ = ishikawa.graph_size(mesh.counts, problem.edges)
    with context.phase("optimum"):
        energy = tabulate(problem, mesh, budget)
        least, chosen = prove_by_cut(problem, flips, energy, context.cutter, budget)
    costs.cuts, best = costs.cuts + 1, mesh.start[:-1] + chosen
    point = point_at(problem, evaluate.logit(mesh.q[best], mesh.p[best]))
    return Bracket(point, Bound(least - promised_error if problem.size else least)), mesh.q[best]
