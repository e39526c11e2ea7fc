"""The messages on one mesh, and the lower bound on F that a whole forward pass proves.

A pass only rewrites the mesh energy, as a bound plus remainders that are nowhere negative. So any
finite messages will do, and nothing rests on how they were found. See docs/proofs/dual.md.
"""

from typing import NamedTuple

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints
from meshcut.energy.evaluate import compensated_sum
from meshcut.energy.problem import Problem
from meshcut.energy.rounding import term_allowance
from meshcut.mesh.labels import Labels, appended, packed, padded, table_sizes, width_of, with_room
from meshcut.mesh.tables import MeshEnergy
from meshcut.runtime.budget import Budget
from meshcut.runtime.jit import in_place
from meshcut.runtime.simd import LANES
from meshcut.solver.dual import sweeps
from meshcut.solver.dual.passes import jobs_of, run_passes
from meshcut.solver.dual.sweeps import BACKWARD, FORWARD, Care
from meshcut.solver.types import Bound, Piece, Stages

_LEAST_SHARED_WORK = 3_000_000  # in table entries; less does not repay starting a second thread


class Sketch(NamedTuple):
    """Messages with the points that they are for, from which those of another mesh can start."""

    counts: Ints
    label_start: Ints
    q: Floats
    message_start: Ints
    values: Floats

    def on(self, piece: Piece) -> "Sketch":
        """Return the same messages, with the variables and edges numbered as in the piece."""
        counts, label_start = self.counts[piece.variables], self.label_start[piece.variables]
        message_start = self.message_start[piece.ends.ravel()]
        return Sketch(counts, label_start, self.q, message_start, self.values)


def bytes_needed(counts: Ints, edges: Ints, compact: bool) -> float:
    """Estimate the memory of a `Dual` on a mesh with these numbers of points."""
    widths = padded(counts)
    first, second = widths[edges[:, 0]], widths[edges[:, 1]]
    at_edges = (4 if compact else 8) * first * second + 24 * (first + second) + 150
    return float(at_edges.sum() + 130 * widths.sum())


def stiff_edges(problem: Problem, bottom: Floats, top: Floats, curvature: float) -> Flags:
    """Flag the edges whose k(v) can pass `curvature` between these points, and whose ρ allows."""
    widest = np.clip(0.5, bottom, top)
    variances = np.maximum(*(widest * (1 - widest) * (top > bottom))[problem.edges].T)
    is_curved = variances * np.minimum(problem.stiffness, 1e100) > curvature * (1 + curvature)
    return is_curved & (problem.rho > 0) & np.isfinite(problem.rho)


def edges_apart(problem: Problem, lo: Floats, hi: Floats, distance: float) -> Flags:
    """Flag the edges whose ends keep this far apart in logits, at both ends of their ranges.

    However strong it is, such an edge does not tie its ends together. A repulsive one's second end
    counts as flipped.
    """
    first, second = np.array([lo, hi]).clip(-1e3, 1e3).T[problem.edges.T]
    gaps = first - np.where(problem.weights[:, None] > 0, second, -second[:, ::-1])
    return (gaps > distance).all(axis=1) | (gaps < -distance).all(axis=1)


class Dual:
    """Min-sum messages on a mesh energy, updated in place.

    The problem's edges are sorted by their first end, which is the earlier one. Those flagged in
    `is_stiff` are minimised inside the cells too.
    """

    def __init__(
        self, problem: Problem, energy: MeshEnergy, is_stiff: Flags, stages: Stages = ()
    ) -> None:
        self.problem, self.energy = problem, energy
        stages = stages or [[(0, problem.size)]]
        self._jobs, self._most_threads = jobs_of(stages), max(map(len, stages))
        (start, ends), variable_at = problem.adjacency, problem.edges.ravel()
        split = start[:-1] + np.bincount(problem.edges[:, 1], minlength=problem.size)
        span = -np.expm1(-np.abs(problem.weights / problem.rho))
        self.graph = sweeps.Graph(
            start, split, ends, variable_at, is_stiff, problem.weights, problem.rho, span
        )
        self.messages = sweeps.Messages(
            start=np.zeros(len(ends) + 1, dtype=np.int64),
            values=np.empty(0),
            unpushed=np.empty(0),
            streak=np.zeros_like(ends),
            first_rise=np.full(len(ends), np.inf),
            beliefs=np.empty(0),
            leasts=np.zeros(problem.size + len(problem.edges)),
            shortfalls=np.zeros(len(problem.edges)),
            stale=np.ones((2, problem.size), dtype=np.bool_),
        )
        self._turn, self.passes = 0, 0.0  # a pass that skips variables counts as a fraction
        self.last_bound = -np.inf
        work = table_sizes(energy.labels.counts, problem.edges) + sweeps.WORK_PER_EDGE
        at_variables = sweeps.WORK_PER_EDGE * (1 + problem.size)
        self._work_of_a_pass = at_variables + int(work @ (1 + 3 * is_stiff))
        self._make_room(np.arange(problem.size))

    def move_to(self, energy: MeshEnergy, variables: Ints, sketch: Sketch) -> None:
        """Take an energy in which these variables have new rows, with messages from the sketch."""
        self.energy = energy
        self._make_room(variables)
        self.start_from(sketch, variables)

    def pack(self) -> None:
        """Use again the memory of the rows, tables and messages that have been replaced.

        An earlier sketch or energy can no longer be read.
        """
        energy, messages, labels = self.energy, self.messages, self.energy.labels
        edges, widths = self.problem.edges, padded(labels.counts)
        rows = *labels[2:], energy.unary, messages.beliefs
        labels = labels._replace(start=packed(labels.start, widths, rows))
        tables = energy.compact if len(energy.compact) else energy.tables
        table_start = packed(energy.table_start, table_sizes(labels.counts, edges), [tables])
        start = packed(messages.start, widths[edges.ravel()], [messages.values, messages.unpushed])
        self.energy = energy._replace(labels=labels, table_start=table_start)
        self.messages = messages._replace(start=start)

    def _make_room(self, variables: Ints) -> None:
        """Give these variables new messages and beliefs, which are 0."""
        old, labels, ends = self.messages, self.energy.labels, self.problem.ends_at(variables)
        start = appended(old.start, ends, padded(labels.counts[self.graph.variable_at[ends]]))
        self.messages = old._replace(
            start=start,
            values=with_room(old.values, start[-1]),
            unpushed=with_room(old.unpushed, start[-1]),
            beliefs=with_room(old.beliefs, labels.start[-1] + LANES),
        )
        self.messages.values[old.start[-1] : start[-1]] = 0.0
        first_new = labels.start[variables].min(initial=labels.start[-1])
        self.messages.beliefs[first_new : labels.start[-1] + LANES] = 0.0

    @property
    def bytes_held(self) -> int:
        entry, ends = 4 if len(self.energy.compact) else 8, len(self.graph.ends)
        rows = 16 * self.messages.start[-1] + 48 * self.energy.labels.start[-1]
        return int(entry * self.energy.table_start[-1] + rows + 100 * ends)

    @property
    def is_settled(self) -> bool:
        return not self.messages.stale.any()

    @property
    def shares(self) -> Floats:
        """How much of each variable's belief a pass hands to each of its edges."""
        start, split = self.graph.start, self.graph.split
        return 1 / np.maximum(np.maximum(split - start[:-1], start[1:] - split), 1)

    def sketch(self) -> Sketch:
        labels = self.energy.labels
        return Sketch(
            labels.counts, labels.start, labels.q, self.messages.start, self.messages.values
        )

    def start_from(self, sketch: Sketch, variables: Ints | None = None) -> None:
        """Interpolate the messages to these variables, or to all, from another mesh."""
        variables = np.arange(self.problem.size) if variables is None else variables
        rows = np.empty((2, sweeps.row_length(self.energy.labels)))
        _interpolate(self.graph, sketch, self.energy.labels, self.messages, variables, rows)

    def add_ramps(self, rises: Floats, low: Ints, high: Ints) -> None:
        """Add to each message a straight rise between these two labels, level beyond them."""
        _add_ramps(self.graph, self.energy.labels, self.messages, rises.ravel(), low, high)

    def relax(self, passes: int, care: Care, budget: Budget) -> None:
        """Make up to this many passes, which visit only the variables whose messages still move."""
        last = self._turn + passes
        while self._turn < last and not self.is_settled:
            budget.check()
            stale_work = self.messages.stale.mean() * self._work_of_a_pass * (last - self._turn)
            threads = self._most_threads if stale_work > _LEAST_SHARED_WORK else 1
            state, turns = (self.graph, self.energy, self.messages), range(self._turn, last)
            self._turn, work = run_passes(state, care, self._jobs, turns, threads)
            self.passes += work / self._work_of_a_pass

    def pass_forward(self, care: Care, budget: Budget) -> None:
        """Visit every variable in order, with no momentum."""
        self.messages.stale[FORWARD], self._turn = True, 0
        self.relax(1, care._replace(momentum=0.0), budget)

    def decode(self) -> Ints:
        """Choose the labels in turn, each given those chosen before it."""
        chosen = np.zeros(self.problem.size, dtype=np.int64)
        row = np.empty(sweeps.row_length(self.energy.labels))
        sweeps.decode(self.graph, self.energy, self.messages, row, chosen)
        return chosen

    def best_labels(self, wanted: Ints) -> Ints:
        """Return each wanted variable's label of least belief. The others keep their first."""
        labels, chosen = self.energy.labels, np.zeros(self.problem.size, dtype=np.int64)
        points, owners = labels.points_of(wanted), np.repeat(wanted, labels.counts[wanted])
        is_best = self.messages.beliefs[points] == 0
        chosen[owners[is_best]] = points[is_best] - labels.start[owners[is_best]]
        return chosen


def prove_bound(dual: Dual, care: Care, budget: Budget) -> Bound:
    """Make one whole forward pass, and return what it proves of F over the mesh's box.

    The dual's energy must carry the discounts for its stiff edges.
    """
    dual.pass_forward(care, budget)
    terms = np.append(dual.messages.leasts, dual.energy.shifts)
    rounding = float(rounding_of_a_pass(dual).sum()) + term_allowance(dual.problem)
    bound = compensated_sum(-dual.problem.offset, terms) - rounding
    dual.last_bound = bound if np.isfinite(bound) else -np.inf
    return Bound(dual.last_bound)


def rounding_of_a_pass(dual: Dual) -> Floats:
    """Return the most that the last pass's rounding can add to the bound at each variable."""
    problem, is_stiff = dual.problem, dual.graph.is_stiff
    sizes = problem.sum_at_variables(np.abs(problem.weights) + np.where(is_stiff, problem.rho, 0))
    _add_sizes(dual.graph, dual.energy, dual.messages, sizes)
    roundings = problem.degrees + 16.0
    roundings[problem.edges[is_stiff]] += 128
    return UNIT_ROUNDOFF * roundings * sizes


@in_place
def _add_sizes(
    graph: sweeps.Graph, energy: MeshEnergy, messages: sweeps.Messages, sizes: Floats
) -> None:
    """Add the largest total size, over a variable's labels, of the numbers in its belief."""
    start = energy.labels.start
    for i in range(len(sizes)):
        largest = 0.0
        for k in range(width_of(energy.labels, i)):
            total = abs(energy.unary[start[i] + k])
            for slot in range(graph.start[i], graph.start[i + 1]):
                total += abs(messages.values[messages.start[graph.ends[slot]] + k])
            # A minimum can pass over a NaN, so a pass that met one proves nothing.
            largest = max(largest, total) if total < np.inf else np.inf
        sizes[i] += largest


@in_place
def _add_ramps(
    graph: sweeps.Graph,
    labels: Labels,
    messages: sweeps.Messages,
    rises: Floats,
    low: Ints,
    high: Ints,
) -> None:
    for end in range(len(rises)):
        i = graph.variable_at[end]
        bottom, top = labels.q[labels.start[i] + low[i]], labels.q[labels.start[i] + high[i]]
        if rises[end] != 0 and top != bottom:
            for k in range(width_of(labels, i)):
                along = (labels.q[labels.start[i] + k] - bottom) / (top - bottom)
                messages.values[messages.start[end] + k] += rises[end] * min(max(along, 0.0), 1.0)
            messages.streak[end] = 0
            messages.stale[FORWARD, i] = messages.stale[BACKWARD, i] = True


@in_place
def _interpolate(
    graph: sweeps.Graph,
    old: Sketch,
    labels: Labels,
    messages: sweeps.Messages,
    variables: Ints,
    rows: Floats,
) -> None:
    below, shares = rows[0], rows[1]
    for i in variables:
        first, width, a = old.label_start[i], width_of(labels, i), 0
        for k in range(width):
            q = labels.q[labels.start[i] + k]
            while a + 2 < old.counts[i] and old.q[first + a + 1] < q:
                a += 1
            cell = old.q[first + a + 1] - old.q[first + a]
            below[k] = a
            shares[k] = min(max((q - old.q[first + a]) / cell, 0.0), 1.0) if cell > 0 else 0.0
        for slot in range(graph.start[i], graph.start[i + 1]):
            end = graph.ends[slot]
            for k in range(width):
                at = old.message_start[end] + int(below[k])
                low, high = old.values[at], old.values[at + 1]
                messages.values[messages.start[end] + k] = low + shares[k] * (high - low)
            messages.streak[end], j = 0, graph.variable_at[end ^ 1]
            messages.stale[FORWARD, j] = messages.stale[BACKWARD, j] = True
        messages.stale[FORWARD, i] = messages.stale[BACKWARD, i] = True
