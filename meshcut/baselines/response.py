"""Covariances by linear response: how a stationary point moves with θ. See docs/marginals.md."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meshcut.arrays import LARGEST_PARAMETER, Flags, Floats, Ints, finite_floats
from meshcut.baselines.fixed_point import FULL_PRECISION, stationary_beliefs
from meshcut.baselines.linearised import Linearised
from meshcut.baselines.local_search import forbidden_share, logits_at, reduced, softenings
from meshcut.baselines.result import Estimate
from meshcut.energy.objective import Marginals, free_energy
from meshcut.energy.problem import Reduction
from meshcut.errors import ArgumentError, LimitError
from meshcut.model.core import Model, require_model
from meshcut.model.counting import BETHE, Counting, CountingLike, checked_counting
from meshcut.model.labels import LabelIndex, pandas_index, require_order
from meshcut.runtime.budget import Budget, describe_bytes
from meshcut.solution import Solution

_NEARNESS = 1e-2
_MEAN_FIELD_RHO = 1e20  # it stands for ∞, with an error of W²/this
_NEGLIGIBLE_BRANCH = 1e-15
_ROUNDING = 1e-9  # of Σ a², by which a variance of 0 may come out negative
# A large model's point is polished only this far, unless the response magnifies fields this much.
_LARGE_MODEL, _ROUGH_PRECISION, _LARGEST_ROUGH_GAIN = 10_000, 1e-9, 300

_NO_MINIMUM = (
    "the response gives a negative variance, so this point is no minimum of the free energy; "
    "pass a result of solve"
)


@dataclass(frozen=True, eq=False, repr=False)
class LinearResponse:
    """Covariances for x in {0, 1}. Those of ±1 spins are four times as large.

    Attributes
    ----------
    labels : tuple
        The k chosen variables.
    covariance : numpy.ndarray
        Among them, of shape (k, k).
    covariance_with_all : numpy.ndarray
        Between each of them and every variable, of shape (k, n).
    susceptibility : numpy.ndarray
        The sums of those rows: each chosen marginal's response to a field on every variable.

    Examples
    --------
    >>> import meshcut
    >>> pair = meshcut.Model([-1, -1], [(0, 1)], 2.0)
    >>> response = meshcut.linear_response(pair, meshcut.solve(pair), [0])
    >>> response.covariance_with_all.round(3).tolist(), response.susceptibility.round(3).tolist()
    ([[0.25, 0.116]], [0.366])
    """

    labels: tuple[Hashable, ...]
    covariance: Floats
    covariance_with_all: Floats
    susceptibility: Floats

    def __repr__(self) -> str:
        return f"LinearResponse({len(self.labels)} variables)"


def linear_response(
    model: Model,
    result: Marginals,
    variables: Iterable[Hashable] | None = None,
    *,
    counting: CountingLike = BETHE,
) -> LinearResponse:
    """Estimate covariances as Cov(x_i, x_j) ≈ ∂q_j/∂θ_i. Bethe's are exact on a tree.

    Parameters
    ----------
    model : Model
    result : Solution, ClampedSolution, Estimate or marginals
        A stationary point of this model's free energy, or a mixture of such points.
    variables : list of labels, optional
        Each costs one linear solve. The default is all of them.
    counting : Counting or str
        Those that gave `result`. They need c > 0 and ρ > 0.

    Returns
    -------
    LinearResponse

    Raises
    ------
    ArgumentError
        If `result` is of other counting numbers or is no minimum, or the response is singular.
    LimitError
        If the covariances would not fit in memory. `variance_of_sum` needs far less.

    Examples
    --------
    >>> import meshcut
    >>> chain = meshcut.Model.from_ising([0, 0, 0], [(0, 1), (1, 2)], 0.5)
    >>> response = meshcut.linear_response(chain, meshcut.solve(chain), [0, 2])
    >>> response.covariance.round(4).tolist()
    [[0.25, 0.0534], [0.0534, 0.25]]
    """
    require_model(model)
    counting = checked_counting(counting, model)
    chosen, count = _positions(model, variables), len(model.theta)
    if (needed := 8 * len(chosen) * (2 * count + 3 * len(chosen))) > Budget().memory:
        raise LimitError(
            f"the covariances of {len(chosen)} variables with {count} take "
            f"{describe_bytes(needed)}; choose fewer variables, or use variance_of_sum"
        )
    rows = np.zeros((len(chosen), count))
    for probability, shift, hard, logits in _branches(model, result, counting):
        sources = np.isin(hard.variables, chosen)
        response = _linearised(hard, counting, logits, sources, FULL_PRECISION)
        if sources.any():  # Two steps of inverse iteration find a flat direction, and so raise.
            probe = np.random.default_rng(0).uniform(0.5, 1, len(sources)) * response.reached
            response.logit_changes(hard.problem.c * response.logit_changes(probe))
        for row in np.flatnonzero(np.isin(chosen, hard.variables)):
            changes = response.logit_changes((hard.variables == chosen[row]).astype(np.float64))
            rows[row, hard.variables] += probability * response.variances * changes
        if shift.any():
            rows += np.outer(probability * shift[chosen], shift)
    among = rows[:, chosen]
    if (among.diagonal() < 0).any():
        raise ArgumentError(_NO_MINIMUM)
    labels = tuple(model.labels[i] for i in chosen)
    return LinearResponse(labels, (among + among.T) / 2, rows, rows.sum(axis=1))


def variance_of_sum(
    model: Model,
    result: Marginals,
    coefficients: ArrayLike | Mapping[Any, float] = 1.0,
    *,
    counting: CountingLike = BETHE,
) -> float:
    """Estimate the variance of Σ a_i x_i by linear response, in memory proportional to the model.

    At one optimum it is aᵀ H⁻¹ a, where H is the Hessian of F. For a clamped result it is the mean
    of that over the branches, plus the variance of the branches' means. Bethe's value is exact on
    a tree, and is otherwise an approximation that nothing certifies.

    Parameters
    ----------
    model : Model
    result : Solution, ClampedSolution, Estimate or marginals
        A plain `solve` sees only one phase, and so misses the variance between phases.
    coefficients : float, array or mapping
        The a_i: one for all, one for each variable, or {label: a} with 0 for the others.
    counting : Counting or str
        Those that gave `result`. They need c > 0 and ρ > 0.

    Returns
    -------
    float
        For x in {0, 1}. A sum of ±1 spins has four times this variance.

    Raises
    ------
    ArgumentError
        If `result` is of other counting numbers or is no minimum, or the response is singular.

    Examples
    --------
    >>> import meshcut
    >>> chain = meshcut.Model.from_ising([0, 0, 0], [(0, 1), (1, 2)], 0.5)
    >>> round(meshcut.variance_of_sum(chain, meshcut.solve(chain)), 4)
    1.3189
    """
    require_model(model)
    weights = _checked_coefficients(model, coefficients)
    variance = float(weights @ covariance_with_sum(model, result, weights, counting))
    if variance < -_ROUNDING * (weights @ weights):
        raise ArgumentError(_NO_MINIMUM)
    return max(variance, 0.0)


def covariance_with_sum(
    model: Model, result: Marginals, coefficients: Floats, counting: CountingLike = BETHE
) -> Floats:
    """Cov(x_j, Σ a_i x_i) for every variable j, by one linear solve for each branch of `result`."""
    counting, total = checked_counting(counting, model), np.zeros(len(model.theta))
    for probability, shift, hard, logits in _branches(model, result, counting):
        total += probability * (coefficients @ shift) * shift
        if not (push := coefficients[hard.variables]).any():
            continue
        precisions = [_ROUGH_PRECISION] * (len(push) > _LARGE_MODEL) + [FULL_PRECISION]
        for precision in precisions:
            response = _linearised(hard, counting, logits, push != 0, precision)
            changes = response.logit_changes(push)
            if np.abs(changes).max() <= _LARGEST_ROUGH_GAIN * np.abs(push).max():
                break
        total[hard.variables] += probability * response.variances * changes
    return total


def _branches(
    model: Model, result: Any, counting: Counting
) -> Iterator[tuple[float, Floats, Reduction, Floats]]:
    """For each branch: its probability, its marginals less the mixture's, and its point.

    A result that is not clamped is its own one branch.
    """
    if not hasattr(result, "branches"):
        yield 1.0, np.zeros(len(model.theta)), *_checked_point(model, result, counting)
        return
    if len(result.marginals) != len(model.theta) or tuple(result.labels) != tuple(model.labels):
        raise ArgumentError("result has other variables than the model; pass this model's result")
    for branch in result.branches:
        if branch.probability > _NEGLIGIBLE_BRANCH:
            point = _checked_point(model.condition(branch.evidence), branch.solution, counting)
            yield branch.probability, branch.solution.marginals - result.marginals, *point


def _positions(model: Model, variables: Iterable[Hashable] | None) -> Ints:
    if variables is None:
        return np.arange(len(model.theta))
    if isinstance(variables, str) or not isinstance(variables, Iterable):
        raise ArgumentError(f"variables must be a list of labels, such as [{variables!r}]")
    return LabelIndex(model.labels, model.shape).find_all(variables, "variables")


def _checked_point(model: Model, result: Marginals, counting: Counting) -> tuple[Reduction, Floats]:
    """The unobserved variables and their logits, if `result` can be of these counting numbers."""
    hard = reduced(model, counting, "linear response")
    if (hard.problem.c < 1 / LARGEST_PARAMETER).any() or (hard.problem.rho < 0).any():
        raise ArgumentError("linear response needs counting numbers c and rho above 0")
    logits = logits_at(model, result, hard)
    if isinstance(result, Solution | Estimate):
        # A result does not hold its counting numbers, but its log Z is −F under them.
        value = -free_energy(model, result, counting)
        size = abs(model.offset) + np.abs(model.theta).sum() + np.abs(model.weights).sum()
        leeway = 1e-11 * (size + len(logits)) + 2 * getattr(result, "residual", 0.0)
        if abs(value - result.log_z) > leeway:
            raise ArgumentError(
                f"result is of other counting numbers, or of another model: its log Z is "
                f"{result.log_z:.10g}, and this free energy gives {value:.10g} at its marginals; "
                "pass the counting= and the model that gave it"
            )
    return hard, logits


def _linearised(
    hard: Reduction, counting: Counting, logits: Floats, sources: Flags, precision: float
) -> Linearised:
    """The equations at the stationary point beside these logits."""
    for soft in softenings(hard, counting):
        rho = soft.problem.rho
        problem = replace(soft.problem, rho=np.where(np.isinf(rho), _MEAN_FIELD_RHO, rho))
        beliefs = stationary_beliefs(problem, logits, _NEARNESS, Budget(), precision)
        if beliefs is not None and forbidden_share(hard, soft, beliefs.logits) < 1e-10:
            return Linearised(problem, beliefs, sources)
    raise ArgumentError(
        "linear response holds only at a stationary point of the free energy, and none was found "
        f"within {_NEARNESS:g} of these marginals; pass a certified result of solve, or a "
        "converged baseline, with the same model and counting numbers"
    )


def _checked_coefficients(model: Model, coefficients: Any) -> Floats:
    count = len(model.theta)
    if isinstance(coefficients, Mapping):
        positions = LabelIndex(model.labels, model.shape).find_all(coefficients, "coefficients")
        values = finite_floats(list(coefficients.values()), "coefficients")
        if values.ndim != 1:
            raise ArgumentError("coefficients must map each label to one number")
        return np.bincount(positions, values, count).astype(np.float64)
    index = pandas_index(coefficients)
    require_order(index, "the index of coefficients", model.labels, "the model's labels")
    values = finite_floats(coefficients, "coefficients")
    if values.shape not in ((), (count,), model.shape):
        raise ArgumentError(
            f"coefficients has shape {values.shape}; give one number, or one for each of the "
            f"model's {count} variables, in the shape {model.shape}"
        )
    return np.full(count, values.ravel())
