"""Models from matrices, arrays, networkx graphs and dimod objects, and back to networkx."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meshcut.arrays import LARGEST_PARAMETER, Floats, Ints, finite_floats, finite_number
from meshcut.errors import ArgumentError, ModelError
from meshcut.model import validation
from meshcut.model.core import UNOBSERVED, Model

_ASYMMETRY = 1e-12  # the share of an entry by which rounding may set it apart from its mirror


def from_matrix(theta: ArrayLike, matrix: Any, labels: Iterable[Any] | None) -> Model:
    from scipy import sparse

    fields = validation.checked_vector(theta, "theta")
    count = len(fields)
    if not sparse.issparse(matrix):
        matrix = finite_floats(matrix, "W", ModelError)
    if matrix.shape != (count, count):
        raise ModelError(f"W has shape {matrix.shape}, but theta asks for {(count, count)}")
    entries = sparse.coo_array(matrix, copy=True)
    entries.data = finite_floats(entries.data, "W.data", ModelError)
    entries = entries.tocsr()
    entries.eliminate_zeros()
    loops = np.flatnonzero(entries.diagonal())
    if len(loops):
        raise ModelError(
            f"W[{loops[0]}, {loops[0]}] is not 0, which is a self-loop; clear the diagonal, and "
            "put its effect in theta"
        )
    upper, lower = sparse.triu(entries, format="csr"), sparse.tril(entries).T.tocsr()
    if upper.nnz and lower.nnz:
        rows, columns = (abs(upper - lower) > _ASYMMETRY * abs(upper)).nonzero()
        if len(rows):
            i, j = rows[0], columns[0]
            raise ModelError(
                f"W must be symmetric or triangular, but W[{i}, {j}] is {entries[i, j]} and "
                f"W[{j}, {i}] is {entries[j, i]}; for xᵀWx, pass W + W.T"
            )
    half = (upper if upper.nnz else lower).sorted_indices().tocoo()
    return Model(fields, np.column_stack([half.row, half.col]), half.data, labels=labels)


def from_grid(theta: ArrayLike, weight: Any) -> Model:
    fields = finite_floats(theta, "theta", ModelError)
    if not fields.ndim:
        raise ModelError("theta must be an array with one field for each cell of the grid")
    by_axis = weight if isinstance(weight, tuple | list) else [weight] * fields.ndim
    if len(by_axis) != fields.ndim:
        raise ModelError(
            f"weight has {len(by_axis)} entries for a grid of {fields.ndim} axes; give one number, "
            "or a number or an array for each axis"
        )
    cells = np.arange(fields.size).reshape(fields.shape)
    edges, weights = [], []
    for axis, given in enumerate(by_axis):
        before = (slice(None),) * axis
        first, second = cells[(*before, slice(-1))], cells[(*before, slice(1, None))]
        values = finite_floats(given, "weight", ModelError)
        if values.ndim and values.shape != first.shape:
            raise ModelError(
                f"weight has shape {values.shape} for the edges along axis {axis}, whose shape is "
                f"{first.shape}; give a tuple with a number or an array for each axis"
            )
        edges.append(np.column_stack([first.ravel(), second.ravel()]))
        weights.append(np.broadcast_to(values, first.shape).ravel())
    model = Model(fields.ravel(), np.concatenate(edges), np.concatenate(weights))
    return model._with(shape=fields.shape)


def from_networkx(graph: Any, theta: str | None, weight: str | None) -> Model:
    import networkx

    if not isinstance(graph, networkx.Graph):
        raise ArgumentError(f"graph must be a networkx graph, not {type(graph).__name__}")
    if graph.is_directed():
        raise ModelError(
            "graph is directed, and a weight belongs to an unordered pair; pass "
            "graph.to_undirected(), or networkx.MultiGraph of its edges to add both directions"
        )
    for name, argument, items in ((theta, "theta", graph.nodes), (weight, "weight", graph.edges)):
        if not isinstance(name, Hashable):
            raise ArgumentError(f"{argument} must name an attribute of graph, not {name!r:.60}")
        is_renamed = name not in (argument, None)
        if is_renamed and len(items) and not any(name in data for data in items.values()):
            raise ArgumentError(f"{argument}={name!r}, but nothing in graph has that attribute")
    indices = {node: index for index, node in enumerate(graph)}
    fields = [_attribute(data.get(theta, 0.0), theta, node) for node, data in graph.nodes.items()]
    edges, weights = [], []
    for u, v, data in graph.edges(data=True):
        edges.append((indices[u], indices[v]))
        weights.append(_attribute(data.get(weight, 1.0), weight, u, v))
    model = Model(fields, edges, weights, graph.graph.get("offset", 0.0), list(graph))
    evidence = {node: state for node, state in graph.nodes(data="observed") if state is not None}
    return model.condition(evidence) if evidence else model


def _attribute(value: Any, name: str | None, *nodes: Any) -> float:
    if isinstance(value, int | float) and abs(value) <= LARGEST_PARAMETER:
        return float(value)
    owner = f"node {nodes[0]!r}" if len(nodes) == 1 else f"edge {nodes!r}"
    return finite_number(value, f"the {name} of {owner}", ModelError)


def to_networkx(model: Model, theta: str, weight: str) -> Any:
    import networkx

    if None in model.labels:
        raise ModelError("networkx does not allow the label None; rename that variable")
    graph, labels = networkx.Graph(offset=model.offset), model.labels
    for label, field, state in zip(
        labels, model.theta.tolist(), model.observed.tolist(), strict=True
    ):
        graph.add_node(label)
        graph.nodes[label][theta] = field
        if state != UNOBSERVED:
            graph.nodes[label]["observed"] = state
    graph.add_edges_from(
        (labels[i], labels[j], {weight: value})
        for (i, j), value in zip(model.edges.tolist(), model.weights.tolist(), strict=True)
    )
    return graph


def from_energy(
    linear: Floats, edges: Ints, quadratic: Floats, offset: float = 0.0, *, spin: bool
) -> Model:
    """p ∝ exp(−E) for E = offset + Σ linear v + Σ quadratic v v′, over v = ±1 or v in {0, 1}."""
    if not spin:
        return Model(0.0 - linear, edges, 0.0 - quadratic, 0.0 - offset)
    model = Model.from_ising(linear, edges, quadratic, beta=-1.0)
    return Model(model.theta, model.edges, model.weights, math.fsum([model.offset, -offset]))


def from_bqm(bqm: Any, beta: float) -> Model:
    vartype = getattr(getattr(bqm, "vartype", None), "name", None)
    if vartype not in ("SPIN", "BINARY") or not hasattr(bqm, "to_numpy_vectors"):
        raise ArgumentError(f"bqm must be a dimod.BinaryQuadraticModel, not {type(bqm).__name__}")
    beta = finite_number(beta, "beta", ModelError)
    labels = list(bqm.variables)
    # Without the order, dimod sorts the labels.
    linear, (rows, columns, quadratic), offset = bqm.to_numpy_vectors(variable_order=labels)
    model = from_energy(
        beta * finite_floats(linear, "bqm.linear", ModelError),
        np.column_stack([rows, columns]),
        beta * finite_floats(quadratic, "bqm.quadratic", ModelError),
        beta * finite_number(offset, "bqm.offset", ModelError),
        spin=vartype == "SPIN",
    )
    return model._with(labels=validation.checked_labels(labels, len(labels)))
