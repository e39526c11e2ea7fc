"""Turns the end of a search into a `Solution`, with its status, message and statistics."""

import sys
from collections.abc import Callable

from meshcut.energy import evaluate
from meshcut.energy.constrained import constrained_tables, repaired
from meshcut.energy.problem import Reduction
from meshcut.energy.rounding import evidence_allowance, point_allowance
from meshcut.errors import ArgumentError
from meshcut.runtime import clock
from meshcut.runtime.budget import Budget
from meshcut.solution import Solution, Stats, Status
from meshcut.solver.context import Costs
from meshcut.solver.run import Ending
from meshcut.solver.types import Bracket

Listener = Callable[[float, float], object]


def checked_listener(listener: Listener | bool | None) -> Listener | None:
    """Return the function that `progress` stands for, if any."""
    if not (listener is None or isinstance(listener, bool) or callable(listener)):
        raise ArgumentError(f"progress must be True, False or a function, not {listener!r}")
    if isinstance(listener, bool):
        return _print_bracket if listener else None
    return listener


def _print_bracket(log_z: float, log_z_upper: float) -> None:
    print(f"log_z {log_z:.9f}  gap {log_z_upper - log_z:.3g}", file=sys.stderr)


class Report:
    """Follows the brackets on a reduced model's F, as brackets on its log Z for the user."""

    def __init__(self, reduction: Reduction, listener: Listener | None = None) -> None:
        self._reduction, self._listener, self._started = reduction, listener, clock.now()
        self._below, self._above = point_allowance(reduction), evidence_allowance(reduction)
        self._history: list[tuple[float, float]] = []

    def target(self, epsilon: float) -> float:
        """Return the gap in F that leaves room in `epsilon` for rounding both ends outward."""
        rounding = self._below + self._above
        return max((epsilon - rounding) * (1 - 1e-9) - self._below / 8, rounding, 1e-300)

    def prove_ends(self, bracket: Bracket) -> tuple[float, float]:
        """Return log_z and log_z_upper, each rounded outward."""
        return 0.0 - bracket.point.energy - self._below, 0.0 - bracket.lower + self._above

    def __call__(self, bracket: Bracket) -> None:
        """Note the end of a round."""
        if bracket.gap < float("inf"):
            self._history.append(self.prove_ends(bracket))
            if self._listener is not None:
                self._listener(*self._history[-1])

    def solution(
        self, ending: Ending, epsilon: float | None, costs: Costs, budget: Budget
    ) -> Solution:
        """Return the result, which is certified if its gap is within `epsilon`."""
        reduction, logits = self._reduction, ending.bracket.point.logits
        if reduction.forbidden.any():
            q = repaired(reduction.model, evaluate.sigmoid(reduction.all_logits(logits)))
            tables = constrained_tables(reduction, q)
        else:
            q, tables = evaluate.all_marginals(reduction, logits)
        log_z, log_z_upper = self.prove_ends(ending.bracket)
        # The last round's entry takes in the final polish.
        history = (*self._history[:-1], (log_z, log_z_upper))
        status = Status.INTERRUPTED if budget.interrupted else ending.status
        if epsilon is not None and log_z_upper - log_z <= epsilon and not budget.interrupted:
            status = Status.CERTIFIED
        total = clock.now() - self._started
        seconds = dict(costs.seconds, compile=budget.compile_seconds, total=total)
        work = costs.points, costs.arcs, costs.cuts, round(costs.sweeps)
        return Solution(
            log_z,
            log_z_upper,
            status,
            explain(status, log_z_upper - log_z, epsilon, ending),
            q,
            tables,
            Stats(len(history), *work, seconds, history),
            reduction.model.labels,
            reduction.model.shape,
        )


def explain(status: Status, gap: float, epsilon: float | None, ending: Ending) -> str:
    """Say what is proved, what to change if the gap is open, and whether there is a rival."""
    width = f"{gap:.3g} nats"
    message = {
        Status.CERTIFIED: f"The free energy's global optimum is certified to within {width} "
        f"(epsilon {epsilon or 0:g}); the true log Z and marginals may differ from it.",
        Status.MESH_OPTIMAL: f"This is the exact optimum of the mesh, at most {width} from the "
        "free energy's global one; a finer mesh narrows that.",
        Status.TIME_LIMIT: f"Time ran out with a gap of {width} on the free energy's optimum; "
        "raise time_limit to narrow it.",
        Status.MEMORY_LIMIT: f"Memory ran out with a gap of {width} on the free energy's optimum; "
        "raise memory_limit to narrow it.",
        Status.PRECISION_LIMIT: f"Rounding in float64 keeps the gap at {width} on the free "
        "energy's optimum; raise epsilon above that.",
        Status.INTERRUPTED: f"Interrupted with a gap of {width} on the free energy's optimum; "
        "let it run longer, or raise epsilon.",
        Status.STALLED: f"The gap stalled at {width} on the free energy's optimum: {ending.cause}; "
        "raise epsilon to accept it.",
    }[status]
    if rival := ending.rival:
        message += (
            f" Another local optimum is only {rival.excess:.2g} nats worse, and differs in "
            f"{rival.variables} of the marginals. The true marginals mix the two, as solve_clamped "
            "(--clamps) does."
        )
    return message
