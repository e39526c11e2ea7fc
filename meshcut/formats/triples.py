"""Rows `i j value`, as in several formats: their repeats, their energy, and meshcut's comments."""

import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from meshcut.arrays import LARGEST_PARAMETER, Floats, Ints, finite_number, first_true
from meshcut.errors import ModelError
from meshcut.formats.archive import require_version
from meshcut.formats.numbers import Numbers, is_number, line_at, rows_text
from meshcut.formats.streams import Options, Source
from meshcut.model.core import UNOBSERVED, Model
from meshcut.model.interop import ASYMMETRY, energy_parameters
from meshcut.model.validation import distinct_pairs, has_repeats

_COMMENT_VERSION = 1
_OWN_COMMENT = re.compile(r"(?m)^[ \t]*[#c][ \t]+meshcut[ \t]+v(\d{1,9})[ \t]+(.*)")


def read_triples(numbers: Numbers, header_length: int, row: str) -> tuple[Ints, Floats]:
    """One triple on each line, after a line of `header_length` numbers if that is not 0."""
    widths = numbers.line_widths()
    lines = np.flatnonzero(widths)
    expected = np.full(len(lines), 3)
    expected[:1] = header_length or 3
    if (k := first_true(widths[lines] != expected)) is not None:
        wanted = f"a row `{row}`" if expected[k] == 3 else "the two counts `nodes edges`"
        raise numbers.source.error(
            f"expected {wanted}, but the line has {widths[lines[k]]} numbers; complete it if it is "
            "truncated, or check the format",
            lines[k] + 1,
        )
    places = np.arange(header_length, len(numbers), 3)
    values = numbers.values[places + 2]
    if (k := first_true(~(np.abs(values) <= LARGEST_PARAMETER))) is not None:
        remedy = f"use a finite number of size at most {LARGEST_PARAMETER:g}"
        raise numbers.error(f"the value is {values[k]:g}; {remedy}", places[k])
    return numbers.whole_at(np.column_stack([places, places + 1]), "a variable"), values


def counted_rows(source: Source, pairs: Ints, values: Floats) -> tuple[Ints, Floats]:
    """The rows that count. Those on one pair are then added up.

    The same value in both directions may be two terms, or one edge of a symmetric listing. Only
    the user knows which, and says so with `repeats`.
    """
    count, repeats = int(pairs.max(initial=0)) + 1, source.options.repeats
    if not has_repeats(pairs, count):
        return pairs, values
    first, pair = distinct_pairs(pairs, count)
    is_back = pairs[:, 0] != pairs[first[pair], 0]
    forth, back = (np.bincount(pair, values * way) for way in (~is_back, is_back))
    is_both_ways = np.bincount(pair, is_back) > 0
    agrees = np.abs(forth - back) <= ASYMMETRY * np.abs(forth)
    if repeats is None and (doubled := is_both_ways & agrees & (forth != 0)).any():
        raise source.error(
            f"pairs are listed both ways with the same value: {doubled.sum():,}, the first with "
            f"{forth[doubled][0]:g}; give --repeats once to count each as one edge, or --repeats "
            "sum to add the two (repeats= in Python)"
        )
    if repeats == "once" and (differs := is_both_ways & ~agrees).any():
        raise source.error(
            f"a pair is listed both ways, with {forth[differs][0]:.15g} and "
            f"{back[differs][0]:.15g}, so it cannot count once; correct one, or give --repeats sum"
        )
    counts = ~is_back | (repeats != "once")
    if added := counts.sum() - len(first):
        source.note(f"rows that repeat a pair were added up: {added}")
    return pairs[counts], values[counts]


def energy_model(pairs: Ints, biases: Floats, count: int, spin: bool, offset: float = 0) -> Model:
    """p ∝ exp(−energy), where the pair of a variable with itself is its linear term."""
    is_linear = pairs[:, 0] == pairs[:, 1]
    linear = np.bincount(pairs[is_linear, 0], biases[is_linear], count).astype(np.float64)
    return Model(*energy_parameters(linear, pairs[~is_linear], biases[~is_linear], offset, spin))


def note_meaning(source: Source, meaning: str) -> None:
    beta = source.options.beta
    scale = "1 assumed; set it with --beta" if beta is None else f"{beta:g}"
    source.note(f"read as {meaning} (beta = {scale})")


def own_comments(model: Model, names: Ints, mark: str, options: Options) -> Iterator[str]:
    """The offset and the evidence, for which these formats have no place."""
    fixed = np.flatnonzero(model.observed != UNOBSERVED)
    start = f"{mark} meshcut v{_COMMENT_VERSION}"
    if model.offset:
        yield f"{start} offset {model.offset!r}\n"
    yield from rows_text(f"{start} observed %d %d\n", names[fixed], model.observed[fixed])
    if model.offset or len(fixed):
        extras = " and ".join(["offset"] * bool(model.offset) + ["evidence"] * bool(len(fixed)))
        options.note(
            f"the {options.format} format has no place for the {extras}: meshcut keeps that in "
            "comments, which other programs ignore"
        )


def with_own_comments(model: Model, labels: Sequence[Hashable], source: Source, text: str) -> Model:
    """The model with these labels, and the offset and the evidence that `own_comments` wrote."""
    offset, evidence = model.offset, {}
    for comment in _OWN_COMMENT.finditer(text) if "meshcut" in text else ():
        match int(comment[1]) == _COMMENT_VERSION and comment[2].split():
            case ["offset", value] if is_number(value):
                offset += float(value)
            case ["observed", name, "0" | "1" as state] if name.isdecimal() and len(name) < 20:
                evidence[int(name)] = int(state)
            case _:
                line = line_at(text, comment.start())
                require_version(source, int(comment[1]), _COMMENT_VERSION, line)
                raise source.error("expected `offset VALUE` or `observed VARIABLE 0|1`", line)
    offset = finite_number(offset, "offset", ModelError)
    return model._with(labels=labels, offset=offset).condition(evidence)
