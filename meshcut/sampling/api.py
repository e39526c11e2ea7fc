"""`meshcut.sample`: chooses an exact sampler for a model, and shares the draws among the cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshcut.arrays import Flags, whole_number
from meshcut.elimination.buckets import Buckets
from meshcut.elimination.passes import LOGITS, whole_buckets
from meshcut.errors import ArgumentError, FrustratedError, LimitError
from meshcut.model.core import UNOBSERVED, Model
from meshcut.model.huge_terms import within_precision
from meshcut.model.potential import Potential
from meshcut.runtime.bar import Counter, counting_up
from meshcut.runtime.budget import Budget, Status, Stopped, describe_bytes
from meshcut.runtime.machine import usable_cores
from meshcut.runtime.threads import Threads
from meshcut.sampling.backwards import Backwards
from meshcut.sampling.coupling import Coupling

_CHEAP_ENTRIES = 1 << 24  # elimination takes a tenth of a second, so no chains are tried
_STEPS_PER_ENTRY = 8  # an entry of a table costs about as much as this many steps of a sweep
_SMALL_COMPONENT = 12  # variables, or independent cycles
_MOST_BATCHES, _LEAST_STATES_IN_A_BATCH = 200, 20_000
_APPROXIMATIONS = "solve_clamped (`meshcut solve --clamps`) for approximate marginals"


def sample(
    model: Model,
    count: int,
    *,
    seed: int | np.random.Generator | None = None,
    time_limit: float | None = 60,
    memory_limit: float | None = None,
    progress: Counter | bool | None = None,
) -> NDArray[np.int8]:
    """Draw exact, independent samples from the model's own distribution p(x).

    A narrow model is sampled by elimination, and a wide one that is attractive or balanced by
    coupling from the past. The result is all the draws or an error, and never an approximation.

    Parameters
    ----------
    model : Model
        Its evidence and hard constraints hold in every draw.
    count : int
        The number of draws.
    seed : int or numpy.random.Generator, optional
        A seed gives the same draws on any number of cores.
    time_limit : float or None
        Seconds for the whole call. None is no limit.
    memory_limit : float, optional
        Bytes for the draws and the tables. The default is half of the free memory.
    progress : bool or callable, optional
        True shows a bar on standard error. A function is called with (draws made, count).

    Returns
    -------
    numpy.ndarray
        Zeros and ones, of shape (count, n). The type is int8, so convert it before a matrix
        product of draws, which would overflow.

    Raises
    ------
    FrustratedError
        If the model is frustrated, and too wide for elimination.
    LimitError
        If the draws do not fit in memory, or are not all made within the time limit.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([0, 0], [], []).forbid([(0, 1)], (1, 1))
    >>> draws = meshcut.sample(model, 10_000, seed=0)
    >>> draws.shape, draws.mean(axis=0).round(1).tolist(), int(draws.sum(axis=1).max())
    ((10000, 2), [0.3, 0.3], 1)
    """
    count, generator = whole_number(count, "count"), _generator(seed)
    budget = Budget(time_limit, memory_limit)
    with counting_up(progress, "draws") as report:
        return Sampler(model, count, budget).draws(count, generator, budget, report)


def _generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"seed must be a whole number, 0 or more, or a numpy Generator, not {seed!r:.60}"
        ) from None


class Sampler:
    """An exact sampler for each part of a model, chosen for making about `count` draws."""

    def __init__(self, model: Model, count: int, budget: Budget) -> None:
        model = within_precision(model, "sampling")
        if (needed := count * max(len(model.theta), 1)) > budget.memory:
            raise LimitError(
                f"{count:,} draws of {len(model.theta):,} variables take {describe_bytes(needed)}, "
                f"and the memory limit is {describe_bytes(budget.memory)}; ask for fewer at a time"
            )
        self._observed, free = model.observed, np.flatnonzero(model.observed == UNOBSERVED)
        potential = Potential.of(model).without_idle_edges()
        self._parts: list[tuple[NDArray[np.int64], Backwards | Coupling]] = []
        self._done = 0
        tables = budget.share(np.inf)
        tables.memory -= needed
        with self._explaining_a_stop(count):
            for variables, sampler in _samplers(potential, count, tables):
                self._parts.append((free[variables], sampler))

    def draws(
        self,
        count: int,
        generator: np.random.Generator,
        budget: Budget,
        report: Counter = lambda done, total: None,
    ) -> NDArray[np.int8]:
        """All `count` draws, or an error. Those that happen to end early are a biased sample."""
        keys = generator.integers(2**64, size=len(self._parts), dtype=np.uint64)
        rows = np.empty((count, len(self._observed)), dtype=np.int8)
        shared = budget.share(np.inf)

        def fill(numbers: range) -> int:
            shared.check()
            batch = rows[numbers.start : numbers.stop]
            batch[:] = self._observed
            for key, (variables, sampler) in zip(keys, self._parts, strict=True):
                batch[:, variables] = sampler.draws(key, numbers, shared)
            return numbers.stop

        least = min(_LEAST_STATES_IN_A_BATCH // (rows.shape[1] + 1), count // 8)
        size = max(count // _MOST_BATCHES, least, 1)
        batches = [range(count)[first : first + size] for first in range(0, count, size)]
        self._done = 0
        report(0, count)
        with self._explaining_a_stop(count), Threads(usable_cores()) as threads:
            try:
                for self._done in threads.map(fill, batches):
                    report(self._done, count)
            finally:
                shared.interrupted = True  # After Ctrl-C or an error, the other threads must end.
        return rows

    @contextmanager
    def _explaining_a_stop(self, count: int) -> Iterator[None]:
        try:
            yield
        except Stopped as stop:
            if stop.status == Status.INTERRUPTED:
                raise KeyboardInterrupt from None
            chains = [part for _, part in self._parts if isinstance(part, Coupling)]
            if chains and chains[0].longest_apart and not chains[0].has_met:
                raise LimitError(
                    "no exact draws within the time limit: the model is too wide for elimination, "
                    "and its highest and lowest chains had not met after "
                    f"{chains[0].longest_apart:,} sweeps, as happens with strong couplings or two "
                    f"phases; raise the time limit, or use {_APPROXIMATIONS}"
                ) from None
            raise LimitError(
                f"the time limit ran out after {self._done:,} of {count:,} draws, and keeping only "
                "those would bias them; raise the time limit, or ask for fewer"
            ) from None


def _samplers(
    potential: Potential, count: int, budget: Budget
) -> Iterator[tuple[Flags, Backwards | Coupling]]:
    """Sets of whole components, each with its sampler. Chains take what is not eliminated."""
    frustrated, component = potential.frustrated, potential.forest.component
    sizes = np.bincount(component)
    cycles = np.bincount(component[potential.edges[:, 0]], minlength=len(sizes)) - sizes + 1
    # These are narrow whatever the others are, and chains on them might never meet.
    simple = ((sizes <= _SMALL_COMPONENT) | (cycles <= _SMALL_COMPONENT))[component] & ~frustrated
    left = np.zeros_like(frustrated)
    for variables in filter(np.any, (frustrated, simple, ~frustrated & ~simple)):
        part = potential.part(variables)
        buckets = whole_buckets(part, budget.memory / LOGITS, LOGITS, budget)
        if variables is frustrated and buckets is None:
            raise FrustratedError(
                "the model cannot be sampled exactly: it is frustrated, which rules out coupling "
                "from the past, and too wide for elimination within the memory limit of "
                f"{describe_bytes(budget.memory)}; use {_APPROXIMATIONS}, or bound_log_z "
                "(`meshcut bounds`) for a bracket on log Z"
            )
        if buckets is None or (
            variables is not frustrated and _chains_are_quicker(part, buckets, count, budget)
        ):
            left |= variables
        else:
            yield variables, Backwards(part, buckets, budget)
            budget.memory -= LOGITS * buckets.entries.sum()
    if left.any():
        yield left, Coupling(potential.part(left))


def _chains_are_quicker(potential: Potential, buckets: Buckets, count: int, budget: Budget) -> bool:
    if (entries := buckets.entries.sum()) <= _CHEAP_ENTRIES:
        return False
    # The trial may take about as long as one draw's share of the elimination.
    chains, steps = Coupling(potential), _STEPS_PER_ENTRY * entries / max(count, 16)
    return chains.meets_within(int(steps / chains.work_per_sweep), budget)
