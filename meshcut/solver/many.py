"""`solve_many`: small models share one box, and those that stay open take turns on the threads."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import as_completed
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from meshcut.arrays import positive_number, whole_number
from meshcut.energy.problem import Reduction
from meshcut.energy.rounding import term_allowance
from meshcut.errors import ArgumentError
from meshcut.model.core import Model, require_model
from meshcut.model.counting import BETHE, CountingLike, checked_counting, is_tree_reweighted
from meshcut.runtime.bar import Counter, counting_up
from meshcut.runtime.budget import Budget, Status
from meshcut.runtime.machine import usable_cores
from meshcut.runtime.threads import Threads
from meshcut.runtime.workers import Workers
from meshcut.solution import Solution
from meshcut.solver.api import search_reduction
from meshcut.solver.bound.on_a_box import crude_bracket
from meshcut.solver.context import Context, Costs
from meshcut.solver.report import Report
from meshcut.solver.run import Ending
from meshcut.solver.side_by_side import search_side_by_side
from meshcut.solver.types import NO_BRACKET

# A load is a count of variables and edges. Past the first, a model gains little from company.
_SMALL_LOAD, _BATCH_LOAD, _BYTES_PER_LOAD = 10_000, 200_000, 3000
# A first, short turn for each model finds the easy ones, and shows how many must share the rest.
_SHARE_FOR_TRIALS, _LONGEST_SMALL_TRIAL = 1 / 8, 0.1
# After a stop, the results still take this long: for each model, and for each unit of load.
_SECONDS_PER_MODEL, _SECONDS_PER_LOAD = 1e-4, 3e-7


def solve_many(
    models: Iterable[Model],
    epsilon: float = 1e-6,
    *,
    counting: CountingLike = BETHE,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    branch_limit: int | None = None,
    progress: Counter | bool | None = None,
) -> list[Solution]:
    """Solve each of many models as `solve` would, sharing kernel calls and cores among them.

    The models may differ in size and kind. Easy ones finish first, and hard ones share the time
    that is left. A limit, or Ctrl-C, returns what is known of each, so check each `status`.

    Parameters
    ----------
    models : iterable of Model
    epsilon : float
        The widest gap to accept for each model, in nats.
    counting : Counting or {"bethe", "trw", "mean-field"}
        For every model. "trw" is worked out on each model's own graph.
    time_limit, memory_limit : float, optional
        In seconds and bytes, for the whole call.
    branch_limit : int, optional
        As in `solve`, for each model.
    progress : callable or bool, optional
        Called with `(done, total)` as models finish; True draws a bar on standard error.

    Returns
    -------
    list of Solution
        In the order of `models`. Small models are solved in batches, and their `stats` give the
        costs of the whole batch.

    Examples
    --------
    >>> import meshcut
    >>> triangle = [(0, 1), (1, 2), (0, 2)]
    >>> models = [meshcut.Model([-3, -3, -2], triangle, weight) for weight in (1.0, 3.0)]
    >>> for result in meshcut.solve_many(models):
    ...     print(result.status, round(result.log_z, 4))
    certified 0.2497
    certified 1.2896
    """
    epsilon = positive_number(epsilon, "epsilon")
    if branch_limit is not None:
        branch_limit = whole_number(branch_limit, "branch_limit")
    if isinstance(models, Model | str) or not isinstance(models, Iterable):
        raise ArgumentError(
            f"models must be a list of models, not {models!r:.60}; for one model, use solve"
        )
    checked_counting(counting, Model([], [], []))  # a wrong name is no model's fault
    models, budget = list(models), Budget(time_limit, memory_limit)
    with budget.catching_ctrl_c(), counting_up(progress, "Solving") as count:
        jobs = []
        for number, model in enumerate(models):
            with _naming(number):
                jobs.append(_Job(number, model, epsilon, counting, budget))
        budget.hold_back(sum(_SECONDS_PER_MODEL + _SECONDS_PER_LOAD * job.load for job in jobs))
        call = _Call(sorted(jobs, key=lambda job: job.load), epsilon, budget, branch_limit, count)
        try:
            call.run()
        except KeyboardInterrupt:
            budget.interrupted = True
        return call.solutions(jobs)


@contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except ArgumentError as error:
        raise ArgumentError(f"models[{number}]: {error}") from None


class _Job:
    """One model, and the best that is known of it."""

    def __init__(
        self, number: int, model: Model, epsilon: float, counting: CountingLike, budget: Budget
    ) -> None:
        require_model(model)
        counting = checked_counting(counting, model, budget)
        self.number, self.load = number, len(model.theta) + len(model.edges)
        self.reduction = Reduction(model, counting, constrained=True)
        self.is_constrained = bool(self.reduction.forbidden.any())
        self._is_trw = is_tree_reweighted(counting, model)
        self.report, self.costs = Report(self.reduction), Costs()
        self.target = self.report.target(epsilon)
        # The status stays `TIME_LIMIT` for as long as the model waits for a longer turn.
        self.ending = Ending(NO_BRACKET, Status.TIME_LIMIT)

    @property
    def is_waiting(self) -> bool:
        return self.ending.status is Status.TIME_LIMIT

    def search(self, budget: Budget, branch_limit: int | None) -> None:
        """Search this model by itself, and keep what earlier turns have proved."""
        workers, is_trw = Workers(None, budget), self._is_trw
        context = Context(budget, workers, branch_limit=branch_limit, is_tree_reweighted=is_trw)
        with closing(context), _naming(self.number):
            ending, _ = search_reduction(self.reduction, self.target, context, lambda _: None)
        slack = term_allowance(self.reduction.problem) / 4
        status = Status.TIME_LIMIT if budget.stop_reason() else ending.status
        bracket = self.ending.bracket.merged(ending.bracket, slack)
        self.ending, self.costs = ending._replace(bracket=bracket, status=status), context.costs


@dataclass
class _Call:
    """What one call asks for, with its models from the smallest to the largest."""

    jobs: list[_Job]
    epsilon: float
    budget: Budget
    branch_limit: int | None
    count: Counter
    done: int = 0

    def run(self) -> None:
        self._note_done(0)
        for batch in self._batches():
            if len(batch) > 1 and not self.budget.stop_reason():
                with suppress(MemoryError):  # each model may still fit by itself
                    self._search_together(batch)
        cores = usable_cores()
        if len(waiting := [job for job in self.jobs if job.is_waiting]) > cores:
            self._take_turns(waiting, cores, is_trial=True)
        self._take_turns([job for job in waiting if job.is_waiting], cores)
        # Any time that is left, and all of the memory, now go to one model at a time.
        cramped = [job for job in waiting if job.ending.status is Status.MEMORY_LIMIT]
        cramped = cramped if min(cores, len(waiting)) > 1 else []
        self._take_turns([job for job in waiting if job.is_waiting] + cramped, 1)

    def solutions(self, jobs: list[_Job]) -> list[Solution]:
        """Return what is known of each. Ctrl-C marks only the models that it has left open."""
        unmarked, solutions = self.budget.share(math.inf), []
        for job in jobs:
            ending = job.ending
            if ending.bracket is NO_BRACKET and job.is_constrained:
                job.search(self.budget.share(-1.0), 0)
                ending = job.ending
            elif ending.bracket.gap > job.target and job.is_waiting and not job.is_constrained:
                crude = crude_bracket(job.reduction.problem)
                ending = ending._replace(bracket=crude.merged(ending.bracket))
            if job.is_waiting and self.budget.interrupted:
                ending = ending._replace(status=Status.INTERRUPTED)
            solutions.append(job.report.solution(ending, self.epsilon, job.costs, unmarked))
        statuses = {solution.status for solution in solutions}
        if self.budget.interrupted and jobs and Status.INTERRUPTED not in statuses:
            # A caller in a loop must still learn of it, however late it came.
            solutions[-1] = job.report.solution(ending, self.epsilon, job.costs, self.budget)
        return solutions

    def _batches(self) -> Iterator[list[_Job]]:
        """Group the small models that belief propagation can take as they are."""
        most, batch, load = min(_BATCH_LOAD, self.budget.memory / _BYTES_PER_LOAD), list[_Job](), 0
        for job in self.jobs:
            is_plain = not job.is_constrained and job.reduction.problem.is_interior.all()
            if is_plain and job.load <= _SMALL_LOAD:
                if load + job.load > most:
                    yield batch
                    batch, load = [], 0
                batch.append(job)
                load += job.load
        yield batch

    def _search_together(self, batch: list[_Job]) -> None:
        # A hard model can slow its batch, so the others keep time for turns of their own.
        budget = self.budget.share(self.budget.seconds_left / 2)
        problems = [job.reduction.problem for job in batch]
        targets = np.array([job.target for job in batch])
        with closing(Context(budget, Workers(None, budget))) as context:
            endings = search_side_by_side(problems, targets, context, self.budget)
        for job, ending in zip(batch, endings, strict=True):
            job.ending, job.costs = ending, context.costs
        self._note_done(sum(not job.is_waiting for job in batch))

    def _take_turns(self, jobs: list[_Job], cores: int, is_trial: bool = False) -> None:
        """Search each model by itself, in its share of the memory and of the time left."""
        cores = min(cores, len(jobs))

        def turn(place: int, job: _Job) -> bool:
            """Return whether the model has just finished."""
            if self.budget.stop_reason():
                return False
            seconds = self.budget.seconds_left * cores / (len(jobs) - place)
            if is_trial:
                longest = _LONGEST_SMALL_TRIAL if job.load <= _SMALL_LOAD else math.inf
                seconds = min(_SHARE_FOR_TRIALS * seconds, longest)
            budget, was_waiting = self.budget.share(seconds), job.is_waiting
            budget.memory /= cores
            job.search(budget, self.branch_limit)
            return was_waiting and not job.is_waiting

        with Threads(cores) as threads:
            try:
                turns = [threads.submit(turn, *pair) for pair in enumerate(jobs)]
                for ended in as_completed(turns):
                    if ended.result():
                        self._note_done(1)
            except BaseException:
                self.budget.interrupted = True  # which stops the other threads
                raise

    def _note_done(self, more: int) -> None:
        self.done += more
        self.count(self.done, len(self.jobs))
