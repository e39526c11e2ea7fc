"""Finds the mesh and messages of a certificate. docs/certificates.md says how one is checked.

The checker minimises every edge inside the cells, and knows no box. So this search treats every
edge as stiff, and covers the whole of [0, 1].
"""

import math
from dataclasses import replace

import numpy as np

from meshcut.arrays import runs
from meshcut.energy.problem import Problem, Reduction
from meshcut.formats.certificates import MOST_CELL_PAIRS, Certificate
from meshcut.formats.limits import LIMITS
from meshcut.model.constraints import hard_edges
from meshcut.model.core import Model
from meshcut.solver.bound.mesh_search import MeshSearch
from meshcut.solver.bound.on_a_box import prove_crude_bound
from meshcut.solver.context import Context
from meshcut.solver.decompose import Decomposer
from meshcut.solver.dual.dual import Dual
from meshcut.solver.polish import point_at
from meshcut.solver.types import NO_BRACKET, Bound, Bracket, Part, Point

_SHARE_OF_TARGET = 0.9


def search_for_certificate(
    model: Model, soft: Reduction, best: Point, target: float, context: Context
) -> tuple[Certificate, Bracket]:
    """Search until the messages alone prove the target, or nearly, for the checker rounds too.

    The certificate still lacks its point. The bracket is on the `soft` problem, and its bound is
    what the certificate proves before the checker's own rounding.
    """
    problem, budget = soft.problem, context.budget
    size, edge_count, everyone = problem.size, len(problem.edges), np.arange(problem.size)
    certificate, proved = _on_corners(model, soft), NO_BRACKET.lower
    if not size or budget.stop_reason():
        return certificate, Bracket(lower=proved if size else prove_crude_bound(problem))
    piece = Decomposer(problem, keeps_every_edge=True).piece(everyone, context.tuning.staged_load)
    part = Part(**vars(piece), lo=np.full(size, -np.inf), hi=np.full(size, np.inf))
    first = point_at(part.problem, best.logits[part.variables])
    search = MeshSearch.begin(part, first, context.tuning, is_stiff=np.ones(edge_count, np.bool_))
    search = replace(search, is_thrifty=True)  # each point is stored, and then checked
    gap, aim = math.inf, _SHARE_OF_TARGET * target
    while not search.ended and gap > aim and _fits(search, budget.memory):
        # Only this round's messages can be written, so its bound must stand by itself.
        afresh = search.with_bracket(Bracket(search.bracket.point))
        search, costs, dual = afresh.step_with_dual(aim, budget)
        context.costs.add(costs, side_by_side=False)
        if dual is not None and (lower := prove_with_offset(problem, dual)) > proved:
            certificate, proved = _on_mesh(certificate, soft, part, dual), lower
            gap = search.bracket.point.energy - dual.last_bound
    logits = search.bracket.point.logits[np.argsort(part.variables)]
    return certificate, Bracket(point_at(problem, logits), proved)


def prove_with_offset(problem: Problem, dual: Dual) -> Bound:
    """Return what the dual's last pass proved of F. Its part has all the terms but the offset."""
    return Bound(math.nextafter(dual.last_bound - problem.offset, -math.inf))


def _on_corners(model: Model, soft: Reduction) -> Certificate:
    """Return the certificate with no messages, and the points 0 and 1 unless one is observed."""
    whole, problem, pairs = soft.whole, soft.problem, model.forbidden.sum(axis=(1, 2))
    # Softening gives an edge a weight of one penalty for each pair that it forbids.
    penalty = np.where(hard_edges(model), np.abs(whole.weights) / np.maximum(pairs, 1), 0.0)
    counts, mesh = np.zeros(whole.size, np.int64), np.tile([0.0, 1.0], problem.size)
    counts[soft.variables] = 2
    child, messages = np.zeros(len(whole.edges), np.int64), np.zeros(4 * len(problem.edges))
    return Certificate(np.empty(0), whole.c, whole.rho, penalty, counts, mesh, child, messages)


def _on_mesh(old: Certificate, soft: Reduction, part: Part, dual: Dual) -> Certificate:
    """Return the certificate with the dual's points, children and λ, in the model's order."""
    labels, (start, values, *_), beliefs = dual.energy.labels, dual.messages, dual.messages.beliefs
    rank, ends = np.argsort(part.variables), np.argsort(part.ends.ravel())
    receivers = dual.graph.variable_at[ends]
    counts, points = labels.counts[receivers], labels.points_of(receivers)
    # A child's λ is what the last pass handed to the edge, negated.
    is_child = np.repeat(ends % 2 == 0, counts)
    handed = np.repeat(dual.shares[receivers], counts) * beliefs[points]
    handed += np.repeat(part.problem.rho[ends >> 1], counts) * labels.entropy[points]
    messages = values[runs(start[ends], counts)] - is_child * handed
    mesh, child = labels.q[labels.points_of(rank)], old.child.copy()
    mesh_counts = old.mesh_counts.copy()
    mesh_counts[soft.variables], child[soft.kept_edges] = labels.counts[rank], ends[::2] % 2
    return old._replace(mesh_counts=mesh_counts, mesh=mesh, child=child, messages=messages)


def _fits(search: MeshSearch, memory: float) -> bool:
    """Whether the next mesh fits in memory, and the checker would take a file of it."""
    counts = search.mesh.counts
    at_ends = counts[search.part.problem.edges]
    numbers = at_ends.sum() + counts.sum() + 3 * (len(counts) + len(at_ends))
    cell_pairs = (at_ends - 1).prod(axis=1).sum()
    is_readable = cell_pairs <= MOST_CELL_PAIRS and 8 * numbers <= LIMITS["bytes"]
    return bool(is_readable and search.bytes_held() + search.bytes_for_a_step() <= memory)
