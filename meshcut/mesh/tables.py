"""The free energy at every mesh point: one row a variable, and one table an edge.

See docs/proofs/mesh.md.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshcut.arrays import Floats, Ints, starts
from meshcut.energy.problem import Parameters, Problem
from meshcut.energy.schedule import pieces
from meshcut.mesh.labels import (
    Labels,
    appended,
    no_labels,
    padded,
    relabelled,
    table_sizes,
    width_of,
    with_room,
)
from meshcut.mesh.points import Mesh
from meshcut.mesh.table_discounts import discount_table
from meshcut.mesh.table_entries import HELD_FOR_AN_ENTRY, fill_table
from meshcut.runtime import simd
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import in_place
from meshcut.runtime.simd import LANES, load, minimum, store
from meshcut.runtime.threads import mapped

_ENTRIES_PER_PIECE = 100_000
_LARGEST_COMPACT_ENTRY = 1e38  # a larger one could round up to infinity


class MeshEnergy(NamedTuple):
    """Σ unary[start[i] + y_i] + Σ [shifts[e] + table e's entry y_i · width_j + y_j].

    One of `tables` and `compact` is empty. A compact table has g at the first points taken out, and
    is rounded down to float32. So it lies under F, and loses least near those points.
    """

    labels: Labels
    unary: Floats
    edges: Ints
    table_start: Ints
    tables: Floats
    compact: NDArray[np.float32]
    shifts: Floats  # what is taken out of compact tables, and otherwise 0

    def table_entries(self, rows: Ints, columns: Ints) -> Floats:
        """Return each table's entry, given each variable's label as a first end and as a second."""
        (first, second), widths = self.edges.T, padded(self.labels.counts)
        at = self.table_start[:-1] + rows[first] * widths[second] + columns[second]
        return (self.compact if len(self.compact) else self.tables)[at].astype(np.float64)

    def lower_rows(self, variables: Ints, amounts: Floats) -> None:
        """Take an amount off each point of these variables, in place."""
        _lower_rows(self.labels, self.unary, variables, amounts)

    def terms_at(self, chosen: Ints) -> Floats:
        """Return the term of each variable, and then of each edge, at the chosen labels."""
        own = self.unary[self.labels.start[:-1] + chosen]
        return np.concatenate([own, self.table_entries(chosen, chosen) + self.shifts])

    def at(self, chosen: Ints) -> float:
        return float(self.terms_at(chosen).sum())


def tabulate(problem: Problem, mesh: Mesh, budget: Budget, compact: bool = False) -> MeshEnergy:
    """Return F on the mesh, without the offset and with no discounts."""
    energy, no_stiffness = no_energy(problem, compact), np.zeros(len(problem.edges))
    everyone, no_bows = np.arange(problem.size), np.zeros(len(mesh.q))
    return retabulate(problem, energy, everyone, mesh, budget, no_bows, no_stiffness)


def no_energy(problem: Problem, compact: bool) -> MeshEnergy:
    """Return an energy in which no variable has a row yet."""
    count = len(problem.edges)
    return MeshEnergy(
        labels=no_labels(problem.size),
        unary=np.empty(0),
        edges=problem.edges,
        table_start=np.zeros(count + 1, dtype=np.int64),
        tables=np.empty(0),
        compact=np.empty(int(compact), dtype=np.float32),
        shifts=np.zeros(count),
    )


def retabulate(
    problem: Problem,
    energy: MeshEnergy,
    variables: Ints,
    mesh: Mesh,
    budget: Budget,
    bows: Floats,
    stiffness: Floats,
) -> MeshEnergy:
    """Return the energy with the rows of `mesh` for these variables. The old one is used up.

    The table of an edge with a `stiffness` above 0 is discounted, by the `bows` of its points.
    """
    labels = relabelled(energy.labels, variables, mesh, bows)
    edges = problem.edges_at(variables)
    sizes = table_sizes(labels.counts, problem.edges.take(edges, axis=0))
    least_scratch = HELD_FOR_AN_ENTRY * padded(labels.counts.max(initial=0))
    table_start = appended(energy.table_start, edges, sizes)
    energy = energy._replace(
        labels=labels,
        unary=with_room(energy.unary, labels.start[-1]),
        table_start=table_start,
        tables=with_room(energy.tables, 0 if len(energy.compact) else table_start[-1]),
        compact=with_room(energy.compact, table_start[-1] if len(energy.compact) else 0),
    )
    _fill_unary(problem.parameters, energy, variables)

    def fill(piece: tuple[int, int]) -> None:
        budget.check()
        mine = slice(*piece)
        table, scratch = np.empty((2, sizes[mine].max(initial=least_scratch)))
        _fill_tables(problem.parameters, energy, edges[mine], stiffness, table, scratch)

    mapped(fill, pieces(starts(sizes), _ENTRIES_PER_PIECE), int(sizes.sum()))
    return energy


@in_place
def _fill_unary(terms: Parameters, energy: MeshEnergy, variables: Ints) -> None:
    labels = energy.labels
    for i in variables:
        for k in range(labels.start[i], labels.start[i] + width_of(labels, i), LANES):
            own = load(labels.q, k) * -terms.theta[i] - load(labels.entropy, k) * terms.c[i]
            store(energy.unary, k, own)


@in_place
def _lower_rows(labels: Labels, unary: Floats, variables: Ints, amounts: Floats) -> None:
    first = 0
    for i in variables:
        for k in range(width_of(labels, i)):
            unary[labels.start[i] + k] -= amounts[first + min(k, labels.counts[i] - 1)]
        first += labels.counts[i]


@in_place
def _fill_tables(
    terms: Parameters,
    energy: MeshEnergy,
    edges: Ints,
    stiffness: Floats,
    table: Floats,
    scratch: Floats,
) -> None:
    for e in edges:
        i, j, at = terms.edges[e, 0], terms.edges[e, 1], energy.table_start[e]
        size = width_of(energy.labels, i) * width_of(energy.labels, j)
        weight, rho = terms.weights[e], terms.rho[e]
        fill_table(energy.labels, (i, j, weight, rho), table, scratch)
        first = table[0]
        if stiffness[e] > 0:
            discount_table(energy.labels, (i, j, weight, rho), stiffness[e], table, scratch)
        if len(energy.compact):
            energy.shifts[e] = first
            for k in range(0, size, LANES):
                entries = minimum(load(table, k) - first, _LARGEST_COMPACT_ENTRY)
                # Rounding to float32 moves an entry by at most half of what is taken off here.
                lowered = entries - (simd.absolute(entries) * 2.0**-23 + 2.0**-120)
                store(energy.compact, at + k, lowered)
        else:
            for k in range(0, size, LANES):
                store(energy.tables, at + k, load(table, k))
