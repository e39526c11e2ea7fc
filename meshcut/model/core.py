"""The binary pairwise model."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meshcut.arrays import Flags, Floats, Ints, finite_number, frozen
from meshcut.errors import ArgumentError, ModelError
from meshcut.model import validation

UNOBSERVED = -1


class Model:
    """p(x) ∝ exp(offset + Σ θ_i x_i + Σ W_ij x_i x_j) over x in {0, 1}ⁿ. Immutable.

    `edges` holds pairs of indices, and `weights` one W for each. Repeated pairs are summed;
    otherwise the order is kept. `labels` name the variables, and default to their indices.
    `observed` is each variable's state under the evidence, or −1 where there is none.
    """

    theta: Floats
    edges: Ints
    weights: Floats
    offset: float
    labels: Sequence[Hashable]
    observed: NDArray[np.int8]
    shape: tuple[int, ...]

    def __init__(
        self,
        theta: ArrayLike,
        edges: ArrayLike,
        weights: ArrayLike,
        offset: float = 0.0,
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        fields = validation.checked_vector(theta, "theta")
        names = validation.checked_labels(labels, len(fields))
        pairs = validation.checked_edges(edges, names)
        couplings = validation.checked_weights(weights, "weights", len(pairs))
        pairs, couplings = validation.merge_repeated_pairs(pairs, couplings, len(fields))
        self.__setstate__(
            {
                "theta": fields,
                "edges": pairs,
                "weights": couplings,
                "offset": finite_number(offset, "offset", ModelError),
                "labels": names,
                "observed": np.full(len(fields), UNOBSERVED, dtype=np.int8),
                "shape": fields.shape,
            }
        )

    @classmethod
    def from_ising(
        cls, h: ArrayLike, edges: ArrayLike, couplings: ArrayLike, beta: float = 1.0
    ) -> "Model":
        """p(s) ∝ exp(β(Σ h_i s_i + Σ J_ij s_i s_j)) over s = ±1. State 1 is s = +1."""
        beta = finite_number(beta, "beta", ModelError)
        fields = beta * validation.checked_vector(h, "h")
        pairs = validation.checked_edges(edges, range(len(fields)))
        bonds = beta * validation.checked_weights(couplings, "couplings", len(pairs))
        bonds_at = np.bincount(pairs.ravel(), np.repeat(bonds, 2), len(fields))
        return cls(2 * (fields - bonds_at), pairs, 4 * bonds, math.fsum(bonds) - math.fsum(fields))

    @classmethod
    def from_matrix(
        cls, theta: ArrayLike, W: Any, *, labels: Iterable[Hashable] | None = None
    ) -> "Model":
        """An edge for each pair with W[i, j] ≠ 0, counted once.

        W is dense or `scipy.sparse`, symmetric or triangular, with a zero diagonal.
        """
        from meshcut.model import interop  # deferred, here and below: it imports this module

        return interop.from_matrix(theta, W, labels)

    @classmethod
    def from_grid(cls, theta: ArrayLike, weight: Any) -> "Model":
        """An image or volume of fields, with an edge between neighbours along each axis.

        `weight` is one W, or for each axis a W or an array shaped like `np.diff(theta, axis=axis)`.
        Variables are numbered in C order, and a solution's `marginal_grid` has theta's shape.
        """
        from meshcut.model import interop

        return interop.from_grid(theta, weight)

    @classmethod
    def from_networkx(
        cls, graph: Any, *, theta: str | None = "theta", weight: str | None = "weight"
    ) -> "Model":
        """An undirected graph whose nodes are the labels. The options name its attributes.

        A missing θ is 0 and a missing weight is 1, and None treats all as missing. The node
        attribute "observed" is evidence, and the graph attribute "offset" the offset.
        """
        from meshcut.model import interop

        return interop.from_networkx(graph, theta, weight)

    def to_networkx(self, *, theta: str = "theta", weight: str = "weight") -> Any:
        """A `networkx.Graph` from which `from_networkx` gives the same distribution and log Z."""
        from meshcut.model import interop

        return interop.to_networkx(self, theta, weight)

    @classmethod
    def from_bqm(cls, bqm: Any, beta: float = 1.0) -> "Model":
        """p ∝ exp(−β × energy) for a dimod model, in the order of `bqm.variables`.

        A negative quadratic bias attracts. State 1 is the spin +1.
        """
        from meshcut.model import interop

        return interop.from_bqm(bqm, beta)

    def condition(self, evidence: Mapping[Any, int]) -> "Model":
        """The model with variables observed, given as {label: 0 or 1}.

        Results still list every variable, and log Z is the sum over the states that agree.
        """
        return self._with(observed=with_evidence(self.observed, self.labels, evidence))

    @cached_property
    def kind(self) -> str:
        """Whether the unobserved variables are "attractive", "balanced" or "frustrated"."""
        free_edges = unobserved_edges(self)
        if (self.weights[free_edges] >= 0).all():
            return "attractive"
        from meshcut.model.graph import signed_forest  # deferred: it loads Numba

        forest = signed_forest(len(self.theta), self.edges[free_edges], self.weights[free_edges])
        return "frustrated" if len(forest.conflicts) else "balanced"

    def _scaled(self, beta: float) -> "Model":
        """The model whose weights are the β-th power of this one's."""
        if beta == 1:
            return self
        try:
            scaled = Model(beta * self.theta, self.edges, beta * self.weights, beta * self.offset)
        except ModelError as cause:
            raise ModelError(f"at beta = {beta:g}, {cause}") from None
        return scaled._with(observed=self.observed, shape=self.shape, labels=self.labels)

    def _with(
        self,
        *,
        observed: NDArray[np.int8] | None = None,
        shape: tuple[int, ...] | None = None,
        labels: Sequence[Hashable] | None = None,
    ) -> "Model":
        """A copy that shares the parameters. The caller vouches for the changes."""
        state = {name: value for name, value in vars(self).items() if name != "kind"}
        if observed is not None:
            state["observed"] = np.array(observed, dtype=np.int8)
        if shape is not None:
            state["shape"] = shape
        if labels is not None:
            state["labels"] = labels
        copy = object.__new__(type(self))
        copy.__setstate__(state)
        return copy

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = frozen(value) if isinstance(value, np.ndarray) else value

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Model is immutable; build a new one")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a Model is immutable; build a new one")

    def __repr__(self) -> str:
        observed = np.count_nonzero(self.observed != UNOBSERVED)
        evidence = f", {observed} observed" if observed else ""
        return f"Model({len(self.theta)} variables, {len(self.edges)} edges{evidence})"


def with_evidence(
    observed: NDArray[np.int8], labels: Sequence[Hashable], evidence: Mapping[Any, int]
) -> NDArray[np.int8]:
    """A copy of `observed` with the states of {label: 0 or 1} added."""
    if not isinstance(evidence, Mapping):
        raise ArgumentError("evidence must be a mapping such as {label: 1}")
    positions = {label: index for index, label in enumerate(labels)}
    observed = observed.copy()
    for label, state in evidence.items():
        if label not in positions:
            raise ArgumentError(f"the evidence names {label!r}, but no variable has that label")
        if np.ndim(state) or state not in (0, 1):
            raise ArgumentError(f"the evidence gives {label!r} the state {state!r}; use 0 or 1")
        if observed[positions[label]] == 1 - state:
            raise ModelError(
                f"the evidence gives {label!r} the state {state}, but it is already fixed to "
                f"{1 - state}, so Z = 0; remove one of the two"
            )
        observed[positions[label]] = state
    return observed


def unobserved_edges(model: Model) -> Flags:
    """The edges with no observed end."""
    is_free = model.observed == UNOBSERVED
    return is_free[model.edges[:, 0]] & is_free[model.edges[:, 1]]


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise ArgumentError(
            f"model must be a meshcut.Model, not {type(model).__name__}; "
            "meshcut.read loads one from a file"
        )
