"""Orders of convergence, as slopes of least-squares lines through logarithms."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import linear_regression

from meshcut.studies.rows import Row, grouped, series_of

# A value this many times the reference's gap is known to a tenth of itself.
_LEAST_SIGNAL = 10
_FEWEST_FITTED = 3


@dataclass(frozen=True)
class Order:
    """The fitted orders of convergence of one mesh on one model.

        error ∝ points^−error_order,   gap ∝ points^−gap_order,   points ∝ ε^−growth

    Each is None where fewer than two distinct rows could be fitted.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -1], [(0, 1)], 2.0)
    >>> result = meshcut.study(model, mesh="arcsine", box="none", epsilon=[1e-3, 1e-4])
    >>> round(result.orders[0].growth, 1)
    0.5
    """

    model: str
    counting: str
    beta: float
    mesh: str
    box: str
    error_order: float | None
    gap_order: float | None
    growth: float | None


def has_error(row: Row) -> bool:
    """Whether the error stands clear of the doubt in the reference."""
    return row.solved and (row.error or 0) > _LEAST_SIGNAL * (row.reference_gap or 0)


def has_gap(row: Row) -> bool:
    return row.solved and 0 < (row.gap or 0) < math.inf


def has_size(row: Row) -> bool:
    """Whether the mesh has its full size, which an adaptive one that a limit stopped has not."""
    return bool(row.points) and (row.solved or row.mesh != "adaptive")


def has_size_for_epsilon(row: Row) -> bool:
    return has_size(row) and row.epsilon is not None


def fit_orders(rows: Iterable[Row]) -> Iterator[Order]:
    """One `Order` for each series of rows that differ only in resolution."""
    for (model, counting, beta, mesh, box), series in grouped(rows, series_of).items():
        error_order = _decay(filter(has_error, series), "points", "error")
        gap_order = _decay(filter(has_gap, series), "points", "gap")
        growth = _decay(filter(has_size_for_epsilon, series), "epsilon", "points")
        yield Order(model, counting, beta, mesh, box, error_order, gap_order, growth)


def coarse_to_fine(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row.points_each or 0, -(row.epsilon or 0)))


def _decay(rows: Iterable[Row], x_name: str, y_name: str) -> float | None:
    """The p of y ∝ x^−p, from the finer half of the rows: an order is a limit."""
    pairs = [(getattr(row, x_name), getattr(row, y_name)) for row in coarse_to_fine(rows)]
    finer = pairs[-max((len(pairs) + 1) // 2, _FEWEST_FITTED) :]
    logs = [(math.log(x), math.log(y)) for x, y in finer if x and y]
    if len({x for x, _ in logs}) < 2:
        return None
    return -linear_regression(*zip(*logs, strict=True)).slope + 0.0  # the sum turns −0 into 0
