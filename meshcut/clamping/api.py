"""`meshcut.solve_clamped`: choose the branches, solve each, and mix them."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from meshcut.arrays import Ints, positive_number, whole_number
from meshcut.clamping import MOST_CLAMPS
from meshcut.clamping.result import Branch, ClampedSolution, mixed, prove_bracket, weighed
from meshcut.clamping.splitting import Cell, chosen_cells, every_combination
from meshcut.errors import ArgumentError, LimitError
from meshcut.model.core import UNOBSERVED, Model, require_model
from meshcut.model.counting import BETHE, CountingLike, checked_counting
from meshcut.model.labels import LabelIndex
from meshcut.runtime import clock
from meshcut.runtime.budget import Budget, Stopped, describe_bytes, memory_allowed
from meshcut.solution import Solution, Stats, Status
from meshcut.solver.api import solve
from meshcut.solver.many import solve_many

_SHARE_FOR_BRANCHES = 0.95  # of ε; the rest covers the rounding of their sum
_FIRST_EPSILON = 1e-2  # for the solve of the whole model, which only guides the choice
_TRUSTED_GAP = 0.1  # nats; with a wider one, a stopped mixture's weights may be far off
_BYTES_PER_VARIABLE, _BYTES_PER_EDGE = 40, 80  # for each branch: its result and its messages
_STOPS = (Status.INTERRUPTED, Status.TIME_LIMIT, Status.MEMORY_LIMIT)
# How each of the branches' statistics makes the mixture's.
_COSTS: Any = ("rounds", sum), ("points", max), ("arcs", max), ("cuts", sum), ("sweeps", sum)
_CAVEAT = "That bounds no error against the true log Z or the true marginals."
_REMEDIES = {
    Status.INTERRUPTED: "The run was interrupted; let it run longer, or use fewer clamps.",
    Status.TIME_LIMIT: "Time ran out; raise time_limit, or use fewer clamps.",
    Status.MEMORY_LIMIT: "Memory ran out; raise memory_limit, or use fewer clamps.",
    Status.PRECISION_LIMIT: "Rounding in float64 keeps it so wide; raise epsilon.",
    Status.STALLED: "A branch stalled, and its own message says why.",
}

_Branches = tuple[Branch, ...]


def solve_clamped(
    model: Model,
    epsilon: float = 1e-6,
    *,
    clamps: int | Iterable[Hashable] = 4,
    counting: CountingLike = BETHE,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    branch_limit: int | None = None,
    progress: Any = None,
) -> ClampedSolution:
    """Split a model on a few variables, solve each branch globally, and mix the branches.

    One optimum of the free energy describes one phase. The mixture weights each branch b by
    Z_b = exp(−min F_b), so its marginals take in rival phases. What is certified is the clamped
    value, log Σ_b Z_b. For Bethe on an attractive or balanced model, that lies between the value
    of `solve` and the true log Z. The marginals usually gain too, but nothing bounds their error.

    Parameters
    ----------
    model : Model
    epsilon : float
        The widest bracket on the clamped value to accept, in nats.
    clamps : int or list of labels
        A count, for at most 2^count branches on variables that are chosen for you. Or the
        variables, for a branch for each of their possible states. At most 16 either way.
    counting : Counting or str
        The free energy of every branch, as in `solve`.
    time_limit, memory_limit : float, optional
        Seconds and bytes for the whole call. A limit or Ctrl-C returns a valid bracket for the
        branches in the result. Named variables are always split; a count may end in fewer.
    branch_limit : int, optional
        As in `solve`, for each branch of a frustrated model.
    progress : bool or callable, optional
        As in `solve_many`, which solves the branches.

    Returns
    -------
    ClampedSolution
        A `Solution`'s bracket, status and marginals, and the `branches`.

    Examples
    --------
    Five spins are nearly all up or nearly all down, and a weak field favours up.

    >>> import itertools
    >>> import meshcut
    >>> model = meshcut.Model.from_ising([0.02] * 5, list(itertools.combinations(range(5), 2)), 1)
    >>> plain, truth = meshcut.solve(model), meshcut.baselines.exact(model)
    >>> round(plain.marginal(0), 2), round(truth.marginal(0), 2)
    (1.0, 0.55)
    >>> result = meshcut.solve_clamped(model, clamps=[4])
    >>> round(result.marginal(0), 2)
    0.55
    >>> [(branch.evidence, round(branch.probability, 2)) for branch in result.branches]
    [({4: 1}, 0.55), ({4: 0}, 0.45)]
    """
    budget = Budget(time_limit, memory_limit)
    require_model(model)
    epsilon = positive_number(epsilon, "epsilon")
    if branch_limit is not None:
        whole_number(branch_limit, "branch_limit")
    checked = _checked_clamps(clamps, model, budget)
    counting, started = checked_counting(counting, model, budget), clock.now()

    def call(solver: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        seconds = max(budget.seconds_left, 1e-9)  # With none left, a bracket is still valid.
        limits = {"time_limit": seconds, "memory_limit": budget.memory}
        return solver(*arguments, counting=counting, **limits, **options)

    def solved(cells: list[Cell]) -> _Branches:
        models, share = [cell.model for cell in cells], _SHARE_FOR_BRANCHES * epsilon
        solutions = call(solve_many, models, share, branch_limit=branch_limit, progress=progress)
        evidence = [{model.labels[i]: state for i, state in cell.clamps.items()} for cell in cells]
        return weighed(evidence, solutions)

    if isinstance(checked, int):
        whole = call(solve, model, max(epsilon, _FIRST_EPSILON), branch_limit=0)
        branches, cut_short = _in_stages(model, whole, checked, solved, budget)
    else:
        branches, cut_short = solved(every_combination(model, checked)), None
    return _mixture(model, branches, cut_short, epsilon, started)


def _checked_clamps(clamps: Any, model: Model, budget: Budget) -> int | Ints:
    """The number of clamps to choose, or the variables where there is no choice."""
    free = np.flatnonzero(model.observed == UNOBSERVED)
    if isinstance(clamps, str | bytes | Mapping):
        raise ArgumentError(
            f"clamps must be a count or a list of labels, not {clamps!r:.60}; put one label in a "
            "list, and fix states with model.condition"
        )
    checked: int | Ints
    if np.iterable(clamps):
        variables = LabelIndex(model.labels, model.shape).find_all(clamps, "clamps")
        if repeated := np.flatnonzero(np.bincount(variables) > 1).tolist():
            raise ArgumentError(f"clamps repeats {model.labels[repeated[0]]!r}; name it once")
        count, checked = len(variables), variables
    else:
        count = whole_number(clamps, "clamps")
        checked = count if 0 < count < len(free) else free[:count]
    if count > MOST_CLAMPS:
        raise ArgumentError(
            f"{count} clamps are too many, since each doubles the branches; "
            f"use at most {MOST_CLAMPS}"
        )
    each = _BYTES_PER_VARIABLE * len(model.theta) + _BYTES_PER_EDGE * len(model.edges)
    branches, room = 2 ** min(count, len(free)), max(budget.memory, memory_allowed(None))
    if branches * each > room:
        raise LimitError(
            f"the {branches:,} branches of {count} clamps take {describe_bytes(branches * each)}, "
            f"and there is room for {describe_bytes(room)}; use fewer clamps"
        )
    return checked


def _in_stages(
    model: Model, whole: Solution, count: int, solved: Callable[..., _Branches], budget: Budget
) -> tuple[_Branches, Status | None]:
    """The branches that the whole model's optimum suggests, and why there are fewer, if there are.

    Each stage's branches have their own brackets, since a cell's upper bound does not hold for the
    sum of its halves. A stop returns the last stage whose weights can be trusted.
    """
    best, stages = weighed([{}], [whole]), [2**count - 1]
    if count > 1 and budget.seconds_left < math.inf:
        stages.insert(0, 1)  # The first split gains the most, so it is secured first.
    for splits in stages:
        if (stop := _stop_among(best)) in (Status.INTERRUPTED, Status.TIME_LIMIT):
            return best, stop
        try:
            finer = solved(chosen_cells(model, whole.marginals, splits, budget))
        except Stopped as cause:
            return best, cause.status
        except KeyboardInterrupt:
            return best, Status.INTERRUPTED
        except MemoryError:
            return best, Status.MEMORY_LIMIT
        if (stop := _stop_among(finer)) and _gap(finer) > max(_gap(best), _TRUSTED_GAP):
            return best, stop
        best = finer
    return best, None


def _mixture(
    model: Model, branches: _Branches, cut_short: Status | None, epsilon: float, started: float
) -> ClampedSolution:
    solutions, stop = [branch.solution for branch in branches], _stop_among(branches)
    lower, upper = prove_bracket(solutions)
    if stop != Status.INTERRUPTED and upper - lower <= epsilon:
        stop = Status.CERTIFIED
    has_stalled = any(solution.status == Status.STALLED for solution in solutions)
    status = cut_short or stop or (Status.STALLED if has_stalled else Status.PRECISION_LIMIT)
    many = "one branch" if len(branches) == 1 else f"{len(branches):,} branches"
    within = f"to within {upper - lower:.3g} nats"
    if status == Status.CERTIFIED:
        verdict = f"certified {within} (epsilon {epsilon:g}). {_CAVEAT}"
    else:
        verdict = f"known {within}. {_REMEDIES[status]}"
    costs = {name: join(getattr(each.stats, name) for each in solutions) for name, join in _COSTS}
    return ClampedSolution(
        log_z=lower,
        log_z_upper=upper,
        status=status,
        message=f"The clamped log Z, from the optimal free energy of {many}, is {verdict}",
        marginals=mixed(branches, "marginals"),
        pair_marginals=mixed(branches, "pair_marginals"),
        stats=Stats(**costs, seconds={"total": clock.now() - started}, history=((lower, upper),)),
        labels=model.labels,
        shape=model.shape,
        branches=branches,
    )


def _gap(branches: _Branches) -> float:
    lower, upper = prove_bracket([branch.solution for branch in branches])
    return upper - lower


def _stop_among(branches: _Branches) -> Status | None:
    statuses = {branch.solution.status for branch in branches}
    return next((stop for stop in _STOPS if stop in statuses), None)
