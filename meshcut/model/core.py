"""The binary pairwise model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meshcut.arrays import Flags, Floats, Ints, finite_number, first_true, frozen
from meshcut.errors import ArgumentError, ModelError
from meshcut.model import interop, networks, validation
from meshcut.model.evidence import with_evidence
from meshcut.model.factor_networks import pgmpy_tables
from meshcut.model.grids import grid_parameters
from meshcut.model.implications import UNOBSERVED as UNOBSERVED
from meshcut.model.implications import edge_signs, propagated


class Model:
    """A binary pairwise model, which is immutable.

    Over x in {0, 1}ⁿ, with each edge counted once::

        p(x) ∝ exp(offset + Σ θ_i x_i + Σ W_ij x_i x_j)

    Parameters
    ----------
    theta : array of shape (n,)
        The fields. −∞ observes a 0 and +∞ a 1; such a field is stored as 0.
    edges : array of shape (m, 2)
        Pairs of indices, whatever the labels are. Repeated pairs are summed, in either direction;
        otherwise the order is kept.
    weights : float or array of shape (m,)
        One W for all edges, or one for each. W > 0 attracts.
    offset : float, default 0
        A constant, which adds to log Z.
    labels : iterable of n distinct hashable values, optional
        The variables' names in evidence, results and errors. The default is 0 to n − 1.

    Attributes
    ----------
    theta, edges, weights, offset, labels
        As above. The arrays are read-only.
    observed : array of shape (n,)
        Each variable's state where evidence or constraints fix it, and otherwise −1.
    forbidden : array of shape (m, 2, 2)
        True at ``[e, a, b]`` if the variables of edge e are never in the states a and b.
    shape : tuple of int
        The grid's shape after `from_grid`, and otherwise (n,).

    Examples
    --------
    >>> import meshcut
    >>> meshcut.Model([0.5, -1, -1], [(0, 1), (1, 2)], [2.0, 1.5], labels=["ann", "bo", "cy"])
    Model(3 variables, 2 edges)
    """

    theta: Floats
    edges: Ints
    weights: Floats
    offset: float
    labels: Sequence[Hashable]
    observed: NDArray[np.int8]
    forbidden: Flags
    shape: tuple[int, ...]

    def __init__(
        self,
        theta: ArrayLike,
        edges: ArrayLike,
        weights: ArrayLike,
        offset: float = 0.0,
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        given = validation.checked_parameters(theta, edges, weights, labels, "theta", "weights")
        theta, observed = validation.fields_and_evidence(given.theta)
        edges, weights = validation.merge_repeated_pairs(given.edges, given.weights, len(theta))
        offset = finite_number(offset, "offset", ModelError)
        stored = given._replace(theta=theta, edges=edges, weights=weights, offset=offset)
        self.__setstate__(stored._asdict() | {"observed": observed, "shape": theta.shape})

    @classmethod
    def from_ising(
        cls,
        h: ArrayLike,
        edges: ArrayLike,
        couplings: ArrayLike | None = None,
        beta: float = 1.0,
        *,
        labels: Iterable[Hashable] | None = None,
    ) -> "Model":
        """Build the model of spins s = ±1, where state 1 is s = +1.

        It has W = 4βJ, and an offset that makes its log Z that of::

            p(s) ∝ exp(β (Σ h_i s_i + Σ J_ij s_i s_j))

        Parameters
        ----------
        h : array of shape (n,)
            The fields. An infinite one fixes its spin, and adds nothing to log Z.
        edges : array of shape (m, 2)
            Pairs of indices.
        couplings : float or array of shape (m,)
            J, which is required. J > 0 attracts, unlike in the dicts that go to `from_bqm`.
        beta : float, default 1
            The inverse temperature.
        labels : iterable, optional
            The variables' names.

        Returns
        -------
        Model
            Its magnetisations are ``2 * marginals - 1``.

        Examples
        --------
        >>> import meshcut
        >>> meshcut.Model.from_ising([0, 0], [(0, 1)], 0.5).weights
        array([2.])
        """
        model = cls(*interop.ising_parameters(h, edges, couplings, beta, labels))
        signed = np.copysign(1, beta) * np.asarray(h, dtype=np.float64)
        return model._with(observed=validation.fields_and_evidence(signed)[1])

    @classmethod
    def from_matrix(
        cls, theta: ArrayLike, W: Any, *, labels: Iterable[Hashable] | None = None
    ) -> "Model":
        """Build a model with an edge for each pair with W[i, j] ≠ 0, counted once.

        Parameters
        ----------
        theta : array of shape (n,)
            The fields.
        W : array or scipy.sparse matrix of shape (n, n)
            Symmetric or triangular, with a zero diagonal. Where two mirrored entries differ only by
            float32 rounding, the weight is their mean.
        labels : iterable, optional
            The rows' names.

        Returns
        -------
        Model

        Examples
        --------
        >>> import meshcut
        >>> meshcut.Model.from_matrix([0, 0, 0], [[0, 2, 0], [2, 0, 1], [0, 1, 0]]).weights
        array([2., 1.])
        """
        return cls(*interop.matrix_parameters(theta, W, labels))

    @classmethod
    def from_grid(
        cls,
        theta: ArrayLike,
        weight: Any,
        *,
        diagonals: bool = False,
        potts: bool = False,
        periodic: bool | Sequence[bool] = False,
    ) -> "Model":
        """Build the model of an image or a volume, with an edge between neighbouring cells.

        Variables are numbered in C order. Edges go direction by direction: the axes, and then the
        diagonals, which in an image are down-right and down-left.

        Parameters
        ----------
        theta : array of any shape
            The fields. In a masked array, a masked cell has no edges and is fixed to 0.
        weight : float, tuple, flat array or function
            One W for all edges; a number or an array for each direction; one W an edge; or a
            function from the coordinates of all first ends and all second ends to one W an edge.
            An axis's array is shaped like ``np.diff(theta, axis=axis)``, or like `theta` if the
            axis wraps. A masked weight is no edge.
        diagonals : bool, default False
            Also join cells that touch at a corner, which gives an image its 8-neighbourhood.
        potts : bool, default False
            Take a weight as the cost of disagreeing, which favours neither state.
        periodic : bool, or one for each axis, default False
            Join the last cell along an axis to the first. A side of 1 or 2 gains no edge by that.

        Returns
        -------
        Model
            A solution's `marginal_grid` has the shape of `theta`.

        Examples
        --------
        >>> import meshcut
        >>> import numpy as np
        >>> meshcut.Model.from_grid(np.zeros((3, 4)), 1.0)
        Model(12 variables, 17 edges)
        >>> meshcut.Model.from_grid(np.zeros((3, 4)), 1.0, periodic=True)
        Model(12 variables, 24 edges)
        """
        theta, edges, weights, observed = grid_parameters(theta, weight, diagonals, potts, periodic)
        return cls(theta.ravel(), edges, weights)._with(shape=theta.shape, observed=observed)

    @classmethod
    def from_networkx(
        cls, graph: Any, *, theta: str | None = "theta", weight: str | None = "weight"
    ) -> "Model":
        """Build a model from an undirected graph, whose nodes become the labels.

        The node attribute "observed" is evidence, the edge attribute "forbidden" a list of hard
        constraints such as ``{u: 1, v: 0}``, and the graph attribute "offset" the offset.

        Parameters
        ----------
        graph : networkx.Graph
            The parallel edges of a multigraph add up.
        theta, weight : str or None
            The attributes that hold θ and W, or None for none. A missing θ is 0 and a missing W
            is 1, but it is an error if another attribute seems to stand in for it.

        Returns
        -------
        Model

        Examples
        --------
        >>> import meshcut
        >>> import networkx as nx
        >>> graph = nx.Graph([("ann", "bo", {"J": 2.0}), ("bo", "cy")])
        >>> meshcut.Model.from_networkx(graph, weight="J").weights
        array([2., 1.])
        """
        model = cls(*networks.graph_parameters(graph, theta, weight))
        if constraints := list(networks.forbidden_pairs(graph)):
            model = model.forbid(*zip(*constraints, strict=True), by="label")
        observed = graph.nodes(data="observed")
        return model.condition({node: state for node, state in observed if state is not None})

    def to_networkx(self, *, theta: str = "theta", weight: str = "weight") -> Any:
        """Make a graph from which `from_networkx` gives the same distribution and log Z.

        Parameters
        ----------
        theta, weight : str
            The attributes that will hold θ and W.

        Returns
        -------
        networkx.Graph

        Examples
        --------
        >>> import meshcut
        >>> meshcut.Model([0, 0], [(0, 1)], 2.0, labels="ab").to_networkx().edges["a", "b"]
        {'weight': 2.0}
        """
        return networks.as_graph(self, theta, weight)

    @classmethod
    def from_bqm(cls, bqm: Any, beta: float = 1.0) -> "Model":
        """Build the model p ∝ exp(−β × energy) of a dimod object. A negative bias attracts.

        Parameters
        ----------
        bqm : dimod.BinaryQuadraticModel
            Of either variable type. State 1 is the spin +1, and log Z includes the offset.
        beta : float, default 1
            The inverse temperature.

        Returns
        -------
        Model
            Its labels are ``bqm.variables``, in that order.

        Examples
        --------
        >>> import dimod
        >>> import meshcut
        >>> meshcut.Model.from_bqm(dimod.BQM.from_qubo({("a", "b"): -2.0})).weights
        array([2.])
        """
        return cls(*interop.bqm_parameters(bqm, beta))

    @classmethod
    def from_pgmpy(cls, network: Any) -> "Model":
        """Build the product of the tables of a pgmpy network, with its zeros kept exactly.

        Parameters
        ----------
        network : pgmpy.models.DiscreteMarkovNetwork or DiscreteBayesianNetwork
            No variable may have more than two states or one parent, and no factor more than two
            variables. State 1 is a variable's second state, unless its states are named 0 and 1
            (or False and True), which keep their values.

        Returns
        -------
        Model
            Its labels are the network's nodes, in their order.

        Examples
        --------
        >>> import meshcut
        >>> from pgmpy.factors.discrete import DiscreteFactor
        >>> from pgmpy.models import DiscreteMarkovNetwork
        >>> network = DiscreteMarkovNetwork([("rain", "wet")])
        >>> network.add_factors(DiscreteFactor(["rain", "wet"], [2, 2], [4, 1, 0, 2]))
        >>> meshcut.Model.from_pgmpy(network).condition({"rain": 1}).observed.tolist()
        [1, 1]
        """
        labels, ends, tables = pgmpy_tables(network)
        states, which = np.nonzero(tables == 0)
        logs = np.log(np.where(tables == 0, 1.0, tables))
        model = cls(*interop.table_parameters(ends, logs, labels))
        zeros, is_pair = np.column_stack(np.divmod(states, 2)), ends[which, 1] >= 0
        model = model._forbidding(ends[which[is_pair]], zeros[is_pair])
        for state in (0, 1):  # a zero in one variable's table fixes it to its other state
            fixed = ends[which[~is_pair & (zeros[:, 0] != state)], 0]
            model = model.condition({labels[variable]: state for variable in fixed})
        return model

    def condition(self, evidence: Mapping[Any, int] | ArrayLike) -> "Model":
        """Observe some variables.

        Parameters
        ----------
        evidence : mapping, pandas.Series or array
            ``{label: 0 or 1}``, where a pixel's coordinates serve as its label. Or an array in the
            model's shape, with −1, NaN or a mask where nothing is observed.

        Returns
        -------
        Model
            Its results still list every variable, and its Z sums over the states that agree.

        Examples
        --------
        >>> import meshcut
        >>> meshcut.Model([0, 0], [(0, 1)], 2.0, labels="ab").condition({"b": 1}).observed.tolist()
        [-1, 1]
        """
        return self._with(observed=with_evidence(self.observed, self.labels, evidence, self.shape))

    def forbid(self, pairs: Iterable[Any], states: ArrayLike, *, by: str | None = None) -> "Model":
        """Add hard constraints: each pair of variables never takes the states (a, b).

        Parameters
        ----------
        pairs : list of pairs, or array of shape (k, 2)
            A pair that is no edge yet becomes one, with W = 0, after the others.
        states : (a, b), or array of shape (k, 2)
            The forbidden states, for all the pairs or for each.
        by : {"label", "index"}, optional
            How to read the pairs. By default they are labels, but the model's own `edges` and its
            slices are indices. Labels that are also rows of `edges`, and would then mean other
            constraints, need `by`.

        Returns
        -------
        Model
            Variables that the constraints and the evidence force count as observed.

        Examples
        --------
        >>> import meshcut
        >>> model = meshcut.Model([0, 0, 0], [(0, 1), (1, 2)], [0.5, 0.9], labels=[1, 2, 3])
        >>> hard = model.forbid(model.edges[model.weights > 0.7], (1, 1), by="index")
        >>> hard.condition({2: 1}).observed.tolist()
        [-1, 1, 0]
        """
        ends, forbidden = validation.pair_indices(pairs, states, by, self)
        if (loop := first_true(ends[:, 0] == ends[:, 1])) is not None:
            raise ArgumentError(
                f"pair {loop} has the variable {self.labels[ends[loop, 0]]!r} twice; "
                "to rule out a state of one variable, use condition"
            )
        return self._forbidding(ends, forbidden)

    def _forbidding(self, ends: Ints, states: Ints) -> "Model":
        """`forbid`, for checked arrays of indices and of states."""
        listed = np.concatenate([self.edges, ends])
        first, place = validation.distinct_pairs(listed, len(self.theta))
        added, edge = len(first) - len(self.edges), place[len(self.edges) :]
        edges = listed[first] if added else self.edges  # which `forbid` can then still recognise
        forbidden = np.pad(self.forbidden, ((0, added), (0, 0), (0, 0)))
        states = np.where(edges[edge] == ends, states, states[:, ::-1])
        forbidden[edge, states[:, 0], states[:, 1]] = True
        weights = np.pad(self.weights, (0, added))
        return self._with(edges=edges, weights=weights, forbidden=forbidden)

    @cached_property
    def kind(self) -> str:
        """The signs of the edges among the unobserved variables, hard constraints included.

        It is "attractive" if every W ≥ 0, "balanced" if flipping some variables makes that so, and
        otherwise "frustrated".

        Examples
        --------
        >>> import meshcut
        >>> meshcut.Model([0, 0, 0], [(0, 1), (1, 2)], -1.0).kind
        'balanced'
        """
        free_edges = unobserved_edges(self)
        signs = edge_signs(self.weights, self.forbidden)[free_edges]
        if (signs >= 0).all():
            return "attractive"
        from meshcut.model.graph import signed_forest  # deferred: it loads Numba

        forest = signed_forest(len(self.theta), self.edges[free_edges], signs)
        return "frustrated" if len(forest.conflicts) else "balanced"

    def _scaled(self, beta: float) -> "Model":
        """The model whose weights are the β-th power of this one's. Forbidden pairs stay so."""
        if beta == 1:
            return self
        try:
            scaled = Model(beta * self.theta, self.edges, beta * self.weights, beta * self.offset)
        except ModelError as cause:
            raise ModelError(f"at beta = {beta:g}, {cause}") from None
        return self._with(theta=scaled.theta, weights=scaled.weights, offset=scaled.offset)

    def _with(self, **changes: Any) -> "Model":
        """A copy with these attributes changed, and the consequences of its constraints drawn.

        The caller vouches for the changes.
        """
        state = {name: value for name, value in vars(self).items() if name != "kind"} | changes
        state["observed"] = np.array(state["observed"], dtype=np.int8)
        if changes.keys() & {"observed", "forbidden"} and state["forbidden"].any():
            state["observed"] = propagated(
                state["observed"], state["edges"], state["forbidden"], state["labels"]
            )
        copy = object.__new__(type(self))
        copy.__setstate__(state)
        return copy

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "forbidden" not in state:  # a new model, or a pickle from before constraints
            state = {**state, "forbidden": np.zeros((len(state["edges"]), 2, 2), dtype=np.bool_)}
        for name, value in state.items():
            vars(self)[name] = frozen(value) if isinstance(value, np.ndarray) else value

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError("a Model is immutable; build a new one")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        observed = np.count_nonzero(self.observed != UNOBSERVED)
        evidence = f", {observed} observed" if observed else ""
        forbidden = np.count_nonzero(self.forbidden)
        constraints = f", {forbidden} forbidden pairs" if forbidden else ""
        return f"Model({len(self.theta)} variables, {len(self.edges)} edges{evidence}{constraints})"


def unobserved_edges(model: Model) -> Flags:
    """The edges with no observed end."""
    is_free = model.observed == UNOBSERVED
    return is_free[model.edges[:, 0]] & is_free[model.edges[:, 1]]


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise ArgumentError(
            f"model must be a meshcut.Model, not {type(model).__name__}; "
            "meshcut.read loads one from a file, and Model.from_networkx and its like convert one"
        )
