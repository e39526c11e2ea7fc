"""Seeded Ising models on grids, cliques, random regular graphs and random trees."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints, finite_number, whole_number
from meshcut.errors import ArgumentError, LimitError
from meshcut.model.core import Model

MOST_EDGES = 20_000_000


class _Family(NamedTuple):
    variable_count: int
    edge_count: int
    edges: Callable[[np.random.Generator], Ints]


def random_ising(
    graph: str,
    size: int,
    *,
    coupling: float,
    coupling_sd: float = 0.0,
    field: float = 0.0,
    field_sd: float = 0.0,
    degree: int = 3,
    seed: int = 0,
) -> Model:
    """An Ising model whose couplings J and fields h are Gaussian, with these means and deviations.

    `size` is the side of a "grid", and the number of variables of a "clique", a "regular" graph
    of this `degree`, or a "tree".
    """
    family = _family(graph, whole_number(size, "size", least=1), whole_number(degree, "degree"))
    if max(family.variable_count, family.edge_count) > MOST_EDGES:
        raise LimitError(
            f"this {graph} has {family.variable_count:,} variables and {family.edge_count:,} "
            f"edges, but the limit is {MOST_EDGES:,} of each; use a smaller size"
        )
    rng = np.random.default_rng(whole_number(seed, "seed"))
    fields = _gaussian(rng, "field", field, field_sd, family.variable_count)
    couplings = _gaussian(rng, "coupling", coupling, coupling_sd, family.edge_count)
    return Model.from_ising(fields, family.edges(rng), couplings)


def _gaussian(rng: np.random.Generator, name: str, mean: float, sd: float, count: int) -> Floats:
    if finite_number(sd, f"the {name}'s standard deviation") < 0:
        raise ArgumentError(f"the {name}'s standard deviation is {sd}; use 0 or more")
    return rng.normal(finite_number(mean, f"the {name}"), abs(sd), count)


def _family(graph: str, size: int, degree: int) -> _Family:
    if graph == "grid":
        return _Family(size**2, 2 * size * (size - 1), lambda _: _grid(size))
    if graph == "clique":
        return _Family(size, size * (size - 1) // 2, lambda _: _clique(size))
    if graph == "tree":
        return _Family(size, size - 1, lambda rng: _tree(size, rng))
    if graph != "regular":
        raise ArgumentError(f"graph must be grid, clique, regular or tree, not {graph!r}")
    if degree >= size or size * degree % 2:
        raise ArgumentError(
            f"no graph on {size} variables has the degree {degree} everywhere; "
            "the degree must be below the size, and their product even"
        )
    return _Family(size, size * degree // 2, lambda rng: _regular(size, degree, rng))


def _grid(side: int) -> Ints:
    cells = np.arange(side * side)
    lefts, tops = cells[cells % side < side - 1], cells[: side * (side - 1)]
    return np.column_stack([np.r_[lefts, tops], np.r_[lefts + 1, tops + side]])


def _clique(size: int) -> Ints:
    return np.column_stack(np.triu_indices(size, 1))


def _tree(size: int, rng: np.random.Generator) -> Ints:
    """Each variable joins an earlier one, chosen uniformly."""
    children = np.arange(1, size)
    return np.column_stack([rng.integers(children), children])


def _regular(size: int, degree: int, rng: np.random.Generator) -> Ints:
    import networkx as nx

    # Random pairing almost never completes a dense graph, so draw its sparse complement.
    drawn_degree = min(degree, size - 1 - degree)
    graph = nx.random_regular_graph(drawn_degree, size, seed=int(rng.integers(2**63)))
    if drawn_degree != degree:
        graph = nx.complement(graph)
    return np.array(sorted(map(sorted, graph.edges)), dtype=np.int64).reshape(-1, 2)
