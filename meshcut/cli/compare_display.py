"""A comparison on the terminal: its tables and its findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from statistics import median

import click

from meshcut.cli import terminal
from meshcut.comparison.rows import Row, column, error_text, references, values_in
from meshcut.comparison.table import Comparison

_YES_OR_NO = {True: "yes", False: "no", None: ""}


def print_comparison(result: Comparison) -> None:
    """A summary if there are several models, and then a table for each model and counting."""
    groups = [list(rows) for _, rows in groupby(result.rows, lambda r: (r.model, r.counting))]
    # A method that takes no counting numbers is shown with its model's first.
    for k in range(len(groups) - 1, 0, -1):
        if groups[k - 1][0].model == groups[k][0].model:
            groups[k] = [row for row in groups[k] if row.uses_counting] or groups[k]
    if len({row.model for row in result.rows}) > 1:
        _print_summary([row for rows in groups for row in rows])
    for k, rows in enumerate(groups):
        if len(groups) > 1:
            terminal.print_lines([""] * (k > 0) + [f"{rows[0].model}, {rows[0].counting}"])
        _print_rows(rows)
    if result.findings:
        terminal.print_lines(["", *result.findings])


def _print_summary(rows: list[Row]) -> None:
    """A line for each method and counting, over all the models."""
    has_several = len({row.counting for row in rows}) > 1
    methods: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        methods[row.method + f", {row.counting}" * (has_several and row.uses_counting)].append(row)

    def spreads(name: str, style: str) -> Iterator[str]:
        for values in (values_in(runs, name) for runs in methods.values()):
            middle, worst = (median(values), max(values, key=abs)) if values else (None, None)
            yield f"{error_text(middle, style)} ({error_text(worst, style)})" if values else ""

    columns: dict[str, Iterable[object]] = {
        "method": methods,
        "results": [f"{sum(map(_has_result, runs))}/{len(runs)}" for runs in methods.values()],
        "converged": [sum(bool(run.converged) for run in runs) for runs in methods.values()],
    }
    of_log_z, of_q = references(rows)
    if of_log_z:
        columns[f"log Z\n- {of_log_z}"] = spreads(column("log_z_error", of_log_z), "+.3g")
    if of_q:
        columns[f"mean |q\n- {of_q}|"] = spreads(column("mean_marginal_error", of_q), ".2g")
    models = len({row.model for row in rows})
    click.echo(f"Summary of {models} models: the median, and the worst in brackets")
    terminal.print_table(columns | {"seconds": spreads("seconds", ".3f")})
    click.echo()


def _print_rows(rows: list[Row]) -> None:
    notes = list(dict.fromkeys(row.note for row in rows if row.note))
    names = [f"{row.name} [{notes.index(row.note) + 1}]" if row.note else row.name for row in rows]
    values = {
        "log Z": [_log_z(row) for row in rows],
        "bound": [row.bound or "" for row in rows],
        "converged": [_YES_OR_NO[row.converged] for row in rows],
        "seconds": ["" if row.seconds is None else f"{row.seconds:.3f}" for row in rows],
    }
    truth = "samples" if rows[0].draws else "exact"
    errors = {
        "log Z\n- exact": [error_text(row.log_z_error_exact, "+.3g") for row in rows],
        f"max |q\n- {truth}|": [error_text(row.max_marginal_error_exact, ".2g") for row in rows],
        "log Z\n- optimum": [error_text(row.log_z_error_optimum, "+.3g") for row in rows],
        "max |q\n- optimum|": [error_text(row.max_marginal_error_optimum, ".2g") for row in rows],
    }
    every = {"method": names} | values | errors
    shown = {name: cells for name, cells in every.items() if any(cells)}
    width = sum(2 + max(map(len, [*name.split("\n"), *shown[name]])) for name in shown)
    # A narrow terminal would fold the numbers, so there the errors get a table of their own.
    for part in [values, errors] if width > terminal.console().width else [values | errors]:
        if columns := {name: cells for name, cells in part.items() if name in shown}:
            terminal.print_table({"method": names} | columns, left=("bound", "converged"))
    if notes:
        terminal.print_lines(["", *(f"[{k}] {note}" for k, note in enumerate(notes, start=1))])


def _has_result(row: Row) -> bool:
    return row.log_z is not None or row.result is not None


def _log_z(row: Row) -> str:
    if row.log_z is None:
        return "" if _has_result(row) else "no result"
    rounded = {"lower": terminal.rounded_down, "upper": terminal.rounded_up}.get(row.bound or "")
    return rounded(row.log_z, 6) if rounded else f"{row.log_z:.6f}"
