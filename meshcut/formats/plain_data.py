"""Results as strict JSON and as spreadsheet-safe CSV."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from meshcut.errors import FormatError
from meshcut.formats.atomic import PathLike
from meshcut.formats.labels import COMMENT
from meshcut.formats.numbers import is_number
from meshcut.formats.streams import Source, extension, output_stream, with_newlines

_NUMBERS = (float, int, np.number)
# Leading apostrophes count, so that adding one can always be undone.
_FORMULA = re.compile(r"'*(\s*[-=+@]|[\t\r])")
# The csv module leaves these bare, and they would start a comment or end a line.
_MISREAD = re.compile(rf"\A{COMMENT.pattern}|\r")


def strict_json(data: Any) -> str:
    """JSON with null for every number that is not finite. NumPy values are accepted."""
    return json.dumps(_plain(data), allow_nan=False)


def _plain(data: Any) -> Any:
    if isinstance(data, np.ndarray | np.generic):
        is_finite = data.dtype.kind in "biuf" and np.isfinite(data).all()
        return data.tolist() if is_finite else _plain(data.tolist())
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    if data is None or isinstance(data, str | int):
        return data
    if isinstance(data, Mapping):
        return {str(key): _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple | range):
        return [_plain(value) for value in data]
    return str(data)


def parse_json(source: Source) -> Any:
    def distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise source.error(f"the key {repeated!r:.60} is given twice; keep one")
        return result

    text = with_newlines(source.exact_text())
    try:
        return json.loads(text, object_pairs_hook=distinct_keys)
    except FormatError:
        raise
    except json.JSONDecodeError as cause:
        raise source.error(f"this is not valid JSON: {cause.msg}", cause.lineno) from None
    except (RecursionError, ValueError):
        raise source.error("this JSON is nested too deeply, or a number is too long") from None


def csv_lines(rows: Iterable[Iterable[Any]], separator: str = ",") -> str:
    """Rows as CSV in which text stays text. None is an empty cell."""
    text = io.StringIO()
    plain, quoted = (
        csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting)
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC)
    )
    for row in rows:
        cells = [csv_text(value) for value in row]
        needs_quotes = any(_MISREAD.search(cell) for cell in cells if cell and type(cell) is str)
        (quoted if needs_quotes else plain).writerow(cells)
    return text.getvalue()


def csv_bytes(rows: Iterable[Iterable[Any]], suffix: str) -> bytes:
    """The content of a table: with tabs for the suffix .tsv, and otherwise with commas."""
    return csv_lines(rows, "\t" if suffix == ".tsv" else ",").encode(errors="backslashreplace")


def write_rows(path: PathLike, rows: Iterable[Iterable[Any]]) -> None:
    with output_stream(path) as stream:
        stream.write(csv_bytes(rows, extension(path)))


def csv_text(value: Any) -> Any:
    """A cell that no spreadsheet runs as a formula: such text gets a leading apostrophe."""
    if value is None or isinstance(value, _NUMBERS):
        return value
    text = str(value)
    is_formula = _FORMULA.match(text) and not (is_number(text) and math.isfinite(float(text)))
    return "'" + text if is_formula else text


def csv_original(cell: str) -> str:
    """The text that `csv_text` turned into this cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
