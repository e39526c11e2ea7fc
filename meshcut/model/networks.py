"""A model's parameters from a networkx graph, and back."""

import numbers
from collections.abc import Hashable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

import numpy as np

from meshcut.arrays import LARGEST_PARAMETER, finite_number
from meshcut.errors import ArgumentError, ModelError
from meshcut.model.implications import UNOBSERVED
from meshcut.model.validation import Parameters

_USUAL_NAMES = {"theta": ("θ", "h", "field", "bias"), "weight": ("j", "w", "coupling")}
_UNRELATED = {"observed", "x", "y", "z"}


def graph_parameters(graph: Any, theta: str | None, weight: str | None) -> Parameters:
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
        if name is not None:
            _check_spelling(name, argument, items)
    indices = {node: index for index, node in enumerate(graph)}
    fields = [_attribute(data.get(theta, 0.0), theta, node) for node, data in graph.nodes.items()]
    edges, weights = [], []
    for u, v, data in graph.edges(data=True):
        edges.append((indices[u], indices[v]))
        weights.append(_attribute(data.get(weight, float("forbidden" not in data)), weight, u, v))
    return Parameters(fields, edges, weights, graph.graph.get("offset", 0.0), list(graph))


def _check_spelling(name: str, argument: str, items: Mapping[Any, Mapping[Any, Any]]) -> None:
    """A missing attribute takes its default, so refuse one for which another seems to stand in."""
    lacking = [(item, data) for item, data in items.items() if name not in data]
    is_renamed, is_used = name != argument, len(lacking) < len(items)
    if lacking and is_renamed and not is_used:
        raise ArgumentError(f"{argument}={name!r}, but nothing in graph has that attribute")
    # What also occurs beside the attribute means something else.
    unrelated = {key for data in items.values() if name in data for key in data} | _UNRELATED
    # Nodes often have whole numbers, such as a class or an age, that are no field.
    numeric = numbers.Real if is_used or argument == "weight" else float | np.floating
    spellings = [str(name).casefold(), *_USUAL_NAMES[argument]]

    @cache
    def is_alike(key: Any) -> bool:
        return bool(get_close_matches(str(key).strip().casefold(), spellings, cutoff=0.8))

    for item, data in lacking:
        for key, value in data.items():
            is_number = isinstance(value, numeric) and not isinstance(value, bool)
            if is_alike(key) or (is_number and key not in unrelated):
                kind, default = ("node", 0) if argument == "theta" else ("edge", 1)
                remedy = (
                    f"give it one, {name!r}: {default} for the default"
                    if is_used
                    else f"give {argument}={key!r} to use that"
                )
                raise ModelError(
                    f"{kind} {item!r} has no attribute {name!r}, but it has {key!r}; {remedy}, or "
                    f"{argument}=None for {default} on every {kind}"
                )


def _attribute(value: Any, name: str | None, *nodes: Any) -> float:
    """A node's field may be infinite, which is evidence."""
    is_node = len(nodes) == 1
    value = float(value) if isinstance(value, np.floating) else value
    size = abs(value) if isinstance(value, int | float) else np.nan
    if size <= LARGEST_PARAMETER or (is_node and size == np.inf):
        return float(value)
    owner = f"node {nodes[0]!r}" if is_node else f"edge {nodes!r}"
    return finite_number(value, f"the {name} of {owner}", ModelError)


def forbidden_pairs(graph: Any) -> Iterator[tuple[tuple[Any, Any], tuple[Any, Any]]]:
    """Pairs of nodes, and their states. These go by node, since an edge has no direction."""
    for u, v, listed in graph.edges(data="forbidden", default=()):
        for states in listed if isinstance(listed, list | tuple) else [listed]:
            if not isinstance(states, Mapping) or states.keys() != {u, v}:
                raise ModelError(
                    f'the attribute "forbidden" of edge {(u, v)!r} is {listed!r:.60}; give a list '
                    f"of its nodes' states, such as {[{u: 1, v: 0}]!r}"
                )
            yield (u, v), (states[u], states[v])


def as_graph(model: Any, theta: str, weight: str) -> Any:
    import networkx

    if None in model.labels:
        raise ModelError("networkx does not allow the label None; rename that variable")
    graph, labels = networkx.Graph(offset=model.offset), model.labels
    fields = zip(labels, model.theta.tolist(), strict=True)
    graph.add_nodes_from((label, {theta: field}) for label, field in fields)
    for i in np.flatnonzero(model.observed != UNOBSERVED):
        graph.nodes[labels[i]]["observed"] = int(model.observed[i])
    pairs = zip(model.edges.tolist(), model.weights.tolist(), strict=True)
    graph.add_edges_from((labels[i], labels[j], {weight: value}) for (i, j), value in pairs)
    for edge, a, b in np.argwhere(model.forbidden).tolist():
        u, v = (labels[i] for i in model.edges[edge])
        graph.edges[u, v].setdefault("forbidden", []).append({u: a, v: b})
    return graph
