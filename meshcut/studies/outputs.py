"""The files of one run: claimed before the work starts, and filled as it goes."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import starmap
from pathlib import Path
from typing import Any

from meshcut.errors import ArgumentError, FormatError
from meshcut.formats.atomic import PathLike, checked_path
from meshcut.formats.streams import write_text
from meshcut.plotting import check_plot_path
from meshcut.studies.design import Design
from meshcut.studies.journal import first_line, line_of, read_journal
from meshcut.studies.limits import Limits
from meshcut.studies.result import Study
from meshcut.studies.rows import COLUMNS, Row, as_csv, key_of

# The last column of the CSV that goes with each version of the record.
_LAST_COLUMNS = ("message", "reference_seconds", "coupling")


class Outputs:
    """Nothing on disk changes until every check has passed."""

    def __init__(self, csv: PathLike | None, json: PathLike | None, plot: PathLike | None) -> None:
        self._csv = None if csv is None else checked_path(csv, "csv")
        self._json = None if json is None else checked_path(json, "json")
        self._plot = None if plot is None else check_plot_path(checked_path(plot, "plot"))
        self._paths = [path for path in (self._csv, self._json, self._plot) if path]
        for path in self._paths:
            if path.exists() and not path.is_file():
                raise FormatError(f"cannot write {path}: it is not a regular file")
        if self._csv and (str(csv) == "-" or self._csv.suffix.lower() in (".gz", ".bz2", ".xz")):
            raise ArgumentError(f"the CSV grows row by row, so it needs a plain file, not {csv}")
        self._table = self._csv or self._json
        self._journal = self._table and Path(f"{self._table}.resume")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep any other study away from these files."""
        with ExitStack() as locks:
            for path in self._paths:
                locks.enter_context(_lock(path))
            yield

    def claim(
        self, design: Design, resume: bool, overwrite: bool, is_final: Callable[[Row, Limits], bool]
    ) -> dict[Any, Row]:
        """Start the files with the final rows of earlier runs, and return those by key."""
        journal, claimed, entries = self._journal, list[str](), list[tuple[Row, Limits]]()
        if resume and not journal:
            raise ArgumentError("--resume needs the --csv or --json file of the first run")
        if journal and journal.exists() and (resume or not overwrite):
            if not resume:
                raise FormatError(
                    f"{self._table} has an earlier study, recorded in {journal}; "
                    "add --resume to continue it, or --overwrite to replace it"
                )
            claimed, entries = read_journal(journal, design)
        # An existing file is replaced only if the recorded study wrote all of it.
        remedy = "write to another file, or add --overwrite to replace it"
        for path in () if overwrite else filter(os.path.lexists, self._paths):
            if resume and journal and not journal.exists():
                raise FormatError(f"cannot resume {path}: there is no {journal}; {remedy}")
            if not journal or _name_from(journal, path) not in claimed:
                raise FormatError(f"{path} already exists; {remedy}")
            if path == self._csv and not _has_only(path, [row for row, _ in entries]):
                raise FormatError(
                    f"{path} has lines that this study did not write; move it away, or add "
                    f"--overwrite to rebuild it from {journal}"
                )
        if journal:
            claimed = sorted({*claimed, *(_name_from(journal, path) for path in self._paths)})
            write_text(journal, [first_line(design.settings, claimed), *starmap(line_of, entries)])
        latest = {key_of(row): (row, limits) for row, limits in entries}
        kept = {key: row for key, (row, limits) in latest.items() if is_final(row, limits)}
        if self._csv:
            write_text(self._csv, [as_csv(kept.values())])
        return kept

    def add(self, row: Row, limits: Limits) -> None:
        if self._journal:
            _append_durably(self._journal, line_of(row, limits))
        if self._csv:
            _append_durably(self._csv, as_csv([row], header=False))

    def finish(self, study: Study, against: str | None, *, complete: bool) -> None:
        """Write the rows in order. Only a study that ran to its end is plotted."""
        if self._csv:
            study.write_csv(self._csv, overwrite=True)
        if self._json:
            study.write_json(self._json, overwrite=True)
        if self._plot and complete:
            study.plot(self._plot, against=against, overwrite=True)


def _name_from(journal: Path, output: Path) -> str:
    """The output's path from the record's folder, so that the folder can be moved."""
    return os.path.relpath(output.resolve(), journal.resolve().parent)


def _has_only(table: Path, rows: list[Row]) -> bool:
    """Whether a CSV has only lines of these rows, of which a kill may have cut the last short."""
    text = "".join(as_csv(rows, columns=COLUMNS[: COLUMNS.index(end) + 1]) for end in _LAST_COLUMNS)
    both = text.encode(errors="backslashreplace"), table.read_bytes()
    # Releases and systems differ in their quotes and line ends.
    written, (*whole, torn) = (each.translate(None, b'"\r').split(b"\n") for each in both)
    return set(whole) <= set(written) and any(line.startswith(torn) for line in written)


def _append_durably(path: Path, text: str) -> None:
    try:
        with path.open("a", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise FormatError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    """Hold a lock on the file. The system releases it when the process ends in any way."""
    from filelock import FileLock, Timeout  # deferred: it is slow to import

    lock = FileLock(f"{path.resolve()}.meshcut-lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FormatError(
            f"another study is writing {path}; wait for it to end, or write to another file"
        ) from None
    except OSError as error:
        raise FormatError(f"cannot lock {path}: {error.strerror or error}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            os.unlink(lock.lock_file)  # first, or it might already be another study's
        lock.release()
