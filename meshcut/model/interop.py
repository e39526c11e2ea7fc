"""A model's parameters from matrices, Ising models and dimod objects."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meshcut.arrays import Floats, Ints, finite_floats, finite_number, first_true, sum_at_ends
from meshcut.errors import ArgumentError, ModelError
from meshcut.model import validation
from meshcut.model.labels import LabelIndex, pandas_index, require_order
from meshcut.model.validation import Parameters

# The share of an entry by which rounding, even in float32, may set it apart from its mirror.
ASYMMETRY = 1e-6


def matrix_parameters(theta: ArrayLike, matrix: Any, labels: Iterable[Any] | None) -> Parameters:
    from scipy import sparse

    fields = validation.checked_vector(theta, "theta")
    count = len(fields)
    names = validation.checked_labels(labels, count)
    _require_one_order(theta, matrix, labels, names)
    if not sparse.issparse(matrix):
        matrix = finite_floats(matrix, "W", ModelError)
    if matrix.shape != (count, count):
        raise ModelError(f"W has shape {matrix.shape}, but theta asks for {(count, count)}")
    entries = sparse.coo_array(matrix, copy=True)
    entries.data = finite_floats(entries.data, "W.data", ModelError)
    entries = entries.tocsr()
    entries.eliminate_zeros()
    if (i := first_true(entries.diagonal() != 0)) is not None:
        raise ModelError(
            f"W[{i}, {i}] is not 0, which is a self-loop; clear the diagonal, and put its effect "
            "in theta"
        )
    upper, lower = sparse.triu(entries, format="csr"), sparse.tril(entries).T.tocsr()
    if upper.nnz and lower.nnz:
        rows, columns = (abs(upper - lower) > ASYMMETRY * abs(upper)).nonzero()
        if len(rows):
            i, j = rows[0], columns[0]
            raise ModelError(
                f"W must be symmetric or triangular, but W[{i}, {j}] is {entries[i, j]} and "
                f"W[{j}, {i}] is {entries[j, i]}; if the two estimate one weight, pass their mean, "
                "(W + W.T) / 2, and if they are two terms of xᵀWx, pass W + W.T"
            )
        upper = upper + (lower - upper) / 2
    half = (upper if upper.nnz else lower).sorted_indices().tocoo()
    return Parameters(fields, np.column_stack([half.row, half.col]), half.data, 0.0, names)


def _require_one_order(theta: Any, matrix: Any, labels: Any, names: Sequence[Hashable]) -> None:
    """pandas objects name their rows, and matching them by position must agree with that."""
    rows, own = pandas_index(matrix), pandas_index(theta)
    if rows is None or matrix.ndim != 2:
        return validation.require_label_order(theta, "theta", labels, names)
    if labels is not None:
        validation.require_label_order(matrix, "W", labels, names)
        validation.require_label_order(theta, "theta", labels, names)
    columns, index = list(matrix.columns), LabelIndex(rows)
    require_order(columns, "the column index of W", rows, "its row index", ModelError)
    require_order(own, "the index of theta", rows, "the index of W", ModelError)
    require_order(own, "the index of theta", columns, "the column index of W", ModelError)
    strangers = [name for name in own or () if index.get(name) is None]
    if strangers and list(range(len(rows))) not in (own, rows):
        raise ModelError(
            f"the index of theta has {strangers[0]!r}, and the index of W does not; give both the "
            "same index, or pass .to_numpy() to match them by position"
        )


def ising_parameters(h: Any, edges: Any, J: Any, beta: float, labels: Any = None) -> Parameters:
    """An infinite h is taken as 0, and the caller makes it evidence."""
    beta = finite_number(beta, "beta", ModelError)
    h, pairs, J, _, names = validation.checked_parameters(h, edges, J, labels, "h", "couplings")
    fields, bonds = beta * np.where(np.isinf(h), 0.0, h), beta * J
    theta = 2 * (fields - sum_at_ends(pairs, bonds, len(fields)))
    return Parameters(theta, pairs, 4 * bonds, math.fsum(bonds) - math.fsum(fields), names)


def energy_parameters(
    linear: Floats, edges: Ints, quadratic: Floats, offset: float, spin: bool
) -> Parameters:
    """p ∝ exp(−E) for E = offset + Σ linear v + Σ quadratic v v′, over v = ±1 or v in {0, 1}."""
    if not spin:
        return Parameters(0.0 - linear, edges, 0.0 - quadratic, 0.0 - offset, None)
    ising = ising_parameters(linear, edges, quadratic, beta=-1.0)
    return ising._replace(offset=ising.offset - offset)


def table_parameters(ends: Ints, tables: Floats, labels: Sequence[Hashable]) -> Parameters:
    """The product of factors whose logs at 00, 01, 10 and 11 are the four rows of `tables`.

    A factor's missing variable is −1 in `ends`, and its table is constant along that axis.
    """
    at_00, at_01, at_10, at_11 = tables
    bins = len(labels) + 1  # the first collects the missing variables
    theta = np.bincount(ends[:, 0] + 1, at_10 - at_00, bins)
    theta += np.bincount(ends[:, 1] + 1, at_01 - at_00, bins)
    is_pair = ends[:, 1] >= 0
    weights = ((at_11 - at_10) - (at_01 - at_00))[is_pair]
    rounding = np.finfo(float).eps * (2 + np.abs(tables).sum(axis=0)[is_pair])
    edges, weights = validation.merge_repeated_pairs(ends[is_pair], weights, len(labels))
    _, rounding = validation.merge_repeated_pairs(ends[is_pair], rounding, len(labels))
    # A product table must not turn repulsive, and the model frustrated, by rounding alone.
    weights[np.abs(weights) <= rounding] = 0.0
    return Parameters(theta[1:], edges, weights, math.fsum(at_00), labels)


def bqm_parameters(bqm: Any, beta: float) -> Parameters:
    vartype = getattr(getattr(bqm, "vartype", None), "name", None)
    if vartype not in ("SPIN", "BINARY") or not hasattr(bqm, "to_numpy_vectors"):
        raise ArgumentError(f"bqm must be a dimod.BinaryQuadraticModel, not {type(bqm).__name__}")
    beta = finite_number(beta, "beta", ModelError)
    labels = list(bqm.variables)
    # Without the order, dimod sorts the labels.
    linear, (rows, columns, quadratic), offset = bqm.to_numpy_vectors(variable_order=labels)
    return energy_parameters(
        beta * finite_floats(linear, "bqm.linear", ModelError),
        np.column_stack([rows, columns]),
        beta * finite_floats(quadratic, "bqm.quadratic", ModelError),
        beta * finite_number(offset, "bqm.offset", ModelError),
        spin=vartype == "SPIN",
    )._replace(labels=labels)
