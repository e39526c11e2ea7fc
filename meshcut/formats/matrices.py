"""Square matrices of weights: a table with or without labels, or Matrix Market."""

import csv
import io
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from meshcut.arrays import first_true
from meshcut.errors import ModelError
from meshcut.formats import header, tables
from meshcut.formats.labels import LabelFinder, whole_numbers
from meshcut.formats.limits import check_declared
from meshcut.formats.numbers import Numbers, as_decimal, is_number
from meshcut.formats.sheet import MISSING, read_numbers, typed_label
from meshcut.formats.streams import Source
from meshcut.model.core import Model

_BLANK = ",;\t| "  # what an empty cell at the end of a row leaves


class _Square(NamedTuple):
    column_labels: list[str]  # empty if it has none
    row_labels: list[str]
    body: list[list[str]]


def read(source: Source) -> Model:
    matrix, names = (_market(source), []) if source.options.format == "mtx" else _table(source)
    count, nodes = matrix.shape[0], tables.node_table(tables.node_source(source.options), names)
    labels = names or _labels_from_nodes(source, list(nodes), count)
    finder, by_row = LabelFinder(labels), {}
    for name, node in nodes.items():
        if (row := finder.index(name)) is None or row in by_row:
            fault = f"the node {name!r:.40} has no row of its own here"
            raise source.error(f"{fault}; spell it as the matrix does")
        by_row[row] = node
    try:
        graph = Model.from_matrix(np.zeros(count), matrix)
    except ModelError as cause:
        raise source.error(f"as a matrix of weights, counting from 0, {cause}") from None
    source.note(f"read as a {count} by {count} matrix, with one edge for each pair")
    return tables.table_model(source, labels, by_row, graph.edges, graph.weights)


def _labels_from_nodes(source: Source, names: list[str], count: int) -> Sequence[Hashable]:
    """Rows without labels are numbered from 0, unless a node table names every one otherwise."""
    numbers = whole_numbers(names)
    # Matrix Market's own numbers start at 1, so there only a node 0 shows that these do not.
    fits = numbers is not None and all(0 <= number < count for number in numbers)
    if fits and (source.options.format != "mtx" or not numbers or 0 in numbers):
        return range(count)
    if len(names) != count:
        raise source.error(
            f"its {count} rows have no labels, and the node table has {len(names)}; give one node "
            "for each row"
        )
    return names if numbers is None else [names[k] for k in np.argsort(numbers)]


def is_matrix(source: Source, format_is_named: bool) -> bool:
    """Whether a CSV file holds a matrix and not edges. One that could be either is an error."""
    rows, _, _ = _split(source)
    square, named = _square(rows), header.find_header(source.text(), ("source", "target"))
    if named and max(map(len, named.cells)) > 1:  # only such as u, v and w could be labels too
        return False
    is_labelled = square and square.row_labels and {*square.row_labels} == {*square.column_labels}
    if is_labelled and not rows[0][0]:  # even with a bad cell, which its reader then names
        return True
    if square is None or not all(_is_value(cell) for row in square.body for cell in row):
        # A damaged matrix of three columns must not pass for edges between fractions.
        ends = [cell for row in rows for cell in row[:2]]
        is_bare = len(rows) < 5 and sum(not _is_value(cell) for cell in ends) <= 1
        has_fraction = any(_is_value(cell) and not _is_end(cell) for cell in ends)
        return is_bare and has_fraction and len(rows[0]) > 2 and not format_is_named
    if is_labelled:
        return True
    has_zero_diagonal = not any(float(as_decimal(row[k])) for k, row in enumerate(square.body))
    if named:
        return has_zero_diagonal and not all(_is_end(x) for row in square.body for x in row[:2])
    if not all(map(_is_edge, rows)):
        is_bare = len(square.body) > 2 and all(_is_value(x) for row in rows for x in row)
        return has_zero_diagonal or (is_bare and not format_is_named)
    if has_zero_diagonal and not format_is_named:
        raise source.error(
            "it could be a matrix of weights or a list of edges; give --format matrix, or "
            "--format csv for edges (format= in Python)"
        )
    return False


def _is_value(cell: str) -> bool:
    return is_number(as_decimal(cell))


def _is_end(cell: str) -> bool:
    """A node has a name or a whole number. A fraction is a weight."""
    return float(as_decimal(cell)).is_integer() if _is_value(cell) else bool(cell)


def _is_edge(row: list[str]) -> bool:
    has_ends = len(row) in (2, 3) and row[0] != row[1] and all(map(_is_end, row[:2]))
    return has_ends and all(map(_is_value, row[2:]))


def _split(source: Source) -> tuple[list[list[str]], list[int], str]:
    """The table's rows, their lines and its separator.

    It takes only a few more rows than there are columns, since a list of edges may be long.
    """
    text = source.text()
    ways = (way for way, rows in header.layouts(text) if rows[1:] and rows[0][1:] and rows[1][1:])
    if layout := next(ways, None):
        content = (x for x in header.content_lines(io.StringIO(text)) if x[0] > layout.line)
        found, separator = list(islice(content, 2)), layout.separator
        found += islice(content, max(line.rstrip(_BLANK).count(separator) for _, line in found) + 2)
        with suppress(csv.Error):
            cells = [header.cells_of(line.rstrip(_BLANK), separator) for _, line in found]
            return cells, [number for number, _ in found], separator
    return [], [], ""


def _square(rows: list[list[str]]) -> _Square | None:
    """None unless the rows, less any labels above and to the left, are a square."""
    if not rows:
        return None
    first, width = rows[0], len(rows[-1])
    # Above the rows' labels, R leaves out the corner, and pandas leaves it empty or names it.
    is_corner = not first[0] or (first[0].lower() not in MISSING and not _is_value(first[0]))
    has_both = len(rows) == width and (len(first) == width - 1 or is_corner)
    top = int((has_both or len(rows) == width + 1) and all(_is_end(x) for x in first if x))
    left = int(has_both and top) or int(len(rows) == width - 1 and not _is_value(rows[-1][0]))
    count = width - left
    is_even = len(first) in (count, width) and all(len(row) == width for row in rows[top:])
    if len(rows) - top != count or not is_even:
        return None
    return _Square(
        [typed_label(cell) for cell in first[-count:]] if top else [],
        [typed_label(row[0]) for row in rows[top:]] if left else [],
        [row[left:] for row in rows[top:]],
    )


def _table(source: Source) -> tuple[Any, list[str]]:
    table, lines, separator = _split(source)
    if (square := _square(table)) is None:
        raise source.error(
            "it is not a square matrix; give as many rows as columns, with a number in every "
            "cell, and with or without labels above and to the left; or for edges, --format csv"
        )
    (columns, rows, body), count = square, len(square.body)

    def error(message: str, cell: int) -> Exception:
        return source.error(message, lines[cell // count - count])

    values = read_numbers([cell for row in body for cell in row], "weight", separator, error)
    if (cell := first_true(np.isnan(values))) is not None:
        raise error("a weight is missing; write 0 for no edge", cell)
    matrix, labels = values.reshape(count, count), rows or columns
    if columns and sorted(columns) == sorted(rows):
        place = {label: k for k, label in enumerate(columns)}
        matrix = matrix[:, [place[label] for label in rows]]
    elif columns and rows and not _count_up(columns):
        if not _count_up(rows):
            odd = f"the label {min(set(rows) ^ set(columns), default=rows[0])!r:.40}"
            raise source.error(f"{odd} is not on one row and one column; give both the same")
        labels = columns
    if len(set(labels) - {""}) < len(labels):
        raise source.error("a label is blank or repeated; give each row its own")
    return matrix, labels


def _count_up(labels: list[str]) -> bool:
    """Whether these only number the rows or columns, as 0, 1, ... in pandas or V1, V2, ... in R."""
    numbers = whole_numbers([label.lstrip("VX") for label in labels])
    return numbers in (list(range(len(labels))), list(range(1, len(labels) + 1)))


def _market(source: Source) -> Any:
    from scipy.io import mmread

    text = source.text()
    kinds = r"(\w+) +(real|double|integer|pattern) +(general|symmetric)"
    if not (banner := re.search(f"(?i)%%MatrixMarket +matrix +{kinds}", text.replace("\t", " "))):
        raise source.error(
            "it needs a first line such as `%%MatrixMarket matrix coordinate real symmetric`, for "
            "a real, integer or pattern matrix that is general or symmetric"
        )
    layout, field, symmetry = map(str.lower, banner.groups())
    # SciPy allocates what the file declares, and reads `1,5` as 1, so check the numbers first.
    body = re.sub(r"[%#].*", "", text)
    numbers = Numbers(source, body, counts="variables")
    count = numbers.whole(0, "the number of rows")
    check_declared(count, numbers.where(0))
    if numbers.whole(1, "the number of columns") != count:
        raise numbers.error("the matrix is not square; give as many rows as columns", 1)
    if layout == "array":
        end = 2 + (count * count if symmetry == "general" else count * (count + 1) // 2)
    else:
        entries = numbers.whole(2, "the number of entries")
        numbers.check_limit(entries, "edges", 2)
        end = 3 + entries * (2 if field == "pattern" else 3)
    numbers.require(end, "the last entry", and_no_more=True)
    field = field if field == "pattern" else "real"
    plain = f"%%MatrixMarket matrix {layout} {field} {symmetry}\n{body.strip()}\n"
    try:
        matrix = mmread(io.BytesIO(plain.encode()))
    except (ValueError, OverflowError) as cause:
        raise source.error(f"it is not valid Matrix Market ({cause}); correct it") from None
    if layout != "array" and symmetry == "symmetric" and matrix.tocsr().nnz < matrix.nnz:
        raise source.error("it lists a pair twice; keep one triangle, or call the matrix general")
    return matrix
