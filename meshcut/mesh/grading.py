"""Meshes whose cells shrink towards the ends of each box, and the splitting of cells.

Points are placed by their angle φ = arcsin √q, in which equal cells have about equal discounts.
They are multiples of 2⁻⁵³, so that 1 − q and every cell's width are exact.
"""

import math
from typing import NamedTuple

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints, starts
from meshcut.energy.evaluate import logit, probabilities
from meshcut.mesh.points import Mesh
from meshcut.runtime.jit import formula, in_place

MOST_POINTS = 2048  # a variable with this many is refined no further
NARROWEST_CELL = 1e-13  # in q
_MOST_ADDED = 12
_LOWEST_LOGIT = -25.0  # no cell under this can lose enough to matter


class Grading(NamedTuple):
    """The wanted widths of cells, in logits."""

    first: Floats  # for each variable
    last: float  # this one is an angle
    growth: float  # a cell may be this many times as wide as its distance from an end
    middle: float  # the widest cell at q = ½
    flare: float  # what each unit of |logit| adds to that


def logit_angles(logits: Floats) -> Floats:
    return np.arctan2(*np.sqrt(probabilities(logits)))


def nearest_points(logits: Floats) -> Floats:
    """Return the multiples of 2⁻⁵³ that are nearest to these marginals."""
    return np.round(probabilities(logits)[0] / UNIT_ROUNDOFF) * UNIT_ROUNDOFF


def points_around(lo: Floats, hi: Floats) -> tuple[Floats, Floats]:
    """Return two mesh points for each range of logits, which hold it between them."""
    slack = 8 * UNIT_ROUNDOFF
    return np.maximum(nearest_points(lo) - slack, 0.0), np.minimum(nearest_points(hi) + slack, 1.0)


def even_mesh(bottom: Floats, top: Floats, cell: float, multiple: int) -> Mesh:
    """Return evenly spaced points from each `bottom` to its `top`, about an angle `cell` apart."""
    low, high = angles(bottom), angles(top)
    counts = _rounded(np.ceil((high - low) / cell).astype(np.int64) + 1, top > bottom, multiple)
    start, row = starts(counts), np.repeat(np.arange(len(counts)), counts)
    along = (np.arange(start[-1]) - start[row]) / np.maximum(counts - 1, 1)[row]
    q = np.round(np.sin(low[row] + along * (high - low)[row]) ** 2 / UNIT_ROUNDOFF) * UNIT_ROUNDOFF
    q[start[1:] - 1], q[start[:-1]] = top, bottom
    return Mesh(start, q, 1 - q)


def graded_mesh(bottom: Floats, top: Floats, grading: Grading, multiple: int) -> Mesh:
    """Return points from each `bottom` to its `top`, spaced about as the grading asks."""
    low, high = logit(bottom), logit(top)
    counts, marks = np.empty(len(bottom), dtype=np.int64), np.empty(MOST_POINTS)
    _count(low, high, grading, marks, counts)
    start = starts(_rounded(counts, top > bottom, multiple))
    q = np.empty(start[-1])
    q[start[1:] - 1], q[start[:-1]] = top, bottom
    _place(low, high, grading, marks, start, q)
    return Mesh(start, q, 1 - q)


def _rounded(counts: Ints, is_wide: Flags, multiple: int) -> Ints:
    """Return 1 point, or 2, or about this many as a multiple."""
    rounded = np.maximum((counts + multiple // 2) // multiple, 1) * multiple
    return np.where(is_wide, np.where(counts > 2, rounded, 2), 1)


def angles(q: Floats) -> Floats:
    return np.arctan2(np.sqrt(q), np.sqrt(1 - q))


@formula
def _on_grid(q: float) -> float:
    return np.rint(q / UNIT_ROUNDOFF) * UNIT_ROUNDOFF


@formula
def _march(low: float, high: float, grading: Grading, i: int, marks: Floats) -> float:
    """Step from one logit to another, and mark each step. Returns the cells, with a fraction."""
    # Past these logits, the rest of the box is one cell.
    reached, high = max(low, _LOWEST_LOGIT - 1), min(high, 1 - 2 * math.log(grading.last))
    last, growth = 4 * grading.last * math.cosh(high / 2), grading.growth
    for k in range(len(marks) - 1):
        from_bottom = max(grading.first[i], growth * (reached - low))
        from_top = max(last, growth / (1 + growth) * (high - reached))
        step = min(from_bottom, from_top, grading.middle + grading.flare * abs(reached))
        marks[k] = reached
        marks[k + 1] = reached = reached + step if reached >= _LOWEST_LOGIT else _LOWEST_LOGIT
        if reached >= high:
            return k + max(high - marks[k], 0.0) / (reached - marks[k])
    return len(marks) - 1.0


@in_place
def _count(low: Floats, high: Floats, grading: Grading, marks: Floats, counts: Ints) -> None:
    for i in range(len(low)):
        counts[i] = (
            math.ceil(_march(low[i], high[i], grading, i, marks)) + 1 if low[i] < high[i] else 1
        )


@in_place
def _place(
    low: Floats, high: Floats, grading: Grading, marks: Floats, start: Ints, q: Floats
) -> None:
    for i in range(len(low)):
        first, last = start[i], start[i + 1] - 1
        if last > first + 1:
            # The first cell is as wide as was asked, and the others share the rounding.
            stride = (_march(low[i], high[i], grading, i, marks) - 1) / (last - first - 1)
            for k in range(first + 1, last):
                mark, along = divmod(1 + stride * (k - first - 1), 1.0)
                logit = marks[int(mark)] + along * (marks[int(mark) + 1] - marks[int(mark)])
                q[k] = min(max(_on_grid(1 / (1 + math.exp(-logit))), q[k - 1]), q[last])


def restarted(mesh: Mesh, bottom: Floats, first_cells: Floats, growth: float) -> Mesh:
    """Begin each row at a new `bottom`, with cells that grow until they reach its old points.

    A row whose first cell is given as 0 gains no other point.
    """
    start, q = np.zeros_like(mesh.start), np.empty(len(mesh.q) + _MOST_ADDED * len(bottom))
    _restart(mesh, bottom, first_cells, growth, start, q)
    return Mesh(start, q[: start[-1]], 1 - q[: start[-1]])


@formula
def _raised(q: float, logits: float) -> float:
    return _on_grid(q / (q + (1 - q) * math.exp(-logits)))


@in_place
def _restart(
    old: Mesh, bottom: Floats, first_cells: Floats, growth: float, start: Ints, q: Floats
) -> None:
    count = 0
    for i in range(len(bottom)):
        kept, last, reach = old.start[i], old.start[i + 1] - 1, first_cells[i]
        while kept < last and old.q[kept] <= _raised(bottom[i], reach / 2):
            kept += 1
        q[count], count = bottom[i], count + 1
        while (
            reach > 0
            and NARROWEST_CELL < _raised(bottom[i], 1.5 * reach) < old.q[kept]
            and count < start[i] + _MOST_ADDED
        ):
            q[count], count, reach = _raised(bottom[i], reach), count + 1, reach * (1 + growth)
        for k in range(kept, last + 1):
            if old.q[k] > q[count - 1]:
                q[count], count = old.q[k], count + 1
        start[i + 1] = count


def refined(mesh: Mesh, weak_cells: Flags, centres: Floats, shrink: float) -> Mesh:
    """Split the cell above each flagged point, grading towards the nearer of two centres.

    `centres` has two logits for each variable. A cell that holds one becomes `shrink` times
    narrower. Returns `mesh` itself if no cell can be split.
    """
    start, q = np.zeros_like(mesh.start), np.empty(len(mesh.q) + 2 * np.count_nonzero(weak_cells))
    _split(mesh, weak_cells, logit_angles(centres.ravel()), shrink, start, q)
    return Mesh(start, q[: start[-1]], 1 - q[: start[-1]]) if start[-1] > len(mesh.q) else mesh


@in_place
def _split(
    old: Mesh, weak_cells: Flags, centres: Floats, shrink: float, start: Ints, q: Floats
) -> None:
    count = 0
    for i in range(len(start) - 1):
        has_room = old.start[i + 1] - old.start[i] < MOST_POINTS
        for k in range(old.start[i], old.start[i + 1]):
            q[count], count = old.q[k], count + 1
            if weak_cells[k] and has_room and k + 1 < old.start[i + 1]:
                a = math.atan2(math.sqrt(old.q[k]), math.sqrt(old.p[k]))
                b = math.atan2(math.sqrt(old.q[k + 1]), math.sqrt(old.p[k + 1]))
                one, other = centres[2 * i], centres[2 * i + 1]
                centre = one if abs(2 * one - a - b) < abs(2 * other - a - b) else other
                for angle in _new_angles(a, b, centre, (b - a) / (2 * shrink)):
                    point = _on_grid(math.sin(angle) ** 2)
                    if q[count - 1] + NARROWEST_CELL <= point <= old.q[k + 1] - NARROWEST_CELL:
                        q[count], count = point, count + 1
        start[i + 1] = count


@formula
def _new_angles(a: float, b: float, centre: float, reach: float) -> tuple[float, float]:
    """Choose up to two angles between a and b. NaN stands for none."""
    if a - reach / 4 <= centre <= b + reach / 4:
        below = min(centre - reach, b - reach * 1.5) if centre - a > 2 * reach else math.nan
        above = max(centre + reach, a + reach * 1.5) if b - centre > 2 * reach else math.nan
        return below, above
    # The geometric mean of the ends' distances from the centre keeps the grading even.
    near = min(abs(a - centre), abs(b - centre))
    step = max(math.sqrt(near * (near + b - a)) - near, reach * 1.5)
    return a + step if centre < a else b - step, math.nan
