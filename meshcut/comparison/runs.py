"""Running each method into a row. One that cannot run costs no other its row."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from meshcut import baselines
from meshcut.arrays import Floats
from meshcut.baselines.loops import LoopSeries, loop_series
from meshcut.baselines.result import Estimate
from meshcut.budget import Budget
from meshcut.comparison import METHODS
from meshcut.comparison.rows import Row, answered, result_of, score
from meshcut.energy.objective import free_energy
from meshcut.errors import ArgumentError, LimitError, MeshcutError
from meshcut.model.core import UNOBSERVED, Model
from meshcut.solution import Solution, Status
from meshcut.solver.certify import solve

INTERRUPTED = "Interrupted by Ctrl-C."

_KIKUCHI_WORK = 5e8
_LOOP_WORK, _LOOP_WORK_AN_EDGE = 5e7, 200
_CUTOFFS = (*range(3, 13), 16, 24, 32)

Run = Callable[[Row], None]


@dataclass(frozen=True)
class Settings:
    """`seeds` is the number of random starts beside the uniform one. Limits are for each run."""

    methods: Sequence[str] = METHODS
    epsilon: float = 1e-6
    schedules: Sequence[str] = ("sequential",)
    seeds: int = 0
    damping: float = 0.0
    max_cycle: int = 4
    time_limit: float | None = None
    memory_limit: float | None = None


def compare(
    model: Model,
    settings: Settings,
    own_marginals: Mapping[str, Floats],
    on_start: Callable[[str], None],
) -> list[Row]:
    """The scored rows. After Ctrl-C, those that remain have the note `INTERRUPTED`."""
    own_rows = [_own_row(model, name, marginals) for name, marginals in own_marginals.items()]
    on_start("loading kernels")
    _warm_up(settings)
    runner = _Runner(model, settings)
    interrupted = False
    for row, run in runner.plan():
        if not interrupted:
            try:
                on_start(row.name)
                _run_timed(row, run)
            except KeyboardInterrupt:
                row.note = INTERRUPTED
            interrupted = row.note == INTERRUPTED
        else:
            row.note = INTERRUPTED
        runner.rows.append(row)
    rows = runner.rows + own_rows
    score(rows, model.observed == UNOBSERVED)
    return rows


def _run_timed(row: Row, run: Run) -> None:
    started = time.perf_counter()
    try:
        run(row)
    except MeshcutError as error:
        row.note = str(error)
    except MemoryError:
        row.note = "the machine ran out of memory"
    else:
        row.seconds = time.perf_counter() - started


def _warm_up(settings: Settings) -> None:
    """Run on a tiny model with two optima, so that no row's time includes loading its kernels."""
    clique = Model.from_ising([0.01, 0, 0, 0], list(itertools.combinations(range(4), 2)), 0.8)
    runner = _Runner(clique, replace(settings, epsilon=1e-3, seeds=0, time_limit=None))
    for row, run in runner.plan():
        _run_timed(row, run)


def _bethe_bound(model: Model) -> str | None:
    """−F at any point is at most the Bethe optimum, which is at most log Z if balanced."""
    return None if model.kind == "frustrated" else "lower"


def _own_row(model: Model, name: str, marginals: Floats) -> Row:
    try:
        log_z = -free_energy(model, marginals)
    except ArgumentError as cause:
        raise ArgumentError(f"{name}: {cause}") from None
    result = Estimate(log_z, marginals, converged=False)
    return Row("marginals", name, log_z, bound=_bethe_bound(model), result=result)


class _Runner:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.rows: list[Row] = []

    def plan(self) -> Iterator[tuple[Row, Run]]:
        """Each empty row, with the function that fills it."""
        model, settings = self.model, self.settings
        timed = {"time_limit": settings.time_limit}
        seeds = range(settings.seeds)
        starts: dict[str, dict[str, object]] = {"uniform" if seeds else "": {}}
        starts.update({f"seed {seed}": {"start": "random", "seed": seed} for seed in seeds})

        def estimating(
            function: Callable[..., Estimate], bound: str | None, **options: object
        ) -> Run:
            return partial(_estimate, partial(function, model, **options), bound)

        runs: dict[str, dict[str, Run]] = {
            "meshcut": {"": self._certify},
            "exact": {"": estimating(baselines.exact, "exact", memory_limit=settings.memory_limit)},
            "loopy_bp": {
                f"{schedule}, {name}".rstrip(", "): estimating(
                    baselines.loopy_bp, _bethe_bound(model),
                    schedule=schedule, damping=settings.damping, **start, **timed,
                )
                for schedule in settings.schedules
                for name, start in starts.items()
            },
            "trw": {"": estimating(baselines.trw, "upper", **timed)},
            "mean_field": {
                name: estimating(baselines.mean_field, "lower", **start, **timed)
                for name, start in starts.items()
            },
            "generalized_bp": {
                "": estimating(
                    baselines.generalized_bp, None,
                    max_cycle=settings.max_cycle, max_work=_KIKUCHI_WORK, **timed,
                )
            },
            "loop_series": {"": self._correct_by_loops},
        }  # fmt: skip
        for method in METHODS:
            if method in settings.methods:
                yield from ((Row(method, variant), run) for variant, run in runs[method].items())

    def _solve(self) -> Solution:
        limits = self.settings
        return solve(
            self.model,
            limits.epsilon,
            time_limit=limits.time_limit,
            memory_limit=limits.memory_limit,
        )

    def _certify(self, row: Row) -> None:
        row.result = solution = self._solve()
        row.log_z, row.log_z_upper = solution.log_z, solution.log_z_upper
        row.converged, row.bound = solution.status == Status.CERTIFIED, _bethe_bound(self.model)
        if not row.converged:
            row.note = INTERRUPTED if solution.status == Status.INTERRUPTED else solution.message

    def _correct_by_loops(self, row: Row) -> None:
        """At meshcut's point or, if that is not stationary, at BP's best fixed point."""
        fixed_points = [run for run in answered(self.rows, "loopy_bp") if run.converged]
        best = max(fixed_points, key=lambda run: run.log_z or 0.0, default=None)
        solution = result_of(self.rows, "meshcut") or self._solve()
        if solution.status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        try:
            where, (series, cutoff) = "meshcut", self._longest_series(solution)
        except ArgumentError:
            if best is None or best.result is None:
                raise MeshcutError(
                    "it needs a stationary point of the Bethe free energy, and neither meshcut "
                    "nor loopy_bp ended at one"
                ) from None
            where, (series, cutoff) = best.name, self._longest_series(best.result)
        row.log_z = None if math.isnan(series.log_z) else series.log_z
        row.converged = series.complete
        row.bound = "exact" if series.complete and row.log_z is not None else None
        row.variant = "" if series.complete else f"to {cutoff} edges"
        extent = "The whole series" if series.complete else "Cut off by the limit on work"
        row.note = (
            f"{extent}: {len(series.terms):,} terms at the point of {where}. {series.message}"
        )

    def _longest_series(self, point: Solution | Estimate) -> tuple[LoopSeries, int | None]:
        work = _LOOP_WORK + _LOOP_WORK_AN_EDGE * len(self.model.edges)
        series = partial(loop_series, self.model, point, max_work=work)
        budget = Budget(self.settings.time_limit)
        with suppress(LimitError):
            return series(), None
        longest = series(max_edges=_CUTOFFS[0]), _CUTOFFS[0]
        with suppress(LimitError):
            for cutoff in _CUTOFFS[1:]:
                if budget.stop_reason():
                    break
                longest = series(max_edges=cutoff), cutoff
        if not len(longest[0].terms):
            raise LimitError(
                f"no loop has {longest[1]} edges or fewer, and the limits on work and time "
                "allowed no search for longer ones"
            )
        return longest


def _estimate(method: Callable[[], Estimate], bound: str | None, row: Row) -> None:
    row.result = result = method()
    row.log_z, row.converged, row.bound = result.log_z, result.converged, bound
    if not result.converged:
        row.note = (
            f"Stopped after {result.iterations:,} iterations, with a residual of "
            f"{result.residual:.2g}."
        )
