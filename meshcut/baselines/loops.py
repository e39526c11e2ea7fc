"""Chertkov and Chernyak's loop series, which corrects the Bethe value to the true log Z."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from meshcut.arrays import UNIT_ROUNDOFF, Floats, Ints, positive_number, whole_number
from meshcut.baselines.fixed_point import end_scale, stationary_beliefs
from meshcut.baselines.loop_graph import Loops, core_edges, find_branches, list_loops
from meshcut.baselines.loop_terms import sign_condition, sum_over_loops
from meshcut.baselines.result import Estimate
from meshcut.energy.objective import unobserved_logits
from meshcut.energy.problem import Problem, Reduction
from meshcut.errors import ArgumentError, LimitError
from meshcut.model.constraints import require_unconstrained
from meshcut.model.core import UNOBSERVED, Model
from meshcut.model.huge_terms import within_precision
from meshcut.runtime.budget import Budget, Stopped
from meshcut.solution import Solution

_NEARNESS = 1e-4  # of the given marginals to a stationary point's
_LOST_IN_ROUNDING = 1e-6  # the share of 1 + Σ terms that cancellation may leave in doubt


@dataclass(frozen=True, eq=False, repr=False)
class LoopSeries:
    """The loop series, or the part of it that was asked for.

    Attributes
    ----------
    log_z : float
        The corrected value. It is NaN if 1 + Σ terms is negative, or if rounding in its negative
        terms could change it by more than a millionth.
    bethe_log_z : float
        log Z_B at the stationary point.
    terms, sizes : numpy.ndarray
        Each loop's term, and its number of edges.
    complete : bool
        Whether no loop was cut off, so that `log_z` is the true value.
    core : numpy.ndarray
        The indices of the 2-core's variables, once evidence and edges with W = 0 are left out.
    bethe_bound : str or None
        "lower", "upper" or "exact", if the signs of the whole series prove that of `bethe_log_z`.
    message : str
        The same in words.

    Examples
    --------
    >>> import meshcut
    >>> ring = meshcut.Model.from_ising([0.1, 0, 0], [(0, 1), (1, 2), (2, 0)], 0.5)
    >>> series = meshcut.loop_series(ring, meshcut.baselines.loopy_bp(ring))
    >>> series.sizes.tolist(), series.complete, series.bethe_bound
    ([3], True, 'lower')
    """

    log_z: float
    bethe_log_z: float
    terms: Floats
    sizes: Ints
    complete: bool
    core: Ints
    bethe_bound: str | None
    message: str
    _loops: Loops
    _core_edges: Ints

    def loop(self, index: int) -> Ints:
        """List the edges of one loop.

        Parameters
        ----------
        index : int
            The loop's place in `terms`.

        Returns
        -------
        numpy.ndarray
            Indices into `model.edges`.

        Examples
        --------
        >>> import meshcut
        >>> ring = meshcut.Model.from_ising([0.1, 0, 0], [(0, 1), (1, 2), (2, 0)], 0.5)
        >>> meshcut.loop_series(ring, meshcut.baselines.loopy_bp(ring)).loop(0).tolist()
        [0, 1, 2]
        """
        (start, members, branches), index = self._loops, range(len(self.terms))[index]
        return self._core_edges[np.isin(branches.of_edge, members[start[index] : start[index + 1]])]

    def __repr__(self) -> str:
        return (
            f"LoopSeries(log_z={self.log_z:.9f}, bethe_log_z={self.bethe_log_z:.9f}, "
            f"{len(self.terms)} terms, {'complete' if self.complete else 'cut off'})"
        )


def loop_series(
    model: Model,
    result: Solution | Estimate,
    *,
    max_edges: int | None = None,
    max_work: float = 5e8,
    time_limit: float | None = None,
) -> LoopSeries:
    """Correct the Bethe value at a stationary point, by Z = Z_B (1 + Σ_L term(L)).

    L runs over the generalised loops: the non-empty edge sets with no variable of degree 1.

    Parameters
    ----------
    model : Model
        It may have no hard constraint.
    result : Solution or Estimate
        From `solve` or a converged `loopy_bp`, with Bethe's counting numbers. Its point is first
        made stationary to full precision.
    max_edges : int, optional
        Keep only the loops of at most this many edges. 0 gives only the 2-core and `bethe_bound`.
    max_work : float
        The most steps for the search for loops.
    time_limit : float, optional
        Seconds.

    Returns
    -------
    LoopSeries

    Raises
    ------
    ArgumentError
        If no stationary point is within 1e-4 of the marginals.
    LimitError
        At `max_work` or `time_limit`.

    Examples
    --------
    >>> import meshcut
    >>> ring = meshcut.Model.from_ising([0.1, 0, 0], [(0, 1), (1, 2), (2, 0)], 0.5)
    >>> series = meshcut.loop_series(ring, meshcut.solve(ring))
    >>> round(series.bethe_log_z, 3), round(series.log_z, 3), series.loop(0).tolist()
    (2.446, 2.539, [0, 1, 2])
    """
    budget = Budget(time_limit)
    require_unconstrained(model, "loop_series")
    cutoff = len(model.edges) if max_edges is None else whole_number(max_edges, "max_edges")
    max_work = positive_number(max_work, "max_work")
    if not isinstance(result, Solution | Estimate):
        raise ArgumentError(
            f"result must come from solve or loopy_bp, not be a {type(result).__name__}"
        )
    if len(result.marginals) != len(model.theta):
        raise ArgumentError("result comes from a model of another size; pass this model's result")
    logits = unobserved_logits(model, result)
    simpler = within_precision(model, "loop_series", may_forbid=False)
    logits = logits[simpler.observed[model.observed == UNOBSERVED] == UNOBSERVED]
    try:
        return _series(Reduction(simpler), logits, cutoff, max_work, budget)
    except Stopped:
        raise LimitError(
            f"the loop series did not end within the time limit of {time_limit:g} s; cut it off "
            "with a small max_edges, or raise the limit"
        ) from None


def _series(
    reduction: Reduction, logits: Floats, cutoff: int, max_work: float, budget: Budget
) -> LoopSeries:
    problem = reduction.problem
    if (beliefs := stationary_beliefs(problem, logits, _NEARNESS, budget)) is None:
        raise ArgumentError(
            "the loop series holds only at a stationary point of the Bethe free energy, and none "
            f"was found within {_NEARNESS:g} of these marginals; pass a converged result of "
            "loopy_bp, or one of solve, on this model and with the default counting numbers"
        )
    logits, cavities = beliefs.logits, beliefs.cavities[:, ::-1]
    bethe_log_z = _bethe_log_z(problem, logits, beliefs.messages)
    # How far each edge's equations may be from holding, rounding included.
    errors = (np.abs(beliefs.residuals) + 4 * UNIT_ROUNDOFF * end_scale(problem)).sum(axis=1)
    budget.check()

    coupled = problem.with_edges(problem.weights != 0)
    kept = np.flatnonzero(problem.weights)[core_edges(coupled.adjacency, coupled.edges.ravel())]
    core = problem.with_edges(kept)
    variables = np.flatnonzero(np.bincount(core.edges.ravel()))
    complete = cutoff >= len(kept)  # the core itself is the largest loop
    # The edge sets of even degree alone number at least 2^(edges − variables).
    hopeless = complete and len(kept) - len(variables) > math.log2(max(max_work, 1))
    branches = find_branches(core.size, core.edges)
    loops = None if hopeless else list_loops(branches, min(cutoff, len(kept)), max_work, budget)
    if loops is None:
        raise LimitError(
            f"listing {'all loops' if complete else f'the loops of at most {cutoff} edges'} in a "
            f"2-core of {len(kept)} edges takes more than {max_work:g} steps; cut the series off "
            "with a small max_edges, or raise max_work"
        )

    logs, minuses, errors, sizes = sum_over_loops(logits, cavities[kept], errors[kept], core, loops)
    signs = 1 - 2 * (minuses % 2)
    correction = _log_of_one_plus(logs, signs, errors)
    bound, message = sign_condition(logits, core.edges, core.weights)
    if math.isnan(correction):
        message = f"The series is negative or lost in rounding, so log Z is not given. {message}"
    with np.errstate(over="ignore"):
        terms = signs * np.exp(logs)
    return LoopSeries(
        bethe_log_z + correction, bethe_log_z, terms, sizes.astype(np.int64), complete,
        reduction.variables[variables], bound, message, loops,
        np.flatnonzero(reduction.kept_edges)[kept],
    )  # fmt: skip


def _log_of_one_plus(logs: Floats, signs: Floats, errors: Floats) -> float:
    """log(1 + Σ signs × exp(logs)), or NaN if rounding leaves it in doubt.

    Each log may be off by its error, which the negative terms magnify as they cancel.
    """
    largest = float(logs.max(initial=0))
    one, sizes = math.exp(-largest), np.exp(logs - largest)
    total = one + (signs * sizes).sum()
    highest = np.minimum(logs - largest + errors, 100.0)  # short of overflow
    doubt = (np.exp(highest) * -np.expm1(-2 * errors)).sum(where=signs < 0)
    return largest + math.log(total) if _LOST_IN_ROUNDING * total > doubt else math.nan


def _bethe_log_z(problem: Problem, logits: Floats, fields: Floats) -> float:
    """Bethe's log Z from the messages, since F multiplies a rigid edge's rounding by W.

    Each edge adds the log of the mean of exp(W x x′ − m x − m′ x′) under its ends' beliefs.
    """
    off, on = log_expit(-logits)[problem.edges].T, (log_expit(logits)[problem.edges] - fields).T
    of_edges = np.logaddexp(
        off[0] + np.logaddexp(off[1], on[1]), on[0] + np.logaddexp(off[1], on[1] + problem.weights)
    )
    return math.fsum(np.concatenate([[problem.offset], np.logaddexp(0, logits), of_edges]))
