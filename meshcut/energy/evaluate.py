"""The free energy of a `Problem`, its edge tables and its derivatives, at given logits."""

from collections.abc import Callable

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.energy import edge
from meshcut.energy.edge import add_compensated
from meshcut.energy.problem import Problem, Reduction
from meshcut.runtime.jit import in_place, kernel
from meshcut.runtime.threads import by_rows

_Kernel = Callable[..., None]


def sigmoid(logits: Floats) -> Floats:
    odds = np.exp(-np.abs(logits))
    return np.where(logits >= 0, 1.0, odds) / (1 + odds)


def probabilities(logits: Floats) -> tuple[Floats, Floats]:
    """Return q and 1 − q, each to full relative precision."""
    q, p = np.empty((2, len(logits)))
    by_rows(_probabilities, (logits.astype(np.float64), q, p))
    return q, p


@in_place
def _probabilities(logits: Floats, q: Floats, p: Floats) -> None:
    for i in range(len(logits)):
        q[i], p[i] = edge.probabilities(logits[i])


def logit(q: Floats, p: Floats | None = None) -> Floats:
    """Return log(q / p), where p = 1 − q may be given for its precision."""
    with np.errstate(divide="ignore"):
        return np.log(q) - (np.log1p(-q) if p is None else np.log(p))


def energy(problem: Problem, logits: Floats) -> float:
    """Return F at these logits."""
    return compensated_sum(-problem.offset, energy_terms(problem, logits))


def energy_terms(problem: Problem, logits: Floats) -> Floats:
    """Return F's term for each variable, and then for each edge."""
    terms, marginals = np.empty(problem.size + len(problem.edges)), _marginals(logits)
    terms[: problem.size] = -problem.theta * marginals[:, 1] - problem.c * marginals[:, 3]
    _at_edges(_energies, problem, marginals, terms[problem.size :].reshape(-1, 1))
    return terms


@kernel
def compensated_sum(total: float, terms: Floats) -> float:
    lost = 0.0
    for term in terms:
        total, lost = add_compensated(total, lost, term)
    return total + lost


def pair_tables(problem: Problem, logits: Floats) -> Floats:
    """Return the edge tables, indexed [edge, state of its first variable, state of its second]."""
    rows = np.empty((len(problem.edges), 4))
    return _at_edges(_tables, problem, _marginals(logits), rows).reshape(-1, 2, 2)


def all_marginals(reduction: Reduction, logits: Floats) -> tuple[Floats, Floats]:
    """Return the marginals of every variable and every edge of the model."""
    everywhere = reduction.all_logits(logits)
    return sigmoid(everywhere), pair_tables(reduction.whole, everywhere)


def edge_fields(problem: Problem, logits: Floats) -> Floats:
    """Return the field ρ·m that each edge puts on its first and on its second variable."""
    return _at_edges(_fields, problem, _marginals(logits), np.empty(problem.edges.shape))


def energy_gradient(problem: Problem, logits: Floats) -> Floats:
    """Return ∂F/∂q at these logits."""
    from_entropy = problem.c * np.where(problem.c == 0, 0.0, logits)
    return from_entropy - problem.theta - problem.sum_at_variables(edge_fields(problem, logits))


def scaled_hessian(problem: Problem, logits: Floats) -> tuple[Floats, Floats]:
    """√v_i H_ij √v_j with v = q(1 − q), at finite logits: the diagonal, and one entry an edge."""
    along, across = _at_edges(
        _hessians, problem, _marginals(logits), np.empty(problem.edges.shape)
    ).T
    return problem.c + problem.sum_at_variables(along), across


def _marginals(logits: Floats) -> Floats:
    """Return each variable's `edge.Marginal` as a row, so that its edges can share the work."""
    rows = np.empty((len(logits), 4))
    rows[:, 0] = logits
    by_rows(_fill_marginals, (rows,))
    return rows


@in_place
def _fill_marginals(rows: Floats) -> None:
    for i in range(len(rows)):
        _, rows[i, 1], rows[i, 2], rows[i, 3] = edge.marginal(rows[i, 0])


def _at_edges(fill: _Kernel, problem: Problem, marginals: Floats, rows: Floats) -> Floats:
    """Fill a row for each edge by one of the kernels below, and return the rows."""
    by_rows(fill, (problem.edges, problem.weights, problem.rho, rows), marginals)
    return rows


def _kernel_of(edge_formula: Callable[..., tuple[float, ...]]) -> _Kernel:
    """Return a kernel that writes the formula's results for each edge into its row."""

    def fill(edges: Ints, weights: Floats, rho: Floats, rows: Floats, marginals: Floats) -> None:
        for e in range(len(edges)):
            i, j = marginals[edges[e, 0]], marginals[edges[e, 1]]
            at_i, at_j = (i[0], i[1], i[2], i[3]), (j[0], j[1], j[2], j[3])
            results = edge_formula(at_i, at_j, weights[e], rho[e])
            for k in range(len(results)):
                rows[e, k] = results[k]

    # Numba names compiled code after its function, and the four must not clash in the cache.
    fill.__qualname__ = f"fill_{edge_formula.__name__}"
    return in_place(fill)


_energies, _tables = _kernel_of(edge.edge_energy), _kernel_of(edge.edge_table)
_fields, _hessians = _kernel_of(edge.edge_fields), _kernel_of(edge.edge_hessian)
