"""The sketches that a solve leaves beside its solution, for a solve that starts from that."""

import threading
import zlib
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from meshcut.energy.problem import Problem
from meshcut.engines.sketch import Piece, Sketch, joined
from meshcut.solution import Solution

# In variables and edges, at about 120 bytes each: of one trail, and of all that are kept.
MOST_LOAD, MOST_LOAD_KEPT = 600_000, 2_000_000
_LEAST_LOAD = 10_000  # that a trail counts as, so that they stay few
_BYTES_PER_LOAD = 1000  # that must be free, which is several times what a trail takes
# From solve to solve, meshes only grow and candidates only rise. So in time one starts afresh.
_MOST_HANDOVERS = 10


@dataclass(frozen=True)
class Trail:
    graph: tuple[int, int, int]  # the variables, the edges, and a checksum of those
    handovers: int
    passes: list[tuple[list[Piece], list[Piece]]] = field(default_factory=list)  # up and down
    regions: list[Piece] = field(default_factory=list)

    def suits(self, problem: Problem) -> bool:
        return self.handovers < _MOST_HANDOVERS and self.graph == _graph_of(problem)

    def sides(self, number: int) -> tuple[Sketch, ...]:
        """Of that pass's ceilings and floors, if there was one."""
        sides = self.passes[number] if number < len(self.passes) else ()
        return tuple(joined(*self.graph[:2], pieces) for pieces in sides)

    def last(self) -> Sketch | None:
        """Of the regions that the passes left open."""
        return joined(*self.graph[:2], self.regions) if self.regions else None


# Beside the solutions and not in them, so that nothing that is saved or sent grows by this.
_trails: WeakKeyDictionary[Solution, Trail] = WeakKeyDictionary()  # in the order of their last use
_lock = threading.Lock()


def keep(solution: Solution, trail: Trail) -> None:
    """Those that were used longest ago make room, for a program that holds many solutions."""
    if not (trail.passes or trail.regions):
        return
    with _lock:
        _trails[solution], load = trail, 0
        for owner, kept in reversed(list(_trails.items())):
            load += max(sum(kept.graph[:2]), _LEAST_LOAD)
            if load > MOST_LOAD_KEPT:
                del _trails[owner]


def trail_of(solution: Solution) -> Trail | None:
    with _lock:
        if (trail := _trails.pop(solution, None)) is not None:
            _trails[solution] = trail
    return trail


def new_trail(problem: Problem, earlier: Trail | None, memory: float) -> Trail | None:
    """An empty one, or None if it would be too large to keep."""
    if problem.size + len(problem.edges) > min(MOST_LOAD, memory / _BYTES_PER_LOAD):
        return None
    return Trail(_graph_of(problem), earlier.handovers + 1 if earlier else 0)


def _graph_of(problem: Problem) -> tuple[int, int, int]:
    return problem.size, len(problem.edges), zlib.crc32(problem.edges.tobytes())
