"""A small record of a search's mesh and messages, for a like search to start from.

Every bound holds for any mesh and any messages, so nothing here is trusted.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshcut.arrays import Flags, Floats, Ints, starts
from meshcut.energy.problem import Problem
from meshcut.engines.sweeps import message_starts
from meshcut.jit import in_place
from meshcut.lanes import item, keep_rolled
from meshcut.mesh.labels import Labels

_FULL = 255


class Rows(NamedTuple):
    """Row k is values[start[k]:start[k + 1]]."""

    start: Ints
    values: NDArray[Any]

    def take(self, rows: Ints) -> "Rows":
        taken = _empty_rows(self.start[rows + 1] - self.start[rows], self.values.dtype)
        _copy_rows(self, rows, taken, np.arange(len(rows)))
        return taken

    def reversed_where(self, reverse: Flags, complement: Flags, whole: float) -> "Rows":
        """Some rows back to front, and some with each value taken from the whole."""
        changed = Rows(self.start, np.empty_like(self.values))
        _reverse_rows(self, reverse, complement, float(whole), changed.values)
        return changed


class Sketch(NamedTuple):
    """Any row may be empty."""

    points: Rows  # each variable's q, in float32
    fields: Rows  # for each edge end and cell: how fast its message falls, in 255ths of W

    def part(self, variables: Ints, ends: Ints) -> "Sketch":
        return Sketch(self.points.take(variables), self.fields.take(ends.ravel()))

    def first_points(self) -> Floats:
        """0 for a variable with none."""
        start, q = self.points
        return np.where(start[1:] > start[:-1], np.append(q, 0.0)[start[:-1]], 0.0)

    def flipped(self, flips: Flags, edges: Ints) -> "Sketch":
        """For the problem with q and 1 − q exchanged where `flips` is set."""
        own, far = flips[edges].ravel(), flips[edges[:, ::-1]].ravel()
        return Sketch(
            self.points.reversed_where(flips, flips, 1), self.fields.reversed_where(own, far, _FULL)
        )

    def messages(self, problem: Problem, labels: Labels) -> Floats:
        """On these labels. They are 0 where the sketch has nothing."""
        start = message_starts(labels, problem.edges)
        messages, variable_at = np.zeros(start[-1]), problem.edges.ravel()
        _integrate(self, variable_at, problem.weights, labels, Rows(start, messages))
        return messages


def sketch_of(problem: Problem, labels: Labels, messages: Floats) -> Sketch:
    variable_at = problem.edges.ravel()
    sketch = Sketch(
        _empty_rows(labels.counts, np.float32),
        _empty_rows(labels.counts[variable_at] - 1, np.uint8),
    )
    sketch.points.values[labels.point] = labels.q
    rows = Rows(message_starts(labels, problem.edges), messages)
    _differentiate(rows, variable_at, problem.weights, labels, sketch.fields)
    return sketch


class Piece(NamedTuple):
    """The sketch of a part, with the places of its variables and edge ends in the whole."""

    variables: Ints
    ends: Ints
    sketch: Sketch

    def within(self, variables: Ints, ends: Ints) -> "Piece":
        """With its places in a larger whole, where the present one has these."""
        return Piece(variables[self.variables], ends.ravel()[self.ends], self.sketch)


def single_points(variables: Ints, q: Floats) -> Piece:
    no_fields = _empty_rows(variables[:0], np.uint8)
    sketch = Sketch(Rows(np.arange(len(q) + 1), q.astype(np.float32)), no_fields)
    return Piece(variables, variables[:0], sketch)


def joined(size: int, edge_count: int, pieces: Sequence[Piece]) -> Sketch:
    """The sketch of the whole. Where pieces overlap, the last one counts."""
    points = [(piece.variables, piece.sketch.points) for piece in pieces]
    fields = [(piece.ends.ravel(), piece.sketch.fields) for piece in pieces]
    return Sketch(_placed(size, np.float32, points), _placed(2 * edge_count, np.uint8, fields))


def _empty_rows(counts: Ints, dtype: Any) -> Rows:
    start = starts(counts)
    return Rows(start, np.empty(start[-1], dtype=dtype))


def _placed(count: int, dtype: Any, parts: list[tuple[Ints, Rows]]) -> Rows:
    counts = np.zeros(count, dtype=np.int64)
    for places, rows in parts:
        counts[places] = np.diff(rows.start)
    placed = _empty_rows(counts, dtype)
    for places, rows in parts:
        _copy_rows(rows, np.arange(len(places)), placed, places)
    return placed


@in_place
def _copy_rows(source: Rows, from_rows: Ints, target: Rows, to_rows: Ints) -> None:
    for k in range(len(from_rows)):
        first, at = source.start[from_rows[k]], target.start[to_rows[k]]
        length = min(source.start[from_rows[k] + 1] - first, target.start[to_rows[k] + 1] - at)
        for step in range(length):
            keep_rolled()
            target.values[np.uint64(at + step)] = item(source.values, first + step)


@in_place
def _reverse_rows(rows: Rows, reverse: Flags, complement: Flags, whole: float, out: Any) -> None:
    for row in range(len(reverse)):
        first, last = rows.start[row], rows.start[row + 1] - 1
        for k in range(first, last + 1):
            value = rows.values[first + last - k if reverse[row] else k]
            out[k] = whole - value if complement[row] else value


@in_place
def _differentiate(
    messages: Rows, variable_at: Ints, weights: Floats, labels: Labels, fields: Rows
) -> None:
    for end in range(len(variable_at)):
        first, at = labels.start[variable_at[end]], messages.start[end]
        for k in range(fields.start[end + 1] - fields.start[end]):
            full = weights[end >> 1] * (labels.q[first + k + 1] - labels.q[first + k])
            share = (messages.values[at + k] - messages.values[at + k + 1]) / full
            # A cell of no width gives NaN.
            share = min(share, 1.0) if share > 0 else 0.0
            fields.values[fields.start[end] + k] = int(_FULL * share + 0.5)


@in_place
def _integrate(
    sketch: Sketch, variable_at: Ints, weights: Floats, labels: Labels, messages: Rows
) -> None:
    """The first and the last cell's fields hold beyond the sketch's points too."""
    (point_start, points), (field_start, fields) = sketch
    for end in range(len(variable_at)):
        i, cells = variable_at[end], field_start[end + 1] - field_start[end]
        if cells == 0 or cells != point_start[i + 1] - point_start[i] - 1:
            continue
        first, row, unit = point_start[i], field_start[end], -weights[end >> 1] / _FULL
        cell, area = 0, 0.0
        for k in range(labels.start[i + 1] - labels.start[i]):
            q = labels.q[labels.start[i] + k]
            while cell + 1 < cells and points[first + cell + 1] <= q:
                area += fields[row + cell] * (points[first + cell + 1] - points[first + cell])
                cell += 1
            rest = fields[row + cell] * (q - points[first + cell])
            messages.values[messages.start[end] + k] = unit * (area + rest)
