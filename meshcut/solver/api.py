"""`solve`: checks its arguments, runs the pipeline, and returns a `Solution`."""

import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace

import numpy as np

from meshcut.arrays import Floats, positive_number, whole_number
from meshcut.check.bracket import coverable_counting
from meshcut.energy.evaluate import logit
from meshcut.energy.objective import Marginals, ordered_marginals
from meshcut.energy.problem import Reduction
from meshcut.errors import ArgumentError, MeshcutError
from meshcut.formats.atomic import PathLike
from meshcut.formats.certificates import check_certificate_path, write_certificate
from meshcut.model.core import Model, require_model
from meshcut.model.counting import BETHE, CountingLike, checked_counting, is_tree_reweighted
from meshcut.runtime.budget import Budget
from meshcut.runtime.workers import Workers
from meshcut.solution import Solution
from meshcut.solver.bound.bounders import FRUSTRATED
from meshcut.solver.certificate import search_for_certificate
from meshcut.solver.context import Context
from meshcut.solver.reduce.constraints import search_with_constraints
from meshcut.solver.report import Listener, Report, checked_listener
from meshcut.solver.run import Ending, search
from meshcut.solver.tuning import Tuning

# For each variable and edge: after a stop, the bracket and the tables still take a few passes.
_SECONDS_TO_FINISH = 5e-7
_FRUSTRATED_WITH_CERTIFICATE = "the model is frustrated, and a certificate holds no branching"


def solve(
    model: Model,
    epsilon: float = 1e-6,
    *,
    counting: CountingLike = BETHE,
    engine: str = "auto",
    time_limit: float | None = None,
    memory_limit: float | None = None,
    branch_limit: int | None = None,
    executor: Executor | None = None,
    progress: Listener | bool | None = None,
    start: Marginals | None = None,
    certificate: PathLike | None = None,
    tuning: Tuning = Tuning(),  # noqa: B008
) -> Solution:
    """Find the global optimum of the Bethe or a related free energy, and prove it.

    The free energy of the marginals q, with counting numbers c and ρ, is

        F(q) = −offset − Σ_i [θ_i q_i + c_i S(q_i)] + Σ_ij [−W_ij ξ_ij + ρ_ij I_ij],

    where S is the binary entropy, and ξ and I are P(1, 1) and the mutual information of the edge's
    best table. The result brackets −min F, which approximates log Z. A limit, or Ctrl-C, returns
    the best bracket so far and raises nothing, so check the result's `status`.

    Parameters
    ----------
    model : Model
    epsilon : float
        The widest gap to accept, in nats. It concerns −min F, not the true log Z or the marginals.
    counting : Counting or {"bethe", "trw", "mean-field"}
        The numbers c and ρ, which choose the free energy. Bethe has c = ρ = 1.
    engine : {"auto", "maxflow"}
        "maxflow" solves every mesh by a minimum cut. It is slower, and refuses frustrated models.
    time_limit : float, optional
        Seconds. Compiling kernels on a first run is not charged to it.
    memory_limit : float, optional
        Bytes. The default is half of the free memory.
    branch_limit : int, optional
        The most nodes to spend on frustration, after which the status is `stalled`. The default is
        a few seconds' work, and 0 is no branching. It counts nodes, so results repeat.
    executor : concurrent.futures.Executor or a Dask client, optional
        Runs the independent pieces of the model, in place of threads. Work that it loses runs here.
    progress : callable or bool, optional
        Called with `(log_z, log_z_upper)` after each round; True prints them to standard error. If
        it has a method `tiles(done, total, seconds_left)`, that is called after each tile.
    start : Solution, array or mapping, optional
        Marginals of a like model, as a first guess. They never change what is proved.
    certificate : path, optional
        Where to write a proof that `verify` checks. There is then no branching. If the writing
        fails, the solution is still returned, with a warning.
    tuning : Tuning
        The solver's heuristic constants, for its own tests and benchmarks. They may change freely.

    Returns
    -------
    Solution
        With `log_z` ≤ −min F ≤ `log_z_upper`, and the marginals of the best point.

    Examples
    --------
    >>> import meshcut
    >>> triangle = meshcut.Model([-3, -3, -2], [(0, 1), (1, 2), (0, 2)], 3.0)
    >>> result = meshcut.solve(triangle, epsilon=1e-8)
    >>> print(result.status, round(result.log_z, 4), result.marginals.round(2))
    certified 1.2896 [0.77 0.77 0.83]
    """
    epsilon, listener = positive_number(epsilon, "epsilon"), checked_listener(progress)
    if not isinstance(engine, str) or engine not in ("auto", "maxflow"):
        raise ArgumentError(f'engine must be "auto" or "maxflow", not {engine!r}')
    if branch_limit is not None:
        branch_limit = whole_number(branch_limit, "branch_limit")
    require_model(model)
    budget = Budget(time_limit, memory_limit)
    # `verify` works the numbers out in full, and a certificate must be for the same ones.
    counting = checked_counting(counting, model, budget if certificate is None else None)
    if certificate is not None:
        coverable_counting(counting, model)
        if branch_limit:
            raise ArgumentError("a certificate cannot cover branching; leave branch_limit out")
        check_certificate_path(certificate)
    with budget.catching_ctrl_c():
        reduction = Reduction(model, counting, constrained=True)
        if engine == "maxflow":
            reduction.attractive_flips('use engine="auto" for a bracket')
        budget.hold_back(_SECONDS_TO_FINISH * (len(model.theta) + len(model.edges)))
        context = Context(
            budget,
            Workers(executor, budget),
            tuning,
            engine,
            branch_limit=branch_limit if certificate is None else 0,
            start=None if start is None else _checked_start(start, reduction),
            is_tree_reweighted=is_tree_reweighted(counting, model),
            on_tile=getattr(listener, "tiles", Context.on_tile),
        )
        report = Report(reduction, listener)
        target = report.target(epsilon)
        with closing(context):
            ending, soft = search_reduction(reduction, target, context, report)
            if certificate is not None:
                best = ending.bracket.point
                proof, found = search_for_certificate(model, soft, best, target, context)
                if soft is reduction and ending.bracket.gap > target:
                    ending = ending._replace(bracket=ending.bracket.merged(found))
                if ending.cause == FRUSTRATED:
                    ending = ending._replace(cause=_FRUSTRATED_WITH_CERTIFICATE)
        solution = report.solution(ending, epsilon, context.costs, budget)
    if certificate is None:
        return solution
    try:
        write_certificate(certificate, proof._replace(point=solution.marginals), model)
    except (OSError, MeshcutError) as error:
        warnings.warn(remark := f"The certificate could not be written: {error}", stacklevel=2)
        return replace(solution, message=f"{solution.message} {remark}")
    if (proved := -found.lower - solution.log_z) <= max(epsilon, 1.01 * solution.gap):
        return solution
    width = f"a gap of {proved:.3g} nats" if proved < float("inf") else "a wide bracket"
    return replace(solution, message=f"{solution.message} The certificate proves only {width}.")


def search_reduction(
    reduction: Reduction, target: float, context: Context, report: Callable[..., object]
) -> tuple[Ending, Reduction]:
    """Search a model of any kind. Also returns the model, as last softened if it is hard."""
    if reduction.forbidden.any():
        return search_with_constraints(reduction, target, context, report)
    return search(reduction.problem, target, context, report), reduction


def _checked_start(start: Marginals, reduction: Reduction) -> Floats:
    """Return the unobserved variables' logits. The start's model may have had other evidence."""
    model = reduction.model
    q = ordered_marginals(model, start, "start")
    if len(wrong := np.flatnonzero((q < 0) | (q > 1))):
        raise ArgumentError(
            f"start of variable {model.labels[wrong[0]]!r} is {q[wrong[0]]}; it must lie in [0, 1]"
        )
    return logit(q[reduction.variables]).clip(-40, 40)
