"""The UAI competition's format: MARKOV or BAYES, with entries or (.LG) their natural logs."""

from collections.abc import Iterator

import numpy as np

from meshcut.arrays import Ints, first_true, runs, starts
from meshcut.errors import FormatError
from meshcut.formats.factors import Factors, logs_at, pairwise_model, states_at, tables_of
from meshcut.formats.labels import renumbered
from meshcut.formats.numbers import Numbers, first_word, line_at, rows_text, without_comments
from meshcut.formats.streams import Options, Source
from meshcut.model.core import Model

_PRINTED_PRECISION = 0.011  # of a sum of two probabilities with two decimals


def read(source: Source) -> Model:
    text = without_comments(source.text())
    header, end = first_word(text)
    if header.upper().startswith("SPARSE"):
        fault = f"the {header[:20]} layout is not supported"
        raise source.error(f"{fault}; save it as MARKOV, with full tables", line_at(text, end))
    if header.upper() not in ("MARKOV", "BAYES"):
        found = f"starts with {header[:40]!r}" if header else "is empty"
        raise source.error(
            f"a UAI file starts with the word MARKOV or BAYES, but this one {found}; put # before "
            "a title, or name another format with --format",
            line_at(text, end),
        )
    factors = _factors(Numbers(source, text, end, counts="variables"))
    if header.upper() == "BAYES" and _is_transposed(factors):
        factors.reverse_scopes()
    return pairwise_model(factors)


def _is_transposed(factors: Factors) -> bool:
    """A Bayesian network's table sums to 1 over its child, which should run fastest.

    pgmpy writes each table with the child slowest, and the sums show which layout a file has.
    """
    # How far each table is from summing to 1, over its fastest variable and over its slowest.
    fastest, slowest = errors = np.zeros((2, len(factors.sizes)))
    for which, scopes in factors.groups():
        if size := scopes.shape[1]:
            tables = np.exp(np.minimum(factors.tables(which, size), 1.0))
            fastest[which] = np.abs(tables[:, ::2] + tables[:, 1::2] - 1).max(axis=1)
            slowest[which] = np.abs(sum(np.hsplit(tables, 2)) - 1).max(axis=1)
    as_given, transposed = errors[:, factors.sizes > 1].max(axis=1, initial=0)
    is_better = transposed <= _PRINTED_PRECISION and transposed < as_given - 1e-6
    if is_better and factors.sizes.max() == 2:
        factors.numbers.source.note(
            "its tables sum to 1 only with the child running slowest, as pgmpy writes them, so "
            "they were read transposed"
        )
        return True
    is_off = fastest > _PRINTED_PRECISION
    if (k := first_true(is_off & (slowest <= _PRINTED_PRECISION))) is not None:
        raise FormatError(
            f"{factors.describe(k)} sums to 1 by columns and not by rows, so it was saved "
            "transposed, and the file does not settle the order of every table. Change BAYES to "
            "MARKOV, and list each scope with its fastest variable last: for a file from pgmpy, "
            "reverse every scope"
        )
    if (k := first_true(is_off)) is not None:
        factors.numbers.source.options.note(
            f"{factors.describe(k)} is in a BAYES file, but its rows do not sum to 1. Such tables "
            f"are multiplied as they stand: {is_off.sum()}"
        )
    return False


def lines(model: Model, options: Options) -> Iterator[str]:
    count = len(renumbered(model, 0, options))
    groups = tables_of(model, as_logs=options.format == "lg")
    yield f"MARKOV\n{count}\n{' '.join('2' * count)}\n{sum(len(s) for s, _ in groups)}\n"
    for scopes, _ in groups:
        size = scopes.shape[1]
        yield from rows_text("%d" + " %d" * size + "\n", np.full(len(scopes), size), *scopes.T)
    for _, tables in groups:
        length = tables.shape[1]
        yield from rows_text(f"\n{length}\n{' '.join(['%r'] * length)}\n", *tables.T)


def _factors(numbers: Numbers) -> Factors:
    count = numbers.whole(0, "the number of variables")
    numbers.require(count + 1, f"the cardinalities of all {count} variables")
    states = states_at(numbers, np.arange(count) + 1, np.arange(count))
    factor_count = numbers.whole(count + 1, "the number of factors")
    numbers.check_limit(factor_count, "factors", count + 1)

    places, sizes, end = numbers.counted_runs(count + 2, factor_count, 1, "the size of a scope")
    numbers.require(end, f"the scopes of all {factor_count} factors")
    variable_places = runs(places + 1, sizes)
    variables = numbers.whole_at(variable_places, "a variable of a scope")
    if (k := first_true(variables >= count)) is not None:
        raise numbers.error(
            f"factor {np.searchsorted(places, variable_places[k]) - 1} names variable "
            f"{variables[k]}, which is out of range; the {count} variables are numbered from 0",
            variable_places[k],
        )
    factors = Factors(numbers, np.arange(count), states)
    factors.declare(places, sizes, variables)
    factors.log_entries = logs_at(numbers, _entry_places(numbers, end, 1 << factors.sizes))
    return factors


def _entry_places(numbers: Numbers, start: int, lengths: Ints) -> Ints:
    """Each table is its length and then its entries, and the first begins at `start`."""
    bounds = start + starts(lengths + 1)
    heads = bounds[:-1][bounds[:-1] < len(numbers)]
    if (k := first_true(numbers.values[heads] != lengths[: len(heads)])) is not None:
        raise numbers.error(
            f"the table of factor {k} should start with its number of entries, {lengths[k]}, not "
            f"{numbers.values[heads[k]]:.15g}; check it and the table before it",
            heads[k],
        )
    cut = first_true(bounds[1:] > len(numbers))
    last = "the last table" if cut is None else f"the table of factor {cut}"
    numbers.require(bounds[-1], last, and_no_more=True)
    return runs(heads + 1, lengths)
