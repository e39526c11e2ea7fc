"""The log weight of each state, as flat arrays, for the methods that work on states."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from meshcut.arrays import UNIT_ROUNDOFF, Flags, Floats, Ints, sum_at_ends
from meshcut.model.core import UNOBSERVED, Model
from meshcut.model.graph import SignedForest, signed_forest
from meshcut.model.implications import edge_signs, propagated


@dataclass(frozen=True, eq=False)
class Potential:
    """score(x) = offset + Σ θ_i x_i + Σ W_ij x_i x_j, on the states with no forbidden pair.

    `error` bounds what rounding has added to any state's score on the way from the model.
    `drift` is the part of that which is not in the offset, and so can differ between states.
    """

    theta: Floats
    edges: Ints
    weights: Floats
    forbidden: Flags
    offset: float = 0.0
    error: float = 0.0
    drift: float = 0.0

    @classmethod
    def whole(cls, model: Model) -> "Potential":
        """Every variable, with no regard to evidence."""
        return cls(model.theta, model.edges, model.weights, model.forbidden, model.offset)

    @classmethod
    def of(cls, model: Model) -> "Potential":
        """The unobserved variables, with the evidence folded in."""
        return cls.whole(model).given(model.observed)

    def as_model(self) -> Model:
        terms = ("theta", "edges", "weights", "forbidden", "offset")
        return Model(np.zeros(self.size), [], [])._with(**{x: getattr(self, x) for x in terms})

    @property
    def size(self) -> int:
        return len(self.theta)

    @cached_property
    def signs(self) -> Floats:
        return edge_signs(self.weights, self.forbidden)

    @cached_property
    def forest(self) -> SignedForest:
        return signed_forest(self.size, self.edges, self.signs)

    @cached_property
    def frustrated(self) -> Flags:
        """The variables of the components that no flips make attractive."""
        component = self.forest.component
        return np.isin(component, component[self.edges[self.forest.conflicts, 0]])

    @property
    def mean_fields(self) -> Floats:
        """Each variable's field when all its neighbours are undecided."""
        return self.theta + sum_at_ends(self.edges, self.weights, self.size) / 2

    def ceiling(self) -> float:
        """A bound on every score: W x y is at most W (x + y)/2, or |W| (1 − x − y)/2 if W < 0."""
        tops = [self.offset], np.maximum(self.mean_fields, 0), np.maximum(-self.weights, 0) / 2
        terms = np.bincount(self.edges.ravel(), minlength=self.size) + 4
        sizes = terms @ np.abs(self.theta) + terms[self.edges].sum(axis=1) @ np.abs(self.weights)
        top = math.fsum(np.concatenate(tops).data)
        return top + 2 * UNIT_ROUNDOFF * float(sizes + abs(self.offset))

    def given(self, states: np.ndarray) -> "Potential":
        """The variables whose state is −1. The others must leave each of them both its states."""
        is_free, is_one = states == UNOBSERVED, states == 1
        ones = is_one[self.edges]
        edge, end = np.nonzero(ones[:, ::-1] & is_free[self.edges])
        at, moved = self.edges[edge, end], self.weights[edge]
        terms = np.bincount(at, minlength=self.size)
        sizes = np.abs(self.theta) + np.bincount(at, np.abs(moved), self.size)
        constants = [self.offset], self.theta[is_one], self.weights[ones[:, 0] & ones[:, 1]]
        offset = math.fsum(np.concatenate(constants))
        drift = 2 * UNIT_ROUNDOFF * float(terms @ sizes)
        error = self.error + drift + 2 * UNIT_ROUNDOFF * abs(offset)
        folded = replace(self, theta=self.theta + np.bincount(at, moved, self.size))
        return replace(folded.part(is_free), offset=offset, error=error, drift=self.drift + drift)

    def holding(self, variables: Flags, state: Flags) -> tuple["Potential", Flags]:
        """What is left when these keep their values in an allowed state, and its variables."""
        states = np.where(variables, state, UNOBSERVED).astype(np.int8)
        if self.forbidden.any():
            states = propagated(states, self.edges, self.forbidden, range(self.size))
        return self.given(states), states == UNOBSERVED

    def part(self, variables: Flags) -> "Potential":
        """These variables and the edges among them, with no offset."""
        if variables.all():
            return replace(self, offset=0.0, error=0.0, drift=0.0)
        kept = np.flatnonzero(variables[self.edges[:, 0]] & variables[self.edges[:, 1]])
        edges = (np.cumsum(variables) - 1)[self.edges[kept]]
        return Potential(self.theta[variables], edges, self.weights[kept], self.forbidden[kept])

    def without_idle_edges(self) -> "Potential":
        kept = self.signs != 0
        if kept.all():
            return self
        edges, weights, forbidden = self.edges[kept], self.weights[kept], self.forbidden[kept]
        return replace(self, edges=edges, weights=weights, forbidden=forbidden)

    def score(self, state: Flags, add: Callable[[Any], float] = math.fsum) -> float:
        """Correctly rounded by default, and −∞ if the state has a forbidden pair."""
        first, second = state[self.edges].T
        if self.forbidden.any():
            pairs = self.forbidden.reshape(-1, 4)[np.arange(len(first)), 2 * first + second]
            if pairs.any():
                return -math.inf
        terms = [self.offset], self.theta[state], self.weights[first & second]
        return float(add(np.concatenate(terms).data))
