"""dimod's COO rows, and qbsolv's .qubo, which adds a line of counts. Both hold an energy."""

import re
from collections.abc import Iterator

import numpy as np

from meshcut.arrays import LARGEST_PARAMETER, Ints
from meshcut.formats import triples
from meshcut.formats.labels import as_labels, kept_numbers, renumbered
from meshcut.formats.limits import check_declared, check_limit
from meshcut.formats.numbers import Numbers, is_number, line_at, rows_text, without_comments
from meshcut.formats.streams import Options, Source
from meshcut.model.core import Model

_VARTYPE = re.compile(r"(?i)#[^\n#]*?vartype[ \t]*[:=][ \t]*(?:vartype\.)?(\w*)")
_COUNT = r"[ \t]+(\d{1,30})"
# The groups, which are None unless the line is whole, count the variables and two kinds of row.
_COUNTS = re.compile(rf"(?im)^[ \t]*p[ \t]+qubo\b(?:[ \t]+\S+{3 * _COUNT}[ \t]*$)?")
_EXCERPT = re.compile(r"\A\s*==> .* <==")  # what `head` puts above the start of a file


def read(source: Source) -> Model:
    text = source.text()
    if not text or text.isspace():
        raise source.error("it is empty; give rows `u v bias`")
    rows, is_excerpt = _EXCERPT.subn(lambda banner: "\n" * banner[0].count("\n"), text)
    rows = without_comments(rows)
    if counts := ("p" in rows or "P" in rows) and _COUNTS.search(rows):
        line = line_at(rows, counts.start())
        if counts[1] is None:
            raise source.error("expected `p qubo TOPOLOGY VARIABLES LINEAR QUADRATIC`", line)
        check_limit(int(counts[1]), "variables", source.where(line))
        rows = rows.replace(counts[0], "", 1)
    else:
        _refuse_count_line(source, rows)
    pairs, biases = triples.read_triples(Numbers(source, rows), 0, "u v bias")
    if counts and (promised := int(counts[2]) + int(counts[3])) != len(pairs):
        fault = f"its `p qubo` line promises {promised} rows, and it has {len(pairs)}"
        if not is_excerpt:
            raise source.error(f"{fault}; it is truncated, or that line needs correcting")
        source.warn(f"{fault}. It is marked as an excerpt, so those are read")
    vartype = source.options.vartype = _vartype(source, text, bool(counts))
    triples.note_meaning(source, f"an energy E over {vartype} variables, with p ∝ exp(-beta E)")

    labels = np.unique(pairs)
    if counts and not is_excerpt:
        labels = _declared_variables(source, labels, int(counts[1]))
    elif len(labels) and labels[-1] - labels[0] >= len(labels):
        source.note(f"the variables are the {len(labels)} numbers that occur")
    check_limit(len(labels), "variables", source.name)
    pairs, biases = triples.counted_rows(source, np.searchsorted(labels, pairs), biases)
    scale = _stated(source, text, "scale", 1.0)
    offset = scale * _stated(source, text, "offset", 0.0)
    model = triples.energy_model(pairs, scale * biases, len(labels), vartype == "spin", offset)
    return triples.with_own_comments(model, as_labels(labels), source, text)


def _refuse_count_line(source: Source, rows: str) -> None:
    """Counts above the rows: `m`, `n m`, or `n n m`, which would pass for a linear term."""
    found = re.match(r"\s*(\d{1,18})(?:[ \t]+\1(?=[ \t]+\d))?(?:[ \t]+(\d{1,18}))?[ \t]*\n", rows)
    if found is None or not (rest := rows[found.end() :].split()):
        return
    if len(found[0].split()) == 3:
        if 3 * int(found[2]) != len(rest):
            return
        ends = [int(word) for word in rest[::3] + rest[1::3] if re.fullmatch(r"\d{1,18}", word)]
        if int(found[1]) < max(ends, default=0) + (0 in ends):  # too few for the variables
            return
    raise source.error(
        f"{found[0].strip()!r} looks like a line of counts, which COO does not have; remove it, or "
        "name the file's format, such as --format gset or --format biqmac. If it is a row, write "
        "it as `u v bias`, with a decimal point in the bias",
        found[0].count("\n"),
    )


def _stated(source: Source, text: str, name: str, default: float) -> float:
    """The number in a comment of bqpjson's, whose energy is scale × (offset + the rows)."""
    comment = rf"(?im)^[ \t]*c[ \t]+{name}[ \t]*[:=][ \t]*([-+.\d]\S*|nan\b|inf\b)"
    value = " and ".join(dict.fromkeys(re.findall(comment, text))) or str(default)
    if not (is_number(value) and abs(float(value)) <= LARGEST_PARAMETER):
        raise source.error(f"its comments give the {name} as {value:.60}; give one finite number")
    return float(value)


def lines(model: Model, options: Options) -> Iterator[str]:
    count, is_qubo = len(model.theta), options.format == "qubo"
    names = renumbered(model, 0, options) if is_qubo else kept_numbers(model, options)
    yield f"p qubo 0 {count} {count} {len(model.edges)}\n" if is_qubo else "# vartype=BINARY\n"
    yield from triples.own_comments(model, names, "c" if is_qubo else "#", options)
    pairs = np.vstack([np.column_stack([names, names]), np.sort(names[model.edges])])
    # dimod's reader skips a row that has an exponent, without a word.
    energies = 0.0 - np.append(model.theta, model.weights)
    biases = [np.format_float_positional(bias, trim="0") for bias in energies]
    yield from rows_text("%d %d %s\n", *pairs.T, np.array(biases, dtype=object))


def _declared_variables(source: Source, used: Ints, count: int) -> Ints:
    """The `p qubo` line counts the variables, those with no row too."""
    check_declared(count, source.name)
    if len(used) == count:
        return used
    for first in (0, 1):
        if ((used >= first) & (used < first + count)).all():
            declared = f"variables {first} to {first + count - 1} are declared"
            source.note(f"{declared}, and those with no row are free: {count - len(used)}")
            return np.arange(first, first + count)
    raise source.error(
        f"its `p qubo` line declares {count} variables, and its rows name {len(used)}, from "
        f"{used[0]} to {used[-1]}; correct that line"
    )


def _vartype(source: Source, text: str, has_counts: bool) -> str:
    names = {name.lower() for name in _VARTYPE.findall(text) + ["binary"] * has_counts}
    stated, given = " and ".join(sorted(names)), source.options.vartype
    if names and stated not in ("binary", "spin"):
        raise source.error(f"its vartype is {stated!r}; use BINARY or SPIN")
    if stated and given and stated != given:
        raise source.error(
            f"it says that its variables are {stated}, but vartype is {given}; leave the option out"
        )
    if not (stated or given or source.options.format == "qubo"):
        raise source.error(
            "it has no `# vartype=` header to say whether its variables are 0/1 or ±1; give "
            "--vartype binary or --vartype spin (vartype= in Python)"
        )
    return stated or given or "binary"
