"""The exact minimum of a submodular mesh energy, by one cut of its Ishikawa graph.

Variable i has a column of nodes, and its k-th node lies on the sink's side when its label is at
least k. A flipped variable counts its labels from the top, which makes its edges attractive.
docs/proofs/cuts.md proves the allowance for rounding.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints, starts
from meshcut.discrete import flow
from meshcut.mesh.labels import padded
from meshcut.mesh.tables import MeshEnergy
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import formula, kernel

_BYTES_PER_BATCHED_ARC = 96
_BYTES_PER_LABEL = 160  # the mesh, its discounts and the columns' arcs, on the way to the graph
_MOST_ROOM = 1024.0  # in nats: the first try at a cut clips larger capacities


class GraphSize(NamedTuple):
    points: int
    arcs: int  # pairs of opposite arcs, as PyMaxflow stores them
    bytes: int  # the graph with the tables that it is built from

    @property
    def is_addressable(self) -> bool:
        return self.points <= flow.MOST_NODES and self.arcs <= flow.MOST_ARCS

    def fits(self, memory: float) -> bool:
        return self.is_addressable and self.bytes <= memory


class _Columns(NamedTuple):
    """A mesh energy's tables, and the graph's column of nodes for each variable.

    Variable i has counts[i] labels, and its k-th from the bottom is bottom[i] + k · step[i].
    """

    counts: Ints
    bottom: Ints
    step: Ints
    node_start: Ints
    widths: Ints  # the counts with their padding
    edges: Ints
    table_start: Ints
    entries: NDArray[Any]


def graph_size(counts: Floats | Ints, edges: Ints) -> GraphSize:
    """The size of the graph of a mesh with these numbers of points."""
    points = np.minimum(counts, 1e120, dtype=np.float64)
    nodes, widths = points - 1, padded(points)
    arcs = (nodes[edges[:, 0]] * nodes[edges[:, 1]]).sum() + np.maximum(nodes - 1, 0).sum()
    size = (
        flow.BYTES_PER_NODE * nodes.sum()
        + flow.BYTES_PER_ARC * arcs
        + _BYTES_PER_BATCHED_ARC * min(arcs, flow.ARCS_PER_BATCH)
        + _BYTES_PER_LABEL * widths.sum()
        + 8 * (widths[edges[:, 0]] * widths[edges[:, 1]]).sum()
    )
    return GraphSize(int(points.sum()), int(arcs), int(size))


def minimise(
    energy: MeshEnergy,
    flipped: Flags,
    cutter: flow.Cutter,
    budget: Budget,
    tolerance: float = math.inf,
) -> tuple[Ints, float]:
    """Return the best labels, and a proved lower bound on the energy, rounding included.

    The cut's grid usually costs the bound about 1e-15 for each arc. A `tolerance` asks for less,
    at the price of up to two more cuts.
    """
    counts = energy.labels.counts
    bottom, step = np.where(flipped, counts - 1, 0), np.where(flipped, -1, 1)
    tables = energy.edges, energy.table_start, energy.tables
    columns = _Columns(counts, bottom, step, starts(counts - 1), padded(counts), *tables)
    variable = np.repeat(np.arange(len(counts)), counts - 1)
    if not len(variable):
        return bottom, _lowered(energy.terms_at(bottom), 0.0)
    rank = np.arange(len(variable)) - columns.node_start[variable]
    below = (energy.labels.start[:-1] + bottom)[variable] + step[variable] * rank
    costs = energy.unary[below + step[variable]] - energy.unary[below]
    sizes = np.abs(costs)
    _add_shares(columns, costs, sizes)
    arc_count, dropped = graph_size(counts, energy.edges).arcs, np.zeros(1)

    def batches() -> Iterator[flow.Arcs]:
        if len(upper := np.flatnonzero(rank).astype(np.uint32)):
            yield flow.Arcs(upper - 1, upper, np.full(len(upper), np.inf), np.zeros(len(upper)))
        arcs = flow.Arcs.empty(min(arc_count, flow.ARCS_PER_BATCH) + int(counts.max()))
        edge, row, dropped[0] = 0, 1, 0.0
        while edge < len(energy.edges):
            edge, row, filled = _next_arcs(columns, arcs, dropped, edge, row)
            if filled:
                yield arcs.part(0, filled)

    network = flow.Network(costs, arc_count, batches)
    degree = np.bincount(energy.edges.ravel(), minlength=len(counts))
    rounding = UNIT_ROUNDOFF * float(sizes @ (degree[variable] + 8))
    # The flow along a column seldom passes the size of its terms, so the grid reaches that high.
    room = min(np.bincount(variable, sizes).max(), _MOST_ROOM)
    tolerance = min(tolerance, 2 * UNIT_ROUNDOFF * room * network.size)
    tolerance = max(tolerance, UNIT_ROUNDOFF * sizes.sum())  # the terms are known no better
    cut = flow.prove_cut(network, tolerance, cutter, budget)
    chosen = bottom + step * np.bincount(variable[cut.on_sink_side], minlength=len(counts))
    allowance = flow.SUM_MARGIN * (cut.loss + dropped[0] + rounding)
    return chosen, _lowered(energy.terms_at(chosen), allowance)


def _lowered(terms: Floats, allowance: float) -> float:
    """The sum of terms that were each rounded once, less the allowance, rounded down."""
    allowance += 2 * UNIT_ROUNDOFF * float(np.abs(terms).sum())
    return math.nextafter(math.fsum(np.append(terms, -allowance).data), -math.inf)


@formula
def _table_of(columns: _Columns, e: int) -> tuple[int, int, int]:
    """Where edge e's entry for the two bottom labels is, and the strides to each end's next."""
    i, j = columns.edges[e, 0], columns.edges[e, 1]
    width = columns.widths[j]
    corner = columns.table_start[e] + columns.bottom[i] * width + columns.bottom[j]
    return corner, columns.step[i] * width, columns.step[j]


@formula
def _rise(columns: _Columns, at: int, stride: int) -> np.float64:
    return np.float64(columns.entries[at]) - np.float64(columns.entries[at - stride])


@kernel
def _add_shares(columns: _Columns, costs: Floats, sizes: Floats) -> None:
    """Add to each node's cost the mean of its table's rises at the other end's extreme labels.

    `sizes` collects the sizes of those rises, which the node's rounding is in proportion to.
    """
    for e in range(len(columns.edges)):
        corner, down, across = _table_of(columns, e)
        for end, (own, other) in enumerate(((down, across), (across, down))):
            i, j = columns.edges[e, end], columns.edges[e, 1 - end]
            for k in range(1, columns.counts[i]):
                at, node = corner + k * own, columns.node_start[i] + k - 1
                first = _rise(columns, at, own)
                last = _rise(columns, at + (columns.counts[j] - 1) * other, own)
                costs[node] += (first + last) / 2
                sizes[node] += abs(first) + abs(last)


@kernel
def _next_arcs(
    columns: _Columns, arcs: flow.Arcs, dropped: Floats, e: int, k: int
) -> tuple[int, int, int]:
    """Fill a batch with arcs from row k of edge e on. Return the next edge and row, and the count.

    Rounding in a table can make a capacity negative. It is left out, and added to `dropped`.
    """
    filled, counts = 0, columns.counts
    while e < len(columns.edges):
        i, j = columns.edges[e, 0], columns.edges[e, 1]
        corner, down, across = _table_of(columns, e)
        while k < counts[i]:
            if filled + counts[j] > len(arcs.forward):
                return e, k, filled
            row = corner + k * down
            rise = _rise(columns, row, down)
            for column in range(1, counts[j]):
                previous, rise = rise, _rise(columns, row + column * across, down)
                capacity = (previous - rise) / 2
                if capacity <= 0:
                    dropped[0] -= capacity
                else:
                    arcs.tails[filled] = columns.node_start[i] + k - 1
                    arcs.heads[filled] = columns.node_start[j] + column - 1
                    arcs.forward[filled] = arcs.backward[filled] = capacity
                    filled += 1
            k += 1
        e, k = e + 1, 1
    return e, k, filled
