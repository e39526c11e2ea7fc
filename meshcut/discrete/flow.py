"""A minimum cut, with a proved limit on its distance from the least cost.

In floating point a maximum flow rounds at every augmentation, and the errors can all go one way.
So the capacities are first rounded down to a grid on which the flow is exact. The cut found is
then the cheapest of the rounded network, and loses at most what was rounded off its own arcs.
docs/proofs/cuts.md has the proof.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshcut.arrays import Flags, Floats
from meshcut.discrete.pymaxflow import run_cut
from meshcut.errors import LimitError
from meshcut.runtime.budget import Budget, describe_bytes
from meshcut.runtime.child import Child

MOST_NODES = 2**31 - 1
MOST_ARCS = 2**30 - 1
BYTES_PER_NODE = 48
BYTES_PER_ARC = 64
ARCS_PER_BATCH = 1 << 16
# A plain sum of fewer than 2³² terms of one sign, times this, is at least their exact sum.
SUM_MARGIN = 1 + 2.0**-20

# A cut this small ends within a fraction of a second and takes a few megabytes.
_MOST_ARCS_IN_PROCESS = 100_000
_STEPS = 2.0**52  # two capacities of this many steps have an exact sum in float64
_LOWEST_CEILING = 2.0**-900  # which keeps every step clear of underflow


class Arcs(NamedTuple):
    """Pairs of opposite arcs. A cut pays `forward` if the head alone is on the sink's side."""

    tails: NDArray[np.uint32]
    heads: NDArray[np.uint32]
    forward: Floats
    backward: Floats

    @classmethod
    def empty(cls, count: int) -> "Arcs":
        tails, heads = np.empty((2, count), dtype=np.uint32)
        return cls(tails, heads, np.empty(count), np.empty(count))

    def part(self, first: int, end: int) -> "Arcs":
        return Arcs._make(array[first:end] for array in self)


class Network(NamedTuple):
    """A graph to cut. Its arcs may be infinite, and its costs may not."""

    costs: Floats  # what each node pays more on the sink's side than on the source's
    arc_count: int  # at least the number of pairs
    batches: Callable[[], Iterable[Arcs]]  # lists the same arcs at each call

    @property
    def size(self) -> int:
        return len(self.costs) + self.arc_count


class Cut(NamedTuple):
    on_sink_side: Flags
    loss: float  # no cut is cheaper by more than this


class _Grid(NamedTuple):
    """The multiples of `step`, up to `ceiling` in size. Both are powers of two."""

    step: float
    ceiling: float

    def floor(self, values: Floats) -> Floats:
        """Round towards zero, to a point of the grid. Every operation here is exact."""
        return np.trunc(np.clip(values, -self.ceiling, self.ceiling) * (1 / self.step)) * self.step


class Cutter:
    """Runs small cuts here, and large ones in child processes that can be killed or can die.

    Idle children are kept for the next cut, until `close`. A pickled copy keeps none.
    """

    def __init__(self, keep_children: bool = True) -> None:
        self._keep_children = keep_children
        self._idle: list[Child] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cutter, (False,)

    def prepare(self, size: int) -> None:
        """Let a child start now, while a network of this many nodes and arcs is being built."""
        if size > _MOST_ARCS_IN_PROCESS:
            with self._lock:
                self._idle.append(Child())

    def cut(self, size: int, messages: Iterable[Any], budget: Budget) -> tuple[float, Flags]:
        """Call `run_cut` on the messages. `size` counts nodes and arcs."""
        if size <= _MOST_ARCS_IN_PROCESS:
            return run_cut(_validated(messages, budget))
        with self._lock:
            child = self._idle.pop() if self._idle else Child()
        try:
            result = child.call(run_cut, _validated(messages, budget), budget)
        except BaseException:
            child.close()
            raise
        with self._lock:
            self._idle.append(child)
        if not self._keep_children:
            self.close()
        return result

    def close(self) -> None:
        with self._lock:
            self._keep_children = False
            while self._idle:
                self._idle.pop().close()


def require_room(nodes: int, arcs: int, size: float, budget: Budget, remedy: str) -> None:
    """Refuse a graph that PyMaxflow cannot address, or whose `size` in bytes is over the limit."""
    if nodes > MOST_NODES or arcs > MOST_ARCS:
        raise LimitError(
            f"the graph would have {nodes:.3g} points and {arcs:.3g} arcs, and PyMaxflow holds at "
            f"most {MOST_ARCS:.3g} arcs; {remedy}"
        )
    if size > budget.memory:
        raise LimitError(
            f"the graph's {arcs:.3g} arcs need {describe_bytes(size)}, over the memory limit of "
            f"{describe_bytes(budget.memory)}; raise memory_limit, or {remedy}"
        )


def prove_cut(network: Network, tolerance: float, cutter: Cutter, budget: Budget) -> Cut:
    """Find a cheapest cut, up to a loss that is proved and that aims to be within `tolerance`.

    The first try takes a grid that is fine enough, and clips the capacities that are too large for
    it. That costs nothing unless the cut crosses one. If it does, the second try takes a grid with
    room for the whole flow, and then, memory permitting, adds the remainders on a finer grid.
    """
    costs = network.costs
    if not np.isfinite(costs).all():
        raise FloatingPointError("a terminal capacity is not finite")
    # No flow exceeds what the source can send or the sink can take.
    most_flow = min(np.maximum(costs, 0).sum(), np.maximum(-costs, 0).sum())
    roomy = _grid_reaching(2 * most_flow)
    fine = _grid_reaching(min(_STEPS * tolerance / network.size, roomy.ceiling))
    cut = _cut_on_grids(network, [fine], cutter, budget)
    if cut.loss <= tolerance:
        return cut
    # The remainders carry less than a step each, and so have room on a grid that is this fine.
    finest = _Grid(_grid_reaching(4 * network.size * roomy.step).step, roomy.ceiling)
    doubled = BYTES_PER_NODE * len(costs) + 2 * BYTES_PER_ARC * network.arc_count
    # The other half of the memory is left to whatever the network is built from.
    has_room = doubled <= budget.memory / 2 and 2 * network.arc_count <= MOST_ARCS
    other = _cut_on_grids(network, [roomy, finest] if has_room else [roomy], cutter, budget)
    return other if other.loss < cut.loss else cut


def _grid_reaching(size: float) -> _Grid:
    """The finest grid of 2⁵² steps whose ceiling is at least this size."""
    fraction, exponent = math.frexp(max(size, _LOWEST_CEILING))
    ceiling = math.ldexp(1, exponent - (fraction == 0.5))
    return _Grid(ceiling / _STEPS, ceiling)


def _cut_on_grids(network: Network, grids: Sequence[_Grid], cutter: Cutter, budget: Budget) -> Cut:
    """Cut the network rounded to the last grid. Each grid adds to the flow of the one before."""

    def added(values: Floats, level: int) -> Floats:
        rounded = grids[level].floor(values)
        return rounded - grids[level - 1].floor(values) if level else rounded

    def messages() -> Iterator[Any]:
        yield len(network.costs), len(grids) * network.arc_count
        for level in range(len(grids)):
            for tails, heads, forward, backward in network.batches():
                yield tails, heads, added(forward, level), added(backward, level)
            yield added(network.costs, level)
        yield None

    flow, on_sink_side = cutter.cut(network.size, messages(), budget)
    rounded_cost = loss = 0.0
    for paid in _capacities_paid(network, on_sink_side):
        rounded = grids[-1].floor(paid)
        rounded_cost += float(rounded.sum())
        loss += float((paid - rounded).sum())
    if not math.isclose(flow, rounded_cost, rel_tol=1e-5):
        raise FloatingPointError(f"the flow is {flow}, but its cut costs {rounded_cost}")
    return Cut(on_sink_side, SUM_MARGIN * loss)


def _capacities_paid(network: Network, on_sink_side: Flags) -> Iterator[Floats]:
    yield np.abs(network.costs.compress(on_sink_side == (network.costs > 0)))
    for tails, heads, forward, backward in network.batches():
        tail, head = on_sink_side.take(tails), on_sink_side.take(heads)
        yield forward.compress(head > tail)
        yield backward.compress(tail > head)


def _validated(messages: Iterable[Any], budget: Budget) -> Iterator[Any]:
    """PyMaxflow hangs on a NaN capacity, and silently misreads a negative one."""
    for message in messages:
        budget.check()
        if isinstance(message, tuple) and not all((side >= 0).all() for side in message[2:]):
            raise FloatingPointError("an arc's capacity is negative or NaN")
        yield message
