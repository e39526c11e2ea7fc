"""A mesh laid out for vector instructions. A label is one point of one variable."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints, runs, starts
from meshcut.energy.edge import x_log_x
from meshcut.mesh.points import Mesh
from meshcut.runtime.jit import formula, in_place
from meshcut.runtime.simd import LANES, item, load, store


class Labels(NamedTuple):
    """A mesh whose rows are padded to whole vectors, by repeating each variable's last point.

    The rows are in order at first. One that is replaced moves to the end, which `start[-1]` marks.
    """

    counts: Ints  # without the padding
    start: Ints
    q: Floats
    p: Floats  # 1 − q
    entropy: Floats
    cell: Floats  # the width of the cell above the point, which is 0 at the last one
    variance: Floats  # the largest q(1 − q) in the two cells beside the point
    bow: Floats  # the point's discount for each unit of curvature

    def points_of(self, variables: Ints) -> Ints:
        """Return the positions of these variables' labels, without the padding."""
        return runs(self.start[variables], self.counts[variables])

    def mesh_of(self, variables: Ints) -> Mesh:
        points = self.points_of(variables)
        return Mesh(starts(self.counts[variables]), self.q[points], self.p[points])


def padded(counts: Any) -> Any:
    return -(-counts // LANES) * LANES


def table_sizes(counts: Ints, edges: Ints) -> Ints:
    """Return the entries of each edge's table, with the padding."""
    widths = padded(counts)
    return widths[edges[:, 0]] * widths[edges[:, 1]]


@formula
def width_of(labels: Labels, i: int) -> int:
    return (item(labels.counts, i) + LANES - 1) & -LANES


def appended(start: Ints, items: Ints, sizes: Ints) -> Ints:
    """Return `start` with these items moved to new runs of these sizes, after its last entry."""
    moved, new = start.copy(), start[-1] + starts(sizes)
    moved[items], moved[-1] = new[:-1], new[-1]
    return moved


def packed(start: Ints, sizes: Ints, arrays: Iterable[Any]) -> Ints:
    """Close the gaps between runs of these sizes, in each array in place. Returns their starts."""
    order = np.argsort(start[:-1], kind="stable")
    for array in arrays:
        _slide(array, start[order], sizes[order])
    return appended(0 * start, order, sizes[order])


@in_place
def _slide(array: Any, sources: Ints, sizes: Ints) -> None:
    """Move each run down to the end of the last. The sources ascend, so none is overwritten."""
    to = 0
    for run in range(len(sizes)):
        for k in range(0, sizes[run] if sources[run] > to else 0, LANES):
            store(array, to + k, load(array, item(sources, run) + k))
        to += sizes[run]


def with_room(array: Any, size: int) -> Any:
    """Return the array, or a longer copy with room to grow. Unused pages take no memory."""
    if size <= len(array):
        return array
    longer = np.empty(size + size // 2 + LANES, dtype=array.dtype)
    longer[: len(array)] = array
    return longer


def no_labels(size: int) -> Labels:
    return Labels(np.zeros(size, dtype=np.int64), np.zeros(size + 1, np.int64), *np.empty((6, 0)))


def relabelled(labels: Labels, variables: Ints, mesh: Mesh, bows: Floats) -> Labels:
    """Give these variables the rows of `mesh`. The old labels can still be read."""
    counts, start = labels.counts.copy(), appended(labels.start, variables, padded(mesh.counts))
    counts[variables] = mesh.counts
    labels = Labels(counts, start, *(with_room(array, start[-1]) for array in labels[2:]))
    _fill_rows(labels, variables, mesh, bows)
    return labels


@in_place
def _fill_rows(labels: Labels, variables: Ints, mesh: Mesh, bows: Floats) -> None:
    _, start, q, p, entropy, cell, variance, bow = labels
    for row in range(len(variables)):
        i, first, last = variables[row], mesh.start[row], mesh.start[row + 1] - 1
        for k in range(start[i], start[i] + width_of(labels, i)):
            at = min(first + k - start[i], last)
            below, above = max(at - 1, first), min(at + 1, last)
            nearest = above if mesh.q[above] < 0.5 else below
            is_across = mesh.q[below] <= 0.5 <= mesh.q[above]
            variance[k], bow[k] = 0.25 if is_across else mesh.q[nearest] * mesh.p[nearest], bows[at]
            q[k], p[k] = mesh.q[at], mesh.p[at]
            cell[k] = p[k] - mesh.p[above] if q[k] > 0.5 else mesh.q[above] - q[k]
        for k in range(start[i], start[i] + width_of(labels, i), LANES):
            store(entropy, k, 0.0 - x_log_x(load(q, k)) - x_log_x(load(p, k)))
