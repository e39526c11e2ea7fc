"""Guesses at which cells hold a mesh's bound back. No bound rests on them.

Each function returns one loss for every mesh point, which is that of the cell above the point.
"""

import math

import numpy as np

from meshcut.arrays import Floats, Ints
from meshcut.energy.edge import entropy
from meshcut.energy.evaluate import energy_terms, sigmoid
from meshcut.mesh.labels import Labels
from meshcut.mesh.points import Mesh
from meshcut.runtime.jit import in_place
from meshcut.solver.dual.discounts import Discounts
from meshcut.solver.dual.dual import Dual
from meshcut.solver.dual.sweeps import Graph, Messages


def of_discounts(
    mesh: Mesh,
    dual: Dual | None,
    variables: Ints,
    discounts: Discounts,
    chosen: Ints | None = None,
    wariness: float = 1.0,
) -> Floats:
    """Return what each cell charges a chosen point, or one that its discount makes nearly best.

    Along a flat valley the beliefs overstate how far from best a point is, by up to `wariness`.
    """
    below, above, owed = *discounts, discounts.owed
    contends = np.zeros(len(owed), dtype=np.bool_)
    if dual is not None:
        beliefs = dual.messages.beliefs[dual.energy.labels.points_of(variables)]
        contends = beliefs <= wariness * owed / 2
    if chosen is not None:
        contends[chosen] = True
    # A cell that charges a point far less than its other cell does is not what holds it down.
    least = np.where(contends, 0.15 * owed, np.inf)
    losses = np.where(above >= least, above, 0.0)
    losses[:-1] = np.maximum(losses[:-1], np.where(below >= least, below, 0.0)[1:])
    return losses


def around(mesh: Mesh, logits: Floats) -> Floats:
    """Return how far the entropy bows in the cell that holds each logit. NaN is in no cell."""
    q, widths = np.repeat(sigmoid(logits), mesh.counts), np.diff(mesh.q, append=0.0)
    widths[mesh.start[1:] - 1] = 0.0  # a last point has no cell
    middles, holds = mesh.q + widths / 2, (mesh.q <= q) & (q <= mesh.q + widths)
    return holds * widths**2 / (8 * np.maximum(middles * (1 - middles), 1e-30))


def of_stiff_edges(dual: Dual, variables: Ints, mesh: Mesh, wariness: float) -> Floats:
    """Guess how far each belief bows under its least value between its points."""
    losses = np.zeros(len(mesh.q))
    if dual.graph.is_stiff.any():
        # An edge has only its share of a belief to set against its own curvature.
        labels, beliefs = dual.energy.labels, dual.messages.beliefs
        _find_dips(dual.graph, labels, beliefs, variables, wariness / dual.shares, losses)
    return losses


def of_kinks(dual: Dual, mesh: Mesh) -> Floats:
    """Guess the same where a message turns sharply inside a cell, as a rigid edge's can."""
    losses = np.zeros(len(mesh.q))
    _find_kinks(dual.graph, dual.energy.labels, dual.messages, mesh.start, losses)
    return losses


def of_the_gap(dual: Dual, mesh: Mesh, logits: Floats) -> Floats:
    """Blame the cells that hold this point for the parts of its gap that arise beside them.

    The last pass split the gap into one remainder for each variable, with its later edges. This
    finds the few cells of a large part that the guesses above miss.
    """
    problem, messages, q = dual.problem, dual.messages, sigmoid(logits)
    under = np.add.reduceat(mesh.q <= q.repeat(mesh.counts), mesh.start[:-1], dtype=np.int64)
    label, parents = np.minimum(under - 1, mesh.counts - 2).clip(0), problem.edges[:, 1]
    cells, at = mesh.start[:-1] + label, messages.start[1::2] + label[parents]
    widths = dual.energy.labels.cell[dual.energy.labels.start[:-1] + label]
    along = (q - mesh.q[cells]).clip(0, widths) / np.maximum(widths, 1e-300)
    sent = messages.values[at] + along[parents] * (messages.values[at + 1] - messages.values[at])
    own, at_edges = np.split(energy_terms(problem, logits) - messages.leasts, [problem.size])
    remainders = own + problem.sum_at_variables(np.column_stack([at_edges - sent, sent]))
    losses = np.zeros(len(mesh.q))
    losses[cells] = remainders + problem.sum_at_variables(remainders[problem.edges[:, ::-1]])
    return losses


@in_place
def _find_dips(
    graph: Graph, labels: Labels, beliefs: Floats, variables: Ints, factors: Floats, dips: Floats
) -> None:
    """Take each belief to bow between its points as −S does, times a factor and the largest ρ."""
    (counts, start, q, p, s, cell, _, _), first = labels, 0
    for i in variables:
        curvature = 0.0
        for end in graph.ends[graph.start[i] : graph.start[i + 1]]:
            if graph.is_stiff[end >> 1]:
                curvature = max(curvature, factors[i] * graph.rho[end >> 1])
        for k in range(start[i], start[i] + counts[i] - 1 if curvature > 0 else 0):
            slope, chord = (beliefs[k + 1] - beliefs[k]) / cell[k], (s[k + 1] - s[k]) / cell[k]
            lowest = 1 / (1 + math.exp(slope / curvature + chord))
            if q[k] < lowest < q[k + 1]:
                # The second form bounds the first, and does not cancel in a narrow cell.
                bow = min(
                    entropy(lowest, 1 - lowest) - s[k] - chord * (lowest - q[k]),
                    cell[k] ** 2 / (8 * min(q[k] * p[k], q[k + 1] * p[k + 1])),
                )
                dip = curvature * bow - beliefs[k] - slope * (lowest - q[k])
                dips[first + k - start[i]] = max(dip, 0.0)
        first += counts[i]


@in_place
def _find_kinks(
    graph: Graph, labels: Labels, messages: Messages, firsts: Ints, dips: Floats
) -> None:
    """A convex message stays above the lines of the two neighbouring cells, and may be that low."""
    for end in range(len(graph.variable_at)):
        i, e = graph.variable_at[end], end >> 1
        cells, steepest = labels.counts[i] - 1, abs(graph.weights[e]) + 40 * graph.rho[e]
        values, cell = messages.values[messages.start[end] :], labels.cell[labels.start[i] :]
        beliefs, before, slope = messages.beliefs[labels.start[i] :], -steepest, 0.0
        for k in range(cells if graph.is_stiff[e] else 0):
            slope = (values[k + 1] - values[k]) / cell[k]
            after = (values[k + 2] - values[k + 1]) / cell[k + 1] if k + 1 < cells else steepest
            if before < slope < after:
                place = (after - slope) / (after - before)
                bow = (slope - before) * place * cell[k]
                slack = (1 - place) * beliefs[k] + place * beliefs[k + 1]
                dips[firsts[i] + k] = max(dips[firsts[i] + k], bow - slack / 4)
            before = slope
