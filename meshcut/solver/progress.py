"""The best bracket so far, which is what any stop returns, with its costs and its wording."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from meshcut.arrays import Floats
from meshcut.energy import evaluate
from meshcut.energy.problem import Reduction
from meshcut.errors import ArgumentError
from meshcut.proof.ledger import Ledger
from meshcut.proof.rounding import allowance
from meshcut.solution import Solution, Stats, Status
from meshcut.solver.trail import Trail, keep

Listener = Callable[[float, float], object]

STIFF_OR_CRITICAL = "the mesh is as fine as it may be, as happens beside very stiff edges"
FRUSTRATED = "the model is frustrated, and closing it needs a higher branch_limit"
CONVEX_DESCENT = "the descent on the convex free energy has stopped improving"


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._started = time.perf_counter()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - started

    def add(self, other: "Stopwatch") -> None:
        for name, seconds in other.seconds.items():
            self.seconds[name] += seconds

    def summary(self) -> dict[str, float]:
        return {**self.seconds, "total": time.perf_counter() - self._started}


@dataclass
class Costs:
    """Of some searches, side by side."""

    points: int = 0
    arcs: int = 0
    cuts: int = 0
    sweeps: int = 0
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def add(self, other: "Costs") -> None:
        self.points, self.arcs = self.points + other.points, self.arcs + other.arcs
        self.cuts, self.sweeps = self.cuts + other.cuts, self.sweeps + other.sweeps
        self.stopwatch.add(other.stopwatch)


def _print_bracket(log_z: float, log_z_upper: float) -> None:
    print(f"log_z {log_z:.9f}  gap {log_z_upper - log_z:.3g}", file=sys.stderr)


def checked_listener(listener: Listener | bool | None) -> Listener | None:
    if not (listener is None or isinstance(listener, bool) or callable(listener)):
        raise ArgumentError(f"progress must be True, False or a function, not {listener!r}")
    if isinstance(listener, bool):
        return _print_bracket if listener else None
    return listener


class Progress(Ledger):
    """The ledger of a whole solve, with its history and costs."""

    def __init__(self, reduction: Reduction, listener: Listener | bool | None = None) -> None:
        self.stopwatch, self.reduction = Stopwatch(), reduction
        super().__init__(reduction.problem, allowance(reduction))
        self._listener = checked_listener(listener)
        self.exact_marginals: Floats | None = None  # a mesh point, spared the trip through logits
        self.trail: Trail | None = None
        self.stall_cause = STIFF_OR_CRITICAL
        self.history: list[tuple[float, float]] = []
        self.points = self.arcs = self.cuts = self.sweeps = 0

    def target(self, epsilon: float) -> float:
        """The gap to aim for before rounding is allowed for. It stays reachable for any ε."""
        return max(epsilon - 1.5 * self.allowance, self.allowance, 1e-300)

    def add(self, costs: Costs) -> None:
        self.points, self.arcs = max(self.points, costs.points), max(self.arcs, costs.arcs)
        self.cuts, self.sweeps = self.cuts + costs.cuts, self.sweeps + costs.sweeps
        self.stopwatch.add(costs.stopwatch)

    def end_tile(self, done: int, total: int, seconds_left: float) -> None:
        self.end_round()
        if show := getattr(self._listener, "tiles", None):
            show(done, total, seconds_left)

    def end_round(self) -> None:
        self.history.append((-self.point[0], -self.lower))
        if self._listener is not None:
            self._listener(*self.history[-1])

    def solution(self, status: Status, epsilon: float | None = None) -> Solution:
        value, logits = self.point
        model = self.reduction.model
        marginals, tables = evaluate.all_marginals(self.reduction, logits)
        # The last round's entry takes in the final polish.
        self.history[-1:] = [(0.0 - value, 0.0 - self.lower)]
        stats = Stats(
            len(self.history), self.points, self.arcs, self.cuts, self.sweeps,
            self.stopwatch.summary(), tuple(self.history),
        )  # fmt: skip
        if self.exact_marginals is not None:
            marginals[self.reduction.variables] = self.exact_marginals
        message = explain(status, self.gap, epsilon, self.stall_cause)
        solution = Solution(
            0.0 - value, 0.0 - self.lower, status, message, marginals, tables,
            stats, model.labels, model.shape,
        )  # fmt: skip
        if self.trail is not None:
            keep(solution, self.trail)
        return solution


def explain(status: Status, gap: float, epsilon: float | None, stall_cause: str) -> str:
    width = f"{gap:.3g} nats"
    match status:
        case Status.CERTIFIED:
            return f"The global optimum is certified to within {width} (epsilon {epsilon:g})."
        case Status.MESH_OPTIMAL:
            return (
                f"This is the exact optimum of the mesh, at most {width} from the global one; "
                "a finer mesh narrows that."
            )
        case Status.TIME_LIMIT:
            return f"Time ran out with a gap of {width}; raise time_limit to narrow it."
        case Status.MEMORY_LIMIT:
            return f"Memory ran out with a gap of {width}; raise memory_limit to narrow it."
        case Status.PRECISION_LIMIT:
            return f"Rounding in float64 keeps the gap at {width}; raise epsilon above that."
        case Status.INTERRUPTED:
            return f"Interrupted with a gap of {width}; let it run longer, or raise epsilon."
        case Status.STALLED:
            return f"The gap stalled at {width}: {stall_cause}; raise epsilon to accept it."
