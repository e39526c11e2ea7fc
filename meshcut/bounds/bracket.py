"""A proved bracket on the true log Z, tightened by clamping. See docs/proofs/log-z-bounds.md."""

import math
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from meshcut.arrays import UNIT_ROUNDOFF, sum_at_ends, whole_number
from meshcut.baselines.tree_reweighted import TreeReweightedEstimate, upper_bound
from meshcut.bounds.lower_bound import LowerBound
from meshcut.elimination import passes, weighted
from meshcut.errors import LimitError, ModelError
from meshcut.model.constraints import hard_edges
from meshcut.model.core import UNOBSERVED, Model, require_model
from meshcut.model.counting import trw_within
from meshcut.model.huge_terms import without_huge_terms
from meshcut.model.potential import Potential
from meshcut.runtime import clock
from meshcut.runtime.budget import Budget, Stopped
from meshcut.solution import Status

MOST_CLAMPS = 16

_NEWTON_STEPS = 50
# A branch is left whole when the weight in doubt there is below e^this times the lower bound.
_LOG_NEGLIGIBLE_SHARE = -25.0
_STRENGTH_OF_A_CONSTRAINT = 10.0  # as a weight, when a clamp is chosen
_CLOSED = 1e-7  # a gap that is not worth another method

# Effort is counted in the entries of the mini-buckets' messages.
_DEFAULT_ENTRIES, _DEFAULT_ENTRIES_A_TERM, _DEFAULT_BYTES = 3e6, 6, 1e9
_PASSES = 12
_EXACT_ENTRIES_AN_ENTRY, _EXACT_ENTRIES_A_SECOND = 64, 5e7
_SECONDS_A_TERM = 1e-5  # what planning may take, which nothing can stop
_GROWTH = 8


@dataclass(frozen=True)
class Bounds:
    """A proved bracket on the true log Z.

    Attributes
    ----------
    lower, upper : float
        lower ≤ log Z ≤ upper, in nats.
    clamps : int
        The most variables clamped in one branch.
    branches : int
        The number of branches summed.
    stopped : Status or None
        What cut the default work or the clamping short, if anything did.

    Examples
    --------
    >>> import meshcut
    >>> triangle = meshcut.Model([1, 2, 1], [(0, 1), (1, 2), (0, 2)], [-2, -2, 0.5])
    >>> bounds = meshcut.bound_log_z(triangle)
    >>> bounds.gap < 1e-9, bounds.branches, bounds.stopped
    (True, 1, None)
    """

    lower: float
    upper: float
    clamps: int = 0
    branches: int = 1
    stopped: Status | None = None

    @property
    def gap(self) -> float:
        """The width of the bracket."""
        return self.upper - self.lower


@dataclass
class _Branch:
    """The states that agree with `clamped`, and bounds on the log of their total weight."""

    clamped: dict[Hashable, int]
    lower: float = -math.inf
    upper: float = math.inf
    next_clamp: int | None = None
    halves: "tuple[_Branch, ...]" = ()

    def narrow(self, lower: float = -math.inf, upper: float = math.inf) -> None:
        self.lower, self.upper = max(self.lower, lower), min(self.upper, upper)


class _Tightener:
    """Narrows one branch's bounds: by an exact sum if that fits, and else by each bound in turn."""

    def __init__(self, model: Model, branch: _Branch) -> None:
        self.model, self.branch = without_huge_terms(model), branch
        self.potential = Potential.of(self.model).without_idle_edges()
        self.terms = self.potential.size + len(self.potential.edges)
        self.below: LowerBound | None = None
        self.is_exact = False

    def tighten(self, entries: float, budget: Budget) -> None:
        """Use tables of this many entries. Both ends are finite afterwards, whatever the budget."""
        branch, potential = self.branch, self.potential
        is_timely = budget.seconds_left > _SECONDS_A_TERM * self.terms
        with suppress(Stopped):
            work = _EXACT_ENTRIES_A_SECOND * budget.seconds_left
            work = min(work, _EXACT_ENTRIES_AN_ENTRY * entries)
            if is_timely and (buckets := passes.whole_buckets(potential, work, 0, budget)):
                log_z = passes.collect(potential, buckets, passes.NOTHING, budget)[0]
                branch.narrow(log_z.value - log_z.error, log_z.value + log_z.error)
                self.is_exact, branch.next_clamp = True, None
        if branch.upper - branch.lower <= _CLOSED:
            return
        if self.below is None:
            model, share = self.model, budget.share(budget.seconds_left / 3)
            above = upper_bound(model, trw_within(model, share), share, _NEWTON_STEPS)
            guess = above.marginals[model.observed == UNOBSERVED]
            self.below = LowerBound(potential, guess, budget.share(budget.seconds_left / 2))
            branch.narrow(self.below.value, above.log_z)
            branch.next_clamp = None if self.is_exact else _best_clamp(model, above)
        if self.is_exact or not self.terms or budget.seconds_left < _SECONDS_A_TERM * self.terms:
            return
        buckets = None
        with suppress(Stopped):
            share = budget.share(0.8 * budget.seconds_left)
            if buckets := weighted.mini_buckets(potential, entries, share):
                for bound in weighted.upper_bounds(potential, buckets, [1.0] * _PASSES, share):
                    branch.narrow(upper=bound)
        with suppress(Stopped):
            if buckets:
                self.below.raise_by_layers(buckets.entries.sum() / 2, budget)
        branch.narrow(lower=self.below.value)

    @property
    def default_entries(self) -> float:
        return max(_DEFAULT_ENTRIES, _DEFAULT_ENTRIES_A_TERM * self.terms)

    def spend(self, seconds_so_far: float, budget: Budget) -> None:
        """Grow the tables up to the memory limit: at once, or by steps that should end in time."""
        entries, seconds = self.default_entries, seconds_so_far
        while not self.is_exact and not budget.stop_reason():
            growth = math.inf if math.isinf(budget.seconds_left) else _GROWTH
            growth = min(growth, 0.7 * budget.seconds_left / seconds)
            growth = min(growth, budget.memory / weighted.BYTES_AN_ENTRY / entries)
            if growth < 1.5:
                break
            entries, started = growth * entries, clock.now()
            self.tighten(entries, budget)
            seconds = clock.now() - started + 1e-3


def bound_log_z(
    model: Model,
    *,
    clamps: int = 0,
    time_limit: float | None = None,
    memory_limit: float | None = None,
) -> Bounds:
    """Prove bounds on the true log Z = log Σ_x exp(offset + Σ θ_i x_i + Σ W_ij x_i x_j).

    They meet if the model is narrow enough to sum exactly. Otherwise the upper one is the better
    of TRW's and weighted mini-buckets', and the lower one comes from a free energy. Both allow for
    rounding. The default takes seconds, and Ctrl-C returns the bracket so far.

    Parameters
    ----------
    model : Model
        Any model. The sum is over the states that obey its evidence and constraints.
    clamps : int, default 0
        How many times to split every open branch on the two states of one variable, up to 16.
        Each doubles the work, and never loosens either bound.
    time_limit : float, optional
        Seconds to spend on larger tables, which give a tighter bracket.
    memory_limit : float, optional
        Bytes to spend on larger tables. The time grows in proportion.

    Returns
    -------
    Bounds
        With `lower` ≤ log Z ≤ `upper`, and their `gap`.

    Examples
    --------
    >>> import meshcut
    >>> triangle = meshcut.Model([0, 0, 0], [(0, 1), (1, 2), (0, 2)], [1, 1, -1])
    >>> bounds = meshcut.bound_log_z(triangle)
    >>> print(f"{bounds.lower:.6f} {bounds.upper:.6f}")
    2.527545 2.527545
    """
    require_model(model)
    clamps = whole_number(clamps, "clamps")
    if clamps > MOST_CLAMPS and np.count_nonzero(model.observed == UNOBSERVED) > MOST_CLAMPS:
        raise LimitError(
            f"clamps is {clamps}, but each one doubles the work; use at most {MOST_CLAMPS}"
        )
    budget, started = Budget(time_limit, memory_limit), clock.now()
    may_spend = memory_limit is not None or math.isfinite(budget.seconds_left)
    with budget.catching_ctrl_c():
        root = _Branch({})
        whole = _Tightener(model, root)
        if not may_spend:
            budget.memory = min(budget.memory, max(_DEFAULT_BYTES, 1000 * whole.terms))
        whole.tighten(whole.default_entries, budget)
        seconds = clock.now() - started + 1e-3
        depth, branches = _clamp(model, root, clamps, budget)
        stopped = budget.stop_reason()
        if may_spend:
            whole.spend(seconds, budget)
    stopped = Status.INTERRUPTED if budget.interrupted else stopped
    return Bounds(*_tightest(root), depth, branches, stopped)


def _clamp(model: Model, root: _Branch, clamps: int, budget: Budget) -> tuple[int, int]:
    """Split the open branches, and return the depth reached and the number of branches.

    It goes breadth first, so that a run with more clamps begins by repeating one with fewer.
    """
    waiting, depth, branches = deque([root]), 0, 1
    known = root.lower
    while waiting and len(waiting[0].clamped) < clamps and not budget.stop_reason():
        branch = waiting.popleft()
        if branch.next_clamp is None or branch.upper < known + _LOG_NEGLIGIBLE_SHARE:
            continue
        label = model.labels[branch.next_clamp]
        off = _bound_branch(model, {**branch.clamped, label: 0}, budget)
        if budget.stop_reason():
            break
        branch.halves = off, _bound_branch(model, {**branch.clamped, label: 1}, budget)
        waiting.extend(branch.halves)
        known = max(known, *(half.lower for half in branch.halves))
        depth, branches = len(branch.clamped) + 1, branches + 1
    return depth, branches


def _bound_branch(model: Model, clamped: dict[Hashable, int], budget: Budget) -> _Branch:
    branch = _Branch(clamped)
    try:
        model = model.condition(clamped)
    except ModelError:  # the constraints leave no state
        branch.upper = -math.inf
        return branch
    tightener = _Tightener(model, branch)
    tightener.tighten(tightener.default_entries, budget)
    return branch


def _best_clamp(model: Model, above: TreeReweightedEstimate) -> int | None:
    """An uncertain variable with heavy edges that the forests often miss, if there is one."""
    strengths = np.where(hard_edges(model), _STRENGTH_OF_A_CONSTRAINT, np.abs(model.weights))
    missed = (1 - np.asarray(above.counting.edge)) * strengths
    entropy = entr(above.marginals) + entr(1 - above.marginals)
    scores = entropy * sum_at_ends(model.edges, missed, len(entropy))
    return int(scores.argmax()) if scores.any() else None


def _tightest(branch: _Branch) -> tuple[float, float]:
    """The better of a branch's own bounds and the sum of its halves'."""
    if not branch.halves:
        return branch.lower, branch.upper
    sums = np.logaddexp.reduce([_tightest(half) for half in branch.halves])
    lower, upper = (sums + 4 * UNIT_ROUNDOFF * (np.abs(sums) + 2) * (-1, 1)).tolist()
    return max(branch.lower, lower), min(branch.upper, upper)
