"""libDAI's factor graphs (.fg): sparse tables in which the first variable runs fastest."""

from collections.abc import Iterator

import numpy as np

from meshcut.arrays import Floats, Ints, first_true, runs
from meshcut.formats.factors import Factors, logs_at, pairwise_model, states_at, tables_of
from meshcut.formats.labels import kept_numbers
from meshcut.formats.numbers import Numbers, rows_text, without_comments
from meshcut.formats.streams import Options, Source
from meshcut.model.core import Model


def read(source: Source) -> Model:
    numbers = Numbers(source, without_comments(source.text()), counts="factors")
    count = numbers.whole(0, "the number of factors")
    # A factor is two runs: the labels and cardinalities of its variables, and its listed entries.
    what = "a factor's number of variables or of entries"
    heads, counts, end = numbers.counted_runs(1, 2 * count, 2, what)
    numbers.require(end, "the last factor", and_no_more=True)
    places, sizes, listed = heads[::2], counts[::2], counts[1::2]
    label_places = runs(places + 1, sizes)
    state_places = label_places + np.repeat(sizes, sizes)
    named = numbers.whole_at(label_places, "a variable's label")
    states = states_at(numbers, state_places, named)
    labels, first, variables = np.unique(named, return_index=True, return_inverse=True)
    numbers.check_limit(len(labels), "variables", 0)
    if (k := first_true(states != states[first][variables])) is not None:
        fault = f"variable {named[k]} has another cardinality in an earlier factor"
        raise numbers.error(f"{fault}; give it the same one in each", state_places[k])
    factors = Factors(numbers, labels, states[first])
    factors.declare(places, sizes, variables)
    factors.reverse_scopes()
    factors.log_entries = _log_entries(factors, runs(heads[1::2] + 1, listed, 2), listed)
    return pairwise_model(factors)


def _log_entries(factors: Factors, places: Ints, listed: Ints) -> Floats:
    """The joined tables, from the rows `index value` at these places."""
    numbers, lengths = factors.numbers, 1 << factors.sizes
    numbers.check_limit(lengths.sum() - listed.sum(), "unlisted table entries", 0)
    indices = numbers.whole_at(places, "the index of an entry")
    owners = np.repeat(np.arange(len(lengths)), listed)
    slots = factors.table_start[owners] + indices
    bad, fault = indices >= lengths[owners], "is out of range"
    if not bad.any():
        bad, fault = np.bincount(slots)[slots] > 1, "is listed twice"
    if (k := first_true(bad)) is not None:
        rule = f"list each index from 0 to {lengths[owners[k]] - 1} at most once"
        raise numbers.error(f"entry {indices[k]} of factor {owners[k]} {fault}; {rule}", places[k])
    entries = np.full(lengths.sum(), -np.inf)
    entries[slots] = logs_at(numbers, places + 1)
    return entries


def lines(model: Model, options: Options) -> Iterator[str]:
    labels, groups = kept_numbers(model, options), tables_of(model, as_logs=False)
    yield f"{sum(len(scopes) for scopes, _ in groups)}\n"
    for scopes, tables in groups:
        size, length = scopes.shape[1], tables.shape[1]
        head = f"\n{size}\n{' '.join(['%d'] * size)}\n{' '.join('2' * size)}\n{length}\n"
        entries = tables.T[[0, 2, 1, 3]] if size == 2 else tables.T  # the first runs fastest
        body = "".join(f"{index} %r\n" for index in range(length))
        yield from rows_text(head + body, *labels[scopes].T, *entries)
