"""The most probable state: cuts where they apply, then elimination, then an integer program."""

import math
from collections.abc import Hashable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Ints, frozen
from meshcut.discrete.binary_cut import best_state, roof_dual
from meshcut.discrete.flow import Cutter
from meshcut.errors import LimitError
from meshcut.local.annealing import annealed
from meshcut.model.core import UNOBSERVED, Model
from meshcut.model.huge_terms import swallowing_variable, without_huge_terms
from meshcut.model.potential import Potential
from meshcut.runtime.budget import Budget, Stopped
from meshcut.solution import Status

DEFAULT_SEARCH_SECONDS = 60.0

_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 1e-6, 1e-9
_ELIMINATED_A_SECOND, _MOST_ELIMINATED = 2e8, 4e9  # table entries
_ANNEALING_VISITS, _MOST_SWEEPS, _ANNEALING_RUNS = 1e8, 2000, 4
_VISITS_A_SECOND, _SECONDS_A_TERM = 1e8, 2e-7
_LARGEST_LATE = 500_000  # terms; a larger model is not annealed once the time is up
_TABLE_ENTRIES, _NEIGHBOURHOODS = 1e6, 16
_COOLING = np.geomspace(0.2, 0.002, 20)  # in units of the mean weight
_ADVICE = {
    Status.TIME_LIMIT: "The time ran out; a higher time limit may close the gap.",
    Status.MEMORY_LIMIT: "The memory limit left no room for an exact search.",
    Status.INTERRUPTED: "Ctrl-C stopped the search.",
    Status.STALLED: "The integer program failed: {error}",
    Status.PRECISION_LIMIT: "The model's terms are too large, or too far apart, to show more.",
}


@dataclass(frozen=True, eq=False)
class MapAssignment:
    """The best state found, with a proved bound on the score of every other.

    Attributes
    ----------
    assignment : ndarray of int, shape (n,)
        A state that obeys the evidence and the constraints.
    log_score : float
        The log of its unnormalised weight, offset included.
    labels : sequence
        The variables' labels, in the order of `assignment`.
    log_score_upper : float
        No state scores more.
    status : Status
        "certified" if the two scores meet, within 1e-6 or a part in 10⁹. Otherwise it names what
        kept them apart.
    message : str
        Which methods gave the proof, or what stopped it.

    Examples
    --------
    >>> import meshcut
    >>> triangle = meshcut.Model([1, 2, 1], [(0, 1), (1, 2), (0, 2)], [-2, -2, 0.5])
    >>> best = meshcut.map_assignment(triangle)
    >>> best.assignment.tolist(), best.gap < 1e-9
    ([1, 0, 1], True)
    """

    assignment: Ints
    log_score: float
    labels: Sequence[Hashable] = field(repr=False)
    log_score_upper: float
    status: Status
    message: str = field(repr=False)

    @property
    def gap(self) -> float:
        """The most by which another state can score higher."""
        return self.log_score_upper - self.log_score


def map_assignment(
    model: Model, *, memory_limit: float | None = None, time_limit: float | None = None
) -> MapAssignment:
    """Find the most probable state, and prove how near to the best it is.

    It maximises offset + Σ θ_i x_i + Σ W_ij x_i x_j over the x that obey the evidence and the
    constraints. One minimum cut solves an attractive or balanced model. A frustrated one may need
    a search. A time limit, or Ctrl-C, returns the best state so far with a proved bound.

    Parameters
    ----------
    model : Model
        Any model.
    memory_limit : float, optional
        Bytes. The default is half of the free memory.
    time_limit : float, optional
        Seconds. By default only the search is limited, to a minute; `math.inf` lets it run on.

    Returns
    -------
    MapAssignment
        The `assignment`, its `log_score`, the bound `log_score_upper`, and a `status`.

    Raises
    ------
    LimitError
        If the cut of an attractive or balanced part does not fit in `memory_limit`.

    Examples
    --------
    >>> import meshcut
    >>> triangle = meshcut.Model([1, 2, 1], [(0, 1), (1, 2), (0, 2)], [-2, -2, 0.5])
    >>> best = meshcut.map_assignment(triangle)
    >>> print(best.status, best.assignment, best.log_score)
    certified [1 0 1] 2.5
    """
    budget = Budget(time_limit, memory_limit)
    search = _Search(budget, DEFAULT_SEARCH_SECONDS if time_limit is None else math.inf)
    with budget.catching_ctrl_c(), closing(search.cutter):
        model = without_huge_terms(model)
        # The child process of a large cut starts while its network is being built.
        is_free = model.observed == UNOBSERVED
        search.cutter.prepare(int(is_free.sum() * (1 + len(model.edges) / max(len(is_free), 1))))
        potential = Potential.of(model)
        acting = replace(potential.without_idle_edges(), offset=0.0, error=0.0, drift=0.0)
        found, gap = search.by_balance(acting, is_reduced=False)
    state = model.observed.astype(np.int64)
    state[state == UNOBSERVED] = found
    score = Potential.whole(model).score(state == 1)
    upper = math.nextafter(score + gap + 2 * potential.error, math.inf)
    upper = math.nextafter(upper, math.inf)
    # A fixed field of 1e20 is in the score, and must not excuse a search that was cut short. So
    # the gap is also compared with the size of the terms that the free variables can change.
    doubt = gap + 2 * potential.drift
    stake = float(np.abs(acting.theta).sum() + np.abs(acting.weights).sum())
    stake = stake if swallowing_variable(acting) is None else 0.0
    if _is_closed(upper - score, abs(score)) and _is_closed(doubt, stake):
        status = Status.CERTIFIED
        message = f"No state is better, by {' and '.join(search.proofs) or 'inspection'}."
    else:
        status = budget.stop_reason() or search.stopped or Status.PRECISION_LIMIT
        advice = _ADVICE[status].format(error=search.error)
        message = f"The best state scores at most {doubt:.3g} more. {advice}"
    return MapAssignment(frozen(state), score, model.labels, upper, status, message)


def _is_closed(gap: float, size: float) -> bool:
    return gap <= max(_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE * size)


class _Search:
    """Each method returns an allowed state, and the most by which another can beat it."""

    def __init__(self, budget: Budget, search_seconds: float) -> None:
        self.budget, self.clock = budget, Budget(search_seconds)
        self.proofs: dict[str, None] = {}
        self.stopped: Status | None = None
        self.error = ""
        self.cutter = Cutter()

    @property
    def seconds_left(self) -> float:
        return min(self.budget.seconds_left, self.clock.seconds_left)

    def by_balance(self, potential: Potential, is_reduced: bool) -> tuple[Flags, float]:
        """Cut the balanced components. The others get roof duality, unless they have had it."""
        state, gap = np.zeros(potential.size, dtype=np.bool_), 0.0
        on_frustrated = self._by_components if is_reduced else self._by_roof_duality
        frustrated = np.zeros_like(state) if _is_attractive(potential) else potential.frustrated
        parts = (~frustrated, self._by_cut), (frustrated, on_frustrated)
        for variables, method in parts:
            if not variables.any():
                continue
            part = potential if variables.all() else potential.part(variables)
            try:
                state[variables], more = method(part)
            except Stopped as stop:
                self.stopped = stop.status
                state[variables], more = self._by_guess(part)
            gap += more
        return state, gap * (1 + 4 * UNIT_ROUNDOFF)

    def _by_guess(self, potential: Potential) -> tuple[Flags, float]:
        """The best of a state annealed in half the time left, and the two that suit the forest."""
        terms, wanted = potential.size + len(potential.edges), potential.mean_fields > 0
        visits = min(_ANNEALING_VISITS, _VISITS_A_SECOND * max(self.seconds_left, 0) / 2)
        sweeps = 0 if self.budget.stop_reason() else int(min(visits / terms, _MOST_SWEEPS))
        aligned = potential.forest.flipped
        if self.budget.stop_reason() and terms > _LARGEST_LATE and not potential.forbidden.any():
            state = wanted
        else:
            state = annealed(potential, wanted, sweeps, self.budget)
        state = max(state, aligned, ~aligned, key=partial(potential.score, add=np.sum))
        return state, _shortfall(potential, state, potential.ceiling())

    def _by_cut(self, potential: Potential) -> tuple[Flags, float]:
        self.proofs["a minimum cut"] = None
        is_attractive = _is_attractive(potential)
        flipped = np.zeros(potential.size, np.bool_) if is_attractive else potential.forest.flipped
        return best_state(potential, flipped, self._budget_for_a_cut(potential), self.cutter)

    def _budget_for_a_cut(self, potential: Potential) -> Budget:
        """A cut that is stopped gives nothing, so it leaves time for a guess."""
        reserve = _SECONDS_A_TERM * (potential.size + len(potential.edges))
        budget = self.budget.share(self.budget.seconds_left - reserve)
        budget.check()
        return budget

    def _by_roof_duality(self, potential: Potential) -> tuple[Flags, float]:
        """Fix the variables that roof duality decides, and solve what is left."""
        budget = self._budget_for_a_cut(potential)
        try:
            fixed, bound, error = roof_dual(potential, budget, self.cutter)
        except LimitError:
            return self._by_components(potential)
        if (fixed != UNOBSERVED).any():
            self.proofs["roof duality"] = None
        state, rest = fixed == 1, potential.given(fixed)
        state[fixed == UNOBSERVED], gap = self.by_balance(replace(rest, offset=0.0), True)
        return state, min(gap + error + 2 * rest.drift, _shortfall(potential, state, bound))

    def _by_components(self, potential: Potential, share: float = 1.0) -> tuple[Flags, float]:
        """Elimination, on halves and halves again where it fails. `share` is of the time left."""
        from meshcut.elimination import passes  # deferred: most models need only a cut

        with suppress(Stopped):
            work = min(_MOST_ELIMINATED, _ELIMINATED_A_SECOND * share * self.seconds_left)
            if buckets := passes.whole_buckets(potential, work, 1, self.budget):
                self.proofs["elimination"] = None
                return passes.best_state(potential, buckets, self.budget)
        if self.budget.stop_reason():
            return self._by_guess(potential)
        component = potential.forest.component
        sizes = np.bincount(component)
        if len(sizes) == 1:
            return self._by_search(potential, share)
        ascending = np.argsort(sizes, kind="stable")
        smaller = np.isin(component, ascending[np.cumsum(sizes[ascending]) <= potential.size / 2])
        state = np.empty(potential.size, dtype=np.bool_)
        state[smaller], gap = self._by_components(potential.part(smaller), share / 2)
        state[~smaller], more = self._by_components(potential.part(~smaller), share)
        return state, (gap + more) * (1 + 2 * UNIT_ROUNDOFF)

    def _by_search(self, potential: Potential, share: float) -> tuple[Flags, float]:
        """Annealing and mini-buckets give a bracket, which the integer program may close."""
        from meshcut.discrete import integer_program
        from meshcut.elimination import weighted

        terms = potential.size + len(potential.edges)
        state = self._by_guess(potential)[0]
        states, bound = [state], potential.ceiling()
        with suppress(Stopped):
            budget = self.budget.share(min(share * self.seconds_left, DEFAULT_SEARCH_SECONDS) / 2)
            entries = min(_TABLE_ENTRIES, budget.memory / 100)
            sweeps = int(min(_ANNEALING_VISITS / terms, _MOST_SWEEPS))
            for seed in range(1, _ANNEALING_RUNS):
                budget.check()
                states.append(annealed(potential, state, sweeps, budget, seed))
            if buckets := weighted.mini_buckets(potential, entries, budget):
                typical = np.abs(potential.weights).mean() or np.abs(potential.theta).mean() or 1
                temperatures = max(typical, 1e-50) * _COOLING
                for value in weighted.upper_bounds(potential, buckets, temperatures, budget):
                    bound = min(bound, value)
            states.append(max(states, key=potential.score))
            for seed in range(_NEIGHBOURHOODS):
                states[-1] = _best_nearby(potential, states[-1], entries, budget, seed)
        best = max(states, key=potential.score)
        if _shortfall(potential, best, bound) < _ABSOLUTE_TOLERANCE / 1000:
            self.proofs["mini-buckets"] = None
        elif terms * integer_program.BYTES_A_TERM > self.budget.memory:
            self.stopped = Status.MEMORY_LIMIT
        elif (seconds := share * self.seconds_left) <= 0 or self.budget.interrupted:
            self.stopped = Status.TIME_LIMIT
        else:
            outcome = integer_program.search(potential, seconds, self.budget)
            states += [] if outcome.state is None else [outcome.state]
            # A bound below a known state shows that the library's tolerances have failed.
            if max(map(potential.score, states)) <= outcome.bound < bound:
                self.proofs["an integer program"], bound = None, outcome.bound
            self.stopped, self.error = outcome.stopped or self.stopped, outcome.error or self.error
        best = max(states, key=potential.score)
        return best, _shortfall(potential, best, bound)


def _is_attractive(potential: Potential) -> bool:
    """Whether no flips are needed, which is far quicker to see than which ones are."""
    return bool((potential.signs >= 0).all())


def _best_nearby(
    potential: Potential, state: Flags, most_entries: float, budget: Budget, seed: int
) -> Flags:
    """The best state that differs only on a narrow part, chosen at random."""
    from meshcut.elimination import buckets, order, passes

    readiness = np.random.default_rng(seed).random(potential.size)
    narrow = order.narrow_part(potential.edges, readiness, most_entries, budget)
    rest, is_free = potential.holding(~np.isin(np.arange(potential.size), narrow), state)
    plan = buckets.plan_buckets((np.cumsum(is_free) - 1)[narrow[is_free[narrow]]], rest.edges)
    better = state.copy()
    better[is_free] = passes.best_state(rest, plan, budget)[0]
    return better


def _shortfall(potential: Potential, state: Flags, bound: float) -> float:
    """The distance from the state's score up to the bound, rounded up."""
    score = potential.score(state)
    return bound - score + 4 * UNIT_ROUNDOFF * (abs(bound) + abs(score))
