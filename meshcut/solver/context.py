"""All that a solve needs besides mathematics: its options, limits, workers and statistics."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from meshcut.arrays import Floats
from meshcut.discrete.flow import Cutter
from meshcut.energy.problem import Problem
from meshcut.runtime.budget import Budget
from meshcut.runtime.workers import Workers
from meshcut.solver.tuning import Tuning

_BYTES_PER_ITEM = 300  # for each variable and edge: the box, the points and the result


@dataclass
class Costs:
    """What some work took. A task fills in its own, and the caller adds them up."""

    points: int = 0
    arcs: int = 0
    cuts: int = 0
    sweeps: float = 0.0
    seconds: Counter[str] = field(default_factory=Counter)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds.update({name: time.perf_counter() - started})

    def add(self, other: "Costs", side_by_side: bool = True) -> None:
        """Add the other's work. The sizes of meshes add only if they were held side by side."""
        join: Callable[..., int] = sum if side_by_side else max
        self.points, self.arcs = join((self.points, other.points)), join((self.arcs, other.arcs))
        self.cuts, self.sweeps = self.cuts + other.cuts, self.sweeps + other.sweeps
        self.seconds.update(other.seconds)


@dataclass(frozen=True)
class Context:
    """One call of `solve`. Only `budget`, `tuning` and `cutter` may travel with a task."""

    budget: Budget
    workers: Workers
    tuning: Tuning = field(default_factory=Tuning)
    engine: str = "auto"
    branch_limit: int | None = None
    start: Floats | None = None  # logits
    is_tree_reweighted: bool = False  # then F is known to be convex
    on_tile: Callable[[int, int, float], object] = lambda done, total, seconds_left: None
    cutter: Cutter = field(default_factory=Cutter)
    costs: Costs = field(default_factory=Costs)

    def phase(self, name: str) -> AbstractContextManager[None]:
        return self.costs.phase(name)

    def spare_memory(self, problem: Problem) -> float:
        """Return the bytes left for meshes, after the arrays that every solve needs."""
        return self.budget.memory - _BYTES_PER_ITEM * (problem.size + len(problem.edges))

    def close(self) -> None:
        self.workers.close()
        self.cutter.close()
