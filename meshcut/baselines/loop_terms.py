"""The terms of the loop series, as logs and signs, and what their signs prove.

With r the correlation of an edge's table, a loop's term is Π r_ij × Π m_i(d_i). Here d_i is the
degree in the loop, and m_i(d) is the d-th moment of x_i standardised under its marginal.
"""

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.baselines.loop_graph import Loops
from meshcut.energy.problem import Problem
from meshcut.model.graph import signed_forest
from meshcut.runtime.jit import kernel

_TIE = 1e-9  # a logit this small counts as being on either side of ½


def sum_over_loops(
    logits: Floats, cavities: Floats, errors: Floats, core: Problem, loops: Loops
) -> Floats:
    """Four rows, of each term's log size, negative factors, summed `errors` and edges."""
    branches = loops.branches
    correlations = _log_correlations(logits[core.edges], core.weights, cavities)
    of_branches = np.zeros((len(branches.ends), 4))
    of_edges = np.column_stack([correlations, core.weights < 0, errors, np.ones(len(errors))])
    np.add.at(of_branches, branches.of_edge, of_edges)

    # With h = −logit/2, m(d) is cosh((d − 1)h)/cosh h for even d, and has sinh on top for odd d.
    degrees = np.diff(branches.adjacency.start) + 1
    at = np.cumsum(degrees) - degrees
    half = np.repeat(-logits / 2, degrees)
    degree = np.arange(len(half)) - np.repeat(at, degrees)
    angle, odd = np.abs((degree - 1) * half), degree % 2 == 1
    with np.errstate(divide="ignore"):
        top = angle + np.log(np.where(odd, -np.expm1(-2 * angle), 1 + np.exp(-2 * angle)))
    moments = np.column_stack([top - np.logaddexp(half, -half), odd & (half < 0)])
    return _add_up(loops, of_branches, at, moments).T


def _log_correlations(end_logits: Floats, weights: Floats, cavities: Floats) -> Floats:
    """The covariance is the determinant of the table ∝ (1, e^u, e^u′, e^(u + u′ + W))."""
    first, second = cavities.T
    total = np.logaddexp(np.logaddexp(0, first), second + np.logaddexp(0, first + weights))
    coupling = np.maximum(weights, 0) + np.log(-np.expm1(-np.abs(weights)))
    inverse_deviations = np.logaddexp(end_logits / 2, -end_logits / 2).sum(axis=1)
    return first + second + coupling - 2 * total + inverse_deviations


@kernel
def _add_up(loops: Loops, of_branches: Floats, at: Ints, moments: Floats) -> Floats:
    """Each loop sums its branches' rows, and row `at[i] + d` of `moments` where i has degree d."""
    start, members, tips = loops.start, loops.members, loops.branches.ends
    sums, degree = np.zeros((len(start) - 1, 4)), np.zeros(len(at), dtype=np.int64)
    for k in range(len(sums)):
        for branch in members[start[k] : start[k + 1]]:
            for column in range(4):
                sums[k, column] += of_branches[branch, column]
            degree[tips[branch, 0]] += 1
            degree[tips[branch, 1]] += 1
        for branch in members[start[k] : start[k + 1]]:
            for i in (tips[branch, 0], tips[branch, 1]):
                if degree[i]:
                    sums[k, 0] += moments[at[i] + degree[i], 0]
                    sums[k, 1] += moments[at[i] + degree[i], 1]
                    degree[i] = 0
    return sums


def sign_condition(logits: Floats, edges: Ints, weights: Floats) -> tuple[str | None, str]:
    """Which side of log Z the core's signs put log Z_B on, if they decide it, and the reason.

    Z/Z_B is the product of the components' series, so the components must all agree.
    """
    if not len(edges):
        return "exact", "Z_B = Z, because the model has no cycle."
    forest = signed_forest(len(logits), edges, weights)
    degree = np.bincount(edges.ravel(), minlength=len(logits))
    junctions = degree > 2
    if len(forest.conflicts):
        # Without junctions, each component is one cycle, and has one conflict if it is frustrated.
        if not junctions.any() and len(forest.conflicts) == len(set(forest.component[degree > 0])):
            return "upper", "Z_B >= Z, because each cycle is frustrated and joined to no other."
    else:
        # Flips change no term, and make each r positive. Odd moments then share a sign, and a loop
        # has an even number of them. A tie cannot mislead: Z_B ≤ Z on every balanced model.
        sides = np.where(forest.flipped, -logits, logits)
        above, below = (forest.component[junctions & (side > _TIE)] for side in (sides, -sides))
        if not np.isin(above, below).any():
            return "lower", "Z_B <= Z, because no term of the series is negative."
    return None, "The sign conditions do not say whether Z_B is below or above Z."
