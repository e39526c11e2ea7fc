from fractions import Fraction

import numpy as np
import pytest
from mpmath import mp

from meshcut.check import intervals
from meshcut.check.intervals import Interval

RNG = np.random.default_rng(0)


def assert_just_above(bounds, arguments, function, slack):
    with mp.workdps(60):
        for bound, x in zip(bounds.tolist(), arguments.tolist(), strict=True):
            exact = function(mp.mpf(x))
            assert exact <= bound <= exact + slack(exact), x


def test_rounding_reaches_the_neighbouring_float():
    powers = 2.0 ** np.arange(-1074, 1000)
    sizes = np.r_[0, powers, np.nextafter(powers, 0), powers * RNG.uniform(1, 2, len(powers))]
    x = np.r_[sizes, -sizes]
    for rounded, direction in ((intervals.up, np.inf), (intervals.down, -np.inf)):
        neighbour = np.nextafter(x, direction)
        assert (np.sign(direction) * (rounded(x) - neighbour) >= 0).all()
        assert (rounded(x) == neighbour)[abs(x) > 1e-150].all()


def test_a_product_moves_a_positive_number_outward():
    powers = 2.0 ** np.arange(-900, 900)
    x = np.r_[powers, np.nextafter(powers, 0), powers * np.linspace(1, 2, len(powers))]
    assert (x * intervals._UP >= np.nextafter(x, np.inf)).all()
    assert (x * intervals._DOWN <= np.nextafter(x, 0)).all()


def test_operations_enclose_the_exact_results():
    a, b = (Interval(*np.sort(RNG.normal(size=(2, 200)), axis=0)) for _ in range(2))
    for operation in (lambda x, y: x + y, lambda x, y: x - y, lambda x, y: x * y):
        result = operation(a, b)
        for x, y in ((a.lo, b.lo), (a.lo, b.hi), (a.hi, b.lo), (a.hi, b.hi)):
            for k in range(200):
                assert result.lo[k] <= operation(Fraction(x[k]), Fraction(y[k])) <= result.hi[k]


def test_sums_round_down_and_lose_little():
    index = np.r_[RNG.integers(0, 300, 600), np.zeros(5000, dtype=int)]
    values, start = RNG.normal(size=len(index)), RNG.normal(size=300)
    total = start.copy()
    intervals.add_below(total, index, values)
    for k in range(300):
        terms = np.r_[start[k], values[index == k]]
        assert 0 <= sum(map(Fraction, terms)) - Fraction(total[k]) <= 2e-15 * abs(terms).sum()


def test_exp():
    steps = RNG.integers(-(2**22), 2**22, 500) / 2**16
    x = np.r_[RNG.uniform(-64, 64, 1000), steps, np.nextafter(steps, -99), 0, -1e-300, -64, -1e200]
    assert_just_above(intervals.exp_above(x), x, mp.exp, lambda exact: 3e-15 * exact + 2e-28)


def test_softplus():
    x = np.r_[RNG.normal(size=1500) * 10 ** RNG.uniform(-3, 3, 1500), 0, 1e6, -1e6, 1e200]
    bounds = intervals.softplus_above(x)
    assert_just_above(bounds, x, lambda x: mp.log1p(mp.exp(x)), lambda exact: 5e-15 * (1 + exact))


@pytest.mark.parametrize("error", [0, -1e-3, 1e-3])
def test_entropy_holds_even_if_the_systems_log_is_wrong(monkeypatch, error):
    log = np.log
    monkeypatch.setattr(np, "log", lambda x: log(x) + error)
    small = 10 ** RNG.uniform(-40, 0, 200)
    q = np.r_[RNG.random(200), small, 1 - small, 0, 1, 5e-324]
    bounds, slack = intervals.entropy(q), 2e-14 + 2 * error**2

    def entropy(q):
        return -q * mp.log(q) - (1 - q) * mp.log1p(-q) if 0 < q < 1 else 0

    assert_just_above(bounds.hi, q, entropy, lambda _: slack)
    assert_just_above(-bounds.lo, q, lambda q: -entropy(q), lambda _: slack)


def test_an_entropy_term_holds_across_a_wide_interval():
    lo, x, hi = np.sort(RNG.random((3, 200)), axis=0)
    bounds = intervals.entropy_term(Interval(lo, hi))
    assert ((bounds.lo < -x * np.log(x)) & (-x * np.log(x) < bounds.hi)).all()
