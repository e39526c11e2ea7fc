"""The rows of a comparison."""

from dataclasses import dataclass, fields
from typing import Any

from meshcut.baselines.result import Estimate
from meshcut.clamping.result import ClampedSolution
from meshcut.solution import Solution

INTERRUPTED = "Interrupted by Ctrl-C."
NEGLIGIBLE = 1e-8  # an error below this is within the methods' own tolerances


@dataclass(eq=False)
class Row:
    """One run of one method. docs/compare.md describes the columns; None is an empty one.

    Examples
    --------
    >>> import meshcut
    >>> pair = meshcut.Model([-1, -1], [(0, 1)], 2.0)
    >>> (row,) = meshcut.compare(pair, methods="mean_field").rows
    >>> row.name, row.bound, row.converged
    ('mean_field', 'lower', True)
    """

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
    model: str = ""
    counting: str = ""
    rho: float | None = None
    draws: int | None = None
    standard_error: float | None = None

    def __post_init__(self) -> None:
        # Not fields, which pandas would take for columns.
        self.result: Solution | ClampedSolution | Estimate | None = None
        self.uses_counting = False

    @property
    def name(self) -> str:
        """The method, with its variant in brackets."""
        return f"{self.method} ({self.variant})" if self.variant else self.method


COLUMNS = tuple(field.name for field in fields(Row))


def answered(rows: list[Row], method: str) -> list[Row]:
    """The method's rows that have a log Z."""
    return [row for row in rows if row.method == method and row.log_z is not None]


def result_of(rows: list[Row], method: str) -> Any:
    """The `Solution` or `Estimate` of a method that runs once, or None if it gave none."""
    return next((row.result for row in answered(rows, method)), None)


def references(rows: list[Row]) -> tuple[str, str]:
    """The best that every model has to measure log Z from, and marginals. "" is nothing."""
    models = {row.model for row in rows}
    exact, solved = ({row.model for row in answered(rows, name)} for name in ("exact", "meshcut"))
    if exact == models:
        return "exact", "exact"
    optimum = "meshcut" if solved else ""
    return optimum, "samples" if exact | {r.model for r in rows if r.draws} == models else optimum


def column(name: str, reference: str) -> str:
    """The column of this error, such as "log_z_error", from one of the `references`."""
    return f"{name}_{'exact' if reference in ('exact', 'samples') else 'optimum'}"


def values_in(rows: list[Row], name: str) -> list[float]:
    """The filled cells of a column."""
    return [value for row in rows if (value := getattr(row, name)) is not None]


def error_text(error: float | None, style: str) -> str:
    """An error for people to read, with "~0" for a negligible one."""
    if error is None:
        return ""
    return format(error, style) if abs(error) >= NEGLIGIBLE else "~0" if error else "0"
