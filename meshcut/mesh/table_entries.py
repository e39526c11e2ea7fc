"""Works out one edge's g at every pair of its ends' labels. See docs/proofs/rounding.md.

The work is spread over three loops, because the processor overlaps only short chains of steps.
"""

import math
from typing import Any

from meshcut.arrays import Floats
from meshcut.mesh.labels import Labels, width_of
from meshcut.runtime import simd
from meshcut.runtime.jit import formula
from meshcut.runtime.simd import (
    LANES,
    LOG_2,
    Vector,
    item,
    load,
    maximum,
    minimum,
    multiply_add,
    store,
)

# Each entry of a row has three logarithms, and the scratch holds a factor and an s for each.
HELD_FOR_AN_ENTRY = 6

Edge = tuple[int, int, float, float]  # its two variables, W and ρ


@formula
def fill_table(labels: Labels, edge: Edge, table: Floats, scratch: Floats) -> None:
    """Write g at each of i's labels and j's, row by row.

    The entries of the 2 × 2 table come from differences, so the error is absolute: it scales with
    |W| + |ρ|, as the rounding allowance does.
    """
    (_, start, q, p, entropy, _, _, _), (i, j, weight, rho) = labels, edge
    rows, height = start[i], width_of(labels, i)
    columns, width = start[j], width_of(labels, j)
    if math.isinf(rho):
        for a in range(height):
            for k in range(0, width, LANES):
                store(table, a * width + k, load(q, columns + k) * (-weight * q[rows + a]))
        return
    t, repulsive = math.exp(-abs(weight / rho)), weight * rho < 0
    row_q, row_p = (p, q) if repulsive else (q, p)
    for a in range(height):
        q_i, p_i = item(row_q, rows + a), item(row_p, rows + a)
        for k in range(0, width, LANES):
            rare = _rarest_entry(q_i, p_i, load(q, columns + k), load(p, columns + k), t)
            store(table, a * width + k, rare)
    for a in range(height):
        q_i, p_i = item(row_q, rows + a), item(row_p, rows + a)
        for k in range(0, width, LANES):
            q_j, p_j, rare = load(q, columns + k), load(p, columns + k), load(table, a * width + k)
            smaller_q, smaller_p = minimum(q_j, q_i), minimum(p_j, p_i)
            # The exact entries are at least these products. Without the clamps, a difference that
            # cancels would err by more than the allowance.
            ones = maximum(smaller_q - rare, q_j * q_i)
            zeros = maximum(smaller_p - rare, p_j * p_i)
            difference = simd.absolute(p_j * q_i - q_j * p_i)
            # The odds ratio of the four entries is known, which spares the rarest one's logarithm.
            logs = (difference, rare + difference), (smaller_q, ones), (smaller_p, zeros)
            entropies = load(entropy, columns + k) + item(entropy, rows + a)
            information = _add_exponents(entropies, logs, scratch, HELD_FOR_AN_ENTRY * k)
            xi = q_j - smaller_q if repulsive else smaller_q
            store(table, a * width + k, information * rho - xi * weight)
        for k in range(0, width, LANES):
            rest, at = _rest_of_logs(scratch, HELD_FOR_AN_ENTRY * k), a * width + k
            store(table, at, multiply_add(rest, rho, load(table, at)))


@formula
def _rarest_entry(q_i: float, p_i: float, q_j: Vector, p_j: Vector, t: float) -> Vector:
    """Return the root of the quadratic that gives a 2 × 2 table the odds ratio 1/t."""
    smaller_q, smaller_p = minimum(q_j, q_i), minimum(p_j, p_i)
    b = simd.absolute(p_j * q_i - q_j * p_i) + (smaller_q + smaller_p) * t
    product = smaller_q * smaller_p * (2 * t)
    return product / simd.positive(b + simd.sqrt(b * b + product * (2 * (1 - t))))


@formula
def _add_exponents(total: Vector, logs: Any, scratch: Floats, at: int) -> Vector:
    """Add the powers of 2 in Σ factor · log x, for three such pairs, and hold the rest."""
    (a, x), (b, y), (c, z) = logs
    twos = a * _exponent(a, x, scratch, at)
    twos = multiply_add(b, _exponent(b, y, scratch, at + 2 * LANES), twos)
    twos = multiply_add(c, _exponent(c, z, scratch, at + 4 * LANES), twos)
    return multiply_add(twos, LOG_2, total)


@formula
def _exponent(factor: Vector, x: Vector, scratch: Floats, at: int) -> Vector:
    """Return the n of log x = n log 2 + 2 artanh s, and hold the factor and s in the scratch."""
    exponent, s = simd.log_parts(simd.positive(x))
    store(scratch, at, factor)
    store(scratch, at + LANES, s)
    return exponent


@formula
def _rest_of_logs(scratch: Floats, at: int) -> Vector:
    """Return Σ factor · 2 artanh s, over the three pairs that `_add_exponents` held here."""
    rest = simd.fill(0.0)
    for k in range(at, at + HELD_FOR_AN_ENTRY * LANES, 2 * LANES):
        rest = multiply_add(load(scratch, k), simd.twice_artanh(load(scratch, k + LANES)), rest)
    return rest
