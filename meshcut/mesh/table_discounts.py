"""Lowers one edge's table until, joined up by straight lines, it is nowhere above the edge's g.

The proof is in docs/proofs/discounts.md.
"""

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy.curvature import factor_from_stiffness
from meshcut.mesh.labels import Labels, width_of
from meshcut.mesh.table_entries import Edge
from meshcut.runtime import simd
from meshcut.runtime.jit import formula
from meshcut.runtime.simd import LANES, Vector, if_less, item, load, maximum, minimum, store

_MOST_BEND = 10.0  # where an edge can bend F more than this, a plane under it loses less


@formula
def discount_table(
    labels: Labels, edge: Edge, stiffness: float, table: Floats, scratch: Floats
) -> None:
    """Lower the table in place. `scratch` is as long as it is."""
    (i, j, weight, rho), width = edge, width_of(labels, edge[1])
    variance = min(_largest_variance(labels, i), _largest_variance(labels, j))
    if weight > 0 and factor_from_stiffness(variance, stiffness) > _MOST_BEND:
        # A strong attractive edge bends sharply only along its *ridge*, where its ends are equal.
        for k in range(0, width_of(labels, i) * width, LANES):
            store(scratch, k, load(table, k))
        _discount_away_from_ridge(labels, edge, table)
        _discount_along_ridge(labels, edge, scratch, table)
        for a in range(width_of(labels, i)):  # the padding repeats the last points
            source, last = min(a, labels.counts[i] - 1) * width, labels.counts[j] - 1
            for b in range(last if a < labels.counts[i] else 0, width):
                table[a * width + b] = table[source + min(b, last)]
        return
    # Each entry pays both points' bows, times the most that the edge can bend beside them.
    rows, columns = labels.start[i], labels.start[j]
    for k in range(0, width, LANES):
        z = load(labels.variance, columns + k) * stiffness
        store(scratch, k, z / (simd.sqrt(z + 0.25) + 0.5) * rho)
    for a in range(width_of(labels, i)):
        bend = rho * factor_from_stiffness(labels.variance[rows + a], stiffness)
        for k in range(0, width, LANES):
            bows = load(labels.bow, columns + k) + item(labels.bow, rows + a)
            at = a * width + k
            store(table, at, load(table, at) - minimum(load(scratch, k), bend) * bows)


@formula
def _largest_variance(labels: Labels, i: int) -> float:
    largest = 0.0
    for k in range(labels.start[i], labels.start[i] + labels.counts[i]):
        largest = max(largest, item(labels.variance, k))
    return largest


@formula
def _discount_away_from_ridge(labels: Labels, edge: Edge, table: Floats) -> None:
    """Charge each end's bow, times the most that the edge bends as that end alone moves a cell."""
    (counts, start, q, _, _, cell, _, bow), (i, j, _, rho) = labels, edge
    rows, columns, width = start[i], start[j], width_of(labels, j)
    for k in range(0, width, LANES):
        at = columns + k
        y, y_bow = load(q, at), load(bow, at)
        y_under = simd.of(q[max(at - 1, columns)], q[at], q[at + 1], q[at + 2])
        y_over = y + load(cell, at)
        for a in range(counts[i]):
            x, x_under = item(q, rows + a), item(q, rows + max(a - 1, 0))
            # A cell that comes too near the ridge gets a plane, and the other leads away from it.
            here, x_over = _bend(minimum(y, x), maximum(y, x), 0.0), x + item(cell, rows + a)
            along_x = _bend(minimum(y, x_over), maximum(y, x_under), here)
            along_y = _bend(minimum(y_over, x), maximum(y_under, x), here)
            charge = (along_x * item(bow, rows + a) + along_y * y_bow) * rho
            store(table, a * width + k, load(table, a * width + k) - charge)


@formula
def _bend(low: Vector, high: Vector, otherwise: Vector | float) -> Vector:
    """Return the most that an edge bends F with its ends this far apart, if under `_MOST_BEND`."""
    spread, apart = low * (1.0 - high), high - low
    return if_less(spread, apart * _MOST_BEND, spread / apart, otherwise)


@formula
def _bends_little(low: float, high: float) -> bool:
    """Whether `_bend` is sure to be under its limit here and further out, despite rounding."""
    return low * (1 - high) < (high - low) * (0.99 * _MOST_BEND)


@formula
def _discount_along_ridge(labels: Labels, edge: Edge, exact: Floats, table: Floats) -> None:
    """Lower the corners of each rectangle that bends too much onto a plane under the edge.

    The plane loses least where x is under y, so the end that starts lower is taken for x.
    """
    (counts, start, q, _, _, cell, _, _), (i, j, weight, rho) = labels, edge
    # `error` covers the rounding of a chord's two entries, which a narrow cell magnifies.
    x_step, y_step, error = width_of(labels, j), 1, 128 * UNIT_ROUNDOFF * (weight + rho)
    if q[start[i]] > q[start[j]]:
        i, j, x_step, y_step = j, i, y_step, x_step
    x, y, first = start[i], start[j], 0
    for a in range(max(counts[i] - 1, 1)):
        for b in range(first, max(counts[j] - 1, 1)):
            next_a, next_b = min(a + 1, counts[i] - 1), min(b + 1, counts[j] - 1)
            if _bends_little(q[x + next_a], q[y + b]):
                break  # the rest of this row is further from the ridge,
            if _bends_little(q[y + next_b], q[x + a]):
                first = b + 1  # and here so is the rest of this column
                continue
            corner, along_x, along_y = a * x_step + next_b * y_step, -weight, 0.0
            if a > 0:
                rise = exact[corner] - exact[corner - x_step] - error
                along_x = max(rise / cell[x + a - 1], along_x)
            if next_b + 1 < counts[j]:
                rise = exact[corner + y_step] - exact[corner] + error
                along_y = min(rise / cell[y + next_b], along_y)
            for row, column in ((a, b), (a, next_b), (next_a, b), (next_a, next_b)):
                lowered = exact[corner] + along_x * (q[x + row] - q[x + a])
                lowered += along_y * (q[y + column] - q[y + next_b])
                at = row * x_step + column * y_step
                table[at] = min(table[at], lowered)
