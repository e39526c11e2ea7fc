"""The file that lets a study resume: a line of JSON for its settings, then one for each row."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from meshcut.errors import FormatError
from meshcut.studies.design import Design
from meshcut.studies.limits import Limits
from meshcut.studies.rows import Row, key_of

_FORMAT = "meshcut-study-resume"
_VERSION = 3
_START_AGAIN = "write to another file, or start again with --overwrite in place of --resume"


def first_line(settings: dict[str, Any], outputs: list[str]) -> str:
    """`outputs` are the files that the study has claimed."""
    header = {"format": _FORMAT, "version": _VERSION, "settings": settings, "outputs": outputs}
    return json.dumps(header) + "\n"


def line_of(row: Row, limits: Limits) -> str:
    return json.dumps({**asdict(row), "limits": limits._asdict()}) + "\n"


def read_journal(path: Path, design: Design) -> tuple[list[str], list[tuple[Row, Limits]]]:
    """An earlier run's outputs, and every row that it finished. The design must have them all."""
    try:
        # What follows the last line end is empty, or a line that a kill cut short.
        first, *lines = path.read_bytes().split(b"\n")[:-1] or [b""]
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from None
    number, entries = 1, []
    try:
        outputs = _checked_outputs(path, header := json.loads(first), design.settings)
        for number, line in enumerate(lines, 2):  # noqa: B007 (the error below names it)
            if line.strip():
                entries.append(_entry(path, json.loads(line), header, design))
    except FormatError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise FormatError(
            f"line {number} of {path} is not a record of a study; {_START_AGAIN}"
        ) from None
    return outputs, entries


def _checked_outputs(path: Path, header: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    """The header's outputs, if each of the settings still has all that it had then."""
    if header["format"] != _FORMAT:
        raise KeyError("format")
    if header["version"] > _VERSION:
        raise FormatError(
            f"{path} has version {header['version']} of the resume format, and this "
            f"meshcut reads up to version {_VERSION}; "
            "upgrade with `pip install .` in a newer clone of the repository"
        )
    for name, now in settings.items():
        if loss := _loss(name, header["settings"][name], now):
            raise FormatError(
                f"cannot resume from {path}: it was made with other {loss}; "
                f"give all that the first run had, with more if you like, {_START_AGAIN}"
            )
    return list(header["outputs"])


def _loss(name: str, then: Any, now: Any) -> str | None:
    """In words, what a setting has lost since the earlier run, if anything."""
    if not isinstance(now, dict):
        is_kept = set(then) <= set(now) if isinstance(now, list) else then == now
        return None if is_kept else f"settings ({name} was {then}, and is now {now})"
    if then.keys() - now.keys():
        return f"{name} ({', '.join(then)}; now {', '.join(now)})"
    changed = (f"{name} (the contents of {key} differ)" for key in then if then[key] != now[key])
    return next(changed, None)


def _entry(path: Path, record: Any, header: Any, design: Design) -> tuple[Row, Limits]:
    if header["version"] == 1:  # one pair of limits served every row
        settings = header["settings"]
        limits = Limits(settings["time_limit"], settings["memory_limit"], None, None)
    else:
        limits = Limits(**record.pop("limits"))
    if not (blank := design.rows.get(key_of(row := Row(**record)))):
        raise FormatError(
            f"cannot resume from {path}: these settings leave out rows of it, whose "
            f"mesh was {row.mesh} and box was {row.box}; {_START_AGAIN}"
        )
    # Records before version 3 do not describe the model.
    row = replace(row, variables=blank.variables, coupling=blank.coupling)
    return row, Limits(*(None if limit is None else float(limit) for limit in limits))
