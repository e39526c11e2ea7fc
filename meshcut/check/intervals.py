"""Arithmetic that rounds outward. It assumes IEEE 754 doubles that round + − × ÷ to nearest."""

from decimal import Context, Decimal
from functools import cache, reduce
from typing import Any

import numpy as np

from meshcut.arrays import Floats, Ints

# A step of over half the distance to the next float rounds to that float or beyond. This is
# several times as quick as np.nextafter.
_OVER_HALF_A_PLACE = 2.0**-53 + 2.0**-105
_TINY = 1e-200  # covers underflow
# For a positive x far from underflow, x * _UP does the work of up(x), and x * _DOWN of down(x).
_UP, _DOWN = 1 + 2.0**-52, 1 - 2.0**-52


def up(x: Any) -> Floats:
    """A float above every real number that rounds to x."""
    return x + (abs(x) * _OVER_HALF_A_PLACE + _TINY)


def down(x: Any) -> Floats:
    return x - (abs(x) * _OVER_HALF_A_PLACE + _TINY)


class Interval:
    """Arrays `lo` and `hi` that enclose real numbers. A plain operand is taken as exact."""

    __array_ufunc__ = None  # so that NumPy leaves `array * interval` to this class

    def __init__(self, lo: Any, hi: Any = None) -> None:
        self.lo, self.hi = lo, lo if hi is None else hi

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(self.lo[index], self.hi[index])

    def __neg__(self) -> "Interval":
        return Interval(-self.hi, -self.lo)

    def __add__(self, other: Any) -> "Interval":
        other = other if isinstance(other, Interval) else Interval(other)
        return Interval(down(self.lo + other.lo), up(self.hi + other.hi))

    def __sub__(self, other: Any) -> "Interval":
        return self + -other

    def __mul__(self, other: Any) -> "Interval":
        factors = (other.lo, other.hi) if isinstance(other, Interval) else (other,)
        products = [end * factor for end in (self.lo, self.hi) for factor in factors]
        return Interval(down(reduce(np.minimum, products)), up(reduce(np.maximum, products)))

    __rmul__ = __mul__


def add_below(total: Floats, index: Ints, values: Floats) -> None:
    """np.add.at, rounding down. Adding in pairs keeps the loss small where an index repeats."""
    order = np.argsort(index, kind="stable")
    index, values = index[order], values[order]
    # An entry's rank is its place among those with the same index.
    place = np.arange(len(index))
    rank = place - np.maximum.accumulate(place * (np.diff(index, prepend=-1) > 0))
    while rank.any():
        second, is_first = np.flatnonzero(rank & 1), (rank & 1) == 0
        values[second - 1] = down(values[second - 1] + values[second])
        index, values, rank = index[is_first], values[is_first], rank[is_first] >> 1
    total[index] = down(total[index] + values)


def sum_below(*terms: Any) -> float:
    """A lower bound on the sum of every entry."""
    values, total = np.hstack(terms), np.zeros(1)
    add_below(total, np.zeros(len(values), dtype=np.int64), values)
    return float(total[0])


@cache
def _exp_table(first: int, count: int, denominator: int) -> Floats:
    """Upper bounds on exp(k / denominator). Python's decimal rounds exp correctly."""
    exp = Context(prec=30).exp
    arguments = np.arange(first, first + count) / denominator
    return up(np.array([float(exp(Decimal.from_float(x))) for x in arguments]))


def exp_above(x: Floats) -> Floats:
    """An upper bound on exp(x) for x < 64: two tables, and e^r ≤ (2 + r)/(2 − r) for the rest."""
    x = np.maximum(x, -64.0)
    steps = np.floor(x * 2.0**16)
    rest = up(x - steps * 2.0**-16)
    whole = steps.astype(np.int64)
    coarse, fine = _exp_table(-1024, 2048, 2**4), _exp_table(0, 4096, 2**16)
    tabled = coarse[(whole >> 12) + 1024] * fine[whole & 4095] * _UP
    return tabled * ((2 + rest) * _UP / ((2 - rest) * _DOWN) * _UP) * _UP


def log_above(x: Floats) -> Floats:
    """For any guess s, log x ≤ s + x exp(−s) − 1. So np.log need not be right."""
    guess = np.log(x)
    return up(guess + up(x * exp_above(-guess) * _UP - 1))


def softplus_above(x: Floats) -> Floats:
    """An upper bound on log(1 + exp(x))."""
    return up(np.maximum(x, 0) + log_above((1 + exp_above(-abs(x))) * _UP))


def entropy_term(x: Interval) -> Interval:
    """−x log x for 0 ≤ x ≤ 1. If x ≤ a, it is between −x log a and that plus a − x."""
    a = np.maximum(x.hi, 1e-25)
    minus_log_a = Interval(-log_above(a), log_above(up(1 / a)))
    return x * minus_log_a + Interval(0.0, up(a - x.lo))


def entropy(q: Floats) -> Interval:
    return entropy_term(Interval(q)) + entropy_term(Interval(1.0) - q)
