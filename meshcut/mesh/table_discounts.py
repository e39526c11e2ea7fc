"""Lowers one edge's table until, joined up by straight lines, it is nowhere above the edge's g.

The proof is in docs/proofs/discounts.md.
"""

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy.curvature import factor_from_stiffness
from meshcut.mesh.labels import Labels, width_of
from meshcut.runtime import simd
from meshcut.runtime.jit import formula
from meshcut.runtime.simd import LANES, item, load, minimum, store

_MOST_BEND = 10.0  # where an edge can bend F more than this, a plane under it loses less

Edge = tuple[int, int, float, float]  # its two variables, W and ρ


@formula
def discount_table(
    labels: Labels, edge: Edge, stiffness: float, table: Floats, scratch: Floats
) -> None:
    """Lower the table in place. `scratch` is as long as it is."""
    (i, j, weight, rho), width = edge, width_of(labels, edge[1])
    variance = min(_largest_variance(labels, i), _largest_variance(labels, j))
    if weight > 0 and factor_from_stiffness(variance, stiffness) > _MOST_BEND:
        for k in range(0, width_of(labels, i) * width, LANES):
            store(scratch, k, load(table, k))
        _discount_beside_ridge(labels, edge, scratch, table)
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
def _discount_beside_ridge(labels: Labels, edge: Edge, exact: Floats, table: Floats) -> None:
    """Lower a strong attractive edge's table, least where one end x is well under the other end y.

    Only the *ridge* x = y bends sharply. The end that starts lower is taken for x.
    """
    (counts, start, q, p, _, cell, _, bow), (i, j, weight, rho) = labels, edge
    # `error` covers the rounding of a chord's two entries, which a narrow cell magnifies.
    x_step, y_step, error = width_of(labels, j), 1, 128 * UNIT_ROUNDOFF * (weight + rho)
    if q[start[i]] > q[start[j]]:
        i, j, x_step, y_step = j, i, y_step, x_step
    x, y = start[i], start[j]
    for a in range(max(counts[i] - 1, 1)):
        for b in range(max(counts[j] - 1, 1)):
            next_a, next_b = min(a + 1, counts[i] - 1), min(b + 1, counts[j] - 1)
            # The edge's curvature on this rectangle is at most ρ times the ratio of these two.
            spread, apart = q[x + next_a] * p[y + b], q[y + b] - q[x + next_a]
            is_far, bend = spread < _MOST_BEND * apart, rho * spread / apart
            # Near the ridge, a plane goes through the corner that is furthest from it.
            corner, along_x, along_y = a * x_step + next_b * y_step, -weight, 0.0
            if not is_far and a > 0:
                rise = exact[corner] - exact[corner - x_step] - error
                along_x = max(rise / cell[x + a - 1], along_x)
            if not is_far and next_b + 1 < counts[j]:
                rise = exact[corner + y_step] - exact[corner] + error
                along_y = min(rise / cell[y + next_b], along_y)
            for row, column in ((a, b), (a, next_b), (next_a, b), (next_a, next_b)):
                at = row * x_step + column * y_step
                if is_far:
                    lowered = exact[at] - bend * (bow[x + row] + bow[y + column])
                else:
                    lowered = exact[corner] + along_x * (q[x + row] - q[x + a])
                    lowered += along_y * (q[y + column] - q[y + next_b])
                table[at] = min(table[at], lowered)
