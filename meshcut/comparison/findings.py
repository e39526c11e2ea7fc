"""What a comparison shows, in errors and sentences: the optimiser's and the approximation's."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError, eigsh

from meshcut.arrays import Floats
from meshcut.baselines.local_search import is_bethe
from meshcut.comparison.rows import NEGLIGIBLE, Row, answered, error_text, result_of
from meshcut.energy.evaluate import scaled_hessian
from meshcut.energy.objective import free_energy, unobserved_logits
from meshcut.energy.problem import Reduction
from meshcut.energy.rounding import allowance
from meshcut.errors import ArgumentError
from meshcut.model.constraints import has_constraints
from meshcut.model.core import UNOBSERVED, Model
from meshcut.model.counting import Counting
from meshcut.runtime.budget import Budget
from meshcut.solution import Status
from meshcut.studies.rows import grouped

_MOST_NAMED = 3
_SOFT_LOGIT, _LARGEST_LOGIT = 14.0, 36.0
_LEAST_CURVATURE, _RESIDUALS_OF_MARGIN = 1e-6, 10


class _Point(NamedTuple):
    """What errors are measured from."""

    name: str
    log_z: float
    marginals: Floats


def findings(
    model: Model, counting: Counting, rows: list[Row], epsilon: float, budget: Budget
) -> list[str]:
    """Fill in the errors of one model's rows for one counting, and return sentences on them."""
    solution, truth = result_of(rows, "meshcut"), result_of(rows, "exact")
    optimum = _best_point(model, counting, rows, epsilon)
    _score(model, rows, truth, optimum)
    if optimum is None:
        return []
    reduction = Reduction(model, counting, constrained=True)
    kind = "Bethe " if is_bethe(counting) else ""
    sentences, target = [], "the certified optimum"
    if solution.status != Status.CERTIFIED:
        target = "meshcut's best point"
        if optimum.name != "meshcut":
            target = f"the best point known, that of {optimum.name}"
        sentences.append(
            f"The {kind}optimum is not certified: it may lie about "
            f"{_nats(solution.log_z_upper - optimum.log_z)} above {target}, from which the errors "
            "are measured."
        )
    elif truth:
        error = solution.log_z - truth.log_z
        side = "below" if error < 0 else "above"
        farthest = max(abs(error), abs(solution.log_z_upper - truth.log_z))
        offset = "within epsilon of" if farthest <= epsilon else f"{_nats(error)} {side}"
        sentences.append(
            f"The {kind}approximation itself, at its optimum, is {offset} the true log Z."
        )
    sentences += _on_marginals(rows)
    level = max(epsilon, 2 * allowance(reduction))

    def place(shortfall: float) -> str:
        if abs(shortfall) <= level:
            return f"within epsilon of {target}"
        return f"{_nats(shortfall)} {'short of' if shortfall > 0 else 'above'} {target}"

    def ending(row: Any) -> str:
        if not row.converged:
            verb = "did not converge, and stopped"
        elif optimum.log_z - row.log_z <= level or budget.stop_reason() or has_constraints(model):
            verb = "converged"
        else:
            verb = f"converged to a {_kind_of_point(reduction, row.result.marginals)},"
        return f"{verb} {place(optimum.log_z - row.log_z)}"

    for outcome, runs in grouped(answered(rows, "loopy_bp"), ending).items():
        names = [f"{len(runs)} runs"] if len(runs) > _MOST_NAMED else [run.variant for run in runs]
        sentences.append(f"BP ({'; '.join(names)}) {outcome}.")
    for row in answered(rows, "marginals"):
        outcome = place(-(row.log_z_error_optimum or 0.0))
        sentences.append(f"The {kind}value of the marginals in {row.variant} is {outcome}.")
    return sentences


def _best_point(model: Model, counting: Counting, rows: list[Row], epsilon: float) -> _Point | None:
    """meshcut's point, unless its gap is open and another method's marginals have a lower F."""
    if (solution := result_of(rows, "meshcut")) is None:
        return None
    best = _Point("meshcut", solution.log_z, solution.marginals)
    for row in rows if solution.gap > epsilon else []:
        if row.result is not None and row.method != "meshcut":
            try:
                value = -free_energy(model, row.result.marginals, counting)
            except ArgumentError:  # marginals that a method left outside [0, 1]
                value = -math.inf
            if value > best.log_z + NEGLIGIBLE:
                best = _Point(row.name, value, row.result.marginals)
    return best


def _score(model: Model, rows: list[Row], truth: Any, optimum: _Point | None) -> None:
    """Fill in each row's errors, against the truth and the optimum, where those are known.

    Exact samples stand in for exact marginals, and then every row has their standard error.
    """
    unobserved = model.observed == UNOBSERVED
    if sampled := next((row for row in rows if row.method == "samples" and row.result), None):
        truth = sampled.result
        for row in rows:
            row.draws, row.standard_error = sampled.draws, sampled.standard_error
    for suffix, reference in (("exact", truth), ("optimum", optimum)):
        if reference is None:
            continue
        for row in rows:
            if row.log_z is not None and not math.isnan(reference.log_z):
                setattr(row, f"log_z_error_{suffix}", row.log_z - reference.log_z)
            if row.result is not None and unobserved.any():
                errors: Floats = np.abs(row.result.marginals - reference.marginals)[unobserved]
                setattr(row, f"max_marginal_error_{suffix}", float(errors.max()))
                setattr(row, f"mean_marginal_error_{suffix}", float(errors.mean()))


def _on_marginals(rows: list[Row]) -> list[str]:
    """How far the optimum's marginals are from the truth, with and without clamps."""
    (plain,), clamped = answered(rows, "meshcut"), answered(rows, "clamped")
    if plain.mean_marginal_error_exact is None:
        return []
    source = "the true ones"
    if plain.draws:
        source = f"those of {plain.draws:,} exact draws (standard error {plain.standard_error:.2g})"
    means = [error_text(row.mean_marginal_error_exact, ".2g") for row in (plain, *clamped)]
    errors = ", and with clamps by ".join(means)
    return [f"On average, meshcut's marginals differ from {source} by {errors}."]


def _nats(value: float) -> str:
    size = abs(value)
    return f"{size:.3f} nats" if size >= 0.1 else f"{size:.3g} nats"


def _kind_of_point(reduction: Reduction, marginals: Floats) -> str:
    """Name BP's point by the sign of F's least curvature there, if that is clear.

    BP can end on a saddle, since it stays on one from a symmetric start.

    Only variables away from 0 and 1 are searched, since the others' logits have lost their digits.
    """
    problem = reduction.problem
    logits = np.clip(unobserved_logits(reduction.model, marginals), -_LARGEST_LOGIT, _LARGEST_LOGIT)
    diagonal, across = scaled_hessian(problem, logits)
    if (diagonal <= 0).any():  # as counting numbers below 0 allow
        return "saddle point"
    is_soft = np.abs(logits) < _SOFT_LOGIT
    kept = is_soft[problem.edges].all(axis=1) & (across != 0)
    if not kept.any():
        return "local optimum"
    first, second = problem.edges[kept].T
    entries = across[kept] / np.sqrt(diagonal[first]) / np.sqrt(diagonal[second])
    half = sparse.csr_array((entries, (first, second)), shape=(problem.size, problem.size))
    matrix = half + half.T
    start = np.random.default_rng(0).normal(size=problem.size)
    try:  # with its diagonal scaled to 1, the Hessian is the identity plus these entries
        (lowest,), direction = eigsh(matrix, 1, which="SA", v0=start, tol=1e-3, maxiter=30)
    except ArpackError:
        return "stationary point"
    if 1 + lowest < -_LEAST_CURVATURE:
        return "saddle point"
    # An unfinished search overestimates the least curvature.
    margin = _RESIDUALS_OF_MARGIN * np.linalg.norm(matrix @ direction - lowest * direction)
    return "local optimum" if 1 + lowest > _LEAST_CURVATURE + margin else "stationary point"
