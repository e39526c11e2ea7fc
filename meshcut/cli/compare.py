"""`meshcut compare`: every classical method beside the certified optimum."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from meshcut.cli import options, terminal
from meshcut.cli.lists import ListCommand, list_option
from meshcut.cli.model_input import load_model, model_options
from meshcut.comparison import METHODS

if TYPE_CHECKING:
    from meshcut.comparison.rows import Row

_SCHEDULES = ("sequential", "parallel", "residual")
_MOST_SEEDS = 100
_HEADER = (
    "method", "log Z", "bound", "converged", "seconds",
    "log Z\n- exact", "max |q\n- exact|", "log Z\n- optimum", "max |q\n- optimum|",
)  # fmt: skip
_FIRST_ERROR = 5


class _Name(click.Choice):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return super().convert(str(value).lower().replace("-", "_"), param, ctx)


@click.command("compare", cls=ListCommand, short_help="Run other methods beside the optimum.")
@click.argument("path", metavar="MODEL")
@list_option(
    "--methods", "NAME", _Name(METHODS),
    f"Any of {', '.join(METHODS)}. Errors are measured from exact and meshcut, if they are "
    "among them.  [default: all]",
)  # fmt: skip
@list_option(
    "--schedules", "NAME", _Name(_SCHEDULES),
    f"BP's schedules, a row for each: {', '.join(_SCHEDULES)}.  [default: sequential]",
)  # fmt: skip
@click.option(
    "--seeds", type=click.IntRange(0, _MOST_SEEDS), default=0, metavar="N",
    help="Also run BP and mean field from N random starts.",
)  # fmt: skip
@click.option(
    "--damping", type=click.FloatRange(0, 1, max_open=True), default=0.0, metavar="D",
    help="The share of its old value that a BP message keeps.",
)  # fmt: skip
@click.option(
    "--max-cycle", type=click.IntRange(min=2), default=4, show_default=True, metavar="K",
    help="The longest cycle that is a region of generalized BP.",
)  # fmt: skip
@click.option(
    "--marginals", "own", multiple=True, metavar="FILE",
    help="Also score the marginals in FILE: MAR, JSON, CSV or a plain list. May be repeated.",
)  # fmt: skip
@options.epsilon_option
@click.option(
    "--time-limit", type=options.POSITIVE_NUMBER, default=30, show_default=True, metavar="S",
    help="Seconds for each run, except that of exact, which its memory limits.",
)  # fmt: skip
@options.memory_limit_option
@options.json_option
@click.option("--csv", metavar="FILE", help="Also write the rows to FILE.")
@click.option("--plot", metavar="FILE", help="Also draw them, as PNG, SVG or PDF.")
@model_options
@terminal.compile_notice()
def command(
    path: str, reading: dict[str, Any], methods: tuple[str, ...], schedules: tuple[str, ...],
    own: tuple[str, ...], as_json: bool, csv: str | None, plot: str | None, **controls: Any,
) -> None:  # fmt: skip
    """Run the classical methods on MODEL, and measure each from the truth and from the optimum.

    The distance from the certified Bethe optimum is the optimiser's error. The optimum's distance
    from exact is the approximation's. "bound" is the side from which a value bounds the true
    log Z. A method that cannot run gets a row that says why.
    """
    from meshcut import plotting
    from meshcut.comparison.findings import findings
    from meshcut.comparison.plot import comparison_figure
    from meshcut.comparison.rows import csv_table, json_record
    from meshcut.comparison.runs import INTERRUPTED, Settings, compare
    from meshcut.formats import plain_data, results, streams

    if math.isnan(controls["damping"]):  # which passes click's range
        raise click.BadParameter("nan is not a number from 0 and below 1.", param_hint="--damping")
    _check_outputs([csv, plot], [path, *own, reading["evidence"], reading["nodes"]])
    if plot is not None:
        plotting.check_plot_path(plot)
    model = load_model(path, reading)
    own_marginals = {name: results.read_marginals(name, model) for name in own}
    settings = Settings(methods or METHODS, schedules=schedules or _SCHEDULES[:1], **controls)
    with _running() as on_start:
        rows = compare(model, settings, own_marginals, on_start)
    sentences = findings(model, rows, settings.epsilon)
    # A closed pipe must not cost the files, nor a full disk the printed result.
    try:
        if csv is not None:
            streams.write_text(csv, [csv_table(rows)])
        if plot is not None:
            plotting.save_figure(comparison_figure(rows, Path(path).name), plot)
    finally:
        if as_json:
            click.echo(plain_data.strict_json(json_record(rows, sentences)))
        else:
            _print_rows(rows, sentences)
    if any(row.note == INTERRUPTED for row in rows):
        raise KeyboardInterrupt


def _check_outputs(outputs: list[str | None], inputs: list[str | None]) -> None:
    taken = {os.path.realpath(name) for name in inputs if name}
    for name in outputs:
        if name is None:
            continue
        target = os.path.realpath(name)
        if name == "-" or os.path.isdir(target) or not os.path.isdir(os.path.dirname(target)):
            raise click.UsageError(f"cannot write {name!r}; name a file in a folder that exists.")
        if target in taken:
            raise click.UsageError(f"{name} is already an input or output; write to another file.")
        taken.add(target)


@contextmanager
def _running() -> Iterator[Callable[[str], None]]:
    """Yield a function that names, on a terminal, what is running."""
    if not sys.stderr.isatty():
        yield lambda name: None
        return
    from rich.text import Text

    with terminal.console(stderr=True).status("") as status:
        yield lambda name: status.update(Text(name))


def _print_rows(rows: "list[Row]", sentences: list[str]) -> None:
    notes = list(dict.fromkeys(row.note for row in rows if row.note))
    table = [
        [f"{row.name} [{notes.index(row.note) + 1}]" if row.note else row.name, *_cells(row)]
        for row in rows
    ]
    shown = [k for k in range(len(_HEADER)) if any(cells[k] for cells in table)]
    texts = [[*_HEADER[k].split("\n"), *(cells[k] for cells in table)] for k in shown]
    parts = [shown]
    # A narrow terminal would fold the numbers, so there the errors get a table of their own.
    if sum(2 + max(map(len, column)) for column in texts) > terminal.console().width:
        parts = [
            [k for k in shown if k < _FIRST_ERROR],
            [0, *(k for k in shown if k >= _FIRST_ERROR)],
        ]
    for part in (part for part in parts if len(part) > 1):
        chosen = [[cells[k] for k in part] for cells in table]
        terminal.print_table([_HEADER[k] for k in part], chosen, left=("bound", "converged"))
    for lines in ([f"[{k}] {note}" for k, note in enumerate(notes, start=1)], sentences):
        if lines:
            click.echo("\n" + "\n".join(lines))


def _cells(row: "Row") -> list[str]:
    from meshcut.comparison.rows import error_text

    if row.log_z is None:
        return ["no result", *[""] * (len(_HEADER) - 2)]
    rounded = {"lower": terminal.rounded_down, "upper": terminal.rounded_up}.get(row.bound or "")
    return [
        rounded(row.log_z, 6) if rounded else f"{row.log_z:.6f}",
        row.bound or "",
        {True: "yes", False: "no", None: ""}[row.converged],
        "" if row.seconds is None else f"{row.seconds:.3f}",
        error_text(row.log_z_error_exact, "+.3g"),
        error_text(row.max_marginal_error_exact, ".2g"),
        error_text(row.log_z_error_optimum, "+.3g"),
        error_text(row.max_marginal_error_optimum, ".2g"),
    ]
