"""`n m`, then m rows `i j value` from 1: Gset's max-cut, Biq Mac's QUBO, and toulbar2's .qpbo."""

from collections.abc import Iterator

import numpy as np

from meshcut.arrays import Flags, Floats, Ints, first_true, sum_at_ends
from meshcut.errors import FormatError
from meshcut.formats import triples
from meshcut.formats.labels import renumbered
from meshcut.formats.limits import check_declared
from meshcut.formats.numbers import Numbers, rows_text, without_comments
from meshcut.formats.streams import Options, Source
from meshcut.model.core import Model

_ROUNDING = 1e-14  # how far a field may be from a cut's, as a share of the weights at its variable


def read(source: Source) -> Model:
    """In .qpbo, a negative count of variables means spins, and one of rows means to maximise."""
    text, format = source.text(), source.options.format
    numbers = Numbers(source, without_comments(text), counts="variables")
    pairs, values = triples.read_triples(numbers, 2, "i j weight")
    count = numbers.whole(0, "the number of nodes", format == "qpbo")
    row_count = numbers.whole(1, "the number of edges", format == "qpbo")
    check_declared(count, numbers.where(0))
    numbers.check_limit(row_count, "edges", 1)
    numbers.require(2 + 3 * row_count, f"the {row_count} edges", and_no_more=True)
    outside = (pairs.min(axis=1) < 1) | (pairs.max(axis=1) > count)
    _refuse_rows(numbers, outside, f"is out of range; use nodes 1 to {count}")
    model = (_from_cut if format == "gset" else _from_matrix)(numbers, count, pairs - 1, values)
    return triples.with_own_comments(model, range(1, count + 1), source, text)


def _refuse_rows(numbers: Numbers, bad: Flags, fault: str) -> None:
    if bad.any():
        place = 2 + 3 * int(bad.argmax())
        first, second = numbers.values[place : place + 2]
        raise numbers.error(f"the edge {first:.0f} {second:.0f} {fault}", place)


def _from_cut(numbers: Numbers, count: int, edges: Ints, values: Floats) -> Model:
    fault = "is a self-loop, which no cut crosses; remove it, or for a QUBO give --format biqmac"
    _refuse_rows(numbers, edges[:, 0] == edges[:, 1], fault)
    meaning = "max-cut, p ∝ exp(beta × cut weight), so a positive weight repels"
    triples.note_meaning(numbers.source, meaning)
    edges, values = triples.counted_rows(numbers.source, edges, values)
    # An edge is cut when x_i + x_j − 2 x_i x_j is 1.
    return Model(sum_at_ends(edges, values, count), edges, -2 * values)


def lines(model: Model, options: Options) -> Iterator[str]:
    pairs, values = model.edges + 1, 0.0 - model.weights / 2
    if options.format == "gset":
        _require_no_fields(model, values)
    names = renumbered(model, 1, options)
    if options.format != "gset":
        pairs = np.vstack([np.column_stack([names, names]), np.sort(pairs)])
        values = np.append(0.0 - model.theta, values)
    yield f"{len(names)} {len(pairs)}\n"
    yield from rows_text("%d %d %.17g\n", *pairs.T, values)
    # Comments go last, because a reader that knows none stops after the rows.
    yield from triples.own_comments(model, names, "#", options)


def _from_matrix(numbers: Numbers, count: int, pairs: Ints, entries: Floats) -> Model:
    """The rows are half of a symmetric matrix Q, for the energy xᵀQx."""
    source, (is_spin, maximises) = numbers.source, numbers.values[:2] < 0
    if source.options.repeats is None:
        is_mirrored = np.isin(pairs @ [count, 1], pairs @ [1, count]) & (pairs[:, 0] != pairs[:, 1])
        fault = "is listed both ways, and each entry already counts twice; keep those with i <= j, "
        fault += "or for a whole symmetric matrix give --repeats once (repeats= in Python)"
        _refuse_rows(numbers, is_mirrored, fault)
    pairs, entries = triples.counted_rows(source, pairs, entries)
    times = np.where(pairs[:, 0] == pairs[:, 1], 1, 2)
    vartype = source.options.vartype = "spin" if is_spin else "binary"
    meaning = f"p ∝ exp({'' if maximises else '-'}beta x'Qx) over {vartype} variables"
    triples.note_meaning(source, f"{meaning}, so a pair's entry counts twice")
    if is_spin and 1 in times:
        source.note("a diagonal entry is a field on its spin, as in toulbar2")
    return triples.energy_model(pairs, (-times if maximises else times) * entries, count, is_spin)


def _require_no_fields(model: Model, cut_weights: Floats) -> None:
    fields = model.theta - sum_at_ends(model.edges, cut_weights, len(model.theta))
    allowed = _ROUNDING * sum_at_ends(model.edges, np.abs(model.weights), len(model.theta))
    if (i := first_true(np.abs(fields) > allowed)) is not None:
        raise FormatError(
            f"the gset format cannot hold fields, and variable {model.labels[i]!r} has the "
            f"Ising field {fields[i] / 2:g}; write .coo, .uai or .npz"
        )
