"""Small results that explain what the free energy does."""

import math

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linprog

from meshcut.arrays import Floats, Ints, finite_floats, positive_number, whole_number
from meshcut.errors import ArgumentError, LimitError
from meshcut.model.core import UNOBSERVED, Model, require_model, unobserved_edges
from meshcut.model.counting import BETHE, CountingLike, checked_counting
from meshcut.model.labels import pandas_index, require_order

__all__ = [
    "is_globally_consistent",
    "is_locally_consistent",
    "symmetry_breaking_threshold",
    "xi_lower_bound",
]

_LARGEST_BLOCK = 14
_FINEST_TOLERANCE = 1e-9


def symmetry_breaking_threshold(degree: int, *, counting: CountingLike = BETHE) -> float:
    """Give the W above which q = ½ is unstable on a d-regular model with θ = −dW/2.

    There 1ᵀH1 = n[4c + 2dρ(e^(−W/2ρ) − 1)], which falls as W grows, and is 0 at
    W = −2ρ log(1 − 2c/(dρ)). That is 2 log(d/(d − 2)) for Bethe, and 4/d for mean field.

    Parameters
    ----------
    degree : int
        d, the number of each variable's neighbours.
    counting : Counting, "bethe" or "mean-field"
        It must have one c and one ρ.

    Returns
    -------
    float
        inf if 1ᵀH1 is never negative, and −inf if it always is. An Ising coupling J is W/4.

    Examples
    --------
    >>> import meshcut
    >>> meshcut.theory.symmetry_breaking_threshold(4, counting="mean-field")
    1.0
    """
    degree = whole_number(degree, "degree", least=1)
    c, rho = _scalars(counting)
    if math.isinf(rho):
        return 4 * c / degree
    ratio = 2 * c / (degree * rho)
    return -2 * rho * math.log1p(-ratio) if ratio < 1 else math.copysign(math.inf, rho)


def xi_lower_bound(
    q_i: ArrayLike, q_j: ArrayLike, weight: ArrayLike, *, counting: CountingLike = BETHE
) -> Floats:
    """Bound ξ = P(x_i = x_j = 1) in an edge's table from below.

    The bound is q_i q_j + α v_i v_j / (1 + α(q_i + q_j − 2 q_i q_j)), where α = e^(W/ρ) − 1 and
    v = q(1 − q).

    Parameters
    ----------
    q_i, q_j, weight : float or array
        The two marginals, and W with W/ρ ≥ 0. Arrays broadcast.
    counting : Counting, "bethe" or "mean-field"
        It must have one c and one ρ.

    Returns
    -------
    numpy.ndarray

    Examples
    --------
    >>> import meshcut
    >>> meshcut.theory.xi_lower_bound(0.5, 0.5, [0, 2]).round(3).tolist()
    [0.25, 0.345]
    """
    first, second = _probabilities(q_i, "q_i"), _probabilities(q_j, "q_j")
    w = finite_floats(weight, "weight") / _scalars(counting)[1]
    if (w < 0).any():
        raise ArgumentError(
            "the bound needs weight/rho >= 0; for a repulsive edge, pass 1 - q_j and -weight, "
            "which bounds P(x_i = 1, x_j = 0)"
        )
    try:
        np.broadcast_shapes(first.shape, second.shape, w.shape)
    except ValueError as cause:
        raise ArgumentError(f"q_i, q_j and weight must broadcast together: {cause}") from None
    share = -np.expm1(-w)  # α/(1 + α), which cannot overflow
    only_first, only_second = first * (1 - second), second * (1 - first)
    below = np.maximum(np.exp(-w) + share * (only_first + only_second), np.finfo(np.float64).tiny)
    # Dividing first keeps the product of two tiny marginals from underflowing.
    return first * second + share * only_first / below * only_second


def is_locally_consistent(
    model: Model, marginals: ArrayLike, pair_marginals: ArrayLike, *, tolerance: float = 1e-7
) -> bool:
    """Say whether the edge tables are distributions with these marginals, and obey the model.

    Parameters
    ----------
    model : Model
        Only its graph, evidence and hard constraints matter.
    marginals, pair_marginals : array
        Of shapes (n,) and (m, 2, 2).
    tolerance : float
        The most by which a probability may be off.

    Returns
    -------
    bool

    Examples
    --------
    >>> import meshcut
    >>> triangle = meshcut.Model([0, 0, 0], [(0, 1), (1, 2), (2, 0)], 1.0)
    >>> agree, differ = [[0.5, 0], [0, 0.5]], [[0, 0.5], [0.5, 0]]
    >>> meshcut.theory.is_locally_consistent(triangle, [0.5] * 3, [agree, agree, differ])
    True
    """
    q, tables = _checked_tables(model, marginals, pair_marginals)
    states = np.column_stack([1 - q, q])
    errors = (
        -states,
        -tables,
        tables[model.forbidden],
        np.abs(tables.sum(axis=2) - states[model.edges[:, 0]]),
        np.abs(tables.sum(axis=1) - states[model.edges[:, 1]]),
        np.abs(q - model.observed)[model.observed != UNOBSERVED],
    )
    worst = max(error.max(initial=0) for error in errors)
    return bool(worst <= positive_number(tolerance, "tolerance"))


def is_globally_consistent(
    model: Model, marginals: ArrayLike, pair_marginals: ArrayLike, *, tolerance: float = 1e-7
) -> bool:
    """Say whether one joint distribution has all these marginals and edge tables.

    Distributions that agree on one shared variable can be glued, so each biconnected block of the
    unobserved variables gets its own linear program. A block may have at most 14 variables.

    Parameters
    ----------
    model, marginals, pair_marginals, tolerance
        As in `is_locally_consistent`. The tolerance must be 1e-9 or more.

    Returns
    -------
    bool

    Examples
    --------
    Three variables cannot agree along two edges of a triangle and differ along the third.

    >>> import meshcut
    >>> triangle = meshcut.Model([0, 0, 0], [(0, 1), (1, 2), (2, 0)], 1.0)
    >>> agree, differ = [[0.5, 0], [0, 0.5]], [[0, 0.5], [0.5, 0]]
    >>> meshcut.theory.is_globally_consistent(triangle, [0.5] * 3, [agree, agree, differ])
    False
    """
    if positive_number(tolerance, "tolerance") < _FINEST_TOLERANCE:
        raise ArgumentError(
            f"the linear program cannot resolve {tolerance:g}; "
            f"use a tolerance of at least {_FINEST_TOLERANCE:g}"
        )
    if not is_locally_consistent(model, marginals, pair_marginals, tolerance=tolerance):
        return False
    q, tables = _checked_tables(model, marginals, pair_marginals)
    free = np.flatnonzero(unobserved_edges(model))
    graph = nx.Graph()
    graph.add_weighted_edges_from(np.column_stack([model.edges[free], free]).tolist(), "index")
    blocks = []
    for variables in nx.biconnected_components(graph):
        if len(variables) > _LARGEST_BLOCK:
            raise LimitError(
                f"a biconnected block of the graph has {len(variables)} variables, and the linear "
                f"program over its states takes at most {_LARGEST_BLOCK}; check smaller subgraphs"
            )
        if len(variables) > 2:
            blocks.append([index for *_, index in graph.subgraph(variables).edges(data="index")])
    distances = (_distance_from_joint(q, model.edges[each], tables[each, 1, 1]) for each in blocks)
    return all(distance <= tolerance for distance in distances)


def _distance_from_joint(q: Floats, edges: Ints, xi: Floats) -> float:
    """The least, over joint distributions, of the largest error in any q or ξ."""
    variables, ends = np.unique(edges, return_inverse=True)
    ends = ends.reshape(-1, 2)
    on = (np.arange(1 << len(variables)) >> np.arange(len(variables))[:, None] & 1).astype(bool)
    moments = sparse.csr_array(np.vstack([on, on[ends[:, 0]] & on[ends[:, 1]]]), dtype=np.float64)
    targets = np.concatenate([q[variables], xi])
    slack = sparse.csr_array(-np.ones((len(targets), 1)))
    is_slack = np.append(np.zeros(on.shape[1]), 1)
    program = linprog(
        is_slack,
        A_ub=sparse.block_array([[moments, slack], [-moments, slack]]),
        b_ub=np.concatenate([targets, -targets]),
        A_eq=[1 - is_slack],
        b_eq=[1],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not program.success:
        raise LimitError(f"the linear program was not solved: {program.message}")
    return float(program.fun)


def _scalars(counting: CountingLike) -> tuple[float, float]:
    """The one c and the one ρ. "trw" has a ρ for each edge of a model, and so is refused."""
    counting = checked_counting(counting, Model([], [], []))
    if np.ndim(counting.node) or np.ndim(counting.edge):
        raise ArgumentError(
            'counting must have one c and one rho, as "bethe", "mean-field" and '
            "Counting(edge=0.5) do"
        )
    return float(counting.node), float(counting.edge)


def _probabilities(values: ArrayLike, name: str) -> Floats:
    array = finite_floats(values, name)
    if ((array < 0) | (array > 1)).any():
        raise ArgumentError(f"{name} must lie in [0, 1]")
    return array


def _checked_tables(
    model: Model, marginals: ArrayLike, pair_marginals: ArrayLike
) -> tuple[Floats, Floats]:
    require_model(model)
    require_order(pandas_index(marginals), "the index of marginals", model.labels, "the labels")
    q = finite_floats(marginals, "marginals")
    tables = finite_floats(pair_marginals, "pair_marginals")
    if q.shape not in (model.theta.shape, model.shape):
        raise ArgumentError(f"marginals must have shape {model.theta.shape}, not {q.shape}")
    shape = (len(model.edges), 2, 2)
    if tables.shape != shape and (tables.size or len(model.edges)):
        raise ArgumentError(f"pair_marginals must have shape {shape}, not {tables.shape}")
    return q.ravel(), tables.reshape(shape)
