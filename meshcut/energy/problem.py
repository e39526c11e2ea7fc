"""A free energy as flat arrays, and the way to it from a model with evidence and back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from meshcut.arrays import LARGEST_PARAMETER, Flags, Floats, Ints, runs
from meshcut.errors import ArgumentError, FrustratedError
from meshcut.model.constraints import hard_edges, has_constraints, require_unconstrained
from meshcut.model.core import UNOBSERVED, Model, require_model, unobserved_edges
from meshcut.model.counting import BETHE, Counting, counting_arrays
from meshcut.model.graph import Adjacency, adjacency, frustrated_cycle, signed_forest
from meshcut.model.implications import edge_signs

_CYCLE_SHOWN = 20


class Parameters(NamedTuple):
    """A problem's arrays, as kernels take them."""

    theta: Floats
    c: Floats
    edges: Ints
    weights: Floats
    rho: Floats


@dataclass(frozen=True, eq=False)
class Problem:
    """F(q) = −offset − Σ [θ q + c S(q)] + Σ g(q_i, q_j). Kernels read the arrays; none writes."""

    theta: Floats
    c: Floats
    edges: Ints
    weights: Floats
    rho: Floats
    offset: float = 0.0

    @classmethod
    def of(
        cls, model: Model, counting: Counting = BETHE, *, constrained: bool = False
    ) -> "Problem":
        """Every variable of the model, with no regard to evidence.

        A problem has no hard constraints, so a model with any is refused, unless `constrained`
        says that the caller sees to them.
        """
        require_model(model)
        c, rho = counting_arrays(counting, model)
        if not constrained:
            require_unconstrained(model, "this method")
        elif has_constraints(model) and (rho[hard_edges(model)] < 0).any():
            raise ArgumentError(
                "an edge with a hard constraint needs a counting number rho above 0, since the "
                "free energy has no finite limit otherwise"
            )
        # Copies, because Numba would compile each kernel again for read-only arrays.
        return cls(
            model.theta.copy(), c, model.edges.copy(), model.weights.copy(), rho, model.offset
        )

    @property
    def size(self) -> int:
        return len(self.theta)

    @property
    def parameters(self) -> Parameters:
        return Parameters(self.theta, self.c, self.edges, self.weights, self.rho)

    @cached_property
    def is_bethe(self) -> bool:
        return bool((self.c == 1).all() and (self.rho == 1).all())

    @cached_property
    def is_interior(self) -> Flags:
        """Where the entropy keeps every minimiser off 0 and 1, so that it is stationary there."""
        return self.c >= 1 / LARGEST_PARAMETER

    @cached_property
    def adjacency(self) -> Adjacency:
        return adjacency(self.size, self.edges)

    @cached_property
    def degrees(self) -> Ints:
        return self.adjacency.start[1:] - self.adjacency.start[:-1]

    @cached_property
    def reach(self) -> int:
        """The most by which the numbers of two neighbours differ."""
        return int(np.abs(self.edges[:, 0] - self.edges[:, 1]).max(initial=0))

    def flipped(self, flips: Flags) -> "Problem":
        """The same F, up to a constant, with q and 1 − q exchanged where `flips` is set."""
        at_ends = flips[self.edges]
        theta = self.theta + self.sum_at_variables(self.weights[:, None] * at_ends[:, ::-1])
        weights = np.where(at_ends[:, 0] == at_ends[:, 1], self.weights, -self.weights)
        return self.with_parameters(np.where(flips, -theta, theta), weights)

    def edges_at(self, variables: Ints) -> Ints:
        """Return the edges that have an end among these variables, in ascending order."""
        if len(variables) == self.size:
            return np.arange(len(self.edges))
        touched = np.zeros(len(self.edges), dtype=np.bool_)
        touched[self.ends_at(variables) >> 1] = True
        return np.flatnonzero(touched)

    def ends_at(self, variables: Ints) -> Ints:
        """Return the edge ends of each of these variables in turn."""
        start, ends = self.adjacency
        return ends[runs(start[variables], self.degrees[variables])]

    def part(self, variables: Flags, edges: Ints | Flags) -> "Problem":
        """Return the offset and the terms of these variables and edges, renumbered in order."""
        theta, c, weights, rho = self.theta[variables], self.c[variables], self.weights, self.rho
        renumbered = (np.cumsum(variables) - 1)[self.edges[edges]]
        return Problem(theta, c, renumbered, weights[edges], rho[edges], self.offset)

    def with_edges(self, kept: Ints | Flags | slice) -> "Problem":
        return replace(self, edges=self.edges[kept], weights=self.weights[kept], rho=self.rho[kept])

    def with_parameters(self, theta: Floats, weights: Floats | None = None) -> "Problem":
        changed = replace(self, theta=theta, weights=self.weights if weights is None else weights)
        vars(changed)["adjacency"] = self.adjacency  # the graph is the same
        return changed

    @cached_property
    def field_sizes(self) -> Floats:
        """|θ| + Σ|W| at each variable: what its total field is before any of it cancels."""
        return np.abs(self.theta) + self.sum_at_variables(np.abs(self.weights))

    @cached_property
    def stiffness(self) -> Floats:
        """sinh²(w/2) for each edge: 0 for mean field, and infinite where it overflows."""
        with np.errstate(over="ignore"):
            return np.sinh(self.weights / self.rho / 2) ** 2

    def sum_at_variables(self, at_ends: Floats) -> Floats:
        """Add up values of shape (m, 2), one for each edge end, or (m,), one for both ends."""
        values = at_ends.repeat(2) if at_ends.ndim == 1 else at_ends.ravel()
        return np.bincount(self.edges.ravel(), values, self.size).astype(np.float64, copy=False)


class Reduction:
    """A model with its evidence folded into the fields: `problem` has the unobserved variables.

    `forbidden` has the hard constraints on `problem`'s edges; see `Problem.of` for `constrained`.
    """

    def __init__(
        self, model: Model, counting: Counting = BETHE, *, constrained: bool = False
    ) -> None:
        self.model = model
        self.whole = self.problem = whole = Problem.of(model, counting, constrained=constrained)
        is_free = model.observed == UNOBSERVED
        self.variables: Ints = np.flatnonzero(is_free)
        self.kept_edges: Flags = unobserved_edges(model)
        self.forbidden: Flags = np.compress(self.kept_edges, model.forbidden, axis=0)
        if is_free.all():
            return
        is_one = model.observed == 1
        ones = is_one[whole.edges]
        theta = whole.theta + whole.sum_at_variables(whole.weights[:, None] * ones[:, ::-1])
        constants = [whole.offset], whole.theta[is_one], whole.weights[ones.all(axis=1)]
        folded = replace(whole, theta=theta, offset=math.fsum(np.concatenate(constants)))
        self.problem = folded.part(is_free, self.kept_edges)

    def all_logits(self, logits: Floats) -> Floats:
        """One logit for every variable of the model, infinite where it is observed."""
        result = np.where(self.model.observed == 1, np.inf, -np.inf)
        result[self.variables] = logits
        return result

    def attractive_flips(self, remedy: str) -> Flags:
        """The variables of `problem` to flip, or an error that shows a frustrated cycle."""
        signs = edge_signs(self.problem.weights, self.forbidden)
        forest = signed_forest(self.problem.size, self.problem.edges, signs)
        if not len(forest.conflicts):
            return forest.flipped
        cycle = self.variables[frustrated_cycle(forest, self.problem.edges)]
        names = [str(self.model.labels[i]) for i in cycle[:_CYCLE_SHOWN]]
        if len(cycle) > _CYCLE_SHOWN:
            names.append(f"({len(cycle) - _CYCLE_SHOWN} more)")
        raise FrustratedError(
            f"the model is frustrated: the cycle {' - '.join([*names, names[0]])} has an odd "
            f"number of repulsive edges, so a minimum cut does not apply; {remedy}"
        )
