"""Counting numbers: the weights on the node and edge entropies."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from meshcut.arrays import LARGEST_PARAMETER, Floats, Ints, finite_floats, frozen, whole_number
from meshcut.errors import ArgumentError
from meshcut.model.core import Model, require_model, unobserved_edges
from meshcut.model.labels import pandas_index, require_order
from meshcut.runtime.budget import Budget

_SHARE_FOR_FORESTS = 0.25


class Counting:
    """Counting numbers, which choose the free energy. The default is Bethe's.

    With S a variable's entropy and I an edge's mutual information, the entropy in F is::

        Σ c_i S(q_i) − Σ ρ_ij I_ij

    Wherever `counting` is asked for, "bethe", "trw" and "mean-field" stand for ``Counting()``,
    ``Counting.trw(model)`` and ``Counting.mean_field()``.

    Parameters
    ----------
    node : float or array of shape (n,), default 1
        c, for all variables or for each.
    edge : float or array of shape (m,), default 1
        ρ ≠ 0, for all edges or for each.

    Examples
    --------
    >>> import meshcut
    >>> meshcut.Counting(edge=0.5)
    Counting(node=1.0, edge=0.5)
    """

    # The index of a pandas Series, which must be in the order of the model that it meets.
    _node_names: list[Any] | None = None
    _edge_names: list[Any] | None = None
    # Set only where ρ is known to come from a distribution on the forests of these edges.
    # An edge that the forests leave out, for its observed end, is (−1, −1).
    _forest_edges: Ints | None = None

    def __init__(self, node: ArrayLike = 1.0, edge: ArrayLike = 1.0) -> None:
        self._node = frozen(finite_floats(node, "the counting number node"))
        self._edge = frozen(finite_floats(edge, "the counting number edge"))
        self._node_names, self._edge_names = pandas_index(node), pandas_index(edge)
        if max(self._node.ndim, self._edge.ndim) > 1:
            raise ArgumentError("counting numbers must be scalars or one-dimensional arrays")
        if len(zeros := np.flatnonzero(np.abs(self._edge) < 1 / LARGEST_PARAMETER)):
            where = f" of edge {zeros[0]}" if self._edge.ndim else ""
            raise ArgumentError(
                f"the edge counting number rho{where} must not be 0 or nearly so; "
                f"use a size of at least {1 / LARGEST_PARAMETER:g}"
            )

    @classmethod
    def mean_field(cls) -> "Counting":
        """Take the limit ρ → ∞, in which every edge's table is a product.

        Returns
        -------
        Counting
            Its optimum is a lower bound on the true log Z.

        Examples
        --------
        >>> import meshcut
        >>> meshcut.Counting.mean_field().edge
        inf
        """
        counting = cls()
        counting._edge = frozen(np.array(np.inf))
        return counting

    @classmethod
    def trw(cls, model: Model, *, seed: int = 0, time_limit: float | None = None) -> "Counting":
        """Take ρ as each edge's probability in a random spanning forest: tree-reweighted (TRW).

        F is then convex, and its optimum is an upper bound on the true log Z. The forests span the
        unobserved variables, and are uniform or nearly so. ρ is exact on components of up to 1,200
        variables, and is sampled on larger ones. An edge with an observed end gets 1.

        Parameters
        ----------
        model : Model
        seed : int, default 0
            For the sampling.
        time_limit : float, optional
            In seconds. At the limit, ρ comes from the forests so far, and still gives a bound.

        Returns
        -------
        Counting
            It serves any model with the same edges and at least this evidence. The same numbers
            typed into ``Counting(edge=...)`` are not known to come from forests.

        Examples
        --------
        >>> import meshcut
        >>> triangle = meshcut.Model([0, 0, 0], [(0, 1), (1, 2), (0, 2)], 1.0)
        >>> meshcut.Counting.trw(triangle).edge.round(3)
        array([0.667, 0.667, 0.667])
        """
        require_model(model)
        return _from_forests(model, whole_number(seed, "seed"), Budget(time_limit))

    @property
    def node(self) -> float | Floats:
        """c, as one number or one for each variable."""
        return self._node if self._node.ndim else float(self._node)

    @property
    def edge(self) -> float | Floats:
        """ρ, as one number or one for each edge."""
        return self._edge if self._edge.ndim else float(self._edge)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, frozen(value) if isinstance(value, np.ndarray) else value)

    def __repr__(self) -> str:
        if np.isinf(self._edge).any():
            return "Counting.mean_field()"
        return f"Counting(node={self.node!r}, edge={self.edge!r})"


BETHE = Counting()
NAMES = ("bethe", "trw", "mean-field")
# What a public function takes as `counting`: the numbers, or one of NAMES.
CountingLike: TypeAlias = Counting | str


def checked_counting(
    counting: CountingLike, model: Model, budget: Budget | None = None
) -> Counting:
    """The counting numbers that a user's `counting` stands for on this model.

    "trw" takes work, so resolve it once. With a `budget`, it uses only a share of the time left.
    """
    if isinstance(counting, Counting):
        return counting
    name = counting.lower().replace("_", "-") if isinstance(counting, str) else None
    if name not in NAMES:
        raise ArgumentError(
            f'counting must be "bethe", "trw", "mean-field" or a meshcut.Counting, such as '
            f"Counting(edge=rho); not {counting!r:.60}"
        )
    if name == "trw":
        require_model(model)
        return trw_within(model, budget) if budget else Counting.trw(model)
    return BETHE if name == "bethe" else Counting.mean_field()


def counting_arrays(counting: CountingLike, model: Model) -> tuple[Floats, Floats]:
    """One c a variable and one ρ an edge. ρ is infinite for mean field."""
    counting = checked_counting(counting, model)
    sizes = (("node", counting._node, len(model.theta)), ("edge", counting._edge, len(model.edges)))
    for name, values, size in sizes:
        if values.ndim and len(values) != size:
            raise ArgumentError(
                f"counting has {len(values)} {name} numbers for a model with {size} {name}s; "
                "give one each, or a scalar"
            )
    require_order(counting._node_names, "the index of counting's node", model.labels, "the labels")
    if counting._edge_names and all(isinstance(name, tuple) for name in counting._edge_names):
        pairs = [frozenset(model.labels[end] for end in ends) for ends in model.edges]
        names = list(map(frozenset, counting._edge_names))
        require_order(names, "the index of counting's edge", pairs, "the edges")
    return np.full(len(model.theta), counting._node), np.full(len(model.edges), counting._edge)


def trw_within(model: Model, budget: Budget) -> Counting:
    """`Counting.trw` as one step of a call. It leaves most of the time left, and never raises."""
    return _from_forests(model, 0, budget.share(_SHARE_FOR_FORESTS * budget.seconds_left))


def _from_forests(model: Model, seed: int, budget: Budget) -> Counting:
    from meshcut.model.forests import edge_probabilities  # deferred: it loads Numba

    rho, free = np.ones(len(model.edges)), unobserved_edges(model)
    rho[free] = edge_probabilities(len(model.theta), model.edges[free], seed, budget.stop_reason)
    return forest_counting(model, rho)


def forest_counting(model: Model, rho: Floats) -> Counting:
    """The caller vouches that ρ comes from forests of the model's unobserved variables."""
    counting = Counting(edge=rho)
    counting._forest_edges = frozen(np.where(unobserved_edges(model)[:, None], model.edges, -1))
    return counting


def is_tree_reweighted(counting: CountingLike, model: Model) -> bool:
    """Whether ρ is known to come from forests of this very graph, which makes F convex."""
    forest_edges = checked_counting(counting, model)._forest_edges
    if forest_edges is None or forest_edges.shape != model.edges.shape:
        return False
    is_free = unobserved_edges(model)
    return np.array_equal(forest_edges[is_free], model.edges[is_free])
