"""The header row of a table: where it is, and which column means what."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, product, takewhile
from typing import Any, NamedTuple

from meshcut.formats.labels import COMMENT
from meshcut.formats.numbers import as_decimal, is_number
from meshcut.formats.streams import as_seen

_LINES_ABOVE_HEADER = 100
INDEX_HEADINGS = ("index", "unnamed:0", "")  # of a data frame's labels, or only its row numbers
# The best heading comes first.
_HEADINGS = {
    "source": ("source", "from", "u", "node1", "i"),
    "target": ("target", "to", "v", "node2", "j"),
    "weight": ("weight", "w", "J"),
    "node": ("node", "variable", "id", "label", "name", "i", *INDEX_HEADINGS),
    "theta": ("theta", "θ", "field", "h"),
    "state": ("state", "evidence", "observed"),
    "offset": ("offset",),
    "marginal": ("marginal", "marginals", "probability", "p", "q", "belief"),
}
SPIN_HEADINGS = {"weight": "j", "theta": "h"}
_ENDS = ("source", "target")


class Header(NamedTuple):
    line: int  # the rows start after it
    separator: str
    cells: list[str]
    is_assumed: bool = False
    title: str = ""  # what stood above an assumed header


def split_rows(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def heading(cell: str) -> str:
    return re.sub(r"[\s_]", "", as_seen(cell)).lower()


def columns_named(name: str, cells: Sequence[str]) -> list[int]:
    """The places of the cells that could head this column, best first."""
    headings = list(map(heading, cells))
    return [
        place
        for wanted in _HEADINGS[name]
        # In `J,i,j` only the letter case tells the coupling from the target.
        for place in sorted(range(len(cells)), key=lambda k: cells[k].strip() != wanted)
        if headings[place] == wanted.lower()
    ]


def find_columns(names: Sequence[str], cells: Sequence[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for name in names:
        if free := [k for k in columns_named(name, cells) if k not in places.values()]:
            places[name] = free[0]
    return places


def _first_lines(text: str) -> list[str]:
    limit = csv.field_size_limit()
    lines = islice(io.StringIO(text[: limit * _LINES_ABOVE_HEADER], None), _LINES_ABOVE_HEADER)
    return [line[:limit].strip(" \n") for line in lines]


def find_header(text: str, required: Sequence[str]) -> Header | None:
    """The row that has every required heading.

    A title or a comment may use the same words, so spaces and commented lines are tried last.
    """
    lines = list(enumerate(_first_lines(text), 1))
    for commented, separator, (number, line) in product((False, True), ",;\t| ", lines):
        if line.startswith("#") == commented:
            cells: list[str] = next(split_rows([line.removeprefix("#")], separator), [])
            places = find_columns(required, cells[:1000])
            # Only the first column goes without a heading.
            if len(places) == len(required) and all(cells[k] or not k for k in places.values()):
                return Header(number, separator, cells)
    return None


def content_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The lines that hold cells, and their numbers."""
    for number, line in enumerate(lines, 1):
        if line.strip(",;\t| \n") and not (COMMENT.match(line) or line.startswith("sep=")):
            yield number, line.strip(" \n")


def cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(split_rows([line], separator))]


def layouts(text: str) -> Iterator[tuple[Header, list[list[str]]]]:
    """Each way to split the first lines into rows: all of them, or those under a title."""
    rows = list(content_lines(_first_lines(text)))
    single_cells = takewhile(lambda row: not re.search(r"[,;\t|]\s*[^,;|\s]", row[1]), rows)
    titles = [line.rstrip(",;\t| ") for _, line in single_cells]
    for start, separator in chain(product([0], "\t;|, "), product([len(titles)], "\t;|,")):
        lines = [line.rstrip(separator) for _, line in rows[start:]]
        if lines and not (separator == " " and re.search("[,;].* ", lines[0])):
            cells = [cells_of(line, separator) for line in lines]
            yield Header(rows[start][0] - 1, separator, [], True, " ".join(titles[:start])), cells


def assumed_header(text: str, required: Sequence[str]) -> Header | None:
    """For a table whose first row has just the required cells, and ends in a number."""
    for found, (cells, *rest) in layouts(text):
        if len(cells) != len(required):
            continue
        last = as_decimal(cells[-1])
        is_series = len(cells) == 2 and _heads_series(cells[0], last, required[1], found.separator)
        # One pair of numbers is as likely a list of two values.
        if is_series or (is_number(last) and (len(cells) > 2 or rest or not is_number(cells[0]))):
            # Above named nodes, these are the headings that pandas gives to unnamed columns.
            named = any(row[0][:1].isalpha() for row in rest[:1])
            is_heading = is_series or (named and cells == list(map(str, range(len(cells)))))
            return found._replace(line=found.line + is_heading, cells=list(required))
    return None


def unweighted_header(text: str) -> Header | None:
    """For edges with only their two ends. Any third column might hold the weights."""
    if named := find_header(text, _ENDS):
        return named if sum(heading(c) not in INDEX_HEADINGS for c in named.cells) == 2 else None
    for found, rows in layouts(text):
        # Unlike a node and its theta, two ends are alike. Unlike a header, an edge meets another.
        kinds = ([(is_number(end), end.isdecimal()) for end in row] for row in rows)
        if all(ends == [ends[0]] * 2 for ends in kinds) and {*rows[0]} & {*chain(*rows[1:])}:
            return found._replace(cells=list(_ENDS))
    return None


def _heads_series(index: str, name: str, column: str, separator: str) -> bool:
    """Whether this is the first row of a pandas Series, whose name is 0 unless it was given one."""
    if column == "marginal" and separator != " " and name and not is_number(name):
        return True  # nothing else could be meant, as a theta or a state could
    is_index = len(index) != 1 and bool(columns_named("node", [index]))
    return not index or (name == "0" and is_index)
