"""The file that lets a study resume: a line of JSON for its settings, then one for each row."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from meshcut.errors import FormatError
from meshcut.formats.streams import write_text
from meshcut.studies.rows import Row

_FORMAT = "meshcut-study-resume"
_VERSION = 1
_START_AGAIN = "write to another file, or start again with --overwrite in place of --resume"


def append_durably(path: Path, text: str) -> None:
    try:
        with path.open("a", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise FormatError(f"cannot write {path}: {error.strerror}") from None


class Journal:
    """`rows` has every row ever finished, in order, and `outputs` the files that were claimed."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path = path
        self._settings = settings
        self.rows: list[Row] = []
        self.outputs: list[str] = []

    def name_of(self, output: Path) -> str:
        """Relative, so that a study's folder can be moved."""
        return os.path.relpath(output.resolve(), self.path.resolve().parent)

    def load(self) -> None:
        try:
            # What follows the last line end is empty, or a line that a kill cut short.
            lines = self.path.read_bytes().split(b"\n")[:-1]
        except OSError as error:
            raise FormatError(f"cannot read {self.path}: {error.strerror}") from None
        for number, line in enumerate(lines or [b""], 1):
            try:
                if number == 1:
                    self._read_header(json.loads(line))
                elif line.strip():
                    self.rows.append(Row(**json.loads(line)))
            except FormatError:
                raise
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                raise FormatError(
                    f"line {number} of {self.path} is not a record of a study; {_START_AGAIN}"
                ) from None

    def _read_header(self, header: dict[str, Any]) -> None:
        if header["format"] != _FORMAT:
            raise KeyError("format")
        if header["version"] > _VERSION:
            raise FormatError(
                f"{self.path} has version {header['version']} of the resume format, and this "
                f"meshcut reads version {_VERSION}; upgrade meshcut"
            )
        for name, now in self._settings.items():
            if (then := header["settings"][name]) != now:
                raise FormatError(
                    f"cannot resume from {self.path}: it was made {_difference(name, then, now)}; "
                    f"repeat the first run's models and settings, {_START_AGAIN}"
                )
        self.outputs = list(header["outputs"])

    def save(self) -> None:
        header = {"format": _FORMAT, "version": _VERSION, "settings": self._settings}
        records = [{**header, "outputs": self.outputs}, *map(asdict, self.rows)]
        write_text(self.path, (json.dumps(record) + "\n" for record in records))

    def add(self, row: Row) -> None:
        append_durably(self.path, json.dumps(asdict(row)) + "\n")
        self.rows.append(row)


def _difference(name: str, then: Any, now: Any) -> str:
    if not isinstance(now, dict):
        return f"with other settings ({name} was {then}, and is now {now})"
    if set(then) != set(now):
        return f"with other {name} ({', '.join(then)}; now {', '.join(now)})"
    changed = next(key for key in now if then[key] != now[key])
    return f"with other {name} (the contents of {changed} differ)"
