"""Evidence from a mapping, a UAI evidence file, a table or a JSON object."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import repeat

import numpy as np

from meshcut.arrays import Ints, States
from meshcut.errors import ModelError
from meshcut.formats.header import find_header
from meshcut.formats.labels import LabelFinder, label_text
from meshcut.formats.numbers import Numbers, without_comments
from meshcut.formats.plain_data import parse_json
from meshcut.formats.sheet import MISSING, Sheet, read_states
from meshcut.formats.streams import Options, Source, extension, read_source
from meshcut.model.evidence import clash, with_evidence

_COLUMNS = ("node", "state")
# A variable's name, its state or UNOBSERVED, and the line that has them.
_Rows = Iterable[tuple[Hashable, int, int | None]]


def observe(observed: States, labels: Sequence[Hashable], options: Options) -> States:
    """`observed` with the caller's evidence added."""
    if options.evidence is None:
        return observed
    if isinstance(options.evidence, Mapping):
        down = ("-1", "-1.0") if options.vartype == "spin" else ()
        given = {k: x for k, x in options.evidence.items() if str(x).lower() not in MISSING}
        states = {label: 0 if str(state) in down else state for label, state in given.items()}
        return with_evidence(observed, labels, states)
    source, finder = read_source(options.evidence, options), LabelFinder(labels)
    if not source.text().strip():
        raise source.error("it is empty; write 0 in it for no evidence, or leave it out")
    text = without_comments(source.text())
    if text.lstrip().startswith("{"):
        rows = _from_json(source)
    elif extension(options.evidence) in (".csv", ".tsv") or find_header(text, _COLUMNS):
        sheet = Sheet(source, _COLUMNS, known=finder).noted()
        rows = zip(sheet.labels("node"), sheet.states(), sheet.lines, strict=True)
    else:
        rows = _from_uai(Numbers(source, text))
        if labels != range(len(labels)) and not all(label_text(x).isdigit() for x in labels):
            source.note("took its numbers as the variables' positions, from 0")
            finder = LabelFinder(range(len(labels)))
    observed = observed.copy()
    for name, state, line in rows:
        if (variable := finder.index(name)) is None:
            fault = f"{name!r:.60}, but no single variable has that label; correct it"
            if isinstance(name, int):
                fault = f"variable {name}, which is out of range: it is not among the model's "
                fault += f"{len(labels)}; check that the two files belong together"
            raise source.error(f"the evidence names {fault}", line)
        if state > 1:
            fault = f"the evidence gives variable {name} the state {state}"
            raise source.error(f"{fault}; use 0 or 1", line)
        if observed[variable] == 1 - state:
            raise ModelError(f"{source.where(line)}: {clash(labels[variable], state)}")
        observed[variable] = max(observed[variable], state)
    return observed


def _first_pair(numbers: Numbers, values: list[int], lines: list[int], widths: Ints) -> int:
    """The pairs stand one a line, after a count, or after a count of samples and a count."""
    count = numbers.whole(0, "the count of the evidence")
    if (widths == 2).all() and not (count == 1 and values[1] > 1):
        if values == [1, 0]:
            fault = "`1 0` could be no evidence, or variable 1 in state 0"
            raise numbers.error(f"{fault}; write `0` for the first, or `1 1 0` for the second", 0)
        return 0
    if count == 0 and widths[0] == 1 and (len(values) == 1 or widths.max() > 1):
        if len(values) > 1:
            numbers.source.warn("took it as no evidence, since its count is 0")
        return len(values)
    samples, _, end = numbers.counted_runs(1, count, 2, "the count of a sample")
    if end == len(values) and count == 1:
        return 2
    # Where both layouts fit, a line of its own for each sample decides.
    has_lines = end == len(values) and all(lines[k - 1] < lines[k] for k in samples[:10])
    if len(values) == 1 + 2 * count and not has_lines:
        return 1
    if end == len(values):
        raise numbers.error(f"it holds {count} samples of evidence; keep one in each file", 0)
    raise numbers.error(
        f"its {len(values)} numbers fit neither layout of UAI evidence, so it is truncated or a "
        "count is wrong; give a count and then that many pairs of variable and state, with or "
        "without a leading 1, or just one pair on each line",
        0,
    )


def _from_json(source: Source) -> _Rows:
    given = parse_json(source)

    def error(fault: str, place: int) -> Exception:
        return source.error(f"for {list(given)[place]!r:.60}, {fault}")

    return zip(given, read_states(given.values(), source.options, error), repeat(None))


def _from_uai(numbers: Numbers) -> _Rows:
    values = numbers.whole_at(np.arange(len(numbers)), "each number of the evidence").tolist()
    widths = numbers.line_widths()
    lines = np.repeat(np.arange(len(widths)) + 1, widths).tolist()
    first = _first_pair(numbers, values, lines, widths[widths > 0])
    return zip(values[first::2], values[first + 1 :: 2], lines[first::2], strict=True)
