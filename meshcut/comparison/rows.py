"""The rows of a comparison, their errors, and their forms in JSON and CSV."""

import csv
import io
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from meshcut.arrays import Flags, Floats
from meshcut.baselines.result import Estimate
from meshcut.formats.plain_data import csv_text
from meshcut.solution import Solution

FORMAT, VERSION = "meshcut-comparison", 1
_NEGLIGIBLE = 1e-8


@dataclass(eq=False)
class Row:
    """One run of one method. docs/baselines.md describes the columns; None is an empty one."""

    method: str
    variant: str = ""
    log_z: float | None = None
    log_z_upper: float | None = None
    seconds: float | None = None
    converged: bool | None = None
    bound: str | None = None
    log_z_error_exact: float | None = None
    max_marginal_error_exact: float | None = None
    mean_marginal_error_exact: float | None = None
    log_z_error_optimum: float | None = None
    max_marginal_error_optimum: float | None = None
    mean_marginal_error_optimum: float | None = None
    note: str = ""
    result: Solution | Estimate | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return f"{self.method} ({self.variant})" if self.variant else self.method

    def record(self) -> dict[str, Any]:
        return {column: getattr(self, column) for column in COLUMNS}


COLUMNS = tuple(column.name for column in fields(Row) if column.name != "result")


def answered(rows: list[Row], method: str) -> list[Row]:
    return [row for row in rows if row.method == method and row.log_z is not None]


def result_of(rows: list[Row], method: str) -> Any:
    """The `Solution` or `Estimate` of a method that runs once, or None if it gave none."""
    return next((row.result for row in answered(rows, method)), None)


def score(rows: list[Row], unobserved: Flags) -> None:
    """Fill in each row's errors, against whichever of the two references ran."""
    for suffix, method in (("exact", "exact"), ("optimum", "meshcut")):
        reference = result_of(rows, method)
        for row in rows:
            if reference is None or row.log_z is None:
                continue
            setattr(row, f"log_z_error_{suffix}", row.log_z - reference.log_z)
            if row.result is not None and unobserved.any():
                errors: Floats = np.abs(row.result.marginals - reference.marginals)[unobserved]
                setattr(row, f"max_marginal_error_{suffix}", float(errors.max()))
                setattr(row, f"mean_marginal_error_{suffix}", float(errors.mean()))


def error_text(error: float | None, style: str) -> str:
    """An error for people to read: "~0" where it is below the methods' own tolerances."""
    if error is None:
        return ""
    return format(error, style) if abs(error) >= _NEGLIGIBLE else "~0" if error else "0"


def json_record(rows: list[Row], findings: list[str]) -> dict[str, Any]:
    methods = [row.record() for row in rows]
    return {"format": FORMAT, "version": VERSION, "methods": methods, "findings": findings}


def csv_table(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    writer.writerows([csv_text(value) for value in row.record().values()] for row in rows)
    return text.getvalue()
