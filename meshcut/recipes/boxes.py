"""Boxes of logits that hold every minimiser, and the published bounds on the slope of F."""

from typing import Any

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats, one_of
from meshcut.energy.evaluate import sigmoid
from meshcut.energy.problem import Problem
from meshcut.errors import ArgumentError
from meshcut.solver.narrow.envelope import prove_envelope

BOXES = ("none", "bound-propagation", "envelope")

# Every iterate is a valid box, so stopping early costs only tightness.
_MOST_SWEEPS = 200
_SETTLED = 1e-9


def checked_box(box: Any) -> str:
    return one_of(BOXES, box, "box")


def require_bethe(problem: Problem, what: str, remedy: str) -> None:
    if not problem.is_bethe:
        raise ArgumentError(f"{what} holds only for the Bethe counting numbers; {remedy}")


def find_box(problem: Problem, name: str) -> tuple[Floats, Floats]:
    """The least and the greatest logit of each variable, in the box of this name."""
    if name == "envelope":
        found = prove_envelope(problem)
        return found.lo, found.hi
    if name == "bound-propagation":
        require_bethe(problem, "bound propagation", "use the envelope as the box")
        return _propagate_bounds(problem)
    return np.full(problem.size, -np.inf), np.full(problem.size, np.inf)


def box_width(lo: Floats, hi: Floats) -> Floats:
    """σ(hi) − σ(lo), without cancellation."""
    return sigmoid(hi) * sigmoid(-lo) * -np.expm1(lo - hi)


def field_range(problem: Problem, lo: Floats, hi: Floats) -> tuple[Floats, Floats]:
    """Fields with logit q_i − highest_i ≤ ∂F/∂q_i ≤ logit q_i − lowest_i throughout the box.

    For an attractive Bethe model they are θ + log L and θ + ΣW − log U, in Weller and Jebara's
    terms. A repulsive edge is an attractive one with its far end flipped, which gives what
    flipping a whole balanced model would.
    """
    weights = problem.weights[:, None]
    strength = np.abs(weights)
    near_lo, near_hi = lo[problem.edges], hi[problem.edges]
    far_lo = np.where(weights < 0, -near_hi[:, ::-1], near_lo[:, ::-1])
    far_hi = np.where(weights < 0, -near_lo[:, ::-1], near_hi[:, ::-1])
    with np.errstate(divide="ignore"):
        log_alpha = strength + np.log(-np.expm1(-strength))
    lowest = np.minimum(weights, 0) + _least_pull(log_alpha, near_hi, far_lo)
    highest = np.maximum(weights, 0) - _least_pull(log_alpha, -near_lo, -far_hi)
    degree = problem.degrees
    magnitude = np.abs(problem.theta) + problem.sum_at_variables(strength[:, 0] + 1)
    rounding = np.where(degree > 0, UNIT_ROUNDOFF * (degree + 32) * magnitude, 0.0)
    return (
        problem.theta + problem.sum_at_variables(lowest) - rounding,
        problem.theta + problem.sum_at_variables(highest) + rounding,
    )


def _least_pull(log_alpha: Floats, near_hi: Floats, far_lo: Floats) -> Floats:
    """log(1 + α A_j / (1 + α (1 − B_i)(1 − A_j))), in logs so that no W overflows."""
    log_disagreement = -np.logaddexp(0, -near_hi) - np.logaddexp(0, far_lo)
    return np.logaddexp(0, -np.logaddexp(0, -far_lo) - np.logaddexp(-log_alpha, log_disagreement))


def _propagate_bounds(problem: Problem) -> tuple[Floats, Floats]:
    """A stationary point's logit lies in the field range, so each range is a smaller box."""
    lo, hi = field_range(problem, *find_box(problem, "none"))
    for _ in range(_MOST_SWEEPS):
        before = hi - lo
        lowest, highest = field_range(problem, lo, hi)
        lo, hi = np.maximum(lo, lowest), np.minimum(hi, highest)
        if (before - (hi - lo) <= _SETTLED).all():
            break
    return lo, hi
