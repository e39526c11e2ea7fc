"""Running each method on one model into a row. One that cannot run costs no other its row."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from meshcut import baselines
from meshcut.arrays import one_of, positive_number, whole_number
from meshcut.baselines.local_search import checked_damping, is_bethe
from meshcut.baselines.loops import LoopSeries, loop_series
from meshcut.baselines.result import Estimate
from meshcut.clamping import MOST_CLAMPS
from meshcut.clamping.api import solve_clamped
from meshcut.comparison import METHODS, MOST_SEEDS, SCHEDULES, own
from meshcut.comparison.rows import INTERRUPTED, Row, answered, result_of
from meshcut.energy.objective import free_energy
from meshcut.errors import ArgumentError, LimitError, MeshcutError
from meshcut.model.constraints import require_unconstrained
from meshcut.model.core import UNOBSERVED, Model
from meshcut.model.counting import BETHE, Counting
from meshcut.runtime.budget import Budget
from meshcut.sampling.api import Sampler
from meshcut.solution import Status
from meshcut.solver.api import solve
from meshcut.studies.inputs import several

_WITH_COUNTING = ("meshcut", "loopy_bp", "clamped")
_BOUNDS = {"exact": "exact", "trw": "upper", "mean_field": "lower"}  # on the true log Z
_KIKUCHI_WORK = 5e8
_LOOP_WORK, _LOOP_WORK_AN_EDGE = 5e7, 200
_CUTOFFS = (*range(3, 13), 16, 24, 32)
_USUAL_SECONDS = 30.0
_GRACE_SECONDS = 0.5  # in which methods still return their starting points
_NO_TIME = 1e-9
_TRIAL_DRAWS, _FEWEST_DRAWS = 4, 10
_SHARE_FOR_TRIAL, _SHARE_FOR_DRAWS = 0.3, 0.7  # of the time left


@dataclass
class Settings:
    """The arguments of `compare` that the methods need. Making it checks them."""

    methods: Any
    epsilon: float
    schedules: Any
    seeds: int
    damping: float
    max_cycle: int
    clamps: int
    draws: int
    time_limit: float | None
    memory_limit: float | None
    branch_limit: int | None

    def __post_init__(self) -> None:
        self.methods, self.functions = own.split_methods(self.methods)
        self.epsilon = positive_number(self.epsilon, "epsilon")
        schedules = several(self.schedules) or SCHEDULES[:1]
        self.schedules = [one_of(SCHEDULES, each, "schedule") for each in schedules]
        checked_damping(self.damping)
        whole_number(self.seeds, "seeds", most=MOST_SEEDS)
        whole_number(self.max_cycle, "max_cycle", least=2)
        whole_number(self.clamps, "clamps", most=MOST_CLAMPS)
        whole_number(self.draws, "draws")
        whole_number(0 if self.branch_limit is None else self.branch_limit, "branch_limit")
        Budget(self.time_limit, self.memory_limit)


def _planned(settings: Settings) -> Iterator[tuple[Row, dict[str, Any]]]:
    """The blank row of each run, in order, with the options of its method."""
    starts: dict[str, dict[str, Any]] = {"uniform" if settings.seeds else "": {}}
    starts |= {f"seed {seed}": {"start": "random", "seed": seed} for seed in range(settings.seeds)}
    variants: dict[str, dict[str, dict[str, Any]]] = {
        "exact": {"": {"memory_limit": settings.memory_limit}},
        "loopy_bp": {
            f"{each}, {name}".rstrip(", "): {"schedule": each, "damping": settings.damping, **start}
            for each, (name, start) in itertools.product(settings.schedules, starts.items())
        },
        "mean_field": starts,
        "generalized_bp": {"": {"max_cycle": settings.max_cycle, "max_work": _KIKUCHI_WORK}},
        "clamped": {"": {"clamps": settings.clamps}},
    }
    methods = [method for method in METHODS if method in settings.methods]
    if "exact" in methods and settings.draws:
        methods.insert(methods.index("exact") + 1, "samples")
    for method in *methods, *settings.functions:
        for variant, options in variants.get(method, {"": {}}).items():
            row, function = Row(method, variant), settings.functions.get(method)
            row.uses_counting = method in _WITH_COUNTING or own.takes_counting(function)
            yield row, options


class Clock:
    """Shares one budget among the runs on models that have these numbers of countings."""

    def __init__(self, settings: Settings, budget: Budget, countings: list[int]) -> None:
        # Samples count as one run with exact inference, which fails quickly if it needs them.
        rows = [row for row, _ in _planned(settings) if row.method != "samples"]
        runs = (sum(countings) if row.uses_counting else len(countings) for row in rows)
        self._budget, self._runs_left = budget, sum(runs)

    def run(self, row: Row, fill: Callable[[float], None]) -> None:
        """Let `fill` have the row's seconds, or note why it cannot. Ctrl-C stops all the rest."""
        # Most runs end early, so each may take up to twice an even share of what is left.
        left, share = self._budget.seconds_left, 2 / (max(self._runs_left, 1) + 1)
        self._runs_left -= row.method != "samples"
        try:
            if self._budget.interrupted:
                raise KeyboardInterrupt
            if left < -_GRACE_SECONDS:
                raise LimitError("Time ran out before it started; raise the time limit.")
            fill(max(left * share, _NO_TIME))
        except MeshcutError as error:
            row.note = str(error)
        except MemoryError:
            row.note = "the machine ran out of memory"
        except KeyboardInterrupt:
            row.note = INTERRUPTED
        self._budget.interrupted = row.note == INTERRUPTED


def warm_up(settings: Settings, frustrated: bool) -> None:
    """Run on tiny models with several optima, so that no row's time includes loading kernels."""
    pairs = list(itertools.combinations(range(4), 2))
    settings = replace(settings, epsilon=1e-3, seeds=0, clamps=1, branch_limit=20)
    for coupling in (0.8, [1.5] * 5 + [-1.5]) if frustrated else (0.8,):
        runner = Runner(Model.from_ising([0.01, 0, 0, 0], pairs, coupling), settings, [])
        rows = runner.run(BETHE, Clock(settings, Budget(), [1]), lambda name: None)
        if any(row.note == INTERRUPTED for row in rows):
            raise KeyboardInterrupt


class Runner:
    """Runs the methods on one model, for one choice of counting numbers after another.

    A method that takes no counting numbers runs once, and its row is repeated.
    """

    def __init__(self, model: Model, settings: Settings, given: list[own.Given]) -> None:
        self._model, self._settings, self._given = model, settings, given
        self._counting, self._rows, self._once = BETHE, list[Row](), dict[str, Row]()

    def run(self, counting: Counting, clock: Clock, on_start: Callable[[str], object]) -> list[Row]:
        self._counting, self._rows = counting, []
        for row, options in _planned(self._settings):
            if row.method == "samples" and self._rows[-1].note in ("", INTERRUPTED):
                continue  # They are needed only where exact inference, the row before, has failed.
            if (name := row.name) not in self._once:
                clock.run(row, partial(self._fill, row, options, on_start))
                if not row.uses_counting:
                    self._once[name] = row
            self._rows.append(copy(self._once.get(name, row)))
        for name, marginals, note in self._given:
            self._rows.append(Row("marginals", name, note=note))
            self._rows[-1].result = Estimate(math.nan, marginals, False)
        for row in self._rows:  # One that has only marginals gets −F there, as its log Z.
            if row.log_z is None and row.result is not None and row.method != "samples":
                value = -free_energy(self._model, row.result.marginals, counting)
                row.uses_counting = True
                if math.isfinite(value):
                    row.log_z, row.bound = value, self._bound()
                else:
                    row.note = f"They break a hard constraint, so F is infinite. {row.note}".strip()
        return self._rows

    def _bound(self) -> str | None:
        """−F anywhere is under log Z for mean field, and for Bethe on a balanced model."""
        if np.isinf(self._counting.edge).all():
            return "lower"
        return "lower" if is_bethe(self._counting) and self._model.kind != "frustrated" else None

    def _fill(self, row: Row, options: dict[str, Any], on_start: Any, seconds: float) -> None:
        """Run the row's method for at most these seconds, which may be infinite."""
        on_start(row.name)
        model, settings, started = self._model, self._settings, time.perf_counter()
        # Exact inference has nothing to show if it is stopped, and its memory limits it.
        seconds = _USUAL_SECONDS if math.isinf(seconds) and row.method != "exact" else seconds
        options = options | {"counting": self._counting} if row.uses_counting else options
        if row.method in settings.functions:
            own.run_function(partial(settings.functions[row.method], **options), model, row)
        elif row.method == "samples":
            _sample_marginals(model, settings.draws, Budget(seconds, settings.memory_limit), row)
        elif row.method == "loop_series":
            self._correct_by_loops(row, Budget(seconds))
        elif row.method in ("meshcut", "clamped"):
            row.result = result = self._solve(seconds, **options)
            row.log_z, row.log_z_upper = result.log_z, result.log_z_upper
            row.converged, row.bound = result.status == Status.CERTIFIED, self._bound()
            if not row.converged:
                row.note = INTERRUPTED if result.status == Status.INTERRUPTED else result.message
        else:
            result = getattr(baselines, row.method)(model, time_limit=seconds, **options)
            row.result, row.log_z, row.converged = result, result.log_z, result.converged
            row.bound = self._bound() if row.uses_counting else _BOUNDS.get(row.method)
            if not result.converged:
                steps, residual = result.iterations, result.residual
                row.note = f"Stopped after {steps:,} iterations, with a residual of {residual:.2g}."
        row.seconds = time.perf_counter() - started

    def _solve(self, seconds: float, **options: Any) -> Any:
        for name in ("epsilon", "memory_limit", "branch_limit"):
            options[name] = getattr(self._settings, name)
        solver = solve_clamped if "clamps" in options else solve
        return solver(self._model, time_limit=seconds, **options)

    def _correct_by_loops(self, row: Row, budget: Budget) -> None:
        """At meshcut's point or, if that is not stationary, at BP's best fixed point."""
        require_unconstrained(self._model, "loop_series")
        rows = self._rows if is_bethe(self._counting) else []
        solution = result_of(rows, "meshcut") or self._solve(max(budget.seconds_left / 2, _NO_TIME))
        if solution.status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        points = {"meshcut": solution}
        if settled := [run for run in answered(rows, "loopy_bp") if run.converged]:
            best = max(settled, key=lambda run: run.log_z or 0.0)
            points[best.name] = best.result
        for where, point in points.items():
            with suppress(ArgumentError):
                series, cutoff = _longest_series(self._model, point, budget)
                extent = "The whole series" if series.complete else "Cut off by the limit on work"
                terms = f"{len(series.terms):,} terms at the point of {where}"
                row.note = f"{extent}: {terms}. {series.message}"
                row.log_z = None if math.isnan(series.log_z) else series.log_z
                row.converged = series.complete
                row.bound = "exact" if series.complete and row.log_z is not None else None
                row.variant = "" if series.complete else f"to {cutoff} edges"
                return
        raise MeshcutError(
            "it needs a stationary point of the Bethe free energy, and neither meshcut "
            "nor loopy_bp ended at one"
        )


def _longest_series(model: Model, point: Any, budget: Budget) -> tuple[LoopSeries, int | None]:
    """The whole series, or else the one with the largest cut-off that the limits allow."""

    def series(cutoff: int | None) -> LoopSeries:
        if (seconds := budget.seconds_left) <= 0:
            raise LimitError("time ran out before any loop was listed; raise the time limit")
        work = _LOOP_WORK + _LOOP_WORK_AN_EDGE * len(model.edges)
        return loop_series(model, point, max_edges=cutoff, max_work=work, time_limit=seconds)

    with suppress(LimitError):
        return series(None), None
    longest = series(_CUTOFFS[0]), _CUTOFFS[0]
    with suppress(LimitError):
        for cutoff in _CUTOFFS[1:]:
            longest = series(cutoff), cutoff
    if not len(longest[0].terms):
        raise LimitError(
            f"no loop has {longest[1]} edges or fewer, and the limits on work and time "
            "allowed no search for longer ones"
        )
    return longest


def _sample_marginals(model: Model, most: int, budget: Budget, row: Row) -> None:
    """Fill the row from as many draws as time and memory allow, up to `most`.

    A trial fixes their number beforehand, since to stop when time runs out would bias them.
    """
    most = min(most, max(int(budget.memory / 2 / (len(model.theta) + 1)), _FEWEST_DRAWS))
    sampler, generator = Sampler(model, most, budget), np.random.default_rng(0)
    before = budget.seconds_left
    sampler.draws(_TRIAL_DRAWS, generator, budget.share(_SHARE_FOR_TRIAL * before))
    each = max(before - budget.seconds_left, 1e-9) / _TRIAL_DRAWS
    count = min(most, int(_SHARE_FOR_DRAWS * budget.seconds_left / each))
    if count < min(most, _FEWEST_DRAWS):
        raise LimitError(f"an exact draw takes about {each:.2g} s; raise the time limit")
    marginals = sampler.draws(count, generator, budget).mean(axis=0)
    q = marginals[model.observed == UNOBSERVED]
    errors = np.sqrt(q * (1 - q) / max(count - 1, 1)) if len(q) else np.zeros(1)
    row.result = Estimate(math.nan, marginals, True, labels=model.labels, shape=model.shape)
    row.draws, row.standard_error = count, float(errors.mean())
    row.note = (
        f"The marginals of {count:,} exact draws stand in for the exact ones. Their standard "
        f"error is {errors.mean():.2g} on average, and at most {errors.max():.2g}."
    )
