"""Reading the marginals that other programs wrote."""

import io
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from meshcut.arrays import Floats, Ints, first_true
from meshcut.formats import archive
from meshcut.formats.atomic import PathLike
from meshcut.formats.header import assumed_header, find_header
from meshcut.formats.labels import LabelFinder, label_from_json, label_text, note_order
from meshcut.formats.numbers import Numbers, first_word, is_number, without_comments
from meshcut.formats.plain_data import parse_json
from meshcut.formats.sheet import Sheet
from meshcut.formats.solutions import solution_in
from meshcut.formats.streams import Note, Options, Source, read_source
from meshcut.model.core import Model

_SUM_TOLERANCE = 1e-3  # result files are often rounded to a few digits
_COLUMNS = ("node", "marginal")


def read_marginals(
    path: PathLike, model: Model, *, encoding: str | None = None, on_note: Note | None = None
) -> Floats:
    """P(x = 1) in the model's order, from a MAR file, a solution, JSON, .npy, a table or a list."""
    source = read_source(path, Options(on_note=on_note, encoding=encoding))
    names, values = _names_and_values(source, model)
    if len(values) != len(model.theta):
        fault = f"it has {len(values)} marginals for a model with {len(model.theta)} variables"
        raise source.error(f"{fault}; give P(x = 1) for each, the observed ones too")
    if names is not None and _are_positions(names, model):
        source.note("took its numbers as the variables' positions")
        names = None
    if names is None:
        note_order(source.name, model.labels, source.options.note)
    elif list(map(label_text, names)) != list(map(label_text, model.labels)):
        values = values[_rows(source, names, model)]
    if (i := first_true(~((values >= 0) & (values <= 1)))) is not None:
        fault = f"the marginal of variable {model.labels[i]!r} is {values[i]:g}"
        raise source.error(f"{fault}; give a probability from 0 to 1")
    return values


def _rows(source: Source, names: Sequence[Hashable], model: Model) -> Ints:
    """Where each variable is among as many names."""
    finder, rows = LabelFinder(model.labels), np.full(len(names), -1)
    for row, name in enumerate(names):
        if (index := finder.index(name)) is None or rows[index] >= 0:
            fault = "is not a label of the model" if index is None else "is listed twice"
            raise source.error(f"{name!r:.60} {fault}; give each variable one marginal")
        rows[index] = row
    return rows


def _are_positions(names: Sequence[Hashable], model: Model) -> bool:
    """Whether these are the row numbers that pandas or R adds, and not the model's labels."""
    texts, positions = list(map(str, names)), list(map(str, range(len(names) + 1)))
    return texts in (positions[:-1], positions[1:]) and {*texts} != {*map(str, model.labels)}


def _names_and_values(source: Source, model: Model) -> tuple[Sequence[Hashable] | None, Floats]:
    if source.content.startswith(np.lib.format.MAGIC_PREFIX):
        return None, _from_npy(source, model)
    if source.content.startswith(archive.MAGIC):
        solution = solution_in(source)
        return solution.labels, solution.marginals.copy()
    text = source.text()
    if text.lstrip().startswith(("{", "[")):
        return _from_json(source, parse_json(source))
    bare = re.sub(r"#.*", "", text)
    word, end = first_word(bare)
    if word.upper() == "MAR":
        return None, _from_mar(Numbers(source, without_comments(text), end, counts="variables"))
    lines = [line.strip() for line in bare.split("\n") if line.strip()]
    known = LabelFinder(model.labels)
    if len(lines) == 2:  # a row of labels above a row of values
        names, row = (re.split(r"\s*[,;\t]\s*| +", line.replace('"', "")) for line in lines)
        is_labelled = len(names) == len(row) and all(name in known for name in names)
        if is_labelled and len(row) == len(model.theta) > 1 and all(map(is_number, row)):
            return names, np.array(row, dtype=np.float64)
    # `0,1` and `0,2` are decimals, and not two rows of the variable 0.
    is_table = len(lines) >= len(model.theta) and not all(x.startswith("0,") for x in lines[:2])
    if find_header(text, _COLUMNS) or (is_table and assumed_header(text, _COLUMNS)):
        sheet = Sheet(source, _COLUMNS, known=known).noted()
        names, values = sheet.labels("node"), sheet.numbers("marginal")
        # A row too many that reads `anything,0` is the heading of a Series with a named index.
        is_extra = len(names) == len(model.theta) + 1 and names[0] not in known
        skip = int(is_extra and sheet.cells("marginal")[0] == "0")
        return names[skip:], values[skip:]
    if find_header(bare, ("marginal",)):
        return None, Sheet(source, ("marginal",)).numbers("marginal")
    if len(lines) == len(model.theta) + 1 and (lines[0] == "0" or word.strip('"')[:1].isalpha()):
        source.note(f"took its first line, {lines[0]!r:.40}, as a heading")
        bare = bare.replace(lines[0], "", 1)
    # Between numbers with decimal points, a comma can only be a separator.
    bare = bare.replace(",", " ") if "." in bare else bare
    return None, Numbers(source, without_comments(bare)).values


def _from_npy(source: Source, model: Model) -> Floats:
    with archive.reporting_damage(source):
        values = archive.read_npy(io.BytesIO(source.content), len(source.content))
    if values.shape != model.shape and np.squeeze(values).ndim > 1:
        remedy = f"give P(x = 1) alone, of shape {model.shape}"
        raise source.error(f"its array has the shape {values.shape}; {remedy}")
    return values.astype(np.float64).ravel()


def _from_json(source: Source, data: Any) -> tuple[Sequence[Hashable] | None, Floats]:
    names = None
    try:
        if isinstance(data, dict) and isinstance(data.get("marginals"), list | dict):
            names = [label_from_json(label) for label in data.get("labels", ())] or None
            data = data["marginals"]
        if isinstance(data, dict):
            names, data = list(data), list(data.values())
        values = np.array(data, dtype=np.float64).reshape(len(data if names is None else names))
    except (TypeError, ValueError, OverflowError, RecursionError):
        remedy = 'give a list of P(x = 1), an object {label: P(x = 1)}, or either under "marginals"'
        raise source.error(remedy) from None
    return names, values


def _from_mar(numbers: Numbers) -> Floats:
    values, ones, place = numbers.values.tolist(), [], 1
    for variable in range(numbers.whole(0, "the number of variables")):
        states = values[place] if place < len(values) else 2
        if states not in (1, 2):
            raise numbers.error(f"variable {variable} has {states:g} states, not two", place)
        numbers.require(end := place + 1 + int(states), f"the marginal of variable {variable}")
        if not abs(sum(values[place + 1 : end]) - 1) <= _SUM_TOLERANCE:
            fault = f"the probabilities of variable {variable} do not add up to 1"
            raise numbers.error(f"{fault}; normalise them", place)
        ones.append(values[end - 1] if states == 2 else 0.0)
        place = end
    numbers.require(place, "the last marginal", and_no_more=True)
    return np.array(ones, dtype=np.float64)
