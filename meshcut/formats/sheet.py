"""Delimited text, as spreadsheets and data frames save it."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from meshcut.arrays import LARGEST_PARAMETER, Floats
from meshcut.errors import FormatError
from meshcut.formats import header
from meshcut.formats.labels import COMMENT, label_text
from meshcut.formats.numbers import as_decimal, is_number, line_at
from meshcut.formats.plain_data import csv_original
from meshcut.formats.streams import Options, Source, as_seen, with_newlines
from meshcut.model.core import UNOBSERVED

# It makes an error from a message and the place of the value at fault.
_Error = Callable[[str, int], Exception]
# No value, as spreadsheets, R, pandas and JSON write it.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})

_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
SAVETXT = re.compile(r"\d\.\d{18}e\+\d\d")  # NumPy writes even a node's number so
# networkx writes an edge's attributes as a dict, with no quotes around it.
_ATTRIBUTES = re.compile(r"\{[^{\n]*'weight': (?:np\.\w+\()?([^,)}\n]+)[^{\n]*\}")


class Sheet:
    """The wanted columns of a table, as text. A missing optional column is all empty.

    `known` holds labels met elsewhere. They pick the column of nodes, and a row that starts with
    one is no comment. A `verbatim` table has no comments, and its labels keep their odd spaces.
    """

    def __init__(
        self,
        source: Source,
        required: Sequence[str],
        optional: Sequence[str] = (),
        known: Container[str] = (),
        verbatim: bool = False,
    ) -> None:
        self.source, self._known, self._verbatim = source, known, verbatim
        self._defaulted = 0  # whether some edge has no weight, and gets 1 as in networkx
        text = source.exact_text()
        if re.match(r"[^\r\n]*\r", text):  # otherwise a carriage return belongs to a label
            text = with_newlines(text)
        found = header.find_header(text, required)
        if found is None:
            text, self._defaulted = re.subn(r"(?m)\{\}$", "1", _ATTRIBUTES.sub(r"\1", text))
            found = header.assumed_header(text, required)
        if found is None and "weight" in required:
            found, self._defaulted = header.unweighted_header(text), True
        if found is None:
            start = text.lstrip()[:60].partition("\n")[0]
            matrix = "; for a matrix of weights, give --format matrix" * ("weight" in required)
            raise source.error(
                f"no header row names the columns {', '.join(required)}; add one, or rename the "
                f"columns (the file {f'starts with {start!r}' if start else 'is empty'}){matrix}",
                line_at(text, len(text) - len(text.lstrip())),
            )
        self._header = found
        self._places = header.find_columns([*required, *optional], found.cells)
        self._check_headings(required)
        self.lines: list[int] = []
        self.comments: dict[int, str] = {}  # the first cell of each that looks like a row, by line
        self._columns = self._read_columns(text)
        if "node" in self._places and self.lines:
            self._choose_labels()

    def _check_headings(self, required: Sequence[str]) -> None:
        line, cells = self._header.line, self._header.cells
        for name, place in list(self._places.items()):
            word = header.heading(cells[place])
            others = (cell for k, cell in enumerate(cells) if k not in self._places.values())
            if word and word in map(header.heading, others):
                raise self.source.error(f"two columns are named {word!r}; rename one", line)
            if word == header.SPIN_HEADINGS.get(name) and self.source.options.vartype != "spin":
                if name in required:
                    raise self.source.error(
                        f"the heading {cells[place]!r} belongs to spins of -1 and +1; give "
                        "--vartype spin (vartype= in Python), or for states 0 and 1 rename it "
                        f"{name}",
                        line,
                    )
                del self._places[name]

    def _read_columns(self, text: str) -> list[list[str]]:
        above, separator, headings = self._header[:3]
        width = max(k for k, cell in enumerate(headings) if cell.strip()) + 1
        columns: list[list[str]] = [[] for _ in range(width)]
        line = last_line = above

        def without_comments() -> Iterator[str]:
            for number, content in islice(enumerate(io.StringIO(text, ""), 1), above, None):
                may_be = number == last_line + 1 and COMMENT.match(content)
                yield "\n" if may_be and self._is_comment(content, number) else content
            yield "\n"  # this is an empty last row, unless an open quote swallows it

        try:
            for row in (rows := header.split_rows(without_comments(), separator)):
                line, last_line = last_line + 1, above + rows.line_num
                cells = [cell.strip() for cell in row]
                if any(cells[width:]):
                    raise self.source.error(
                        f"the row has more cells than the header's {width}; put quotes around a "
                        f"label or a decimal comma that holds the separator {separator!r}, or "
                        "leave out row names, as R does with row.names=FALSE",
                        line,
                    )
                if any(cells[1:]) or (any(cells) and not cells[0].startswith("#")):
                    self.lines.append(line)
                    for column, cell in zip(columns, cells + [""] * width, strict=False):
                        column.append(cell)
        except csv.Error as cause:
            raise self.source.error(f"{cause}; is a quote left open?", last_line + 1) from None
        if row:
            raise self.source.error("a quote is left open; close it", line)
        return columns

    def _is_comment(self, content: str, line: int) -> bool:
        first, *rest = content.strip(" \r\n").split(self._header.separator)
        if self._verbatim or not first or self._label(first) in self._known:
            return False
        if any(rest):
            self.comments[line] = self._label(first)
        return True

    def _choose_labels(self) -> None:
        """Of the columns headed as labels, take the one with most that are known; or any other."""
        cells = self._header.cells
        headed = header.columns_named("node", cells)
        free = [k for k in range(len(self._columns)) if k not in self._places.values()]
        named = [k for k in headed if header.heading(cells[k]) not in header.INDEX_HEADINGS]

        def matches(place: int) -> int:
            return sum(self._label(cell) in self._known for cell in self._columns[place])

        for places in (named, [self._places["node"], *free]) if free else ():
            if places and matches(best := max(places, key=matches)):
                self._places["node"] = best
                return

    def noted(self) -> "Sheet":
        """Say what was assumed of the table, and warn of what was left out."""
        source, (_, _, cells, is_assumed, title) = self.source, self._header
        if not self.lines:
            source.note("the table has no rows")
        if is_assumed:
            source.note(f"no header names the columns, so they were read as {', '.join(cells)}")
        if title:
            source.note(f"took {title!r:.60} as a title")
        if self._defaulted:
            source.note("each edge with no weight got the weight 1")
        taken = self._places.values()
        if ignored := [cell for k, cell in enumerate(cells) if k not in taken and cell.strip()]:
            source.warn(f"ignored the columns {ignored}")
        if self.comments:
            source.warn(
                f"rows were skipped as comments: {len(self.comments)}, the first on line "
                f"{min(self.comments)}; put quotes around a label that starts with #, % or //"
            )
        return self

    def error(self, message: str, row: int) -> FormatError:
        return self.source.error(message, self.lines[row])

    def cells(self, column: str) -> list[str]:
        if column in self._places:
            return self._columns[self._places[column]]
        return ["1" if column == "weight" else ""] * len(self.lines)

    def _label(self, cell: str) -> str:
        return label_text(csv_original(cell)) if self._verbatim else typed_label(cell)

    def labels(self, column: str) -> list[str]:
        names = {cell: self._label(cell) for cell in set(self.cells(column))}
        return [names[cell] for cell in self.cells(column)]

    def numbers(self, column: str) -> Floats:
        return read_numbers(self.cells(column), column, self._header.separator, self.error)

    def states(self) -> list[int]:
        return read_states(self.cells("state"), self.source.options, self.error)


def typed_label(cell: str) -> str:
    """The label that a person means by this cell."""
    if SAVETXT.fullmatch(cell) and float(cell).is_integer():
        return str(int(float(cell)))
    return label_text(csv_original(as_seen(cell).strip()))


def read_numbers(cells: list[str], what: str, separator: str, error: _Error) -> Floats:
    """A column's numbers, with NaN for a missing one."""
    cells = [as_seen(cell).replace("−", "-") for cell in cells]
    if with_comma := [place for place, cell in enumerate(cells) if "," in cell]:
        first, place = f"the {what} {cells[with_comma[0]][:40]!r}", with_comma[0]
        if any("." in cell for cell in cells):
            remedy = "use one decimal mark, and no thousands separator"
            raise error(f"{first} has a comma, and the column has points too; {remedy}", place)
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        if separator != ";" and all(_MAYBE_THOUSANDS.fullmatch(cells[k]) for k in with_comma):
            fault = f"{first} could have a decimal comma or a thousands separator"
            raise error(f"{fault}; write it with a decimal point, or with no comma", place)
    values = np.full(len(cells), np.nan)
    for place, cell in enumerate(cells):
        if cell.lower() not in MISSING:
            word = as_decimal(cell)
            largest = np.inf if what == "theta" and "inf" in word.lower() else LARGEST_PARAMETER
            if not is_number(word) or not abs(value := float(word)) <= largest:
                remedy = "write one such as -1.5, with no unit or thousands separator"
                raise error(f"the {what} {cell[:40]!r} is not a finite number; {remedy}", place)
            values[place] = value
    return values


def read_states(values: Iterable[object], options: Options, error: _Error) -> list[int]:
    """A column's states: 0, 1, or UNOBSERVED for a missing one."""
    known = {**dict.fromkeys(MISSING, UNOBSERVED), "false": 0, "true": 1}
    words = [as_decimal(str(value).lower()) for value in values]
    is_spin, seen = options.vartype == "spin", set()
    for place, word in enumerate(words):
        if word not in known:
            seen.add(number := float(word) if is_number(word) else None)
            if number not in (-1, 0, 1) or (number == -1 and not is_spin):
                hint = "-1 or 1" if is_spin else "0 or 1, or -1 and 1 with --vartype spin"
                raise error(f"the state {word[:40]} is not valid; use {hint}", place)
            if {-1, 0} <= seen:
                raise error("the states have both -1 and 0; leave an unobserved one empty", place)
            known[word] = int(number == 1)
    return [known[word] for word in words]
