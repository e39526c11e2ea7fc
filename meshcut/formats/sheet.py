"""Delimited text with a header row, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice, product
from typing import Any

import numpy as np

from meshcut.arrays import LARGEST_PARAMETER, Floats
from meshcut.errors import FormatError
from meshcut.formats.labels import label_text
from meshcut.formats.numbers import is_number
from meshcut.formats.plain_data import csv_original
from meshcut.formats.streams import Source

_SEPARATORS = ",;\t| "
_LINES_ABOVE_HEADER = 100
_HEADINGS = {
    "source": ("source", "from", "u", "node1"),
    "target": ("target", "to", "v", "node2"),
    "weight": ("weight", "w"),
    "node": ("node", "variable", "id", "label", "name"),
    "theta": ("theta", "θ", "field"),
    "state": ("state", "evidence", "observed"),
    "offset": ("offset",),
    "marginal": ("marginal", "marginals", "probability", "p", "q"),
}
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


def _rows(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _heading(cell: str) -> str:
    return re.sub(r"[\s_]", "", cell).lower()


def find_header(text: str, required: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The line, separator and cells of the row that has every required heading.

    A title or a comment may use the same words, so spaces and commented lines are tried last.
    """
    matches = islice(re.finditer(r"(.*)\n?", text), _LINES_ABOVE_HEADER)
    lines = [match[1][: csv.field_size_limit()].lstrip(" ") for match in matches]
    for commented, separator in product((False, True), _SEPARATORS):
        for number, line in enumerate(lines, 1):
            if line.startswith("#") == commented:
                cells: list[str] = next(_rows([line.removeprefix("#")], separator), [])
                headings = set(map(_heading, cells))
                if all(headings.intersection(_HEADINGS[name]) for name in required):
                    return number, separator, cells
    return None


class Sheet:
    """The wanted columns of a table, as text. A missing optional column is all empty."""

    def __init__(self, source: Source, required: Sequence[str], optional: Sequence[str] = ()):
        self.source = source
        text = source.text()
        header = find_header(text, required)
        if header is None:
            found = text.lstrip()[:60].partition("\n")[0]
            raise source.error(
                f"no header row names the columns {', '.join(required)}; add one, or rename the "
                f"columns ({f'the file starts with {found!r}' if found else 'the file is empty'})",
                text.count("\n", 0, len(text) - len(text.lstrip())) + 1,
            )
        self._header_line, self._separator, cells = header
        self._places = self._find_columns([*required, *optional], cells)
        taken = set(self._places.values())
        self.ignored = [cell for i, cell in enumerate(cells) if i not in taken and cell.strip()]
        self.lines: list[int] = []
        self._columns: dict[str, list[str]] = {name: [] for name in self._places}
        self._read_rows(text, max(i for i, cell in enumerate(cells) if cell.strip()) + 1)

    def _find_columns(self, wanted: list[str], cells: list[str]) -> dict[str, int]:
        headings, places = [_heading(cell) for cell in cells], {}
        for name in wanted:
            if heading := next((h for h in _HEADINGS[name] if h in headings), None):
                if headings.count(heading) > 1:
                    raise self.source.error(
                        f"two columns are named {heading!r}; rename one", self._header_line
                    )
                places[name] = headings.index(heading)
        return places

    def _read_rows(self, text: str, width: int) -> None:
        # The added blank line is an empty last row, unless an open quote swallows it.
        lines = chain(islice(io.StringIO(text), self._header_line, None), ["\n"])
        rows = _rows(lines, self._separator)
        line = last_line = self._header_line
        row: list[str] = []
        try:
            for row in rows:
                line, last_line = last_line + 1, self._header_line + rows.line_num
                cells = [cell.strip() for cell in row]
                if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                    continue
                if any(cells[width:]):
                    raise self.source.error(
                        f"the row has more cells than the header's {width}; put quotes around a "
                        f"label or a decimal comma that holds the separator {self._separator!r}",
                        line,
                    )
                cells += [""] * (width - len(cells))
                self.lines.append(line)
                for name, place in self._places.items():
                    self._columns[name].append(cells[place])
        except csv.Error as cause:
            raise self.source.error(f"{cause}; is a quote left open?", last_line + 1) from None
        if row:
            raise self.source.error("a quote is left open; close it", line)

    def error(self, message: str, row: int) -> FormatError:
        return self.source.error(message, self.lines[row])

    def cells(self, column: str) -> list[str]:
        return self._columns.get(column) or [""] * len(self.lines)

    def labels(self, column: str) -> list[str]:
        names = {cell: label_text(csv_original(cell)) for cell in set(self.cells(column))}
        return [names[cell] for cell in self.cells(column)]

    def numbers(self, column: str) -> Floats:
        """NaN for an empty cell."""
        cells = [cell.replace("−", "-") for cell in self.cells(column)]
        self._require_one_decimal_mark(column, cells)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell:
                word = cell.replace(",", ".")
                if not is_number(word) or not abs(value := float(word)) <= LARGEST_PARAMETER:
                    raise self.error(
                        f"the {column} {cell[:40]!r} is not a finite number; write one such as "
                        "-1.5, with no unit or thousands separator",
                        row,
                    )
                values[row] = value
        return values

    def _require_one_decimal_mark(self, column: str, cells: list[str]) -> None:
        with_comma = [row for row, cell in enumerate(cells) if "," in cell]
        if not with_comma:
            return
        row = with_comma[0]
        if any("." in cell for cell in cells):
            raise self.error(
                f"the {column} {cells[row][:40]!r} has a comma, and the column has points too; "
                "use one decimal mark, and no thousands separator",
                row,
            )
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        if self._separator != ";" and all(_MAYBE_THOUSANDS.fullmatch(cells[r]) for r in with_comma):
            raise self.error(
                f"the {column} {cells[row][:40]!r} could have a decimal comma or a thousands "
                "separator; write it with a decimal point, or with no comma",
                row,
            )

    def states(self) -> list[int | None]:
        """The column of evidence: 0, 1, or None for an empty cell."""
        known = {"": None, "false": 0, "true": 1}
        for row, cell in enumerate(self.cells("state")):
            if cell not in known:
                word = cell.lower().replace(",", ".")
                if word not in known and not (is_number(word) and float(word) in (0, 1)):
                    raise self.error(f"the state {cell[:40]!r} is not valid; use 0 or 1", row)
                known[cell] = known[word] if word in known else int(float(word))
        return [known[cell] for cell in self.cells("state")]
