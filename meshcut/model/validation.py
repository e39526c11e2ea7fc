"""Checks on the arguments of a model."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from meshcut.arrays import Floats, Ints, States, finite_floats, first_true
from meshcut.errors import ArgumentError, ModelError
from meshcut.model.implications import UNOBSERVED
from meshcut.model.labels import LabelIndex, pandas_index, require_order


class Parameters(NamedTuple):
    """The arguments of `Model`."""

    theta: Any
    edges: Any
    weights: Any
    offset: float
    labels: Iterable[Hashable] | None


def checked_parameters(
    theta: Any, edges: Any, weights: Any, labels: Any, theta_name: str, weights_name: str
) -> Parameters:
    fields = checked_vector(theta, theta_name)
    names = checked_labels(labels, len(fields))
    require_label_order(theta, theta_name, labels, names)
    pairs = checked_edges(edges, names)
    if (rows := pandas_index(edges)) is not None:
        own = pandas_index(weights)
        require_order(own, f"the index of {weights_name}", rows, "that of edges", ModelError)
    return Parameters(fields, pairs, checked_weights(weights, weights_name, len(pairs)), 0.0, names)


def require_label_order(values: Any, name: str, labels: Any, names: Sequence[Hashable]) -> None:
    """Row numbers name nothing, nor does an index that `labels`, as another column, shares."""
    own, shared = pandas_index(values), pandas_index(labels)
    if own is None or own == shared:
        return
    if own != list(range(len(own))):
        other = "the variables' numbers" if labels is None else "labels"
        require_order(own, f"the index of {name}", names, other, ModelError)
    if shared is not None and own != list(names):
        require_order(own, f"the index of {name}", shared, "that of labels", ModelError)


def checked_vector(values: Any, name: str) -> Floats:
    """Fields, in which ±∞ stands for evidence."""
    vector = finite_floats(values, name, ModelError, infinite=True)
    if vector.ndim != 1:
        raise ModelError(f"{name} must be one-dimensional, not of shape {vector.shape}")
    return vector


def fields_and_evidence(fields: Floats) -> tuple[Floats, States]:
    """The fields with 0 in place of ±∞, and the states that those fix: 0 for −∞, and 1 for +∞."""
    observed = np.where(np.isinf(fields), fields > 0, UNOBSERVED).astype(np.int8)
    return np.where(np.isinf(fields), 0.0, fields), observed


def checked_labels(labels: Iterable[Hashable] | None, count: int) -> Sequence[Hashable]:
    if labels is None or (isinstance(labels, range) and labels == range(count)):
        return range(count)
    try:
        given = tuple(labels.tolist() if isinstance(labels, np.ndarray) else labels)
        distinct = len(set(given))
    except TypeError as cause:
        raise ModelError(f"labels must be a sequence of hashable values: {cause}") from None
    if len(given) != count:
        raise ModelError(f"labels has {len(given)} entries for {count} variables; give one each")
    if distinct < count:
        repeated = Counter(given).most_common(1)[0][0]
        raise ModelError(f"labels must be distinct, but {repeated!r} is repeated")
    return given


def checked_edges(edges: Any, labels: Sequence[Hashable]) -> Ints:
    pairs = finite_floats(edges, "edges", ModelError)
    if pairs.size == 0:
        return np.empty((0, 2), dtype=np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ModelError(f"edges must have shape (m, 2), not {pairs.shape}")
    bad = (pairs < 0) | (pairs >= len(labels)) | (pairs != np.floor(pairs))
    if bad.any():
        edge, end = np.argwhere(bad)[0]
        raise ModelError(
            f"edge {edge} has the index {pairs[edge, end]:.15g}, which is out of range: "
            f"use whole numbers from 0 and below {len(labels)}, the number of variables"
        )
    if (loop := first_true(pairs[:, 0] == pairs[:, 1])) is not None:
        raise ModelError(
            f"edge {loop} is a self-loop on variable {labels[int(pairs[loop, 0])]!r}; "
            "remove it, and put its effect in that variable's field"
        )
    return pairs.astype(np.int64)


def checked_weights(weights: Any, name: str, count: int) -> Floats:
    values = finite_floats(weights, name, ModelError)
    if values.shape not in ((), (count,)):
        raise ModelError(
            f"{name} has shape {values.shape} for {count} edges; give one number an edge"
        )
    return np.full(count, values)


def pair_indices(pairs: Any, states: Any, by: str | None, model: Any) -> tuple[Ints, Ints]:
    """The arguments of `Model.forbid` as indices and states, with one row for each pair."""
    if by not in (None, "label", "index"):
        raise ArgumentError(f"by must be 'label' or 'index', not {by!r}")
    if by is None and isinstance(pairs, np.ndarray) and np.may_share_memory(pairs, model.edges):
        by = "index"
    names, indices = _flattened_pairs(pairs), range(len(model.labels))
    states = _checked_pair_states(states, len(names) // 2)
    finder = LabelIndex(indices) if by == "index" else LabelIndex(model.labels, model.shape)
    could_be_indices = (
        by is None
        and model.labels != indices
        and all(isinstance(name, Real) and 0 <= float(name) < len(indices) for name in names)
    )
    remedy = 'give by="label" or by="index"'
    try:
        ends = finder.find_all(names, "pairs").reshape(-1, 2)
    except ArgumentError as cause:
        raise ArgumentError(f"{cause}; {remedy}" if could_be_indices else cause) from None
    if could_be_indices:
        rows = np.array(names, dtype=np.int64).reshape(-1, 2)
        are_edges = np.isin(_pair_keys(rows, len(indices)), _pair_keys(model.edges, len(indices)))
        # With each end numbered by its variable and state, equal keys are equal constraints.
        as_labels, as_indices = (_pair_keys(2 * x + states, 2 * len(indices)) for x in (ends, rows))
        if are_edges.all() and len(np.setxor1d(as_labels, as_indices)):
            raise ArgumentError(
                "pairs could be labels, or rows of the model's edges, which are indices, and the "
                f"two differ; {remedy}"
            )
    return ends, states


def _flattened_pairs(pairs: Any) -> Any:
    """The two names of each pair in turn."""
    if pandas_index(pairs) is not None:
        pairs = pairs.to_numpy()
    if isinstance(pairs, np.ndarray) and pairs.shape[1:2] == (2,):
        return pairs.reshape(2 * len(pairs), *pairs.shape[2:])
    rule = "pairs must be a list of pairs of labels, such as [(0, 1)]"
    if not isinstance(pairs, Iterable) or isinstance(pairs, dict):  # its values would be lost
        raise ArgumentError(f"{rule}, not {pairs!r:.60}")
    names: list[Any] = []
    for pair in pairs:
        is_ordered = isinstance(pair, tuple | list) or (isinstance(pair, np.ndarray) and pair.ndim)
        if not is_ordered or len(pair) != 2:
            raise ArgumentError(f"{rule}, but it holds {pair!r:.60}")
        names.extend(pair)
    return names


def _checked_pair_states(states: Any, count: int) -> Ints:
    values = finite_floats(states, "states")
    if values.shape not in ((2,), (count, 2)) and (values.size or count):
        raise ArgumentError(
            f"states has shape {values.shape} for {count} pairs; give one (a, b), or one a pair"
        )
    if len(bad := values[(values != 0) & (values != 1)]):
        raise ArgumentError(f"states holds {bad[0]:g}; use 0 or 1")
    return np.broadcast_to(values.reshape(-1, 2), (count, 2)).astype(np.int64)


def _pair_keys(edges: Ints, count: int) -> Ints:
    return np.minimum(edges[:, 0], edges[:, 1]) * count + np.maximum(edges[:, 0], edges[:, 1])


def distinct_pairs(edges: Ints, count: int) -> tuple[Ints, Ints]:
    """The row at which each unordered pair first occurs, in order, and each row's pair."""
    _, first, group = np.unique(_pair_keys(edges, count), return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[group]


def has_repeats(edges: Ints, count: int) -> bool:
    return not np.diff(np.sort(_pair_keys(edges, count))).all()


def merge_repeated_pairs(edges: Ints, weights: Floats, count: int) -> tuple[Ints, Floats]:
    """Sum the weights of each pair onto its first occurrence."""
    if not has_repeats(edges, count):
        return edges, weights
    first, place = distinct_pairs(edges, count)
    return edges[first], np.bincount(place, weights).astype(np.float64)
