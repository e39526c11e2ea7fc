"""The files of one run: claimed before the work starts, and filled as it goes."""

import os
from pathlib import Path
from typing import Any

from meshcut.errors import ArgumentError, FormatError
from meshcut.formats.atomic import PathLike, checked_path
from meshcut.formats.streams import write_text
from meshcut.plotting import check_plot_path
from meshcut.studies.journal import Journal, append_durably
from meshcut.studies.result import Study
from meshcut.studies.rows import FAILED, Row, csv_lines


class Outputs:
    """Nothing on disk changes until every check has passed."""

    def __init__(
        self, csv: PathLike | None, json: PathLike | None, plot: PathLike | None,
        settings: dict[str, Any], resume: bool, overwrite: bool,
    ) -> None:  # fmt: skip
        self._csv = None if csv is None else checked_path(csv, "csv")
        self._json = None if json is None else checked_path(json, "json")
        self._plot = None if plot is None else check_plot_path(checked_path(plot, "plot"))
        paths = [path for path in (self._csv, self._json, self._plot) if path]
        _check_writable(paths)
        if self._csv and (str(csv) == "-" or self._csv.suffix.lower() in (".gz", ".bz2", ".xz")):
            raise ArgumentError(f"the CSV grows row by row, so it needs a plain file, not {csv}")
        table = self._csv or self._json
        if resume and not table:
            raise ArgumentError("--resume needs the --csv or --json file of the first run")
        self._journal = journal = table and Journal(Path(f"{table}.resume"), settings)
        if journal and journal.path.exists() and (resume or not overwrite):
            if not resume:
                raise FormatError(
                    f"{table} has an earlier study, recorded in {journal.path}; "
                    "add --resume to continue it, or --overwrite to replace it"
                )
            journal.load()
        for path in paths:
            if os.path.lexists(path) and not overwrite:
                self._require_own(path, resume)
        if journal:
            journal.outputs = sorted({*journal.outputs, *map(journal.name_of, paths)})
            journal.save()
        if self._csv:
            write_text(self._csv, [csv_lines(self.kept_rows)])

    def _require_own(self, path: Path, resume: bool) -> None:
        journal = self._journal
        remedy = "write to another file, or add --overwrite to replace it"
        if resume and journal and not journal.path.exists():
            raise FormatError(f"cannot resume {path}: there is no {journal.path}; {remedy}")
        if not journal or journal.name_of(path) not in journal.outputs:
            raise FormatError(f"{path} already exists; {remedy}")
        if path == self._csv:
            written = csv_lines(journal.rows).encode(errors="backslashreplace").splitlines()
            *whole, torn = path.read_bytes().replace(b"\r\n", b"\n").split(b"\n")
            if set(whole) - set(written) or not any(line.startswith(torn) for line in written):
                raise FormatError(
                    f"{path} has lines that this study did not write; move it away, or add "
                    f"--overwrite to rebuild it from {journal.path}"
                )

    @property
    def kept_rows(self) -> list[Row]:
        """Those of earlier runs, but for the failures, which are tried again."""
        return [row for row in self._journal.rows if row.status != FAILED] if self._journal else []

    def add(self, row: Row) -> None:
        if self._journal:
            self._journal.add(row)
        if self._csv:
            append_durably(self._csv, csv_lines([row], header=False))

    def finish(self, study: Study, *, complete: bool) -> None:
        if self._csv:
            study.write_csv(self._csv, overwrite=True)
        if self._json:
            study.write_json(self._json, overwrite=True)
        if self._plot and complete:
            study.plot(self._plot, overwrite=True)


def _check_writable(paths: list[Path]) -> None:
    if len({path.resolve() for path in paths}) < len(paths):
        raise ArgumentError("the CSV, the JSON and the plot need different files")
    for path in paths:
        if path.exists() and not path.is_file():
            raise FormatError(f"cannot write {path}: it is not a regular file")
        if not path.parent.is_dir():
            raise FormatError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(path.parent, os.W_OK):
            raise FormatError(f"cannot write {path}: its folder is read-only")
