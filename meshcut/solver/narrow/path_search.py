"""Looks for a path along which `prove_path_limits` finds a ceiling.

The path follows the floor of F's valley from the candidate to the top of the box, through a few
*knots*. Each is a fixed point under the push that holds it partway. Such a path exists where a
whole phase turns over together, as on a random graph, and not where domain walls form. The proof
asks only that it ascends through mesh points to the top of the box, and that the rim stays there.
"""

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Floats
from meshcut.energy.evaluate import edge_fields
from meshcut.local.messages import Messages
from meshcut.mesh.grading import angles, graded_mesh, logit_angles
from meshcut.runtime.budget import Budget
from meshcut.solver.narrow.candidate import Candidate
from meshcut.solver.narrow.ceiling_mesh import grading_above, kinds_of
from meshcut.solver.narrow.path import prove_path_limits, prove_rises
from meshcut.solver.tuning import Tuning

_BYTES_PER_POINT = 100


def limits_from_a_path(
    candidate: Candidate, margin: float, memory: float, tuning: Tuning, budget: Budget
) -> Floats | None:
    """Return logits that no minimiser passes, unless tables would be cheap or no path is found."""
    problem, bottom, top = candidate.problem, candidate.points, candidate.top
    is_soft = problem.stiffness.max(initial=0) <= tuning.path_stiffness
    if candidate.push > tuning.path_push or not is_soft:
        return None
    grading = grading_above(candidate, margin, kinds_of(candidate, tuning), tuning)
    low, spans = angles(bottom), angles(top) - angles(bottom)
    counts = graded_mesh(bottom, top, grading, 1).counts[candidate.is_free]
    points = counts.max()
    if counts.mean() < tuning.path_points or points * problem.size > memory / _BYTES_PER_POINT:
        return None
    from scipy.interpolate import CubicSpline  # deferred: SciPy is slow to load

    times, extra = np.linspace(0, 1, tuning.path_knots), np.zeros(problem.size)
    steps = np.sin(np.linspace(0, np.pi / 2, 2 * points)) ** 2  # shortest near both optima
    slowest = low + 0.2 * np.outer(steps, spans)  # no variable may stand still at the start
    for _ in range(tuning.path_rounds):
        knots = np.tile(low, (len(times), 1))
        knots[-1] += spans
        # Where there is no path, the middle knots fail, so they come first.
        for k in np.argsort(np.abs(times - 0.5))[:-2]:
            knots[k] = _held(candidate, times[k], extra * np.sin(np.pi * times[k]), tuning, budget)
            if np.isnan(knots[k]).any():
                return None
        path = np.sin(np.maximum(CubicSpline(times, knots)(steps), slowest)) ** 2
        path = (np.round(path / UNIT_ROUNDOFF) * UNIT_ROUNDOFF).clip(bottom, top)
        path = np.maximum.accumulate(path)
        path[0], path[-1] = bottom, top
        rises = prove_rises(problem, path, budget)
        if np.isfinite(limits := prove_path_limits(path, rises)).any():
            return limits
        # A variable that ends with less than its share of the margin is pushed more on the way.
        lowest = rises[len(path) // 2 :].min(axis=0)
        lack = spans**2 * (lowest.sum() / (spans @ spans)) - lowest
        extra += lack * (np.pi / 2) / np.maximum(spans, 1e-9)
    return None


def _held(
    candidate: Candidate, time: float, extra: Floats, tuning: Tuning, budget: Budget
) -> Floats:
    """Return the angles at which a spring holds the variables this far up, or NaN if none does."""
    problem, low = candidate.problem, angles(candidate.points)
    spans, highest = angles(candidate.top) - low, edge_fields(problem, candidate.forcing.highest)
    messages = Messages(problem, (1 - time) * candidate.messages.fields + time * highest)
    held = low + time * spans
    for _ in range(tuning.path_sweeps // 2):
        pull = tuning.path_spring * (time - (held - low) @ spans / (spans @ spans))
        forcing = candidate.forcing._replace(push=extra + pull * spans)
        messages.settle(0.0, 2, budget, forcing)
        last, held = held, logit_angles(messages.logits(forcing))
        if np.abs(held - last).max() < 0.02 * candidate.push:
            return held
    return np.full(problem.size, np.nan)
