"""One row of a study, and its line of CSV."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

from meshcut.formats.plain_data import csv_lines
from meshcut.solution import Status

SIZED = "sized"
TOO_LARGE = "too_large"
UNSUPPORTED = "unsupported"
FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One mesh, at one resolution, on one model.

    The fields are the columns of the study's CSV, which docs/studies.md describes. None means
    not known.

    Examples
    --------
    >>> import meshcut
    >>> model = meshcut.Model([-1, -1], [(0, 1)], 2.0)
    >>> (row,) = meshcut.study(model, mesh="uniform", points=5).rows
    >>> row.points, row.status, row.error <= row.gap
    (10, 'mesh_optimal', True)
    """

    model: str
    counting: str
    beta: float
    mesh: str
    box: str
    epsilon: float | None = None
    points_each: int | None = None
    points: int | None = None
    arcs: int | None = None
    bytes: int | None = None
    size_exact: bool | None = None
    seconds: float | None = None
    optimum_seconds: float | None = None
    log_z: float | None = None
    log_z_upper: float | None = None
    gap: float | None = None
    error: float | None = None
    marginal_error: float | None = None
    reference_log_z: float | None = None
    reference_gap: float | None = None
    status: str = "waiting"
    message: str = ""
    reference_status: str | None = None
    reference_seconds: float | None = field(default=None, compare=False)
    variables: int | None = None
    coupling: float | None = None

    @property
    def solved(self) -> bool:
        """Whether the row ran to its end, with no limit in its way."""
        return self.status in (Status.MESH_OPTIMAL, Status.CERTIFIED)


COLUMNS = tuple(column.name for column in fields(Row))
# Rows of one case minimise the same free energy. Those of one series differ only in resolution.
case_of = attrgetter("model", "counting", "beta")
series_of = attrgetter("model", "counting", "beta", "mesh", "box")
key_of = attrgetter("model", "counting", "beta", "mesh", "box", "epsilon", "points_each")


def grouped(rows: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def as_csv(rows: Iterable[Any], *, header: bool = True, columns: tuple[str, ...] = COLUMNS) -> str:
    lines = map(attrgetter(*columns), rows)
    return csv_lines([columns, *lines] if header else lines)
