"""Checks on the arguments of a model."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from meshcut.arrays import Floats, Ints, finite_floats
from meshcut.errors import ModelError


def checked_vector(values: Any, name: str) -> Floats:
    vector = finite_floats(values, name, ModelError)
    if vector.ndim != 1:
        raise ModelError(f"{name} must be one-dimensional, not of shape {vector.shape}")
    return vector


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
    indices = pairs.astype(np.int64)
    loops = np.flatnonzero(indices[:, 0] == indices[:, 1])
    if len(loops):
        raise ModelError(
            f"edge {loops[0]} is a self-loop on variable {labels[indices[loops[0], 0]]!r}; "
            "remove it, and put its effect in that variable's field"
        )
    return indices


def checked_weights(weights: Any, name: str, edge_count: int) -> Floats:
    values = finite_floats(weights, name, ModelError)
    if values.ndim == 0:
        return np.full(edge_count, values)
    if values.shape != (edge_count,):
        raise ModelError(
            f"{name} has shape {values.shape} for {edge_count} edges; give one number an edge"
        )
    return values


def merge_repeated_pairs(edges: Ints, weights: Floats, count: int) -> tuple[Ints, Floats]:
    """Sum the weights of each pair onto its first occurrence."""
    keys = np.minimum(edges[:, 0], edges[:, 1]) * count + np.maximum(edges[:, 0], edges[:, 1])
    if np.diff(np.sort(keys)).all():
        return edges, weights
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return edges[first[order]], np.bincount(group, weights).astype(np.float64)[order]
